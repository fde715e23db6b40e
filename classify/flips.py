"""Tests of rates at every vertex, with the family-wise error held by flipping signs.

A rate from a short follow-up is noisier than one from a long one, so people cannot be permuted.
Instead each keeps their own residuals, whose signs are flipped at random. The statistic is the
score over its robust standard error, which a flip hardly changes, so all flips are one matrix
product. People are weighted by their precision, for power and to hold the error in small groups.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth
from scipy.optimize import nnls

from zernike_gpu.kernels.device import Array, Device, HostArray

from .vertices import CONSTANT, Surface, VertexTests, batch_size, nuisance_terms, null_maxima

_TIE = 1e-5  # Of a statistic in single precision.
_REWEIGHTINGS = 3
_LEAST_VARIANCE = 1e-3  # Of the largest, so that nobody's weight is infinite.


def flip_tests(
    surfaces: Sequence[Surface],
    target: HostArray,
    spread: HostArray,
    flips: int,
    rng: np.random.Generator,
    device: Device,
) -> list[VertexTests]:
    """Two-sided, and corrected over all the surfaces. `spread` is that of each person's times."""
    models = [_Model(surface, target, spread, device) for surface in surfaces]
    at_once = batch_size(surfaces, device)
    draws = (
        rng.random((min(at_once, flips - start), len(target)), np.float32)
        for start in range(0, flips, at_once)
    )
    signs = (np.where(each < 0.5, np.float32(1), np.float32(-1)) for each in draws)
    null = null_maxima([model.largest for model in models], signs, device)
    return [model.tests(null) for model in models]


def variances(
    rates: HostArray, terms: HostArray, target: HostArray, spread: HostArray
) -> HostArray:
    """Each person's, up to a factor and pooled over the vertices.

    It is that of true rates, which may differ with the target, plus the scans' noise over the
    square of the spread.
    """
    basis = orth(np.column_stack([terms, (target - target.mean()) / target.std()]), CONSTANT)
    squares = (rates - basis @ (basis.T @ rates)) ** 2
    room, sums = 1 - (basis**2).sum(1), squares.sum(0)
    varies, counts = sums > CONSTANT**2 * (rates**2).sum(0), room > CONSTANT**0.5
    if not (varies.any() and counts.any()):
        return np.ones(len(target))
    observed = (squares @ (varies / np.where(varies, sums, 1)))[counts] / room[counts]
    share = (target - target.min()) / np.ptp(target)
    parts = np.column_stack([share, 1 - share, spread**-2.0])
    fitted = np.ones(len(target))
    for _ in range(_REWEIGHTINGS):  # A mean square's own error grows with it.
        fitted = parts @ nnls(parts[counts] / fitted[counts, None], observed / fitted[counts])[0]
        fitted = np.maximum(fitted / fitted.max(), _LEAST_VARIANCE)
    return fitted


class _Model:
    def __init__(
        self, surface: Surface, target: HostArray, spread: HostArray, device: Device
    ) -> None:
        self._xp = device.xp
        terms, rates = nuisance_terms(surface.nuisance), surface.distances.astype(float)
        weights = variances(rates, terms, target, spread) ** -0.5
        basis = orth(terms * weights[:, None], CONSTANT)
        x, y = target * weights, rates * weights[:, None]
        least_x, least_y = CONSTANT * np.linalg.norm(x), CONSTANT * np.linalg.norm(y, axis=0)
        x, y = x - basis @ (basis.T @ x), y - basis @ (basis.T @ y)
        length = np.linalg.norm(x)
        is_testable = length > least_x and len(x) > basis.shape[1] + 1
        x = x / (length if is_testable else np.inf)
        errors = np.sqrt(np.einsum("i,ij,ij->j", x**2, y, y))
        varies = errors > least_y / len(x)
        self._difference = np.where(varies, x @ y / (length or 1), np.nan)
        y /= np.where(varies, errors, np.inf)
        self._t = np.where(varies, x @ y, np.nan)
        self._basis, self._x, self._y = (
            device.put(own.astype(np.float32)) for own in (basis, x, y)
        )

    def largest(self, signs: Array) -> Array:
        """Fitting the other terms to flipped residuals again would shrink their standard error,
        by what those terms explain of the part that the target does not. This allows for that."""
        xp, flipped = self._xp, signs * self._x
        explained = ((flipped @ self._basis) ** 2).sum(1)
        products = flipped @ self._y
        largest = xp.maximum(products.max(1), -products.min(1))
        unexplained = 1 - largest**2 / signs.shape[1]
        return largest / xp.sqrt(xp.maximum(1 - explained * unexplained, _TIE))

    def tests(self, null: HostArray) -> VertexTests:
        """`null` is each flip's largest statistic, in order."""
        as_large = len(null) - np.searchsorted(null, abs(self._t) * (1 - _TIE))
        p_fwe = np.where(np.isnan(self._t), np.nan, (1 + as_large) / (1 + len(null)))
        return VertexTests(self._difference, self._t, p_fwe)
