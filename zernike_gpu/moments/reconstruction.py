"""A shape rebuilt from its moments, or what one (n, l) contributes to it."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from zernike_gpu.errors import SettingsError, ShapeError
from zernike_gpu.kernels.device import Device, HostArray, to_host
from zernike_gpu.shapes.grid import Grid
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

from . import cost
from .api import zernike_moments
from .series import Series
from .settings import HIGHEST_ORDER, Settings

LEVEL = 0.5
"""Halfway between the solid's 1 and the 0 around it."""
LOBE_LEVEL = 1.5
"""In root mean squares of a component."""
_NOISE = 1e-9  # Of Θ_00. A smaller descriptor may be rounding alone.
_SECONDS_PER_FIELD = 0.1  # On the grid around a hippocampus, at order 20.
_FACES_OF_A_HIPPOCAMPUS = 4700
_GRID_OF_A_MESH = 3.0  # Times that grid.


def checked_component(component: object) -> tuple[int, int]:
    match component:
        case [Integral() as first, Integral() as second]:
            n, ell = int(first), int(second)
            if 0 <= ell <= n <= HIGHEST_ORDER and (n - ell) % 2 == 0:
                return n, ell
    raise SettingsError(
        f"component is {component!r}; give n and l, such as 19,9, with n up to {HIGHEST_ORDER}, "
        "l from 0 to n, and n - l even"
    )


def cpu_seconds(shape: Mask | Mesh, settings: Settings, component: tuple[int, int] | None) -> float:
    """About how long one CPU core takes over a reconstruction's moments and its field."""
    order = component[0] if component else settings.order
    grid = _GRID_OF_A_MESH
    if isinstance(shape, Mask):  # It keeps its own voxels, so its grid grows with it.
        grid = (cost.faces_of(shape) / _FACES_OF_A_HIPPOCAMPUS) ** 1.5
    field: float = _SECONDS_PER_FIELD * grid * ((order + 1) / 21) ** 2
    return cost.cpu_seconds([shape], Settings(order)) + field


@dataclass(frozen=True, repr=False)
class Reconstruction:
    """What `reconstruct` returns. Arrays cover the box around the ball, and come on first use."""

    shape: Mask | Mesh
    order: int
    component: tuple[int, int] | None
    share: float
    """Of the original's squared norm, which these moments hold. All orders together hold 1."""
    series: Series
    grid: Grid

    @classmethod
    def of(
        cls,
        shape: Mask | Mesh,
        settings: Settings,
        component: tuple[int, int] | None,
        device: Device,
    ) -> Self:
        order = component[0] if component else settings.order
        try:
            moments = zernike_moments(shape, order, device, scale=settings.scale)
        except ShapeError as error:
            raise ShapeError(str(error).removeprefix("shape 0: ")) from None
        series, filled = Series.of(moments, device, component), float(moments.values[0].real)
        if series.norm < _NOISE * filled:
            raise ShapeError(
                f"descriptor {component} is 0, by centring or by symmetry, and so contributes "
                "nothing; choose another"
            )
        affine = shape.affine if isinstance(shape, Mask) else None
        grid = Grid.around(series.centre, series.radius, affine)
        return cls(shape, order, component, series.norm**2 / filled, series, grid)

    def __repr__(self) -> str:
        return f"Reconstruction(order={self.order}, component={self.component})"

    def at(self, points: ArrayLike) -> HostArray:
        """The field at (..., 3) points in the shape's own coordinates. It is 0 outside the ball."""
        places = np.asarray(points, float)
        if places.shape[-1:] != (3,) or not np.isfinite(places).all():
            raise SettingsError("points must be finite, and of shape (..., 3)")
        return self.series.at(places)

    @property
    def affine(self) -> HostArray:
        """From the indices of `field` and `original` to the shape's own coordinates."""
        return self.grid.affine

    @property
    def descriptor(self) -> float | None:
        """A component's Θ_nl, which is its field's root mean square over the ball."""
        return self.series.norm if self.component else None

    @cached_property
    def field(self) -> HostArray:
        """Near 1 inside the solid and near 0 outside it; for a component, of either sign."""
        return np.concatenate([self.series.at(points) for points in self.grid.slabs()])

    @cached_property
    def original(self) -> HostArray:
        if isinstance(self.shape, Mesh):
            return self.grid.within(self.shape)
        return self.grid.take(to_host(self.shape.array), self.shape.affine).astype(bool)

    @cached_property
    def dice(self) -> float | None:
        """The overlap of the voxels above 0.5 with the original's. A component has none."""
        if self.component:
            return None
        rebuilt = self.field > LEVEL
        # A mask's specks may lie beyond the box, and still count.
        whole = to_host(self.shape.array) if isinstance(self.shape, Mask) else self.original
        total = int(np.count_nonzero(rebuilt) + np.count_nonzero(whole))
        return 2 * int(np.count_nonzero(rebuilt & self.original)) / max(total, 1)

    def mesh(self) -> Mesh:
        """The rebuilt surface, wound outward. For a component, its lobes of both signs."""
        return self.signed_mesh()[0]

    def signed_mesh(self) -> tuple[Mesh, HostArray]:
        """`mesh`, and the field's sign at each vertex."""
        from skimage.measure import marching_cubes

        level = LOBE_LEVEL * self.series.norm if self.component else LEVEL
        vertices, faces, signs = np.empty((0, 3)), np.empty((0, 3), int), np.empty(0, int)
        for sign in (1, -1) if self.component else (1,):
            field = np.pad((sign * self.field).astype(np.float32), 1)
            if field.max() > level:
                points, triangles, *_ = marching_cubes(field, level, gradient_direction="ascent")
                faces = np.vstack([faces, triangles + len(vertices)])
                vertices = np.vstack([vertices, points - 1])
                signs = np.append(signs, np.full(len(points), sign))
        if not len(faces):
            raise ShapeError(
                f"component {self.component} is too even to have lobes; save it as an image"
                if self.component
                else f"nothing reaches {LEVEL} at order {self.order}, so there is no surface; "
                "use a higher order"
            )
        linear = self.affine[:3, :3]
        faces = faces[:, ::-1] if np.linalg.det(linear) < 0 else faces
        return Mesh(vertices @ linear.T + self.affine[:3, 3], faces), signs
