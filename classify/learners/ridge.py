"""Ridge regression on every feature. Fitted to two groups, it is the least-squares SVM.

One eigendecomposition for each split gives the exact leave-one-out error at every penalty, and
serves every permutation of the target. That error counts the covariates' fit too: features that
have lost the covariates cannot fit their part of the target, whatever the penalty.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zernike_gpu.classify.designs import Designs
from zernike_gpu.classify.modalities import FeatureSet
from zernike_gpu.classify.predictors import Inputs, Linear
from zernike_gpu.classify.problem import Problem
from zernike_gpu.classify.targets import Contrast
from zernike_gpu.kernels.device import Array, HostArray

from .base import Fit, Learner

PENALTIES = np.logspace(-2.5, 2.5, 11)
"""Times the mean diagonal of the people's Gram matrix."""
_NO_VARIANCE = 1e-12  # Of the largest eigenvalue.
_NO_SIGNAL = 1e-7  # Scores vary less only by rounding, as when a covariate equals the target.


@dataclass(frozen=True, kw_only=True)
class RidgeModel(Linear):
    penalty: float


class Ridge(Learner):
    name = "ridge"
    title = "ridge regression"
    classifier = RidgeModel
    threshold = 0.0
    regresses = True
    is_calibrated = True
    seconds_per_cell = 1e-5

    def fit(self, designs: Designs, orders: HostArray) -> dict[FeatureSet, Fit]:
        target = designs.problem.target.values[np.argsort(orders, axis=1)]
        y = designs.device.put(target.T)
        return {each: _RidgeFit(designs, each, y) for each in designs.problem.sets}

    def working_bytes(self, problem: Problem) -> tuple[int, int]:
        columns = sum(len(each.columns) for each in problem.sets)
        return 8 * 4 * len(problem) * columns, 8 * (8 * len(problem) + columns)

    def describe(self) -> str:
        return (
            "Ridge regression was fitted to every feature, with each modality's columns divided by "
            f"the root of their number. Its penalty was chosen among {len(PENALTIES)} values by "
            "the exact leave-one-out error of the training people."
        )


class _RidgeFit(Fit):
    """`y` is (people, permutations)."""

    def __init__(self, designs: Designs, feature_set: FeatureSet, y: Array) -> None:
        self.designs, self.feature_set = designs, feature_set
        basis = designs.kept(_Basis, feature_set)
        xp, trains, share = designs.device.xp, basis.trains, designs.share[:, None]
        mean = share @ y
        centred = y * trains - basis.removed @ (basis.removed.swapaxes(1, 2) @ y)
        products = basis.projected.swapaxes(1, 2) @ centred  # (splits, axes, permutations)

        least = xp.full(mean.shape, np.inf)
        self.choice, residuals = xp.zeros(mean.shape, int), xp.zeros(centred.shape)
        for index in range(len(PENALTIES)):
            own = centred - basis.projected @ (basis.shrink[..., index, None] * products)
            own *= basis.left_out[..., index, None]
            error = share @ (own * own)
            better = error <= least
            least = xp.minimum(error, least)
            self.choice = xp.where(better, index, self.choice)
            residuals = xp.where(better, own, residuals)

        self.basis = basis
        self.w = xp.take_along_axis(basis.shrink, self.choice, 2) * products
        self.b = mean
        if isinstance(designs.problem.target, Contrast):
            # What each person's features add to their score, in the model fitted without them.
            scores = centred * basis.left_out_of_removed - residuals
            midpoint, unit = _midpoint_and_unit(xp, scores, y, share)
            self.w, self.b = self.w * unit, -midpoint * unit

    def scores(self, people: Array) -> Array:
        rows = self.designs.device.xp.arange(len(people))[:, None]
        return (self.basis.projected[rows, people] @ self.w + self.b).transpose(2, 0, 1)

    def stored(self) -> tuple[Inputs, RidgeModel]:
        designs, basis, get = self.designs, self.basis, self.designs.device.get
        parts = [designs.everything(modality) for modality in self.feature_set.modalities]
        scale = get(basis.scale)[0, 0]
        used = np.flatnonzero(scale)
        w = get(basis.axes @ self.w)[0, :, 0] * scale
        penalty = PENALTIES[get(self.choice).flat[0]]
        model = RidgeModel(w=w[used].tolist(), b=float(get(self.b).flat[0]), penalty=float(penalty))
        return designs.inputs(self.feature_set, parts, used), model


class _Basis:
    """One set's principal axes in each split, and what follows from them for each penalty."""

    def __init__(self, designs: Designs, feature_set: FeatureSet) -> None:
        xp = designs.device.xp
        scales = []
        for modality in feature_set.modalities:  # Two volumes count as much as 121 descriptors.
            varies = designs.varies(modality)[:, None]
            scales.append(varies / xp.sqrt(xp.maximum(varies.sum(2, keepdims=True), 1)))
        self.scale = xp.concatenate(scales, axis=2)
        x = xp.concatenate([designs.values[each] for each in feature_set.modalities], axis=2)
        x *= self.scale
        self.trains = (designs.share > 0)[..., None].astype(float)
        self.removed = designs.removed()

        variances, self.axes = _principal_axes(xp, x * self.trains)
        self.projected = x @ self.axes  # (splits, people, axes), those held out included
        usual = variances.sum(1)[:, None, None] / self.trains.sum(1, keepdims=True)
        penalties = xp.where(usual > 0, usual, 1) * designs.device.put(PENALTIES)
        self.shrink = 1 / (variances[..., None] + penalties)  # (splits, axes, penalties)
        room = 1 - (self.removed**2).sum(2, keepdims=True)
        # Someone who alone has some level of a covariate is fitted exactly, and tells nothing.
        counts = self.trains * (room > _NO_VARIANCE**0.5)
        # From a training person's residual to their residual when left out.
        self.left_out_of_removed = counts / xp.where(counts > 0, room, 1)
        self.left_out = counts / xp.where(counts > 0, room - self.projected**2 @ self.shrink, 1)


def _principal_axes(xp: Any, x: Array) -> tuple[Array, Array]:
    """Sums of squares, and (splits, columns, axes) axes, from the smaller Gram matrix."""
    transposed, by_people = x.swapaxes(1, 2), x.shape[1] < x.shape[2]
    squares, vectors = xp.linalg.eigh(x @ transposed if by_people else transposed @ x)
    real = squares > _NO_VARIANCE * squares[:, -1:]
    if by_people:
        vectors = transposed @ (vectors / xp.sqrt(xp.where(real, squares, 1))[:, None])
    return xp.where(real, squares, 0), vectors * real[:, None]


def _midpoint_and_unit(xp: Any, scores: Array, y: Array, share: Array) -> tuple[Array, Array]:
    """Halfway between the groups' mean scores, and 1 over the scores' standard deviation.

    So groups of any size count alike, and a score means the same under any penalty.
    """
    positive = (share @ (scores * y)) / (share @ y)
    negative = (share @ (scores * (1 - y))) / (share @ (1 - y))
    deviation = xp.sqrt(share @ (scores - share @ scores) ** 2)
    unit = (deviation > _NO_SIGNAL) / xp.maximum(deviation, _NO_SIGNAL)
    return (positive + negative) / 2, unit
