"""The largest surface that is built from a file's mask. It takes 1 kB for each face of a voxel."""

from math import prod

import numpy as np

from zernike_gpu.errors import ShapeError

from .mask import Mask

MOST_FACES = 2_500_000
"""Faces of voxels on one region's surface. The whole cortex has two million at 0.5 mm."""
FACES_ALWAYS_ALLOWED = 500_000
_VOXELS_PER_FACE = 2  # In the box, at least. The cortex has 5 at 1 mm, and noise as few as 2/3.


def may_be_too_large(size: tuple[int, ...]) -> bool:
    """Whether a mask of this size can have a surface over its limit.

    >>> may_be_too_large((40, 50, 40)), may_be_too_large((128, 128, 128))
    (False, True)
    """
    return 3 * prod(side + 1 for side in size) > FACES_ALWAYS_ALLOWED


def check_surface(crop: Mask) -> None:
    """Refuse a tight crop whose surface is too large, or is large and fills its box as noise does.

    >>> check_surface(Mask(np.indices((60, 60, 60)).sum(0) % 2))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    zernike_gpu.errors.ShapeError: its surface has 648,000 faces of voxels, over the limit of ...
    """
    inside = crop.array.astype(bool, copy=False)
    faces = sum(
        np.count_nonzero(np.diff(inside, axis=axis, prepend=False, append=False))
        for axis in range(3)
    )
    limit = min(max(inside.size // _VOXELS_PER_FACE, FACES_ALWAYS_ALLOWED), MOST_FACES)
    if faces > limit:
        raise ShapeError(
            f"its surface has {faces:,} faces of voxels, over the limit of {limit:,} for its size; "
            "check the file for noise, or resample it to larger voxels"
        )
