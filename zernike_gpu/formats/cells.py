"""What the cells of one column mean: text, a number, or nothing.

A column is an Arrow chunked array, of strings or of numbers. An empty cell may be null.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zernike_gpu.kernels.device import HostArray

from .export import NUMBER

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", ".", "?", "-", "–", "—"),
    *("#n/a", "#na", "#null!", "#div/0!", "#value!", "#num!"),
)
"""Cells that hold no number or file, in lower case. `categories` keeps some of them as values."""

_MINUS = "−"
_SPACE_IN_NUMBER = "[ \u00a0\u2009\u202f'’]"
_LIKE_A_NUMBER = rf"^[+\-{_MINUS}]?[.,]?\d(\d|[.,]\d|{_SPACE_IN_NUMBER}\d{{3}})*\.?([eE][+-]?\d+)?$"
_DATE = r"^\d\d?\.\d\d?\.\d+$"
_POSITIVE = re.compile(r"\++|\+/-|±|pos|positive", re.IGNORECASE)
_FIRST_CELLS = 64


class CellError(Exception):
    """A cell is not the number that it should be. The table adds the file and the line."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row = row
        self.problem = problem


def is_text(column: Any) -> bool:
    """Whether a `column` holds strings, which may still spell numbers."""
    return bool(pa.types.is_string(column.type))


def cell_text(cell: object) -> str:
    """A whole number has no decimals, since a spreadsheet or a NaN makes floats of ids and groups.

    >>> [cell_text(cell) for cell in (" 007 ", 7.0, 0.5, None, math.nan)]
    ['007', '7', '0.5', '', '']
    """
    if cell is None:
        return ""
    if isinstance(cell, float | np.floating):
        if math.isnan(cell):
            return ""
        if cell.is_integer() and abs(float(cell)) < 1e16:
            return str(int(cell))
    return str(cell).strip()


def text(column: Any) -> list[str]:
    """Each cell of a `column` as `cell_text` gives it."""
    if is_text(column):
        return [cell or "" for cell in pc.utf8_trim_whitespace(column).to_pylist()]
    if pa.types.is_float32(column.type):  # Its 0.1 would be 0.10000000149011612 as a double.
        return [cell_text(cell) for cell in _floats(column).astype(np.float32)]
    return [cell_text(cell) for cell in column.to_pylist()]


def categories(column: Any) -> list[str | None]:
    """As `text`, with None for missing. "none" is a value among words, as "-" is beside "+"."""
    cells = text(column)
    distinct = set(cells)
    meaning = {cell: None if cell.lower() in MISSING else cell for cell in distinct}
    if any(_POSITIVE.fullmatch(cell) for cell in distinct):
        meaning |= dict.fromkeys(["-", "–", _MINUS], "-")
    nones = [cell for cell in distinct if cell.lower() == "none"]
    if nones and not is_numeric(column):
        meaning |= {cell: cell for cell in nones}
    return [meaning[cell] for cell in cells]


def is_numeric(column: Any) -> bool:
    """Whether most filled cells are numbers."""
    if (values := _floats_if_plain(column)) is not None:
        return not np.isnan(values).all()
    filled = _without_missing(pc.utf8_trim_whitespace(column)).drop_null()
    return 2 * (_count(filled, _LIKE_A_NUMBER) - _count(filled, _DATE)) > len(filled)


def shows_decimals(column: Any, mark: str) -> bool:
    """Whether this is a column of numbers in which `mark` can only be the decimal mark."""
    if not is_text(column) or not may_hold(column, mark):
        return False
    column = pc.utf8_trim_whitespace(column)
    return _has_sure_decimals(column, mark) and is_numeric(column)


def numbers(column: Any, column_with_decimals: Callable[[str], str | None]) -> HostArray:
    """Finite floats, with NaN where a cell is missing.

    Args:
        column: The cells.
        column_with_decimals: Given "." or ",", names a column of the same table that has it as
            its decimal mark, if there is one. `1.020` and `1,020` depend on that.
    """
    for tidied in _ever_tidier(column, column_with_decimals):
        if (values := _floats_if_plain(tidied)) is not None:
            break
    else:
        row = pc.index(pc.match_substring_regex(tidied, f"^{NUMBER}$"), False).as_py()
        raise CellError(row, "is not a number; write digits only, or leave it empty")
    if np.isinf(values).any():
        raise CellError(
            int(np.isinf(values).argmax()),
            "is not a number, or is too large for one; correct it, or leave it empty",
        )
    if is_text(column) and (other := column_with_decimals(",")):
        _refuse_ambiguous_points(column, other)
    return values


def _ever_tidier(column: Any, column_with_decimals: Callable[[str], str | None]) -> Iterator[Any]:
    """Each step costs as much as parsing does, and most columns need none or only the first."""
    yield column
    column = _without_missing(column)
    yield column
    if _has_sure_decimals(column.slice(0, _FIRST_CELLS), ",") and not may_hold(column, "."):
        yield pc.replace_substring(column, ",", ".")
    column = _without_missing(pc.utf8_trim_whitespace(column))
    yield column
    column = pc.replace_substring_regex(column, rf"{_SPACE_IN_NUMBER}(\d{{3}})", r"\1")
    column = pc.replace_substring(column, _MINUS, "-")
    yield _with_decimal_points(column, column_with_decimals)


def _with_decimal_points(column: Any, column_with_decimals: Callable[[str], str | None]) -> Any:
    """Without thousands separators or decimal commas."""
    for mark, other in (",.", ".,"):
        # Only a second mark in one cell, as in 1,520.5 or 1,520,000, proves thousands.
        all_grouped = _count(column, _grouped(mark, other)) == _count(column, f"[{mark}]")
        if all_grouped and _count(column, rf"[{mark}].*[.,]"):
            return pc.replace_substring(pc.replace_substring(column, mark, ""), ",", ".")

    with_comma = _count(column, _with_decimals(","))
    could_be_thousands = with_comma == _count(column, _grouped(",", ""))
    if with_comma and could_be_thousands:
        could_be_thousands = not column_with_decimals(",") or bool(column_with_decimals("."))
    if with_comma and (could_be_thousands or _count(column, _with_decimals("."))):
        raise CellError(
            pc.index(pc.match_substring_regex(column, _with_decimals(",")), True).as_py(),
            "is ambiguous; write the column with decimal points and no thousands separators",
        )
    return pc.replace_substring(column, ",", ".")


def _refuse_ambiguous_points(column: Any, other: str) -> None:
    if not may_hold(column, "."):
        return
    column = pc.utf8_trim_whitespace(column)
    grouped = _count(column, _grouped(".", ""))
    if grouped and grouped == _count(column, r"\d\.|\.\d"):
        raise CellError(
            pc.index(pc.match_substring_regex(column, _grouped(".", "")), True).as_py(),
            f"is ambiguous beside the decimal commas of {other}; save the table with one decimal "
            "mark and no thousands separators",
        )


def _has_sure_decimals(column: Any, mark: str) -> bool:
    return _count(column, _with_decimals(mark)) > _count(column, _grouped(mark, ""))


def _with_decimals(mark: str) -> str:
    """With or without thousands separators before it."""
    other = "." if mark == "," else ","
    whole = rf"\d*|\d{{1,3}}(([{other}]|{_SPACE_IN_NUMBER})\d{{3}})+"
    return rf"^[+\-{_MINUS}]?({whole})[{mark}]\d+([eE][+-]?\d+)?$"


def _grouped(mark: str, decimal_mark: str) -> str:
    """With `mark` between thousands. With no `decimal_mark` it is one group, as in 1,520."""
    if decimal_mark:
        return rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{decimal_mark}]\d*)?$"
    return rf"^[+\-{_MINUS}]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


def _count(column: Any, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(column, pattern)).as_py() or 0)


def may_hold(column: Any, mark: str) -> bool:
    """Searches the bytes behind the cells, which is many times quicker than cell by cell."""
    buffers = (chunk.buffers()[-1] for chunk in column.chunks)
    return any(mark.encode() in buffer.to_pybytes() for buffer in buffers if buffer)


def _without_missing(column: Any) -> Any:
    is_missing = pc.is_in(pc.ascii_lower(column), pa.array(MISSING))
    return pc.if_else(is_missing, None, column)


def _floats_if_plain(column: Any) -> HostArray | None:
    try:
        if is_text(column):  # Arrow does not stop at the first bad cell, and each is slow.
            column.slice(0, _FIRST_CELLS).cast(pa.float64())
        return _floats(column)
    except pa.ArrowInvalid:
        return None


def _floats(column: Any) -> HostArray:
    """By way of a tensor, because `to_numpy` imports pandas: a quarter of a small run's time."""
    if not len(column):
        return np.empty(0)
    floats = column.cast(pa.float64(), safe=False).combine_chunks()
    tensor = pa.RecordBatch.from_arrays([floats], ["cells"]).to_tensor(null_to_nan=True)
    values: HostArray = tensor.to_numpy().reshape(-1)
    return values
