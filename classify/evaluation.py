"""A learner on a problem's splits: held-out scores, metrics and permutations, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from zernike_gpu.errors import ZernikeError
from zernike_gpu.kernels.device import Array, Device, HostArray

from .designs import Designs
from .learners.base import Fit, Learner
from .metrics import HeldOut, Metric
from .modalities import FeatureSet
from .predictors import Classifier, Inputs
from .problem import Draw, Problem, Progress
from .splits import Splits

CPU_BYTES = 1 << 28
_FEWEST_TO_TRAIN = 2  # Of a group, so that one of them can be left out.


@dataclass
class Result:
    """One feature set's, on the host."""

    scores: HostArray  # (splits, places), of the splits' held-out people
    metrics: dict[str, Metric]
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    failures: int = 0


@dataclass(frozen=True)
class Evaluation:
    problem: Problem
    splits: Splits
    learner: Learner
    device: Device
    expected: HostArray | None = None  # each person's target, as the confounds predict it

    def results(self) -> dict[FeatureSet, Result]:
        sets, as_they_are = self.problem.sets, np.arange(len(self.problem))[None]
        scores = self._empty_scores(1)
        details: dict[FeatureSet, dict[str, list[pd.DataFrame]]] = {each: {} for each in sets}
        failures = dict.fromkeys(sets, 0)
        for _, rows, fits in self._fits(as_they_are):
            for each, fit in fits.items():
                scores[each][:, rows] = fit.scores(self._people[rows])
                failures[each] += fit.failures()
                for table, frame in fit.details().items():
                    details[each].setdefault(table, []).append(frame)

        results = {}
        for each in sets:
            own = self.device.get(scores[each])[0]
            if np.isnan(own[:, 0]).mean() > 0.5:
                raise ZernikeError(f"{each.name}: most fits did not converge; use --solver batched")
            held_out = self._held_out(scores[each][0], as_they_are[0])
            metrics = self.problem.target.measure(self.device.xp, held_out, self.learner.threshold)
            results[each] = Result(
                scores=own,
                metrics={name: metric.on_host(self.device) for name, metric in metrics.items()},
                details={table: self._mean(frames) for table, frames in details[each].items()},
                failures=failures[each],
            )
        return results

    def permuted(self, orders: HostArray) -> Iterator[dict[FeatureSet, HeldOut]]:
        """The held-out people under each of these permutations, some at a time, on the device."""
        step = max(1, self._budget // (64 * len(self.problem.sets) * self.splits.held_out.size))
        for start in range(0, len(orders), step):
            some = orders[start : start + step]
            scores = self._empty_scores(len(some))
            for permutations, rows, fits in self._fits(some):
                for each, fit in fits.items():
                    scores[each][permutations, rows] = fit.scores(self._people[rows])
            yield {each: self._held_out(own, some) for each, own in scores.items()}

    def null_distribution(
        self, orders: HostArray, progress: Progress
    ) -> dict[FeatureSet, HostArray]:
        """The deciding metric under each permutation."""
        null: dict[FeatureSet, list[float]] = {each: [] for each in self.problem.sets}
        for part in self.permuted(orders):
            for each, held_out in part.items():
                metric = self.problem.target.deciding(self.device.xp, held_out)
                null[each] += self.device.get(metric.value).tolist()
            progress(len(null[each]) / len(orders))
        return {each: np.array(values) for each, values in null.items()}

    def shuffles(self, count: int, strata: HostArray) -> HostArray:
        """(permutations, people), within strata, as `Learner.fit` takes them."""
        rng = self.problem.rng(Draw.PERMUTATIONS)
        orders = np.empty((count, len(self.problem)), np.int32)
        redraw = np.arange(count)
        while len(redraw):
            for stratum in np.unique(strata):
                members = np.flatnonzero(strata == stratum)
                drawn = rng.permuted(np.tile(members, (len(redraw), 1)), axis=1)
                orders[np.ix_(redraw, members)] = drawn
            redraw = redraw[~self._can_train(orders[redraw])]
        return orders

    def _can_train(self, orders: HostArray) -> HostArray:
        """Whether every split still has enough of each group. Only a tiny group may not."""
        sound = np.ones(len(orders), bool)
        groups = self.problem.target.strata
        for group in np.unique(groups):
            if (groups == group).sum() < self.splits.held_out.shape[1] + _FEWEST_TO_TRAIN:
                trained = (self.splits.weights > 0)[:, orders[:, groups == group]].sum(2)
                sound &= trained.min(0) >= _FEWEST_TO_TRAIN
        return sound

    @property
    def _budget(self) -> int:
        return self.device.batch_bytes() or CPU_BYTES

    @cached_property
    def _people(self) -> Array:
        return self.device.put(self.splits.held_out)

    @cached_property
    def _splits_at_once(self) -> int:
        each = Designs.bytes_per_split(self.problem) + sum(self.learner.working_bytes(self.problem))
        return max(1, self._budget // each)

    @property
    def keeps_designs(self) -> bool:
        """Whether all splits fit in memory together, so that they are prepared only once."""
        return self._splits_at_once >= len(self.splits)

    @cached_property
    def _all_designs(self) -> Designs:
        return Designs(self.problem, self.splits, self.device)

    def _fits(self, orders: HostArray) -> Iterator[tuple[slice, slice, dict[FeatureSet, Fit]]]:
        """The fits of some permutations in some splits, until there have been all."""
        per_permutation = self.learner.working_bytes(self.problem)[1]
        for first in range(0, len(self.splits), self._splits_at_once):
            rows = slice(first, first + self._splits_at_once)
            if self.keeps_designs:
                designs = self._all_designs
            else:
                designs = Designs(self.problem, self.splits.part(rows), self.device)
            step = max(1, self._budget // (per_permutation * len(designs.splits)))
            for start in range(0, len(orders), step):
                permutations = slice(start, start + step)
                yield permutations, rows, self.learner.fit(designs, orders[permutations])

    def _empty_scores(self, permutations: int) -> dict[FeatureSet, Array]:
        shape = (permutations, *self.splits.held_out.shape)
        return {each: self.device.xp.empty(shape) for each in self.problem.sets}

    def _held_out(self, scores: Array, orders: HostArray) -> HeldOut:
        xp, put = self.device.xp, self.device.put
        truth = put(self.problem.target.values[np.argsort(orders, axis=-1)])[..., self._people]
        scored = (self._people >= 0) & ~xp.isnan(scores)
        expected = None if self.expected is None else put(self.expected)[self._people]
        return HeldOut(xp.where(scored, scores, 0), truth, scored.astype(float), expected)

    def _mean(self, sums: list[pd.DataFrame]) -> pd.DataFrame:
        total = pd.concat(sums).groupby(level=0, sort=False).sum()
        return (total / len(self.splits)).reset_index()


def final_models(
    problem: Problem, learner: Learner, device: Device
) -> dict[FeatureSet, tuple[Inputs, Classifier] | None]:
    """The same procedure once more, with everyone to train it. None where a fit failed."""
    everyone = Splits.everyone(problem.rng(Draw.FINAL_MODEL), len(problem))
    fits = learner.fit(Designs(problem, everyone, device), np.arange(len(problem))[None])
    return {each: fit.stored() for each, fit in fits.items()}


def p_value(observed: float, null: HostArray) -> float:
    return float((1 + (null >= observed - 1e-12).sum()) / (1 + len(null)))
