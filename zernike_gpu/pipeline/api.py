"""`extract`, for Python."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zernike_gpu.core.regions import RegionSpecs
from zernike_gpu.features.registry import DEFAULT_FEATURES
from zernike_gpu.features.segmentation import RegionOptions
from zernike_gpu.formats.files import AnyPath, paths_of
from zernike_gpu.formats.sidecar import sidecar_attrs

from .extraction import Resources, run_extraction
from .inputs import Inputs
from .recipe import Recipe
from .table import Table


def extract(
    inputs: AnyPath | Iterable[AnyPath],
    output: AnyPath | None = None,
    *,
    features: str | Iterable[str] = DEFAULT_FEATURES,
    regions: RegionSpecs = None,
    atlas: AnyPath | None = None,
    segmentation: str | None = None,
    threshold: float | None = None,
    split_sides: bool = False,
    close_holes: bool = False,
    bids: AnyPath | None = None,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    **family_options: Any,
) -> pd.DataFrame:
    """The table that `zernike-gpu extract` writes, with the same options.

    Args:
        inputs: Files, folders or manifests.
        output: Where to write the table too. With one, an interrupted call resumes.
        features: Any of shape, volume, surface, pet and texture, as a list or with commas.
        regions: As for `--region`, such as `["left_amygdala", "hippocampus=17+53"]`; or a
            mapping, such as `{"hippocampus": [1, 2]}`.
        atlas: "freesurfer", or a table of the labels' names, if the files do not give them.
        segmentation: Which file to take in each subject's folder. Wildcards work.
        threshold: For probability maps: voxels above this are inside.
        split_sides: Whether to split a label that covers both hemispheres.
        close_holes: Whether to cap the holes of open meshes.
        bids: The raw BIDS folder with PET and T1 images, if the inputs are not within it.
        device: "auto", "cuda" or "cpu".
        jobs: How many processes read. The default is every core that this one may use.
        scheduler: The address of a Dask cluster to run on.
        **family_options: Each family's own. Shape has `order`, `scale`, `precision` and `mode`,
            as in `descriptors`. Surface has `template`. PET has `pet_window`, `pet_region`,
            `pet_reference` and `register_pet`. Texture has `patch_centres`, `texture_blur` and
            `check_t1`.

    Returns:
        A row for each scan whose segmentation could be read. `attrs["sidecar"]` holds the settings
        and what each column means. `attrs["failures"]` lists the scans and families that failed,
        of which a warning tells. With surface, `attrs["surfaces"]` has each region's `templates`
        and `distances`, whose rows the column `surface_row` gives.

    Raises:
        SettingsError: The call is wrong.
        FileError: No scan could be measured, or the table cannot be written.

    >>> import tempfile, nibabel, numpy as np
    >>> labels = np.pad(np.ones((4, 5, 6), np.uint8), 1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nibabel.save(nibabel.Nifti1Image(labels, np.eye(4)), f"{folder}/OAS1_0001_MR1.nii")
    ...     table = extract(folder, order=4, device="cpu")
    >>> table.loc[0, ["person", "visit", "source"]].tolist(), float(table.roi_volume_mm3[0])
    (['OAS1_0001', 'MR1', 'OAS1_0001_MR1.nii'], 120.0)
    """
    region_options = RegionOptions.of(
        regions=regions,
        atlas=atlas,
        threshold=threshold,
        split_sides=split_sides,
        close_holes=close_holes,
    )
    recipe = Recipe.of(features, region_options, **family_options)
    frames: list[pd.DataFrame] = []
    run = run_extraction(
        Inputs(paths_of(inputs), segmentation, None if bids is None else Path(bids)),
        recipe,
        Resources(device, jobs, scheduler),
        output=None if output is None else Path(output),
        use_table=lambda table: frames.append(_as_frame(table, recipe)),
    )
    frame, sidecar = frames[-1], sidecar_attrs(run.sidecar)
    frame.attrs.update(sidecar=sidecar, failures=run.failures)
    for note in run.sidecar.notes:
        warnings.warn(note, stacklevel=2)
    if run.failures:
        count = len({(each["subject"], each["session"], each["file"]) for each in run.failures})
        first = run.failures[0]
        warnings.warn(
            f"{count:,} scans could not be measured, or only in part, and are listed in "
            f"attrs['failures']. The first is {first['file']}: {first['cause']}",
            stacklevel=2,
        )
    return frame


def _as_frame(table: Table, recipe: Recipe) -> pd.DataFrame:
    def typed(cells: Any) -> Any:
        """Text stays text, even where all of it is missing."""
        return pd.Series(cells, dtype=str) if isinstance(cells, list) else cells

    parts = [
        pd.DataFrame({name: typed(cells) for name, cells in part.items()}) for part in table.parts()
    ]
    frame = pd.concat(parts, ignore_index=True)
    for name in recipe.with_arrays:
        array = np.concatenate(list(table.array_parts(name)))
        frame.attrs.update(recipe.families[name].attrs(table.regions, array))
    return frame
