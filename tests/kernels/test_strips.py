"""Strips hold every face once, whatever the mesh's connectivity."""

from collections import Counter

import numpy as np
import pytest

from zernike_gpu import synthetic
from zernike_gpu.kernels.strips import strips_of


def faces_in(strips):
    """Each face's number and its corners, by dropping and adding vertices along each strip."""
    for faces, vertices, dropped in zip(*(part.T.tolist() for part in strips)):
        corners = vertices[:3]
        yield faces[0], sorted(corners)
        for face, old, new in zip(faces[1:], dropped, vertices[3:], strict=True):
            corners[corners.index(old)] = new
            yield face, sorted(corners)


@pytest.mark.parametrize("points", [4, 12, 40, 900])
def test_tangled_repeated_degenerate_and_loose_faces(rng, points):
    vertices, faces = rng.normal(size=(points, 3)), rng.integers(0, points, (300, 3))
    found = [face for strips in strips_of(vertices, faces) for face in faces_in(strips)]
    assert sorted(found) == list(enumerate(np.sort(faces).tolist()))


def test_most_faces_of_a_smooth_surface_lie_in_the_longest_strips(rng):
    mesh = synthetic.surface(synthetic.hippocampus(rng))
    counts = Counter()
    for strips in strips_of(mesh.vertices, rng.permutation(mesh.faces)):
        counts[len(strips.faces)] += strips.faces.size
    assert counts[max(counts)] > 0.85 * len(mesh.faces)
