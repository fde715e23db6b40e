"""Who trains each model, and who scores it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from zernike_gpu.kernels.device import HostArray

FOLDS, REPEATS = 10, 10


@dataclass(frozen=True)
class Splits:
    """A row for each model, and a column for each person. A weight of 0 holds a person out."""

    weights: HostArray
    lots: HostArray  # random numbers, by which a learner may deal its people into inner folds

    @classmethod
    def folds(
        cls, rng: np.random.Generator, strata: HostArray, folds: int, repeats: int = REPEATS
    ) -> Self:
        """Repeated k-fold. Each stratum is dealt evenly among the folds."""
        order = np.argsort(strata + rng.random((repeats, len(strata))), axis=1)
        fold_of = np.argsort(order, axis=1) % folds
        trains = fold_of[:, None] != np.arange(folds)[:, None]
        return cls.of(rng, trains.reshape(-1, len(strata)))

    @classmethod
    def bootstrap(cls, rng: np.random.Generator, strata: HostArray, count: int) -> Self:
        """Within each stratum, drawn again until it has someone held out and two members."""
        multiplicities = np.zeros((count, len(strata)), np.int32)
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            size, redraw = len(members), np.arange(count)
            while len(redraw):
                drawn = rng.multinomial(size, np.full(size, 1 / size), len(redraw))
                multiplicities[np.ix_(redraw, members)] = drawn
                distinct = np.count_nonzero(drawn, axis=1)
                redraw = redraw[(distinct < 2) | (distinct == size)]
        return cls.of(rng, multiplicities)

    @classmethod
    def leave_one_out(cls, people: int) -> Self:
        """Its lots are all equal, since a matrix of them would grow with the square."""
        return cls(~np.eye(people, dtype=bool), np.broadcast_to(0.0, (people, people)))

    @classmethod
    def everyone(cls, rng: np.random.Generator, people: int) -> Self:
        """For a final model."""
        return cls.of(rng, np.ones((1, people), bool))

    @classmethod
    def of(cls, rng: np.random.Generator, weights: HostArray) -> Self:
        return cls(weights, rng.random(weights.shape))

    def __len__(self) -> int:
        return len(self.weights)

    def part(self, rows: slice) -> "Splits":
        return Splits(self.weights[rows], self.lots[rows])

    @cached_property
    def held_out(self) -> HostArray:
        """(splits, places): the people that each holds out, and then -1."""
        out = self.weights == 0
        counts = out.sum(1)
        people = np.full((len(self), counts.max()), -1)
        people[np.arange(counts.max()) < counts[:, None]] = out.nonzero()[1]
        return people
