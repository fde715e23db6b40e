"""Templates and distances of shapes whose truth is known."""

import numpy as np
import pytest
import trimesh
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

import zernike_gpu as zg
from bench import surfaces
from zernike_gpu import synthetic

from ..support import solids


@pytest.fixture(scope="module")
def masks():
    rng = np.random.default_rng(0)
    return [zg.Mask(synthetic.hippocampus(rng)) for _ in range(8)]


@pytest.fixture(scope="module")
def meshes(masks):
    return [surfaces.smooth_surface(mask) for mask in masks]


@pytest.fixture(scope="module")
def aligned(meshes):
    return zg.align(meshes, device="cpu")


def as_trimesh(template):
    return trimesh.Trimesh(template.vertices, template.faces, process=False)


def rms(differences):
    return np.sqrt((differences**2).mean(-1))


def test_the_template_is_a_centred_solid_of_the_mean_volume(meshes, aligned):
    solid = as_trimesh(aligned.template)
    assert solid.is_watertight
    volumes = [trimesh.Trimesh(mesh.vertices, mesh.faces).volume for mesh in meshes]
    assert solid.volume == pytest.approx(np.mean(volumes), rel=0.02)
    assert solid.center_mass == pytest.approx([0, 0, 0], abs=1e-9)
    assert abs(aligned.distances.mean(0)).mean() < 0.15
    areas = np.bincount(aligned.template.patches, aligned.template.areas)
    assert areas.sum() == pytest.approx(solid.area)
    assert areas.max() < 2 * areas.mean()


def test_an_even_loss_reads_evenly(meshes, aligned):
    assert (abs(surfaces.even_loss(meshes, aligned).mean(0) - 0.3) < 0.05).mean() > 0.9


def test_a_dent_is_where_it_was_made(meshes, aligned):
    template = aligned.template
    for vertex in (100, 900, 1700):
        after = zg.align([surfaces.dented(mesh, template, vertex) for mesh in meshes], template)
        depths = (aligned.distances - after.distances).mean(0)
        assert np.linalg.norm(template.vertices[depths.argmax()] - template.vertices[vertex]) < 3
        assert 0.5 < depths.max() < 1.05


def test_a_meshs_pose_and_winding_do_not_matter(meshes, aligned, rng):
    moved = [surfaces.turned(mesh, rng) for mesh in meshes]
    moved[0] = solids.flipped(moved[0])
    assert rms(zg.align(moved, aligned.template).distances - aligned.distances).max() < 0.05
    anew = zg.align(moved).template
    assert np.ptp(anew.vertices, axis=0) == pytest.approx(
        np.ptp(aligned.template.vertices, axis=0), abs=0.2
    )


def test_a_label_maps_template_lies_in_the_mean_orientation(masks):
    def principal_axis(points):
        return np.linalg.eigh(np.cov(points.T))[1][:, 2]

    def tilted(degrees):
        turns = Rotation.from_euler("x", np.reshape(degrees, (-1, 1)), degrees=True).as_matrix()
        return [zg.Mask(masks[0].array, from_matvec(turn, (9, 70, -5))) for turn in turns]

    upright, leaning = (zg.align(tilted(each)).template for each in ([-20, 0, 20], [5, 25, 45]))
    axis = principal_axis(upright.vertices)
    assert abs(axis @ principal_axis(np.argwhere(masks[0].array))) > np.cos(np.radians(3))
    expected = Rotation.from_euler("x", 25, degrees=True).apply(axis)
    assert abs(expected @ principal_axis(leaning.vertices)) > np.cos(np.radians(2))
    assert upright.is_oriented


def test_the_stored_order_of_a_masks_axes_does_not_matter(masks):
    found = zg.align(masks[:3])
    lia = zg.Mask(
        masks[0].array.transpose(0, 2, 1)[::-1, ::-1],
        solids.affine([[-1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    )
    assert rms(zg.align([lia], found.template).distances[0] - found.distances[0]) < 1e-3


def test_a_round_structure_keeps_the_headers_orientation(rng):
    """Balls with a bump of 1 mm on their right fit nearly as well however they are turned."""
    offsets = np.moveaxis(np.indices((40, 40, 40)), 0, -1) / 2 - 10

    def ball(bump):
        points = (offsets + rng.uniform(-0.5, 0.5, 3)) * rng.normal(1, 0.01, 3)
        reach = 7 + bump * np.exp(-((points - (7, 0, 0)) ** 2).sum(-1) / 18)
        return zg.Mask(np.linalg.norm(points, axis=-1) < reach, np.diag([0.5, 0.5, 0.5, 1]))

    found = zg.align([ball(bump) for bump in (0, 1) * 6])
    assert not found.problems
    gain = found.distances[1::2].mean(0) - found.distances[::2].mean(0)
    assert np.linalg.norm(found.template.vertices[gain.argmax()] - (7, 0, 0)) < 3


def test_a_ring_keeps_its_hole():
    rings = [trimesh.creation.torus(10, minor, major_sections=128) for minor in (2.5, 3, 3.5)]
    found = zg.align([zg.Mesh(ring.vertices, ring.faces) for ring in rings])
    assert as_trimesh(found.template).euler_number == 0
    assert np.diff(found.distances, axis=0) == pytest.approx(0.5, abs=0.06)


def hook(rng):
    """Three arms at right angles, which no turn makes into their mirror image."""
    inside = np.zeros((30, 24, 20), bool)
    inside[2 : rng.integers(24, 28), 2:8, 2:8] = True
    inside[2:8, 2 : rng.integers(18, 21), 2:8] = True
    inside[2:8, 2:8, 2 : rng.integers(13, 15)] = True
    return inside


@pytest.mark.parametrize("kind", [zg.Mask, synthetic.surface])
def test_shapes_that_do_not_fit_have_no_distances_and_a_cause(rng, kind):
    shapes = [kind(hook(rng)[::-1]) for _ in range(2)] + [kind(hook(rng)) for _ in range(6)]
    shapes += [kind(np.ones((16, 16, 16), bool)), zg.Mask(np.zeros((3, 3, 3)))]
    shapes.append(zg.Mesh(solids.box().vertices, solids.box().faces[1:]))
    found = zg.align(shapes)
    causes = {0: "mirrored", 1: "mirrored", 8: "does not fit", 9: "empty", 10: "open"}
    assert list(found.problems) == list(causes)
    assert all(cause in found.problems[row] for row, cause in causes.items())
    assert np.flatnonzero(np.isnan(found.distances).any(1)).tolist() == list(causes)
    assert found.residuals[2:8].max() < 0.6 < found.residuals[8]


def test_a_mesh_in_another_unit_does_not_fit(meshes, aligned):
    scaled = [zg.Mesh(meshes[0].vertices * factor, meshes[0].faces) for factor in (0.001, 0.1, 10)]
    assert list(zg.align(scaled, aligned.template).problems) == [0, 1, 2]


def test_the_gpu_agrees_in_a_mixed_batch(gpu, masks, meshes, aligned):
    shapes = [masks[0], meshes[1], zg.Mask(np.zeros((3, 3, 3))), masks[2], solids.box()]
    on_cpu, on_gpu = (zg.align(shapes, aligned.template, device) for device in ("cpu", gpu))
    np.testing.assert_allclose(on_gpu.distances, on_cpu.distances, atol=1e-6)
    assert on_gpu.problems.keys() == on_cpu.problems.keys() == {2, 4}


def test_distances_do_not_depend_on_how_the_voxels_are_stored(device, masks, aligned):
    voxels, lia = masks[0].array, np.array([[-1, 0, 0], [0, 0, 1], [0, -1, 0.0]])
    stored = [
        masks[0],
        zg.Mask(np.asfortranarray(voxels)),
        zg.Mask(voxels[::-1, :, ::-1].transpose(0, 2, 1).copy(), from_matvec(lia)),
    ]
    expected = zg.align(masks[:1], aligned.template, "cpu").distances.repeat(3, axis=0)
    found = zg.align(stored, aligned.template, device).distances
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("shapes", [[], [zg.Mask(np.zeros((3, 3, 3)))], solids.box()])
def test_nothing_to_align(shapes):
    with pytest.raises(zg.ShapeError):
        zg.align(shapes)


def test_real_right_hippocampi_are_mirror_images_of_left_ones(real):
    files = sorted((real / "data/traced").glob("*.nii.gz"))[:24]
    sides = [zg.load(file, regions=["l=20", "r=21"]) for file in files]
    found = zg.align([each["l"] for each in sides[:18]] + [each["r"] for each in sides[18:]])
    assert list(found.problems) == list(range(18, 24))
    assert all("mirrored" in cause for cause in found.problems.values())
