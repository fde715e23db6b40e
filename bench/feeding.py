"""What `extract`'s main process costs when it feeds a device that does no work."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import process_time
from unittest.mock import patch

import numpy as np

from zernike_gpu.kernels.device import Device, Gpu
from zernike_gpu.moments.stages import Integrated, pack_crops
from zernike_gpu.pipeline.extraction import Resources, run_extraction
from zernike_gpu.pipeline.inputs import Inputs as Sources
from zernike_gpu.pipeline.recipe import Recipe

from .inputs import Inputs
from .report import Row


class IdleDevice(Device):
    crop_above = Gpu.crop_above

    def batch_bytes(self) -> int:
        return 1 << 30


def _pack_only(device, crops, settings) -> Integrated:
    count = len(pack_crops(device, crops))
    ones = np.ones(count)
    return Integrated(ones, np.zeros((count, 3)), ones, {}, census=np.ones((count, 4), int))


@contextmanager
def _idle_device() -> Iterator[None]:
    """Masks are packed for it, and its descriptors are random numbers, as long to write as any."""
    rng, device = np.random.default_rng(0), IdleDevice()
    stand_ins = {
        "pipeline.running.gpu_may_be_usable": lambda: True,
        "pipeline.running.select_device": lambda *request: device,
        "moments.batching.integrate_masks": _pack_only,
        "moments.engine.recombine": lambda _, sums, to: rng.random((len(sums), to.width)),
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(f"zernike_gpu.{name}", stand_in))
        yield


def main_process(inputs: Inputs) -> Row:
    """The slope between a tenth of the scans and all, which leaves out the start."""
    sizes, seconds = (20, 200, 2000), []
    for size in sizes:
        sources, table = Sources([inputs.linked((inputs.subject,), size)]), f"idle{size}.csv"
        with _idle_device():
            start = process_time()
            done = run_extraction(
                sources, Recipe.of(), Resources("cuda"), output=inputs.scratch / table
            )
            seconds.append(process_time() - start)
        if (done.sidecar.rows, done.failures) != (size, []):
            raise RuntimeError("the table is not whole")
    each = (seconds[2] - seconds[1]) / (sizes[2] - sizes[1])
    return Row("the main process's CPU time for an aseg.mgz", "ms", None, 1e3 * each, 0.3)
