"""Which columns are features, and how they make up the sets that are compared."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

from zernike_gpu.core.columns import Column
from zernike_gpu.core.rates import PERCENT
from zernike_gpu.core.regions import pairs_among, split_side

Filled: TypeAlias = Callable[[str], int]
"""How many people have a value in the column of this name."""

_FIRST_FAMILIES = ("shape", "surface", "volume", "pet", "texture")  # In a set's name.


@dataclass(frozen=True)
class Modality:
    """Columns that are weighted, selected and harmonised together."""

    name: str
    family: str  # or "other"
    columns: tuple[str, ...]
    blocks: tuple[str, ...] = ()  # by column, for PCA; without them, all are one block
    is_measured: bool = True  # in the images, and so subject to the scanner

    @classmethod
    def of(cls, name: str, columns: Sequence[Column]) -> Self:
        families = {column.family for column in columns}
        return cls(
            name=name,
            family=families.pop() if len(families) == 1 else "other",
            columns=tuple(column.name for column in columns),
            blocks=tuple(column.block for column in columns),
        )

    def by_block(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for index, block in enumerate(self.blocks or [self.name] * len(self.columns)):
            positions[block].append(index)
        return positions

    def only(self, wanted: Callable[[str], bool]) -> Self:
        kept = [index for index, column in enumerate(self.columns) if wanted(column)]
        blocks = tuple(self.blocks[index] for index in kept) if self.blocks else ()
        return replace(self, columns=tuple(self.columns[index] for index in kept), blocks=blocks)

    def well_filled(self, filled: Filled, notes: list[str]) -> Self:
        """Without the columns that would cost more than half of the people."""
        counts = {column: filled(column) for column in self.columns}
        most = max(counts.values(), default=0)
        if dropped := [column for column, count in counts.items() if 2 * count <= most]:
            notes.append(
                f"{self.name} leaves out {len(dropped):,} columns that are mostly empty, "
                f"such as {dropped[0]}"
            )
        return self.only(lambda column: 2 * counts[column] > most)


@dataclass(frozen=True)
class FeatureSet:
    name: str
    modalities: tuple[Modality, ...]
    custom: bool = False

    @classmethod
    def of(cls, modalities: Iterable[Modality]) -> Self:
        members = tuple(modalities)
        return cls("+".join(modality.name for modality in members), members)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def columns(self) -> list[str]:
        return [column for modality in self.modalities for column in modality.columns]

    @property
    def families(self) -> set[str]:
        return {modality.family for modality in self.modalities}


def find_modalities(
    columns: Iterable[Column], filled: Filled, pools_volumes: bool, notes: list[str]
) -> list[Modality]:
    """Those that these columns make up, shape and volume first."""
    by_modality: dict[str, list[Column]] = defaultdict(list)
    for column in columns:
        if column.role == "feature":
            by_modality[column.modality].append(column)
    modalities = []
    for name, own in by_modality.items():
        if own[0].family == "volume":
            modality = _volume(own, filled, pools_volumes)
        else:
            modality = Modality.of(name, _without_sides(own))
        if (modality := modality.well_filled(filled, notes)).columns:
            modalities.append(modality)
    ranks = {family: rank for rank, family in enumerate(_FIRST_FAMILIES)}
    return sorted(modalities, key=lambda modality: ranks.get(modality.family, len(ranks)))


def standard_sets(modalities: Sequence[Modality]) -> list[FeatureSet]:
    """Each modality alone, the papers' combinations, each other one with volume, and all."""
    shape, volume, pet = (
        [modality for modality in modalities if modality.family == family]
        for family in ("shape", "volume", "pet")
    )
    groups = [volume, shape, shape + volume, *([tracer] for tracer in pet), shape + pet]
    for other in modalities:
        if other.family not in ("shape", "volume", "pet"):
            groups += [[other], [other, *volume]]
    sets: dict[frozenset[str], FeatureSet] = {}
    for group in [*groups, list(modalities)]:
        if group:
            sets.setdefault(frozenset(each.name for each in group), FeatureSet.of(group))
    return list(sets.values())


def _without_sides(columns: list[Column]) -> list[Column]:
    """Where both sides are pooled or averaged in a region of their own, that region alone."""
    regions = {column.region for column in columns if column.region}
    sides = {r for r in regions if split_side(r)[0] and split_side(r)[1] in regions}
    return [column for column in columns if column.region not in sides]


def _volume(columns: list[Column], filled: Filled, pooled: bool) -> Modality:
    """Each side's; or if `pooled`, each pair's total and asymmetry. Over ICV if most have one.

    Rates are taken in percent a year, which allows for the head's size with no ICV.
    """

    def by_region(quantity: str) -> dict[str, Column]:
        return {column.region or "": column for column in columns if column.quantity == quantity}

    def most_filled(own: dict[str, Column]) -> int:
        return max((filled(column.name) for column in own.values()), default=0)

    raw, share = by_region("volume_mm3"), by_region("icv_share")
    relative, asymmetry = by_region("relative_volume"), by_region("asymmetry_index")
    if percent := by_region(PERCENT):
        raw, share, relative = {}, percent, {}
    with_icv = 2 * max(most_filled(share), most_filled(relative)) > most_filled(raw)
    sizes = (share or relative) if with_icv else raw
    pairs = pairs_among(list(sizes))
    if (pooled and asymmetry) or (with_icv and not share):
        sides = {side for name in asymmetry for side in pairs.get(name, ())}
        totals = sizes | relative if with_icv else sizes
        chosen = [column for region, column in totals.items() if region not in sides]
        chosen += asymmetry.values()
    else:
        chosen = [column for region, column in sizes.items() if region not in pairs]
    return Modality.of("volume" if with_icv else "raw_volume", chosen)
