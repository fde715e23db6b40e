"""Tables in text. This finds the separator and the header, and Arrow parses the rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from zernike_gpu.errors import FileError

from . import cells, headers
from .export import FORMULA
from .files import reading
from .table_files import Parsed, check_size

_SEPARATORS = ",;\t|"
_SPACE = " "
_ESCAPED = f"^'({FORMULA})"
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_COMMENT = ("#", "```")
_BYTES_SEARCHED = 1 << 16
_BYTES_PER_BLOCK = 1 << 24


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    header_line: int  # where the header ends
    width: int  # cells in most rows, with the empty ones at their end
    expected: int  # how many expected names the header has
    columns_shown: int  # by the header and the rows alike
    is_regular: bool  # most rows are as wide as the header
    has_rival: bool  # the header holds another separator, and one that is rare in names

    def fit(self) -> tuple[int, bool, int]:
        return self.expected, self.columns_shown > 1 and not self.has_rival, self.columns_shown


def parse_text(
    path: Path, data: bytes, keys: Collection[str], default_names: Sequence[str]
) -> Parsed:
    """Every cell as text, so that an id such as 007 stays as it is.

    Args:
        path: For messages.
        data: The file, in UTF-8.
        keys: The `column_key` of each name that the header is expected to have.
        default_names: As for `read_table`.
    """
    if b"\0" in data[:_BYTES_SEARCHED]:
        raise FileError(
            f"{path}: it holds NUL bytes, unlike text; save it as CSV in UTF-8, or .xlsx"
        )
    if b"\r" in data and _LONE_RETURN.search(data):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    line_count = data.count(b"\n") + (not data.endswith(b"\n"))
    check_size(path, rows=line_count, columns=1)
    layout = _find_layout(path, data, keys)
    if names := headers.names_if_headerless(layout.names, default_names):
        layout = replace(layout, names=names, header_line=layout.header_line - 1)
    check_size(path, rows=line_count, columns=layout.width)

    data = _without_padding(data, layout)
    body = memoryview(data)[_end_of_line(data, layout.header_line) :]
    has_quotes = b'"' in data
    table = _regular_rows(body, layout, has_quotes)
    if table is not None and len(table) == line_count - layout.header_line:
        lines = list(range(layout.header_line + 1, line_count + 1))
    else:
        starts = _record_starts(path, body, layout) if has_quotes else None
        table, lines = _irregular_rows(path, body, layout, starts)
    table, lines = _without_filler(table, lines, layout)

    names, columns = layout.names, table.columns[: len(layout.names)]
    for extra in table.columns[len(names) :]:
        for line, cell in zip(lines, cells.text(extra)):
            if cell:
                raise _wrong_width(path, line, layout.width, layout)
    if b"'" in data:
        names = [re.sub(_ESCAPED, r"\1", name) for name in names]
        columns = [_unescaped(column) for column in columns]
    return Parsed(names, columns, lines)


def _find_layout(path: Path, data: bytes, keys: Collection[str]) -> _Layout:
    lines = _first_lines_of(data)
    layouts = [found for mark in _SEPARATORS if (found := _layout_with(mark, lines, keys))]
    if not layouts:
        raise FileError(f"{path}: it is empty; it needs a header and a row for each subject")
    best = max(layouts, key=_Layout.fit)
    # Spaces also stand inside names and cells, so they separate only where nothing else does.
    if best.is_regular and best.columns_shown > 1 and best.expected:
        return best
    spaced = _layout_with(_SPACE, [line.replace("\t", _SPACE) for line in lines], keys)
    if not spaced or not spaced.is_regular or re.search("[,;|]", "".join(spaced.names)):
        return best
    return spaced if spaced.expected > best.expected or best.columns_shown == 1 else best


def _first_lines_of(data: bytes) -> list[str]:
    """Enough lines to find the header in: fewer, if they are long."""
    lines: list[str] = []
    filled = size = 0
    for line in io.BytesIO(data):
        lines.append(line.decode())
        if line.strip(b',;\t| "\r\n'):
            filled += 1
            size += len(line) if filled > 1 else 0
        if filled == headers.ROWS_SEARCHED or (size > _BYTES_SEARCHED and filled > 10):
            break
    return lines


def _layout_with(separator: str, lines: Sequence[str], keys: Collection[str]) -> _Layout | None:
    rows: list[list[str]] = []
    ends: list[int] = []
    widths: list[int] = []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # It may be the wrong separator. If not, the body will say so.
        for raw in reader:
            if row := headers.trimmed(raw):
                rows.append(row)
                ends.append(reader.line_num)
                widths.append(len(row) if separator == _SPACE else len(raw))
    if not rows:
        return None

    index = headers.find_header(rows, keys)
    names, below = rows[index], rows[index + 1 :]
    starts_quoted = bool(below) and lines[ends[index + 1] - 1].startswith('"')
    if _has_row_names(names, below, separator, starts_quoted):
        names = ["", *names]
    usual = Counter(widths[index + 1 :] or [len(names)]).most_common(1)[0][0]
    return _Layout(
        separator=separator,
        names=names,
        header_line=ends[index],
        width=max(len(names), usual),
        expected=headers.count_expected(rows[index], keys),
        columns_shown=min(len(names), max(map(len, below), default=len(names))),
        is_regular=usual in (len(names), widths[index]),
        has_rival=any(mark in lines[ends[index] - 1] for mark in ";\t" if mark != separator),
    )


def _has_row_names(
    names: list[str], below: Sequence[list[str]], separator: str, starts_quoted: bool
) -> bool:
    """R's write.table starts each row with its name, and gives those no heading."""
    if {len(row) for row in below} != {len(names) + 1}:
        return False
    firsts = [row[0] for row in below]
    if firsts == [str(number + 1) for number in range(len(firsts))]:
        return True
    if headers.has_id_column(names):
        return starts_quoted and all(map(str.isdigit, firsts)) and not below[0][1].isdigit()
    # After a comma, the cell too many may as well be the decimals of the one before it.
    return len(set(firsts)) == len(firsts) and (starts_quoted or separator != ",")


def _without_padding(data: bytes, layout: _Layout) -> bytes:
    """Arrow takes one character for a separator, and a quotation mark only right after it."""
    if layout.separator == _SPACE:
        data = data.replace(b"\t", b" ")
        if b'"' in data and b"  " in data:
            data = re.sub(rb"(%b)|( ) +" % _QUOTED, rb"\1\2", data)
        else:
            while b"  " in data:
                data = data.replace(b"  ", b" ")
        data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n").replace(b" \r", b"\r")
        return data.removesuffix(b" ")
    separator = re.escape(layout.separator.encode())
    if b'"' in data and b" " in data and re.search(rb'%b +"' % separator, data):
        return re.sub(rb"(?<![^%b\n]) *(%b) *" % (separator, _QUOTED), rb"\1", data)
    return data


def _end_of_line(data: bytes, line: int) -> int:
    return sum(map(len, islice(io.BytesIO(data), line)))


def _arrow_rows(body: Any, layout: _Layout, has_quotes: bool, on_wrong_width: Any = None) -> Any:
    """A row for each record, empty lines included."""
    names = [str(index) for index in range(layout.width)]
    if not len(body):
        return pa.table({name: pa.nulls(0, pa.string()) for name in names})
    return pyarrow.csv.read_csv(
        pa.py_buffer(body),
        read_options=pyarrow.csv.ReadOptions(
            column_names=names,
            block_size=_BYTES_PER_BLOCK,
            use_threads=on_wrong_width is None and len(body) > _BYTES_PER_BLOCK,
        ),
        parse_options=pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            ignore_empty_lines=False,
            newlines_in_values=has_quotes,
            invalid_row_handler=on_wrong_width,
        ),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _regular_rows(body: memoryview, layout: _Layout, has_quotes: bool) -> Any:
    """The rows if all are equally wide, or else None."""
    try:
        return _arrow_rows(body, layout, has_quotes)
    except pa.ArrowInvalid:
        return None


def _record_starts(path: Path, body: memoryview, layout: _Layout) -> list[int]:
    """Where each record starts, since a quoted cell may span lines.

    Arrow lets a stray quotation mark swallow the rows after it, so that is refused here.
    """
    text = io.TextIOWrapper(io.BytesIO(body), "utf-8", newline="")
    reader = csv.reader(text, delimiter=layout.separator, strict=True)
    starts = [layout.header_line + 1]
    try:
        starts.extend(layout.header_line + reader.line_num + 1 for _ in reader)
    except csv.Error:
        raise FileError(
            f"{path}, line {starts[-1]}: a quotation mark opens a cell, and none closes it at the "
            "cell's end; add or remove one"
        ) from None
    return starts[:-1]


def _irregular_rows(
    path: Path, body: memoryview, layout: _Layout, lines: list[int] | None
) -> tuple[Any, list[int]]:
    """Rows of another width are set aside, brought to the table's width, and parsed again."""
    aside: list[Any] = []

    def set_aside(row: Any) -> str:
        aside.append(row)
        return "skip"

    with reading(path, "a table"):
        table = _arrow_rows(body, layout, has_quotes=True, on_wrong_width=set_aside)
    count = len(table) + len(aside)
    if lines is None:
        lines = list(range(layout.header_line + 1, layout.header_line + 1 + count))
    if not aside:
        return table, lines

    mended = "".join(f"{_mended(path, lines[row.number - 1], row, layout)}\n" for row in aside)
    with reading(path, "a table"):
        others = _arrow_rows(mended.encode(), layout, has_quotes=True)
    is_aside = np.zeros(count, bool)
    is_aside[[row.number - 1 for row in aside]] = True
    position = np.argsort(np.argsort(is_aside, kind="stable"))
    return pa.concat_tables([table, others]).take(position), lines


def _mended(path: Path, line: int, row: Any, layout: _Layout) -> str:
    text: str = row.text
    is_comment = text.startswith("# ") or (text.startswith(_COMMENT) and row.actual_columns == 1)
    if is_comment or not text.strip():
        return ""
    surplus: int = row.actual_columns - layout.width
    if surplus > 0:
        text, *extra = text.rsplit(layout.separator, surplus)
        if all(cell.strip() in ("", '""') for cell in extra):
            return text
    elif layout.separator != _SPACE:  # With spaces, nothing shows which cells are the empty ones.
        return text + layout.separator * -surplus
    raise _wrong_width(path, line, row.actual_columns, layout)


def _wrong_width(path: Path, line: int, width: int, layout: _Layout) -> FileError:
    if width < len(layout.names):
        remedy = "write NA in the empty cells of a table that is separated by spaces"
    else:
        remedy = "put quotes around cells that hold the separator"
    return FileError(
        f"{path}, line {line}: it has {width} cells and the header {len(layout.names)}; {remedy}"
    )


def _without_filler(table: Any, lines: list[int], layout: _Layout) -> tuple[Any, list[int]]:
    """Without empty rows, comments, a Markdown table's rule, and repeats of the header."""
    first = next(index for index, name in enumerate(layout.names) if name)
    leading = cells.text(table.column(first))
    suspects = [
        row
        for row, cell in enumerate(leading)
        if cell in ("", layout.names[first]) or cell.startswith((*_COMMENT, "--", ":-"))
    ]
    if not suspects:
        return table, lines

    rows = pa.array(suspects)
    is_empty, is_header = np.ones(len(rows), bool), np.ones(len(rows), bool)
    for index, column in enumerate(table.columns):
        own = pc.utf8_trim_whitespace(column.take(rows)).fill_null("")
        name = layout.names[index] if index < len(layout.names) else ""
        is_header &= pc.equal(own, name).to_numpy()
        if index != first or len(layout.names) == 1:
            is_empty &= pc.match_substring_regex(own, "^(:?--+:?)?$").to_numpy()
        if not (is_empty | is_header).any():
            return table, lines
    is_empty &= np.array([leading[row] != layout.names[first] for row in suspects])

    keep = np.ones(len(table), bool)
    keep[suspects] = ~(is_empty | is_header)
    return table.filter(keep), np.array(lines)[keep].tolist()


def _unescaped(column: Any) -> Any:
    """Without the apostrophe that keeps a spreadsheet from running a cell."""
    if not cells.may_hold(column, "'"):
        return column
    return pc.replace_substring_regex(column, _ESCAPED, r"\1")
