"""A T1 must lie on its labels, and its voxel size must not pass for a finding."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

import zernike_gpu as zg
from zernike_gpu.features.outlines import misalignment
from zernike_gpu.formats.sidecar import Sidecar, meanings

from ..pet import heads
from ..support import studies
from .test_extraction import (
    LEFT,
    RAS,
    SHARED,
    assert_close,
    causes,
    cut,
    extract,
    features_of,
    head,
    manifest,
    middle,
    texture,
)


def shifted(affine, shift):
    return from_matvec(np.eye(3), shift) @ affine


def noisy_t1():
    t1 = ndimage.gaussian_filter(heads.painted(heads.T1), 0.6)
    return t1 + np.random.default_rng(0).normal(0, 4, t1.shape).astype(np.float32)


@pytest.mark.parametrize("labelled", [(2, 41, 4, 43, 17, 53), (17, 53)])
def test_a_t1_out_of_register_fails_its_texture_alone(tmp_path, labelled):
    t1, labels = noisy_t1(), heads.labels()
    labels = np.where(np.isin(labels, labelled), labels, 0)
    images = [
        (t1, heads.AFFINE),
        (t1, shifted(heads.AFFINE, (0.5, 0.5, 0.5))),
        (t1, shifted(heads.AFFINE, (0, 0, 15))),
        (t1, shifted(heads.AFFINE, (3, 0, -4))),
        (t1[:, ::-1], heads.AFFINE),
        (np.pad(t1, [(0, 0), (70, 0), (0, 0)]), heads.AFFINE),
    ]
    scans = [{"t1": image, "segmentation": (labels, heads.AFFINE)} for image in images]
    table = extract(manifest(tmp_path, *scans), features="volume,texture")
    assert list(table[f"{LEFT}_texture_lbp_0"].notna()) == [True, True, False, False, False, False]
    assert table[f"{LEFT}_volume_mm3"].notna().all()
    assert {failure["family"] for failure in table.attrs["failures"]} == {"texture"}
    for subject, cause in {"s3": "shifted", "s4": "fits them better", "s5": "background"}.items():
        assert cause in causes(table)[subject]


def test_the_check_can_be_turned_off_and_the_cache_follows(tmp_path):
    labels = heads.labels(), heads.AFFINE
    astray = noisy_t1(), shifted(heads.AFFINE, (0, 0, 9))
    listing = manifest(tmp_path, {"t1": astray, "segmentation": labels})
    output = tmp_path / "table.csv"
    status, said = studies.run(
        "extract", listing, "--features", "texture", "--no-check-t1", "-o", output
    )
    assert status == 0, said
    with pytest.raises(zg.FileError, match=r"out of register .* --no-check-t1"):
        extract(listing, output)


def test_the_flat_background_of_a_stripped_t1_is_no_better_fit():
    labels = heads.labels()
    t1 = noisy_t1() * (labels > 0)
    mottled = np.isin(labels, (17, 53))
    t1[mottled] += np.random.default_rng(1).normal(0, 10, mottled.sum())
    for margin in range(20, 50, 3):  # Its middle moves, so the mirrored outline crosses the edge.
        padded = np.pad(t1, [(0, 0), (0, margin), (0, 0)])
        assert misalignment(padded, heads.AFFINE, [zg.Mask(labels == 17, heads.AFFINE)]) is None


def test_a_region_need_not_show_in_the_t1(tmp_path):
    labels = heads.labels()
    labels[24:32, 24:32, 40:48] = 77
    scan = {"t1": (noisy_t1(), heads.AFFINE), "segmentation": (labels, heads.AFFINE)}
    assert np.isfinite(texture(extract(manifest(tmp_path, scan), regions="cube=77"), "cube")).all()


def test_real_pairs_pass_and_their_shifts_and_flips_do_not(real):
    for number, path in enumerate(sorted(real.glob("data/t1/images/*"))):
        t1, labels = nib.load(path), nib.load(path.parents[1] / "labels" / path.name)
        voxels, masks = t1.get_fdata(dtype="f4"), [zg.Mask(labels.get_fdata() > 0, labels.affine)]
        assert misalignment(voxels, t1.affine, masks) is None
        assert misalignment(voxels, shifted(t1.affine, 15 * np.eye(3)[number % 3]), masks)
        assert misalignment(voxels[::-1], t1.affine, masks)


def test_the_voxel_size_is_a_confound_along_the_heads_axes(tmp_path):
    t1, labels = head()
    image = nib.Nifti1Image(t1, RAS @ np.diag([1.2, 1, 0.9, 1]))
    stored = image.as_reoriented([[2, 1], [0, -1], [1, 1]])
    scan = {"t1": (stored.get_fdata(), stored.affine), "segmentation": (labels, image.affine)}
    table = extract(manifest(tmp_path, scan, {}, {"t1": ""}))
    names = ["t1_voxel_x_mm", "t1_voxel_y_mm", "t1_voxel_z_mm"]
    np.testing.assert_array_equal(table[names], [[1.2, 1, 0.9], [1, 1, 1], [np.nan] * 3])
    (group,) = (own for own in table.attrs["sidecar"]["columns"] if names[0] in own["quantities"])
    assert group["role"] == "confound"


def test_blur_is_a_gaussian_in_each_slice_and_reaches_the_cache(tmp_path):
    (t1, labels), listing = head(), manifest(tmp_path, {})
    extract(listing, tmp_path / "table.csv")
    table = extract(listing, tmp_path / "table.csv", texture_blur=1.5)
    blurred = ndimage.gaussian_filter(t1.astype(float), (1.5, 0, 1.5)).astype(np.float32)
    patches = [cut(blurred, middle(LEFT, y)[0], y, middle(LEFT, y)[1]) for y in SHARED]
    assert_close(texture(table, LEFT), features_of(patches, t1[np.isin(labels, (4, 43, 14))]))
    assert table.attrs["sidecar"]["columns"][0]["settings"]["texture"]["blur_mm"] == 1.5


@pytest.mark.parametrize("blur", [-1, 50, float("nan"), "wide"])
def test_a_wrong_blur(tmp_path, blur):
    with pytest.raises(zg.SettingsError, match=r"texture.blur"):
        extract(manifest(tmp_path, {}), texture_blur=blur)


def test_default_settings_are_those_of_format_1(tmp_path):
    settings = {"texture": {"patches": "automatic"}, "regions": [], "threshold": None}
    old = Sidecar(settings=settings | {"split_sides": False, "close_holes": False})
    name = f"{LEFT}_texture_raw_mean"
    groups = extract(manifest(tmp_path, {})).attrs["sidecar"]["columns"]
    (group,) = (own for own in groups if name in own["quantities"])
    assert group["settings"] == meanings([name], old)[name].settings
