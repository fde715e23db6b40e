import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import zernike_gpu as zg
from zernike_gpu.classify import run_stats, run_study
from zernike_gpu.demo import commands, write_cohort

from .support.studies import COMMAND, read, run

MODALITIES = ["volume", "shape", "surface", "fdg", "pib", "texture"]


def permutation_p(table):
    rows = table.query("test == 'permutation' and protocol == 'loocv'")
    return rows.set_index("feature_set").p[MODALITIES]


def balanced_accuracy(table):
    rows = table.query("protocol == 'nested' and metric == 'balanced_accuracy'")
    return rows.pivot_table("estimate", "feature_set", "contrast").loc[MODALITIES]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "it's a demo"
    done = subprocess.run([*COMMAND, "demo", folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, done


def test_the_demo_runs_both_studies_and_ends_on_a_report(demo):
    folder, done = demo
    people = read(folder / "participants.tsv")
    assert people.group.value_counts().to_dict() == {"CTR": 17, "MCI": 22, "AD": 17}
    table = read(folder / "features.csv")
    assert table.subject.tolist() == people.participant_id.tolist()
    assert table.drop(columns="visit").notna().all(axis=None)
    assert done.stdout.splitlines()[-1] == str(folder / "multimodal/report.html")
    for page in done.stdout.splitlines()[-4:]:
        assert "synthetic" in (folder / page).read_text().lower()
    assert "warning" not in done.stderr

    printed = re.findall(r"^\$ (.*)", done.stderr, re.MULTILINE)
    assert len(printed) == 5
    assert "--model dqda" in printed[4]
    pasted = subprocess.run(printed[0], shell=True, capture_output=True, text=True)
    assert "wrote 56 rows (56 from an earlier run)" in pasted.stderr


def test_the_tutorial_has_the_demos_commands_and_its_words(demo):
    folder, done = demo
    page = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
    assert re.findall(r"^zernike-gpu (.*)", page, re.MULTILINE) == [
        " ".join(each) for each in commands(Path("demo"))
    ]

    def words(text):
        """Without the figures, whose last digit may depend on the processor."""
        return re.sub(r"[−+]?\d[\d.]*", "#", " ".join(text.split()))

    printed = words((done.stderr + done.stdout).replace(str(folder), "demo"))
    quoted = "".join(re.findall(r"```output\n(.*?)```", page, re.DOTALL)).splitlines()
    assert len(quoted) > 5
    assert [line for line in quoted if words(line) not in printed] == []


def test_planted_effects_are_found_and_overlap(demo):
    folder, _ = demo
    assert permutation_p(read(folder / "radiomics/p_values.csv")).max() <= 0.03
    accuracy = balanced_accuracy(read(folder / "multimodal/results.csv"))
    assert accuracy["CTR:AD"].between(0.7, 0.99).all()
    assert accuracy["CTR:AD"].mean() > accuracy[["CTR:MCI", "MCI:AD"]].mean().max()

    tests = read(folder / "stats/surface_tests.csv").query("contrast == 'CTR:AD'")
    for _, side in tests.groupby("region"):
        assert side.y[side.difference_mm.idxmin()] > 3  # In the head, which lies forward.
        assert (side.p_fwe[side.y.between(3, 10)] < 0.05).mean() > 0.4
        assert (side.p_fwe[side.y < -10] < 0.05).mean() < 0.2

    means = read(folder / "features.csv").groupby(read(folder / "participants.tsv").group)
    for column, sign in [
        ("hippocampus_icv_share", -1),
        ("fdg_precuneus_suvr", -1),
        ("pib_prefrontal_suvr", 1),
    ]:
        assert (sign * np.diff(means[column].mean()[["CTR", "MCI", "AD"]]) > 0).all()


def test_none_is_found_when_none_is_planted(tmp_path):
    folder, table = tmp_path, tmp_path / "features.csv"
    (folder / "SYNTHETIC.txt").touch()  # An earlier demo's folder is used again.
    (folder / "participants.tsv").touch()
    manifest = write_cohort(folder, effect=0)
    scans, groups = read(manifest), read(folder / "participants.tsv").group
    scans[groups != "MCI"].to_csv(manifest, index=False)
    zg.extract(manifest, table, features="shape,volume,surface,pet,texture")
    call = {"labels": folder / "participants.tsv", "contrasts": "CTR:AD"}
    tests = run_stats(table, "group", **call).tables
    assert min(tests["feature_tests"].q.min(), tests["surface_tests"].p_fwe.min()) > 0.05
    accuracy = balanced_accuracy(run_study(table, "group", paper=False, **call).results)
    assert abs(accuracy.mean(axis=None) - 0.5) < 0.1


def test_a_folder_with_other_files_is_spared(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "notes.txt"):
        status, messages = run("demo", target)
        assert (status, "holds other files" in messages) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_folder_is_never_taken_for_an_option():
    arguments = [word for each in commands(Path("-x"), "cpu") for word in each]
    assert "./-x/features.csv" in arguments
    assert not any(word.startswith("-x") for word in arguments)
    assert arguments.count("cpu") == 4
