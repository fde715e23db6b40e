"""Maps on the templates: each region from above and from below, at one scale."""

from collections.abc import Iterator
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import ndimage

from zernike_gpu.core.regions import split_side
from zernike_gpu.core.study import LEVEL
from zernike_gpu.kernels.device import HostArray

from .names import region_name
from .panels import KEY_SIZE, PAGE, Look, Scale, fitted, write
from .rendering import View
from .view import StudyView

MOST_ROWS = 6
"""Of up to two regions each."""
_TURNS = (np.eye(3), np.diag([-1.0, 1.0, -1.0]))
_DPI = 300
_DOT_PITCH = 12  # In pixels.
# In inches.
_LARGEST, _BESIDE, _ABOVE, _BELOW, _FOOT = (1.7, 2.3), 0.15, 0.62, 0.18, 0.62
_DIRECTION = {"size": 6, "color": "#555555", "ha": "center", "va": "center"}
_COLOURS = colormaps["RdBu_r"]
_LEAST_REACH = 0.02  # Of a template's width. Noise must not be stretched to look like an effect.
_YEARS_TO_SHOW = 5  # For rates, the least reach is what they add up to in so long.


class _Row(NamedTuple):
    contrast: str
    regions: list[str]


def surface_figures(view: StudyView) -> dict[str, Figure]:
    """Of the tests, with and without allowing for volume; or of a model's pattern."""
    unit = "mm a year" if view.maps_rates else "mm"
    if view.study.command == "stats":
        table, label = view.drawn_rows("surface_tests"), f"Second group less the first, {unit}"
        if not view.has_groups:
            label = f"{unit} for each unit of {view.about['target']}"
        columns = {
            "stats_surface": "difference_mm",
            "stats_surface_volume_adjusted": "volume_adjusted_difference_mm",
        }
    else:
        table, label = view.drawn_rows("surface_pattern"), f"Change for one SD of the score, {unit}"
        columns = {"surface_pattern": "pattern_mm"}
    if table.empty or (table := table[~table.contrast.isin(view.inseparable)]).empty:
        return {}
    sheet = _Sheet(view, table, list(columns.values()), label)
    return {name: sheet.figure(column) for name, column in columns.items()}


def _rows(table: pd.DataFrame, column: str) -> Iterator[_Row]:
    """If there is no room for all regions, those with the largest values."""
    contrasts = table.contrast.unique()[:MOST_ROWS]
    largest = table[column].abs().groupby(table.region, sort=False).max()
    chosen = largest.nlargest(2 * (MOST_ROWS // len(contrasts))).index
    regions = [region for region in largest.index if region in chosen]
    for contrast in contrasts:
        for start in range(0, len(regions), 2):
            yield _Row(contrast, regions[start : start + 2])


class _Sheet:
    """The layout, the colour scale and the views, which a study's maps share."""

    def __init__(
        self, view: StudyView, table: pd.DataFrame, columns: list[str], label: str
    ) -> None:
        self.view, self.table, self.label = view, table, label
        self.rows = list(_rows(table, columns[0]))
        templates = {name: view.study.templates[name] for row in self.rows for name in row.regions}
        self.abreast = 2 * len(self.rows[0].regions)
        extent = 1.04 * np.max([np.ptp(own.vertices, axis=0) for own in templates.values()], axis=0)
        widest = min(_LARGEST[0], PAGE / self.abreast - 2 * _BESIDE - 0.05)
        self.per_inch = max(extent[0] / widest, extent[1] / _LARGEST[1])
        self.width, self.height = extent[:2] / self.per_inch
        size = round(_DPI * self.height), round(_DPI * self.width)
        self.views = {
            name: [View.of(template, turn, self.per_inch / _DPI, size) for turn in _TURNS]
            for name, template in templates.items()
        }
        least = _LEAST_REACH * extent[0] if view.has_groups else 1e-12
        if view.maps_rates:
            least /= _YEARS_TO_SHOW
        self.reach = max(least, np.abs(np.nan_to_num(table[columns].to_numpy())).max())

    def figure(self, column: str) -> Figure:
        cell = max(self.width + 2 * _BESIDE + 0.05, 1.75)
        across, step = self.abreast * cell, _ABOVE + self.height + _BELOW
        down = _FOOT + len(self.rows) * step
        figure = Figure((across, down))
        for index, row in enumerate(self.rows):
            top = down - index * step
            title = fitted(self.view.title(row.contrast), across - 0.5, 9)
            write(figure, 0.28, top - 0.17, title, size=9)
            if len(self.rows) > 1:
                write(figure, 0.06, top - 0.17, ascii_uppercase[index], size=10, weight="bold")
            panels = [(region, side) for side in (0, 1) for region in row.regions]
            for place, (region, side) in enumerate(panels):
                left, bottom = (place + 0.5) * cell - self.width / 2, top - _ABOVE - self.height
                box = left / across, bottom / down, self.width / across, self.height / down
                own = self.table[
                    (self.table.contrast == row.contrast) & (self.table.region == region)
                ]
                self._paint(figure.add_axes(box), self.views[region][side], own, column)
                self._name(figure, (left, bottom), region, side, cell)
        self._key(figure, has_outline=column != "pattern_mm")
        return figure

    def _paint(self, axes: Axes, seen: View, rows: pd.DataFrame, column: str) -> None:
        values = seen.spread(np.nan_to_num(rows[column].to_numpy()))
        colours = _COLOURS(0.5 + values / (2 * self.reach))[:, :3]
        picture, inside = seen.lit(colours), np.zeros(seen.size, bool)
        prefix = column.removesuffix("difference_mm")
        if f"{prefix}p_fwe" in rows:
            t, p = np.nan_to_num(rows[f"{prefix}t"].to_numpy()), rows[f"{prefix}p_fwe"].to_numpy()
            inside = seen.image(seen.spread(_past_threshold(abs(t), p < LEVEL)) > 0, False)
            picture[inside & _stipple(seen.size)] //= 3
        axes.imshow(picture, origin="lower", interpolation="none", aspect="auto")
        if inside.any():
            rounded = ndimage.gaussian_filter(inside.astype(float), 1.5, mode="constant")
            axes.contour(rounded, [0.5], colors="black", linewidths=0.7)
        axes.set_axis_off()

    def _name(
        self, figure: Figure, corner: tuple[float, float], region: str, side: int, room: float
    ) -> None:
        (left, bottom), is_oriented = corner, self.view.study.templates[region].is_oriented
        middle, top = left + self.width / 2, bottom + self.height
        way = (("one face", "the other face"), ("from above", "from below"))[is_oriented][side]
        name = fitted(region_name(region), room - 0.8, KEY_SIZE)
        title = f"{name}, {way}" if name else way.capitalize()
        write(figure, middle, top + 0.23, title, size=KEY_SIZE, ha="center")
        if not is_oriented:
            return
        write(figure, middle, top + 0.07, "anterior", **_DIRECTION)
        write(figure, middle, bottom - 0.07, "posterior", **_DIRECTION)
        along_x = {"left": ("lateral", "medial"), "right": ("medial", "lateral")}
        words = along_x.get(split_side(region)[0] or "", ("left", "right"))
        places = left - 0.07, left + self.width + 0.07
        for x, word in zip(places, reversed(words) if side else words):
            write(figure, x, bottom + self.height / 2, word, rotation=90, **_DIRECTION)

    def _key(self, figure: Figure, has_outline: bool) -> None:
        """The colours, the outline and a ruler."""
        across, down = figure.get_size_inches()
        width = min(2.2, across - 2.1)
        left = (across - width) / 2
        bar = figure.add_axes((left / across, 0.42 / down, width / across, 0.09 / down))
        colours = ScalarMappable(Normalize(-self.reach, self.reach), _COLOURS.resampled(41))
        figure.colorbar(colours, bar, orientation="horizontal")
        bar.collections[-1].set_edgecolor("face")  # Viewers would show seams between its steps.
        ticks = Scale.between("", -self.reach, self.reach).ticks
        bar.set_xticks(list(ticks), list(ticks.values()), size=KEY_SIZE)
        bar.set_xlabel(fitted(self.label, across - 1, KEY_SIZE), size=KEY_SIZE, labelpad=2)
        write(figure, left - 0.05, 0.43, "inward", size=KEY_SIZE, ha="right")
        write(figure, left + width + 0.05, 0.43, "outward", size=KEY_SIZE)

        def line(start: float, length: float, text: str, thickness: float) -> None:
            ends = [start, start + length], [0.33, 0.33]
            look: Look = {"color": "black", "linewidth": thickness, "solid_capstyle": "butt"}
            figure.add_artist(Line2D(*ends, transform=figure.dpi_scale_trans, **look))
            write(figure, start + length / 2, 0.19, text, size=KEY_SIZE, ha="center")

        ruler = max(Scale.between("", 0, 0.7 * self.per_inch).ticks)
        line(0.15, ruler / self.per_inch, f"{ruler:g} mm", thickness=2)
        if has_outline:
            line(across - 0.62, 0.3, f"FWE p < {LEVEL}", thickness=0.7)


def _past_threshold(t: HostArray, found: HostArray) -> HostArray:
    """Each |t| less the least that is significant. Unlike p, it is smooth between vertices."""
    threshold = (t[found].min(initial=t.max() + 1) + t[~found].max(initial=0)) / 2
    return np.asarray(t - threshold)


def _stipple(size: tuple[int, int]) -> HostArray:
    """Fine dots, which say on which side of an outline the area lies."""
    rows, columns = np.indices(size)
    staggered = columns + rows // _DOT_PITCH * (_DOT_PITCH // 2)
    return np.asarray((rows % _DOT_PITCH < 2) & (staggered % _DOT_PITCH < 2))
