"""ROC curves, and DeLong's variance of their areas."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm, rankdata
from sklearn.metrics import roc_curve

from zernike_gpu.kernels.device import HostArray

from .intervals import around

_DIAGONALS = np.linspace(0, 2, 121)  # Sums of the two rates.


def roc(scores: HostArray, truth: HostArray) -> dict[str, HostArray]:
    """The columns of `roc.csv`, from (0, 0), as the threshold falls past each score."""
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    return {"false_positive_rate": false, "true_positive_rate": true}


def mean_roc(scores: HostArray, truth: HostArray) -> dict[str, HostArray]:
    """The mean of many splits' curves, whose area is their AUC. `scores` are (splits, places).

    Two models' scores have no common scale, so they are not pooled. The curves are averaged where
    they cross each falling diagonal: at a fixed false positive rate, they would keep their steps.
    """
    rates, pairs = [], []
    for own, group in zip(scores, truth):
        scored = ~np.isnan(own)
        negatives, positives = (np.sort(own[scored & (group == side)]) for side in (0, 1))
        if len(negatives) and len(positives):
            # As `roc`, whose checks would add 40 ms to each feature set's 100 splits.
            thresholds = np.append(np.inf, np.unique(own[scored])[::-1])
            false = 1 - negatives.searchsorted(thresholds) / len(negatives)
            true = 1 - positives.searchsorted(thresholds) / len(positives)
            rates.append([np.interp(_DIAGONALS, false + true, rate) for rate in (false, true)])
            pairs.append(len(negatives) * len(positives))
    false, true = np.average(rates, axis=0, weights=pairs)
    return {"false_positive_rate": false, "true_positive_rate": true}


def delong(scores: HostArray, truth: HostArray) -> tuple[HostArray, HostArray]:
    """The AUC of each row of scores, and their covariance matrix."""
    scores = np.atleast_2d(scores)
    ranks, covariance = rankdata(scores, axis=1), 0
    for group in (0, 1):
        own = truth == group
        # The share of the other group that each person outscores, with ties counting a half.
        beaten = (ranks[:, own] - rankdata(scores[:, own], axis=1)) / (~own).sum()
        covariance += np.atleast_2d(np.cov(beaten)) / own.sum()
    return beaten.mean(1), np.asarray(covariance)


class Test(NamedTuple):
    estimate: float
    low: float
    high: float
    p: float  # two-sided


def _normal_test(value: float, variance: float, null: float) -> Test:
    error = max(variance, 0) ** 0.5
    p = 2 * norm.sf(abs(value - null) / error) if error else value == null
    return Test(*around(value, error), p=float(p))


def auc_test(scores: HostArray, truth: HostArray) -> Test:
    auc, covariance = delong(scores, truth)
    test = _normal_test(auc[0], covariance[0, 0], null=0.5)
    return test._replace(low=max(test.low, 0), high=min(test.high, 1))


def auc_difference(first: HostArray, second: HostArray, truth: HostArray) -> Test:
    """The first's AUC less the second's, on the same people."""
    auc, covariance = delong(np.stack([first, second]), truth)
    return _normal_test(auc[0] - auc[1], float([1, -1] @ covariance @ [1, -1]), null=0)
