"""A template from some shapes: pose them, average their solids, and take the mean's surface.

This runs on the CPU alone, so that a cohort has the same template on every machine's device.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.stats import median_abs_deviation
from skimage.measure import marching_cubes

from zernike_gpu.core.template import PATCHES, Template, vertex_normals
from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import CPU, HostArray
from zernike_gpu.kernels.measure import determinants, measure
from zernike_gpu.shapes.grid import Grid
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh, pack
from zernike_gpu.shapes.parts import connected

from .distances import most_residual
from .posing import Planes, fit_poses, principal_axes
from .solids import solids_of

MOST_SHAPES = 200
VERTICES = 2000
"""About so many, whatever the size. On a hippocampus they are 1 mm apart."""
_FIRST_ROUND = 32  # Shapes, whose mean takes the place of the one that the others first fit to.
_VERTICES_PER_SQUARE = 1.2  # On the mean surface, for each voxel's face's worth of a shape's area.
_BLUR = 0.8  # In voxels.
_LLOYD_STEPS = 10
# Mirroring left 100 real hippocampi with 1.1 of their residual or more, or 0.87 or less if they
# were of the other side.
_HIGHEST_MIRROR_LIMIT = 0.9
_SPREADS, _LEAST_SPREAD = 3.5, 0.12


class _Solid(NamedTuple):
    vertices: HostArray  # from its centroid
    faces: HostArray
    samples: HostArray  # (3, samples)
    volume: float


class _Posed(NamedTuple):
    solid: _Solid
    rotation: HostArray
    shift: HostArray  # (3, 1)


class _Fits(NamedTuple):
    posed: list[_Posed]  # those that fit
    mirrored: list[_Solid]
    usual_residual: float
    mirror_limit: float


def build_template(shapes: Sequence[Mask | Mesh], are_oriented: Sequence[bool]) -> Template:
    """Shapes that are faulty, mirrored or unlike the rest take no part."""
    problems: dict[int, str] = {}
    solids, upright = {}, {}
    for one in solids_of(shapes, CPU, problems):  # A CPU takes one shape at a time.
        (position,), (vertices, faces) = one.positions, one.meshes.arrays(0)
        solids[position] = _Solid(vertices - one.centres, faces, one.samples[0], one.volumes[0])
        upright[position] = are_oriented[position]
    if not solids:
        raise ShapeError(f"no shape can make a template: {problems[min(problems)]}")
    cohort, is_oriented = [solids[position] for position in sorted(solids)], all(upright.values())

    few = cohort[:_FIRST_ROUND]
    surface = _mean_surface([_as_it_lies(_most_typical(few))], is_oriented)
    fits = _fit(surface, few, is_oriented)
    if len(fits.mirrored) > len(fits.posed):
        surface = _mean_surface([_as_it_lies(_most_typical(fits.mirrored))], is_oriented)
        fits = _fit(surface, few, is_oriented)
    fits = _fit(_mean_surface(fits.posed, is_oriented), cohort, is_oriented)
    vertices, faces = _mean_surface(fits.posed, is_oriented)
    return Template(
        vertices=vertices,
        faces=faces,
        patches=_patches(vertices, faces),
        is_oriented=is_oriented,
        usual_residual=fits.usual_residual,
        mirror_limit=fits.mirror_limit,
    )


def _most_typical(solids: list[_Solid]) -> _Solid:
    """By its volume, and its spread along its three axes."""
    sizes = np.log([[each.volume, *np.linalg.eigvalsh(np.cov(each.samples))] for each in solids])
    return solids[int(abs(sizes - np.median(sizes, axis=0)).sum(1).round(6).argmin())]


def _as_it_lies(solid: _Solid) -> _Posed:
    return _Posed(solid, np.eye(3), np.zeros((3, 1)))


def _fit(surface: tuple[HostArray, HostArray], solids: list[_Solid], is_oriented: bool) -> _Fits:
    planes = Planes.of(*surface, CPU)
    posed, (residuals, shares) = [], np.empty((2, len(solids)))
    for index, solid in enumerate(solids):
        poses, share = fit_poses(CPU, planes, solid.samples[None], np.array([is_oriented]))
        posed.append(_Posed(solid, poses.rotation[0], poses.shift[0]))
        residuals[index], shares[index] = poses.residual[0], share[0]
    limit = _mirror_limit(shares)
    is_mirrored = shares < limit
    usual = float(np.median(residuals[~is_mirrored]))
    fits = ~is_mirrored & (residuals <= most_residual(usual, planes))
    return _Fits(list(compress(posed, fits)), list(compress(solids, is_mirrored)), usual, limit)


def _mirror_limit(shares: HostArray) -> float:
    """Well under what chance gives these shapes. A symmetric one fits either way about equally."""
    handedness = abs(np.log(np.maximum(shares, 1e-9)))
    spread = max(median_abs_deviation(handedness, scale="normal"), _LEAST_SPREAD)
    return min(float(np.exp(np.median(handedness) - _SPREADS * spread)), _HIGHEST_MIRROR_LIMIT)


def _frame(posed: list[_Posed], is_oriented: bool) -> HostArray:
    """The rotation into the shapes' mean orientation; or else into their own axes.

    Those run with the longest along y and the shortest along z, each towards its longer tail.
    """
    if is_oriented:
        left, _, right = np.linalg.svd(sum(each.rotation for each in posed))
        left[:, 2] *= np.sign(np.linalg.det(left @ right))
        return np.asarray((left @ right).T)
    points = np.hstack([each.rotation @ each.solid.samples + each.shift for each in posed])
    axes = principal_axes(np, points).T[[1, 2]]
    tails = ((axes @ (points - points.mean(1, keepdims=True))) ** 3).sum(1, keepdims=True)
    x, y = np.where(tails < 0, -axes, axes)
    return np.stack([x, y, np.cross(x, y)])


def _mean_surface(posed: list[_Posed], is_oriented: bool) -> tuple[HostArray, HostArray]:
    """The level of the solids' blurred mean that holds their mean volume."""
    frame = _frame(posed, is_oriented)
    meshes = [
        Mesh((each.solid.vertices @ each.rotation.T + each.shift.T) @ frame.T, each.solid.faces)
        for each in posed
    ]
    volume = np.mean([each.solid.volume for each in posed])
    area = np.median([_area(mesh.vertices, mesh.faces) for mesh in meshes])
    spacing = np.sqrt(_VERTICES_PER_SQUARE * area / VERTICES)
    low = np.floor(np.min([mesh.vertices.min(0) for mesh in meshes], axis=0) / spacing) - 4
    high = np.ceil(np.max([mesh.vertices.max(0) for mesh in meshes], axis=0) / spacing) + 4
    affine = np.diag([spacing, spacing, spacing, 1])
    affine[:3, 3] = spacing * low
    grid = Grid(tuple((high - low + 1).astype(int).tolist()), affine)

    mean = ndimage.gaussian_filter(sum(grid.within(mesh) for mesh in meshes) / len(meshes), _BLUR)
    level = np.quantile(mean, 1 - volume / spacing**3 / mean.size)
    if not 0 < level < mean.max():
        raise ShapeError("the shapes are too thin or too scattered to have a mean surface")
    vertices, faces, *_ = marching_cubes(mean, level, gradient_direction="ascent")
    vertices, faces = _largest_body(spacing * vertices.astype(float), faces)
    return vertices - measure(CPU, pack(CPU, [Mesh(vertices, faces)])).centre, faces


def _area(vertices: HostArray, faces: HostArray) -> float:
    a, b, c = vertices[faces].swapaxes(0, 1)
    return float(np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2)


def _largest_body(vertices: HostArray, faces: HostArray) -> tuple[HostArray, HostArray]:
    body = connected(len(vertices), faces.ravel(), np.roll(faces, 1, axis=1).ravel())[faces[:, 0]]
    volumes = np.bincount(body, determinants(*vertices[faces].transpose(1, 2, 0)))
    used, faces = np.unique(faces[body == volumes.argmax()], return_inverse=True)
    return vertices[used], faces.reshape(-1, 3).astype(np.int32)


def _patches(vertices: HostArray, faces: HostArray) -> HostArray:
    """Compact, and of about equal area. The normals keep the two faces of a thin part apart."""
    if len(vertices) < 4 * PATCHES:
        raise ShapeError("the shapes are too scattered to have a mean surface")
    width = np.sqrt(_area(vertices, faces) / PATCHES)
    points = np.hstack([vertices, width * vertex_normals(vertices, faces)])
    seeds, gaps = [0], np.full(len(points), np.inf)
    while len(seeds) < PATCHES:
        gaps = np.minimum(gaps, ((points - points[seeds[-1]]) ** 2).sum(1))
        seeds.append(int(gaps.argmax()))
    patches = np.asarray(KDTree(points[seeds]).query(points)[1])
    for _ in range(_LLOYD_STEPS):
        middles = np.column_stack(
            [np.bincount(patches, x) / np.bincount(patches) for x in points.T]
        )
        moved = np.asarray(KDTree(middles).query(points)[1])
        if len(np.unique(moved)) == PATCHES:
            patches = moved
    return patches.astype(np.int32)
