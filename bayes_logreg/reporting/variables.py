"""Variables, levels, units and odds ratios, in a reader's words."""

import re

import numpy as np

from bayes_logreg.analysis.focus import Focus
from bayes_logreg.analysis.paper_table import Ratio
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import number
from bayes_logreg.reporting import wording
from bayes_logreg.results.contrasts import Contrast, value_text

UNIT_IN_LABEL = re.compile(r"(.+?)\s*[(\[]([^()\[\]]{1,12})[)\]]")  # "Weight (kg)"


def name_of(focus: Focus, variable: str) -> str:
    return str(focus.labels.get(variable, variable))


def step(focus: Focus, contrast: Contrast) -> str:
    """'age, per 10 years'. The unit's name is the one given, or the one that ends the label."""
    name, unit = name_of(focus, contrast.variable), ""
    if contrast.variable in focus.labels and (match := UNIT_IN_LABEL.fullmatch(name)):
        name, unit = match.groups()
    if contrast.variable in focus.units:
        unit = focus.units[contrast.variable].name or unit
    if contrast.per == 1:
        return f"{name}, per {f'1 {unit}' if unit else 'unit'}"
    return f"{name}, per {value_text(contrast.per)} {unit or 'units'}"


def subgroup(focus: Focus, contrast: Contrast) -> str:
    """'site 2'."""
    return f"{name_of(focus, contrast.by[0])} {value_text(contrast.by[1])}" if contrast.by else ""


def compared(focus: Focus, contrast: Contrast) -> str:
    """'race 2 against race 1', 'age, per 10 years', with any subgroup and class."""
    name = name_of(focus, contrast.variable)
    again = f"{name} " * (len(name) <= 12 and not value_text(contrast.baseline)[:1].isalpha())
    said = (
        f"{name} {value_text(contrast.comparison)} against {again}{value_text(contrast.baseline)}"
    )
    said = step(focus, contrast) if contrast.per else said
    said += f", at {subgroup(focus, contrast)}" if contrast.by else ""
    return f"{said} (class {contrast.outcome})" if contrast.outcome else said


def odds_of(schema: Schema, focus: Focus) -> str:
    """What the odds are of."""
    outcome = schema.outcome
    name = name_of(focus, outcome.name)
    if len(schema.joint_prior.mixing) > 1:
        return f"each class of {name} against {outcome.classes[0]}"
    if outcome.event is None:
        return f"a higher class of {name}"
    return name if schema.rows.binomials else f"{name} = {outcome.event}"


def ratio_texts(*logs: float) -> list[str]:
    """Two decimals, or as many more as it takes to tell the odds ratios apart, and from 1."""
    near_one = [np.exp(x) for x in logs if abs(x) < 1]
    decimals = 2
    if len(near_one) == len(logs) and (width := np.ptp(near_one)) > 0:
        decimals = int(np.clip(np.ceil(-np.log10(width)) + 1, 2, 6))

    def text(log: float) -> str:
        if not np.isfinite(log):
            return "not found" if np.isnan(log) else "infinite" if log > 0 else "0"
        if not np.log(0.1) <= log < np.log(10):
            return wording.ratio(log) if log > 0 or log < -700 else number(np.exp(log), 2)
        hidden = log != 0 and round(np.exp(log), decimals) == 1
        return f"{np.exp(log):.{decimals + hidden}f}"

    return [text(log) for log in logs]


def with_interval(ratio: Ratio, interval: str = "") -> str:
    """'2.79 (1.30 to 6.10)'. What the data cannot estimate is not shown as a number."""
    if np.isnan(ratio.estimate):
        return "undetermined"
    estimate, lower, upper = ratio_texts(ratio.estimate, ratio.lower, ratio.upper)
    return f"{estimate} ({interval}{lower} to {upper})"


def p_value(p: float) -> str:
    """As journals print it, and never rounded across 0.05."""
    if not p >= 0.001:
        return "<0.001" if p < 0.001 else "not tested"
    digits = next((d for d in (2 if p >= 0.1 else 3, 4, 5) if round(p, d) != 0.05), 3)
    return ">0.99" if p > 0.995 else f"{p:.{digits}f}"


def p_clause(p: float) -> str:
    """'p = 0.020', 'p < 0.001'."""
    text = p_value(p)
    return f"p {text[0]} {text[1:]}" if text[0] in "<>" else f"p = {text}"


def chance(probability: float) -> str:
    """To the precision that some thousands of draws have."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"
