"""Many small histograms at once."""

import numpy as np

from zernike_gpu.kernels.device import Array, Device, HostArray


def histograms(device: Device, values: Array, bins: int) -> Array:
    """How often each of 0 to `bins` - 1 occurs along the last axis: (..., bins)."""
    xp, rows = device.xp, values.shape[:-1]
    size = values.size // values.shape[-1] * bins
    counts = xp.zeros(size, np.int32)
    places = values + xp.arange(0, size, bins).reshape(*rows, 1)
    xp.add.at(counts, places.ravel(), np.int32(1))  # CuPy's bincount would wait for the device.
    return counts.reshape(*rows, bins)


def entropy(device: Device, counts: Array, total: int) -> Array:
    """In bits, of histograms that each sum to `total`."""
    return device.constant(_surprises, total).take(counts).sum(-1)


def _surprises(total: int) -> HostArray:
    """-p log₂ p, by count."""
    counts = np.arange(total + 1)
    terms: HostArray = counts / total * np.log2(total / np.maximum(counts, 1))
    return terms
