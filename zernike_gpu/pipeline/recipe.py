"""What is to be extracted: which families, with which options, of which regions."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import msgspec

from zernike_gpu.core.regions import RegionError
from zernike_gpu.errors import SettingsError
from zernike_gpu.features.atlases import has_parcels
from zernike_gpu.features.family import Family
from zernike_gpu.features.options import Options
from zernike_gpu.features.registry import DEFAULT_FEATURES, FAMILIES
from zernike_gpu.features.segmentation import RegionOptions
from zernike_gpu.features.shape import Shape
from zernike_gpu.formats.records import as_record


@dataclass(frozen=True)
class Recipe:
    """Every option that changes a number in the table."""

    features: list[str]  # the families that were asked for
    families: dict[str, Family[Any, Any]]  # those, and shape for its quality columns
    region_options: RegionOptions
    family_options: dict[str, Any]  # those that were given, as JSON can hold them

    @classmethod
    def of(
        cls,
        features: str | Iterable[str] = DEFAULT_FEATURES,
        region_options: RegionOptions | None = None,
        **family_options: Any,
    ) -> Self:
        """From options as users give them."""
        asked = _parse_features(features)
        families: dict[str, Family[Any, Any]] = {}
        plain: dict[str, Any] = {}
        for name, registration in FAMILIES.items():
            options_class = registration.options_class()
            given = _take(family_options, options_class)
            if name not in asked and name != "shape":
                # To turn off what is not asked for contradicts nothing.
                if idle := [option for option, value in given.items() if value is not False]:
                    option = idle[0].replace("_", "-")
                    raise SettingsError(
                        f"--{option} has no effect unless --features includes {name}"
                    )
                continue
            given = options_class.plain(given)
            options = _typed(given, options_class)
            plain |= given
            if name in asked:
                families[name] = registration.family_class()(options)
            else:
                families[name] = Shape(options, descriptors=False)
        if family_options:
            raise SettingsError(
                f"there is no option {next(iter(family_options))!r}; check its spelling"
            )
        return cls(asked, families, region_options or RegionOptions(), plain)

    @classmethod
    def from_plain(cls, plain: dict[str, Any], origin: Path) -> Self:
        """From what `plain` gave. It has been in a file, so its types are checked first."""
        kind = "a table's sidecar"
        common = vars(as_record(plain, _CommonOptions, origin, kind))
        family_options: dict[str, Any] = {}
        for registration in FAMILIES.values():
            family_options |= vars(as_record(plain, registration.options_class(), origin, kind))
        features = common.pop("features")
        return cls.of(features, RegionOptions.of(**common), **family_options)

    def plain(self) -> dict[str, Any]:
        """The call's options, as JSON can hold them."""
        return {"features": self.features} | self.region_options.plain() | self.family_options

    def settings(self) -> dict[str, Any]:
        """With defaults filled in, for the sidecar."""
        settings = self.region_options.plain() | {"volume": False}
        for family in self.families.values():
            settings |= family.settings()
        return settings

    @property
    def with_arrays(self) -> list[str]:
        return [name for name, family in self.families.items() if family.has_array]

    @property
    def needs_parcels(self) -> bool:
        """Whether the regions call for an aparc+aseg, where there is a choice."""
        for request in self.region_options.regions:
            with suppress(RegionError):
                if has_parcels(request):
                    return True
        return any(family.needs_parcels for family in self.families.values())


@dataclass(frozen=True)
class _CommonOptions:
    features: list[str]
    regions: list[str]
    atlas: str | None
    threshold: float | None
    split_sides: bool
    close_holes: bool


def _parse_features(features: str | Iterable[str]) -> list[str]:
    text = features if isinstance(features, str) else ",".join(features)
    names = set(text.lower().replace(",", " ").split())
    if not names or names - FAMILIES.keys():
        raise SettingsError(f"features is {text!r}; choose among {', '.join(FAMILIES)}")
    return sorted(names)


def _take(options: dict[str, Any], options_class: type[Options]) -> dict[str, Any]:
    """Remove one family's options, and return those that are not at their default."""
    given = {}
    for field in fields(options_class):
        value = options.pop(field.name, None)
        is_default = type(value) is type(field.default) and value == field.default
        if value is not None and not is_default:
            given[field.name] = value
    return given


def _typed(given: dict[str, Any], options_class: type[Options]) -> Any:
    try:
        return msgspec.convert(given, options_class)
    except msgspec.ValidationError as error:
        raise SettingsError(f"an option has the wrong type: {error}") from None
