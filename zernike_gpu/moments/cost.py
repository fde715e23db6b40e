"""About how long one CPU core takes over shapes' moments, for the choice of a device.

The rates are rough ones, at order 20.
"""

from math import inf, prod
from typing import Any

import numpy as np

from zernike_gpu.kernels.device import on_host
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh, MeshBatch

from .settings import Settings

_PER_SHAPE = 5e-4
_PER_VOXEL = 1.5e-7  # In voxel mode.
_PER_FACE_OF_A_MASK, _PER_FACE = 1e-6, 2.5e-6  # Masks have a shortcut, with monomials.
_SHARE_OF_SUMS = 0.7  # The rest of a face's time does not depend on the order.


def cpu_seconds(shapes: Any, settings: Settings) -> float:
    """For a batch or a list. It is infinite for a stream, and for what is on the GPU already."""
    if isinstance(shapes, MeshBatch):
        if not on_host(shapes.packed.vertices):
            return inf
        return len(shapes) * _PER_SHAPE + _of_faces(len(shapes.packed.faces), settings)
    if not isinstance(shapes, list | tuple):
        return inf
    return sum(_PER_SHAPE + _of_shape(shape, settings) for shape in shapes)


def faces_of(shape: Mask | Mesh) -> float:
    """Of a mesh, or about how many a mask's surface has. It is infinite for one on the GPU."""
    if isinstance(shape, Mesh):
        return len(shape.faces) if on_host(shape.vertices) else inf
    return _faces_around(_voxels_in(shape))


def _of_shape(shape: Any, settings: Settings) -> float:
    if isinstance(shape, Mesh):
        return _of_faces(faces_of(shape), settings)
    # An image that has yet to be read may be full, and one without a shape of any size.
    voxels = _voxels_in(shape) if isinstance(shape, Mask) else prod(getattr(shape, "shape", [inf]))
    if settings.mode == "voxel":
        return _PER_VOXEL * voxels
    seconds = _of_faces(_faces_around(voxels), settings)
    return seconds if settings.chebyshev else seconds * _PER_FACE_OF_A_MASK / _PER_FACE


def _voxels_in(mask: Mask) -> float:
    return float(np.count_nonzero(mask.array)) if on_host(mask.array) else inf


def _faces_around(voxels: float) -> float:
    """A hippocampus of 3,300 voxels has 4,700."""
    return float(21 * voxels ** (2 / 3))


def _of_faces(faces: float, settings: Settings) -> float:
    sums = ((settings.order + 1) / 21) ** 3 * (2 if settings.chebyshev else 1)
    return faces * _PER_FACE * (1 - _SHARE_OF_SUMS + _SHARE_OF_SUMS * sums)
