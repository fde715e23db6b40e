"""The command that makes a table of features."""

from pathlib import Path
from time import perf_counter
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from . import options
from .terminal import progress_bar, say

_FAILURES_SHOWN = 3


def extract(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="INPUT...",
            help="Label maps, meshes, folders of them, FreeSurfer or BIDS folders, or manifests.",
            readable=False,
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="TABLE", help="A .csv, .tsv or .parquet file.")
    ],
    features: Annotated[
        str, Option(metavar="LIST", help="Any of shape, volume, pet and texture, with commas.")
    ] = "shape,volume",
    region: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[=1+2]",
            help="A region by name, a new one made of labels, or 'all'. Repeat for more. "
            "[default: an aseg's hippocampi, or a file's only label]",
        ),
    ] = None,
    atlas: options.Atlas = None,
    segmentation: options.Segmentation = None,
    threshold: options.Threshold = None,
    split_sides: Annotated[
        bool, Option("--split-sides", help="Split a label that covers both hemispheres.")
    ] = False,
    close_holes: options.CloseHoles = False,
    order: options.Order = 20,
    scale: options.Scale = "gyration",
    mode: Annotated[
        Literal["surface", "voxel"], Option(help="Measure within the surface, or whole voxels.")
    ] = "surface",
    bids: Annotated[
        Path | None,
        Option(metavar="DIR", help="The raw BIDS folder with PET and T1 images, if elsewhere."),
    ] = None,
    pet_window: Annotated[
        list[str] | None,
        Option(
            metavar="[TRACER=]FROM-TO",
            help="Minutes after injection to average. [default: fdg=40-60, pib=30-90]",
        ),
    ] = None,
    pet_region: Annotated[
        list[str] | None,
        Option(metavar="NAME[=1+2]", help="As --region, for PET. [default: the study's six]"),
    ] = None,
    pet_reference: Annotated[
        str | None,
        Option(metavar="NAME|1+2", help="The reference region. [default: cerebellar cortex]"),
    ] = None,
    register_pet: Annotated[
        bool, Option("--register-pet", help="Align PET frames, and PET to the T1, rigidly.")
    ] = False,
    patch_centres: Annotated[
        Path | None, Option(metavar="TABLE", help="Texture patches placed by hand.")
    ] = None,
    precision: options.Precision = "float64",
    device: options.Device = "auto",
    jobs: Annotated[
        int | None, Option("--jobs", "-j", help="Processes. [default: every core that it may use]")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Write a table of descriptors and volumes, with a row per subject.

    Scans that cannot be read are listed beside the table, and the exit status is then 1. Run the
    same command again to resume, or to add new subjects.

    \b
    Examples:
      zernike-gpu extract $SUBJECTS_DIR -o features.csv
      zernike-gpu extract labels/ --region hippocampus=1+2 -o features.csv
    """
    from zernike_gpu.moments.settings import Settings
    from zernike_gpu.pipeline.extraction import Resources, run_extraction
    from zernike_gpu.pipeline.outputs import Outputs
    from zernike_gpu.pipeline.recipe import Recipe

    start = perf_counter()
    moments = Settings(order, options.scale_of(scale), precision, mode)
    recipe = Recipe.of(
        *(moments, region, atlas, threshold, split_sides, close_holes, features),
        pet_window=pet_window,
        pet_region=pet_region,
        pet_reference=pet_reference,
        register_pet=register_pet,
        patch_centres=patch_centres,
    )
    resources = Resources(device, jobs, scheduler)
    try:
        with (
            progress_bar("scans") as progress,
            run_extraction(inputs, output, recipe, resources, segmentation, bids, progress) as run,
        ):
            rows = run.about["rows"]
    except KeyboardInterrupt:
        say("interrupted; run the same command again to resume")
        raise Exit(130) from None

    for note in run.notes:
        say(f"warning: {note}")
    reused = f" ({run.reused:,} from an earlier run)" if run.reused else ""
    elapsed = perf_counter() - start
    say(f"wrote {rows:,} row{'s' * (rows != 1)}{reused} to {output} in {elapsed:.1f} s")
    if run.failures:
        for failure in run.failures[:_FAILURES_SHOWN]:
            say(f"failed: {failure['file']}: {failure['cause']}")
        say(f"{len(run.failures):,} failed; all are listed in {Outputs(output).failures}")
        raise Exit(1)
