"""The priors that were used, in words."""

from typing import Any

import numpy as np

from bayes_logreg.design.schema import PriorUsed, Schema
from bayes_logreg.display import Block, Grid, Heading, percent
from bayes_logreg.errors import listing
from bayes_logreg.families import find_family
from bayes_logreg.priors.joint import Statement
from bayes_logreg.priors.prior import Prior
from bayes_logreg.reporting.wording import ratio_span

MOST_LISTED = 40


def prior_name(used: PriorUsed) -> str:
    """'Normal(0, 0.25)'."""
    if used.scale is None or used.location is None or not isinstance(used.prior, Prior):
        return str(used.prior)
    return used.prior.describe(used.location, used.scale)


def prior_range(used: PriorUsed, level: float) -> list[float] | None:
    """The central range of log odds ratios that a prior allows."""
    z = used.prior.quantile((1 + level) / 2) if isinstance(used.prior, Prior) else None
    if z is None or used.scale is None or used.location is None:
        return None
    return [used.location - used.scale * z, used.location + used.scale * z]


def statement_name(statement: Statement, schema: Schema) -> str:
    """What a statement is about."""
    term, meaning, crossed = statement.term, statement.meaning, statement.crossed
    curved = any(s.term == term and s.meaning == "bends" for s in schema.joint_prior.statements)
    if meaning == "bends":
        return f"{term}, bends"
    if meaning == "levels" and len(statement.rows) > 1:
        return f"{term}, any two levels" + ", on average" * crossed
    return term + ", trend" * (curved and meaning == "line") + ", on average" * crossed


def _statements(schema: Schema) -> tuple[Statement, ...]:
    """As they are shown: the cuts of ordered classes share one, and so do a horseshoe's terms."""
    statements, family = schema.joint_prior.statements, find_family(schema.outcome.family)
    if len(local := schema.joint_prior.local_statements) > 1:
        shared = local[0]._replace(term=f"each of {len(local):,} terms", meaning="named", unit=1.0)
        others = [each for each in statements if each.prior != shared.prior]
        statements = (*others[:1], shared._replace(crossed=False), *others[1:])
    if not family.ordered:
        return statements
    cuts = len(schema.outcome.classes) - 1
    return (statements[0]._replace(term="each cut"), *statements[1 : len(statements) - cuts + 1])


def spread_priors(schema: Schema) -> list[PriorUsed]:
    """Of each unknown SD, then each correlation."""
    lkj = [PriorUsed(name, schema.joint_prior.correlations) for name in schema.correlations]
    return [*map(PriorUsed, schema.spreads, schema.joint_prior.spreads), *lkj]


def _stated(schema: Schema) -> list[PriorUsed]:
    """Each prior as it was stated, per unit of its own variables."""
    joint, used = schema.joint_prior, []
    for statement in _statements(schema)[:MOST_LISTED]:
        if statement.meaning != "aliased":
            centre = 0 if statement.meaning == "bends" else statement.prior.mu
            numbers = np.array([centre, joint.scale[statement.rows[0]]]) / statement.unit
            used.append(PriorUsed(statement_name(statement, schema), statement.prior, *numbers))
    return used + spread_priors(schema)


def _explanations(schema: Schema) -> list[str]:
    statements, ordered = _statements(schema), find_family(schema.outcome.family).ordered
    meanings = {statement.meaning for statement in statements[int(ordered) :]}
    said = {
        "The cuts' priors are at the columns' means, and the cuts are held in order.": ordered,
        "A slope's SD has its prior over its column's range if that has two values, else over "
        "two standard deviations.": any(each.effect.unit != 1 for each in schema.effects),
        "The intercept's prior is on the rows' mean log odds"
        f"{', offset included' * bool(schema.offset)}, so its range is of odds.": "mean"
        in meanings,
        "The intercept's prior is on the log odds at the columns' means, so its range is of "
        "odds.": "intercept" in meanings,
        "'On average' is at the means of the variables that it interacts with.": any(
            statement.crossed for statement in statements
        ),
        "A curve's bends together may be as large as its trend over two standard "
        "deviations.": "bends" in meanings,
        "The regularised horseshoe (Piironen and Vehtari, 2017) is stated by the number of terms "
        "expected to matter. Its slab is their prior SD, between two values or over two standard "
        "deviations.": bool(schema.joint_prior.local_scales),
        "Each prior holds for the difference between any two classes.": len(
            schema.joint_prior.mixing
        )
        > 1,
        f"{len(statements) - MOST_LISTED:,} more are in the JSON.": len(statements) > MOST_LISTED,
    }
    return [sentence for sentence, applies in said.items() if applies]


def prior_blocks(schema: Schema, level: float) -> list[Block]:
    """A table, and what its rows mean."""
    rows = []
    for used in _stated(schema):
        limits = prior_range(used, level)
        rows.append([used.term, prior_name(used), ratio_span(*limits) if limits else "-"])
    header = ["term", "prior", f"{percent(level)} odds-ratio range per unit"]
    return [Heading("Priors"), Grid(header, rows, labels=2), " ".join(_explanations(schema))]


def prior_sentence(schema: Schema) -> str:
    """For a methods paragraph."""
    stated = "; ".join(f"{prior_name(used)} for {used.term}" for used in _stated(schema))
    explained = (s.replace(", so its range is of odds", "") for s in _explanations(schema))
    return " ".join([f"The priors, in log odds per unit, were: {stated}.", *explained])


def conflict_sentence(conflicts: list[Statement], schema: Schema) -> str:
    """A warning that the data contradict some stated priors."""
    names = listing(statement_name(statement, schema) for statement in conflicts)
    return (
        f"The stated prior for {names} and the data conflict: under that prior, data like these "
        "would almost never occur. MAP and the posterior follow the prior away from the data; "
        "check its centre, its width and its units."
    )


@np.errstate(over="ignore")
def priors_json(schema: Schema, level: float) -> dict[str, Any]:
    """By term: what the joint prior says of that coefficient by itself."""
    return {
        used.term: {
            "prior": prior_name(used),
            "location": used.location,
            "scale": used.scale,
            "odds_ratio_range": (ends := prior_range(used, level)) and np.exp(ends).tolist(),
        }
        for used in schema.priors
    }
