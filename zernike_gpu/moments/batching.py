"""Cutting a stream of shapes into batches that fit the device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zernike_gpu.errors import SettingsError, ShapeError
from zernike_gpu.kernels import screen
from zernike_gpu.kernels.device import Device
from zernike_gpu.kernels.packed import Meshes
from zernike_gpu.kernels.sums import working_bytes
from zernike_gpu.shapes.mask import Mask, prepare
from zernike_gpu.shapes.mesh import Mesh, MeshBatch, pack

from .settings import Settings
from .stages import Integrated, integrate_masks, integrate_meshes, sampling_for

_FACE_BYTES = 84  # A face of a mask's surface, with its own three vertices.
_VOXEL_BYTES = 9  # The mask, and its union-find.
_NEEDS_MASKS = "voxel mode needs masks; measure meshes in surface mode"


@dataclass
class Batch:
    """Shapes of one kind, with their positions in the input."""

    stage: Callable[[Device, Any, Settings], Integrated]
    positions: list[int] = field(default_factory=list)
    items: Any = field(default_factory=list)  # anything that `stage` takes and that can be sliced
    size: int = 0  # estimated bytes on the device

    def add(self, position: int, item: Any, size: int, budget: int) -> "Batch | None":
        """Take a shape. If it does not fit beside the others, hand those over as a batch."""
        full = None
        if self.positions and self.size + size > budget:
            full = replace(self)
            self.positions, self.items, self.size = [], [], 0
        self.positions.append(position)
        self.items.append(item)
        self.size += size
        return full

    def halves(self) -> tuple["Batch", "Batch"]:
        middle = len(self.positions) // 2
        return (
            Batch(self.stage, self.positions[:middle], self.items[:middle]),
            Batch(self.stage, self.positions[middle:], self.items[middle:]),
        )


def _integrate_listed(device: Device, meshes: list[Mesh], settings: Settings) -> Integrated:
    return integrate_meshes(device, pack(device, meshes), settings)


def _integrate_packed(device: Device, meshes: Meshes, settings: Settings) -> Integrated:
    return integrate_meshes(device, meshes.to(device), settings)


def batches(
    shapes: Iterable[Mask | Mesh] | MeshBatch,
    device: Device,
    settings: Settings,
    problems: dict[int, str],
) -> Iterator[Batch]:
    """Batches of every shape but those already known to be faulty, which go into `problems`."""
    if isinstance(shapes, MeshBatch):
        yield from _slices(shapes.packed, device, settings)
        return
    budget, sampling = device.batch_bytes(), sampling_for(settings)
    surface = settings.mode == "surface"
    masks, meshes = Batch(integrate_masks), Batch(_integrate_listed)
    for position, shape in enumerate(shapes):
        if isinstance(shape, Mask):
            if surface and shape.weights is not None:
                raise SettingsError(f"shape {position} has weights, which need mode='voxel'")
            try:
                crop = prepare(shape, device.crop_above)
            except ShapeError as error:
                problems[position] = str(error)
                continue
            faces = int(4 * crop.array.size ** (2 / 3))  # A guess: overflowing batches are halved.
            size = _VOXEL_BYTES * crop.array.size + _FACE_BYTES * faces
            full = masks.add(position, crop, size + working_bytes(faces, sampling), budget)
        elif isinstance(shape, Mesh):
            if not surface:
                raise SettingsError(_NEEDS_MASKS)
            size = 24 * len(shape.vertices) + 12 * len(shape.faces)
            faces = len(shape.faces)
            size += max(working_bytes(faces, sampling), screen.BYTES_PER_FACE * faces)
            full = meshes.add(position, shape, size, budget)
        else:
            raise ShapeError(
                f"shape {position} is of type {type(shape).__name__}; "
                "wrap it as Mask(array, affine) or Mesh(vertices, faces)"
            )
        if full:
            yield full
    yield from (batch for batch in (masks, meshes) if batch.positions)


def _slices(meshes: Meshes, device: Device, settings: Settings) -> Iterator[Batch]:
    if settings.mode == "voxel":
        raise SettingsError(_NEEDS_MASKS)
    for_sums = working_bytes(meshes.face_counts, sampling_for(settings))
    ends = np.maximum(for_sums, screen.BYTES_PER_FACE * meshes.face_counts).cumsum()
    start, used = 0, 0
    while start < len(meshes):
        stop = max(start + 1, int(np.searchsorted(ends, used + device.batch_bytes())))
        yield Batch(_integrate_packed, list(range(start, stop)), meshes[start:stop])
        start, used = stop, ends[stop - 1]
