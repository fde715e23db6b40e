"""The settings under which features were extracted, and whether two tables share them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zernike_gpu.core.regions import split_side
from zernike_gpu.errors import FileError
from zernike_gpu.features.pet.tracers import ANY
from zernike_gpu.formats.files import read_text, reading, sidecar_of
from zernike_gpu.formats.tables import Table

from .modalities import kind_of

_OF_REGIONS = ("threshold", "split_sides", "close_holes")
_SETTINGS = {
    "shape": ("order", "scale", "precision", "mode", *_OF_REGIONS),
    "volume": _OF_REGIONS,
    "texture": ("texture", *_OF_REGIONS),
    "pet": ("pet_reference", "register_pet"),
}


def sidecar(table: Path) -> dict[str, Any]:
    """What `extract` wrote beside a table, or nothing."""
    if not (path := sidecar_of(table)).exists():
        return {}
    with reading(path, "a table's sidecar"):
        about = dict(json.loads(read_text(path)))
        return about if isinstance(about["settings"], dict) else {}


def _bearing_on(settings: Mapping[str, Any], column: str) -> dict[str, Any]:
    kind, block = kind_of(column)
    if kind not in _SETTINGS:
        return {}
    found = {name: settings.get(name) for name in _SETTINGS[kind]}
    if kind == "pet":
        windows = settings.get("pet_window", {})
        found["pet_window"] = windows.get(block.lower(), windows.get(ANY))
    # The user's own definitions of this region, or of the sides whose mean it is.
    option, words = "pet_region" if kind == "pet" else "regions", f"_{column.casefold()}"
    own = [spec.casefold().partition("=") for spec in settings.get(option, [])]
    found[option] = sorted(
        f"{name}={'+'.join(sorted(terms.split('+')))}"
        for name, _, terms in own
        if terms and (f"_{name}_" in words or f"_{split_side(name)[1]}_" in words)
    )
    return found


def settings_of(tables: Sequence[Table], columns: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For each column whose table has a sidecar, the settings that shape it."""
    known = [(table, sidecar(table.path).get("settings")) for table in tables]
    result: dict[str, dict[str, Any]] = {}
    for column in columns:
        for table, settings in known:
            own = _bearing_on(settings, column) if settings and column in table.columns else None
            if own and (difference := differs(result.setdefault(column, own), own)):
                raise FileError(
                    f"{table.path}: {column} was extracted with {difference} in an earlier table; "
                    "extract them alike"
                )
    return result


def differs(expected: Mapping[str, Any], found: Mapping[str, Any]) -> str | None:
    for name, value in expected.items():
        if found.get(name) != value:
            return f"{name} {json.dumps(found.get(name))}, against {json.dumps(value)}"
    return None
