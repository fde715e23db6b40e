import numpy as np
import pytest

from zernike_gpu.errors import FileError
from zernike_gpu.features.pet.motion import aligned_total, read_motion

from . import heads

nitransforms = pytest.importorskip("nitransforms")

TIMES = {"FrameTimesStart": [0, 2400, 3000], "FrameDuration": [2400, 600, 600], "InjectionStart": 0}
# From a point of the head in the T1 to the reference image, and from there to each frame.
TO_REFERENCE = heads.rigid((2, -4, -3), (0, 0, 3))
TO_FRAMES = [heads.rigid((9, 0, 0)), heads.rigid((0, 0, 6), (3, 0, 0)), heads.rigid((0, -5, 0))]


def as_petprep_writes(path, matrices):
    nitransforms.io.itk.ITKLinearTransformArray.from_ras(np.stack(matrices)).to_filename(path)


@pytest.fixture
def petprep(tmp_path):
    """The stem of PETPrep's files for a raw image."""
    root = tmp_path / "derivatives/petprep/sub-01"
    heads.save_labels(root / "anat/sub-01_desc-aparcaseg_dseg.nii")
    frames = np.stack([heads.pet(move=move @ TO_REFERENCE) for move in TO_FRAMES], -1)
    heads.save_pet(tmp_path / "sub-01/pet/sub-01_trc-fdg_pet.nii", frames, **TIMES)
    (root / "pet").mkdir()
    stem = root / "pet/sub-01_trc-fdg"
    as_petprep_writes(f"{stem}_from-petref_to-T1w_mode-image_xfm.txt", [TO_REFERENCE])
    as_petprep_writes(f"{stem}_from-orig_to-petref_mode-image_xfm.txt", TO_FRAMES)
    as_petprep_writes(f"{stem}_run-2_from-orig_to-petref_mode-image_xfm.txt", TO_FRAMES[:1])
    return stem


def assert_right(row):
    for name, labels in {"hippocampus": [17, 53], "precuneus": [1025, 2025]}.items():
        assert row[f"fdg_{name}_suvr"] == pytest.approx(heads.suvr(heads.pet(), labels), rel=0.02)


def test_petpreps_motion_transforms_are_applied_to_raw_frames(tmp_path, petprep):
    assert_right(heads.extract(petprep.parents[2], register_pet=False).iloc[0])
    cells = {
        "pet_fdg": "sub-01/pet/sub-01_trc-fdg_pet.nii",
        "pet_fdg_transform": f"{petprep}_from-petref_to-T1w_mode-image_xfm.txt",
    }
    row = heads.measured(tmp_path, cells)
    assert_right(row)
    assert row.fdg_qc_moved_mm == 0


def test_petpreps_own_image_has_had_them_applied(petprep):
    frames = np.stack([heads.pet(move=TO_REFERENCE)] * 3, -1)
    heads.save_pet(petprep.with_name(f"{petprep.name}_desc-preproc_pet.nii"), frames, **TIMES)
    assert_right(heads.extract(petprep.parents[2], register_pet=False).iloc[0])


def test_frames_are_registered_where_no_motion_is_given(tmp_path, petprep):
    assert_right(heads.measured(tmp_path, {"pet_fdg": "sub-01/pet/sub-01_trc-fdg_pet.nii"}))


def test_frames_that_have_not_moved_are_only_added(rng):
    empty = rng.poisson(0.01, heads.PET_SHAPE).astype(np.float32)
    frames = [empty, 0 * empty, heads.pet(noise=1), heads.pet(heads.PIB_NEGATIVE, noise=0.5)]
    expected = sum(frames)
    np.testing.assert_array_equal(aligned_total(iter(frames), heads.PET_AFFINE), expected)


def test_motion_transforms_that_do_not_fit(tmp_path):
    as_petprep_writes(path := tmp_path / "xfm.txt", TO_FRAMES)
    np.testing.assert_allclose(read_motion(path, 3), np.linalg.inv(TO_FRAMES), atol=1e-4)
    with pytest.raises(FileError, match="3 motion transforms, and the image has 4 frames"):
        read_motion(path, 4)
    path.write_text(path.read_text().replace("Parameters: 1 ", "Parameters: "))
    with pytest.raises(FileError, match="12 parameters"):
        read_motion(path, 3)
