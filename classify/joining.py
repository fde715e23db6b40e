"""Which row of one table belongs to which row of another."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from math import isnan

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from zernike_gpu.core.ids import (
    VISIT_COLUMNS,
    guess_identity,
    identify,
    person_key,
    visit_key,
    with_guesses,
)
from zernike_gpu.core.times import BASELINE, DATES, SCREENING
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.tables import Table

from .clocks import Clock, column_clock, merged, time_columns, visit_clocks

WITHIN = 365
"""Days, between a scan and the row of labels that it takes."""
SHARED = (DATES, "days")
"""The kinds of time that two tables can be joined by."""
_AT_THE_START = (BASELINE, *SCREENING)


class Row(Struct, frozen=True, gc=False):
    name: str  # its id, as the first table that has it writes it
    person: str  # a key, from its id
    stated: str | None  # a key, from a column `person`
    visit: str | None  # a key
    is_scan: bool  # whether its id alone says which visit it is
    session: str  # as written
    sources: tuple[int, ...]  # its row in each table so far, or -1
    # Days from the scan to its labels, or to the nearest that were too far; NaN if not known.
    gap: float = np.nan


def rows_of(table: Table, id_column: str) -> list[Row]:
    sessions: list[str | None] = [None] * len(table)
    for name in VISIT_COLUMNS:
        if found := table.find(name):
            sessions = [one or other for one, other in zip(sessions, table.categories(found))]
    people: Sequence[str | None] = [None] * len(table)
    if found := table.find("person"):
        people = table.categories(found)

    names = table.text(id_column)
    identities = {name: (own := identify(name), with_guesses(own)) for name in set(names)}
    rows = []
    for index, (name, session, stated) in enumerate(zip(names, sessions, people)):
        if not name:
            raise table.fault(index, id_column, "is empty; name the subject, or delete the row")
        certain, guessed = identities[name]
        visit = certain.visit or session or guessed.visit
        if stated and stated != name:
            stated = guess_identity(stated).person
        rows.append(
            Row(
                name=name,
                person=person_key(guessed.person),
                stated=person_key(stated) if stated and stated != name else None,
                visit=visit_key(visit) if visit else None,
                is_scan=visit is not None and visit in (guessed.visit, name),
                session=session or "",
                sources=(index,),
            )
        )
    if len(identities) < len(rows) and not any(row.visit for row in rows):
        with suppress(FileError):  # It is reported by whatever then needs the times.
            return _named_by_time(rows, table)
    return rows


def _named_by_time(rows: list[Row], table: Table) -> list[Row]:
    """Where ids repeat and no visit is named, a row's date or day is its visit."""
    for kind in SHARED:
        for column in time_columns(table, kind):
            days = column_clock(table, column, kind).days.tolist()
            timed = {(row.name, day) for row, day in zip(rows, days) if not isnan(day)}
            if len(timed) > len({name for name, _ in timed}):
                return [
                    row if isnan(day) else replace(row, visit=_visit_on(day, kind))
                    for row, day in zip(rows, days)
                ]
    return rows


def _visit_on(day: float, kind: str) -> str:
    return date.fromordinal(int(day)).isoformat() if kind == DATES else f"d{day:04.0f}"


def shared_clock(tables: Sequence[Table], rows: Sequence[Row], kind: str) -> Clock | None:
    """The dates or the days of rows that have a source in each of these tables."""
    clocks = [
        column_clock(table, column, kind).take(np.array([row.sources[place] for row in rows], int))
        for place, table in enumerate(tables)
        for column in time_columns(table, kind)[:1]
    ]
    visits = [None if row.visit in _AT_THE_START else row.visit for row in rows]
    if coded := visit_clocks(visits).get(kind):
        clocks.append(coded)
    return merged(clocks) if clocks else None


def _has_times(tables: Sequence[Table], rows: Sequence[Row], kind: str) -> bool:
    visits = list({row.visit for row in rows})
    return kind in visit_clocks(visits) or any(time_columns(table, kind) for table in tables)


class Join:
    """Of the rows of some tables to those of one more."""

    def __init__(
        self,
        tables: Sequence[Table],
        rows: Sequence[Row],
        table: Table,
        others: Sequence[Row],
        reach: tuple[float, float] | None,
    ) -> None:
        """`reach` is how many days before and after a scan its labels may be. Features have none:
        their rows join by time only on the very same day."""
        self._rows, self._table, self._reach = rows, table, reach
        self._days: list[tuple[list[float], list[float]]] = []
        self._unreadable: FileError | None = None
        for kind in SHARED:
            if _has_times(tables, rows, kind) and _has_times([table], others, kind):
                try:
                    own = shared_clock(tables, rows, kind)
                    theirs = shared_clock([table], others, kind)
                except FileError as error:
                    self._unreadable = error
                    continue
                if own and theirs:
                    self._days.append((own.days.tolist(), theirs.days.tolist()))

    def gap(self, index: int, other: Row) -> float:
        """The days from one of the rows to one of the others, or NaN."""
        for own, theirs in self._days:
            if not isnan(gap := theirs[other.sources[0]] - own[index]):
                return gap
        return np.nan

    def nearest_gap(self, index: int, candidates: Sequence[Row]) -> float:
        gaps = [gap for other in candidates if not isnan(gap := self.gap(index, other))]
        return min(gaps, key=abs, default=np.nan)

    def matches(self, index: int, candidates: list[Row]) -> list[Row]:
        """Among one person's other rows, those that are this row's: by the visit's name, or else
        by the time. A row with neither is every visit's."""
        row = self._rows[index]
        named = [other for other in candidates if row.visit and other.visit == row.visit]
        if not named:  # One scan may have its visit named in two ways.
            named = [
                other
                for other in candidates
                if other.name == row.name and (row.is_scan or other.is_scan)
            ]
        if not candidates or (len(named) == 1 and self._is_plausible(index, named[0])):
            return named
        loose = [other for other in candidates if not (row.visit and other.visit)]
        if self._unreadable and (named or len(loose) != 1):
            raise self._unreadable
        nearest = self._nearest(index, named if len(named) > 1 else candidates)
        if nearest is not None:
            return self._distinct(row, nearest)
        if not (named or loose) and self._reach and row.visit in _AT_THE_START:
            # A trial's first scan is often at screening, and its first assessment at baseline.
            starts = [other for other in candidates if other.visit in _AT_THE_START]
            loose = sorted(starts, key=lambda other: other.visit != BASELINE)[:1]
        return self._distinct(row, named or loose)

    def _is_plausible(self, index: int, named: Row) -> bool:
        """Times overrule a visit's mere number, since scans and assessments may be counted apart.
        They overrule another name only if it is out of reach."""
        if not self._reach or isnan(gap := self.gap(index, named)):
            return True
        return abs(gap) <= self._reach[0] and not (named.visit or "").isdigit()

    def _nearest(self, index: int, candidates: list[Row]) -> list[Row] | None:
        """Of two that are as near, the earlier. None if times do not decide."""
        if not self._days:
            return None
        gaps, (before, after) = (
            [self.gap(index, other) for other in candidates],
            self._reach or (0, 0),
        )
        if not (near := [gap for gap in gaps if -before <= gap <= after]):
            return [] if self._reach and not all(map(isnan, gaps)) else None
        least = min(near, key=lambda gap: (abs(gap), gap))
        nearest = [other for other, gap in zip(candidates, gaps) if gap == least]
        visits = [other.visit for other in nearest]  # Screening and baseline may be on one day.
        preferred = [visit for visit in (self._rows[index].visit, BASELINE) if visit in visits]
        visit = preferred[0] if preferred else min(visits, key=str)
        return [other for other in nearest if other.visit == visit]

    def _distinct(self, row: Row, matches: list[Row]) -> list[Row]:
        """Several may match a row that has no visit or time, if they are different visits."""
        if len(matches) > 1:  # Ids and visits that are written alike belong together.
            matches = [other for other in matches if other.name == row.name] or matches
        if len(matches) > 1 and row.session:
            matches = [other for other in matches if other.session == row.session] or matches
        visits_repeat = len({other.visit for other in matches}) < len(matches)
        names_repeat = len({other.name for other in matches}) < len(matches)
        if visits_repeat and (row.visit or names_repeat):
            table = self._table
            for column in time_columns(table, DATES):
                column_clock(table, column, DATES)  # Unreadable dates are the likelier cause.
            lines = ", ".join(str(table.lines[other.sources[0]]) for other in matches[:5])
            raise SettingsError(
                f"{table.path}: lines {lines} are all {matches[0].name}; keep one, or add a column "
                "'visit' that tells them apart"
            )
        return matches
