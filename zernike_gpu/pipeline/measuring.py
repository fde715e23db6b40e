"""From scans to their entries, in two steps: one for reader processes, and one for the device."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from zernike_gpu.errors import FileError, ShapeError, ZernikeError
from zernike_gpu.features.family import SCAN_ERRORS, Family
from zernike_gpu.features.segmentation import read_segmentation
from zernike_gpu.kernels.device import CPU, Device

from .recipe import Recipe
from .records import Entry, Failure, Record, Task


@dataclass(slots=True)
class Unfinished:
    entry: Entry
    readings: dict[str, Any]  # by each family that has yet to measure them


def read_scans(tasks: Iterable[Task], recipe: Recipe) -> list[Unfinished | Failure]:
    """All the work that needs no GPU."""
    scans = [_read(task, recipe) for task in tasks]
    for name, family in recipe.families.items():
        if not family.uses_device:
            _measure(scans, name, family, CPU)
    return scans


def finish_scans(
    scans: Sequence[Unfinished | Failure], recipe: Recipe, device: Device
) -> list[Entry | Failure]:
    for name, family in recipe.families.items():
        _measure(scans, name, family, device)
    return [scan if isinstance(scan, Failure) else scan.entry for scan in scans]


def read_and_finish(
    tasks: Iterable[Task], recipe: Recipe, device: Device = CPU
) -> list[Entry | Failure]:
    return finish_scans(read_scans(tasks, recipe), recipe, device)


def seconds_to_finish(scans: Iterable[Unfinished | Failure], recipe: Recipe) -> float:
    """About how long `finish_scans` would take on one CPU core."""
    return sum(
        recipe.families[name].cpu_seconds(reading)
        for scan in scans
        if isinstance(scan, Unfinished)
        for name, reading in scan.readings.items()
    )


def seconds_per_scan(task: Task, recipe: Recipe) -> float:
    """What a GPU would spare a core, by this scan. It is infinite if the scan cannot be read."""
    files = {name: own for name, own in task.files.items() if recipe.families[name].uses_device}
    scan = _read(replace(task, files=files), recipe)
    return inf if isinstance(scan, Failure) else seconds_to_finish([scan], recipe)


def _read(task: Task, recipe: Recipe) -> Unfinished | Failure:
    try:
        segmentation = read_segmentation(task.scan, recipe.region_options)
    except SCAN_ERRORS as error:
        return Failure.of(error)
    entry = Entry(
        regions=tuple((own.rank, own.name, own.solid is not None) for own in segmentation.regions),
        voxel_size=segmentation.grid.voxel_size if segmentation.grid else None,
        records={},
    )
    readings = {}
    for name, files in task.files.items():
        try:
            if isinstance(files, ZernikeError):
                raise files
            readings[name] = recipe.families[name].read(task.scan, files, segmentation)
        except SCAN_ERRORS as error:
            entry.records[name] = Record.failed(Failure.of(error))
    return Unfinished(entry, readings)


def _measure(
    scans: Sequence[Unfinished | Failure], name: str, family: Family[Any, Any], device: Device
) -> None:
    waiting = [scan for scan in scans if isinstance(scan, Unfinished) and name in scan.readings]
    if waiting:
        readings = [scan.readings.pop(name) for scan in waiting]
        for scan, record in zip(waiting, _records(family, readings, device), strict=True):
            scan.entry.records[name] = record


def _records(family: Family[Any, Any], readings: list[Any], device: Device) -> list[Record]:
    """If a batch fails, its scans are measured one by one, so that only the cause is listed."""
    try:
        measured = family.measure(readings, device)
    except (FileError, ShapeError, MemoryError) as error:
        if len(readings) == 1:
            return [Record.failed(Failure.of(error))]
    else:
        used = str(device) if family.uses_device else None
        return [Record.of(values, used) for values in measured]
    return [_records(family, [reading], device)[0] for reading in readings]
