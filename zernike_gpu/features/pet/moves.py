"""Moves of a head, as 4×4 matrices between RAS coordinates in mm."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from zernike_gpu.kernels.device import HostArray

NEGLIGIBLE = 1.0
"""A move of less, in mm, is within a registration's error, and is not made."""


def translation(shift: HostArray) -> HostArray:
    """The move by this `shift`.

    >>> translation(np.array([3, 0, 4]))[:, 3].tolist()
    [3.0, 0.0, 4.0, 1.0]
    """
    matrix: HostArray = from_matvec(np.eye(3), shift)
    return matrix


def distance(move: HostArray, points: HostArray) -> float:
    """How far a `move` takes some `points`, which are (n, 3): the root of the mean square.

    >>> distance(translation(np.array([3, 0, 4])), np.zeros((1, 3)))
    5.0
    """
    return float(np.sqrt(3 * np.mean((apply_affine(move, points) - points) ** 2)))
