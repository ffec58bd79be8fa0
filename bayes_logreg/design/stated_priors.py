"""Read priors written as text, and give each term the prior that was meant for it."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from bayes_logreg.errors import InputError, unknown
from bayes_logreg.priors import PRIORS, Exponential, HalfNormal, HalfStudentT, Normal, StudentT
from bayes_logreg.priors.normal import DEFAULT
from bayes_logreg.priors.prior import Distribution, Prior, Spread
from bayes_logreg.reading.table import name_key

type PriorSpec = Distribution | str | Sequence[str] | Mapping[str, object] | None

ALL_SLOPES = "*"
DEFAULT_GROUP = Exponential(1)
SYNONYMS = {"sd": "sigma", "scale": "sigma", "mean": "mu", "location": "mu", "nu": "df"}
CALL = re.compile(r"([a-z_ -]+?) ?(?:\(([^()]*)\))?")
RANGE = re.compile(r"([\d.]+) ?% between (\S+) and (\S+)")
EXAMPLES = "write one like normal(0,1), student_t(3,0,2.5), flat, or '95% between 1/4 and 4'"


def _number(text: str) -> float:
    top, slash, bottom = text.partition("/")
    return float(top) / float(bottom) if slash else float(top)


def _from_call(kind: str, arguments: list[str]) -> Distribution:
    numbers: list[float] = []
    options: dict[str, Any] = {}
    for argument in arguments:
        key, equals, value = (part.strip() for part in argument.partition("="))
        if key == "autoscale":
            options[key] = {"": True, "true": True, "false": False}[value]
        elif equals:
            options[SYNONYMS.get(key, key)] = _number(value)
        else:
            numbers.append(_number(argument))
    spellings = {n.replace("_", ""): f for each in PRIORS for n, f in each.spellings().items()}
    given = inspect.signature(spellings[kind]).bind(*numbers, **options).arguments
    # A centre with no spread after it was probably meant as the spread.
    centre_alone = "mu" in given and "mu" not in options and "sigma" not in given
    if centre_alone or ("autoscale" in given and "autoscale" not in options):
        raise ValueError(arguments)
    return spellings[kind](*numbers, **options)


def parse_prior(text: str) -> Distribution:
    """A prior from text such as 'normal(0, 1)' or '95% between 1/4 and 4'."""
    tidy = " ".join(text.lower().split())[:200]
    try:
        if match := RANGE.fullmatch(tidy):
            level, lower, upper = map(_number, match.groups())
            return Normal.from_odds_ratios(lower, upper, level / 100)
        if match := CALL.fullmatch(tidy):
            return _from_call(
                re.sub("[-_ ]", "", match[1]), match[2].split(",") if match[2] else []
            )
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, ArithmeticError):
        pass
    raise InputError(f"Cannot read the prior {text[:80]!r}; {EXAMPLES}.")


def _split_statement(statement: str) -> tuple[str, str]:
    """'age=normal(0, sigma=1)' as the term and the prior; either may hold an equals sign."""
    head = (
        statement[: statement.rindex("(")]
        if statement.rstrip().endswith(")") and "(" in statement
        else statement
    )
    term, equals, _ = head.rpartition("=")
    return (
        (term.strip().strip("`"), statement[len(term) + 1 :]) if equals else (ALL_SLOPES, statement)
    )


def by_name(priors: PriorSpec) -> dict[str, Distribution]:
    """Any way of stating priors, as a dict."""
    pairs: list[tuple[str, Any]]
    if priors is None:
        pairs = []
    elif isinstance(priors, Mapping):
        pairs = [(str(name), prior) for name, prior in priors.items()]
    elif isinstance(priors, str):
        pairs = [_split_statement(priors)]
    elif isinstance(priors, Sequence) and all(isinstance(item, str) for item in priors):
        pairs = [_split_statement(statement) for statement in priors]
    else:
        pairs = [(ALL_SLOPES, priors)]
    stated: dict[str, Distribution] = {}
    for name, given in pairs:
        prior = parse_prior(given) if isinstance(given, str) else given
        if not isinstance(prior, Distribution):
            raise InputError(f"{given!r} is not a prior; use blr.Normal, blr.StudentT or blr.Flat.")
        if name in stated:
            raise InputError(
                f"Two priors are given for {'the slopes' if name == ALL_SLOPES else name}; "
                "keep one."
            )
        stated[name] = prior
    return stated


def _for_term(name: str, prior: Distribution, intercept: bool) -> Prior:
    if not isinstance(prior, Prior):
        raise InputError(
            f"{prior} is a prior for a group's SD, not for {name}; give it as sd(group)=..."
        )
    if intercept and prior.spread:
        raise InputError("A learned scale is shared by slopes; give the intercept another prior.")
    return prior


def _for_group(name: str, prior: Distribution) -> Spread:
    if isinstance(prior, Spread):
        return prior
    if isinstance(prior, Normal) and prior.mu == 0:
        return HalfNormal(prior.sigma)
    if isinstance(prior, StudentT) and prior.mu == 0:
        return HalfStudentT(prior.df, prior.sigma)
    raise InputError(f"sd({name}) needs an exponential, half_normal or half_student_t prior.")


def assign(
    priors: PriorSpec, aliases: list[list[str]], intercept: bool, groups: Sequence[tuple[str, str]]
) -> tuple[list[Prior], list[tuple[Spread, bool]]]:
    """One prior per term, and per group effect with whether it was stated by that one's own name.

    A term's `aliases` run from specific to general. `groups` has each effect's name and grouping.
    """
    group_aliases = [[f"sd({name})", name, grouping] for name, grouping in groups]
    known = [name for names in (*aliases, *group_aliases) for name in names]

    def key(name: str) -> str:
        return name_key(name).replace(" ", "").replace("`", "")

    stated: dict[str, Distribution] = {}
    for name, prior in by_name(priors).items():
        matches = (
            [name] if name in (*known, ALL_SLOPES) else [k for k in known if key(k) == key(name)]
        )
        if not matches:
            raise unknown("term", name, known)
        if stated.setdefault(matches[0], prior) is not prior:
            raise InputError(f"Two priors are given for {matches[0]}; keep one.")

    def first(names: list[str], default: Distribution) -> Distribution:
        return next((stated[name] for name in names if name in stated), default)

    terms = []
    for j, names in enumerate(aliases):
        is_intercept = intercept and j == 0
        default = DEFAULT if is_intercept else stated.get(ALL_SLOPES, DEFAULT)
        terms.append(_for_term(names[0], first(names, default), is_intercept))
    return terms, [
        (_for_group(names[1], first(names, DEFAULT_GROUP)), bool(stated.keys() & names[:2]))
        for names in group_aliases
    ]
