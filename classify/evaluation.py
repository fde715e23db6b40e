"""A learner on a problem's splits: held-out scores, metrics and permutations, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from zernike_gpu.errors import ZernikeError
from zernike_gpu.kernels.device import Array, Device, HostArray
from zernike_gpu.kernels.threads import in_parallel

from .designs import Designs
from .learners.base import Learner
from .metrics import HeldOut, Metric
from .modalities import FeatureSet
from .predictors import Classifier, Inputs
from .problem import Draw, Problem, Progress
from .splits import Splits

Outcome = TypeVar("Outcome")

CPU_BYTES = 1 << 28
_CORE_BYTES = 1 << 24  # Of the splits that one core takes at a time.
_FEWEST_TO_TRAIN = 2  # Of a group, so that one of them can be left out.


@dataclass
class Result:
    """One feature set's, on the host."""

    scores: HostArray  # (splits, places), of the splits' held-out people
    metrics: dict[str, Metric]
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    failures: int = 0


class _Remarks(NamedTuple):
    details: dict[str, pd.DataFrame]
    failures: int


@dataclass(frozen=True)
class Evaluation:
    problem: Problem
    splits: Splits
    learner: Learner
    device: Device
    expected: HostArray | None = None  # each person's target, as the confounds predict it
    _kept: dict[int, Designs] = field(default_factory=dict, init=False)  # by their first split

    def results(self) -> dict[FeatureSet, Result]:
        as_they_are, scores = np.arange(len(self.problem))[None], self._empty_scores(1)

        def score(rows: slice, designs: Designs) -> dict[FeatureSet, _Remarks]:
            remarks = {}
            for each, fit in self.learner.fit(designs, as_they_are).items():
                scores[each][:, rows] = fit.scores(self._people[rows])
                remarks[each] = _Remarks(fit.details(), fit.failures())
            return remarks

        parts = self._in_parts(score)
        results = {}
        for each in self.problem.sets:
            own = self.device.get(scores[each])[0]
            if np.isnan(own[:, 0]).mean() > 0.5:
                raise ZernikeError(f"{each.name}: most fits did not converge; use --solver batched")
            held_out = self._held_out(scores[each][0], as_they_are[0])
            metrics = self.problem.target.measure(self.device.xp, held_out, self.learner.threshold)
            details, failures = zip(*(part[each] for part in parts))
            results[each] = Result(
                scores=own,
                metrics={name: metric.on_host(self.device) for name, metric in metrics.items()},
                details={name: self._mean([part[name] for part in details]) for name in details[0]},
                failures=sum(failures),
            )
        return results

    def permuted(self, orders: HostArray) -> Iterator[dict[FeatureSet, HeldOut]]:
        """The held-out people under each of these permutations, some at a time, on the device."""
        step = max(1, self._budget // (64 * len(self.problem.sets) * self.splits.held_out.size))
        for start in range(0, len(orders), step):
            some = orders[start : start + step]
            scores = self._permuted_scores(some)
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

    @property
    def _bytes_per_split(self) -> int:
        return Designs.bytes_per_split(self.problem) + sum(self.learner.working_bytes(self.problem))

    @property
    def keeps_designs(self) -> bool:
        """Whether all splits fit in memory together, so that they are prepared only once."""
        return self._bytes_per_split * len(self.splits) <= self._budget

    def _in_parts(self, work: Callable[[slice, Designs], Outcome]) -> list[Outcome]:
        """`work` for some of the splits at a time, with their designs."""
        step = max(1, (self.device.batch_bytes() or _CORE_BYTES) // self._bytes_per_split)

        def prepare_and_work(first: int) -> Outcome:
            rows = slice(first, first + step)
            if (designs := self._kept.get(first)) is None:
                designs = Designs(self.problem, self.splits.part(rows), self.device)
            if self.keeps_designs:
                self._kept[first] = designs
            return work(rows, designs)

        return in_parallel(self.device, prepare_and_work, range(0, len(self.splits), step))

    def _permuted_scores(self, orders: HostArray) -> dict[FeatureSet, Array]:
        scores = self._empty_scores(len(orders))
        per_permutation = self.learner.working_bytes(self.problem)[1]

        def score(rows: slice, designs: Designs) -> None:
            room = self.device.batch_bytes() or 4 * _CORE_BYTES
            step = max(1, room // (per_permutation * len(designs.splits)))
            for start in range(0, len(orders), step):
                some = slice(start, start + step)
                for each, fit in self.learner.fit(designs, orders[some]).items():
                    scores[each][some, rows] = fit.scores(self._people[rows])

        self._in_parts(score)
        return scores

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
