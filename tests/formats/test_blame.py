"""A fault in a file is one FileError. A bug of ours keeps its type and its traceback."""

import os
from pathlib import Path

import pytest

from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import VOLUME_SUFFIXES, reading, replacing, suffix_of
from zernike_gpu.formats.labels import read_labels
from zernike_gpu.formats.meshes import read_mesh
from zernike_gpu.formats.volumes import files_of, open_volume

from ..support.bugs import BUGS, lines_that_hide_a_bug, mutations
from . import test_label_maps, test_meshes

STORED = test_label_maps.STORED | test_meshes.STORED


def read(path):
    if not suffix_of(path.name, VOLUME_SUFFIXES):
        return read_mesh(path)
    files_of(path)
    with open_volume(path) as volume:
        return read_labels(volume)


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_the_callers_block_is_not_blamed_on_the_file(tmp_path, bug):
    STORED["plain.nii"](tmp_path / "a.nii")
    with pytest.raises(bug, match="planted") as raised, open_volume(tmp_path / "a.nii"):
        raise bug("planted")
    assert raised.type is bug


@pytest.mark.parametrize("name", STORED)
def test_a_bug_in_any_line_of_a_reader_surfaces(tmp_path, name):
    STORED[name](tmp_path / name)
    assert lines_that_hide_a_bug(lambda: read(tmp_path / name)) == []


def test_a_reader_that_hides_its_bugs_is_noticed(tmp_path):
    STORED["ascii.vtk"](tmp_path / "a.vtk")

    def careless():
        with reading(tmp_path / "a.vtk", "a mesh"):
            read(tmp_path / "a.vtk")

    assert any(line.startswith("vtk.py") for line in lines_that_hide_a_bug(careless))


@pytest.mark.parametrize("name", STORED)
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, capfd, name):
    STORED[name](path := tmp_path / name)
    refusals = []
    for file in files_of(path):
        whole = file.read_bytes()
        for damaged in mutations(whole, int(os.environ.get("MUTATIONS", 40))):
            file.write_bytes(damaged)
            try:
                read(path)
            except FileError as error:
                refusals.append(str(error))
        file.write_bytes(whole)
    assert refusals
    assert all(str(tmp_path) in text and "\n" not in text for text in refusals)
    assert capfd.readouterr() == ("", "")


def test_two_writers_at_once_do_not_share_a_draft(tmp_path):
    path = tmp_path / "table.csv"
    with replacing(path) as (first,):
        first.write_text("first")
        with replacing(path) as (second,):
            second.write_text("second")
        assert path.read_text() == "second"
    assert path.read_text() == "first"
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_that_turns_read_only_gives_one_error(tmp_path, monkeypatch):
    def denied(*args, **options):
        raise PermissionError(13, "Permission denied")

    for method in ("replace", "unlink"):
        monkeypatch.setattr(Path, method, denied)
    with (
        pytest.raises(FileError, match=r"a\.csv: it cannot be written \(Permission denied\)"),
        replacing(tmp_path / "a.csv") as (draft,),
    ):
        draft.write_text("new")
