"""FreeSurfer's and FastSurfer's folders, and the people that their longitudinal runs belong to."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.ids import Identity, identify, longitudinal_run, time_point_identity
from zernike_gpu.core.scan import Scan
from zernike_gpu.formats.files import printable

from .names import (
    SYNTHSEG,
    FileSet,
    Name,
    Wanted,
    is_subfields,
    matching,
    missing,
    names_in,
    one_set,
)

_SEG_ONLY = "aparc.DKTatlas+aseg.deep.mgz"  # Every FastSurfer run has it.
_ASEG = ["aseg.mgz"]
_PARCELLATED = [
    "aparc+aseg.mgz",
    "aparc.DKTatlas+aseg.mapped.mgz",  # FastSurfer's
    _SEG_ONLY,
]
_SYNTHSEG = ["synthseg.mgz", "synthseg.nii.gz"]
_STATS = ["aseg.stats", "aseg.VINN.stats", "aseg+DKT.stats", "aseg+DKT.VINN.stats"]
_IN_EVERY_SUBJECT = re.compile(r"aseg|aparc|wmparc|synthseg|[lr]h\.|brainstemSs|ThalamicNuclei")
_TEMPLATE = re.compile(r"fsaverage.*|cvs_avg35.*|[lr]h\.EC_average|V1_average")
_LISTS_OF_TIME_POINTS = ("base-tps", "base-tps.fastsurfer")


class Longitudinal(NamedTuple):
    """What a subjects folder says of its longitudinal runs."""

    bases: set[str]
    base_of: dict[str, str]  # by time point
    rerun: set[str]  # the time points that have a longitudinal run
    in_place: set[str]  # FastSurfer's time points, which are longitudinal runs themselves

    def kind(self, folder: str) -> str:
        if folder in self.in_place or longitudinal_run(folder):
            return "longitudinal"
        return "base" if folder in self.bases else "cross-sectional"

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
    found = Longitudinal(bases=set(), base_of={}, rerun=set(), in_place=set())
    for name in names_in(subjects):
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
                    if listing.endswith("fastsurfer"):
                        found.in_place.add(Path(time_point).name)
    return found


def is_scan_folder(folder: Path) -> bool | None:
    """Whether FreeSurfer or FastSurfer has worked here, even if it did not finish; or None."""
    if os.access(f"{folder}/mri/aseg.mgz", os.F_OK):
        return True
    try:
        names = os.listdir(f"{folder}/mri")  # noqa: PTH208
    except PermissionError:  # A locked folder may be a subject's, and is then listed as failed.
        return None
    except OSError:
        return False
    return not names or any(name.endswith(".mgz") or name in ("orig", *_SYNTHSEG) for name in names)


def scan_folder_of(file: Path) -> Path | None:
    """For a file whose name is the same in every subject."""
    if _IN_EVERY_SUBJECT.match(file.name) and file.absolute().parent.name in ("mri", "surf"):
        return file.absolute().parents[1]
    return None


def segmentation_in(folder: Path, wanted: Wanted) -> FileSet:
    """The best that a scan `folder` has of what is `wanted`, or else a problem."""
    if wanted.pattern:
        return matching(folder / "mri", wanted.pattern)
    names = _PARCELLATED + _ASEG if wanted.parcels else _ASEG + _PARCELLATED
    if not wanted.subfields:
        for name in names + _SYNTHSEG:
            if os.access(f"{folder}/mri/{name}", os.F_OK):
                stream = SYNTHSEG if name in _SYNTHSEG else None
                return FileSet(Name("", stream=stream), folder.joinpath("mri", name))
    mri = folder / "mri"
    subfields = [mri / name for name in names_in(mri) if is_subfields(name)]
    if wanted.subfields and subfields:
        return one_set(subfields)
    if wanted.subfields:
        return missing(mri, "it has no hippocampal subfields; run FreeSurfer's segment_subregions")
    cause = "it is missing or locked; has this subject's run finished?"
    if subfields:
        cause += ' To measure its subfields instead, pass --segmentation "?h.hippo*Labels*"'
    return missing(mri / names[0], cause)


def scan_in(folder: Path, files: FileSet, longitudinal: Longitudinal) -> Scan:
    """The scan that has these `files` in a scan `folder`, whose neighbours `longitudinal` knows."""
    subject, (person, visit) = longitudinal.subject(folder.name)
    is_fastsurfer = os.access(f"{folder}/mri/{_SEG_ONLY}", os.F_OK)
    if files.name.stream == SYNTHSEG:
        stream = SYNTHSEG
    else:
        stream = (
            f"{'fastsurfer' if is_fastsurfer else 'freesurfer'}-{longitudinal.kind(folder.name)}"
        )
        if files.path.name == _SEG_ONLY:
            stream += "-seg-only"
        if files.name.stream:
            stream += f"+{files.name.stream}"
    return Scan(
        subject=subject,
        path=files.path,
        person=person,
        visit=visit,
        parts=files.parts,
        stream=stream,
        folder=folder,
        stats=_stats(folder, is_plain=not is_fastsurfer and stream != SYNTHSEG),
        problem=_unfinished(folder) or files.problem,
    )


def _stats(folder: Path, is_plain: bool) -> tuple[Path, ...]:
    """A plain FreeSurfer run needs no search. SynthSeg's table has whatever name its user chose."""
    if is_plain and os.access(f"{folder}/stats/aseg.stats", os.F_OK):
        return (folder.joinpath("stats", "aseg.stats"),)
    present = names_in(f"{folder}/stats")
    paths = [folder / "stats" / name for name in _STATS if name in present]
    paths += [folder / "stats" / name for name in present if name.endswith(".csv")]
    if not is_plain:
        for place in (folder / "mri", folder):
            paths += [place / name for name in names_in(place) if name.endswith(".csv")]
    return tuple(paths)


def _unfinished(folder: Path) -> str | None:
    """A run that has failed or is under way may have left an aseg that is not the final one."""
    for name in names_in(f"{folder}/scripts"):
        if name == "recon-all.error":
            cause = "its run ended in an error; see recon-all.log, and run it again"
        elif name.startswith("IsRunning"):
            cause = "its run is under way or was killed; if it has finished, delete this file"
        else:
            continue
        return f"{folder / 'scripts' / name}: {cause}"
    return None
