"""The steps around the networks, the checks, and batches."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

import zernike_gpu as zg
from zernike_gpu.segment import checks, running
from zernike_gpu.segment.hippocampi import Batch, as_t1, find_hippocampi, read_t1
from zernike_gpu.segment.layers import stand_in_weights
from zernike_gpu.segment.weights import weights_in

from ..support.studies import save
from . import stand_in
from .stand_in import LAS, LEFT, RIGHT, head


@pytest.fixture(scope="module")
def Networks():
    from zernike_gpu.segment.networks import Networks

    return Networks


@pytest.fixture
def networks(Networks):
    return Networks(stand_in.thresholding_weights(), "cpu")


def segmented(networks, *images, threads=1):
    """Each (voxels, affine)'s result, or else the cause of its failure."""
    batch = Batch(threads)
    t1s = batch.step(lambda image: as_t1(*image), dict(enumerate(images)))
    found = find_hippocampi(t1s, networks, batch)
    return [found.get(row) or batch.failures[row].cause for row in range(len(images))]


def places(indices, affine):
    return set(map(tuple, apply_affine(affine, indices).round().tolist()))


def dice(first, second):
    return 2 * len(first & second) / (len(first) + len(second))


@pytest.mark.parametrize("axes", ["LAS", "RAS", "PIR", "SLA"])
def test_each_side_is_found_in_place_whatever_the_stored_order(networks, axes):
    turn = ornt_transform(io_orientation(LAS), axcodes2ornt(axes))
    image = nib.Nifti1Image(head() * 0.001 + 7, LAS).as_reoriented(turn)
    (found,) = segmented(networks, (image.get_fdata(), image.affine))
    for indices, truth, volume in zip(
        found.voxels, (LEFT, RIGHT), found.measures.probability_volumes
    ):
        # A shift of half a voxel would leave 0.9.
        assert dice(places(indices, image.affine), places(np.argwhere(truth), LAS)) > 0.99
        assert volume == pytest.approx(8 * truth.sum(), rel=0.1)
    assert found.measures.intracranial_volume == pytest.approx(stand_in.INTRACRANIAL_MM3, rel=0.02)


def test_the_affine_moves_the_boxes(Networks):
    weights = stand_in.thresholding_weights()
    weights["affine"]["convaff6.bias"][[3, 11]] = 10 / 90, 30 / 90  # In mm: to the left, and up.
    moved = np.roll(head(), (5, 15), axis=(0, 2))
    (found,) = segmented(Networks(weights, "cpu"), (moved, LAS))
    assert dice(places(found.voxels[0] - [5, 0, 15], LAS), places(np.argwhere(LEFT), LAS)) > 0.99


def test_a_batch_gives_each_scan_its_own_result_around_those_that_fail(networks):
    small = stand_in.ellipsoid((24, -19, -10), (4, 5, 4))
    images = [
        (head(0), LAS),
        (head(1) * 0, LAS),
        (head(2), LAS @ np.diag([0.5, 0.5, 0.5, 1])),
        (head(3, right=small), LAS),
        (head(4)[::-1], LAS),
    ]
    first, empty, tiny, one_sided, last = segmented(networks, *images, threads=3)
    assert "it is empty" in empty
    assert "no head was found" in tiny
    assert "no right hippocampus was found" in one_sided
    for together, image in ((first, images[0]), (last, images[4])):
        (alone,) = segmented(networks, image)
        assert alone.measures == together.measures
        assert all(map(np.array_equal, alone.voxels, together.voxels))
    assert first.measures != last.measures


def test_a_batch_that_does_not_fit_is_halved(Networks, monkeypatch, rng):
    import torch

    networks, boxes = Networks.stand_in("cpu"), rng.normal(size=(3, 12, 16, 12))
    whole, convolve, room = networks.hippocampi(boxes), torch.nn.functional.conv3d, 1

    def cramped(x, *args, **options):
        if len(x) > room:
            raise torch.OutOfMemoryError
        return convolve(x, *args, **options)

    monkeypatch.setattr(torch.nn.functional, "conv3d", cramped)
    np.testing.assert_allclose(networks.hippocampi(boxes), whole, atol=1e-5)
    assert whole.std(axis=0).mean() > 1e-3
    room = 0
    with pytest.raises(zg.DeviceError, match="no room for one scan"):
        networks.hippocampi(boxes)


@pytest.mark.parametrize(
    ("cores", "free_gib", "plan"), [(16, 78, (4, 4)), (16, 11, (2, 8)), (2, 3, (1, 2))]
)
def test_a_gpu_is_shared_by_as_many_processes_as_fit(monkeypatch, cores, free_gib, plan):
    monkeypatch.setattr(running, "has_driver", lambda: True)
    monkeypatch.setattr(running, "_gpu_memory", lambda: free_gib << 30)
    assert running.plan_for("auto", cores) == ("cuda", *plan, 8)


def test_a_gpu_that_pytorch_cannot_use_is_not_passed_over_silently(monkeypatch):
    monkeypatch.setattr(running, "has_driver", lambda: True)
    monkeypatch.setattr(running, "_gpu_memory", lambda: None)
    with pytest.warns(RuntimeWarning, match="this build of PyTorch sees no GPU"):
        assert running.plan_for("auto", 3) == ("cpu", 3, 1, 1)
    with pytest.raises(zg.DeviceError, match="this build of PyTorch sees no GPU"):
        running.plan_for("cuda", 3)


@pytest.mark.parametrize(
    ("voxels", "affine", "message"),
    [
        (np.zeros((50, 50, 50), "u1"), LAS, "it is empty"),
        (np.full((50, 50, 50), np.nan, "f4"), LAS, "it is empty"),
        (np.int16(stand_in.BRAIN * 2 + LEFT * 15 + RIGHT * 51), LAS, "label map"),
        (head()[:, :, 60:], LAS, "it spans 182 × 218 × 62 mm"),
        (head()[:, :, ::3], LAS @ np.diag([1, 1, 3, 1]), "its voxels are 2 × 2 × 6 mm"),
        (np.stack([head()] * 2, -1), LAS, "it holds 2 volumes"),
        (head(), None, "does not say which way the head lies"),
    ],
)
def test_images_that_are_no_head_are_refused_on_reading(tmp_path, voxels, affine, message):
    with pytest.raises(zg.FileError, match=f"a.nii: .*{message}"):
        read_t1(save(tmp_path / "a.nii", voxels, affine))


def test_nan_around_a_stripped_brain_is_background(tmp_path):
    voxels = np.where(stand_in.BRAIN, head(), np.nan).astype("f4")
    t1 = read_t1(save(tmp_path / "a.nii", voxels, LAS))
    assert (t1.mean, t1.spread) == pytest.approx((head().mean(), head().std()))


@pytest.mark.parametrize(
    "scales", [(1.25, 1, 0.8), (-1, 1, 1), (0.8, 0.8, 0.8)], ids=["stretched", "mirrored", "small"]
)
def test_an_affine_that_is_no_heads_is_refused(scales):
    assert checks.check_head(stand_in.BRAIN, LAS, np.eye(4)) == pytest.approx(
        8 * stand_in.BRAIN.sum()
    )
    with pytest.raises(zg.ShapeError, match="does not fit the template"):
        checks.check_head(stand_in.BRAIN, LAS, np.diag([*scales, 1]))


@pytest.mark.parametrize("planes", [56, 91], ids=["cropped", "with zeros in its place"])
def test_a_brain_that_is_cut_off_is_refused(planes):
    voxels = (head() * (stand_in.POINTS[..., 2] < 40))[:, :, :planes]
    intracranial = stand_in.BRAIN[:, :, :planes]
    section = np.pi * 7.6 * 9.5 * (1 - (38 / 69) ** 2)  # At the last plane, in cm².
    assert checks.cut_area(voxels, intracranial, LAS) == pytest.approx(section, rel=0.02)
    with pytest.raises(zg.ShapeError, match=r"cuts 15\d cm² of the brain"):
        checks.check_whole(voxels, intracranial, LAS)


def test_an_unsure_network_is_not_believed(Networks):
    weights = stand_in.thresholding_weights()
    for part in ("weight", "bias"):
        weights["hippocampus"][f"convout1x.{part}"] /= 5
    (cause,) = segmented(Networks(weights, "cpu"), (head(), LAS))
    assert "unsure of the left hippocampus" in cause


@pytest.fixture(scope="module")
def published(real, Networks):
    return Networks.load(weights_in(real / "data/hippodeep"), "cpu")


def test_the_stand_in_weights_have_the_published_shapes(published):
    for network, arrays in stand_in_weights().items():
        own = published._layers[network]._weights
        shapes = {name: tuple(own[name].shape) for name in own if "num_batches" not in name}
        assert shapes == {name: array.shape for name, array in arrays.items()}


@pytest.mark.parametrize("file", ["whole_head.nii.gz", "images/1122.nii.gz"])
def test_real_scans_have_the_volumes_of_hippodeeps_own_script(real, published, file):
    t1 = read_t1(real / "data/t1" / file)
    (found,) = segmented(published, (t1.voxels, t1.affine))
    icv, *volumes = pd.read_csv(real / "expected/hippodeep.csv", index_col=0).loc[file]
    assert found.measures.probability_volumes == pytest.approx(volumes, rel=0.02)
    assert found.measures.intracranial_volume == pytest.approx(icv, rel=0.01)
    if file.startswith("images"):
        manual = nib.load(real / "data/t1" / file.replace("images", "labels"))
        for indices, label in zip(found.voxels, (48, 47)):
            traced = places(np.argwhere(manual.get_fdata() == label), manual.affine)
            assert dice(places(indices, t1.affine), traced) > 0.75


def test_a_real_scan_is_refused_with_swapped_axes_or_without_its_temporal_lobes(
    real, published, rng
):
    t1 = read_t1(real / "data/t1/whole_head.nii.gz")
    swapped, cropped, noise = segmented(
        published,
        (t1.voxels, t1.affine[[0, 2, 1, 3]]),
        (t1.voxels * (np.arange(93) >= 46), t1.affine),
        (rng.random(t1.voxels.shape), t1.affine),
    )
    assert "does not fit the template" in swapped
    assert "the edge of the image cuts" in cropped
    assert "no head was found" in noise
