"""Mean uptake in labels. The PET is sampled at their voxels' centres, and nowhere else."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.kernels.device import HostArray

from .images import Image

_RUNS_AT_ONCE = 1 << 16


class Uptake(NamedTuple):
    """Sums for each label that is present."""

    labels: HostArray
    voxels: HostArray
    seen: HostArray  # voxels at which the PET has a value
    total: HostArray

    def share_seen(self, labels: Collection[int]) -> float:
        own = np.isin(self.labels, list(labels))
        return float(self.seen[own].sum() / self.voxels[own].sum())

    def mean(self, labels: Collection[int]) -> float:
        own = np.isin(self.labels, list(labels))
        return float(self.total[own].sum() / self.seen[own].sum())


def counting(lengths: HostArray) -> HostArray:
    """Each voxel's place in its run, from the runs' `lengths`.

    >>> counting(np.array([2, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    places: HostArray = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    return places


def uptake_in(image: Image, labels: LabelMap, wanted: Collection[int]) -> Uptake:
    """The sums of an `image` over those of the `labels` that are `wanted`."""
    present = np.intersect1d(labels.seen, list(wanted))
    chosen = np.flatnonzero(np.isin(labels.labels, present))
    to_pet = np.linalg.solve(image.affine, labels.affine)[:3]
    sums = np.zeros((3, len(present)))
    zeros = []
    for first in range(0, len(chosen), _RUNS_AT_ONCE):
        runs = chosen[first : first + _RUNS_AT_ONCE]
        lengths = labels.lengths[runs]
        heads = np.unravel_index(labels.starts[runs], labels.shape, order="F")
        points = (to_pet[:, :3] @ heads + to_pet[:, 3:]).repeat(lengths, axis=1)
        points += to_pet[:, :1] * counting(lengths)
        values = image.at(points)
        owners = np.searchsorted(present, labels.labels[runs]).repeat(lengths)
        seen = np.isfinite(values)
        for row, weights in zip(sums, (None, seen, np.where(seen, values, 0))):
            row += np.bincount(owners, weights, len(present))
        if (zero := values == 0).any():
            zeros.append((points[:, zero], owners[zero]))
    if zeros:
        points = np.hstack([own for own, _ in zeros])
        owners = np.hstack([own for _, own in zeros])
        sums[1] -= np.bincount(owners, image.is_padding(points), len(present))
    return Uptake(labels=present, voxels=sums[0], seen=sums[1], total=sums[2])
