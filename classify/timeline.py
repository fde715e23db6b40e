"""Each person's rows in time, by the best clock that the tables have for them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from msgspec import structs

from zernike_gpu.core.times import AGES, DATES, DAYS_IN, YEAR
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.tables import Table
from zernike_gpu.kernels.device import HostArray

from .clocks import Clock, column_clock, merged, named_clocks, time_columns, visit_clocks
from .people import People, Row
from .repeats import owners_of

HOW_TO_TIME = (
    "give a column of dates, days or ages, or name one with --time COLUMN --time-unit days. The "
    "order of visits does not say how far apart they were"
)
_LONGEST_SPAN = 100  # Years.


@dataclass(frozen=True)
class TimeOptions:
    column: str | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        if self.unit and not self.column:
            raise SettingsError("--time-unit says what --time counts; name that column too")
        if self.unit and self.unit not in DAYS_IN:
            raise SettingsError(f"--time-unit is {self.unit!r}; use one of {', '.join(DAYS_IN)}")


def clocks_of(people: People, time: TimeOptions, labels_first: bool = False) -> Iterator[Clock]:
    """For its rows, from the most exact to the least. A column is read only when it is reached."""
    groups = [people.feature_tables, *([] if people.labels is None else [[people.labels]])]
    if labels_first:
        groups.reverse()

    def of_rows(table: Table, clock: Clock) -> Clock:
        return clock.take(people.sources[people.tables.index(table)])

    def of_kind(tables: Sequence[Table], kind: str) -> Iterator[Clock]:
        """One table of features may lack a scan that another has, so they make one clock."""
        for columns in zip_longest(*(time_columns(table, kind) for table in tables)):
            having = [(table, column) for table, column in zip(tables, columns) if column]
            yield merged([of_rows(table, column_clock(table, own, kind)) for table, own in having])

    if time.column:
        people.require(time.column)
        for table in (table for tables in groups for table in tables):
            if column := table.find(time.column):
                yield from (of_rows(table, own) for own in named_clocks(table, column, time.unit))
        return
    coded = visit_clocks([row.visit for row in people.rows])
    for tables in groups:
        for kind in (DATES, *DAYS_IN):
            yield from of_kind(tables, kind)
            if kind in (DATES, "days") and kind in coded and tables is groups[0]:
                yield coded.pop(kind)
    for tables in groups:
        yield from of_kind(tables, AGES)
    yield from coded.values()


class Times(NamedTuple):
    years: HostArray  # by row, from any start that one person's rows share; NaN if not known
    clocks: list[Clock | None]  # by person: None if no clock tells two of their rows apart


def best_times(
    clocks: Iterable[Clock], owners: HostArray, needed: HostArray | None = None
) -> Times:
    """Each person takes the first clock that times most of their rows, the `needed` among them.

    One that stands still, as an age at baseline does, is no clock. Ages in whole years come last.
    """
    count = owners.max(initial=-1) + 1
    sizes = np.bincount(owners, minlength=count)
    days, best, chosen = np.full(len(owners), np.nan), np.zeros(count), np.full(count, -1)
    seen: list[Clock | None] = []
    for clock in clocks:
        by_person = pd.Series(clock.days).groupby(owners)
        runs = (by_person.max() > by_person.min()).reindex(range(count), fill_value=False)
        timed = np.bincount(owners, ~np.isnan(clock.days), count)
        score = np.where(runs, 1 if clock.is_coarse else timed, 0)
        if needed is not None:
            score[owners[needed & np.isnan(clock.days)]] = 0
        better = score > best
        days = np.where(better[owners], clock.days, days)
        best[better], chosen[better] = score[better], len(seen)
        seen.append(clock)
        if ((best == sizes) | (sizes < 2)).all():
            break
    seen.append(None)
    return Times(days / YEAR, [seen[index] for index in chosen.tolist()])


def clock_names(clocks: Iterable[Clock | None]) -> str:
    """Where people's times came from, in words."""
    distinct = {id(clock): clock for clock in clocks if clock}.values()
    names = [
        f"{each.name} (only whole years)" if each.is_coarse else each.name for each in distinct
    ]
    return " or ".join(dict.fromkeys(names))


def refuse_lifetimes(
    years: HostArray, owners: HostArray, times: Times, rows: Sequence[Row]
) -> None:
    """`years` are since each person's first row. So many mean a wrong unit, or a wrong date."""
    if (too_long := abs(years) > _LONGEST_SPAN).any():
        row = int(too_long.argmax())
        raise SettingsError(
            f"by {clock_names([times.clocks[owners[row]]])}, the visits of {rows[row].name} span "
            f"{abs(years[row]):,.0f} years; correct that cell, or give its unit with --time COLUMN "
            "--time-unit UNIT"
        )


@dataclass(frozen=True)
class Timeline:
    """Scans, a person at a time and each from first to last."""

    people: People
    owners: HostArray  # by row: its person, from 0
    years: HostArray  # by row, since its person's first
    clocks: list[Clock | None]  # by person

    @classmethod
    def of(cls, people: People, person: str | None, time: TimeOptions) -> Self:
        """Those who have two times. The other rows are noted as left out."""
        people = people.with_rows(_each_scan_once(people))
        owners = owners_of(people, person).by_any_clue
        times = best_times(clocks_of(people, time), owners)
        sizes, untimed = np.bincount(owners), np.isnan(times.years)
        for index in np.flatnonzero(untimed):
            owner = owners[index]
            if times.clocks[owner]:
                reason = "this scan has no time"
            else:
                reason = (
                    "only one scan" if sizes[owner] == 1 else "no two scans have different times"
                )
            people.note(people.rows[index], reason)
        order = np.lexsort((times.years, owners))
        order = order[~untimed[order]]
        kept, starts, places = np.unique(owners[order], return_index=True, return_inverse=True)
        years = times.years[order] - times.years[order][starts][places]
        rows = [people.rows[index] for index in order]
        refuse_lifetimes(years, owners[order], times, rows)
        return cls(people.with_rows(rows), places, years, [times.clocks[each] for each in kept])

    @cached_property
    def starts(self) -> HostArray:
        """Each person's first row."""
        return np.unique(self.owners, return_index=True)[1]

    def only(self, wanted: HostArray) -> Self:
        """Of these people."""
        rows = np.flatnonzero(wanted[self.owners])
        return replace(
            self,
            people=self.people.with_rows([self.people.rows[index] for index in rows]),
            owners=np.unique(self.owners[rows], return_inverse=True)[1],
            years=self.years[rows],
            clocks=[clock for clock, own in zip(self.clocks, wanted) if own],
        )

    @cached_property
    def measured(self) -> People:
        """The same rows. A table's row that serves several scans is left only to the first, since
        it would otherwise pass for a value that was measured again and had not changed."""
        sources = self.people.sources.copy()
        for own in sources:
            is_first = np.zeros(len(own), bool)
            is_first[np.unique(own, return_index=True)[1]] = True
            own[~is_first] = -1
        rows = list(self.people.rows)
        for index in np.flatnonzero((sources != self.people.sources).any(0)):
            rows[index] = structs.replace(rows[index], sources=tuple(sources[:, index].tolist()))
        return self.people.with_rows(rows)


def _each_scan_once(people: People) -> list[Row]:
    """A scan that names no visit has joined each of its person's labels, and has none's time."""
    if people.labels is None:
        return people.rows
    rows: dict[tuple[int, ...], Row] = {}
    for row in people.rows:
        scan = row.sources[:-1]
        if scan in rows:
            row = structs.replace(row, visit=None, sources=(*scan, -1))
        rows[scan] = row
    return list(rows.values())
