"""Grids of voxels."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple, Self

import numpy as np

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import HostArray, to_host
from zernike_gpu.kernels.packed import starts
from zernike_gpu.kernels.rays import crossings

from .mask import cropped
from .mesh import Mesh

MOST_POINTS = 100_000_000
"""Voxels in the box around a ball."""
_STEPS = 40  # In a mesh's radius: about four to the shortest wave at order 60.
_POINTS_AT_ONCE = 1 << 20
_OFF_LATTICE = (1.414e-7, 2.718e-7, 0)  # In voxels, so that no ray meets an edge of a regular mesh.


class Grid(NamedTuple):
    shape: tuple[int, ...]
    affine: HostArray

    @classmethod
    def around(cls, centre: HostArray, radius: float, affine: HostArray | None) -> Self:
        """The box around a ball, with a margin: on the grid of `affine`, or else on its own."""
        if affine is None:
            affine = np.diag([radius / _STEPS] * 3 + [1])
            affine[:3, 3] = centre
        inverse = np.linalg.inv(affine)
        middle, reach = inverse[:3] @ [*centre, 1], radius * np.linalg.norm(inverse[:3, :3], axis=1)
        low = np.ceil(middle - reach) - 1
        size = tuple(map(int, np.floor(middle + reach) + 2 - low))
        if prod(size) > MOST_POINTS:
            raise ShapeError(
                f"its ball spans {' × '.join(map(str, size))} voxels, over the limit of "
                f"{MOST_POINTS:,}; use a smaller scale, or resample it"
            )
        return cls(size, cropped(affine, low))

    @property
    def voxel_size(self) -> tuple[float, ...]:
        """In mm, along the grid's axes that are nearest to right, anterior and superior."""
        return _voxel_size(self.affine[:3, :3].astype(float).tobytes())

    def slabs(self) -> Iterator[HostArray]:
        """The voxels' centres as (planes, y, z, 3), some planes at a time."""
        x, y, z = (np.outer(range(n), axis) for n, axis in zip(self.shape, self.affine.T[:, :3]))
        plane = y[:, None] + z + self.affine[:3, 3]
        step = max(1, _POINTS_AT_ONCE // prod(self.shape[1:]))
        for start in range(0, len(x), step):
            yield x[start : start + step, None, None] + plane

    def take(self, array: HostArray, affine: HostArray) -> HostArray:
        """An array on the same grid, cut or padded with zeros to this box."""
        corner = np.rint(np.linalg.solve(self.affine, affine[:, 3])[:3]).astype(int)
        low, high = corner.clip(0, self.shape), (corner + array.shape).clip(0, self.shape)
        result = np.zeros(self.shape, array.dtype, order="F")
        result[*map(slice, low, high)] = array[*map(slice, low - corner, high - corner)]
        return result

    def within(self, mesh: Mesh) -> HostArray:
        """The voxels whose centres a mesh encloses, by counting crossings along the last axis."""
        inverse = np.linalg.inv(self.affine)[:3]
        vertices = to_host(mesh.vertices) @ inverse[:, :3].T + inverse[:, 3] + _OFF_LATTICE
        corners = vertices[to_host(mesh.faces)]
        low = np.ceil(corners[..., :2].min(1)).astype(int)
        spans = np.floor(corners[..., :2].max(1)).astype(int) + 1 - low
        counts = spans.prod(1)  # of the rays within each face's box
        winding = np.zeros(self.shape, np.int32)
        for faces in np.array_split(np.arange(len(counts)), counts.sum() // _POINTS_AT_ONCE + 1):
            face = faces.repeat(counts[faces])
            place = np.arange(len(face)) - starts(counts[faces])[:-1].repeat(counts[faces])
            i, j = low[face].T + np.divmod(place, spans[face, 1])
            facing, heights = crossings(corners[face], np.column_stack([i, j, np.zeros(len(i))]))
            hit = facing != 0
            k = np.ceil(heights[hit]).astype(int)
            np.add.at(winding, (i[hit], j[hit], k), facing[hit])
        inside: HostArray = winding.cumsum(2) != 0
        return inside


@lru_cache(256)
def _voxel_size(linear: bytes) -> tuple[float, ...]:
    """Cached, since most scans of a cohort share a grid, and a crop is read in less time."""
    from nibabel.affines import from_matvec, voxel_sizes
    from nibabel.orientations import io_orientation

    affine = from_matvec(np.frombuffer(linear).reshape(3, 3))
    sizes = voxel_sizes(affine)[np.argsort(io_orientation(affine)[:, 0])]
    # Headers are in single precision, and their noise must not tell equal protocols apart.
    return tuple(float(f"{size:.6g}") for size in sizes)
