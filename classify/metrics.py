"""Scores of held-out people as metrics, for many splits and permutations at once.

A metric pools its splits' numerators and denominators. Each split's deviation from the pooled value
is what the split would have scored, to first order, and gives the standard error.
"""

from typing import Any, NamedTuple

import numpy as np

from zernike_gpu.kernels.device import Array, Device
from zernike_gpu.kernels.logistic import weighted_wins


class HeldOut(NamedTuple):
    """Each array is (..., splits, places)."""

    scores: Array
    truth: Array  # the target: a number, or 1 for the positive group and 0 for the other
    weights: Array  # 0 in an empty place
    expected: Array | None  # the target as the confounds predict it, if there are any


class Metric(NamedTuple):
    value: Array  # (...)
    deviations: Array  # (..., splits)

    def less(self, other: "Metric") -> "Metric":
        """The difference, on the same splits."""
        return Metric(self.value - other.value, self.deviations - other.deviations)

    def on_host(self, device: Device) -> "Metric":
        return Metric(device.get(self.value[None])[0], device.get(self.deviations))


def of_groups(xp: Any, held_out: HeldOut, threshold: float) -> dict[str, Metric]:
    """Someone is called positive when their score is above the threshold."""
    scores, truth, weights, _ = held_out
    positives, negatives = weights * truth, weights * (1 - truth)
    called = scores > threshold
    true_positives, true_negatives = (positives * called).sum(-1), (negatives * ~called).sum(-1)
    sensitivity = _ratio(xp, true_positives, positives.sum(-1))
    specificity = _ratio(xp, true_negatives, negatives.sum(-1))
    balanced = Metric(
        value=(sensitivity.value + specificity.value) / 2,
        deviations=(sensitivity.deviations + specificity.deviations) / 2,
    )
    metrics = {
        "accuracy": _ratio(xp, true_positives + true_negatives, weights.sum(-1)),
        "balanced_accuracy": balanced,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "auc": auc(xp, held_out._replace(expected=None)),
    }
    if held_out.expected is not None:
        metrics["matched_auc"] = auc(xp, held_out)
    return metrics


def auc(xp: Any, held_out: HeldOut) -> Metric:
    """Only people in one split are compared, since two models' scores have no common scale.

    With confounds, each person is weighted by their chance of being in the other group. These
    overlap weights make the groups alike in the confounds.
    """
    scores, truth, weights, expected = held_out
    if expected is not None:
        weights = weights * abs(truth - expected)
    positives, negatives = weights * truth, weights * (1 - truth)
    pairs = positives.sum(-1) * negatives.sum(-1)
    return _ratio(xp, weighted_wins(xp, scores, positives, negatives), pairs)


def of_numbers(xp: Any, held_out: HeldOut) -> dict[str, Metric]:
    scores, truth, weights, _ = held_out
    mean = (weights * truth).sum((-2, -1), keepdims=True) / weights.sum((-2, -1), keepdims=True)
    errors = scores - truth
    unexplained = _ratio(xp, (weights * errors**2).sum(-1), (weights * (truth - mean) ** 2).sum(-1))
    metrics = {
        "r": correlation(xp, held_out._replace(expected=None)),
        "r2": Metric(1 - unexplained.value, -unexplained.deviations),
        "mae": _ratio(xp, (weights * abs(errors)).sum(-1), weights.sum(-1)),
    }
    if held_out.expected is not None:
        metrics["adjusted_r"] = correlation(xp, held_out)
    return metrics


def correlation(xp: Any, held_out: HeldOut) -> Metric:
    """Pearson's, within splits. With confounds, it is with what they leave of the target.

    Each split's scores are standardised. A model's scores spread most where its training people
    hold more than their share of the effect, and so weighing by their spread would bias r low.
    """
    scores, truth, weights, expected = held_out
    if expected is not None:
        truth = truth - expected
    share = weights / xp.maximum(weights.sum(-1, keepdims=True), 1e-300)
    # Less one of their own, equal scores are exactly 0, and no rounding passes for a signal.
    scores = scores - scores[..., :1]
    x = scores - (share * scores).sum(-1, keepdims=True)
    freedom = xp.maximum(weights.sum(-1, keepdims=True) - 1, 1)
    x = x / xp.sqrt(xp.maximum((weights * x * x).sum(-1, keepdims=True) / freedom, 1e-300))
    y = truth - (share * truth).sum(-1, keepdims=True)
    xy, xx, yy = ((weights * product).sum(-1) for product in (x * y, x * x, y * y))
    x_variance = xp.maximum(xx.mean(-1, keepdims=True), 1e-150)
    y_variance = xp.maximum(yy.mean(-1, keepdims=True), 1e-150)
    products = xy / xp.sqrt(x_variance * y_variance)
    r = products.mean(-1)
    return Metric(r, products - r[..., None] * (xx / x_variance + yy / y_variance) / 2)


def _ratio(xp: Any, numerators: Array, denominators: Array) -> Metric:
    """NaN where no split has anything to count."""
    usual = denominators.mean(-1)
    usual = xp.where(usual > 0, usual, np.nan)
    value = numerators.mean(-1) / usual
    return Metric(value, (numerators - value[..., None] * denominators) / usual[..., None])
