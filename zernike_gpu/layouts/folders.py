"""Finding the scans in a study's files and folders."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zernike_gpu.errors import SettingsError
from zernike_gpu.formats import files
from zernike_gpu.formats.volumes import files_of
from zernike_gpu.pipeline.recipe import Scan

from . import bids
from .manifest import read_manifest

_SCAN_SUFFIXES = files.VOLUME_SUFFIXES + files.MESH_SUFFIXES + files.SURFACE_SUFFIXES
_ASEG = ("aseg.mgz",)
# FreeSurfer's own, then FastSurfer's with and without its surface stream.
_PARCELLATED = (
    *("aparc+aseg.mgz", "aparc.DKTatlas+aseg.mapped.mgz", "aparc.DKTatlas+aseg.deep.mgz"),
)
_STATS = Path("stats", "aseg.stats")
_IN_EVERY_SUBJECT = re.compile(r"aseg|aparc|wmparc|[lr]h\.|brainstemSs|ThalamicNuclei")
_TEMPLATE = re.compile(r"fsaverage.*|cvs_avg35.*|[lr]h\.EC_average|V1_average")


@dataclass(frozen=True)
class Choice:
    """Which of a subject's segmentations to take."""

    pattern: str | None = None  # the user's, with wildcards
    cortex: bool = False  # whether cortical parcels are needed
    tables_in: bids.Listing = field(default_factory=bids.table_listing)


def find_scans(inputs: Sequence[Path], choice: Choice) -> list[Scan]:
    """Every scan in these files, folders and manifests, in order, each with an id of its own."""
    if not inputs:
        raise SettingsError("no input was given; name files, folders or a manifest")
    seen: dict[tuple[str, str | None], Scan] = {}
    for path in inputs:
        try:
            scans = list(_scans_in(path, choice))
        except OSError as error:
            raise SettingsError(
                f"{error.filename or path}: {error.strerror}; check the path and its permissions"
            ) from None
        if not scans:
            wanted = repr(choice.pattern) if choice.pattern else "label maps or meshes"
            raise SettingsError(
                f"{path}: no {wanted} found. Name a FreeSurfer subjects folder, a BIDS derivatives "
                "folder with *_dseg files, or a folder of files; for a folder per subject, add "
                "--segmentation with the file's name"
            )
        for scan in scans:
            scan.subject = files.printable(scan.subject)
            if (twin := seen.setdefault((scan.subject, scan.session), scan)) is not scan:
                raise SettingsError(
                    f"two inputs have the id {scan.id!r}: {twin.path} and {scan.path}. Leave one "
                    "out, or give each its own subject or session in a manifest"
                )
    return list(seen.values())


def _scans_in(path: Path, choice: Choice) -> Iterable[Scan]:
    if not path.is_dir():
        path.lstat()  # A wrong path is a wrong call. A dangling link is one unreadable file.
        if files.suffix_of(path.name, files.TABLE_SUFFIXES):
            return read_manifest(path, lambda entry: _one_scan(entry, choice))
        return [_one_scan(path, choice)]
    if _is_scan_folder(path):
        return [_in_scan_folder(path, choice)]
    with os.scandir(path) as listing:
        entries = sorted((e.name, e.is_dir()) for e in listing if not e.name.startswith("."))
    folders = [path / name for name, is_folder in entries if is_folder]
    verdicts = [*map(_is_scan_folder, folders)]
    if any(verdicts):
        subjects = [folder for folder, verdict in zip(folders, verdicts) if verdict is not False]
        return [_in_scan_folder(folder, choice) for folder in _without_templates(subjects)]
    if scans := bids.find_scans(path, folders, choice.pattern, choice.cortex, choice.tables_in):
        return scans
    loose = [path / name for name, is_folder in entries if not is_folder]
    if choice.pattern:
        loose = [file for file in loose if file.match(choice.pattern)]
    if scans := list(_loose_scans(loose, choice)):
        return scans
    scans = [_matching(f.name, f, choice.pattern) for f in folders] if choice.pattern else []
    return [] if all(scan.problem for scan in scans) else scans


def _loose_scans(paths: Iterable[Path], choice: Choice) -> Iterator[Scan]:
    for path in paths:
        suffix = files.suffix_of(path.name, _SCAN_SUFFIXES)
        if suffix and not (suffix.startswith(".img") and files_of(path)[0].exists()):
            yield _one_scan(path, choice)


def _one_scan(path: Path, choice: Choice) -> Scan:
    """The scan in a file, or in a FreeSurfer scan folder."""
    name = path.name
    if not files.suffix_of(name) and path.is_dir():
        return _in_scan_folder(path, choice)
    if scan := bids.scan_of(path, choice.tables_in):
        return scan
    if _IN_EVERY_SUBJECT.match(name) and path.absolute().parent.name in ("mri", "surf"):
        folder = path.absolute().parents[1]
        return Scan(_subject_of(folder), path, stats=folder / _STATS)
    return Scan(files.stem_of(name), path)


def _subject_of(folder: Path) -> str:
    """A longitudinal run keeps its time point's name, which is the one in users' own tables."""
    name = folder.resolve().name if folder.name in ("", "..") else folder.name
    return name.partition(".long.")[0]


def _in_scan_folder(folder: Path, choice: Choice) -> Scan:
    subject, mri = _subject_of(folder), folder / "mri"
    if choice.pattern:
        scan = _matching(subject, mri, choice.pattern)
    else:
        names = _PARCELLATED + _ASEG if choice.cortex else _ASEG + _PARCELLATED
        found = next((file for name in names if os.access(file := mri / name, os.F_OK)), None)
        scan = Scan(subject, found or mri / names[0])
        if not found:
            scan.problem = f"{scan.path}: it is missing or locked; has this subject's run finished?"
    scan.stats = folder / _STATS
    return scan


def _matching(subject: str, folder: Path, pattern: str) -> Scan:
    found = sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))
    if len(found) == 1:
        return Scan(subject, found[0])
    cause = f"{len(found)} files match; narrow --segmentation" if found else "no file matches"
    return Scan(subject, folder / pattern, problem=f"{folder / pattern}: {cause}")


def _is_scan_folder(folder: Path) -> bool | None:
    """Whether FreeSurfer or FastSurfer has worked here, even if it did not finish; or None."""
    mri = folder / "mri"
    try:
        if not mri.is_dir():
            return False
        if (mri / "aseg.mgz").exists():
            return True
        names = [path.name for path in mri.iterdir()]
    except PermissionError:  # A locked folder may be a subject's, and is then listed as failed.
        return None
    return not names or any(name.endswith(".mgz") or name == "orig" for name in names)


def _without_templates(folders: list[Path]) -> list[Path]:
    """Leave out average brains, longitudinal bases, and runs that have a longitudinal twin."""
    superseded = {
        name for f in folders if ".long." in f.name for name in f.name.partition(".long.")[::2]
    }
    return [
        folder
        for folder in folders
        if folder.name not in superseded
        and not _TEMPLATE.fullmatch(folder.name)
        and (".long." in folder.name or not _is_base(folder))
    ]


def _is_base(folder: Path) -> bool:
    return any(
        os.access(f"{folder}/{name}", os.F_OK) for name in ("base-tps", "base-tps.fastsurfer")
    )
