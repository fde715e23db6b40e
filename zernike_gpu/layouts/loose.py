"""Files in a plain folder, and the results of FIRST, ASHS and SynthSeg."""

import re
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.formats import files
from zernike_gpu.formats.icv import read_synthseg_volumes
from zernike_gpu.formats.unread import unread_format
from zernike_gpu.formats.volumes import files_of

from .names import SYNTHSEG, FileSet, file_sets, names_in, read_name, without_by_products

RESULTS_FOLDERS = ("final", "first_results")
"""Where ASHS and fsl_anat put their results, within a subject's folder."""
_SCAN_SUFFIXES = files.VOLUME_SUFFIXES + files.MESH_SUFFIXES + files.SURFACE_SUFFIXES


def readable(folder: Path, names: list[str], pattern: str | None) -> list[Path]:
    """The label maps and meshes among the `names` in a `folder` that match any `pattern`."""
    names = [name for name in names if files.suffix_of(name, _SCAN_SUFFIXES)]
    if pattern:
        names = [name for name in names if (folder / name).match(pattern)]
    paths = [folder / name for name in without_by_products(names)]
    return [path for path in paths if not _has_header(path)]


def _has_header(path: Path) -> bool:
    return files.suffix_of(path.name).startswith(".img") and files_of(path)[0].exists()


def unread(folder: Path, names: list[str], pattern: str | None) -> list[Scan]:
    """A failure for each image or mesh that is not read, unless a converted copy lies beside it."""
    causes = {
        name: cause
        for name in names
        if not files.suffix_of(name, _SCAN_SUFFIXES) and (cause := unread_format(name))
    }
    if not causes:
        return []
    converted = {files.stem_of(name) for name in names if files.suffix_of(name)}
    scans = []
    for name, cause in causes.items():
        path = folder / name
        stem = re.sub(r"(\+(orig|tlrc))?\.\w+(\.(gz|bz2|xz|zst|zip))?$", "", name)
        if stem not in converted and (not pattern or path.match(pattern)):
            scans.append(Scan(files.printable(name), path, problem=f"{path}: {cause}"))
    return scans


def segmentations_among(paths: list[Path]) -> list[FileSet]:
    """Where no two of these `paths` belong together, a side in a name is just part of that name."""
    sets = file_sets(paths)
    if any(len(own.parts) > 1 for own in sets):
        return sets
    return [alone(own.path) if own.parts else own for own in sets]


def alone(path: Path) -> FileSet:
    """The file at `path` as a whole segmentation, whatever side or structure its name states."""
    name = read_name(path.name)
    if name.side or name.structure:
        name = name._replace(subject=files.stem_of(path.name))
    return FileSet(name, path)


def results_in(subject: Path, pattern: str | None) -> list[Path]:
    """The files in a `subject`'s folder whose names show which tool made them, and match."""
    names = names_in(subject)
    for results in RESULTS_FOLDERS:
        if results in names and (found := results_in(subject / results, pattern)):
            return found
    paths = [subject / name for name in names if files.suffix_of(name) and read_name(name).stream]
    return [path for path in paths if not pattern or path.match(pattern)]


def scan_of(subject: str, found: FileSet) -> Scan:
    """The scan of this `subject`, from the files that were `found` for it."""
    return Scan(
        subject=files.printable(subject),
        path=found.path,
        parts=found.parts,
        stream=found.name.stream and files.printable(found.name.stream),
        problem=found.problem,
    )


def add_synthseg_volumes(scans: list[Scan]) -> None:
    """Give SynthSeg's `scans` the intracranial volumes in its tables beside their files."""
    by_folder: dict[Path, list[Scan]] = {}
    for scan in scans:
        if scan.stream == SYNTHSEG and not scan.folder and not scan.icv:
            by_folder.setdefault(scan.path.parent, []).append(scan)
    for folder, own in by_folder.items():
        names = names_in(folder)
        stated: dict[str, dict[float, Path]] = {}
        for table in (folder / name for name in names if name.endswith(".csv")):
            for name, icv in read_synthseg_volumes(table):
                stated.setdefault(files.stem_of(name), {})[icv] = table
        # A row bears the name of SynthSeg's input. That may be lost where there is one of each.
        maps = [name for name in names if SYNTHSEG in name and files.suffix_of(name)]
        only = next(iter(stated)) if len(stated) == len(maps) == 1 else ""
        for scan in own:
            stem = files.stem_of(scan.path.name)
            volumes = stated.get(stem.removesuffix(f"_{SYNTHSEG}")) or stated.get(stem)
            if stem == SYNTHSEG:
                volumes = volumes or stated.get(only)
            if volumes and len(volumes) > 1:
                tables = " and ".join(sorted({table.name for table in volumes.values()}))
                scan.problem = (
                    f"{scan.path}: it has {len(volumes)} intracranial volumes in {tables}; keep one"
                )
            elif volumes:
                ((scan.icv, table),) = volumes.items()
                scan.stats = (table,)
