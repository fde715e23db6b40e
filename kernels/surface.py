"""From masks to their marching-cubes surfaces."""

from dataclasses import replace

import numpy as np

from .cell_table import MOST_TRIANGLES, cell_counts, cell_triangles, closest_ras
from .device import BLOCK, Device, Gpu, HostArray
from .packed import Cells, Grids, Meshes, ceil_div, starts

_CELLS_PER_THREAD = 8


def surfaces(device: Device, grids: Grids) -> Meshes:
    """The surface at 0.5 of each zero-padded mask, in mm from its first voxel.

    Triangles share no vertices. They are wound inward where the affine mirrors.
    """
    axis, sign = closest_ras(grids.linear)
    if isinstance(device, Gpu):
        return _cuda(device, grids, axis, sign)
    return _numpy(grids, axis, sign)


def _cells(mask: HostArray, linear: HostArray, axis: HostArray, sign: HostArray) -> Cells:
    stored = np.argsort(axis)
    ras = mask[:: sign[0], :: sign[1], :: sign[2]].transpose(stored)
    codes = np.zeros(np.add(ras.shape, 2), np.uint8)
    codes[1:-1, 1:-1, 1:-1] = ras
    codes = codes[:-1] + codes[1:] * 2
    codes = codes[:, :-1] + codes[:, 1:] * 4
    codes = codes[:, :, :-1] + codes[:, :, 1:] * 16
    crossed = np.flatnonzero((codes != 0) & (codes != 255))
    first_voxel = np.where(sign[stored] > 0, 0, np.subtract(ras.shape, 1))
    centres = np.transpose(np.unravel_index(crossed, codes.shape)) - 0.5 - first_voxel
    return Cells(codes.ravel()[crossed], centres, (linear * sign)[:, stored])


def _triangles(cells: Cells) -> HostArray:
    """(3 × triangles, 3)"""
    counts = cell_counts()[cells.codes]
    first_row = MOST_TRIANGLES * cells.codes.astype(int) - starts(counts)[:-1]
    rows = first_row.repeat(counts) + np.arange(counts.sum())
    vertices = cell_triangles().reshape(-1, 9).take(rows, axis=0).reshape(-1, 3)
    vertices += cells.centres.repeat(3 * counts, axis=0)
    world: HostArray = vertices @ cells.linear.T
    return world


def _numpy(grids: Grids, axis: HostArray, sign: HostArray) -> Meshes:
    cells = tuple(map(_cells, grids.arrays(), grids.linear, axis, sign))
    vertices = [_triangles(each) for each in cells]
    counts = np.array([len(each) for each in vertices])
    faces = np.concatenate([np.arange(count, dtype=np.int32) for count in counts]).reshape(-1, 3)
    meshes = Meshes.from_counts(np.concatenate(vertices), faces, counts, counts // 3)
    return replace(meshes, cells=cells)


def _cuda(gpu: Gpu, grids: Grids, axis: HostArray, sign: HostArray) -> Meshes:
    table, blocks = grids.layout(ceil_div((grids.sizes + 1).prod(1), BLOCK * _CELLS_PER_THREAD))
    poses = np.concatenate([grids.linear.reshape(-1, 9), axis, sign], axis=1)
    grid = (blocks,)
    args = (
        gpu.put(table),
        gpu.put(poses),
        len(grids),
        _CELLS_PER_THREAD,
        grids.voxels,
        gpu.constant(cell_counts),
    )
    block_counts = gpu.xp.empty(grid, np.int32)
    gpu.launch("surface", "count_triangles", grid, *args, block_counts)

    block_starts = starts(gpu.get(block_counts))  # The host waits here.
    total = int(block_starts[-1])
    vertices, faces = gpu.xp.empty((3 * total, 3)), gpu.xp.empty((total, 3), np.int32)
    lookup = gpu.put(block_starts), gpu.constant(cell_triangles), MOST_TRIANGLES
    gpu.launch("surface", "write_triangles", grid, *args, *lookup, vertices, faces)
    counts = block_starts[table[1:, 0]] - block_starts[table[:-1, 0]]
    return Meshes.from_counts(vertices, faces, 3 * counts, counts)
