"""What is to be extracted, and from which scans."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from importlib import import_module
from math import isfinite
from pathlib import Path
from typing import Any, Self

import numpy as np

from zernike_gpu.core.regions import RegionSpecs, Request, parse_regions
from zernike_gpu.errors import SettingsError
from zernike_gpu.features.family import ImageFeature
from zernike_gpu.formats.files import AnyPath
from zernike_gpu.moments.settings import Settings

FREESURFER = "freesurfer"
DEFAULT_FEATURES = "shape,volume"
_IMAGE_FEATURES = {
    "pet": ("pet_window", "pet_region", "pet_reference", "register_pet"),
    "texture": ("patch_centres",),
}


@dataclass(frozen=True)
class Recipe:
    """Every option that changes a number in the table."""

    moments: Settings = field(default_factory=Settings)
    regions: tuple[Request, ...] = ()
    atlas: str | None = None  # FREESURFER, or the path of a table of names
    threshold: float | None = None
    split_sides: bool = False
    close_holes: bool = False
    shape: bool = True
    volume: bool = True
    imaging: tuple[ImageFeature, ...] = ()
    options: dict[str, Any] = field(default_factory=dict, compare=False)  # for `of`, plainly

    def __post_init__(self) -> None:
        if self.threshold is not None and not isfinite(self.threshold):
            raise SettingsError(f"threshold is {self.threshold}; use a number such as 0.5")

    @classmethod
    def of(
        cls,
        moments: Settings,
        regions: RegionSpecs = None,
        atlas: AnyPath | None = None,
        threshold: float | None = None,
        split_sides: bool = False,
        close_holes: bool = False,
        features: str | Iterable[str] = DEFAULT_FEATURES,
        **options: Any,
    ) -> Self:
        """From options as users give them. `options` are those of the image features."""
        if atlas is not None:
            named = str(atlas).lower() == FREESURFER
            if not named and not Path(atlas).is_file():
                raise SettingsError(
                    f"atlas {str(atlas)!r} is not a file; use {FREESURFER!r}, or a table of names"
                )
            atlas = FREESURFER if named else str(Path(atlas).absolute())
        threshold = None if threshold is None else float(threshold)
        kinds, requests, options = _kinds(features), parse_regions(regions), _plain(options)
        imaging = tuple(_image_features(kinds, options))
        options |= {"features": sorted(kinds), "regions": [*map(str, requests)], "atlas": atlas}
        options |= {"threshold": threshold, "split_sides": split_sides, "close_holes": close_holes}
        return cls(
            *(moments, requests, atlas, threshold, split_sides, close_holes),
            *("shape" in kinds, "volume" in kinds, imaging, options),
        )

    @property
    def measured(self) -> Settings:
        """Without shape features, the lowest order still gives the quality columns."""
        return self.moments if self.shape else replace(self.moments, order=0)

    @property
    def atlas_file(self) -> Path | None:
        return Path(self.atlas) if self.atlas and self.atlas != FREESURFER else None

    def described(self) -> dict[str, Any]:
        """In plain values, for the sidecar."""
        apart = ("moments", "imaging", "options")
        own = {name: value for name, value in vars(self).items() if name not in apart}
        own["regions"] = [str(request) for request in self.regions]
        for feature in self.imaging:
            own |= feature.described()
        return asdict(self.moments) | own


def _kinds(features: str | Iterable[str]) -> set[str]:
    named = features if isinstance(features, str) else ",".join(features)
    kinds = set(named.lower().replace(",", " ").split())
    known = ["shape", "volume", *_IMAGE_FEATURES]
    if not kinds or kinds - set(known):
        raise SettingsError(f"features is {named!r}; choose among {', '.join(known)}")
    return kinds


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    """Those options of image features that were given, as JSON can hold them."""
    forms: dict[str, Callable[[Any], Any]] = {
        "pet_window": lambda given: [given] if isinstance(given, str) else [*map(str, given)],
        "pet_region": lambda given: [*map(str, parse_regions(given))],
        "pet_reference": lambda given: "+".join(map(str, np.ravel(given))),
        "register_pet": bool,
        "patch_centres": lambda given: str(Path(given).absolute()),
    }
    return {name: forms[name](own) for name, own in options.items() if own not in (None, False)}


def _image_features(kinds: set[str], options: dict[str, Any]) -> Iterator[ImageFeature]:
    for kind, names in _IMAGE_FEATURES.items():
        own = {name: options[name] for name in names if name in options}
        if kind in kinds:
            yield import_module(f"zernike_gpu.features.{kind}.feature").from_options(**own)
        elif own:
            option = next(iter(own)).replace("_", "-")
            raise SettingsError(f"--{option} has no effect unless --features includes {kind}")


@dataclass(slots=True)
class Scan:
    """One row of the table, and the files that it comes from."""

    subject: str
    path: Path  # of the label map or mesh
    session: str | None = None
    names: Path | None = None  # a table of label names
    stats: Path | None = None  # FreeSurfer's aseg.stats, which need not exist
    icv: float | None = None  # from a manifest, in mm³
    extra: dict[str, str] | None = None  # a manifest's other cells
    manifest: Path | None = None  # that lists it
    images: dict[str, Path] | None = None  # further files, by what they are for
    problem: str | None = None  # why it cannot be read, if that is plain already

    @property
    def id(self) -> str:
        return f"{self.subject} {self.session}" if self.session else self.subject

    def within(self, folder: Path) -> Self:
        """With its relative paths taken from this folder."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        moved: dict[str, Any] = {k: folder / v for k, v in values.items() if isinstance(v, Path)}
        moved["images"] = self.images and {k: folder / v for k, v in self.images.items()}
        return replace(self, **moved)
