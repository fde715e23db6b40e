"""Keeping readers and the device busy: from scans to outcomes, as they finish."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TypeAlias

from zernike_gpu.core.cores import usable_cores
from zernike_gpu.kernels.device import CPU, Device, one_blas_thread
from zernike_gpu.kernels.selection import gpu_may_be_usable, select_device
from zernike_gpu.moments.engine import compute
from zernike_gpu.moments.projections import to_descriptors
from zernike_gpu.pipeline.workers import WorkerDied, Workers
from zernike_gpu.shapes.mask import Mask

from .measuring import Record, measure_scans
from .reading import Failure, Reading, read_scan
from .recipe import Recipe, Scan

Finished: TypeAlias = tuple[list[Scan], list[Record | Failure]]

_MOST_SCANS_PER_TASK = 64
_BYTES_PER_TASK = 1 << 20
_TASKS_AHEAD = 6  # For each worker: enough to ride out a long batch on the device.
_HEAD_START = 10  # Times as many tasks, for the seconds that a GPU takes to start.
_WORTH_A_PROCESS = 8  # Scans. Fewer, if small, are done sooner than a process starts.


def _file_size(scan: Scan) -> int:
    with suppress(OSError):
        return sum(path.stat().st_size for path in [scan.path, *(scan.images or {}).values()])
    return 0


def workers_needed(scans: Sequence[Scan], jobs: int | None) -> int:
    """0 where the scans are best done in this process."""
    if len(scans) <= _WORTH_A_PROCESS and sum(map(_file_size, scans[1:])) < _BYTES_PER_TASK // 4:
        return 0
    return min(jobs or usable_cores(), len(scans))


def read_all(scans: list[Scan], recipe: Recipe) -> list[Reading | Failure]:
    return [read_scan(scan, recipe) for scan in scans]


def read_and_measure(
    scans: list[Scan], recipe: Recipe, device: Device = CPU
) -> list[Record | Failure]:
    return measure_scans(scans, read_all(scans, recipe), recipe, device)


def run_here(
    scans: Sequence[Scan], recipe: Recipe, request: str, workers: Workers | None
) -> Iterator[Finished]:
    """Workers read. On a CPU they also measure; a GPU is fed from this process."""
    if workers is None:
        with one_blas_thread():
            outcomes = read_and_measure(list(scans), recipe, select_device(request))
        yield list(scans), outcomes
        return

    parts = _tasks(scans, min(_MOST_SCANS_PER_TASK, len(scans) // (8 * workers.count) + 1))
    window = _TASKS_AHEAD * workers.count
    # Read while the GPU starts, and take back whatever has not begun by then.
    head_start = _HEAD_START * window if request != "cpu" and gpu_may_be_usable() else 0
    early = {workers.submit(read_all, part, recipe): part for part in islice(parts, head_start)}
    device = select_device(request)
    if device is not CPU:  # Load the kernels and the fixed matrices.
        settings = replace(recipe.measured, scale="gyration")
        compute(
            [Mask([[[1]]])], settings, to_descriptors(settings.order, settings.chebyshev), device
        )
    undone = [part for future, part in early.items() if future.cancel() or device is CPU]
    begun = {f: part for f, part in early.items() if not (f.cancelled() or device is CPU)}
    del early

    task = read_and_measure if device is CPU else read_all
    for done, results in completed(
        lambda part: workers.submit(task, part, recipe), chain(undone, parts), window, begun
    ):
        yield done, results if device is CPU else measure_scans(done, results, recipe, device)


def _tasks(scans: Sequence[Scan], most: int) -> Iterator[list[Scan]]:
    part: list[Scan] = []
    size = 0
    for scan in scans:
        part.append(scan)
        size += _file_size(scan)
        if len(part) >= most or size >= _BYTES_PER_TASK:
            yield part
            part, size = [], 0
    if part:
        yield part


def completed(
    submit: Callable[[list[Scan]], Future[Any]],
    parts: Iterable[list[Scan]],
    window: int,
    flying: dict[Future[Any], list[Scan]],
    death: type[Exception] = WorkerDied,
) -> Iterator[tuple[list[Scan], list[Any]]]:
    """Keep `window` parts in flight, and yield those that finish, with a result per scan.

    `flying` holds any that were submitted already. When a part's process dies, its scans are tried
    once more, one by one. A scan that kills a process then is a Failure.
    """
    fresh = iter(parts)
    suspects: deque[Scan] = deque()
    retried: set[int] = set()
    scans: list[Scan] = []
    results: list[Any] = []
    while True:
        for _ in range(window - len(flying)):
            if part := [suspects.popleft()] if suspects else next(fresh, None):
                flying[submit(part)] = part
        if scans:  # Only now, so that the workers have work while the caller has its own.
            yield scans, results
            scans, results = [], []
        if not flying:
            return
        for future in islice(wait(flying, return_when=FIRST_COMPLETED).done, window):
            part = flying.pop(future)
            try:
                results += future.result()
            except death as error:
                if id(part[0]) not in retried:
                    retried.update(map(id, part))
                    suspects += part
                    continue
                cause = f"the process that read it died twice ({str(error)[:80]})"
                remedy = "check the file, or use fewer jobs if memory ran out"
                results.append(Failure(f"{part[0].path}: {cause}; {remedy}"))
            scans += part
