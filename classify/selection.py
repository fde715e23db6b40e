"""Choosing features, or principal components, in many designs at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from zernike_gpu.kernels.device import Array, Device, HostArray
from zernike_gpu.kernels.logistic import candidate_aucs
from zernike_gpu.kernels.samples import Samples

from .modalities import Modality

PAIR = 2
MOST_COMBINED = 5
PET_GAIN = 0.01
"""The AUC that a further PET region must add."""
VARIANCE_KEPT = 0.9
PCA_METHOD = (
    "Each block of features was reduced to the principal components that held "
    f"{VARIANCE_KEPT:.0%} of its variance, except for volumes and modalities of up to {PAIR} "
    "features."
)
_COLLINEAR = 1e-6  # The share of a candidate's variance that the chosen features leave.
# Priorities: of a modality's first feature, and of its others. A PET partner's is its gain in AUC.
_ESSENTIAL, _PARTNER = 3.0, 2.0


class Picks(NamedTuple):
    """What a model gets to see. A design that needs fewer slots has zeros in the others."""

    values: Array  # (designs, subjects, slots)
    which: Array  # (designs, slots): positions in `names`, or -1
    priority: Array  # (designs, slots): the lowest go first when there are too many
    names: list[str]
    loadings: Array = None  # (designs, the modality's columns, names), where names are not columns


def everything(xp: Any, values: Array, varies: Array, modality: Modality) -> Picks:
    which = xp.where(varies, xp.arange(values.shape[2]), -1)
    return Picks(values, which, xp.where(varies, _ESSENTIAL, -1), list(modality.columns))


def forward(
    device: Device,
    values: Array,
    varies: Array,
    modality: Modality,
    share: Array,
    samples: Samples,
    balanced: bool,
    most: int,
) -> Picks:
    """The best feature by a logistic regression's AUC, then its best partner, and so on."""
    xp, (designs, _, count) = device.xp, values.shape
    if count <= min(most, PAIR) and modality.family != "pet":
        return everything(xp, values, varies, modality)
    rows, chosen, basis = xp.arange(designs), values[..., :0], values[..., :0]
    unexplained, last = varies * 1.0, xp.zeros(designs)
    which, priority = [], []
    for step in range(min(most, count)):
        aucs = candidate_aucs(device, values, chosen, samples, balanced)
        aucs = xp.where(unexplained > _COLLINEAR, aucs, -1)
        best, top = aucs.argmax(1), aucs.max(1)
        if step == 0:
            taken, rank = top >= 0, _ESSENTIAL
        elif modality.family == "pet":
            taken, rank = top - last >= PET_GAIN - 1e-12, top - last
        else:
            taken, rank = top >= 0, _PARTNER - 1e-6 * step  # The earlier chosen, the higher.
        column = values[rows, :, best][..., None] * taken[:, None, None]
        chosen, last = xp.concatenate([chosen, column], axis=2), xp.where(taken, top, np.inf)
        which.append(xp.where(taken, best, -1))
        priority.append(xp.where(taken, rank, -1))

        # Gram-Schmidt, to see how much of each candidate the chosen ones leave unexplained.
        if step:
            column = column - basis @ (basis.swapaxes(1, 2) @ (share[..., None] * column))
            column /= xp.sqrt(xp.maximum(share[:, None] @ column**2, 1e-300))
        basis = xp.concatenate([basis, column], axis=2)
        unexplained -= ((share[..., None] * column).swapaxes(1, 2) @ values)[:, 0] ** 2
    return Picks(chosen, xp.stack(which, 1), xp.stack(priority, 1), list(modality.columns))


def components(xp: Any, values: Array, varies: Array, modality: Modality, share: Array) -> Picks:
    """Each block's principal components, up to 90% of its variance. Volumes pass as they are."""
    if modality.family == "volume" or len(modality.columns) <= PAIR:
        return everything(xp, values, varies, modality)
    names, projected, ranks, vectors = [], [], [], []
    for name, columns in modality.by_block().items():
        block = values[..., xp.asarray(columns)]
        spread, axes = xp.linalg.eigh((block.swapaxes(1, 2) * share[:, None]) @ block)
        spread, axes = spread[:, ::-1], axes[..., ::-1]
        kept = spread.cumsum(1) - spread < VARIANCE_KEPT * spread.sum(1, keepdims=True) - 1e-9
        width = max(1, int(kept.sum(1).max()))
        axes = axes[..., :width] * kept[:, None, :width]
        names += [f"{name} PC{number + 1}" for number in range(width)]
        projected.append(block @ axes)
        ranks.append(xp.where(kept[:, :width], _ESSENTIAL - 1 / (1 + abs(spread[:, :width])), -1))
        vectors.append((columns, axes))
    loadings, start = xp.zeros((len(values), values.shape[2], len(names))), 0
    for columns, axes in vectors:
        loadings[:, xp.asarray(columns), start : start + axes.shape[2]] = axes
        start += axes.shape[2]
    priority = xp.concatenate(ranks, axis=1)
    which = xp.where(priority >= 0, xp.arange(len(names)), -1)
    return Picks(xp.concatenate(projected, axis=2), which, priority, names, loadings)


def combine(xp: Any, parts: Sequence[Picks], most: int | None) -> Picks:
    """Several modalities' picks side by side, less those of lowest priority."""
    offsets = np.cumsum([0] + [len(part.names) for part in parts]).tolist()
    values = xp.concatenate([part.values for part in parts], axis=2)
    moved = [
        xp.where(part.which >= 0, part.which + first, -1) for part, first in zip(parts, offsets)
    ]
    which = xp.concatenate(moved, axis=1)
    priority = xp.concatenate([part.priority for part in parts], axis=1)
    if most and most < which.shape[1]:
        kept = xp.sort(xp.argsort(-priority, axis=1, kind="stable")[:, :most], axis=1)
        values = xp.take_along_axis(values, kept[:, None], 2)
        which, priority = (xp.take_along_axis(each, kept, 1) for each in (which, priority))
    return Picks(values, which, priority, [name for part in parts for name in part.names])


def as_matrix(device: Device, parts: Sequence[Picks], which: HostArray) -> HostArray:
    """For one design: from its modalities' standardised columns to these combined picks."""
    blocks, first = [], 0
    for part in parts:
        own = np.arange(first, first + len(part.names))[:, None] == which
        blocks.append(own * 1.0 if part.loadings is None else device.get(part.loadings)[0] @ own)
        first += len(part.names)
    return np.vstack(blocks)


def frequencies(
    names: Sequence[str], which: HostArray, weights: HostArray | float = 1.0
) -> pd.DataFrame:
    """How often each of these positions among `names` occurs. -1 is none."""
    taken = which >= 0
    totals = np.bincount(which[taken], np.broadcast_to(weights, which.shape)[taken])
    seen = pd.unique(which[taken])
    index = pd.Index(np.array(names, object)[seen], dtype=object, name="feature")
    return pd.DataFrame({"frequency": totals[seen]}, index)
