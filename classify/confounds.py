"""What can tell groups apart with no disease: age, sex, site, and how a scan was made."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from zernike_gpu.core.rates import SPAN, SPREAD
from zernike_gpu.formats.tables import column_key
from zernike_gpu.kernels.device import HostArray

from .contrasts import group_keys, mostly_numbers
from .covariates import column_for, is_site, kind_of, levels_of
from .people import People
from .targets import Contrast, Target

NONE = "none"
"""For `--match`, to recognise nothing."""
FOLLOW_UP = "follow-up"
FEWEST_ALIKE = 3
"""People of each group who must have a counterpart in the other."""
_FEW_VALUES = 4  # A number with no more is taken as categories.
_MOST_LEVELS = 500
_KNOTS = (0.05, 0.35, 0.65, 0.95)  # Quantiles, as Harrell places them.
_SAME_AS_TARGET = 0.98  # Of a numeric target's variance.


@dataclass(frozen=True)
class Confound:
    column: str
    name: str  # in a sentence: its kind, or else its column
    values: HostArray  # by person: a number, or a position in `levels`; NaN if missing
    levels: list[str] | None

    def take(self, rows: HostArray) -> "Confound":
        return replace(self, values=self.values[rows])

    @property
    def known(self) -> HostArray:
        return np.asarray(~np.isnan(self.values))

    @property
    def varies(self) -> bool:
        return len(np.unique(self.values[self.known])) > 1

    @property
    def is_category(self) -> bool:
        return self.levels is not None or len(np.unique(self.values[self.known])) <= _FEW_VALUES

    @property
    def codes(self) -> HostArray:
        """Each person's level, from 0. A missing value is a level."""
        return np.unique(self.values, return_inverse=True)[1]

    def basis(self) -> HostArray:
        """(people, terms): indicators; or a natural cubic spline, whose terms have variance 1."""
        if self.is_category:
            codes = self.codes
            return np.eye(codes.max() + 1)[codes]
        x = np.where(self.known, self.values, np.nanmedian(self.values))
        x = (x - x.mean()) / x.std()
        knots = np.unique(np.quantile(x[self.known], _KNOTS))
        terms = [np.ones(len(x)), x]
        if len(knots) > 2:
            cubes = [np.maximum(x - knot, 0) ** 3 for knot in knots]
            slopes = [(cube - cubes[-1]) / (knots[-1] - k) for cube, k in zip(cubes, knots[:-1])]
            terms += [slope - slopes[-1] for slope in slopes[:-1]]
        axes, sizes = np.linalg.qr(np.column_stack(terms))
        spline = axes[:, 1:][:, abs(np.diag(sizes)[1:]) > 1e-8] * np.sqrt(len(x))
        return spline if self.known.all() else np.column_stack([spline, ~self.known])

    def as_features(self) -> HostArray:
        """For a model. Unlike a spline's, each person's terms depend on nobody else's value."""
        if self.levels is not None:
            return self.basis()
        x = np.where(self.known, self.values, 0)
        return np.column_stack([x, x**2, ~self.known])

    def gives_away(self, target: Target) -> bool:
        """Whether it leaves nothing of the target to study, as when each site has one group."""
        values, y = self.values[self.known], target.values[self.known]
        if not isinstance(target, Contrast):
            design = np.column_stack([np.ones(len(y)), self.basis()[self.known]])
            coefficients, _, rank, _ = np.linalg.lstsq(design, y)
            unexplained = ((y - design @ coefficients) ** 2).sum() / max(1, len(y) - rank)
            return bool(unexplained < (1 - _SAME_AS_TARGET) * y.var())
        if self.is_category:
            alike = pd.crosstab(values, y).reindex(columns=[0.0, 1.0], fill_value=0).min(axis=1)
            return bool(alike.sum() < min(FEWEST_ALIKE, target.smaller / 2))
        groups = values[y == 0], values[y == 1]
        low, high = max(map(np.min, groups)), min(map(np.max, groups))
        within = [((low <= group) & (group <= high)).sum() for group in groups]
        return bool(min(within) < 1 or sum(within) < FEWEST_ALIKE)

    def is_known_in(self, target: Target) -> bool:
        """Whether enough of each group have a value for it to be matched on."""
        strata = target.strata
        return all(self.known[strata == each].sum() >= FEWEST_ALIKE for each in np.unique(strata))


def read_confound(people: People, column: str, as_category: bool = False) -> Confound:
    """A cell such as "90+" in a column of numbers counts as missing, which is matched on too."""
    cells = people.categories(column)
    keys, kind = group_keys(cells), kind_of(column)
    name = kind or column
    if mostly_numbers(keys) and not (as_category or is_site(column) or kind == "sex"):
        values = np.array([key if isinstance(key, float) else np.nan for key in keys])
        if kind == "voxel size":  # Headers are in single precision.
            values = values.round(3)
        return Confound(column, name, values, None)
    own = levels_of(cells)
    written = dict(zip(reversed(own), reversed(cells)))  # as each is first written
    found = sorted(filter(None, written), key=_naturally)
    codes = {level: float(code) for code, level in enumerate(found)}
    values = np.array([codes.get(level or "", np.nan) for level in own])
    return Confound(column, name, values, [str(written[level]) for level in found])


def follow_up_confound(people: People) -> list[Confound]:
    """For a table of rates. A short follow-up makes them noisy, which DQDA can recognise."""
    if not people.has_rates or not (column := people.find(SPREAD) or people.find(SPAN)):
        return []
    confound = Confound(column, FOLLOW_UP, people.numbers(column).round(3), None)
    return [confound] if confound.varies else []


def _naturally(level: str) -> str:
    """Site 2 comes before site 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), level)


def find_confounds(
    people: People, named: Sequence[str], sites: Sequence[str], excluded: Collection[str]
) -> list[Confound]:
    """Those that are named, and unless "none" is, those that any table has and the `sites`."""
    columns, sites = [], [column_for(people, name) for name in sites]
    if NONE not in map(str.lower, named):
        for table in reversed(people.tables):
            columns += [column for column in table.columns if kind_of(column)]
        columns += [name for name, column in people.columns.items() if column.role == "confound"]
        columns += sites
    asked = [column_for(people, name) for name in named if name.lower() != NONE]

    confounds: dict[str, Confound] = {}
    skipped = {column_key(column) for column in excluded}
    for column in [*columns, *asked]:
        if (key := column_key(column)) in skipped or key in confounds:
            continue
        confound = read_confound(people, column, as_category=column in sites)
        # A column in which nearly everyone differs, such as a scan's serial number, is no site.
        most = min(_MOST_LEVELS, 0.8 * confound.known.sum())
        if confound.varies and (column in asked or len(confound.levels or ()) <= most):
            confounds[key] = confound
    return _without_copies(list(confounds.values()))


def _without_copies(confounds: list[Confound]) -> list[Confound]:
    """Of a voxel's three equal sides, one will do."""
    distinct: dict[tuple[str, bytes], Confound] = {}
    for confound in confounds:
        distinct.setdefault((confound.name, confound.values.tobytes()), confound)
    return list(distinct.values())
