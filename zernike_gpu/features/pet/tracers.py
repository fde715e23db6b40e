"""Tracers' names, and the windows over which their frames are averaged."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from zernike_gpu.errors import SettingsError

ANY = "*"
"""The tracer of a window that was given without one."""
_ISOTOPE = "18f|f18|11c|c11|15o|o15|13n|n13|68ga|ga68"
_SYNONYMS = {
    "fdg": r".*(fluoro2?deoxy|deoxy2?(18f)?fluoro|fludeoxy)d?glucose",
    "pib": r"pittsburgh?compoundb",
}
_MINUTES = r"(\d{1,6}(?:\.\d+)?)"


class Window(NamedTuple):
    """In minutes after the injection."""

    start: float
    end: float

    def __str__(self) -> str:
        return f"{round(self.start, 2):g}-{round(self.end, 2):g}"


STUDY_WINDOWS = {"fdg": Window(40, 60), "pib": Window(30, 90)}


def tracer_name(spelling: str) -> str:
    """A tracer's name in columns, from any `spelling` of it.

    >>> tracer_name("[18F]FDG"), tracer_name("Fluorodeoxyglucose"), tracer_name("AV-45")
    ('fdg', 'fdg', 'av45')
    """
    name = re.sub(r"[^a-z0-9]", "", spelling.casefold())
    name = re.sub(f"^({_ISOTOPE})|({_ISOTOPE})$", "", name) or name
    return next((short for short, long in _SYNONYMS.items() if re.fullmatch(long, name)), name)


def parse_windows(specs: str | Iterable[str] | None) -> dict[str, Window]:
    """Each of the `specs`, which are `[TRACER=]FROM-TO`, by its tracer.

    >>> parse_windows(["AV-45=50-70"])
    {'av45': Window(start=50.0, end=70.0)}
    """
    windows: dict[str, Window] = {}
    for spec in [specs] if isinstance(specs, str) else specs or ():
        found = re.fullmatch(rf"(?:(.+)=)? *{_MINUTES} *[-–] *{_MINUTES}", str(spec).strip())
        if not found or float(found[2]) >= float(found[3]):
            raise SettingsError(
                f"--pet-window {spec!r} is not understood; give minutes after the injection, "
                "the earlier first, as in 50-70 or av45=50-70"
            )
        tracer = tracer_name(found[1]) if found[1] else ANY
        if tracer in windows:
            raise SettingsError(f"--pet-window {spec!r} is the second for its tracer; keep one")
        windows[tracer] = Window(float(found[2]), float(found[3]))
    return windows
