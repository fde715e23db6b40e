"""The files that one extraction writes."""

import json
import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.export import Columns, check_format, write_table
from zernike_gpu.formats.files import check_outputs, replacing, sidecar_of
from zernike_gpu.formats.sidecar import Sidecar, plain_sidecar

# How our own files start, in every format so far.
_FAILURES_START = rb"subject,session,file,cause(,family)?\n"
_SIDECAR_START = rb'\{\s*"format_version": \d+,\s*"program": "zernike-gpu",'
_START_BYTES = 256


@dataclass(frozen=True)
class Outputs:
    table: Path

    @property
    def failures(self) -> Path:
        """f.failures.csv for f.csv, and f.parquet.failures.csv for f.parquet."""
        return self.table.with_name(f"{self.table.name.removesuffix('.csv')}.failures.csv")

    @property
    def cache(self) -> Path:
        return self.table.with_name(f".{self.table.name}.cache")

    def prepare(self, inputs: Collection[Path]) -> None:
        """Refuse now what would fail, or destroy a user's file, after all the work."""
        check_format(self.table)
        check_outputs([self.table, sidecar_of(self.table), self.failures], inputs)
        check_replaceable(sidecar_of(self.table), "the table's sidecar", start=_SIDECAR_START)
        check_replaceable(self.failures, "the list of failures", start=_FAILURES_START)
        make_writable_folder(self.table.parent)

    def write_table(self, parts: Iterable[Columns], sidecar: Sidecar) -> None:
        with replacing(self.table, sidecar_of(self.table)) as (table_draft, sidecar_draft):
            write_table(table_draft, self.table.suffix, parts)
            text = json.dumps(plain_sidecar(sidecar), indent=2)
            sidecar_draft.write_text(f"{text}\n", encoding="utf-8")

    def write_failures(self, failures: Sequence[dict[str, str | None]]) -> None:
        if failures:
            columns = {name: [failure[name] for failure in failures] for name in failures[0]}
            with replacing(self.failures) as (draft,):
                write_table(draft, ".csv", [columns])
            return
        try:
            self.failures.unlink(missing_ok=True)
        except OSError as error:
            raise FileError(
                f"{self.failures}: it is out of date, and cannot be deleted ({error.strerror}); "
                "fix its permissions, and run the same command again"
            ) from None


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
