"""The exact check that a mesh bounds a solid, with the cause when it does not."""

import numpy as np

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.kernels.screen import expected_winding
from zernike_gpu.kernels.topology import merge_vertices

from .parts import capped, edges_of, find_bodies

_WIDEST_HOLES = 0.35
"""As a share of a mesh's area. A box without its lid has 0.2, a bowl 0.5 and a flat sheet 1."""


def check_solid(vertices: HostArray, faces: HostArray) -> None:
    """Raise ShapeError unless the faces are readable, closed and consistently wound."""
    if problem := solid_problem(*merged(vertices, faces)):
        raise ShapeError(problem)


def solid_problem(vertices: HostArray, faces: HostArray) -> str | None:
    """Why a merged mesh bounds no solid, if it does not."""
    edges, edge, direction = edges_of(faces)
    balance = np.bincount(edge, direction)
    if rim := np.count_nonzero(balance % 2):
        if _is_sheet(vertices, faces):
            return (
                "the mesh is open, so it has no volume: it is a sheet, such as a midthickness "
                "surface or a patch of cortex; give the structure's label map or its closed surface"
            )
        x, y, z = vertices[edges[(balance % 2).argmax(), 0]]
        return (
            f"the mesh is open, so it has no volume: {rim} edges border a hole, one at "
            f"({x:.6g}, {y:.6g}, {z:.6g}); close the holes (extract does so with --close-holes)"
        )
    if unmatched := np.count_nonzero(balance):
        return (
            f"the mesh is inconsistently wound: faces disagree across {unmatched} edges; "
            "turn them all outward, as zernike_gpu.repair does"
        )
    volume, surroundings = find_bodies(vertices, faces, (edge, direction))
    outward = np.sign(volume[abs(volume).argmax()])
    expected = expected_winding(volume, outward)
    if wrong := np.count_nonzero((surroundings != expected) & (volume != 0)):
        return (
            f"the mesh is inconsistently wound or overlaps itself, in {wrong} of its "
            f"{len(volume)} bodies; wind separate bodies alike, and cavities the other way"
        )
    return None


def _is_sheet(vertices: HostArray, faces: HostArray) -> bool:
    """Whether so much is missing that to close it would be to invent a solid."""
    points, closed = capped(vertices, faces)
    a, b, c = points[closed].transpose(1, 0, 2)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return bool(areas[len(faces) :].sum() > _WIDEST_HOLES * areas[: len(faces)].sum())


def merged(vertices: HostArray, faces: HostArray) -> tuple[HostArray, HostArray]:
    """The mesh with equal vertices merged, after checking that every face can be read."""
    if not len(faces):
        raise ShapeError("the mesh is empty: it has no faces")
    if (outside := (faces < 0) | (faces >= len(vertices))).any():
        raise ShapeError(
            f"face {outside.argmax() // 3} has a vertex index out of range; with {len(vertices)} "
            f"vertices, indices run from 0 to {len(vertices) - 1}"
        )
    x, y, z = np.isfinite(vertices.T)
    if (broken := ~(x & y & z)[faces]).any():
        raise ShapeError(f"vertex {faces[broken][0]} is NaN or infinite; repair or remake the mesh")
    original, faces = merge_vertices(vertices, faces)
    return vertices[original], faces
