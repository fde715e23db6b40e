"""A run replaces its own files, and no others."""

import ctypes
import os

import pytest

import zernike_gpu as zg

from ..support.studies import brain, extract, read, run, save

_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS = 24, 1  # PR_CAPBSET_DROP and CAP_DAC_OVERRIDE, in Linux.


@pytest.fixture
def labels(tmp_path):
    return save(tmp_path / "in/a.nii", brain(0, [1]))


def test_an_input_is_never_overwritten(tmp_path, labels):
    text = "subject,segmentation\na,in/a.nii\n"
    for name in ("m.csv", "t.failures.csv"):
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to("m.csv")
    for source, table in (("m.csv", "m.csv"), ("link.csv", "m.csv"), ("t.failures.csv", "t.csv")):
        with pytest.raises(zg.SettingsError, match="is an input"):
            extract(tmp_path / source, tmp_path / table)
        assert (tmp_path / source).read_text() == text
    with pytest.raises(zg.SettingsError, match=r"must end in \.csv"):
        extract(labels, labels)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.failures.csv", "subject,why\na,moved in the scanner\n"),
        (
            "t.failures.csv",
            "subject,session,file,cause,family,my notes\na,,a.nii,junk,all,rescan\n",
        ),
        ("t.csv.json", '{"age": {"Units": "years"}}'),
        ("t.csv.json", '{"format_version": 1, "program": "mine", "settings": {}}'),
    ],
)
def test_a_users_file_with_one_of_our_names_is_kept(tmp_path, labels, computed, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(zg.SettingsError, match=f"{name}, which is not as this program wrote it"):
        extract(labels, tmp_path / "t.csv")
    assert ((tmp_path / name).read_text(), computed) == (text, [])


def test_the_files_of_version_0_1_are_replaced(tmp_path, labels):
    (tmp_path / "t.failures.csv").write_text("subject,session,file,cause\na,,a.nii,junk\n")
    (tmp_path / "t.csv.json").write_text('{\n  "format_version": 1,\n  "program": "zernike-gpu",\n')
    extract(labels, tmp_path / "t.csv")
    assert not (tmp_path / "t.failures.csv").exists()
    assert '"format_version": 2' in (tmp_path / "t.csv.json").read_text()


def test_tables_with_one_stem_have_their_own_failures(tmp_path, labels):
    (tmp_path / "in/b.nii").write_text("junk")
    for name in ("f.csv", "f.tsv"):
        with pytest.warns(UserWarning, match="could not be measured"):
            extract(tmp_path / "in", tmp_path / name)
    extract(labels, tmp_path / "f.parquet")
    for name in ("f.failures.csv", "f.tsv.failures.csv"):
        assert read(tmp_path / name).subject.tolist() == ["b"]


def heed_permissions():
    """Root's processes write anywhere, unless they give that up."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS) == 0


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("extract a.nii -o t.csv", 2),
        ("qc t.csv", 2),
        ("reconstruct a.nii --order 4 -o new/a.nii", 1),
    ],
)
def test_a_read_only_folder_is_explained(labels, call, status):
    folder = labels.parent
    extract(labels, folder / "t.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    folder.chmod(0o555)
    try:
        outcome, messages = run(*call.split(), cwd=folder, preexec_fn=heed_permissions)
    finally:
        folder.chmod(0o755)
    assert (outcome, "Permission denied" in messages) == (status, True)
    assert before == {path: path.read_bytes() for path in folder.iterdir()}
