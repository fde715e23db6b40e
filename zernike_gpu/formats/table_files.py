"""What kind of file a table is in, and the limits on its size."""

import gzip
from pathlib import Path
from typing import Any, NamedTuple

from zernike_gpu.errors import FileError

from .files import reading

MOST_ROWS = 5_000_000
MOST_COLUMNS = 100_000
MOST_CELLS = 250_000_000

_MOST_BYTES = 4 << 30
_MOST_INFLATION = 200  # Real tables shrink by a factor of 2 to 50.
_ALWAYS_INFLATED = 32 << 20  # Bytes.

_SAVE_AS = "open it and save it as .xlsx or .csv"
_UNPACK = "unpack it, and give the table that it holds"
_OLD_EXCEL = f"an Excel 97-2003 or password-protected workbook; {_SAVE_AS}, with no password"
_SPSS = "an SPSS file; save it as CSV, or use pandas.read_spss(file).to_csv('table.csv')"
_STATA = "a Stata file; use 'export delimited', or pandas.read_stata(file).to_csv('table.csv')"
_SAS = "a SAS file; use PROC EXPORT, or pandas.read_sas(file).to_csv('table.csv')"
_RDS = "an R object; in R, use write.csv(readRDS(file), 'table.csv')"
_RDATA = "an R workspace; in R, load() it and save the data frame with write.csv()"
_FEATHER = "a Feather file; use pandas.read_feather(file).to_parquet('table.parquet')"
_PICKLE = "a Python pickle; save the DataFrame with to_parquet() or to_csv()"
_MATLAB = "a MATLAB file; save the table with writetable(T, 'table.csv')"
_UNREAD_SUFFIXES = {
    ".ods": f"an OpenDocument spreadsheet; {_SAVE_AS}",
    ".xlsb": f"a binary Excel workbook; {_SAVE_AS}",
    ".numbers": "an Apple Numbers spreadsheet; open it and export it as Excel or CSV",
    ".sav": _SPSS,
    ".dta": _STATA,
    ".sas7bdat": _SAS,
    ".xpt": _SAS,
    ".rds": _RDS,
    ".rdata": _RDATA,
    ".rda": _RDATA,
    ".pkl": _PICKLE,
    ".pickle": _PICKLE,
    ".json": "a JSON file; use pandas.read_json(file).to_csv('table.csv')",
}
_UNREAD_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": _OLD_EXCEL,
    b"$FL2": _SPSS,
    b"$FL3": _SPSS,
    b"<stata_dta>": _STATA,
    b"X\n\0\0\0": _RDS,
    b"RDX2\n": _RDATA,
    b"RDX3\n": _RDATA,
    b"ARROW1": _FEATHER,
    b"FEA1\0": _FEATHER,
    b"MATLAB 5.0": _MATLAB,
    b"MATLAB 7.3": _MATLAB,
    b"\x89HDF": "an HDF5 file; use pandas.read_hdf(file).to_csv('table.csv')",
    b"SQLite format": "an SQLite database; export the table as CSV",
    b"%PDF-": "a PDF document; give the spreadsheet that it was made from",
    b"<?xml": f"an XML document; {_SAVE_AS}",
    b"<html": f"a web page; if it shows the table, {_SAVE_AS}",
    b"<!DOCTYPE": f"a web page; if it shows the table, {_SAVE_AS}",
    b"BZh91AY": f"a bzip2 archive; {_UNPACK}",
    b"\xfd7zXZ": f"an xz archive; {_UNPACK}",
    b"\x28\xb5\x2f\xfd": f"a Zstandard archive; {_UNPACK}",
    b"7z\xbc\xaf": f"a 7-Zip archive; {_UNPACK}",
}


class Parsed(NamedTuple):
    """What a parser found. Names may be empty or repeated."""

    names: list[str]
    columns: list[Any]  # as `cells` takes them
    lines: list[int]  # of each row in the file


def table_bytes(path: Path) -> bytes:
    """The file's contents, inflated if it is gzipped. Formats that are not read are refused."""
    with reading(path, "a table"):
        data = path.read_bytes()
    if known := _UNREAD_SUFFIXES.get(path.suffix.lower()):
        raise unread_format(path, known)
    if data.startswith(b"\x1f\x8b"):
        data = _inflated(path, len(data))
    for signature, known in _UNREAD_SIGNATURES.items():
        if data.startswith(signature):
            raise unread_format(path, known)
    if data[257:262] == b"ustar" and b"\0" in data[:257]:
        raise unread_format(path, f"a tar archive; {_UNPACK}")
    return data


def unread_format(path: Path, kind_and_remedy: str) -> FileError:
    """The error for a valid file at `path` that is not read as a table."""
    return FileError(f"{path}: tables are not read from {kind_and_remedy}")


def _inflated(path: Path, packed: int) -> bytes:
    pieces, size = [], 0
    with reading(path, "a gzipped table"), gzip.open(path) as file:
        while piece := file.read(1 << 24):
            pieces.append(piece)
            size += len(piece)
            check_inflation(path, packed=packed, unpacked=size)
    return b"".join(pieces)


def check_inflation(path: Path, *, packed: int, unpacked: int) -> None:
    """Refuse the archive at `path` if its `packed` bytes stand for too many `unpacked` ones."""
    limit = min(max(_MOST_INFLATION * packed, _ALWAYS_INFLATED), _MOST_BYTES)
    if unpacked > limit:
        raise FileError(
            f"{path}: it unpacks to over {limit >> 20:,} MiB, the limit for a file of its size; "
            "if it really is a table, give it as a plain .csv"
        )


def check_size(path: Path, *, rows: int, columns: int, most_cells: int = MOST_CELLS) -> None:
    """Refuse the table at `path` if its `rows` or `columns` pass a limit."""
    if rows > MOST_ROWS or columns > MOST_COLUMNS or rows * columns > most_cells:
        raise FileError(
            f"{path}: it spans {rows:,} rows and {columns:,} columns, and the limits are "
            f"{MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns and {most_cells:,} cells; "
            "remove the rows and columns that are not needed"
        )
