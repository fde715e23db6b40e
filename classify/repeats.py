"""One row for each person. Repeats would put one person on both sides of a split."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from zernike_gpu.core.ids import (
    ID_COLUMNS,
    PERSON_COLUMNS,
    identify,
    in_time,
    person_key,
    visit_key,
)
from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.parts import connected

from .joining import SHARED, shared_clock
from .people import People, Row

_MOST_SCANS = 30  # Of one person. An id or a cell that more rows share names something else.
_FEWEST_PEOPLE = 5

Clues = Sequence[Hashable | None]
"""By row. Rows that have the same are one person's."""


def person_columns(people: People) -> list[str]:
    """Those that may say whose scan a row is. A `patient` of yes or no does not."""
    found: dict[str, None] = {}
    for table in people.tables:
        for name in (*PERSON_COLUMNS, *ID_COLUMNS):
            column = table.find(name)
            if column and column != people.id_column(table):
                counts = Counter(filter(None, table.categories(column)))
                if len(counts) >= _FEWEST_PEOPLE and counts.total() <= _MOST_SCANS * len(counts):
                    found[column] = None
    return list(found)


class Owners(NamedTuple):
    """Whose each row is, as a number."""

    for_certain: HostArray
    by_any_clue: HostArray  # an id's suffix included


def owners_of(people: People, column: str | None) -> Owners:
    """`column` overrules all else that says who is who."""
    if column:
        stated = _components([_stated_keys(people, column)])
        return Owners(stated, stated)
    certain: list[Clues] = [_certain_keys(people)]
    for name in person_columns(people):
        certain.append([cell and person_key(cell) for cell in people.categories(name)])
    guesses = [row.stated or row.person for row in people.rows]
    # A longitudinal study has many rows for each id. It is the ids that are counted.
    counts = Counter(guess for guess, _ in set(zip(guesses, people.names)))
    plausible = [guess if counts[guess] <= _MOST_SCANS else None for guess in guesses]
    return Owners(_components(certain), _components([*certain, plausible]))


def _certain_keys(people: People) -> list[str]:
    keys = {name: person_key(identify(name).person) for name in set(people.names)}
    return [keys[name] for name in people.names]


def _stated_keys(people: People, column: str) -> list[str]:
    cells = people.categories(column)
    return [f"={cell}" if cell else own for cell, own in zip(cells, _certain_keys(people))]


def one_per_person(
    people: People, column: str | None, visit: str | None, usable: HostArray
) -> None:
    """Keep each person's chosen row, in the order of their ids.

    `column` is as for `owners_of`. Without a `visit`, a person's only `usable` row is taken. If
    they have several, that is an error; but where only a suffix of their ids suggests one person,
    the first is taken and the others are listed.
    """
    rows, order = people.rows, _Order(people)
    for_certain, by_any_clue = owners_of(people, column)
    if column:
        keys = _stated_keys(people, column)
        rows = [replace(row, person=key, stated=None) for row, key in zip(rows, keys)]

    by_person = defaultdict(list)
    for index, person in enumerate(by_any_clue.tolist()):
        by_person[person].append(index)
    kept = []
    for indices in by_person.values():
        if visit is None:
            indices = [index for index in indices if usable[index]] or indices[:1]
        own = [rows[index] for index in indices]
        if visit is None and len(own) > 1 and len(set(for_certain[indices])) == len(own):
            first, *later = order.of(own) or own
            kept.append(first)
            for row in later:
                people.note(row, "a repeat of an earlier id, by its suffix; --person overrules")
        elif chosen := _one_visit(own, visit, order):
            kept.append(chosen)
        else:
            people.note(own[0], f"no visit {visit!r}")
    if not kept:
        known = sorted({row.visit for row in rows if row.visit})[:20]
        raise SettingsError(f"nobody has a visit {visit!r}; use first, last or one of {known}")
    people.keep(sorted(kept, key=lambda row: row.person))


def _components(clues: Sequence[Clues]) -> HostArray:
    """A number for each row, which is the same where any chain of clues joins two rows."""
    count = len(clues[0])
    starts, ends = [], []
    for own in clues:
        first: dict[Hashable, int] = {}
        for row, clue in enumerate(own):
            if clue is not None:
                starts.append(first.setdefault(clue, row))
                ends.append(row)
    return connected(count, np.array(starts, int), np.array(ends, int))


def _visits(rows: list[Row]) -> list[str]:
    return [row.visit or row.name.casefold() for row in rows]


class _Order:
    """Of one person's rows in time."""

    def __init__(self, people: People) -> None:
        self._people = people

    def of(self, rows: list[Row]) -> list[Row] | None:
        """By their visits' names, or else their times, or else their ids. None if nothing tells."""
        visits = _visits(rows)
        names = in_time(visits) if len(set(visits)) == len(visits) else None
        by_name = [rows[visits.index(visit)] for visit in names] if names else None
        if by_name and all(row.visit for row in rows):
            return by_name
        for days in self._clocks:
            own = [days[row.sources] for row in rows]
            if len(set(own)) == len(own) and not np.isnan(own).any():
                return [rows[index] for index in np.argsort(own)]
        return by_name

    @cached_property
    def _clocks(self) -> list[dict[tuple[int, ...], float]]:
        people = self._people
        clocks = [shared_clock(people.tables, people.rows, kind) for kind in SHARED]
        sources = [row.sources for row in people.rows]
        return [dict(zip(sources, clock.days.tolist())) for clock in clocks if clock]


def _one_visit(rows: list[Row], wanted: str | None, order: _Order) -> Row | None:
    if wanted is not None and wanted not in ("first", "last"):
        rows = [row for row, visit in zip(rows, _visits(rows)) if visit == visit_key(wanted)]
    if len(rows) <= 1:
        return rows[0] if rows else None
    if wanted in ("first", "last") and (ordered := order.of(rows)):
        return ordered[0 if wanted == "first" else -1]
    visits = _visits(rows)
    who = f"{rows[0].name} has {len(rows)} rows ({', '.join(visits[:6])})"
    otherwise = "or if they are different people, name a column that says so with --person"
    if len(set(visits)) < len(visits):
        raise SettingsError(
            f"{who}; keep one, add a column 'visit' that tells them apart, {otherwise}"
        )
    if wanted is None:
        raise SettingsError(
            f"{who}, and a study needs one per person; pass --visit first, last or a visit's name, "
            f"{otherwise}"
        )
    raise SettingsError(
        f"{who}, whose order in time is not clear; add a column of dates, or pass --visit with a "
        "name"
    )
