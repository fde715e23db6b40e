"""A linear model at every vertex, with the family-wise error held by permutation.

Once the target and the distances have lost what the other regressors explain, each t is a function
of their correlation alone. So all permutations of the target are one matrix product.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from zernike_gpu.kernels.device import Array, Device, Gpu, HostArray
from zernike_gpu.kernels.threads import in_parallel

from .evaluation import CPU_BYTES

PERMUTATIONS = 9_999
_FOR_ONE_CORE = 200  # Permutations at a time.
_TIE = 1e-5  # Between correlations in single precision.
CONSTANT = 1e-9
"""Of a column's length: what is left of it is rounding."""


class Surface(NamedTuple):
    distances: HostArray  # (people, vertices)
    nuisance: HostArray  # (people, terms), without a constant


class VertexTests(NamedTuple):
    """Each is (vertices,), and NaN where nothing varies."""

    difference: HostArray  # for each unit of the target
    t: HostArray
    p_fwe: HostArray


def vertex_tests(
    surfaces: Sequence[Surface],
    target: HostArray,
    strata: HostArray,
    permutations: int,
    rng: np.random.Generator,
    device: Device,
) -> list[VertexTests]:
    """Two-sided, and corrected over all the surfaces. The target is permuted within strata."""
    models = [_Model(surface, target, device) for surface in surfaces]
    shuffles = _shuffles(rng, strata, permutations, batch_size(surfaces, device))
    null = null_maxima([model.largest_correlation for model in models], shuffles, device)
    return [model.tests(null) for model in models]


def null_maxima(
    statistics: Sequence[Callable[[Array], Array]], batches: Iterable[HostArray], device: Device
) -> HostArray:
    """The largest of the surfaces' `statistics` for each row of the batches, in rising order."""

    def largest_of(rows: HostArray) -> Callable[[], HostArray]:
        on_device = device.put(rows)
        each = device.xp.stack([statistic(on_device) for statistic in statistics])
        return device.get_later(each.max(0))  # The host draws on meanwhile.

    largest = []
    for batch in batches:
        step = len(batch) if isinstance(device, Gpu) else _FOR_ONE_CORE
        parts = [batch[start : start + step] for start in range(0, len(batch), step)]
        largest += in_parallel(device, largest_of, parts)
    return np.sort(np.concatenate([wait() for wait in largest]))


def batch_size(surfaces: Sequence[Surface], device: Device) -> int:
    """How many permutations fit in memory at once."""
    width = 3 * len(surfaces[0].distances) + max(each.distances.shape[1] for each in surfaces)
    return max(1, (device.batch_bytes() or CPU_BYTES) // (4 * width))


def nuisance_terms(nuisance: HostArray) -> HostArray:
    """A constant, and those that vary, standardised."""
    centred = nuisance - nuisance.mean(0)
    spreads = centred.std(0)
    return np.column_stack([np.ones(len(centred)), centred[:, spreads > 0] / spreads[spreads > 0]])


def _shuffles(
    rng: np.random.Generator, strata: HostArray, count: int, at_once: int
) -> Iterator[HostArray]:
    """(permutations, people). They do not depend on how many come at once."""
    by_stratum = np.argsort(strata, kind="stable").astype(np.int32)
    sizes = np.unique(strata, return_counts=True)[1]
    firsts = sizes.cumsum() - sizes
    # Strata of one size are shuffled in one call, from a stream of their own.
    groups = [
        by_stratum[firsts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)
    ]
    streams = rng.spawn(len(groups))
    for start in range(0, count, at_once):
        orders = np.empty((min(at_once, count - start), len(strata)), np.int32)
        for members, stream in zip(groups, streams):
            orders[:, members] = stream.permuted(np.tile(members, (len(orders), 1, 1)), axis=2)
        yield orders


class _Model:
    def __init__(self, surface: Surface, target: HostArray, device: Device) -> None:
        self._xp = xp = device.xp
        basis = device.put(orth(nuisance_terms(surface.nuisance), CONSTANT))
        self._freedom = len(target) - basis.shape[1] - 1

        def standardised(values: HostArray) -> tuple[Array, Array]:
            """The columns' residuals at length 1, and their lengths; or 0 and NaN."""
            columns = device.put(values).astype(float)
            least = CONSTANT * xp.sqrt(xp.einsum("ij,ij->j", columns, columns))
            columns -= basis @ (basis.T @ columns)
            lengths = xp.sqrt(xp.einsum("ij,ij->j", columns, columns))
            columns /= xp.where(lengths > least, lengths, np.inf)
            return columns, xp.where(lengths > least, lengths, np.nan)

        x, x_length = standardised(target[:, None])
        y, y_lengths = standardised(surface.distances)
        self._correlations = device.get((x.T @ y)[0])
        self._scales = device.get(y_lengths / x_length)
        self._basis, self._x, self._y = (each.astype(np.float32) for each in (basis, x[:, 0], y))

    def largest_correlation(self, orders: Array) -> Array:
        xp, shuffled = self._xp, self._x.take(orders)
        explained = ((shuffled @ self._basis) ** 2).sum(1)
        products = shuffled @ self._y
        largest = xp.maximum(products.max(1), -products.min(1))
        return largest / xp.sqrt(xp.maximum(1 - explained, _TIE))

    def tests(self, null: HostArray) -> VertexTests:
        """`null` is each permutation's largest correlation, in order."""
        r = np.where(np.isnan(self._scales) | (self._freedom < 1), np.nan, self._correlations)
        as_large = len(null) - np.searchsorted(null, abs(r) - _TIE)
        return VertexTests(
            difference=r * self._scales,
            t=r * np.sqrt(self._freedom / np.maximum(1 - r**2, 1e-300)),
            p_fwe=np.where(np.isnan(r), np.nan, (1 + as_large) / (1 + len(null))),
        )
