"""Zernike descriptors, and the regions' quality columns, which the same pass over a shape gives."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from zernike_gpu.core.columns import Column, descriptor_quantity
from zernike_gpu.core.regions import RegionError, pairs_by_last_side
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import ShapeError
from zernike_gpu.kernels.device import Device, HostArray
from zernike_gpu.moments.cost import cpu_seconds
from zernike_gpu.moments.engine import compute
from zernike_gpu.moments.projections import degree_pairs, to_descriptors
from zernike_gpu.moments.settings import Settings
from zernike_gpu.shapes.limits import check_surface, may_be_too_large
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

from .family import Columns, Family, Rows, Values
from .options import ShapeOptions
from .segmentation import PackedMask, RegionShape, Segmentation

_QUALITY = ("qc_pieces", "qc_speck_share", "qc_touches_edge", "qc_radius_mm")
"""What a region's numbers start with, before its descriptors."""


class Solids(NamedTuple):
    """What is read of one scan."""

    regions: list[RegionShape]
    faults: list[str]  # of the regions that were refused

    def shapes(self) -> list[Mask | Mesh]:
        return [shape for region in self.regions if (shape := region.unpack())]


def solids_in(segmentation: Segmentation) -> Solids:
    solids = Solids([], [])
    for region in segmentation.regions:
        if region.solid is None:
            continue
        try:
            if isinstance(region.solid, PackedMask) and may_be_too_large(region.solid.size):
                check_surface(region.solid.unpack())
        except ShapeError as error:
            solids.faults.append(f"region {region.name}: {error}")
        else:
            solids.regions.append(region)
    return solids


class Shape(Family[None, Solids]):
    """Every run has this family. Without `descriptors` it gives the quality columns alone."""

    uses_device = True

    def __init__(self, options: ShapeOptions, descriptors: bool = True) -> None:
        super().__init__(options)
        self._descriptors = descriptors
        self._asked = Settings(**asdict(options))
        self._measured = self._asked if descriptors else replace(self._asked, order=0)

    def settings(self) -> dict[str, Any]:
        return asdict(self._asked) | {"shape": self._descriptors}

    def read(self, scan: Scan, files: None, segmentation: Segmentation) -> Solids:
        if self._asked.mode == "voxel" and segmentation.is_mesh:
            raise RegionError("it is a mesh, and voxel mode needs a label map")
        return solids_in(segmentation)

    def cpu_seconds(self, reading: Solids) -> float:
        return cpu_seconds(reading.shapes(), self._measured)

    def warm_up(self, device: Device) -> None:
        settings = replace(self._measured, scale="gyration")
        compute(
            [Mask([[[1]]])], settings, to_descriptors(settings.order, settings.chebyshev), device
        )

    def measure(self, readings: Sequence[Solids], device: Device) -> list[Values]:
        regions = [region for reading in readings for region in reading.regions]
        projection = to_descriptors(self._measured.order, self._measured.chebyshev)
        shapes = (shape for region in regions if (shape := region.unpack()))
        results = compute(shapes, self._measured, projection, device, keep_going=True)
        pieces = np.fmax(results.pieces, [region.bodies for region in regions])
        specks = np.nan_to_num(results.dropped)
        touches_edge = [region.touches_edge for region in regions]
        numbers = np.column_stack([pieces, specks, touches_edge, results.radius, results.values])

        measured, row = [], 0
        for reading in readings:
            values = Values(faults=list(reading.faults))
            for region in reading.regions:
                if row in results.problems:
                    values.faults.append(f"region {region.name}: {results.problems[row]}")
                else:
                    values.numbers[region.name,] = numbers[row]
                row += 1
            measured.append(values)
        return measured

    def columns(self, rows: Rows) -> Columns:
        degrees = degree_pairs(self._measured.order).tolist()
        quantities = [descriptor_quantity(n, ell) for n, ell in degrees]
        width = len(_QUALITY) + len(quantities)
        pairs = pairs_by_last_side(rows.regions)

        def settings_of(region: str) -> dict[str, Any]:
            return asdict(self.options) | rows.region_options.settings_of(region)

        def descriptors(region: str, numbers: HostArray) -> Columns:
            settings = settings_of(region)
            for quantity, cells in zip(quantities, numbers[len(_QUALITY) :]):
                yield Column.named("shape", region, quantity, settings=settings), cells

        for region in rows.regions:
            settings = settings_of(region)
            for quantity, cells in zip(_QUALITY, rows.of((region,), width)):
                column = Column.named("shape", region, quantity, role="quality", settings=settings)
                yield column, cells
            if self._descriptors:
                yield from descriptors(region, rows.of((region,), width))
                pair = pairs.get(region)
                if pair and pair not in rows.regions:  # A region takes the place of a mean.
                    left, right = (rows.of((side,), width) for side in rows.pairs[pair])
                    yield from descriptors(pair, (left + right) / 2)
