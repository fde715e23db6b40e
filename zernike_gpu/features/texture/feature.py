"""Texture as a feature of `extract`: each scan's T1, its patches, and their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zernike_gpu.errors import SettingsError
from zernike_gpu.features.family import Segmentation, Values
from zernike_gpu.formats.files import VOLUME_SUFFIXES, AnyPath, suffix_of
from zernike_gpu.formats.volumes import open_volume
from zernike_gpu.kernels.device import Device, HostArray
from zernike_gpu.layouts.companions import find_t1, listed
from zernike_gpu.pipeline.recipe import Scan
from zernike_gpu.shapes.mask import Mask, cropped

from .api import LARGEST, RAW, TEXTURE_FEATURES, texture_features
from .centres import centres_of, scans_listed
from .coronal import Coronal, require_orientation
from .csf import Csf, measure_csf
from .filters import SIDE
from .placing import SLICES, Placement, left_empty, place

_T1, _CSF, _CENTRES = "texture_t1", "texture_csf", "texture_centres"  # Keys of `Scan.images`.


class Patches(NamedTuple):
    """What is read of one scan."""

    regions: dict[str, HostArray | None]  # (3, 16, 16), as the T1 has them
    csf: Csf | None
    notes: list[str]


class PatchSlice(NamedTuple):
    """A coronal slice, with rows from the top and columns from the subject's left."""

    image: HostArray
    affine: HostArray  # from (0, row, column) to RAS, in mm
    corners: dict[str, list[tuple[int, int]]]  # by region: its patches' first row and column


@dataclass(frozen=True)
class Texture:
    centres: Path | None = None
    needs_parcels = False

    def described(self) -> dict[str, Any]:
        return {"texture": {"patches": "by hand" if self.centres else "automatic"}}

    def locate(self, scans: Sequence[Scan], bids: Path | None) -> None:
        sound = [s for s in scans if not s.problem and suffix_of(s.path.name, VOLUME_SUFFIXES)]
        candidates = [find_t1(scan, bids) for scan in sound]
        if sound and not any(candidates):
            raise SettingsError(
                f"texture needs a T1, and none was found for {sound[0].path} or any other scan. "
                "Name each in a manifest's t1 column, or the raw BIDS data set with --bids"
            )
        for scan, found in zip(sound, candidates):
            if len(found) > 1:
                scan.problem = (
                    f"{scan.path}: it has {len(found)} T1s ({', '.join(p.name for p in found)}); "
                    "name one in a manifest's t1 column"
                )
            elif found:
                _attach(scan, _T1, found[0])
                _attach(scan, _CSF, listed(scan, "csf"))
        for scan in scans_listed(self.centres, scans) if self.centres else ():
            _attach(scan, _CENTRES, self.centres)

    def read(self, scan: Scan, segmentation: Segmentation) -> Patches:
        regions: dict[str, HostArray | None] = dict.fromkeys(segmentation.regions)
        if _T1 not in (images := scan.images or {}):
            return Patches(regions, None, ["texture is empty: no T1 was found"])
        t1, (corners, notes), by_hand = _placed(scan, segmentation.regions)
        if self.centres and corners.keys() - by_hand:
            notes.append("patches that the table of centres lacks were placed automatically")
        for name, own in corners.items():
            patches = np.array([t1.slice(s)[r : r + SIDE, c : c + SIDE] for s, r, c in own])
            if float(abs(patches).max()) < LARGEST:
                regions[name] = patches
            else:
                notes.append(left_empty(name, "the T1 has NaN or infinity in a patch"))
        csf = measure_csf(t1, segmentation, images.get(_CSF))
        if isinstance(csf, str):
            return Patches(regions, None, [*notes, f"the raw texture features are empty: {csf}"])
        return Patches(regions, csf, notes)

    def measure(self, readings: Sequence[Patches], device: Device) -> list[Values]:
        cut = [own for read in readings for own in read.regions.values() if own is not None]
        features = texture_features(np.reshape(cut, (-1, SIDE, SIDE)), device)
        means = iter(features.reshape(-1, SLICES, len(TEXTURE_FEATURES)).mean(1))
        results = []
        for read in readings:
            cells: dict[str, float] = {}
            for name, own in read.regions.items():
                row = np.full(len(TEXTURE_FEATURES), np.nan) if own is None else next(means)
                # Scaling the patches instead could round some of them to other grey levels.
                mean, sd = read.csf or (np.nan, np.nan)
                row[: len(RAW)] = (row[: len(RAW)] - [mean, 0, 0]) / sd
                cells.update(zip(_columns(name), row.tolist()))
            results.append(Values(cells, read.notes))
        return results


def from_options(patch_centres: AnyPath | None = None) -> Texture:
    return Texture(None if patch_centres is None else Path(patch_centres).absolute())


def patch_slices(scan: Scan, regions: Mapping[str, Mask | None]) -> list[PatchSlice]:
    """The slices that hold a scan's patches, from back to front; none if it has no T1.

    `Texture.locate` must have seen the scan.
    """
    if _T1 not in (scan.images or ()):
        return []
    t1, placement, _ = _placed(scan, regions)
    corners: dict[int, dict[str, list[tuple[int, int]]]] = {}
    for name, own in placement.corners.items():
        for index, row, column in own.tolist():
            corners.setdefault(index, {}).setdefault(name, []).append((row, column))
    return [
        PatchSlice(t1.slice(index).copy(), cropped(t1.grid.affine, (index, 0, 0)), corners[index])
        for index in sorted(corners)
    ]


def _placed(scan: Scan, regions: Mapping[str, Mask | None]) -> tuple[Coronal, Placement, set[str]]:
    """The T1, its patches, and the regions whose patches were placed by hand."""
    images = scan.images or {}
    by_hand = centres_of(images[_CENTRES], scan, regions) if _CENTRES in images else {}
    t1 = Coronal(images[_T1])
    with open_volume(scan.path) as labels:
        require_orientation(labels)
    return t1, place(t1, regions, by_hand), set(by_hand)


def _attach(scan: Scan, purpose: str, path: Path | None) -> None:
    if path:
        scan.images = (scan.images or {}) | {purpose: path}


@lru_cache(256)
def _columns(region: str) -> tuple[str, ...]:
    return tuple(f"{region}_texture_{name}" for name in TEXTURE_FEATURES)
