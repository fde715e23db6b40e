"""Solids given by the triangles that bound them."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import Array, Device
from zernike_gpu.kernels.packed import Meshes
from zernike_gpu.kernels.selection import select_device

from .arrays import as_numbers

_INT32_MAX = 2**31 - 1


class Mesh:
    """A closed triangle surface, wound all outward or all inward.

    Arrays may be NumPy's or CuPy's, and are never changed. Whether the mesh bounds a solid is
    checked when it is measured.

    Args:
        vertices: (V, 3), in mm or any one unit.
        faces: (F, 3) integers, counting vertices from 0.

    >>> Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]],
    ...      [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
    Mesh(4 vertices, 4 faces)
    """

    __slots__ = ("faces", "vertices")

    def __init__(self, vertices: Array, faces: Array) -> None:
        self.vertices: Array = as_numbers(vertices, "vertices")
        faces = as_numbers(faces, "faces")
        if self.vertices.shape[1:] != (3,):
            raise ShapeError(f"vertices must have shape (V, 3), not {self.vertices.shape}")
        if faces.shape[1:] != (3,):
            raise ShapeError(f"faces must be triangles, of shape (F, 3), not {faces.shape}")
        if faces.dtype.kind not in "iu":
            raise ShapeError(f"faces must hold integer vertex indices, not {faces.dtype}")
        if faces.dtype != np.int32:  # An index that is out of range must stay so.
            faces = faces.astype(np.int64, copy=False).clip(-1, _INT32_MAX).astype(np.int32)
        self.faces: Array = faces

    def __repr__(self) -> str:
        return f"Mesh({len(self.vertices)} vertices, {len(self.faces)} faces)"


def pack(device: Device, meshes: Sequence[Mesh]) -> Meshes:
    return Meshes.from_counts(
        device.concatenate([mesh.vertices for mesh in meshes], np.float64).reshape(-1, 3),
        device.concatenate([mesh.faces for mesh in meshes], np.int32).reshape(-1, 3),
        np.array([len(mesh.vertices) for mesh in meshes]),
        np.array([len(mesh.faces) for mesh in meshes]),
    )


class MeshBatch:
    """Many meshes in two arrays: the fastest input, above all when they are on the GPU already.

    Args:
        vertices: (all vertices, 3), with the meshes end to end.
        faces: (all faces, 3). Every mesh's faces count its own vertices from 0.
        vertex_counts: (meshes,): how many rows of `vertices` belong to each.
        face_counts: (meshes,): how many rows of `faces` belong to each.

    >>> vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    >>> faces = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    >>> MeshBatch(vertices + vertices, faces + faces, vertex_counts=[4, 4], face_counts=[4, 4])
    MeshBatch(2 meshes, 8 faces)
    """

    def __init__(
        self, vertices: Array, faces: Array, vertex_counts: Array, face_counts: Array
    ) -> None:
        whole = Mesh(vertices, faces)
        counts = []
        for name, given, rows in (
            ("vertex_counts", vertex_counts, len(whole.vertices)),
            ("face_counts", face_counts, len(whole.faces)),
        ):
            each = np.array(as_numbers(given, name).tolist())
            if each.ndim != 1 or (each < 0).any() or (each % 1).any() or each.sum() != rows:
                raise ShapeError(f"{name} must be a list of row counts that add up to {rows}")
            counts.append(each)
        if len(counts[0]) != len(counts[1]):
            raise ShapeError("vertex_counts and face_counts must each have one entry per mesh")
        vertices = whole.vertices.astype(np.float64, copy=False)
        self.packed = Meshes.from_counts(vertices, whole.faces, *counts)

    @classmethod
    def pack(cls, meshes: Iterable[Mesh], device: str | Device = "auto") -> Self:
        """Copy meshes into one batch on a device.

        Args:
            meshes: One or more.
            device: "auto", "cuda" or "cpu".

        >>> corner = Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]],
        ...               [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
        >>> MeshBatch.pack([corner, corner, corner], "cpu")
        MeshBatch(3 meshes, 12 faces)
        """
        meshes = list(meshes)
        if not meshes:
            raise ShapeError("there are no meshes to pack")
        packed = pack(select_device(device), meshes)
        return cls(packed.vertices, packed.faces, packed.spans[:, 1], packed.face_counts)

    def __len__(self) -> int:
        return len(self.packed)

    def __repr__(self) -> str:
        return f"MeshBatch({len(self)} meshes, {len(self.packed.faces)} faces)"
