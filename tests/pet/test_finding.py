import json

import numpy as np
import pytest
from nibabel.affines import from_matvec

from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.pet.tracers import tracer_name

from . import heads


def test_spellings_of_tracers():
    for name, spellings in {
        "fdg": ["FDG", "18F-FDG", "[18F]FDG", "F-18 FDG", "2-deoxy-2-[18F]fluoro-D-glucose"],
        "pib": ["[11C]PiB", "11CPIB", "PIB_C11", "Pittsburgh compound B"],
        "av45": ["AV-45", "[18F]AV45"],
        "pbr28": ["[11C]PBR28"],
    }.items():
        assert set(map(tracer_name, spellings)) == {name}


def test_a_subject_without_a_tracer_gets_empty_cells(tmp_path):
    image = heads.save_pet(tmp_path / "a.nii")
    rows = [{"PET FDG": image, "pet_date": "2020-01-01"}, {"pet_pib": image}, {"pet_pib": "NA"}]
    with pytest.warns(UserWarning, match=r"no \w+ image, so its cells are empty \(2 of 3"):
        table = heads.extract(heads.manifest(tmp_path, *rows))
    assert table.filter(like="qc_alignment").notna().to_dict("list") == {
        "fdg_qc_alignment": [True, False, False],
        "pib_qc_alignment": [False, True, False],
    }


def test_no_pet_at_all_is_a_wrong_call(tmp_path):
    with pytest.raises(SettingsError, match="no scan has a PET image"):
        heads.extract(heads.manifest(tmp_path, {}))


def test_a_broken_image_empties_its_own_cells(tmp_path):
    image = heads.save_pet(tmp_path / "a.nii.gz")
    (tmp_path / "cut.nii.gz").write_bytes(image.read_bytes()[:-6])
    rows = [{"pet_fdg": name} for name in ("gone.nii", "cut.nii.gz", image)]
    with pytest.warns(UserWarning, match="2 scans could not"):
        table = heads.extract(heads.manifest(tmp_path, *rows))
    assert list(table.fdg_hippocampus_suvr.notna()) == [False, False, True]
    assert "cut.nii.gz: it is truncated" in table.attrs["failures"][1]["cause"]


@pytest.fixture
def derivative(tmp_path):
    root = tmp_path / "raw/derivatives/prep"
    heads.save_labels(root / "sub-01/ses-a/anat/sub-01_ses-a_desc-aparcaseg_dseg.nii")
    return root


def test_bids_with_inherited_sidecars_and_a_cache_that_follows_them(tmp_path, derivative):
    folder, frames = tmp_path / "raw/sub-01/ses-a/pet", [heads.pet(), heads.pet(heads.PIB_NEGATIVE)]
    heads.save_pet(folder / "sub-01_ses-a_pet.nii", frames[0], TracerName="[18F]FDG")
    heads.save_pet(folder / "sub-01_ses-a_trc-11CPIB_pet.nii", np.stack(frames, -1), Units="Bq/mL")
    for first in (600, 3000):
        times = {"FrameTimesStart": [0, first], "FrameDuration": [first, 3600 - first]}
        shared = tmp_path / "raw/trc-11CPIB_pet.json"
        shared.write_text(json.dumps(times | {"InjectionStart": -1800}))
        row = heads.extract(derivative, tmp_path / "out.csv").iloc[0]
        mean = first * frames[0] + (3600 - first) * frames[1]
        assert row.pib_hippocampus_suvr == pytest.approx(heads.suvr(mean, [17, 53]), rel=1e-5)
    assert row.fdg_hippocampus_suvr == pytest.approx(heads.suvr(frames[0], [17, 53]), rel=1e-5)


def test_freesurfer_subjects_with_a_raw_folder_elsewhere(tmp_path):
    heads.save_labels(tmp_path / "subjects/sub-01/mri/aparc+aseg.mgz")
    folder = tmp_path / "raw/sub-01/ses-a/pet"
    heads.save_pet(folder / "sub-01_ses-a_trc-FDG_run-1_pet.nii")
    table = heads.extract(tmp_path / "subjects", bids=tmp_path / "raw")
    assert table.fdg_qc_alignment[0] > 0.9
    heads.save_pet(folder / "sub-01_ses-a_trc-FDG_run-2_pet.nii")
    with pytest.raises(SettingsError, match=r"several fdg images .*run-2"):
        heads.extract(tmp_path / "subjects", bids=tmp_path / "raw")


def test_a_derivatives_transform_is_applied_to_the_raw_image_only(tmp_path, derivative):
    moved = from_matvec(np.eye(3), (0, 0, 20)) @ heads.PET_AFFINE
    heads.save_pet(tmp_path / "raw/sub-01/ses-a/pet/sub-01_ses-a_trc-fdg_pet.nii", affine=moved)
    with pytest.raises(FileError, match="out of register"):
        heads.extract(derivative)
    (folder := derivative / "sub-01/ses-a/pet").mkdir()
    (folder / "sub-01_ses-a_trc-fdg_from-petref_to-T1w_mode-image_xfm.txt").write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        "Parameters: 1 0 0 0 1 0 0 0 1 0 0 20\nFixedParameters: 0 0 0\n"
    )
    expected = heads.suvr(heads.pet(), [17, 53])
    assert heads.extract(derivative).fdg_hippocampus_suvr[0] == pytest.approx(expected, rel=1e-5)
    other = heads.pet(heads.PIB_POSITIVE)
    heads.save_pet(folder / "sub-01_ses-a_trc-fdg_space-T1w_desc-preproc_pet.nii", other)
    expected = heads.suvr(other, [17, 53])
    assert heads.extract(derivative).fdg_hippocampus_suvr[0] == pytest.approx(expected, rel=1e-5)
