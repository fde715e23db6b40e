"""A GPU without a GPU: the real launchers and the real CUDA source, run on the host.

This checks indexing, barriers and arithmetic, and its arrays allow only what CuPy's do. It cannot
check races, speed, or the calls to the driver in kernels/cuda.py.
"""

import ctypes
import hashlib
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

from zernike_gpu.kernels.device import Gpu, kernel_source, on_host

from .strict_cupy import DeviceArray, cupy

SHIM = Path(__file__).with_name("shim.hpp")
LIBRARIES = Path(__file__).parents[2] / ".pytest_cache" / "kernels"
FLAGS = "-std=c++17 -O1 -g0 -w -shared -fPIC -nostdlib++ -nostdinc++ -fno-exceptions"
_ONE_LAUNCH_AT_A_TIME = threading.Lock()  # A compiled kernel keeps its threads in static memory.


@cache
def compiled(file, kernel):
    """A kernel's launcher. Libraries are kept by their source's hash, for all workers and runs."""
    text = f"{SHIM.read_text()}\n{kernel_source(file)}\nEXPORT({kernel})\n"
    library = LIBRARIES / f"{hashlib.sha256((FLAGS + text).encode()).hexdigest()}.so"
    if not library.exists():
        LIBRARIES.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=LIBRARIES) as folder:
            source, draft = Path(folder, "kernel.cpp"), Path(folder, "kernel.so")
            source.write_text(text)
            command = [sys.executable, "-m", "ziglang", "c++", *FLAGS.split(), source, "-o", draft]
            subprocess.run(command, check=True)
            draft.replace(library)
    return ctypes.CDLL(str(library)).launch


class HostGpu(Gpu):
    xp = cupy

    def __init__(self):
        super().__init__("host shim")

    def batch_bytes(self):
        return 1 << 30

    def put(self, array):
        return cupy.asarray(np.atleast_1d(array) if on_host(array) else array, order="C")

    def get_later(self, array):
        if not isinstance(array, DeviceArray):
            raise TypeError(f"only a device array can be copied to the host, not {type(array)}")
        copy = array.get()
        return lambda: copy

    def launch(self, file, kernel, grid, *args):
        assert all(type(size) is int for size in grid)
        words = [arg if type(arg) is int else _address(kernel, arg) for arg in args]
        packed = (ctypes.c_longlong * len(words))(*words)
        x, y, z = (*grid, 1, 1)[:3]
        with _ONE_LAUNCH_AT_A_TIME:
            status = compiled(file, kernel)(x, y, z, len(words), packed)
        assert status == 0, ["", "wrong number of arguments", "threads missed a barrier"][status]


def _address(kernel, array):
    if not isinstance(array, DeviceArray):
        raise TypeError(f"{kernel} takes device arrays and Python's integers, not {type(array)}")
    assert array.flags.c_contiguous, f"{kernel} would misread an array that is not in C order"
    return array.memory.ctypes.data
