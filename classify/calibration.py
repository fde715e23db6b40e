"""From scores to probabilities, and how well probabilities match what happened."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy  # Its modules load when they are used, and `predict` needs none.

from zernike_gpu.core.study import LEVEL
from zernike_gpu.kernels.device import HostArray

from .intervals import Estimate, around, interval
from .matching import expit, fit_logistic
from .predictors import check_shape

_NO_PENALTY = 1e-9  # It only keeps equal scores from making the fit singular.
_MOST_BINS, _FEWEST_IN_BIN = 10, 10


@dataclass(frozen=True)
class Calibration:
    """The probability is the logistic function of `intercept + slope * score`."""

    intercept: float
    slope: float

    def __post_init__(self) -> None:
        check_shape("calibration", [self.intercept, self.slope], (2,))

    @classmethod
    def fit(cls, scores: HostArray, truth: HostArray, repeats: int) -> Self:
        """Platt's, on held-out scores among which each person comes so many times."""
        positives, negatives = truth.sum() / repeats, (1 - truth).sum() / repeats
        # Short of 0 and 1, so that separated groups do not make it certain.
        soft = np.where(truth == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
        design = np.column_stack([np.ones(len(scores)), scores])
        (intercept, slope), _ = fit_logistic(np, design, soft, np.full(2, _NO_PENALTY))
        if slope <= 0:  # Cross-validation scores noise a little below chance.
            return cls(intercept=float(np.log(positives / negatives)), slope=0.0)
        return cls(intercept=float(intercept), slope=float(slope))

    def log_odds(self, scores: HostArray) -> HostArray:
        return self.intercept + self.slope * scores

    def probability(self, scores: HostArray) -> HostArray:
        return np.asarray(expit(np, self.log_odds(scores)))


def calibration_estimates(log_odds: HostArray, truth: HostArray) -> dict[str, Estimate]:
    """Brier's score, the share of positives less the mean probability, and the slope."""
    probability, root = expit(np, log_odds), np.sqrt(len(truth))
    squares, excess = (truth - probability) ** 2, truth - probability
    estimates = {
        "brier": interval("brier", squares.mean(), squares.std(ddof=1) / root, len(truth)),
        "observed_less_expected": around(excess.mean(), excess.std(ddof=1) / root),
    }
    negatives, positives = log_odds[truth == 0], log_odds[truth == 1]
    if positives.min() < negatives.max() and negatives.min() < positives.max():  # or it is infinite
        design = np.column_stack([np.ones(len(truth)), log_odds])
        beta, information = fit_logistic(np, design, truth, np.full(2, _NO_PENALTY))
        estimates["calibration_slope"] = around(beta[1], np.linalg.inv(information)[1, 1] ** 0.5)
    return estimates


def calibration_curve(probability: HostArray, truth: HostArray) -> pd.DataFrame:
    """In bins of equal size: the mean probability, and the share who are positive."""
    bins = int(np.clip(len(truth) // _FEWEST_IN_BIN, 2, _MOST_BINS))
    edges = np.quantile(probability, np.arange(1, bins) / bins)
    which, rows = np.searchsorted(edges, probability), []
    for members in (which == each for each in np.unique(which)):
        test = scipy.stats.binomtest(int(truth[members].sum()), int(members.sum()))
        low, high = test.proportion_ci(1 - LEVEL, method="wilson")
        rows.append((test.n, probability[members].mean(), test.statistic, low, high))
    return pd.DataFrame(rows, columns=["people", "probability", "observed", "low", "high"])
