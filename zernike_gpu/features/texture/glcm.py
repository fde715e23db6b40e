"""Haralick's features, without the co-occurrence matrix: under 1% of its cells would be filled."""

import numpy as np

from zernike_gpu.kernels.device import Array, Device, HostArray

from .counting import entropy, histograms

LEVELS = 256
_FEATURES = (
    "asm",
    "contrast",
    "correlation",
    "variance",
    "homogeneity",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "imc1",
    "imc2",
)
GLCM = tuple(f"glcm_{name}_{statistic}" for name in _FEATURES for statistic in ("mean", "range"))


def glcm(device: Device, q: Array) -> Array:
    """(patches, 13, 2): each feature's mean and range over four offsets, from grey levels `q`."""
    xp, q = device.xp, q.astype(np.int32)

    def pixels(one: Array, other: Array) -> Array:
        return xp.stack([one.reshape(len(q), -1), other.reshape(len(q), -1)], 1)

    # Offsets go in twos, by their number of pairs.
    straight = pixels(q[:, :, :-1], q[:, :-1]), pixels(q[:, :, 1:], q[:, 1:])
    slanted = pixels(q[:, :-1, :-1], q[:, :-1, 1:]), pixels(q[:, 1:, 1:], q[:, 1:, :-1])
    varied = q.any(axis=(1, 2))[:, None]
    values = xp.concatenate([_haralick(device, *pair, varied) for pair in (straight, slanted)], 1)
    return xp.stack([values.sum(1) / 4, values.max(1) - values.min(1)], -1)


def _haralick(device: Device, i: Array, j: Array, varied: Array) -> Array:
    """(patches, offsets, 13), from the levels at the two ends of each pair of pixels."""
    xp, n = device.xp, i.shape[-1]
    total, gap = i + j, abs(i - j)
    gaps = histograms(device, gap, LEVELS)

    # These sums are of integers, so a variance is 0 exactly when it should be.
    first, second = total.sum(-1), (total * total).sum(-1)
    sum_variance = (n * second - first * first) / n**2
    contrast = (gap * gap).sum(-1) / n
    variance = (sum_variance + contrast) / 4
    correlation = 1 - contrast / (2 * xp.where(variance > 0, variance, 1.0))

    # Sorting brings equal pairs together, whichever way round. Those with i = j fill one cell of
    # the matrix, and are counted in the upper bins. The others are shared between two cells.
    pairs = gap * LEVELS + xp.minimum(i, j)
    pairs.sort(axis=-1)
    starts = xp.zeros(pairs.shape, np.int32)
    starts[..., 1:] = pairs[..., 1:] != pairs[..., :-1]
    runs = starts.cumsum(axis=-1, dtype=np.int32) + (pairs < LEVELS) * np.int32(LEVELS)
    cells = histograms(device, runs, 2 * LEVELS)
    squares = cells * cells
    asm = (squares.sum(-1) + squares[..., LEVELS:].sum(-1)) / (2 * n**2)
    joint = entropy(device, cells, n) + (n - gaps[..., 0]) / n
    marginal = entropy(device, histograms(device, xp.concatenate([i, j], -1), LEVELS), 2 * n)
    information = 2 * marginal - joint

    features = [
        asm,
        contrast,
        correlation,
        variance,
        (gaps * device.constant(_closeness)).sum(-1) / n,
        first / n,
        sum_variance,
        entropy(device, histograms(device, total, 2 * LEVELS), n),
        joint,
        xp.where(varied, ((gaps * gaps).sum(-1) / n**2 - 1 / LEVELS) / LEVELS, 0.0),
        entropy(device, gaps, n),
        -information / xp.where(marginal > 0, marginal, 1.0),
        xp.sqrt(xp.maximum(1 - xp.exp(-2 * information), 0.0)),
    ]
    return xp.stack(features, -1)


def _closeness() -> HostArray:
    return 1 / (1 + np.arange(LEVELS) ** 2)
