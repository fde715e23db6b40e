"""A study as its report reads it: which rows are the result, and what they are called."""

from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from zernike_gpu.core.rates import has_surface_rates
from zernike_gpu.core.study import Study

from . import names

MOST_PANELS = 12
"""Contrasts in one figure."""
NESTED, HOLDOUT = "nested", "holdout"
CONFOUNDS = "confounds"
"""The feature set of the baseline."""
_INSEPARABLE = "cannot be told apart"


class Series(NamedTuple):
    """A feature set under one model."""

    feature_set: str
    model: str


def series_in(rows: pd.DataFrame) -> list[Series]:
    """In the order of the rows."""
    return list(dict.fromkeys(map(Series, rows.feature_set.tolist(), rows.model.tolist())))


class StudyView:
    def __init__(self, study: Study) -> None:
        self.study, self.about = study, study.about
        self.answers: dict[str, dict[str, Any]] = {
            answer["contrast"]: answer for answer in study.about["answers"]
        }
        self.contrasts = list(self.answers)
        self.drawn = self.contrasts[:MOST_PANELS]
        self.has_groups = bool(study.about["groups"])
        self.inseparable = [
            contrast
            for contrast, answer in self.answers.items()
            if answer["verdict"] == _INSEPARABLE
        ]

    def rows(self, table: str, **where: str) -> pd.DataFrame:
        """Empty, and without columns, if the study has no such table."""
        if (rows := self.study.tables.get(table)) is None:
            return pd.DataFrame()
        for column, value in where.items():
            rows = rows[rows[column] == value]
        return rows

    def drawn_rows(self, table: str, **where: str) -> pd.DataFrame:
        rows = self.rows(table, **where)
        return rows if rows.empty else rows[rows.contrast.isin(self.drawn)]

    def headline(self, contrast: str) -> Series:
        """What the contrast's answer is about."""
        return Series(self.answers[contrast]["feature_set"], self.answers[contrast]["model"])

    def headline_rows(self, table: str, contrast: str, **where: str) -> pd.DataFrame:
        return self.rows(table, contrast=contrast, **self.headline(contrast)._asdict(), **where)

    @cached_property
    def protocol(self) -> str:
        """That of the result."""
        return NESTED if self.study.command == "classify" else self.study.results.protocol.iloc[0]

    @cached_property
    def results(self) -> pd.DataFrame:
        """The rows of that protocol."""
        return self.rows("results", protocol=self.protocol)

    @cached_property
    def metrics(self) -> list[str]:
        """The one that allows for confounds, if there are any, and then the plain one."""
        wanted = ("matched_auc", "auc") if self.has_groups else ("adjusted_r", "r")
        return [metric for metric in wanted if (self.results.metric == metric).any()]

    @property
    def chance(self) -> float:
        return 0.5 if self.has_groups else 0.0

    @cached_property
    def models(self) -> list[str]:
        """The baseline of the confounds has a model of its own, which does not count."""
        return list(self.results.model[self.results.feature_set != CONFOUNDS].unique())

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Of `stats`. The adjusted tests, if there are any, take the plain ones' columns."""
        tests = self.study.results
        if not self.is_adjusted:
            return tests
        names = ["effect_size", "p", "q"]
        plain = {f"plain_{name}": tests[name] for name in names}
        return tests.assign(**plain, **{name: tests[f"adjusted_{name}"] for name in names})

    @cached_property
    def maps_rates(self) -> bool:
        return has_surface_rates(self.study.columns.values())

    @property
    def is_adjusted(self) -> bool:
        return "adjusted_q" in self.study.results

    @property
    def shaped_regions(self) -> set[str | None]:
        """Those whose descriptors have an effect size."""
        rows = self.tests if self.study.command == "stats" else self.rows("effects")
        columns = map(self.study.columns.get, rows.feature.unique())
        return {column.region for column in columns if column and column.degrees}

    @property
    def effect_name(self) -> str:
        return "Hedges' g" if self.has_groups else "Correlation r"

    @cached_property
    def set_names(self) -> dict[str, str]:
        return names.set_headings(self.study.results.feature_set.unique(), self.study.columns)

    def series_name(self, series: Series) -> str:
        """It names the model only where there are several."""
        name = self.set_names[series.feature_set]
        if len(self.models) < 2 or series.feature_set == CONFOUNDS:
            return name
        return f"{name}, {names.model_name(series.model)}"

    def feature_name(self, name: str) -> str:
        return names.feature_name(name, self.study.columns)

    def groups(self, contrast: str) -> list[str]:
        """The negative one, and then the positive one."""
        return names.group_names(self.about["groups"][contrast], self.about["target"])

    def title(self, contrast: str) -> str:
        return " v ".join(self.groups(contrast)) if self.has_groups else contrast
