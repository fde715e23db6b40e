"""What is predicted: one of two groups, or a number. Each kind brings its metrics."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from zernike_gpu.kernels.device import HostArray

from . import metrics
from .metrics import HeldOut, Metric
from .splits import FOLDS


@dataclass(frozen=True)
class Target(ABC):
    name: str  # as in the tables' column `contrast`
    values: HostArray  # by person; NaN for those whom it leaves out

    chance: ClassVar[float]
    """Of the deciding metric."""
    plain_metric: ClassVar[str]
    confounded_metric: ClassVar[str]

    def take(self, rows: HostArray) -> Self:
        return replace(self, values=self.values[rows])

    def without(self, who: HostArray) -> Self:
        return replace(self, values=np.where(who, np.nan, self.values))

    @property
    def rows(self) -> HostArray:
        """Those whom it includes, a stratum at a time."""
        included = np.flatnonzero(~np.isnan(self.values))
        return included[np.argsort(self.strata[included], kind="stable")]

    @property
    def folds(self) -> int:
        """Ten, or fewer if a fold would otherwise have too few people to score."""
        return min(FOLDS, self.smaller)

    @property
    @abstractmethod
    def strata(self) -> HostArray:
        """What splits are balanced on."""

    @property
    @abstractmethod
    def smaller(self) -> int:
        """The size of the smaller group, or half of the people."""

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]: ...

    def counted_in(self, metric: str) -> int:
        """How many people a metric is about."""
        return len(self.rows)

    @abstractmethod
    def measure(self, xp: Any, held_out: HeldOut, threshold: float) -> dict[str, Metric]:
        """Every metric."""

    @abstractmethod
    def deciding(self, xp: Any, held_out: HeldOut) -> Metric:
        """The one that says whether a model beats chance."""


@dataclass(frozen=True)
class Contrast(Target):
    """Two groups. The values are 1 in the positive one, and 0 in the other."""

    negative: str = "0"
    positive: str = "1"

    chance = 0.5
    plain_metric, confounded_metric = "auc", "matched_auc"

    @property
    def strata(self) -> HostArray:
        return self.values

    @property
    def smaller(self) -> int:
        return min(self.sizes.values())

    @property
    def sizes(self) -> dict[str, int]:
        return {
            "negatives": int((self.values == 0).sum()),
            "positives": int((self.values == 1).sum()),
        }

    def counted_in(self, metric: str) -> int:
        negatives, positives = self.sizes.values()
        if metric == "accuracy":
            return negatives + positives
        # Where both groups count alike, unequal groups are worth fewer people.
        both = round(4 * negatives * positives / (negatives + positives))
        return {"sensitivity": positives, "specificity": negatives}.get(metric, both)

    def measure(self, xp: Any, held_out: HeldOut, threshold: float) -> dict[str, Metric]:
        return metrics.of_groups(xp, held_out, threshold)

    def deciding(self, xp: Any, held_out: HeldOut) -> Metric:
        return metrics.auc(xp, held_out)


@dataclass(frozen=True)
class Measurement(Target):
    """A number, such as a test's score."""

    chance = 0.0
    plain_metric, confounded_metric = "r", "adjusted_r"

    @property
    def strata(self) -> HostArray:
        return np.zeros(len(self.values))

    @property
    def smaller(self) -> int:
        return len(self.rows) // 2

    @property
    def folds(self) -> int:
        return int(np.clip(len(self.rows) // 4, 2, FOLDS))  # Any two points have an r of ±1.

    @property
    def sizes(self) -> dict[str, int]:
        return {"people": len(self.rows)}

    def measure(self, xp: Any, held_out: HeldOut, threshold: float) -> dict[str, Metric]:
        return metrics.of_numbers(xp, held_out)

    def deciding(self, xp: Any, held_out: HeldOut) -> Metric:
        return metrics.correlation(xp, held_out)
