"""What every reader and writer shares: file names, text, and errors that name the file."""

import os
import re
import secrets
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from zlib_ng import zlib_ng

from zernike_gpu.errors import FileError, SettingsError, ShapeError, ZernikeError

_ZlibNgError: Any = zlib_ng.error  # Its stub does not call it an exception.

_START_BYTES = 256

AnyPath: TypeAlias = str | os.PathLike[str]

# A suffix comes before any shorter one that ends it.
NIFTI_SUFFIXES = (".nii.gz", ".nii", ".hdr.gz", ".hdr", ".img.gz", ".img")
MGH_SUFFIXES = (".mgz", ".mgh.gz", ".mgh")
NRRD_SUFFIXES = (".seg.nrrd", ".nrrd", ".nhdr")
METAIMAGE_SUFFIXES = (".mha", ".mhd")
MINC_SUFFIXES = (".mnc.gz", ".mnc")
VOLUME_SUFFIXES = NIFTI_SUFFIXES + MGH_SUFFIXES + NRRD_SUFFIXES + METAIMAGE_SUFFIXES + MINC_SUFFIXES
GIFTI_SUFFIXES = (".surf.gii.gz", ".surf.gii", ".gii.gz", ".gii")
MESH_SUFFIXES = (*GIFTI_SUFFIXES, ".vtk", ".vtp", ".ply", ".stl", ".obj", ".off")
SURFACE_SUFFIXES = (".white", ".pial", ".smoothwm", ".inflated", ".orig", ".surf", ".srf")
"""FreeSurfer's. Unlike the others, these are part of the name: lh.white is not lh.pial."""
TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".xlsx", ".xlsm"),
    *(".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat", ".xpt"),
    *(".rds", ".rdata", ".rda", ".feather"),
)
"""The first line's are read. The reader names the others, and says how to convert them."""


def paths_of(given: AnyPath | Iterable[AnyPath] | None) -> list[Path]:
    """From one path, several or none."""
    return [*map(Path, [given] if isinstance(given, str | os.PathLike) else given or ())]


def suffix_of(name: str, suffixes: tuple[str, ...] = VOLUME_SUFFIXES + MESH_SUFFIXES) -> str:
    """The first of these that ends the name, in any letter case; or ''."""
    return _first_suffix(name[name.find(".") :].lower(), suffixes)


@lru_cache(256)
def _first_suffix(ending: str, suffixes: tuple[str, ...]) -> str:
    return next((suffix for suffix in suffixes if ending.endswith(suffix)), "")


def stem_of(name: str) -> str:
    """A file's `name` without the suffix of an image or a mesh."""
    return name[: len(name) - len(suffix_of(name))]


def sidecar_of(table: Path) -> Path:
    """Where the settings of the `table` are kept."""
    return table.with_name(f"{table.name}.json")


def array_of(table: Path, family: str) -> Path:
    """For a family's numbers that are too many for the table."""
    return table.with_name(f"{table.name}.{family}.npy")


class MalformedError(ZernikeError):
    """One of our parsers found that a file breaks its format. `naming` adds the file's name."""


class TruncatedError(ZernikeError):
    """One of our parsers found that a file ends too soon. `naming` adds the file's name."""


@contextmanager
def naming(path: Path, kind: str) -> Iterator[None]:
    """Go around our own logic: errors that it raises on purpose get the file's name.

    Anything else is our bug, and passes through. The arguments are those of `reading`.

    >>> with naming(Path("a.vtk"), "a mesh"):
    ...     raise ShapeError("it is open")
    Traceback (most recent call last):
    zernike_gpu.errors.FileError: a.vtk: it is open
    """
    try:
        yield
    except (ShapeError, MalformedError, TruncatedError, MemoryError) as error:
        raise blamed(path, kind, error) from None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Go around a library's parser: whatever it raises becomes one FileError.

    Keep our own logic out of the block, or its bugs will be blamed on the file.

    Args:
        path: The file that is being read.
        kind: What it should be, as in "an NRRD image".

    >>> with reading(Path("a.txt"), "a number"):  # doctest: +ELLIPSIS
    ...     float("one")
    Traceback (most recent call last):
    zernike_gpu.errors.FileError: a.txt: it is corrupt, or not a number (could not convert ...
    """
    try:
        yield
    except (FileError, SettingsError, ImportError):
        raise
    except Exception as error:  # Parsers raise many types on a malformed file.
        raise blamed(path, kind, error) from None


def blamed(path: Path, kind: str, error: Exception) -> FileError:
    """What `reading` makes of a parser's `error`. Call it directly only in a tight loop."""
    if isinstance(error, MemoryError):
        return FileError(f"{path}: there is not enough memory to read it; use fewer jobs")
    if isinstance(error, (TruncatedError, EOFError, zlib.error, _ZlibNgError)):
        return FileError(f"{path}: it is truncated or corrupt ({error}); copy it again")
    if isinstance(error, ZernikeError) and not isinstance(error, MalformedError):
        return FileError(f"{path}: {error}")
    if isinstance(error, OSError) and error.errno:
        return FileError(
            f"{error.filename or path}: {error.strerror}; check the path and its permissions"
        )
    cause = " ".join(str(error).split())[:200] or type(error).__name__
    return FileError(f"{path}: it is corrupt, or not {kind} ({cause}); copy or export it again")


def missing_extra(path: Path, kind: str, extra: str) -> FileError:
    """The error for a `kind` of file whose library comes with an `extra` that is not installed.

    >>> print(missing_extra(Path("a.mnc"), "a MINC 2 image", "minc"))
    a.mnc: it is a MINC 2 image; to read it, run `pip install ".[minc]"` in zernike-gpu's checkout
    """
    return FileError(
        f'{path}: it is {kind}; to read it, run `pip install ".[{extra}]"` '
        "in zernike-gpu's checkout"
    )


def read_text(path: Path) -> str:
    """The text in the file at `path`, in any encoding that `as_utf8` takes."""
    with reading(path, "text"):
        data = path.read_bytes()
    return as_utf8(path, data).decode()


def as_utf8(path: Path, data: bytes) -> bytes:
    """The contents of `path`, which are text in UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    encodings = ["utf_8", "utf_16", "cp1252"]
    fits = from_bytes(
        data, steps=1, threshold=float("inf"), cp_isolation=encodings, preemptive_behaviour=False
    )
    # The first that fits, since the library's own favourite can be cp1252 for valid UTF-8.
    text = min(fits, key=lambda fit: encodings.index(fit.encoding), default=None)
    if text is None:
        raise FileError(f"{path}: it is not text; save it as UTF-8")
    return data if text.encoding == "utf_8" and not text.bom else str(text).encode()


def check_outputs(paths: Iterable[Path], inputs: Collection[Path]) -> None:
    """Refuse now what would fail, or destroy an input, after all the work."""
    for path in paths:
        try:
            if path.is_dir() or any(folder.is_file() for folder in path.parents):
                raise SettingsError(f"{path} cannot be a file; choose another name with -o")
            if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
                raise SettingsError(f"{path} is an input; choose another name with -o")
        except OSError as error:
            raise SettingsError(f"{path}: {error.strerror}; choose another name with -o") from None


def check_replaceable(path: Path, what: str, *, start: bytes) -> None:
    """A file that the user did not name is replaced only if it has the pattern of our own."""
    try:
        with path.open("rb") as file:
            found = file.read(_START_BYTES)
    except FileNotFoundError:
        return
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}; choose another name with -o") from None
    if found and not re.match(start, found):
        raise SettingsError(
            f"{what} would replace {path}, which is not as this program wrote it; move that file, "
            "or choose another name with -o"
        )


@contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Drafts to write to, which take the place of `paths` only once all are complete.

    Each call has drafts of its own, so two runs at once never write to the same file.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     with replacing(Path(folder, "a.txt")) as (draft,):
    ...         _ = draft.write_text("whole")
    ...     os.listdir(folder)
    ['a.txt']
    """
    drafts = [path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial") for path in paths]
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield drafts
        for draft in drafts:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        for draft, path in zip(drafts, paths):
            draft.replace(path)
    except OSError as error:
        raise FileError(
            f"{paths[0]}: it cannot be written ({error.strerror or error}); free some space or "
            "fix the folder's permissions, and run the same command again"
        ) from None
    finally:
        for draft in drafts:
            with suppress(OSError):  # It has been renamed, or its folder cannot be written.
                draft.unlink()


def printable(name: str | Path) -> str:
    """Bytes in a file's name that are not text would not fit in a table."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")
