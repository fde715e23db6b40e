"""Sharing a machine's cores and its GPU among worker processes, and what each of them does."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, TypeAlias

from zernike_gpu.core.cores import usable_cores
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import DeviceError, SettingsError
from zernike_gpu.kernels.selection import has_driver
from zernike_gpu.pipeline.records import Failure
from zernike_gpu.pipeline.relay import lasting_workers
from zernike_gpu.pipeline.running import completed
from zernike_gpu.pipeline.workers import Workers

from .derivative import t1_file, withdraw, write_result
from .hippocampi import Batch, find_hippocampi, read_t1

_GPU_BATCH = 8  # Scans.
_GPU_BYTES_PER_PROCESS = 5 << 30  # For CUDA itself, and 16 boxes of about 0.2 GB.
_CORES_PER_GPU_PROCESS = 4
_MOST_GPU_PROCESSES = 8


@dataclass(slots=True)
class Task:
    row: int  # the scan's place among the inputs
    scan: Scan
    labels: Path  # to write


Outcomes: TypeAlias = list[tuple[Task, Failure | None]]


class Plan(NamedTuple):
    """Each process takes a batch at a time. Its threads read, resample and write the scans."""

    device: str
    processes: int
    threads: int = 1
    batch: int = 1


def require_extra(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise SettingsError(
            'this needs PyTorch and pooch; run pip install ".[segment]" in the zernike-gpu folder'
        )


def plan_for(request: str, cores: int) -> Plan:
    """On a GPU, several processes take turns, so that some read while another's batch runs."""
    require_extra("torch")
    if request == "cpu":
        return Plan("cpu", processes=cores)
    if not has_driver():
        obstacle = "no NVIDIA driver was found"
    elif (memory := _gpu_memory()) is None:
        obstacle = "this build of PyTorch sees no GPU; install one for this driver's CUDA"
    else:
        processes = min(
            cores // _CORES_PER_GPU_PROCESS, memory // _GPU_BYTES_PER_PROCESS, _MOST_GPU_PROCESSES
        )
        processes = max(1, processes)
        return Plan("cuda", processes, threads=cores // processes, batch=_GPU_BATCH)
    if request == "cuda":
        raise DeviceError(f"device 'cuda' is not usable: {obstacle}. Or use device 'cpu'.")
    if has_driver():
        warnings.warn(f"using the CPU because {obstacle}", RuntimeWarning, stacklevel=2)
    return Plan("cpu", processes=cores)


def _gpu_memory() -> int | None:
    from .networks import gpu_memory

    return gpu_memory()


def run_here(
    tasks: Sequence[Task], weights: Mapping[str, bytes], plan: Plan, workers: Workers
) -> Iterator[Outcomes]:
    """Each scan's failure or None, as its batch finishes."""
    size = min(plan.batch, -(-len(tasks) // workers.count))
    for done, failures in completed(
        lambda part: workers.submit(segment_batch, part, weights, plan),
        (list(tasks[start : start + size]) for start in range(0, len(tasks), size)),
        window=2 * workers.count,
        flying={},
    ):
        yield list(zip(done, failures))


def run_on_node(
    tasks: list[Task], *, weights: Mapping[str, bytes], device: str, jobs: int | None, sharing: int
) -> list[Failure | None]:
    """On a cluster's node, where `sharing` Dask workers share the cores."""
    plan = _plan_of_node(device, jobs or max(1, usable_cores() // sharing))
    failures = {
        task.row: failure
        for outcomes in run_here(tasks, weights, plan, lasting_workers(plan.processes))
        for task, failure in outcomes
    }
    return [failures[task.row] for task in tasks]


_plan_of_node = cache(plan_for)  # Later, the GPU's memory is taken by the plan's own processes.


def segment_batch(
    tasks: Sequence[Task], weights: Mapping[str, bytes], plan: Plan
) -> list[Failure | None]:
    """In a worker: read these T1s, segment them together, and write each one's files."""
    # PyTorch then asks Linux for huge pages, which saves a sixth of a CPU's time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    from .networks import Networks

    scans = {task.row: task.scan for task in tasks}
    labels = {task.row: task.labels for task in tasks}
    paths = {row: scan.path for row, scan in scans.items()}
    batch = Batch(plan.threads)
    files = batch.step(t1_file, paths, labels)
    cleared = batch.step(withdraw, files, labels)
    t1s = batch.step(read_t1, {row: paths[row] for row in cleared})
    found = find_hippocampi(t1s, Networks.load(weights, plan.device), batch)
    batch.step(write_result, found, scans, files, labels)
    return [batch.failures.get(task.row) for task in tasks]
