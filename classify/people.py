"""Joining tables row by row, and keeping track of who was left out."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from math import isnan
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from zernike_gpu.core.columns import Column
from zernike_gpu.core.ids import ID_COLUMNS
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.feature_table import TableSource, open_features, open_table
from zernike_gpu.formats.tables import Table
from zernike_gpu.kernels.device import HostArray

from .joining import WITHIN, Join, Row, rows_of
from .provenance import holds_rates, merged_columns, with_rates_known

__all__ = ["EVERYTHING", "People", "Row"]

EVERYTHING = "everything"
_VISITS_QUOTED = 4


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
        within: float = WITHIN,
        latest: float = np.inf,
    ) -> None:
        """Labels that join by time lie `within` so many days of a scan, and `latest` after it."""
        if not within >= 0:
            raise SettingsError(f"--within is {within}; give a number of days, 0 or more")
        self.within, self._reach = within, (within, min(within, latest))
        if not features:
            raise SettingsError("no table of features was given")
        self._id_names = [id_column, *ID_COLUMNS] if id_column else list(ID_COLUMNS)
        headings = [*self._id_names, *expected]
        self.features = [
            with_rates_known(open_features(source, headings, _frame_name(index, len(features))))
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
        self._labelled: set[str] = set()  # the keys of the people whom the labels have
        self.unscanned: list[Row] = []  # the rows of the labels that no scan took
        self.own_rows = [rows_of(table, self.id_column(table)) for table in self.tables]
        self.rows = self.own_rows[0]
        for table in self.tables[1:]:
            self._join(table)
        if self.labels is not None:
            self._drop_labels_without_scans()

    @property
    def has_rates(self) -> bool:
        return any(map(holds_rates, self.features))

    def id_column(self, table: Table) -> str:
        if column := table.find(*self._id_names):
            return column
        listed = ", ".join(list(table.columns)[:20])
        raise SettingsError(
            f"{table.path}: no column holds ids; name one with --id. It has: {listed}"
        )

    def _join(self, table: Table) -> None:
        """On the person; and on the visit or the time too, where both rows have one."""
        place = self.tables.index(table)
        others, reach = self.own_rows[place], self._reach if table is self.labels else None
        join = Join(self.tables[:place], self.rows, table, others, reach)
        by_id, by_statement = defaultdict(list), defaultdict(list)
        for other in others:
            by_id[other.person].append(other)
            by_statement[other.stated].append(other)
        joined: list[Row] = []
        used: set[tuple[int, ...]] = set()
        for index, row in enumerate(self.rows):
            by_person = by_id[row.stated] if row.stated else by_statement[row.person]
            matches = join.matches(index, by_id[row.person]) or join.matches(index, by_person)
            for other in matches:
                used.add(other.sources)
                joined.append(
                    Row(
                        name=row.name,
                        person=row.person,
                        stated=row.stated or other.stated,
                        visit=row.visit or other.visit,
                        is_scan=row.is_scan,
                        session=row.session or other.session,
                        sources=row.sources + other.sources,
                        gap=join.gap(index, other) if reach else np.nan,
                    )
                )
            if not matches:
                gap = join.nearest_gap(index, by_id[row.person] + by_person) if reach else np.nan
                joined.append(replace(row, sources=(*row.sources, -1), gap=gap))
        absent = (-1,) * place
        alone = [other for other in others if other.sources not in used]
        self.keep(joined + [replace(row, sources=absent + row.sources) for row in alone])

    def _drop_labels_without_scans(self) -> None:
        scans = [row for row in self.rows if max(row.sources[:-1]) >= 0]
        self.unscanned = [row for row in self.rows if max(row.sources[:-1]) < 0]
        self._labelled = _keys([row for row in self.rows if row.sources[-1] >= 0])
        if not any(row.sources[-1] >= 0 for row in scans):
            raise SettingsError(self._why_none_joined(scans))
        seen = _keys(scans)
        for row in self.unscanned:
            if row.person not in seen and row.stated not in seen:
                self.note(row, "in no table of features")
                seen.add(row.stated or row.person)
        self.keep(scans)

    def _why_none_joined(self, scans: list[Row]) -> str:
        first, labels = self.tables[0], self.tables[-1]
        both = f"{first.path} and {labels.path}"
        if not (known := [row for row in scans if self._has_labels(row)]):
            ids = [name for t in (first, labels) for name in t.text(self.id_column(t))[:1]]
            return (
                f"no subject is in both {both}, whose ids start with {ids}; write their ids alike, "
                "or use --id"
            )
        if gaps := [abs(row.gap) for row in known if not isnan(row.gap)]:
            return (
                f"the ids of {both} match, but no scan has a row within {self.within:g} days: the "
                f"nearest is {min(gaps):,.0f} days away. Raise --within, or check their times"
            )
        own, theirs = (
            ", ".join(list(dict.fromkeys(map(_visit_as_written, rows)))[:_VISITS_QUOTED])
            for rows in (known, self.unscanned)
        )
        return (
            f"the ids of {both} match, but their visits do not: the first has {own}, and the "
            f"second {theirs}. Name the visits alike, or give both tables a column of dates"
        )

    def _has_labels(self, row: Row) -> bool:
        """Whether its person has any."""
        return row.person in self._labelled or row.stated in self._labelled

    def why_unlabelled(self, row: Row) -> str:
        name = self.tables[-1].path.name
        if not self._has_labels(row):
            return f"not in {name}"
        if isnan(row.gap):
            return f"its visit is not in {name}"
        if abs(row.gap) <= self.within:
            return f"its nearest row in {name} is from a later visit"
        return f"no row in {name} within {self.within:g} days"

    def with_rows(self, rows: list[Row]) -> Self:
        """The same tables, and the same list of who was left out."""
        other = copy(self)
        other.keep(rows)
        return other

    def gaps_table(self) -> pd.DataFrame:
        """The scans whose labels are from another day."""
        lines = self.tables[-1].lines
        entries = [
            (row.name, row.visit or "", lines[row.sources[-1]], row.gap)
            for row in self.rows
            if row.sources[-1] >= 0 and abs(row.gap) > 0
        ]
        return pd.DataFrame(entries, columns=["subject", "visit", "labels_line", "gap_days"])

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

    def leave_out_unlabelled(self) -> None:
        unlabelled = self.unlabelled
        for index in np.flatnonzero(unlabelled):
            self.note(self.rows[index], self.why_unlabelled(self.rows[index]))
        self.keep([row for row, out in zip(self.rows, unlabelled) if not out])

    def left_out_by_reason(self) -> dict[str, list[str]]:
        reasons: dict[str, dict[str, None]] = {}
        for entry in self.left_out:
            reasons.setdefault(entry.reason, {})[entry.subject] = None
        return {reason: list(who) for reason, who in reasons.items()}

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


def _keys(rows: Sequence[Row]) -> set[str]:
    return {key for row in rows for key in (row.person, row.stated) if key}


def _visit_as_written(row: Row) -> str:
    return repr(row.session or row.visit or "")
