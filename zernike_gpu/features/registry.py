"""The feature families, in the order of their columns.

To add one, subclass `Family` in a new module and name it here. A family's module is imported only
by a run that asks for it. Its options' module is imported by every command, so keep that light.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from .options import Options


@dataclass(frozen=True)
class Registration:
    """Two classes, each as "module:name". A module that starts with a dot is in this package."""

    family: str
    options: str = ".options:Options"

    def options_class(self) -> type[Options]:
        found: type[Options] = _imported(self.options)
        return found

    def family_class(self) -> Any:
        return _imported(self.family)


def _imported(name: str) -> Any:
    return resolve_name(f"{__package__}{name}" if name.startswith(".") else name)


FAMILIES = {
    "shape": Registration(".shape:Shape", ".options:ShapeOptions"),
    "volume": Registration(".volume:Volume"),
    "surface": Registration(".surface.family:Surface", ".surface.options:SurfaceOptions"),
    "pet": Registration(".pet.family:Pet", ".pet.options:PetOptions"),
    "texture": Registration(".texture.family:Texture", ".texture.options:TextureOptions"),
}
DEFAULT_FEATURES = "shape,volume"
