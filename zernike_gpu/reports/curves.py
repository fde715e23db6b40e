"""ROC curves, calibration, and accuracy against the SVM's C."""

import numpy as np
from matplotlib.figure import Figure

from .page import COLOURS
from .panels import DOT, GUIDE, Look, Panel, Scale, grid
from .view import CONFOUNDS, Series, StudyView, series_in

MOST_CURVES = 12
_DASHES = ("-", "--", ":", "-.")


def _unit_scale(label: str) -> Scale:
    return Scale(label, (-0.02, 1.02), {0: "0", 0.5: "0.5", 1: "1"})


def _look(view: StudyView, series: Series) -> Look:
    """The same in every figure: a colour for each set, and a dash for each model."""
    if series.feature_set == CONFOUNDS:
        return {"color": COLOURS[-1], "linestyle": ":"}
    headline = view.headline(view.contrasts[0]).feature_set
    names = [headline, *(name for name in view.set_names if name not in (headline, CONFOUNDS))]
    lap, colour = divmod(names.index(series.feature_set), len(COLOURS) - 1)
    model = view.models.index(series.model) if series.model in view.models else 0
    return {
        "color": COLOURS[colour],
        "linestyle": _DASHES[(model + lap) % len(_DASHES)],
        "linewidth": 1.7 if series.feature_set == headline and model == 0 else 1,
    }


def roc(view: StudyView) -> Figure | None:
    """The headline's model on each set, and the other models on the headline's set."""
    if (rows := view.drawn_rows("roc", protocol=view.protocol)).empty:
        return None
    areas = view.results[view.results.metric == "auc"]
    x, y = _unit_scale("1 − specificity"), _unit_scale("Sensitivity")
    panels, shown = [], []
    for contrast in view.drawn:
        headline, own = view.headline(contrast), areas[areas.contrast == contrast]
        auc = dict(zip(series_in(own), own.estimate))
        others = [
            series
            for series in auc
            if series != headline
            and (
                series.model == headline.model
                or series.feature_set in (headline.feature_set, CONFOUNDS)
            )
        ]
        shown.append([headline, *others][:MOST_CURVES])
        key = [
            (view.series_name(series), f": AUC {auc[series]:.2f}", _look(view, series))
            for series in shown[-1]
        ]
        panels.append(Panel(view.title(contrast), x, y, key))

    figure, axes = grid(panels)
    for panel, contrast, curves in zip(axes, view.drawn, shown):
        panel.plot([0, 1], [0, 1], **GUIDE)
        of_contrast = rows[rows.contrast == contrast]
        for series in reversed(curves):  # The headline's lies on top.
            own = of_contrast[
                (of_contrast.feature_set == series.feature_set)
                & (of_contrast.model == series.model)
            ]
            rates = own.false_positive_rate.to_numpy(), own.true_positive_rate.to_numpy()
            panel.plot(*rates, **_look(view, series), label=view.series_name(series))
    return figure


def calibration(view: StudyView) -> Figure | None:
    if (rows := view.rows("calibration")).empty:
        return None
    (contrast,) = view.drawn
    x = _unit_scale("Predicted probability")
    y = _unit_scale(f"Share in {view.groups(contrast)[1]}")
    figure, (panel,) = grid([Panel(view.title(contrast), x, y)])
    panel.plot([0, 1], [0, 1], **GUIDE)
    panel.vlines(rows.probability, rows.low, rows.high, colors=COLOURS[0], linewidth=1)
    panel.plot(rows.probability.to_numpy(), rows.observed.to_numpy(), **DOT, color=COLOURS[0])
    return figure


def accuracy_by_c(view: StudyView, protocol: str) -> Figure | None:
    if (rows := view.drawn_rows("accuracy_by_c", protocol=protocol)).empty:
        return None
    looks = {
        series.feature_set: _look(view, series._replace(model=view.models[0]))
        for series in series_in(rows)[:MOST_CURVES]
    }
    rows = rows[rows.feature_set.isin(looks)].assign(power=lambda own: np.log10(own.C))
    low, high = round(rows.power.min()), round(rows.power.max())
    powers = range(low, high + 1, 2 if high - low > 3 else 1)
    room = 0.06 * (high - low)
    x = Scale("C", (low - room, high + room), {power: f"{10.0**power:g}" for power in powers})
    label = "Accuracy, %" if protocol == "paper" else "Inner balanced accuracy, %"
    y = Scale.between(label, min(45, 100 * rows.accuracy.min() - 2), 101)
    panels = [Panel(view.title(contrast), x, y) for contrast in view.drawn]
    key = [(view.set_names[name], look) for name, look in looks.items()]
    figure, axes = grid(panels, height=1.7, key=key)
    for (contrast, name), own in rows.groupby(["contrast", "feature_set"], sort=False):
        best: Look = {"marker": "o", "markersize": 3.5, "markevery": [own.chosen.argmax()]}
        points = own.power.to_numpy(), 100 * own.accuracy.to_numpy()
        axes[view.drawn.index(str(contrast))].plot(*points, **looks[str(name)], **best)
    return figure
