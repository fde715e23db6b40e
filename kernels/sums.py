"""Geometric moments sampled along directions. `sums.cu` gives the formulas."""

from math import prod

import numpy as np
from numpy.typing import DTypeLike

from .cell_sums import cell_sums
from .device import BLOCK, Array, Device, Gpu, HostArray
from .measure import determinants
from .packed import Meshes, ceil_div
from .sampling import Sampling, directions
from .strips import Strips, strips_of

_TILE = 2 * BLOCK
_MOST_BLOCKS = 4096  # Per mesh: enough to fill any card, and a bound on the partial sums' memory.
_ENTRIES = 300_000  # Numbers in each of the twin's arrays: enough to hide NumPy's calls.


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
        points = (vertices - centre) / radius
        dets = determinants(*points.T[:, faces.T].swapaxes(0, 1))
        for strips in strips_of(vertices, faces):
            sums[shape] += sign * _sum_strips(points, dets[strips.faces], strips, sampling)
    return sums


def _sum_strips(
    points: HostArray, dets: HostArray, strips: Strips, sampling: Sampling
) -> HostArray:
    """The sums of strips of one length. Like the kernel's fans, K faces take K + 2 recurrences."""
    dtype: DTypeLike = np.float32 if sampling.float32 else np.float64
    t: HostArray = (directions(sampling.order).T * (2 if sampling.chebyshev else 1)).astype(dtype)
    corners = points[np.vstack([strips.vertices, strips.dropped])].astype(dtype)
    all_dets = dets.astype(dtype)[..., None]
    (length, strip_count), count = dets.shape, t.shape[1]
    step = min(strip_count, max(4, _ENTRIES // ((length + 2) * count)))
    buffers = _aligned((4, (length + 2) * step * count), dtype)
    total = np.zeros(sampling.shape)
    for start in range(0, strip_count, step):
        det, own = all_dets[:, start : start + step], corners[:, start : start + step]
        shape = length + 2, det.shape[1], count
        s, u, before, spare = buffers[:, : prod(shape)].reshape(4, *shape)
        np.matmul(own[: length + 2], t, out=s)
        u[:] = 0
        newton, dropped = u[2:], own[length + 2 :]
        newton[0] = det[-1]
        for i in reversed(range(length - 1)):
            terms = length - 1 - i
            gaps = own[i + 3 : length + 2] - dropped[i]
            np.matmul(gaps.reshape(-1, 3), t, out=spare[:terms].reshape(-1, count))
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
