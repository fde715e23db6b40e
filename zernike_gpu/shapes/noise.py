"""Masks whose surface is too large to build. It takes about 1 kB for each face of a voxel."""

import numpy as np

from zernike_gpu.errors import ShapeError

from .mask import Mask

MOST_FACES = 2_500_000
"""Faces of voxels on a region's surface: about those of the whole cortex at 0.5 mm."""
MOST_NOISY_FACES = 250_000
"""The same, for a mask that looks like noise."""
# The share of neighbouring voxels that differ, in the mask's box. It is 2p(1 - p) in noise of
# density p, and under 0.1 in a cortex at 1 mm.
_NOISY = 0.15


def check_surface(mask: Mask) -> None:
    """Refuse a tight crop that is large and noisy, or whose surface is over the limit.

    >>> check_surface(Mask(np.indices((64, 64, 64)).sum(0) % 2))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    zernike_gpu.errors.ShapeError: it is noise, not a structure: its surface has 786,432 faces...
    """
    inside = mask.array.astype(bool, copy=False)
    faces = sum(
        np.count_nonzero(np.diff(inside, axis=axis, prepend=False, append=False))
        for axis in range(3)
    )
    if faces > MOST_NOISY_FACES and faces > _NOISY * 3 * inside.size:
        raise ShapeError(
            f"it is noise, not a structure: its surface has {faces:,} faces of voxels, in a box of "
            f"{inside.size:,} voxels; check the file, or --threshold"
        )
    if faces > MOST_FACES:
        raise ShapeError(
            f"its surface has {faces:,} faces of voxels, over the limit of {MOST_FACES:,}; "
            "check the file, or resample it to larger voxels"
        )
