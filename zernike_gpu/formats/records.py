"""Our own JSON files as typed records, which are checked once, on reading."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from zernike_gpu.errors import FileError

from .files import read_text, reading

Record = TypeVar("Record")


def read_json(path: Path, kind: str) -> Any:
    """Plain lists and dictionaries. `kind` says what the file should be, as in "a model"."""
    with reading(path, kind):
        text = read_text(path)
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _damaged(path, kind, error) from None


def as_record(plain: Any, record: type[Record], origin: str | Path, kind: str) -> Record:
    """A dataclass from plain values. Its `__post_init__` may raise ValueError to refuse them."""
    try:
        return msgspec.convert(plain, record)
    except msgspec.ValidationError as error:
        raise _damaged(origin, kind, error) from None


def as_plain(record: Any) -> Any:
    """What JSON would hold of a record."""
    return msgspec.json.decode(msgspec.json.encode(record))


def _damaged(origin: str | Path, kind: str, error: Exception) -> FileError:
    return FileError(f"{origin}: it is corrupt, or not {kind} ({error}); copy or make it again")
