"""Repairing the winding, and on request the holes, of meshes as files hold them."""

import numpy as np

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import HostArray, to_host

from .mesh import Mesh
from .parts import capped, cast_rays, connected, edges_of, probe_faces
from .solid import merged, solid_problem


def repair(mesh: Mesh, close_holes: bool = False) -> Mesh:
    """The same surface with equal vertices merged and a consistent winding.

    A mesh that already bounds a solid keeps its winding. Otherwise a point is inside when a ray
    from it crosses the surface an odd number of times, so a body within another is a cavity.

    Args:
        mesh: A surface as a file holds it.
        close_holes: Whether to span each hole with a fan from the mean of its rim.

    Raises:
        ShapeError: The mesh is open, or no winding makes it bound a solid.

    >>> corner_without_a_base = Mesh(np.eye(4)[:, 1:], [[0, 2, 1], [0, 1, 3], [0, 3, 2]])
    >>> repair(corner_without_a_base, close_holes=True)
    Mesh(5 vertices, 6 faces)
    """
    vertices, faces = merged(to_host(mesh.vertices).astype(float), to_host(mesh.faces))
    if not solid_problem(vertices, faces):
        return Mesh(vertices, faces)
    faces = _without_doubles(faces)
    if close_holes:
        vertices, faces = capped(vertices, faces)
    _, edge, direction = edges_of(faces)
    if (np.bincount(edge) % 2).any():
        raise ShapeError(solid_problem(vertices, faces))

    patch, faces = _patches(faces, edge, direction)
    if patch.max() > 0:
        winding, facing = cast_rays(vertices[faces], probe_faces(patch), np.arange(len(faces)))
        # A ray that leaves the solid through its own face crosses an even number of others.
        inward = np.where(winding % 2 == 0, facing, -facing).sum(1) < 0
        faces = np.where(inward[patch, None], faces[:, ::-1], faces)
    if solid_problem(vertices, faces):
        raise ShapeError(
            "no winding makes the mesh bound a solid: it passes through itself or is one-sided; "
            "remake it from its label map"
        )
    return Mesh(vertices, faces)


def _without_doubles(faces: HostArray) -> HostArray:
    """Drop faces that repeat a corner, and pairs on the same corners: neither encloses anything."""
    corners = np.sort(faces, axis=1)
    proper = (corners[:, 1:] != corners[:, :-1]).all(1)
    _, first, counts = np.unique(corners[proper], axis=0, return_index=True, return_counts=True)
    if not (counts % 2).any():
        raise ShapeError("the mesh is flat, or has every face twice: it encloses no volume")
    kept: HostArray = faces[proper][np.sort(first[counts % 2 == 1])]
    return kept


def _patches(
    faces: HostArray, edge: HostArray, direction: HostArray
) -> tuple[HostArray, HostArray]:
    """Group faces across edges that only two share, and wind each group consistently."""
    sides = np.flatnonzero(np.bincount(edge)[edge] == 2)
    one, other = sides[np.argsort(edge[sides], kind="stable")].reshape(-1, 2).T
    # Node f is face f as it is, and node f + count is that face turned over.
    count, clash = len(faces), direction[one] == direction[other]
    a, b = one // 3, other // 3
    suits_a = np.where(clash, b + count, b)
    suits_turned_a = np.where(clash, b, b + count)
    component = connected(2 * count, np.append(a, a + count), np.append(suits_a, suits_turned_a))
    as_is, turned = component.reshape(2, count)
    _, patch = np.unique(np.minimum(as_is, turned), return_inverse=True)
    return patch, np.where((turned < as_is)[:, None], faces[:, ::-1], faces)
