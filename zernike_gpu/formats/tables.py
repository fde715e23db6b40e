"""The one reader of users' tables, as people save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray

from .export import FORMULA, NUMBER
from .files import read_text, reading

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a", "#na", "<na>", ".", "-", "?")
"""Cells that hold no value, in lower case."""

_ESCAPED = f"^'({FORMULA})"
_SEPARATORS = ",;\t|"
_END = "\uffff"  # Not a character, so no table holds it.
_SAMPLE = 60  # Rows in which the header is looked for.
_CELLS_PER_CHUNK = 1 << 18
_LARGE = 1 << 20  # Characters.
_Body = tuple[list[Any], list[int]]  # Columns, and the line of each row.


def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of text. Spaces around a cell do not count."""

    path: Path
    columns: dict[str, Any]  # Arrow arrays
    lines: list[int]  # of each row in the file

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(column_key(name), []).append(name)
        return names

    def find(self, *names: str) -> str | None:
        """The column that has the first of these names to occur, however it is spelled."""
        for name in names:
            if name in self.columns:
                return name
            alike = self._by_key.get(column_key(name), [])
            if len(alike) > 1:
                raise FileError(f"{self.path}: columns {alike} all read as {name!r}; rename one")
            if alike:
                return alike[0]
        return None

    def require(self, *names: str) -> str:
        if (found := self.find(*names)) is None:
            listed = ", ".join(islice(self.columns, 30)) + ", ..." * (len(self.columns) > 30)
            raise FileError(
                f"{self.path}: it has no column {names[0]!r}; add or rename one. It has: {listed}"
            )
        return found

    def text(self, name: str) -> list[str]:
        cells: list[str] = pc.utf8_trim_whitespace(self.columns[name]).to_pylist()
        return cells

    def numbers(self, name: str) -> HostArray:
        """A column as floats, with NaN where a cell is missing."""
        column = self.columns[name]
        with suppress(pa.ArrowInvalid):  # Most columns are plain, and that is quick to see.
            values = _floats(column)
            if not np.isinf(values).any():
                return values
        column = pc.utf8_trim_whitespace(column)
        column = pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(MISSING)), None, column)
        column = self._with_plain_digits(name, column)
        row = pc.index(pc.match_substring_regex(column, f"^{NUMBER}$"), False).as_py()
        if row >= 0:
            raise self.fault(row, name, "is not a number; write digits only, or leave it empty")
        return _floats(column)

    def matrix(self, names: Sequence[str]) -> HostArray:
        """These columns as `numbers` gives them, side by side."""
        return np.column_stack([np.empty((len(self), 0)), *map(self.numbers, names)])

    def _with_plain_digits(self, name: str, column: Any) -> Any:
        """Without thousands separators or decimal commas. 1,520 alone could be either."""

        def count(pattern: str) -> int:
            return int(pc.sum(pc.match_substring_regex(column, pattern)).as_py() or 0)

        column = pc.replace_substring_regex(column, "[ \u00a0\u202f'](\\d{3})", r"\1")
        column = pc.replace_substring(column, "\u2212", "-")
        grouped = {}
        for mark, other in (",.", ".,"):
            grouped[mark] = count(rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?$")
            if count(rf"[{mark}].*[.,]") and grouped[mark] == count(f"[{mark}]"):
                return pc.replace_substring(pc.replace_substring(column, mark, ""), ",", ".")
        if count(",") and (grouped[","] == count(",") or count(r"\.")):
            row = pc.index(pc.match_substring(column, ","), True).as_py()
            raise self.fault(row, name, "is ambiguous; write the column with decimal points only")
        return pc.replace_substring(column, ",", ".")

    def fault(self, row: int, name: str, problem: str) -> FileError:
        value = self.columns[name][row].as_py().strip()
        return FileError(f"{self.path}, line {self.lines[row]}: {name} {value!r} {problem}")


def _floats(column: Any) -> HostArray:
    values: HostArray = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def read_table(path: Path, expected: Iterable[str] = ()) -> Table:
    """A delimited text or Parquet file. The header holds an `expected` name, if any row does."""
    with reading(path, "a table"):
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path)
        text = read_text(path)
        keys = set(map(column_key, expected))
        layouts = [(*_find_header(_rows(text, mark), keys), mark) for mark in _SEPARATORS]
        _, header_line, names, separator = max(layouts, key=lambda layout: layout[0])
        if not names:
            raise FileError(f"{path}: it is empty; it needs a header and a row for each subject")
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise FileError(f"{path}: two columns are named {repeated[0]!r}; rename or remove one")
        rows = ((line, row) for line, row in _rows(text, separator) if line > header_line)
        columns, lines = _regular(text, separator, header_line, names) or _ragged(path, names, rows)
        if "'" in text:
            columns = [pc.replace_substring_regex(column, _ESCAPED, r"\1") for column in columns]
            names = [re.sub(_ESCAPED, r"\1", name) for name in names]
        return Table(path, {name: column for name, column in zip(names, columns) if name}, lines)


def frame_table(frame: Any, name: str) -> Table:
    """A DataFrame, which messages call by this name."""
    return _arrow_table(Path(name), pa.Table.from_pandas(frame.rename(columns=str)))


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    return _arrow_table(path, pq.read_table(path))


def _arrow_table(path: Path, table: Any) -> Table:
    columns = {name: table[name].cast(pa.string()).fill_null("") for name in table.column_names}
    return Table(path, columns, list(range(1, len(table) + 1)))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line number and without empty cells at its end."""
    lines = (found[0] for found in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    reader = csv.reader(chain(lines, ["\n", _END]), delimiter=separator, skipinitialspace=True)
    line = 0
    for row in reader:
        if row and row[-1].endswith(_END):
            if row != [_END]:
                raise csv.Error(f"a quotation mark after line {line} is never closed")
            return
        line = reader.line_num
        while row and not row[-1].strip():
            row.pop()
        if row:
            yield line, row


def _find_header(
    rows: Iterator[tuple[int, list[str]]], keys: set[str]
) -> tuple[tuple[int, int], int, list[str]]:
    """How well this separator fits, and the header's line and names."""
    sample: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # It may be the wrong separator. If not, the body will say so.
        sample.extend(islice(rows, _SAMPLE))
    if not sample:
        return (0, 0), 0, []
    widths = Counter(len(row) for _, row in sample)
    usual = max(widths, key=lambda width: (widths[width], width))

    def fit(entry: tuple[int, list[str]]) -> tuple[int, int]:
        """Expected names, and then cells. An index column may have no heading."""
        named, filled = len(keys.intersection(map(column_key, entry[1]))), sum(map(bool, entry[1]))
        return named, min(filled, usual if named else max(2, usual - 1))

    line, header = best = max(sample, key=fit)
    below = [len(row) for number, row in sample if number > line]
    if below and min(below) == max(below) == len(header) + 1 and _counts_rows(sample, line):
        header = ["", *header]  # R's write.table gives its row names no heading.
    names = [" ".join(name.split()) for name in header]
    return (fit(best)[0], min(len(header), max(below, default=len(header)))), line, names


def _counts_rows(sample: Sequence[tuple[int, list[str]]], header_line: int) -> bool:
    firsts = [row[0] for line, row in sample if line > header_line]
    return firsts == [str(number + 1) for number in range(len(firsts))]


def _regular(text: str, separator: str, header_line: int, names: list[str]) -> _Body | None:
    """A large table as programs write it, several times faster: every line is one whole row."""
    if len(text) < _LARGE or '"' in text:
        return None
    keys = [str(index) for index in range(len(names))]
    try:
        columns = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(skip_rows=header_line, column_names=keys, block_size=1 << 23),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        ).columns
    except pa.ArrowInvalid:
        return None
    if pc.any(pc.is_in(pc.utf8_trim_whitespace(columns[0]), pa.array(["", names[0]]))).as_py():
        return None
    return columns, list(range(header_line + 1, header_line + 1 + len(columns[0])))


def _ragged(path: Path, names: list[str], rows: Iterator[tuple[int, list[str]]]) -> _Body:
    width, lines, chunks = len(names), [], [pa.array([], pa.large_string())]
    while chunk := list(islice(rows, _CELLS_PER_CHUNK // width + 1)):
        cells: list[str] = []
        for line, row in chunk:
            if len(row) > width:
                raise FileError(
                    f"{path}, line {line}: it has {len(row)} cells and the header {width}; "
                    "put quotes around cells that hold the separator"
                )
            if row != names and not (len(row) == 1 < width and row[0].startswith(("#", "```"))):
                lines.append(line)
                cells += row + [""] * (width - len(row))
        chunks.append(pa.array(cells, pa.large_string()))
    flat = pa.concat_arrays(chunks)
    return [flat[index::width] for index in range(width)], lines
