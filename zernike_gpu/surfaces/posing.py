"""Turning and shifting shapes onto a template.

Each step moves a shape's samples towards the template's nearest tangent planes. It also solves for
an even offset, which it does not apply. Without that, even shrinking would pass for a local change.
"""

from dataclasses import dataclass
from functools import cache
from itertools import permutations, product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from zernike_gpu.core.template import vertex_normals
from zernike_gpu.kernels.device import Array, Device, HostArray

_NODE_SPACING, _MARGIN = 1.5, 4  # In the template's vertex spacings, and in nodes.
_KEPT_STARTS = 4  # Of either handedness.
_STEPS_OF_STARTS = 5
_ROUGH_STEPS, _MOST_FINE_STEPS = 3, 24  # Of the best start: with an eighth of the samples, and all.
_SETTLED = 0.0005  # A step that is shorter, as a share of the template's radius, is the last.
_DAMPING = 1e-3  # So that a ball, which fits however it is turned, stays as it is.
_UPRIGHT = 1 + 2 * np.cos(np.radians(50))  # The trace of the most that a head is ever tilted.
_OVERTURNED = 1.5  # A pose that defies the header must fit so many times better.


@dataclass(frozen=True)
class Planes:
    """A template as the fit sees it: its nearest tangent plane, at each node of a grid."""

    table: Array  # (4, nodes): the normal, and its product with a point in the plane
    corner: HostArray
    spacing: float
    sizes: HostArray
    axes: Array  # (3, 3): the template's principal axes, as columns
    radius: float  # the root mean square of its vertices

    @classmethod
    def of(cls, vertices: HostArray, faces: HostArray, device: Device) -> Self:
        edge = np.linalg.norm(vertices[faces[:, 0]] - vertices[faces[:, 1]], axis=1).mean()
        spacing = float(_NODE_SPACING * edge)
        corner = vertices.min(0) - _MARGIN * spacing
        sizes = np.ceil(np.ptp(vertices, axis=0) / spacing).astype(int) + 2 * _MARGIN + 1
        nodes = corner + spacing * np.indices(sizes.tolist()).reshape(3, -1).T
        nearest = KDTree(vertices).query(nodes)[1]
        normals = vertex_normals(vertices, faces)
        table = np.vstack([normals.T, (normals * vertices).sum(1)])[:, nearest]
        return cls(
            table=device.put(table),
            corner=corner,
            spacing=spacing,
            sizes=sizes,
            axes=device.put(principal_axes(np, vertices.T)),
            radius=float(np.sqrt((vertices**2).sum(1).mean())),
        )

    def under(self, xp: Any, points: Array) -> tuple[Array, Array]:
        """For (..., 3, points): the (3, ..., points) normals, and each point's height."""
        node = 0
        for axis, (low, size) in enumerate(zip(self.corner.tolist(), self.sizes.tolist())):
            place = (points[..., axis, :] - low) / self.spacing + 0.5
            node = node * size + place.clip(0, size - 1).astype(np.int64)
        planes = self.table.take(node, axis=1)
        heights = sum(planes[axis] * points[..., axis, :] for axis in range(3)) - planes[3]
        return planes[:3], heights


class Poses(NamedTuple):
    """A shape's point p, from its centroid, lies at `rotation @ p + shift` on the template."""

    rotation: Array  # (..., 3, 3)
    shift: Array  # (..., 3, 1)
    residual: Array  # (...): the standard deviation of its samples' heights


def principal_axes(xp: Any, points: Array) -> Array:
    """Of (..., 3, points), as the columns of a rotation, with the shortest first."""
    centred = points - points.mean(-1, keepdims=True)
    axes = xp.linalg.eigh(centred @ centred.swapaxes(-1, -2))[1]
    return axes * xp.sign(xp.linalg.det(axes))[..., None, None]


@cache
def _turns_of_a_cube() -> HostArray:
    """(2, 24, 3, 3): the rotations, and then their mirror images."""
    turns = np.array(
        [
            np.diag(signs)[list(order)]
            for order in permutations(range(3))
            for signs in product((1.0, -1.0), repeat=3)
        ]
    )
    rotations = turns[np.linalg.det(turns) > 0]
    return np.stack([rotations, -rotations])


def fit_poses(
    device: Device, planes: Planes, samples: Array, are_oriented: Array
) -> tuple[Poses, Array]:
    """The best pose of each of (shapes, 3, samples); and the residual of its mirror image, as a
    share of its own.

    The starts come from the principal axes, so the result does not depend on how a shape lay.
    Where a header gives the anatomy's orientation, that is one more start, and is preferred.
    """
    xp, shapes = device.xp, device.xp.arange(len(samples))
    own_axes = principal_axes(xp, samples).swapaxes(1, 2)[:, None, None]
    turns = planes.axes @ device.constant(_turns_of_a_cube) @ own_axes
    misfit = planes.under(xp, turns @ samples[:, None, None, :, ::64])[1].std(-1)
    kept = xp.argsort(misfit, axis=2)[..., :_KEPT_STARTS, None, None]
    starts = xp.take_along_axis(turns, kept, axis=2).reshape(len(samples), -1, 3, 3)
    as_it_lies = xp.where(are_oriented[:, None, None, None], xp.eye(3), starts[:, :1])
    starts = xp.concatenate([as_it_lies, starts], axis=1)

    poses = Poses(starts, xp.zeros((*starts.shape[:3], 1)), residual=None)
    few = xp.ascontiguousarray(samples[:, None, :, ::32])
    for _ in range(_STEPS_OF_STARTS):
        poses = _step(xp, planes, few, poses)
    proper, mirrored = poses.residual[:, :-_KEPT_STARTS], poses.residual[:, -_KEPT_STARTS:]
    traces = xp.trace(poses.rotation[:, :-_KEPT_STARTS], axis1=2, axis2=3)
    is_overturned = are_oriented[:, None] & (traces < _UPRIGHT)
    best = xp.where(is_overturned, _OVERTURNED * proper, proper).argmin(1)

    poses = Poses(*(each[shapes, best] for each in poses))
    for _ in range(_ROUGH_STEPS):
        poses = _step(xp, planes, samples[..., ::8], poses)
    _settle(xp, planes, samples, poses)
    return poses, mirrored.min(1) / xp.maximum(proper.min(1), 1e-300)


def _settle(xp: Any, planes: Planes, samples: Array, poses: Poses) -> None:
    """Step each pose in place, until it hardly moves."""
    moving = xp.arange(len(samples))
    for _ in range(_MOST_FINE_STEPS):
        before = Poses(*(each[moving] for each in poses))
        after = _step(xp, planes, samples[moving], before)
        for whole, part in zip(poses, after):
            whole[moving] = part
        turned = ((after.rotation - before.rotation) ** 2).sum((1, 2)) / 2
        shifted = ((after.shift - before.shift) ** 2).sum((1, 2)) / planes.radius**2
        moving = moving[turned + shifted > _SETTLED**2]
        if not len(moving):
            break


def _step(xp: Any, planes: Planes, samples: Array, poses: Poses) -> Poses:
    """One of Gauss and Newton's. The residual is that before the step."""
    points = poses.rotation @ samples + poses.shift
    (nx, ny, nz), heights = planes.under(xp, points)
    x, y, z = (points[..., axis, :] / planes.radius for axis in range(3))
    slopes = [y * nz - z * ny, z * nx - x * nz, x * ny - y * nx, nx, ny, nz]
    terms = xp.stack([*slopes, heights], axis=-2)
    terms -= terms.mean(-1, keepdims=True)  # This solves for the offset.
    products = terms @ terms.swapaxes(-1, -2) / terms.shape[-1]
    step = -xp.linalg.solve(products[..., :6, :6] + _DAMPING * xp.eye(6), products[..., :6, 6:])

    # Cayley's map makes an exact rotation of the small one.
    a, b, c = (step[..., axis, 0] / (2 * planes.radius) for axis in range(3))
    zero = xp.zeros_like(a)
    skew = xp.stack([zero, -c, b, c, zero, -a, -b, a, zero], axis=-1).reshape(*a.shape, 3, 3)
    turn = xp.linalg.solve(xp.eye(3) - skew, xp.eye(3) + skew)
    return Poses(
        rotation=turn @ poses.rotation,
        shift=turn @ poses.shift + step[..., 3:, :],
        residual=xp.sqrt(products[..., 6, 6]),
    )
