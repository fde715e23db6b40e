"""What marks a table of rates of change, and its own columns."""

from collections.abc import Iterable
from dataclasses import replace

from .columns import Column

RATE = "rate"
"""The setting of a column that holds a change per year."""
PERCENT = "percent_per_year"
SCANS, SPAN = "scans", "span_years"
SPREAD = "time_spread_years"
"""The root of the summed squares of a person's times about their mean.

The error of their rate is that of one scan, divided by this.
"""
SHORTEST_SPAN = 0.5
"""In years."""


def as_rate(column: Column) -> Column:
    return replace(column, settings={**(column.settings or {}), RATE: "per year"})


def is_rate(column: Column) -> bool:
    return RATE in (column.settings or {})


def has_surface_rates(columns: Iterable[Column]) -> bool:
    return any(column.family == "surface" and is_rate(column) for column in columns)


def percent_of(volume: Column) -> Column:
    """The column that has a volume's rate as a percentage.

    >>> percent_of(Column.named("volume", "left_hippocampus", "volume_mm3")).name
    'left_hippocampus_volume_mm3_percent_per_year'
    """
    return replace(volume, name=f"{volume.name}_{PERCENT}", quantity=PERCENT)


def foreign_volume(name: str) -> Column:
    """Of another program's table, whose unit and region are not known."""
    return Column(name, "volume", "volume", region=name, quantity="volume", block="volume")


def is_volume(column: Column) -> bool:
    return column.family == "volume" and column.quantity in ("volume_mm3", "volume")
