"""Features as each split's model sees them. No step here sees the target."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from zernike_gpu.kernels.device import Array, Device, HostArray

from . import selection
from .combat import Combat, fit_combat
from .modalities import FeatureSet, Modality
from .predictors import Harmonisation, Inputs
from .problem import Problem
from .scaling import Scaling, Standardiser
from .selection import Picks
from .splits import Splits

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Designs:
    """Each modality harmonised, adjusted and standardised on each split's training people."""

    def __init__(self, problem: Problem, splits: Splits, device: Device) -> None:
        self.problem, self.splits, self.device = problem, splits, device
        self._standardiser = standardiser = Standardiser(device, splits.weights, problem.covariates)
        self.share: Array = standardiser.share  # (splits, people), which sums to 1
        self.values: dict[Modality, Array] = {}  # each (splits, people, columns)
        self._scalings: dict[Modality, Scaling] = {}
        self._combats: dict[Modality, Combat] = {}
        self._kept: dict[tuple[Any, Hashable], Any] = {}
        for modality, features in problem.features.items():
            features = device.put(features)
            if problem.sites is not None and modality.is_measured:
                sites, covariates = device.put(problem.sites), standardiser.centred
                trains = (self.share > 0).astype(float)
                combat = fit_combat(device.xp, features, sites, covariates, trains)
                features, self._combats[modality] = (
                    combat.apply(features, sites, covariates),
                    combat,
                )
            self.values[modality], self._scalings[modality] = standardiser.standardise(features)

    @staticmethod
    def bytes_per_split(problem: Problem) -> int:
        """With the arrays that pass on the way."""
        columns = sum(features.shape[1] for features in problem.features.values())
        columns += problem.covariates.values.shape[1]
        columns += 0 if problem.sites is None else problem.sites.shape[1]
        return int(8 * len(problem) * (3 * columns + 8))

    def varies(self, modality: Modality) -> Array:
        """(splits, columns)"""
        return self._scalings[modality].factor[:, 0] > 0

    def removed(self) -> Array:
        """What has been regressed out of every feature, as `Standardiser.removed` gives it."""
        return self._standardiser.removed()

    def everything(self, modality: Modality) -> Picks:
        xp = self.device.xp
        return selection.everything(xp, self.values[modality], self.varies(modality), modality)

    def components(self, modality: Modality) -> Picks:
        return self.kept(_components, modality)

    def kept(self, make: Callable[["Designs", Key], Value], key: Key) -> Value:
        """`make(self, key)`, computed once, since it serves every permutation."""
        if (make, key) not in self._kept:
            self._kept[make, key] = make(self, key)
        value: Value = self._kept[make, key]
        return value

    def inputs(self, feature_set: FeatureSet, parts: list[Picks], which: HostArray) -> Inputs:
        """The way from a table's columns to these of the combined picks, in the first split."""
        get, modalities = self.device.get, feature_set.modalities

        def joined(arrays: list[Array]) -> HostArray:
            return np.hstack([get(array)[0] for array in arrays])

        factor = joined([self._scalings[each].factor for each in modalities])[0]
        if all(part.loadings is None for part in parts):
            used, loadings = which, None
        else:
            matrix = selection.as_matrix(self.device, parts, which)
            used = np.flatnonzero(matrix.any(1) & (factor > 0))
            loadings = matrix[used].tolist()

        harmonisation = None
        if self._combats:
            combats = [self._combat_of(modality) for modality in modalities]
            mean, slopes, shift, scale = (joined(list(each))[:, used] for each in zip(*combats))
            mean = mean - get(self._standardiser.middle)[0] @ slopes
            harmonisation = Harmonisation(
                mean=mean[0].tolist(),
                slopes=slopes.tolist(),
                shift=shift.tolist(),
                scale=scale.tolist(),
            )
        columns = feature_set.columns
        names = [name for part in parts for name in part.names]
        return Inputs(
            features=[columns[index] for index in used],
            harmonisation=harmonisation,
            offset=joined([self._scalings[each].offset for each in modalities])[0, used].tolist(),
            slopes=joined([self._scalings[each].slopes for each in modalities])[:, used].tolist(),
            factor=factor[used].tolist(),
            loadings=loadings,
            inputs=[names[index] for index in which],
        )

    def _combat_of(self, modality: Modality) -> Combat:
        """One that changes nothing, for a modality that is not harmonised."""
        if modality in self._combats:
            return self._combats[modality]
        xp, other = self.device.xp, next(iter(self._combats.values()))
        mean, slopes, shift, _ = (
            xp.zeros((1, array.shape[1], len(modality.columns))) for array in other
        )
        return Combat(mean, slopes, shift, scale=shift + 1)


def _components(designs: Designs, modality: Modality) -> Picks:
    values, varies = designs.values[modality], designs.varies(modality)
    return selection.components(designs.device.xp, values, varies, modality, designs.share)
