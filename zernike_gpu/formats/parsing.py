"""What our own parsers share: numbers from text, and triangles from polygons."""

import numpy as np

from zernike_gpu.kernels.device import HostArray
from zernike_gpu.kernels.packed import starts

from .files import MalformedError


def numbers_in(words: list[bytes] | list[str], dtype: type[float] | type[int]) -> HostArray:
    """The `words` of a text file as numbers of this `dtype`.

    >>> numbers_in([b"1", b"2e1"], float).tolist()
    [1.0, 20.0]
    """
    try:
        return np.array(words, dtype)
    except (ValueError, OverflowError):
        raise MalformedError("it has other text where a number belongs") from None


def sizes_from(offsets: HostArray, total: int) -> HostArray:
    """Each cell's size, from the `offsets` that bound cells in a list of `total` vertex numbers.

    >>> sizes_from(np.array([0, 3, 7]), 7).tolist()
    [3, 4]
    """
    bounds = offsets if len(offsets) else np.zeros(1, np.int64)
    if bounds[0] != 0 or bounds[-1] != total or (bounds[1:] < bounds[:-1]).any():
        raise MalformedError("its cells do not add up")
    return np.diff(bounds)


def triangles_of(numbers: HostArray, sizes: HostArray, strips: HostArray | bool) -> HostArray:
    """Polygons as fans of triangles, and strips with all their triangles wound one way.

    Args:
        numbers: All cells' vertex numbers, end to end.
        sizes: How many each cell has. A cell with under three has no triangles.
        strips: Whether the cells are triangle strips, for all or for each.

    >>> triangles_of(np.arange(4), np.array([4]), strips=True).tolist()
    [[0, 1, 2], [2, 1, 3]]
    """
    counts = (sizes - 2).clip(0)
    first = starts(sizes)[:-1].repeat(counts)
    step = np.arange(counts.sum()) - starts(counts)[:-1].repeat(counts)
    in_strip = np.broadcast_to(strips, sizes.shape).repeat(counts)
    swapped = in_strip & (step % 2 == 1)
    corners = [np.where(in_strip, step + swapped, 0), step + 1 - swapped, step + 2]
    triangles: HostArray = numbers[first[:, None] + np.column_stack(corners)]
    return triangles
