"""From the shapes of many scans to each scan's numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zernike_gpu.kernels.device import Device, HostArray
from zernike_gpu.moments.engine import compute
from zernike_gpu.moments.projections import to_descriptors
from zernike_gpu.shapes.mesh import Mesh

from .reading import Failure, Reading
from .recipe import Recipe, Scan

SCALARS = ("volume_mm3", "qc_pieces", "qc_speck_share", "qc_touches_edge", "qc_radius_mm")
"""What a record holds for each region, before its descriptors."""


class Contents(NamedTuple):
    """What a record holds. Most scans of a cohort have the same."""

    regions: tuple[tuple[tuple[int, ...], str, bool], ...]  # rank, name, and whether it was found
    cells: tuple[str, ...]  # the columns of image features
    notes: tuple[str, ...]


class Summary(NamedTuple):
    """What the table's layout needs to know of a scan."""

    contents: Contents
    icv: float | None
    device: str


class Record(NamedTuple):
    """Everything that was measured in one scan."""

    summary: Summary
    values: HostArray  # each region's scalars and descriptors, or NaN; and then the cells


def measure_scans(
    scans: Sequence[Scan], readings: Sequence[Reading | Failure], recipe: Recipe, device: Device
) -> list[Record | Failure]:
    sound = [read for read in readings if isinstance(read, Reading)]
    imaged = [
        iter(feature.measure([read.images[index] for read in sound], device))
        for index, feature in enumerate(recipe.imaging)
    ]
    shapes = [shape for read in sound for shape in read.shapes]
    found = [row for row, shape in enumerate(shapes) if shape.solid]
    solids = (
        solid if isinstance(solid, Mesh) else solid.unpack()
        for shape in shapes
        if (solid := shape.solid)
    )
    settings = recipe.measured
    projection = to_descriptors(settings.order, settings.chebyshev)
    results = compute(solids, settings, projection, device, keep_going=True)

    volume, touches_edge, mesh_pieces = np.reshape([shapes[row][3:] for row in found], (-1, 3)).T
    pieces = np.fmax(results.pieces, mesh_pieces)
    dropped = np.nan_to_num(results.dropped)
    values = np.full((len(shapes), len(SCALARS) + projection.width), np.nan)
    values[found] = np.c_[volume, pieces, dropped, touches_edge, results.radius, results.values]
    problems = {found[position]: problem for position, problem in results.problems.items()}

    outcomes: list[Record | Failure] = []
    end = 0
    for scan, read in zip(scans, readings):
        if isinstance(read, Failure):
            outcomes.append(read)
            continue
        start, end = end, end + len(read.shapes)
        extras = [next(each) for each in imaged]
        if faulty := [row for row in range(start, end) if row in problems]:
            name, problem = shapes[faulty[0]].name, problems[faulty[0]]
            outcomes.append(Failure(f"{scan.path}: region {name}: {problem}"))
        else:
            regions = tuple((s.rank, s.name, s.solid is not None) for s in read.shapes)
            cells = {name: value for extra in extras for name, value in extra.cells.items()}
            notes = tuple(note for extra in extras for note in extra.notes)
            notes += ("no region was found",) * (not any(found for *_, found in regions))
            summary = Summary(Contents(regions, tuple(cells), notes), read.icv, str(device))
            numbers = values[start:end].ravel()
            outcomes.append(
                Record(summary, np.append(numbers, [*cells.values()]) if cells else numbers)
            )
    return outcomes
