"""Intervals for scores that stand as they are, such as a stored model's on another cohort."""

from dataclasses import dataclass

import numpy as np

from zernike_gpu.kernels.device import HostArray

from .intervals import Estimate, around, interval
from .metrics import HeldOut, Metric
from .targets import Target

_FEWEST_DRAWS, _MOST_DRAWS, _CELLS = 200, 1000, 1 << 22


@dataclass(frozen=True)
class Bootstrap:
    """The people are drawn again within strata. That gives each metric's standard error."""

    target: Target
    weights: HostArray  # (draws, people)
    expected: HostArray | None
    widening: float = 1.0

    @classmethod
    def of(
        cls,
        target: Target,
        expected: HostArray | None,
        rng: np.random.Generator,
        widening: float = 1.0,
    ) -> "Bootstrap":
        people = len(target.values)
        weights = np.zeros((np.clip(_CELLS // people, _FEWEST_DRAWS, _MOST_DRAWS), people))
        for stratum in np.unique(target.strata):
            members = np.flatnonzero(target.strata == stratum)
            size = len(members)
            weights[:, members] = rng.multinomial(size, np.full(size, 1 / size), len(weights))
        return cls(target, weights, expected, widening)

    def measure(self, scores: HostArray, threshold: float) -> dict[str, Metric]:
        """Each value is that of the people as they are, and each deviation a draw's."""

        def under(weights: HostArray) -> dict[str, Metric]:
            scored = ~np.isnan(scores)
            expected = None if self.expected is None else self.expected[None]
            truth, known = self.target.values[None], np.where(scored, scores, 0)[None]
            held_out = HeldOut(known, truth, weights * scored, expected)
            return self.target.measure(np, held_out, threshold)

        actual, drawn = under(np.ones((1, len(scores)))), under(self.weights)
        return {name: Metric(own.value, drawn[name].deviations) for name, own in actual.items()}

    def estimates(self, metrics: dict[str, Metric]) -> dict[str, Estimate]:
        return {
            name: interval(name, float(own.value), self._error(own), self.target.counted_in(name))
            for name, own in metrics.items()
        }

    def differences(
        self, ours: dict[str, Metric], theirs: dict[str, Metric]
    ) -> dict[str, Estimate]:
        differences = {name: own.less(theirs[name]) for name, own in ours.items()}
        return {
            name: around(float(own.value), self._error(own)) for name, own in differences.items()
        }

    def _error(self, metric: Metric) -> float:
        return float(self.widening * metric.deviations.std(ddof=1))
