"""What every feature family does, from a scan's files to the table's columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from zernike_gpu.core.columns import Column
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, ZernikeError
from zernike_gpu.kernels.device import Device, HostArray

from .segmentation import RegionOptions, Segmentation

Files = TypeVar("Files")
Reading = TypeVar("Reading")

Key: TypeAlias = tuple[str, ...]
"""What some numbers are of: (region,), (tracer, region), or () for the scan as a whole."""
Columns: TypeAlias = Iterator[tuple[Column, HostArray]]
"""Each with its cells."""

SCAN_ERRORS = (ZernikeError, OSError, MemoryError)
"""What a scan can cause. Anything else is our bug, and ends the run with its traceback."""


@dataclass(slots=True)
class Values:
    """What a family measured in one scan. A key has equally many numbers in every scan."""

    numbers: dict[Key, HostArray | list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # alike across scans, so that they are counted
    faults: list[str] = field(default_factory=list)  # why some numbers are missing; each is listed


@dataclass(frozen=True)
class BySession:
    """What `Family.locate` gives for a segmentation that serves several sessions.

    The table has a row for each, and the other families' values are the same in all of them.
    """

    files: dict[str | None, Any]  # None stands for the scan's own session


@dataclass(frozen=True)
class Rows:
    """A family's numbers in some rows of the table, and what holds for all rows."""

    first: int  # their place in the table
    count: int
    numbers: dict[Key, HostArray]  # (numbers, rows), for each key that any scan of the cohort has
    regions: list[str]
    pairs: dict[str, tuple[str, str]]
    region_options: RegionOptions

    def of(self, key: Key, width: int) -> HostArray:
        """(width, rows), with NaN where a scan lacks the key."""
        return self.numbers[key] if key in self.numbers else np.full((width, self.count), np.nan)


@dataclass(frozen=True)
class Survey:
    """The cohort as a whole, before any scan is measured."""

    scans: Sequence[Scan]
    region_options: RegionOptions
    output: Path | None  # the table, if one is written
    # A function's result for each item, from worker processes. None where one died.
    map: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


class Family(ABC, Generic[Files, Reading]):
    """A kind of feature. It is made from its `Options`, and is pickled for reader processes.

    Each family fails, and is cached, on its own. A ZernikeError from `read` empties its cells in
    that scan's row. If that is a RegionError in every scan, the call is wrong.
    """

    uses_device: ClassVar[bool] = False
    """Whether `measure` gains by a GPU. If not, it runs in the readers."""
    has_array: ClassVar[bool] = False
    """Whether it has numbers that are too many for the table, and go into a file beside it."""

    def __init__(self, options: Any) -> None:
        self.options = options

    @property
    def needs_parcels(self) -> bool:
        """Whether to take a FreeSurfer subject's aparc+aseg rather than its aseg."""
        return False

    def prepare(self, survey: Survey) -> None:
        """Learn what it needs from the whole cohort. Its `settings` may depend on that."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that its numbers depend on but files and regions, for the sidecar and the cache."""

    def locate(
        self, scans: Sequence[Scan], bids: Path | None
    ) -> Sequence[Files | FileError | BySession]:
        """For each scan, what `read` needs besides the segmentation, or why that is not to be had.

        Use dataclasses, tuples, lists and dictionaries. A scan is measured again when its entry
        changes, or the file at any Path within it. `bids` is the raw data set, if the user named
        one. A wrong call raises SettingsError.
        """
        nothing: Any = None
        return [nothing] * len(scans)

    @abstractmethod
    def read(self, scan: Scan, files: Files, segmentation: Segmentation) -> Reading:
        """In a reader process, which has no GPU: something small for `measure`."""

    def cpu_seconds(self, reading: Reading) -> float:
        """If it `uses_device`: about how long one CPU core would take to measure a `reading`."""
        return 0.0

    def warm_up(self, device: Device) -> None:
        """Load what `measure` will need on a GPU, while the readers start."""

    @abstractmethod
    def measure(self, readings: Sequence[Reading], device: Device) -> list[Values]:
        """The values of many scans at once."""

    @abstractmethod
    def columns(self, rows: Rows) -> Columns:
        """Its part of the table. Which columns it gives must not depend on the numbers."""

    def array(self, rows: Rows) -> HostArray:
        """If it `has_array`: (rows, numbers)."""
        raise NotImplementedError

    def attrs(self, regions: Sequence[str], array: HostArray) -> dict[str, Any]:
        """If it `has_array`: the whole of that, for the `attrs` of the table as a DataFrame."""
        raise NotImplementedError
