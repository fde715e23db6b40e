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
_DEPTH = 1.4  # mm from the outline. This passes over the voxel that the outline blurs.
_POINTS = 2100  # of each structure
_PLAIN_SCORE = 0.2  # Above this, the outlines show where they are, and a short search will do.
_SHIFTS_AT_ONCE = 512
_NEAR = 2.5  # mm. A tracing may be this far from the best fit.
_LEAST_GAIN = 0.1
_GOOD_SHARE = 0.5  # Of the best score, at which the given pose will do.
_GAIN_BY_CHANCE = 4.5  # Over the root of the number of points, in an image of noise.
_STRAY = 0.01  # The share of the outline that a shift may put beyond each side of the image.
_BACKGROUND = 0.08  # Of the image's range.


class _Search(NamedTuple):
    """Shifts are tried on a lattice with a few points, and then those around the best of them."""

    step: int  # mm
    reach: int  # mm along each axis
    points: int
    finalists: int


_SHORT = _Search(step=3, reach=6, points=100, finalists=6)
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
    'it fits them better 9 mm away'
    """
    outlines = [points for mask in masks if (points := _outline(mask, voxels.shape, affine)).size]
    if not outlines:
        return None
    # Each structure counts alike, so a small one's points are repeated.
    count = max(outline.shape[1] for outline in outlines)
    points = np.stack([own.take(range(count), axis=1, mode="wrap") for own in outlines], axis=1)
    if _in_background(voxels, points):
        return "they lie in its background"

    voxels, sizes = np.asfortranarray(voxels), voxel_sizes(affine)
    (given,) = _scores(voxels, points, np.zeros((1, 3), int))
    gain = max(_LEAST_GAIN, _GAIN_BY_CHANCE / np.sqrt(min(own.shape[1] for own in outlines)))
    searches = [_SHORT] if given > _PLAIN_SCORE else [_MIDDLE, _LONG]
    score, distance = max(_best_shift(voxels, points, sizes, search) for search in searches)
    fault, needed = None, max(given, score) + gain
    if distance > _NEAR and score > max(given + gain, given / _GOOD_SHARE):
        fault = f"it fits them better {distance:.0f} mm away"
    for axis in range(3):
        # A reversed array is mirrored about its middle, and a head about the structures' middle.
        for doubled_middle in (voxels.shape[axis] - 1, round(2 * points[..., axis].mean())):
            mirrored = points.copy()
            mirrored[..., axis] = doubled_middle - points[..., axis]
            if _best_shift(voxels, mirrored, sizes, _SHORT)[0] > needed:
                return "it fits them better when it is flipped"
    return fault


def _outline(mask: Mask, shape: tuple[int, ...], affine: HostArray) -> HostArray:
    """(2, points, 3): an image's voxels just inside an outline, and their partners just outside."""
    rng = np.random.default_rng(0)
    padded = np.pad(mask.array.T, 1).view(np.int8)
    pairs = []
    for axis in range(3):
        change = np.diff(padded, axis=2 - axis)
        faces = np.flatnonzero(change != 0)
        faces = rng.choice(faces, min(len(faces), _POINTS // 3), replace=False)
        centres = np.transpose(np.unravel_index(faces, change.shape)[::-1]) - 1.0
        centres[:, axis] += 0.5
        centres = apply_affine(mask.affine, centres)
        direction = mask.affine[:3, axis] / np.linalg.norm(mask.affine[:3, axis])
        inwards = _DEPTH * np.outer(change.take(faces), direction)
        pairs.append(np.stack([centres + inwards, centres - inwards]))
    places = rng.permutation(np.concatenate(pairs, axis=1), axis=1)
    points: HostArray = np.rint(apply_affine(np.linalg.inv(affine), places))
    return points[:, ((points >= 0) & (points < shape)).all(axis=(0, 2))].astype(int)


def _in_background(voxels: HostArray, points: HostArray) -> bool:
    sample = voxels[::4, ::4, ::4]
    sample, values = sample[np.isfinite(sample)], voxels[*points.T]
    if not len(sample):
        return False
    low, high = np.quantile(sample, [0.01, 0.99])
    return bool(np.mean(values < low + _BACKGROUND * (high - low)) > 0.9)


def _best_shift(
    voxels: HostArray, points: HostArray, sizes: HostArray, search: _Search
) -> tuple[float, float]:
    """The highest score that the search finds, and how far away it is, in mm."""
    few = points[:, :, : search.points]

    def best(shifts: HostArray) -> HostArray:
        return shifts[np.argsort(-_scores(voxels, few, shifts), kind="stable")[: search.finalists]]

    starts = best(_lattice(search.step, search.reach, sizes))
    shifts = best((starts[:, None] + _lattice(1, search.step // 2, sizes)).reshape(-1, 3))
    scores = _scores(voxels, points, shifts)
    return float(scores.max()), float(np.linalg.norm(shifts[scores.argmax()] * sizes))


def _lattice(step: int, reach: int, sizes: HostArray) -> HostArray:
    """Shifts in whole voxels, from a step and a reach in mm."""
    along = np.arange(-reach, reach + 1, step)
    axes = [np.unique(np.rint(along / size).astype(int)) for size in sizes]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)


def _scores(voxels: HostArray, points: HostArray, shifts: HostArray) -> HostArray:
    """After each shift, how much further the outside is from the inside's mean than the inside is.

    It is 0 in noise and 1 at best. A shift that takes the outline off the image gets -1.
    `points` is (2, structures, points, 3), and `voxels` is in Fortran order.
    """
    low, high = np.quantile(points, [_STRAY, 1 - _STRAY], axis=(0, 1, 2))
    within = np.flatnonzero(((low + shifts >= 0) & (high + shifts < voxels.shape)).all(axis=1))
    strides = np.cumprod([1, *voxels.shape[:2]])
    places = (points @ strides)[:, :, None]
    scores = np.full(len(shifts), -1.0)
    for start in range(0, len(within), _SHIFTS_AT_ONCE):
        part = within[start : start + _SHIFTS_AT_ONCE]
        values = voxels.ravel("F").take(places + (shifts[part] @ strides)[:, None], mode="clip")
        values[~np.isfinite(values)] = 0
        inside, outside = abs(values - values[0].mean(axis=-1, keepdims=True)).mean(axis=-1)
        both = outside + inside
        scores[part] = ((outside - inside) / np.where(both > 0, both, 1)).mean(axis=0)
    return scores
