"""Each feature's relation to the target, on its own."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from zernike_gpu.kernels.device import HostArray

from .targets import Contrast, Target

FEWEST = 3
"""Of each group, for a test."""
_OF_GROUPS = ("mean_negative", "sd_negative", "mean_positive", "sd_positive", "difference")
_OF_TEST = ("effect_size", "t", "df")


def effects(values: HostArray, target: Target, covariates: HostArray) -> pd.DataFrame:
    """A row for each column of (people, features), from the people who have it."""
    own = _OF_GROUPS if isinstance(target, Contrast) else ("slope",)
    table = {name: np.full(values.shape[1], np.nan) for name in (*target.sizes, *own, *_OF_TEST)}
    have = np.isfinite(values) & ~np.isnan(target.values)[:, None]
    alike = defaultdict(list)
    for column in range(values.shape[1]):
        alike[have[:, column].tobytes()].append(column)
    for columns in alike.values():
        who = np.flatnonzero(have[:, columns[0]])
        theirs, x = target.take(who), values[who[:, None], columns]
        found: dict[str, HostArray | int] = dict(theirs.sizes)
        if theirs.smaller >= FEWEST:
            tests = _of_groups if isinstance(target, Contrast) else _of_slope
            with np.errstate(all="ignore"):
                found |= tests(x, theirs.values, covariates[who])
        for name, column_values in found.items():
            table[name][columns] = column_values
    return pd.DataFrame(table)


class _Regression(NamedTuple):
    """Of each feature on the target and the covariates."""

    coefficient: HostArray  # the target's
    variance: HostArray  # of that, by HC3
    deviation: HostArray  # of the residuals
    freedom: HostArray  # of the residuals
    test_freedom: HostArray  # of the variance
    # A constant has no test, and nor has a target that the covariates give away.
    is_void: HostArray


def _regress(x: HostArray, y: HostArray, covariates: HostArray) -> _Regression:
    terms = np.column_stack([y, covariates])
    scales = np.where(terms.std(0) > 0, terms.std(0), 1)
    design = np.column_stack([(terms - terms.mean(0)) / scales, np.ones(len(y))])
    inverse, rank = np.linalg.pinv(design, 1e-10), np.linalg.matrix_rank(design, rtol=1e-10)
    centred = x - x.mean(0)
    residuals = centred - design @ (inverse @ centred)
    freedom = np.full(x.shape[1], len(x) - rank, float)
    deviation = np.sqrt((residuals**2).sum(0) / freedom)
    room, contrast = 1 - np.einsum("ij,ji->i", design, inverse), inverse[0] / scales[0]
    is_given_away = np.linalg.matrix_rank(design[:, 1:], rtol=1e-10) == rank
    weights = np.where(room > 1e-9, contrast / room, 0) ** 2
    return _Regression(
        coefficient=np.where(is_given_away, np.nan, contrast @ centred),
        variance=weights @ residuals**2,
        deviation=deviation,
        freedom=freedom,
        test_freedom=np.full(x.shape[1], _satterthwaite(weights, design, inverse, room)),
        is_void=~(deviation > 1e-11 * abs(x).max(0)) | (freedom < 1) | is_given_away,
    )


def _satterthwaite(
    weights: HostArray, design: HostArray, inverse: HostArray, room: HostArray
) -> float:
    """The degrees of freedom of a weighted sum of squared residuals (Bell and McCaffrey, 2002).

    Where groups and sites go together, a few people carry the comparison, and this is far under n.
    """
    projected = inverse @ (weights[:, None] * design)
    variance = weights**2 @ (2 * room - 1) + np.trace(projected @ projected)
    return float((weights @ room) ** 2 / variance)


def _test(fit: _Regression, effect_size: HostArray) -> dict[str, HostArray]:
    values = effect_size, fit.coefficient / np.sqrt(fit.variance), fit.test_freedom
    return {name: np.where(fit.is_void, np.nan, own) for name, own in zip(_OF_TEST, values)}


def _of_groups(x: HostArray, y: HostArray, covariates: HostArray) -> dict[str, HostArray]:
    """Welch's t; or with covariates, the group's t in least squares. The effect is Hedges' g."""
    negatives, positives, fit = x[y == 0], x[y == 1], _regress(x, y, covariates)
    effect_size = fit.coefficient / fit.deviation * (1 - 3 / (4 * fit.freedom - 1))
    if not covariates.shape[1]:
        v0, v1 = (group.var(0, ddof=1) / len(group) for group in (negatives, positives))
        freedom = (v0 + v1) ** 2 / (v0**2 / (len(negatives) - 1) + v1**2 / (len(positives) - 1))
        fit = fit._replace(variance=v0 + v1, test_freedom=freedom)
    summary = {
        "mean_negative": negatives.mean(0),
        "sd_negative": negatives.std(0, ddof=1),
        "mean_positive": positives.mean(0),
        "sd_positive": positives.std(0, ddof=1),
        "difference": fit.coefficient,
    }
    return summary | _test(fit, effect_size)


def _of_slope(x: HostArray, y: HostArray, covariates: HostArray) -> dict[str, HostArray]:
    """The feature's change for each unit of the target. The effect is the partial correlation."""
    fit = _regress(x, y, covariates)
    others = np.column_stack([np.ones(len(y)), covariates - covariates.mean(0)])
    explained = fit.coefficient * np.linalg.norm(y - others @ np.linalg.lstsq(others, y)[0])
    r = explained / np.sqrt(explained**2 + fit.deviation**2 * fit.freedom)
    return {"slope": fit.coefficient} | _test(fit, r)
