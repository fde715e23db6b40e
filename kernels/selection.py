"""Choosing a device, and saying what stands in the way of the GPU."""

import ctypes
import logging
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from math import inf
from pathlib import Path
from typing import TypeAlias

from zernike_gpu.errors import DeviceError, SettingsError

from .device import CPU, Device

logger = logging.getLogger("zernike_gpu")

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA = "0x10de"
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # In the driver's CUdevice_attribute.
_TURING = (7, 5)  # The oldest compute capability that CUDA 13 compiles for.

SECONDS_TO_OPEN = 1.2
"""An estimate of what importing CuPy and starting a card add to a command."""
Seconds: TypeAlias = float | Callable[[], float]

_spent_on_cpu = 0.0  # Seconds of small jobs, so that a loop of them opens the GPU in the end.


@dataclass(frozen=True)
class Obstacle:
    """Why no GPU can be used."""

    reason: str
    gpu_present: bool


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _driver_version() -> int | None:
    """The newest CUDA major version that the NVIDIA driver runs, if there is a driver."""
    driver = _driver()
    if driver is None:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def _compute_capabilities() -> list[tuple[int, int]]:
    """Of each card that the driver shows. Its calls return 0 when they succeed."""
    driver, count = _driver(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    found = []
    for index in range(count.value):
        card, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        if not (
            driver.cuDeviceGet(ctypes.byref(card), index)
            or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, card)
            or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, card)
        ):
            found.append((major.value, minor.value))
    return found


def suitable_cuda() -> int:
    """12 or 13: the newest CUDA that neither the driver nor any of its cards is too old for."""
    if _driver_version() == 12 or any(card < _TURING for card in _compute_capabilities()):
        return 12
    return 13


def _installation() -> str:
    """The commands that put the right build of CuPy in place. Two builds cannot share a Python."""
    cuda = suitable_cuda()
    install = f'pip install ".[cuda{cuda}]" in the zernike-gpu folder'
    builds = sorted(set(packages_distributions().get("cupy", [])))
    if builds in ([], [f"cupy-cuda{cuda}x"]):
        return install
    return f"pip uninstall {' '.join(builds)}, and then {install}"


def _current_gpu() -> Device:
    from .cuda import current_gpu

    return current_gpu()


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed."""
    return _driver_version() is not None


def gpu_may_be_usable() -> bool:
    """A guess that, unlike `gpu_obstacle`, does not wait for CuPy to start."""
    return find_spec("cupy") is not None and has_driver()


@cache
def gpu_obstacle() -> Obstacle | None:
    """What is missing for the GPU, or None if it runs."""
    version = _driver_version()
    if version is None:
        if any(path.read_text().strip() == _NVIDIA for path in _PCI_DEVICES.glob("*/vendor")):
            return Obstacle(
                "there is an NVIDIA card but no driver; install NVIDIA's driver "
                "(in a container, pass --gpus all)",
                gpu_present=True,
            )
        return Obstacle("no NVIDIA driver was found", gpu_present=False)
    if version < 12:
        return Obstacle("the NVIDIA driver predates CUDA 12; update it", gpu_present=True)
    if find_spec("cupy") is None:
        return Obstacle(f"CuPy is not installed; run {_installation()}", gpu_present=True)
    try:
        _current_gpu()
    except Exception as error:  # CuPy's failures to start share no narrower base class.
        cause = " ".join(str(error).split())
        if "cudaErrorNoDevice" in cause:
            return Obstacle(
                "the NVIDIA driver shows no card; check nvidia-smi and CUDA_VISIBLE_DEVICES",
                gpu_present=False,
            )
        return Obstacle(
            f"CuPy cannot run a kernel ({cause}); for the build that suits this driver and card, "
            f"run {_installation()}",
            gpu_present=True,
        )
    return None


def check_request(request: str | Device) -> None:
    if not isinstance(request, Device) and request not in ("auto", "cuda", "cpu"):
        raise SettingsError(f"device is {request!r}; use 'auto', 'cuda' or 'cpu'")


def sized_request(request: str, cpu_seconds: Seconds) -> str:
    """The request, or "cpu" if it is "auto" and the job would not repay opening the GPU."""
    global _spent_on_cpu
    if request != "auto":
        return request
    has_been_opened = gpu_obstacle.cache_info().currsize > 0
    if has_been_opened or not gpu_may_be_usable():
        return request
    total = _spent_on_cpu + (cpu_seconds() if callable(cpu_seconds) else cpu_seconds)
    if total >= SECONDS_TO_OPEN:
        return request
    _spent_on_cpu = total
    logger.info("device: %s, since so little work would not repay opening the GPU", CPU)
    return "cpu"


def select_device(request: str | Device = "auto", cpu_seconds: Seconds = inf) -> Device:
    """The device on which to compute. Every `device` argument takes the result.

    Args:
        request: "cpu" is NumPy, and never imports CuPy. "cuda" is CuPy's current card. "auto" is
            that card if it runs a kernel, and otherwise the CPU; it logs its choice, and warns
            when it passes over a GPU that is present but unusable. A device is returned as it is.
        cpu_seconds: About how long the job would take on the CPU, or a function that says so and
            is called only if that matters. Until a process has opened the GPU, "auto" takes the
            CPU for jobs that add up to less than 1.2 s, which opening it is taken to cost.

    Returns:
        A device, whose `kind` is "cpu" or "cuda" and whose `name` describes it.

    Raises:
        DeviceError: "cuda" cannot be used. The message says what to install.
        SettingsError: The request is none of these.

    >>> device = select_device("cpu")
    >>> print(device)
    cpu (NumPy)
    >>> select_device(device) is device
    True
    """
    if isinstance(request, Device):
        return request
    check_request(request)
    if sized_request(request, cpu_seconds) == "cpu":
        return CPU
    obstacle = gpu_obstacle()
    if obstacle and request == "cuda":
        raise DeviceError(f"device 'cuda' is not usable: {obstacle.reason}. Or use device 'cpu'.")
    if obstacle and obstacle.gpu_present:
        warnings.warn(f"using the CPU because {obstacle.reason}", RuntimeWarning, stacklevel=2)
    device = CPU if obstacle else _current_gpu()
    if request == "auto":
        logger.info("device: %s", device)
    return device
