"""The same pipeline on a Dask cluster: each Dask worker drives one device and its own readers."""

import logging
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from zernike_gpu import __version__
from zernike_gpu.core.cores import usable_cores
from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.selection import select_device

from .recipe import Recipe
from .records import Entry, Failure, Task
from .relay import lasting_workers, relay
from .running import AnyTask, Finished, completed, run_here
from .workers import WorkerDied

logger = logging.getLogger("zernike_gpu")

_MOST_SCANS_PER_PART = 1024
_PATIENCE = 10  # Seconds, for the scheduler to answer.


def run_on_cluster(
    tasks: Sequence[Task], recipe: Recipe, device: str, jobs: int | None, address: str
) -> Iterator[Finished]:
    """As `run_here`. `device` and `jobs` apply to each Dask worker."""
    work = partial(_run_part, recipe=recipe, device=device, jobs=jobs)
    return parts_on_cluster(tasks, work, address, most=_MOST_SCANS_PER_PART)


def parts_on_cluster(
    tasks: Sequence[AnyTask], work: Callable[..., list[Any]], address: str, *, most: int
) -> Iterator[list[tuple[AnyTask, Any]]]:
    """Each task with its result, as parts of at `most` so many tasks finish.

    `work(part, sharing=...)` runs on a node, where that many Dask workers share the cores, and
    returns a result for each task. A task that kills its process twice gets a Failure.
    """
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

    with client:
        logger.info("waiting for a Dask worker at %s", address)
        client.wait_for_workers(1)
        workers = client.scheduler_info(-1)["workers"].values()
        sharing = max(Counter(worker["host"] for worker in workers).values(), default=1)
        size = min(most, len(tasks) // (8 * max(1, len(workers))) + 1)
        executor = client.get_executor(pure=False)

        def submit(part: list[AnyTask]) -> Future[bytes]:
            call = partial(work, part, sharing=sharing)
            future: Future[bytes] = executor.submit(relay, pickle.dumps(call), __version__)
            return future

        for done, outcomes in completed(
            submit,
            (list(tasks[start : start + size]) for start in range(0, len(tasks), size)),
            window=max(256, 4 * len(workers)),  # Workers may yet join.
            flying={},
            deaths=(KilledWorker, WorkerDied),
            unpack=pickle.loads,
        ):
            yield list(zip(done, outcomes))


def _run_part(
    tasks: list[Task], recipe: Recipe, *, device: str, jobs: int | None, sharing: int
) -> list[Entry | Failure]:
    """On a node, where `sharing` Dask workers share the cores."""
    workers = lasting_workers(jobs or max(1, usable_cores() // sharing))
    device = select_device(device).kind  # A small part says nothing of the whole job's size.
    outcomes = {
        task.row: outcome
        for finished in run_here(tasks, recipe, device, workers)
        for task, outcome in finished
    }
    return [outcomes[task.row] for task in tasks]
