"""Which meshes need the exact check, on the host, that they bound a solid."""

import numpy as np

from .device import BLOCK, Array, Device, Gpu, HostArray
from .packed import Meshes, starts

_MOST_FACES = 1 << 29  # The kernels number a mesh's sides in 32 bits.
_MOST_BODIES = 4096  # In a mesh. Each body reads every face, so beyond this the host is quicker.

BYTES_PER_FACE = 16
"""Of GPU memory, which is free again before the meshes are integrated."""
PROBES = 7
"""Rays per body. On the host, their median forgives folds, and bodies that merely touch."""


def suspects(device: Device, meshes: Meshes) -> HostArray:
    """The meshes that the device cannot show to be solids. The host would pass all the others.

    On a CPU that is all of them: there the exact check costs little beside the moments.
    """
    return _cuda(device, meshes) if isinstance(device, Gpu) else np.arange(len(meshes))


def _cuda(gpu: Gpu, meshes: Meshes) -> HostArray:
    meshes = meshes.without(np.flatnonzero(meshes.face_counts > _MOST_FACES).tolist())
    table, blocks = meshes.layout(4 * BLOCK)
    sides = gpu.xp.zeros(3 * len(meshes.faces), np.int32)
    parent = gpu.xp.empty(len(meshes.faces), np.int32)
    evidence = gpu.xp.zeros((len(meshes), 4), np.int64)
    args = gpu.put(table), len(meshes), meshes.vertices, meshes.faces, sides, parent, evidence
    gpu.launch("screen", "file_sides", (blocks,), *args)
    gpu.launch("screen", "join_faces", (blocks,), *args)
    area, bodies, unreadable, irregular = gpu.get(evidence).T  # The host waits here.

    closed = (area == 0) & (unreadable == 0)
    sound = closed & (bodies == 1)
    # The host may group an irregular mesh's faces into other bodies, so it judges those itself.
    several = closed & (irregular == 0) & (bodies > 1) & (bodies <= _MOST_BODIES)
    if several.any():
        sound[several] = _well_nested(gpu, meshes, parent, np.where(several, bodies, 0))
    return np.flatnonzero(~sound)


def _well_nested(gpu: Gpu, meshes: Meshes, parent: Array, bodies: HostArray) -> HostArray:
    """For each mesh with bodies: whether, beyond doubt, they lie apart or in their own cavities."""
    table, _ = meshes.layout(1)
    table[:, 0] = starts(bodies)
    blocks = int(table[-1, 0])
    volumes, placed = gpu.xp.empty(blocks), gpu.xp.zeros((blocks, 1 + PROBES), np.int32)
    args = gpu.put(table), len(meshes), meshes.vertices, meshes.faces, parent, volumes, placed
    gpu.launch("screen", "place_bodies", (blocks,), *args)
    volume, found = gpu.get(volumes), gpu.get(placed)  # The host waits here.
    doubtful, winding = found[:, 0], found[:, 1:]

    counts = bodies[bodies > 0]
    first = starts(counts)[:-1]
    with np.errstate(all="ignore"):
        most, least = np.maximum.reduceat(volume, first), np.minimum.reduceat(volume, first)
        one_is_largest = abs(most + least) > 1e-3 * (most - least)
        expected = expected_winding(volume, outward=np.sign(most + least).repeat(counts))
    in_place = (winding == expected[:, None]).all(1) & (doubtful == 0)
    nested: HostArray = np.logical_and.reduceat(in_place, first) & one_is_largest
    return nested


def expected_winding(volume: HostArray, outward: HostArray) -> HostArray:
    """Beside a body that adds volume there must be nothing, and around a cavity the solid.

    `outward` is the sign of the volume of the mesh's largest body.
    """
    return np.where(outward * volume > 0, 0, outward)
