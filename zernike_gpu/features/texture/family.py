"""Texture as a feature family: each scan's T1, its patches, and their columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zernike_gpu.core.columns import Column
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.family import Columns, Family, Rows, Values
from zernike_gpu.features.images import unoriented
from zernike_gpu.features.segmentation import Segmentation
from zernike_gpu.formats.files import VOLUME_SUFFIXES, suffix_of
from zernike_gpu.kernels.device import Device, HostArray
from zernike_gpu.layouts.images import find_t1, listed
from zernike_gpu.shapes.mask import Mask, cropped

from .api import LARGEST, RAW, TEXTURE_FEATURES, texture_features
from .centres import are_listed, centres_of
from .coronal import Coronal
from .csf import Csf, measure_csf
from .filters import SIDE
from .options import TextureOptions
from .patches import SLICES, Placement, left_empty, place


class TextureFiles(NamedTuple):
    t1: Path
    csf: Path | None = None  # a mask
    centres: Path | None = None  # a table that has rows for this scan


class Patches(NamedTuple):
    """What is read of one scan."""

    regions: dict[str, HostArray]  # (3, 16, 16), as the T1 has them
    csf: Csf | None
    notes: list[str]


class PatchSlice(NamedTuple):
    """A coronal slice, with rows from the top and columns from the subject's left."""

    image: HostArray
    affine: HostArray  # from (0, row, column) to RAS, in mm
    corners: dict[str, list[tuple[int, int]]]  # by region: its patches' first row and column


class Texture(Family[TextureFiles | None, Patches]):
    uses_device = True

    def __init__(self, options: TextureOptions) -> None:
        super().__init__(options)
        self._centres = Path(options.patch_centres) if options.patch_centres else None

    def settings(self) -> dict[str, Any]:
        return {"texture": {"patches": "by hand" if self._centres else "automatic"}}

    def locate(
        self, scans: Sequence[Scan], bids: Path | None
    ) -> list[TextureFiles | FileError | None]:
        """None for a scan that has no T1."""
        candidates = [find_t1(scan, bids) for scan in scans]
        sound = [s for s in scans if not s.problem and suffix_of(s.path.name, VOLUME_SUFFIXES)]
        if sound and not any(candidates):
            raise SettingsError(
                f"texture needs a T1, and none was found for {sound[0].path} or any other scan. "
                "Name each in a manifest's t1 column, or the raw BIDS data set with --bids"
            )
        by_hand = are_listed(self._centres, scans) if self._centres else [False] * len(scans)
        return [
            _files(scan, t1s, self._centres if has_centres else None)
            for scan, t1s, has_centres in zip(scans, candidates, by_hand)
        ]

    def read(self, scan: Scan, files: TextureFiles | None, segmentation: Segmentation) -> Patches:
        masks = segmentation.masks()
        if files is None:
            return Patches({}, None, ["texture is empty: no T1 was found"])
        if not segmentation.oriented:
            raise unoriented(scan.path)
        t1, (corners, notes), by_hand = _placed(scan, files, masks)
        if self._centres and corners.keys() - by_hand:
            notes.append("patches that the table of centres lacks were placed automatically")
        regions = {}
        for name, own in corners.items():
            patches = np.array([t1.slice(s)[r : r + SIDE, c : c + SIDE] for s, r, c in own])
            if float(abs(patches).max()) < LARGEST:
                regions[name] = patches
            else:
                notes.append(left_empty(name, "the T1 has NaN or infinity in a patch"))
        csf = measure_csf(t1, segmentation, files.csf)
        if isinstance(csf, str):
            return Patches(regions, None, [*notes, f"the raw texture features are empty: {csf}"])
        return Patches(regions, csf, notes)

    def measure(self, readings: Sequence[Patches], device: Device) -> list[Values]:
        patches = [own for reading in readings for own in reading.regions.values()]
        features = texture_features(np.reshape(patches, (-1, SIDE, SIDE)), device)
        means = iter(features.reshape(-1, SLICES, len(TEXTURE_FEATURES)).mean(1))
        measured = []
        for reading in readings:
            values = Values(notes=reading.notes)
            mean, sd = reading.csf or (np.nan, np.nan)
            for region in reading.regions:
                row = next(means)
                # Scaling the patches instead could round some of them to other grey levels.
                row[: len(RAW)] = (row[: len(RAW)] - [mean, 0, 0]) / sd
                values.numbers[region,] = row
            measured.append(values)
        return measured

    def columns(self, rows: Rows) -> Columns:
        for region in rows.regions:
            settings = self.settings() | rows.region_options.settings_of(region)
            for name, cells in zip(TEXTURE_FEATURES, rows.of((region,), len(TEXTURE_FEATURES))):
                method = name.partition("_")[0]
                column = Column.named(
                    "texture",
                    region,
                    f"texture_{name}",
                    block=f"{region}_texture_{method}",
                    settings=settings,
                )
                yield column, cells


def _files(scan: Scan, t1s: list[Path], centres: Path | None) -> TextureFiles | FileError | None:
    if len(t1s) > 1:
        return FileError(
            f"{scan.path}: it has {len(t1s)} T1s ({', '.join(t1.name for t1 in t1s)}); "
            "name one in a manifest's t1 column"
        )
    return TextureFiles(t1s[0], csf=listed(scan, "csf"), centres=centres) if t1s else None


def patch_slices(
    scan: Scan, files: TextureFiles, masks: dict[str, Mask | None]
) -> list[PatchSlice]:
    """The slices that hold a scan's patches, from back to front."""
    t1, placement, _ = _placed(scan, files, masks)
    corners: dict[int, dict[str, list[tuple[int, int]]]] = {}
    for name, own in placement.corners.items():
        for index, row, column in own.tolist():
            corners.setdefault(index, {}).setdefault(name, []).append((row, column))
    return [
        PatchSlice(t1.slice(index).copy(), cropped(t1.grid.affine, (index, 0, 0)), corners[index])
        for index in sorted(corners)
    ]


def _placed(
    scan: Scan, files: TextureFiles, masks: dict[str, Mask | None]
) -> tuple[Coronal, Placement, set[str]]:
    """The T1, its patches, and the regions whose patches were placed by hand."""
    by_hand = centres_of(files.centres, scan, masks) if files.centres else {}
    t1 = Coronal(files.t1)
    return t1, place(t1, masks, by_hand), set(by_hand)
