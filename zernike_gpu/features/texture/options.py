"""Texture's options."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from zernike_gpu.features.options import Options, option


@dataclass(frozen=True)
class TextureOptions(Options):
    patch_centres: str | None = option(
        None, metavar="TABLE", help="Texture patches placed by hand."
    )
    texture_blur: float = option(
        0.0,
        metavar="MM",
        help="Blur the T1 by a Gaussian of this sigma. Use 1 to 2 where voxel sizes differ.",
    )
    check_t1: bool = option(True, help="Refuse a T1 that is out of register with its labels.")

    @classmethod
    def plain(cls, given: dict[str, Any]) -> dict[str, Any]:
        plain = dict(given)
        if "patch_centres" in given:
            plain["patch_centres"] = str(Path(given["patch_centres"]).absolute())
        if isinstance(given.get("texture_blur"), Real):
            plain["texture_blur"] = float(given["texture_blur"])
        return plain
