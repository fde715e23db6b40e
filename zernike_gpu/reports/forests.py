"""Figures with a row for each feature set, site or feature, and a panel for each contrast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from .names import metric_name
from .page import COLOURS
from .panels import DOT, GREY, GUIDE, Key, Look, Panel, Scale, grid
from .tables import site_rows
from .view import HOLDOUT, Series, StudyView, series_in
from .words import estimate_text

MOST_ROWS = 60
MOST_SELECTED = 6
"""Features of one set, in the figure of selection frequencies."""
_DECIDING: Look = DOT | {"color": COLOURS[0]}
_PLAIN: Look = DOT | {"color": GREY, "markerfacecolor": "white"}
_NUMBERS = 1.25  # Inches, for a column of estimates.


def _metric_scale(metric: str, chance: float, values: Any) -> Scale:
    """From below chance and the lowest value, to 1."""
    return Scale.between(metric_name(metric), np.nanmin([chance - 0.05, *values]) - 0.03, 1.02)


def _rows_grid(
    view: StudyView, x: Scale, names: Sequence[str], pitch: float, **layout: Any
) -> tuple[Figure, list[Axes]]:
    y = Scale.rows(names, width=2.2 if len(view.drawn) <= 4 else 1.7)
    panels = [Panel(view.title(contrast), x, y) for contrast in view.drawn]
    figure, axes = grid(panels, height=pitch * max(2, len(names)), **layout)
    for panel in axes:
        panel.tick_params(axis="y", length=0)
    return figure, axes


def _forest(
    view: StudyView, rows: pd.DataFrame, names: Sequence[str], metrics: Sequence[str]
) -> Figure:
    """Each of the `rows` has its `place` among the `names`. The first metric is in colour."""
    looks = dict(zip(metrics, (_DECIDING, _PLAIN)))
    has_two, has_numbers = len(metrics) > 1, len(view.drawn) == 1
    key: Key = [(metric_name(metric), look) for metric, look in looks.items()] if has_two else []
    x = _metric_scale(metrics[-1], view.chance, [*rows.low, *rows.estimate])
    pitch = 0.24 if has_two or len(names) < 12 else 0.14
    figure, axes = _rows_grid(view, x, names, pitch, key=key, right=_NUMBERS if has_numbers else 0)
    for panel, contrast in zip(axes, view.drawn):
        panel.plot([view.chance] * 2, panel.get_ylim(), **GUIDE)
        for (metric, look), shift in zip(looks.items(), (-0.16, 0.16) if has_two else (0,)):
            own = rows[(rows.contrast == contrast) & (rows.metric == metric)]
            places = own.place.to_numpy() + shift
            panel.hlines(places, own.low, own.high, colors=look["color"], linewidth=1)
            panel.plot(own.estimate.to_numpy(), places, **look, label=metric)
    if has_numbers:
        own, beside = rows[rows.metric == metrics[0]], axes[0].get_yaxis_transform()
        for place, *estimate in own[["place", "estimate", "low", "high"]].to_numpy():
            text = estimate_text(metrics[0], *estimate)
            figure.text(1.03, place, text, transform=beside, va="center")
        heading = f"{metric_name(metrics[0])} (95% CI)"
        axes[0].annotate(heading, (1.03, 1), (0, 5), "axes fraction", "offset points", size=7)
    return figure


def _placed(rows: pd.DataFrame, shown: Sequence[Series]) -> pd.DataFrame:
    """The rows of these series, each with its `place` among them."""
    places = pd.DataFrame(shown).assign(place=range(len(shown)))
    return rows.merge(places, on=list(Series._fields))


def _shown_series(view: StudyView, rows: pd.DataFrame) -> list[Series]:
    """With each set's models together."""
    order = list(view.set_names)
    return sorted(series_in(rows)[:MOST_ROWS], key=lambda series: order.index(series.feature_set))


def estimates(view: StudyView) -> Figure:
    rows = view.drawn_rows("results", protocol=view.protocol)
    rows = rows[rows.metric.isin(view.metrics)]
    shown = _shown_series(view, rows)
    return _forest(view, _placed(rows, shown), list(map(view.series_name, shown)), view.metrics)


def holdout(view: StudyView) -> Figure | None:
    if view.drawn_rows("results", protocol=HOLDOUT).empty:
        return None
    parts = []
    for contrast in view.drawn:
        pooled = view.headline_rows("results", contrast, protocol=HOLDOUT)
        own = pd.concat([site_rows(view, contrast), pooled])
        parts.append(own[own.metric == view.answers[contrast]["metric"]])
    # Where one contrast cannot be matched and another can, each shows the metric of its answer.
    rows = pd.concat(parts)
    metrics = [metric for metric in view.metrics if (rows.metric == metric).any()]
    sites = list(rows.site.dropna().unique())[:MOST_ROWS]
    places = {f"{HOLDOUT}:{site}": place for place, site in enumerate(sites)}
    rows["place"] = rows.protocol.map(places | {HOLDOUT: len(sites)})
    figure = _forest(view, rows.dropna(subset="place"), [*sites, "Pooled"], metrics)
    for panel in figure.axes:
        panel.plot(panel.get_xlim(), [len(sites) - 0.5] * 2, color=GREY, linewidth=0.6)
    return figure


def permutations(view: StudyView, protocol: str) -> Figure | None:
    if (rows := view.drawn_rows("permutations", protocol=protocol)).empty:
        return None
    shown = _shown_series(view, rows)
    tests = _placed(view.drawn_rows("p_values", protocol=protocol, test="permutation"), shown)
    x = _metric_scale(rows.metric.iloc[0], view.chance, [rows.value.min(), *tests.observed])
    observed: Look = DOT | {"color": COLOURS[1], "marker": "D"}
    null: Look = {"color": GREY, "linewidth": 5, "solid_capstyle": "butt"}
    key = [("Target permuted", null), ("Observed", observed)]
    figure, axes = _rows_grid(view, x, list(map(view.series_name, shown)), 0.24, key=key)
    rows, edges = _placed(rows, shown), np.linspace(*x.limits, 41)
    for panel, contrast in zip(axes, view.drawn):
        outlines = []
        for _, own in rows[rows.contrast == contrast].groupby("place"):
            counts = np.histogram(own.value.dropna(), edges)[0]
            heights = np.pad(counts.repeat(2), 1) * 0.8 / max(1, int(counts.max()))
            outlines.append(np.column_stack([edges.repeat(2), own.place.iloc[0] + 0.35 - heights]))
        panel.add_collection(PolyCollection(outlines, color=GREY, linewidth=0.4))
        own = tests[tests.contrast == contrast]
        panel.plot(own.observed.to_numpy(), own.place.to_numpy(), **observed)
    return figure


def selection(view: StudyView) -> Figure | None:
    """Each set's commonest features follow a row that names it."""
    if (rows := view.drawn_rows("selected", protocol=view.protocol)).empty:
        return None
    names: list[str] = []
    headings, parts = [], []
    for series in _shown_series(view, rows):
        own = rows[(rows.feature_set == series.feature_set) & (rows.model == series.model)]
        best = own.groupby("feature", sort=False).frequency.max().nlargest(MOST_SELECTED).index
        if len(names) + len(best) >= MOST_ROWS:
            break
        headings.append(len(names))
        places = {feature: len(names) + 1 + rank for rank, feature in enumerate(best)}
        parts.append(own.assign(place=own.feature.map(places)).dropna(subset="place"))
        names += [view.series_name(series), *map(view.feature_name, best)]

    rows = pd.concat(parts)
    x = Scale("Selected, %", (0, 1), {0: "0", 0.5: "50", 1: "100"})
    figure, axes = _rows_grid(view, x, names, 0.14, widest=2.0)
    bar: Look = {"linewidth": 7, "capstyle": "butt"}
    for panel, contrast in zip(axes, view.drawn):
        own = rows[rows.contrast == contrast]
        panel.hlines(rows.place.unique(), 0, 1, colors="#eeeeee", **bar)
        panel.hlines(own.place, 0, own.frequency, colors=COLOURS[0], **bar)
        if panel.yaxis.get_visible():
            labels = panel.get_yticklabels()
            for place in headings:
                labels[place].set(fontweight="bold", fontsize=7)  # Bold is wider.
    return figure
