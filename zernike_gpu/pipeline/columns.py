"""The table's columns, from records: regions, the means of pairs, and volume features."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zernike_gpu.core.regions import pairs_among
from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.moments.projections import degree_pairs

from .cache import Cache
from .measuring import SCALARS
from .recipe import Recipe, Scan

_CELLS_PER_PART = 1 << 18
_FEWEST_ROWS_PER_PART = 128  # Wide tables would otherwise spend their time on columns.


class Layout:
    """Which columns a table has. That depends on all its records, so they are looked over first."""

    def __init__(self, scans: Sequence[Scan], cache: Cache, recipe: Recipe) -> None:
        self._scans, self._cache, self._recipe = scans, cache, recipe
        self._descriptors = [f"zernike_{n}_{ell}" for n, ell in degree_pairs(recipe.measured.order)]
        self._sessions = any(scan.session for scan in scans)
        self._extra = list(dict.fromkeys(name for scan in scans for name in scan.extra or ()))
        contents, volumes, devices = zip(*map(cache.summary, scans))
        self._icv = recipe.volume and (any(volumes) or any(scan.icv for scan in scans))
        self.devices: list[str] = sorted(set(devices))
        self.notes = Counter(note for each in contents for note in each.notes)

        kinds = {id(each): each for each in contents}.values()  # Equal ones are mostly shared.
        ranked = sorted({region for kind in kinds for region in kind.regions})
        self.found = {name for _, name, found in ranked if found}  # in some scan
        self.requests_met = {rank[0] for rank, _, _ in ranked}
        self.regions = list(dict.fromkeys(name for _, name, _ in ranked))
        self.pairs = pairs_among(self.regions)
        self._cells = list(dict.fromkeys(name for kind in kinds for name in kind.cells))

        # A row of numbers holds each region's, and then the cells.
        self._width = len(SCALARS) + len(self._descriptors)
        first = {name: index * self._width for index, name in enumerate(self.regions)}
        cell = {name: len(first) * self._width + i for i, name in enumerate(self._cells)}
        self._places = {
            id(kind): np.append(
                np.add.outer([first[name] for _, name, _ in kind.regions], range(self._width)),
                [cell[name] for name in kind.cells],
            ).astype(int)
            for kind in kinds
        }

    def parts(self) -> Iterator[dict[str, Any]]:
        """The table, some rows at a time, so that memory does not grow with the cohort."""
        split = self._width * len(self.regions)
        rows = max(_FEWEST_ROWS_PER_PART, _CELLS_PER_PART // (split + len(self._cells)))
        for start in range(0, len(self._scans), rows):
            scans = self._scans[start : start + rows]
            values = np.full((len(scans), split + len(self._cells)), np.nan)
            icv = np.empty(len(scans))
            for row, scan in enumerate(scans):
                summary = self._cache.summary(scan)
                values[row, self._places[id(summary.contents)]] = self._cache.values(scan)
                icv[row] = scan.icv or summary.icv or np.nan
            by_column = np.ascontiguousarray(values.T)
            regions = by_column[:split].reshape(len(self.regions), self._width, -1)
            cells = dict(zip(self._cells, by_column[split:]))
            yield self._columns(scans, dict(zip(self.regions, regions)), cells, icv)

    def _columns(
        self,
        scans: Sequence[Scan],
        values: dict[str, HostArray],
        cells: dict[str, HostArray],
        icv: HostArray,
    ) -> dict[str, Any]:
        columns: dict[str, Any] = {"subject": [scan.subject for scan in scans]}
        if self._sessions:
            columns["session"] = [scan.session for scan in scans]

        def add(region: str, rows: HostArray) -> None:
            if self._recipe.shape:
                names = (f"{region}_{descriptor}" for descriptor in self._descriptors)
                columns.update(zip(names, rows[len(SCALARS) :]))
            if self._recipe.volume:
                columns[f"{region}_volume_mm3"] = rows[0]
            if self._icv:
                columns[f"{region}_icv_share"] = rows[0] / icv

        after = {max(sides, key=self.regions.index): name for name, sides in self.pairs.items()}
        for region, rows in values.items():
            add(region, rows)
            if pair := after.get(region):
                left, right = (values[side] for side in self.pairs[pair])
                if pair not in values:  # A region of that name takes the mean's place.
                    add(pair, (left + right) / 2)
                total, excess = right[0] + left[0], right[0] - left[0]
                if self._icv:
                    columns[f"{pair}_relative_volume"] = 100 * total / icv
                if self._recipe.volume:
                    columns[f"{pair}_asymmetry_index"] = 200 * excess / total
        columns |= cells
        if self._icv:
            columns["icv_mm3"] = icv
        for region, rows in values.items():
            columns.update(zip((f"{region}_{name}" for name in SCALARS[1:]), rows[1:]))
        for name in self._extra:
            if name in columns:
                raise SettingsError(
                    f"the manifest's column {name!r} is also a column of the table; rename it"
                )
            columns[name] = [(scan.extra or {}).get(name) or None for scan in scans]
        return columns
