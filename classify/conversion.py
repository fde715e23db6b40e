"""Who goes from one group to another within some years of their first scan."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import replace

from zernike_gpu.core.times import YEAR
from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.device import HostArray

from .clocks import Clock
from .contrasts import FEWEST, GroupKey, Groups
from .joining import SHARED
from .people import People
from .provenance import holds_rates
from .repeats import owners_of
from .timeline import (
    HOW_TO_TIME,
    TimeOptions,
    best_times,
    clock_names,
    clocks_of,
    refuse_lifetimes,
)

STABLE, CONVERTED = "stable", "converted"
SAME_VISIT = 90
"""Days. Labels from longer after a scan are a later visit's, which no model may see."""
_LEAP = 1 / YEAR  # Three years of the calendar may be 1,095 days or 1,096.


@dataclass(frozen=True)
class Conversion:
    start: str  # the group, or several with + between them
    end: str
    years: float

    @classmethod
    def of(cls, converts: str | None, by: float | None) -> Self | None:
        if converts is None and by is None:
            return None
        if converts is None or by is None:
            raise SettingsError(
                "--converts and --by go together, as in --converts MCI:Dementia --by 3"
            )
        start, _, end = (part.strip() for part in converts.partition(":"))
        if not (start and end) or ":" in end:
            raise SettingsError(
                f"--converts {converts!r} is not understood; write the first group and the later "
                "one, as in MCI:Dementia or 0:0.5+1"
            )
        if not 0 < by < np.inf:
            raise SettingsError(f"--by is {by:g}; give a number of years above 0")
        return cls(start, end, by)

    @property
    def period(self) -> str:
        return "1 year" if self.years == 1 else f"{self.years:g} years"


class Histories:
    """Everyone's group at each visit, with or without a scan. Only the outcomes come of it."""

    def __init__(
        self,
        people: People,
        target: str,
        conversion: Conversion,
        person: str | None,
        time: TimeOptions,
        notes: list[str],
    ) -> None:
        """`people` must still have all its rows."""
        for table in filter(holds_rates, people.features):
            raise SettingsError(
                f"{table.cells.path} holds rates, which come from later scans and so would give a "
                "conversion away; give the table with a row for each scan"
            )
        self._conversion, self._target, self._time = conversion, target, time
        everyone = people.with_rows(people.rows + people.unscanned)
        owners = owners_of(everyone, person).by_any_clue
        place = max(index for index, table in enumerate(people.tables) if table.find(target))
        own_rows, has_row = people.own_rows[place], everyone.sources[place] >= 0
        self._visits = everyone.with_rows(
            [
                replace(row, visit=own_rows[row.sources[place]].visit or row.visit)
                for row, has in zip(everyone.rows, has_row)
                if has
            ]
        )
        self._owners = owners[has_row]
        groups = Groups(target, self._visits.categories(target))
        self._keys = groups.keys
        self._start = set(groups.side(conversion.start, notes))
        self._end = set(groups.side(conversion.end, notes))
        if self._start & self._end:
            raise SettingsError("--converts needs two different groups, as in MCI:Dementia")
        self._clocks: list[Clock | None] = []
        self._outcomes: dict[tuple[int, ...], str] = {}  # by a first scan's sources
        self._unknown = 0  # people of the first group whose outcome is not known

    def follow(self, people: People) -> None:
        """Leave only those whose outcome is known in `people`, which now has their first scans."""
        conversion, target = self._conversion, self._target
        place_of = {row.sources: place for place, row in enumerate(self._visits.rows)}
        places = [place_of.get(row.sources) for row in people.rows]
        at_risk = [place is not None and self._keys[place] in self._start for place in places]
        reason = f"{target} was not {conversion.start} at the first scan"
        people.leave_out([not own for own in at_risk], reason)
        firsts = np.array([place for place, own in zip(places, at_risk) if own], int)

        years = self._years_since(firsts)
        by_person = (self._owners.max() + 1,)
        reached, last_without = np.full(by_person, np.inf), np.zeros(by_person)
        has_end = self._is_in(self._end)
        np.fmin.at(reached, self._owners[has_end], years[has_end])
        known = self._is_in(set(self._keys) - {None}) & (years < reached[self._owners])
        np.fmax.at(last_without, self._owners[known], years[known])

        for row, owner in zip(people.rows, self._owners[firsts]):
            if reached[owner] <= conversion.years + _LEAP:
                self._outcomes[row.sources] = CONVERTED
            elif last_without[owner] >= conversion.years - _LEAP:
                self._outcomes[row.sources] = STABLE
            else:
                people.note(row, self._why_unknown(converted_later=reached[owner] < np.inf))
                self._unknown += 1
        people.keep([row for row in people.rows if row.sources in self._outcomes])

    def of(self, people: People) -> list[str]:
        """The outcomes of those who remain, if there are enough of each."""
        outcomes = [self._outcomes[row.sources] for row in people.rows]
        if min(outcomes.count(STABLE), outcomes.count(CONVERTED)) < FEWEST:
            raise SettingsError(
                f"{self.summary(people)} A study needs {FEWEST} of each; choose another --by, or "
                "merge groups with +"
            )
        return outcomes

    def _is_in(self, groups: Iterable[GroupKey | None]) -> HostArray:
        wanted = set(groups)
        return np.array([key in wanted for key in self._keys], bool)

    def _years_since(self, firsts: HostArray) -> HostArray:
        """From each first scan to its person's later visits. NaN for every other row."""
        visits, owners = self._visits, self._owners
        is_first = np.zeros(len(visits), bool)
        is_first[firsts] = True
        times = best_times(clocks_of(visits, self._time, labels_first=True), owners, is_first)
        self._clocks = [times.clocks[owner] for owner in owners[firsts]]
        if len(firsts) and not any(self._clocks):
            raise SettingsError(
                f"{visits.tables[-1].path}: nobody with {self._target} {self._conversion.start} "
                f"has a later visit whose time is known; {HOW_TO_TIME}"
            )
        start, gap = np.full(len(times.clocks), np.nan), np.zeros(len(times.clocks))
        start[owners[firsts]] = times.years[firsts]
        for first, clock in zip(firsts, self._clocks):
            if clock and clock.kind in SHARED:
                gap[owners[first]] = np.nan_to_num(visits.rows[first].gap) / YEAR
        years = times.years - start[owners]
        refuse_lifetimes(years, owners, times, visits.rows)
        return np.asarray(np.where(years > 0, years + gap[owners], np.nan))

    def _why_unknown(self, converted_later: bool) -> str:
        end, period = self._conversion.end, self._conversion.period
        if converted_later:
            return f"reached {end} between a visit before {period} and one after"
        return f"followed for under {period} without reaching {end}"

    def summary(self, people: People) -> str:
        conversion = self._conversion
        counts = Counter(self._outcomes[row.sources] for row in people.rows)
        summary = (
            f"Of those with {self._target} {conversion.start} at their first scan, "
            f"{counts[CONVERTED]:,} reached {conversion.end} within {conversion.period} and "
            f"{counts[STABLE]:,} did not."
        )
        if self._unknown:
            summary += f" Left out were {self._unknown:,} whose follow-up does not tell."
        return summary

    def method(self) -> str:
        conversion = self._conversion
        return (
            f"People whose “{self._target}” was {conversion.start} at their first scan counted as "
            f"converted if it was {conversion.end} at a visit within {conversion.period}, and as "
            "stable if they were followed for that long without reaching it. Time came from "
            f"{clock_names(self._clocks)}. Only the first scan and its visit supplied features, "
            "covariates and confounds."
        )
