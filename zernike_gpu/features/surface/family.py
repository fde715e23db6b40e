"""Each region's signed distances from its template: by patch in the table, and all beside it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zernike_gpu.core.columns import Column
from zernike_gpu.core.scan import Scan
from zernike_gpu.core.template import RESIDUAL, Template, patch_quantity
from zernike_gpu.features.family import Columns, Family, Rows, Survey, Values
from zernike_gpu.features.segmentation import RegionShape, Segmentation
from zernike_gpu.features.shape import Solids, solids_in
from zernike_gpu.formats.surfaces import ROW, SURFACE, Surfaces
from zernike_gpu.kernels.device import Device, HostArray
from zernike_gpu.surfaces.distances import cpu_seconds, measure_distances

from .options import SurfaceOptions
from .templates import Templates, templates_for


class Reading(NamedTuple):
    solids: Solids
    is_oriented: bool


class Surface(Family[None, Reading]):
    """A region's numbers are its residual, and then its distances."""

    uses_device = True
    has_array = True

    def __init__(self, options: SurfaceOptions) -> None:
        super().__init__(options)
        self._templates = Templates({}, {})

    def prepare(self, survey: Survey) -> None:
        other_table = Path(self.options.template) if self.options.template else None
        self._templates = templates_for(survey, other_table)

    def settings(self) -> dict[str, Any]:
        return {"templates": {name: own.digest for name, own in self._templates.by_region.items()}}

    def read(self, scan: Scan, files: None, segmentation: Segmentation) -> Reading:
        return Reading(solids_in(segmentation), segmentation.oriented)

    def cpu_seconds(self, reading: Reading) -> float:
        return cpu_seconds(reading.solids.shapes())

    def measure(self, readings: Sequence[Reading], device: Device) -> list[Values]:
        measured = [Values(faults=list(reading.solids.faults)) for reading in readings]
        by_name: dict[str, dict[int, RegionShape]] = defaultdict(dict)
        for row, reading in enumerate(readings):
            for region in reading.solids.regions:
                by_name[region.name][row] = region

        for name, regions in by_name.items():
            if (template := self._templates.by_region.get(name)) is None:
                for row in regions:
                    measured[row].faults.append(f"region {name}: {self._why_none(name)}")
                continue
            shapes = [shape for region in regions.values() if (shape := region.unpack())]
            are_oriented = [readings[row].is_oriented for row in regions]
            found = measure_distances(template, shapes, are_oriented, device)
            for index, row in enumerate(regions):
                measured[row].numbers[name,] = np.append(
                    found.residuals[index], found.distances[index]
                )
                if index in found.problems:
                    measured[row].faults.append(f"region {name}: {found.problems[index]}")
        return measured

    def _why_none(self, region: str) -> str:
        if cause := self._templates.causes.get(region):
            return f"it has no template, since {cause}"
        return (
            f"the templates are only of {', '.join(self._templates.by_region) or 'nothing'}; name "
            "the region alike, or leave out --template and delete the table's .templates.json"
        )

    def _templates_of(self, regions: Sequence[str]) -> dict[str, Template]:
        known = self._templates.by_region
        return {region: known[region] for region in regions if region in known}

    def columns(self, rows: Rows) -> Columns:
        for region, template in self._templates_of(rows.regions).items():
            numbers = rows.of((region,), 1 + len(template.vertices))
            settings = {"template": template.digest} | rows.region_options.settings_of(region)
            for patch, cells in enumerate(template.patch_means(numbers[1:].T).T):
                yield Column.named(SURFACE, region, patch_quantity(patch), settings=settings), cells
            residual = Column.named(SURFACE, region, RESIDUAL, role="quality", settings=settings)
            yield residual, numbers[0]
        places = rows.first + np.arange(rows.count, dtype=float)
        yield Column.named(SURFACE, None, ROW, role="other", settings={}), places

    def array(self, rows: Rows) -> HostArray:
        parts = [
            rows.of((region,), 1 + len(template.vertices))[1:].T
            for region, template in self._templates_of(rows.regions).items()
        ]
        return np.hstack([np.empty((rows.count, 0)), *parts]).astype("<f4")

    def attrs(self, regions: Sequence[str], array: HostArray) -> dict[str, Any]:
        return {"surfaces": Surfaces(self._templates_of(regions), array)}
