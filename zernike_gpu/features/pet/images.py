"""PET images: their frames, and their values at any point."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from scipy import ndimage

from zernike_gpu.formats.volumes import Volume
from zernike_gpu.kernels.device import HostArray

_LEAST_WEIGHT = 0.01  # That a point's neighbours with a value must have, for it to get one.


@dataclass(frozen=True)
class Image:
    values: HostArray  # x, y, z; not finite where there is no value
    affine: HostArray

    def moved(self, transform: HostArray) -> "Image":
        """The same voxels, with their coordinates put through this 4×4 matrix."""
        return Image(self.values, transform @ self.affine)

    def at(self, points: HostArray) -> HostArray:
        """Trilinear values at (3, n) voxel coordinates; NaN beyond the outermost voxels' faces."""
        with np.errstate(invalid="ignore"):
            values = _linear(self.values, points)
        if len(doubtful := np.flatnonzero(~np.isfinite(values))):
            filled, known = (_linear(each, points[:, doubtful]) for each in self._known)
            values[doubtful] = filled / np.where(known > _LEAST_WEIGHT, known, np.nan)
        for along, size in zip(points, self.values.shape):
            values[(along < -0.5) | (along > size - 0.5)] = np.nan
        return values

    def is_padding(self, points: HostArray) -> HostArray:
        """Which points lie in zeros that reach the image's edge, as resampling leaves them."""
        pieces, _ = ndimage.label(self.values.T == 0)
        faces = [pieces.take([0, -1], axis).ravel() for axis in range(3)]
        nearest = ndimage.map_coordinates(pieces.T, points, order=0, mode="nearest")
        return np.isin(nearest, np.setdiff1d(np.concatenate(faces), [0]))

    @cached_property
    def _known(self) -> tuple[HostArray, HostArray]:
        known = np.isfinite(self.values)
        return np.where(known, self.values, 0), known.view(np.uint8)


def _linear(voxels: HostArray, points: HostArray) -> HostArray:
    return ndimage.map_coordinates(voxels, points, np.float64, order=1, mode="nearest")


def weighted_frames(volume: Volume, weights: HostArray) -> Iterator[HostArray]:
    """Each frame times its weight, as float32. Those of no weight are not converted."""
    for index, (_, buffer) in enumerate(volume.chunks(prod(volume.shape[1:3]))):
        if weight := float(weights[index]):
            stored = np.frombuffer(buffer, volume.dtype).reshape(volume.shape[:3], order="F")
            with np.errstate(over="ignore", invalid="ignore"):
                frame = np.multiply(stored, weight * float(volume.slope), dtype=np.float32)
            if volume.intercept:
                frame += weight * volume.intercept
            yield frame


def total_of(frames: Iterator[HostArray]) -> HostArray:
    """The sum of `frames`, which is made in the first of them."""
    total = next(frames)
    with np.errstate(over="ignore", invalid="ignore"):
        for frame in frames:
            total += frame
    return total
