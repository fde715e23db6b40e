"""Writing tables as CSV, TSV or Parquet, a part at a time and at full precision."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv

from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.kernels.packed import starts

Columns: TypeAlias = Mapping[str, Any]
"""By name: NumPy arrays of numbers, with NaN for missing; or lists of text, with None."""

FORMULA = r"'*[=+\-@\t\r]"
"""How a cell starts if a spreadsheet would run it. Such a cell gets an apostrophe in front."""
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"

_THREADS = 4
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".parquet": None}
_RUNS_AS_FORMULA = re.compile(f"(?!{NUMBER}$){FORMULA}")


def check_format(path: Path) -> None:
    """Refuse a name whose suffix is not one that `write_table` knows."""
    if path.suffix.lower() not in _SEPARATORS:
        raise SettingsError(f"{path}: a table's name must end in {' or '.join(_SEPARATORS)}")


def frame_columns(frame: Any) -> Columns:
    """A DataFrame's columns, for `write_table`. Whatever is not numbers becomes text.

    >>> import pandas as pd
    >>> frame_columns(pd.DataFrame({"passed": [True, None], "age": [71, None]}))
    {'passed': ['True', None], 'age': array([71., nan])}
    """
    import pandas as pd

    columns: dict[str, Any] = {}
    # A new frame has no `attrs`, which pandas would copy for each column.
    for name, column in pd.DataFrame(frame).items():
        if column.dtype.kind in "iuf":
            columns[str(name)] = column.to_numpy()
        else:
            cells = zip(column.tolist(), column.isna().tolist())
            columns[str(name)] = [None if is_missing else str(cell) for cell, is_missing in cells]
    return columns


def write_table(path: Path, suffix: str, parts: Iterable[Columns]) -> None:
    """Write a table, so that `read_table` gives back every bit and character.

    Args:
        path: The file, which may be a draft under another name.
        suffix: The format: ".csv", ".tsv" or ".parquet".
        parts: One or more runs of rows, with the same columns.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "t.csv")
    ...     write_table(path, ".csv", [{"subject": ["=1"], "age": np.array([71.5])}])
    ...     path.read_text().splitlines()
    ['subject,age', "'=1,71.5"]
    """
    separator = _SEPARATORS[suffix.lower()]
    with path.open("wb") as file:
        if separator is None:
            _write_parquet(file, parts)
            return
        # Formatting numbers is the slow part, and Arrow does it without the interpreter's lock.
        with ThreadPoolExecutor(_THREADS) as threads:
            waiting: deque[Future[Any]] = deque()
            for index, part in enumerate(parts):
                if index == 0:
                    file.write(_header(part, separator))
                table, options = _for_text(part, separator)
                waiting.append(threads.submit(_format, table, options))
                if len(waiting) > _THREADS:
                    file.write(waiting.popleft().result())
            file.writelines(future.result() for future in waiting)


def _header(part: Columns, separator: str) -> bytes:
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="\n").writerow(map(_as_text, part))
    return line.getvalue().encode()


def _for_text(part: Columns, separator: str) -> tuple[Any, Any]:
    """The part in Arrow, and how to write it. Arrow quotes all text or none."""
    text = {
        name: [_as_text(cell) for cell in column]
        for name, column in part.items()
        if isinstance(column, list)
    }
    cells = "".join(filter(None, chain(*text.values())))
    quoting = "needed" if re.search(f'["\r\n{separator}]', cells) else "none"
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style=quoting
    )
    return _arrow({**part, **text}), options


def _format(table: Any, options: Any) -> Any:
    buffer = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, buffer, options)
    return buffer.getvalue()


def _as_text(cell: str | None) -> str | None:
    """An apostrophe stops a spreadsheet from running a cell. `read_table` takes it off again."""
    return f"'{cell}" if cell and _RUNS_AS_FORMULA.match(cell) else cell


def _arrow(part: Columns) -> Any:
    return pa.Table.from_arrays([_column(values) for values in part.values()], list(part))


def _column(values: Any) -> Any:
    """From buffers, because `pyarrow.array` imports pandas: a quarter of a small run's time."""
    if isinstance(values, list):
        encoded = [(cell or "").encode() for cell in values]
        kind = pa.string()
        present = np.array([cell is not None for cell in values], bool)
        lengths = np.array([len(cell) for cell in encoded], int)
        data = [starts(lengths).astype(np.int32), b"".join(encoded)]
    else:
        kind = pa.from_numpy_dtype(values.dtype)
        present = ~np.isnan(values)
        data = [np.ascontiguousarray(values)]
    buffers = [np.packbits(present, bitorder="little"), *data]
    return pa.Array.from_buffers(kind, len(values), [pa.py_buffer(buffer) for buffer in buffers])


def _write_parquet(file: Any, parts: Iterable[Columns]) -> None:
    import pyarrow.parquet as pq

    tables = map(_arrow, parts)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def write_array(path: Path, rows: int, parts: Iterable[HostArray]) -> None:
    """A NumPy file of so many rows, which come some at a time."""
    with path.open("wb") as file:
        for part in parts:
            if not file.tell():
                header = {"descr": part.dtype.str, "fortran_order": False}
                np.lib.format.write_array_header_1_0(
                    file, header | {"shape": (rows, part.shape[1])}
                )
            file.write(part.tobytes())
