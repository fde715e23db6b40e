"""Joining tables row by row, and keeping track of who was left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from zernike_gpu.core.columns import Column
from zernike_gpu.core.ids import (
    ID_COLUMNS,
    VISIT_COLUMNS,
    guess_identity,
    identify,
    person_key,
    visit_key,
)
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.feature_table import TableSource, open_features, open_table
from zernike_gpu.formats.tables import Table
from zernike_gpu.kernels.device import HostArray

from .provenance import merged_columns

EVERYTHING = "everything"


@dataclass(frozen=True, slots=True)
class Row:
    name: str  # its id, as the first table that has it writes it
    person: str  # a key, from its id
    stated: str | None  # a key, from a column `person`
    visit: str | None  # a key
    is_scan: bool  # whether its id alone says which visit it is
    session: str  # as written
    sources: tuple[int, ...]  # its row in each table so far, or -1


class LeftOut(NamedTuple):
    subject: str
    visit: str
    scope: str  # EVERYTHING, or a contrast and a feature set
    reason: str


class People:
    """Rows across tables of features and, if there is one, a table of labels, which comes last."""

    def __init__(
        self,
        features: Sequence[TableSource],
        labels: TableSource | None = None,
        id_column: str | None = None,
        expected: Sequence[str] = (),
    ) -> None:
        if not features:
            raise SettingsError("no table of features was given")
        self._id_names = [id_column, *ID_COLUMNS] if id_column else list(ID_COLUMNS)
        headings = [*self._id_names, *expected]
        self.features = [
            open_features(source, headings, _frame_name(index, len(features)))
            for index, source in enumerate(features)
        ]
        self.feature_tables = [each.cells for each in self.features]
        self.labels = None
        if labels is not None:
            self.labels = open_table(labels, headings, "the DataFrame of labels")
        self.tables = self.feature_tables + ([] if self.labels is None else [self.labels])
        if id_column and not any(table.find(id_column) for table in self.tables):
            self.tables[-1].require(id_column)

        self.left_out: list[LeftOut] = []
        self.rows = self._rows_of(self.tables[0])
        for table in self.tables[1:]:
            self._join(table)
        if self.labels is not None:
            self._drop_labels_without_scans()

    def id_column(self, table: Table) -> str:
        if column := table.find(*self._id_names):
            return column
        listed = ", ".join(list(table.columns)[:20])
        raise SettingsError(
            f"{table.path}: no column holds ids; name one with --id. It has: {listed}"
        )

    def _rows_of(self, table: Table) -> list[Row]:
        column = self.id_column(table)
        sessions: list[str | None] = [None] * len(table)
        for name in VISIT_COLUMNS:
            if found := table.find(name):
                sessions = [one or other for one, other in zip(sessions, table.categories(found))]
        people: Sequence[str | None] = [None] * len(table)
        if found := table.find("person"):
            people = table.categories(found)

        rows = []
        for index, (name, session, stated) in enumerate(zip(table.text(column), sessions, people)):
            if not name:
                raise table.fault(index, column, "is empty; name the subject, or delete the row")
            certain, guessed = identify(name), guess_identity(name)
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
        return rows

    def _join(self, table: Table) -> None:
        """On the person, and on the visit too where both rows have one."""
        others = self._rows_of(table)
        by_id, by_statement = defaultdict(list), defaultdict(list)
        for other in others:
            by_id[other.person].append(other)
            by_statement[other.stated].append(other)
        joined: list[Row] = []
        used: set[tuple[int, ...]] = set()
        for row in self.rows:
            matches = _matches(row, by_id[row.person], table)
            if not matches and row.stated:
                matches = _matches(row, by_id[row.stated], table)
            if not matches and not row.stated:
                matches = _matches(row, by_statement[row.person], table)
            for other in matches:
                used.add(other.sources)
                joined.append(
                    replace(
                        row,
                        stated=row.stated or other.stated,
                        visit=row.visit or other.visit,
                        session=row.session or other.session,
                        sources=row.sources + other.sources,
                    )
                )
            if not matches:
                joined.append(replace(row, sources=(*row.sources, -1)))
        absent = (-1,) * self.tables.index(table)
        alone = [other for other in others if other.sources not in used]
        self.keep(joined + [replace(row, sources=absent + row.sources) for row in alone])

    def _drop_labels_without_scans(self) -> None:
        scans = [row for row in self.rows if max(row.sources[:-1]) >= 0]
        if not any(row.sources[-1] >= 0 for row in scans):
            first, labels = self.tables[0], self.tables[-1]
            ids = [name for t in (first, labels) for name in t.text(self.id_column(t))[:1]]
            raise SettingsError(
                f"no subject is in both {first.path} and {labels.path}, whose ids start with "
                f"{ids}; write their ids and visits alike, or use --id"
            )
        seen = {key for row in scans for key in (row.person, row.stated) if key}
        for row in self.rows:
            if row.person not in seen and row.stated not in seen:
                self.note(row, "in no table of features")
                seen.add(row.stated or row.person)
        self.keep(scans)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return [row.name for row in self.rows]

    @cached_property
    def sources(self) -> HostArray:
        """(tables, rows): where each row is in each table, or -1."""
        return np.array([row.sources for row in self.rows], int).reshape(-1, len(self.tables)).T

    @property
    def unlabelled(self) -> HostArray:
        """Which rows the table of labels lacks."""
        return np.asarray((self.sources[-1] < 0) & (self.labels is not None))

    def keep(self, rows: list[Row]) -> None:
        self.rows = rows
        vars(self).pop("sources", None)

    def note(self, row: Row, reason: str, scope: str = EVERYTHING) -> None:
        self.left_out.append(LeftOut(row.name, row.visit or "", scope, reason))

    def leave_out(self, which: Sequence[bool] | HostArray, reason: str) -> None:
        for row, out in zip(self.rows, which):
            if out:
                self.note(row, reason)
        self.keep([row for row, out in zip(self.rows, which) if not out])

    def left_out_table(self) -> pd.DataFrame:
        entries = list(dict.fromkeys(self.left_out))
        return pd.DataFrame(entries, columns=["subject", "visit", "from", "reason"])

    def find(self, *names: str) -> str | None:
        """The first of these columns, as the labels spell it if they have it."""
        for table in reversed(self.tables):
            if found := table.find(*names):
                return found
        return None

    def require(self, *names: str) -> str:
        return self.find(*names) or self.tables[-1].require(*names)

    def categories(self, name: str) -> list[str | None]:
        """Each row's cell, from the labels before the features. None where it is missing."""
        self.require(name)
        cells: list[str | None] = [None] * len(self)
        for table, source in zip(self.tables, self.sources.tolist()):
            if column := table.find(name):
                own = table.categories(column)
                cells = [own[row] if row >= 0 else cell for row, cell in zip(source, cells)]
        return cells

    def numbers(self, name: str, labels_first: bool = False) -> HostArray:
        """Each row's number, from whichever table of features has it; or else from the labels."""
        tables = [table for table in self.feature_tables if name in table.columns]
        if self.labels is not None and name in self.labels.columns and (labels_first or not tables):
            tables = [self.labels]
        values = np.full(len(self), np.nan)
        for table in tables:
            own = np.append(table.numbers(name), np.nan)[self.sources[self.tables.index(table)]]
            if (clash := abs(own - values) > 1e-9 * abs(own)).any():
                raise SettingsError(
                    f"{table.path}: {name} of {self.rows[clash.argmax()].name} differs from an "
                    "earlier table's; rename or remove the column in one of them"
                )
            values = np.where(np.isnan(own), values, own)
        return values

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Those columns of the tables of features whose meaning is known."""
        return merged_columns(self.features)


def _frame_name(index: int, count: int) -> str:
    return "the DataFrame of features" if count == 1 else f"DataFrame {index + 1} of features"


def _matches(row: Row, candidates: list[Row], table: Table) -> list[Row]:
    """Among one person's rows in another table, those that are this row's."""
    matches = [other for other in candidates if row.visit in (None, other.visit) or not other.visit]
    if not matches:  # One scan may have its visit named in two ways.
        matches = [
            other
            for other in candidates
            if other.name == row.name and (row.is_scan or other.is_scan)
        ]
    if len(matches) > 1:  # Ids that are written alike belong together.
        matches = [other for other in matches if other.name == row.name] or matches
    visits_repeat = len({other.visit for other in matches}) < len(matches)
    names_repeat = len({other.name for other in matches}) < len(matches)
    if visits_repeat and (row.visit or names_repeat):
        lines = ", ".join(str(table.lines[other.sources[0]]) for other in matches[:5])
        raise SettingsError(
            f"{table.path}: lines {lines} are all {matches[0].name}; keep one, or add a column "
            "'visit' that tells them apart"
        )
    return matches
