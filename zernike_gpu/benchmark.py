"""The GPU against the CPU reference on this machine, with synthetic hippocampi."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from zernike_gpu import synthetic
from zernike_gpu.errors import DeviceError
from zernike_gpu.kernels.device import CPU, Device, HostArray, one_blas_thread
from zernike_gpu.moments.api import descriptors
from zernike_gpu.moments.settings import TOLERANCE, Precision
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import MeshBatch

_DISTINCT = 16


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    cpu: float  # units a second, on one core in float64
    gpu: float | None = None
    error: float | None = None  # between the two


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median time of a call that has been warmed up."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def disagreement(values: HostArray, reference: HostArray, tolerance: float) -> float:
    """The worst error, as a share of each shape's largest descriptor. NaN never passes."""
    error = float((abs(values - reference).max(-1) / reference.max(-1)).max())
    if not error <= tolerance:
        raise DeviceError(
            f"the results differ from the reference by {error:.1e}, over {tolerance:.0e}; "
            "use device 'cpu', and report this with the output of `zernike-gpu info`"
        )
    return error


def compare(device: Device, shapes: int, order: int, precision: Precision) -> Iterator[Row]:
    """Time each kind of input on the CPU and, after checking its answers, on the device."""
    rng = np.random.default_rng(0)
    arrays = [synthetic.hippocampus(rng) for _ in range(min(shapes, _DISTINCT))]
    masks = [Mask(array) for array in arrays]
    meshes = [synthetic.surface(array) for array in arrays]
    many = np.arange(shapes) % len(arrays)
    works: list[tuple[str, str, Any, Any, HostArray]] = [
        ("masks in host memory", "masks/s", masks, many, np.ones(len(masks))),
        ("one mask at a time", "masks/s", masks[:1], many[:1], np.ones(1)),
        ("meshes, packed", "triangles/s", meshes, many, np.array([len(m.faces) for m in meshes])),
    ]
    for work, unit, distinct, picks, units in works:
        with one_blas_thread():
            reference = descriptors(distinct, order, CPU)
            cpu = units.sum() / seconds(partial(descriptors, distinct, order, CPU), 3)
        if device is CPU:
            yield Row(work, unit, cpu)
            continue
        batch: Any = [distinct[pick] for pick in picks]
        if distinct is meshes:
            batch = MeshBatch.pack(batch, device)
        on_device = partial(descriptors, batch, order, device, precision=precision)
        error = disagreement(on_device(), reference[picks], TOLERANCE[precision])
        yield Row(work, unit, cpu, units[picks].sum() / seconds(on_device), error)
