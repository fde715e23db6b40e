"""A table's rows back to their files, and the faults that only the files show."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
from nibabel.affines import voxel_sizes

from zernike_gpu.core.scan import Scan
from zernike_gpu.features.family import SCAN_ERRORS
from zernike_gpu.features.segmentation import RegionOptions, read_segmentation
from zernike_gpu.formats.files import VOLUME_SUFFIXES, suffix_of
from zernike_gpu.formats.volumes import open_volume
from zernike_gpu.pipeline.records import Task
from zernike_gpu.pipeline.running import workers_needed
from zernike_gpu.pipeline.workers import WorkerDied, Workers
from zernike_gpu.shapes.mask import Mask

MOST_READ = 5_000
"""Regions times rows, up to which every mask is read. Beyond it, only headers are."""
WHOLE_MAP = "the label map"
"""Stands for the region, in a finding about a header."""
_PARTS = 64
_FEWEST_SLICES = 10  # Fewer may well be alike by chance.


class Inspection(NamedTuple):
    spacing: float  # mm
    cavity: float = np.nan  # as a share of the filled region


def inspect_mask(mask: Mask) -> Inspection:
    """Thick slices that were resampled to thin ones show as runs of equal slices."""
    from scipy import ndimage

    spacings = voxel_sizes(mask.affine)
    for axis, count in enumerate(mask.array.shape):
        if count >= _FEWEST_SLICES:
            changes = np.diff(mask.array, axis=axis).any(tuple({0, 1, 2} - {axis}))
            spacings[axis] *= count / (1 + changes.sum())
    background, _ = ndimage.label(np.pad(~mask.array, 1, constant_values=True))
    enclosed = np.count_nonzero(background > 1)
    return Inspection(spacings.max(), enclosed / (enclosed + np.count_nonzero(mask.array)))


def _inspect(
    scan: Scan | None, options: RegionOptions, masks: bool
) -> dict[str, Inspection] | None:
    """By region; or None if the file cannot be read."""
    if scan is None:
        return None
    if not suffix_of(scan.path.name, VOLUME_SUFFIXES):
        return {}
    with suppress(*SCAN_ERRORS):
        if masks:
            regions = read_segmentation(scan, options).masks()
            return {name: inspect_mask(mask) for name, mask in regions.items() if mask}
        with open_volume(scan.path) as volume:
            return {WHOLE_MAP: Inspection(voxel_sizes(volume.affine).max())}
    return None


def _inspect_part(
    scans: Sequence[Scan | None], options: RegionOptions, masks: bool
) -> list[dict[str, Inspection] | None]:
    return [_inspect(scan, options, masks) for scan in scans]


def inspect_all(
    scans: Sequence[Scan | None],
    options: RegionOptions,
    *,
    masks: bool,
    progress: Callable[[int, int], None],
) -> Iterator[dict[str, Inspection] | None]:
    """Each scan's masks; or without `masks`, its header."""
    size = len(scans) // _PARTS + 1
    parts = [scans[start : start + size] for start in range(0, len(scans), size)]
    tasks = [Task(row, scan, files={}) for row, scan in enumerate(scans) if scan]
    with ExitStack() as stack:
        if count := workers_needed(tasks, jobs=None):
            workers = stack.enter_context(Workers(count))
            futures = [workers.submit(_inspect_part, part, options, masks) for part in parts]
        for index, part in enumerate(parts):
            if not count:
                yield from _inspect_part(part, options, masks)
            elif isinstance(futures[index].exception(), WorkerDied):
                yield from [None] * len(part)
            else:
                yield from futures[index].result()
            progress(index * size + len(part), len(scans))
