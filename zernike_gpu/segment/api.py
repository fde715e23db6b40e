"""One run of `segment`, from a study's T1s to a BIDS derivative."""

import logging
import warnings
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from zernike_gpu.core.cores import usable_cores
from zernike_gpu.formats.files import AnyPath, paths_of
from zernike_gpu.layouts.t1s import find_t1s
from zernike_gpu.pipeline.cluster import parts_on_cluster
from zernike_gpu.pipeline.extraction import Progress, Resources
from zernike_gpu.pipeline.outputs import listed_failure, write_failures
from zernike_gpu.pipeline.workers import Workers

from . import derivative
from .running import Outcomes, Task, plan_for, require_extra, run_here, run_on_node
from .weights import weights_in

logger = logging.getLogger("zernike_gpu")

_MOST_SCANS_PER_PART = 256  # On a cluster.


@dataclass(frozen=True)
class Segmentations:
    """A finished run."""

    labels: list[Path]  # the label map of each T1 that passed
    reused: int  # how many of them an earlier run wrote
    failures: list[dict[str, str | None]]  # each one's subject, session, file and cause


def segment_t1(
    inputs: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    *,
    weights: AnyPath | None = None,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Segmentations:
    """Write the BIDS derivative that `zernike-gpu segment` writes, with the same options.

    Args:
        inputs: BIDS data sets, folders of T1s, T1s, or manifests with a `t1` column.
        output: The derivative's folder. Scans that are in it already are not segmented again.
        weights: A folder with hippodeep's three files. By default they are in the folder that
            ZERNIKE_GPU_WEIGHTS names, or else are fetched once.
        device: "auto", "cuda" or "cpu".
        jobs: How many cores to use. The default is every core that this process may use.
        scheduler: The address of a Dask cluster to run on.

    Returns:
        The paths of the `labels`, and the `failures`, of which a warning tells.

    Raises:
        SettingsError: The call is wrong, or PyTorch or the weights are missing.

    >>> segment_t1("bids", "derivatives/hippocampus").labels[0].name  # doctest: +SKIP
    'sub-01_desc-hippodeep_dseg.nii.gz'
    >>> segment_t1([], "derivatives/hippocampus")
    Traceback (most recent call last):
    zernike_gpu.errors.SettingsError: no input was given; name a BIDS data set, a folder, T1s or a manifest
    """  # noqa: E501
    run = run_segmentation(
        paths_of(inputs),
        Path(output),
        weights=None if weights is None else Path(weights),
        resources=Resources(device, jobs, scheduler),
    )
    if run.failures:
        first = run.failures[0]
        warnings.warn(
            f"{len(run.failures):,} scans could not be segmented, and are listed in `failures`. "
            f"The first is {first['file']}: {first['cause']}",
            stacklevel=2,
        )
    return run


def run_segmentation(
    inputs: Sequence[Path],
    output: Path,
    *,
    weights: Path | None,
    resources: Resources,
    progress: Progress = lambda done, total: None,
) -> Segmentations:
    """Segment the T1s whose results are missing or out of date, and list the failures."""
    if resources.scheduler:  # Dask's workers have their own working folders.
        inputs, output = [path.absolute() for path in inputs], output.absolute()
    scans = find_t1s(inputs)
    require_extra(*(["pooch"] if resources.scheduler else ["pooch", "torch"]))
    derivative.prepare(output, scans)
    causes = {row: scan.problem for row, scan in enumerate(scans) if scan.problem}
    labels = [derivative.labels_path(output, scan) for scan in scans]
    tasks = [
        Task(row, scan, labels[row])
        for row, scan in enumerate(scans)
        if not scan.problem and not derivative.is_done(scan, labels[row])
    ]
    done = len(scans) - len(tasks)
    reused = done - len(causes)
    published = weights_in(weights) if tasks else {}
    derivative.describe(output)
    with closing(_outcomes(tasks, published, resources)) as stream:
        for outcomes in stream:
            causes |= {task.row: failure.cause for task, failure in outcomes if failure}
            done += len(outcomes)
            progress(done, len(scans))

    failures = [listed_failure(scans[row], causes[row]) for row in sorted(causes)]
    write_failures(output / derivative.FAILURES, failures)
    passed = [path for row, path in enumerate(labels) if row not in causes]
    if repeated := sum(count > 1 for count in Counter(path.parent for path in passed).values()):
        warnings.warn(
            f"{repeated:,} visits have several T1s. Each is segmented, and `extract` takes the "
            "first by name unless --segmentation names another",
            stacklevel=3,
        )
    return Segmentations(passed, reused, failures)


def _outcomes(
    tasks: list[Task], weights: dict[str, bytes], resources: Resources
) -> Generator[Outcomes, None, None]:
    """Closing it ends the other processes."""
    if not tasks:
        return
    if resources.scheduler:
        work = partial(run_on_node, weights=weights, device=resources.device, jobs=resources.jobs)
        yield from parts_on_cluster(tasks, work, resources.scheduler, most=_MOST_SCANS_PER_PART)
        return
    plan = plan_for(resources.device, resources.jobs or usable_cores())
    if resources.device == "auto":
        logger.info("device: %s (PyTorch)", plan.device)
    with Workers(min(plan.processes, len(tasks))) as workers:
        yield from run_here(tasks, weights, plan, workers)
