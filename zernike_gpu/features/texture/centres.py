"""Tables of patch centres that were placed by hand."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zernike_gpu.core.ids import ID_COLUMNS, VISIT_COLUMNS, person_key, visit_key
from zernike_gpu.core.regions import RegionError, normalise, split_side
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import reading
from zernike_gpu.formats.tables import read_table
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.layouts.manifest import cells_of

from .patches import SLICES

_FARTHEST = 1e6  # mm


class _Row(NamedTuple):
    line: int
    visit: str  # or '' for the subject's only scan
    region: str  # a name, a side, both, or '' for the scan's only region
    point: tuple[float, ...]


def are_listed(path: Path, scans: Sequence[Scan]) -> list[bool]:
    """Whether the table has rows for each scan."""
    table = _table_in(path)
    rows = [list(_rows_for(table, scan)) for scan in scans]
    uses = Counter(row.line for own in rows for row in own)
    if not uses:
        raise FileError(
            f"{path}: none of its rows is for one of the scans, such as {scans[0].id!r}; write "
            "subjects and sessions as the table of features does"
        )
    if shared := [line for line, count in uses.items() if count > 1]:
        raise FileError(f"{path}, line {shared[0]}: it fits several scans; give its session")
    return [bool(own) for own in rows]


def centres_of(path: Path, scan: Scan, regions: Collection[str]) -> dict[str, HostArray]:
    """The points in mm, (1, 3) or (3, 3), of each region that the table lists for this scan."""
    rows: dict[str, list[_Row]] = {}
    for row in _rows_for(_table_in(path), scan):
        fitting = [name for name in regions if _fits(row.region, name)]
        if len(fitting) != 1:
            raise RegionError(
                f"{path}, line {row.line}: region {row.region!r} fits {len(fitting) or 'none'} of "
                f"the scan's regions; write one of {', '.join([*regions][:20])}"
            )
        rows.setdefault(fitting[0], []).append(row)
    for name, own in rows.items():
        if len(own) not in (1, SLICES):
            raise FileError(
                f"{path}, line {own[-1].line}: {scan.id} has {len(own)} centres for {name}; give "
                f"one for each of {SLICES} slices, or only the middle one"
            )
    return {name: np.array([row.point for row in own]) for name, own in rows.items()}


def _fits(written: str, region: str) -> bool:
    side, base = split_side(written)
    own_side, own_base = split_side(normalise(region))
    return not written or (side == own_side and base in (own_base, "both"))


def _rows_for(table: dict[str, list[_Row]], scan: Scan) -> Iterator[_Row]:
    visit = visit_key(scan.visit or "")
    return (row for row in table.get(person_key(scan.subject), ()) if row.visit in ("", visit))


def _table_in(path: Path) -> dict[str, list[_Row]]:
    with reading(path, "a table of patch centres"):
        status = path.stat()
    return _read(path.absolute(), (status.st_size, status.st_ctime_ns))


@lru_cache(1)
def _read(path: Path, _version: tuple[int, int]) -> dict[str, list[_Row]]:
    """Rows by subject."""
    table = read_table(path, (*ID_COLUMNS, "x_mm", "x"))
    subject = table.require(*ID_COLUMNS)
    axes = [table.require(f"{axis}_mm", axis) for axis in "xyz"]
    points = np.transpose([table.numbers(axis) for axis in axes])
    if len(faults := np.argwhere(~(abs(points) < _FARTHEST))):
        row, axis = faults[0].tolist()
        raise table.fault(row, axes[axis], "is not a coordinate; give it in mm, or delete the row")

    visits = cells_of(table, table.find(*VISIT_COLUMNS))
    sides = cells_of(table, table.find("side", "hemisphere"))
    regions = cells_of(table, table.find("region"))
    rows: dict[str, list[_Row]] = {}
    for row, name in enumerate(table.text(subject)):
        if not name:
            raise table.fault(row, subject, "is empty; name the subject, or delete the row")
        region, side = normalise(regions[row]), normalise(sides[row])
        if not region or split_side(region)[0] != split_side(side)[0]:
            region = normalise(f"{side} {region}")
        entry = _Row(table.lines[row], visit_key(visits[row]), region, tuple(points[row]))
        rows.setdefault(person_key(name), []).append(entry)
    return rows
