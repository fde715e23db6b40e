"""Each scan's PET images, with their sidecars and transforms, in manifests and BIDS folders."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import VOLUME_SUFFIXES, stem_of, suffix_of
from zernike_gpu.formats.tables import column_key
from zernike_gpu.layouts import bids
from zernike_gpu.layouts.images import bids_folders, listed

from .timing import read_sidecars
from .tracers import STUDY_WINDOWS, tracer_name

_OF_TRANSFORMS = ("from", "to", "mode", "desc")  # Entities that an image does not share.


class TracerFiles(NamedTuple):
    image: Path
    sidecars: list[Path]  # the most general first
    transform: Path | None


class Finder:
    """The PET files of a cohort's scans."""

    def __init__(self, scans: Sequence[Scan], raw: Path | None) -> None:
        self._raw = raw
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

    def files_of(self, scan: Scan) -> dict[str, TracerFiles]:
        """By tracer. A manifest goes before a derivative, and that before the raw data set."""
        found = {
            tracer: TracerFiles(image, self._sidecars(image), listed(scan, f"{column}_transform"))
            for column, tracer in self._columns.items()
            if (image := listed(scan, column))
        }
        folders = list(bids_folders(scan, self._raw))
        for folder in folders:
            for tracer, images in self._by_tracer(scan, folder, bool(found)).items():
                if tracer not in found:
                    image = _only(images, f"{tracer} images", f"pet_{tracer}")
                    transform = listed(scan, f"pet_{tracer}_transform") or _transform(
                        scan, image, tracer, folders
                    )
                    found[tracer] = TracerFiles(image, self._sidecars(image), transform)
        return found

    def _by_tracer(self, scan: Scan, folder: Path, has_others: bool) -> dict[str, list[Path]]:
        images: dict[str, list[Path]] = {}
        for path in _in_pet(folder, r"pet\.nii(\.gz)?"):
            own = bids.entities(path)
            if "space" in own and bids.space_of(path) != bids.space_of(scan.path):
                continue
            name = own.get("trc") or read_sidecars(self._sidecars(path)).get("TracerName")
            if tracer := tracer_name(str(name or "")):
                images.setdefault(tracer, []).append(path)
            elif not has_others:
                raise FileError(
                    f"{path}: its tracer is not known; add TracerName to its sidecar, or list it "
                    "in a manifest column such as pet_fdg"
                )
        return {
            tracer: [path for path in paths if "space" in bids.entities(path)] or paths
            for tracer, paths in images.items()
        }

    def _sidecars(self, image: Path) -> list[Path]:
        """The image's own and, in a BIDS folder, those that it inherits."""
        beside = (image.parent / f"{stem_of(image.name)}.json").absolute()
        found = [beside] if beside.exists() else []
        if image.name.startswith("sub-"):
            found += [path for path in self._inherited.of(image) if path != beside]
        return found[::-1]


def _in_pet(folder: Path, ending: str) -> Iterator[Path]:
    """A segmentation without a session serves for any."""
    for path in sorted([*folder.glob("pet/sub-*"), *folder.glob("ses-*/pet/sub-*")]):
        if re.fullmatch(ending, path.name.rpartition("_")[2]):
            yield path


def _transform(scan: Scan, image: Path, tracer: str, folders: list[Path]) -> Path | None:
    """A derivative's `from-pet_to-T1w_mode-image_xfm`, unless it has been applied already."""
    own = bids.entities(image)
    if "space" in own or bids.space_of(scan.path) != bids.OWN_SPACE:
        return None

    def fits(named: dict[str, str]) -> bool:
        return (
            named.get("from") in ("pet", "petref")
            and named.get("to") in ("T1w", "anat")
            and named.get("mode", "image") == "image"
            and all(own.get(key) == named[key] for key in named if key not in _OF_TRANSFORMS)
        )

    for folder in folders:
        paths = _in_pet(folder, r"xfm\.(txt|tfm|mat|lta)")
        if fitting := [path for path in paths if fits(bids.entities(path))]:
            return _only(fitting, f"{tracer} transforms", f"pet_{tracer}_transform")
    return None


def _only(paths: list[Path], what: str, column: str) -> Path:
    if len(paths) > 1:
        raise FileError(
            f"{paths[0].parent}: there are several {what} ({', '.join(p.name for p in paths)}); "
            f"choose one in a manifest's column {column}"
        )
    return paths[0]
