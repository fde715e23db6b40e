"""Nothing is lost: to bad files, dead processes, interruptions or a full disk."""

import os
import resource
import shutil
import signal
import subprocess
import time

import pandas as pd
import psutil
import pytest

import zernike_gpu as zg
from zernike_gpu import workers
from zernike_gpu.pipeline import running as pipeline
from zernike_gpu.pipeline.cache import open_cache
from zernike_gpu.pipeline.recipe import Recipe, Scan

from ..support.studies import COMMAND, brain, cohort, extract, freesurfer_subject, read, run, save

OPTIONS = ["--device", "cpu", "--jobs", "2"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A cohort that takes some seconds, and the table of an unbroken run."""
    folder = cohort(tmp_path_factory.mktemp("study") / "in", 700)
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
    until(lambda: cache.exists() and cache.stat().st_size > 150_000)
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


def fatal_for_b(scans):
    if any(scan.subject == "b" for scan in scans):
        os.kill(os.getpid(), signal.SIGSEGV)
    return [scan.subject for scan in scans]


def test_a_file_that_kills_its_reader_is_the_only_failure(tmp_path):
    scans = [Scan(name, tmp_path / name) for name in "abcdef"]
    with workers.Workers(2) as pool:
        parts = [scans[:3], scans[3:]]
        stream = pipeline.completed(lambda part: pool.submit(fatal_for_b, part), parts, 4, {})
        results = {scan.subject: result for done in stream for scan, result in zip(*done)}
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


def test_only_what_changed_is_computed_again(tmp_path, monkeypatch):
    seen, read_scan = [], pipeline.read_scan
    monkeypatch.setattr(
        pipeline, "read_scan", lambda s, r: seen.append(s.subject) or read_scan(s, r)
    )

    def again(**options):
        seen.clear()
        table = extract(tmp_path / "in", tmp_path / "t.csv", **options)
        computed = list(seen)
        pd.testing.assert_frame_equal(table, extract(tmp_path / "in", **options), check_exact=True)
        return computed

    for seed, name in enumerate("bc"):
        freesurfer_subject(tmp_path / "in" / name, seed)
    assert (again(), again(), again(jobs=1)) == (["b", "c"], [], [])
    freesurfer_subject(tmp_path / "in/a", 5)
    assert again() == ["a"]
    freesurfer_subject(tmp_path / "in/c", 1, icv=1e6)
    assert again() == ["c"]
    shutil.rmtree(tmp_path / "in/a")
    assert again() == []
    for change in ({"order": 3}, {"scale": 40}, {"regions": "amygdala"}, {"mode": "voxel"}):
        assert again(**change) == ["b", "c"]


def test_a_change_that_keeps_size_and_date_is_seen(tmp_path):
    path = save(tmp_path / "a.nii", brain(0, [1]))
    before, status = extract(path, tmp_path / "t.csv"), path.stat()
    save(path, brain(1, [1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert extract(path, tmp_path / "t.csv").roi_volume_mm3[0] != before.roi_volume_mm3[0]


def test_an_input_is_never_overwritten(tmp_path):
    save(tmp_path / "a.nii", brain(0, [1]))
    text = "subject,segmentation\na,a.nii\n"
    for name in ("m.csv", "t.failures.csv"):
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to("m.csv")
    for source, table in (("m.csv", "m.csv"), ("link.csv", "m.csv"), ("t.failures.csv", "t.csv")):
        with pytest.raises(zg.SettingsError, match="is an input"):
            extract(tmp_path / source, tmp_path / table)
        assert (tmp_path / source).read_text() == text
    with pytest.raises(zg.SettingsError, match=r"must end in \.csv"):
        extract(tmp_path / "a.nii", tmp_path / "a.nii")


def test_a_busy_or_broken_cache_is_explained(tmp_path):
    path, cache = save(tmp_path / "a.nii", brain(0, [1])), tmp_path / ".t.csv.cache"
    with open_cache(cache, Recipe(), "cpu"), pytest.raises(zg.FileError, match="another run"):
        extract(path, tmp_path / "t.csv")
    cache.write_bytes(b"junk" * 999)
    with pytest.raises(zg.FileError, match="delete it"):
        extract(path, tmp_path / "t.csv")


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
        monkeypatch.setattr(pipeline, "select_device", lambda request, device=device: device)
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
    assert workers.usable_cores() == 1
    monkeypatch.setenv(variable, "9999")
    assert 1 <= workers.usable_cores() <= os.cpu_count()


def test_a_cluster_survives_the_death_of_a_worker(study, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    folder, whole = study
    local = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with local as cluster, distributed.Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        monkeypatch.chdir(folder.parent)  # The workers do not know this folder.
        process = start_and_reach_midway(
            "in", tmp_path / "t.csv", "--scheduler", cluster.scheduler_address
        )
        os.kill(victim, signal.SIGKILL)
        messages = process.communicate()[1]
        assert process.wait() == 0, messages
        until(lambda: victim not in client.run(os.getpid, on_error="ignore").values())
    assert (tmp_path / "t.csv").read_bytes() == whole


def test_an_absent_scheduler_is_a_wrong_call(tmp_path):
    with pytest.raises(zg.SettingsError, match="no Dask scheduler answers"):
        extract(cohort(tmp_path, 1), scheduler="nonsense://127.0.0.1:1")
