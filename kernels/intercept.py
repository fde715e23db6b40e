"""The intercept of each SVM, and its correct predictions. `intercept.cu` gives the rule."""

import numpy as np

from .device import CPU, Array, Device, Gpu, HostArray
from .samples import Samples, chunks, workspace
from .threads import in_parallel

TIE = 1e-9
"""A subject is called positive when its score is above this."""
_SAME_WEIGHT, _SAME_OBJECTIVE = 1e-11, 1e-8
_NEIGHBOURS = 50  # Values of C in a fine grid, among which w changes little.


def settle(
    device: Device, designs: Array, samples: Samples, Cs: Array, w: Array, scored: Array
) -> tuple[Array, Array]:
    """b, and the correct negatives and positives among each sample's `scored` subjects.

    A w that does no better than 0 is set to 0 in place. A w of NaN gets no hits.
    """
    if isinstance(device, Gpu):
        return _cuda(device, designs, samples, Cs, w, scored)
    b, hits = np.empty(Cs.shape), np.empty((*Cs.shape, 2), np.int32)
    classes = np.array([samples.signs < 0, samples.signs > 0], np.float32).T
    run = min(Cs.shape[1], _NEIGHBOURS)

    def settle_some(part: slice) -> None:
        sets = np.arange(part.start, part.stop)
        trained = samples.gather(designs, sets, len(Cs))
        everyone = designs[sets // (len(Cs) // len(designs))].swapaxes(1, 2).copy()
        counted = scored[sets % len(samples), :, None] * classes
        negatives = counted[:, None, :, 0].sum(2)
        for start in range(0, Cs.shape[1], run):
            own = part, slice(start, start + run)
            x, signs, weights = _merged(*trained, w[own]) if run == _NEIGHBOURS else trained
            b[own] = _intercepts(x, signs, weights, Cs[own], w[own])
            called = (w[own] @ everyone > TIE - b[own][..., None]).astype(np.float32) @ counted
            called[..., 0] = negatives - called[..., 0]
            hits[own] = called * ~np.isnan(b[own])[..., None]

    in_parallel(device, settle_some, chunks(CPU, len(Cs), run * len(samples.signs) // 8))
    return b, hits


def _merged(
    x: HostArray, signs: HostArray, weights: HostArray, w: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """Fewer subjects, who give the same intercept and loss for each of these similar w.

    The loss is linear in those who stay on one side of the margin, so their mean serves for them.
    """
    least, most = w.min(1), w.max(1)
    kinks = signs - (x @ (least + most)[..., None])[..., 0] / 2
    reach = (abs(x) @ (most - least)[..., None])[..., 0] / 2 + TIE
    lowest, highest = _best_range(np.stack([kinks - reach, kinks + reach], 1), signs, weights)
    below, above = kinks + reach < lowest[:, :1], kinks - reach > highest[:, 1:]

    groups = [side & (signs == sign) for side in (below, above) for sign in (-1, 1)]
    shares = np.stack(groups, 1) * weights[:, None]
    totals = shares.sum(2)
    means = shares @ x / np.where(totals > 0, totals, 1)[..., None]
    near = np.where(below | above, 0, weights)
    kept = np.argsort(near == 0, axis=1, kind="stable")[:, : np.count_nonzero(near, 1).max()]
    rows = np.arange(len(x))[:, None]
    return (
        np.concatenate([x[rows, kept], means], 1),
        np.hstack([signs[rows, kept], np.tile([-1.0, 1.0], (len(x), 2))]),
        np.hstack([near[rows, kept], totals]),
    )


def _best_range(kinks: HostArray, signs: HostArray, weights: HostArray) -> list[HostArray]:
    """The lowest and the highest of the best intercepts, from (sets, values of C, slots) kinks."""
    positives = (weights * (signs > 0)).sum(1)[:, None, None]
    order = kinks.argsort(2)
    so_far = weights.take(order + weights.shape[1] * np.arange(len(kinks))[:, None, None]).cumsum(2)
    ends = []
    for margin in (-_SAME_WEIGHT, _SAME_WEIGHT):
        first = (so_far > positives * (1 + margin)).argmax(2, keepdims=True)
        ends.append(np.take_along_axis(kinks, np.take_along_axis(order, first, 2), 2)[..., 0])
    return ends


def _intercepts(
    x: HostArray, signs: HostArray, weights: HostArray, Cs: HostArray, w: HostArray
) -> HostArray:
    kinks = signs[:, None] - w @ x.swapaxes(1, 2)  # (sets, values of C, slots)
    positives, negatives = ((weights * (signs == side)).sum(1, keepdims=True) for side in (1, -1))
    lowest, highest = _best_range(kinks, signs, weights)
    b = lowest / 2 + highest / 2

    kinks -= b[..., None]
    kinks *= signs[:, None]
    loss = (np.maximum(kinks, 0, out=kinks) @ weights[..., None])[..., 0]
    objective = np.einsum("sck,sck->sc", w, w) / 2 / Cs + loss
    idle = objective * (1 + _SAME_OBJECTIVE) >= 2 * np.minimum(positives, negatives)
    w[idle] = 0
    excess = (positives - negatives) / positives
    return np.where(idle, np.sign(excess) * (abs(excess) > _SAME_WEIGHT), b)


def _cuda(
    gpu: Gpu, designs: Array, samples: Samples, Cs: Array, w: Array, scored: Array
) -> tuple[Array, Array]:
    sets, values = Cs.shape
    grid, scratch = workspace(gpu, sets * values, samples.slots)
    b, hits = gpu.xp.empty(Cs.shape), gpu.xp.empty((*Cs.shape, 2), np.int32)
    problem = gpu.put(designs), designs.shape[2], sets, sets // len(designs), *samples.arguments()
    gpu.launch(
        "intercept", "settle", grid, *problem, gpu.put(Cs), values, scored, scratch, w, b, hits
    )
    return b, hits
