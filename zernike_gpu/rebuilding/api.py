"""`reconstruct`: from one scan or shape to its reconstruction and its files."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.regions import RegionError, RegionSpecs
from zernike_gpu.errors import SettingsError, ShapeError
from zernike_gpu.features.segmentation import RegionOptions
from zernike_gpu.formats.files import AnyPath, check_outputs, paths_of, replacing
from zernike_gpu.formats.volumes import files_of
from zernike_gpu.kernels.device import Device
from zernike_gpu.kernels.selection import select_device
from zernike_gpu.moments.api import OneShape
from zernike_gpu.moments.reconstruction import Reconstruction, checked_component, cpu_seconds
from zernike_gpu.moments.settings import Scale, Settings
from zernike_gpu.pipeline.loading import read_one_scan
from zernike_gpu.shapes.grid import Grid
from zernike_gpu.shapes.images import as_shape
from zernike_gpu.shapes.limits import check_surface
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

from .files import encode, format_of

_REGIONS_SHOWN = 60


class _Source(NamedTuple):
    shape: Mask | Mesh
    grid: Grid | None  # of the whole label map
    files: list[Path]
    name: str  # for messages


def reconstruct(
    source: "OneShape | AnyPath",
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
        source: A `Mask`, a `Mesh` or a nibabel image; or the path of a label map, a FreeSurfer
            scan folder or a mesh, which is read as `load` reads it, and must give one region.
        output: Files to write. Each is an image, a mesh or a picture, by its extension.
        order: The highest n, up to 60.
        component: An (n, l), to take its moments alone in place of all up to `order`.
        scale: The ball's radius: "gyration", "farthest" or a number of mm.
        region: Which region of a label map, as for `load`.
        atlas: "freesurfer", or a table of the labels' names, if the file does not give them.
        segmentation: Which file to take in a folder. Wildcards work.
        threshold: For a probability map: voxels above this are inside.
        close_holes: Whether to cap the holes of an open mesh.
        device: "auto", "cuda" or "cpu".

    Raises:
        SettingsError: The call is wrong.
        FileError: The source cannot be read, or an output cannot be written.
        ShapeError: The shape bounds no solid, or leaves nothing to draw.

    >>> import numpy as np
    >>> rebuilt = reconstruct(Mask(np.ones((12, 8, 6), bool)), order=20, device="cpu")
    >>> rebuilt.dice > 0.95
    True
    """
    settings = Settings(order, scale)
    options = RegionOptions.of(
        regions=region, atlas=atlas, threshold=threshold, close_holes=close_holes
    )
    component = None if component is None else checked_component(component)
    formats = {path: format_of(path.name, signed=bool(component)) for path in paths_of(output)}
    if isinstance(source, str | PathLike):
        found = _read(Path(source), options, segmentation)
    else:
        found = _given(source)
        if options != RegionOptions() or segmentation:
            raise SettingsError(
                "region, atlas, segmentation, threshold and close_holes are for files; leave "
                "them out"
            )
    check_outputs(formats, found.files)

    try:
        if found.files and isinstance(found.shape, Mask):
            check_surface(found.shape)
        chosen = select_device(device, lambda: cpu_seconds(found.shape, settings, component))
        rebuilt = Reconstruction.of(found.shape, settings, component, chosen)
        contents = {
            path.parent.resolve() / path.name: encode(rebuilt, kind, found.grid or rebuilt.grid)
            for path, kind in formats.items()
        }
    except ShapeError as error:
        raise ShapeError(f"{found.name}{error}") from None
    with replacing(*contents) as drafts:
        for draft, data in zip(drafts, contents.values()):
            draft.write_bytes(data)
    return rebuilt


def _given(source: OneShape) -> _Source:
    shape = as_shape(source)
    if not isinstance(shape, Mask | Mesh):
        raise ShapeError(f"expected one Mask, Mesh, image or path, not a {type(source).__name__}")
    grid = Grid(shape.array.shape, shape.affine) if isinstance(shape, Mask) else None
    return _Source(shape, grid, files=[], name="")


def _read(path: Path, options: RegionOptions, pattern: str | None) -> _Source:
    segmentation, others = read_one_scan(path, options, pattern)
    names = [region.name for region in segmentation.regions if region.solid]
    if len(names) > 1:
        shown = names if len(names) <= _REGIONS_SHOWN else [*names[:_REGIONS_SHOWN], "..."]
        raise RegionError(
            f"{segmentation.path}: that is {len(names):,} regions ({', '.join(shown)}), and one is "
            f"rebuilt at a time; choose it, as in --region {names[0]}"
        )
    segmentation = segmentation.file_with(names[0])
    region = "" if segmentation.is_mesh else f"region {names[0]}: "
    return _Source(
        shape=segmentation.shapes()[names[0]],
        grid=segmentation.grid,
        files=[file for own in others for file in files_of(own)],
        name=f"{segmentation.path}: {region}",
    )
