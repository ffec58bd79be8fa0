"""Kinds of outcome, one to a file. `family.py` says what each must provide."""

from bayes_logreg.errors import unknown
from bayes_logreg.families.binomial import Binomial
from bayes_logreg.families.conditional import Conditional
from bayes_logreg.families.family import Family
from bayes_logreg.families.multinomial import Multinomial
from bayes_logreg.families.ordinal import Ordinal

FAMILIES: list[type[Family]] = [Binomial, Multinomial, Ordinal, Conditional]


def find_family(name: object) -> type[Family]:
    """The family that goes by a name, in any letter case."""
    known = {alias: family for family in FAMILIES for alias in family.names}
    if str(name).lower() not in known:
        raise unknown("family", name, known)
    return known[str(name).lower()]
