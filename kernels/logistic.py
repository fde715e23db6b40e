"""How well each candidate feature separates the classes. `logistic.cu` gives the method."""

from typing import Any

from .device import Array, Device, Gpu
from .samples import MOST_IN_REGISTERS, Samples, chunks, workspace

RIDGE = 0.01
_LONGEST_STEP, _LAST_STEP, _MOST_STEPS = 2, 1e-7, 50
_MOST_PAIRED = 4096  # Subjects. Beyond, sorting them beats a thread's comparing every pair.


def candidate_aucs(
    device: Device, designs: Array, chosen: Array, samples: Samples, balanced: bool
) -> Array:
    """(sets, candidates), from (sets, subjects, candidates) and (sets, subjects, chosen)."""
    small = chosen.shape[2] < MOST_IN_REGISTERS and samples.slots <= _MOST_PAIRED
    if isinstance(device, Gpu) and small:
        return _cuda(device, designs, chosen, samples, balanced)
    xp, (count, _, candidates) = device.xp, designs.shape
    aucs = xp.empty((count, candidates))
    for part in chunks(device, count, candidates * max(samples.slots, chosen.shape[2] ** 2)):
        sets = xp.arange(part.start, part.stop)
        x, signs, weights = samples.gather(designs, sets, count)
        fixed = xp.concatenate(
            [xp.ones_like(x[..., :1]), samples.gather(chosen, sets, count)[0]], 2
        )
        positive, negative = weights * (signs > 0), weights * (signs < 0)
        if balanced:
            shares = (each / each.sum(1, keepdims=True) for each in (positive, negative))
            weights = sum(shares) * weights.sum(1, keepdims=True) / 2
        scores = _fit(xp, fixed, x, (signs > 0)[..., None], weights[..., None])
        aucs[part] = weighted_auc(xp, scores.swapaxes(1, 2), positive[:, None], negative[:, None])
    return aucs


def _fit(xp: Any, fixed: Array, x: Array, positive: Array, weights: Array) -> Array:
    """Each subject's score, (sets, slots, candidates), under each candidate's regression."""
    sets, slots, size = fixed.shape
    products = (fixed[..., None] * fixed[:, :, None]).reshape(sets, slots, -1)
    ridge = xp.asarray([1e-9] + [RIDGE] * size)
    beta = xp.zeros((sets, x.shape[2], size + 1))
    hessian = xp.empty((*beta.shape, size + 1))
    for _ in range(_MOST_STEPS):
        scores = fixed @ beta[..., :-1].swapaxes(1, 2) + x * beta[:, None, :, -1]
        p = 0.5 + 0.5 * xp.tanh(scores / 2)
        error, curve = weights * (positive - p), weights * p * (1 - p)
        gradient = xp.concatenate([error.swapaxes(1, 2) @ fixed, (error * x).sum(1)[..., None]], 2)
        gradient[..., 1:] -= RIDGE * beta[..., 1:]
        hessian[..., :-1, :-1] = (curve.swapaxes(1, 2) @ products).reshape(sets, -1, size, size)
        curve *= x
        hessian[..., -1, :-1] = hessian[..., :-1, -1] = curve.swapaxes(1, 2) @ fixed
        hessian[..., -1, -1] = (curve * x).sum(1)
        step = xp.linalg.solve(hessian + xp.diag(ridge), gradient[..., None])[..., 0]
        longest = abs(step).max(2, keepdims=True)
        beta += step * (_LONGEST_STEP / xp.maximum(longest, _LONGEST_STEP))
        if longest.max() < _LAST_STEP:
            break
    # Not by a matrix product, which may round equal subjects differently and so break their tie.
    scores = x * beta[:, None, :, -1]
    for j in range(1, size):
        scores += fixed[..., j, None] * beta[:, None, :, j]
    return scores


def weighted_auc(xp: Any, scores: Array, positive: Array, negative: Array) -> Array:
    """Along the last axis, with each subject's weight in its own class."""
    return weighted_wins(xp, scores, positive, negative) / (positive.sum(-1) * negative.sum(-1))


def weighted_wins(xp: Any, scores: Array, positive: Array, negative: Array) -> Array:
    """The weight of the pairs in which the positive scores higher. Ties count a half.

    A stable sort ranks tied subjects one way, and the same sort of the reversed axis the other.
    """
    wins = 0
    for way in (slice(None), slice(None, None, -1)):
        order = xp.argsort(scores[..., way], axis=-1, kind="stable")
        ups, downs = (xp.take_along_axis(w[..., way], order, -1) for w in (positive, negative))
        wins += (ups * downs.cumsum(-1)).sum(-1)
    return wins / 2


def _cuda(gpu: Gpu, designs: Array, chosen: Array, samples: Samples, balanced: bool) -> Array:
    sets, _, candidates = designs.shape
    grid, scratch = workspace(gpu, sets * candidates, samples.slots)
    aucs = gpu.xp.empty((sets, candidates))
    args = gpu.put(designs), gpu.put(chosen), sets, candidates, *samples.arguments(), int(balanced)
    gpu.launch("logistic", f"score_candidates<{chosen.shape[2] + 1}>", grid, *args, scratch, aucs)
    return aucs
