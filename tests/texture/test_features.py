import doctest

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

import zernike_gpu as zg
from zernike_gpu.features.texture import api

from . import oracles


def synthetic_patches(rng):
    """Noise, smooth fields, few levels, flat areas, a lone pixel, and constants."""
    noise = rng.normal(size=(8, 16, 16))
    smooth = ndimage.gaussian_filter(noise, (0, 2, 2))
    corner = np.zeros((1, 16, 16))
    corner[0, 0, 0] = 1  # One offset never meets it.
    constants = np.multiply.outer([0, -3.3, 1e4], np.ones((16, 16)))
    few = rng.integers(0, 3, (3, 16, 16))
    return np.concatenate(
        [noise[:3], 900 + 80 * smooth[:3], few, smooth[5:] > 0, corner, constants]
    )


def assert_equals_oracles(patches, device, families):
    values = zg.texture_features(patches, device)
    for family in families:
        expected = [oracles.FAMILIES[family](patch) for patch in patches]
        actual = values[:, oracles.columns(family)]
        np.testing.assert_allclose(actual, expected, 0, 1e-9, False, family)


def named(patch, device="cpu"):
    return dict(zip(zg.TEXTURE_FEATURES, zg.texture_features(patch, device)[0]))


@pytest.fixture(scope="module")
def real_patches(real):
    rng, patches = np.random.default_rng(3), []
    norm = np.asarray(nib.load(real / "data/freesurfer/bert/mri/norm.mgz").dataobj)
    crops = [nib.load(path).get_fdata() for path in sorted(real.glob("data/msd/images/*"))[::4]]
    for volume in [norm[70:186, 80:170, 70:170]] * 10 + [crop.swapaxes(1, 2) for crop in crops]:
        row, column, depth = rng.integers(0, np.subtract(volume.shape, (15, 15, 0)))
        patches.append(volume[row : row + 16, column : column + 16, depth])
    return np.array(patches, float)


def test_names():
    sizes = {family: len(oracles.columns(family)) for family in oracles.FAMILIES}
    assert sizes == {"raw": 3, "glcm": 26, "dost": 10, "log": 36, "lbp": 12, "gabor": 32}
    assert len(set(zg.TEXTURE_FEATURES)) == len(zg.TEXTURE_FEATURES) == 119


def test_synthetic_patches_equal_the_oracles(device, rng):
    assert_equals_oracles(synthetic_patches(rng), device, set(oracles.FAMILIES) - {"glcm"})


def test_real_patches_equal_the_oracles(device, real_patches):
    assert_equals_oracles(real_patches, device, set(oracles.FAMILIES) - {"glcm"})


def test_synthetic_patches_equal_mahotas(device, rng):
    pytest.importorskip("mahotas")
    assert_equals_oracles(synthetic_patches(rng), device, ["glcm"])


def test_real_patches_equal_mahotas(device, real_patches):
    pytest.importorskip("mahotas")
    assert_equals_oracles(real_patches, device, ["glcm"])


def test_lbp_ties_in_flat_areas_at_every_level(device):
    patches = np.multiply.outer(np.arange(256), np.ones((16, 16)))
    patches[:, 0, 0], patches[:, -1, -1] = 0, 255
    assert_equals_oracles(patches, device, ["lbp"])


def test_glcm_names_mean_what_they_do_in_scikit_image(rng):
    patch = rng.integers(0, 9, (16, 16))
    values, q = named(patch), oracles.levels(patch).astype(np.uint8)
    matrix = graycomatrix(q, [1], np.radians([0, 45, 90, 135]), symmetric=True, normed=True)
    for name in ("ASM", "contrast", "correlation", "homogeneity"):
        expected = graycoprops(matrix, name)
        assert values[f"glcm_{name.lower()}_mean"] == pytest.approx(expected.mean(), abs=1e-9)
        assert values[f"glcm_{name.lower()}_range"] == pytest.approx(np.ptp(expected), abs=1e-9)


def test_a_constant_patch_is_exact(device):
    ones = ["glcm_asm_mean", "glcm_correlation_mean", "glcm_homogeneity_mean", "lbp_10"]
    ones += [f"log_s{sigma}_uniformity" for sigma in range(1, 7)]
    values = named(np.full((16, 16), 0.1), device)
    assert {k: v for k, v in values.items() if v} == dict.fromkeys(ones, 1) | {"raw_mean": 0.1}
    assert not np.signbit([*values.values()]).any()


def test_quarter_turns_change_nothing_but_lbp_and_gabor(device, rng):
    rows, columns = np.indices((16, 16))
    patches = [rng.normal(size=(16, 16)), rows, rows % 2, (rows < 8) ^ (columns < 8)]
    turned = [np.rot90(patch, turns) for turns in range(4) for patch in patches]
    values = zg.texture_features(turned, device).reshape(4, len(patches), -1)
    same = [i for family in ("raw", "glcm", "dost", "log") for i in oracles.columns(family)]
    assert np.ptp(values[..., same], axis=0).max() < 1e-9
    assert np.ptp(values[:, 0, oracles.columns("gabor")], axis=0).max() > 0.1


def test_gabor_names_give_the_direction_and_frequency_of_stripes():
    rows, columns = np.indices((16, 16))
    for angle in (0, 45, 90, 135):
        along = columns * np.cos(np.radians(angle)) + rows * np.sin(np.radians(angle))
        values = named(np.cos(2 * np.pi * 0.25 * along))
        fine = {k: v for k, v in values.items() if k.startswith("gabor_s3_f0.25") and "mean" in k}
        assert max(fine, key=fine.get) == f"gabor_s3_f0.25_t{angle}_mean"


def test_only_raw_features_depend_on_the_intensity_scale(rng):
    patches = rng.integers(0, 200, (5, 16, 16))
    plain, scaled = (zg.texture_features(x, "cpu") for x in (patches, 8 * patches - 100))
    np.testing.assert_array_equal(plain[:, 3:], scaled[:, 3:])
    np.testing.assert_allclose(8 * plain[:, :3] - [100, 0, 0], scaled[:, :3], 1e-14)


def test_a_patch_gives_the_same_bits_in_any_batch(device, rng, monkeypatch):
    monkeypatch.setattr(api, "_GPU_CHUNK", 32)
    patches = rng.normal(size=(75, 16, 16))
    values = zg.texture_features(patches, device)
    np.testing.assert_array_equal(values, zg.texture_features(patches, device))
    np.testing.assert_array_equal(values[:6:-1], zg.texture_features(patches[:6:-1], device))
    np.testing.assert_array_equal(values[40:41], zg.texture_features(patches[40], device))
    np.testing.assert_allclose(values, zg.texture_features(patches, "cpu"), 0, 1e-9, False)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "f2", "f4", np.longdouble])
def test_any_real_type(dtype, rng):
    patches = rng.integers(-128, 128, (2, 16, 16)).clip(0 if dtype == "?" else -128).astype(dtype)
    expected = zg.texture_features(patches.astype(float), "cpu")
    np.testing.assert_array_equal(zg.texture_features(patches, "cpu"), expected)


def test_no_patches(device):
    assert zg.texture_features(np.empty((0, 16, 16)), device).shape == (0, 119)


def test_cupy_arrays(cupy, rng):
    patches = rng.normal(size=(2500, 16, 16)).astype(np.float32)
    on_gpu = cupy.asarray(patches)
    values = zg.texture_features(on_gpu, "cuda")
    assert isinstance(values, np.ndarray)
    np.testing.assert_array_equal(values, zg.texture_features(patches, "cuda"))
    np.testing.assert_allclose(values, zg.texture_features(on_gpu, "cpu"), 0, 1e-9, False)
    on_gpu[7, 1, 1] = np.nan
    with pytest.raises(zg.ShapeError, match="patch 7 holds NaN"):
        zg.texture_features(on_gpu, "cuda")


@pytest.mark.parametrize(
    ("patches", "cause"),
    [
        (np.zeros((16, 16, 3)), r"shape \(16, 16, 3\); give"),
        (np.zeros((2, 3, 16, 16)), "shape"),
        (np.zeros(256), "shape"),
        (np.zeros((16, 16), complex), "real numbers"),
        *(
            (np.multiply.outer([1, bad], np.ones((16, 16))), "patch 1 holds")
            for bad in (np.nan, -np.inf, 1e200)
        ),
    ],
)
def test_bad_patches_are_refused(patches, cause):
    with pytest.raises(zg.ShapeError, match=cause):
        zg.texture_features(patches, "cpu")


def test_the_example_in_the_docstring():
    failed, tried = doctest.testmod(api)
    assert tried > failed == 0
