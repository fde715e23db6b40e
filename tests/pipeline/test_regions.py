"""Choosing regions, and the columns that they give."""

import json

import numpy as np
import pandas as pd
import pytest

import zernike_gpu as zg

from ..support import solids
from ..support.solids import assert_close
from ..support.studies import (
    LIA,
    brain,
    expected,
    extract,
    freesurfer_subject,
    read,
    save,
    shape_of,
)

VOXELS = brain()


def regions_of(table):
    return [name.removesuffix("_volume_mm3") for name in table if name.endswith("_volume_mm3")]


@pytest.fixture
def aseg(tmp_path):
    return save(tmp_path / "s1_aseg.mgz", VOXELS)


def test_an_aseg_gives_both_hippocampi_their_mean_and_volume_features(tmp_path):
    table = extract(freesurfer_subject(tmp_path / "s", icv=1.25e6))
    left, right = VOXELS == 17, VOXELS == 53
    assert regions_of(table) == ["left_hippocampus", "right_hippocampus", "hippocampus"]
    assert table.columns[:7].tolist() == [
        *("subject", "person", "visit", "source", "stream"),
        *(f"left_hippocampus_zernike_{n}_{n}" for n in "01"),
    ]
    assert_close(shape_of(table, "left_hippocampus"), expected(left))
    assert_close(shape_of(table, "hippocampus"), (expected(left) + expected(right)) / 2)
    a, b = left.sum(), right.sum()
    assert a != b
    row = table.iloc[0]
    assert row.hippocampus_volume_mm3 == (a + b) / 2
    assert row.right_hippocampus_icv_share == b / 1.25e6
    assert row.hippocampus_relative_volume == 100 * (a + b) / 1.25e6
    assert row.hippocampus_asymmetry_index == 200 * (b - a) / (a + b)


def test_intracranial_volume_is_never_guessed(aseg):
    table = extract(aseg)
    assert "hippocampus_asymmetry_index" in table
    assert table.filter(regex="icv|relative").empty


def test_quality_columns(tmp_path):
    voxels = np.zeros((20, 20, 20), np.uint8)
    voxels[2:8, 2:8, 2:8] = voxels[12:14, 2:4, 2:4] = voxels[17, 17, 17] = 1
    voxels[10:13, 10:13, 17:] = 2
    table = extract(save(tmp_path / "a.nii", voxels, np.diag([1, 1, 2, 1])), regions=["a=1", "b=2"])
    row = table.iloc[0]
    assert (row.a_volume_mm3, row.a_qc_pieces, row.a_qc_speck_share) == (450, 3, 1 / 225)
    assert (row.a_qc_touches_edge, row.b_qc_touches_edge, row.b_qc_speck_share) == (0, 1, 0)
    ball = zg.zernike_moments(zg.Mask(voxels == 2, np.diag([1, 1, 2, 1])), 0, "cpu")
    assert row.b_qc_radius_mm == pytest.approx(ball.radius, rel=1e-14)


@pytest.mark.parametrize(
    ("regions", "names"),
    [
        ("LEFT-Amygdala", {"left_amygdala": [18]}),
        ("amygdala", {"left_amygdala": [18], "right_amygdala": [54], "amygdala": None}),
        (["x=17+18", "18"], {"x": [17, 18], "label_18": [18]}),
        ("x=hippocampus + 18", {"x": [17, 18, 53]}),
        ("x=17..53", {"x": [17, 18, 53]}),
        ({"x": [17, 54], "y": 53}, {"x": [17, 54], "y": [53]}),
        (["a_L=17", "a_R=53"], {"a_L": [17], "a_R": [53], "a": None}),
        (["a_L=17", "a_R=53", "a=18"], {"a_L": [17], "a_R": [53], "a": [18]}),
        (
            "ALL",
            {"left_hippocampus": [17], "left_amygdala": [18], "right_hippocampus": [53]}
            | {"hippocampus": None, "right_amygdala": [54], "amygdala": None},
        ),
    ],
)
def test_ways_to_name_regions(aseg, regions, names):
    table = extract(aseg, regions=regions)
    assert regions_of(table) == list(names)
    for name, labels in names.items():
        if labels:
            assert_close(shape_of(table, name), expected(np.isin(VOXELS, labels)))


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        *((spec, "not understood") for spec in ["", "=1", "a=", "a=1,2", "a=0", "a=1.5", "a b=1"]),
        ("a=1..999999999", "not understood"),
        (["a=1", "A=2"], "given twice"),
        ("left_amigdala", "no label is named 'left_amigdala'.* left_amygdala"),
        (["hippocampus", "amigdala"], "no label is named 'amigdala'"),
        ("a=99", r"every mask is empty.*17 \(left_hippocampus\), 18"),
    ],
)
def test_wrong_regions_are_refused(aseg, regions, message):
    with pytest.raises(zg.SettingsError, match=message):
        extract(aseg, regions=regions)


def test_unknown_labels_are_listed_until_an_atlas_vouches_for_them(tmp_path):
    path = save(tmp_path / "phaseg.nii", VOXELS)
    with pytest.raises(zg.SettingsError, match=r"17, 18, 53, 54\. .*--atlas freesurfer"):
        extract(path)
    with pytest.raises(zg.SettingsError, match="labels have no names"):
        extract(path, regions="left_amygdala")
    assert regions_of(extract(path, regions="all")) == [f"label_{n}" for n in (17, 18, 53, 54)]
    assert "hippocampus" in regions_of(extract(path, atlas="FreeSurfer"))
    (tmp_path / "names.tsv").write_text("index\tname\n17\tPons\n")
    table = extract(path, regions="pons", atlas=tmp_path / "names.tsv")
    assert table.pons_volume_mm3[0] == (VOXELS == 17).sum()
    with pytest.raises(zg.SettingsError, match="is not a file"):
        extract(path, atlas="fsl")


@pytest.mark.parametrize("name", ["mask.nii", "aseg_binarised.nii"])
def test_one_value_is_the_roi(tmp_path, name):
    table = extract(save(tmp_path / name, (VOXELS == 17) * np.uint8(255)))
    assert regions_of(table) == ["roi"]


@pytest.mark.parametrize("count", [35, 84])
def test_a_renumbered_aseg_is_not_taken_for_freesurfers(tmp_path, count):
    path = save(tmp_path / "aparc+aseg_nodes.nii", brain(0, range(1, count + 1)))
    for regions in (None, "left_hippocampus"):
        with pytest.raises(zg.SettingsError, match="--atlas freesurfer"):
            extract(path, regions=regions)
    assert regions_of(extract(path, regions="x=17")) == ["x"]


def test_a_map_of_the_brainstem_is_no_aseg_that_lost_its_hippocampi(tmp_path, aseg):
    save(tmp_path / "brainstemSsLabels.v10.mgz", brain(0, (173, 174)))
    with pytest.warns(UserWarning, match=r"173 \(midbrain\), 174"):
        assert extract(tmp_path).subject.tolist() == ["s1_aseg"]


def test_a_missing_region_leaves_empty_cells(tmp_path):
    for seed, labels in enumerate([(17, 53), (17, 18), (18, 54)]):
        save(tmp_path / f"s{seed}_aseg.nii", brain(seed, labels))
    with pytest.warns(UserWarning, match=r"no region was found \(1 of 3 scans\)"):
        table = extract(tmp_path)
    for region, missing in {"left_": [0, 0, 1], "right_": [0, 1, 1], "": [0, 1, 1]}.items():
        cells = table.filter(regex=f"^{region}hippocampus").isna()
        assert cells.all(axis=1).tolist() == cells.any(axis=1).tolist() == missing
    assert len(regions_of(extract(tmp_path, regions="all"))) == 6
    with pytest.warns(UserWarning, match="no scan has region left_caudate"):
        assert (
            extract(tmp_path, regions=["amygdala", "left_caudate"])
            .left_caudate_volume_mm3.isna()
            .all()
        )


@pytest.mark.parametrize("mirrored", [False, True])
def test_split_sides_follows_the_anatomy_and_not_the_storage(tmp_path, mirrored):
    voxels = brain(0, (53, 17))
    voxels[0, 0, 0] = 53
    affine = LIA + solids.affine(np.zeros((3, 3)), (500, 0, 0)) - np.diag([0, 0, 0, 1])
    stored, flip = (voxels[::-1], np.diag([-1, 1, 1, 1])) if mirrored else (voxels, np.eye(4))
    path = save(tmp_path / "both.nii", (stored > 0).astype("u1"), affine @ flip)
    table = extract(path, regions="hippocampus=1", split_sides=True)
    reference = extract(save(tmp_path / "aseg.nii", voxels))
    table, reference = table.select_dtypes("number"), reference.select_dtypes("number")
    pd.testing.assert_frame_equal(table, reference, atol=1e-12, rtol=1e-12)
    assert regions_of(extract(path, split_sides=True)) == ["left_roi", "right_roi", "roi"]


@pytest.mark.parametrize("labels", [[1], [1, 1]])
def test_what_is_not_side_by_side_is_not_split(tmp_path, labels):
    path = save(tmp_path / "a.nii", brain(0, labels), np.eye(4)[[1, 0, 2, 3]])
    with pytest.raises(zg.FileError, match="two pieces side by side"):
        extract(path, split_sides=True)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_the_file_equals_the_frame_and_has_a_sidecar(aseg, tmp_path, suffix):
    frame = extract(aseg, path := tmp_path / f"new/t{suffix}", scale=30, mode="voxel")
    stored = pd.read_parquet(path) if suffix == ".parquet" else read(path)
    pd.testing.assert_frame_equal(stored, frame, check_dtype=False, check_exact=True)
    mask = zg.Mask(VOXELS == 17, LIA)
    assert_close(
        shape_of(frame, "left_hippocampus"), zg.descriptors(mask, 4, scale=30, mode="voxel")
    )
    sidecar = json.loads(path.with_name(f"t{suffix}.json").read_text())
    assert sidecar == frame.attrs["sidecar"]
    assert (sidecar["format_version"], sidecar["program_version"]) == (2, zg.__version__)
    assert sidecar["device"] == "cpu (NumPy)"
    assert sidecar["settings"].items() >= {"order": 4, "scale": 30, "mode": "voxel"}.items()
