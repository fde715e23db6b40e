"""Tables in Excel workbooks, which calamine parses."""

import io
import re
import zipfile
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from zernike_gpu.errors import FileError

from . import headers
from .cells import cell_text
from .files import reading
from .table_files import Parsed, check_inflation, check_size, unread_format

_MOST_CELLS = 30_000_000
# A cell that is only formatted closes its own tag.
_FILLED_CELL = re.compile(rb"""r=["']([A-Za-z]+)(\d+)[^>]*+(?<!/)>""")


def parse_workbook(path: Path, data: bytes, keys: Collection[str]) -> Parsed:
    """The visible sheet whose header has the most expected names. Two such sheets are refused.

    Args:
        path: For messages.
        data: The file, a zip archive.
        keys: The `column_key` of each name that the header is expected to have.
    """
    _check_archive(path, data)
    with reading(path, "an Excel workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    best: dict[str, tuple[list[str], list[tuple[int, list[Any]]]]] = {}
    most_expected = 0
    for sheet in book.sheets_metadata:
        if sheet.typ != SheetTypeEnum.WorkSheet or sheet.visible != SheetVisibleEnum.Visible:
            continue
        with reading(path, "an Excel workbook"):
            cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            grid = cells.to_python(skip_empty_area=False)
        rows = [(line, row) for line, row in enumerate(grid, 1) if any(map(cell_text, row))]
        if not rows:
            continue
        first = [
            headers.trimmed([cell_text(cell) for cell in row])
            for _, row in islice(rows, headers.ROWS_SEARCHED)
        ]
        index = headers.find_header(first, keys)
        expected = headers.count_expected(first[index], keys)
        if expected > most_expected:
            best, most_expected = {}, expected
        if expected == most_expected:
            header = rows[index][1]
            best[sheet.name] = first[index], [row for row in rows[index:] if row[1] != header]

    if not best:
        raise FileError(f"{path}: it is empty; it needs a header and a row for each subject")
    if len(best) > 1:
        raise FileError(
            f"{path}: any of the sheets {', '.join(map(repr, best))} could be the table; hide the "
            "others, or save the right one as a file of its own"
        )
    [(names, rows)] = best.values()
    columns = [_column([row[index] for _, row in rows]) for index in range(len(names))]
    return Parsed(names, columns, [line for line, _ in rows])


def _check_archive(path: Path, data: bytes) -> None:
    """Calamine allocates a sheet's whole rectangle, so one far cell could end the process."""
    with reading(path, "an Excel workbook"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    if "xl/workbook.xml" not in archive.namelist():
        raise unread_format(
            path, "a zip archive or a document other than .xlsx; unpack it, or save it as .csv"
        )
    unpacked = sum(entry.file_size for entry in archive.infolist())
    check_inflation(path, packed=len(data), unpacked=unpacked)
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            with reading(path, "an Excel workbook"):
                sheet = archive.read(name)
            rows, columns = _extent(sheet)
            check_size(path, rows=rows, columns=columns, most_cells=_MOST_CELLS)


def _extent(sheet: bytes) -> tuple[int, int]:
    """The last row and column with a value."""
    last_row, letters = 0, set()
    for column, row in map(re.Match.groups, _FILLED_CELL.finditer(sheet)):
        letters.add(column)
        last_row = max(last_row, int(row))
    last_column = 0
    for letter in max(letters, key=lambda name: (len(name), name), default=b"").upper():
        last_column = 26 * last_column + letter - ord("A") + 1
    return last_row, last_column


def _column(values: Sequence[Any]) -> Any:
    if all(type(value) is float or value == "" for value in values):
        numbers = [None if value == "" else value for value in values]
        return pa.chunked_array([numbers], pa.float64())
    return pa.chunked_array([[cell_text(value) or None for value in values]], pa.string())
