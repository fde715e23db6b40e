"""The files that one extraction writes."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.export import Columns, check_format, write_table
from zernike_gpu.formats.files import check_outputs, replacing, sidecar_of

TABLE_FORMAT = 1
"""The version of the table's columns and of its sidecar."""


@dataclass(frozen=True)
class Outputs:
    table: Path

    @property
    def failures(self) -> Path:
        return self.table.with_suffix(".failures.csv")

    @property
    def cache(self) -> Path:
        return self.table.with_name(f".{self.table.name}.cache")

    def prepare(self, inputs: Collection[Path]) -> None:
        check_format(self.table)
        check_outputs([self.table, sidecar_of(self.table), self.failures], inputs)
        try:
            self.table.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SettingsError(
                f"{self.table.parent}: the folder cannot be made ({error.strerror}); choose another"
            ) from None

    def write_table(self, parts: Iterable[Columns], about: dict[str, Any]) -> None:
        with replacing(self.table, sidecar_of(self.table)) as (table, sidecar):
            write_table(table, self.table.suffix, parts)
            sidecar.write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")

    def write_failures(self, failures: Sequence[dict[str, str | None]]) -> None:
        if not failures:
            self.failures.unlink(missing_ok=True)
            return
        with replacing(self.failures) as (draft,):
            write_table(
                draft, ".csv", [{key: [row[key] for row in failures] for key in failures[0]}]
            )
