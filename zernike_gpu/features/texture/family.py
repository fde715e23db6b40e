"""Texture as a feature family: each scan's T1, its patches, and their columns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zernike_gpu.core.columns import Column
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.family import Columns, Family, Key, Rows, Values
from zernike_gpu.features.images import read_image, unoriented
from zernike_gpu.features.outlines import misalignment, outlined, read_outlined, ventricles_in
from zernike_gpu.features.segmentation import Segmentation
from zernike_gpu.formats.files import VOLUME_SUFFIXES, suffix_of
from zernike_gpu.kernels.device import Device, HostArray
from zernike_gpu.layouts.images import find_t1, listed
from zernike_gpu.shapes.mask import Mask, cropped

from .api import LARGEST, RAW, SECONDS_PER_PATCH, TEXTURE_FEATURES, texture_features
from .centres import are_listed, centres_of
from .coronal import Coronal
from .csf import Csf, measure_csf
from .filters import SIDE
from .options import TextureOptions
from .patches import SLICES, left_empty, place

_MOST_BLUR = SIDE / 4  # mm. Any more would leave a patch nothing of its own.
_VOXEL_SIZE = ("t1_voxel_x_mm", "t1_voxel_y_mm", "t1_voxel_z_mm")
_OF_THE_SCAN: Key = ()


class TextureFiles(NamedTuple):
    t1: Path
    csf: Path | None = None  # a mask
    centres: Path | None = None  # a table that has rows for this scan
    visit: str | None = None  # the T1's, by which that table lists it
    checked: bool = True  # whether the T1 must prove to be in register


class Patches(NamedTuple):
    """What is read of one scan."""

    regions: dict[str, HostArray]  # (3, 16, 16), as the T1 has them
    csf: Csf | None
    notes: list[str]
    voxel_size: tuple[float, ...] | None = None  # of the T1, in mm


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
        self._blur = options.texture_blur
        if not 0 <= self._blur <= _MOST_BLUR:
            raise SettingsError(
                f"--texture-blur is {self._blur:g}; give a sigma from 0 to {_MOST_BLUR:g} mm"
            )

    def settings(self) -> dict[str, Any]:
        own: dict[str, Any] = {"patches": "by hand" if self._centres else "automatic"}
        if self._blur:  # Without it, the settings are those of tables of format 1.
            own["blur_mm"] = self._blur
        return {"texture": own}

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
        return [self._files(*own) for own in zip(scans, candidates, by_hand)]

    def _files(self, scan: Scan, t1s: list[Path], by_hand: bool) -> TextureFiles | FileError | None:
        if not t1s:
            return None
        if len(t1s) > 1:
            return FileError(
                f"{scan.path}: it has {len(t1s)} T1s ({', '.join(t1.name for t1 in t1s)}); "
                "name one in a manifest's t1 column"
            )
        return TextureFiles(
            t1=t1s[0],
            csf=listed(scan, "csf"),
            centres=self._centres if by_hand else None,
            visit=scan.visit,
            checked=self.options.check_t1,
        )

    def read(self, scan: Scan, files: TextureFiles | None, segmentation: Segmentation) -> Patches:
        masks = segmentation.masks()
        if files is None:
            return Patches({}, None, ["texture is empty: no T1 was found"])
        if not segmentation.oriented:
            raise unoriented(scan.path)
        voxels, affine = read_image(files.t1, oriented=True)
        t1 = Coronal(files.t1, voxels, affine, self._blur)
        by_hand = _centres(scan, files, masks)
        corners, notes = place(t1, masks, by_hand)
        outlines, ventricles = [], None
        for file in segmentation.parts or [segmentation]:
            labels = read_outlined(file)
            outlines += outlined(labels, file.atlas)
            ventricles = ventricles or labels.crop(ventricles_in(file.atlas))
        if files.checked and (fault := misalignment(voxels, affine, outlines)):
            raise FileError(
                f"{files.t1}: it is out of register with the labels: {fault}; give the T1 that "
                "was segmented, or register the two. If the labels follow no edge in the T1, "
                "pass --no-check-t1"
            )
        if self._centres and corners.keys() - by_hand.keys():
            notes.append("patches that the table of centres lacks were placed automatically")
        regions = {}
        for name, own in corners.items():
            patches = np.array([t1.slice(s)[r : r + SIDE, c : c + SIDE] for s, r, c in own])
            if float(abs(patches).max()) < LARGEST:
                regions[name] = patches
            else:
                notes.append(left_empty(name, "the T1 has NaN or infinity in a patch"))
        csf = measure_csf(t1, ventricles, files.csf)
        if isinstance(csf, str):
            notes.append(f"the raw texture features are empty: {csf}")
            return Patches(regions, None, notes, t1.stored.voxel_size)
        return Patches(regions, csf, notes, t1.stored.voxel_size)

    def cpu_seconds(self, reading: Patches) -> float:
        return len(reading.regions) * SLICES * SECONDS_PER_PATCH

    def measure(self, readings: Sequence[Patches], device: Device) -> list[Values]:
        patches = [own for reading in readings for own in reading.regions.values()]
        features = texture_features(np.reshape(patches, (-1, SIDE, SIDE)), device)
        means = iter(features.reshape(-1, SLICES, len(TEXTURE_FEATURES)).mean(1))
        measured = []
        for reading in readings:
            values = Values(notes=reading.notes)
            if reading.voxel_size:
                values.numbers[_OF_THE_SCAN] = list(reading.voxel_size)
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
        for quantity, cells in zip(_VOXEL_SIZE, rows.of(_OF_THE_SCAN, len(_VOXEL_SIZE))):
            yield Column.named("texture", None, quantity, role="confound", settings={}), cells


def patch_slices(
    scan: Scan, files: TextureFiles, masks: dict[str, Mask | None]
) -> list[PatchSlice]:
    """The slices that hold a scan's patches, from back to front."""
    t1 = Coronal(files.t1, *read_image(files.t1, oriented=True))
    placement = place(t1, masks, _centres(scan, files, masks))
    corners: dict[int, dict[str, list[tuple[int, int]]]] = {}
    for name, own in placement.corners.items():
        for index, row, column in own.tolist():
            corners.setdefault(index, {}).setdefault(name, []).append((row, column))
    return [
        PatchSlice(t1.slice(index).copy(), cropped(t1.grid.affine, (index, 0, 0)), corners[index])
        for index in sorted(corners)
    ]


def _centres(
    scan: Scan, files: TextureFiles, masks: dict[str, Mask | None]
) -> dict[str, HostArray]:
    """Those that were placed by hand, by region."""
    if not files.centres:
        return {}
    return centres_of(files.centres, replace(scan, visit=files.visit, session=None), masks)
