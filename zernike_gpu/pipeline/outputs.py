"""The files that one extraction writes."""

import json
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.export import Columns, check_format, write_table
from zernike_gpu.formats.files import check_outputs, replacing, sidecar_of
from zernike_gpu.formats.sidecar import Sidecar, plain_sidecar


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
        """Refuse now what would fail after all the work."""
        check_format(self.table)
        check_outputs([self.table, sidecar_of(self.table), self.failures], inputs)
        folder = self.table.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise SettingsError(
                f"{folder}: the table cannot be written there ({error.strerror}); choose another "
                "folder with -o"
            ) from None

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
