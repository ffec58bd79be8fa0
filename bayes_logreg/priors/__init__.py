"""Kinds of prior, one to a file. `prior.py` says what each must provide."""

from bayes_logreg.priors.flat import Flat
from bayes_logreg.priors.horseshoe import Horseshoe
from bayes_logreg.priors.learned_scale import LearnedScale
from bayes_logreg.priors.normal import Normal
from bayes_logreg.priors.prior import Distribution
from bayes_logreg.priors.spreads import Exponential, HalfNormal, HalfStudentT
from bayes_logreg.priors.student_t import StudentT

PRIORS: list[type[Distribution]] = [
    *(Normal, StudentT, Flat, LearnedScale, Horseshoe),
    *(Exponential, HalfNormal, HalfStudentT),
]
