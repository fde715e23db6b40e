"""A fitted model as plain numbers: the way from a table's columns to a score."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zernike_gpu.kernels.device import HostArray

from .combat import Combat


def check_shape(name: str, values: list[Any], shape: tuple[int, ...]) -> None:
    """For a record's `__post_init__`, whose ValueError refuses the file."""
    if len(values) != shape[0]:
        raise ValueError(f"`{name}` has {len(values)} values in place of {shape[0]}")
    if len(shape) > 1:
        for row in values:
            check_shape(name, row, shape[1:])
    elif not np.isfinite(values).all():
        raise ValueError(f"`{name}` holds values that are not finite")


@dataclass(frozen=True)
class Harmonisation:
    """As `Combat`, for one model."""

    mean: list[float]
    slopes: list[list[float]]
    shift: list[list[float]]
    scale: list[list[float]]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The `features`, harmonised, become `(x - offset - covariates @ slopes) * factor`.

    Those times `loadings`, if there are any, are the classifier's `inputs`.
    """

    features: list[str]
    harmonisation: Harmonisation | None = None
    offset: list[float]
    slopes: list[list[float]]
    factor: list[float]
    loadings: list[list[float]] | None
    inputs: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        count, covariates = len(self.features), len(self.slopes)
        check_shape("offset", self.offset, (count,))
        check_shape("factor", self.factor, (count,))
        check_shape("slopes", self.slopes, (covariates, count))
        if self.loadings is not None:
            check_shape("loadings", self.loadings, (count, len(self.inputs)))
        if combat := self.harmonisation:
            check_shape("harmonisation.mean", combat.mean, (count,))
            check_shape("harmonisation.slopes", combat.slopes, (covariates, count))
            check_shape("harmonisation.shift", combat.shift, (len(combat.shift), count))
            check_shape("harmonisation.scale", combat.scale, (len(combat.shift), count))

    @property
    def width(self) -> int:
        """How many inputs there are."""
        return len(self.features if self.loadings is None else self.inputs)

    def transform(
        self, features: HostArray, covariates: HostArray, sites: HostArray | None = None
    ) -> HostArray:
        """(rows, inputs)"""

        def by_feature(rows: list[list[float]]) -> HostArray:
            return np.reshape(rows, (len(rows), len(self.features)))

        if stored := self.harmonisation:
            combat = Combat(
                mean=np.array(stored.mean),
                slopes=by_feature(stored.slopes),
                shift=by_feature(stored.shift),
                scale=by_feature(stored.scale),
            )
            features = combat.apply(features, sites, covariates)
        x: HostArray = features - self.offset
        if self.slopes:
            x -= covariates @ by_feature(self.slopes)
        x *= self.factor
        if self.loadings is not None:
            x = x @ np.reshape(self.loadings, (len(self.features), self.width))
        return x


class Classifier(ABC):
    """A learner's stored form. Each is a dataclass that JSON can hold."""

    @abstractmethod
    def check(self, width: int) -> None:
        """Raise ValueError unless it is sound, and takes so many inputs."""

    @abstractmethod
    def score(self, inputs: HostArray) -> HostArray: ...


@dataclass(frozen=True, kw_only=True)
class Linear(Classifier):
    w: list[float]
    b: float

    def check(self, width: int) -> None:
        check_shape("w", self.w, (width,))
        check_shape("b", [self.b], (1,))

    def score(self, inputs: HostArray) -> HostArray:
        scores: HostArray = inputs @ np.array(self.w, float) + self.b
        return scores
