"""Finding the scans in a study's files and folders."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats import files
from zernike_gpu.formats.volumes import files_of

from . import bids, freesurfer
from .manifest import read_manifest

_SCAN_SUFFIXES = files.VOLUME_SUFFIXES + files.MESH_SUFFIXES + files.SURFACE_SUFFIXES


def find_scans(inputs: Sequence[Path], pattern: str | None, parcels: bool) -> list[Scan]:
    """Every scan in these files, folders and manifests, in order, each with an id of its own.

    Of a subject's segmentations, it takes the one that matches `pattern`; or without a pattern,
    one with cortical parcels if `parcels`.
    """
    if not inputs:
        raise SettingsError("no input was given; name files, folders or a manifest")
    if pattern is not None and not _is_pattern(pattern):
        raise SettingsError("segmentation must be a file's name within each subject's folder")
    search = _Search(pattern, parcels)
    seen: dict[tuple[str, str | None], Scan] = {}
    for path in inputs:
        try:
            scans = list(search.scans_in(path))
        except OSError as error:
            raise SettingsError(
                f"{error.filename or path}: {error.strerror}; check the path and its permissions"
            ) from None
        if not scans:
            wanted = repr(pattern) if pattern else "label maps or meshes"
            raise SettingsError(
                f"{path}: no {wanted} found. Name a FreeSurfer subjects folder, a BIDS derivatives "
                "folder with *_dseg files, or a folder of files; for a folder per subject, add "
                "--segmentation with the file's name"
            )
        _set_sources(scans, path if path.is_dir() else path.parent)
        for scan in scans:
            if (twin := seen.setdefault(scan.key, scan)) is not scan:
                raise SettingsError(
                    f"two inputs have the id {scan.id!r}: {twin.path} and {scan.path}. Leave one "
                    "out, or give each its own subject or session in a manifest"
                )
    return list(seen.values())


def _is_pattern(text: str) -> bool:
    """Whether `Path.glob` takes it."""
    path = Path(text)
    if path.is_absolute() or not path.parts or "\0" in text:
        return False
    return all(part == "**" or "**" not in part for part in path.parts)


def _set_sources(scans: Iterable[Scan], folder: Path) -> None:
    prefix = f"{folder.as_posix()}/"
    for scan in scans:
        path = scan.path.as_posix()
        if path.startswith(prefix):  # Nearly always, and many times quicker.
            source = path.removeprefix(prefix)
        elif scan.path.drive == folder.drive:
            source = os.path.relpath(path, folder).replace(os.sep, "/")
        else:
            source = path
        scan.source = files.printable(source)


class _Search:
    """It lists a folder that several scans depend on only once."""

    def __init__(self, pattern: str | None, parcels: bool) -> None:
        self._pattern, self._parcels = pattern, parcels
        self._label_tables = bids.Inheritance("dseg.tsv")
        self._longitudinal = cache(freesurfer.read_longitudinal)

    def scans_in(self, path: Path) -> Iterable[Scan]:
        if path.is_dir():
            return self._scans_in_folder(path)
        path.lstat()  # A wrong path is a wrong call. A dangling link is one unreadable file.
        if files.suffix_of(path.name, files.TABLE_SUFFIXES):
            return read_manifest(path, self._one_scan)
        return [self._one_scan(path)]

    def _scans_in_folder(self, path: Path) -> list[Scan]:
        if freesurfer.is_scan_folder(path):
            return [self._in_scan_folder(path)]
        with os.scandir(path) as listing:
            entries = sorted((e.name, e.is_dir()) for e in listing if not e.name.startswith("."))
        folders = [path / name for name, is_folder in entries if is_folder]
        verdicts = [freesurfer.is_scan_folder(folder) for folder in folders]
        if any(verdicts):
            subjects = [
                folder for folder, verdict in zip(folders, verdicts) if verdict is not False
            ]
            subjects = self._longitudinal(path).scan_folders(subjects)
            return [self._in_scan_folder(folder) for folder in subjects]
        if scans := bids.find_scans(
            path, folders, pattern=self._pattern, parcels=self._parcels, tables=self._label_tables
        ):
            return scans
        loose = [path / name for name, is_folder in entries if not is_folder]
        if scans := [self._one_scan(file) for file in loose if self._is_wanted(file)]:
            return scans
        if self._pattern:
            for folder in folders:
                file, problem = _matching(folder, self._pattern)
                scans.append(Scan(files.printable(folder.name), file, problem=problem))
        return [] if all(scan.problem for scan in scans) else scans

    def _is_wanted(self, file: Path) -> bool:
        if self._pattern and not file.match(self._pattern):
            return False
        suffix = files.suffix_of(file.name, _SCAN_SUFFIXES)
        has_header = suffix.startswith(".img") and files_of(file)[0].exists()
        return bool(suffix) and not has_header

    def _one_scan(self, path: Path) -> Scan:
        """The scan in a file, or in a FreeSurfer scan folder."""
        if not files.suffix_of(path.name) and path.is_dir():
            return self._in_scan_folder(path)
        if scan := bids.scan_of(path, self._label_tables):
            return scan
        if folder := freesurfer.scan_folder_of(path):
            return self._freesurfer_scan(folder, path)
        return Scan(files.printable(files.stem_of(path.name)), path)

    def _in_scan_folder(self, folder: Path) -> Scan:
        if self._pattern:
            path, problem = _matching(folder / "mri", self._pattern)
        else:
            path, problem = freesurfer.segmentation_in(folder, self._parcels)
        return self._freesurfer_scan(folder, path, problem)

    def _freesurfer_scan(self, folder: Path, path: Path, problem: str | None = None) -> Scan:
        named = folder.resolve() if folder.name in ("", "..") else folder
        subject, (person, visit) = self._longitudinal(named.parent).subject(named.name)
        stats = folder / freesurfer.STATS
        return Scan(subject, path, person=person, visit=visit, stats=stats, problem=problem)


def _matching(folder: Path, pattern: str) -> tuple[Path, str | None]:
    """The one file that matches, or else a problem."""
    found = sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))
    if len(found) == 1:
        return found[0], None
    cause = f"{len(found)} files match; narrow --segmentation" if found else "no file matches"
    return folder / pattern, f"{folder / pattern}: {cause}"
