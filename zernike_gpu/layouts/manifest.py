"""Manifests: tables that list each subject's files."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING

from zernike_gpu.core.ids import (
    ID_COLUMNS,
    PERSON_COLUMNS,
    SESSION_COLUMNS,
    VISIT_COLUMNS,
    identify,
)
from zernike_gpu.core.regions import SIDES
from zernike_gpu.core.scan import Part, Scan
from zernike_gpu.errors import FileError

if TYPE_CHECKING:
    from zernike_gpu.formats.tables import Table

SMALLEST_ICV = 100_000
"""In mm³. A smaller one was surely given in cm³."""
_YES_OR_NO = {"", "0", "1", "yes", "no", "y", "n", "true", "false"}


def path_in(manifest: Path, cell: str) -> Path:
    """The file that a cell names. Windows writes its own separator."""
    # Path.expanduser would refuse a file whose name merely starts with a tilde.
    return manifest.parent / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111


def cells_of(table: "Table", column: str | None) -> list[str]:
    """An optional column's text, with '' for whatever is missing."""
    from zernike_gpu.formats.tables import MISSING

    if column is None:
        return [""] * len(table)
    return ["" if cell.lower() in MISSING else cell for cell in table.text(column)]


def read_manifest(
    path: Path, scan_at: Callable[[Path], Scan], files_in: str = "segmentation"
) -> Iterator[Scan]:
    """`scan_at` gives the scan in a file or a FreeSurfer folder, of the column `files_in`."""
    from zernike_gpu.formats.tables import read_table

    side_columns = {side: f"segmentation_{side}" for side in SIDES if files_in == "segmentation"}
    table = read_table(path, (*ID_COLUMNS, files_in, "t1", *side_columns.values()))
    subject = table.require(*ID_COLUMNS)
    by_side = {side: own for side, name in side_columns.items() if (own := table.find(name))}
    if not by_side and not table.find(files_in) and table.find("t1"):
        raise FileError(
            f"{path}: it has a t1 column and no {files_in} column; add one, or pass it to "
            "`zernike-gpu segment` first"
        )
    segmentation = table.find(files_in) if by_side else table.require(files_in)
    session, visit = table.find(*SESSION_COLUMNS), table.find(*VISIT_COLUMNS)
    person, icv = _person_column(table), table.find("icv_mm3")
    stream = table.find("stream")
    if not len(table):
        raise FileError(f"{path}: it has a header and no rows; add a row for each subject")

    # These are in the table of features already, so they are not copied to it.
    taken = {subject, segmentation, session, icv, stream, *by_side.values()}
    taken |= {person, visit} & {"person", "visit"}
    others = {name: table.text(name) for name in table.columns if name not in taken}
    subjects, files = table.text(subject), cells_of(table, segmentation)
    sessions, visits = cells_of(table, session), cells_of(table, visit)
    files_by_side = {side: cells_of(table, column) for side, column in by_side.items()}
    people, streams = cells_of(table, person), cells_of(table, stream)
    person_of = {name: who for name, who in zip(subjects, people) if who}
    volumes = table.numbers(icv) if icv else None

    for row, name in enumerate(subjects):
        if not name:
            raise table.fault(row, subject, "is empty; name the subject, or delete the row")
        if files[row]:
            found = scan_at(path_in(path, files[row]))
        elif sides := {side: cells[row] for side, cells in files_by_side.items() if cells[row]}:
            found = _joined({side: scan_at(path_in(path, cell)) for side, cell in sides.items()})
        else:
            column = segmentation or next(iter(by_side.values()))
            problem = str(table.fault(row, column, "names no file; fill it in"))
            found = Scan(name, path, problem=problem)
        # Under another id, a folder's base or a file's name may be shared by unrelated people.
        known = (found.person, found.visit) if found.subject == name else identify(name)
        scan = replace(
            found,
            subject=name,
            session=sessions[row] or None,
            person=people[row] or person_of.get(name) or known[0],
            visit=visits[row] or known[1],
            stream=streams[row] or found.stream,
            manifest=path,
            cells={other: cells[row] for other, cells in others.items()},
        )
        if icv and volumes is not None and not isnan(volumes[row]):
            if volumes[row] < SMALLEST_ICV:
                raise table.fault(row, icv, "is too small for mm³; multiply cm³ by 1000")
            scan.icv = float(volumes[row])
        yield scan


def _joined(scans: dict[str, Scan]) -> Scan:
    """One scan, from that of each side's file."""
    parts = [Part(scan.path, side, label_table=scan.label_table) for side, scan in scans.items()]
    problem = next((scan.problem for scan in scans.values() if scan.problem), None)
    first, *_ = scans.values()
    return replace(first, parts=tuple(parts), problem=problem)


def _person_column(table: "Table") -> str | None:
    """A column `patient` may say whether someone is a patient, and not who they are."""
    for name in PERSON_COLUMNS:
        if column := table.find(name):
            values = {cell.lower() for cell in cells_of(table, column)}
            if name != "patient" or not values <= _YES_OR_NO:
                return column
    return None
