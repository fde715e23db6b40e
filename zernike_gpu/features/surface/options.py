"""The options of the surface family."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zernike_gpu.features.options import Options, option


@dataclass(frozen=True)
class SurfaceOptions(Options):
    template: str | None = option(
        None,
        metavar="TABLE",
        help="Measure surfaces from this other table's templates. [default: the cohort's own]",
    )

    @classmethod
    def plain(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: str(Path(path).absolute()) for name, path in given.items()}
