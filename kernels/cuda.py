"""An NVIDIA GPU through CuPy. This is the only module that imports it."""

import weakref
from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike

from .device import BLOCK, Array, Gpu, HostArray, kernel_source, on_host

_SMALL = 1 << 14
_LARGEST_BATCH = 1 << 30  # Enough to hide the launches on the fastest cards.


@cache
def _compiled(file: str, kernel: str) -> Any:
    module = cupy.RawModule(
        code=kernel_source(file), options=("-std=c++17",), name_expressions=[kernel]
    )
    return module.get_function(kernel)


class Cuda(Gpu):
    """One card. Transfers go through pinned memory, which can be tens of times faster."""

    xp = cupy

    def __init__(self, index: int) -> None:
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        memory = properties["totalGlobalMem"]
        super().__init__(f"{properties['name'].decode()}, {memory / 2**30:.0f} GiB")
        self._batch_bytes = min(_LARGEST_BATCH, cupy.cuda.Device(index).mem_info[0] // 3)

    def batch_bytes(self) -> int:
        limit: int = cupy.get_default_memory_pool().get_limit()
        return int(min(self._batch_bytes, limit // 3 if limit else _LARGEST_BATCH))

    def put(self, array: Array) -> Array:
        if not (on_host(array) and 0 < array.nbytes <= _SMALL):
            return cupy.asarray(array, order="C")
        # The driver takes a small copy at once, in half the time that CuPy spends on pinning it.
        array = np.ascontiguousarray(array)
        copy = cupy.empty(array.shape, array.dtype)
        copy.data.copy_from_host_async(array.ctypes.data, array.nbytes)
        return copy

    def get_later(self, array: Array) -> Callable[[], HostArray]:
        pinned: HostArray = cupyx.empty_pinned(array.shape, array.dtype)
        stream = cupy.cuda.get_current_stream()
        if not array.flags.c_contiguous:
            array = array.copy()
        array.data.copy_to_host_async(pinned.ctypes.data, array.nbytes, stream)
        copied = stream.record()
        weakref.finalize(pinned, copied.synchronize)  # Unread or not, it must not be reused sooner.

        def wait() -> HostArray:
            copied.synchronize()
            return pinned

        return wait

    def _staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        if prod(shape) * np.dtype(dtype).itemsize <= _SMALL:
            return np.empty(shape, dtype)
        pinned: HostArray = cupyx.empty_pinned(shape, dtype)
        return pinned

    def launch(self, file: str, kernel: str, grid: tuple[int, ...], *args: Array | int) -> None:
        if all(grid):
            _compiled(file, kernel)(grid, (BLOCK,), args)


@cache
def _open(index: int) -> Cuda:
    device = Cuda(index)
    # A driver can list a card for which this CuPy cannot compile or load anything.
    cupy.RawKernel('extern "C" __global__ void probe() {}', "probe")((1,), (1,), ())
    cupy.cuda.get_current_stream().synchronize()
    return device


def current_gpu() -> Cuda:
    """CuPy's current card, after checking that it runs a kernel."""
    return _open(cupy.cuda.runtime.getDevice())
