"""Texture's options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zernike_gpu.features.options import Options, option


@dataclass(frozen=True)
class TextureOptions(Options):
    patch_centres: str | None = option(
        None, metavar="TABLE", help="Texture patches placed by hand."
    )

    @classmethod
    def plain(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "patch_centres" not in given:
            return given
        return given | {"patch_centres": str(Path(given["patch_centres"]).absolute())}
