"""What the templates of a study's page are given."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

from zernike_gpu.core.study import LEVEL

from . import surfaces, tables, trajectories
from .curves import MOST_CURVES
from .forests import MOST_ROWS, MOST_SELECTED
from .page import render
from .scores import MOST_DOTS
from .view import HOLDOUT, MOST_PANELS, StudyView

_MOST = {
    "answers": 6,
    "curves": MOST_CURVES,
    "dots": MOST_DOTS,
    "figure_rows": MOST_ROWS,
    "groups": trajectories.MOST_GROUPS,
    "lines": trajectories.MOST_LINES,
    "names": 200,
    "panels": MOST_PANELS,
    "reasons": 30,
    "rows": 500,
    "surface_rows": surfaces.MOST_ROWS,
    "selected": MOST_SELECTED,
}
_FEATURES_TABLED = 10
_OF_PAPERS = ["auc", "accuracy", "sensitivity", "specificity"]


class Picture(NamedTuple):
    uri: str
    inches: float  # wide


def page_of(view: StudyView, pictures: Mapping[str, Picture]) -> str:
    numbers: dict[str, count[int]] = defaultdict(lambda: count(1))
    return render(
        f"{view.study.command}.html",
        view=view,
        about=view.about,
        tables={"table_1": tables.table_1(view), **_tables(view)},
        figures=pictures,
        left_out=_left_out(view),
        numbered=lambda kind: f"{kind}{next(numbers[kind])}",
        level=LEVEL,
        most=_MOST,
    )


def _tables(view: StudyView) -> dict[str, tables.Table]:
    if view.study.command == "stats":
        return {
            "tests": tables.strongest(view, _FEATURES_TABLED),
            "demographics": tables.demographics(view),
            "logistic": tables.logistic(view),
        }
    results = tables.results(view, view.protocol)
    if view.study.command == "validation":
        return {"results": results, "calibration": tables.calibration(view)}
    return {
        "results": results,
        "between_sets": tables.differences(view, view.protocol),
        "between_models": tables.differences(view, view.protocol, of_models=True),
        "pooled": tables.results(view, HOLDOUT),
        "pooled_differences": tables.differences(view, HOLDOUT),
        "sites": tables.sites(view),
        "paper": tables.results(view, "paper", _OF_PAPERS),
        "paper_selection": tables.paper_selection(view),
        "loocv": tables.results(view, "loocv", _OF_PAPERS),
        "loocv_differences": tables.differences(view, "loocv"),
    }


def _left_out(view: StudyView) -> dict[str, Any]:
    """The reasons, the commonest first, and which of them leave people out of everything."""
    table = "stats_left_out" if view.study.command == "stats" else "left_out"
    rows = view.rows(table)
    return {
        "file": f"{table}.csv",
        "reasons": sorted(view.about["left_out"].items(), key=lambda item: -len(item[1])),
        "wholly": set(rows.reason[rows["from"] == "everything"].unique()),
    }
