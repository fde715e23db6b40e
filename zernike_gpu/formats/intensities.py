"""Telling a scan, such as a T1 or a PET, from a label map or a probability map."""

import numpy as np

from zernike_gpu.kernels.device import HostArray

LARGEST_PROBABILITY = 1.2
"""Resampling by splines takes a probability a little over 1."""

_LARGEST_BYTE_PROBABILITY = 255 * LARGEST_PROBABILITY
_LEAST_VOXELS = 500
_LEAST_LEVELS = 16
_MOST_EQUAL = 0.4  # Of neighbours. A parcellation at 5 mm has 0.7, and a T1 in bytes 0.1.
_MOST_WHOLE = 0.2  # Of values, where some are fractions. More are left by interpolating labels.
_MOST_CERTAIN = 0.25  # Of voxels, at a probability's top. A T1 that is clipped to a byte has 0.15.
_MOST_ONES = 0.05  # Of voxels. A mask that was resampled keeps more, even if it is thin.
_RIPPLE = 0.12  # How far splines move a plateau at 1.
_MOST_NEAR_ONE = 0.45  # Of voxels, if the ripple passes 1.2. A T1 over its white matter has 0.37.
_MOST_NEGATIVE = 0.05  # Of voxels. More are left by standardising a scan.
_ROUGH = 0.7  # White noise has 1.7, a T1 0.7 to 1.4, and a smoothed tissue map 0.4.
_BINS = 9


def is_continuous(rows: HostArray) -> bool:
    """Whether an image's values change at most voxels, where a label map's are constant in regions.

    Args:
        rows: (R, X) values, from rows spread evenly through the image.

    >>> tissue = np.random.default_rng(0).normal(80, 10, (50, 50))
    >>> is_continuous(tissue), is_continuous(17.0 * (tissue > 80))
    (True, False)
    """
    top, values = _bright_values(rows)
    if len(values) < _LEAST_VOXELS or np.count_nonzero(np.diff(values)) < _LEAST_LEVELS:
        return False
    bright = (rows > top / 10) & (rows < np.inf)
    pairs = bright[:, 1:] & bright[:, :-1]
    equal = pairs & (rows[:, 1:] == rows[:, :-1])
    return bool(equal.sum() < _MOST_EQUAL * pairs.sum())


def is_intensity_image(rows: HostArray, threshold: float | None = None) -> bool:
    """Whether an image's values are those of a scan.

    A probability map passes from 0 to its top, and dwells only at those ends. A scan's values peak
    at each tissue's level. The mean of many people's tissue maps has such a peak too, but it is
    smooth.

    Args:
        rows: As for `is_continuous`.
        threshold: The level that the user gave, if any, for a probability map.

    >>> tissue = np.random.default_rng(0).normal(80, 10, (50, 50))
    >>> is_intensity_image(tissue), is_intensity_image(1 / (1 + np.exp(80 - tissue)))
    (True, False)
    """
    if not is_continuous(rows):
        return False
    top, values = _bright_values(rows)
    if _MOST_WHOLE < np.mean(values == np.rint(values)) < 1:
        return False
    if np.mean(values > 0.95 * values[-1]) > _MOST_CERTAIN:
        return False
    if top <= LARGEST_PROBABILITY and np.mean(abs(values - 1) < 1e-6) > _MOST_ONES:
        return False
    near_one = np.mean(abs(values - 1) < _RIPPLE)
    if near_one > (_MOST_CERTAIN if top <= LARGEST_PROBABILITY else _MOST_NEAR_ONE):
        return False

    end = min(values[-1], 1.3 * top)  # Far enough to show the brightest tissue as a peak.
    edges = np.searchsorted(values, np.linspace(top / 10, end, _BINS + 1), "right")
    counts = np.diff(edges)
    if top > LARGEST_PROBABILITY and (threshold is None or threshold < top / 10):
        return _has_peak(counts, height=1.5) or top > _LARGEST_BYTE_PROBABILITY
    # Its range, or the threshold, suits a probability map, so ask for more.
    peaked = _has_peak(counts, height=2)
    standardised = bool(np.mean(rows < -top / 4) > _MOST_NEGATIVE)
    bright = (rows > top / 10) & (rows < np.inf)
    return (peaked or standardised) and _roughness(rows, bright) > _ROUGH


def _bright_values(rows: HostArray) -> tuple[float, HostArray]:
    """The top of the image's range, and the sorted values that are over a tenth of it."""
    positive = np.sort(rows[(rows > 0) & (rows < np.inf)])
    if not len(positive):
        return 0.0, positive
    top = float(positive[-len(positive) // 200])  # Vessels and fat are far brighter than the brain.
    return top, positive[np.searchsorted(positive, top / 10, "right") :]


def _has_peak(counts: HostArray, height: float) -> bool:
    """Whether some bin of a histogram is `height` times as high as a bin on each side of it."""
    lowest_before = np.minimum.accumulate(counts)
    lowest_after = np.minimum.accumulate(counts[::-1])[::-1]
    margin = 4 * np.sqrt(counts)  # For the error of a sample.
    return bool((counts > np.maximum(lowest_before, lowest_after) * height + margin).any())


def _roughness(rows: HostArray, among: HostArray) -> float:
    """Along the rows, the size of these voxels' second differences against their first."""
    inner = among[:, :-2] & among[:, 1:-1] & among[:, 2:]
    before, here, after = rows[:, :-2][inner], rows[:, 1:-1][inner], rows[:, 2:][inner]
    first = abs(after - here).sum()
    return float(abs(after - 2 * here + before).sum() / first) if first else 0.0
