"""Each person's least-squares line through their values over time."""

from typing import NamedTuple

import numpy as np

from zernike_gpu.core.rates import SHORTEST_SPAN
from zernike_gpu.core.times import YEAR
from zernike_gpu.kernels.device import HostArray

_CELLS_AT_ONCE = 1 << 20
_ROUNDING = 1e-12  # Of a value. A constant must have a rate of exactly 0, or it passes for noise.
_SHORT_MONTHS = 2 / YEAR  # Six months of the calendar may be only 181 days.


class Lines(NamedTuple):
    """Each is (people, columns), and NaN where a person's values span too short a time."""

    slope: HostArray
    first: HostArray  # the line's value at the time of the first


class FollowUp(NamedTuple):
    """By person."""

    scans: HostArray
    span: HostArray
    spread: HostArray


def is_long_enough(span: HostArray) -> HostArray:
    return np.asarray(span >= SHORTEST_SPAN - _SHORT_MONTHS)


def fit_lines(values: HostArray, years: HostArray, starts: HostArray) -> Lines:
    """`values` are (scans, columns). Each person's scans begin at `starts`, in order of time.

    >>> lines = fit_lines(np.array([[10.0], [np.nan], [6.0]]), np.arange(3.0), np.array([0]))
    >>> lines.slope.item(), lines.first.item()
    (-2.0, 10.0)
    """
    lines = Lines(*np.empty((2, len(starts), values.shape[1])))
    step = max(1, _CELLS_AT_ONCE // len(years))
    for start in range(0, values.shape[1], step):
        span = slice(start, start + step)
        part = _fit(np.ascontiguousarray(values[:, span].T, float), years, starts)
        lines.slope[:, span], lines.first[:, span] = part.slope.T, part.first.T
    return lines


def follow_up(has_values: HostArray, years: HostArray, starts: HostArray) -> FollowUp:
    """Of the scans that have any value."""
    times = _Times(has_values[None], years, starts)
    return FollowUp(times.count[0], times.span[0], np.sqrt(times.squares[0]))


class _Times:
    """Of the scans that each column has. Arrays are (columns, scans) or (columns, people)."""

    def __init__(self, has: HostArray, years: HostArray, starts: HostArray) -> None:
        self.sizes = np.diff(starts, append=len(years))
        scans = np.arange(len(years))
        self.first = np.minimum.reduceat(np.where(has, scans, len(years) - 1), starts, axis=1)
        last = np.maximum.reduceat(np.where(has, scans, 0), starts, axis=1)
        self.count = np.add.reduceat(has, starts, axis=1, dtype=int)
        self.span = np.where(self.count > 0, years[last] - years[self.first], 0)
        self.mean = np.add.reduceat(has * years, starts, axis=1) / np.maximum(self.count, 1)
        self.centred = has * (years - self.mean.repeat(self.sizes, axis=1))
        self.squares = np.add.reduceat(self.centred**2, starts, axis=1)


def _fit(values: HostArray, years: HostArray, starts: HostArray) -> Lines:
    has = ~np.isnan(values)
    # Most columns have the same scans, so that one's times serve all.
    times = _Times(has[:1] if (has == has[0]).all() else has, years, starts)
    origin = np.take_along_axis(values, times.first, axis=1)
    with np.errstate(all="ignore"):
        changes = values - origin.repeat(times.sizes, axis=1)
        changes[~(abs(changes) > _ROUNDING * abs(values))] = 0
        slope = np.add.reduceat(changes * times.centred, starts, axis=1) / times.squares
        slope = np.where(is_long_enough(times.span) & np.isfinite(slope), slope, np.nan)
        mean = origin + np.add.reduceat(changes, starts, axis=1) / times.count
        return Lines(slope, mean + slope * (years[times.first] - times.mean))
