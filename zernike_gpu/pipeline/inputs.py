"""A call's inputs, and the scans and files that they lead to."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.atlases import atlas_in, is_subfield
from zernike_gpu.features.family import BySession
from zernike_gpu.formats.files import suffix_of
from zernike_gpu.layouts.folders import find_scans
from zernike_gpu.layouts.names import Wanted

from .recipe import Recipe


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[Path]  # files, folders and manifests
    segmentation: str | None = None  # which file to take in a subject's folder
    bids: Path | None = None  # the raw data set

    def absolute(self) -> Self:
        paths = [path.absolute() for path in self.paths]
        return type(self)(paths, self.segmentation, self.bids.absolute() if self.bids else None)


class Cohort(NamedTuple):
    scans: list[Scan]
    files: dict[str, Sequence[Any]]  # by family and scan, as `Family.locate` gives them
    tables: set[Path]  # that are read for the scans, and must not be written over

    def files_of(self, row: int) -> dict[str, Any]:
        return {family: files[row] for family, files in self.files.items()}


def find_cohort(inputs: Inputs, recipe: Recipe) -> Cohort:
    if any("\0" in str(path) for path in inputs.paths):
        raise SettingsError("an input's name holds a null character; correct it")
    if inputs.bids and not os.path.isdir(inputs.bids):  # noqa: PTH112 (This one never raises.)
        raise SettingsError(f"{inputs.bids} is not a folder; --bids names the raw BIDS data set")
    paths = set(inputs.paths)
    try:
        if atlas := recipe.region_options.atlas_file:
            paths.add(atlas)
            atlas_in(atlas)
        wanted = Wanted(
            pattern=inputs.segmentation,
            parcels=recipe.needs_parcels,
            subfields=any(map(is_subfield, recipe.region_options.regions)),
        )
        scans = find_scans(inputs.paths, wanted)
        files = {name: own.locate(scans, inputs.bids) for name, own in recipe.families.items()}
    except FileError as error:  # Nothing has been done yet, and the call must change.
        raise SettingsError(str(error)) from None
    scans, files = _a_row_for_each_session(scans, files)
    for scan in scans:
        paths.update(own.label_table for own in scan.parts or [scan] if own.label_table)
        paths.update(path for path in scan.stats if path.suffix == ".csv")

    def note_table(path: Path) -> None:
        if path.suffix.lower() in (".csv", ".tsv", ".parquet", ".json"):
            paths.add(path)

    encode_files(files, note_table)
    return Cohort(scans, files, {path for path in paths if not suffix_of(path.name)})


def _a_row_for_each_session(
    scans: list[Scan], files: dict[str, Sequence[Any]]
) -> tuple[list[Scan], dict[str, Sequence[Any]]]:
    """The scans and their files, with a scan repeated where one family gives it `BySession`."""
    for name in list(files):
        if not any(isinstance(own, BySession) for own in files[name]):
            continue
        rows = [
            (index, session, each)
            for index, own in enumerate(files[name])
            for session, each in (own.files if isinstance(own, BySession) else {None: own}).items()
        ]
        scans = [
            replace(scans[index], session=session, visit=session) if session else scans[index]
            for index, session, _ in rows
        ]
        files = {family: [own[index] for index, _, _ in rows] for family, own in files.items()}
        files[name] = [each for _, _, each in rows]
    return scans, files


def encode_files(files: Any, describe: Callable[[Path], Any]) -> bytes:
    """What `Family.locate` gave, as bytes, with each Path in it replaced by its description."""

    def plain(value: Any) -> Any:
        return describe(value) if isinstance(value, Path) else ascii(value)

    return msgspec.msgpack.encode(files, enc_hook=plain)
