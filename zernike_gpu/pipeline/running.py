"""Keeping readers and the device busy: from scans to outcomes, as they finish."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from itertools import chain, islice
from math import inf
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

from zernike_gpu.core.cores import usable_cores
from zernike_gpu.kernels.device import CPU, one_blas_thread
from zernike_gpu.kernels.selection import gpu_may_be_usable, select_device, sized_request

from .inputs import encode_files
from .measuring import (
    finish_scans,
    read_and_finish,
    read_scans,
    seconds_per_scan,
    seconds_to_finish,
)
from .recipe import Recipe
from .records import Entry, Failure, Task
from .workers import WorkerDied, Workers

Finished: TypeAlias = list[tuple[Task, Entry | Failure]]


class _Numbered(Protocol):
    row: int  # which no two tasks of a run share


AnyTask = TypeVar("AnyTask", bound=_Numbered)

_MOST_SCANS_PER_PART = 64
_BYTES_PER_PART = 1 << 20
_BYTES_PER_PART_FOR_A_GPU = 8 << 20  # Each part costs the one process that feeds it about 1 ms.
_PARTS_AHEAD = 6  # For each worker: enough to ride out a long batch on the device.
_HEAD_START = 10  # Times as many parts, for the seconds that a GPU takes to start.
_WORTH_A_PROCESS = 8  # Scans. Fewer, if small, are done sooner than a process starts.


def _file_size(task: Task) -> int:
    """Of the segmentation and any other images."""
    paths: list[Path] = [task.scan.path]
    encode_files(task.files, paths.append)
    size = 0
    for path in paths:
        if path not in task.scan.stats:
            with suppress(OSError):
                size += path.stat().st_size
    return size


def workers_needed(tasks: Sequence[Task], jobs: int | None) -> int:
    """0 where the scans are best done in this process."""
    if len(tasks) <= _WORTH_A_PROCESS and sum(map(_file_size, tasks[1:])) < _BYTES_PER_PART // 4:
        return 0
    return min(jobs or usable_cores(), len(tasks))


def run_here(
    tasks: Sequence[Task], recipe: Recipe, request: str, workers: Workers | None
) -> Iterator[Finished]:
    """Workers read. On a CPU they also measure; a GPU is fed from this process."""
    if workers is None:
        with one_blas_thread():
            scans = read_scans(tasks, recipe)
            device = select_device(request, lambda: seconds_to_finish(scans, recipe))
            outcomes = finish_scans(scans, recipe, device)
        yield list(zip(tasks, outcomes))
        return

    request = sized_request(request, lambda: _cpu_seconds(tasks, recipe, workers))
    expects_gpu = request != "cpu" and gpu_may_be_usable()
    parts = _parts(
        tasks,
        most_scans=min(_MOST_SCANS_PER_PART, len(tasks) // (8 * workers.count) + 1),
        most_bytes=_BYTES_PER_PART_FOR_A_GPU if expects_gpu else _BYTES_PER_PART,
    )
    window = _PARTS_AHEAD * workers.count
    # Read while the GPU starts, and take back whatever has not begun by then.
    head_start = _HEAD_START * window if expects_gpu else 0
    early = {workers.submit(read_scans, part, recipe): part for part in islice(parts, head_start)}
    device = select_device(request)
    if device is not CPU:
        for family in recipe.families.values():
            family.warm_up(device)
    undone, begun = [], {}
    for future, part in early.items():
        if future.cancel() or device is CPU:
            undone.append(part)
        else:
            begun[future] = part
    del early  # It would keep every early result in memory.

    work = read_and_finish if device is CPU else read_scans
    for done, results in completed(
        lambda part: workers.submit(work, part, recipe),
        chain(undone, parts),
        window=window,
        flying=begun,
    ):
        if device is not CPU:
            results = finish_scans(results, recipe, device)
        yield list(zip(done, results))


def _cpu_seconds(tasks: Sequence[Task], recipe: Recipe, workers: Workers) -> float:
    """How long the `workers` would take over what a GPU can do, if the scans are like the first."""
    try:
        each: float = workers.submit(seconds_per_scan, tasks[0], recipe).result()
    except WorkerDied:  # It is listed when it is measured.
        return inf
    return each * len(tasks) / workers.count


def _parts(tasks: Sequence[Task], most_scans: int, most_bytes: int) -> Iterator[list[Task]]:
    part: list[Task] = []
    size = 0
    for task in tasks:
        part.append(task)
        size += _file_size(task)
        if len(part) >= most_scans or size >= most_bytes:
            yield part
            part, size = [], 0
    if part:
        yield part


def completed(
    submit: Callable[[list[AnyTask]], Future[Any]],
    parts: Iterable[list[AnyTask]],
    *,
    window: int,
    flying: dict[Future[Any], list[AnyTask]],
    deaths: tuple[type[Exception], ...] = (WorkerDied,),
    unpack: Callable[[Any], list[Any]] = list,
) -> Iterator[tuple[list[AnyTask], list[Any]]]:
    """Keep `window` parts in flight, and yield those that finish, with a result per scan.

    `flying` holds any that were submitted already, and `unpack` turns a part's answer into its
    results. When a part's process dies, its scans are tried once more, one by one. A scan that
    kills a process then is a Failure.
    """
    fresh = iter(parts)
    suspects: deque[AnyTask] = deque()
    retried: set[int] = set()
    tasks: list[AnyTask] = []
    results: list[Any] = []
    while True:
        for _ in range(window - len(flying)):
            part = [suspects.popleft()] if suspects else next(fresh, None)
            if part:
                flying[submit(part)] = part
        if tasks:  # Only now, so that the workers have work while the caller has its own.
            yield tasks, results
            tasks, results = [], []
        if not flying:
            return
        for future in islice(wait(flying, return_when=FIRST_COMPLETED).done, window):
            part = flying.pop(future)
            try:
                results += unpack(future.result())
            except deaths as error:
                if part[0].row not in retried:
                    retried.update(task.row for task in part)
                    suspects += part
                    continue
                cause = f"the process that read it died twice ({str(error)[:80]})"
                remedy = "check the file, or use fewer jobs if memory ran out"
                results.append(Failure(f"{cause}; {remedy}", killed_process=True))
            tasks += part
