"""Colours, fonts and figure making that all the plots share."""

import io
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

from matplotlib import font_manager, ft2font
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from bayes_logreg.display import harmless

# From the palette of Okabe and Ito. Each method also has its own marker and dash.
COLOURS = {"mle": "#D55E00", "firth": "#CC79A7", "map": "#009E73", "posterior": "#0072B2"}
MARKERS = {"mle": "s", "firth": "D", "map": "^", "posterior": "o"}
DASHES: dict[str, Any] = {"mle": "--", "firth": "-.", "map": (0, (1, 1)), "posterior": "-"}
SUBGROUPS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222"]
PRIOR, INK = "#999999", "#222222"
MOST_PANELS = 12
BASE_FONT = "DejaVu Sans"


class Picture(Figure):
    """A figure that Jupyter shows without pyplot's help."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """An empty figure, in inches."""
    return Picture(figsize=(width, height), layout="constrained")


def panels(
    count: int, across: int = 3, height: float = 2.3, **shared: Any
) -> tuple[Figure, list[Any]]:
    """A figure with `count` small axes in a grid."""
    across = min(across, count)
    down = math.ceil(count / across)
    figure = new_figure(max(5.0, 3.0 * across), height * down + 0.6)
    axes = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def short(name: str, most: int = 34) -> str:
    """A name cut in the middle if it would crowd out the plot."""
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"


def _lacking(path: str, characters: set[str]) -> set[str]:
    font = ft2font.FT2Font(path)
    return {character for character in characters if not font.get_char_index(ord(character))}


def _system_fonts() -> Iterator[str]:
    """Plain sans-serif faces first. The system is asked afresh: matplotlib's list can be stale."""
    paths = font_manager.findSystemFonts()
    yield from sorted(paths, key=lambda p: ("sans" not in p.lower(), "regular" not in p.lower(), p))


@cache
def _families_for(characters: frozenset[str]) -> list[str]:
    """Installed font families that between them can draw these characters."""
    families = [BASE_FONT]
    lacking = _lacking(font_manager.findfont(BASE_FONT), set(characters))
    for path in _system_fonts() if lacking else ():
        try:
            if (still := _lacking(path, lacking)) != lacking:
                font_manager.fontManager.addfont(path)
                families.append(ft2font.FT2Font(path).family_name)
                lacking = still
        except (OSError, RuntimeError, NotImplementedError):  # bitmap fonts and broken files
            continue
        if not lacking:
            break
    return families


def finish(figure: Figure, only: Axes | None = None) -> Figure:
    """Tidy the axes, and make every label literal text in a font that has its characters.

    In a figure of the user's, `only` those axes are touched.
    """
    for axes in [only] if only else figure.get_axes():
        axes.spines[["top", "right"]].set_visible(False)
    labels = (only or figure).findobj(Text)
    families = _families_for(frozenset(c for t in labels for c in t.get_text() if not c.isascii()))
    for label in labels:
        label.set_text("\n".join(map(harmless, label.get_text().split("\n"))))
        label.set_parse_math(False)
        label.set_fontfamily(families)
    return figure
