"""Columns about people, such as age or site, as numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.tables import column_key
from zernike_gpu.kernels.device import HostArray

from .contrasts import group_keys, mostly_numbers
from .people import People
from .predictors import check_shape

_KINDS = {
    "age": r"(nacc)?age(in)?(years|yrs)?|age(at)?(scan|mri|visit|exam|imaging|bl|baseline|entry)",
    "sex": r"(pt)?(sex|gender)(code|atbirth)?|mf|(is)?(fe)?male",
    "site": r"(scan|imaging|study|assessment)?(site|centre|center)(id|name|code)?|batch(id)?",
    "scanner": r"scanner(id|name|model|type)?|manufacturer(smodelname)?|vendor"
    r"|(magnetic)?fieldstrength|fldstreng",
    "voxel size": r"(t1w?)?(voxel(size)?[xyz]?|resolution|slicethickness|pixdim[123])(mm)?",
    "processing stream": r"(processing)?(stream|pipeline)|(fs|freesurfer)version",
}
_SAME_SEX = {"male": "m", "female": "f"}
_MOST_LEVELS = 200


def kind_of(column: str) -> str | None:
    """Which of the usual confounds a column is, by its name."""
    key = column_key(column)
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, key)), None)


def is_site(column: str) -> bool:
    """Whether its values name places, and so are labels even if they are numbers."""
    return kind_of(column) in ("site", "scanner") or column_key(column) in ("cohort", "cohortid")


def column_for(people: People, name: str) -> str:
    """The column of this name. "age" and "sex" also find theirs under other usual names."""
    if found := people.find(name):
        return found
    for table in reversed(people.tables):
        for column in table.columns:
            if kind_of(column) == name.lower():
                return column
    return people.require(name)


def levels_of(cells: Sequence[str | None]) -> list[str | None]:
    """Each cell's level, however it is written."""
    keys = group_keys(cells)
    return [None if key is None else _SAME_SEX.get(str(key), str(key)) for key in keys]


@dataclass(frozen=True)
class Covariate:
    name: str
    levels: list[str] | None  # None for a number
    # A site's: the share of the training people at each level, which stands in for a new one.
    average: list[float] | None = None

    def __post_init__(self) -> None:
        if self.levels == []:
            raise ValueError(f"{self.name} has no levels")
        if self.average is not None:
            check_shape("average", self.average, (len(self.levels or ()),))

    @property
    def columns(self) -> list[str]:
        """Names for what `encode` gives."""
        if self.levels is None:
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels]

    def encode(self, people: People) -> HostArray:
        """(people, columns): the number, or an indicator for each level.

        It is NaN where the value is missing, or is a new level for which no average stands in.
        """
        column = column_for(people, self.name)
        if self.levels is None:
            return people.numbers(column, labels_first=True)[:, None]
        new, missing = len(self.levels), len(self.levels) + 1
        place: dict[str | None, int] = {level: index for index, level in enumerate(self.levels)}
        place[None] = missing
        rows = np.full((missing + 1, len(self.levels)), np.nan)
        rows[:new] = np.eye(new)
        if self.average is not None:
            rows[new] = self.average
        return rows[[place.get(level, new) for level in levels_of(people.categories(column))]]

    def as_trained(self, encoded: HostArray, has_average: bool) -> "Covariate":
        """For a model of these people. The levels that none of them has are not in it."""
        if self.levels is None:
            return self
        shares = encoded.mean(0)
        levels = [level for level, share in zip(self.levels, shares) if share]
        return replace(
            self, levels=levels, average=shares[shares > 0].tolist() if has_average else None
        )


def read_covariate(people: People, name: str, as_category: bool = False) -> Covariate:
    """A number if most of its cells are, unless it is named as a site is."""
    column = column_for(people, name)
    cells = people.categories(column)
    if not as_category and not is_site(column) and mostly_numbers(group_keys(cells)):
        return Covariate(name, None)
    filled = [level for level in levels_of(cells) if level is not None]
    levels = sorted(set(filled))
    if not 0 < len(levels) <= min(_MOST_LEVELS, 0.8 * len(filled)):
        raise SettingsError(
            f"{name} has {len(levels)} different values among {len(filled)} people; it must be a "
            f"number, or at most {_MOST_LEVELS} categories that people share"
        )
    return Covariate(name, levels)
