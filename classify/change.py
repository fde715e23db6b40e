"""`change`: each person's rates of change, as a table that studies take like any other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zernike_gpu import __version__
from zernike_gpu.core.columns import Column
from zernike_gpu.core.ids import PERSON_COLUMNS, VISIT_COLUMNS
from zernike_gpu.core.rates import (
    RATE,
    SCANS,
    SPAN,
    SPREAD,
    as_rate,
    foreign_volume,
    is_volume,
    percent_of,
)
from zernike_gpu.core.template import patch_quantity
from zernike_gpu.core.times import TimeUnit, time_kind
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.feature_table import TableSource
from zernike_gpu.formats.files import AnyPath
from zernike_gpu.formats.sidecar import TABLE_FORMAT, Sidecar, grouped, sidecar_attrs
from zernike_gpu.formats.surfaces import ROW, SURFACE, Surfaces
from zernike_gpu.formats.tables import column_key
from zernike_gpu.kernels.device import HostArray

from .change_files import ChangeFiles
from .cohort import Names, Tables, as_wrong_call, files_among, listed, tables_of
from .distances import every_distance
from .feature_sets import Features
from .first_visits import first_values, person_names, setup_changes
from .joining import WITHIN
from .people import People
from .provenance import holds_rates, settings_of
from .slopes import fit_lines, follow_up, is_long_enough
from .timeline import HOW_TO_TIME, Timeline, TimeOptions, clock_names
from .trajectories import Trajectories, trajectories_of


def rates_of_change(
    features: Tables,
    output: AnyPath | None = None,
    *,
    labels: TableSource | None = None,
    id_column: str | None = None,
    person: str | None = None,
    time: str | None = None,
    time_unit: TimeUnit | None = None,
    within: float = WITHIN,
    feature_sets: Names = None,
) -> pd.DataFrame:
    """Every feature's least-squares change per year in each person, as `zernike-gpu change` does.

    Args:
        features: One or more tables with a row for each scan, as files or DataFrames.
        output: Where to write the table too, with its sidecar and any surfaces' rates.
        labels: A table with the times or the groups, if the features lack them.
        id_column: The column of ids, if it has no usual name.
        person: A column that says whose scan each row is. It overrules the ids.
        time: The column that says when each scan was, if it has no usual name.
        time_unit: What that column's numbers count: "days", "weeks", "months" or "years".
        within: How many days may lie between a scan and a row of labels that it joins by time.
        feature_sets: Further columns to take the rates of, as in "volume=*HippoVol".

    Returns:
        A row for each person whose scans span six months or more. Each feature's column holds its
        rate, and each volume has a `_percent_per_year` too. Other columns are as at the first
        visit. `attrs` has the `sidecar`, the `notes`, who was `left_out` by reason, and the
        `trajectories` and `surfaces` that a study draws.

    Raises:
        SettingsError: The call is wrong, a table cannot be used, or nobody has a rate.

    >>> import pandas as pd
    >>> scans = pd.DataFrame({"subject": "sub-01", "visit": ["bl", "m12", "m24"]})
    >>> scans["left_hippocampus_volume_mm3"] = [4000, 3900, 3800]
    >>> rates_of_change(scans).filter(like="volume").iloc[0].tolist()
    [-100.0, -2.5]
    """
    sources, options = tables_of(features), TimeOptions(time, time_unit)
    files = None if output is None else ChangeFiles(Path(output))
    if files:
        files.check(files_among(*sources, labels))
    with as_wrong_call():
        people = People(sources, labels, id_column, listed([time or "", person or ""]), within)
        for table in filter(holds_rates, people.features):
            raise SettingsError(
                f"{table.cells.path} already holds rates; give the table with a row for each scan"
            )
        timeline = Timeline.of(people, person, options)
        if not len(timeline.years):
            raise SettingsError(_why_no_times(people))
        rates = _Rates(timeline, listed(feature_sets), person, time)
        frame, sidecar = rates.frame(), rates.sidecar()
        trajectories = trajectories_of(rates.timeline, rates.columns, rates.names)
    if files:
        files.write(frame, sidecar, people.left_out_table(), trajectories, rates.surfaces)
    frame.attrs.update(
        sidecar=sidecar_attrs(sidecar),
        notes=rates.notes,
        left_out=people.left_out_by_reason(),
        trajectories=Trajectories(trajectories.to_dict("list")),
    )
    if rates.surfaces:
        frame.attrs["surfaces"] = rates.surfaces
    return frame


def _why_no_times(people: People) -> str:
    path = people.tables[0].path
    if "no two scans have different times" in people.left_out_by_reason():
        return f"{path}: nothing says when a person's scans were; {HOW_TO_TIME}"
    return (
        f"{path}: nobody has two scans; if ids differ between a person's scans, name a column "
        "that says whose they are with --person"
    )


class _Rates:
    def __init__(
        self, timeline: Timeline, specs: Sequence[str], person: str | None, time: str | None
    ) -> None:
        people = timeline.people
        features = Features(timeline.measured, _never_features(people, [person, time]))
        self.columns = _chosen_columns(people, features, specs)
        settings_of(people.features, self.columns)  # It refuses tables that were extracted apart.
        values = features.matrix(list(self.columns))

        followed = follow_up(np.asarray(~np.isnan(values).all(1)), timeline.years, timeline.starts)
        kept = is_long_enough(followed.span)
        for index in np.flatnonzero(~kept):
            has_two = followed.scans[index] > 1
            reason = "scans span under six months" if has_two else "under two scans have values"
            people.note(people.rows[timeline.starts[index]], reason)
        if not (followed.scans > 1).any():
            raise SettingsError(
                f"{people.tables[0].path}: nobody has values at two scans; fill in the features"
            )
        if not kept.any():
            raise SettingsError(
                f"{people.tables[0].path}: by {clock_names(timeline.clocks)}, nobody's scans span "
                "six months, and so a rate would be mostly noise; check the times and their unit"
            )
        self.timeline = own = timeline.only(kept)
        self.follow_up = dict(zip((SCANS, SPAN, SPREAD), (each[kept] for each in followed)))
        self.lines = fit_lines(values[kept[timeline.owners]], own.years, own.starts)
        self.names = person_names(own, person)
        self.notes = [f"time came from {clock_names(own.clocks)}", *setup_changes(own)]
        self.surfaces = self._surfaces()
        self.numbers = self._numbers()

    def _surfaces(self) -> Surfaces | None:
        """The rate at every vertex, if every region with patches has its distances."""
        timeline = self.timeline
        found = every_distance(timeline.measured, self.notes)
        patches = [each for each in self.columns.values() if each.family == SURFACE]
        regions = list(dict.fromkeys(each.region or "" for each in patches))
        if not regions or not set(regions) <= set(found):
            return None
        slopes = [
            fit_lines(found[region].values, timeline.years, timeline.starts).slope.astype("<f4")
            for region in regions
        ]
        return Surfaces({region: found[region].template for region in regions}, np.hstack(slopes))

    def _numbers(self) -> dict[Column, HostArray]:
        slopes = dict(zip(self.columns, self.lines.slope.T))
        if surfaces := self.surfaces:
            # A spreadsheet may have rounded the patches, and they must match the vertices.
            for region, template in surfaces.templates.items():
                for patch, means in enumerate(template.patch_means(surfaces.distances[region]).T):
                    name = Column.named(SURFACE, region, patch_quantity(patch)).name
                    if name in slopes:
                        slopes[name] = np.where(np.isnan(slopes[name]), np.nan, means)

        numbers: dict[Column, HostArray] = {}
        for (name, column), first in zip(self.columns.items(), self.lines.first.T):
            numbers[as_rate(column)] = slopes[name]
            if is_volume(column):
                percent = 100 * slopes[name] / np.where(first > 0, first, np.nan)
                numbers[percent_of(as_rate(column))] = percent
        if self.surfaces:
            places = np.arange(len(self.names), dtype=float)
            numbers[Column.named(SURFACE, None, ROW, role="other", settings={})] = places
        return numbers

    def frame(self) -> pd.DataFrame:
        people = self.timeline.people
        first = people.with_rows([people.rows[index] for index in self.timeline.starts])
        own: dict[str, Any] = {"subject": self.names, "first_scan": first.names, **self.follow_up}
        if not np.isnan(gaps := np.array([row.gap for row in first.rows])).all():
            own["gap_days"] = np.where(first.unlabelled, np.nan, gaps)
        if lacking := int(first.unlabelled.sum()):
            self.notes.append(
                f"the first scans of {lacking:,} people have no row in "
                f"{people.tables[-1].path.name}, whose columns are empty for them"
            )
        numbers = {column.name: values for column, values in self.numbers.items()}
        others = first_values(
            first, replaced=[*self.columns, ROW, "subject"], taken=[*own, *numbers]
        )
        if person := next((name for name in others if column_key(name) == "person"), None):
            others[person] = self.names
        return pd.DataFrame(own | others | numbers)

    def sidecar(self) -> Sidecar:
        people = self.timeline.people
        earlier = next((table.sidecar for table in people.features if table.sidecar), None)
        unchanged = [
            column
            for name, column in people.columns.items()
            if name not in (*self.columns, ROW) and column.settings is not None
        ]
        return Sidecar(
            format_version=TABLE_FORMAT,
            program_version=__version__,
            settings=(earlier.settings if earlier else {}) | {RATE: "per year"},
            rows=len(self.names),
            notes=self.notes,
            regions=earlier.regions if earlier else [],
            pairs=earlier.pairs if earlier else {},
            columns=grouped([*self.numbers, *unchanged]),
        )


def _never_features(people: People, named: Sequence[str | None]) -> set[str]:
    """The columns that say who and when."""
    keys = {column_key(name) for name in (*PERSON_COLUMNS, *VISIT_COLUMNS, *named) if name}
    return {
        name
        for table in people.tables
        for name in table.columns
        if column_key(name) in keys or time_kind(column_key(name))
    }


def _chosen_columns(people: People, features: Features, specs: Sequence[str]) -> dict[str, Column]:
    """Every known feature, and what the user's sets name."""
    columns = {name: own for name, own in features.columns.items() if own.role == "feature"}
    for spec in specs:
        set_name, names = features.named_by(spec)
        if features.categories:
            raise SettingsError(
                f"feature set {set_name}: {features.categories[0].name} holds no numbers, and so "
                "has no rate; leave it out of the set"
            )
        for name in names:
            columns.setdefault(name, features.columns.get(name) or _foreign(people, name, set_name))
    if not columns:
        raise features.none_known()
    return columns


def _foreign(people: People, name: str, set_name: str) -> Column:
    """A column of the labels, such as a test's score, gets a rate but does not become a feature."""
    column = Column(name, "other", set_name, region=None, quantity="", block=set_name)
    if not any(name in table.columns for table in people.feature_tables):
        return replace(column, role="other")
    return foreign_volume(name) if "vol" in f"{set_name} {name}".casefold() else column
