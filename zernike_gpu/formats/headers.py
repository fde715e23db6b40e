"""A table's layout: its header, its column of ids, and the rows that are subjects."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from zernike_gpu.core.ids import ID_COLUMNS, PERSON_COLUMNS

from . import cells
from .export import NUMBER

ROWS_SEARCHED = 60
"""The header is among this many filled rows."""

# What pandas, readr and Parquet call a column that had no heading.
_UNNAMED = re.compile(r"|Unnamed: ?\d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")
# The corner of asegstats2table's and aparcstats2table's output, above the ids.
_FREESURFER = re.compile(
    r"Measure[:.]\w+|[lr]h\.[\w.+-]+\.(area|volume|thickness(std|\.T1)?|\w+curv|foldind|curvind)"
)
# Not SD, Min or Max, which could be somebody's initials or name.
_SUMMARY = re.compile(r"((grand )?totals?|mean|average|median|stdev):?", re.IGNORECASE)


def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces and punctuation.

    >>> column_key("Subject ID")
    'subjectid'
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def has_id_column(names: Sequence[str]) -> bool:
    """Whether one of these columns' `names` is a known name for ids."""
    return not set(map(column_key, names)).isdisjoint(map(column_key, ID_COLUMNS))


def trimmed(row: Sequence[str]) -> list[str]:
    """Without extra spaces, or empty cells at its end."""
    kept = [" ".join(cell.split()) for cell in row]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def count_expected(row: Sequence[str], keys: Collection[str]) -> int:
    """How many of a row's cells are names that a header was expected to have."""
    return len(set(map(column_key, row)).intersection(keys)) + bool(_FREESURFER.fullmatch(row[0]))


def find_header(rows: Sequence[Sequence[str]], keys: Collection[str]) -> int:
    """The first row with the most expected names, or else the first that is about as full as most.

    Args:
        rows: A table's first rows, trimmed, and none of them empty.
        keys: The `column_key` of each name that is expected.
    """
    widths = Counter(map(len, rows))
    usual = max(widths, key=lambda width: (widths[width], width))

    def fit(index: int) -> tuple[int, int]:
        row = rows[index]
        filled = sum(map(bool, row))
        if named := count_expected(row, keys):
            return named, min(filled, usual)
        if not row[0] and len(row) == usual:  # The ids may have no heading.
            filled += 1
        return 0, min(filled, max(2, usual - 1))

    return max(range(len(rows)), key=fit)


def names_if_headerless(header: Sequence[str], default_names: Sequence[str]) -> list[str]:
    """The default names, if the row that was taken for the header starts with a number."""
    if not default_names or len(header) < len(default_names) or not header[0].isdigit():
        return []
    return [*default_names, *[""] * (len(header) - len(default_names))]


def with_ids_named(
    names: Sequence[str], columns: Sequence[Any], keys: Collection[str]
) -> list[str]:
    """The names, with `subject` over ids that had no heading, and "" over what is to be ignored.

    A heading that the caller expects, by `keys`, stays as it is.
    """
    names = list(names)
    for index, name in enumerate(names):
        if name and column_key(name) in keys:
            continue
        if index == 0 and _FREESURFER.fullmatch(name) and not has_id_column(names):
            names[index] = "subject"
        elif _UNNAMED.fullmatch(name):
            is_leading = not any(names[:index]) or name.startswith("__index")
            may_be_ids = is_leading and not has_id_column(names)
            if may_be_ids and _holds_ids(columns[index], names, columns):
                names[index] = "subject"
            elif is_leading:
                names[index] = ""
    return names


def rows_of_subjects(ids: Any, columns: Collection[Any]) -> range:
    """All rows but one of units under the header, and those of totals or means at the end."""
    start, stop = 0, len(ids)
    if stop > 1 and not _cell(ids, 0) and _starts_with_units(columns):
        start = 1
    while stop > start and _SUMMARY.fullmatch(_cell(ids, stop - 1)):
        stop -= 1
    return range(start, stop) if stop > start else range(len(ids))


def _cell(column: Any, row: int) -> str:
    return cells.text(column.slice(row, 1))[0]


def _starts_with_units(columns: Collection[Any]) -> bool:
    """The first row has no number, and has only dashes or else a word above numbers."""
    filled = [column for column in columns if _cell(column, 0).lower() not in cells.MISSING]
    if any(cells.is_numeric(column.slice(0, 1)) for column in filled):
        return False
    return not filled or any(cells.is_numeric(column.slice(1)) for column in filled)


def _holds_ids(column: Any, names: Sequence[str], columns: Sequence[Any]) -> bool:
    """Row numbers are not ids: they would join tables by position, and hide a person's repeats."""
    filled = [cell for cell in cells.text(column) if cell]
    if 2 * len(filled) <= len(column):
        return False
    if not all(re.fullmatch(r"0|[1-9]\d*", cell) for cell in filled):
        return not all(re.fullmatch(NUMBER, cell) and "." in cell for cell in filled)
    if "0" in filled:
        return False
    return not any(
        _could_be_ids(name, other) for name, other in zip(names, columns) if other is not column
    )


def _could_be_ids(name: str, column: Any) -> bool:
    key = column_key(name)
    if key in map(column_key, PERSON_COLUMNS) or re.search(r"(?i:\bid|_id)$|I[Dd]$", name):
        return True
    first = column.slice(0, 1000)
    is_varied = 2 * len(first.unique()) > len(first)
    return (
        is_varied and key != "segmentation" and cells.is_text(first) and not cells.is_numeric(first)
    )
