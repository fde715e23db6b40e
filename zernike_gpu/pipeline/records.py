"""What passes between the readers, the device and the cache."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec import Struct

from zernike_gpu.core.regions import RegionError
from zernike_gpu.core.scan import Scan
from zernike_gpu.features.family import Key, Values
from zernike_gpu.formats.files import printable


@dataclass(slots=True)
class Task:
    """What remains to be measured of one scan."""

    row: int  # the scan's place in the cohort
    scan: Scan
    files: dict[str, Any]  # by each family that is to be measured


@dataclass(slots=True)
class Failure:
    cause: str
    wrong_call: bool = False  # whether the options are at fault, rather than the file
    killed_process: bool = False  # whether it did, which leaves open which family is at fault

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, MemoryError):
            return cls("there is not enough memory for it; use fewer jobs, or check the file")
        return cls(str(error), wrong_call=isinstance(error, RegionError))


class Record(Struct, array_like=True, gc=False):
    """One family's values in one scan."""

    keys: tuple[Key, ...] = ()
    widths: tuple[int, ...] = ()  # how many numbers each key has
    numbers: bytes = b""  # little-endian float64
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    wrong_call: bool = False
    device: str | None = None  # None if the family uses none
    signature: bytes = b""  # of its settings and files, from the cache

    @classmethod
    def of(cls, values: Values, device: str | None) -> Self:
        numbers = values.numbers.values()
        return cls(
            keys=tuple(values.numbers),
            widths=tuple(map(len, numbers)),
            numbers=b"".join([np.asarray(own, "<f8").tobytes() for own in numbers]),
            notes=tuple(map(printable, values.notes)),
            faults=tuple(map(printable, values.faults)),
            device=device,
        )

    @classmethod
    def failed(cls, failure: Failure) -> Self:
        return cls(faults=(printable(failure.cause),), wrong_call=failure.wrong_call)

    @property
    def failed_entirely(self) -> bool:
        return bool(self.faults) and bool(np.isnan(np.frombuffer(self.numbers, "<f8")).all())


class Entry(Struct, array_like=True, gc=False):
    """All that is known of a scan whose segmentation could be read."""

    regions: tuple[tuple[tuple[int, ...], str, bool], ...]  # rank, name, and whether it was found
    voxel_size: tuple[float, ...] | None  # None for a mesh
    records: dict[str, Record]  # by family
    signature: bytes = b""  # of the segmentation and the regions' options, from the cache
