"""The settings under which features were extracted, and whether two tables share them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from zernike_gpu.core.columns import Column
from zernike_gpu.core.rates import PERCENT, SPREAD, as_rate, foreign_volume, is_rate, percent_of
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.feature_table import FeatureTable


def holds_rates(table: FeatureTable) -> bool:
    return any(map(is_rate, table.columns.values())) or SPREAD in table.cells.columns


def with_rates_known(table: FeatureTable) -> FeatureTable:
    """A table of rates that has lost its sidecar, as under a new name, still shows what it is."""
    if table.sidecar or not holds_rates(table):
        return table
    columns = {
        name: as_rate(column) if column.role == "feature" else column
        for name, column in table.columns.items()
    }
    for name in table.cells.columns:
        if f"{name}_{PERCENT}" in table.cells.columns:
            columns[name] = columns.get(name) or as_rate(foreign_volume(name))
            columns[f"{name}_{PERCENT}"] = percent_of(columns[name])
    return replace(table, columns=columns)


def merged_columns(tables: Sequence[FeatureTable]) -> dict[str, Column]:
    """Each column's meaning, from the first table that knows its settings."""
    columns: dict[str, Column] = {}
    for table in tables:
        for name, column in table.columns.items():
            if name not in columns or columns[name].settings is None:
                columns[name] = column
    return columns


def settings_of(tables: Sequence[FeatureTable], names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For each of these columns whose settings are known. Tables must agree on them."""
    found: dict[str, dict[str, Any]] = {}
    for name in names:
        for table in tables:
            column = table.columns.get(name)
            if column is None or column.settings is None:
                continue
            if difference := differs(
                found.setdefault(name, dict(column.settings)), column.settings
            ):
                raise SettingsError(
                    f"{table.cells.path}: {name} was extracted with {difference} in an earlier "
                    "table; extract them alike"
                )
    return found


def differs(expected: Mapping[str, Any], found: Mapping[str, Any]) -> str | None:
    """The first setting that does, in words. One that is absent is unset."""
    for name in {**expected, **found}:
        if expected.get(name) != found.get(name):
            return f"{name} {json.dumps(found.get(name))}, against {json.dumps(expected.get(name))}"
    return None
