"""Finding the scans in a study's files and folders."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats import files

from . import bids, caps, freesurfer, loose
from .manifest import read_manifest
from .names import NO_NAME, FileSet, Wanted, matching, missing, one_set

_INNER_ROOTS = ("subjects", "hippunfold")  # Clinica and HippUnfold 1 put the subjects in these.


def find_scans(inputs: Sequence[Path], wanted: Wanted) -> list[Scan]:
    """Every scan in these files, folders and manifests, in order, each with an id of its own.

    Args:
        inputs: Their paths.
        wanted: Which to take, where a subject has several segmentations.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     for name in ("s1_lh.ply", "s1_rh.ply"):
    ...         Path(folder, name).touch()
    ...     [(scan.subject, scan.source) for scan in find_scans([Path(folder)], Wanted())]
    [('s1', 's1_lh.ply;s1_rh.ply')]
    """
    if not inputs:
        raise SettingsError("no input was given; name files, folders or a manifest")
    if wanted.pattern is not None and not _is_pattern(wanted.pattern):
        raise SettingsError("segmentation must be a file's name within each subject's folder")
    scans = list(_Search(wanted).scans_in(inputs))
    loose.add_synthseg_volumes(scans)
    if len({(part.side, part.structure) for scan in scans for part in scan.parts}) == 1:
        for scan in scans:  # A study of one side has no pairs, and its regions need no side.
            scan.parts = ()
    seen: dict[tuple[str, str | None], Scan] = {}
    for scan in scans:
        if (twin := seen.setdefault(scan.key, scan)) is not scan:
            raise SettingsError(
                f"two inputs have the id {scan.id!r}: {twin.path} and {scan.path}. Leave one "
                "out, or give each its own subject or session in a manifest"
            )
    return scans


def _is_pattern(text: str) -> bool:
    """Whether `Path.glob` takes it."""
    path = Path(text)
    if path.is_absolute() or not path.parts or "\0" in text:
        return False
    return all(part == "**" or "**" not in part for part in path.parts)


@contextmanager
def as_wrong_call(path: Path) -> Iterator[None]:
    """Go around the search of an input: if its `path` cannot be read, the call must change."""
    try:
        yield
    except OSError as error:
        raise SettingsError(
            f"{error.filename or path}: {error.strerror}; check the path and its permissions"
        ) from None


def _with_sources(scans: Iterable[Scan], folder: Path) -> Iterator[Scan]:
    prefix = "" if folder == Path() else f"{folder.as_posix()}/"

    def source(file: Path) -> str:
        path = file.as_posix()
        if path.startswith(prefix) and (prefix or not file.is_absolute()):
            return path.removeprefix(prefix)  # Nearly always, and many times quicker.
        if file.drive == folder.drive:
            return os.path.relpath(path, folder).replace(os.sep, "/")
        return path

    for scan in scans:
        scan.source = files.printable(";".join(source(own.path) for own in scan.parts or [scan]))
        yield scan


class _Search:
    """It lists a folder that several scans depend on only once."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._label_tables = bids.Inheritance("dseg.tsv")
        self._longitudinal = cache(freesurfer.read_longitudinal)

    def scans_in(self, inputs: Sequence[Path]) -> Iterator[Scan]:
        """Files that are named one by one are paired as they would be in a folder."""
        plain = dict.fromkeys(path for path in inputs if self._is_plain_file(path))
        by_first_file = {own.path: own for own in loose.segmentations_among(list(plain))}
        for path in inputs:
            with as_wrong_call(path):
                if path in by_first_file:
                    yield from _with_sources([self._scan_of(by_first_file[path])], path.parent)
                elif path in plain:
                    continue  # It is part of another file's scan.
                elif not path.is_dir():
                    yield from _with_sources(read_manifest(path, self._one_scan), path.parent)
                elif scans := self._scans_in_folder(path):
                    yield from _with_sources(scans, path)
                else:
                    raise self._nothing_in(path)

    @staticmethod
    def _is_plain_file(path: Path) -> bool:
        with as_wrong_call(path):
            path.lstat()  # A wrong path is a wrong call. A dangling link is one unreadable file.
            return not path.is_dir() and not files.suffix_of(path.name, files.TABLE_SUFFIXES)

    def _nothing_in(self, path: Path) -> SettingsError:
        wanted = repr(self._wanted.pattern) if self._wanted.pattern else "label maps or meshes"
        return SettingsError(
            f"{path}: no {wanted} found. Name a FreeSurfer subjects folder, a BIDS derivatives "
            "folder with *_dseg files, or a folder of files; for a folder per subject, add "
            "--segmentation with the file's name. For raw T1s, run `zernike-gpu segment` first"
        )

    def _scans_in_folder(self, path: Path) -> list[Scan]:
        if freesurfer.is_scan_folder(path):
            return [self._in_scan_folder(path)]
        with os.scandir(path) as listing:
            entries = sorted((e.name, e.is_dir()) for e in listing if not e.name.startswith("."))
        folders = [path / name for name, is_folder in entries if is_folder]
        names = [name for name, is_folder in entries if not is_folder]
        if scans := self._in_subjects_folder(path, folders):
            return scans
        subjects = bids.subjects_in(path, folders)
        if scans := bids.find_scans(subjects, self._wanted, self._label_tables):
            return scans

        pattern = self._wanted.pattern
        unread = loose.unread(path, names, pattern)
        paths = self._results_among(folders) or loose.readable(path, names, pattern)
        if paths:
            return [*map(self._scan_of, loose.segmentations_among(paths)), *unread]
        return (
            caps.find_scans(subjects, self._in_scan_folder)
            or self._in_folder_per_subject(folders)
            or self._in_inner_root(folders)
            or unread
        )

    def _in_subjects_folder(self, path: Path, folders: list[Path]) -> list[Scan]:
        verdicts = [freesurfer.is_scan_folder(folder) for folder in folders]
        if not any(verdicts):
            return []
        subjects = [folder for folder, verdict in zip(folders, verdicts) if verdict is not False]
        longitudinal = self._longitudinal(path)
        return [
            freesurfer.scan_in(
                folder, freesurfer.segmentation_in(folder, self._wanted), longitudinal
            )
            for folder in longitudinal.scan_folders(subjects)
        ]

    def _results_among(self, folders: list[Path]) -> list[Path]:
        """In one subject's working folder, where the images beside the results are not scans."""
        return [
            path
            for folder in folders
            if folder.name in loose.RESULTS_FOLDERS
            for path in loose.results_in(folder, self._wanted.pattern)
        ]

    def _in_folder_per_subject(self, folders: list[Path]) -> list[Scan]:
        found = [self._in_subject(folder) for folder in folders]
        if all(own.name is NO_NAME for own in found):
            return []
        return [loose.scan_of(folder.name, own) for folder, own in zip(folders, found)]

    def _in_subject(self, folder: Path) -> FileSet:
        pattern = self._wanted.pattern
        if pattern:
            found = matching(folder, pattern)
        else:
            found = missing(folder, "it has no segmentation; has its run finished?")
        if found.name is NO_NAME and (results := loose.results_in(folder, pattern)):
            return one_set(results)
        return found

    def _in_inner_root(self, folders: list[Path]) -> list[Scan]:
        roots = [folder for folder in folders if folder.name in _INNER_ROOTS]
        return self._scans_in_folder(roots[0]) if len(roots) == 1 else []

    def _one_scan(self, path: Path) -> Scan:
        """The scan in a file, or in one subject's folder."""
        if files.suffix_of(path.name) or not path.is_dir():
            return self._scan_of(loose.alone(path))
        if not freesurfer.is_scan_folder(path) and loose.results_in(path, pattern=None):
            return loose.scan_of(path.name, self._in_subject(path))
        return self._in_scan_folder(path)

    def _scan_of(self, found: FileSet) -> Scan:
        if bids.is_segmentation(found.path.name):
            return bids.scan_of(found, self._label_tables)
        if folder := freesurfer.scan_folder_of(found.path):
            return self._in_scan_folder(folder, found)
        return loose.scan_of(found.name.subject or found.path.resolve().parent.name, found)

    def _in_scan_folder(self, folder: Path, found: FileSet | None = None) -> Scan:
        found = found or freesurfer.segmentation_in(folder, self._wanted)
        if folder.name in ("", ".."):
            folder = folder.resolve()
        return freesurfer.scan_in(folder, found, self._longitudinal(folder.parent))
