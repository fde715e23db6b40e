"""`align`, for Python."""

from collections.abc import Iterable

import numpy as np

from zernike_gpu.core.template import Template
from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import Device, one_blas_thread
from zernike_gpu.kernels.selection import select_device
from zernike_gpu.moments.api import OneShape
from zernike_gpu.shapes.images import as_shape
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

from .averaging import MOST_SHAPES, build_template
from .distances import Alignment, cpu_seconds, measure_distances


def align(
    shapes: Iterable[OneShape], template: Template | None = None, device: str | Device = "auto"
) -> Alignment:
    """Move each shape rigidly onto a mean surface, and measure how far it lies from every vertex.

    Args:
        shapes: Masks, meshes or nibabel images of one structure, on one side. A mask's affine is
            taken to point right, forward and up. A mesh may lie in any way.
        template: That of an earlier call or of a table. By default one is made from up to 200 of
            the shapes, drawn at random with a fixed seed.
        device: "auto", "cuda" or "cpu".

    Returns:
        The `template`, with its `vertices` and `faces`; the (shapes, vertices) `distances`, which
        are positive outward; and each shape's `residuals`. A shape that is faulty, mirrored or
        unlike the template has distances of NaN, and its cause in `problems`.

    Raises:
        ShapeError: No template can be made of the shapes.

    >>> squares = (np.indices((31, 31, 31)) - 15.0) ** 2
    >>> balls = [Mask(squares.sum(0) < radius**2) for radius in (10, 12, 14)]
    >>> align(balls, device="cpu").distances.mean(axis=1).round().tolist()
    [-2.0, -0.0, 2.0]
    """
    if isinstance(shapes, Mask | Mesh) or not isinstance(shapes, Iterable):
        raise ShapeError("expected a sequence of shapes; put the one shape in a list")
    given = [as_shape(shape) for shape in shapes]
    if not given:
        raise ShapeError("there are no shapes to align")
    are_masks = [isinstance(shape, Mask) for shape in given]
    with one_blas_thread():
        if template is None:
            drawn = np.random.default_rng(0).permutation(len(given))[:MOST_SHAPES]
            template = build_template([given[i] for i in drawn], [are_masks[i] for i in drawn])
        chosen = select_device(device, lambda: cpu_seconds(given))
        return measure_distances(template, given, are_masks, chosen)
