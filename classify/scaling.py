"""Standardising features, and regressing out covariates, from training people alone."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from zernike_gpu.kernels.device import Array, Device, HostArray

_RIDGE = 1e-9  # A category's indicators add up to a constant.
_CONSTANT = 1e-11  # A standard deviation under this share of the mean is rounding.


@dataclass(frozen=True)
class Regressors:
    """Covariates side by side. A number has one column, and a category one for each level."""

    values: HostArray  # (people, columns)
    owners: HostArray  # (columns,): which covariate each belongs to

    @classmethod
    def of(cls, blocks: list[HostArray], people: int) -> Self:
        owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        return cls(np.hstack([np.empty((people, 0)), *blocks]), owners)

    def take(self, rows: HostArray) -> "Regressors":
        return Regressors(self.values[rows], self.owners)

    @property
    def levels(self) -> HostArray:
        """For each column, how many its covariate has."""
        counts: HostArray = np.bincount(self.owners)[self.owners]
        return counts


class Scaling(NamedTuple):
    """A feature becomes (x - offset - covariates @ slopes) * factor. A constant's factor is 0."""

    offset: Array  # (splits, 1, features)
    slopes: Array  # (splits, covariates, features)
    factor: Array  # (splits, 1, features)


class Standardiser:
    """For each of some splits. What concerns the covariates alone is shared by all modalities."""

    def __init__(self, device: Device, weights: HostArray, covariates: Regressors) -> None:
        self.xp = xp = device.xp
        self.count = device.put(weights.sum(1).astype(float))[:, None, None]
        self.share = device.put(weights / weights.sum(1, keepdims=True))  # 0 if held out

        values = device.put(covariates.values)
        self.middle = self.mean(values)
        # Someone at a level that the training people lack is taken to be average.
        in_category = np.equal.outer(covariates.owners, covariates.owners) & (covariates.levels > 1)
        unseen = ((self.middle == 0) * values) @ device.put(in_category.astype(float))
        self.centred = xp.where(unseen > 0, 0, values - self.middle)  # (splits, people, columns)

        self._fixed = device.put(np.flatnonzero(covariates.levels <= 2))
        self._shrunk = device.put(np.flatnonzero(covariates.levels > 2))
        fixed = self.centred[..., self._fixed]
        self._unit = self._factor(fixed, _CONSTANT * abs(self.middle[..., self._fixed]))
        self._z = fixed * self._unit

    def mean(self, values: Array) -> Array:
        """(splits, 1, columns)"""
        return self.share[:, None] @ values

    def removed(self) -> Array:
        """(splits, people, terms): the constant and the covariates that least squares removes.

        The terms are orthonormal among the training people, and 0 for the others.
        """
        xp, trains = self.xp, (self.share > 0)[..., None].astype(float)
        terms = xp.concatenate([trains, self._z * trains], axis=2)
        squares, axes = xp.linalg.eigh(terms.swapaxes(1, 2) @ terms)
        real = squares > _RIDGE * squares[:, -1:]
        return terms @ (axes * (real / xp.sqrt(xp.where(real, squares, 1)))[:, None])

    def standardise(self, features: Array) -> tuple[Array, Scaling]:
        """(splits, people, features), from that or from (people, features)."""
        offset = self.mean(features)
        values = features - offset
        factor = self._factor(values, _CONSTANT * abs(offset))
        slopes = self.xp.zeros((len(values), self.centred.shape[2], values.shape[2]))
        if len(self._shrunk):
            slopes[:, self._shrunk] = effects = self._shrunk_effects(values)
            values -= self.centred[..., self._shrunk] @ effects
        if len(self._fixed):
            coefficients = self._least_squares(values)
            values -= self._z @ coefficients
            slopes[:, self._fixed] = coefficients * self._unit.swapaxes(1, 2)
        if slopes.shape[1]:
            factor = factor * self._factor(values * factor, 1e-6)
            offset = offset - self.middle @ slopes
        values *= factor
        return values, Scaling(offset, slopes, factor)

    def _factor(self, centred: Array, least: Array | float) -> Array:
        deviation = self.xp.sqrt(self.mean(centred * centred))
        return (deviation > least) / self.xp.where(deviation > least, deviation, 1)

    def _least_squares(self, values: Array) -> Array:
        weighted = self._z.swapaxes(1, 2) * self.share[:, None]
        normal = weighted @ self._z + _RIDGE * self.xp.eye(self._z.shape[2])
        return self.xp.linalg.solve(normal, weighted @ values)

    def _less_fixed(self, values: Array) -> Array:
        return values - self._z @ self._least_squares(values) if len(self._fixed) else values

    def _shrunk_effects(self, values: Array) -> Array:
        """The effects of the levels of categories such as site, as random effects.

        A small site's own mean is mostly its people's, disease included. So each feature's variance
        between levels is estimated by the method of moments, and its effects shrink by that.
        """
        xp = self.xp
        levels, values = self._less_fixed(self.centred[..., self._shrunk]), self._less_fixed(values)
        weighted = levels.swapaxes(1, 2) * self.share[:, None] * self.count
        sizes, axes = xp.linalg.eigh(weighted @ levels)
        real = sizes[..., None] > 1e-6
        sizes = xp.where(real, sizes[..., None], 1)
        sums = xp.where(real, axes.swapaxes(1, 2) @ (weighted @ values), 0)

        rank = real.sum(1, keepdims=True)
        explained = (sums**2 / sizes).sum(1, keepdims=True)
        residual = xp.maximum(self.count * self.mean(values**2) - explained, 0)
        within = residual / xp.maximum(self.count - 1 - len(self._fixed) - rank, 1)
        total_size = xp.maximum((sizes * real).sum(1, keepdims=True), 1e-6)
        between = xp.maximum(explained - rank * within, 0) / total_size
        return axes @ (sums * between / xp.maximum(sizes * between + within, 1e-300))
