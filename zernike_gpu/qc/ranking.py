"""How unusual each row of a table is. Scores are robust standard deviations from the median."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import isnan
from typing import NamedTuple

import numpy as np

from zernike_gpu.core.regions import pairs_among
from zernike_gpu.core.template import RESIDUAL, patch_quantity
from zernike_gpu.errors import FileError
from zernike_gpu.formats.feature_table import FeatureTable
from zernike_gpu.formats.tables import Table
from zernike_gpu.kernels.device import HostArray

KINDS = ("shape", "surface", "volume", "asymmetry", "missing", "slices", "cavity")
UNUSUAL = 5.0
"""A score from which a subject is worth a look."""
NOTABLE = 3.0
"""A score from which a check is named in the reason."""
FEWEST = 3
"""Values, for any to be called unusual."""

_SD_PER_MAD = 1.4826  # In a normal distribution.
_CORE = 0.85  # The share of shapes that define what is usual.
_RIDGE = 0.3  # Added to each standardised descriptor's variance.
_MOST_TOLD = 3


class Check(NamedTuple):
    kind: str
    region: str
    scores: HostArray  # by row; NaN where it does not apply
    told: Callable[[int], str]  # a row's finding, in words


class Ranking(NamedTuple):
    """By row of the table."""

    scores: HostArray  # the highest of any check
    regions: list[str | None]  # of that check
    reasons: list[str]
    by_kind: dict[str, HostArray]


def deviations(values: HostArray, least_spread: float | HostArray) -> HostArray:
    """From the median. Without `least_spread`, a trifle would stand out where most are equal."""
    if np.isfinite(values).sum() < FEWEST:
        return np.full(values.shape, np.nan)
    offsets = values - np.nanmedian(values, axis=0)
    spread = _SD_PER_MAD * np.nanmedian(abs(offsets), axis=0)
    return np.asarray(offsets / np.maximum(spread, least_spread))


def shape_scores(descriptors: HostArray) -> HostArray:
    """From each row's Mahalanobis distance to the most ordinary rows, itself left out."""
    whole = np.isfinite(descriptors).all(1)
    distances = np.full(len(descriptors), np.nan)
    if whole.sum() >= FEWEST:
        roots = np.sqrt(abs(descriptors[whole]))  # Norms are skewed, and their roots much less.
        standard = deviations(roots, 1e-3 * np.median(roots.max(1)) or 1)
        squares = (standard**2).sum(1)
        for _ in range(3):
            core = squares <= np.quantile(squares, _CORE)
            centred = standard - standard[core].mean(0)
            scatter = centred[core].T @ centred[core]
            scatter += _RIDGE * core.sum() * np.eye(len(scatter))
            squares = (centred @ np.linalg.inv(scatter) * centred).sum(1)
            # Take each row of the core out of its mean and scatter, by Sherman and Morrison.
            farther = core.sum() / (core.sum() - 1)
            squares[core] *= farther**2 / (1 - farther * squares[core])
        distances[whole] = np.log(squares + 1e-9)
    return deviations(distances, 0.2)


@dataclass
class RegionColumns:
    volume: str | None = None
    residual: str | None = None  # of its fit to a template
    patch: str | None = None  # any one, which is empty where that fit failed
    descriptors: list[str] = field(default_factory=list)


def regions_in(features: FeatureTable) -> dict[str, RegionColumns]:
    """Those that have shape, surface or volume. The mean of a pair is no region."""
    regions: dict[str, RegionColumns] = defaultdict(RegionColumns)
    measured = set()
    for name, column in features.columns.items():
        if not column.region:
            continue
        if column.degrees:
            regions[column.region].descriptors.append(name)
        elif column.quantity == "volume_mm3":
            regions[column.region].volume = name
        elif column.quantity == RESIDUAL:
            regions[column.region].residual = name
        elif column.quantity == patch_quantity(0):
            regions[column.region].patch = name
        elif column.role == "quality":
            measured.add(column.region)
    if not regions:
        raise FileError(
            f"{features.cells.path}: it has no column of shape or volume, such as roi_volume_mm3; "
            "give a table that `zernike-gpu extract` wrote with either among its --features"
        )
    means = pairs_among(list(regions)).keys() - measured
    return {name: columns for name, columns in regions.items() if name not in means}


def table_checks(table: Table, regions: dict[str, RegionColumns]) -> Iterator[Check]:
    volumes = {}
    for region, columns in regions.items():
        if columns.volume:
            own = table.numbers(columns.volume)
            volumes[region] = np.where(own > 0, own, np.nan)
            yield _volume(region, volumes[region])
        if columns.descriptors:
            yield _shape(region, table.matrix(columns.descriptors))
        if columns.residual and columns.patch:
            yield _surface(region, table.numbers(columns.residual), table.numbers(columns.patch))
        if columns.volume:
            yield _missing(region, volumes[region])
        elif name := next(iter(columns.descriptors), columns.residual):
            yield _missing(region, table.numbers(name))
    for pair, (left, right) in pairs_among(list(volumes)).items():
        yield _asymmetry(pair, volumes[left], volumes[right])


def _median(values: HostArray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan


def _shape(region: str, descriptors: HostArray) -> Check:
    return Check("shape", region, shape_scores(descriptors), lambda _: "has an unusual shape")


def _surface(region: str, residuals: HostArray, patch: HostArray) -> Check:
    """A shape that was refused, as a mirrored one is, is always worth a look."""
    usual, is_refused = _median(residuals), np.isfinite(residuals) & np.isnan(patch)
    scores = deviations(np.log(residuals.clip(1e-9)), 0.15)

    def told(row: int) -> str:
        if is_refused[row]:
            return "fits the template only when mirrored, or not at all"
        return f"lies {residuals[row]:.2g} mm from the template, against a median of {usual:.2g}"

    return Check("surface", region, np.where(is_refused, np.fmax(scores, UNUSUAL), scores), told)


def _volume(region: str, volumes: HostArray) -> Check:
    usual = _median(volumes)
    return Check(
        kind="volume",
        region=region,
        scores=abs(deviations(np.log(volumes), 0.03)),
        told=lambda row: f"has {volumes[row] / usual:.0%} of the median volume",
    )


def _asymmetry(pair: str, left: HostArray, right: HostArray) -> Check:
    return Check(
        kind="asymmetry",
        region=pair,
        scores=abs(deviations(np.log(right / left), 0.03)),
        told=lambda row: (
            f"is {right[row] / left[row]:.2f} times as large on the right as on the left"
        ),
    )


def _missing(region: str, values: HostArray) -> Check:
    """The root of the odds that another row has the region: high only where nearly all do."""
    lacking = np.isnan(values)
    odds = (~lacking).sum() / (max(lacking.sum() - 1, 0) + 0.05)
    return Check("missing", region, np.where(lacking, odds**0.5, np.nan), lambda _: "is missing")


def slices_check(region: str, spacings: HostArray) -> Check:
    usual = _median(spacings)
    return Check(
        kind="slices",
        region=region,
        scores=deviations(np.log(spacings), 0.15),
        told=lambda row: (
            f"has slices {spacings[row]:.2g} mm apart, against a median of {usual:.2g}"
        ),
    )


def cavity_check(region: str, shares: HostArray) -> Check:
    return Check(
        kind="cavity",
        region=region,
        scores=deviations(shares, 0.004),
        told=lambda row: f"is {shares[row]:.1%} hollow",
    )


def rank(checks: Sequence[Check]) -> Ranking:
    scores = np.array([check.scores for check in checks]).clip(0)
    highest = np.argsort(-scores, axis=0, kind="stable")[:_MOST_TOLD]  # NaN goes last.
    regions: list[str | None] = []
    reasons = []
    tops = np.take_along_axis(scores, highest, 0)
    for row, (which, own) in enumerate(zip(highest.T.tolist(), tops.T.tolist())):
        if isnan(own[0]):
            regions.append(None)
            reasons.append("too few to compare")
            continue
        regions.append(checks[which[0]].region)
        findings = [
            f"{checks[index].region} {checks[index].told(row)} ({score:.1f})"
            for index, score in zip(which, own)
            if score >= NOTABLE
        ]
        reasons.append("; ".join(findings) or "nothing stands out")
    kinds = np.array([check.kind for check in checks])
    by_kind = {kind: np.fmax.reduce(scores[kinds == kind]) for kind in KINDS if kind in kinds}
    return Ranking(scores=tops[0], regions=regions, reasons=reasons, by_kind=by_kind)
