"""Files that name a label map's values."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.errors import FileError

from .files import TABLE_SUFFIXES, read_text, suffix_of

_LABEL = ("index", "label", "id", "value", "number", "label_id", "label_value", "idx")
_NAME = ("name", "label_name", "region", "structure", "label")

_NUMBER = r"[ \t]+\d+(?:\.\d*)?"
# Number, red, green, blue, opacity, two flags, and the name in quotes.
_ITK_SNAP = re.compile(rf'(?P<label>\d+)(?:{_NUMBER}){{6}}[ \t]+"(?P<name>.*)"')
# FreeSurfer's and Slicer's: number, name, red, green, blue, and perhaps alpha and a tissue class.
_COLOURS = re.compile(rf"(?P<label>\d+)[ \t]+(?P<name>\S+)(?:{_NUMBER}){{3,5}}(?:[ \t]*#.*)?")
_NUMBER_AND_NAME = re.compile(r'(?P<label>\d+) +"?(?P<name>[^\W\d][^,;|\t"]*)"?')


class _Entry(NamedTuple):
    line: int
    label: int
    name: str


def read_label_table(path: Path) -> dict[int, str]:
    """Each label's name, without the background's.

    Args:
        path: A table of `index` and `name`, such as a BIDS `dseg.tsv`, or the same with no header;
            a colour table of FreeSurfer's or Slicer's; or ITK-SNAP's label descriptions.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "names.csv")).write_text("1,head\\n2,tail\\n")
    ...     read_label_table(path)
    {1: 'head', 2: 'tail'}
    """
    names: dict[int, str] = {}
    for line, label, name in _from_lines(path) or _from_table(path):
        if names.setdefault(label, name) != name:
            raise FileError(f"{path}, line {line}: label {label} has two names; keep one")
    if not any(names.values()):
        raise FileError(f"{path}: it names no labels; add a row with a name for each")
    return {label: name for label, name in names.items() if label and name}


def _from_lines(path: Path) -> list[_Entry]:
    """The formats that are not tables, because their names may hold spaces. Or else nothing."""
    if suffix_of(path.name, TABLE_SUFFIXES) not in ("", ".txt"):
        return []
    text = read_text(path)
    lines = {number: line.strip() for number, line in enumerate(text.splitlines(), 1)}
    lines = {number: line for number, line in lines.items() if line[:1].isdigit()}
    for pattern in (_ITK_SNAP, _COLOURS, _NUMBER_AND_NAME):
        matches = {number: pattern.fullmatch(line) for number, line in lines.items()}
        entries = [
            _Entry(number, int(found["label"]), found["name"])
            for number, found in matches.items()
            if found
        ]
        if 2 * len(entries) > len(lines):
            for number, found in matches.items():
                if not found:
                    raise FileError(
                        f"{path}, line {number}: {lines[number][:200]!r} is not written as the "
                        "other labels are; correct it, or start it with #"
                    )
            return entries
    return []


def _from_table(path: Path) -> Iterator[_Entry]:
    from .tables import read_table

    table = read_table(path, (*_LABEL, *_NAME), default_names=("index", "name"))
    present = [column for name in _LABEL if (column := table.find(name))]
    label_column = next(filter(table.is_numeric, present), None) or table.require(*_LABEL)
    name_column = table.require(*_NAME)
    if name_column == label_column:
        name_column = table.require(_NAME[0])
    for row, (label, name) in enumerate(zip(table.numbers(label_column), table.text(name_column))):
        if not label.is_integer():
            raise table.fault(
                row, label_column, "is not a whole number; give each row its label's value"
            )
        yield _Entry(table.lines[row], int(label), " ".join(name.split()))
