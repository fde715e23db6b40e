"""The commands that describe this machine."""

import platform
from importlib.metadata import packages_distributions, version
from typing import Annotated

from typer import Exit, Option

from zernike_gpu import __version__
from zernike_gpu.errors import DeviceError

from . import options
from .terminal import say


def info(
    check: Annotated[
        bool, Option("--check", help="Also run every GPU path on a small input, against the CPU.")
    ] = False,
) -> None:
    """Show which device would be used, and why.

    \b
    Example:
      zernike-gpu info --check
    """
    from zernike_gpu.core.cores import usable_cores
    from zernike_gpu.kernels.selection import gpu_obstacle, select_device

    obstacle = gpu_obstacle()
    print(f"zernike-gpu {__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(f"device: {select_device('cpu' if obstacle else 'cuda')}")
    print(f"GPU: {f'not usable, because {obstacle.reason}' if obstacle else 'usable'}")
    print(f"cores: {usable_cores()}")
    names = ["numpy", "scipy", "scikit-image", "nibabel", *packages_distributions().get("cupy", [])]
    print("libraries:", ", ".join(f"{name} {version(name)}" for name in names))
    if not check:
        return
    if obstacle:
        raise DeviceError(f"there is no GPU to check: {obstacle.reason}")
    _check_gpu()


def _check_gpu() -> None:
    from zernike_gpu.selfcheck import check_gpu

    print(f"\n{'On synthetic data':34}{'GPU and CPU':14}{'differ by':>10}{'allowed':>10}")
    failed = 0
    for outcome in check_gpu():
        if outcome.crash:
            print(f"{outcome.name:34}CRASHED", flush=True)
            say(outcome.crash)
        else:
            verdict = "agree" if outcome.agrees else "DIFFER"
            figures = f"{outcome.difference:10.0e}{outcome.tolerance:10.0e}"
            print(f"{outcome.name:34}{verdict:14}{figures}", flush=True)
        if not outcome.agrees:
            failed += 1
    if failed:
        say(f"error: {failed} of these paths failed; use --device cpu, and report this output")
        raise Exit(1)
    print("Every path agrees. Differences are shares of the largest value.")


def bench(
    shapes: Annotated[int, Option(min=1, help="How many shapes the GPU gets at once.")] = 2000,
    order: options.Order = 20,
    precision: options.Precision = "float64",
    device: options.Device = "auto",
) -> None:
    """Time the GPU against the CPU reference, after checking that they agree.

    \b
    Example:
      zernike-gpu bench --precision float32
    """
    from zernike_gpu.benchmark import compare
    from zernike_gpu.kernels.selection import gpu_obstacle, select_device

    chosen = select_device(device)
    rows = list(compare(chosen, shapes, order, precision))
    print(f"Synthetic hippocampi at order {order}. The CPU uses one core, in float64.")
    header = f"{'':34}{'CPU':>10}"
    if rows[0].gpu:
        header += f"{'GPU':>15}{'speed-up':>10}{'differ by':>11}"
    print(header)
    for row in rows:
        gpu = f"{row.gpu:15,.0f}{row.gpu / row.cpu:9,.0f}x{row.error:11.0e}" if row.gpu else ""
        print(f"{f'{row.work}, {row.unit}':34}{row.cpu:10,.0f}{gpu}")
    if device == "auto" and (obstacle := gpu_obstacle()):
        print(f"There is no GPU to compare with: {obstacle.reason}.")
