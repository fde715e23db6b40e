"""Whether a T1 lies on its labels, by how well it shows their outlines.

In register, the T1 is even just inside an outline, and unlike that just outside. It may be brighter
or darker there: the hippocampus borders both white matter and CSF. No score is good in itself,
since scans differ in noise and blur. So a T1 is out of register only if the outlines show clearly
better somewhere else in it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from zernike_gpu.core.regions import Atlas
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import Mask

from .segmentation import Segmentation

_VENTRICLE = re.compile(r"ventricle|inf_lat_vent")
_DEPTH = 1.4  # Voxels from the outline, so as to pass over the one that the outline blurs.
_LEAST_DEPTH, _MOST_DEPTH = 1.4, 2.5  # mm
_POINTS = 2100  # of each structure
_PLAIN_SCORE = 0.2  # Above this, the outlines show where they are, and a short search will do.
_SHIFTS_AT_ONCE = 512
_NEAR = 2.5  # mm. A tracing may be this far from the best fit.
_LEAST_GAIN = 0.1
_GOOD_SHARE = 0.5  # Of the best score, at which the given pose will do.
_GAIN_BY_CHANCE = 4.5  # Over the root of the number of points, in an image of noise.
_STRAY = 0.01  # The share of the outline that a shift may put beyond each side of the image.
# These are shares of the image's range.
_BACKGROUND = 0.1
_FAINT = 0.02  # An edge of this height counts half, or any ripple beside a flat area would score 1.


class _Search(NamedTuple):
    """Shifts are tried on a lattice with a few points, and then those around the best of them."""

    step: int  # mm
    reach: int  # mm along each axis
    points: int
    finalists: int


_MIRRORED = _Search(step=3, reach=6, points=100, finalists=6)
_SHORT = _Search(step=2, reach=16, points=60, finalists=12)
_MIDDLE = _Search(step=2, reach=20, points=200, finalists=20)
_LONG = _Search(step=4, reach=60, points=100, finalists=40)


def ventricles_in(atlas: Atlas) -> list[int]:
    """The labels that an `atlas` names as ventricles.

    >>> ventricles_in(Atlas({4: "left_lateral_ventricle", 17: "left_hippocampus"}))
    [4]
    """
    return [label for label, name in atlas.names.items() if _VENTRICLE.search(name)]


def _hippocampi_in(atlas: Atlas) -> list[int]:
    return [label for label, name in atlas.names.items() if name.endswith("hippocampus")]


def read_outlined(segmentation: Segmentation) -> LabelMap:
    """As few of a `segmentation`'s labels as `outlined` needs. They include the ventricles."""
    atlas = segmentation.atlas
    if ventricles := ventricles_in(atlas):
        labels = segmentation.labels([*ventricles, *_hippocampi_in(atlas)])
        if np.isin(labels.labels, ventricles).any():
            return labels
    return segmentation.labels()


def outlined(labels: LabelMap, atlas: Atlas) -> list[Mask]:
    """Those `labels` whose outlines a T1 shows, by their names in the `atlas`.

    They are the ventricles and the hippocampi, or in a map without ventricles, all its labels as
    one. The regions that are measured need not show: a subfield does not.
    """
    groups = [labels.seen]
    if set(labels.seen).intersection(ventricles_in(atlas)):
        groups = [ventricles_in(atlas), _hippocampi_in(atlas)]
    return [mask for group in groups if (mask := labels.crop(group))]


def misalignment(voxels: HostArray, affine: HostArray, masks: Sequence[Mask]) -> str | None:
    """How an image is out of register with some structures, if it is.

    Args:
        voxels: The T1.
        affine: From its voxels to RAS, in mm.
        masks: Structures that it should show, on any grid.

    >>> ball = np.linalg.norm(np.indices((50, 50, 50)) - 25, axis=0) < 9
    >>> misalignment(100.0 + 50 * ball, np.eye(4), [Mask(ball, np.eye(4))])
    >>> misalignment(100.0 + 50 * np.roll(ball, 9, 0), np.eye(4), [Mask(ball, np.eye(4))])
    'it fits them better when it is shifted'
    """
    outlines = [points for mask in masks if (points := _outline(mask, voxels.shape, affine)).size]
    if not outlines:
        return None
    # Each structure counts alike, so a small one's points are repeated.
    count = max(outline.shape[1] for outline in outlines)
    points = np.stack([own.take(range(count), axis=1, mode="wrap") for own in outlines], axis=1)
    image = _Scorer(voxels, affine)
    if image.is_background(points):
        return "they lie in its background"

    (given,) = image.scores(points, np.zeros((1, 3), int))
    gain = max(_LEAST_GAIN, _GAIN_BY_CHANCE / np.sqrt(min(own.shape[1] for own in outlines)))
    searches = [_SHORT] if given > _PLAIN_SCORE else [_MIDDLE, _LONG]
    score, distance = max(image.best_shift(points, search) for search in searches)
    fault, needed = None, max(given, score) + gain
    if distance > _NEAR and score > max(given + gain, given / _GOOD_SHARE):
        fault = "it fits them better when it is shifted"
    for axis in range(3):
        # A reversed array is mirrored about its middle, and a head about the structures' middle.
        for doubled_middle in (voxels.shape[axis] - 1, round(2 * points[..., axis].mean())):
            mirrored = points.copy()
            mirrored[..., axis] = doubled_middle - points[..., axis]
            if image.best_shift(mirrored, _MIRRORED)[0] > needed:
                return "it fits them better when it is flipped"
    return fault


def _outline(mask: Mask, shape: tuple[int, ...], affine: HostArray) -> HostArray:
    """(2, points, 3): an image's voxels just inside an outline, and their partners just outside."""
    rng = np.random.default_rng(0)
    padded = np.pad(mask.array.T, 1).view(np.int8)
    to_image, pairs = np.linalg.inv(affine), []
    for axis in range(3):
        change = np.diff(padded, axis=2 - axis)
        faces = np.flatnonzero(change != 0)
        faces = rng.choice(faces, min(len(faces), _POINTS // 3), replace=False)
        centres = np.transpose(np.unravel_index(faces, change.shape)[::-1]) - 1.0
        centres[:, axis] += 0.5
        centres = apply_affine(mask.affine, centres)
        direction = mask.affine[:3, axis] / np.linalg.norm(mask.affine[:3, axis])
        voxel = 1 / np.linalg.norm(to_image[:3, :3] @ direction)  # The image's, in this direction.
        depth = np.clip(_DEPTH * voxel, _LEAST_DEPTH, _MOST_DEPTH)
        inwards = depth * np.outer(change.take(faces), direction)
        pairs.append(np.stack([centres + inwards, centres - inwards]))
    places = rng.permutation(np.concatenate(pairs, axis=1), axis=1)
    points: HostArray = np.rint(apply_affine(to_image, places))
    return points[:, ((points >= 0) & (points < shape)).all(axis=(0, 2))].astype(int)


class _Scorer:
    """An image in which outlines are scored. Their `points` are (2, structures, points, 3)."""

    def __init__(self, voxels: HostArray, affine: HostArray) -> None:
        self._shape, self._sizes = voxels.shape, voxel_sizes(affine)
        self._voxels = voxels.ravel(order="F")
        self._strides = np.cumprod([1, *voxels.shape[:2]])
        sample = voxels[::4, ::4, ::4]
        low, high = np.quantile(np.where(np.isfinite(sample), sample, 0), [0.01, 0.99])
        self._background = low + _BACKGROUND * (high - low)
        self._faint = _FAINT * (high - low) or 1e-30

    def is_background(self, points: HostArray) -> bool:
        return bool(np.mean(self._at(points @ self._strides) < self._background) > 0.9)

    def best_shift(self, points: HostArray, search: _Search) -> tuple[float, float]:
        """The highest score that the search finds, and how far away it is, in mm."""

        def best(shifts: HostArray) -> HostArray:
            scores = self.scores(points[:, :, : search.points], shifts)
            return shifts[np.argsort(-scores, kind="stable")[: search.finalists]]

        starts = best(self._lattice(search.step, search.reach))
        shifts = best((starts[:, None] + self._lattice(1, search.step // 2)).reshape(-1, 3))
        scores = self.scores(points, shifts)
        return float(scores.max()), float(np.linalg.norm(shifts[scores.argmax()] * self._sizes))

    def scores(self, points: HostArray, shifts: HostArray) -> HostArray:
        """After each shift, by how much the outside is further from the inside's mean than that is.

        It is 0 in noise or background, and under 1 at best. Off the image, it is -1.
        """
        low, high = np.quantile(points, [_STRAY, 1 - _STRAY], axis=(0, 1, 2))
        within = np.flatnonzero(((low + shifts >= 0) & (high + shifts < self._shape)).all(axis=1))
        places = (points @ self._strides)[:, :, None]
        scores = np.full(len(shifts), -1.0)
        for start in range(0, len(within), _SHIFTS_AT_ONCE):
            part = within[start : start + _SHIFTS_AT_ONCE]
            values = self._at(places + (shifts[part] @ self._strides)[:, None])
            means = values.mean(axis=-1)  # (2, structures, shifts)
            inside, outside = abs(values - means[0, ..., None]).mean(axis=-1)
            contrast = (outside - inside) / (outside + inside + self._faint)
            scores[part] = np.where(means.max(axis=0) > self._background, contrast, 0).mean(axis=0)
        return scores

    def _at(self, places: HostArray) -> HostArray:
        values: HostArray = self._voxels.take(places, mode="clip")
        values[~np.isfinite(values)] = 0
        return values

    def _lattice(self, step: int, reach: int) -> HostArray:
        """Shifts in whole voxels, from a step and a reach in mm."""
        along = np.arange(-reach, reach + 1, step)
        axes = [np.unique(np.rint(along / size).astype(int)) for size in self._sizes]
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
