"""A study replaces an earlier run's files as a whole, and nobody else's."""

import json
import multiprocessing
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

import zernike_gpu as zg
from zernike_gpu.classify import analysis, folder, run_stats
from zernike_gpu.classify.folder import StudyFolder
from zernike_gpu.core.study import Study

from ..support.problems import cohort_table, study


@pytest.fixture(autouse=True)
def plain_report(monkeypatch):
    """Drawing takes longer than all the rest."""
    monkeypatch.setattr(folder, "build", lambda found: (str(found.about.get("run")), {}))


@pytest.fixture
def frame(rng):
    return cohort_table(rng)


def write(path, run):
    """Each file holds the run's number, and each run has a model of its own."""
    tables = {name: pd.DataFrame({"run": [run]}) for name in ("results", "scores")}
    found = Study("classify", {"format_version": 2, "run": run}, tables)
    StudyFolder(path, "classify", []).write(found, {f"models/{run}.json": str(run).encode()})


def runs_in(path):
    """Which runs the visible files come from, and how many files there are."""
    files = [file for file in path.rglob("*.*") if file.relative_to(path).parts[0][0] != "."]
    runs = {
        json.loads(file.read_text())["run"]
        if file.name == "classify.json"
        else int(file.read_text().split()[-1])
        for file in files
    }
    return runs, len(files)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (study, "results.csv"),
        (study, "scores.csv"),
        (study, "classify.json"),
        (study, "models/CTR_vs_AD__shape.json"),
        (run_stats, "demographics.csv"),
    ],
)
def test_a_users_file_is_refused_before_the_work(tmp_path, frame, monkeypatch, command, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    monkeypatch.delattr(analysis.Analysis, "run")
    with pytest.raises(zg.SettingsError, match=f"{name} would be replaced"):
        command(frame, target="group", output=tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*.*")] == ["mine"]


def test_an_unwritable_folder_is_refused_before_the_work(tmp_path, frame, monkeypatch):
    monkeypatch.delattr(analysis.Analysis, "run")
    (tmp_path / "file").write_text("mine")
    with pytest.raises(zg.SettingsError, match="choose another"):
        study(frame, output=tmp_path / "file/study")


def test_a_second_run_removes_the_firsts_files_and_no_others(tmp_path, frame):
    (tmp_path / "report.html").write_text("mine")
    study(frame, output=tmp_path, permutations=3)
    run_stats(frame, "group", tmp_path)
    (tmp_path / "models/mine.json").write_text("mine")
    found = study(frame, output=tmp_path, contrasts="CTR+MCI:AD")
    assert sorted(file.name[:8] for file in (tmp_path / "models").iterdir()) == [
        *["CTR+MCI_"] * 3,
        "mine.jso",
    ]
    assert not (tmp_path / "p_values.csv").exists()
    assert (tmp_path / "feature_tests.csv").exists()
    assert found.report == tmp_path / "classify_report.html"
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_file_that_the_user_has_edited_is_theirs(tmp_path):
    write(tmp_path, 1)
    (tmp_path / "results.csv").write_text("with my notes")
    with pytest.raises(zg.SettingsError, match=r"results\.csv would be replaced"):
        write(tmp_path, 2)
    assert (tmp_path / "results.csv").read_text() == "with my notes"
    assert (tmp_path / "models/1.json").exists()


def test_a_study_in_format_1_is_replaced(tmp_path):
    (tmp_path / "models").mkdir()
    files = ["results.csv", "report.html", "models/old.json"]
    for name in files:
        (tmp_path / name).write_text("0")
    (tmp_path / "classify.json").write_text(json.dumps({"format_version": 1, "files": files}))
    write(tmp_path, 1)
    assert runs_in(tmp_path) == ({1}, 5)


def test_runs_at_once_leave_one_whole_study(tmp_path):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write, [tmp_path] * 30, range(30)))
    runs, files = runs_in(tmp_path)
    assert (len(runs), files) == (1, 5)
    assert not list(tmp_path.glob(".*"))


def stopping_at(step, stop, monkeypatch):
    """Calls `stop` before the so-manieth change to any folder."""
    steps = count()
    for name in ("rename", "unlink"):

        def counted(*args, real=getattr(os, name), **options):  # noqa: B008
            if next(steps) == step:
                stop()
            return real(*args, **options)

        monkeypatch.setattr(os, name, counted)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("step", range(14))
def test_ctrl_c_at_any_step_leaves_a_whole_study(tmp_path, monkeypatch, step):
    write(tmp_path, 1)
    stopping_at(step, interrupt, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, 2)
    assert runs_in(tmp_path) in (({1}, 5), ({2}, 5))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_kill_at_any_step_never_mixes_runs_or_leaves_a_model_for_good(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_ABANDONED", 0)

    def killed_run(path: Path, step):
        stopping_at(step, lambda: os._exit(9), monkeypatch)
        write(path, 2)

    for step in range(14):
        write(path := tmp_path / "study", 1)
        process = multiprocessing.get_context("fork").Process(target=killed_run, args=(path, step))
        process.start()
        process.join()
        assert process.exitcode == 9
        runs, files = runs_in(path)
        assert len(runs) <= 1
        assert (path / "classify.json").exists() <= (files == 5)
        write(path, 3)
        assert runs_in(path) == ({3}, 5)
        shutil.rmtree(path)
