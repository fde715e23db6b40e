"""A scan is refused as a label map, and no label map or probability map is taken for a scan."""

import re

import numpy as np
import pytest
from scipy import ndimage

import zernike_gpu as zg
from zernike_gpu.formats.labels import read_labels
from zernike_gpu.formats.volumes import open_volume

from ..support.studies import extract, save


def synthetic_head():
    """Folded tissues in a ball: 0 outside, and then fluid, grey matter and white matter."""
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(56, 56, 56)), 3)
    tissues = 1 + np.digitize(field / field.std(), [-1.1, 0.2])
    return tissues * (np.linalg.norm(np.indices(field.shape) - 27.5, axis=0) < 26)


TISSUES = synthetic_head()
NOISE = np.random.default_rng(1).normal(size=TISSUES.shape)
T1 = ndimage.gaussian_filter(np.array([0.0, 25, 70, 110])[TISSUES], 0.6) + 6 * NOISE * (TISSUES > 0)
GREY = (TISSUES == 2).astype("f4")
SCANS = {
    "bytes": T1.clip(0).astype("u1"),
    "scanner's integers": (9 * T1).astype("i2"),
    "floats": T1.astype("f4"),
    "from 0 to 1": T1 / T1.max(),
    "standardised": (T1 - T1.mean()) / T1.std(),
}
PROBABILITIES = {
    "smoothed": ndimage.gaussian_filter(GREY, 1),
    "mean of a cohort": ndimage.gaussian_filter(GREY, 3),
    "network's output": 1 / (1 + np.exp(5 - 10 * ndimage.gaussian_filter(GREY, 1) + NOISE)),
    "resampled linearly": ndimage.shift(GREY[::2, ::2, ::2], 0.3, order=1),
    "resampled by splines": ndimage.shift(GREY, 0.4, order=3),
}


def read(path, wanted=None, threshold=None):
    with open_volume(path) as volume:
        return read_labels(volume, wanted, threshold)


@pytest.mark.parametrize("name", SCANS)
def test_a_scan_is_refused_with_a_threshold(tmp_path, name):
    with pytest.raises(zg.FileError, match="it is an intensity image"):
        extract(save(tmp_path / "a.nii", SCANS[name]), threshold=0.5)


@pytest.mark.parametrize("name", ["bytes", "scanner's integers", "floats"])
@pytest.mark.parametrize("options", [{}, {"atlas": "freesurfer"}, {"regions": "a=1028"}])
def test_a_scan_is_refused_as_labels(tmp_path, name, options):
    with pytest.raises(zg.FileError, match="it is an intensity image"):
        extract(save(tmp_path / "a.nii", SCANS[name]), **options)


@pytest.mark.parametrize("name", PROBABILITIES)
def test_a_probability_map_passes(tmp_path, name):
    labels = read(save(tmp_path / "a.nii", PROBABILITIES[name]), threshold=0.5)
    assert labels.lengths.sum() == (PROBABILITIES[name] > 0.5).sum()


def test_a_probability_map_in_bytes_is_not_read_as_labels(tmp_path):
    voxels = np.rint(255 * PROBABILITIES["network's output"]).astype("u1")
    with pytest.raises(zg.FileError, match="are not labels") as raised:
        read(path := save(tmp_path / "a.nii", voxels), wanted={17, 53})
    advised = float(re.search(r"--threshold (\d+)", str(raised.value))[1])
    assert 120 < advised < 135
    assert read(path, threshold=advised).lengths.sum() == (voxels > advised).sum()


def test_a_parcellation_of_small_parcels_passes(tmp_path, rng):
    parcels = (1 + rng.permutation(16**3)).reshape(16, 16, 16).astype("i2")
    voxels = parcels.repeat(2, 0).repeat(2, 1).repeat(2, 2)
    assert len(read(save(tmp_path / "a.nii", voxels[1:])).seen) == 16**3


@pytest.mark.parametrize(
    "name", ["freesurfer/bert/mri/norm.mgz", "t1/whole_head.nii.gz", "t1/images/1003.nii.gz"]
)
def test_a_real_t1_is_refused(real, name):
    for options in ({"atlas": "freesurfer"}, {"threshold": 0.5}):
        with pytest.raises(zg.FileError, match="it is an intensity image"):
            extract(real / "data" / name, **options)
