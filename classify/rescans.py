"""One person under two ids, as their descriptors show.

Two scans of one person are far closer than two strangers. How close strangers come depends on how
many there are and on how many ways their shapes vary, so the limit is worked out for each cohort.
It is lowered wherever scans crowd together, as they do if one site's shapes vary less than others'.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from zernike_gpu.core.rates import is_rate
from zernike_gpu.kernels.device import CPU, Device, HostArray
from zernike_gpu.kernels.selection import select_device

from .people import People

FARTHEST = 0.3
"""Of the median distance between scans. Real rescans lie under it, and real strangers above."""
_FALSE_PAIRS = 0.2  # A bound on how many pairs of strangers may be expected to pass, in all.
_FEWEST_DESCRIPTORS, _MOST_DESCRIPTORS = 10, 256
_FEWEST_SCANS = 8
_SAMPLE = 1000  # Scans from which usual distances are taken.
_CROWD = 30  # So many of the sample are no single person's. In a small cohort, a quarter are not.
_FARTHEST_IN_CROWD = 0.5  # Of the distance within which a scan has a crowd.
_CELLS_AT_ONCE = 1 << 22
_WORTH_A_GPU = 10_000  # Scans.


def leave_out_rescans(people: People, device: str | Device) -> None:
    """Keep the earliest row in the table of each person, and list the others."""
    values = _descriptors(people)
    complete = np.flatnonzero(~np.isnan(values).any(1))
    in_table_order = complete[np.lexsort(people.sources[::-1, complete])]
    chosen = select_device(device) if len(complete) > _WORTH_A_GPU else CPU
    first_of = first_scans(values[in_table_order], chosen)
    repeats = set()
    for row, first in zip(in_table_order, in_table_order[first_of]):
        if row != first:
            reason = f"the same person as {people.rows[first].name}, by the descriptors"
            people.note(people.rows[row], f"{reason}; --person overrules")
            repeats.add(row)
    people.keep([row for index, row in enumerate(people.rows) if index not in repeats])


def _descriptors(people: People) -> HostArray:
    """The hippocampi's before other regions', and each side's before their mean.

    Rates do not show who someone is: those of well-followed people who hardly change are all alike.
    """
    columns = [
        column for column in people.columns.values() if column.degrees and not is_rate(column)
    ]
    columns = [c for c in columns if "hippocampus" in (c.region or "").lower()] or columns
    columns = [column for column in columns if column.side] or columns
    filled = []
    for column in columns[:_MOST_DESCRIPTORS]:
        values = people.numbers(column.name)
        if 2 * np.isfinite(values).sum() > len(people):
            filled.append(values)
    return np.column_stack([np.empty((len(people), 0)), *filled])


def first_scans(descriptors: HostArray, device: Device) -> HostArray:
    """For each row, the earliest row that shows the same person."""
    first = np.arange(len(descriptors))
    if len(descriptors) < _FEWEST_SCANS or not descriptors.size:
        return first
    spread = descriptors.std(0)
    varies = spread > 1e-9 * abs(descriptors).max()
    if varies.sum() < _FEWEST_DESCRIPTORS:
        return first
    z = (descriptors - descriptors.mean(0))[:, varies] / spread[varies]

    sample = z[:: len(z) // _SAMPLE + 1]
    crowd = min(_CROWD, max(len(sample) // 4, _FEWEST_SCANS - 1))
    for later, candidates in _near_earlier_rows(z, _limit(z, sample), device):
        to_sample = scipy.spatial.distance.cdist(z[[later]], sample)[0]
        crowd_distance = np.partition(to_sample, crowd)[crowd]
        distances = scipy.spatial.distance.cdist(z[[later]], z[candidates])[0]
        earlier = candidates[distances <= _FARTHEST_IN_CROWD * crowd_distance]
        # Merge the people of all these rows. `first` stays flat, so it is never searched.
        people = np.unique(first[[later, *earlier]])
        if set(people[1:].tolist()) <= {later}:
            first[later] = people[0]
        else:
            first[np.isin(first, people)] = people[0]
    return first


def _limit(z: HostArray, sample: HostArray) -> float:
    """The squared distance under which two strangers should not come.

    Theirs is a sum of chi-squared variables, weighted by twice the covariance's eigenvalues.
    Chernoff's bound on its lower tail is solved for the distance.
    """
    weights = 2 * np.linalg.eigvalsh(z.T @ z / (len(z) - 1)).clip(0)
    chance = _FALSE_PAIRS / (len(z) * (len(z) - 1) / 2)
    s = np.logspace(-3, 6, 200)
    bound = ((np.log(chance) + np.log1p(2 * s[:, None] * weights).sum(1) / 2) / s).max()
    median = np.median(scipy.spatial.distance.pdist(sample))
    return float(min(bound, (FARTHEST * median) ** 2))


def _near_earlier_rows(
    z: HostArray, limit: float, device: Device
) -> Iterator[tuple[int, HostArray]]:
    """Each row that has earlier ones within this squared distance, in order, with those rows."""
    xp = device.xp
    half_squares = (z**2).sum(1, keepdims=True) / 2
    ones = np.ones_like(half_squares)
    # One product then gives minus half of each squared distance.
    left = device.put(np.hstack([z, -half_squares, ones]).astype(np.float32))
    right = device.put(np.hstack([z, ones, -half_squares]).astype(np.float32))
    step = max(1, _CELLS_AT_ONCE // len(z))
    for start in range(0, len(z), step):
        stop = min(start + step, len(z))
        near = left[start:stop] @ right[:stop].T > -limit / 2
        rows = xp.arange(start, stop)
        near[:, start:] &= rows < rows[:, None]
        found = xp.flatnonzero(near.any(1))
        for row, earlier in zip(device.get(found).tolist(), device.get(near[found])):
            yield start + row, np.flatnonzero(earlier)
