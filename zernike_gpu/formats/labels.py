"""Label maps as runs of equal voxels, so that a whole volume is never held in memory."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from zernike_gpu.core.regions import LAYER
from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import Mask, cropped

from .volumes import Volume

MOST_RUNS = 50_000_000
_NEAR = 1e-3  # How far rounding may have moved a label that was stored as a float.
_FEW = 8  # Up to so many labels, searching a chunk for their bytes is quicker than decoding it.


@dataclass(frozen=True)
class LabelMap:
    """Runs along x, none crossing the end of a row, sorted by label and then by position."""

    shape: tuple[int, ...]  # x, y, z
    affine: HostArray
    starts: HostArray  # counting voxels with x fastest
    lengths: HostArray
    labels: HostArray
    seen: list[int]  # every label, or where some were wanted, at least those in their rows

    def crop(self, labels: Iterable[int]) -> Mask | None:
        """These labels within their bounding box, if any is present."""
        wanted = sorted(set(labels))
        spans = zip(*(np.searchsorted(self.labels, wanted, side) for side in ("left", "right")))
        runs = np.concatenate([np.arange(0), *(np.arange(*span) for span in spans)])
        if not len(runs):
            return None
        runs = runs[np.argsort(self.starts[runs], kind="stable")]
        lengths = self.lengths[runs]
        z, y, x = np.unravel_index(self.starts[runs], self.shape[::-1])
        low = np.array([x.min(), y.min(), z[0]])
        high = np.array([(x + lengths).max(), y.max() + 1, z[-1] + 1])
        nx, ny, nz = (high - low).tolist()

        # Alternate gaps and runs. Runs from different layers may overlap.
        bounds = np.zeros(2 * len(runs) + 2, np.int64)
        bounds[1:-1:2] = ((z - low[2]) * ny + y - low[1]) * nx + x - low[0]
        bounds[2:-1:2], bounds[-1] = bounds[1:-1:2] + lengths, nx * ny * nz
        inside = (np.arange(len(bounds) - 1) % 2 == 1).repeat(
            np.diff(np.maximum.accumulate(bounds))
        )
        return Mask(inside.reshape(nz, ny, nx).T, cropped(self.affine, low))

    def touches_edge(self, crop: Mask) -> bool:
        """Whether a tight crop of this image reaches one of its six sides."""
        low = np.rint(np.linalg.solve(self.affine, crop.affine[:, 3]))[:3]
        return bool((low == 0).any() or (low + crop.array.shape == self.shape).any())


def read_labels(
    volume: Volume, wanted: Collection[int] | None = None, threshold: float | None = None
) -> LabelMap:
    """The wanted labels, or all but 0. With a threshold, voxels above it are label 1."""
    if prod(volume.shape[3:]) > 1:
        raise FileError(
            f"{volume.path}: it holds {prod(volume.shape[3:])} volumes, and a label map has one; "
            "save the one that you want as a 3-D image"
        )
    parts, count = [3 * [np.arange(0)]], 0
    for layer, first_row, rows in _rows(volume, wanted if threshold is None else None):
        if threshold is not None:
            rows = rows.astype(float) * volume.slope + volume.intercept > threshold
        bits = rows.view(f"u{rows.itemsize}").ravel()
        change = np.empty(len(bits) + 1, bool)
        np.not_equal(bits[1:], bits[:-1], out=change[1:-1])
        change[:: rows.shape[1]] = True
        bounds = np.flatnonzero(change)
        values = bits[bounds[:-1]].view(rows.dtype)
        labels = values.astype(np.int64) if threshold is not None else _as_labels(volume, values)
        keep = np.flatnonzero(labels)
        starts, ends = bounds[keep], bounds[keep + 1]
        parts.append(
            [starts + first_row * rows.shape[1], ends - starts, labels[keep] + layer * LAYER]
        )
        if (count := count + len(keep)) > MOST_RUNS:
            raise FileError(
                f"{volume.path}: its values change over {MOST_RUNS:,} times, as in a scan; "
                "give its segmentation instead"
            )
    starts, lengths, labels = map(np.concatenate, zip(*parts))
    runs = np.flatnonzero(labels if wanted is None else np.isin(labels, list(wanted)))
    runs = runs[np.argsort(labels[runs], kind="stable")]
    seen = np.unique(labels).tolist()
    return LabelMap(
        volume.shape[:3], volume.affine, starts[runs], lengths[runs], labels[runs], seen
    )


def _rows(volume: Volume, wanted: Collection[int] | None) -> Iterator[tuple[int, int, HostArray]]:
    """(layer, first row, rows) for the rows that may hold a wanted label."""
    telltales = None
    if _holds_labels_as_they_are(volume) and wanted is not None and len(wanted) <= _FEW:
        stored = np.array(list(wanted), np.int64).astype(volume.dtype)
        telltales = {max(value.tobytes()) for value in stored[:, None]}
    row = volume.layers * volume.shape[0] * volume.dtype.itemsize
    for first_row, buffer in volume.chunks():
        start, stop = 0, len(buffer) // row
        if telltales is not None:
            if not (hits := [byte for byte in telltales if byte in buffer]):
                continue
            start, stop = (
                min(map(buffer.find, hits)) // row,
                max(map(buffer.rfind, hits)) // row + 1,
            )
        voxels = np.frombuffer(buffer, volume.dtype).reshape(-1, volume.shape[0], volume.layers)
        for layer in range(volume.layers):
            yield layer, first_row + start, np.ascontiguousarray(voxels[start:stop, :, layer])


def _holds_labels_as_they_are(volume: Volume) -> bool:
    return volume.dtype.kind != "f" and (volume.slope, volume.intercept) == (1, 0)


def _as_labels(volume: Volume, stored: HostArray) -> HostArray:
    """Whole numbers from stored values. NaN, which SPM writes for background, is 0."""
    if _holds_labels_as_they_are(volume):
        return stored.astype(np.int64)
    with np.errstate(invalid="ignore"):
        values = np.where(
            stored == stored, stored.astype(float) * volume.slope + volume.intercept, 0
        )
        labels = np.rint(values)
        # A scaled integer comes no nearer to its label than half a step.
        step = abs(volume.slope) if volume.dtype.kind != "f" and abs(volume.slope) < 0.1 else 0
        whole = (abs(values - labels) <= _NEAR + step / 2) & (abs(labels) < 2**31)
    if not whole.all():
        raise FileError(
            f"{volume.path}: it holds values such as {values[~whole][0]:.6g}, which are not "
            "labels. For a probability map, pass --threshold 0.5; resample label maps by nearest "
            "neighbour"
        )
    result: HostArray = labels.astype(np.int64)
    return result


def segment_names(volume: Volume) -> dict[int, str]:
    """The names in a Slicer segmentation's header, by label."""
    names = {}
    for key, name in volume.fields.items():
        if found := re.fullmatch(r"(Segment(\d+)_)Name", key):
            # Before Slicer 4.11, each segment had a layer to itself, and the value 1.
            layer = int(volume.fields.get(f"{found[1]}Layer") or found[2])
            names[int(volume.fields.get(f"{found[1]}LabelValue", 1)) + layer * LAYER] = name
    return names
