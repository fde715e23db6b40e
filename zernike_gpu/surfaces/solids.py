"""Masks and meshes as batches of surfaces, with points spread evenly over each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from nibabel.affines import from_matvec

from zernike_gpu.kernels.cell_table import closest_ras
from zernike_gpu.kernels.device import Array, Device, HostArray
from zernike_gpu.kernels.measure import Measures, measure
from zernike_gpu.kernels.packed import Meshes, starts
from zernike_gpu.kernels.specks import drop_specks
from zernike_gpu.kernels.surface import surfaces
from zernike_gpu.moments.batching import batches
from zernike_gpu.moments.settings import Settings
from zernike_gpu.moments.stages import check_meshes, pack_crops
from zernike_gpu.shapes.mask import EMPTY, Crop, Mask
from zernike_gpu.shapes.mesh import Mesh, pack

SAMPLES = 8192
"""Points on each surface. Every eighth of them, or every 64th, is spread evenly too."""
_BYTES_PER_SHAPE = 6 << 20  # For its samples, and for fitting them.
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Sampled:
    """A batch of sound shapes of one kind."""

    positions: HostArray  # in the input
    meshes: Meshes
    centres: HostArray  # (shapes, 3), the centroids
    volumes: HostArray
    samples: Array  # (shapes, 3, SAMPLES), from the centroid
    are_masks: bool


def solids_of(
    shapes: Iterable[Mask | Mesh], device: Device, problems: dict[int, str]
) -> Iterator[Sampled]:
    """Faulty shapes go into `problems`, by their position."""
    most = max(1, device.batch_bytes() // _BYTES_PER_SHAPE)
    for batch in batches(shapes, device, Settings(order=0), problems):
        for start in range(0, len(batch.positions), most):
            positions, items = np.array(batch.positions[start:][:most]), batch.items[start:][:most]
            meshes, measures, faults = _surfaces(device, items)
            problems.update({int(positions[shape]): cause for shape, cause in faults.items()})
            sound = np.setdiff1d(np.arange(len(items)), list(faults)).astype(int)
            if len(sound):
                meshes = Meshes(meshes.vertices, meshes.faces, meshes.spans[sound])
                centres = measures.centre[sound]
                yield Sampled(
                    positions=positions[sound],
                    meshes=meshes,
                    centres=centres,
                    volumes=abs(measures.volume[sound]),
                    samples=_samples(device, meshes) - device.put(centres[..., None]),
                    are_masks=isinstance(items[0], Crop),
                )


def _surfaces(device: Device, items: list[Any]) -> tuple[Meshes, Measures, dict[int, str]]:
    if isinstance(items[0], Mesh):
        meshes = pack(device, items)
        return meshes, *check_meshes(device, meshes)
    grids = pack_crops(device, [_in_ras_order(crop) for crop in items])
    drop_specks(device, grids)
    meshes = surfaces(device, grids)
    empty = np.flatnonzero(meshes.face_counts == 0).tolist()
    return meshes, measure(device, meshes), dict.fromkeys(empty, EMPTY)


def _in_ras_order(crop: Crop) -> Crop:
    """A GPU lists triangles in the voxels' stored order, and the samples depend on that list."""
    linear = crop.affine[:3, 2::-1] if crop.reversed_axes else crop.affine[:3, :3]
    (axis,), (sign,) = closest_ras(linear[None])
    order = np.argsort(axis).tolist()
    array = crop.array[*(slice(None, None, step) for step in sign.tolist())].transpose(order)
    return Crop(array, from_matvec((linear * sign)[:, order]), reversed_axes=False, weights=None)


@cache
def _places() -> HostArray:
    """For each sample: how far it is through its surface's area, and across its triangle."""
    counted = np.arange(SAMPLES)
    return np.stack([(counted + _GOLDEN) / SAMPLES, (counted + 1) * _GOLDEN % 1])


def _samples(device: Device, meshes: Meshes) -> Array:
    """(shapes, 3, SAMPLES), at equal steps of area through each surface's triangles."""
    xp, (first_vertex, _, first_face, counts) = device.xp, meshes.spans.T
    bounds = starts(counts)
    counted = xp.arange(int(bounds[-1]))
    shape = xp.searchsorted(device.put(bounds), counted, side="right") - 1
    faces = meshes.faces.take(counted + device.put(first_face - bounds[:-1])[shape], axis=0)
    faces = faces + device.put(first_vertex)[shape][:, None]
    a, b, c = (meshes.vertices.take(faces[:, corner], axis=0).T for corner in range(3))
    u, v = b - a, c - a
    squares = sum((u[i] * v[j] - u[j] * v[i]) ** 2 for i, j in ((0, 1), (1, 2), (2, 0)))
    passed = xp.concatenate([xp.zeros(1), xp.sqrt(squares).cumsum()])

    through, across = device.constant(_places)
    ends = passed[device.put(bounds)][:, None]
    wanted = ends[:-1] + through * (ends[1:] - ends[:-1])
    face = xp.searchsorted(passed, wanted, side="right") - 1
    outward = xp.sqrt((wanted - passed[face]) / (passed[face + 1] - passed[face]))
    a, u, v = (each.take(face, axis=1) for each in (a, u, v))
    return xp.ascontiguousarray((a + outward * (u + across * (v - u))).swapaxes(0, 1))
