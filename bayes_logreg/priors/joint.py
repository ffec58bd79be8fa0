"""The joint prior of a model: independent blocks on a linear recoding of its coefficients.

    standard coefficient = matrix @ coef + shift = location + scale * z

Each block of z has one kind of prior. With several equations, a standard coefficient has one z
for each, and the family mixes them. Group effects are further blocks, on the effects themselves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.small_matrices import Small
from bayes_logreg.numerics.sparsity import inverse_of, sparse_if_cheaper
from bayes_logreg.priors.correlations import Correlations, mixed, unmixed
from bayes_logreg.priors.normal import Normal
from bayes_logreg.priors.prior import LocallyScaled, Prior, Spread

# mean: the mean log odds. intercept: the same without the offset. level: the log odds of a level.
# named: a slope as it is reported. line: a slope at the means of the other variables.
# levels: differences between levels. bends: a curve's departures from a straight line.
type Meaning = Literal["mean", "intercept", "level", "named", "line", "levels", "bends", "aliased"]


class Statement(NamedTuple):
    """One prior, and the standard coefficients that it is for."""

    term: str
    meaning: Meaning
    prior: Prior
    unit: float  # a standard coefficient is the effect of so many of the user's units
    rows: tuple[int, ...]
    crossed: bool = False  # whether it is averaged over variables that it interacts with

    @property
    def is_slope(self) -> bool:
        return self.meaning not in ("mean", "intercept", "level")


class Block(NamedTuple):
    """Variables that share a kind of prior: `parts` independent ones, each with `size` values."""

    prior: Prior
    parts: int
    size: int
    start: int  # among the z, which the group effects follow

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.parts * self.size)

    @property
    def joint(self) -> bool:
        """Whether each part must be a multivariate variable."""
        return self.size > 1 and not self.prior.gaussian

    def of(self, z: Array) -> Array:
        """(..., parts, size)."""
        return z[..., self.span].reshape(*z.shape[:-1], self.parts, self.size)


@dataclass(frozen=True)
class Priors:
    """Arrays have one row for each standard coefficient, and `matrix` is square."""

    statements: tuple[Statement, ...]
    matrix: Array  # on working coefficients
    shift: Array
    location: Array
    scale: Array
    mixing: Array  # (equations, equations)
    groups: tuple[tuple[Prior, int], ...] = ()  # each group effect's prior and size
    correlations: Correlations = field(default_factory=Correlations)

    def marked(self, test: Callable[[Statement], bool]) -> Array:
        """Which standard coefficients have a statement that passes a test."""
        marks = np.zeros(len(self.scale), dtype=bool)
        marks[[row for s in self.statements if test(s) for row in s.rows]] = True
        return marks

    @cached_property
    def flat(self) -> Array:
        return self.marked(lambda statement: not statement.prior.proper)

    def widened(self, factor: float, which: Array | None = None) -> "Priors":
        """With the scale of every slope, or of those marked, multiplied by `factor`."""
        which = self.marked(lambda statement: statement.is_slope) if which is None else which
        return replace(self, scale=np.where(which, factor * self.scale, self.scale))

    def made_normal(self, test: Callable[[Prior], object], factor: float) -> "Priors":
        """With Normal priors, `factor` times as wide, in place of those that pass a test."""
        statements = [s._replace(prior=Normal()) if test(s.prior) else s for s in self.statements]
        wider = self.widened(factor, self.marked(lambda statement: bool(test(statement.prior))))
        return replace(wider, statements=tuple(statements))

    def given_scale(self, spread: float) -> "Priors":
        """With the learned scale fixed."""
        return self.made_normal(lambda prior: prior.spread, spread)

    def without_local_scales(self) -> "Priors":
        """With a Normal stand-in for a prior that has them, so that there is a mode."""
        if (prior := self.locally_scaled) is None:
            return self
        return self.made_normal(lambda each: each == prior, prior.typical_width(self.local_scales))

    @cached_property
    def local_statements(self) -> list[Statement]:
        """Those with a scale of their own, which a term's levels and equations share."""
        return [s for s in self.statements if isinstance(s.prior, LocallyScaled)]

    @property
    def local_scales(self) -> int:
        return len(self.local_statements)

    @cached_property
    def locally_scaled(self) -> LocallyScaled | None:
        """Their prior. A model has at most one such, and its spread is the last."""
        return next((s.prior for s in self.statements if isinstance(s.prior, LocallyScaled)), None)

    @cached_property
    def local_index(self) -> Array:
        """For each z of that prior's block, which local scale it has."""
        sizes = [len(s.rows) * len(self.mixing) for s in self.local_statements]
        return np.repeat(np.arange(len(sizes)), sizes)

    def _widths(self, k: int, log_scales: Array) -> Array:
        """What multiplies the z of the k-th scaled block. The local scales follow the spreads."""
        prior, spread = self.scaled_blocks[k].prior, np.exp(log_scales[..., k, None])
        if not isinstance(prior, LocallyScaled):
            return spread
        local = np.exp(log_scales[..., len(self.spreads) + self.local_index])
        return prior.widths(spread * local, prior.shape_parameters)

    def log_local_scales(self, points: Array) -> Array:
        start = self.blocks[-1].span.stop + len(self.spreads)
        return points[..., start : start + self.local_scales]

    @cached_property
    def _rows_by_kind(self) -> dict[tuple[Prior, int], list[int]]:
        by_prior: dict[tuple[Prior, int], list[int]] = {}
        for _, _, prior, _, rows, _ in self.statements:
            by_prior.setdefault((prior, 1 if prior.gaussian else len(rows)), []).extend(rows)
        kinds: dict[tuple[Prior, int], list[int]] = {}
        for (prior, width), members in by_prior.items():
            standard = prior.moved(mu=0.0, sigma=1.0, autoscale=False)
            kinds.setdefault((standard, width), []).extend(members)
        return dict(sorted(kinds.items(), key=lambda item: (item[0][0].name, item[0][1])))

    @cached_property
    def order(self) -> Array:
        """The standard coefficients as z has them: block by block, with equations innermost."""
        return np.concatenate(list(self._rows_by_kind.values()))

    @cached_property
    def blocks(self) -> list[Block]:
        """Those of the coefficients, then those of the group effects."""
        shapes = [
            (prior, len(rows) // width, width * len(self.mixing))
            for (prior, width), rows in self._rows_by_kind.items()
        ]
        blocks, start = [], 0
        for prior, parts, size in [*shapes, *((prior, size, 1) for prior, size in self.groups)]:
            blocks.append(Block(prior, parts, size, start))
            start += parts * size
        return blocks

    @property
    def coefficient_blocks(self) -> list[Block]:
        return self.blocks[: len(self._rows_by_kind)]

    @cached_property
    def scaled_blocks(self) -> list[Block]:
        """The blocks with an unknown spread, in the spreads' order: groupings first."""
        count = len(self._rows_by_kind)
        return [block for block in self.blocks[count:] + self.blocks[:count] if block.prior.spread]

    @property
    def spreads(self) -> list[Spread]:
        return [block.prior.spread for block in self.scaled_blocks if block.prior.spread]

    @cached_property
    def _unmixing(self) -> Array:
        return np.linalg.inv(self.mixing)

    @cached_property
    def jacobian(self) -> Array:
        """The derivative of z in the flattened working coefficients."""
        by_row = (self.matrix / self.scale[:, None])[self.order]
        both = by_row[:, None, None, :] * self._unmixing[..., None]
        return both.reshape(-1, len(self.mixing) * len(by_row))

    @cached_property
    def _origin(self) -> Array:
        by_row = ((self.shift - self.location) / self.scale)[self.order]
        return np.outer(by_row, self._unmixing.sum(axis=1)).ravel()

    @cached_property
    def inverse(self) -> Array:
        """Of `matrix`. What rounding left of a zero is made zero."""
        size = np.abs(self.matrix).max(axis=1)
        inverse = inverse_of(self.matrix / size[:, None])
        inverse[np.abs(inverse) < 1e-13 * np.abs(inverse).max(axis=0)] = 0
        return inverse / size

    def to_standard(self, coef: Array) -> Array:
        """The z of flattened coefficients."""
        return self._origin + coef @ self.jacobian.T

    def from_standard(self, z: Array) -> Array:
        """The flattened coefficients that z gives."""
        mixed = z.reshape(*z.shape[:-1], len(self.scale), -1) @ self.mixing.T
        standard = self.location + self.scale * mixed[..., np.argsort(self.order), :].mT
        return ((standard - self.shift) @ self.inverse.T).reshape(z.shape)

    def by_block(self, points: Array) -> Iterator[tuple[Block, Array, Array]]:
        """Each block with its z, once any spread is divided out, and the log of that spread."""
        size = len(self.jacobian)
        z = np.concatenate([self.to_standard(points[..., :size]), points[..., size:]], axis=-1)
        log_spreads, scaled = points[..., self.blocks[-1].span.stop :], self.scaled_blocks
        for k, block in enumerate(scaled):
            z[..., block.span] /= self._widths(k, log_spreads)
        effects = [z[..., block.span] for block in scaled[: len(self.groups)]]
        for own, value in zip(effects, unmixed(self._root(points), effects), strict=True):
            own[:] = value
        for block in self.blocks:
            yield (
                block,
                block.of(z),
                log_spreads[..., scaled.index(block)] if block in scaled else np.zeros(()),
            )

    def _angles(self, points: Array) -> Array:
        return points[..., points.shape[-1] - len(self.correlations.pairs) :]

    def _root(self, points: Array) -> Small:
        return self.correlations.root(self._angles(points))

    def log_density(self, points: Array) -> Array:
        """Of whole points, whose spreads are on the log scale, up to a constant."""
        total = self.correlations.log_density(self._angles(points))
        for row, (_, size) in zip(self._root(points), self.groups, strict=True):
            total -= size * np.log(np.atleast_1d(row[-1]))[..., 0]
        for block, z, log_spread in self.by_block(points):
            total += block.prior.log_density(z).sum(axis=-1)
            if spread := block.prior.spread:
                total += spread.log_density(np.exp(log_spread)) + log_spread
        for k, block in enumerate(self.scaled_blocks):
            widths = self._widths(k, points[..., self.blocks[-1].span.stop :])
            total -= block.parts * block.size * np.log(widths).mean(axis=-1)
        if prior := self.locally_scaled:
            logs = self.log_local_scales(points)
            total += (prior.local.log_density(np.exp(logs)) + logs).sum(axis=-1)
        return total

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """(count, parameters) points. What is drawn under a flat prior means nothing."""
        local = [self.locally_scaled.local] * self.local_scales if self.locally_scaled else []
        scales = [prior.draw(count, random) for prior in self.spreads + local]
        log_scales = np.log(np.reshape(scales, (-1, count)).T)
        z = np.hstack(
            [b.prior.draw((count, b.parts, b.size), random).reshape(count, -1) for b in self.blocks]
        )
        angles = self.correlations.draw(count, random)
        effects = [z[:, block.span] for block in self.scaled_blocks[: len(self.groups)]]
        for own, value in zip(effects, mixed(self.correlations.root(angles), effects), strict=True):
            own[:] = value
        for k, block in enumerate(self.scaled_blocks):
            z[:, block.span] *= self._widths(k, log_scales)
        if len(self.mixing) == 1:  # the cuts of ordered classes are held in order
            cuts = np.argsort(self.order)[self.marked(lambda s: s.meaning in ("mean", "intercept"))]
            z[:, cuts] = -np.sort(-z[:, cuts])
        size = len(self.jacobian)
        return np.hstack([self.from_standard(z[:, :size]), z[:, size:], log_scales, angles])

    def with_gaps(self, gaps: int) -> "Priors":
        """For ordered classes: every cut has the first statement's prior, as the first cut has."""
        size, first = len(self.scale), self.statements[0]
        copies = [*range(size), *[0] * gaps]
        rows = np.hstack([np.tile(self.matrix[0], (gaps, 1)), -np.eye(gaps)])
        return replace(
            self,
            statements=(*self.statements, *(first._replace(rows=(size + k,)) for k in range(gaps))),
            matrix=np.vstack([np.pad(self.matrix, [(0, 0), (0, gaps)]), rows]),
            shift=self.shift[copies],
            location=self.location[copies],
            scale=self.scale[copies],
        )

    def penalty(self, coef: Array) -> tuple[float, Array]:
        """Minus the log density of the coefficients, and its gradient. Spreads must be fixed."""
        z, value, gradients = self.to_standard(coef), 0.0, []
        for block in self.coefficient_blocks:
            value -= block.prior.log_density(own := block.of(z)).sum()
            gradients.append(block.prior.gradient(own))
        return value, np.concatenate(gradients, axis=None) @ self.jacobian

    @cached_property
    def gaussian(self) -> bool:
        return all(block.prior.gaussian for block in self.blocks)

    def _curvature(self, z: Array, convex: bool) -> Array:
        parts = [
            block.prior.curvature(block.of(z), convex)
            @ np.moveaxis(block.of(self.jacobian.T), 0, 2)
            for block in self.coefficient_blocks
        ]
        return sparse_if_cheaper(self.jacobian.T) @ np.concatenate(
            [part.reshape(-1, len(z)) for part in parts]
        )

    @cached_property
    def _precision(self) -> Array:
        return self._curvature(self._origin, convex=True)

    def curvature(self, coef: Array, convex: bool = False) -> Array:
        """The Hessian of `penalty`; with `convex`, without what heavy tails take from it."""
        kept = self.gaussian and len(coef) < 1000  # a larger one is not worth its memory
        return self._precision if kept else self._curvature(self.to_standard(coef), convex)
