"""A study's final models: its procedure run once on everyone, with all that `predict` needs."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from zernike_gpu.formats.records import as_plain

from .calibration import Calibration
from .cohort import Cohort
from .covariates import is_site
from .evaluation import final_models
from .modalities import FeatureSet
from .models import MODEL_FORMAT, Model, marks_of
from .nested import Nested
from .splits import REPEATS
from .targets import Contrast


def stored_models(
    cohort: Cohort, nested: Nested, extraction: Mapping[str, dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """As JSON holds them. `extraction` has the features' settings."""
    comparison = nested.comparison.only(nested.comparison.reported)
    target, rows, learner = comparison.problem.target, comparison.rows, comparison.learner
    sites = {each.name for each in (cohort.holdout, cohort.harmonise) if each}
    covariates = [
        cohort.as_trained(each, rows, is_site=is_site(each.name) or each.name in sites)
        for each in cohort.covariates
    ]
    for feature_set, fitted in final_models(comparison.problem, learner, comparison.device).items():
        if fitted is None:
            cohort.notes.append(
                f"{target.name}, {feature_set.name}: the final fit did not converge; no model"
            )
            continue
        inputs, classifier = fitted
        if not inputs.inputs:
            cohort.notes.append(f"{target.name}, {feature_set.name}: every feature is constant")
        harmonised = None
        if cohort.harmonise and inputs.harmonisation:
            harmonised = cohort.as_trained(cohort.harmonise, rows, is_site=True)
        values = cohort.features.matrix(inputs.features, rows)
        marks = {
            mark for row, x in zip(rows, values) for mark in marks_of(cohort.people.rows[row], x)
        }
        model = Model(
            format_version=MODEL_FORMAT,
            model=learner.name,
            contrast=target.name,
            feature_set=feature_set.name,
            classes=(target.negative, target.positive) if isinstance(target, Contrast) else None,
            covariates=covariates,
            sites=harmonised,
            categories=[
                each
                for each in cohort.features.categories
                if set(each.columns) & set(inputs.features)
            ],
            extraction={name: extraction[name] for name in inputs.features if name in extraction},
            classifier=as_plain(classifier),
            calibration=_calibration(nested, feature_set),
            trained_on=sorted(marks),
            **{each.name: getattr(inputs, each.name) for each in fields(inputs)},
        )
        plain = as_plain(model)
        first = ("format", "format_version", "program_version", "model", "contrast", "feature_set")
        yield {name: plain[name] for name in first} | target.sizes | plain


def _calibration(nested: Nested, feature_set: FeatureSet) -> Calibration | None:
    if not (nested.comparison.learner.is_calibrated and isinstance(nested.target, Contrast)):
        return None
    scores, people = nested.results[feature_set].scores, nested.splits.held_out
    scored = (people >= 0) & ~np.isnan(scores)
    return Calibration.fit(scores[scored], nested.target.values[people[scored]], REPEATS)
