"""Finished scans, kept beside the table so that a run can resume and a cohort can grow."""

import os
from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec

from zernike_gpu import __version__
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError
from zernike_gpu.formats.volumes import files_of

from .inputs import encode_files
from .journal import KEY_SIZE, Journal
from .recipe import Recipe
from .records import Entry, Failure, Record, Task

_DECODER = msgspec.msgpack.Decoder(Entry)
_BYTES_AT_HAND = 16 << 20  # Of entries that stay in memory too, since a run needs each three times.


class CacheDamagedError(FileError):
    """An entry was sound earlier in this run, and is not now."""


class Cache:
    """An entry for each scan, with a record for each family.

    An entry counts while the segmentation, the regions' options and the program stand. A record in
    it counts while that family's own files and settings stand too, and if it has no faults.
    """

    def __init__(self, journal: Journal, recipe: Recipe, device: str) -> None:
        """`device` is the request. "auto" is content with the results of either kind."""
        self._journal = journal
        self._device_kind = "" if device == "auto" else device
        options = recipe.region_options
        atlas = options.atlas_file and _state(options.atlas_file)
        self._common = _digest(ascii((__version__, options.plain(), atlas)).encode())
        self._settings = {
            name: _digest(ascii(family.settings()).encode())
            for name, family in recipe.families.items()
        }
        self._awaited: dict[int, list[bytes]] = {}  # by row: its entry's and records' signatures
        self._at_hand: dict[tuple[str, str | None], Entry] = {}  # by the scan's key
        self._room = _BYTES_AT_HAND

    def task_for(self, row: int, scan: Scan, files: dict[str, Any]) -> Task | None:
        """What remains to be measured, if anything.

        Files are looked at before they are read, so that a change during a run shows in the next.
        """
        segmentation = [scan.files, [part.side for part in scan.parts], ascii(scan.problem)]
        signatures = [_digest(self._common + encode_files(segmentation, _state))]
        entry = self._stored(scan, signatures[0])
        remaining = {}
        for name, own in files.items():
            signature = self._settings[name]
            if own not in (None, ()):  # Most families read no file of their own.
                signature = _digest(signature + encode_files(own, _state))
            if not (entry and self._counts(entry.records.get(name), signature)):
                remaining[name] = own
                signatures.append(signature)
        if not remaining:
            return None
        self._awaited[row] = signatures
        return Task(row, scan, remaining)

    def _counts(self, record: Record | None, signature: bytes) -> bool:
        if record is None or record.faults or record.signature != signature:
            return False
        return record.device is None or record.device.startswith(self._device_kind)

    def add(self, finished: Iterable[tuple[Task, Entry | Failure]]) -> dict[int, Failure]:
        """Keep these beside any earlier records. Returns the scans that have no entry, by row."""
        values, failures = {}, {}
        for task, outcome in finished:
            signature, *of_records = self._awaited.pop(task.row)
            entry = self._stored(task.scan, signature)
            if isinstance(outcome, Entry):
                if entry:
                    outcome.records = entry.records | outcome.records
                entry = outcome
            elif entry:
                entry.records |= {name: Record.failed(outcome) for name in task.files}
            else:
                failures[task.row] = outcome
                continue
            entry.signature = signature
            for name, own in zip(task.files, of_records):
                entry.records[name].signature = own
            value = values[_key(task.scan)] = msgspec.msgpack.encode(entry)
            self._keep_at_hand(task.scan, entry, len(value))
        self._journal.put(values)
        return failures

    def entry(self, scan: Scan) -> Entry:
        """Of a scan that has been measured, with a record for every family."""
        entry = self._stored(scan)
        if entry is None or not entry.records.keys() >= self._settings.keys():
            raise CacheDamagedError(
                "the cache keeps losing what is written to it; check the disk, or write the "
                "table elsewhere"
            )
        return entry

    def _stored(self, scan: Scan, signature: bytes | None = None) -> Entry | None:
        entry = self._at_hand.get(scan.key) or self._read(scan)
        return entry if entry and signature in (None, entry.signature) else None

    def _read(self, scan: Scan) -> Entry | None:
        value = self._journal.get(_key(scan))
        if value is None:
            return None
        try:
            entry = _DECODER.decode(value)
        except msgspec.DecodeError:  # Another version wrote it.
            return None
        self._keep_at_hand(scan, entry, len(value))
        return entry

    def _keep_at_hand(self, scan: Scan, entry: Entry, size: int) -> None:
        self._at_hand.pop(scan.key, None)
        if size <= self._room:
            self._at_hand[scan.key] = entry
            self._room -= size


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=KEY_SIZE).digest()


def _key(scan: Scan) -> bytes:
    return _digest(ascii(scan.key).encode())


def _state(path: Path) -> list[Any]:
    """The change time moves even when a copy keeps the old size and modification time."""
    state: list[Any] = [os.fsencode(os.path.abspath(path))]  # noqa: PTH100 (This is quicker.)
    try:
        for file in files_of(path):
            status = file.stat()
            state += [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    except (OSError, FileError):  # Reading it will say what is wrong.
        state.append(None)
    return state
