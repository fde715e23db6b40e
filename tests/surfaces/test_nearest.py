"""Signed distances from points to surfaces, against closed forms and brute force."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from trimesh.triangles import closest_point

from zernike_gpu import Mesh, synthetic
from zernike_gpu.kernels.nearest import signed_distances
from zernike_gpu.shapes.mesh import pack

from ..support import solids

STILL = np.vstack([np.eye(3), np.zeros(3)])
FACES = [[0, 1, 2], [1, 0, 3], [2, 1, 3], [0, 2, 3]]  # Of a tetrahedron that is wound inward.


def distances(device, meshes, points, poses):
    poses = device.put(np.array(poses))
    return device.get(signed_distances(device, pack(device, meshes), points, poses))


def test_a_box_in_any_pose(device, rng):
    points, half = rng.normal(0, 2, (300, 3)), np.array([1, 1.5, 2.5])
    turn, shift = Rotation.random(rng=rng).as_matrix(), np.array([900.0, -3, 40])
    far = solids.box(centre=shift + 0.5)
    found = distances(device, [solids.box(), far], points, [STILL, np.vstack([turn, shift])])
    for own, places in zip(found, (points, points @ turn.T - 0.5)):
        beyond = abs(places) - half
        expected = -np.linalg.norm(beyond.clip(0), axis=1) - beyond.max(1).clip(max=0)
        assert own == pytest.approx(expected, abs=1e-10)


def test_a_small_fold_does_not_turn_the_sign(device):
    """As smoothing can leave them. The nearest faces look the wrong way."""
    ring = [(np.cos(angle), np.sin(angle), 0) for angle in np.arange(3) * 2 * np.pi / 3]
    folded = solids.joined(
        solids.box((9, 9, 9)), Mesh([*ring, (0, 0, 1)] + np.r_[0, 0, 4.4], FACES)
    )
    points = np.array([[0.1, 0, 8.0], [0.1, 0, 3], [0, 0, 0], [4.5, 0, 8]])
    for mesh in (folded, solids.flipped(folded)):
        assert np.sign(distances(device, [mesh], points, [STILL])[0]).tolist() == [-1, 1, 1, -1]


@pytest.mark.parametrize("name", ["blob", "spindle", "tetrahedron"])
def test_size_is_trimeshs_and_sign_is_the_winding_numbers(device, rng, name):
    mesh = {
        "blob": synthetic.surface(solids.blob(rng)),
        "spindle": solids.spindle(257),
        "tetrahedron": solids.tetrahedron(),
    }[name]
    triangles = np.asarray(mesh.vertices, float)[mesh.faces]
    if np.linalg.det(triangles).sum() < 0:
        mesh, triangles = solids.flipped(mesh), triangles[:, ::-1]
    near = rng.choice(triangles.reshape(-1, 3), 270)
    points = near + rng.normal(size=(270, 3)) * rng.choice([0.02, 0.5, 5], (270, 1))
    expected = []
    for point in points:
        feet = closest_point(triangles, np.tile(point, (len(triangles), 1)))
        rays = triangles - point
        a, b, c = (rays / np.linalg.norm(rays, axis=2, keepdims=True)).swapaxes(0, 1)
        cosines = 1 + (a * b + b * c + c * a).sum(1)
        winding = np.arctan2((a * np.cross(b, c)).sum(1), cosines).sum() / (2 * np.pi)
        expected.append(np.linalg.norm(feet - point, axis=1).min() * (2 * round(winding) - 1))
    assert distances(device, [mesh], points, [STILL])[0] == pytest.approx(expected, abs=1e-7)
