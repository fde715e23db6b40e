"""What is evaluated, and by which method."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias, get_args

import numpy as np

from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.device import HostArray

from .modalities import FeatureSet, Modality
from .scaling import Regressors
from .solvers import Solver, check_solver
from .targets import Target

Select: TypeAlias = Literal["forward", "pca", "none"]
Progress: TypeAlias = Callable[[float], None]
"""Told what share of some work is done."""

_LIMITS = {
    "max_features": (1, 100_000),
    "permutations": (0, 100_000),
    "resamples": (2, 10_000),
    "seed": (0, 2**63),
}


@dataclass(frozen=True, kw_only=True)
class Method:
    """How models are fitted and scored."""

    select: Select = "forward"
    max_features: int | None = None
    solver: Solver = "batched"
    permutations: int | None = None  # None leaves it to each protocol
    resamples: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        if self.select not in get_args(Select):
            choices = " or ".join(map(repr, get_args(Select)))
            raise SettingsError(f"select is {self.select!r}; use {choices}")
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if value is None:
                continue
            if not (isinstance(value, int | np.integer) and low <= value <= high):
                raise SettingsError(
                    f"{name} is {value!r}; use a whole number from {low} to {high:,}"
                )
            object.__setattr__(self, name, int(value))
        check_solver(self.solver)
        if self.select == "none" and self.max_features:
            raise SettingsError("--select none keeps every feature; leave out --max-features")


class Draw(IntEnum):
    """Each use of random numbers has its own stream."""

    RESAMPLES = 0
    PERMUTATIONS = 1
    FINAL_MODEL = 2
    FOLDS = 3
    STRATA = 4
    HOLDOUT = 5


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One target, and some feature sets that all of its people have. Negatives come first."""

    target: Target
    sets: list[FeatureSet]
    features: dict[Modality, HostArray]  # each (people, columns)
    covariates: Regressors
    sites: HostArray | None = None  # (people, sites) of 1 and 0, to harmonise
    seed: int = 0

    def __len__(self) -> int:
        return len(self.target.values)

    def rng(self, draw: Draw) -> np.random.Generator:
        """On the host, and blind to names and to other contrasts, so that a seed always repeats."""
        positives = self.target.sizes.get("positives", 0)
        return np.random.default_rng([self.seed, draw, len(self), positives])
