"""FreeSurfer's runs in Clinica's CAPS folders."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.formats.files import printable

from .names import names_in


def find_scans(subjects: list[Path], scan_in: Callable[[Path], Scan]) -> list[Scan]:
    """A scan for each session of these `subjects`; none if no subject has a FreeSurfer run.

    `scan_in` gives the scan in a FreeSurfer scan folder.
    """
    scans, any_found = [], False
    for subject in subjects:
        name = printable(subject.absolute().name)
        sessions = [session for session in names_in(subject) if session.startswith("ses-")]
        runs = {session: found for session in sessions if (found := _runs(subject / session))}
        any_found = any_found or bool(runs)
        for session, folders in runs.items():
            scan = scan_in(folders[0])
            if len(folders) > 1:
                scan.problem = (
                    f"{subject / session}: it has {len(folders)} longitudinal runs; name the "
                    "folder of one in a manifest"
                )
            scans.append(
                replace(scan, subject=name, session=printable(session), person="", visit=None)
            )
        if not runs:
            problem = f"{subject}: it has no FreeSurfer run; has t1-freesurfer finished?"
            scans.append(Scan(name, subject, problem=problem))
    return scans if any_found else []


def _runs(session: Path) -> list[Path]:
    """Its longitudinal runs if it has any, or else its cross-sectional one."""
    t1 = f"{session}/t1"
    longitudinal = [
        run
        for name in names_in(t1)
        if name.startswith("long-")
        for run in _scan_folders(f"{t1}/{name}/freesurfer_longitudinal")
    ]
    return longitudinal or _scan_folders(f"{t1}/freesurfer_cross_sectional")


def _scan_folders(pipeline: str) -> list[Path]:
    return [Path(pipeline, name) for name in names_in(pipeline) if name.startswith("sub-")]
