"""`segment` as users call it, and what the other commands make of its derivative."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from typer.testing import CliRunner

import zernike_gpu as zg
from zernike_gpu.classify import run_stats
from zernike_gpu.cli import app
from zernike_gpu.layouts.folders import find_scans
from zernike_gpu.layouts.names import Wanted
from zernike_gpu.reports.page import COLOURS
from zernike_gpu.segment import running

from ..support.studies import extract, read, save
from .stand_in import INTRACRANIAL_MM3, LAS, LEFT, RIGHT, SHAPE, head, save_head


def ids(table):
    return table[["subject", "person", "visit"]].fillna("").to_numpy().tolist()


def test_a_bids_data_set_becomes_a_derivative_that_extract_and_qc_read(in_process):
    save_head("study/sub-01/ses-a/anat/sub-01_ses-a_T1w.nii.gz")
    save_head("study/sub-01/ses-a/anat/sub-01_ses-a_T2w.nii")
    save_head("study/sub-01/ses-a/anat/sub-01_ses-a_part-phase_T1w.nii")
    (labels,) = zg.segment_t1("study", "study/derivatives/own").labels
    assert labels == Path(
        "study/derivatives/own/sub-01/ses-a/anat/sub-01_ses-a_desc-hippodeep_dseg.nii.gz"
    )
    image = nib.load(labels)
    assert image.shape == SHAPE
    np.testing.assert_array_equal([image.get_qform(), image.get_sform()], [LAS, LAS])
    assert np.count_nonzero(image.get_fdata() != 17 * LEFT + 53 * RIGHT) < 10

    Path("study").rename("moved")
    with pytest.warns(UserWarning, match="the raw texture features are empty"):
        table = extract("moved/derivatives/own", "f.csv", features="volume,texture", check_t1=False)
    row = table.iloc[0]
    assert row[["subject", "session", "stream"]].tolist() == ["sub-01", "ses-a", "hippodeep"]
    assert row.left_hippocampus_volume_mm3 == pytest.approx(8 * LEFT.sum(), rel=0.02)
    assert row.icv_mm3 == pytest.approx(INTRACRANIAL_MM3, rel=0.02)
    assert row.filter(like="left_hippocampus_texture").notna().sum() == 116

    zg.quality_report("f.csv")
    page = Path("f.qc.html").read_text("utf-8").partition("Outlines on the T1")[2]
    encoded = re.search(r"image/jpeg;base64,([\w+/=]+)", page)[1]
    picture = imread(io.BytesIO(base64.b64decode(encoded)), "jpeg") / 255
    outline = abs(picture - to_rgb(COLOURS[4])).max(-1) < 0.2
    bright = picture.min(-1) > 0.7
    first = np.s_[10:220, 10:220]  # Within the first panel, the outline bounds the bright part.
    around, within = np.argwhere(outline[first]), np.argwhere(bright[first])
    np.testing.assert_allclose(around.min(0), within.min(0), atol=6)
    np.testing.assert_allclose(around.max(0), within.max(0), atol=6)


def test_loose_files_keep_their_names_as_ids(in_process):
    names = ["11_1", "1_11", "OAS1_0001_MR2", "é =1"]
    for name in names:
        save_head(f"t1s/{name}.nii")
    run = zg.segment_t1("t1s", "out")
    for labels in run.labels:
        assert re.fullmatch(r"sub-[A-Za-z0-9]+_desc-hippodeep_dseg.nii.gz", labels.name)
    table = extract("out", features="volume").sort_values("subject")
    assert table.subject.tolist() == names
    assert ids(table)[2] == ["OAS1_0001_MR2", "OAS1_0001", "MR2"]


def test_files_of_one_name_take_their_folders_names(in_process):
    zg.segment_t1([save_head("a/T1.nii"), save_head("b/T1.nii")], "out")
    assert extract("out", features="volume").subject.tolist() == ["a", "b"]


def test_a_manifest_gives_people_and_visits_and_may_be_corrected(in_process):
    save_head("a.nii")
    save_head("b.nii")
    Path("m.csv").write_text("subject,visit,person,t1\ns1,bl,P,a.nii\ns1,m12,P,b.nii\n")
    with pytest.raises(zg.SettingsError, match="zernike-gpu segment"):
        extract("m.csv")
    zg.segment_t1("m.csv", "out")
    Path("m.csv").write_text("subject,visit,person,t1\ns1,bl,Q,a.nii\ns1,m12,Q,b.nii\n")
    assert zg.segment_t1("m.csv", "out").reused == 2
    assert ids(extract("out", features="volume")) == [["s1", "Q", "bl"], ["s1", "Q", "m12"]]


def test_of_a_visits_runs_extract_takes_the_first_that_passed(in_process):
    save("in/sub-1/anat/sub-1_run-1_T1w.nii", head() * 0, LAS)
    for run in (2, 3):
        save_head(f"in/sub-1/anat/sub-1_run-{run}_T1w.nii", seed=run)
    with pytest.warns(UserWarning, match="several T1s|could not be segmented") as told:
        zg.segment_t1("in", "out")
    assert len(told) == 2
    assert "run-2" in extract("out", features="volume").source.item()
    assert "run-3" in extract("out", features="volume", segmentation="*run-3*").source.item()


def test_failures_are_listed_and_the_same_command_resumes(in_process, monkeypatch):
    monkeypatch.setattr("zernike_gpu.cli.show_messages", lambda: None)
    command = ["segment", "in", "-o", "out"]
    good, bad = save_head("in/good.nii"), save_head("in/cut.nii")
    bad.write_bytes(bad.read_bytes()[:5000])
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 1
    assert "failed: in/cut.nii: it is truncated" in result.stderr
    assert read("out/failures.csv").subject.tolist() == ["cut"]
    assert extract("out", features="volume").subject.tolist() == ["good"]

    (labels,) = Path("out").glob("sub-good/anat/*.nii.gz")
    corrected = save(labels, np.uint8(17 * LEFT), LAS).read_bytes()
    os.utime(good, (1, 1))  # As a copy of the data set would.
    save_head(bad)
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert (result.exit_code, "(1 from an earlier run)" in result.stderr) == (0, True)
    assert labels.read_bytes() == corrected
    assert not Path("out/failures.csv").exists()


def test_a_t1_that_changes_and_fails_loses_its_result_and_a_missing_one_does_not(in_process):
    changed, missing = save_head("in/changed.nii"), save_head("in/missing.nii")
    first, second = zg.segment_t1("in", "out").labels
    save(changed, head() * 0, LAS)
    missing.unlink()
    missing.symlink_to("unmounted")
    with pytest.warns(UserWarning, match="2 scans could not be segmented"):
        zg.segment_t1("in", "out")
    assert (first.exists(), second.exists()) == (False, True)


def test_corrections_are_not_lost_when_their_t1_changes(in_process):
    t1 = save_head("a.nii")
    (labels,) = zg.segment_t1(t1, "out").labels
    corrected = save(labels, np.uint8(17 * LEFT), LAS).read_bytes()
    assert zg.segment_t1(t1, "out").reused == 1
    save_head(t1, seed=1)  # As defacing it would.
    with pytest.raises(zg.SettingsError, match="has been edited"):
        zg.segment_t1(t1, "out")
    assert labels.read_bytes() == corrected

    labels.rename("corrected.nii.gz")
    assert zg.segment_t1(t1, "out").reused == 0
    Path("corrected.nii.gz").replace(labels)
    assert zg.segment_t1(t1, "out").reused == 1
    assert labels.read_bytes() == corrected


def test_a_label_map_without_its_sidecar_is_not_taken_for_whole(in_process):
    (labels,) = zg.segment_t1(save_head("a.nii"), "out").labels
    next(labels.parent.glob("*.json")).unlink()
    with pytest.raises(zg.FileError, match="run `zernike-gpu segment` again"):
        extract("out")
    assert zg.segment_t1("a.nii", "out").reused == 0
    assert len(extract("out")) == 1


def test_nothing_of_anothers_is_replaced(in_process):
    zg.segment_t1(save_head("site_a/1.nii"), "out")
    with pytest.raises(zg.SettingsError, match="has the same id"):
        zg.segment_t1(save_head("site_b/1.nii", seed=1), "out")
    with pytest.raises(zg.SettingsError, match="two inputs have the id '1'"):
        zg.segment_t1(["site_a", "site_b"], "other")
    save_head("raw/sub-1/anat/sub-1_T1w.nii")
    with pytest.raises(zg.SettingsError, match="holds subjects that `segment` did not write"):
        zg.segment_t1("raw", "raw")
    for name in ("failures.csv", "dataset_description.json"):
        Path("raw", name).write_text("mine")
        with pytest.raises(zg.SettingsError, match=f"would replace raw/{name}"):
            zg.segment_t1("raw", "raw")


def test_extract_sends_t1s_here(in_process):
    t1 = save_head("raw/sub-1/anat/sub-1_T1w.nii")
    for given in ("raw", t1):
        with pytest.raises(zg.ZernikeError, match="zernike-gpu segment"):
            extract(given)


def test_the_methods_credit_the_networks(tmp_path, rng):
    table = pd.DataFrame({"subject": range(20), "x_volume_mm3": rng.normal(size=20)})
    table["group"] = ["AD", "CTR"] * 10
    for stream in ("hippodeep", "bids"):
        run_stats(table.assign(stream=stream), "group", output=tmp_path / stream)
        page = (tmp_path / stream / "report.html").read_text("utf-8")
        assert ("Thyreau B" in page) == (stream == "hippodeep")


def test_without_pytorch_the_message_gives_the_install_line(in_process, monkeypatch):
    monkeypatch.setattr(running, "find_spec", lambda name: name != "torch")
    with pytest.raises(zg.SettingsError, match=re.escape('pip install ".[segment]"')):
        zg.segment_t1(save_head("a.nii"), "out")
    assert not Path("out").exists()


def test_only_the_networks_import_pytorch():
    modules = "zernike_gpu.cli, zernike_gpu.segment.api"
    program = f"import sys, {modules}; sys.exit('torch' in sys.modules or 'pooch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_cluster_and_its_worker_processes_write_the_derivative(stand_in, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    shutil.copy(save_head("in/a.nii"), "in/b.nii")
    save("in/c.nii", head() * 0, LAS)
    local = distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with local as cluster, pytest.warns(UserWarning, match=r"c\.nii: it is empty"):
        run = zg.segment_t1("in", "out", device="cpu", jobs=1, scheduler=cluster.scheduler_address)
    first, second = (labels.read_bytes() for labels in run.labels)
    assert first == second
    sidecar = json.loads(next(Path("out").glob("sub-b/anat/*.json")).read_text())
    assert sidecar["T1"]["RelativePath"] == "../../../in/b.nii"


def test_a_name_that_is_not_text_still_resumes_and_leads_to_its_t1(in_process):
    t1 = save_head("a.nii").rename(os.fsdecode(b"caf\xe9.nii"))
    zg.segment_t1(t1, "out")
    assert zg.segment_t1(t1, "out").reused == 1
    (scan,) = find_scans([Path("out")], Wanted())
    assert scan.t1.samefile(t1)
