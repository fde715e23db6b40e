"""`extract`, for Python."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from zernike_gpu.core.regions import RegionSpecs
from zernike_gpu.formats.files import AnyPath, paths_of
from zernike_gpu.moments.settings import Mode, Precision, Scale, Settings

from .extraction import Resources, run_extraction
from .recipe import DEFAULT_FEATURES, Recipe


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
    order: int = 20,
    scale: Scale = "gyration",
    precision: Precision = "float64",
    mode: Mode = "surface",
    bids: AnyPath | None = None,
    pet_window: str | Iterable[str] | None = None,
    pet_region: RegionSpecs = None,
    pet_reference: str | None = None,
    register_pet: bool = False,
    patch_centres: AnyPath | None = None,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """The table that `zernike-gpu extract` writes, with the same options.

    Args:
        inputs: Files, folders or manifests.
        output: Where to write the table too. With one, an interrupted call resumes.
        regions: As for `--region`, such as `["left_amygdala", "hippocampus=17+53"]`; or a
            mapping, such as `{"hippocampus": [1, 2]}`.

    Returns:
        A row per scan that could be measured. `attrs["sidecar"]` holds the settings, and
        `attrs["failures"]` the other scans with their causes, of which a warning tells.

    Raises:
        SettingsError: The call is wrong.
        FileError: No scan could be measured, or the table cannot be written.
    """
    moments = Settings(order, scale, precision, mode)
    recipe = Recipe.of(
        *(moments, regions, atlas, threshold, split_sides, close_holes, features),
        pet_window=pet_window,
        pet_region=pet_region,
        pet_reference=pet_reference,
        register_pet=register_pet,
        patch_centres=patch_centres,
    )
    table, raw = (None if path is None else Path(path) for path in (output, bids))
    resources = Resources(device, jobs, scheduler)
    with run_extraction(paths_of(inputs), table, recipe, resources, segmentation, raw) as run:
        frame = pd.concat(map(pd.DataFrame, run.layout.parts()), ignore_index=True)
    frame.attrs.update(sidecar=run.about, failures=run.failures)
    for note in run.notes:
        warnings.warn(note, stacklevel=2)
    if run.failures:
        first = run.failures[0]
        warnings.warn(
            f"{len(run.failures):,} scans could not be measured, and are listed in "
            f"attrs['failures']. The first is {first['file']}: {first['cause']}",
            stacklevel=2,
        )
    return frame
