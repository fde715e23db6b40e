"""Where arrays live and kernels run."""

from collections.abc import Callable, Hashable, Sequence
from importlib.resources import files
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import threadpool_limits

Array: TypeAlias = Any
"""A NumPy or CuPy array."""
HostArray: TypeAlias = NDArray[Any]

_HOST_TYPES = (np.ndarray, np.generic)

BLOCK = 256
"""Threads per block, in every kernel."""


def on_host(array: Array) -> bool:
    return isinstance(array, _HOST_TYPES)


def to_host(array: Array) -> HostArray:
    host: HostArray = array if on_host(array) else array.get()
    return host


def one_blas_thread() -> Any:
    """A context in which the last bit does not depend on the number of cores.

    It is also quicker: on this package's small matrices, threads mostly wait for each other.
    """
    return threadpool_limits(1, "blas")


def kernel_source(file: str) -> str:
    """One kernel file with its header in place, because CuPy's cache ignores included files."""
    folder = files(__package__)
    parts = [(folder / name).read_text(encoding="utf-8") for name in ("common.cuh", f"{file}.cu")]
    return "\n".join([f"constexpr int BLOCK = {BLOCK};", *parts])


class Device:
    """The CPU: NumPy arrays and the kernels' twins."""

    kind = "cpu"
    xp: Any = np
    crop_above = 0
    """Masks with more voxels than this are cut to their bounding box before they are packed."""
    out_of_memory: tuple[type[Exception], ...] = ()
    """What a batch raises when it does not fit, and a smaller one might."""

    def __init__(self, name: str = "NumPy") -> None:
        self.name = name
        self._constants: dict[Hashable, Array] = {}

    def __str__(self) -> str:
        return f"{self.kind} ({self.name})"

    def batch_bytes(self) -> int:
        """Working memory for one batch. None on a CPU, where one shape at a time stays in cache."""
        return 0

    def put(self, array: Array) -> Array:
        """The array on this device, in C order."""
        return np.ascontiguousarray(to_host(array))

    def get(self, array: Array) -> HostArray:
        """The array on the host, once the device has finished writing it."""
        return np.array(self.get_later(array)())

    def get_later(self, array: Array) -> Callable[[], HostArray]:
        """Queue a copy to the host, and return a function that waits for it.

        Its result may be scarce pinned memory, so copy it and let it go.
        """
        return lambda: to_host(array)

    def concatenate(self, arrays: Sequence[Array], dtype: DTypeLike) -> Array:
        """A new flat array on this device, holding each array in C order."""
        hosts = [to_host(array) for array in arrays]
        flat = self._staging((sum(array.size for array in hosts),), dtype)
        return self.put(np.concatenate(hosts, axis=None, out=flat, casting="unsafe"))

    def _staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        """Host memory from which `put` is quick."""
        return np.empty(shape, dtype)

    def constant(self, make: Callable[..., HostArray], *args: Hashable) -> Array:
        """`make(*args)`, computed once and kept on this device."""
        key = (make, args)
        if key not in self._constants:
            self._constants[key] = self.put(make(*args))
        return self._constants[key]


class Gpu(Device):
    """A device that runs the CUDA source."""

    kind = "cuda"
    crop_above = 1 << 18  # Sending a small mask whole is quicker than finding its box.
    # Not only CuPy's kind of MemoryError: once cuML is imported, it is RMM that allocates.
    out_of_memory = (MemoryError,)

    def concatenate(self, arrays: Sequence[Array], dtype: DTypeLike) -> Array:
        if all(map(on_host, arrays)):
            return super().concatenate(arrays, dtype)
        return self.xp.concatenate([self.xp.asarray(array, dtype).ravel() for array in arrays])

    def launch(self, file: str, kernel: str, grid: tuple[int, ...], *args: Array | int) -> None:
        """Queue `kernel` of `file`.cu on `grid` blocks. Integers arrive as 64 bits."""
        raise NotImplementedError


CPU = Device()
