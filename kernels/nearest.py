"""Exact signed distances from points to closed surfaces. `nearest.cu` gives the geometry."""

import numpy as np

from .device import BLOCK, Array, Device, Gpu, HostArray
from .packed import Meshes, ceil_div

_SQUARENESS, _TINY = 1e-7, 1e-300  # As in the kernel.
_POINTS_AT_ONCE = 128
_PAIRS_AT_ONCE = 1 << 12  # So that each step's arrays stay in a core's cache.
_FEWEST_IN_SLAB = 64
_FIRST_REACH = 1 / 16  # Of the points' length. It decides only the speed.
_ROUNDING = 1e-5  # Of single precision's products, as a share of the squared extent.


def signed_distances(device: Device, meshes: Meshes, points: HostArray, poses: Array) -> Array:
    """(meshes, points): positive where a point lies inside a mesh that is wound outward.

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
    axis = int(np.ptp(points, axis=0).argmax())
    order = np.argsort(points[:, axis])
    for shape, pose in enumerate(poses):
        vertices, faces = meshes.arrays(shape)
        corners = (pose[:3].T @ (vertices - pose[3]).T).take(faces.T, axis=1)
        distances[shape, order] = _numpy(corners, points[order], axis)
    return distances


def _numpy(corners: HostArray, points: HostArray, axis: int) -> HostArray:
    """`corners` is (xyz, corner, triangle). The points are in order along the axis."""
    point, triangle = _candidates(corners, points, axis)
    squares, depths = np.empty((2, len(point)))
    for start in range(0, len(point), _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        relative = (
            corners.take(triangle[some], axis=2) - points.T.take(point[some], axis=1)[:, None]
        )
        squares[some], depths[some] = _nearness(relative)
    ranks = squares - _SQUARENESS * depths**2
    least = np.minimum.reduceat(ranks, np.searchsorted(point, np.arange(len(points))))
    best = np.flatnonzero(ranks == least[point])
    distances = np.empty(len(points))
    distances[point[best]] = np.copysign(np.sqrt(squares[best]), depths[best])
    return distances


def _candidates(corners: HostArray, points: HostArray, axis: int) -> tuple[HostArray, HostArray]:
    """Each point, in order, with every triangle that may be as near as its nearest centre.

    A slab of points meets a slab of triangles in matrix products, which is quicker than a tree.
    """
    order = np.argsort(corners[axis].sum(0))
    corners = corners.take(order, axis=2)
    centres = corners.mean(1)
    radii = np.sqrt(((corners - centres[:, None]) ** 2).sum(0).max(0))
    normals = _cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.sqrt(np.maximum(_dot(normals, normals), _TINY))
    ones, squares, point_squares = np.ones(len(order)), _dot(centres, centres), (points**2).sum(1)
    slack = _ROUNDING * max(squares.max(), point_squares.max())
    # With a point's row (x, y, z, 1, its square less reach², reach), these give its squared
    # distance from a centre, less (reach + radius)².
    balls = np.vstack([-2 * centres, squares - radii**2, ones, -2 * radii]).astype(np.float32)
    to_centres = np.vstack([-2 * centres, squares]).astype(np.float32)
    rows = np.column_stack([points, np.ones(len(points)), point_squares, 0 * point_squares])
    rows = rows.astype(np.float32)

    def slab(low: float, high: float) -> slice:
        start, stop = np.searchsorted(centres[axis], (low, high))
        return slice(max(start - _FEWEST_IN_SLAB, 0), stop + _FEWEST_IN_SLAB)

    along, widest, found = points[:, axis], radii.max(), []
    first_reach = _FIRST_REACH * (along[-1] - along[0])
    for start in range(0, len(points), _POINTS_AT_ONCE):
        own, places = rows[start : start + _POINTS_AT_ONCE], along[start : start + _POINTS_AT_ONCE]
        near = slab(places[0] - first_reach, places[-1] + first_reach)
        reach_squares = (own[:, :4] @ to_centres[:, near]).min(1) + own[:, 4] + slack
        own[:, 4] -= reach_squares
        own[:, 5] = reach = np.sqrt(reach_squares)
        near = slab((places - reach).min() - widest, (places + reach).max() + widest)
        meets = own @ balls[:, near] <= slack
        point, triangle = np.divmod(np.flatnonzero(meets), meets.shape[1])
        found.append((point + start, triangle + near.start))
    point, triangle = map(np.concatenate, zip(*found))

    # A triangle lies within a disc, which is seldom as near as its ball.
    away = centres.take(triangle, axis=1) - points.T.take(point, axis=1)
    heights = _dot(away, normals.take(triangle, axis=1)) ** 2
    beyond_rim = np.sqrt(np.maximum(_dot(away, away) - heights, 0)) - radii[triangle]
    kept = heights + np.maximum(beyond_rim, 0) ** 2 <= rows[:, 5].take(point) ** 2
    return point[kept], order[triangle[kept]]


def _nearness(corners: HostArray) -> tuple[HostArray, HostArray]:
    """Of (xyz, corner, triangle) from the origin: the squared distance, and the depth."""
    edges = corners[:, [1, 2, 0]] - corners
    normals = _cross(edges[:, 0], edges[:, 1])
    depths = _dot(normals, corners[:, 0]) / np.sqrt(np.maximum(_dot(normals, normals), _TINY))
    within = (_dot(_cross(corners, edges), normals[:, None]) > 0).all(0)
    along = -_dot(corners, edges) / np.maximum(_dot(edges, edges), _TINY)
    feet = corners + along.clip(0, 1) * edges
    return np.where(within, depths**2, _dot(feet, feet).min(0)), depths


def _dot(a: HostArray, b: HostArray) -> HostArray:
    product: HostArray = a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
    return product


def _cross(a: HostArray, b: HostArray) -> HostArray:
    return np.stack(
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    )
