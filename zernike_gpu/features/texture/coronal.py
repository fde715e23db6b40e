"""A T1 as coronal slices with 1 mm pixels, and where masks lie on it."""

from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine, voxel_sizes

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.grid import Grid
from zernike_gpu.shapes.mask import Mask

_AXES = "AIR"  # Where slices, rows and columns count towards.
_NEAR_ENOUGH = 0.05  # To 1 mm.
_WIDEST = 1000  # mm
DECIMALS = 4
"""Of a position in pixels. Headers are in single precision, and their noise must break no tie."""


class Cover(NamedTuple):
    """The points of a grid that a mask reaches."""

    points: HostArray  # (K, 3) indices
    shares: HostArray  # of each that the mask covers
    outside: float  # the share of the mask that is off the grid


def cover_of(grid: Grid, mask: Mask) -> Cover:
    """By linear interpolation, which unlike nearest neighbours favours no stored order."""
    onto = np.linalg.solve(grid.affine, mask.affine)
    found = np.unravel_index(np.flatnonzero(mask.array.T), mask.array.shape[::-1])
    rounded = onto.round(DECIMALS)
    points = apply_affine(rounded, np.transpose(found[::-1]))
    within = ((points >= -0.5) & (points <= np.subtract(grid.shape, 0.5))).all(1)
    outside = 1 - float(within.mean())
    same_lattice = (rounded == onto.round()).all() and abs(rounded[:3, :3]).sum() == 3
    if same_lattice or not within.any():
        return Cover(points[within].astype(int), np.ones(within.sum()), outside)

    from scipy import ndimage

    corners = apply_affine(onto, list(product(*((-1, side) for side in mask.array.shape))))
    low = np.floor(corners.min(0)).clip(0).astype(int)
    high = np.minimum(np.ceil(corners.max(0)) + 1, grid.shape).astype(int)
    back = np.linalg.inv(onto)
    back[:, 3] = back @ [*low, 1]
    box = ndimage.affine_transform(
        mask.array,
        back,
        output_shape=tuple(high - low),
        output=np.float64,
        order=1,
        mode="grid-constant",
    ).round(DECIMALS - 1)
    return Cover(np.argwhere(box) + low, box[box > 0], outside)


class Coronal:
    """A T1 in the one of its three voxel planes that is nearest to coronal.

    Slices count from back to front, rows from the top, and columns from the subject's left.
    `stored` is the grid of `voxels`, and `grid` that of `slice`. `blur` is the sigma, in mm, of a
    Gaussian that is applied to each slice.
    """

    def __init__(self, path: Path, voxels: HostArray, affine: HostArray, blur: float = 0.0) -> None:
        turn = orientations.ornt_transform(
            orientations.io_orientation(affine), orientations.axcodes2ornt(_AXES)
        )
        affine = affine @ orientations.inv_ornt_aff(turn, voxels.shape)
        self.path, self._blur = path, blur
        self.voxels: HostArray = orientations.apply_orientation(voxels, turn)
        self.grid = self.stored = Grid(self.voxels.shape, affine)
        self._resamplers: list[Any] = []

        pixel = voxel_sizes(affine)[1:]
        if (abs(pixel - 1).round(5) <= _NEAR_ENOUGH).all():
            return
        extent = pixel * self.voxels.shape[1:]
        if not 1 <= extent.min() <= extent.max() <= _WIDEST:
            raise FileError(
                f"{path}: its coronal slices measure {extent[1]:.4g} × {extent[0]:.4g} mm, and the "
                f"limits are 1 to {_WIDEST:,}; correct the voxel size or units in its header"
            )
        per_mm = (1 / pixel).round(6)
        self._resamplers = list(map(_resampler, self.voxels.shape[1:], per_mm))
        to_stored = np.diag([1, *per_mm, 1])
        to_stored[1:3, 3] = (per_mm - 1) / 2
        shape = len(self.voxels), *(matrix.shape[0] for matrix in self._resamplers)
        self.grid = Grid(shape, affine @ to_stored)

    def slice(self, index: int) -> HostArray:
        image: HostArray = self.voxels[index]
        if self._resamplers:
            rows, columns = self._resamplers
            # Single precision keeps flat areas flat, where grey levels would magnify rounding.
            image = (rows @ image @ columns.T).astype(np.float32)
        if self._blur:
            from scipy import ndimage

            sigma = self._blur / voxel_sizes(self.grid.affine)[1:]
            image = ndimage.gaussian_filter(image.astype(float), sigma).astype(np.float32)
        return image


def _resampler(count: int, per_mm: float) -> Any:
    """The matrix from `count` pixels to 1 mm ones. Being sparse, it spreads no NaN.

    Each new pixel is the mean over its own width or an old pixel's, whichever is more. The first
    averages fine pixels, and the second is linear interpolation between coarse ones.
    """
    from scipy.sparse import csr_array

    centres = (np.arange(int(count / per_mm + 1e-3)) + 0.5) * per_mm - 0.5
    weights = (max(1, per_mm) + 1) / 2 - abs(centres[:, None] - np.arange(count))
    weights = weights.clip(0, 1).round(12)
    return csr_array(weights / weights.sum(1, keepdims=True))
