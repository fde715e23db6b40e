"""A table of features, from a file or a DataFrame, with what its columns mean."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from zernike_gpu.core.columns import Column

from .files import AnyPath
from .sidecar import Sidecar, checked_sidecar, meanings, read_sidecar
from .tables import Table, frame_table, read_table

TableSource: TypeAlias = AnyPath | pd.DataFrame


@dataclass(frozen=True, eq=False)
class FeatureTable:
    cells: Table
    sidecar: Sidecar | None
    columns: dict[str, Column]  # those whose meaning is known, by name
    source: TableSource


def open_table(source: TableSource, expected: Iterable[str], name: str) -> Table:
    """`expected` is as for `read_table`. Messages call a DataFrame by `name`."""
    if isinstance(source, pd.DataFrame):
        return frame_table(source, name)
    return read_table(Path(source), expected)


def open_features(
    source: TableSource, expected: Iterable[str] = (), name: str = "the DataFrame of features"
) -> FeatureTable:
    """As `open_table`. A DataFrame from `extract` has its sidecar in its `attrs`."""
    cells = open_table(source, expected, name)
    if not isinstance(source, pd.DataFrame):
        sidecar = read_sidecar(Path(source))
    elif "sidecar" in source.attrs:
        sidecar = checked_sidecar(source.attrs["sidecar"], f"attrs['sidecar'] of {name}")
    else:
        sidecar = None
    return FeatureTable(cells, sidecar, meanings(cells.columns, sidecar), source)
