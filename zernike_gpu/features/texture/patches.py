"""Where each region's three patches go."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine

from zernike_gpu.core.regions import pairs_among
from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.grid import Grid
from zernike_gpu.shapes.mask import Mask

from .coronal import DECIMALS, Coronal, Cover, cover_of
from .filters import SIDE

SLICES = 3
_MOST_OUTSIDE = 0.05  # Of a region. With more off the T1, its largest slices may be among them.
_ASTRAY = 8  # mm: half a patch.


class Placement(NamedTuple):
    corners: dict[str, HostArray]  # by region: each patch's slice, first row and first column
    notes: list[str]


def left_empty(region: str, cause: str) -> str:
    return f"the texture of {region} is empty: {cause}"


def place(
    t1: Coronal, regions: Mapping[str, Mask | None], by_hand: Mapping[str, HostArray]
) -> Placement:
    """`by_hand` holds one centre or three, in mm, for any of the regions."""
    corners, notes = {}, []
    present = {name: mask for name, mask in regions.items() if mask}
    if present.keys() - by_hand.keys():
        covers = {name: cover_of(t1.grid, mask) for name, mask in present.items()}
        if all(cover.outside == 1 for cover in covers.values()):
            raise FileError(
                f"{t1.path}: no region of the label map lies within it; give the T1 that was "
                "segmented, or register the two"
            )
        for name, outcome in _automatic(t1.grid, covers).items():
            if name in by_hand:
                continue
            if isinstance(outcome, str):
                notes.append(left_empty(name, outcome))
            else:
                corners[name] = outcome
    for name, points in by_hand.items():
        corners[name] = _given(t1, name, points)
        if name in present and _distances(present[name], points).max() > _ASTRAY:
            notes.append(
                f"a patch centre is over {_ASTRAY} mm from {name}; check that the table's "
                "coordinates are RAS, in mm"
            )
    return Placement(corners, notes)


def _automatic(grid: Grid, covers: Mapping[str, Cover]) -> dict[str, HostArray | str]:
    """Each region's corners, or why it has none."""
    areas = {
        name: np.bincount(cover.points[:, 0], cover.shares, grid.shape[0])
        for name, cover in covers.items()
        if cover.outside <= _MOST_OUTSIDE
    }
    pairs = {name: pair for pair in pairs_among(list(areas)).values() for name in pair}
    outcomes: dict[str, HostArray | str] = {}
    for name, cover in covers.items():
        if name not in areas:
            outcomes[name] = "part of it lies outside the T1"
            continue
        sides = np.array([areas[side] for side in pairs.get(name, [name])])
        total = (sides.sum(0) * sides.all(0)).round(DECIMALS)
        slices = np.sort(np.argsort(-total, kind="stable")[:SLICES])
        if np.count_nonzero(total[slices]) < SLICES:
            shared = " with its other side" if name in pairs else ""
            outcomes[name] = f"it lies on fewer than {SLICES} coronal slices{shared}"
            continue
        weights = (cover.points[:, 0] == slices[:, None]) * cover.shares
        corners = _corners(weights @ cover.points / weights.sum(1, keepdims=True))
        outcomes[name] = corners if _fit(grid, corners) else "a patch would cross the T1's edge"
    return outcomes


def _given(t1: Coronal, name: str, points: HostArray) -> HostArray:
    centres = apply_affine(np.linalg.inv(t1.grid.affine), points)
    if len(centres) == 1:
        centres = centres + np.outer(np.arange(SLICES) - SLICES // 2, [1, 0, 0])
    corners = _corners(centres[np.argsort(centres[:, 0], kind="stable")])
    if not _fit(t1.grid, corners):
        raise FileError(
            f"{t1.path}: the patches of {name} at {points.tolist()} do not fit within it; in the "
            "table of centres, give RAS coordinates in mm, not voxel indices"
        )
    return corners


def _corners(centres: HostArray) -> HostArray:
    """Of the patches whose middles are nearest to these points of the grid."""
    middle = (np.array([1, SIDE, SIDE]) - 1) / 2
    corners: HostArray = np.floor((centres - middle + 0.5).clip(-1, 1e6).round(DECIMALS))
    return corners.astype(int)


def _fit(grid: Grid, corners: HostArray) -> bool:
    return bool((corners >= 0).all() and (np.add(corners, [1, SIDE, SIDE]) <= grid.shape).all())


def _distances(mask: Mask, points: HostArray) -> HostArray:
    """From each point to the mask's nearest voxel, in mm."""
    voxels = apply_affine(mask.affine, np.argwhere(mask.array))
    nearest: HostArray = np.linalg.norm(voxels - points[:, None], axis=-1).min(1)
    return nearest
