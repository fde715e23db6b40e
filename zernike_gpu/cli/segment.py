"""The command that finds the hippocampi in raw T1s."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Argument, Option

from . import options
from .terminal import exit_with_failures, progress_bar, resumable, say


def segment(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="INPUT...",
            help="BIDS data sets, folders of T1s, T1s, or manifests with a t1 column.",
            readable=False,
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The BIDS derivative to write.")
    ],
    weights: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="A folder with hippodeep's three files. "
            "[default: $ZERNIKE_GPU_WEIGHTS, or else fetch them once]",
        ),
    ] = None,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find the hippocampi in raw T1s, by hippodeep's networks, for `extract` to measure.

    A scan that fails a check is listed in the folder's failures.csv, and the exit status is then 1.
    Run the same command again to resume, or to add subjects.

    \b
    Example:
      zernike-gpu segment bids/ -o derivatives/hippocampus
      zernike-gpu extract derivatives/hippocampus -o features.csv
    """
    from zernike_gpu.pipeline.extraction import Resources
    from zernike_gpu.segment.api import run_segmentation
    from zernike_gpu.segment.derivative import FAILURES

    start = perf_counter()
    resources = Resources(device, jobs, scheduler)
    with resumable(), progress_bar("scans") as progress:
        run = run_segmentation(
            inputs, output, weights=weights, resources=resources, progress=progress
        )
    count = "1 label map" if len(run.labels) == 1 else f"{len(run.labels):,} label maps"
    reused = f" ({run.reused:,} from an earlier run)" if run.reused else ""
    say(f"wrote {count}{reused} to {output} in {perf_counter() - start:.1f} s")
    if run.failures:
        lines = [f"failed: {failure['file']}: {failure['cause']}" for failure in run.failures]
        exit_with_failures(lines, listed_in=output / FAILURES)
