"""Feature families are added, fail and are cached one at a time."""

import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import zernike_gpu as zg
from zernike_gpu.cli import app
from zernike_gpu.formats.feature_table import open_features

from ..pet import heads
from ..support.studies import brain, cohort, extract, freesurfer_subject, read, save

WITH_TOY = """
from tests.pipeline.toy import REGISTRATION
from zernike_gpu.features.registry import FAMILIES
FAMILIES["slices"] = REGISTRATION
from zernike_gpu.__main__ import main
main()
"""


def run_with_toy(*args):
    command = [sys.executable, "-c", WITH_TOY, "extract", *args, "--device", "cpu", "--order", "2"]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def box(path):
    return save(path, np.pad(np.ones((3, 4, 5), np.uint8), 1))


def test_a_new_family_is_a_module_and_a_line(tmp_path, with_toy):
    table = extract(box(tmp_path / "a.nii"), features="slices", slice_axis=1)
    assert table.roi_slices.tolist() == [4]
    column = open_features(table).columns["roi_slices"]
    assert (column.family, column.region, column.settings) == ("slices", "roi", {"slice_axis": 1})
    with pytest.raises(zg.SettingsError, match="unless --features includes slices"):
        extract(tmp_path / "a.nii", slice_axis=1)
    assert len(extract(tmp_path / "a.nii", register_pet=False)) == 1
    with pytest.raises(zg.SettingsError, match=r"wrong type.*slice_axis"):
        extract(tmp_path / "a.nii", features="slices", slice_axis="y")


def test_a_new_family_has_its_options_on_the_command_line_and_fails_alone(tmp_path):
    for name in ["fatal", "refused", *"abcdefg"]:
        box(tmp_path / f"in/{name}.nii")
    options = ["--features", "shape,volume,slices", "--slice-axis", "2", "--jobs", "1"]
    done = run_with_toy(tmp_path / "in", "-o", tmp_path / "t.csv", *options)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    table = read(tmp_path / "t.csv").set_index("subject")
    assert table.roi_slices.dropna().to_dict() == dict.fromkeys("abcdefg", 5)
    assert table.roi_volume_mm3.tolist() == [60] * 9
    assert table.roi_zernike_2_2.tolist() == [table.roi_zernike_2_2["a"]] * 9
    failures = read(tmp_path / "t.failures.csv")
    assert failures.set_index("subject").family.to_dict() == {
        "fatal": "slices",
        "refused": "slices",
    }
    assert "died twice (signal 9)" in failures.cause[0]


def test_our_own_bug_shows_the_workers_traceback_and_blames_no_file(tmp_path, with_toy):
    box(cohort(tmp_path / "in", 9) / "buggy.nii")
    with pytest.raises(KeyError, match="planted") as raised:
        extract(tmp_path / "in", tmp_path / "t.csv", features="slices", jobs=1)
    shown = "".join(traceback.format_exception(raised.value))
    assert "In a worker process" in shown
    assert "in planted_bug" in shown
    assert not list(tmp_path.glob("t.*"))


def test_rows_know_their_person_visit_and_source(tmp_path):
    names = ["OAS1_0002_MR2", "P001_tp1.long.P001", "P001_tp2.long.P001"]
    for name in names:
        freesurfer_subject(tmp_path / name)
    table = extract(tmp_path, features="volume")
    assert table.person.tolist() == ["OAS1_0002", "P001", "P001"]
    assert table.visit.nunique() == 3
    assert table.source.tolist() == [f"{name}/mri/aseg.mgz" for name in names]


@pytest.fixture(scope="module")
def t1(tmp_path_factory):
    noise = np.random.default_rng(0).normal(size=heads.labels().shape)
    voxels = np.float32(heads.painted(heads.T1) + noise)
    return save(tmp_path_factory.mktemp("t1") / "t1.nii", voxels, heads.AFFINE)


def test_a_bad_t1_or_pet_empties_only_its_own_cells(tmp_path, t1, monkeypatch):
    monkeypatch.setattr("zernike_gpu.cli.show_messages", lambda: None)
    monkeypatch.setattr("zernike_gpu.pipeline.extraction.workers_needed", lambda *_: 0)
    (tmp_path / "cut.nii").write_bytes(t1.read_bytes()[:5000])
    elsewhere = heads.rigid((400, 0, 0)) @ heads.PET_AFFINE
    manifest = heads.manifest(
        tmp_path,
        {"pet_fdg": heads.save_pet(tmp_path / "fdg.nii"), "t1": t1},
        {"t1": tmp_path / "cut.nii"},
        {"pet_fdg": heads.save_pet(tmp_path / "off.nii", affine=elsewhere), "t1": t1},
    )
    options = ["--features", "shape,volume,pet,texture", "--order", "2", "--device", "cpu"]
    call = ["extract", str(manifest), "-o", str(tmp_path / "t.csv"), "--no-register-pet", *options]
    done = CliRunner().invoke(app, call, catch_exceptions=False)
    assert done.exit_code == 1
    failures = read(tmp_path / "t.failures.csv")
    assert failures[["subject", "family"]].to_numpy().tolist() == [["s1", "texture"], ["s2", "pet"]]
    assert "cut.nii" in failures.cause[0]
    assert "off.nii" in failures.cause[1]

    table = read(tmp_path / "t.csv")
    assert table.filter(like="_texture_lbp").notna().any(axis=1).tolist() == [True, False, True]
    assert table.filter(like="_suvr").notna().any(axis=1).tolist() == [True, False, False]
    kept = table.filter(regex="_zernike_|_volume_mm3").to_numpy()
    assert (kept == kept[0]).all()


def test_adding_a_family_computes_only_that_family(tmp_path, t1, computed):
    manifest, table = heads.manifest(tmp_path, {"t1": t1}), tmp_path / "t.csv"
    extract(manifest, table)
    computed.clear()
    added = extract(manifest, table, features="shape,volume,texture")
    assert computed == [("s0", "texture")]
    fresh = extract(manifest, features="shape,volume,texture")
    pd.testing.assert_frame_equal(added, fresh, check_exact=True)


def test_auto_takes_what_the_cpu_computed_and_cuda_does_not(tmp_path, computed, cupy):
    path, table = save(tmp_path / "aseg.nii", brain()), tmp_path / "t.csv"
    extract(path, table, order=7, device="cpu")
    computed.clear()
    extract(path, table, order=7, device="auto")
    assert computed == []
    extract(path, table, order=7, device="cuda")
    assert computed == [("aseg", "shape")]
