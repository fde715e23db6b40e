"""Finding the T1s in a BIDS data set, a folder, a list of files or a manifest."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from zernike_gpu.core.ids import identify
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.files import (
    TABLE_SUFFIXES,
    VOLUME_SUFFIXES,
    printable,
    stem_of,
    suffix_of,
)

from . import bids, loose
from .folders import as_wrong_call
from .manifest import read_manifest
from .names import names_in

_BIDS_T1 = re.compile(r"sub-[^_-]+(_[a-z]+-[^_-]+)*_T1w")
_OTHER_BIDS_IMAGE = re.compile(r"sub-.*_(T2w|T2starw|FLAIR|PDw|pet|bold|dwi|dseg|probseg|mask)")


def find_t1s(inputs: Sequence[Path]) -> list[Scan]:
    """A scan for each T1 in these `inputs`, with the T1 as its path.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     for name in ("OAS1_0001_MR1.nii", "sub-02_ses-1_T1w.nii", "sub-02_ses-1_T2w.nii"):
    ...         Path(folder, name).touch()
    ...     [scan.id for scan in find_t1s([Path(folder)])]
    ['OAS1_0001_MR1', 'sub-02 ses-1']
    """
    if not inputs:
        raise SettingsError("no input was given; name a BIDS data set, a folder, T1s or a manifest")
    # As in */T1.nii.gz, where only the folders tell the subjects apart.
    share_a_name = len(set(inputs)) > 1 and len({path.name for path in inputs}) == 1
    scans: list[Scan] = []
    for path in inputs:
        with as_wrong_call(path):
            path.lstat()
            if path.is_dir():
                scans += _in_folder(path)
            elif suffix_of(path.name, TABLE_SUFFIXES):
                scans += _in_manifest(path)
            elif share_a_name and not is_bids_t1(path):
                scans.append(Scan(printable(path.absolute().parent.name), path))
            else:
                scans.append(_scan_of(path))
    return scans


def is_bids_t1(path: Path) -> bool:
    return bool(_BIDS_T1.fullmatch(stem_of(path.name)))


def _scan_of(path: Path) -> Scan:
    if not is_bids_t1(path):
        return Scan(printable(stem_of(path.name)), path)
    own = bids.entities(path)
    session = printable(f"ses-{own['ses']}") if "ses" in own else None
    return Scan(printable(f"sub-{own['sub']}"), path, session=session)


def _in_folder(folder: Path) -> list[Scan]:
    names = names_in(folder)
    subjects = bids.subjects_in(
        folder, [path for name in names if (path := folder / name).is_dir()]
    )
    found = {subject: list(_in_subject(subject)) for subject in subjects}
    if any(found.values()):
        return [scan for subject, own in found.items() for scan in own or [_without_t1(subject)]]

    images = [
        path
        for path in loose.readable(folder, names, pattern=None)
        if suffix_of(path.name, VOLUME_SUFFIXES) and not _is_another_kind(path)
    ]
    if scans := [*map(_scan_of, images), *loose.unread(folder, names, pattern=None)]:
        return scans
    raise SettingsError(
        f"{folder}: no T1 found. Name a BIDS data set with anat/*_T1w.nii.gz, a folder of images, "
        "the images themselves, or a manifest with the columns subject and t1"
    )


def _in_subject(subject: Path) -> Iterator[Scan]:
    sessions = [subject / name for name in names_in(subject) if name.startswith("ses-")]
    for anat in (visit / "anat" for visit in (subject, *sessions)):
        for path in loose.readable(anat, names_in(anat), pattern=None):
            if is_bids_t1(path) and not _is_another_kind(path):
                yield _scan_of(path)


def _is_another_kind(path: Path) -> bool:
    """Whether a BIDS name shows another contrast, a phase image, or one in a template's space."""
    if not is_bids_t1(path):
        return bool(_OTHER_BIDS_IMAGE.fullmatch(stem_of(path.name)))
    return bids.entities(path).get("part", "mag") != "mag" or not bids.is_native(path)


def _without_t1(subject: Path) -> Scan:
    problem = f"{subject}: it has no anat/*_T1w.nii.gz; add its T1, or leave the subject out"
    return Scan(printable(subject.absolute().name), subject, problem=problem)


def _in_manifest(path: Path) -> list[Scan]:
    try:
        scans = list(read_manifest(path, _scan_of, files_in="t1"))
    except FileError as error:
        raise SettingsError(str(error)) from None
    for scan in scans:  # In a derivative, only a session tells a subject's visits apart.
        if scan.visit != identify(scan.subject).visit:
            scan.session = scan.session or scan.visit
    return scans
