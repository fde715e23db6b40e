"""A stored model on the rows of some tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from zernike_gpu.core.rates import PERCENT, RATE
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.files import sidecar_of
from zernike_gpu.kernels.device import HostArray

from .models import Model, marks_of
from .people import People
from .predictors import Classifier
from .provenance import differs, holds_rates, settings_of


@dataclass(frozen=True)
class Scored:
    model: Model
    people: People
    features: HostArray  # (rows, the model's features)
    scores: HostArray  # NaN where there is a note
    notes: list[str]  # why a row has no score

    @classmethod
    def of(cls, model: Model, classifier: Classifier, people: People, trust_settings: bool) -> Self:
        indicators: dict[str, HostArray] = {}
        for category in model.categories:
            indicators.update(zip(category.columns, category.encode(people).T))
        columns = {name: _column(people, name) for name in model.features if name not in indicators}
        _check_settings(model, people, columns, trust_settings)
        values = [
            indicators[name] if name in indicators else people.numbers(columns[name])
            for name in model.features
        ]
        gaps = {f"no {name}": np.isnan(own) for name, own in zip(model.features, values)}
        covariates = [each.encode(people) for each in model.covariates]
        for each, own in zip(model.covariates, covariates):
            gaps[f"no known {each.name}"] = np.isnan(own[:, 0])
        sites = None
        if model.sites:
            sites = model.sites.encode(people)
            gaps[f"no known {model.sites.name}"] = np.isnan(sites[:, 0])

        nothing = np.empty((len(people), 0))
        features = np.reshape(values, (len(values), len(people))).T
        with np.errstate(all="ignore"):
            inputs = model.transform(features, np.hstack([nothing, *covariates]), sites)
            scores = classifier.score(inputs)
        gaps["its values are too large to score"] = ~np.isfinite(scores)
        notes = np.full(len(people), "", object)
        for note, lacking in reversed(gaps.items()):
            notes[lacking] = note
        return cls(model, people, features, np.where(notes == "", scores, np.nan), notes.tolist())

    @property
    def trained_the_model(self) -> HostArray:
        known = set(self.model.trained_on or ())
        marks = map(marks_of, self.people.rows, self.features)
        return np.array([not known.isdisjoint(own) for own in marks], bool)

    def table(self) -> pd.DataFrame:
        model, rows = self.model, self.people.rows
        frame = pd.DataFrame({"subject": self.people.names})
        if any(row.session for row in rows):
            frame["session"] = [row.session for row in rows]
        if model.classes:
            negative, positive = model.classes
            called = pd.Series(np.where(self.scores > model.learner.threshold, positive, negative))
            frame["prediction"] = called.mask(np.isnan(self.scores))
        else:
            frame["prediction"] = self.scores
        frame["score"], frame["note"] = self.scores, self.notes
        if model.calibration:
            with np.errstate(all="ignore"):
                frame["probability"] = model.calibration.probability(self.scores)
        if any(abs(row.gap) > 0 for row in rows):
            gaps = np.where(self.people.unlabelled, np.nan, [row.gap for row in rows])
            frame["gap_days"] = gaps
        return frame


def _column(people: People, name: str) -> str:
    for table in people.tables:
        if found := table.find(name):
            return found
    if name.endswith(PERCENT):
        raise SettingsError(
            f"{people.tables[0].path}: it has no column {name!r}. The model takes changes per "
            "year; make a table of rates with `zernike-gpu change`"
        )
    raise SettingsError(
        f"{people.tables[0].path}: it has no column {name!r}, which the model needs; extract the "
        "new subjects with the options of the study's own table, or give that column in --labels"
    )


def _check_settings(model: Model, people: People, columns: Mapping[str, str], trust: bool) -> None:
    found = settings_of(people.features, columns.values())
    for name, column in columns.items():
        table = next((each for each in people.features if column in each.cells.columns), None)
        path = (table.cells if table else people.tables[-1]).path
        expected, own = dict(model.extraction.get(name, {})), dict(found.get(column, {}))
        wants_rate, is_rate = bool(expected.pop(RATE, None)), bool(own.pop(RATE, None))
        if wants_rate and table and not table.sidecar:  # Only its sidecar names every rate.
            is_rate = holds_rates(table)
        if wants_rate and not is_rate:
            raise SettingsError(
                f"{path}: the model takes the change per year in {name}, and this table has plain "
                "values; make a table of rates with `zernike-gpu change`"
            )
        if is_rate and not wants_rate:
            raise SettingsError(
                f"{path}: {name} is a change per year, and the model takes plain values; give the "
                "table with a row for each scan"
            )
        is_known = bool(own) if is_rate else column in found
        if expected and not is_known and not trust:
            raise SettingsError(
                f"{path} has no sidecar ({sidecar_of(path).name}, or a DataFrame's attrs), so the "
                f"settings of {name} are not known; copy it from the extraction, or pass "
                "--trust-settings if they were the model's"
            )
        if expected and is_known and (difference := differs(expected, own)):
            raise SettingsError(
                f"{path}: it was extracted under other settings: {difference} in the model; "
                "extract it again with the model's"
            )
