"""Nothing is lost: to bad files, dead processes, interruptions or a full disk."""

import os
import resource
import signal
import subprocess
import sys
import time
import traceback

import pandas as pd
import psutil
import pytest

import zernike_gpu as zg
from zernike_gpu.core.cores import usable_cores
from zernike_gpu.core.scan import Scan
from zernike_gpu.pipeline import running as pipeline
from zernike_gpu.pipeline.records import Task
from zernike_gpu.pipeline.workers import Workers

from ..support.studies import COMMAND, brain, cohort, extract, read, run, save

OPTIONS = ["--device", "cpu", "--jobs", "2"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A cohort that takes some seconds, and the table of an unbroken run."""
    folder = cohort(tmp_path_factory.mktemp("study") / "in", 350)
    table = folder.with_name("t.csv")
    assert run("extract", folder, *OPTIONS, "-o", table)[0] == 0
    return folder, table.read_bytes()


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def start_and_reach_midway(folder, table, *options):
    command = [*COMMAND, "extract", folder, *OPTIONS, "-o", table, *options]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    cache = table.with_name(f".{table.name}.cache")
    until(lambda: cache.exists() and cache.stat().st_size > 80_000)
    time.sleep(0.05)
    assert process.poll() is None
    return process


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("kill", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_resumes_to_the_same_bytes(study, tmp_path, kill):
    folder, whole = study
    (table := tmp_path / "t.csv").write_text("an older table")
    process = start_and_reach_midway(folder, table)
    children = process.children()
    process.send_signal(kill)
    messages = process.communicate()[1]
    if kill != signal.SIGKILL:
        assert (process.wait(), messages) == (
            130,
            "interrupted; run the same command again to resume\n",
        )
    assert len(children) == 2
    until(lambda: all(map(gone, children)))
    assert table.read_text() == "an older table"
    status, messages = run("extract", folder, *OPTIONS, "-o", table)
    assert (status, "from an earlier run" in messages) == (0, True)
    assert table.read_bytes() == whole


INTERRUPTED_IMPORT = """
import os, signal, sys
module = sys.argv.pop(1)
def interrupt(event, args):
    if event == "import" and args[0] == module:
        os.kill(os.getpid(), signal.SIGINT)
sys.addaudithook(interrupt)
from zernike_gpu.__main__ import main
main()
"""


@pytest.mark.parametrize("module", ["typer", "numpy", "nibabel"])
def test_ctrl_c_while_libraries_load_gives_no_traceback(tmp_path, module):
    call = ["extract", save(tmp_path / "a.nii", brain(0, [1])), "-o", tmp_path / "t.csv"]
    command = [sys.executable, "-c", INTERRUPTED_IMPORT, module, *call]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)


def test_a_killed_reader_costs_nothing(study, tmp_path):
    folder, whole = study
    process = start_and_reach_midway(folder, table := tmp_path / "t.csv")
    process.children()[0].kill()
    process.communicate()
    assert process.wait() == 0
    assert table.read_bytes() == whole


@pytest.mark.parametrize("room", [0.2, 0.8], ids=["for the cache", "for the table"])
def test_a_full_disk_loses_nothing(study, tmp_path, room):
    folder, whole = study
    (table := tmp_path / "t.csv").write_text("an older table")
    limit = int(room * len(whole))

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    status, messages = run("extract", folder, *OPTIONS, "-o", table, preexec_fn=fill)
    assert (status, "free some space" in messages) == (1, True)
    assert table.read_text() == "an older table"
    assert not list(tmp_path.glob("*.partial"))
    assert run("extract", folder, *OPTIONS, "-o", table)[0] == 0
    assert table.read_bytes() == whole


def fatal_for_b(tasks):
    subjects = [task.scan.subject for task in tasks]
    if "b" in subjects:
        os.kill(os.getpid(), signal.SIGSEGV)
    return subjects


def test_a_file_that_kills_its_reader_is_the_only_failure(tmp_path):
    tasks = [Task(row, Scan(name, tmp_path / name), {}) for row, name in enumerate("abcdef")]
    with Workers(2) as pool:
        stream = pipeline.completed(
            lambda part: pool.submit(fatal_for_b, part), [tasks[:3], tasks[3:]], window=4, flying={}
        )
        results = {task.scan.subject: result for done in stream for task, result in zip(*done)}
        with pytest.raises(ZeroDivisionError):
            pool.submit(divmod, 1, 0).result()
    assert "died twice (signal 11)" in results.pop("b").cause
    assert results == {name: name for name in "acdef"}


def test_bad_files_are_listed_and_the_rest_are_written(tmp_path):
    folder, table = cohort(tmp_path / "in", 12), tmp_path / "t.csv"
    good = (folder / "s0003_aseg.nii.gz").read_bytes()
    (folder / "s0003_aseg.nii.gz").write_bytes(good[:-20])
    (folder / "=link.nii").symlink_to("nowhere")
    status, messages = run("extract", folder, *OPTIONS, "-o", table)
    assert (status, len(read(table))) == (1, 11)
    assert "2 failed; all are listed in" in messages
    failures = read(tmp_path / "t.failures.csv")
    assert failures.subject.tolist() == ["'=link", "s0003_aseg"]
    assert failures.file[1] == str(folder / "s0003_aseg.nii.gz")
    assert "truncated" in failures.cause[1]

    (folder / "s0003_aseg.nii.gz").write_bytes(good)
    (folder / "=link.nii").unlink()
    status, messages = run("extract", folder, *OPTIONS, "-o", table)
    assert (status, "12 rows (11 from an earlier run)" in messages) == (0, True)
    assert not (tmp_path / "t.failures.csv").exists()


def test_a_run_with_no_result_keeps_the_old_table(tmp_path):
    (tmp_path / "a.nii").write_text("junk")
    (table := tmp_path / "t.csv").write_text("an older table")
    assert run("extract", tmp_path / "a.nii", "-o", table)[0] == 1
    assert table.read_text() == "an older table"
    assert read(tmp_path / "t.failures.csv").subject.tolist() == ["a"]


def test_workers_and_this_process_agree_to_the_bit(study):
    folder, _ = study
    few = extract(sorted(folder.iterdir())[:3], order=20)
    pd.testing.assert_frame_equal(few, read(folder.with_name("t.csv"))[:3], False, check_exact=True)


def test_the_gpu_pipeline_gives_the_same_table(tmp_path, gpu, monkeypatch):
    folder = cohort(tmp_path, 40)
    (folder / "s0007_aseg.nii.gz").write_text("junk")
    with pytest.warns(UserWarning, match="1 scans could not"):
        expected = extract(folder, order=7, jobs=2)
    monkeypatch.setattr(pipeline, "gpu_may_be_usable", lambda: True)
    for device in (gpu, pipeline.CPU):  # The second is a GPU that turns out not to work.
        monkeypatch.setattr(pipeline, "select_device", lambda *request, device=device: device)
        with pytest.warns(UserWarning, match="1 scans could not"):
            table = extract(folder, order=7, jobs=2, device="auto")
        pd.testing.assert_frame_equal(table, expected, rtol=1e-10)
        assert table.attrs["sidecar"]["device"] == str(device)


@pytest.mark.parametrize(
    ("variable", "cores"), [("SLURM_CPUS_PER_TASK", "1"), ("SLURM_CPUS_ON_NODE", "1")]
)
def test_slurm_limits_the_cores(monkeypatch, variable, cores):
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    monkeypatch.setenv(variable, cores)
    assert usable_cores() == 1
    monkeypatch.setenv(variable, "9999")
    assert 1 <= usable_cores() <= os.cpu_count()


@pytest.fixture(scope="module")
def client():
    """Of a cluster of two workers, on this machine."""
    distributed = pytest.importorskip("distributed")
    local = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with local as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def test_a_cluster_survives_the_death_of_a_worker(study, client, tmp_path, monkeypatch):
    folder, whole = study
    victim = psutil.Process(next(iter(client.run(os.getpid).values())))
    monkeypatch.chdir(folder.parent)  # The workers do not know this folder.
    process = start_and_reach_midway(
        "in", tmp_path / "t.csv", "--scheduler", client.scheduler.address
    )
    descendants = victim.children(recursive=True)
    victim.kill()
    messages = process.communicate()[1]
    assert process.wait() == 0, messages
    assert (tmp_path / "t.csv").read_bytes() == whole
    until(lambda: all(map(gone, descendants)))
    until(lambda: victim.pid not in client.run(os.getpid, on_error="ignore").values())


def test_a_dask_worker_holds_nothing_that_would_count_against_its_memory(study, client):
    extract(sorted(study[0].iterdir())[:3], scheduler=client.scheduler.address, jobs=2)
    ours = "[name for name in list(__import__('sys').modules) if name.startswith('zernike_gpu.')]"
    loaded = {name for names in client.run(eval, ours).values() for name in names}
    assert loaded == {
        "zernike_gpu.errors",
        "zernike_gpu.pipeline",
        "zernike_gpu.pipeline.relay",
        "zernike_gpu.pipeline.workers",
    }


def test_our_own_bug_on_a_cluster_shows_the_readers_traceback(client, tmp_path, with_toy):
    path = save(tmp_path / "buggy.nii", brain(0, [1]))
    with pytest.raises(KeyError, match="planted") as raised:
        extract(path, features="slices", scheduler=client.scheduler.address, jobs=2)
    assert "in planted_bug" in "".join(traceback.format_exception(raised.value))


def test_an_absent_scheduler_is_a_wrong_call(tmp_path):
    with pytest.raises(zg.SettingsError, match="no Dask scheduler answers"):
        extract(cohort(tmp_path, 1), scheduler="nonsense://127.0.0.1:1")
