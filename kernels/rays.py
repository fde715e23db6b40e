"""Where rays meet triangles, on the host."""

import numpy as np

from .device import HostArray


def crossings(corners: HostArray, points: HostArray) -> tuple[HostArray, HostArray]:
    """Where the line along z through each point (N, 3) meets each triangle (N, 3, 3).

    Returns whether the triangle looks along z (+1), against it (-1) or is missed (0); and how far
    ahead of the point it is met, or 0 for a miss.
    """
    x, y, z = (corners - points[:, None]).T
    share = x[[1, 2, 0]] * y[[2, 0, 1]] - y[[1, 2, 0]] * x[[2, 0, 1]]
    facing = (share > 0).all(0).astype(int) - (share < 0).all(0)
    ahead = np.divide(
        (share * z).sum(0), share.sum(0), out=np.zeros(len(facing)), where=facing != 0
    )
    return facing, ahead
