"""Figures of each feature's own effect: the volcano, and the map over a descriptor's (n, l)."""

import re

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from zernike_gpu.core.study import LEVEL

from .names import region_name
from .page import COLOURS
from .panels import DOT, GREY, GUIDE, KEY_SIZE, Key, Look, Panel, Scale, fitted, grid, text_width
from .view import MOST_PANELS, StudyView

_CELL = np.array([[-1, -0.5], [1, -0.5], [1, 0.5], [-1, 0.5]])  # n - l is even, so no gap is left.
_AFTER_REGION = re.compile(r"(?<=,) (?!\d)")
_SHADES = 21  # Matplotlib would turn a colour bar of many more into pixels.
_LEADER, _LABEL_LINE, _LABEL_GAP = 0.2, 0.115, 0.06  # In inches.


def _effects(view: StudyView) -> pd.DataFrame:
    """An effect that may be all a confound's is not drawn."""
    rows = view.tests if view.study.command == "stats" else view.rows("effects")
    rows = rows[rows.contrast.isin(view.drawn) & ~rows.contrast.isin(view.inseparable)]
    return rows[rows.effect_size.abs() < np.inf]


def _reach(view: StudyView, rows: pd.DataFrame) -> float:
    """Noise must not be stretched to look like a large effect."""
    return float(max(1 if view.has_groups else 0.5, rows.effect_size.abs().max()))


def _effect_label(view: StudyView) -> str:
    return f"{view.effect_name}, adjusted" if view.is_adjusted else view.effect_name


def effect_map(view: StudyView) -> Figure | None:
    places = [
        (name, column.region or "", *column.degrees)
        for name, column in view.study.columns.items()
        if column.degrees
    ]
    if not places:
        return None
    rows = _effects(view).merge(pd.DataFrame(places, columns=["feature", "region", "n", "l"]))
    if rows.empty:
        return None
    maps = [own for _, own in rows.groupby(["contrast", "region"], sort=False)]
    largest = sorted(range(len(maps)), key=lambda index: -maps[index].effect_size.abs().max())
    maps = [maps[index] for index in sorted(largest[:MOST_PANELS])]

    top, reach = rows.n.max(), _reach(view, rows)
    x = Scale.between("Angular degree l", -1, top + 1, integer=True)
    y = Scale.between("Order n", -0.5, top + 0.5, integer=True)
    panels = [Panel(view.title(own.contrast.iloc[0]), x, y) for own in maps]
    figure, axes = grid(panels, right=0.75)
    for panel, own in zip(axes, maps):
        cells = PolyCollection(
            list(own[["l", "n"]].to_numpy()[:, None] + _CELL),
            array=own.effect_size.to_numpy(),
            cmap=colormaps["RdBu_r"].resampled(_SHADES),
            norm=Normalize(-reach, reach),
            edgecolor="#dddddd",
            linewidth=0.2,
        )
        panel.add_collection(cells)
        region = fitted(region_name(own.region.iloc[0]), 0.7 * _size(figure, panel)[0], KEY_SIZE)
        panel.text(1, 0.03, region, transform=panel.transAxes, ha="right", size=KEY_SIZE)
        if "q" in own:
            found = own[own.q < LEVEL]
            dot: Look = DOT | {"markersize": min(3.5, 70 / (top + 1)), "markeredgewidth": 0.6}
            panel.plot(found.l.to_numpy(), found.n.to_numpy(), **dot, color="k", mec="w")
    box, inch = axes[0].get_position(), 1 / figure.get_figwidth()
    bar = figure.add_axes((1 - 0.74 * inch, box.y0, 0.1 * inch, box.height))
    ticks = Scale.between("", -reach, reach).ticks
    figure.colorbar(cells, bar, label=_effect_label(view))
    bar.set_yticks(list(ticks), list(ticks.values()))
    bar.set_title("", y=1)
    bar.yaxis.set_label_coords(5.4, 0.5)
    return figure


def _size(figure: Figure, panel: Axes) -> tuple[float, float]:
    """In inches."""
    box = panel.get_position()
    return box.width * figure.get_figwidth(), box.height * figure.get_figheight()


def volcano(view: StudyView) -> Figure | None:
    if (rows := _effects(view).dropna(subset="p")).empty:
        return None
    rows = rows.assign(height=-np.log10(rows.p.clip(1e-300)))
    reach, top = 1.08 * _reach(view, rows), 1.05 * max(2, rows.height.max())
    x = Scale.between(_effect_label(view), -reach, reach)
    y = Scale.between("−log10 p", -0.02 * top, top)
    by_contrast = {str(name): own for name, own in rows.groupby("contrast", sort=False)}

    is_alone = len(by_contrast) == 1
    tops = [own.nsmallest(10 if is_alone else 5, "p") for own in by_contrast.values()]
    labels = [[_label(view.feature_name(name), is_alone) for name in own.feature] for own in tops]
    widest = max(text_width(line, KEY_SIZE) for own in labels for label in own for line in label)
    dot: Look = DOT | {"markersize": 3.2, "markeredgewidth": 0}
    key: Key = [
        (f"q ≥ {LEVEL}", dot | {"color": GREY}),
        (f"q < {LEVEL}", dot | {"color": COLOURS[0]}),
    ]
    figure, axes = grid(
        [Panel(view.title(contrast), x, y) for contrast in by_contrast],
        height=None if is_alone else 1.8,
        columns=2,
        beside=_LEADER + widest,
        key=key,
    )
    step = np.array([2 * reach, top]) / 250  # Points closer than this look like one.
    for panel, own, best, names in zip(axes, by_contrast.values(), tops, labels):
        panel.plot([0, 0], y.limits, **GUIDE)
        for is_found, (_, look) in enumerate(key):
            points = own.loc[(own.q < LEVEL) == is_found, ["effect_size", "height"]].to_numpy()
            apart = np.unique((points / step).round(), axis=0, return_index=True)[1]
            panel.plot(*points[apart].T, **look)
        _label_points(figure, panel, best, names)
    return figure


def _label(name: str, is_alone: bool) -> list[str]:
    """Its lines. Among several panels, a region goes above its quantity."""
    if is_alone:
        return [fitted(name, 3, KEY_SIZE)]
    return [fitted(line, 1.25, KEY_SIZE) for line in _AFTER_REGION.split(name, 1)]


def _label_points(
    figure: Figure, panel: Axes, points: pd.DataFrame, labels: list[list[str]]
) -> None:
    """In a column beside the panel, where they hide nothing. The highest point comes first."""
    (left, right), (bottom, top) = panel.get_xlim(), panel.get_ylim()
    width, height = _size(figure, panel)
    pitch = (_LABEL_LINE * max(map(len, labels)) + _LABEL_GAP) * (top - bottom) / height
    # Each is level with its point, unless it must move down for those above, or up for those below.
    steps = pitch * np.arange(len(points))
    levels = np.minimum.accumulate(np.minimum(points.height, top - pitch / 2) + steps) - steps
    levels = np.maximum(levels, bottom + pitch / 2 + steps[::-1])
    start = right + _LEADER * (right - left) / width
    leaders = []
    for point, level, lines in zip(points[["effect_size", "height"]].to_numpy(), levels, labels):
        panel.text(start, level, "\n".join(lines), va="center", size=KEY_SIZE)
        end = right + 0.85 * (start - right), level
        leaders.append(np.array([point, (right, point[1]), end]))
    panel.add_collection(LineCollection(leaders, color=GREY, lw=0.4, clip_on=False, zorder=1))
