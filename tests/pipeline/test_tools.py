"""The folders of FreeSurfer, FastSurfer, SynthSeg, FIRST and Clinica, and whose scans they hold."""

import numpy as np
import pytest

import zernike_gpu as zg
from zernike_gpu.layouts.folders import find_scans
from zernike_gpu.layouts.images import find_t1
from zernike_gpu.layouts.names import Wanted

from ..support.studies import brain, extract, freesurfer_subject, save
from .test_layouts import failures_of, volume

CROSS, LONG = "freesurfer-cross-sectional", "freesurfer-longitudinal"


def cells(table, *columns):
    return [tuple(row) for row in table[list(columns)].fillna("").to_numpy()]


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_longitudinal_runs_know_their_person_and_are_marked(tmp_path):
    for seed, name in enumerate(["P1", "P1_tp1", "P1_tp1.long.P1", "P1_tp2", "P2"]):
        freesurfer_subject(tmp_path / name, seed)
    write(tmp_path / "P1/base-tps", "P1_tp1\nP1_tp2\n")
    assert cells(extract(tmp_path), "subject", "person", "visit", "source", "stream") == [
        ("P1_tp1", "P1", "tp1", "P1_tp1.long.P1/mri/aseg.mgz", LONG),
        ("P1_tp2", "P1", "tp2", "P1_tp2/mri/aseg.mgz", CROSS),
        ("P2", "P2", "", "P2/mri/aseg.mgz", CROSS),
    ]
    table = extract([tmp_path / "P1", tmp_path / "P1_tp1"])
    assert cells(table, "person", "stream") == [("P1", "freesurfer-base"), ("P1", CROSS)]
    with pytest.raises(zg.SettingsError, match="two inputs have the id 'P1_tp1'"):
        extract(sorted(tmp_path.iterdir()))


def test_the_ids_of_adni_oasis_and_bids_name_their_person(tmp_path):
    names = {
        "002_S_0295_m06": ("002_S_0295", "m06"),
        "OAS2_0001_MR2": ("OAS2_0001", "MR2"),
        "OAS30001_MR_d0129": ("OAS30001", "d0129"),
        "sub-01_T1w": ("sub-01", ""),
        "sub-02_ses-b_T1w": ("sub-02", "ses-b"),
    }
    for name in names:
        freesurfer_subject(tmp_path / name)
    assert cells(extract(tmp_path), "person", "visit") == list(names.values())


@pytest.mark.parametrize(
    ("folder", "visit"), [("sub-01_T1w", "sub-01"), ("sub-01_ses-b_run-1_T1w", "sub-01/ses-b")]
)
def test_a_scan_folder_named_after_its_t1_finds_its_bids_folder(tmp_path, folder, visit):
    write(t1 := tmp_path / visit / "anat" / f"{folder}.nii.gz")
    subjects = freesurfer_subject(tmp_path / "derivatives/freesurfer" / folder).parent
    (scan,) = find_scans([subjects], Wanted())
    assert find_t1(scan, None) == [t1]


@pytest.mark.parametrize("id_column", ["PTID", "participant_id", "eid", "ID"])
def test_a_manifest_names_people_visits_and_streams(tmp_path, id_column):
    freesurfer_subject(tmp_path / "fs/x")
    write(
        tmp_path / "m.csv",
        f"{id_column},RID,VISCODE,segmentation,stream\na,7,bl,fs/x,\na,7,m06,fs/x,7T\nb,8,bl,fs/x,\n",
    )
    assert cells(extract(tmp_path / "m.csv"), "subject", "person", "visit", "source", "stream") == [
        ("a", "7", "bl", "fs/x/mri/aseg.mgz", CROSS),
        ("a", "7", "m06", "fs/x/mri/aseg.mgz", "7T"),
        ("b", "8", "bl", "fs/x/mri/aseg.mgz", CROSS),
    ]


@pytest.mark.parametrize("marker", ["recon-all.error", "IsRunning.lh+rh", "IsRunning.lh"])
def test_a_run_that_did_not_finish_is_a_failure_even_after_it_was_cached(tmp_path, marker):
    for name in "ab":
        write(freesurfer_subject(tmp_path / "fs" / name) / "scripts/recon-all.done")
    assert len(extract(tmp_path / "fs", tmp_path / "t.csv")) == 2
    write(tmp_path / "fs/b/scripts" / marker)
    table, failures = failures_of(tmp_path / "fs", tmp_path / "t.csv")
    assert table.subject.tolist() == ["a"]
    assert marker in failures["b"]
    with pytest.raises(zg.FileError, match="its run"):
        zg.load(tmp_path / "fs/b/mri/aseg.mgz")


def test_fastsurfer_is_marked_and_gives_its_etiv(tmp_path):
    mask = "# Measure Mask, MaskVol, Mask Volume, 1700000.0, mm^3\n"
    etiv = "# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total, {}, mm^3\n"
    for name in ("a", "b", "base", "c", "t1"):
        freesurfer_subject(tmp_path / name, name="aparc.DKTatlas+aseg.deep.mgz")
    write(tmp_path / "a/stats/aseg+DKT.stats", mask + etiv.format(1.1e6))
    write(tmp_path / "b/stats/aseg.stats", mask)
    write(tmp_path / "b/stats/aseg.VINN.stats", etiv.format(1.2e6))
    write(tmp_path / "c/stats/aseg.VINN.stats", mask)
    write(tmp_path / "base/base-tps.fastsurfer", "t1\n")
    freesurfer_subject(tmp_path / "t1", icv=1.3e6)
    assert cells(extract(tmp_path), "person", "icv_mm3", "stream") == [
        ("a", 1.1e6, "fastsurfer-cross-sectional-seg-only"),
        ("b", 1.2e6, "fastsurfer-cross-sectional-seg-only"),
        ("c", "", "fastsurfer-cross-sectional-seg-only"),
        ("base", 1.3e6, "fastsurfer-longitudinal"),
    ]


def test_synthseg_in_scan_folders(tmp_path):
    for seed, (name, table) in enumerate({"a": "stats/synthseg.vol.csv", "b": "v.csv"}.items()):
        freesurfer_subject(tmp_path / name, seed, name="synthseg.mgz")
        write(tmp_path / name / table, f",total intracranial,csf\norig.mgz,{1e6 + seed},5\n")
    write(tmp_path / "b/qc.csv", ",general white matter\norig.mgz,0.8\n")
    for inputs in (tmp_path, sorted(tmp_path.glob("*/mri/synthseg.mgz"))):
        assert cells(extract(inputs), "subject", "icv_mm3", "left_hippocampus_volume_mm3") == [
            ("a", 1e6, volume(0)),
            ("b", 1e6 + 1, volume(1)),
        ]
    assert set(extract(tmp_path).stream) == {"synthseg"}


def test_synthseg_in_one_folder_with_one_table(tmp_path):
    for name in ("s1", "s10", "s2"):
        save(tmp_path / f"{name}_synthseg.nii.gz", brain())
    rows = "subject,total intracranial,csf\ns10,1400000.5,5\ns1.mgz,1500000,5\n"
    write(tmp_path / "volumes.csv", rows)
    assert cells(extract(tmp_path), "icv_mm3") == [(1400000.5,), (1.5e6,), ("",)]
    with pytest.raises(zg.SettingsError, match="is an input"):
        extract(tmp_path, tmp_path / "volumes.csv")
    write(tmp_path / "old.csv", rows.replace("1500000", "1600000"))
    assert "old.csv and volumes.csv" in failures_of(tmp_path)[1]["s1_synthseg"]


@pytest.mark.parametrize("folder", ["", "{}", "{}/first_results"])
def test_firsts_label_maps_among_its_other_files(tmp_path, folder):
    for seed, name in enumerate(["s1", "s2"]):
        prefix = tmp_path / folder.format(name) / name
        save(f"{prefix}_all_fast_firstseg.nii.gz", brain(seed))
        for other in ("", "_all_fast_origsegs", "_to_std_sub", "-L_Hipp_first", "-L_Hipp_corr"):
            write(prefix.with_name(f"{name}{other}.nii.gz"), "not read")
        write(prefix.with_name(f"{name}-L_Hipp_first.vtk"), "not read")
    table = extract(tmp_path)
    assert not table.attrs["failures"]
    assert cells(table, "subject", "stream", "left_hippocampus_volume_mm3") == [
        ("s1", "first", volume(0)),
        ("s2", "first", volume(1)),
    ]


def test_clinicas_caps(tmp_path):
    def add(subject, session, seed, long=None):
        name, t1 = f"{subject}_{session}", tmp_path / "subjects" / subject / session / "t1"
        if long:
            folder = t1 / long / "freesurfer_longitudinal" / f"{name}.long.{subject}_{long}"
        else:
            folder = t1 / "freesurfer_cross_sectional" / name
        freesurfer_subject(folder, seed, icv=1e6 + seed)
        write(folder.parent / "regional_measures" / f"{name}_segmentationVolumes.tsv")

    add("sub-ADNI002S0295", "ses-M000", 0)
    add("sub-ADNI002S0295", "ses-M000", 1, "long-M000M018")
    add("sub-ADNI002S0295", "ses-M036", 2)
    (tmp_path / "subjects/sub-02/ses-M000/t1_linear").mkdir(parents=True)
    for root in (tmp_path, tmp_path / "subjects"):
        table, failures = failures_of(root)
        assert cells(table, "subject", "session", "person", "visit", "stream", "icv_mm3") == [
            ("sub-ADNI002S0295", "ses-M000", "002_S_0295", "ses-M000", LONG, 1e6 + 1),
            ("sub-ADNI002S0295", "ses-M036", "002_S_0295", "ses-M036", CROSS, 1e6 + 2),
        ]
        assert "no FreeSurfer run" in failures["sub-02"]


@pytest.mark.parametrize("space", ["", "space-anat_", "space-T1w_", "space-ACPC_"])
def test_in_bids_the_subjects_own_space_always_wins(tmp_path, space):
    save(tmp_path / f"sub-1/anat/sub-1_{space}desc-aparcaseg_dseg.nii.gz", brain(0))
    for subject in ("sub-1", "sub-2"):
        save(tmp_path / f"{subject}/anat/{subject}_space-MNI305_desc-aseg_dseg.nii.gz", brain(1))
    for pattern in (None, "*aseg*"):
        table = extract(tmp_path, segmentation=pattern)
        assert cells(table, "left_hippocampus_volume_mm3", "stream") == [
            (volume(0), "bids"),
            (volume(1), "bids-space-MNI305"),
        ]


def test_files_of_formats_that_are_not_read_are_listed(tmp_path):
    save(tmp_path / "a.nii.gz", brain(0, [1]))
    for name in ("a.mif", "b.mif.gz", "c+orig.HEAD", "d.byu", "notes.pdf"):
        write(tmp_path / name)
    _, failures = failures_of(tmp_path)
    assert list(failures) == ["b.mif.gz", "c+orig.HEAD", "d.byu"]  # a.mif has been converted.
    assert "MRtrix image" in failures["b.mif.gz"]
    assert "mrconvert" in failures["b.mif.gz"]
    assert not extract(tmp_path, segmentation="*.nii.gz").attrs["failures"]
    (tmp_path / "a.nii.gz").unlink()
    with pytest.raises(zg.FileError, match="MRtrix image"):
        extract(tmp_path)


def test_a_bids_segmentation_that_is_not_read_is_named(tmp_path):
    save(tmp_path / "sub-1/anat/sub-1_desc-aseg_dseg.mgz", brain())
    for subject in ("sub-1", "sub-2"):
        write(tmp_path / f"{subject}/anat/{subject}_desc-aseg_dseg.mif")
    table, failures = failures_of(tmp_path)
    assert table.subject.tolist() == ["sub-1"]
    assert "mrconvert" in failures["sub-2"]


def dusty(labels):
    """Each label at random in one voxel of a hundred, as in a scan's intensities."""
    values = np.random.default_rng(0).integers(0, 100, (40, 40, 40))
    return np.append(labels, np.zeros(100 - len(labels), int))[values].astype(np.int32)


def test_a_named_structure_that_is_dust_is_a_failure(tmp_path):
    save(tmp_path / "a_aseg.nii", brain())
    voxels = dusty([17, 53])
    voxels[:, :20] = 2  # So that this is no intensity image.
    path = save(tmp_path / "b_aseg.nii", voxels)
    for regions in (None, "all", "x=17"):
        table, failures = failures_of(tmp_path, regions=regions)
        assert table.subject.tolist() == ["a_aseg"]
        assert "is scattered dust in" in failures["b_aseg"]
    assert extract(path, regions="17").label_17_volume_mm3[0] == (voxels == 17).sum()


def test_specks_lesions_and_structures_in_many_parts_are_no_dust(tmp_path):
    voxels = np.where(dusty([17]) > 0, 77, 0).astype(np.int32)
    voxels[::8, ::8, ::8] = 17
    voxels[1:7, 1:7, 1:7] = 17
    for corner in np.ndindex(4, 4, 4):
        x, y, z = 9 + 8 * np.array(corner)
        voxels[x : x + 3, y : y + 3, z] = 53
    path = save(tmp_path / "a_aseg.nii", voxels)
    row = extract(path, regions=["hippocampus", "wm_hypointensities"]).iloc[0]
    assert row.left_hippocampus_qc_pieces > 100
    assert row.right_hippocampus_qc_pieces == 64
    assert row.wm_hypointensities_qc_pieces > 300
