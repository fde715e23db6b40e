"""Finished scans, kept beside the table so that a run can resume and a cohort can grow."""

import hashlib
import json
import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from zernike_gpu import __version__
from zernike_gpu.errors import FileError
from zernike_gpu.formats.volumes import files_of
from zernike_gpu.kernels.device import HostArray

from .measuring import Contents, Record, Summary
from .recipe import Recipe, Scan

_COMMIT_EVERY = 0.5  # Seconds: the most work that a kill can undo.
_SCHEMA = """
    pragma locking_mode = exclusive;
    pragma page_size = 16384;
    begin exclusive;
    create table if not exists records_1 (
        id text primary key, signature blob, layout text, icv real, device text, numbers blob
    );
    commit;
"""


def _state(path: Path) -> tuple[int, ...] | None:
    """The change time moves even when a copy keeps the old size and modification time."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Cache:
    """Records by scan. One counts only while its files, its settings and the program stand."""

    def __init__(self, database: sqlite3.Connection, recipe: Recipe, device: str) -> None:
        self._database = database
        atlas = recipe.atlas_file and _state(recipe.atlas_file)
        self._common = repr((__version__, recipe.described(), atlas, device))
        self._folder = Path.cwd()
        self._stored = {
            key: (signature, Summary(_loads(layout), icv, sys.intern(device)))
            for key, signature, layout, icv, device in database.execute(
                "select id, signature, layout, icv, device from records_1"
            )
        }
        self._awaited: dict[str, bytes] = {}
        self._committed = time.monotonic()

    def __len__(self) -> int:
        return len(self._stored)

    def has(self, scan: Scan) -> bool:
        """Ask this before reading a scan, so that a change during the run shows in the next one."""
        try:
            paths = [*files_of(scan.path), scan.names, scan.stats]
            paths += [each for image in (scan.images or {}).values() for each in files_of(image)]
        except OSError:
            paths = []
        states = [(os.path.join(self._folder, path), _state(path)) for path in paths if path]  # noqa: PTH118
        text = f"{self._common}{states!r}{list(scan.images or ())!r}{scan.problem!r}"
        key, signature = _key(scan), hashlib.blake2b(text.encode(), digest_size=16).digest()
        if key in self._stored and self._stored[key][0] == signature:
            return True
        self._awaited[key] = signature
        return False

    def add(self, scan: Scan, record: Record) -> None:
        key, (layout, icv, device) = _key(scan), record.summary
        signature, text = self._awaited.pop(key), _dumps(layout)
        self._database.execute(
            "insert or replace into records_1 values (?, ?, ?, ?, ?, ?)",
            (key, signature, text, icv, device, record.values.astype("<f8").tobytes()),
        )
        self._stored[key] = signature, Summary(_loads(text), icv, sys.intern(device))
        if time.monotonic() - self._committed > _COMMIT_EVERY:
            self.commit()

    def commit(self) -> None:
        self._database.commit()
        self._committed = time.monotonic()

    def summary(self, scan: Scan) -> Summary:
        return self._stored[_key(scan)][1]

    def values(self, scan: Scan) -> HostArray:
        query = "select numbers from records_1 where id = ?"
        return np.frombuffer(self._database.execute(query, (_key(scan),)).fetchone()[0], "<f8")


def _key(scan: Scan) -> str:
    return repr((scan.subject, scan.session))


_dumps = lru_cache(64)(json.dumps)


@lru_cache(4096)
def _loads(text: str) -> Contents:
    """Cached, so that scans with the same regions share one tuple."""
    regions, cells, notes = json.loads(text)
    regions = tuple((tuple(rank), name, found) for rank, name, found in regions)
    return Contents(regions, tuple(cells), tuple(notes))


@contextmanager
def open_cache(path: Path | None, recipe: Recipe, device: str) -> Iterator[Cache]:
    """The cache at `path`, for this process alone; or without a path, a temporary one."""
    try:
        with closing(sqlite3.connect(path or "", timeout=0)) as database:
            database.executescript(_SCHEMA)
            cache = Cache(database, recipe, device)
            try:
                yield cache
            finally:
                database.commit()
                if path and not len(cache):
                    database.close()
                    path.unlink()
    except sqlite3.Error as error:
        remedy = {
            sqlite3.SQLITE_BUSY: "another run is writing this table; wait, or choose another name",
            sqlite3.SQLITE_CORRUPT: "delete it and run the same command again",
            sqlite3.SQLITE_NOTADB: "delete it and run the same command again",
        }.get(
            getattr(error, "sqlite_errorcode", 0) % 256,
            "free some space or fix the folder's permissions, and run the same command to resume",
        )
        raise FileError(f"{path or 'the temporary cache'}: {error}; {remedy}") from None
