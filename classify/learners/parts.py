"""Ensemble down-sampling: the larger group in parts, each of which joins the smaller group."""

from typing import NamedTuple

import numpy as np

from zernike_gpu.classify.problem import Draw, Problem
from zernike_gpu.classify.splits import Splits
from zernike_gpu.kernels.device import HostArray


class Parts(NamedTuple):
    # The negatives and the positives: (permutations, splits, parts, slots), with -1 if empty.
    members: list[HostArray]
    shares: HostArray  # (permutations, splits, parts): in a split's score; 0 for a spare part


def parts_of_each_split(problem: Problem, splits: Splits, orders: HostArray) -> Parts:
    """From each split's training people alone."""
    truth = problem.target.values[np.argsort(orders, axis=1)][:, None]
    groups = [(truth == group) & (splits.weights > 0) for group in (0, 1)]
    sizes = [group.sum(2)[..., None, None] for group in groups]
    few, many = np.minimum(*sizes), np.maximum(*sizes)
    # Each part keeps two of the larger group, so that one can be left out.
    counts = np.clip((many / few + 0.5).astype(int), 1, np.maximum(many // 2, 1))
    part = np.arange(counts.max())[:, None]

    members = []
    for group, size in zip(groups, sizes):
        shuffled = np.argsort(np.where(group, splits.lots, np.inf), axis=2, kind="stable")
        stride = np.where(size > few, counts, 1)
        places = part % stride + stride * np.arange(np.ceil(size / stride).max(), dtype=int)
        people = np.take_along_axis(shuffled[:, :, None], np.minimum(places, size - 1), axis=3)
        members.append(np.where(places < size, people, -1))
    return Parts(members, shares=((part < counts) / counts)[..., 0])


def parts_of_everyone(problem: Problem, splits: Splits, orders: HostArray) -> Parts:
    """Divided once, as in the paper, and each split then loses those whom it holds out.

    This is for pooled leave-one-out scores. There, a number of parts that was taken from each
    split's own counts would give away the group of the person who is left out.
    """
    rng = problem.rng(Draw.RESAMPLES)
    groups = [rng.permutation(np.flatnonzero(problem.target.values == group)) for group in (0, 1)]
    few, many = sorted(map(len, groups))
    count = int(many / few + 0.5)
    members = []
    for places in groups:
        people = orders[:, None, places]
        trains = splits.weights[np.arange(len(splits))[:, None], people] > 0
        people = np.where(trains, people, -1)
        if len(places) == few:
            members.append(people[:, :, None].repeat(count, axis=2))
        else:
            people = np.pad(people, ((0, 0), (0, 0), (0, -many % count)), constant_values=-1)
            members.append(people.reshape(*people.shape[:2], -1, count).swapaxes(2, 3))
    return Parts(members, shares=np.full(members[0].shape[:3], 1 / count))
