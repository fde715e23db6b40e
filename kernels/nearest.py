"""Exact signed distances from points to closed surfaces. `nearest.cu` gives the geometry.

On a CPU, points and triangles are put in order along x. A slab of points then meets a slab of
triangles in a matrix product, which finds the pairs that matter sooner than a tree would.
"""

import numpy as np

from .device import BLOCK, Array, Device, Gpu, HostArray
from .packed import Meshes, ceil_div
from .rays import crossings

_TINY = 1e-300
_POINTS_AT_ONCE = 128
_PAIRS_AT_ONCE = 1 << 12  # So that each step's arrays stay in a core's cache.
_FEWEST_IN_SLAB = 64
_ROUNDING = 1e-5  # Of single precision's products, as a share of the squared extent.
_OFF_LATTICE = (1.414e-12, 2.718e-12, 0)  # Of the extent, so that no ray meets an edge of a grid.


def signed_distances(device: Device, meshes: Meshes, points: HostArray, poses: Array) -> Array:
    """(meshes, points): positive where a point lies inside a mesh.

    `poses` is (meshes, 4, 3): a rotation's rows and then a shift, which take the (points, 3) to
    each mesh. No mesh may be empty.
    """
    if isinstance(device, Gpu):
        distances = device.xp.empty((len(meshes), len(points)))
        grid = len(meshes), ceil_div(len(points), BLOCK)
        surfaces = device.put(meshes.layout(BLOCK)[0]), meshes.vertices, meshes.faces
        places = device.put(poses), device.put(points), len(points)
        device.launch("nearest", "signed_distances", grid, *surfaces, *places, distances)
        return distances
    distances = np.empty((len(meshes), len(points)))
    axes = np.argsort(-np.ptp(points, axis=0))  # The longest becomes x.
    order = np.argsort(points[:, axes[0]])
    ordered = np.ascontiguousarray(points[order].T[axes])
    for shape, pose in enumerate(poses):
        vertices, faces = meshes.arrays(shape)
        triangles = _Triangles(pose[:3].T[axes] @ (vertices - pose[3]).T, faces, ordered)
        distances[shape, order] = np.where(triangles.enclose(), 1, -1) * triangles.distances()
    return distances


class _Triangles:
    """One surface and the points. Every array has x, y and z on its first axis."""

    def __init__(self, vertices: HostArray, faces: HostArray, points: HostArray) -> None:
        in_order = faces.take(np.argsort(vertices[0].take(faces.T).sum(0)), axis=0)
        self.corners = vertices.take(in_order.T, axis=1)  # (xyz, corner, triangle)
        self.centres, self.points = self.corners.sum(1) / 3, points
        spokes = self.corners - self.centres[:, None]
        self.radii = np.sqrt(_dot(spokes, spokes).max(0))
        self.widest = self.radii.max()
        self.extent = max(abs(self.centres).max(), abs(points).max())
        self.slack = 3 * _ROUNDING * self.extent**2

    def enclose(self) -> HostArray:
        """Whether each point is inside, by a ray along z."""
        point, triangle = self._pairs(np.zeros(self.points.shape[1]), axes=2)
        kept = np.flatnonzero(self.corners[2].max(0)[triangle] >= self.points[2][point])
        point, triangle = point[kept], triangle[kept]
        origins = (self.points + self.extent * np.array(_OFF_LATTICE)[:, None]).take(point, axis=1)
        facing, ahead = crossings(self.corners.take(triangle, axis=2).T, origins.T)
        return np.asarray(np.bincount(point, facing * (ahead > 0), self.points.shape[1]) != 0)

    def distances(self) -> HostArray:
        reach = self._near_centres()
        point, triangle = self._pairs(reach, axes=3)

        # A triangle lies within a disc, which is seldom as near as its ball.
        edges = self.corners[:, 1:] - self.corners[:, :1]
        normals = _cross(edges[:, 0], edges[:, 1])
        normals /= np.sqrt(np.maximum(_dot(normals, normals), _TINY))
        away = self.centres.take(triangle, axis=1) - self.points.take(point, axis=1)
        heights = _dot(away, normals.take(triangle, axis=1)) ** 2
        beyond_rim = np.sqrt(np.maximum(_dot(away, away) - heights, 0)) - self.radii[triangle]
        kept = np.flatnonzero(heights + np.maximum(beyond_rim, 0) ** 2 <= reach[point] ** 2)
        point, triangle = point[kept], triangle[kept]

        squares = np.empty(len(point))
        for start in range(0, len(point), _PAIRS_AT_ONCE):
            some = slice(start, start + _PAIRS_AT_ONCE)
            corners = self.corners.take(triangle[some], axis=2)
            squares[some] = _squared_distances(corners - self.points.take(point[some], 1)[:, None])
        firsts = np.searchsorted(point, np.arange(len(reach)))
        return np.asarray(np.sqrt(np.minimum.reduceat(squares, firsts)))

    def _slabs(self, reach: HostArray) -> list[tuple[slice, slice]]:
        """Some points, and the triangles whose balls come within their reach along x."""
        along, firsts = self.points[0], np.arange(0, len(reach), _POINTS_AT_ONCE)
        lows = np.minimum.reduceat(along - reach, firsts) - self.widest
        highs = np.maximum.reduceat(along + reach, firsts) + self.widest
        starts, stops = np.searchsorted(self.centres[0], [lows, highs]).tolist()
        return [
            (
                slice(first, first + _POINTS_AT_ONCE),
                slice(max(start - _FEWEST_IN_SLAB, 0), stop + _FEWEST_IN_SLAB),
            )
            for first, start, stop in zip(firsts.tolist(), starts, stops)
        ]

    def _near_centres(self) -> HostArray:
        """Each point's distance from a centre that is near: a bound on that from the surface."""
        rows = np.vstack([self.points, np.ones(self.points.shape[1])]).T.astype(np.float32)
        columns = np.vstack([-2 * self.centres, _dot(self.centres, self.centres)]).astype(
            np.float32
        )
        slabs = self._slabs(np.full(len(rows), self.extent / 20))
        least = np.concatenate([(rows[own] @ columns[:, near]).min(1) for own, near in slabs])
        return np.asarray(np.sqrt(least + _dot(self.points, self.points) + self.slack))

    def _pairs(self, reach: HostArray, axes: int) -> tuple[HostArray, HostArray]:
        """Each point, in order, with every triangle whose ball it reaches in the first axes."""
        points, centres = self.points[:axes], self.centres[:axes]
        # The product is the squared distance, less the square of the reach plus the radius.
        rows = [*points, reach, (points**2).sum(0) - reach**2, np.ones(len(reach))]
        columns = [*-2 * centres, -2 * self.radii, np.ones(len(self.radii))]
        columns.append((centres**2).sum(0) - self.radii**2 - self.slack)
        left, right = np.array(rows, np.float32).T, np.array(columns, np.float32)
        found = []
        for own, near in self._slabs(reach):
            meets = left[own] @ right[:, near] <= 0
            point, triangle = np.divmod(np.flatnonzero(meets), meets.shape[1])
            found.append((point + own.start, triangle + near.start))
        point, triangle = map(np.concatenate, zip(*found))
        return point, triangle


def _squared_distances(corners: HostArray) -> HostArray:
    """Of (xyz, corner, triangle), from the origin."""
    edges = corners[:, [1, 2, 0]] - corners
    normals = _cross(edges[:, 0], edges[:, 1])
    to_plane = _dot(normals, corners[:, 0]) ** 2 / np.maximum(_dot(normals, normals), _TINY)
    within = (_dot(_cross(corners, edges), normals[:, None]) > 0).all(0)
    along = -_dot(corners, edges) / np.maximum(_dot(edges, edges), _TINY)
    feet = corners + along.clip(0, 1) * edges
    squares: HostArray = np.where(within, to_plane, _dot(feet, feet).min(0))
    return squares


def _dot(a: HostArray, b: HostArray) -> HostArray:
    return np.asarray(np.einsum("x...,x...->...", a, b))


def _cross(a: HostArray, b: HostArray) -> HostArray:
    return np.stack([a[j] * b[k] - a[k] * b[j] for j, k in ((1, 2), (2, 0), (0, 1))])
