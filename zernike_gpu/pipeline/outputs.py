"""The files that one extraction writes."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.export import check_format, write_array, write_table
from zernike_gpu.formats.files import (
    array_of,
    check_outputs,
    check_replaceable,
    printable,
    replacing,
    sidecar_of,
)
from zernike_gpu.formats.sidecar import SIDECAR_START, Sidecar, sidecar_text

from .table import Table

# How our own file starts, in every format so far.
FAILURES_START = rb"subject,session,file,cause(,family)?\n"
_ARRAY_START = rb"(?s)\x93NUMPY....\{'descr': '<f4'"


@dataclass(frozen=True)
class Outputs:
    table: Path
    with_arrays: Sequence[str] = ()  # the families that have one

    @property
    def failures(self) -> Path:
        """f.failures.csv for f.csv, and f.parquet.failures.csv for f.parquet."""
        return self.table.with_name(f"{self.table.name.removesuffix('.csv')}.failures.csv")

    @property
    def arrays(self) -> list[Path]:
        return [array_of(self.table, family) for family in self.with_arrays]

    @property
    def cache(self) -> Path:
        return self.table.with_name(f".{self.table.name}.cache")

    def prepare(self, inputs: Collection[Path]) -> None:
        """Refuse now what would fail, or destroy a user's file, after all the work."""
        check_format(self.table)
        check_outputs([self.table, sidecar_of(self.table), self.failures, *self.arrays], inputs)
        check_replaceable(sidecar_of(self.table), "the table's sidecar", start=SIDECAR_START)
        check_replaceable(self.failures, "the list of failures", start=FAILURES_START)
        for path in self.arrays:
            check_replaceable(path, "an array", start=_ARRAY_START)
        make_writable_folder(self.table.parent)

    def write_table(self, table: Table, sidecar: Sidecar) -> None:
        with replacing(self.table, sidecar_of(self.table), *self.arrays) as drafts:
            table_draft, sidecar_draft, *array_drafts = drafts
            write_table(table_draft, self.table.suffix, table.parts())
            for family, draft in zip(self.with_arrays, array_drafts):
                write_array(draft, len(table.scans), table.array_parts(family))
            sidecar_draft.write_text(sidecar_text(sidecar), encoding="utf-8")


def listed_failure(scan: Scan, cause: str) -> dict[str, str | None]:
    """A row of the list of failures."""
    file = printable(scan.path)
    return {
        "subject": scan.subject,
        "session": scan.session,
        "file": file,
        "cause": printable(cause).removeprefix(f"{file}: "),
    }


def write_failures(path: Path, failures: Sequence[dict[str, str | None]]) -> None:
    """With no `failures`, an earlier run's list is deleted."""
    if failures:
        columns = {name: [failure[name] for failure in failures] for name in failures[0]}
        with replacing(path) as (draft,):
            write_table(draft, ".csv", [columns])
        return
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(
            f"{path}: it is out of date, and cannot be deleted ({error.strerror}); "
            "fix its permissions, and run the same command again"
        ) from None


def make_writable_folder(folder: Path) -> None:
    """Make it if it is missing, and refuse it if no file can be made in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SettingsError(
            f"{folder}: nothing can be written there ({error.strerror}); choose another folder "
            "with -o"
        ) from None
