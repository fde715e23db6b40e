"""A study's tables as text, for the page and the terminal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan
from typing import Any

import pandas as pd

from .names import group_names, metric_name
from .view import HOLDOUT, Series, StudyView
from .words import NOTHING, PERCENTAGES, estimate_text, p_text, with_minus

_OF_GROUPS = ["balanced_accuracy", "sensitivity", "specificity"]
_OF_NUMBERS = ["r2", "mae"]
_OF_CALIBRATION = ["brier", "calibration_slope", "observed_less_expected"]
_TESTS = {"permutation": "Permutation p", "delong_too_small": "DeLong p"}
_FEATURES_NAMED = 5


@dataclass
class Row:
    group: str  # the title that it stands under, if any
    cells: list[str]
    style: str = ""  # "headline" for the row of the answer, or "level" within a characteristic


@dataclass
class Table:
    headings: list[str]
    rows: list[Row] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)


def table_1(view: StudyView) -> Table:
    frame = view.rows("stats_table_1" if view.study.command == "stats" else "table_1")
    groups = [name.strip() for name in frame.columns[2:-1]]
    has_tests = any(frame.p)
    table = Table(["Characteristic", *group_names(groups, view.about["target"])])
    if has_tests:
        table.headings.append("p")
    for characteristic, level, *cells, p in frame.to_numpy().tolist():
        tests = [p] if has_tests else []
        style = "level" if level else ""
        table.rows.append(Row("", [level or characteristic, *cells, *tests], style))
    return table


def _estimates(
    rows: pd.DataFrame, keys: Sequence[str], wanted: Sequence[str], sign: str = ""
) -> tuple[list[str], dict[tuple[str, ...], list[str]]]:
    """The headings of those wanted metrics that the rows have, and their cells by the keys."""
    if rows.empty:
        return [], {}
    present = set(rows.metric.unique())
    metrics = [metric for metric in wanted if metric in present]
    cells: dict[tuple[str, ...], list[str]] = defaultdict(lambda: [NOTHING] * len(metrics))
    columns = [*keys, "metric", "estimate", "low", "high"]
    for *key, metric, estimate, low, high in rows[columns].to_numpy().tolist():
        if metric in metrics:
            text = estimate_text(metric, estimate, low, high, sign)
            cells[tuple(key)][metrics.index(metric)] = text
    headings = [metric_name(name) + (", %" if name in PERCENTAGES else "") for name in metrics]
    return headings, cells


def _every_metric(view: StudyView) -> list[str]:
    return [*view.metrics, *(_OF_GROUPS if view.has_groups else _OF_NUMBERS)]


def main_metrics(view: StudyView) -> list[str]:
    """For where there is no room for all."""
    return _every_metric(view)[: len(view.metrics) + 1]


def _people(sizes: Mapping[Any, Any]) -> str:
    if "people" in sizes:
        return f"{sizes['people']:,.0f}"
    return f"{sizes['negatives']:,.0f} v {sizes['positives']:,.0f}"


def results(view: StudyView, protocol: str, metrics: Sequence[str] = ()) -> Table:
    """A row for each contrast, feature set and model, with any p values."""
    keys = ["contrast", "feature_set", "model"]
    rows = view.rows("results", protocol=protocol)
    headings, estimates = _estimates(rows, keys, metrics or _every_metric(view))
    people = {(own["contrast"], own["feature_set"]): _people(own) for own in view.about["sizes"]}
    tests = {}
    for test, heading in _TESTS.items():
        if len(own := view.rows("p_values", protocol=protocol, test=test)):
            tests[heading] = own.set_index(keys).p.to_dict()

    is_result = protocol == view.protocol
    # The p values follow the metric that they test.
    first = ["Features", "People"] if is_result else ["Features"]
    table = Table([*first, *headings[:1], *tests, *headings[1:]])
    for key, cells in estimates.items():
        contrast, series = key[0], Series(*key[1:])
        if protocol in (view.protocol, HOLDOUT):
            name = view.series_name(series)
            style = "headline" if series == view.headline(contrast) else ""
        else:  # A paper's protocol has its own model.
            name, style = view.set_names[series.feature_set], ""
        sizes = [people[contrast, series.feature_set]] if is_result else []
        p_values = [p_text(own[key]) if key in own else NOTHING for own in tests.values()]
        line = [name, *sizes, *cells[:1], *p_values, *cells[1:]]
        table.rows.append(Row(view.title(contrast), line, style))
    return table


def calibration(view: StudyView) -> Table:
    headings, estimates = _estimates(view.results, ["contrast"], _OF_CALIBRATION)
    return Table(headings, [Row("", cells) for cells in estimates.values()])


def differences(view: StudyView, protocol: str, of_models: bool = False) -> Table:
    """Between sets under one model; or between models on one set."""
    rows = view.rows("differences", protocol=protocol)
    keys = ["contrast", "feature_set", "model", "baseline"]
    headings, estimates = _estimates(rows, keys, main_metrics(view), sign="+")
    table = Table(["Features", "Compared with", *headings])
    for (contrast, feature_set, model, baseline), cells in estimates.items():
        other_models = {f"{each}:{feature_set}": Series(feature_set, each) for each in view.models}
        if of_models == (baseline in other_models):
            own = Series(feature_set, model)
            other = other_models.get(baseline) or Series(baseline, model)
            table.rows.append(
                Row(view.title(contrast), [view.series_name(own), view.series_name(other), *cells])
            )
    return table


def site_rows(view: StudyView, contrast: str) -> pd.DataFrame:
    """The headline's results at each site that was left out, which a column `site` names."""
    rows = view.headline_rows("results", contrast)
    rows = rows[rows.protocol.str.startswith(f"{HOLDOUT}:")]
    return rows.assign(site=rows.protocol.str.removeprefix(f"{HOLDOUT}:"))


def sites(view: StudyView) -> Table:
    if not view.about["holdout"]:
        return Table([])
    rows = pd.concat([site_rows(view, contrast) for contrast in view.contrasts])
    headings, estimates = _estimates(rows, ["contrast", "site"], _every_metric(view))
    return Table(
        ["Left out", *headings],
        [Row(view.title(key[0]), [key[1], *cells]) for key, cells in estimates.items()],
    )


def paper_selection(view: StudyView) -> Table:
    table = Table(["Features", "Selected"])
    if (rows := view.rows("selected", protocol="paper")).empty:
        return table
    for (contrast, name), own in rows.groupby(["contrast", "feature_set"], sort=False).feature:
        text = "; ".join(map(view.feature_name, own.head(_FEATURES_NAMED)))
        if len(own) > _FEATURES_NAMED:
            text += f"; and {len(own) - _FEATURES_NAMED:,} more"
        table.rows.append(Row(view.title(str(contrast)), [view.set_names[str(name)], text]))
    return table


def _number(value: float, form: str = ".2f") -> str:
    return NOTHING if isnan(value) else with_minus(format(value, form))


def strongest(view: StudyView, count: int, with_plain: bool = True) -> Table:
    """Each contrast's features with the smallest p, adjusted if there are confounds."""
    effect = "g" if view.has_groups else "r"
    table = Table(["Feature", "People", view.effect_name, "p", "q"])
    if view.is_adjusted:
        table.headings[2:] = [f"Adjusted {name}" for name in (effect, "p", "q")]
    if with_plain := with_plain and view.is_adjusted:
        table.headings += [f"Plain {effect}", "Plain q"]
    tested = view.tests.dropna(subset="p")
    for contrast, own in tested.groupby("contrast", sort=False):
        for test in own.nsmallest(count, "p").to_dict("records"):
            name = view.feature_name(test["feature"])
            cells = [name, _people(test), _number(test["effect_size"])]
            cells += [p_text(test["p"]), p_text(test["q"])]
            if with_plain:
                cells += [_number(test["plain_effect_size"]), p_text(test["plain_q"])]
            table.rows.append(Row(view.title(str(contrast)), cells))
    return table


def demographics(view: StudyView) -> Table:
    tests = {"student_t": "Student's t", "chi_squared": "Chi-squared"}
    table = Table(["Variable", "First group", "Second group", "Test", "Statistic", "p"])
    for row in view.rows("demographics").to_dict("records"):
        cells = [row["variable"], row["negatives"], row["positives"], tests[row["test"]]]
        cells += [_number(row["statistic"]), p_text(row["p"])]
        table.rows.append(Row(view.title(row["contrast"]), cells))
    return table


def logistic(view: StudyView) -> Table:
    table = Table(["Feature", "Model", "Term", "People", "Coefficient (SE)"])
    table.headings += ["Wald p", "Likelihood-ratio p", "AUC"]
    for row in view.rows("logistic").to_dict("records"):
        coefficient = f"{_number(row['coefficient'])} ({_number(row['standard_error'])})"
        cells = [
            view.feature_name(row["feature"]),
            row["model"].replace("+", " + "),
            row["term"],
            f"{row['subjects']:,}",
            "Groups separated" if row["separated"] else coefficient,
            p_text(row["p"]),
            p_text(row["likelihood_ratio_p"]),
            _number(row["auc"]),
        ]
        table.rows.append(Row(view.title(row["contrast"]), cells))
    return table
