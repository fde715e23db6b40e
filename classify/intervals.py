"""Standard errors, and 95% confidence intervals."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from zernike_gpu.core.study import LEVEL

from .metrics import Metric

CONFIDENCE = "confidence"
Z = NormalDist().inv_cdf(1 - LEVEL / 2)
_SHARES_OF_PEOPLE = ("accuracy", "balanced_accuracy", "sensitivity", "specificity")
_WIDER = {"r2": 1.25}  # Its two sums of squares vary together, which hides the models' own spread.


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float


def cross_validated_error(name: str, metric: Metric, folds: int) -> float:
    """Nadeau and Bengio's: the splits share most of their training people, and so their errors."""
    correction = 1 / len(metric.deviations) + 1 / (folds - 1)
    return _WIDER.get(name, 1) * float(np.sqrt(correction * metric.deviations.var(ddof=1)))


def around(value: float, error: float) -> Estimate:
    return Estimate(value, value - Z * error, value + Z * error)


def interval(name: str, value: float, error: float, people: int) -> Estimate:
    """One that stays within the metric's range. `people` is how many it is counted among."""
    if np.isnan(value):
        return Estimate(value, np.nan, np.nan)
    if name in ("r", "adjusted_r"):
        inside = np.clip(value, -1 + 1e-12, 1 - 1e-12)
        _, low, high = np.tanh(around(np.arctanh(inside), error / (1 - inside**2)))
    elif name in ("mae", "brier"):
        low, high = _in_proportion(value, error)
    elif name == "r2":
        least, most = _in_proportion(1 - value, error)
        low, high = 1 - most, 1 - least
    else:
        low, high = _wilson(value, error, people, at_most_people=name in _SHARES_OF_PEOPLE)
    return Estimate(value, min(float(low), value), max(float(high), value))


def _in_proportion(value: float, error: float) -> tuple[float, float]:
    """For a value that cannot be negative."""
    factor = np.exp(Z * error / value) if value > 0 else 1
    return value / factor, value * factor


def _wilson(share: float, error: float, people: int, at_most_people: bool) -> tuple[float, float]:
    """At the size of the sample that would have this standard error."""
    from statsmodels.stats.proportion import proportion_confint  # `predict` starts without it.

    share = float(np.clip(share, 0, 1))
    size = share * (1 - share) / error**2 if error > 1e-12 else people
    if at_most_people:
        size = min(size, people)
    low, high = proportion_confint(share * size, size, alpha=LEVEL, method="wilson")
    return low, high
