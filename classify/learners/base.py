"""What a learner must do."""

from abc import ABC, abstractmethod
from typing import ClassVar

import pandas as pd

from zernike_gpu.classify.designs import Designs
from zernike_gpu.classify.modalities import FeatureSet
from zernike_gpu.classify.predictors import Classifier, Inputs
from zernike_gpu.classify.problem import Method, Problem
from zernike_gpu.kernels.device import Array, HostArray


class Fit(ABC):
    """One feature set's models, for each permutation and split."""

    @abstractmethod
    def scores(self, people: Array) -> Array:
        """(permutations, splits, places), of (splits, places) people. NaN where a fit failed."""

    @abstractmethod
    def stored(self) -> tuple[Inputs, Classifier] | None:
        """The first model; or None if it failed."""

    def details(self) -> dict[str, pd.DataFrame]:
        """Rows for the study's tables, by file. An index names each row.

        The columns are sums over the splits, and are reported as means.
        """
        return {}

    def failures(self) -> int:
        """How many fits did not converge, inner ones included."""
        return 0


class Learner(ABC):
    """A kind of model. It fits a batch at once, with the arrays of either device."""

    name: ClassVar[str]
    title: ClassVar[str]
    classifier: ClassVar[type[Classifier]]
    threshold: ClassVar[float]
    """Someone is called positive when their score is above this."""
    options: ClassVar[tuple[str, ...]] = ()
    """Which of `select`, `max_features` and `solver` it takes."""
    paper: ClassVar[str] = "paper"
    """The published protocol that runs beside it."""
    widening: ClassVar[float] = 1.15
    """Of Nadeau and Bengio's standard error, so that 95% of simulated studies are covered."""
    regresses: ClassVar[bool] = False
    is_calibrated: ClassVar[bool] = False
    """Whether its scores share one scale across splits, so that they can give a probability."""
    pools_volumes: ClassVar[bool] = False
    """Whether it takes a pair's total volume and asymmetry, rather than each side's volume."""
    sees_variances: ClassVar[bool] = False
    """Whether it can tell apart groups that differ only in how noisy they are."""
    seconds_per_cell: ClassVar[float] = 1e-4
    """About what one CPU core takes over the folds, for each person and feature."""

    def __init__(self, method: Method) -> None:
        self.method = method

    @abstractmethod
    def fit(self, designs: Designs, orders: HostArray) -> dict[FeatureSet, Fit]:
        """Each set of the problem, under each permutation.

        `orders` is (permutations, people): the person `orders[p, i]` gets the target of person i.
        The splits stay with the people.
        """

    @abstractmethod
    def working_bytes(self, problem: Problem) -> tuple[int, int]:
        """What `fit` needs for each split, and what more for each permutation of each split."""

    @abstractmethod
    def describe(self) -> str:
        """Sentences for a report's methods."""
