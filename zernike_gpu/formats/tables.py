"""The one reader of users' tables, as people save them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from zernike_gpu.core.ids import ID_COLUMNS
from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray

from . import adni, cells
from .cells import MISSING
from .delimited import parse_text
from .files import as_utf8
from .frames import parse_frame, parse_parquet
from .headers import column_key, has_id_column, rows_of_subjects, with_ids_named
from .table_files import Parsed, table_bytes

__all__ = ["MISSING", "Table", "column_key", "frame_table", "read_table"]

_NAMES_LISTED = 30
_IDS_EXAMINED = 100
_FEWEST_CELLS_FOR_THREADS = 1_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, each of which can be read as text, as categories or as numbers.

    >>> import pandas as pd
    >>> cohort = {"Subject ID": ["007", "008"], "amyloid": ["+", "-"], "age": [71, None]}
    >>> table = frame_table(pd.DataFrame(cohort), "the cohort")
    >>> table.text(table.require("subject", "subject_id"))
    ['007', '008']
    >>> table.categories("amyloid"), table.categories("age")
    (['+', '-'], ['71', None])
    >>> table.numbers("age")
    array([71., nan])
    """

    path: Path
    columns: dict[str, Any]  # Arrow arrays, of text or of numbers
    lines: list[int]  # of each row in the file
    line_word: str = "line"  # what messages call those
    _with_decimals: dict[str, str | None] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.lines)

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
        """As `find`, with an error that lists the columns if there is none."""
        if (found := self.find(*names)) is None:
            listed = ", ".join(islice(self.columns, _NAMES_LISTED))
            if len(self.columns) > _NAMES_LISTED:
                listed += ", ..."
            raise FileError(
                f"{self.path}: it has no column {names[0]!r}; add or rename one. It has: {listed}"
            )
        return found

    def text(self, name: str) -> list[str]:
        """A column as it is written, without the spaces around its cells."""
        return cells.text(self.columns[name])

    def categories(self, name: str) -> list[str | None]:
        """As `text`, with None where a cell is missing.

        "none" is a value among words, and "-" is one beside "+".
        """
        values = cells.categories(self.columns[name])
        if not self._is_adni:
            return values
        number_of = {value: adni.as_number(value) for value in set(values)}
        numbers = np.array([number_of[value] for value in values], float)
        coded = adni.coded_missing(name, numbers)
        return [None if is_code else value for value, is_code in zip(values, coded)]

    def is_numeric(self, name: str) -> bool:
        """Whether most of a column's filled cells are numbers. Codes for missing do not count."""
        column = self.columns[name]
        if self._is_adni and cells.is_text(column) and cells.may_hold(column, "-"):
            column = pa.chunked_array([self.categories(name)], pa.string())
        return cells.is_numeric(column)

    def numbers(self, name: str) -> HostArray:
        """A column as finite floats, with NaN where a cell is missing."""
        try:
            values = cells.numbers(self.columns[name], self._column_with_decimals)
        except cells.CellError as error:
            raise self.fault(error.row, name, error.problem) from None
        if self._is_adni:
            values[adni.coded_missing(name, values)] = np.nan
        return values

    def matrix(self, names: Sequence[str]) -> HostArray:
        """(rows, names): these columns as `numbers` gives them, side by side."""
        by_column = np.empty((len(names), len(self)))

        def fill(index: int) -> None:
            by_column[index] = self.numbers(names[index])

        if by_column.size < _FEWEST_CELLS_FOR_THREADS:
            for index in range(len(names)):
                fill(index)
        else:
            fill(0)  # What all columns share is worked out once, before the threads start.
            with ThreadPoolExecutor(pa.cpu_count()) as threads:
                list(threads.map(fill, range(1, len(names))))
        return by_column.T

    def fault(self, row: int, name: str, problem: str) -> FileError:
        """The error to raise for a cell. `problem` goes on from its value, and has the remedy."""
        [value] = cells.text(self.columns[name].slice(row, 1))
        where = f"{self.path}, {self.line_word} {self.lines[row]}"
        return FileError(f"{where}: {name} {value[:200]!r} {problem}")

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(column_key(name), []).append(name)
        return names

    @cached_property
    def _is_adni(self) -> bool:
        names = [name for key in ID_COLUMNS for name in self._by_key.get(column_key(key), [])]
        ids = []
        for name in names or islice(self.columns, 1):
            ids += cells.text(self.columns[name])[:: len(self) // _IDS_EXAMINED + 1]
        return adni.is_adni(self._by_key, ids)

    def _column_with_decimals(self, mark: str) -> str | None:
        if mark not in self._with_decimals:
            found = (name for name, own in self.columns.items() if cells.shows_decimals(own, mark))
            self._with_decimals[mark] = next(found, None)
        return self._with_decimals[mark]


def read_table(
    path: Path, expected: Iterable[str] = (), default_names: Sequence[str] = ()
) -> Table:
    """A table in text, gzipped text, an Excel workbook or Parquet, whatever the file's name.

    Ids with no heading, or under FreeSurfer's `Measure:volume`, become the column `subject`.

    Args:
        path: The file.
        expected: Names that its header may have. They tell the header from titles above it.
        default_names: For the columns of a text that starts with a number, and so has no header.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "t.csv")).write_text("Our cohort\\n;volume\\n007;3906,5\\n")
    ...     table = read_table(path, ["volume"])
    >>> table.text("subject"), table.numbers("volume")
    (['007'], array([3906.5]))
    """
    keys = set(map(column_key, expected))
    data = table_bytes(path)
    if data.startswith(b"PAR1\x15") or path.suffix.lower() == ".parquet":
        return _table(path, parse_parquet(path, data), keys, "row")
    if data.startswith(b"PK\x03\x04"):
        from .workbooks import parse_workbook

        return _table(path, parse_workbook(path, data, keys), keys, "row")
    return _table(path, parse_text(path, as_utf8(path, data), keys, default_names), keys, "line")


def frame_table(frame: Any, name: str) -> Table:
    """A DataFrame as a table. `Table` has an example.

    Args:
        frame: It is left as it is. An index with a name, or of text, counts as a column.
        name: What messages call it.
    """
    return _table(Path(name), parse_frame(frame), (), "row")


def _table(path: Path, parsed: Parsed, keys: Collection[str], line_word: str) -> Table:
    for name, count in Counter(parsed.names).items():
        if name and count > 1:
            raise FileError(f"{path}: two columns are named {name!r}; rename or remove one")
    names = with_ids_named(parsed.names, parsed.columns, keys)
    columns = {name: column for name, column in zip(names, parsed.columns) if name}
    lines = parsed.lines
    first = next(iter(columns), "")
    if has_id_column([first]):
        rows = rows_of_subjects(columns[first], columns.values())
        if len(rows) < len(lines):
            columns = {name: column[rows.start : rows.stop] for name, column in columns.items()}
            lines = lines[rows.start : rows.stop]
    return Table(path, columns, lines, line_word)
