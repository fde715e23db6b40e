"""From tables to what every analysis starts with: people, targets, covariates and confounds."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from zernike_gpu import __version__
from zernike_gpu.core.study import STUDY_FORMAT
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.feature_table import TableSource
from zernike_gpu.kernels.device import CPU, Device, HostArray

from .confounds import NONE, Confound, find_confounds, follow_up_confound, read_confound
from .contrasts import FEWEST_UNASKED, Groups
from .conversion import CONVERTED, SAME_VISIT, STABLE, Conversion, Histories
from .covariates import Covariate, column_for, read_covariate
from .feature_sets import Features
from .joining import WITHIN
from .matching import Matching
from .people import People
from .repeats import one_per_person
from .rescans import leave_out_rescans
from .scaling import Regressors
from .targets import Contrast, Measurement, Target
from .timeline import TimeOptions
from .trajectories import by_group, later_trajectories, stored_trajectories

Tables: TypeAlias = TableSource | Iterable[TableSource]
Names: TypeAlias = str | Iterable[str] | None


def tables_of(given: Tables) -> list[TableSource]:
    return [given] if isinstance(given, str | os.PathLike | pd.DataFrame) else list(given)


def files_among(*sources: TableSource | None) -> list[Path]:
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


def listed(given: Names, separator: str | None = None) -> list[str]:
    """An option that may be one text, several or none, without repeats."""
    items = [given] if isinstance(given, str) else list(given or ())
    if separator:
        items = [part for item in items for part in item.split(separator)]
    return list(dict.fromkeys(item.strip() for item in items if item.strip()))


@contextmanager
def as_wrong_call() -> Iterator[None]:
    """A table that cannot be used stops an analysis before it starts, so the call must change."""
    try:
        yield
    except FileError as error:
        raise SettingsError(str(error)) from None


@dataclass(frozen=True, kw_only=True)
class CohortOptions:
    """Who is studied, and what about them. `run_study` describes each option."""

    features: Sequence[TableSource]
    target: str
    labels: TableSource | None = None
    id_column: str | None = None
    person: str | None = None
    visit: str | None = None
    contrasts: Sequence[str] = ()
    covariates: Sequence[str] = ()
    match: Sequence[str] = ()
    holdout: str | None = None
    harmonise: str | None = None
    within: float = WITHIN
    conversion: Conversion | None = None
    time: TimeOptions = field(default_factory=TimeOptions)
    matches_follow_up: bool = False  # for a model that can tell noisy rates from exact ones

    def __post_init__(self) -> None:
        if self.conversion and (self.contrasts or self.visit not in (None, "first")):
            raise SettingsError(
                "--converts compares those who convert with those who do not, from their first "
                "scans; leave out --contrast and --visit"
            )
        if self.time.column and not self.conversion:
            raise SettingsError("--time is for --converts, and for `change`; leave it out")

    @property
    def files(self) -> list[Path]:
        return files_among(*self.features, self.labels)


class Cohort:
    """One row for each person, who has the target and every covariate."""

    def __init__(
        self, options: CohortOptions, device: str | Device = CPU, is_measurement: bool | None = None
    ) -> None:
        """Unless `is_measurement` says, the target's values show whether it is one."""
        self.options = options
        self.notes: list[str] = []
        self.people = people = People(
            options.features,
            options.labels,
            options.id_column,
            expected=[options.target],
            within=options.within,
            latest=SAME_VISIT if options.conversion else np.inf,
        )
        self.target_column = people.require(options.target)
        self._every_scan = people.with_rows(people.rows)
        self.histories = None
        if conversion := options.conversion:
            self.histories = Histories(
                people, options.target, conversion, options.person, options.time, self.notes
            )
        self._choose_people(device)

        self.covariates = [read_covariate(people, name) for name in options.covariates]
        self.holdout = self._sites(options.holdout)
        self.harmonise = self._sites(options.harmonise)
        needed = [each for each in (*self.covariates, self.holdout, self.harmonise) if each]
        columns = [column_for(people, each.name) for each in needed]
        if self.target_column in columns:
            raise SettingsError(f"{options.target} is the target, and cannot be a covariate too")
        for each in needed:
            people.leave_out(np.isnan(each.encode(people)[:, 0]), f"no {each.name}")
        self._encoded = {id(each): each.encode(people) for each in needed}

        if self.histories:
            self.groups = Groups(options.target, self.histories.of(people))
        else:
            self.groups = Groups(options.target, people.categories(options.target))
        if self.histories and is_measurement:
            raise SettingsError("--converts makes two groups, and this model predicts a number")
        if is_measurement is None:
            is_measurement = self.groups.is_measurement and not options.contrasts
        self.targets: Sequence[Target] = (
            [self._measurement()] if is_measurement else self._contrasts()
        )

        sites = [each.name for each in (self.holdout, self.harmonise) if each]
        self.confounds = find_confounds(people, options.match, sites, [self.target_column])
        if options.matches_follow_up and NONE not in map(str.lower, options.match):
            known = [each.column for each in self.confounds] + [self.target_column]
            self.confounds += [own for own in follow_up_confound(people) if own.column not in known]
        self.adjusted = [
            read_confound(people, column_for(people, name)) for name in options.covariates
        ]
        own = [options.target, *([options.person] if options.person else [])]
        reserved = {table.find(name) for table in people.tables for name in own}
        reserved |= {each.column for each in self.adjusted}
        self.features = Features(people, {name for name in reserved if name})

    def _choose_people(self, device: str | Device) -> None:
        people, options = self.people, self.options
        has_target = np.array(
            [cell is not None for cell in people.categories(options.target)], bool
        )
        if not has_target.any():
            raise SettingsError(
                f"nobody has a value for {options.target}; fill it in, or name another"
            )
        visit = "first" if self.histories else options.visit
        one_per_person(people, options.person, visit, has_target & ~people.unlabelled)
        people.leave_out_unlabelled()
        missing = [cell is None for cell in people.categories(options.target)]
        people.leave_out(missing, f"no {options.target}")
        if not options.person:
            leave_out_rescans(people, device)
        if self.histories:
            self.histories.follow(people)

    def _sites(self, name: str | None) -> Covariate | None:
        if name is None:
            return None
        sites = read_covariate(self.people, name, as_category=True)
        if len(sites.columns) < 2:
            raise SettingsError(f"everyone has the same {name}; name a column of several sites")
        return sites

    def _measurement(self) -> Measurement:
        values = self.people.numbers(self.target_column, labels_first=True)
        if len(values) < 2 * FEWEST_UNASKED:
            raise SettingsError(
                f"only {len(values)} people have {self.options.target}, and a number needs "
                f"{2 * FEWEST_UNASKED}; add people, or name groups with --contrast{self._hint()}"
            )
        return Measurement(self.options.target, values)

    def _contrasts(self) -> list[Contrast]:
        try:
            if self.histories:
                contrasts = self.groups.named_contrasts([f"{STABLE}:{CONVERTED}"], self.notes)
            elif self.options.contrasts:
                contrasts = self.groups.named_contrasts(self.options.contrasts, self.notes)
            else:
                contrasts = self.groups.every_contrast(self.notes)
        except SettingsError as error:
            raise SettingsError(f"{error}{self._hint()}") from None
        unused = np.all([np.isnan(contrast.values) for contrast in contrasts], axis=0)
        for row, key, out in zip(self.people.rows, self.groups.keys, unused):
            if out and key is not None:
                group = self.groups.names[key]
                self.people.note(row, f"{self.options.target} {group} is in no contrast")
        return contrasts

    def _hint(self) -> str:
        """Why there may be fewer people than the user thinks."""
        if not (left_out := self.people.left_out):
            return ""
        first = left_out[0]
        return f". Left out were {len(left_out):,}, such as {first.subject} ({first.reason})"

    def encoded(self, covariate: Covariate, rows: HostArray) -> HostArray:
        """For these people, with only the levels that they have."""
        values = self._encoded[id(covariate)][rows]
        return values if covariate.levels is None else values[:, values.any(0)]

    def as_trained(self, covariate: Covariate, rows: HostArray, is_site: bool) -> Covariate:
        return covariate.as_trained(self._encoded[id(covariate)][rows], has_average=is_site)

    def sites_of(self, sites: Covariate) -> Confound:
        """Each person's, and their names as the table writes them."""
        return read_confound(self.people, column_for(self.people, sites.name), as_category=True)

    def regressors(self, rows: HostArray) -> Regressors:
        return Regressors.of([self.encoded(each, rows) for each in self.covariates], len(rows))

    def matching(self, target: Target) -> Matching:
        """For those whom a target includes, in the order of its `rows`."""
        rows = target.rows
        matching = Matching.of(target.take(rows), rows, self.confounds, self.adjusted)
        for name in matching.unknown:
            self.notes.append(f"{target.name} is not matched on {name}, which a whole group lacks")
        return matching

    def tables(self, prefix: str = "") -> dict[str, pd.DataFrame]:
        """Those that a study has only if its people were seen more than once."""
        tables = {"gaps": self.people.gaps_table(), "trajectories": self._trajectories()}
        return {prefix + name: table for name, table in tables.items() if len(table)}

    def _trajectories(self) -> pd.DataFrame:
        """With each person's group. They are only drawn, and no model sees them."""
        people, options = self.people, self.options
        if self.histories:
            table = later_trajectories(self._every_scan, people, options.person, options.time)
        else:
            table = stored_trajectories(people)
        return by_group(table, people, self.targets, options.target)

    def described(self) -> dict[str, Any]:
        options, people = self.options, self.people
        return {
            "format_version": STUDY_FORMAT,
            "program_version": __version__,
            "tables": [str(table.path) for table in people.feature_tables],
            "labels": None if people.labels is None else str(people.labels.path),
            "target": options.target,
            "groups": {
                each.name: [each.negative, each.positive]
                for each in self.targets
                if isinstance(each, Contrast)
            },
            "visit": options.visit,
            "within": options.within,
            "converts": asdict(options.conversion) if options.conversion else None,
            "covariates": list(options.covariates),
            "confounds": [confound.column for confound in self.confounds],
            "holdout": options.holdout,
            "harmonise": options.harmonise,
            "people": len(people),
            "left_out": people.left_out_by_reason(),
            "extraction": {
                str(each.cells.path): each.sidecar.settings
                for each in people.features
                if each.sidecar
            },
            "synthetic": people.find("synthetic") is not None,
            "notes": list(dict.fromkeys(self.notes)),
        }
