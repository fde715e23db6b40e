"""Each scan's PET images, with their sidecars and transforms, in manifests and BIDS folders."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import VOLUME_SUFFIXES, stem_of, suffix_of
from zernike_gpu.formats.tables import column_key
from zernike_gpu.layouts import bids
from zernike_gpu.layouts.images import listed

from .timing import read_sidecars
from .tracers import STUDY_WINDOWS, tracer_name

_OF_TRANSFORMS = ("from", "to", "mode", "desc")  # Entities that an image does not share.


class TracerFiles(NamedTuple):
    image: Path
    sidecars: list[Path]  # the most general first
    transform: Path | None = None  # to the T1
    motion: Path | None = None  # from each frame to the image that `transform` starts from


@dataclass
class Found:
    """The PET files of one row of the table."""

    tracers: dict[str, TracerFiles | FileError] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # of images that belong to no tracer


class Finder:
    """The PET files of a cohort's scans."""

    def __init__(self, scans: Sequence[Scan]) -> None:
        self._inherited = bids.Inheritance("pet.json")
        self._columns: dict[str, str] = {}  # the tracer in each
        for name in dict.fromkeys(name for scan in scans for name in scan.cells or ()):
            if found := re.fullmatch(r"pet(.+)", column_key(name)):
                tracer = tracer_name(found[1])
                cells = ((scan.cells or {}).get(name, "") for scan in scans)
                images = any(suffix_of(cell, VOLUME_SUFFIXES) for cell in cells)
                # Other columns, such as pet_date, are the user's own.
                if tracer in STUDY_WINDOWS or (images and not tracer.endswith("transform")):
                    self._columns[name] = tracer

    def files_of(self, scan: Scan, sessions: Sequence[Sequence[Path]]) -> Found:
        """A manifest goes before a derivative, and that before the raw data set.

        Args:
            scan: The segmentation, with its manifest's cells.
            sessions: The `pet/` folders of each session that its row takes images from.
        """
        found = Found()
        for column, tracer in self._columns.items():
            if image := listed(scan, column):
                found.tracers[tracer] = self._files(scan, image, tracer, f"{column}_transform", [])
        has_listed = bool(found.tracers)

        candidates: dict[str, list[tuple[Path, Sequence[Path]]]] = {}
        for folders in sessions:
            by_tracer: dict[str, list[Path]] = {}
            for folder in folders:
                images, faults = self._by_tracer(scan, folder)
                # An image of unknown tracer may be the raw form of one that is found already.
                if not (has_listed or by_tracer):
                    found.faults += faults
                by_tracer = images | by_tracer
            for tracer, paths in by_tracer.items():
                candidates.setdefault(tracer, []).extend((path, folders) for path in paths)
        for tracer, own in candidates.items():
            if tracer in found.tracers:
                continue
            if len(own) > 1:
                paths = [path for path, _ in own]
                found.tracers[tracer] = _several(paths, f"{tracer} images", f"pet_{tracer}")
            else:
                ((image, folders),) = own
                column = f"pet_{tracer}_transform"
                found.tracers[tracer] = self._files(scan, image, tracer, column, folders)
        return found

    def _files(
        self, scan: Scan, image: Path, tracer: str, column: str, folders: Sequence[Path]
    ) -> TracerFiles | FileError:
        transform = listed(scan, column)
        transforms = [transform] if transform else _transforms(scan, image, folders)
        if len(transforms) > 1:
            return _several(transforms, f"{tracer} transforms", column)
        if not transforms:
            return TracerFiles(image, self._sidecars(image))
        return TracerFiles(
            image, self._sidecars(image), transforms[0], _motion(image, transforms[0])
        )

    def _by_tracer(self, scan: Scan, folder: Path) -> tuple[dict[str, list[Path]], list[str]]:
        """A folder's images, and the faults of those whose tracer is not known."""
        images: dict[str, list[Path]] = {}
        faults = []
        for path in _named(folder, r"pet\.nii(\.gz)?"):
            own = bids.entities(path)
            if "space" in own and bids.space_of(path) != bids.space_of(scan.path):
                continue
            try:
                name = own.get("trc") or read_sidecars(self._sidecars(path)).get("TracerName")
            except FileError as error:
                faults.append(str(error))
                continue
            if tracer := tracer_name(str(name or "")):
                images.setdefault(tracer, []).append(path)
            else:
                faults.append(
                    f"{path}: its tracer is not known; add TracerName to its sidecar, or list it "
                    "in a manifest column such as pet_fdg"
                )
        preferred = {
            tracer: [path for path in paths if "space" in bids.entities(path)] or paths
            for tracer, paths in images.items()
        }
        return preferred, faults

    def _sidecars(self, image: Path) -> list[Path]:
        """The image's own and, in a BIDS folder, those that it inherits."""
        beside = (image.parent / f"{stem_of(image.name)}.json").absolute()
        found = [beside] if beside.exists() else []
        if image.name.startswith("sub-"):
            found += [path for path in self._inherited.of(image) if path != beside]
        return found[::-1]


def _named(folder: Path, ending: str) -> Iterator[Path]:
    for path in sorted(folder.glob("sub-*")):
        if re.fullmatch(ending, path.name.rpartition("_")[2]):
            yield path


def _transforms(scan: Scan, image: Path, folders: Sequence[Path]) -> list[Path]:
    """A derivative's `from-pet_to-T1w_mode-image_xfm`, unless it has been applied already."""
    own = bids.entities(image)
    if "space" in own or bids.space_of(scan.path) != bids.OWN_SPACE:
        return []

    def fits(named: dict[str, str]) -> bool:
        return (
            named.get("from") in ("pet", "petref")
            and named.get("to") in ("T1w", "anat")
            and named.get("mode", "image") == "image"
            and _source(named).items() <= own.items()
        )

    for folder in folders:
        paths = _named(folder, r"xfm\.(txt|tfm|mat|lta)")
        if fitting := [path for path in paths if fits(bids.entities(path))]:
            return fitting
    return []


def _motion(image: Path, transform: Path) -> Path | None:
    """PETPrep's `from-orig_to-petref` beside its transform. Its own images have had it applied."""
    own, named = bids.entities(image), bids.entities(transform)
    if named.get("from") != "petref" or own.get("desc") == "preproc" or "space" in own:
        return None
    for path in _named(transform.parent, r"xfm\.txt"):
        other = bids.entities(path)
        is_motion = (other.get("from"), other.get("to")) == ("orig", "petref")
        if is_motion and _source(other) == _source(named):
            return path
    return None


def _source(entities: dict[str, str]) -> dict[str, str]:
    """Those of a transform's entities that name its image."""
    return {key: value for key, value in entities.items() if key not in _OF_TRANSFORMS}


def _several(paths: list[Path], what: str, column: str) -> FileError:
    return FileError(
        f"{paths[0].parent}: there are several {what} ({', '.join(p.name for p in paths)}); "
        f"choose one in a manifest's column {column}"
    )
