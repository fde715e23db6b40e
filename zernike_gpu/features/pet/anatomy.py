"""A segmentation's tissues as a PET scanner would see them, on a coarse grid."""

import re

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage

from zernike_gpu.core.regions import Atlas
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import voxel_volume

from .images import Image
from .uptake import counting

PADDING = 3
"""Cells around a gradient, so that its pairs can be shifted."""
_CELL = 4.0  # mm
_MARGIN = 3  # Cells around the labels.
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


class Anatomy:
    """The tissues' maps, and their steps from each cell in or beside the brain to the next."""

    def __init__(self, labels: LabelMap, atlas: Atlas) -> None:
        firsts = np.searchsorted(labels.labels, labels.seen)
        sizes = np.add.reduceat(labels.lengths, firsts)
        names = [atlas.name(label) for label in labels.seen]
        tissues = _tissues(names, sizes).repeat(np.diff([*firsts, len(labels.labels)]))
        shares, self.affine = _shares(labels, tissues)
        self._spacing = voxel_sizes(self.affine)
        self.brain: HostArray = shares.sum(0)  # each cell's labelled share
        self.maps = self.blurred(shares, np.hypot(_SCANNER_SIGMA, _SMOOTHING_SIGMA))
        self._near = self.maps.sum(0) > _NEAR
        self.cells = np.indices(self._near.shape, float).reshape(3, -1)

        self.pairs = pairs_in(np.pad(self._near, PADDING))
        self.steps = steps_of(self.maps, self.pairs)

        labelled = np.argwhere(self.brain > self.brain.max() / 2)
        self.points: HostArray = apply_affine(self.affine, labelled)  # (cells, 3), in mm
        self.centre: HostArray = self.points.mean(0)
        # Around a few lone regions lies more brain, and the PET need not show their outlines.
        self.whole = bool(sizes.sum() * voxel_volume(labels.affine) >= _WHOLE_BRAIN) or any(
            "cerebral_white" in name for name in names
        )

    def blurred(self, maps: HostArray, sigma: float) -> HostArray:
        """`maps`, which are (maps, x, y, z), after a Gaussian of `sigma` mm."""
        return ndimage.gaussian_filter(maps, sigma / self._spacing, truncate=2.5, axes=(1, 2, 3))

    def gradient_of(self, image: Image) -> HostArray | None:
        """A smoothed `image`'s padded gradient, or None if it shows too little of the brain."""
        to_pet = np.linalg.solve(image.affine, self.affine)[:3]
        values = image.at(to_pet[:, :3] @ self.cells + to_pet[:, 3:]).reshape(self._near.shape)
        seen = np.isfinite(values) & ((values != 0) | (self.brain < 0.5))  # Not padding.
        if self.brain[seen].sum() <= _LEAST_SEEN * self.brain.sum():
            return None
        # A hot spot, in the brain or beside it, must not outweigh all else.
        top = np.quantile(values[seen & self._near], 0.995)
        values = np.where(seen, np.minimum(values, top), 0) / (abs(top) or 1)
        smooth, weight = self.blurred(np.stack([values, seen]), _SMOOTHING_SIGMA)
        smooth = smooth / np.where(seen, weight, np.nan)
        return _gradient(np.pad(smooth, PADDING, constant_values=np.nan))


def pairs_in(cells: HostArray) -> HostArray:
    """The pairs of neighbours among some padded `cells`, as places in their gradient."""
    return np.flatnonzero([cells & np.roll(cells, -1, axis) for axis in range(3)])


def steps_of(maps: HostArray, pairs: HostArray) -> HostArray:
    """(pairs, maps): how each of the `maps` changes between the cells of each of the `pairs`."""
    steps = [_gradient(np.pad(each, PADDING)).take(pairs) for each in maps]
    return np.stack(steps, axis=1, dtype=float)


def _gradient(cells: HostArray) -> HostArray:
    """The step to the next cell along each axis, as (3, x, y, z)."""
    return np.stack([np.roll(cells, -1, axis) - cells for axis in range(3)])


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
    return shares, labels.affine @ from_matvec(np.diag(step.astype(float)), low + (step - 1) / 2)
