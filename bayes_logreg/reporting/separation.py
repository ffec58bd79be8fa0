"""The verdict on separation, in words."""

from bayes_logreg.analysis.comparison import SeparationVerdict
from bayes_logreg.display import Block
from bayes_logreg.reporting import wording


def sentence(verdict: SeparationVerdict) -> str:
    """The verdict, with the terms that it affects."""
    return wording.separation_sentence(verdict.separation, verdict.schema)


def blocks(verdict: SeparationVerdict) -> list[Block]:
    """The verdict as a paragraph."""
    return [sentence(verdict)]
