"""A feature family from outside the package: each region's number of slices along one axis.

It goes wrong on purpose for subjects whose names start with "refused", "buggy" or "fatal".
"""

import os
import signal
from dataclasses import dataclass

from zernike_gpu.core.columns import Column
from zernike_gpu.errors import FileError
from zernike_gpu.features.family import Family, Values
from zernike_gpu.features.options import Options, option
from zernike_gpu.features.registry import Registration

REGISTRATION = Registration(f"{__name__}:Slices", f"{__name__}:SlicesOptions")


@dataclass(frozen=True)
class SlicesOptions(Options):
    slice_axis: int = option(0, help="The axis along which to count slices.")


class Slices(Family):
    def settings(self):
        return {"slice_axis": self.options.slice_axis}

    def read(self, scan, files, segmentation):
        if scan.subject.startswith("refused"):
            raise FileError("its slices cannot be counted")
        if scan.subject.startswith("buggy"):
            planted_bug()
        if scan.subject.startswith("fatal"):
            os.kill(os.getpid(), signal.SIGKILL)
        return segmentation.shapes()

    def measure(self, readings, device):
        axis = self.options.slice_axis
        return [
            Values({(name,): [mask.array.shape[axis]] for name, mask in masks.items()})
            for masks in readings
        ]

    def columns(self, rows):
        for region in rows.regions:
            column = Column.named("slices", region, "slices", settings=self.settings())
            yield column, rows.of((region,), 1)[0]


def planted_bug():
    raise KeyError("planted")
