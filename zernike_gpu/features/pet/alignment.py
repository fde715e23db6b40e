"""How well a PET image lies on a segmentation.

The score is the multiple correlation between the PET's gradient and the gradients of the blurred
tissue maps. Each tissue's brightness is fitted, so no tracer's pattern is assumed, and gradients
care little for uptake that varies slowly from lobe to lobe.
"""

import re
from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec, voxel_sizes
from scipy import ndimage

from zernike_gpu.core.regions import Atlas
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import voxel_volume

from .images import Image
from .uptake import counting

LEAST_SCORE = 0.4
MOST_GAIN = 0.05
_CELL = 4.0  # mm
_MARGIN = 3  # Cells around the labels.
_REACH = 3  # Cells. The shifts are none, and then 11 to 14 mm in 26 directions.
_SHIFTS = np.array(
    [
        np.multiply(way, _REACH if np.count_nonzero(way) == 1 else 2)
        for way in product((0, -1, 1), repeat=3)
    ]
)
_TURN = np.radians(12)
_THINNING = 5  # One pair of cells in so many will do to compare moves.
_SCANNER_SIGMA, _SMOOTHING_SIGMA = 2.5, 3.0  # mm
_NEAR = 0.05  # A cell with this much blurred tissue is in or beside the brain.
_LEAST_SEEN = 0.25  # Of the labelled volume, for a score to mean anything.
_MOST_TISSUES = 10
_WHOLE_BRAIN = 500_000  # mm³
_WHITE = "white|wm|^cc_|callosum|stem|pons|midbrain|medulla|ventraldc|pallidum|chiasm"
_TISSUES = (  # The first that a label's name matches.
    "ventricle|lat_vent|csf|choroid|vessel",
    _WHITE,
    "cerebell|vermis",
    "hippocampus|amygdala",
    "thalamus",
    "caudate|putamen|accumbens",
    "ctx|cortex|gyrus",
)


class Fit(NamedTuple):
    score: float  # from 0 to 1
    gain: float  # in the score, from the best of the shifts and turns
    in_view: bool = True  # whether the image shows enough of the brain to be scored

    @property
    def fault(self) -> str | None:
        """Why the image is plainly out of register, if it is."""
        if self.score < LEAST_SCORE:
            return f"its alignment score is {self.score:.2f}, and {LEAST_SCORE} is needed"
        if self.gain > MOST_GAIN:
            better = f"{self.score + self.gain:.2f} if it is moved by 12 mm or 12°"
            return f"its alignment score is {self.score:.2f}, but about {better}"
        return None


class Anatomy:
    """A segmentation's tissues on a coarse grid, blurred as a scanner would."""

    def __init__(self, labels: LabelMap, atlas: Atlas) -> None:
        firsts = np.searchsorted(labels.labels, labels.seen)
        sizes = np.add.reduceat(labels.lengths, firsts)
        names = [atlas.name(label) for label in labels.seen]
        tissues = _tissues(names, sizes).repeat(np.diff([*firsts, len(labels.labels)]))
        shares, self.affine = _shares(labels, tissues)
        self.brain: HostArray = shares.sum(0)
        self._spacing = voxel_sizes(self.affine)
        maps = _blurred(shares, np.hypot(_SCANNER_SIGMA, _SMOOTHING_SIGMA) / self._spacing)
        self._near = maps.sum(0) > _NEAR
        self._cells = np.indices(self._near.shape, float).reshape(3, -1)
        # Pairs of neighbouring cells, as places in a padded gradient; and each tissue's steps.
        near = np.pad(self._near, _REACH)
        self._pairs = np.flatnonzero([near & np.roll(near, -1, axis) for axis in range(3)])
        steps = [_gradient(np.pad(each, _REACH)).take(self._pairs) for each in maps]
        self._steps = np.stack(steps, axis=1, dtype=float)
        self._moved = list(_moved(self._pairs[::_THINNING], near.shape))
        # Around a few lone regions lies more brain, and the PET need not show their outlines.
        self.whole = bool(sizes.sum() * voxel_volume(labels.affine) >= _WHOLE_BRAIN) or any(
            "cerebral_white" in name for name in names
        )

    def fit(self, image: Image) -> Fit:
        to_pet = np.linalg.solve(image.affine, self.affine)[:3]
        values = image.at(to_pet[:, :3] @ self._cells + to_pet[:, 3:]).reshape(self._near.shape)
        seen = np.isfinite(values) & ((values != 0) | (self.brain < 0.5))  # Not padding.
        if self.brain[seen].sum() <= _LEAST_SEEN * self.brain.sum():
            return Fit(0.0, 0.0, in_view=False)
        # A hot spot, in the brain or beside it, must not outweigh all else.
        top = np.quantile(values[seen & self._near], 0.995)
        values = np.where(seen, np.minimum(values, top), 0) / (abs(top) or 1)
        smooth, weight = _blurred(np.stack([values, seen]), _SMOOTHING_SIGMA / self._spacing)
        smooth = np.pad(smooth / np.where(seen, weight, np.nan), _REACH, constant_values=np.nan)
        gradient = _gradient(smooth).ravel()

        steps = self._steps[::_THINNING].copy()
        here, *others = (_correlation(steps, gradient[pairs]) for pairs in self._moved)
        return Fit(_correlation(self._steps, gradient[self._pairs]), max(others) - here)


def _moved(pairs: HostArray, shape: tuple[int, ...]) -> Iterator[HostArray]:
    """These places in a gradient after each shift, and after a turn either way about each axis."""
    axes, *along = np.unravel_index(pairs, (3, *shape))
    cells = np.array(along)
    for shift in _SHIFTS:
        yield pairs + shift @ (shape[1] * shape[2], shape[2], 1)
    arms = cells - cells.mean(1, keepdims=True)
    for one, other in permutations(range(3), 2):
        turned = cells.astype(float)
        turned[one] += arms[one] * (np.cos(_TURN) - 1) - arms[other] * np.sin(_TURN)
        turned[other] += arms[other] * (np.cos(_TURN) - 1) + arms[one] * np.sin(_TURN)
        yield np.ravel_multi_index((axes, *np.rint(turned).astype(int)), (3, *shape), mode="clip")


def _blurred(maps: HostArray, sigma: HostArray) -> HostArray:
    return ndimage.gaussian_filter(maps, sigma, truncate=2.5, axes=(1, 2, 3))


def _gradient(cells: HostArray) -> HostArray:
    """The step to the next cell along each axis, as (3, x, y, z)."""
    return np.stack([np.roll(cells, -1, axis) - cells for axis in range(3)])


def _correlation(tissues: HostArray, pet: HostArray) -> float:
    """Of the PET's steps, where it has them, with the best mixture of the tissues' steps."""
    known = np.isfinite(pet)
    tissues, pet = tissues.compress(known, axis=0), pet[known]
    if (power := pet @ pet) < 1e-9:  # A uniform image.
        return 0.0
    products = pet @ tissues
    explained = np.linalg.lstsq(tissues.T @ tissues, products)[0] @ products
    return float(np.sqrt(np.clip(explained / power, 0, 1)))


def _tissues(names: list[str], sizes: HostArray) -> HostArray:
    """Each label's tissue, from 0. One of no known kind is its own, unless among the smallest."""
    kinds = [
        next((kind for kind, words in enumerate(_TISSUES) if re.search(words, name)), -1 - index)
        for index, name in enumerate(names)
    ]
    _, numbers = np.unique(kinds, return_inverse=True)
    ranks = np.argsort(np.argsort(-np.bincount(numbers, sizes), kind="stable"))
    tissues: HostArray = np.minimum(ranks, _MOST_TISSUES - 1)[numbers]
    return tissues


def _shares(labels: LabelMap, tissues: HostArray) -> tuple[HostArray, HostArray]:
    """Each tissue's share of each cell, as (tissue, x, y, z), and the cells' affine."""
    step = np.maximum(1, np.rint(_CELL / voxel_sizes(labels.affine))).astype(int)
    x, y, z = np.unravel_index(labels.starts, labels.shape, order="F")
    ends = x + labels.lengths
    low = np.array([x.min(), y.min(), z.min()]) - _MARGIN * step
    size = (np.array([ends.max(), y.max(), z.max()]) - low) // step + 1 + _MARGIN
    x, ends = x - low[0], ends - low[0]
    rows = ((y - low[1]) // step[1]) * size[2] + (z - low[2]) // step[2] + tissues * size.prod()

    # Cut each run where it passes from one cell to the next.
    first = x // step[0]
    pieces = (ends - 1) // step[0] - first + 1
    cell = first.repeat(pieces) + counting(pieces)
    lengths = np.minimum(ends.repeat(pieces), (cell + 1) * step[0]) - np.maximum(
        x.repeat(pieces), cell * step[0]
    )
    places = rows.repeat(pieces) + cell * size[1] * size[2]
    counts = np.bincount(places, lengths, (tissues.max() + 1) * size.prod())
    shares = (counts / step.prod()).astype(np.float32).reshape(-1, *size)
    return shares, labels.affine @ from_matvec(np.diag(step), low + (step - 1) / 2)
