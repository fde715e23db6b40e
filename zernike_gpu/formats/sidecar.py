"""What `extract` says about a table: in a file beside it, or in a DataFrame's `attrs`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

import msgspec

from zernike_gpu.core.columns import Column, Role, parse_name
from zernike_gpu.core.regions import definitions_of
from zernike_gpu.errors import FileError

from .files import printable, sidecar_of
from .records import as_record, read_json

TABLE_FORMAT = 2
"""The version of a table's columns and of its sidecar."""
SIDECAR_START = rb'\{\s*"format_version": \d+,\s*"program": "zernike-gpu",'
"""How its file starts, in every format so far."""
_KIND = "a table's sidecar"
_Quantity: TypeAlias = Annotated[str, msgspec.Meta(max_length=200)]  # Its numbers are parsed.


@dataclass(frozen=True)
class ColumnGroup:
    """Columns that differ only in their quantity, so that a sidecar says the rest once."""

    family: str
    modality: str
    region: str | None
    side: str | None
    role: Role
    block: str
    settings: dict[str, Any]
    quantities: dict[str, _Quantity]  # by the column's name


@dataclass(frozen=True)
class Source:
    """The call that made a table, by which `qc` finds its files again."""

    inputs: list[str]
    bids: str | None
    segmentation: str | None
    options: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Sidecar:
    format_version: int = 1
    program: str = "zernike-gpu"
    program_version: str = ""
    device: str = ""
    settings: dict[str, Any]
    source: Source | None = None
    rows: int = 0
    failures: int = 0
    notes: list[str] = field(default_factory=list)
    regions: list[str] = field(default_factory=list)
    pairs: dict[str, list[str]] = field(default_factory=dict)
    columns: list[ColumnGroup] = field(default_factory=list)


def grouped(columns: Iterable[Column]) -> list[ColumnGroup]:
    """For a sidecar."""

    def shared(column: Column) -> ColumnGroup:
        return ColumnGroup(
            family=column.family,
            modality=column.modality,
            region=column.region,
            side=column.side,
            role=column.role,
            block=column.block,
            settings=dict(column.settings or {}),
            quantities={},
        )

    return [
        replace(group, quantities={column.name: column.quantity for column in members})
        for group, members in groupby(columns, shared)
    ]


def plain_sidecar(sidecar: Sidecar) -> dict[str, Any]:
    """What its file holds. Bytes in a folder's name that are not text are shown as escapes."""

    def as_text(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: as_text(own) for name, own in value.items()}
        if isinstance(value, list):
            return [as_text(own) for own in value]
        return printable(value) if isinstance(value, str) else value

    plain: dict[str, Any] = msgspec.to_builtins(sidecar)
    return plain | {name: as_text(plain[name]) for name in ("settings", "source")}


def sidecar_text(sidecar: Sidecar) -> str:
    return f"{json.dumps(plain_sidecar(sidecar), indent=2)}\n"


def sidecar_attrs(sidecar: Sidecar) -> dict[str, Any]:
    """For a DataFrame's `attrs`."""
    plain = plain_sidecar(sidecar)
    return plain | {"columns": _Shared(plain["columns"])}


class _Shared(list[Any]):
    """pandas copies `attrs` deeply at every step, even `table[name]`. This list is too long."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def read_sidecar(table: Path) -> Sidecar | None:
    """The one beside this table, if there is one."""
    path = sidecar_of(table)
    return checked_sidecar(read_json(path, _KIND), path) if path.exists() else None


def checked_sidecar(plain: Any, origin: str | Path) -> Sidecar:
    version = plain.get("format_version") if isinstance(plain, dict) else None
    if isinstance(version, int) and version > TABLE_FORMAT:
        raise FileError(f"{origin}: it is from a newer zernike-gpu; upgrade this one")
    sidecar = as_record(plain, Sidecar, origin, _KIND)
    if sidecar.format_version > 1:
        return sidecar
    as_record(sidecar.settings, _Format1Settings, origin, _KIND)
    if sidecar.source and "register_pet" in sidecar.settings:
        # Format 1 leaves it out of the call where it is off, which is not today's default.
        options = sidecar.source.options | {"register_pet": sidecar.settings["register_pet"]}
        return replace(sidecar, source=replace(sidecar.source, options=options))
    return sidecar


def meanings(names: Iterable[str], sidecar: Sidecar | None) -> dict[str, Column]:
    """What these columns mean: as the sidecar says, or else by their names, or else nothing."""
    if sidecar and sidecar.format_version <= 1:
        return {
            name: replace(column, settings=_format_1_settings(sidecar.settings, column))
            for name, column in meanings(names, sidecar=None).items()
        }
    stated = {
        name: Column(
            name=name,
            family=group.family,
            modality=group.modality,
            region=group.region,
            quantity=quantity,
            role=group.role,
            block=group.block,
            settings=group.settings,
        )
        for group in (sidecar.columns if sidecar else ())
        for name, quantity in group.quantities.items()
    }
    return {name: column for name in names if (column := stated.get(name) or parse_name(name))}


@dataclass(frozen=True)
class _Format1Settings:
    """Those that are looked into, rather than only compared."""

    regions: list[str] = field(default_factory=list)
    pet_region: list[str] = field(default_factory=list)
    pet_window: dict[str, list[float]] = field(default_factory=dict)


_OF_REGIONS = ("threshold", "split_sides", "close_holes")
_FORMAT_1_SETTINGS = {
    "shape": ("order", "scale", "precision", "mode", *_OF_REGIONS),
    "volume": _OF_REGIONS,
    "texture": ("texture", *_OF_REGIONS),
    "pet": ("pet_reference", "register_pet"),
}


def _format_1_settings(settings: dict[str, Any], column: Column) -> dict[str, Any]:
    """Format 1 gives the settings of a whole table. These are the ones that bear on a column."""
    own = {name: settings.get(name) for name in _FORMAT_1_SETTINGS.get(column.family, ())}
    option = "regions"
    if column.family == "pet":
        option, windows = "pet_region", settings.get("pet_window", {})
        own["pet_window"] = windows.get(column.modality, windows.get("*"))
    own[option] = definitions_of(column.region or "", settings.get(option, []))
    return own
