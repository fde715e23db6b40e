"""A region's mean surface, from which every scan's distances are measured."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np

from zernike_gpu.kernels.device import HostArray

PATCHES = 128
"""The areas into which a template is divided. Their mean distances are a model's features."""
RESIDUAL = "qc_surface_residual_mm"


def patch_quantity(patch: int) -> str:
    return f"surface_{patch}"


@dataclass(frozen=True, eq=False, repr=False)
class Template:
    """A closed surface, wound outward and centred on its centroid."""

    vertices: HostArray  # (vertices, 3), in the shapes' own unit
    faces: HostArray  # (faces, 3)
    patches: HostArray  # (vertices,): which of the `PATCHES` each is in
    is_oriented: bool  # whether x, y and z point right, forward and up
    usual_residual: float  # the median, among the shapes that it was made from
    mirror_limit: float  # mirroring a shape must cut its residual to under this share, to count

    def __post_init__(self) -> None:
        count = len(self.vertices)
        if self.vertices.shape[1:] != (3,) or not np.isfinite(self.vertices).all():
            raise ValueError("its vertices are not points")
        if self.faces.shape[1:] != (3,) or not np.array_equal(np.unique(self.faces), range(count)):
            raise ValueError("its faces do not join its vertices")
        if len(self.patches) != count or not np.array_equal(
            np.unique(self.patches), range(PATCHES)
        ):
            raise ValueError("its patches do not cover it")

    def __repr__(self) -> str:
        return f"Template({len(self.vertices)} vertices, {self.digest})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> str:
        arrays = self.vertices.astype("<f8"), self.faces.astype("<i4"), self.patches.astype("<i4")
        return blake2b(b"".join(array.tobytes() for array in arrays), digest_size=8).hexdigest()

    @cached_property
    def normals(self) -> HostArray:
        """(vertices, 3), outward."""
        return vertex_normals(self.vertices, self.faces)

    @cached_property
    def areas(self) -> HostArray:
        """(vertices,): a third of each face around it."""
        areas = np.linalg.norm(_area_vectors(self.vertices, self.faces), axis=1)
        return np.bincount(self.faces.ravel(), areas.repeat(3) / 3)

    def patch_means(self, distances: HostArray) -> HostArray:
        """From (..., vertices) to (..., patches), by area."""
        order = np.argsort(self.patches, kind="stable")
        firsts = np.searchsorted(self.patches[order], range(PATCHES))
        # Not by a matrix product, whose last digit would depend on the other rows.
        sums = np.add.reduceat((distances * self.areas).take(order, axis=-1), firsts, axis=-1)
        return np.asarray(sums / np.bincount(self.patches, self.areas))


def _area_vectors(vertices: HostArray, faces: HostArray) -> HostArray:
    a, b, c = vertices[faces].swapaxes(0, 1)
    return np.asarray(np.cross(b - a, c - a) / 2)


def vertex_normals(vertices: HostArray, faces: HostArray) -> HostArray:
    sums = np.zeros(vertices.shape)
    np.add.at(sums, faces, _area_vectors(vertices, faces)[:, None])
    normals: HostArray = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-300)
    return normals
