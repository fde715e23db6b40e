"""What each column of a table of features means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

from .regions import split_side

Role: TypeAlias = Literal["feature", "quality", "confound", "other"]
"""Only a feature is given to a model unasked. A confound says how a scan was made."""

_DESCRIPTOR = re.compile(r"zernike_(\d+)_(\d+)")


@dataclass(frozen=True, slots=True)
class Column:
    """One column of numbers."""

    name: str
    family: str  # which measured it: shape, volume, pet, texture, ...
    modality: str  # whose columns make a feature set: the family, or a PET's tracer
    region: str | None  # left_hippocampus; or hippocampus, for a pair's mean
    quantity: str  # zernike_19_9, volume_mm3, suvr, texture_lbp_0, qc_pieces, ...
    role: Role = "feature"
    block: str = ""  # its modality's columns with the same block are reduced together by PCA
    # The options that its values depend on, as JSON holds them. None if they are not known.
    settings: Mapping[str, Any] | None = field(default=None, compare=False)

    @classmethod
    def named(
        cls,
        family: str,
        region: str | None,
        quantity: str,
        *,
        modality: str | None = None,
        role: Role = "feature",
        block: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """With the name that `extract` gives it. The block is by default the region.

        >>> Column.named("pet", "left_precuneus", "suvr", modality="fdg").name
        'fdg_left_precuneus_suvr'
        """
        prefix = None if modality == family else modality
        return cls(
            name="_".join(part for part in (prefix, region, quantity) if part),
            family=family,
            modality=modality or family,
            region=region,
            quantity=quantity,
            role=role,
            block=block or region or family,
            settings=settings,
        )

    @property
    def side(self) -> str | None:
        """Left or right, if its region has a side."""
        return split_side(self.region)[0] if self.region else None

    @property
    def degrees(self) -> tuple[int, int] | None:
        """A Zernike descriptor's n and l."""
        found = _DESCRIPTOR.fullmatch(self.quantity)
        return (int(found[1]), int(found[2])) if found else None


def descriptor_quantity(n: int, ell: int) -> str:
    return f"zernike_{n}_{ell}"


_VOLUMES = "volume_mm3|icv_share|relative_volume|asymmetry_index"
_FOREIGN_NAMES: dict[tuple[str, Role], str] = {
    ("shape", "feature"): r"(?P<region>.+)_(?P<quantity>zernike_\d+_\d+)",
    ("texture", "feature"): r"(?P<region>.+)_(?P<quantity>(?P<method>texture_[a-z]+)_.+)",
    ("surface", "feature"): r"(?P<region>.+)_(?P<quantity>surface_\d+)",
    ("pet", "feature"): r"(?P<tracer>[^_]+)_(?P<region>.+)_(?P<quantity>suvr)",
    ("volume", "feature"): rf"(?P<region>.+)_(?P<quantity>{_VOLUMES})",
    ("pet", "quality"): r"(?P<tracer>[^_]+)_(?P<quantity>qc_alignment|qc_moved_mm)",
    ("shape", "quality"): r"(?P<region>.+)_(?P<quantity>qc_.+)",
    ("volume", "other"): r"(?P<quantity>icv_mm3)",
    ("surface", "other"): r"(?P<quantity>surface_row)",
    ("segmentation", "confound"): r"(?P<quantity>voxel_[xyz]_mm)",
    ("texture", "confound"): r"(?P<quantity>t1_voxel_[xyz]_mm)",
}


def parse_name(name: str) -> Column | None:
    """What a column means, by its name alone. This is for tables that do not say.

    >>> column = parse_name("left_hippocampus_zernike_4_2")
    >>> column.family, column.side, column.degrees
    ('shape', 'left', (4, 2))
    """
    for (family, role), pattern in _FOREIGN_NAMES.items():
        if found := re.fullmatch(pattern, name, re.IGNORECASE):
            parts = found.groupdict()
            block = parts.get("tracer") or parts.get("region") or family
            if "method" in parts:
                block = f"{block}_{parts['method']}"
            return Column(
                name=name,
                family=family,
                modality=parts.get("tracer", family).lower(),
                region=parts.get("region"),
                quantity=parts["quantity"].lower(),
                role=role,
                block=block,
            )
    return None
