"""A file of values by key that is only ever appended to, and that survives damage.

Each value lies in a frame with a mark, its key, its length and a checksum. The last sound frame
of a key counts, and whatever lies between sound frames is passed over. So a kill, a full disk or
a bad sector loses the frames that it touches and no others, and no lock is needed for safety.
SQLite gives neither: it has no checksums, and it needs locks.
"""

import os
import struct
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from zlib_ng.zlib_ng import crc32

from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import replacing

KEY_SIZE = 16
_MARK = b"\xf5zgpu\x00\x01\xa7"  # Its seventh byte is the version of the frames' contents.
_HEADER = struct.Struct(f"<{len(_MARK)}s{KEY_SIZE}sII")  # mark, key, length, checksum
_LONGEST = 1 << 28  # Bytes in a value. A damaged length must not take all the memory.
_SEARCHED_AT_ONCE = 1 << 16
_READ_AHEAD = 1 << 15  # Frames are mostly read in about the order in which they were written.
_ATTEMPTS = 5


class Journal:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self._frames: dict[bytes, tuple[int, int]] = {}  # each one's offset and size
        self.reload()

    def reload(self) -> None:
        self._frames.clear()
        self._block_start, self._block = 0, b""  # the bytes that were read last
        offset = 0
        with self._disk_errors():
            end = self._file.seek(0, os.SEEK_END)
            while offset + _HEADER.size <= end:
                size = self._stated_size(offset)
                if offset + size <= end and (frame := _unframed(self._read(offset, size))):
                    self._frames[frame[0]] = offset, size
                    offset += size
                else:
                    offset = self._next_mark(offset + 1, end)

    def get(self, key: bytes) -> bytes | None:
        """None also if its frame has been damaged since the file was opened."""
        if key not in self._frames:
            return None
        frame = _unframed(self._read(*self._frames[key]))
        return frame[1] if frame and frame[0] == key else None

    def put(self, values: Mapping[bytes, bytes]) -> None:
        frames = {key: _framed(key, value) for key, value in values.items()}
        unwritten = memoryview(data := b"".join(frames.values()))
        with self._disk_errors():
            self._file.seek(0, os.SEEK_END)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            offset = self._file.tell() - len(data)
        for key, frame in frames.items():
            self._frames[key] = offset, len(frame)
            offset += len(frame)

    def tidy(self, path: Path) -> None:
        """Delete the file if it holds nothing, and rewrite it if half of it no longer counts."""
        used = sum(size for _, size in self._frames.values())
        with suppress(OSError, FileError):  # Then it stays as it is.
            if not used:
                path.unlink()
            elif 2 * used <= self._file.seek(0, os.SEEK_END):
                with replacing(path) as (draft,), draft.open("wb") as file:
                    file.writelines(self._read(*place) for place in self._frames.values())

    def _read(self, offset: int, size: int) -> bytes:
        start = offset - self._block_start
        if start >= 0 and start + size <= len(self._block):
            return self._block[start : start + size]
        try:
            self._file.seek(max(offset, 0))
            self._block_start, self._block = offset, self._file.read(size + _READ_AHEAD)
        except OSError:  # A sector that cannot be read is damage too.
            return b""
        return self._block[:size]

    def _stated_size(self, offset: int) -> int:
        """Of the frame here; or 0 if there is none."""
        header = self._read(offset, _HEADER.size)
        if len(header) < _HEADER.size:
            return 0
        mark, _, length, _ = _HEADER.unpack(header)
        return _HEADER.size + length if mark == _MARK and length <= _LONGEST else 0

    def _next_mark(self, start: int, end: int) -> int:
        for offset in range(start, end, _SEARCHED_AT_ONCE):
            found = self._read(offset, _SEARCHED_AT_ONCE + len(_MARK)).find(_MARK)
            if found >= 0:
                return offset + found
        return end

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise _unwritable(self._name, error) from None


def _framed(key: bytes, value: bytes) -> bytes:
    return _HEADER.pack(_MARK, key, len(value), crc32(value, crc32(key))) + value


def _unframed(frame: bytes) -> tuple[bytes, bytes] | None:
    """The key and the value, if the frame is sound."""
    if len(frame) < _HEADER.size:
        return None
    mark, key, length, checksum = _HEADER.unpack_from(frame)
    value = frame[_HEADER.size :]
    is_sound = (mark, length, checksum) == (_MARK, len(value), crc32(value, crc32(key)))
    return (key, value) if is_sound else None


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal]:
    """The one at `path`, for this process alone where locks work; or a temporary one."""
    name = str(path or "the temporary cache")
    try:
        file = _locked(path) if path else tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    except OSError as error:
        raise _unwritable(name, error) from None
    with file:
        journal = Journal(file, name)
        try:
            yield journal
        finally:
            if path:
                journal.tidy(path)


def _locked(path: Path) -> BinaryIO:
    for _ in range(_ATTEMPTS):
        file = path.open("a+b", buffering=0)
        if sys.platform == "win32":
            return file
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise FileError(
                f"{path}: another run is writing this table; wait, or choose another name"
            ) from None
        except OSError:  # Lustre and NFS may have no locks, and say so with ENOSYS or ENOLCK.
            return file
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()  # The run that held the lock has just replaced or deleted this file.
    return path.open("a+b", buffering=0)  # On this file system, a file has no steady identity.


def _unwritable(name: str, error: OSError) -> FileError:
    return FileError(
        f"{name}: {error.strerror}; free some space or fix the folder's permissions, and run the "
        "same command to resume"
    )
