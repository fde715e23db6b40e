"""`reconstruct`: from one scan or shape to its reconstruction and its files."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.regions import ALL, RegionError, RegionSpecs, unknown_region
from zernike_gpu.errors import FileError, SettingsError, ShapeError
from zernike_gpu.formats.files import AnyPath, check_outputs, paths_of, replacing
from zernike_gpu.formats.volumes import files_of, open_volume
from zernike_gpu.kernels.device import Device
from zernike_gpu.kernels.selection import select_device
from zernike_gpu.moments.lattice import Lattice
from zernike_gpu.moments.reconstruction import Reconstruction, checked_component
from zernike_gpu.moments.settings import Scale, Settings
from zernike_gpu.pipeline.extraction import find_inputs
from zernike_gpu.pipeline.reading import Failure, atlas_of, read_scan, some_labels
from zernike_gpu.pipeline.recipe import Recipe, Scan
from zernike_gpu.rebuilding.files import encode, format_of
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

_REGIONS_SHOWN = 60


class _Source(NamedTuple):
    shape: Mask | Mesh
    grid: Lattice | None  # of the whole label map
    files: list[Path]
    name: str  # for messages


def reconstruct(
    source: Mask | Mesh | AnyPath,
    output: AnyPath | Iterable[AnyPath] | None = None,
    *,
    order: int = 20,
    component: tuple[int, int] | None = None,
    scale: Scale = "gyration",
    region: RegionSpecs = None,
    atlas: AnyPath | None = None,
    segmentation: str | None = None,
    threshold: float | None = None,
    close_holes: bool = False,
    device: str | Device = "auto",
) -> Reconstruction:
    """Rebuild a shape from its moments, as `zernike-gpu reconstruct` does.

    Args:
        source: A `Mask` or `Mesh`; or the path of a label map, a FreeSurfer scan folder or a mesh,
            which is read as `extract` reads it, and must give one region.
        output: Files to write. Each is an image, a mesh or a picture, by its extension.
        order: The highest n, up to 60.
        component: An (n, l), to take its moments alone in place of all up to `order`.

    Raises:
        SettingsError: The call is wrong.
        FileError: The source cannot be read, or an output cannot be written.
        ShapeError: The shape bounds no solid, or leaves nothing to draw.
    """
    recipe = Recipe.of(Settings(order, scale), region, atlas, threshold, close_holes=close_holes)
    component = None if component is None else checked_component(component)
    formats = {path: format_of(path.name, bool(component)) for path in paths_of(output)}
    if isinstance(source, str | PathLike):
        found = _read(Path(source), recipe, segmentation)
    elif not isinstance(source, Mask | Mesh):
        raise ShapeError(f"expected one Mask, Mesh or path, not a {type(source).__name__}")
    elif recipe != Recipe(recipe.moments) or segmentation:
        raise SettingsError(
            "region, atlas, segmentation, threshold and close_holes are for files; leave them out"
        )
    else:
        grid = Lattice(source.array.shape, source.affine) if isinstance(source, Mask) else None
        found = _Source(source, grid, [], "")
    check_outputs(formats, found.files)

    try:
        rebuilt = Reconstruction.of(found.shape, recipe.moments, component, select_device(device))
        contents = {
            path.parent.resolve() / path.name: encode(rebuilt, kind, found.grid or rebuilt.lattice)
            for path, kind in formats.items()
        }
    except ShapeError as error:
        raise ShapeError(f"{found.name}{error}") from None
    with replacing(*contents) as drafts:
        for draft, data in zip(drafts, contents.values()):
            draft.write_bytes(data)
    return rebuilt


def _read(path: Path, recipe: Recipe, segmentation: str | None) -> _Source:
    (scan, *others), tables = find_inputs([path], recipe, segmentation, None)
    if others:
        raise SettingsError(
            f"{path} holds {len(others) + 1:,} scans, and one is rebuilt at a time; "
            f"name one, such as {scan.path}"
        )
    read = read_scan(scan, recipe)
    if isinstance(read, Failure):
        raise (RegionError if read.wrong_call else FileError)(read.cause)
    solids = {shape.name: shape.solid for shape in read.shapes if shape.solid}
    if not solids:
        raise _absent(scan, recipe, bool(read.shapes))
    names = list(solids)
    if len(names) > 1:
        shown = ", ".join(names[:_REGIONS_SHOWN]) + ", ..." * (len(names) > _REGIONS_SHOWN)
        raise RegionError(
            f"{scan.path}: that is {len(names):,} regions ({shown}), and one is rebuilt at a "
            f"time; choose it, as in --region {names[0]}"
        )
    solid, files = solids[names[0]], [*files_of(scan.path), *tables]
    if isinstance(solid, Mesh):
        return _Source(solid, None, files, f"{scan.path}: ")
    with open_volume(scan.path) as volume:
        grid = Lattice(volume.shape[:3], volume.affine)
    return _Source(solid.unpack(), grid, files, f"{scan.path}: region {names[0]}: ")


def _absent(scan: Scan, recipe: Recipe, known: bool) -> RegionError:
    atlas = atlas_of(scan, recipe)
    if not known and recipe.regions and recipe.regions[0].name != ALL:
        return RegionError(f"{scan.path}: {unknown_region(recipe.regions[0].name, atlas)}")
    labels = atlas.describe(some_labels(scan, recipe, None).seen)
    return RegionError(
        f"{scan.path}: the region is empty. The file's labels are: {labels}. "
        "Check --region and --threshold"
    )
