"""From a column's cells to targets: which groups are compared, and which is the positive one."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from math import isfinite
from typing import TypeAlias

import numpy as np

from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.export import NUMBER

from .targets import Contrast

FEWEST, FEWEST_UNASKED = 5, 10
"""In a group, for a contrast that is named, and for one that is not."""
MOST_NUMBERED_GROUPS = 6
"""A column of numbers with more values than this is a measurement."""
_MOST_GROUPS = 12
_BY_IMPAIRMENT = [
    "ctr ctl ctrl con control controls cn hc nc nl cu normal healthy healthycontrol nondemented "
    "cognitivelynormal none no false negative -",
    "smc scd sci",
    "emci",
    "mci amci smci",
    "lmci pmci converted",
    "ad alzheimer alzheimers dementia demented patient patients case cases disease "
    "yes true positive +",
]
_RANK = {name: rank for rank, names in enumerate(_BY_IMPAIRMENT) for name in names.split()}

GroupKey: TypeAlias = str | float


def group_key(cell: str) -> GroupKey:
    """Cells that differ only in letter case, or in how a number is written, are one group."""
    text = " ".join(cell.casefold().split())
    number = text.replace(",", ".")
    if re.fullmatch(NUMBER, number) and isfinite(float(number)):
        return float(number)
    return text


def group_keys(cells: Sequence[str | None]) -> list[GroupKey | None]:
    keys = {cell: group_key(cell) for cell in set(cells) if cell is not None}
    return [None if cell is None else keys[cell] for cell in cells]


def mostly_numbers(keys: Sequence[GroupKey | None]) -> bool:
    filled = [key for key in keys if key is not None]
    return 2 * sum(isinstance(key, float) for key in filled) > len(filled)


class Groups:
    """The values of a target's column."""

    def __init__(self, column: str, cells: Sequence[str | None]) -> None:
        self.column = column
        self.keys = group_keys(cells)
        self.sizes = Counter(key for key in self.keys if key is not None)
        self.names: dict[GroupKey, str] = {}
        for key, cell in zip(self.keys, cells):
            if key is not None:
                self.names.setdefault(key, f"{key:g}" if isinstance(key, float) else str(cell))

    @property
    def is_measurement(self) -> bool:
        return len(self.sizes) > MOST_NUMBERED_GROUPS and mostly_numbers(self.keys)

    @property
    def in_order(self) -> list[GroupKey]:
        """From the least impaired to the most, as far as their names tell."""
        return sorted(self.sizes, key=_severity)

    def named_contrasts(self, specs: Sequence[str], notes: list[str]) -> list[Contrast]:
        contrasts = {}
        for spec in specs:
            not_understood = SettingsError(
                f"contrast {spec!r} is not understood; write two different groups with the "
                "positive one second, as in CTR:AD or 0:0.5+1+2"
            )
            if spec.count(":") != 1:
                raise not_understood
            negative, positive = (self.side(text, notes) for text in spec.split(":"))
            if set(negative) & set(positive):
                raise not_understood
            contrast = self._between(negative, positive)
            if contrast.smaller < FEWEST:
                raise SettingsError(
                    f"contrast {spec} has a group of {contrast.smaller}, and needs {FEWEST}; "
                    f"merge groups with +. They are {self._listing()}"
                )
            contrasts[contrast.name] = contrast
        return list(contrasts.values())

    def every_contrast(self, notes: list[str]) -> list[Contrast]:
        """Every pair of groups that is large enough."""
        large = [key for key in self.in_order if self.sizes[key] >= FEWEST_UNASKED]
        if not 2 <= len(large) <= _MOST_GROUPS:
            raise SettingsError(
                f"{self.column} has {len(large)} groups of {FEWEST_UNASKED} or more, where 2 to "
                f"{_MOST_GROUPS} are needed; name a --contrast, or another --target. They are "
                f"{self._listing()}"
            )
        for key, size in self.sizes.items():
            if key not in large:
                notes.append(
                    f"skipped {self.column} {self.names[key]}: only {size} people, under "
                    f"{FEWEST_UNASKED}"
                )
        contrasts = []
        for low, high in combinations(large, 2):
            contrast = self._between([low], [high])
            contrasts.append(contrast)
            is_control = _severity(low)[0] == 0
            if not is_control and not {_word(low), _word(high)} <= set(_RANK):
                notes.append(
                    f"took {contrast.positive} as positive against {contrast.negative}; "
                    "--contrast sets it"
                )
        return contrasts

    def _between(self, negative: Sequence[GroupKey], positive: Sequence[GroupKey]) -> Contrast:
        value_of: dict[GroupKey | None, float] = dict.fromkeys(negative, 0.0)
        value_of.update(dict.fromkeys(positive, 1.0))
        first = "+".join(self.names[key] for key in negative)
        second = "+".join(self.names[key] for key in positive)
        values = np.array([value_of.get(key, np.nan) for key in self.keys])
        return Contrast(f"{first}:{second}", values, negative=first, positive=second)

    def side(self, text: str, notes: list[str]) -> list[GroupKey]:
        """The groups that one side of a contrast merges. A number that nobody has may be named."""
        parts = [text] if group_key(text) in self.sizes else text.split("+")
        found = [group_key(part) for part in parts if group_key(part) in self.sizes]
        if absent := [part for part in parts if group_key(part) not in self.sizes]:
            if not found or not all(isinstance(group_key(part), float) for part in absent):
                raise SettingsError(
                    f"nobody has {self.column} {absent[0]!r}; name a --contrast among the groups, "
                    f"which are {self._listing()}"
                )
            notes.append(f"nobody has {self.column} {' or '.join(absent)}")
        return found

    def _listing(self) -> str:
        return ", ".join(f"{self.names[key]} ({size})" for key, size in self.sizes.most_common(20))


def _word(key: GroupKey) -> str:
    return re.sub(r"[\W_]", "", str(key)) or str(key)


def _severity(key: GroupKey) -> tuple[int, float, str]:
    if isinstance(key, float):
        return 0, key, ""
    return _RANK.get(_word(key), len(_BY_IMPAIRMENT)), 0, key
