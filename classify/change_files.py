"""The files that `change` writes."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from zernike_gpu.core.rates import RATE
from zernike_gpu.formats.export import check_format, frame_columns, write_array, write_table
from zernike_gpu.formats.files import (
    array_of,
    check_outputs,
    check_replaceable,
    replacing,
    sidecar_of,
)
from zernike_gpu.formats.sidecar import SIDECAR_START, Sidecar, sidecar_text
from zernike_gpu.formats.surfaces import (
    SURFACE,
    TEMPLATES_START,
    StoredTemplate,
    Surfaces,
    TemplatesFile,
    templates_of,
)

from .trajectories import trajectories_beside

_ROWS_PER_PART = 2048


@dataclass(frozen=True)
class ChangeFiles:
    table: Path

    @property
    def left_out(self) -> Path:
        return self.table.with_name(f"{self.table.name.removesuffix('.csv')}.left_out.csv")

    def check(self, inputs: Collection[Path]) -> None:
        """Refuse now what would destroy a user's file."""
        check_format(self.table)
        beside = {
            sidecar_of(self.table): ("the table's sidecar", SIDECAR_START),
            self.left_out: ("the list of who was left out", rb"subject,visit,from,reason\n"),
            trajectories_beside(self.table): ("the volumes over time", rb"subject,years[,\n]"),
            templates_of(self.table): ("the templates", TEMPLATES_START),
            array_of(self.table, SURFACE): ("the surfaces' rates", rb"\x93NUMPY"),
        }
        check_outputs([self.table, *beside], [*inputs, *map(sidecar_of, inputs)])
        for path, (what, start) in beside.items():
            check_replaceable(path, what, start=start)

    def write(
        self,
        frame: pd.DataFrame,
        sidecar: Sidecar,
        left_out: pd.DataFrame,
        trajectories: pd.DataFrame,
        surfaces: Surfaces | None,
    ) -> None:
        tables = {
            self.table: frame,
            self.left_out: left_out,
            trajectories_beside(self.table): trajectories,
        }
        paths = [*tables, sidecar_of(self.table)]
        if surfaces:
            paths += [templates_of(self.table), array_of(self.table, SURFACE)]
        with replacing(*paths) as drafts:
            draft_of = dict(zip(paths, drafts))
            for path, own in tables.items():
                columns = frame_columns(own)
                parts = (
                    {name: cells[start : start + _ROWS_PER_PART] for name, cells in columns.items()}
                    for start in range(0, max(1, len(own)), _ROWS_PER_PART)
                )
                write_table(draft_of[path], path.suffix, parts)
            draft_of[sidecar_of(self.table)].write_text(sidecar_text(sidecar), encoding="utf-8")
            if surfaces:
                templates = msgspec.json.encode(_templates(surfaces, sidecar))
                draft_of[templates_of(self.table)].write_bytes(templates)
                rates = np.hstack(list(surfaces.distances.values()))
                write_array(draft_of[array_of(self.table, SURFACE)], len(rates), [rates])


def _templates(surfaces: Surfaces, sidecar: Sidecar) -> TemplatesFile:
    regions = {}
    for group in sidecar.columns:
        if (group.family, group.role) == (SURFACE, "feature") and group.region:
            own = {
                key: value for key, value in group.settings.items() if key not in ("template", RATE)
            }
            regions[group.region] = StoredTemplate.of(surfaces.templates[group.region], own)
    return TemplatesFile(made_from=None, complete_for=None, regions=regions)
