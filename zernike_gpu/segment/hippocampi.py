"""From a batch of T1s to their hippocampi: the steps on the host, around the networks."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from zernike_gpu.core.regions import SIDES
from zernike_gpu.errors import ShapeError
from zernike_gpu.features.family import SCAN_ERRORS
from zernike_gpu.features.images import read_image
from zernike_gpu.formats.files import naming
from zernike_gpu.formats.segmented import Measures
from zernike_gpu.formats.volumes import open_volume
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.pipeline.records import Failure

from . import checks
from .geometry import T1, probabilities_to_mni, voxels_inside

if TYPE_CHECKING:
    from .networks import Networks

_Result = TypeVar("_Result")


class Hippocampi(NamedTuple):
    """One scan's result."""

    shape: tuple[int, ...]  # of the T1
    affine: HostArray  # of the T1
    voxels: list[HostArray]  # the left and the right one's (N, 3) indices
    measures: Measures


class _Located(NamedTuple):
    mni_to_voxels: HostArray
    intracranial_volume: float
    boxes: HostArray


class Batch:
    """Scans that pass through the same steps. One that fails a step leaves, with its cause."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self.failures: dict[int, Failure] = {}

    def step(
        self, function: Callable[..., _Result], *arguments: Mapping[int, Any]
    ) -> dict[int, _Result]:
        """Call `function` on each scan that is in the first of the `arguments`, in threads."""
        results = {}
        with ThreadPoolExecutor(self._threads) as pool:
            futures = {
                scan: pool.submit(function, *(own[scan] for own in arguments))
                for scan in arguments[0]
            }
        for scan, future in futures.items():
            try:
                results[scan] = future.result()
            except SCAN_ERRORS as error:
                self.failures[scan] = Failure.of(error)
        return results


def read_t1(path: Path) -> T1:
    """The image at `path`, if it may be a head's T1. Voxels of NaN or infinity become 0."""
    with open_volume(path) as volume:  # Before the voxels, which may be many.
        if volume.oriented:
            checks.check_grid(volume.shape[:3], volume.affine)
    voxels, affine = read_image(path, oriented=True)
    np.copyto(voxels, 0, where=~np.isfinite(voxels))
    with naming(path, "a T1"):
        return as_t1(voxels, affine)


def as_t1(voxels: HostArray, affine: HostArray) -> T1:
    checks.check_values(voxels)
    # A slice at a time, so that the sums have 64 bits and the image is not copied.
    mean = float(voxels.mean(dtype=float))
    squares = sum(np.square(plane.astype(float) - mean).sum() for plane in voxels.T)
    if not 0 < squares < np.inf:
        raise ShapeError("its values are too large or too small to square; rescale them")
    return T1(voxels, affine, mean, spread=float(np.sqrt(squares / voxels.size)))


def find_hippocampi(
    t1s: Mapping[int, T1], networks: "Networks", batch: Batch
) -> dict[int, Hippocampi]:
    """Of those `t1s` that pass every check. Each network runs once, on all that are left."""
    heads = batch.step(T1.head, t1s)
    if not heads:
        return {}
    masks = networks.masks(np.stack([*heads.values()]))
    affines = networks.affines(masks)
    located = batch.step(_locate, heads, dict(zip(heads, masks)), dict(zip(heads, affines)), t1s)
    if not located:
        return {}
    boxes = np.concatenate([own.boxes for own in located.values()])
    pairs = np.split(networks.hippocampi(boxes), len(located))
    return batch.step(_outline, dict(zip(located, pairs)), located, t1s)


def _locate(head: HostArray, masks: HostArray, template_to_cube: HostArray, t1: T1) -> _Located:
    checks.check_whole(head, masks[0], t1.head_to_world())
    mni_to_voxels = t1.mni_to_voxels(template_to_cube)
    volume = checks.check_head(masks[0], t1.head_to_world(), t1.affine @ mni_to_voxels)
    return _Located(mni_to_voxels, volume, t1.boxes(mni_to_voxels))


def _outline(pair: HostArray, located: _Located, t1: T1) -> Hippocampi:
    box_voxel_volume = np.linalg.det(t1.affine @ located.mni_to_voxels)
    voxels, volumes, confidences = [], [], []
    for index, (side, probabilities) in enumerate(zip(SIDES, pair)):
        # hippodeep's own measure, in which probabilities of 0.5 to 0.75 count as 0.5 to 1.
        counted = np.minimum(2 * probabilities[probabilities > 0.5] - 0.5, 1)
        volume = float(counted.sum() * box_voxel_volume)
        confidence = checks.confidence_of(probabilities)
        checks.check_hippocampus(side, volume, confidence)
        to_voxels = located.mni_to_voxels @ probabilities_to_mni(index)
        inside = voxels_inside(probabilities, to_voxels, t1.voxels.shape)
        checks.check_in_view(side, inside, t1.voxels.shape)
        voxels.append(inside)
        volumes.append(round(volume, 1))
        confidences.append(round(confidence, 3))
    measures = Measures(round(located.intracranial_volume, 1), volumes, confidences)
    return Hippocampi(t1.voxels.shape, t1.affine, voxels, measures)
