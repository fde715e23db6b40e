"""A surface as pixels, with values that vary smoothly across its triangles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from zernike_gpu.core.template import Template
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.kernels.packed import starts

_LIGHT = np.array([-0.3, 0.4, 0.866])
_AMBIENT, _SHEEN = 0.45, 0.08
_SMOOTHINGS = 3


@dataclass(frozen=True)
class View:
    """What each pixel shows. Row 0 is at the bottom, and the surface is in the middle."""

    size: tuple[int, int]  # rows, columns
    pixels: HostArray  # (covered,), as flat indices
    corners: HostArray  # (covered, 3): the vertices of the nearest triangle
    weights: HostArray  # (covered, 3): theirs in the pixel
    normals: HostArray  # (vertices, 3), towards the right, the top and the viewer

    @classmethod
    def of(cls, template: Template, turn: HostArray, pitch: float, size: tuple[int, int]) -> Self:
        """`turn` has rows that point right, up and at the viewer. `pitch` is a pixel's side."""
        points = template.vertices @ turn.T / pitch
        points[:, :2] += (np.array(size[::-1]) - points.max(0)[:2] - points.min(0)[:2]) / 2
        faces = template.faces
        x, y, _ = points[faces].T  # (corner, face)
        faces = faces[(x[1] - x[0]) * (y[2] - y[0]) > (x[2] - x[0]) * (y[1] - y[0])]

        # Try every pixel in the box around each triangle that faces the viewer.
        low = np.ceil(points[faces, :2].min(1)).astype(int)
        spans = np.floor(points[faces, :2].max(1)).astype(int) + 1 - low
        counts = spans.prod(1)
        face = np.arange(len(faces)).repeat(counts)
        place = np.arange(len(face)) - starts(counts)[face]
        column, row = low[face].T + np.divmod(place, spans[face, 1])
        x, y = points[faces, 0][face].T - column, points[faces, 1][face].T - row
        weights = x[[1, 2, 0]] * y[[2, 0, 1]] - y[[1, 2, 0]] * x[[2, 0, 1]]
        hit = np.flatnonzero((weights >= 0).all(0))
        corners, weights = faces[face[hit]], (weights[:, hit] / weights[:, hit].sum(0)).T

        nearest_first = np.argsort(-(points[corners, 2] * weights).sum(1))
        pixels, first = np.unique((row * size[1] + column)[hit][nearest_first], return_index=True)
        shown = nearest_first[first]
        return cls(
            size, pixels, corners[shown], weights[shown], _smoothed_normals(template) @ turn.T
        )

    def spread(self, values: HostArray) -> HostArray:
        """From (vertices, ...) to (covered, ...)."""
        return np.asarray(np.einsum("pk,pk...->p...", self.weights, values[self.corners]))

    def image(self, covered: HostArray, background: float) -> HostArray:
        """From (covered, ...) to (rows, columns, ...)."""
        flat = np.full((np.prod(self.size), *covered.shape[1:]), background, covered.dtype)
        flat[self.pixels] = covered
        return flat.reshape(*self.size, *covered.shape[1:])

    def lit(self, colours: HostArray) -> HostArray:
        """(rows, columns, 3) bytes on white, from (covered, 3) colours between 0 and 1."""
        normals = self.spread(self.normals)
        facing = (normals @ _LIGHT / np.linalg.norm(normals, axis=1)).clip(0)[:, None]
        shaded = colours * (_AMBIENT + (1 - _AMBIENT) * facing) + _SHEEN * facing**20
        return self.image((255 * shaded.clip(0, 0.97)).astype(np.uint8), background=255)


def _smoothed_normals(template: Template) -> HostArray:
    """Marching cubes leaves thin triangles, whose normals would show as ripples."""
    normals, faces = template.normals, template.faces
    for _ in range(_SMOOTHINGS):
        sums = np.zeros(normals.shape)
        np.add.at(sums, faces, normals[faces].sum(1, keepdims=True))
        normals = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return normals
