"""Each person's volume over time, by group."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .names import quantity_name
from .page import COLOURS
from .panels import Look, Panel, Scale, grid
from .view import StudyView
from .words import with_minus

MOST_LINES = 150
"""Of one group. More would hide each other, and swell the file."""
MOST_GROUPS = 4
_PERSON: Look = {"linewidth": 0.5, "alpha": 0.45, "marker": "o", "markersize": 1.6, "mew": 0}
_MEDIAN: Look = {"color": "black", "linewidth": 1.5}


class _Line(NamedTuple):
    """A group's median first value and rate, over its median span."""

    first: float
    rate: float
    span: float


def trajectories(view: StudyView) -> Figure | None:
    """A row for each volume and a column for each group."""
    name = "stats_trajectories" if view.study.command == "stats" else "trajectories"
    if (table := view.rows(name)).empty:
        return None
    groups = list(table.group.cat.categories[:MOST_GROUPS])
    table = table[table.group.isin(groups)]
    x = Scale.between("Years since the first scan", *np.array([-0.03, 1.03]) * table.years.max())
    panels, drawn = [], []
    for volume in table.columns.drop(["subject", "group", "years"]):
        known = table.dropna(subset=volume)
        column = view.study.columns.get(volume)
        in_mm = column is not None and column.quantity == "volume_mm3"
        label = f"{quantity_name(column)}, mm³" if column and in_mm else volume
        own = [known[known.group == group] for group in groups]
        shown = [_thinned(rows) for rows in own]
        y = Scale.around(label, pd.concat(shown)[volume])
        for index, group in enumerate(groups):
            line, people = _median_line(own[index], volume), own[index].subject.nunique()
            rate = with_minus(f"{line.rate:,.0f}" if abs(line.rate) >= 100 else f"{line.rate:.2g}")
            text = f"Median: {rate}{' mm³' if in_mm else ''} a year"
            key = [(text, "", _MEDIAN)] if np.isfinite(line.rate) else []
            panels.append(Panel(f"{group} (n = {people:,})", x, y, key))
            drawn.append((shown[index], volume, line, COLOURS[index]))
    figure, axes = grid(panels, height=1.9, widest=2.6, columns=len(groups))
    for panel, (rows, volume, line, colour) in zip(axes, drawn):
        _draw_people(panel, rows, volume, colour)
        panel.plot([0, line.span], [line.first, line.first + line.rate * line.span], **_MEDIAN)
    return figure


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    people = rows.subject.unique()
    places = np.linspace(0, len(people) - 1, min(len(people), MOST_LINES)).round().astype(int)
    return rows[rows.subject.isin(people[places])]


def _median_line(rows: pd.DataFrame, volume: str) -> _Line:
    people = rows.groupby("subject")
    years = rows.years - people.years.transform("mean")
    squares = (years**2).groupby(rows.subject).sum()
    rates = (years * rows[volume]).groupby(rows.subject).sum() / squares.where(squares > 0)
    firsts = people[volume].mean() - rates * people.years.mean()
    if rates.isna().all():
        return _Line(np.nan, np.nan, np.nan)
    return _Line(firsts.median(), rates.median(), people.years.max().median())


def _draw_people(panel: Axes, rows: pd.DataFrame, volume: str, colour: str) -> None:
    """As one line, which is broken between people."""
    subjects = rows.subject.to_numpy()
    breaks = np.flatnonzero(subjects[1:] != subjects[:-1]) + 1
    x, y = (np.insert(rows[name].to_numpy(), breaks, np.nan) for name in ("years", volume))
    panel.plot(x, y, color=colour, **_PERSON)
