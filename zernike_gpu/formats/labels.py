"""Label maps as runs of equal voxels, so that a whole volume is never held in memory."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from math import isfinite, prod

import numpy as np

from zernike_gpu.core.regions import LAYER
from zernike_gpu.errors import FileError, ShapeError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import Mask, cropped

from .files import MalformedError
from .intensities import LARGEST_PROBABILITY, is_continuous, is_intensity_image
from .voxels import Volume

MOST_RUNS = 50_000_000
MOST_RUNS_OF_NOISE = 100_000
_LEAST_CORRELATION = 0.25  # Between neighbours. Noise has 0, and the cortex at 2 mm over 0.5.
_SAMPLE = 1 << 16  # Voxels, by which a scan is told from a label map.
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
        """These `labels` within their bounding box, if any is present. Noise is a ShapeError."""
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
        voxels = inside.reshape(nz, ny, nx)
        if len(runs) > MOST_RUNS_OF_NOISE and _is_noise(voxels):
            raise ShapeError(
                f"label {wanted[0]} is noise, not a structure: its voxels lie at random, in "
                f"{len(runs):,} runs; check the segmentation, or the threshold that made it"
            )
        return Mask(voxels.T, cropped(self.affine, low))

    def touches_edge(self, crop: Mask) -> bool:
        """Whether a tight crop of this image reaches one of its six sides."""
        low = np.rint(np.linalg.solve(self.affine, crop.affine[:, 3]))[:3]
        return bool((low == 0).any() or (low + crop.array.shape == self.shape).any())


def _is_noise(inside: HostArray) -> bool:
    """Whether a voxel tells next to nothing about its neighbours, along every axis."""
    share = np.count_nonzero(inside) / inside.size
    by_chance = 2 * share * (1 - share)  # That two voxels differ.
    changes = (np.diff(inside, axis=axis) for axis in range(3))
    return all(
        np.count_nonzero(change) > (1 - _LEAST_CORRELATION) * by_chance * change.size
        for change in changes
    )


def read_labels(
    volume: Volume, wanted: Collection[int] | None = None, threshold: float | None = None
) -> LabelMap:
    """The labels in an image. A scan, such as a T1 or a PET, is refused.

    Args:
        volume: An image that has just been opened.
        wanted: The labels to keep; by default, all but 0. A few are read far faster than all.
        threshold: For a probability map: the voxels above it are label 1.

    >>> import io, pathlib
    >>> voxels = io.BytesIO(bytes([0, 17, 17, 53]))
    >>> volume = Volume(pathlib.Path("a.nii"), voxels, (4, 1, 1), np.dtype("u1"), np.eye(4), True)
    >>> read_labels(volume).crop([17])
    Mask(2 × 1 × 1 voxels)
    """
    if prod(volume.shape[3:]) > 1:
        raise FileError(
            f"{volume.path}: it holds {prod(volume.shape[3:])} volumes, and a label map has one; "
            "save the one that you want as a 3-D image"
        )
    survey = _Survey(volume)
    parts, count = [3 * [np.arange(0)]], 0
    layer_offsets = [np.arange(0)]
    for layer, first_row, rows in _rows(survey, wanted if threshold is None else None):
        starts, lengths, values = _runs(volume, rows, threshold)
        if values.dtype.kind == "f":
            survey.note(values)
            if survey.is_graded():
                continue  # It will be refused. The rest is read only to say why.
        parts.append([starts + first_row * rows.shape[1], lengths, values])
        if volume.layers > 1:
            layer_offsets.append(np.full(len(starts), layer * LAYER))
        if (count := count + len(starts)) > MOST_RUNS:
            raise FileError(
                f"{volume.path}: its values change over {MOST_RUNS:,} times, as in an intensity "
                "image; give its segmentation instead, which for a T1's "
                "hippocampi `zernike-gpu segment` makes"
            )

    # Most of a label map's runs are longer than one voxel, which spares it the closer look.
    single = sum(np.count_nonzero(lengths == 1) for _, lengths, _ in parts)
    if threshold is not None or survey.is_graded() or 2 * single >= count:
        survey.refuse_a_scan(threshold)
    starts, lengths, values = map(np.concatenate, zip(*parts))
    labels = survey.as_labels(values)
    if volume.layers > 1:
        labels = np.where(labels, labels + np.concatenate(layer_offsets), 0)
    runs = np.flatnonzero(labels if wanted is None else np.isin(labels, list(wanted)))
    runs = runs[np.argsort(labels[runs], kind="stable")]
    return LabelMap(
        shape=volume.shape[:3],
        affine=volume.affine,
        starts=starts[runs],
        lengths=lengths[runs],
        labels=labels[runs],
        seen=[label for label in np.unique(labels).tolist() if label],
    )


class _Survey:
    """What an image's values show it to be, gathered while it streams past."""

    def __init__(self, volume: Volume) -> None:
        self.volume = volume
        # Odd, so that the sampled rows differ from slice to slice.
        self.stride = max(prod(volume.shape[:3]) // _SAMPLE | 1, 3)
        self.sampled: list[bytes] = []
        self.low, self.high = np.inf, -np.inf  # Of the values that are not 0.
        self.fraction: float | None = None  # The first value that is no label.
        # A scaled integer comes no nearer to its label than half a step.
        step = volume.step or (abs(volume.slope) if volume.dtype.kind != "f" else 0)
        self.tolerance = _NEAR + (step / 2 if step < 1 else 0)

    def sample(self, first_row: int, buffer: bytearray, row_bytes: int) -> None:
        """Keep every so many rows of a chunk."""
        rows = np.ndarray((len(buffer) // row_bytes, row_bytes), np.uint8, buffer)
        self.sampled.append(rows[-first_row % self.stride :: self.stride].tobytes())

    def note(self, values: HostArray) -> None:
        self.low = min(self.low, values.min(initial=np.inf))
        self.high = max(self.high, values.max(initial=-np.inf))
        if self.fraction is None:
            with np.errstate(invalid="ignore"):
                whole = (abs(values - np.rint(values)) <= self.tolerance) & (abs(values) < 2**31)
            if not whole.all():
                self.fraction = float(values[~whole][0])

    def is_graded(self) -> bool:
        """Whether it holds a fraction among other values. Any one value alone makes a mask."""
        if self.fraction is None:
            return False
        return self.low != self.high or not isfinite(self.high)

    def refuse_a_scan(self, threshold: float | None) -> None:
        stored = np.frombuffer(b"".join(self.sampled), self.volume.dtype)
        rows = stored.reshape(-1, self.volume.shape[0], self.volume.layers)[:, :, 0]
        rows = _scaled(self.volume, rows)
        if is_intensity_image(rows, threshold):
            raise FileError(
                f"{self.volume.path}: it is an intensity image, such as a T1 or a PET, not a label "
                "map or a probability map; give its segmentation instead, which for a T1's "
                "hippocampi `zernike-gpu segment` makes"
            )
        if threshold is None and not self.is_graded() and is_continuous(rows):
            raise FileError(
                f"{self.volume.path}: its values change at most voxels, so they are not labels. "
                "For a scan, give its segmentation instead (`zernike-gpu segment` makes a T1's); "
                f"for a probability map, pass --threshold {np.nanmax(rows) / 2:.3g}"
            )

    def as_labels(self, values: HostArray) -> HostArray:
        if self.is_graded():
            level = 0.5
            if 0 < self.high <= level or LARGEST_PROBABILITY < self.high < np.inf:
                level = self.high / 2
            raise FileError(
                f"{self.volume.path}: it holds values such as {self.fraction:.6g}, which are not "
                f"labels. For a probability map, pass --threshold {level:.3g}; resample label "
                "maps by nearest neighbour"
            )
        if values.dtype.kind != "f":
            return values
        if self.low == self.high and (self.fraction is not None or abs(self.high) < 0.5):
            return np.ones(len(values), np.int64)
        labels: HostArray = np.rint(values).astype(np.int64)
        return labels


def _runs(
    volume: Volume, rows: HostArray, threshold: float | None
) -> tuple[HostArray, HostArray, HostArray]:
    """The starts, lengths and values of the runs that are not background."""
    if threshold is not None:
        is_scaled = (volume.slope, volume.intercept) != (1, 0)
        with np.errstate(invalid="ignore"):
            rows = (_scaled(volume, rows) if is_scaled else rows) > np.float64(threshold)
    bits = rows.view(f"u{rows.itemsize}").ravel()
    change = np.empty(len(bits) + 1, bool)
    np.not_equal(bits[1:], bits[:-1], out=change[1:-1])
    change[:: rows.shape[1]] = True
    bounds = np.flatnonzero(change)
    stored = bits[bounds[:-1]].view(rows.dtype)
    if threshold is not None or _holds_labels_as_they_are(volume):
        values = stored.astype(np.int64)
    else:
        values = _scaled(volume, stored)
        values[np.isnan(values)] = 0  # SPM's background.
    keep = np.flatnonzero(values)
    return bounds[keep], bounds[keep + 1] - bounds[keep], values[keep]


def _scaled(volume: Volume, stored: HostArray) -> HostArray:
    with np.errstate(invalid="ignore", over="ignore"):
        values = stored.astype(float)
        if (volume.slope, volume.intercept) != (1, 0):
            values *= volume.slope
            values += volume.intercept
    return values


def _rows(survey: _Survey, wanted: Collection[int] | None) -> Iterator[tuple[int, int, HostArray]]:
    """(layer, first row, rows) for the rows that may hold a wanted label."""
    volume, telltales = survey.volume, None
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
        survey.sample(first_row, buffer, row)
        voxels = np.frombuffer(buffer, volume.dtype).reshape(-1, volume.shape[0], volume.layers)
        for layer in range(volume.layers):
            yield layer, first_row + start, np.ascontiguousarray(voxels[start:stop, :, layer])


def _holds_labels_as_they_are(volume: Volume) -> bool:
    return volume.dtype.kind != "f" and (volume.slope, volume.intercept) == (1, 0)


def segment_names(volume: Volume) -> dict[int, str]:
    """The names in the header of `volume`, if it is a Slicer segmentation, by label.

    >>> from types import SimpleNamespace
    >>> segment_names(SimpleNamespace(fields={"Segment0_Name": "CA1", "Segment0_LabelValue": "4"}))
    {4: 'CA1'}
    """
    names = {}
    for key, name in volume.fields.items():
        if found := re.fullmatch(r"(Segment([0-9]+)_)Name", key):
            # Before Slicer 4.11, each segment had a layer to itself, and the value 1.
            layer = volume.fields.get(f"{found[1]}Layer") or found[2]
            value = volume.fields.get(f"{found[1]}LabelValue", "1")
            if not re.fullmatch(r"[0-9]{1,9} -?[0-9]{1,10}", f"{layer} {value}"):
                raise MalformedError(f"segment {name!r} has no whole layer and label value")
            names[int(value) + int(layer) * LAYER] = name
    return names
