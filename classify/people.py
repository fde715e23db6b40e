"""Joining tables into one row per person, and keeping track of who was left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from zernike_gpu.core.ids import identify, in_time, person_key, visit_key
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.tables import MISSING, Table, read_table
from zernike_gpu.kernels.device import HostArray

ID_COLUMNS = ("subject", "participant_id", "subject_id", "ptid", "id", "participant", "oasisid")
_VISIT_COLUMNS = ("session", "session_id", "visit", "viscode2", "viscode")


@dataclass(frozen=True)
class Row:
    name: str  # the id as a table of features writes it
    person: str
    visit: str | None
    sources: tuple[int, ...]  # its row in each table so far, or -1
    session: str = ""  # as written


def _rows_of(table: Table, id_column: str | None) -> list[Row]:
    column = table.find(*filter(None, [id_column]), *ID_COLUMNS)
    if column is None:
        listed = ", ".join(list(table.columns)[:20])
        raise SettingsError(
            f"{table.path}: no column holds ids; name one with --id. It has: {listed}"
        )
    visit_column = table.find(*_VISIT_COLUMNS)
    sessions = table.text(visit_column) if visit_column else [""] * len(table)
    rows = []
    for index, (name, session) in enumerate(zip(table.text(column), sessions)):
        if not name:
            raise table.fault(index, column, "is empty; name the subject, or delete the row")
        person, visit = identify(name)
        person, visit = person_key(person), visit and visit_key(visit)
        session = "" if session.lower() in MISSING else session
        rows.append(
            Row(name, person, visit or (session and visit_key(session)) or None, (index,), session)
        )
    return rows


class People:
    """Rows across tables of features and, if there is one, a table of labels, which comes last."""

    def __init__(
        self,
        features: Sequence[Path],
        labels: Path | None = None,
        id_column: str | None = None,
        expected: Sequence[str] = (),
    ) -> None:
        if not features:
            raise SettingsError("no table of features was given")
        names = [*filter(None, [id_column]), *ID_COLUMNS, *expected]
        self.tables = [read_table(path, names) for path in [*features, *filter(None, [labels])]]
        self.feature_tables = self.tables[: len(features)]
        if id_column and not any(table.find(id_column) for table in self.tables):
            self.tables[-1].require(id_column)
        self.id_columns = {t.find(*filter(None, [id_column]), *ID_COLUMNS) for t in self.tables}
        self.left_out: list[dict[str, str]] = []
        self.rows = _rows_of(self.tables[0], id_column)
        for table in self.tables[1:]:
            self._join(_rows_of(table, id_column), table)
        if labels:
            self.leave_out([row.sources[-1] < 0 for row in self.rows], f"not in {labels.name}")
            self.leave_out(
                [max(row.sources[:-1]) < 0 for row in self.rows], "in no table of features"
            )
            if not self.rows:
                ours, theirs = (
                    _rows_of(t, id_column)[:1] for t in (self.tables[0], self.tables[-1])
                )
                raise SettingsError(
                    f"no subject is in both {features[0]} and {labels}, whose ids start with "
                    f"{[row.name for row in ours + theirs]}; write them alike, or use --id"
                )

    def _join(self, others: list[Row], table: Table) -> None:
        """On the person, and on the visit too where both rows have one."""
        by_person = defaultdict(list)
        for other in others:
            by_person[other.person].append(other)
        width = self.tables.index(table)
        joined: list[Row] = []
        used: set[tuple[int, ...]] = set()
        for row in self.rows:
            matches = [
                o for o in by_person[row.person] if row.visit in (None, o.visit) or not o.visit
            ]
            if len(matches) > 1:  # Ids that are written alike belong together.
                matches = [other for other in matches if other.name == row.name] or matches
            if len(set(visits := [other.visit for other in matches])) < len(visits) and (
                row.visit or len({other.name for other in matches}) < len(matches)
            ):
                lines = ", ".join(str(table.lines[other.sources[0]]) for other in matches[:5])
                raise SettingsError(
                    f"{table.path}: lines {lines} are all {matches[0].name}; keep one, or add a "
                    "column 'visit' that tells them apart"
                )
            used.update(other.sources for other in matches)
            joined += [
                Row(
                    row.name,
                    row.person,
                    row.visit or o.visit,
                    row.sources + o.sources,
                    row.session or o.session,
                )
                for o in matches
            ] or [replace(row, sources=(*row.sources, -1))]
        alone = [other for other in others if other.sources not in used]
        self.rows = joined + [replace(row, sources=(-1,) * width + row.sources) for row in alone]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return [row.name for row in self.rows]

    @cached_property
    def _sources(self) -> HostArray:
        return np.array([row.sources for row in self.rows], int).reshape(-1, len(self.tables)).T

    def _keep(self, rows: list[Row]) -> None:
        self.rows = rows
        vars(self).pop("_sources", None)

    def note(self, row: Row, reason: str, scope: str = "everything") -> None:
        entry = {"subject": row.name, "visit": row.visit or "", "from": scope, "reason": reason}
        self.left_out.append(entry)

    def left_out_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.left_out, columns=["subject", "visit", "from", "reason"])

    def leave_out(self, which: Sequence[bool] | HostArray, reason: str) -> None:
        for row, out in zip(self.rows, which):
            if out:
                self.note(row, reason)
        self._keep([row for row, out in zip(self.rows, which) if not out])

    def one_per_person(self, column: str | None, visit: str | None) -> None:
        """Repeats would put one person on both sides of a split, and inflate every score."""
        rows = self.rows
        if column:
            owners = self.text(column)
            rows = [
                replace(row, person=f"={owner}", visit=row.visit or row.name.casefold())
                if owner.lower() not in MISSING
                else row
                for row, owner in zip(rows, owners)
            ]
        by_person = defaultdict(list)
        for row in rows:
            by_person[row.person].append(row)
        kept = [_one_visit(own, visit) for own in by_person.values()]
        for own, choice in zip(by_person.values(), kept):
            for row in own:
                if row is not choice:
                    self.note(row, f"not the visit {visit!r}")
        self._keep(sorted(filter(None, kept), key=lambda row: row.person))
        if not self.rows:
            known = sorted({row.visit for row in rows if row.visit})[:20]
            raise SettingsError(f"nobody has a visit {visit!r}; use first, last or one of {known}")

    def find(self, *names: str) -> tuple[Table, str] | None:
        """The first of these columns, in the labels if they have it."""
        return next(((t, found) for t in self.tables[::-1] if (found := t.find(*names))), None)

    def text(self, name: str) -> list[str]:
        """Each row's cell, from the labels before the features."""
        if not self.find(name):
            self.tables[-1].require(name)
        cells = [""] * len(self)
        for table, source in zip(self.tables, self._sources):
            if column := table.find(name):
                own = table.text(column)
                cells = [own[row] if row >= 0 else cell for row, cell in zip(source, cells)]
        return cells

    def numbers(self, name: str, tables: Sequence[Table] | None = None) -> HostArray:
        """Each row's number, from whichever table of features has one. Two must not disagree."""
        values = np.full(len(self), np.nan)
        for table, source in zip(self.tables, self._sources):
            if name in table.columns and table in (tables or self.feature_tables):
                own = np.append(table.numbers(name), np.nan)[source]
                if (clash := abs(own - values) > 1e-9 * abs(own)).any():
                    raise SettingsError(
                        f"{table.path}: {name} of {self.rows[clash.argmax()].name} differs from an "
                        "earlier table's; rename or remove the column in one of them"
                    )
                values = np.where(np.isnan(own), values, own)
        return values

    @cached_property
    def columns(self) -> list[str]:
        """Of the tables of features, without their ids."""
        names = dict.fromkeys(name for table in self.feature_tables for name in table.columns)
        return [name for name in names if name not in self.id_columns]


def _one_visit(rows: list[Row], wanted: str | None) -> Row | None:
    if wanted not in (None, "first", "last"):
        rows = [row for row in rows if row.visit == visit_key(wanted or "")]
    if len(rows) <= 1:
        return rows[0] if rows else None
    visits = [row.visit or "" for row in rows]
    who = f"{rows[0].name} has {len(rows)} rows ({', '.join(r.visit or r.name for r in rows[:6])})"
    if not all(visits) or len(set(visits)) < len(visits):
        raise SettingsError(
            f"{who}; keep one, add a column 'visit' that tells them apart, or if they are "
            "different people, name a column that says so with --person"
        )
    if wanted is None:
        raise SettingsError(
            f"{who}, and a study needs one per person; pass --visit first, last or a visit's name"
        )
    if not (ordered := in_time(visits)):
        raise SettingsError(f"{who}, whose order in time is not clear; pass --visit with a name")
    return rows[visits.index(ordered[0 if wanted == "first" else -1])]
