"""Grids of panels, laid out in inches. Matplotlib's own layouts would take most of the time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, Self, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from .words import shortened, with_minus

PAGE = 7.2
"""The width of a journal's two columns."""
LINE = 0.15
_SIZE, _TITLE_SIZE, KEY_SIZE = 8, 9, 7
_GAP, _BELOW, _EDGE, _SWATCH, _NAME = 0.32, 0.46, 0.14, 0.3, 2.2

Look: TypeAlias = dict[str, Any]
"""A line's or a marker's properties."""
Key: TypeAlias = Sequence[tuple[str, Look]]

GREY = "#999999"
GUIDE: Look = {"color": GREY, "linewidth": 0.6, "linestyle": "--", "zorder": 0}
DOT: Look = {"marker": "o", "markersize": 4, "linestyle": "none"}


def text_width(text: str, size: float = _SIZE) -> float:
    font = FontProperties(size=size)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def fitted(name: str, width: float, size: float = _SIZE) -> str:
    """Shortened to a width, and without the characters that SVG or a font cannot take."""
    name = "".join(char if char.isprintable() else "\ufffd" for char in shortened(name, 120))
    text, most = name, len(name)
    while most > 3 and (own := text_width(text, size)) > width:
        most = max(3, min(most - 1, int(most * width / own)))
        text = shortened(name, most)
    return text


@dataclass(frozen=True)
class Scale:
    """One axis."""

    label: str
    limits: tuple[float, float]
    ticks: Mapping[float, str]

    @classmethod
    def between(cls, label: str, low: float, high: float, integer: bool = False) -> Self:
        """With ticks at round numbers."""
        locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=integer)
        ticks = np.asarray(locator.tick_values(low, high))
        ticks = ticks[(ticks >= low) & (ticks <= high)].round(12) + 0.0  # The sum mends -0.
        return cls(label, (low, high), {tick: with_minus(f"{tick:.7g}") for tick in ticks.tolist()})

    @classmethod
    def around(cls, label: str, values: Any) -> Self:
        """With a little room beyond the finite values."""
        finite = np.asarray(values, float)
        finite = finite[np.isfinite(finite)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
        room = 0.05 * (high - low) if high - low > 1e-9 * max(1, abs(high)) else 1
        return cls.between(label, low - room, high + room)

    @classmethod
    def rows(cls, names: Sequence[str], label: str = "", width: float = _NAME) -> Self:
        """Row 0 is at the top."""
        ticks = {float(row): fitted(name, width) for row, name in enumerate(names)}
        return cls(label, (len(names) - 0.5, -0.5), ticks)

    @property
    def margin(self) -> float:
        """What it needs to the left of a panel."""
        widest = max(map(text_width, self.ticks.values()), default=0)
        return max(_GAP, 0.16 + widest + (0.2 if self.label else 0))


@dataclass(frozen=True)
class Panel:
    title: str
    x: Scale
    y: Scale
    # Each curve's name, an ending that is never shortened, and its look. This goes under the
    # panel, where it cannot hide a curve.
    key: Sequence[tuple[str, str, Look]] = ()


def grid(
    panels: Sequence[Panel],
    *,
    height: float | None = None,
    widest: float = 2.8,
    columns: int = 3,
    beside: float = 0.0,
    right: float = 0.0,
    key: Key = (),
) -> tuple[Figure, list[Axes]]:
    """A figure of lettered panels. Call it within the house style.

    Args:
        panels: Row by row. One with the same y as its left neighbour does not repeat it.
        height: Of a panel, which is otherwise square.
        widest: Of a panel. It is narrower if the page needs that.
        columns: The most in a row.
        beside: Room to the right of each panel.
        right: Room to the right of them all.
        key: For every panel, under them all.
    """
    columns = 2 if (len(panels), columns) == (4, 3) else min(columns, len(panels))
    rows = -(-len(panels) // columns)
    has_y = [
        index % columns == 0 or panel.y != panels[index - 1].y for index, panel in enumerate(panels)
    ]
    needs = [panel.y.margin if shown else _GAP for panel, shown in zip(panels, has_y)]
    margins = [max(needs[column::columns]) for column in range(columns)]
    around = sum(margins) + columns * beside + right + _EDGE
    width = min(widest, (PAGE - around) / columns)
    height = height or width
    across = around + columns * width

    titles = [_title_lines(panel.title, width + beside) for panel in panels]
    above = 0.12 + LINE * max(map(len, titles))
    below = _BELOW + LINE * max(len(panel.key) for panel in panels)
    labels = [fitted(label, min(_NAME, across - 0.5), KEY_SIZE) for label, _ in key]
    entry = _SWATCH + 0.15 + max((text_width(label, KEY_SIZE) for label in labels), default=0)
    abreast = max(1, min(len(key), int(across / entry)))
    foot = 0.1 + LINE * -(-len(key) // abreast)
    down = foot + rows * (above + height + below)

    figure, axes = Figure((across, down)), []
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        left = sum(margins[: column + 1]) + column * (width + beside)
        bottom = foot + below + (rows - 1 - row) * (above + height + below)
        box = left / across, bottom / down, width / across, height / down
        axes.append(figure.add_axes(box, xlim=panel.x.limits, ylim=panel.y.limits))
        _label(axes[-1], panel, has_y[index], width, height)
        top = bottom + height + above - 0.19
        if len(panels) > 1:
            write(figure, left - 0.2, top, ascii_uppercase[index], size=10, weight="bold")
        for number, line in enumerate(titles[index]):
            write(figure, left, top - number * LINE, line, size=_TITLE_SIZE)
        for number, (label, ending, look) in enumerate(panel.key):
            name = fitted(label, width - text_width(ending, KEY_SIZE), KEY_SIZE) + ending
            _key_entry(figure, left - 0.2, bottom - _BELOW - 0.08 - number * LINE, name, look)
    for index, (label, (_, look)) in enumerate(zip(labels, key)):
        row, column = divmod(index, abreast)
        left = (across - abreast * entry + 0.15) / 2 + column * entry
        _key_entry(figure, left, foot - 0.08 - row * LINE, label, look)
    return figure, axes


def write(figure: Figure, x: float, y: float, text: str, **look: Any) -> None:
    """At so many inches from the figure's lower left corner."""
    figure.text(x, y, text, transform=figure.dpi_scale_trans, **look)


def _title_lines(title: str, width: float) -> list[str]:
    """One that is too long breaks between its groups, so that both stay legible."""
    whole = fitted(title, width, _TITLE_SIZE)
    if whole == title or " v " not in title:
        return [whole]
    first, second = title.split(" v ", 1)
    return [fitted(line, width, _TITLE_SIZE) for line in (first, f"v {second}")]


def _label(axes: Axes, panel: Panel, has_y: bool, width: float, height: float) -> None:
    axes.set_xticks(list(panel.x.ticks), list(panel.x.ticks.values()))
    axes.set_xlabel(fitted(panel.x.label, width + 0.2))
    # Left to itself, Matplotlib would measure every tick to place the labels and the title.
    axes.xaxis.set_label_coords(0.5, -0.25 / height)
    axes.set_title("", y=1)
    if has_y:
        axes.set_yticks(list(panel.y.ticks), list(panel.y.ticks.values()))
        axes.set_ylabel(fitted(panel.y.label, height + 0.4))
        axes.yaxis.set_label_coords((0.2 - panel.y.margin) / width, 0.5)
    else:
        axes.yaxis.set_visible(False)


def _key_entry(figure: Figure, x: float, y: float, label: str, look: Look) -> None:
    places = [x, x + 0.11, x + 0.22], [y + 0.035] * 3
    figure.add_artist(Line2D(*places, transform=figure.dpi_scale_trans, **look, markevery=[1]))
    write(figure, x + _SWATCH, y, label, size=KEY_SIZE)
