"""When each row was, by whichever columns or visits' names tell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zernike_gpu.core.ids import visit_key
from zernike_gpu.core.times import (
    AGES,
    DATES,
    DAYS_IN,
    YEAR,
    DateError,
    read_dates,
    time_kind,
    visit_times,
)
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.tables import Table, column_key
from zernike_gpu.kernels.device import HostArray

from .contrasts import group_keys

VISITS = "the visits' names"


class Clock(NamedTuple):
    name: str  # its column, or `VISITS`
    kind: str  # dates, ages, or the unit that it was written in
    days: HostArray  # by row, from any start that one person's rows share; NaN if not known

    def take(self, rows: HostArray) -> "Clock":
        """A row of -1 has no time."""
        return self._replace(days=np.append(self.days, np.nan)[rows])

    @property
    def is_coarse(self) -> bool:
        """Two ages in whole years may be nearly a year nearer or farther than they say."""
        years = self.days[~np.isnan(self.days)] / YEAR
        return self.kind == AGES and bool((abs(years - years.round()) < 1e-9).all())


def time_columns(table: Table, kind: str) -> list[str]:
    return [name for name in table.columns if time_kind(column_key(name)) == kind]


def column_clock(table: Table, column: str, kind: str) -> Clock:
    if kind in DAYS_IN:
        return Clock(column, kind, table.numbers(column) * DAYS_IN[kind])
    cells = table.categories(column)
    if kind == AGES:  # Such as "90+" says too little.
        years = [key if isinstance(key, float) else np.nan for key in group_keys(cells)]
        return Clock(column, kind, np.array(years, float) * YEAR)
    try:
        days = read_dates(dict.fromkeys(filter(None, cells)))
    except DateError as error:
        raise table.fault(cells.index(error.cell), column, error.problem) from None
    return Clock(column, kind, np.array([days[cell] if cell else np.nan for cell in cells], float))


def visit_clocks(visits: Sequence[str | None], name: str = VISITS) -> dict[str, Clock]:
    """By kind, from the visits' keys. A baseline alone makes no clock."""
    times = {visit: visit_times(visit or "") for visit in set(visits)}
    kinds = {kind for own in times.values() for kind, days in own.items() if days or len(own) == 1}
    return {
        kind: Clock(name, kind, np.array([times[visit].get(kind, np.nan) for visit in visits]))
        for kind in sorted(kinds)
    }


def named_clocks(table: Table, column: str, unit: str | None) -> list[Clock]:
    """From the column that `--time` names."""
    kind = unit or time_kind(column_key(column))
    if kind is None and table.is_numeric(column):
        raise SettingsError(
            f"{table.path}: {column} holds numbers; say what they count with --time-unit "
            f"{'|'.join(DAYS_IN)}"
        )
    if kind is None:
        visits = [cell and visit_key(cell) for cell in table.categories(column)]
        if coded := visit_clocks(visits, column):
            return list(coded.values())
    return [column_clock(table, column, kind or DATES)]


def merged(clocks: Sequence[Clock]) -> Clock:
    """Of one kind, and for the same rows. Each row's time is from the first that has it."""
    days = clocks[0].days
    for clock in clocks[1:]:
        days = np.where(np.isnan(days), clock.days, days)
    return clocks[0]._replace(days=days)
