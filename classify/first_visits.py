"""What a table of rates says of each person beside them: who they are, and their first visit."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from zernike_gpu.core.ids import ID_COLUMNS, PERSON_COLUMNS, VISIT_COLUMNS, guess_identity
from zernike_gpu.errors import FileError
from zernike_gpu.formats.tables import Table, column_key
from zernike_gpu.kernels.device import HostArray

from .confounds import read_confound
from .covariates import kind_of
from .people import People
from .repeats import person_columns
from .timeline import Timeline

_OF_NAMES = {column_key(name) for name in (*ID_COLUMNS, *PERSON_COLUMNS, *VISIT_COLUMNS)}
_CODE = re.compile(r"0\d|\d{15}")  # Digits that a number would not keep.
_OF_THE_SETUP = ("site", "scanner", "voxel size", "processing stream")


def person_names(timeline: Timeline, person: str | None) -> list[str]:
    """What each person's ids share; or else their cell in a column of people; or their first id."""
    people, starts = timeline.people, timeline.starts.tolist()
    first = people.with_rows([people.rows[index] for index in starts])
    columns = [person] if person else person_columns(people)
    cells = [first.categories(column) for column in columns]
    names = []
    for index, (start, end) in enumerate(zip(starts, [*starts[1:], len(people)])):
        row = people.rows[start]
        ids_tell = not person and all(own.person == row.person for own in people.rows[start:end])
        stated = next(filter(None, (own[index] for own in cells)), None)
        names.append(guess_identity(row.name).person if ids_tell else stated or row.name)
    # Only --person can part people whose ids are alike.
    return names if len(set(names)) == len(names) else first.names


def first_values(
    first: People, replaced: Collection[str], taken: Collection[str]
) -> dict[str, Any]:
    """Each column for these rows, from the labels before the features.

    Those that are `replaced` are left out, and one whose name is `taken` gets a prefix.
    """
    skipped, in_use = set(map(column_key, replaced)), set(map(column_key, taken))
    found: dict[str, tuple[str, HostArray]] = {}
    for table, source in zip(first.tables, first.sources):
        for name in table.columns:
            if column_key(name) in skipped:
                continue
            cells = _cells(table, name, source, is_id=name == first.id_column(table))
            while column_key(name) in in_use:
                name = f"first_{name}"
            if earlier := found.get(column_key(name)):
                name, cells = earlier[0], np.where(source >= 0, cells, earlier[1])
            found[column_key(name)] = name, cells
    return {
        name: cells if cells.dtype.kind == "f" else pd.Series(cells, dtype=object).infer_objects()
        for name, cells in found.values()
    }


def _cells(table: Table, name: str, rows: HostArray, is_id: bool) -> HostArray:
    """Numbers if they are, so that they are written with one decimal mark; and otherwise text."""
    if not (is_id or column_key(name) in _OF_NAMES) and table.is_numeric(name):
        written = table.columns[name].take(rows[rows >= 0]).to_pylist()
        if not any(isinstance(cell, str) and _CODE.match(cell) for cell in written):
            with suppress(FileError):  # Such as "90+" among ages.
                return np.asarray(np.append(table.numbers(name), np.nan)[rows])
    return np.asarray(np.array([*table.categories(name), None], object)[rows])


def setup_changes(timeline: Timeline) -> list[str]:
    """A note for each way of scanning that changed between someone's visits."""
    people = timeline.people
    changed: dict[str | None, HostArray] = {}
    for table in people.tables:
        for column in table.columns:
            if (kind := kind_of(column)) in _OF_THE_SETUP:
                values = pd.Series(read_confound(people, column).values)
                own = values.groupby(timeline.owners).nunique().to_numpy() > 1
                changed[kind] = own | changed.get(kind, False)
    return [
        f"the {kind} changed between the scans of {own.sum():,} people, which can pass for change"
        for kind, own in changed.items()
        if own.any()
    ]
