"""Each person's distances from the templates, out of the files beside their tables."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from zernike_gpu.core.columns import Column
from zernike_gpu.core.template import PATCHES, Template, patch_quantity
from zernike_gpu.errors import FileError
from zernike_gpu.formats.feature_table import FeatureTable
from zernike_gpu.formats.files import array_of
from zernike_gpu.formats.surfaces import ROW, SURFACE, Surfaces, read_surfaces, templates_of
from zernike_gpu.kernels.device import HostArray

from .people import People
from .provenance import settings_of

_CHECKED_PATCHES = range(0, PATCHES, 16)
_ROUNDING = 0.011  # A spreadsheet may have saved the table with two decimals.


class Distances(NamedTuple):
    template: Template
    values: HostArray  # (people, vertices), with a row of NaN for one who has none


def distances_of(people: People, notes: list[str]) -> dict[str, Distances]:
    """By region, for those that most people have."""
    found = every_distance(people, notes)
    counts = {region: np.isfinite(own.values[:, 0]).sum() for region, own in found.items()}
    for region, count in counts.items():
        if 2 * count <= max(counts.values()):
            notes.append(f"{region} has no map, since most people lack its surface")
            del found[region]
    return found


def every_distance(people: People, notes: list[str]) -> dict[str, Distances]:
    of_surfaces = [name for name, column in people.columns.items() if column.family == SURFACE]
    settings_of(people.features, of_surfaces)  # It refuses tables of different templates.
    found: dict[str, Distances] = {}
    for features, sources in zip(people.features, people.sources):
        if not any(name in features.columns for name in of_surfaces):
            continue
        if (surfaces := _surfaces_of(features)) is None:
            notes.append(
                f"{features.cells.path} gives no map: its sidecar, its templates, its distances or "
                f"its column {ROW} is missing. Use the table where `extract` wrote it"
            )
            continue
        who = np.flatnonzero(sources >= 0)
        for region, template in surfaces.templates.items():
            empty = np.full((len(people), len(template.vertices)), np.nan, np.float32)
            values = found.setdefault(region, Distances(template, empty)).values
            values[who] = _checked(features, sources[who], surfaces, region)
    return found


def _surfaces_of(features: FeatureTable) -> Surfaces | None:
    digests = {
        group.region or "": group.settings.get("template", "")
        for group in (features.sidecar.columns if features.sidecar else ())
        if group.family == SURFACE and group.role == "feature"
    }
    if not digests or ROW not in features.cells.columns:
        return None
    if isinstance(features.source, pd.DataFrame):
        surfaces = features.source.attrs.get("surfaces")
        return surfaces if isinstance(surfaces, Surfaces) else None
    path = features.cells.path
    if not (templates_of(path).exists() and array_of(path, SURFACE).exists()):
        return None
    return read_surfaces(path, digests)


def _checked(features: FeatureTable, rows: HostArray, surfaces: Surfaces, region: str) -> HostArray:
    """The distances of these rows. They must be the ones that the table's own cells came from.

    A row whose cells the user has emptied has none.
    """
    table, stored = features.cells, surfaces.distances[region]
    places = table.numbers(ROW)[rows]
    known = np.isin(places, np.arange(len(stored)))
    values = np.where(known[:, None], stored[np.where(known, places, 0).astype(int)], np.nan)
    means = surfaces.templates[region].patch_means(values)
    for patch in _CHECKED_PATCHES:
        name = Column.named(SURFACE, region, patch_quantity(patch)).name
        cells = table.numbers(name)[rows] if name in table.columns else np.full(len(rows), np.nan)
        values[np.isnan(cells)] = np.nan
        if (differ := np.isfinite(cells) & ~(abs(cells - means[:, patch]) <= _ROUNDING)).any():
            raise FileError(
                f"{table.path}, {table.line_word} {table.lines[rows[differ.argmax()]]}: {name} is "
                "not from the distances beside the table; run `zernike-gpu extract` again, and "
                "give several tables as they are, without joining their rows"
            )
    return values
