"""The choices that decide a shape's numbers."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Literal, TypeAlias, get_args

from zernike_gpu.errors import SettingsError

Scale: TypeAlias = Literal["gyration", "farthest"] | float
Precision: TypeAlias = Literal["float64", "float32"]
Mode: TypeAlias = Literal["surface", "voxel"]
Basis: TypeAlias = Literal["auto", "monomial", "chebyshev"]

TOLERANCE = {"float64": 1e-9, "float32": 1e-5}
"""How far a GPU may be from the CPU, as a share of a shape's largest descriptor."""
HIGHEST_ORDER = 60
HIGHEST_MONOMIAL_ORDER = 20
"""Beyond this, monomials have lost too many digits."""


@dataclass(frozen=True)
class Settings:
    """See `zernike_gpu.descriptors` for what each one means."""

    order: int = 20
    scale: Scale = "gyration"
    precision: Precision = "float64"
    mode: Mode = "surface"
    basis: Basis = "auto"

    def __post_init__(self) -> None:
        if not (_is(self.order, Integral) and 0 <= self.order <= HIGHEST_ORDER):
            raise SettingsError(
                f"order is {self.order!r}; use a whole number from 0 to {HIGHEST_ORDER}"
            )
        object.__setattr__(self, "order", int(self.order))
        if _is(self.scale, Real) and 0 < float(self.scale) < inf:
            object.__setattr__(self, "scale", float(self.scale))
        elif self.scale not in ("gyration", "farthest"):
            raise SettingsError(
                f"scale is {self.scale!r}; use 'gyration', 'farthest' or a positive radius in mm"
            )
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise SettingsError(f"{name} is {value!r}; use {' or '.join(map(repr, choices))}")
        if self.chebyshev and (self.mode == "voxel" or self.basis == "monomial"):
            route = "voxel mode" if self.mode == "voxel" else "the monomial basis"
            raise SettingsError(
                f"{route} needs monomials, which hold only in float64 and up to order "
                f"{HIGHEST_MONOMIAL_ORDER}; this asks for order {self.order} in {self.precision} "
                f"with basis {self.basis!r}"
            )

    @property
    def chebyshev(self) -> bool:
        return (
            self.basis == "chebyshev"
            or self.precision == "float32"
            or self.order > HIGHEST_MONOMIAL_ORDER
        )


_CHOICES = {"precision": get_args(Precision), "mode": get_args(Mode), "basis": get_args(Basis)}


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
