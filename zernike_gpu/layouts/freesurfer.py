"""FreeSurfer's and FastSurfer's folders, and the people that their longitudinal runs belong to."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.ids import Identity, identify, longitudinal_run, time_point_identity
from zernike_gpu.formats.files import printable

STATS = Path("stats", "aseg.stats")
_ASEG = ["aseg.mgz"]
_PARCELLATED = [
    "aparc+aseg.mgz",
    "aparc.DKTatlas+aseg.mapped.mgz",  # FastSurfer's
    "aparc.DKTatlas+aseg.deep.mgz",  # FastSurfer's, without its surface stream
]
_IN_EVERY_SUBJECT = re.compile(r"aseg|aparc|wmparc|[lr]h\.|brainstemSs|ThalamicNuclei")
_TEMPLATE = re.compile(r"fsaverage.*|cvs_avg35.*|[lr]h\.EC_average|V1_average")
_LISTS_OF_TIME_POINTS = ("base-tps", "base-tps.fastsurfer")


class Longitudinal(NamedTuple):
    """What a subjects folder says of its longitudinal runs."""

    bases: set[str]
    base_of: dict[str, str]  # by time point
    rerun: set[str]  # the time points that have a longitudinal run

    def subject(self, folder: str) -> tuple[str, Identity]:
        """A longitudinal run keeps its time point's name, which is the one in users' tables."""
        time_point, base = longitudinal_run(folder) or (folder, self.base_of.get(folder))
        time_point = printable(time_point)
        if base is None:
            return time_point, identify(time_point)
        return time_point, time_point_identity(time_point, printable(base))

    def scan_folders(self, folders: Iterable[Path]) -> list[Path]:
        """Leave out average brains, bases, and runs that have a longitudinal twin."""
        skipped = self.bases | self.rerun
        return [
            folder
            for folder in folders
            if folder.name not in skipped and not _TEMPLATE.fullmatch(folder.name)
        ]


def read_longitudinal(subjects: Path) -> Longitudinal:
    found = Longitudinal(bases=set(), base_of={}, rerun=set())
    # A scan folder may be open to a user who may not list its neighbours.
    names = os.listdir(subjects) if os.access(subjects, os.R_OK) else []  # noqa: PTH208
    for name in sorted(names):
        if run := longitudinal_run(name):
            time_point, base = run
            found.bases.add(base)
            found.base_of.setdefault(time_point, base)
            found.rerun.add(time_point)
            continue
        for listing in _LISTS_OF_TIME_POINTS:
            if os.access(path := f"{subjects}/{name}/{listing}", os.R_OK):
                found.bases.add(name)
                for time_point in os.fsdecode(Path(path).read_bytes()).split():
                    found.base_of.setdefault(Path(time_point).name, name)
    return found


def is_scan_folder(folder: Path) -> bool | None:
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


def scan_folder_of(file: Path) -> Path | None:
    """For a file whose name is the same in every subject."""
    if _IN_EVERY_SUBJECT.match(file.name) and file.absolute().parent.name in ("mri", "surf"):
        return file.absolute().parents[1]
    return None


def segmentation_in(folder: Path, parcels: bool) -> tuple[Path, str | None]:
    """The best file, and a problem if there is none."""
    mri = folder / "mri"
    names = _PARCELLATED + _ASEG if parcels else _ASEG + _PARCELLATED
    for name in names:
        if os.access(path := mri / name, os.F_OK):
            return path, None
    missing = mri / names[0]
    return missing, f"{missing}: it is missing or locked; has this subject's run finished?"
