"""The sceptic's prior: the narrowest one, centred on no effect, that a finding survives.

Matthews (2001) gives it for a Normal likelihood. That is the first guess here. A refit tries it,
and if the interval does not then end at 1, the refit's draws are reweighted to find a better one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_logreg.analysis.claims import Claim
from bayes_logreg.analysis.refits import is_sound
from bayes_logreg.core.problem import Problem
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.methods import Sampling, estimate
from bayes_logreg.estimators.point import critical_value
from bayes_logreg.priors.joint import Priors
from bayes_logreg.priors.normal import Normal

MOST_REFITS, MOST_NARROWINGS = 3, 3
NEAR_ENOUGH, CONFIRMED = 0.05, 0.15  # how far the interval ends from 1, in posterior SDs
FACTORS = np.geomspace(1 / 3, 3, 89)


class Sceptic(NamedTuple):
    """The prior's SD for the log odds ratio, and the interval's near end in the refit under it."""

    sd: float
    limit: float
    confirmed: bool


def sceptical(priors: Priors, claim: Claim, sd: float) -> Priors:
    """With zero-centred Normal priors on whatever the claim depends on, so that it has this SD."""
    by_term = claim.functional.reshape(-1, len(priors.scale))
    shares = np.abs(by_term @ priors.inverse).max(axis=0) * priors.scale
    statements = tuple(
        each._replace(prior=Normal()) if shares[[*each.rows]].max() > 1e-6 * shares.max() else each
        for each in priors.statements
    )
    own = np.zeros(len(shares), dtype=bool)
    for before, after in zip(priors.statements, statements, strict=True):
        own[[*after.rows]] = after is not before
    centred = replace(
        priors, statements=statements, location=np.where(own, priors.shift, priors.location)
    )
    now = np.linalg.norm(np.linalg.solve(centred.jacobian.T, claim.functional))
    return centred.widened(sd / now, own)


def _reweighted(draws: Draws, priors: Priors, claim: Claim, sd: float, tail: float) -> float:
    """The SD near `sd` at which the less probable sign has probability `tail`."""
    values = draws.values(claim.functional[None])[:, 0]
    contrary = values * values.mean() < 0
    here, wider = (sceptical(priors, claim, s).log_density(draws.points) for s in (sd, 2 * sd))
    # A Normal's log density goes as 1 / SD^2, so two widths give every other.
    log_weights = np.outer((1 - FACTORS**-2) / (1 - 1 / 4), wider - here)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    tails = weights @ contrary / weights.sum(axis=1)
    return float(sd * FACTORS[np.abs(tails - tail).argmin() if contrary.any() else 0])


def find_sceptic(
    problem: Problem, claim: Claim, centre: float, se: float, level: float, sampling: Sampling
) -> Sceptic:
    """`centre` and `se` are the claim's under a wide prior."""
    sd = se / np.sqrt(max((centre / se / critical_value(level)) ** 2 - 1, 0.05))
    tried, narrowings = list[tuple[float, Sceptic]](), 0
    while len(tried) < MOST_REFITS + min(narrowings, MOST_NARROWINGS):
        priors = sceptical(problem.priors, claim, sd)
        refit = estimate(
            replace(problem, priors=priors), "posterior", replace(sampling, hasty=True)
        )
        limits = refit.intervals(level, claim.functional[None])
        limit = float((limits.lower if centre > 0 else limits.upper)[0])
        gap = abs(limit) / refit.moments(claim.functional[None])[1][0]
        tried.append((gap, Sceptic(float(sd), limit, gap < CONFIRMED and is_sound(refit))))
        if gap < NEAR_ENOUGH or not refit.draws:
            break
        narrowest = sd * FACTORS[0]
        sd = _reweighted(refit.draws, problem.priors, claim, sd, (1 - level) / 2)
        narrowings += bool(sd <= narrowest)  # under separation the first guess is far too wide
    return min(tried)[1]
