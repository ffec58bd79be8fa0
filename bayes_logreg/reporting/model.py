"""A model that has not been fitted, in words."""

from bayes_logreg.display import Block, Heading
from bayes_logreg.model import Model
from bayes_logreg.reporting.priors import prior_blocks
from bayes_logreg.reporting.wording import data_sentences


def blocks(model: Model) -> list[Block]:
    """Its rows and its priors."""
    schema = model.data.schema
    return [Heading(schema.encoder.text), *data_sentences(schema), *prior_blocks(schema, 0.95)]
