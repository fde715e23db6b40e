"""One batch on its way to sums: pack, clean, measure, fit into the ball, integrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import Array, Device, HostArray
from zernike_gpu.kernels.measure import Measures, measure
from zernike_gpu.kernels.packed import Grids, Meshes
from zernike_gpu.kernels.sampling import Sampling
from zernike_gpu.kernels.screen import suspects
from zernike_gpu.kernels.specks import drop_specks
from zernike_gpu.kernels.sums import direction_sums
from zernike_gpu.kernels.surface import surfaces
from zernike_gpu.kernels.voxels import voxel_sums
from zernike_gpu.shapes.mask import EMPTY, Crop
from zernike_gpu.shapes.solid import check_solid

from .settings import Scale, Settings

GYRATION_RADII = 2.5
"""The default ball's radius. Hippocampi reach 1.8 to 2.6 radii of gyration."""
_FLAT = 1e-7  # Volume over extent cubed. A flat mesh in float32 comes near this.


@dataclass
class Integrated:
    """A batch's sums, which the device may still be writing, and what was found on the way."""

    sums: Array
    centre: HostArray
    radius: HostArray
    problems: dict[int, str]  # by position in the batch
    census: Array = None  # from `drop_specks`, on the device


@cache
def sampling_for(settings: Settings) -> Sampling:
    return Sampling(settings.order, settings.chebyshev, settings.precision == "float32")


def integrate_meshes(device: Device, meshes: Meshes, settings: Settings) -> Integrated:
    measures, problems = check_meshes(device, meshes)
    return _integrate(device, meshes, measures, settings, problems)


def check_meshes(device: Device, meshes: Meshes) -> tuple[Measures, dict[int, str]]:
    """Their measures, and why any of them bounds no solid."""
    problems = {}
    for shape in suspects(device, meshes).tolist():
        try:
            check_solid(*map(device.get, meshes.arrays(shape)))
        except ShapeError as error:
            problems[shape] = str(error)
    measures = measure(device, meshes.without(list(problems)))
    solid = (abs(measures.volume) > _FLAT * measures.extent**3) & (measures.gyration > 0)
    for shape in np.flatnonzero(~solid).tolist():
        problems.setdefault(shape, "the mesh is flat, or folds through itself: it has no volume")
    return measures, problems


def pack_crops(device: Device, crops: Sequence[Crop]) -> Grids:
    arrays, affines, reversed_axes, _ = zip(*crops)
    linear = np.array(affines)[:, :3, :3]
    linear = np.where(np.array(reversed_axes)[:, None, None], linear[..., ::-1], linear)
    return Grids(device.concatenate(arrays, bool), np.array([a.shape for a in arrays]), linear)


def integrate_masks(device: Device, crops: Sequence[Crop], settings: Settings) -> Integrated:
    arrays, affines, _, weights = zip(*crops)
    grids = pack_crops(device, crops)
    census = drop_specks(device, grids)
    if settings.mode == "voxel":
        if any(each is not None for each in weights):
            given = [array != 0 if each is None else each for array, each in zip(arrays, weights)]
            grids = replace(grids, weights=device.concatenate(given, np.float64))
        result = _integrate_voxels(device, grids, settings)
    else:
        meshes = surfaces(device, grids)
        problems = dict.fromkeys(np.flatnonzero(meshes.face_counts == 0).tolist(), EMPTY)
        result = _integrate(device, meshes, measure(device, meshes), settings, problems)
    result.centre, result.census = result.centre + np.array(affines)[:, :3, 3], census
    return result


def _integrate_voxels(device: Device, grids: Grids, settings: Settings) -> Integrated:
    measures = measure(device, grids)
    problem = EMPTY if grids.weights is None else "the mask is empty, or no voxel has any weight"
    problems = dict.fromkeys(np.flatnonzero(measures.volume == 0).tolist(), problem)
    radius = _ball_radius(measures, settings.scale, problems)
    centre = np.where(measures.volume[:, None] > 0, measures.centre, 0)
    sums = voxel_sums(device, grids, centre, np.where(radius > 0, radius, 1), settings.order)
    return Integrated(sums, centre, radius, problems)


def _integrate(
    device: Device, meshes: Meshes, measures: Measures, settings: Settings, problems: dict[int, str]
) -> Integrated:
    radius = _ball_radius(measures, settings.scale, problems)
    frames = np.column_stack([measures.centre, radius, np.sign(measures.volume)])
    sums = direction_sums(device, meshes.without(list(problems)), frames, sampling_for(settings))
    return Integrated(sums, measures.centre, radius, problems)


def _ball_radius(measures: Measures, scale: Scale, problems: dict[int, str]) -> HostArray:
    """No solid is integrated outside its ball, where the polynomials explode."""
    if scale == "farthest":
        return measures.farthest
    if scale == "gyration":
        radius: HostArray = np.maximum(GYRATION_RADII * measures.gyration, measures.farthest)
        return radius
    for shape in np.flatnonzero(measures.farthest > scale * (1 + 1e-12)).tolist():
        problems.setdefault(
            shape,
            f"the solid reaches {measures.farthest[shape]:.6g} mm from its centroid, outside the "
            f"fixed radius of {scale:g} mm; use a larger scale",
        )
    return np.full(len(measures.farthest), scale)
