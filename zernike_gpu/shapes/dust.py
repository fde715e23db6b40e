"""Telling a structure from voxels that merely share a value."""

import numpy as np

from .mask import Mask

_FEWEST_PIECES = 50
_LARGEST_GRAIN = 8  # voxels
_DENSEST = 8  # With more than one voxel in so many, even random ones join up.


def pieces_of_dust(mask: Mask) -> int:
    """How many pieces a mask has, if they are many and most of it lies in tiny ones; or else 0.

    Args:
        mask: A tight crop, of booleans.

    >>> grid = np.zeros((13, 13, 13), bool)
    >>> grid[::4, ::4, ::4] = True
    >>> pieces_of_dust(Mask(grid))
    64
    """
    inside = mask.array
    voxels = np.count_nonzero(inside)
    if voxels < _FEWEST_PIECES or _DENSEST * voxels > inside.size:
        return 0
    # Most voxels of a structure have a neighbour along any axis, which is far quicker to see.
    if 2 * np.count_nonzero(inside[:, :, 1:] & inside[:, :, :-1]) > voxels:
        return 0

    from scipy import ndimage

    pieces, count = ndimage.label(inside, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[inside])
    in_grains = sizes[sizes <= _LARGEST_GRAIN].sum()
    return int(count) if count >= _FEWEST_PIECES and 2 * in_grains > voxels else 0
