"""The largest surface that is built from a file's mask. It takes 1 kB for each face of a voxel."""

from math import prod

import numpy as np

from zernike_gpu.errors import ShapeError

from .mask import Mask

MOST_FACES = 2_500_000
"""Faces of voxels on one region's surface. The whole cortex has two million at 0.5 mm."""


def may_be_too_large(size: tuple[int, ...]) -> bool:
    """Whether any mask of this size has a surface over the limit.

    >>> may_be_too_large((40, 50, 40)), may_be_too_large((128, 128, 128))
    (False, True)
    """
    return 6 * prod(size) > MOST_FACES


def check_surface(mask: Mask) -> None:
    """Refuse a mask whose surface is over the limit.

    >>> check_surface(Mask(np.indices((100, 100, 100)).sum(0) % 2))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    zernike_gpu.errors.ShapeError: its surface has 3,000,000 faces of voxels, over the limit...
    """
    inside = mask.array.astype(bool, copy=False)
    faces = sum(
        np.count_nonzero(np.diff(inside, axis=axis, prepend=False, append=False))
        for axis in range(3)
    )
    if faces > MOST_FACES:
        raise ShapeError(
            f"its surface has {faces:,} faces of voxels, over the limit of {MOST_FACES:,}; check "
            "the file for noise, or resample it to larger voxels"
        )
