"""The command that makes a table of features."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any, Literal, get_type_hints

from typer import Argument, Option

from zernike_gpu.features.registry import DEFAULT_FEATURES, FAMILIES

from . import options
from .terminal import exit_with_failures, progress_bar, resumable, say


def with_family_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer a parameter for each registered family's option, in place of the `**` one."""
    signature = inspect.signature(command)
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    }
    for registration in FAMILIES.values():
        options_class = registration.options_class()
        types = get_type_hints(options_class)
        for field in fields(options_class):
            if field.name not in parameters:
                name = field.name.replace("_", "-")
                can_be_off = types[field.name] in (bool, bool | None) and field.default is not False
                flag = Option(
                    f"--{name}/--no-{name}" if can_be_off else f"--{name}", **field.metadata
                )
                parameters[field.name] = inspect.Parameter(
                    field.name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=field.default,
                    annotation=Annotated[types[field.name], flag],
                )
    vars(command)["__signature__"] = signature.replace(parameters=list(parameters.values()))
    return command


@with_family_options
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
        str, Option(metavar="LIST", help=f"Any of {', '.join(FAMILIES)}, with commas.")
    ] = DEFAULT_FEATURES,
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
    precision: options.Precision = "float64",
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    **family_options: Any,
) -> None:
    """Write a table of descriptors and volumes, with a row per subject.

    Whatever cannot be measured is listed beside the table, and the exit status is then 1. Run the
    same command again to resume, or to add subjects or features.

    \b
    Examples:
      zernike-gpu extract $SUBJECTS_DIR -o features.csv
      zernike-gpu extract labels/ --region hippocampus=1+2 -o features.csv
    """
    from zernike_gpu.features.segmentation import RegionOptions
    from zernike_gpu.pipeline.extraction import WHOLE_SCAN, Resources, run_extraction
    from zernike_gpu.pipeline.inputs import Inputs
    from zernike_gpu.pipeline.outputs import Outputs
    from zernike_gpu.pipeline.recipe import Recipe

    start = perf_counter()
    region_options = RegionOptions.of(
        regions=region,
        atlas=atlas,
        threshold=threshold,
        split_sides=split_sides,
        close_holes=close_holes,
    )
    recipe = Recipe.of(
        features,
        region_options,
        order=order,
        scale=options.scale_of(scale),
        precision=precision,
        mode=mode,
        **family_options,
    )
    with resumable(), progress_bar("scans") as progress:
        run = run_extraction(
            Inputs(inputs, segmentation, bids),
            recipe,
            Resources(device, jobs, scheduler),
            output=output,
            progress=progress,
        )

    for note in run.sidecar.notes:
        say(f"warning: {note}")
    rows = "1 row" if run.sidecar.rows == 1 else f"{run.sidecar.rows:,} rows"
    reused = f" ({run.reused:,} from an earlier run)" if run.reused else ""
    say(f"wrote {rows}{reused} to {output} in {perf_counter() - start:.1f} s")
    if run.failures:
        lines = []
        for failure in run.failures:
            part = "" if failure["family"] == WHOLE_SCAN else f" ({failure['family']} only)"
            lines.append(f"failed{part}: {failure['file']}: {failure['cause']}")
        exit_with_failures(lines, listed_in=Outputs(output).failures)
