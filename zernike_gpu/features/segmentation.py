"""From one scan's label map or mesh to its regions' shapes. Every family starts from these."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import isfinite, nan
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from zernike_gpu.core.regions import (
    ALL,
    ROI,
    Atlas,
    Region,
    RegionError,
    RegionSpecs,
    Request,
    definitions_of,
    parse_regions,
    resolve,
    split_side,
)
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError, ShapeError
from zernike_gpu.formats import freesurfer
from zernike_gpu.formats.files import VOLUME_SUFFIXES, AnyPath, suffix_of
from zernike_gpu.formats.labels import LabelMap, read_labels, segment_names
from zernike_gpu.formats.meshes import read_mesh
from zernike_gpu.formats.volumes import Volume, open_volume
from zernike_gpu.shapes.grid import Grid
from zernike_gpu.shapes.mask import Mask, voxel_volume
from zernike_gpu.shapes.mesh import Mesh
from zernike_gpu.shapes.parts import find_bodies
from zernike_gpu.shapes.repair import repair
from zernike_gpu.shapes.sides import split_sides

from .atlases import FREESURFER, atlas_in, freesurfer_atlas

MOST_REGIONS = 2_000
_HIPPOCAMPUS, _ROI = Request("hippocampus"), Request(ROI)
_WHOLE_BRAIN = 100  # FreeSurfer's structures are numbered below this, with gaps; its parts above.


@dataclass(frozen=True)
class RegionOptions:
    """Which regions to take from a file, and how."""

    regions: tuple[Request, ...] = ()
    atlas: str | None = None  # FREESURFER, or the path of a table of names
    threshold: float | None = None
    split_sides: bool = False
    close_holes: bool = False

    @classmethod
    def of(
        cls,
        *,
        regions: RegionSpecs = None,
        atlas: AnyPath | None = None,
        threshold: float | None = None,
        split_sides: bool = False,
        close_holes: bool = False,
    ) -> Self:
        """From options as users give them."""
        if threshold is not None and not isfinite(threshold := float(threshold)):
            raise SettingsError(f"threshold is {threshold}; use a number such as 0.5")
        return cls(
            regions=parse_regions(regions),
            atlas=None if atlas is None else _checked_atlas(atlas),
            threshold=threshold,
            split_sides=bool(split_sides),
            close_holes=bool(close_holes),
        )

    @property
    def atlas_file(self) -> Path | None:
        return Path(self.atlas) if self.atlas and self.atlas != FREESURFER else None

    def plain(self) -> dict[str, Any]:
        """As JSON can hold them, and as `of` takes them."""
        return vars(self) | {"regions": [str(request) for request in self.regions]}

    def settings_of(self, region: str) -> dict[str, Any]:
        """Those that bear on one region's columns."""
        return {
            "threshold": self.threshold,
            "split_sides": self.split_sides,
            "close_holes": self.close_holes,
            "regions": definitions_of(region, map(str, self.regions)),
        }


def _checked_atlas(atlas: AnyPath) -> str:
    if str(atlas).lower() == FREESURFER:
        return FREESURFER
    if not os.path.isfile(atlas):  # noqa: PTH113 (Path.is_file raises on some wrong names.)
        raise SettingsError(
            f"atlas {str(atlas)!r} is not a file; use {FREESURFER!r}, or a table of names"
        )
    return str(Path(atlas).absolute())


class PackedMask(NamedTuple):
    """A crop at a bit per voxel, since a scan may have thousands and they pass between processes."""

    bits: bytes
    size: tuple[int, ...]
    affine: bytes

    @classmethod
    def of(cls, mask: Mask) -> "PackedMask":
        return cls(np.packbits(mask.array.T).tobytes(), mask.array.shape, mask.affine.tobytes())

    def unpack(self) -> Mask:
        nx, ny, nz = self.size
        voxels = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=nx * ny * nz).view(bool)
        return Mask(voxels.reshape(nz, ny, nx).T, np.frombuffer(self.affine).reshape(4, 4))


class RegionShape(NamedTuple):
    """A region of one scan. Where the region is missing, all but its rank and name are too."""

    rank: tuple[int, ...]  # its place among the table's regions
    name: str
    solid: PackedMask | Mesh | None = None
    volume: float = nan  # mm³
    touches_edge: float = nan  # 1 or 0, for a mask
    bodies: float = nan  # of a mesh; a mask's pieces are counted on the device

    def unpack(self) -> Mask | Mesh | None:
        return self.solid.unpack() if isinstance(self.solid, PackedMask) else self.solid


@dataclass(frozen=True)
class Segmentation:
    """One scan's label map or mesh, once its regions have been read."""

    path: Path
    regions: list[RegionShape]
    atlas: Atlas  # with no names if the labels' meaning is not known
    grid: Grid | None = None  # of a label map
    oriented: bool = False  # whether its header says which side is left
    threshold: float | None = None

    @property
    def is_mesh(self) -> bool:
        return self.grid is None

    def shapes(self) -> dict[str, Mask | Mesh]:
        """The regions that it has. Masks are tight crops."""
        return {region.name: shape for region in self.regions if (shape := region.unpack())}

    def masks(self) -> dict[str, Mask | None]:
        """Every region of a label map, with None for one that is missing."""
        self._require_label_map()
        return {
            region.name: region.solid.unpack() if isinstance(region.solid, PackedMask) else None
            for region in self.regions
        }

    def labels(self, wanted: Collection[int] | None = None) -> LabelMap:
        """These labels, or all, from the file."""
        self._require_label_map()
        return _read_labels(self.path, wanted, self.threshold)

    def _require_label_map(self) -> None:
        if self.is_mesh:
            raise RegionError("it is a mesh, and features of other images need a label map")


def read_segmentation(scan: Scan, options: RegionOptions) -> Segmentation:
    """A FileError names its file. A RegionError or a ShapeError leaves that to the caller."""
    if scan.problem:
        raise FileError(scan.problem)
    if not suffix_of(scan.path.name, VOLUME_SUFFIXES):
        return Segmentation(scan.path, [_read_surface(scan, options)], Atlas({}))
    volume, labels, atlas, regions = _choose(scan, options)
    return Segmentation(
        path=scan.path,
        regions=[shape for region in regions for shape in _shapes(region, labels, volume, options)],
        atlas=atlas,
        grid=Grid(labels.shape, labels.affine),
        oriented=volume.oriented,
        threshold=options.threshold,
    )


def _read_surface(scan: Scan, options: RegionOptions) -> RegionShape:
    mesh = read_mesh(scan.path)
    if options.split_sides or any(str(request) not in (ROI, ALL) for request in options.regions):
        raise RegionError("a mesh is one region, 'roi'; leave out --region and --split-sides")
    mesh = repair(mesh, options.close_holes)
    volumes, _ = find_bodies(mesh.vertices, mesh.faces)
    total = float(volumes.sum())
    bodies = float((volumes * total > 0).sum())
    return RegionShape(rank=(0, 0), name=ROI, solid=mesh, volume=abs(total), bodies=bodies)


def _atlas_for(scan: Scan, options: RegionOptions, volume: Volume) -> tuple[Atlas, bool]:
    """The labels' names, and whether they are only inferred from the file's name."""
    if options.threshold is not None:
        return Atlas({}), False
    if options.atlas:
        return (atlas_in(options.atlas_file) if options.atlas_file else freesurfer_atlas()), False
    if names := segment_names(volume):
        return Atlas(names), False
    atlas = atlas_in(scan.label_table) if scan.label_table else Atlas({})
    # In BIDS, an aseg may inherit a table that was meant for tissue classes.
    if freesurfer.numbers_like_freesurfer(scan.path) and not atlas.find("hippocampus"):
        return freesurfer_atlas(), True
    return atlas, False


def _choose(scan: Scan, options: RegionOptions) -> tuple[Volume, LabelMap, Atlas, list[Region]]:
    """Read as few labels as will do, and all of them only where that leaves a doubt."""
    with open_volume(scan.path) as volume:
        atlas, inferred = _atlas_for(scan, options, volume)
        requests = options.regions or [_HIPPOCAMPUS if atlas.find("hippocampus") else _ROI]
        wanted = None
        if not any(str(request) in (ALL, ROI) for request in requests):
            regions = resolve(requests, atlas, (), volume.layers > 1)
            wanted = {label for region in regions for label in region.labels}
        labels = read_labels(volume, wanted, options.threshold)
    if wanted is not None:
        foreign = inferred and any(n < _WHOLE_BRAIN and n not in atlas.names for n in labels.seen)
        if not foreign and (options.regions or len(labels.labels)):
            return volume, labels, atlas, regions
        labels = _read_labels(scan.path, None, options.threshold)

    if inferred and set(labels.seen) >= set(range(1, 18)):
        atlas = Atlas({})  # FreeSurfer's numbers have gaps, so these are not, whatever the name.
    if not options.regions and wanted is not None:
        # A mask or a map of subfields has not lost its hippocampi: it never had any.
        partial_map = len(labels.seen) == 1 or min(labels.seen, default=0) > _WHOLE_BRAIN
        if not atlas.names or (partial_map and wanted.isdisjoint(labels.seen)):
            requests = [_ROI]
    regions = resolve(requests, atlas, labels.seen, volume.layers > 1)
    if len(regions) > MOST_REGIONS:
        raise RegionError(
            f"it has {len(regions):,} labels, over the limit of {MOST_REGIONS:,}; "
            "if it is a label map, choose some with --region"
        )
    return volume, labels, atlas, regions


def _read_labels(path: Path, wanted: Collection[int] | None, threshold: float | None) -> LabelMap:
    with open_volume(path) as volume:
        return read_labels(volume, wanted, threshold)


def _shapes(
    region: Region, labels: LabelMap, volume: Volume, options: RegionOptions
) -> Iterator[RegionShape]:
    """The region, or its two sides."""
    mask = labels.crop(region.labels)
    if not options.split_sides or split_side(region.name)[0]:
        yield _shape(region.rank, region.name, mask, labels)
        return
    if not volume.oriented:
        raise ShapeError("its header does not say which side is left; give it a qform or sform")
    try:
        halves = split_sides(mask) if mask else (None, None)
    except ShapeError as error:
        raise ShapeError(f"region {region.name}: {error}") from None
    for place, (side, half) in enumerate(zip(("left", "right"), halves)):
        yield _shape((*region.rank, place), f"{side}_{region.name}", half, labels)


def _shape(rank: tuple[int, ...], name: str, mask: Mask | None, labels: LabelMap) -> RegionShape:
    if mask is None:
        return RegionShape(rank, name)
    return RegionShape(
        rank=rank,
        name=name,
        solid=PackedMask.of(mask),
        volume=int(np.count_nonzero(mask.array)) * voxel_volume(labels.affine),
        touches_edge=labels.touches_edge(mask),
    )
