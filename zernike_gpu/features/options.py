"""The options of feature families. This loads no numerical library, so that --help is quick."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from zernike_gpu.moments.settings import Mode, Precision, Scale, Settings


def option(default: Any, *, help: str, metavar: str | None = None) -> Any:
    """A field of `Options`, which `extract` takes as a keyword and on its command line."""
    return field(default=default, metadata={"help": help, "metavar": metavar})


@dataclass(frozen=True)
class Options:
    """A family's subclass has a field for each option, of a type that JSON can hold."""

    @classmethod
    def plain(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Options as a Python caller may give them, in the types of their fields."""
        return given


def as_texts(given: str | Iterable[Any]) -> list[str]:
    """For an option that may be repeated."""
    return [given] if isinstance(given, str) else [str(each) for each in given]


@dataclass(frozen=True)
class ShapeOptions(Options):
    """The command line declares these itself, since its other commands share them."""

    order: int = 20
    scale: Scale = "gyration"
    precision: Precision = "float64"
    mode: Mode = "surface"

    @classmethod
    def plain(cls, given: dict[str, Any]) -> dict[str, Any]:
        checked = asdict(Settings(**given))
        return {name: checked[name] for name in given}
