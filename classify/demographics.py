"""Who the groups are: a paper's Table 1, and a test of each trait in each contrast."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from zernike_gpu.core.rates import SCANS, SPAN
from zernike_gpu.formats.tables import column_key
from zernike_gpu.kernels.device import HostArray

from .cohort import Cohort
from .confounds import FOLLOW_UP, Confound, read_confound
from .covariates import kind_of
from .effects import FEWEST
from .targets import Contrast, Target

_CLINICAL = {"education": r"(pt)?educ(at|ation)?(years)?", "MMSE": "mmse", "MoCA": "moca"}
_MOST_LEVELS_SHOWN = 8


def traits(cohort: Cohort) -> list[Confound]:
    """Age and sex, and then the other confounds, the covariates and any follow-up."""
    people = cohort.people
    own = [
        read_confound(people, column)
        for table in reversed(people.tables)
        for column in table.columns
        if kind_of(column) in ("age", "sex") and column != cohort.target_column
    ]
    found: dict[str, Confound] = {}
    for trait in [*sorted(own, key=lambda each: each.name), *cohort.confounds, *cohort.adjusted]:
        if trait.name != FOLLOW_UP:
            found.setdefault(column_key(trait.column), trait)
    if people.has_rates:
        for column, name in ((SPAN, "follow-up in years"), (SCANS, "scans")):
            if people.find(column):
                found[column_key(column)] = replace(read_confound(people, column), name=name)
    return [trait for trait in found.values() if trait.known.any()]


def _test(trait: Confound, groups: Sequence[HostArray]) -> tuple[float, float]:
    """Student's t or one-way ANOVA; or Pearson's chi-squared. `groups` hold the known values."""
    if len(groups) < 2 or min(map(len, groups)) < FEWEST:
        return np.nan, np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A constant gives NaN, which says enough.
        if trait.levels is not None:
            counts = np.array([_counts(trait, group) for group in groups])
            result: Any = stats.chi2_contingency(counts[:, counts.any(0)], correction=False)
        elif len(groups) == 2:
            result = stats.ttest_ind(groups[1], groups[0])
        else:
            result = stats.f_oneway(*groups)
    return result.statistic, result.pvalue


def _counts(trait: Confound, group: HostArray) -> HostArray:
    return np.bincount(group.astype(int), minlength=len(trait.levels or ()))


def contrast_tests(cohort: Cohort, contrast: Contrast) -> pd.DataFrame:
    """The rows of `demographics.csv`."""
    rows = []
    shown = traits(cohort)
    for trait, name in zip(shown, _labels(shown)):
        groups = [trait.values[(contrast.values == side) & trait.known] for side in (0, 1)]
        if min(map(len, groups)) < FEWEST:
            continue
        if trait.levels is None:
            test = "student_t"
            summaries = [f"{group.mean():.4g} ± {group.std(ddof=1):.3g}" for group in groups]
        else:
            test, levels = "chi_squared", [level.casefold() for level in trait.levels]
            summaries = [
                ", ".join(f"{level} {count}" for level, count in zip(levels, _counts(trait, group)))
                for group in groups
            ]
        rows.append((name, *summaries, test, *_test(trait, groups)))
    return pd.DataFrame(
        rows, columns=["variable", "negatives", "positives", "test", "statistic", "p"]
    )


def _labels(shown: Sequence[Confound]) -> list[str]:
    """Each one's kind, unless that would name two alike."""
    names = [trait.name for trait in shown]
    return [trait.name if names.count(trait.name) == 1 else trait.column for trait in shown]


def table_1(cohort: Cohort, targets: Sequence[Target]) -> pd.DataFrame:
    """In text, with a column for each group. A row with a `level` belongs to the row above."""
    people = cohort.people
    members: dict[str, HostArray] = {}
    shown = traits(cohort)
    for target in targets:
        if isinstance(target, Contrast):
            members.setdefault(target.negative, target.values == 0)
            members.setdefault(target.positive, target.values == 1)
        else:
            members["Everyone"] = ~np.isnan(target.values)
            shown.append(Confound(target.name, target.name, target.values, None))
    taken = {column_key(name) for name in (cohort.target_column, *(t.column for t in shown))}
    for table in people.tables:
        for column in table.columns:
            key = column_key(column)
            for name, pattern in _CLINICAL.items():
                if re.fullmatch(pattern, key) and key not in taken:
                    shown.append(replace(read_confound(people, column), name=name))
                    taken.add(key)

    # Merged groups may share people, and then no test applies.
    are_apart = np.sum(list(members.values()), axis=0).max() == 1
    rows = [["People, n", "", *(f"{own.sum():,}" for own in members.values()), ""]]
    for trait, name in zip(shown, _labels(shown)):
        groups = [trait.values[own & trait.known] for own in members.values()]
        p = _test(trait, groups)[1] if are_apart else np.nan
        first, *others = _summary(name[:1].upper() + name[1:], trait, groups)
        rows += [[*first, _p_text(p)], *([*row, ""] for row in others)]
        missing = [(own & ~trait.known).sum() for own in members.values()]
        if any(missing):
            rows.append([first[0], "Missing, n", *(f"{count:,}" for count in missing), ""])
    headings = [
        f"{name} " if name in ("characteristic", "level", "p") else name for name in members
    ]
    return pd.DataFrame(rows, columns=["characteristic", "level", *headings, "p"])


def _summary(name: str, trait: Confound, groups: Sequence[HostArray]) -> list[list[str]]:
    if trait.levels is None:
        spread = np.nanstd(trait.values)
        decimals = 1 if spread >= 1 or not spread else 2
        cells = [
            f"{group.mean():,.{decimals}f} ({group.std(ddof=1):,.{decimals}f})"
            if len(group) > 1
            else ""
            for group in groups
        ]
        return [[f"{name}, mean (SD)", "", *cells]]
    if len(trait.levels) > _MOST_LEVELS_SHOWN:
        cells = [f"{len(np.unique(group)):,}" for group in groups]
        return [[f"{name}, number of levels", "", *cells]]
    rows = [[f"{name}, n (%)", "", *[""] * len(groups)]]
    for code, level in enumerate(trait.levels):
        counts = [((group == code).sum(), max(1, len(group))) for group in groups]
        rows.append([rows[0][0], level, *(f"{n:,} ({100 * n / size:.0f})" for n, size in counts)])
    return rows


def _p_text(p: float) -> str:
    if np.isnan(p):
        return ""
    if p < 0.001:
        return "<0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
