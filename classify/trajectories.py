"""Each person's volumes over time, which a report draws."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from zernike_gpu.core.columns import Column
from zernike_gpu.core.rates import is_volume
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.feature_table import FeatureTable
from zernike_gpu.formats.tables import read_table
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.reports.names import group_names

from .people import People
from .provenance import holds_rates
from .targets import Contrast, Target
from .timeline import Timeline, TimeOptions

_MOST_VOLUMES = 2


class Trajectories(dict[Hashable, Any]):
    """The table's columns as lists. It is not copied with a DataFrame's `attrs`, at every step."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def trajectories_beside(table: Path) -> Path:
    return table.with_name(f"{table.name.removesuffix('.csv')}.trajectories.csv")


def trajectories_of(
    timeline: Timeline, columns: Mapping[str, Column], subjects: Sequence[str]
) -> pd.DataFrame:
    """A row for each scan. The hippocampi's volumes go before others, and sides before means."""
    volumes = [column for column in columns.values() if is_volume(column)]
    volumes = [each for each in volumes if "hippo" in each.name.lower()] or volumes
    volumes = [each for each in volumes if each.side] or volumes
    table = {"subject": np.array(subjects, object)[timeline.owners], "years": timeline.years}
    for column in volumes[:_MOST_VOLUMES]:
        table[column.name] = timeline.measured.numbers(column.name)
    return pd.DataFrame(table)


def later_trajectories(
    every_scan: People, first_scans: People, person: str | None, time: TimeOptions
) -> pd.DataFrame:
    """Of the people of these first scans, where they have later ones whose times can be read."""
    every_scan = every_scan.with_rows(every_scan.rows)
    every_scan.left_out = []
    try:
        timeline = Timeline.of(every_scan, person, time)
        tables = len(every_scan.feature_tables)
        chosen = {row.sources[:tables] for row in first_scans.rows}
        firsts = [timeline.people.rows[start] for start in timeline.starts]
        wanted = np.array([row.sources[:tables] in chosen for row in firsts], bool)
        names = [row.name for row, own in zip(firsts, wanted) if own]
        return trajectories_of(timeline.only(wanted), first_scans.columns, names)
    except (FileError, SettingsError):  # The study does not rest on the later scans.
        return pd.DataFrame()


def by_group(
    table: pd.DataFrame, people: People, targets: Sequence[Target], column: str
) -> pd.DataFrame:
    """The rows of those who are in a group, with its name after their id."""
    if len(table.columns) < 3:
        return pd.DataFrame()
    members: dict[str, HostArray] = {}
    for target in targets:
        if isinstance(target, Contrast):
            names = group_names([target.negative, target.positive], column)
            for side, name in enumerate(names):
                members.setdefault(name, target.values == side)
        else:
            members["Everyone"] = ~np.isnan(target.values)
    subjects = np.array(people.names, object)
    parts = [table[table.subject.isin(subjects[own])] for own in members.values()]
    groups = np.arange(len(parts)).repeat([len(part) for part in parts])
    table = pd.concat(parts, ignore_index=True)
    table.insert(1, "group", pd.Series(pd.Categorical.from_codes(groups, pd.Index(list(members)))))
    return table


def stored_trajectories(people: People) -> pd.DataFrame:
    """Those that `change` left beside a table of rates, for the people of a study."""
    for features, sources in zip(people.features, people.sources):
        stored = _stored(features) if holds_rates(features) else None
        if stored is not None and len(stored.columns) > 2 and "subject" in features.cells.columns:
            own = features.cells.text("subject")
            names = {own[row]: name for row, name in zip(sources, people.names) if row >= 0}
            return stored.assign(subject=stored.subject.map(names)).dropna(subset="subject")
    return pd.DataFrame()


def _stored(features: FeatureTable) -> pd.DataFrame | None:
    if isinstance(features.source, pd.DataFrame):
        stored = features.source.attrs.get("trajectories")
        return None if stored is None else pd.DataFrame(stored)
    if not (path := trajectories_beside(features.cells.path)).exists():
        return None
    table = read_table(path, ["subject", "years"])
    ids, years = table.require("subject"), table.require("years")
    volumes = {name: table.numbers(name) for name in table.columns if name not in (ids, years)}
    return pd.DataFrame({"subject": table.text(ids), "years": table.numbers(years), **volumes})
