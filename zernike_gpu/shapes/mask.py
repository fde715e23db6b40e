"""A solid given by the voxels that it covers."""

from collections.abc import Iterable
from math import hypot
from typing import NamedTuple

import numpy as np

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import Array, HostArray, to_host

from .arrays import as_numbers

MOST_VOXELS = 1_000_000_000
"""In a mask's bounding box, with a margin of one. The kernels count voxels in 32 bits."""

EMPTY = "the mask is empty; check the label values that it was made from"

_IDENTITY = np.eye(4)


class Mask:
    """The non-zero voxels of a 3-D array.

    Arrays may be NumPy's or CuPy's, and are neither copied nor changed.

    Args:
        array: Booleans or whole numbers. Threshold a probability map first.
        affine: The 4×4 matrix from voxel indices to mm, as in nibabel. Without one, voxels are
            1 mm cubes.
        weights: An image of the array's shape, which gives each voxel a density in voxel mode.

    >>> Mask(np.ones((4, 5, 6), bool), np.diag([2.0, 1.0, 1.0, 1.0]))
    Mask(4 × 5 × 6 voxels)
    """

    __slots__ = ("affine", "array", "weights")

    def __init__(self, array: Array, affine: Array = None, weights: Array = None) -> None:
        self.array: Array = as_numbers(array, "a mask")
        if self.array.ndim != 3:
            raise ShapeError(f"a mask must be 3-D, but its shape is {self.array.shape}")
        self.affine: HostArray = _IDENTITY if affine is None else checked_affine(affine)
        self.weights: Array = None if weights is None else as_numbers(weights, "weights")
        if self.weights is not None and self.weights.shape != self.array.shape:
            raise ShapeError(
                f"weights have shape {self.weights.shape} and the mask {self.array.shape}; "
                "resample the image onto the mask's grid"
            )

    def __repr__(self) -> str:
        return "Mask({} × {} × {} voxels)".format(*self.array.shape)


def checked_affine(affine: Array) -> HostArray:
    """A finite, invertible 4×4 affine in float64."""
    matrix = np.asarray(to_host(as_numbers(affine, "the affine")), float)
    if matrix.shape != (4, 4):
        raise ShapeError(f"the affine must be 4×4, but its shape is {matrix.shape}")
    # In plain floats: at tens of thousands of masks a second, NumPy's overhead would show.
    (a, b, c, x), (d, e, f, y), (g, h, i, z), last = matrix.tolist()
    box = hypot(a, d, g) * hypot(b, e, h) * hypot(c, f, i)
    if not (voxel_volume(matrix) > 1e-6 * box and hypot(x, y, z) < np.inf):
        raise ShapeError(f"the affine must be finite and give voxels a volume: {matrix.tolist()}")
    if last != [0, 0, 0, 1] and not np.allclose(last, [0, 0, 0, 1]):
        raise ShapeError(f"the affine's last row is {last}, not [0, 0, 0, 1]; is it transposed?")
    return matrix


def voxel_volume(affine: HostArray) -> float:
    """By the triple product, which unlike `numpy.linalg.det` is exact on the usual grids."""
    (a, b, c, _), (d, e, f, _), (g, h, i, _), _ = affine.tolist()
    return float(abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)))


def cropped(affine: HostArray, corner: Iterable[int]) -> HostArray:
    """The affine of a crop that starts at this voxel."""
    moved = affine.copy()
    moved[:, 3] = affine @ [*corner, 1]
    return moved


def bounding_box(inside: Array) -> tuple[slice, slice, slice] | None:
    """The box around the non-zero entries of a 3-D array, found fastest in C order."""
    box: list[slice] = []
    while len(box) < 3:
        found = to_host(inside.any(axis=tuple(range(1, inside.ndim)))).nonzero()[0]
        if not len(found):
            return None
        box.append(slice(int(found[0]), int(found[-1]) + 1))
        inside = inside[box[-1]].any(axis=0)
    return box[0], box[1], box[2]


class Crop(NamedTuple):
    """A checked mask, with its axes in memory order, ready to be packed."""

    array: Array
    affine: HostArray  # of the axes in the mask's own order
    reversed_axes: bool
    weights: Array


def prepare(mask: Mask, crop_above: int) -> Crop:
    """Check a mask's values, and cut it to its bounding box if it has over so many voxels."""
    array, affine, weights = mask.array, mask.affine, mask.weights
    strides = array.strides
    if reversed_axes := abs(strides[0]) < abs(strides[2]):
        array, weights = array.T, None if weights is None else weights.T
    if array.size > crop_above or array.size == 0:
        box = bounding_box(array)
        if box is None:
            raise ShapeError(EMPTY)
        corner = [side.start for side in (box[::-1] if reversed_axes else box)]
        array, affine = array[box], cropped(affine, corner)
        weights = None if weights is None else weights[box]
        if np.add(array.shape, 1).prod() > MOST_VOXELS:
            raise ShapeError(
                f"the mask spans {array.shape} voxels, over the limit of {MOST_VOXELS:,}; "
                "resample it"
            )
    if array.dtype.kind == "f" and not ((array == array.round()) & (abs(array) < np.inf)).all():
        raise ShapeError(
            "the mask holds fractions, NaN or infinity; threshold it first, as in `array > 0.5`"
        )
    if weights is not None and not ((array == 0) | ((weights >= 0) & (weights < np.inf))).all():
        raise ShapeError("weights inside the mask must be finite and not negative")
    return Crop(array, affine, reversed_axes, weights)
