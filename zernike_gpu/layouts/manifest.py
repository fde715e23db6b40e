"""Manifests: tables that list each subject's files."""

from collections.abc import Callable, Iterator
from math import isnan
from pathlib import Path

from zernike_gpu.errors import FileError
from zernike_gpu.pipeline.recipe import Scan

SMALLEST_ICV = 100_000
"""In mm³. A smaller one was surely given in cm³."""
_SUBJECT = ("subject", "participant_id", "subject_id")
_SESSION = ("session", "session_id")


def path_in(manifest: Path, cell: str) -> Path:
    """The file that a cell names. Windows writes its own separator."""
    return manifest.parent / Path(cell.replace("\\", "/")).expanduser()


def read_manifest(path: Path, scan_at: Callable[[Path], Scan]) -> Iterator[Scan]:
    """`scan_at` gives the scan in a file or a FreeSurfer folder."""
    from zernike_gpu.formats.tables import MISSING, read_table

    table = read_table(path, (*_SUBJECT, "segmentation"))
    subject, segmentation = table.require(*_SUBJECT), table.require("segmentation")
    session, icv = table.find(*_SESSION), table.find("icv_mm3")
    if not len(table):
        raise FileError(f"{path}: it has a header and no rows; add a row for each subject")
    cells = {name: table.text(name) for name in table.columns}
    others = [name for name in cells if name not in (subject, segmentation, session, icv)]
    volumes = table.numbers(icv) if icv else None

    for row in range(len(table)):
        name, file = cells[subject][row], cells[segmentation][row]
        if not name:
            raise table.fault(row, subject, "is empty; name the subject, or delete the row")
        if file.lower() in MISSING:
            problem = str(table.fault(row, segmentation, "names no file; fill it in"))
            scan = Scan(name, path, problem=problem)
        else:
            scan = scan_at(path_in(path, file))
        scan.subject, scan.session = name, None
        if session and cells[session][row].lower() not in MISSING:
            scan.session = cells[session][row]
        if icv and volumes is not None and not isnan(volumes[row]):
            if volumes[row] < SMALLEST_ICV:
                raise table.fault(row, icv, "is too small for mm³; multiply cm³ by 1000")
            scan.icv = float(volumes[row])
        scan.manifest = path
        scan.extra = {other: cells[other][row] for other in others}
        yield scan
