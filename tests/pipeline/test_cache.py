"""The cache saves time, and whatever happens to it costs only time."""

import errno
import fcntl
import os
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import zernike_gpu as zg
from zernike_gpu.pipeline import extraction
from zernike_gpu.pipeline.journal import open_journal

from ..support.studies import brain, cohort, extract, freesurfer_subject, save

SECTOR = 512


def test_only_what_changed_is_computed_again(tmp_path, computed):
    def again(**options):
        computed.clear()
        table = extract(tmp_path / "in", tmp_path / "t.csv", **options)
        seen = " ".join(f"{subject}:{family}" for subject, family in computed)
        pd.testing.assert_frame_equal(table, extract(tmp_path / "in", **options), check_exact=True)
        return seen

    for seed, name in enumerate("bc"):
        freesurfer_subject(tmp_path / "in" / name, seed, icv=1.5e6)
    everything = "b:shape b:volume c:shape c:volume"
    assert (again(), again(), again(jobs=1)) == (everything, "", "")
    freesurfer_subject(tmp_path / "in/a", 5)
    assert again() == "a:shape a:volume"
    stats = tmp_path / "in/c/stats/aseg.stats"
    stats.write_text(stats.read_text().replace("1500000", "1400000"))
    assert again() == "c:volume"
    shutil.rmtree(tmp_path / "in/a")
    assert again() == ""
    for change in ({"order": 3}, {"scale": 40}, {"mode": "voxel"}):
        assert again(**change) == "b:shape c:shape"
    assert again(regions="amygdala") == everything


def test_a_file_that_becomes_one_side_is_read_again(tmp_path):
    """In a study of left sides alone, the regions have no side."""
    name = "lh.hippoSfLabels-T1.v10.mgz"
    for subject in "ab":
        freesurfer_subject(tmp_path / "in" / subject, name=name, labels=[206])
    options = {"segmentation": "?h.hippoSf*", "regions": "x=206"}
    assert "x_volume_mm3" in extract(tmp_path / "in", tmp_path / "t.csv", **options)
    freesurfer_subject(tmp_path / "in/b", name="rh.hippoSfLabels-T1.v10.mgz", labels=[206])
    with pytest.warns(UserWarning, match="left side only"):
        table = extract(tmp_path / "in", tmp_path / "t.csv", **options)
    assert table.left_x_volume_mm3.count() == 2


def test_a_change_that_keeps_size_and_date_is_seen(tmp_path):
    path = save(tmp_path / "a.nii", brain(0, [1]))
    before, status = extract(path, tmp_path / "t.csv"), path.stat()
    save(path, brain(1, [1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert extract(path, tmp_path / "t.csv").roi_volume_mm3[0] != before.roi_volume_mm3[0]


@pytest.fixture
def finished(tmp_path):
    """A run's inputs, table and cache."""
    folder, table = cohort(tmp_path / "in", 5), tmp_path / "t.csv"
    extract(folder, table)
    return folder, table, tmp_path / ".t.csv.cache"


def test_a_zeroed_sector_anywhere_costs_the_scans_that_it_touches(finished, computed):
    folder, table, cache = finished
    extract(folder, table, order=8)  # The first run's frames are outdated, and must stay so.
    whole, sound = table.read_bytes(), cache.read_bytes()
    costs = set()
    for start in range(0, len(sound), SECTOR):
        damaged = sound[:start] + bytes(SECTOR) + sound[start + SECTOR :]
        cache.write_bytes(damaged[: len(sound)])
        computed.clear()
        extract(folder, table, order=8)
        assert table.read_bytes() == whole
        costs.add(len({subject for subject, _ in computed}))
    assert costs == {0, 1, 2}


def test_every_flipped_bit_and_every_cut_loses_values_but_changes_none(tmp_path):
    values = {bytes([n]) * 16: bytes([n]) * 9 for n in range(1, 4)}
    with open_journal(path := tmp_path / "j") as journal:
        journal.put(values)
    sound = path.read_bytes()
    frame = len(sound) // 3
    for place in range(len(sound)):
        flipped = bytearray(sound)
        flipped[place] ^= 1 << place % 8
        for damaged, kept in ((flipped, 2), (sound[:place], place // frame)):
            path.write_bytes(damaged)
            with open_journal(path) as journal:
                found = {key: value for key in values if (value := journal.get(key))}
            assert len(found) == kept
            assert found.items() <= values.items()


def test_damage_during_a_run_is_measured_again(finished, monkeypatch):
    folder, table, cache = finished
    monkeypatch.setattr("zernike_gpu.pipeline.cache._BYTES_AT_HAND", 0)
    monkeypatch.setattr("zernike_gpu.pipeline.journal._READ_AHEAD", 0)
    whole, measure, calls = table.read_bytes(), extraction._measure, []

    def measure_and_damage(*args):
        calls.append(measure(*args))
        if len(calls) == 1:
            with cache.open("r+b") as file:
                file.write(bytes(SECTOR))
        return calls[-1]

    monkeypatch.setattr(extraction, "_measure", measure_and_damage)
    extract(folder, table)
    assert (len(calls), table.read_bytes()) == (2, whole)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_resumes(tmp_path, monkeypatch, computed, code):
    def refuse(*args):
        raise OSError(code, os.strerror(code))

    for name in ("flock", "lockf", "fcntl"):
        monkeypatch.setattr(fcntl, name, refuse)
    first = extract(cohort(tmp_path / "in", 1), tmp_path / "t.csv")
    computed.clear()
    pd.testing.assert_frame_equal(extract(tmp_path / "in", tmp_path / "t.csv"), first)
    assert computed == []


def test_two_runs_without_locks_each_get_their_own_numbers(finished, monkeypatch):
    folder, table, _ = finished
    monkeypatch.setattr(fcntl, "flock", lambda *args: None)
    monkeypatch.setattr("zernike_gpu.pipeline.cache._BYTES_AT_HAND", 0)
    expected, measure = extract(folder, scale=30), extraction._measure

    def measure_beside_another_run(*args):
        outcome = measure(*args)
        monkeypatch.setattr(extraction, "_measure", measure)
        extract(folder, table, scale=40)
        return outcome

    monkeypatch.setattr(extraction, "_measure", measure_beside_another_run)
    pd.testing.assert_frame_equal(extract(folder, table, scale=30), expected, check_exact=True)


def test_a_second_run_on_one_table_is_refused(finished):
    folder, table, cache = finished
    with open_journal(cache), pytest.raises(zg.FileError, match="another run"):
        extract(folder, table)


def test_the_sqlite_cache_of_version_0_1_is_passed_over(finished, computed):
    folder, table, cache = finished
    whole = table.read_bytes()
    cache.unlink()
    with closing(sqlite3.connect(cache)) as database, database:
        database.execute("CREATE TABLE scans AS SELECT 's0000_aseg' AS id, zeroblob(50000) AS data")
    for count in (10, 0):
        computed.clear()
        extract(folder, table)
        assert (len(computed), table.read_bytes()) == (count, whole)
    assert not cache.read_bytes().startswith(b"SQLite")
