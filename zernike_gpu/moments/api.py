"""The public functions from shapes to numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import Device, HostArray
from zernike_gpu.kernels.recombine import Projection
from zernike_gpu.kernels.sampling import exponents
from zernike_gpu.kernels.selection import select_device
from zernike_gpu.shapes.images import as_shape
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh, MeshBatch

from . import projections
from .cost import cpu_seconds
from .engine import compute
from .settings import Basis, Mode, Precision, Scale, Settings

if TYPE_CHECKING:
    from nibabel.filebasedimages import FileBasedImage

OneShape: TypeAlias = "Mask | Mesh | FileBasedImage"
Shapes: TypeAlias = "OneShape | MeshBatch | Iterable[OneShape]"


@dataclass(frozen=True)
class ZernikeMoments:
    """Ψ_nlm for m ≥ 0. The others are Ψ_nl,-m = (-1)^m conj(Ψ_nlm)."""

    values: HostArray  # (shapes, moments), complex
    n: HostArray  # (moments,)
    l: HostArray  # noqa: E741
    m: HostArray
    centre: HostArray  # (shapes, 3): the ball's centre, in the shape's own coordinates
    radius: HostArray  # (shapes,): the ball's radius, in the shape's own units


@dataclass(frozen=True)
class GeometricMoments:
    """The integrals of x^i y^j z^k over each solid, in the unit ball."""

    values: HostArray  # (shapes, moments)
    exponents: HostArray  # (moments, 3): i, j, k
    centre: HostArray  # as in ZernikeMoments
    radius: HostArray


def descriptors(
    shapes: Shapes,
    order: int = 20,
    device: str | Device = "auto",
    *,
    scale: Scale = "gyration",
    precision: Precision = "float64",
    mode: Mode = "surface",
    basis: Basis = "auto",
) -> HostArray:
    """The rotation-invariant descriptors Θ_nl, as a NumPy array of (shapes, descriptors).

    Args:
        shapes: Masks, meshes and nibabel images in any mixture, or a `MeshBatch`. An image stands
            for all its non-zero voxels; `load` takes regions out of a label map. One shape alone
            gives one row, as a 1-D array.
        order: The highest n, up to 60. `descriptor_indices(order)` names the columns.
        device: "auto", "cuda" or "cpu".
        scale: The ball's radius. "gyration" is 2.5 radii of gyration, or the farthest vertex if
            that is farther; "farthest" is that vertex; a number is a radius in mm, and keeps size.
        precision: "float32" is for cards with slow float64.
        mode: "surface" measures the solid within a mask's marching-cubes surface, and "voxel" its
            whole voxels, with their weights, up to order 20.
        basis: "auto" takes monomials where they are accurate, and Chebyshev polynomials elsewhere.

    Raises:
        ShapeError: A shape is empty or bounds no solid. The message gives its position.
        SettingsError: An option is out of range.
        DeviceError: "cuda" was asked for and cannot be used.

    >>> import numpy as np
    >>> cube = Mask(np.ones((8, 8, 8), bool))
    >>> descriptors([cube], order=2, mode="voxel").round(4)
    array([[0.1222, 0.    , 0.2054, 0.    ]])
    """
    settings = Settings(order=order, scale=scale, precision=precision, mode=mode, basis=basis)
    projection = projections.to_descriptors(settings.order, settings.chebyshev)
    return _run(shapes, settings, projection, device)[0]


def descriptor_indices(order: int = 20) -> HostArray:
    """(descriptors, 2): the n and l of each column of `descriptors`.

    Args:
        order: The highest n, up to 60.

    >>> descriptor_indices(2).tolist()
    [[0, 0], [1, 1], [2, 0], [2, 2]]
    """
    return projections.degree_pairs(Settings(order).order)


def zernike_moments(
    shapes: Shapes,
    order: int = 20,
    device: str | Device = "auto",
    *,
    scale: Scale = "gyration",
    precision: Precision = "float64",
    mode: Mode = "surface",
    basis: Basis = "auto",
) -> ZernikeMoments:
    """The complex moments Ψ_nlm, by n, then l, then m.

    Args:
        shapes: Masks, meshes and nibabel images, as for `descriptors`. One shape alone gives
            arrays without their first axis.
        order: The highest n, up to 60.
        device: "auto", "cuda" or "cpu".
        scale: The ball's radius: "gyration", "farthest" or a number of mm.
        precision: "float64" or "float32".
        mode: "surface" or "voxel".
        basis: "auto", "monomial" or "chebyshev".

    >>> import numpy as np
    >>> moments = zernike_moments(Mask(np.ones((8, 8, 8), bool)), order=2, mode="voxel")
    >>> moments.m.tolist(), moments.centre.tolist(), round(float(moments.radius), 6)
    ([0, 0, 1, 0, 0, 1, 2], [3.5, 3.5, 3.5], 10.0)
    """
    settings = Settings(order=order, scale=scale, precision=precision, mode=mode, basis=basis)
    projection = projections.to_zernike(settings.order, settings.chebyshev)
    real, centre, radius = _run(shapes, settings, projection, device)
    values, (n, ell, m) = projections.complex_moments(real, settings.order)
    return ZernikeMoments(values=values, n=n, l=ell, m=m, centre=centre, radius=radius)


def geometric_moments(
    shapes: Shapes,
    order: int = 20,
    device: str | Device = "auto",
    *,
    scale: Scale = "gyration",
    mode: Mode = "surface",
) -> GeometricMoments:
    """The monomial moments of each solid in the unit ball, by degree, then falling i, then j.

    Args:
        shapes: Masks, meshes and nibabel images, as for `descriptors`. One shape alone gives
            arrays without their first axis.
        order: The highest degree, up to 20.
        device: "auto", "cuda" or "cpu".
        scale: The ball's radius: "gyration", "farthest" or a number of mm.
        mode: "surface" or "voxel".

    >>> import numpy as np
    >>> cube = Mask(np.ones((8, 8, 8), bool))
    >>> moments = geometric_moments(cube, order=1, scale=10.0, mode="voxel")
    >>> moments.exponents[0].tolist(), round(float(moments.values[0]), 6)
    ([0, 0, 0], 0.512)
    """
    settings = Settings(order, scale, mode=mode, basis="monomial")
    values, centre, radius = _run(
        shapes, settings, projections.to_geometric(settings.order), device
    )
    return GeometricMoments(values, exponents(settings.order).copy(), centre, radius)


def _run(
    shapes: Shapes, settings: Settings, projection: Projection, device: str | Device
) -> tuple[HostArray, HostArray, HostArray]:
    """Values, centres and radii, without their first axis for a lone shape."""
    given = as_shape(shapes)
    if isinstance(given, Mask | Mesh):
        values, centre, radius = _run([given], settings, projection, device)
        return values[0], centre[0], radius[0]
    if not isinstance(given, Iterable | MeshBatch):
        raise ShapeError(
            f"expected a Mask, a Mesh, a nibabel image or a sequence of them, not {given!r}"
        )
    chosen = select_device(device, partial(cpu_seconds, given, settings))
    # A list of shapes stays a list, so that room for its results is made at once.
    is_list_of_shapes = isinstance(given, list | tuple) and all(
        isinstance(each, Mask | Mesh) for each in given
    )
    if not (is_list_of_shapes or isinstance(given, MeshBatch)):
        given = map(as_shape, given)
    results = compute(given, settings, projection, chosen)
    return results.values, results.centre, results.radius
