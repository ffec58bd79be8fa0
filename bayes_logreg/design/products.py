"""Find the columns that are a square or a product of others, in any units and from any origin."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_logreg.numerics.blocks import Array, map_blocks, slices
from bayes_logreg.numerics.scaling import Scaling, spread_out_rows

ROUNDING = 3e-7  # of a number kept in single precision
SPARE_ROWS = 6  # beyond one for each column, so that no product fits by chance
MOST_SPANNED = 300


class Product(NamedTuple):
    """A column equals `weights` . (1, first, second, first x second), in the user's units."""

    first: int
    second: int
    weights: list[float]


def _sample(design: Array, scaling: Scaling) -> Array:
    """Rows from all over the table, among which even a rare column varies."""
    rows = spread_out_rows(len(design), 100 + 2 * min(design.shape[1], MOST_SPANNED))
    sample = design[rows]
    if len(rows) < len(design):
        rare = (np.count_nonzero(sample, axis=0) < 2) & (scaling.lowest < scaling.highest)
        for j in np.flatnonzero(rare):  # a working column is zero at its usual value
            unusual = np.flatnonzero(design[:, j])
            rows = np.append(rows, unusual[spread_out_rows(len(unusual), 3)])
        sample = design[rows]
    return sample


def _pairs_in_span(sample: Array) -> Array:
    """Which pairs' products are combinations of the columns: a residual is orthogonal to them."""
    noise = np.sin(np.arange(1.0, len(sample) + 1) ** 2)
    columns = np.column_stack([sample, np.ones(len(sample))])
    residual = (
        noise
        - columns
        @ linalg.lstsq(columns, noise, 1e-12, check_finite=False, lapack_driver="gelsy")[0]
    )
    squares = sample * sample
    return ((sample.T * residual) @ sample) ** 2 <= 1e-9 * squares.T @ squares


def _pairs_matching(raw: Array) -> Array:
    """Which pairs' products have a column's weighted sum. Wide data span everything."""
    noise = 2 + np.sin(np.arange(1.0, len(raw) + 1) ** 2)
    own, found = np.sort(noise @ raw), np.zeros((raw.shape[1],) * 2, dtype=bool)
    for some in slices(len(found), 100):  # only the upper triangle is used
        pairs = (raw[:, some].T * noise) @ raw[:, some.start :]
        slack = 1e-12 * np.abs(pairs)
        nearest = own.take(np.searchsorted(own, pairs - slack), mode="clip")
        found[some, some.start :] = np.abs(nearest - pairs) <= slack
    return found


def _equal_product(sample: Array, first: int, second: int, among: Array) -> Array:
    """The columns that are this pair's product, apart from units and the pair themselves."""
    lower = np.column_stack([np.ones(len(sample)), sample[:, first], sample[:, second]])
    both = np.column_stack([sample[:, among], sample[:, first] * sample[:, second]])
    left = both - lower @ np.linalg.lstsq(lower, both)[0]
    size = np.linalg.norm(left, axis=0)
    left = left / np.where(size > 1e-9 * np.linalg.norm(both, axis=0), size, np.inf)
    return np.flatnonzero(among)[np.abs(left[:, -1] @ left[:, :-1]) > 1 - 1e-4]


def _confirmed(design: Array, scaling: Scaling, sample: Array, *columns: int) -> Product | None:
    """The relation between a pair and a third column, if it holds in every row."""
    first, second, third = columns

    def terms(rows: Array) -> Array:
        a, b = rows[:, first], rows[:, second]
        return np.column_stack([np.ones(len(rows)), a, b * (first != second), a * b])

    weights = np.linalg.lstsq(terms(sample), sample[:, third])[0]
    centre, scale = scaling.centre[[*columns]], scaling.scale[[*columns]]
    size = max(-scaling.lowest[third], scaling.highest[third]) + abs(centre[2] / scale[2])

    def error(rows: slice) -> float:
        return np.abs(terms(design[rows]) @ weights - design[rows, third]).max()

    if max(map_blocks(error, len(design), 8)) > ROUNDING * size:
        return None
    (a, a1), (b, b1) = np.column_stack([-centre, np.ones(3)])[:2] / scale[:2, None]
    to_user = np.array(
        [[1, a, b, a * b], [0, a1, 0, a1 * b], [0, 0, b1, a * b1], [0, 0, 0, a1 * b1]]
    )
    return Product(first, second, (scale[2] * to_user @ weights + [centre[2], 0, 0, 0]).tolist())


def find_products(design: Array, scaling: Scaling, numeric: Array) -> dict[int, Product]:
    """By column, among those marked `numeric`. None of them is made from itself."""
    if not numeric.any() or design.shape[1] - scaling.intercept < 2:
        return {}
    sample = _sample(design, scaling)
    raw = sample * scaling.scale + scaling.centre
    roomy = design.shape[1] <= min(len(sample) - SPARE_ROWS, MOST_SPANNED)
    pairs = _pairs_in_span(sample) if roomy else _pairs_matching(raw)
    dummy, varies = scaling.two_valued, scaling.lowest < scaling.highest
    if not (pairs := pairs & np.outer(varies, varies) & ~np.diag(dummy)).any():
        return {}

    # Two dummies have a product of their own only if all four of their combinations occur.
    high = sample > (scaling.lowest + scaling.highest) / 2
    both, each = high.T.astype(float) @ high, high.sum(axis=0)
    crossed = (both > 0) & (both < np.minimum.outer(each, each))
    crossed &= np.add.outer(each, each) - both < len(sample)
    present = (np.abs(raw) > 1e-12 * scaling.scale).astype(float)
    pairs &= (crossed | ~np.outer(dummy, dummy)) & (present.T @ present > 0)

    found = []
    for a, b in np.argwhere(np.triu(pairs)).tolist():
        for j in _equal_product(sample, a, b, numeric).tolist():
            exact = np.allclose(
                raw[:, j], raw[:, a] * raw[:, b], ROUNDING, 1e-12 * scaling.scale[j]
            )
            # Any dummy of a few-valued column fits some product. One made by hand stays apart.
            by_hand = dummy[j] and (a == b or (high[:, j] != high[:, a] & high[:, b]).any())
            if exact or (roomy and not by_hand):
                found.append((not exact, -j, a, b))

    products: dict[int, Product] = {}

    def uses(column: int, other: int) -> bool:
        made = products.get(column)
        return column == other or bool(
            made and (uses(made.first, other) or uses(made.second, other))
        )

    for _, minus_j, a, b in sorted(found):
        j = -minus_j
        free = j not in products and not (uses(a, j) or uses(b, j))
        if free and (product := _confirmed(design, scaling, sample, a, b, j)):
            products[j] = product
    return products
