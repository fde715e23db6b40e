"""Tables whose columns have types: DataFrames and Parquet files. Numbers stay numbers."""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .cells import cell_text
from .files import reading
from .table_files import Parsed, check_size


def parse_frame(frame: Any) -> Parsed:
    """The index comes first. With no name, an index of integers only counts rows."""
    import pandas as pd

    frame = pd.DataFrame(frame)  # Without `attrs`, which pandas would copy for each column.
    names = [_name(label) for label in frame.columns]
    columns = [_from_pandas(column) for _, column in frame.items()]
    for level in reversed(range(frame.index.nlevels)):
        index = frame.index.get_level_values(level)
        name = "" if index.name is None else _name(index.name)
        if name not in names if name else index.dtype.kind not in "iu":
            names.insert(0, name)
            columns.insert(0, _from_pandas(index))
    return Parsed(names, columns, list(range(1, len(frame) + 1)))


def parse_parquet(path: Path, data: bytes) -> Parsed:
    """The table in `data`, the bytes of the file at `path`, with any index that pandas saved."""
    import pyarrow.parquet as pq

    with reading(path, "a Parquet table"):
        file = pq.ParquetFile(pa.BufferReader(data))
    check_size(path, rows=file.metadata.num_rows, columns=file.metadata.num_columns)
    with reading(path, "a Parquet table"):
        table = file.read()
        indices = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names, columns = [], []
    for name, column in zip(table.column_names, table.columns):
        if not (name.startswith("__index_level_") and pa.types.is_integer(column.type)):
            names.append(name)
            columns.append(_text_or_numbers(column))
    for index in indices:  # Of evenly spaced ids, pandas stores only the range.
        if isinstance(index, dict) and index["name"] and _name(index["name"]) not in names:
            ids = index["start"] + index["step"] * np.arange(len(table))
            names.insert(0, _name(index["name"]))
            columns.insert(0, pa.chunked_array([ids]))
    return Parsed(names, columns, list(range(1, len(table) + 1)))


def _name(label: object) -> str:
    if isinstance(label, tuple):
        return "_".join(filter(None, map(cell_text, label)))
    return cell_text(label)


def _from_pandas(column: Any) -> Any:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pa.chunked_array([pa.array(column.to_numpy())])
    if column.dtype.kind not in "iuf" and column.dtype != "string":
        # Cell by cell, since an object column may mix numbers, text and anything else.
        cells = zip(column.tolist(), column.isna().tolist())
        texts = [None if is_missing else _as_in_csv(cell) for cell, is_missing in cells]
        return pa.chunked_array([texts], pa.string())
    array = pa.array(column)
    return _text_or_numbers(
        array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    )


def _text_or_numbers(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        decoded = [chunk.dictionary_decode() for chunk in column.chunks]
        column = pa.chunked_array(decoded, column.type.value_type)
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return column
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_date(kind):
        return column.cast(pa.string())
    texts = [_as_in_csv(cell) for cell in column.to_pylist()]
    return pa.chunked_array([texts], pa.string())


def _as_in_csv(cell: object) -> str:
    if isinstance(cell, bytes):  # As pandas reads SAS's text.
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return cell_text(cell)
