"""nibabel's images as shapes. They are known by their attributes, so nibabel is not imported."""

from contextlib import suppress
from typing import Any

import numpy as np

from zernike_gpu.errors import ShapeError

from .mask import Mask
from .mesh import Mesh

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def as_shape(given: Any) -> Any:
    """A volume becomes the Mask of its non-zero voxels, and a GIfTI surface a Mesh."""
    if isinstance(given, Mask | Mesh):
        return given
    if hasattr(given, "dataobj"):
        return _mask(given)
    if hasattr(given, "darrays"):
        points = given.get_arrays_from_intent("pointset")
        triangles = given.get_arrays_from_intent("triangle")
        if len(points) != 1 or len(triangles) != 1:
            raise ShapeError("a GIfTI image must hold one set of points and one of triangles")
        return Mesh(points[0].data, triangles[0].data)
    return given


def _mask(image: Any) -> Mask:
    if not hasattr(image, "affine"):
        raise ShapeError(f"a {type(image).__name__} is not a volume or a surface")
    voxels = np.asanyarray(image.dataobj)
    if set(voxels.shape[3:]) == {1}:
        voxels = voxels.reshape(voxels.shape[:3])
    if voxels.dtype.kind == "f":
        voxels = np.where(np.isnan(voxels), 0, voxels)  # SPM writes NaN for background.
    affine = np.array(image.header.get_best_affine() if image.affine is None else image.affine)
    if hasattr(image.header, "get_xyzt_units"):
        with suppress(KeyError):  # A code that the standard lacks. Lengths are then in mm.
            affine[:3] *= _MM_PER_UNIT[image.header.get_xyzt_units()[0]]
    return Mask(voxels, affine)
