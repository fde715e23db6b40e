"""From one scan's files to its regions' shapes. This runs in reader processes, without a GPU."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zernike_gpu.core.regions import (
    ALL,
    ROI,
    Atlas,
    Region,
    RegionError,
    Request,
    resolve,
    split_side,
)
from zernike_gpu.errors import FileError, ShapeError, ZernikeError
from zernike_gpu.features.family import Segmentation
from zernike_gpu.formats import freesurfer
from zernike_gpu.formats.files import VOLUME_SUFFIXES, reading, suffix_of
from zernike_gpu.formats.label_tables import read_label_table
from zernike_gpu.formats.labels import LabelMap, read_labels, segment_names
from zernike_gpu.formats.meshes import read_mesh
from zernike_gpu.formats.volumes import Volume, open_volume
from zernike_gpu.shapes.mask import Mask, voxel_volume
from zernike_gpu.shapes.mending import repair
from zernike_gpu.shapes.mesh import Mesh
from zernike_gpu.shapes.parts import find_bodies
from zernike_gpu.shapes.sides import split_sides

from .recipe import Recipe, Scan

MOST_REGIONS = 2_000
_HIPPOCAMPUS, _ROI = Request("hippocampus"), Request(ROI)
_WHOLE_BRAIN = 100  # FreeSurfer's structures are numbered below this, with gaps; its parts above.


class PackedMask(NamedTuple):
    """A crop at a bit per voxel, for its journey between processes."""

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


class Shape(NamedTuple):
    """A region of one scan. Where the region is missing, all but its rank and name are too."""

    rank: tuple[int, ...]
    name: str
    solid: PackedMask | Mesh | None = None
    volume: float = np.nan  # mm³
    touches_edge: float = np.nan
    pieces: float = np.nan  # of a mesh; a mask's are counted on the device


@dataclass(slots=True)
class Reading:
    shapes: list[Shape]
    icv: float | None
    images: list[Any]  # what each image feature has read


@dataclass(slots=True)
class Failure:
    cause: str
    wrong_call: bool = False  # whether the options are at fault, rather than the file


def read_scan(scan: Scan, recipe: Recipe) -> Reading | Failure:
    try:
        if scan.problem:
            raise FileError(scan.problem)
        if suffix_of(scan.path.name, VOLUME_SUFFIXES):
            shapes, images = _read_label_map(scan, recipe)
        else:
            shapes, images = list(_read_surface(scan, recipe)), []
        icv = freesurfer.read_icv(scan.stats) if scan.stats and scan.stats.exists() else None
        return Reading(shapes, icv, images)
    except FileError as error:
        return Failure(str(error))
    except (ZernikeError, OSError, MemoryError) as error:
        cause = str(error) or "there is not enough memory; use fewer jobs"
        return Failure(f"{scan.path}: {cause}", isinstance(error, RegionError))


def _read_surface(scan: Scan, recipe: Recipe) -> Iterator[Shape]:
    mesh = read_mesh(scan.path)
    if recipe.moments.mode == "voxel" or recipe.imaging:
        raise RegionError("it is a mesh; voxel mode, PET and texture need a label map")
    if recipe.split_sides or any(str(request) not in (ROI, ALL) for request in recipe.regions):
        raise RegionError("a mesh is one region, 'roi'; leave out --region and --split-sides")
    with reading(scan.path, "a mesh"):
        mesh = repair(mesh, recipe.close_holes)
        volumes, _ = find_bodies(mesh.vertices, mesh.faces)
    total = volumes.sum()
    yield Shape((0, 0), ROI, mesh, abs(total), pieces=float((volumes * total > 0).sum()))


@lru_cache(64)
def _atlas_in(path: Path, _version: tuple[int, int]) -> Atlas:
    return Atlas(read_label_table(path))


@cache
def freesurfer_atlas() -> Atlas:
    return Atlas(freesurfer.label_names())


def atlas_in(path: Path) -> Atlas:
    with reading(path, "a table of label names"):
        status = path.stat()
    return _atlas_in(path, (status.st_size, status.st_ctime_ns))


def _atlas_for(scan: Scan, recipe: Recipe, volume: Volume) -> tuple[Atlas, bool]:
    """The labels' names, and whether they are only inferred from the file's name."""
    if recipe.threshold is not None:
        return Atlas({}), False
    if recipe.atlas:
        return (atlas_in(recipe.atlas_file) if recipe.atlas_file else freesurfer_atlas()), False
    if names := segment_names(volume):
        return Atlas(names), False
    atlas = atlas_in(scan.names) if scan.names else Atlas({})
    # In BIDS, an aseg may inherit a table that was meant for tissue classes.
    if freesurfer.numbers_like_freesurfer(scan.path) and not atlas.find("hippocampus"):
        return freesurfer_atlas(), True
    return atlas, False


def _choose(scan: Scan, recipe: Recipe) -> tuple[Volume, LabelMap, Atlas, list[Region]]:
    """Read as few labels as will do, and all of them only where that leaves a doubt."""
    with open_volume(scan.path) as volume:
        atlas, inferred = _atlas_for(scan, recipe, volume)
        requests = recipe.regions or [_HIPPOCAMPUS if atlas.find("hippocampus") else _ROI]
        wanted = None
        if not any(str(request) in (ALL, ROI) for request in requests):
            regions = resolve(requests, atlas, (), volume.layers > 1)
            wanted = {label for region in regions for label in region.labels}
        labels = read_labels(volume, wanted, recipe.threshold)
    if wanted is not None:
        foreign = inferred and any(n < _WHOLE_BRAIN and n not in atlas.names for n in labels.seen)
        if not foreign and (recipe.regions or len(labels.labels)):
            return volume, labels, atlas, regions
        labels = some_labels(scan, recipe, None)

    if inferred and set(labels.seen) >= set(range(1, 18)):
        atlas = Atlas({})  # FreeSurfer's numbers have gaps, so these are not, whatever the name.
    if not recipe.regions and wanted is not None:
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


def some_labels(scan: Scan, recipe: Recipe, wanted: Collection[int] | None) -> LabelMap:
    with open_volume(scan.path) as volume:
        return read_labels(volume, wanted, recipe.threshold)


def atlas_of(scan: Scan, recipe: Recipe) -> Atlas:
    with open_volume(scan.path) as volume:
        return _atlas_for(scan, recipe, volume)[0]


def _read_label_map(scan: Scan, recipe: Recipe) -> tuple[list[Shape], list[Any]]:
    volume, labels, atlas, regions = _choose(scan, recipe)
    shapes, masks = [], {}
    for region in regions:
        for rank, name, mask in _crops(region, labels, volume, recipe):
            shapes.append(_shape(rank, name, mask, labels))
            if recipe.imaging:
                masks[name] = mask
    segmentation = Segmentation(masks, atlas, partial(some_labels, scan, recipe))
    return shapes, [feature.read(scan, segmentation) for feature in recipe.imaging]


def _crops(
    region: Region, labels: LabelMap, volume: Volume, recipe: Recipe
) -> Iterator[tuple[tuple[int, ...], str, Mask | None]]:
    """The region, or its two sides."""
    rank, name, members = region
    mask = labels.crop(members)
    if not recipe.split_sides or split_side(name)[0]:
        yield rank, name, mask
        return
    if not volume.oriented:
        raise ShapeError("its header does not say which side is left; give it a qform or sform")
    try:
        halves = split_sides(mask) if mask else (None, None)
    except ShapeError as error:
        raise ShapeError(f"region {name}: {error}") from None
    for place, (side, half) in enumerate(zip(("left", "right"), halves)):
        yield (*rank, place), f"{side}_{name}", half


def _shape(rank: tuple[int, ...], name: str, mask: Mask | None, labels: LabelMap) -> Shape:
    if mask is None:
        return Shape(rank, name)
    volume = np.count_nonzero(mask.array) * voxel_volume(labels.affine)
    return Shape(rank, name, PackedMask.of(mask), volume, labels.touches_edge(mask))
