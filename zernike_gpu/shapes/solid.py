"""The exact check that a mesh bounds a solid, with the cause when it does not."""

import numpy as np

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.kernels.screen import expected_winding
from zernike_gpu.kernels.topology import merge_vertices

from .parts import edges_of, find_bodies


def check_solid(vertices: HostArray, faces: HostArray) -> None:
    """Raise ShapeError unless the faces are readable, closed and consistently wound."""
    if problem := solid_problem(*merged(vertices, faces)):
        raise ShapeError(problem)


def solid_problem(vertices: HostArray, faces: HostArray) -> str | None:
    """Why a merged mesh bounds no solid, if it does not."""
    edges, edge, direction = edges_of(faces)
    balance = np.bincount(edge, direction)
    if rim := np.count_nonzero(balance % 2):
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


def merged(vertices: HostArray, faces: HostArray) -> tuple[HostArray, HostArray]:
    """The mesh with equal vertices merged, after checking that every face can be read."""
    if not len(faces):
        raise ShapeError("the mesh is empty: it has no faces")
    if (outside := ((faces < 0) | (faces >= len(vertices))).any(1)).any():
        raise ShapeError(
            f"face {outside.argmax()} has a vertex index out of range; with {len(vertices)} "
            f"vertices, indices run from 0 to {len(vertices) - 1}"
        )
    if (broken := ~np.isfinite(abs(vertices).max(1))[faces]).any():
        raise ShapeError(f"vertex {faces[broken][0]} is NaN or infinite; repair or remake the mesh")
    original, faces = merge_vertices(vertices, faces)
    return vertices[original], faces
