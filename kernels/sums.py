"""Geometric moments sampled along directions. `sums.cu` gives the formulas."""

from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from .cell_sums import cell_sums
from .device import BLOCK, Array, Device, Gpu, HostArray
from .measure import determinants
from .packed import Meshes, ceil_div
from .sampling import Sampling, directions
from .topology import merge_vertices

_TILE = 2 * BLOCK
_LONGEST_FAN = 6
_MOST_BLOCKS = 4096  # Per mesh: enough to fill any card, and a bound on the partial sums' memory.
_CACHED_ENTRIES = 40_000  # Numbers in each of the twin's arrays, to stay in a core's cache.


def direction_sums(device: Device, meshes: Meshes, frames: HostArray, sampling: Sampling) -> Array:
    """(shapes, degrees, directions) for solids moved into the unit ball.

    `frames` is (shapes, 5): the ball's centre and radius, and the sign of the mesh's volume.
    """
    if isinstance(device, Gpu):
        return _cuda(device, meshes, frames, sampling)
    return _numpy(meshes, frames, sampling)


def working_bytes(face_counts: Array, sampling: Sampling) -> Array:
    """At most the GPU memory that the sums of meshes with so many faces take."""
    degrees, count = sampling.shape
    return 8 * degrees * count * (face_counts // _TILE + 3)


def _numpy(meshes: Meshes, frames: HostArray, sampling: Sampling) -> HostArray:
    sums = np.zeros((len(meshes), *sampling.shape))
    for shape in np.flatnonzero(meshes.face_counts).tolist():
        centre, (radius, sign) = frames[shape, :3], frames[shape, 3:]
        if meshes.cells and not sampling.chebyshev:
            shortcut = cell_sums(meshes.cells[shape], centre, radius, sampling.order)
            if shortcut is not None:
                sums[shape] = shortcut
                continue
        vertices, faces = meshes.arrays(shape)
        for fans in _fans(vertices, faces):
            sums[shape] += sign * _sum_fans((vertices[fans] - centre) / radius, sampling)
    return sums


def _fans(vertices: HostArray, faces: HostArray) -> Iterator[HostArray]:
    """Group faces into fans: for each length K, (K + 2, fans) vertex numbers, apex first."""
    original, faces = merge_vertices(vertices, faces)
    rows = np.arange(len(faces))
    # Each face's apex is its corner with the most faces. Ties are broken as if at random.
    rank = (np.bincount(faces.ravel()) << 32)[faces] + faces * 2654435761 % (1 << 32)
    turn = rank.argmax(1)
    apex, b, c = (faces[rows, (turn + k) % 3] for k in range(3))
    edges, first_face = np.unique(apex * len(original) + b, return_index=True)
    wanted = apex * len(original) + c
    found = np.searchsorted(edges, wanted) % len(edges)
    following = np.where(edges[found] == wanted, first_face[found], -1)

    free = np.append(np.ones(len(faces), bool), False)  # Face -1 is never free.
    by_length: list[list[HostArray]] = [[] for _ in range(_LONGEST_FAN)]
    for last_round in (False, False, True):
        heads = np.flatnonzero(free)
        if not last_round:  # Start where chains start, and anywhere on a ring.
            chains = np.setdiff1d(heads, following[heads], assume_unique=True)
            rings = heads[~np.isin(apex[heads], apex[chains])]
            heads = np.append(chains, rings[np.unique(apex[rings], return_index=True)[1]])
        free[heads] = False
        fans, tips = np.stack([apex[heads], b[heads], c[heads]]), heads
        for finished in by_length:
            onward, claims = np.unique(following[tips], return_index=True)
            grows = free[onward] & (finished is not by_length[-1])
            finished.append(np.delete(fans, claims[grows], axis=1))
            tips = onward[grows]
            if not len(tips):
                break
            free[tips] = False
            fans = np.vstack([fans[:, claims[grows]], c[tips]])
    for finished in by_length:
        if any(fans.size for fans in finished):
            yield original[np.hstack(finished)]


def _sum_fans(points: HostArray, sampling: Sampling) -> HostArray:
    """The sums of fans of one length, given as (K + 2, fans, 3)."""
    dtype: DTypeLike = np.float32 if sampling.float32 else np.float64
    t: HostArray = (directions(sampling.order).T * (2 if sampling.chebyshev else 1)).astype(dtype)
    xyz = points.transpose(2, 0, 1)
    all_dets = determinants(xyz[:, :1], xyz[:, 1:-1], xyz[:, 2:]).astype(dtype)[..., None]
    length, count = len(all_dets), t.shape[1]
    step = min(points.shape[1], max(4, _CACHED_ENTRIES // (len(points) * count)))
    buffers = _aligned((4, len(points) * step * count), dtype)
    total = np.zeros(sampling.shape)
    for start in range(0, points.shape[1], step):
        det = all_dets[:, start : start + step]
        shape = len(points), det.shape[1], count
        s, u, before, spare = buffers[:, : prod(shape)].reshape(4, *shape)
        np.matmul(points[:, start : start + step].astype(dtype), t, out=s)
        u[:] = 0
        newton = u[2:]
        newton[0] = det[-1]
        for i in reversed(range(length - 1)):
            terms = length - 1 - i
            np.subtract(s[i + 3 :], s[i + 1], out=spare[:terms])
            spare[:terms] *= newton[:terms]
            newton[1 : terms + 1] += spare[:terms]
            newton[0] += det[i]

        # Row j + 2 holds newton[j], and joins the recurrences at degree j.
        if sampling.chebyshev:
            before[:] = 0
        rows, ones = list(u), np.ones(det.shape[1], dtype)
        for n in range(sampling.order + 1):
            live = slice(n + 2 if n else 0)
            if sampling.chebyshev:
                np.multiply(s[live], u[live], out=spare[live])
                spare[live] -= before[live]
                before[live], u[live] = u[live], spare[live]
            else:
                u[live] *= s[live]
            for j in range(min(n + 1, length), -1, -1):
                rows[j] += rows[j + 1]
            total[n] += ones @ rows[0]
    return total


def _aligned(shape: tuple[int, int], dtype: DTypeLike) -> HostArray:
    """An empty array that starts on a cache line, which NumPy's do not. It is a third faster."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _faces_per_block(face_counts: Array, sampling: Sampling) -> Array:
    """This depends on the mesh alone, so its batch cannot change a bit of its result."""
    most = _MOST_BLOCKS // ceil_div(sampling.shape[1], BLOCK)
    return _TILE * (face_counts // (_TILE * most) + 1)


def _cuda(gpu: Gpu, meshes: Meshes, frames: HostArray, sampling: Sampling) -> Array:
    degrees, count = sampling.shape
    table, blocks = meshes.layout(_faces_per_block(meshes.face_counts, sampling))
    layout = gpu.put(table)
    partial = gpu.xp.empty((blocks, degrees, count))
    real = "float" if sampling.float32 else "double"
    kernel = f"sum_faces<{real},{sampling.order},{str(sampling.chebyshev).lower()}>"
    t = gpu.constant(directions, sampling.order)
    args = layout, len(meshes), meshes.vertices, meshes.faces, gpu.put(frames), t, count, partial
    gpu.launch("sums", kernel, (blocks, ceil_div(count, BLOCK)), *args)
    sums = gpu.xp.empty((len(meshes), degrees, count))
    grid = len(meshes), ceil_div(degrees * count, BLOCK)
    gpu.launch("sums", "add_partials", grid, layout, partial, degrees * count, sums)
    return sums
