"""Volumes, their shares of the intracranial volume, and the asymmetry of pairs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from zernike_gpu.core.columns import Column
from zernike_gpu.core.regions import pairs_by_last_side
from zernike_gpu.core.scan import Scan
from zernike_gpu.formats.icv import read_icv
from zernike_gpu.kernels.device import Device, HostArray

from .family import Columns, Family, Key, Rows, Values
from .segmentation import Segmentation

_ICV: Key = ()
IcvSource: TypeAlias = float | tuple[Path, ...]
"""The figure itself, or files of statistics, of which the first that states one counts."""


class Volume(Family[IcvSource, Values]):
    def settings(self) -> dict[str, Any]:
        return {"volume": True}

    def locate(self, scans: Sequence[Scan], bids: Path | None) -> list[IcvSource]:
        return [scan.icv or scan.stats for scan in scans]

    def read(self, scan: Scan, files: IcvSource, segmentation: Segmentation) -> Values:
        values = Values()
        for region in segmentation.regions:
            if region.volume > 0:
                values.numbers[region.name,] = [region.volume]
        icv = next(filter(None, map(read_icv, files)), None) if isinstance(files, tuple) else files
        if icv:
            values.numbers[_ICV] = [icv]
        return values

    def measure(self, readings: Sequence[Values], device: Device) -> list[Values]:
        return list(readings)

    def columns(self, rows: Rows) -> Columns:
        has_icv, (icv,) = _ICV in rows.numbers, rows.of(_ICV, 1)
        volumes = {region: rows.of((region,), 1)[0] for region in rows.regions}
        pairs = pairs_by_last_side(rows.regions)

        def column(region: str, quantity: str) -> Column:
            settings = rows.region_options.settings_of(region)
            return Column.named("volume", region, quantity, settings=settings)

        def sizes(region: str, volume: HostArray) -> Columns:
            yield column(region, "volume_mm3"), volume
            if has_icv:
                yield column(region, "icv_share"), volume / icv

        for region, volume in volumes.items():
            yield from sizes(region, volume)
            if pair := pairs.get(region):
                left, right = (volumes[side] for side in rows.pairs[pair])
                if pair not in volumes:  # A region takes the place of a mean.
                    yield from sizes(pair, (left + right) / 2)
                if has_icv:
                    yield column(pair, "relative_volume"), 100 * (left + right) / icv
                yield column(pair, "asymmetry_index"), 200 * (right - left) / (right + left)
        if has_icv:
            settings = rows.region_options.settings_of("")
            yield Column.named("volume", None, "icv_mm3", role="other", settings=settings), icv
