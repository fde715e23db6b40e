"""ROC curves, and DeLong's variance of their areas."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm, rankdata
from sklearn.metrics import roc_curve

from zernike_gpu.kernels.device import HostArray

from .intervals import around

_GRID = np.linspace(0, 1, 101)


def roc(scores: HostArray, truth: HostArray) -> dict[str, HostArray]:
    """The columns of `roc.csv`, from (0, 0), as the threshold falls past each score."""
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    return {"false_positive_rate": false, "true_positive_rate": true}


def pooled_roc(margins: HostArray, truth: HostArray) -> dict[str, HostArray]:
    """Of many splits' scores together, at 101 false positive rates.

    `margins` are (splits, places): each score less the threshold, or NaN. Each split's are divided
    by their root mean square, since two models' scores have no common scale.

    A mean of the folds' own curves would mislead: a fold with two negatives has only three steps.
    """
    scored = ~np.isnan(margins)
    squares = np.nansum(margins**2, axis=1) / np.maximum(scored.sum(1), 1)
    scaled = margins / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
    false, true = roc(scaled[scored], truth[scored]).values()
    # At a vertical step, take its middle, so that the area is kept.
    before, after = (np.interp(_GRID + nudge, false, true) for nudge in (-1e-9, 1e-9))
    rates = np.append(after[0], (before + after)[1:] / 2)
    return {
        "false_positive_rate": np.concatenate([[0], _GRID, [1]]),
        "true_positive_rate": np.concatenate([[0], rates, [1]]),
    }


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
