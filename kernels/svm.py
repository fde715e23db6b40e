"""The weights of many linear SVMs. `svm.cu` gives the method."""

from typing import Any

import numpy as np

from .device import Array, Device, Gpu
from .interior_point import GAP, Solution, solve
from .samples import MOST_IN_REGISTERS, Samples, chunks, workspace
from .threads import in_parallel

_WORTH_A_PATH = 32  # Values of C.


def fit_svms(device: Device, designs: Array, samples: Samples, Cs: Array) -> Array:
    """w as (sets, values of C, features), with NaN for a fit that did not converge.

    `designs` is (designs, subjects, features). `Cs` is (sets, values), and rises along each row.
    """
    if isinstance(device, Gpu) and designs.shape[2] <= MOST_IN_REGISTERS:
        return _cuda(device, designs, samples, Cs)
    w = device.xp.empty((*Cs.shape, designs.shape[2]))
    numbers = samples.slots * max(designs.shape[2], min(Cs.shape[1], 256))

    def fit_some(part: slice) -> None:
        sets = device.xp.arange(part.start, part.stop)
        w[part] = _arrays(device, *samples.gather(designs, sets, len(Cs)), Cs[part])

    with np.errstate(all="ignore"):
        in_parallel(device, fit_some, chunks(device, len(Cs), numbers // 64))
    return w


def _arrays(device: Device, x: Array, signs: Array, weights: Array, Cs: Array) -> Array:
    xp = device.xp
    # The method needs every weight positive, so padding becomes copies of the first subject.
    padding = weights == 0
    first = weights[:, :1] / (1 + padding.sum(1, keepdims=True))
    weights = xp.concatenate([first, xp.where(padding, first, weights)[:, 1:]], axis=1)
    x, signs = xp.where(padding[..., None], x[:, :1], x), xp.where(padding, signs[:, :1], signs)
    basis = None
    if x.shape[2] > x.shape[1]:  # w lies in the span of the subjects.
        basis, reduced = xp.linalg.qr(x.swapaxes(1, 2))
        x = reduced.swapaxes(1, 2)
    z = xp.concatenate([x, xp.ones_like(x[..., :1])], axis=2) * signs[..., None]
    w = _along_paths(device, z, weights, Cs)
    return w if basis is None else w @ basis.swapaxes(1, 2)


def _along_paths(device: Device, z: Array, weights: Array, Cs: Array) -> Array:
    """Between breakpoints a solution is affine in C, so most of a fine grid needs no solve.

    Intervals are halved until interpolation across them is proved to keep the duality gap small.
    """
    xp, (sets, grid), (_, slots, size) = device.xp, Cs.shape, z.shape
    flat_Cs = Cs.ravel()

    def solved(fits: Array) -> Solution:
        parts = [
            solve(xp, z[some // grid], weights[some // grid].T.copy() * flat_Cs[some])
            for some in (fits[part] for part in chunks(device, len(fits), slots * (1 + size // 9)))
        ]
        return Solution(*(xp.concatenate(each, axis=1) for each in zip(*parts)))

    # Breakpoints crowd at small C, so start with knots that are evenly spaced in the logarithm.
    start = np.arange(grid) if grid < _WORTH_A_PATH else np.geomspace(1, grid, 14).round() - 1
    knots = device.put(np.unique(start).astype(int))
    fits = (xp.arange(sets)[:, None] * grid + knots).ravel()
    known = solved(fits)
    left = xp.flatnonzero(fits % grid < grid - 1)  # Intervals, as positions among the known.
    right = left + 1
    while True:
        wide = xp.flatnonzero(fits[right] - fits[left] > 1)
        left, right = left[wide], right[wide]
        ends = [
            (
                Solution(*(a[:, end] for a in known)),
                weights[fits[end] // grid].T * flat_Cs[fits[end]],
            )
            for end in (left, right)
        ]
        bent = xp.flatnonzero(~_is_straight(xp, ends))
        if not len(bent):
            break
        left, right = left[bent], right[bent]
        middles, new = (fits[left] + fits[right]) // 2, len(fits) + xp.arange(len(bent))
        known = Solution(*(xp.concatenate(pair, axis=1) for pair in zip(known, solved(middles))))
        fits = xp.concatenate([fits, middles])
        left, right = xp.concatenate([left, new]), xp.concatenate([new, right])

    order = xp.argsort(fits)
    fits, w, everyone = fits[order], known.theta[:-1].T[order], xp.arange(sets * grid)
    below, above = xp.searchsorted(fits, everyone, "right") - 1, xp.searchsorted(fits, everyone)
    span = flat_Cs[fits[above]] - flat_Cs[fits[below]]
    share = (flat_Cs - flat_Cs[fits[below]]) / xp.where(span > 0, span, 1)
    return (w[below] + share[:, None] * (w[above] - w[below])).reshape(sets, grid, -1)


def _is_straight(xp: Any, ends: list[tuple[Solution, Array]]) -> Array:
    """The gap of an interpolated solution is at most a quadratic in the position.

    Its three Bernstein coefficients are the two ends' own gaps, and the mean of what each end's
    multipliers leave against the other's shortfalls.
    """
    cross = 0
    for (own, bound), (other, _) in (ends, ends[::-1]):
        cross += (bound * xp.maximum(other.shortfall, 0) - own.alpha * other.shortfall).sum(0) / 2
    first, bound = ends[0]
    objective = (first.theta[:-1] ** 2).sum(0) / 2 + (bound * xp.maximum(first.shortfall, 0)).sum(0)
    return cross <= 10 * GAP * objective


def _cuda(gpu: Gpu, designs: Array, samples: Samples, Cs: Array) -> Array:
    features, (sets, values) = designs.shape[2], Cs.shape
    grid, scratch = workspace(gpu, sets * values, 4 * samples.slots)
    w = gpu.xp.empty((sets, values, features))
    args = gpu.put(designs), sets, sets // len(designs), *samples.arguments(), gpu.put(Cs), values
    gpu.launch("svm", f"fit_svms<{features}>", grid, *args, scratch, w)
    return w
