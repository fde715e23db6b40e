"""From one scan's label map or mesh to its regions' shapes. Every family starts from these."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from math import isfinite, nan
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from zernike_gpu.core.regions import (
    ALL,
    LAYER,
    ROI,
    SIDES,
    Atlas,
    Region,
    RegionError,
    RegionSpecs,
    Request,
    definitions_of,
    parse_regions,
    resolve,
    split_side,
    unknown_region,
    with_side,
)
from zernike_gpu.core.scan import Part, Scan
from zernike_gpu.errors import FileError, SettingsError, ShapeError
from zernike_gpu.formats.files import VOLUME_SUFFIXES, AnyPath, suffix_of
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.formats.meshes import read_mesh
from zernike_gpu.formats.volumes import Volume
from zernike_gpu.shapes.dust import pieces_of_dust
from zernike_gpu.shapes.grid import Grid
from zernike_gpu.shapes.mask import Mask, voxel_volume
from zernike_gpu.shapes.mesh import Mesh
from zernike_gpu.shapes.parts import find_bodies
from zernike_gpu.shapes.repair import repair
from zernike_gpu.shapes.sides import split_sides

from .atlases import FREESURFER, atlas_in, freesurfer_atlas
from .choosing import HIPPOCAMPUS, choose_regions, labels_in

_ROI = Request(ROI)
_MAY_BE_SCATTERED = re.compile(
    r"(^|_)(roi|label_\d.*)$|intens|lesion|wmh|vessel|vascular|bleed|cyst|unknown", re.I
)
"""The regions that have no name, and those that are in many small pieces by nature."""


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

    def given_atlas(self) -> Atlas | None:
        """The names that `atlas` stands for."""
        if self.atlas_file:
            return atlas_in(self.atlas_file)
        return freesurfer_atlas() if self.atlas else None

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
    """A crop at a bit per voxel, since a scan may have thousands to pass between processes."""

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
    # Those that were read, if it has a file for each side or structure. The grid is the first's.
    parts: list["Segmentation"] = field(default_factory=list)

    @property
    def is_mesh(self) -> bool:
        return self.grid is None or any(part.is_mesh for part in self.parts)

    def file_with(self, region: str) -> "Segmentation":
        """The part that this `region` was read from; or itself, if it is one file."""
        for part in self.parts:
            if any(own.name == region for own in part.regions):
                return part
        return self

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
        if self.parts:
            raise RegionError(
                "it has a file for each side or structure, and this needs one label map of the "
                "whole brain, such as an aseg"
            )
        return labels_in(self.path, wanted, self.threshold)

    def _require_label_map(self) -> None:
        if self.is_mesh:
            raise RegionError("it is a mesh, and features of other images need a label map")


def read_segmentation(scan: Scan, options: RegionOptions) -> Segmentation:
    """The regions of a `scan` that the `options` ask for.

    A FileError names its file. A RegionError or a ShapeError leaves that to the caller.
    """
    if scan.problem:
        raise FileError(scan.problem)
    if not scan.parts:
        return _read_file(Part(scan.path, label_table=scan.label_table), options)
    parts = _read_sides(scan, options) if scan.parts[0].side else _read_structures(scan, options)
    return Segmentation(
        path=scan.path,
        regions=sorted((own for part in parts for own in part.regions), key=attrgetter("rank")),
        atlas=Atlas({}),
        grid=parts[0].grid,
        oriented=all(part.oriented for part in parts),
        parts=parts,
    )


def _read_sides(scan: Scan, options: RegionOptions) -> list[Segmentation]:
    """A region without a side is taken from both files, and one with a side from that side's."""
    parts = []
    for part in scan.parts:
        assert part.side
        places = [
            place
            for place, request in enumerate(options.regions)
            if with_side(request.name, part.side)
        ]
        if options.regions and not places:
            continue
        requests = [options.regions[place] for place in places]
        requests = [_ROI if str(own) == f"{part.side}_{ROI}" else own for own in requests]
        read = _read_part(scan, part, replace(options, regions=tuple(requests), split_sides=False))
        regions = []
        for region in read.regions:
            request, *within = region.rank
            rank = (places[request] if places else 0, *within, SIDES.index(part.side))
            if name := with_side(region.name, part.side):
                regions.append(region._replace(rank=rank, name=name))
        parts.append(replace(read, regions=regions))
    if not parts:
        raise FileError(f"{scan.path}: it is of the {scan.parts[0].side} side, and has no partner")
    return parts


def _read_structures(scan: Scan, options: RegionOptions) -> list[Segmentation]:
    """Each file is one of FreeSurfer's labels, and only those that are asked for are read."""
    files = {part.structure: part for part in scan.parts if part.structure}
    atlas = freesurfer_atlas()
    for request in options.regions:
        if not request.terms and request.name not in (ALL, ROI) and not atlas.find(request.name):
            raise unknown_region(request.name, atlas)
    regions = resolve(options.regions or [HIPPOCAMPUS], atlas, list(files))
    if not options.regions and not any(region.labels[0] in files for region in regions):
        regions = resolve([Request(ALL)], atlas, list(files))
    whole = replace(options, regions=(_ROI,), atlas=None, split_sides=False)
    parts = []
    for rank, name, labels in regions:
        if len(labels) > 1:
            raise RegionError(
                f"its structures are in separate files, so {name!r} cannot be made of several; "
                "ask for each by name, or give a label map that has them all"
            )
        if part := files.get(labels[0]):
            read = _read_part(scan, part, whole)
            parts.append(replace(read, regions=[read.regions[0]._replace(rank=rank, name=name)]))
    if not parts:
        raise RegionError(
            f"it has no file for {' or '.join(map(str, options.regions))}; its structures are "
            f"{atlas.describe(list(files))}"
        )
    return parts


def _read_part(scan: Scan, part: Part, options: RegionOptions) -> Segmentation:
    """The caller names the scan's first file in an error, so any other is named here."""
    try:
        return _read_file(part, options)
    except (RegionError, ShapeError) as error:
        if part.path == scan.path:
            raise
        raise type(error)(f"{part.path.name}: {error}") from None


def _read_file(file: Part, options: RegionOptions) -> Segmentation:
    if not suffix_of(file.path.name, VOLUME_SUFFIXES):
        return Segmentation(file.path, [_read_surface(file.path, options)], Atlas({}))
    volume, labels, atlas, regions = choose_regions(
        file, options.regions, options.given_atlas(), options.threshold
    )
    shapes: list[RegionShape] = []
    dust = {}
    for region in regions:
        mask = labels.crop(region.labels)
        if mask and (pieces := _pieces_of_dust(region.name, mask)):
            dust[region] = pieces
        shapes += _shapes(region, mask, labels, volume, options)
    if dust:
        _refuse_dust(dust, regions, options)
    return Segmentation(
        path=file.path,
        regions=shapes,
        atlas=atlas,
        grid=Grid(labels.shape, labels.affine),
        oriented=volume.oriented,
        threshold=options.threshold,
    )


def _read_surface(path: Path, options: RegionOptions) -> RegionShape:
    mesh = read_mesh(path)
    if options.split_sides or any(str(request) not in (ROI, ALL) for request in options.regions):
        raise RegionError("a mesh is one region, 'roi'; leave out --region and --split-sides")
    mesh = repair(mesh, options.close_holes)
    volumes, _ = find_bodies(mesh.vertices, mesh.faces)
    total = float(volumes.sum())
    bodies = float((volumes * total > 0).sum())
    return RegionShape(rank=(0, 0), name=ROI, solid=mesh, volume=abs(total), bodies=bodies)


def _pieces_of_dust(name: str, mask: Mask) -> int:
    return 0 if _MAY_BE_SCATTERED.search(name) else pieces_of_dust(mask)


def _refuse_dust(dust: dict[Region, int], regions: list[Region], options: RegionOptions) -> None:
    """A whole atlas has the odd label that is scattered, so `all` is refused only if most are."""
    named = [region for region in regions if not _MAY_BE_SCATTERED.search(region.name)]
    for region, pieces in dust.items():
        is_one_of_all = bool(options.regions) and options.regions[region.rank[0]].name == ALL
        if not is_one_of_all or 2 * len(dust) > len(named):
            raise ShapeError(
                f"region {region.name} is scattered dust in {pieces:,} pieces, not a structure, so "
                "this may be an intensity image or an interpolated label map; give the "
                "segmentation itself. If the label is meant to be scattered, ask for it by number, "
                f"as in --region {region.labels[0] % LAYER}"
            )


def _shapes(
    region: Region, mask: Mask | None, labels: LabelMap, volume: Volume, options: RegionOptions
) -> Iterator[RegionShape]:
    """The region, or its two sides."""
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
