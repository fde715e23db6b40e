"""Which columns are features, and how they make up the sets that are compared."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from zernike_gpu.core.regions import pairs_among, split_side
from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.device import HostArray

# The first group names a block of columns that PCA may reduce together.
_KINDS = {
    "shape": re.compile(r"(.+)_zernike_\d+_\d+", re.IGNORECASE),
    "texture": re.compile(r"(.+_texture_[a-z]+)_.+", re.IGNORECASE),
    "pet": re.compile(r"([^_]+)_(.+)_suvr", re.IGNORECASE),
    "volume": re.compile(
        r"(.+)_(volume_mm3|icv_share|relative_volume|asymmetry_index)", re.IGNORECASE
    ),
}
Numbers = Callable[[str], HostArray]


def kind_of(column: str) -> tuple[str, str]:
    """A column's kind, and its block."""
    for kind, pattern in _KINDS.items():
        if found := pattern.fullmatch(column):
            return kind, found[1]
    return "other", ""


@dataclass(frozen=True)
class Modality:
    """Columns among which features are selected together."""

    name: str
    kind: str
    columns: tuple[str, ...]

    def blocks(self) -> dict[str, list[int]]:
        blocks = defaultdict(list)
        for index, column in enumerate(self.columns):
            blocks[kind_of(column)[1] or self.name].append(index)
        return blocks


@dataclass(frozen=True)
class FeatureSet:
    name: str
    modalities: tuple[Modality, ...]
    custom: bool = False

    @property
    def columns(self) -> list[str]:
        return [column for modality in self.modalities for column in modality.columns]


def find_sets(
    columns: Sequence[str],
    numbers: Numbers,
    specs: Sequence[str],
    model: str,
    reserved: Collection[str],
    notes: list[str],
) -> list[FeatureSet]:
    """Each modality alone, the studies' combinations, and the user's own sets."""
    columns = [column for column in columns if column not in reserved]
    known = {
        modality.name: modality
        for found in _recognised(columns, numbers, model)
        if (modality := _well_filled(found, numbers, notes)).columns
    }
    by_kind = {kind: [m for m in known.values() if m.kind == kind] for kind in _KINDS}
    shape, volume, pet, texture = (by_kind[kind] for kind in ("shape", "volume", "pet", "texture"))
    groups = [volume, shape, shape + volume, *([tracer] for tracer in pet), shape + pet]
    groups += [texture, texture + volume]
    sets = {
        (name := "+".join(modality.name for modality in group)): FeatureSet(name, tuple(group))
        for group in groups
        if group
    }
    own = [_custom(spec, columns, known, numbers, notes) for spec in specs]
    if len({each.name for each in own}) < len(own):
        raise SettingsError("two feature sets have the same name; rename one")
    sets |= {each.name: each for each in own}
    if not sets:
        raise SettingsError(
            "no column is a shape, volume, PET or texture feature with values; say which to use, "
            f"as in --feature-set 'volume=*HippoVol'. The columns are: {_listing(columns)}"
        )
    return list(sets.values())


def _listing(columns: Sequence[str]) -> str:
    return ", ".join(columns[:60]) + f" and {len(columns) - 60:,} more" * (len(columns) > 60)


def _recognised(columns: Sequence[str], numbers: Numbers, model: str) -> list[Modality]:
    found = defaultdict(list)
    for column in columns:
        kind, block = kind_of(column)
        found[kind].append((block, column))
    tracers: dict[str, dict[str, str]] = defaultdict(dict)
    for tracer, column in found["pet"]:
        tracers[tracer.lower()][column[len(tracer) + 1 : -len("_suvr")]] = column
    pooled = _without_sides({block for block, _ in found["shape"]})
    return [
        _volume([column for _, column in found["volume"]], numbers, model),
        Modality("shape", "shape", tuple(c for block, c in found["shape"] if block in pooled)),
        *(
            Modality(tracer, "pet", tuple(c for r, c in own.items() if r in _without_sides(own)))
            for tracer, own in tracers.items()
        ),
        Modality("texture", "texture", tuple(column for _, column in found["texture"])),
    ]


def _without_sides(regions: Collection[str]) -> set[str]:
    """Where both sides are pooled or averaged in a region of their own, that region alone."""
    return {r for r in regions if not (split_side(r)[0] and split_side(r)[1] in regions)}


def _volume(columns: list[str], numbers: Numbers, model: str) -> Modality:
    """Each side's for the SVM; for DQDA, each pair's total and asymmetry."""

    def ending(suffix: str) -> dict[str, str]:
        return {c[: -len(suffix)]: c for c in columns if c.lower().endswith(suffix)}

    def filled(own: dict[str, str]) -> int:
        return max((np.isfinite(numbers(column)).sum() for column in own.values()), default=0)

    raw, share = ending("_volume_mm3"), ending("_icv_share")
    relative, asymmetry = ending("_relative_volume"), ending("_asymmetry_index")
    with_icv = 2 * max(filled(share), filled(relative)) > filled(raw)
    sizes = (share or relative) if with_icv else raw
    pairs = pairs_among(list(sizes))
    if (model == "dqda" and asymmetry) or (with_icv and not share):
        sides = {side for name in asymmetry for side in pairs.get(name, ())}
        totals = sizes | relative if with_icv else sizes
        chosen = [c for region, c in totals.items() if region not in sides] + [*asymmetry.values()]
    else:
        chosen = [column for region, column in sizes.items() if region not in pairs]
    return Modality("volume" if with_icv else "raw_volume", "volume", tuple(chosen))


def _well_filled(modality: Modality, numbers: Numbers, notes: list[str]) -> Modality:
    """Without the columns that would cost more than half of the subjects."""
    counts = [np.isfinite(numbers(column)).sum() for column in modality.columns]
    kept = tuple(c for c, count in zip(modality.columns, counts) if 2 * count > max(counts))
    if dropped := [column for column in modality.columns if column not in kept]:
        notes.append(
            f"{modality.name} leaves out {len(dropped):,} columns that are mostly empty, "
            f"such as {dropped[0]}"
        )
    return Modality(modality.name, modality.kind, kept)


def _custom(
    spec: str,
    columns: Sequence[str],
    known: dict[str, Modality],
    numbers: Numbers,
    notes: list[str],
) -> FeatureSet:
    """Each term is a modality's name, or a pattern whose columns make a modality of their own."""
    name, _, terms = (part.strip() for part in spec.partition("="))
    if not name or not terms:
        raise SettingsError(f"feature set {spec!r} is not understood; write NAME=GLOB,GLOB")
    modalities: list[Modality] = []
    for term in filter(None, map(str.strip, terms.split(","))):
        pattern = term.casefold()
        modality = known.get(pattern) or known.get(f"raw_{pattern}")
        matched = [c for c in columns if c == term or fnmatchcase(c.casefold(), pattern)]
        if matched or not modality:
            kinds = {kind_of(column)[0] for column in matched}
            kind = kinds.pop() if len(kinds) == 1 else "other"
            modality = _well_filled(Modality(term, kind, tuple(matched)), numbers, notes)
        if not modality.columns:
            raise SettingsError(
                f"feature set {name}: {term!r} matches no feature with values. Ids, the target and "
                f"covariates cannot be features. The columns are: {_listing(columns)}"
            )
        taken = {column for earlier in modalities for column in earlier.columns}
        if fresh := tuple(column for column in modality.columns if column not in taken):
            modalities.append(Modality(modality.name, modality.kind, fresh))
    if not modalities:
        raise SettingsError(f"feature set {spec!r} names no columns; write NAME=GLOB,GLOB")
    return FeatureSet(name, tuple(modalities), custom=True)
