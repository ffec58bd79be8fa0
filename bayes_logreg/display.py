"""Results describe themselves as a list of blocks; this shows blocks as text or as HTML."""

import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

WIDTH = 80
INDENT = "  "  # starts a cell that belongs under the one above


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Verbatim:
    """Lines that must not be wrapped."""

    text: str


@dataclass(frozen=True)
class Grid:
    """A table of text. The first `labels` columns are aligned left, the others right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


type Block = str | Heading | Verbatim | Grid


def number(value: float, digits: int = 4, absent: str = "-") -> str:
    """A number to so many significant digits, with infinities spelled out."""
    if math.isnan(value):
        return absent
    if math.isinf(value):
        return "+inf" if value > 0 else "-inf"
    if 10**digits <= abs(value) + 0.5 < 1e6:
        return f"{value:.0f}"
    return f"{value + 0.0:#.{digits}g}".rstrip(".") if value else "0"


def span(lower: float, upper: float, digits: int = 3) -> str:
    """'1.28 to +inf'. A limit that was not found is never shown as a number."""
    return " to ".join(number(limit, digits, "not found") for limit in (lower, upper))


def percent(share: float) -> str:
    """0.95 as '95%', and 0.975 as '97.5%'."""
    return f"{100 * share:.10g}%"


def harmless(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    control = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(control, lambda match: ascii(match[0])[1:-1], text)


def _text_grid(grid: Grid) -> list[str]:
    """A name too long for its column is not cut: the rest of its row goes on the next line."""
    from rich.cells import cell_len

    rows = [[harmless(cell) for cell in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > WIDTH and max(widths[: grid.labels] or [0]) > 4:
        widths[widths.index(max(widths[: grid.labels]))] -= 1

    def lines(row: list[str]) -> Iterator[str]:
        line, start = "", 0
        for j, (cell, width) in enumerate(zip(row, widths, strict=True)):
            column = start if j < grid.labels else start + width - cell_len(cell)
            if cell and line and cell_len(line) + 2 > column:
                yield line
                line = ""
            line += " " * (column - cell_len(line)) + cell if cell else ""
            start += width + 2
        yield line

    rule = "-" * min(sum(widths) + 2 * (len(widths) - 1), WIDTH)
    return [*lines(rows[0]), rule, *(line for row in rows[1:] for line in lines(row))]


def as_text(blocks: Iterable[Block]) -> str:
    """Plain text, 80 columns wide."""
    from rich.console import Console

    page = io.StringIO()
    console = Console(
        file=page,
        width=WIDTH,
        height=25,
        color_system=None,
        markup=False,
        emoji=False,
        highlight=False,
        force_jupyter=False,
    )
    for block in blocks:
        if isinstance(block, Heading):
            console.print(harmless(block.text), overflow="fold")
            console.print("=" * min(len(block.text), WIDTH))
            continue
        if isinstance(block, Verbatim):
            console.print("\n".join(map(harmless, block.text.splitlines())), soft_wrap=True)
        else:
            text = "\n".join(_text_grid(block)) if isinstance(block, Grid) else harmless(block)
            console.print(text, overflow="fold")
        console.print()
    return "\n".join(line.rstrip() for line in page.getvalue().rstrip().splitlines())


@cache
def templates() -> Any:
    """The HTML templates, with escaping on."""
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_logreg"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )


def as_html(blocks: Iterable[Block]) -> str:
    """An HTML fragment."""
    return templates().get_template("blocks.html").module.show(list(blocks))


class Displayable:
    """A result that reads well when printed and in Jupyter.

    A result holds numbers and verdict codes, and names the module of `reporting` that words
    them. That module is imported on first use: it is the package's only import that points up.
    """

    worded_by: ClassVar[str]

    @property
    def _words(self) -> ModuleType:
        return import_module(f"bayes_logreg.reporting.{self.worded_by}")

    def blocks(self) -> list[Block]:
        """The result as headings, sentences and tables."""
        return self._words.blocks(self)

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        # Without these classes Jupyter would typeset whatever lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{as_html(self.blocks())}</div>'
