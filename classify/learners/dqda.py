"""Diagonal quadratic discriminants with forward selection, after Ranjbar et al.

A discriminant is Gaussian naive Bayes with priors of ½, so its log odds is a sum over features.
Leaving one subject out changes one class's mean and variance in closed form.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from zernike_gpu.classify import selection
from zernike_gpu.classify.designs import Designs
from zernike_gpu.classify.modalities import FeatureSet
from zernike_gpu.classify.predictors import Classifier, Inputs, check_shape
from zernike_gpu.classify.problem import Method, Problem
from zernike_gpu.kernels.device import Array, HostArray
from zernike_gpu.kernels.samples import chunks

from .base import Fit, Learner
from .parts import Parts, parts_of_each_split, parts_of_everyone

FLOOR = 1e-9
"""Added to each variance. Features are standardised."""
LEAST_GAIN = 0.05
"""In leave-one-out accuracy, for a further feature."""


class Discriminants(NamedTuple):
    mean: Array  # (2, ..., features), the negative class first
    variance: Array
    chosen: Array  # (..., features) bool

    def probability(self, xp: Any, x: Array) -> Array:
        """Of the positive class, for x that broadcasts against `chosen`."""
        cost = [xp.log(v) + (x - m) ** 2 / v for m, v in zip(self.mean, self.variance)]
        odds = xp.where(self.chosen, cost[0] - cost[1], 0).sum(-1) / 2
        return xp.exp(-xp.logaddexp(0, -odds))


@dataclass(frozen=True)
class DqdaModel(Classifier):
    """A discriminant for each part of the larger group. Their scores are averaged."""

    mean: list[list[list[float]]]
    variance: list[list[list[float]]]
    chosen: list[list[bool]]

    def check(self, width: int) -> None:
        parts = max(1, len(self.chosen))
        check_shape("chosen", self.chosen, (parts, width))
        check_shape("mean", self.mean, (2, parts, width))
        check_shape("variance", self.variance, (2, parts, width))
        if not (np.array(self.variance) > 0).all():
            raise ValueError("`variance` must be positive")

    def score(self, inputs: HostArray) -> HostArray:
        parts = Discriminants(np.array(self.mean), np.array(self.variance), np.array(self.chosen))
        scores: HostArray = parts.probability(np, inputs[:, None]).mean(1)
        return scores


class Dqda(Learner):
    """With `fixed_parts`, as in the paper, the larger group is divided once for all splits."""

    name = "dqda"
    title = "DQDA"
    classifier = DqdaModel
    threshold = 0.5
    options = ("max_features",)
    paper = "loocv"
    pools_volumes = True
    sees_variances = True
    widening = 1.0  # Its selection varies from fold to fold, which widens the intervals enough.

    def __init__(self, method: Method, fixed_parts: bool = False) -> None:
        super().__init__(method)
        self.fixed_parts = fixed_parts

    def fit(self, designs: Designs, orders: HostArray) -> dict[FeatureSet, Fit]:
        divide = parts_of_everyone if self.fixed_parts else parts_of_each_split
        parts = divide(designs.problem, designs.splits, orders)
        return {
            each: _DqdaFit(designs, each, parts, self.method.max_features)
            for each in designs.problem.sets
        }

    def working_bytes(self, problem: Problem) -> tuple[int, int]:
        columns = sum(len(each.columns) for each in problem.sets)
        widest = max(features.shape[1] for features in problem.features.values())
        parts = len(problem) // problem.target.smaller
        return 8 * (len(problem) + widest) * columns, 8 * (8 * len(problem) + 2 * parts * columns)

    def describe(self) -> str:
        limit = f", up to {self.method.max_features}" if self.method.max_features else ""
        return (
            "Diagonal quadratic discriminants with equal priors were fitted, after Ranjbar et al. "
            f"(2019). {selection.PCA_METHOD} The larger group was divided into parts of about the "
            "smaller one's size, and the parts' scores were averaged. For each part, features were "
            f"added while inner leave-one-out accuracy gained {100 * LEAST_GAIN:g} percentage "
            f"points{limit}."
        )


def _combined(designs: Designs, feature_set: FeatureSet) -> selection.Picks:
    parts = [designs.components(modality) for modality in feature_set.modalities]
    return selection.combine(designs.device.xp, parts, most=None)


class _DqdaFit(Fit):
    def __init__(
        self, designs: Designs, feature_set: FeatureSet, division: Parts, most: int | None
    ) -> None:
        self.designs, self.feature_set, self.shares = designs, feature_set, division.shares
        self.picks = picks = designs.kept(_combined, feature_set)
        xp, width = designs.device.xp, picks.values.shape[2]
        permutations, splits, parts = division.shares.shape
        count = permutations * splits * parts
        members = [designs.device.put(each.reshape(count, -1)) for each in division.members]
        mean, variance = xp.empty((2, count, width)), xp.empty((2, count, width))
        chosen = xp.empty((count, width), bool)
        for some in chunks(designs.device, count, max(m.shape[1] for m in members) * width):
            split = xp.arange(some.start, some.stop) // parts % splits
            classes = [picks.values[split[:, None], each[some]] for each in members]
            present = [each[some] >= 0 for each in members]
            trained = train(xp, classes, present, picks.which[split] >= 0, most)
            mean[:, some], variance[:, some], chosen[some] = trained
        shape = permutations, splits, parts, width
        self.models = Discriminants(
            mean=mean.reshape(2, *shape),
            variance=variance.reshape(2, *shape),
            chosen=chosen.reshape(shape),
        )

    def scores(self, people: Array) -> Array:
        xp, (mean, variance, chosen) = self.designs.device.xp, self.models
        # Few features are ever chosen, so gather each model's own first.
        width = max(1, int(chosen.sum(-1).max()))
        own = xp.argsort(~chosen, axis=-1, kind="stable")[..., :width]
        models = Discriminants(
            mean=xp.take_along_axis(mean, own[None], -1)[..., None, :],
            variance=xp.take_along_axis(variance, own[None], -1)[..., None, :],
            chosen=xp.take_along_axis(chosen, own, -1)[..., None, :],
        )
        splits = xp.arange(len(people))[:, None, None, None]
        x = self.picks.values[splits, people[:, None, :, None], own[..., None, :]]
        return (models.probability(xp, x) * self.designs.device.put(self.shares[..., None])).sum(2)

    def stored(self) -> tuple[Inputs, DqdaModel]:
        mean, variance, chosen = map(self.designs.device.get, self.models)
        used = np.flatnonzero(chosen[0, 0].any(0))
        model = DqdaModel(
            mean=mean[:, 0, 0][..., used].tolist(),
            variance=variance[:, 0, 0][..., used].tolist(),
            chosen=chosen[0, 0][:, used].tolist(),
        )
        parts = [self.designs.components(modality) for modality in self.feature_set.modalities]
        return self.designs.inputs(self.feature_set, parts, used), model

    def details(self) -> dict[str, pd.DataFrame]:
        chosen = self.designs.device.get(self.models.chosen) & (self.shares[..., None] > 0)
        *models, which = chosen.nonzero()
        shares = self.shares[tuple(models)]
        return {"selected": selection.frequencies(self.picks.names, which, shares)}


def train(
    xp: Any, classes: list[Array], present: list[Array], usable: Array, most: int | None
) -> Discriminants:
    """Select and fit. Each class is (models, slots, features), with a mask of its filled slots."""
    counts = [mask.sum(1)[:, None, None] for mask in present]
    masks = [mask[..., None] * 1.0 for mask in present]
    means = [mask.swapaxes(1, 2) @ x / n for x, mask, n in zip(classes, masks, counts)]
    squares = [(x - mean) ** 2 for x, mean in zip(classes, means)]
    spreads = [mask.swapaxes(1, 2) @ each for each, mask in zip(squares, masks)]
    variances = [spread / n + FLOOR for spread, n in zip(spreads, counts)]

    # Twice the log odds that each feature gives to each subject's own class, without that subject.
    evidence = []
    for own, other in ((0, 1), (1, 0)):
        n, square = counts[own], squares[own]
        square *= n / (n - 1)
        variance = xp.maximum(spreads[own] - square, 0) / (n - 1) + FLOOR
        square *= n / (n - 1)
        square /= variance
        margin = (classes[own] - means[other]) ** 2
        margin /= variances[other]
        margin -= square
        variance /= variances[other]
        margin -= xp.log(variance)
        evidence.append(margin)
    chosen = _forward(xp, evidence, present, usable, most or usable.shape[1])
    return Discriminants(xp.stack(means)[:, :, 0], xp.stack(variances)[:, :, 0], chosen)


def _forward(
    xp: Any, evidence: list[Array], present: list[Array], usable: Array, most: int
) -> Array:
    """Always one feature, and then more while each adds five points. Ties go to the first."""
    chosen, live = xp.zeros(usable.shape, bool), xp.arange(len(usable))
    subjects, last = present[0].sum(1) + present[1].sum(1), xp.full(len(usable), -np.inf)
    # What each subject still needs in order to be right. Even odds are called negative.
    needed = [xp.where(mask, start, np.inf) for mask, start in zip(present, (-1e-300, 0.0))]
    for _ in range(most):
        right = sum((each > need[..., None]).sum(1) for each, need in zip(evidence, needed))
        right = xp.where(usable[live] & ~chosen[live], right, -np.inf)
        best, top = right.argmax(1), right.max(1)
        going = xp.flatnonzero((top >= 0) & (top >= last + LEAST_GAIN * subjects[live] - 1e-9))
        if not len(going):
            break
        live, best, last = live[going], best[going], top[going]
        chosen[live, best] = True
        needed = [need[going] - each[going, :, best] for each, need in zip(evidence, needed)]
        evidence = [each[going] for each in evidence]
    return chosen
