"""BIDS sidecars, and each frame's weight in a window."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import read_text, reading
from zernike_gpu.kernels.device import HostArray

from .tracers import Window

LEAST_COVERED = 0.9
_ROUNDING = 1.0  # Seconds by which frames may overlap: scanners round their start times.


def read_sidecars(paths: Sequence[Path]) -> dict[str, Any]:
    """Their fields. Later files override earlier ones."""
    fields: dict[str, Any] = {}
    for path in paths:
        with reading(path, "a JSON sidecar"):
            own = json.loads(read_text(path))
        if not isinstance(own, dict):
            raise FileError(
                f"{path}: it is not a JSON sidecar, with names and values; export it again"
            )
        fields |= own
    return fields


def frame_weights(
    image: Path,
    count: int,
    sidecars: Sequence[Path],
    tracer: str,
    window: Window | None,
    notes: list[str],
) -> HostArray:
    """Each frame's weight: its share of the frames' overlap with the window.

    Args:
        image: The PET, for messages.
        count: How many frames it has.
        sidecars: Those that time them, the most general first.
        tracer: Its name, for messages.
        window: The minutes to average, which a 3-D image does without.
        notes: Gains what the user should know.

    >>> frame_weights(Path("a.nii"), 1, sidecars=[], tracer="fdg", window=None, notes=[]).tolist()
    [1.0]
    """
    if count == 1:
        if window and _misses(read_sidecars(sidecars), window):
            notes.append(f"a 3-D {tracer} image was used, though timed outside {window} min")
        return np.ones(1)
    if not sidecars:
        raise FileError(
            f"{image}: it has {count} frames and no sidecar; put FrameTimesStart, FrameDuration "
            "and InjectionStart in a .json file of the same name, or give a 3-D image"
        )
    fields = read_sidecars(sidecars)
    try:
        starts, ends = _times(fields, count)
    except FileError as error:
        raise FileError(f"{sidecars[-1]}: {error}") from None
    span = f"its frames span {Window(starts.min() / 60, ends.max() / 60)} min after the injection"
    if not window:
        raise FileError(
            f"{image}: {span}, and {tracer} has no default window; "
            f"pass --pet-window {tracer}=FROM-TO"
        )
    shares = _shares(starts, ends, window)
    if shares.sum() < LEAST_COVERED:
        raise FileError(
            f"{image}: {span}, and cover {np.floor(100 * shares.sum()):.0f}% of the window "
            f"{window}, where {LEAST_COVERED:.0%} is needed; choose another with --pet-window "
            f"{tracer}=FROM-TO, or correct the sidecar's InjectionStart"
        )
    if fields.get("ImageDecayCorrected") is False and np.count_nonzero(shares) > 1:
        raise FileError(
            f"{sidecars[-1]}: ImageDecayCorrected is false, so the frames cannot be averaged; "
            "correct them for decay"
        )
    if "InjectionStart" not in fields:
        notes.append(f"a sidecar of {tracer} has no InjectionStart, so it was taken as 0")
    weights: HostArray = shares / shares.sum()
    return weights


def _misses(fields: dict[str, Any], window: Window) -> bool:
    """Whether a 3-D image is known not to cover the window. Its times are optional."""
    try:
        covered = _shares(*_times(fields, 1), window).sum()
    except FileError:
        return False
    return "InjectionStart" in fields and bool(covered < LEAST_COVERED)


def _shares(starts: HostArray, ends: HostArray, window: Window) -> HostArray:
    """How much of the window each frame covers."""
    first, last = 60 * window.start, 60 * window.end
    shares: HostArray = (ends.clip(first, last) - starts.clip(first, last)) / (last - first)
    return shares * (1 + 1e-12)  # So that exactly 90% is not lost to rounding.


def _times(fields: dict[str, Any], count: int) -> tuple[HostArray, HostArray]:
    """Each frame's start and end, in seconds after the injection."""
    starts, durations = (
        _seconds(fields, name, count) for name in ("FrameTimesStart", "FrameDuration")
    )
    if (durations <= 0).any():
        raise FileError(f"FrameDuration holds {durations.min():g}; give each frame's length")
    order = np.argsort(starts, kind="stable")
    excess = (starts + durations)[order[:-1]] - starts[order[1:]]
    if len(clashes := np.flatnonzero(excess > np.minimum(_ROUNDING, durations[order[:-1]] / 2))):
        one, other = order[clashes[0] : clashes[0] + 2]
        ends = np.allclose(durations[:-1], starts[1:], atol=_ROUNDING)
        hint = "FrameDuration seems to hold end times, so " if ends else ""
        raise FileError(
            f"frames {one + 1} and {other + 1} overlap by {excess[clashes[0]]:g} s; "
            f"{hint}give each frame's start and length, in seconds"
        )
    starts = starts - _seconds({"InjectionStart": 0} | fields, "InjectionStart", 1)
    return starts, starts + durations


def _seconds(fields: dict[str, Any], name: str, count: int) -> HostArray:
    if name not in fields:
        raise FileError(f"it has no {name}; add each frame's, in seconds")
    try:
        values = np.asarray_chkfinite(fields[name], float).ravel()
    except (TypeError, ValueError, OverflowError):
        raise FileError(f"{name} is not numeric; give it in seconds") from None
    if len(values) != count:
        raise FileError(
            f"{name} has {len(values)} values, where the image calls for {count}; "
            "check that this is its sidecar"
        )
    return values
