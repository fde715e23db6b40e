"""From patches to their 119 features."""

from math import inf

import numpy as np

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import Array, Device, HostArray, on_host
from zernike_gpu.kernels.selection import select_device
from zernike_gpu.shapes.arrays import as_numbers

from .filters import DOST, GABOR, LBP, LOG, PIXELS, SIDE, dost, gabor, lbp, log, moments
from .glcm import GLCM, LEVELS, glcm

RAW = ("raw_mean", "raw_sd", "raw_range")
TEXTURE_FEATURES = (*RAW, *GLCM, *DOST, *LOG, *LBP, *GABOR)
"""The names of the columns of `texture_features`."""

LARGEST = 1e150  # Its square is still finite.
_BYTES_PER_PATCH = 1 << 18  # At the peak, which is in the Gabor filters.
_CPU_CHUNK = 24  # Patches: few enough to stay in cache, and enough to hide Python.
_GPU_CHUNK = 2048
SECONDS_PER_PATCH = 8e-5
"""On one CPU core."""


def texture_features(patches: Array, device: str | Device = "auto") -> HostArray:
    """The texture features of 16×16 patches, in the order of `TEXTURE_FEATURES`.

    Args:
        patches: (N, 16, 16) or one (16, 16), from NumPy or CuPy.
        device: "auto", "cuda" or "cpu".

    Returns:
        A NumPy array, (N, 119). One patch gives (1, 119).

    >>> values = texture_features(np.arange(256).reshape(16, 16), "cpu")
    >>> values.shape, float(values[0, TEXTURE_FEATURES.index("raw_range")])
    ((1, 119), 255.0)
    """
    patches = _checked(patches)
    cpu_seconds = len(patches) * SECONDS_PER_PATCH if on_host(patches) else inf
    chosen = select_device(device, cpu_seconds)
    fitting = min(_GPU_CHUNK, chosen.batch_bytes() // _BYTES_PER_PATCH)
    size = max(fitting, _CPU_CHUNK)
    values = np.empty((len(patches), len(TEXTURE_FEATURES)))
    for start in range(0, len(patches), size):
        part = patches[start : start + size]
        # A GPU's libraries choose their order of summation by shape, so it always gets the same.
        x = chosen.xp.zeros((size if fitting else len(part), SIDE, SIDE))
        x[: len(part)] = chosen.put(part)
        values[start : start + size] = chosen.get(_features(chosen, x)[: len(part)])
    return values


def _checked(patches: Array) -> Array:
    patches = as_numbers(patches, "patches")
    if patches.ndim > 3 or patches.shape[-2:] != (SIDE, SIDE):
        raise ShapeError(
            f"patches have shape {patches.shape}; give ({SIDE}, {SIDE}) or (N, {SIDE}, {SIDE})"
        )
    if not patches.dtype.isnative or patches.itemsize > 8:  # CuPy has no such types.
        patches = patches.astype(float)
    patches = patches.reshape(-1, SIDE, SIDE)
    fallible = len(patches) and patches.dtype.kind == "f"
    if fallible and not -LARGEST < float(patches.min()) <= float(patches.max()) < LARGEST:
        sound = (abs(patches.astype(float)) < LARGEST).all(axis=(1, 2))
        raise ShapeError(
            f"patch {int(sound.argmin())} holds NaN, infinity or a value past {LARGEST:.0e}; "
            "replace those values, or leave the patch out"
        )
    return patches


def _features(device: Device, x: Array) -> Array:
    xp, x = device.xp, x.reshape(-1, PIXELS)
    low = x.min(-1)
    x = x - low[:, None]
    span = x.max(-1)
    mean, sd = moments(device, x)
    q = xp.rint((LEVELS - 1) * (x / xp.where(span > 0, span, 1.0)[:, None])).reshape(-1, SIDE, SIDE)
    families = [family(device, q).reshape(len(q), -1) for family in (glcm, dost, log, lbp, gabor)]
    values = xp.concatenate([xp.stack([low + mean, sd, span], -1), *families], 1)
    return values + 0.0  # Without negative zeros, which a table would show.
