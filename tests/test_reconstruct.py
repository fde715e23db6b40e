"""Rebuilding shapes, from Python and from the command line."""

from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pytest
import trimesh
from matplotlib.image import imread

import zernike_gpu as zg
from zernike_gpu.formats.meshes import read_mesh
from zernike_gpu.shapes.grid import Grid

from .support import solids
from .support.studies import LIA, brain, cohort, freesurfer_subject, run, save


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def places(rebuilt):
    return nib.affines.apply_affine(rebuilt.affine, np.stack(np.indices(rebuilt.field.shape), -1))


def signed_volume(mesh):
    return np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6


@pytest.fixture
def aseg(tmp_path):
    return save(tmp_path / "aseg.nii.gz", brain())


def test_both_devices_rebuild_the_same_field(gpu, rng, launches):
    mask = zg.Mask(solids.blob(rng, (6, 5, 4)), LIA)
    theirs, ours = (zg.reconstruct(mask, order=9, device=each) for each in ("cpu", gpu))
    solids.assert_close(ours.field.ravel(), theirs.field.ravel())
    assert "sum_series" in dict(launches)


def test_components_add_up_to_the_whole_and_each_has_its_descriptor(rng):
    mask, points = zg.Mask(solids.blob(rng), LIA), rng.normal(size=(50, 3)) * 4 + [14, -4, 4]
    whole = zg.reconstruct(mask, order=6, device="cpu")
    pairs = [pair for pair in zg.descriptor_indices(6).tolist() if pair != [1, 1]]
    parts = [zg.reconstruct(mask, component=pair, device="cpu") for pair in pairs]
    solids.assert_close(sum(part.at(points) for part in parts), whole.at(points))
    expected = np.delete(zg.descriptors(mask, 6, "cpu"), 1)
    solids.assert_close(np.array([part.descriptor for part in parts]), expected)
    assert sum(part.share for part in parts) == pytest.approx(whole.share)
    assert parts[3].dice is whole.descriptor is None


def test_the_field_moves_with_the_shape(rng):
    shape, points = solids.tetrahedron(), rng.normal(size=(40, 3)) / 2 + 0.7
    motion = solids.affine(-3 * solids.rotation(rng), (100, -50, 7))
    moved = zg.Mesh(nib.affines.apply_affine(motion, shape.vertices), shape.faces)
    here, there = (zg.reconstruct(each, order=12, device="cpu") for each in (shape, moved))
    solids.assert_close(there.at(nib.affines.apply_affine(motion, points)), here.at(points))


def test_dice_and_share_rise_with_the_order_up_to_60(rng):
    mask = zg.Mask(solids.blob(rng, (9, 8, 7)), LIA)
    steps = [zg.reconstruct(mask, order=order, device="cpu") for order in (4, 10, 20, 60)]
    assert (np.diff([(step.dice, step.share) for step in steps], axis=0) > 0).all()
    assert steps[-1].dice > 0.99
    assert 0.9 < steps[-1].share < 1
    assert -0.5 < steps[-1].field.min() < steps[-1].field.max() < 1.6  # Ringing, and no more.


def test_a_speck_beyond_the_ball_counts_against_dice():
    inside = np.zeros((60, 6, 6), bool)
    inside[:6] = inside[59, 0, 0] = True
    assert zg.reconstruct(zg.Mask(inside), device="cpu").dice == pytest.approx(432 / 433)


def test_a_meshs_voxels_are_those_inside_it(rng):
    """Faces of a regular box meet the rays at their diagonals, and it has a cavity."""
    hollow = solids.joined(solids.box((9, 9, 5)), solids.flipped(solids.box((3, 3, 1))))
    grid = Grid.around(np.zeros(3), 8, np.eye(4))
    x, y, z = abs(np.concatenate(list(grid.slabs()))).transpose(3, 0, 1, 2)
    expected = (x < 4.5) & (y < 4.5) & (z < 2.5) & ~((x < 1.5) & (y < 1.5) & (z < 0.5))
    for mesh in (hollow, solids.flipped(hollow)):
        assert (grid.within(mesh) == expected).all()

    corner = solids.tetrahedron()
    rebuilt = zg.reconstruct(corner, order=0, device="cpu")
    edges = corner.vertices[1:] - corner.vertices[0]
    shares = (places(rebuilt) - corner.vertices[0]) @ np.linalg.inv(edges)
    assert (rebuilt.original == ((shares > 0).all(-1) & (shares.sum(-1) < 1))).all()


@pytest.mark.parametrize("name", ["labels.nii.gz", "labels.mgz"])
def test_an_image_overlays_its_label_map(tmp_path, rng, name):
    affine = solids.affine(solids.rotation(rng) * [0.8, -1, 1.5], (30, -20, 5))
    source = nib.load(save(tmp_path / name, brain(), affine))
    output = tmp_path / "new/rebuilt.nii.gz"
    rebuilt = zg.reconstruct(tmp_path / name, output, region="x=53", device="cpu")
    image = nib.load(output)
    assert image.shape == source.shape
    assert np.allclose([image.get_sform(), image.get_qform()], source.affine, atol=1e-4)
    assert 0.85 < dice(image.get_fdata() == 1, brain() == 53) == pytest.approx(rebuilt.dice)

    part = zg.reconstruct(tmp_path / name, output, region="x=53", component=(5, 3), device="cpu")
    centres = nib.affines.apply_affine(source.affine, np.stack(np.indices(source.shape), -1))
    solids.assert_close(nib.load(output).get_fdata().ravel(), part.at(centres).ravel(), 1e-6)


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".gii", ".stl", ".off"])
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_mesh_is_closed_outward_and_in_place(tmp_path, suffix, mirror):
    x, y, z = np.mgrid[-9:10, -7:8, -5:6]
    affine = solids.affine(np.diag([mirror, 1, 2]), (40, 0, -9))
    mask = zg.Mask((x / 8) ** 2 + (y / 6) ** 2 + (z / 4) ** 2 < 1, affine)
    zg.reconstruct(mask, tmp_path / f"a{suffix}", device="cpu")
    mesh = read_mesh(tmp_path / f"a{suffix}")
    assert signed_volume(mesh) == pytest.approx(2 * mask.array.sum(), rel=0.05)
    centre = zg.zernike_moments(mesh, 0, "cpu").centre
    assert centre == pytest.approx(affine[:3] @ [9, 7, 5, 1], abs=0.01)


def test_lobes_carry_their_sign(tmp_path):
    paths = [tmp_path / f"lobes{suffix}" for suffix in (".ply", ".obj", ".gii")]
    part = zg.reconstruct(solids.tetrahedron(), paths, component=(5, 3), device="cpu")
    points, _, signs = (array.data for array in nib.load(paths[2]).darrays)
    within = np.linalg.norm(points - part.series.centre, axis=1) < 0.95 * part.series.radius
    assert set(signs[within]) == {1, -1}
    assert part.at(points[within]) == pytest.approx(1.5 * part.descriptor * signs[within], rel=0.02)
    for path in paths[:2]:
        red, _, blue, _ = trimesh.load_mesh(path, process=False).visual.vertex_colors.T
        assert ((red > blue) == (signs > 0)).all()


def test_pictures_show_both_signs_and_the_outline(tmp_path, rng):
    mask, paths = zg.Mask(solids.blob(rng)), [tmp_path / "a.png", tmp_path / "a.svg"]
    zg.reconstruct(mask, paths[0], component=(7, 3), device="cpu")
    red, _, blue, _ = imread(paths[0])[100:400, 110:400].T  # Within the first panel.
    assert min((red > blue + 0.3).sum(), (blue > red + 0.3).sum(), (red + blue == 0).sum()) > 200
    rebuilt = zg.reconstruct(mask, paths[1], device="cpu")
    assert ElementTree.parse(paths[1]).getroot().tag.endswith("svg")
    assert f"Dice {rebuilt.dice:.3f}" in paths[1].read_text()


def test_the_command_prints_the_dice_of_the_file_that_it_writes(tmp_path):
    subject, output = freesurfer_subject(tmp_path / "bert"), tmp_path / "a.nii"
    options = ["--region", "right_hippocampus", "--order", "15", "--scale", "9mm", "-o", output]
    status, messages = run("reconstruct", subject, *options, "--device", "cpu")
    overlap = dice(nib.load(output).get_fdata() == 1, brain() == 53)
    assert (status, overlap > 0.8) == (0, True)
    assert f"Dice {overlap:.4f} at order 15" in messages


@pytest.mark.parametrize("component", ["23,9", "hippocampus_zernike_23_9"])
def test_the_command_prints_a_components_descriptor(tmp_path, component):
    path = save(tmp_path / "p.nii", np.float32(0.2 + 0.6 * (brain() == 17)))
    status, messages = run("reconstruct", path, "--threshold", "0.5", "--component", component)
    values = zg.descriptors(zg.Mask(brain() == 17, LIA), 23, "cpu")
    expected = values[zg.descriptor_indices(23).tolist().index([23, 9])]
    assert status == 0
    assert f"descriptor (23, 9) is {expected:.6g}" in messages


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"region": None}, zg.SettingsError, "2 regions .* --region left_hippocampus"),
        ({"region": "left_hipocampus"}, zg.SettingsError, "nearest names are left_hippocampus"),
        ({"region": "x=99"}, zg.SettingsError, "region is empty.*17"),
        ({"order": 61}, zg.SettingsError, "from 0 to 60"),
        ({"component": (19, 8)}, zg.SettingsError, "n - l even"),
        ({"component": (3, 5)}, zg.SettingsError, "n - l even"),
        ({"component": "19"}, zg.SettingsError, "such as 19,9"),
        ({"component": (1, 1)}, zg.ShapeError, "contributes nothing"),
        ({"component": (0, 0)}, zg.ShapeError, "too even to have lobes"),
        ({"order": 0}, zg.ShapeError, "use a higher order"),
        ({"scale": 2}, zg.ShapeError, "aseg.nii.gz: region label_17: the solid reaches"),
        ({"scale": 1e4, "order": 0}, zg.ShapeError, "over the limit"),
        ({"output": "a.csv"}, zg.SettingsError, "end the name with"),
        ({"output": "a.stl", "component": (2, 2)}, zg.SettingsError, "a component cannot"),
        ({"output": "aseg.nii.gz/a.nii"}, zg.SettingsError, "cannot be a file"),
    ],
)
def test_a_wrong_call_writes_nothing(aseg, monkeypatch, options, error, message):
    monkeypatch.chdir(aseg.parent)
    usual = {"output": ["a.nii", "a.ply"], "region": "17", "device": "cpu"}
    with pytest.raises(error, match=message):
        zg.reconstruct(aseg, **usual | options)
    assert list(aseg.parent.iterdir()) == [aseg]


def test_it_never_writes_over_its_input(aseg):
    before, link = aseg.read_bytes(), aseg.with_name("link.nii.gz")
    link.symlink_to(aseg)
    for source, output in ((aseg, aseg), (link, aseg), (aseg.parent, aseg)):
        pattern = "aseg*" if source.is_dir() else None
        with pytest.raises(zg.SettingsError, match="is an input"):
            zg.reconstruct(source, output, region="17", segmentation=pattern)
    assert aseg.read_bytes() == before


def test_wrong_sources(tmp_path, aseg):
    aseg.write_bytes(aseg.read_bytes()[:150])
    for source, options, error, message in (
        (aseg, {}, zg.FileError, "truncated"),
        (cohort(tmp_path / "many", 2), {}, zg.SettingsError, "2 scans"),
        (tmp_path / "none.nii", {}, zg.SettingsError, "No such file"),
        (np.ones((3, 3, 3)), {}, zg.ShapeError, "one Mask, Mesh, image or path"),
        (zg.Mask(brain()), {"region": "17"}, zg.SettingsError, "are for files"),
        (zg.Mask(np.zeros((3, 3, 3))), {}, zg.ShapeError, "^the mask is empty"),
    ):
        with pytest.raises(error, match=message):
            zg.reconstruct(source, **options)


def test_a_mesh_file_gets_an_image_in_its_own_coordinates(tmp_path):
    sides, centre = np.array([4, 6, 10]), (70, -20, 5)
    box = solids.box(sides, centre)
    trimesh.Trimesh(box.vertices, box.faces).export(tmp_path / "a.stl")
    rebuilt = zg.reconstruct(tmp_path / "a.stl", tmp_path / "a.nii", device="cpu")
    image = nib.load(tmp_path / "a.nii")
    centres = nib.affines.apply_affine(image.affine, np.stack(np.indices(image.shape), -1))
    inside = (abs(centres - centre) < sides / 2).all(-1)
    assert 0.9 < dice(image.get_fdata() == 1, inside) == pytest.approx(rebuilt.dice)


@pytest.mark.parametrize(
    ("file", "region", "orders", "least"),
    [
        ("freesurfer/bert", "left_hippocampus", (10, 20, 40, 60), 0.96),
        ("msd/labels/hippocampus_001.nii.gz", "hippocampus=1+2", (10, 20, 30), 0.9),
        ("meshes/T1_first-L_Puta_first.vtk", None, (10, 20), 0.9),
    ],
)
def test_dice_rises_with_the_order_on_real_shapes(real, file, region, orders, least):
    path = real / "data" / file
    dices = [zg.reconstruct(path, region=region, order=order).dice for order in orders]
    assert (np.diff(dices) > 0).all()
    assert dices[-1] > least
