"""The same pipeline on a Dask cluster: each Dask worker drives one device and its own readers."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from zernike_gpu import __version__
from zernike_gpu.core.cores import usable_cores
from zernike_gpu.errors import SettingsError, ZernikeError
from zernike_gpu.pipeline.workers import Workers

from .measuring import Record
from .reading import Failure
from .recipe import Recipe, Scan
from .running import Finished, completed, run_here

logger = logging.getLogger("zernike_gpu")

_MOST_SCANS_PER_TASK = 1024
_PATIENCE = 10  # Seconds, for the scheduler to answer.


def run_on_cluster(
    scans: Sequence[Scan], recipe: Recipe, device: str, jobs: int | None, address: str
) -> Iterator[Finished]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise SettingsError(
            'a scheduler needs Dask; run pip install ".[cluster]" in the zernike-gpu folder'
        ) from None
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`, "
            "and pass the address that it prints"
        ) from None

    here = Path.cwd()
    with client:
        logger.info("waiting for a Dask worker at %s", address)
        client.wait_for_workers(1)
        workers = client.scheduler_info(-1)["workers"].values()
        sharing = max(Counter(worker["host"] for worker in workers).values(), default=1)
        size = min(_MOST_SCANS_PER_TASK, len(scans) // (8 * max(1, len(workers))) + 1)
        executor = client.get_executor(pure=False)
        yield from completed(
            lambda part: executor.submit(
                _on_worker, _Task(part, recipe, here, __version__), device, jobs, sharing
            ),
            (list(scans[start : start + size]) for start in range(0, len(scans), size)),
            window=max(256, 4 * len(workers)),  # Workers may yet join.
            flying={},
            death=KilledWorker,
        )


class _Task:
    """Opaque to Dask, which would otherwise walk through every scan in search of futures."""

    def __init__(self, scans: list[Scan], recipe: Recipe, folder: Path, version: str) -> None:
        # Workers have their own working folders.
        self.scans = [scan.within(folder) for scan in scans]
        self.recipe, self.version = recipe, version


@cache
def _workers(count: int) -> Workers:
    """These serve every task, and end with the Dask worker."""
    return Workers(count)


def _on_worker(task: _Task, device: str, jobs: int | None, sharing: int) -> list[Record | Failure]:
    if task.version != __version__:
        raise ZernikeError(
            f"a Dask worker has zernike-gpu {__version__} and this machine {task.version}; "
            "install one version everywhere"
        )
    workers = _workers(jobs or max(1, usable_cores() // sharing))
    outcomes = {
        id(scan): outcome
        for finished in run_here(task.scans, task.recipe, device, workers)
        for scan, outcome in zip(*finished)
    }
    return [outcomes[id(scan)] for scan in task.scans]
