"""Figures of each person's score under the headline's model."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from .page import COLOURS
from .panels import DOT, GUIDE, KEY_SIZE, Look, Panel, Scale, fitted, grid
from .view import StudyView

MOST_DOTS = 500
"""Of one group. More would hide each other, and swell the file."""
_POINT: Look = DOT | {"markersize": 2.8, "markeredgewidth": 0, "alpha": 0.6}


def _scores(view: StudyView, contrast: str) -> pd.DataFrame:
    return view.headline_rows("scores", contrast, protocol=view.protocol).dropna(subset="score")


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    """At even steps of rank, with the lowest and the highest score."""
    ranks = np.linspace(0, len(rows) - 1, min(len(rows), MOST_DOTS)).round().astype(int)
    return rows.sort_values("score", kind="stable").iloc[ranks]


def by_group(view: StudyView) -> Figure | None:
    """For each contrast, the groups' scores and the confusion matrix."""
    if not view.has_groups:
        return None
    scores = [_scores(view, contrast) for contrast in view.drawn]
    is_crowded = len(scores) > 3
    panels = []
    for contrast, rows in zip(view.drawn, scores):
        names = [fitted(name, 0.5 if is_crowded else 0.85) for name in view.groups(contrast)]
        across = dict(zip((0.0, 1.0), names))
        y = Scale.around("Score", rows.score)
        panels += [
            Panel(view.title(contrast), Scale("True group", (-0.5, 1.5), across), y),
            Panel("", Scale("Predicted", (-0.5, 1.5), across), Scale.rows(names, "True group")),
        ]
    figure, axes = grid(panels, widest=1.9, columns=4 if is_crowded else 2, beside=0.1)
    for rows, dots, matrix in zip(scores, axes[::2], axes[1::2]):
        matrix.spines[:].set_visible(False)
        matrix.tick_params(length=0)
        for group in (0, 1):
            if len(own := rows[rows.is_positive == group]):
                _draw_scores(dots, group, own)
                _draw_calls(matrix, group, own)
    return figure


def _draw_scores(panel: Axes, group: int, rows: pd.DataFrame) -> None:
    scores = _thinned(rows).score.to_numpy()
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(scores))
    panel.plot(group + jitter, scores, **_POINT, color=COLOURS[group])
    low, median, high = np.percentile(rows.score, [25, 50, 75])
    box = Rectangle((group - 0.32, low), 0.64, high - low, fill=False, linewidth=0.7, zorder=3)
    panel.add_artist(box)
    panel.plot([group - 0.32, group + 0.32], [median] * 2, color="black", solid_capstyle="butt")


def _draw_calls(panel: Axes, group: int, rows: pd.DataFrame) -> None:
    """One row of the matrix. Each person counts by the share of repeats that called them so."""
    positives = rows.called_positive.sum()
    for called, count in enumerate((len(rows) - positives, positives)):
        share = count / len(rows)
        colour = colormaps["Blues"](0.05 + 0.8 * share)
        panel.add_artist(Rectangle((called - 0.5, group - 0.5), 1, 1, fc=colour, ec="white"))
        people = f"{count:,.0f}" if count >= 1000 else f"{count:.1f}".removesuffix(".0")
        ink = "white" if share > 0.6 else "black"
        text = f"{share:.0%}\n({people})"
        panel.text(called, group, text, ha="center", va="center", color=ink, size=KEY_SIZE)


def predictions(view: StudyView) -> Figure | None:
    """For a numeric target: predicted against true."""
    if view.has_groups:
        return None
    (target,) = view.drawn
    rows = _scores(view, target)
    values = rows[["observed", "score"]].to_numpy()
    x, y = (Scale.around(f"{kind} {target}", values) for kind in ("True", "Predicted"))
    figure, (panel,) = grid([Panel(view.series_name(view.headline(target)), x, y)])
    panel.plot(x.limits, y.limits, **GUIDE)
    shown = _thinned(rows)
    panel.plot(shown.observed.to_numpy(), shown.score.to_numpy(), **_POINT, color=COLOURS[0])
    return figure
