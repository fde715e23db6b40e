"""From the cache's entries to the table: its ids, each family's columns, and a manifest's cells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zernike_gpu.core.columns import Column
from zernike_gpu.core.regions import pairs_among
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import SettingsError
from zernike_gpu.features.family import Columns, Key, Rows
from zernike_gpu.kernels.device import HostArray

from .cache import Cache
from .recipe import Recipe
from .records import Entry, Record

_CELLS_PER_PART = 1 << 18
_FEWEST_ROWS_PER_PART = 128  # Wide tables would otherwise spend their time on columns.
_ROLES = ("feature", "other", "quality", "confound")  # In the table's order.
_VOXEL_SIZE = ("voxel_x_mm", "voxel_y_mm", "voxel_z_mm")

_Kind: TypeAlias = tuple[tuple[Key, ...], tuple[int, ...]]
"""A record's keys and their widths. Most scans of a cohort have the same."""


class Fault(NamedTuple):
    """Why some of a scan's cells are empty."""

    scan: Scan
    family: str
    cause: str


class _Matrix:
    """Where each key's numbers lie when a family's records are stacked."""

    def __init__(self, kinds: Sequence[_Kind]) -> None:
        widths = {key: width for kind in kinds for key, width in zip(*kind)}
        self.width = 0
        self._spans: dict[Key, slice] = {}
        for key, width in widths.items():
            self._spans[key] = slice(self.width, self.width + width)
            self.width += width

    def by_key(self, records: Sequence[Record]) -> dict[Key, HostArray]:
        """(numbers, records) for each key, with NaN where a record lacks it."""
        rows_by_keys: dict[tuple[Key, ...], list[int]] = {}
        for row, record in enumerate(records):
            rows_by_keys.setdefault(record.keys, []).append(row)
        matrix = np.full((self.width, len(records)), np.nan)
        for keys, rows in rows_by_keys.items():
            numbers = np.frombuffer(b"".join([records[row].numbers for row in rows]), "<f8")
            numbers = numbers.reshape(len(rows), len(numbers) // len(rows)).T
            start = 0
            for key in keys:
                span = self._spans[key]
                matrix[span, rows] = numbers[start : start + span.stop - span.start]
                start += span.stop - span.start
        return {key: matrix[span] for key, span in self._spans.items()}


class Table:
    """Which columns it has depends on all its entries, so they are looked over first."""

    def __init__(self, scans: Sequence[Scan], cache: Cache, recipe: Recipe) -> None:
        self.scans, self._cache, self._recipe = scans, cache, recipe
        self.faults: list[Fault] = []
        self.notes: Counter[str] = Counter()
        self.has_values = False  # whether any family that was asked for did not fail everywhere
        self.misfits: Counter[str] = Counter()  # by family: the scans that its options do not suit
        self._devices: set[str | None] = set()
        self._has_voxels = False
        self._kinds: dict[str, dict[_Kind, None]] = {name: {} for name in recipe.families}
        region_lists = set()
        for scan in scans:
            entry = cache.entry(scan)
            region_lists.add(entry.regions)
            self._look_over(scan, entry)

        ranked = sorted({region for regions in region_lists for region in regions})
        self.found = {name for _, name, found in ranked if found}  # in some scan
        self.requests_met = {rank[0] for rank, _, _ in ranked}
        self.regions = list(dict.fromkeys(name for _, name, _ in ranked))
        self.pairs = pairs_among(self.regions)
        self._matrices = {name: _Matrix(list(kinds)) for name, kinds in self._kinds.items()}
        self._has_sessions = any(scan.session for scan in scans)
        self._has_streams = any(scan.stream for scan in scans)
        self._copied = list(dict.fromkeys(name for scan in scans for name in scan.cells or ()))

    def _look_over(self, scan: Scan, entry: Entry) -> None:
        self._has_voxels |= entry.voxel_size is not None
        for name, kinds in self._kinds.items():
            record = entry.records[name]
            kinds[record.keys, record.widths] = None
            self._devices.add(record.device)
            for note in record.notes:
                self.notes[note] += 1
            for cause in record.faults:
                self.faults.append(Fault(scan, name, cause))
            if record.wrong_call:
                self.misfits[name] += 1
            if not self.has_values and name in self._recipe.features:
                self.has_values = not record.failed_entirely
        if not any(found for _, _, found in entry.regions):
            self.notes["no region was found"] += 1
        if len(scan.parts) == 1 and scan.parts[0].side:
            self.notes[f"there is a file for the {scan.parts[0].side} side only"] += 1

    @property
    def devices(self) -> list[str]:
        return sorted(device for device in self._devices if device)

    def columns(self) -> list[Column]:
        """Those that hold numbers."""
        return [column for column, _ in self._numbers(slice(0, 0))]

    def parts(self) -> Iterator[dict[str, Any]]:
        """Some rows at a time, so that memory does not grow with the cohort."""
        for span in self._spans():
            scans = self.scans[span]
            part: dict[str, Any] = self._ids(scans)
            own_names = {*part, *_VOXEL_SIZE}
            part |= {column.name: cells for column, cells in self._numbers(span)}
            for name in self._copied:
                cells = [(scan.cells or {}).get(name) or None for scan in scans]
                if name in own_names:
                    name = f"manifest_{name}"
                    while name in self._copied:
                        name = f"manifest_{name}"
                elif name in part:
                    raise SettingsError(
                        f"the manifest's column {name!r} is also a column of the table; rename it"
                    )
                part[name] = cells
            yield part

    def array_parts(self, family: str) -> Iterator[HostArray]:
        """As `parts`, of a family that has an array."""
        for span in self._spans():
            yield self._recipe.families[family].array(self._rows(family, span, self._entries(span)))

    def _spans(self) -> list[slice]:
        width = 1 + sum(matrix.width for matrix in self._matrices.values())
        count = max(_FEWEST_ROWS_PER_PART, _CELLS_PER_PART // width)
        return [slice(start, start + count) for start in range(0, len(self.scans), count)]

    def _ids(self, scans: Sequence[Scan]) -> dict[str, list[str | None]]:
        ids: dict[str, list[str | None]] = {"subject": [scan.subject for scan in scans]}
        if self._has_sessions:
            ids["session"] = [scan.session for scan in scans]
        ids["person"] = [scan.person for scan in scans]
        ids["visit"] = [scan.visit for scan in scans]
        ids["source"] = [scan.source for scan in scans]
        if self._has_streams:
            ids["stream"] = [scan.stream for scan in scans]
        return ids

    def _entries(self, span: slice) -> list[Entry]:
        return [self._cache.entry(scan) for scan in self.scans[span]]

    def _rows(self, family: str, span: slice, entries: list[Entry]) -> Rows:
        return Rows(
            first=span.start,
            count=len(entries),
            numbers=self._matrices[family].by_key([entry.records[family] for entry in entries]),
            regions=self.regions,
            pairs=self.pairs,
            region_options=self._recipe.region_options,
        )

    def _numbers(self, span: slice) -> list[tuple[Column, HostArray]]:
        entries = self._entries(span)
        columns: list[tuple[Column, HostArray]] = []
        for name, family in self._recipe.families.items():
            columns += family.columns(self._rows(name, span, entries))
        if self._has_voxels:
            columns += _voxel_sizes(entries)
        return sorted(columns, key=lambda pair: _ROLES.index(pair[0].role))


def _voxel_sizes(entries: Sequence[Entry]) -> Columns:
    sizes = np.reshape([entry.voxel_size or (np.nan,) * 3 for entry in entries], (-1, 3))
    for quantity, cells in zip(_VOXEL_SIZE, sizes.T):
        yield Column.named("segmentation", None, quantity, role="confound", settings={}), cells
