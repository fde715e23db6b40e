"""The families that begin with a linear filter: DOST, LoG, LBP and Gabor.

Each filter is separable, so with its boundary rule it is two fixed matrices: rows @ q @ columns.
Every function takes q, (patches, 16, 16) whole numbers in float64.
"""

from collections.abc import Callable
from itertools import product
from math import ceil, cos, pi, radians, sin
from typing import Literal

import numpy as np

from zernike_gpu.kernels.device import Array, Device, HostArray

from .counting import entropy, histograms

SIDE = 16
PIXELS = SIDE * SIDE

_BANDS = (range(1), range(1, 2), range(2, 4), range(4, 8))  # DOST's frequencies, by order
_ORDERS = [(a, b) for a in range(len(_BANDS)) for b in range(a + 1)]
_LOG_SIGMAS, _LOG_BINS = range(1, 7), 32
_LBP_POINTS, _LBP_RADIUS = 10, 3
_GABOR_BANK = list(product((1, 3), (0.05, 0.25), (0, 45, 90, 135)))  # σ, frequency, degrees
_TIE = 1e-9  # Far above rounding, so that values which are equal on paper count as equal.

DOST = tuple(f"dost_{a}{b}" for a, b in _ORDERS)
LOG = tuple(
    f"log_s{sigma}_{statistic}"
    for sigma in _LOG_SIGMAS
    for statistic in ("mean", "sd", "skewness", "kurtosis", "entropy", "uniformity")
)
LBP = tuple(f"lbp_{code}" for code in range(_LBP_POINTS + 2))
GABOR = tuple(
    f"gabor_s{sigma}_f{frequency}_t{angle}_{statistic}"
    for sigma, frequency, angle in _GABOR_BANK
    for statistic in ("mean", "sd")
)


def moments(device: Device, values: Array) -> tuple[Array, Array]:
    """The mean and standard deviation along the last axis."""
    mean = values.sum(-1) / PIXELS
    centred = values - mean[..., None]
    centred *= centred
    return mean, device.xp.sqrt(centred.sum(-1) / PIXELS)


def _filtered(device: Device, q: Array, bank: Callable[[], HostArray]) -> Array:
    """(patches, filters, 256). `bank` gives each filter's matrix for either axis."""
    rows, columns = device.constant(_rows, bank), device.constant(_columns, bank)
    return ((rows @ q).reshape(len(q), -1, SIDE, SIDE) @ columns).reshape(len(q), -1, PIXELS)


def _rows(bank: Callable[[], HostArray]) -> HostArray:
    return bank()[:, 0].reshape(-1, SIDE)


def _columns(bank: Callable[[], HostArray]) -> HostArray:
    return bank()[:, 1].swapaxes(1, 2)


def _convolution(kernel: HostArray, edge: Literal["edge", "symmetric"]) -> HostArray:
    """The matrix that convolves 16 samples with a kernel of odd length."""
    reach = len(kernel) // 2
    padded = np.pad(np.eye(SIDE), ((reach, reach), (0, 0)), edge)
    return np.array([kernel[::-1] @ padded[row : row + len(kernel)] for row in range(SIDE)])


def dost(device: Device, q: Array) -> Array:
    """(patches, 10): the Stockwell transform's mean magnitude in each pair of orders."""
    transform, means = device.constant(_dost_transform), device.constant(_dost_means)
    blocks = means @ abs(transform @ q @ transform.T) @ means.T
    a, b = device.constant(_dost_orders)
    return (blocks[:, a, b] + blocks[:, b, a]) / 2


def _dost_blocks() -> list[tuple[int, HostArray]]:
    """Each band's order and its rows of the 1-D transform, for the axis as it is and flipped."""
    spectrum = np.fft.fft(np.eye(SIDE), axis=0, norm="ortho")
    return [
        (order, np.fft.ifft(spectrum[np.multiply(sign, band)], axis=0, norm="ortho")[:, ::step])
        for step, (order, band) in product((1, -1), enumerate(_BANDS))
        for sign in ((1, -1) if order else (1,))
    ]


def _dost_transform() -> HostArray:
    return np.concatenate([rows for _, rows in _dost_blocks()])


def _dost_means() -> HostArray:
    orders = [order for order, rows in _dost_blocks() for _ in rows]
    members = np.equal.outer(range(len(_BANDS)), orders)
    means: HostArray = members / members.sum(1, keepdims=True)
    return means


def _dost_orders() -> HostArray:
    return np.transpose(_ORDERS)


def log(device: Device, q: Array) -> Array:
    """(patches, sigmas, 6): statistics of the Laplacian of Gaussian."""
    xp, halves = device.xp, _filtered(device, q, _log_bank)
    response = halves[:, : len(_LOG_SIGMAS)] + halves[:, len(_LOG_SIGMAS) :]
    mean, sd = moments(device, response)
    varied = sd > 0
    score = (response - mean[..., None]) * (1 / xp.where(varied, sd, 1.0))[..., None]
    square = score * score
    skewness = (square * score).sum(-1) / PIXELS
    kurtosis = xp.where(varied, (square * square).sum(-1) / PIXELS - 3.0, 0.0)

    score -= score.min(-1)[..., None]
    score *= (_LOG_BINS / xp.where(varied, score.max(-1), 1.0))[..., None]
    counts = histograms(
        device, xp.minimum((score + _TIE).astype(np.int32), _LOG_BINS - 1), _LOG_BINS
    )
    uniformity = (counts * counts).sum(-1) / PIXELS**2
    return xp.stack([mean, sd, skewness, kurtosis, entropy(device, counts, PIXELS), uniformity], -1)


def _log_bank() -> HostArray:
    """The second derivative along one axis at each σ, and then along the other."""
    bank = []
    for sigma in _LOG_SIGMAS:
        t = np.arange(-4 * sigma, 4 * sigma + 1)
        g = np.exp(-(t**2) / (2 * sigma**2))
        g /= g.sum()
        bank.append([_convolution(k, "edge") for k in (g, g * (t**2 - sigma**2) / sigma**4)])
    return np.concatenate([bank, np.flip(bank, 1)])


def lbp(device: Device, q: Array) -> Array:
    """(patches, 12): the share of pixels with each local binary pattern."""
    bits = _filtered(device, q, _lbp_bank) >= q.reshape(-1, 1, PIXELS) - _TIE
    patterns = (bits * device.constant(_lbp_places)).sum(1, dtype=np.int32)
    return histograms(device, device.constant(_lbp_codes).take(patterns), len(LBP)) / PIXELS


def _lbp_bank() -> HostArray:
    """Linear interpolation at each point of the circle."""
    angles = 2 * pi * np.arange(_LBP_POINTS) / _LBP_POINTS
    offsets = np.round(_LBP_RADIUS * np.stack([-np.sin(angles), np.cos(angles)], 1), 5)
    steps = np.arange(SIDE) - np.arange(SIDE)[:, None]
    weights: HostArray = np.maximum(1 - abs(steps - offsets[..., None, None]), 0)
    return weights


def _lbp_places() -> HostArray:
    return (1 << np.arange(_LBP_POINTS, dtype=np.int32))[:, None]


def _lbp_codes() -> HostArray:
    bits = np.arange(1 << _LBP_POINTS) & _lbp_places() > 0
    uniform = (bits != np.roll(bits, 1, 0)).sum(0) <= 2
    return np.where(uniform, bits.sum(0), _LBP_POINTS + 1)


def gabor(device: Device, q: Array) -> Array:
    """(patches, filters, 2): the mean and standard deviation of each response's magnitude."""
    return device.xp.stack(moments(device, abs(_filtered(device, q, _gabor_bank))), -1)


def _gabor_bank() -> HostArray:
    bank = []
    for sigma, frequency, angle in _GABOR_BANK:
        direction = sin(radians(angle)), cos(radians(angle))
        reach = ceil(3 * sigma * max(map(abs, direction)))
        t = np.arange(-reach, reach + 1)
        envelope = np.exp(-(t**2) / (2 * sigma**2)) / (sigma * (2 * pi) ** 0.5)
        waves = [envelope * np.exp(2j * pi * frequency * along * t) for along in direction]
        bank.append([_convolution(wave, "symmetric") for wave in waves])
    return np.array(bank)
