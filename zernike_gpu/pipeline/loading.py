"""`load`: one file's regions as shapes."""

from collections.abc import Sequence
from pathlib import Path

from zernike_gpu.core.regions import ALL, RegionError, RegionSpecs, unknown_region
from zernike_gpu.errors import FileError, SettingsError, ShapeError
from zernike_gpu.features.segmentation import RegionOptions, Segmentation, read_segmentation
from zernike_gpu.formats.files import AnyPath
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

from .inputs import Inputs, find_cohort
from .recipe import Recipe


def load(
    path: AnyPath,
    regions: RegionSpecs = None,
    *,
    atlas: AnyPath | None = None,
    segmentation: str | None = None,
    threshold: float | None = None,
    split_sides: bool = False,
    close_holes: bool = False,
) -> dict[str, Mask | Mesh]:
    """One scan's regions as shapes, by name, exactly as `extract` reads them.

    Args:
        path: A label map, a mesh, or a folder of one scan, which may have a file for each side.
        regions: As for `extract`. The default is an aseg's hippocampi, or a file's only label.
        atlas: "freesurfer", or a table of the labels' names, if the file does not give them.
        segmentation: Which file to take in a folder. Wildcards work.
        threshold: For a probability map: voxels above this are inside.
        split_sides: Whether to split a label that covers both hemispheres.
        close_holes: Whether to cap the holes of an open mesh.

    Returns:
        A label map's regions as tight crops that keep their place in RAS, in mm; or a mesh as
        the region "roi". The regions of a file for one side get that side's name, as in
        "left_roi". A region that this scan lacks is left out.

    Raises:
        SettingsError: The call is wrong, or the scan has none of the regions.
        FileError: The file cannot be read.

    >>> import tempfile, nibabel, numpy as np
    >>> labels = np.zeros((20, 10, 10), np.uint8)
    >>> labels[2:8, 2:6, 2:5], labels[12:18, 2:7, 2:5] = 17, 53
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nibabel.save(nibabel.Nifti1Image(labels, np.eye(4)), f"{folder}/aseg.nii")
    ...     load(f"{folder}/aseg.nii", regions="hippocampus")
    {'left_hippocampus': Mask(6 × 4 × 3 voxels), 'right_hippocampus': Mask(6 × 5 × 3 voxels)}
    """
    options = RegionOptions.of(
        regions=regions,
        atlas=atlas,
        threshold=threshold,
        split_sides=split_sides,
        close_holes=close_holes,
    )
    return read_one_scan(Path(path), options, segmentation)[0].shapes()


def read_one_scan(
    path: Path, options: RegionOptions, pattern: str | None
) -> tuple[Segmentation, set[Path]]:
    """Its segmentation, which has at least one region, and every file of the scan."""
    cohort = find_cohort(Inputs([path], pattern), Recipe.of("shape", options))
    scan = cohort.scans[0]
    if len(cohort.scans) > 1:
        raise SettingsError(
            f"{path} holds {len(cohort.scans):,} scans, and one is read at a time; "
            f"name one, such as {scan.path}"
        )
    try:
        segmentation = read_segmentation(scan, options)
    except RegionError as error:
        raise RegionError(f"{scan.path}: {error}") from None
    except (ShapeError, OSError) as error:
        raise FileError(f"{scan.path}: {error}") from None
    met = {region.rank[0] for region in segmentation.regions}
    unknown = [
        request.name
        for index, request in enumerate(options.regions)
        if index not in met and request.name != ALL and not segmentation.is_mesh
    ]
    if unknown or not any(region.solid for region in segmentation.regions):
        raise absent_regions(segmentation, unknown, "the region is empty")
    return segmentation, {*cohort.tables, *scan.files}


def absent_regions(sample: Segmentation, unknown: Sequence[str], lacking: str) -> RegionError:
    """The error for names that a label map does not know; or if there are none, for `lacking`."""
    sample = sample.parts[0] if sample.parts else sample
    if unknown:
        return RegionError(f"{sample.path}: {unknown_region(unknown[0], sample.atlas)}")
    labels = sample.atlas.describe(sample.labels().seen)
    return RegionError(
        f"{lacking}. The labels in {sample.path} are: {labels}. Check --region and --threshold"
    )
