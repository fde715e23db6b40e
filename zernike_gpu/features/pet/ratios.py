"""One scan's uptake ratios."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.regions import RegionError, Request
from zernike_gpu.errors import FileError
from zernike_gpu.features.segmentation import Segmentation

from .alignment import Anatomy, Fit
from .finding import TracerFiles
from .images import Image
from .preparation import average, place
from .regions import reference_in, regions_in
from .tracers import Window
from .uptake import Uptake, uptake_in

LEAST_SEEN = 0.95
"""The share of a region at which the PET must have values."""


class View(NamedTuple):
    """One tracer's image as it is measured, in the segmentation's space."""

    path: Path
    image: Image
    fit: Fit
    notes: list[str]


class LabelledBrain:
    """What a scan's tracers share: its labels, and which of them make each region."""

    def __init__(
        self, segmentation: Segmentation, regions: Sequence[Request], reference: Request
    ) -> None:
        self.labels = segmentation.labels()
        self._atlas, self._reference = segmentation.atlas, reference
        self.regions = regions_in(regions, self._atlas, self.labels.seen)

    @cached_property
    def reference(self) -> tuple[int, ...]:
        if labels := reference_in(self._reference, self._atlas, self.labels.seen):
            return labels
        raise RegionError(
            f"it lacks the PET reference region, {'+'.join(map(str, self._reference.terms))}; "
            "choose another with --pet-reference"
        )

    @cached_property
    def _anatomy(self) -> Anatomy:
        return Anatomy(self.labels, self._atlas)

    def view(
        self, tracer: str, files: TracerFiles, *, window: Window | None, t1: Path | None
    ) -> View:
        """With a T1, the frames are registered to each other and then to it."""
        _ = self.reference  # If it is missing, that is the fault to report.
        notes: list[str] = []
        image = average(files, tracer, window, align=t1 is not None, notes=notes)
        image, fit = place(image, files, tracer, labels=self.labels, anatomy=self._anatomy, t1=t1)
        if fit.fault:
            notes.append(
                f"{tracer} may be out of register: too little of the brain is labelled to tell"
            )
        return View(files.image, image, fit, notes)

    def ratios(self, view: View) -> dict[str, float]:
        """Of the regions that have labels."""
        wanted = set(self.reference).union(*self.regions.values())
        uptake = uptake_in(view.image, self.labels, wanted)
        return _ratios(view.path, uptake, self.regions, self.reference)


def _ratios(
    image: Path, uptake: Uptake, regions: dict[str, tuple[int, ...]], reference: tuple[int, ...]
) -> dict[str, float]:
    present = {name: labels for name, labels in regions.items() if labels}
    checks = [("the reference region", reference, "--pet-reference")]
    checks += [(f"region {name}", labels, "--pet-region") for name, labels in present.items()]
    for what, labels, option in checks:
        if (seen := uptake.share_seen(labels)) < LEAST_SEEN:
            raise FileError(
                f"{image}: {1 - seen:.1%} of {what} is outside its field of view, or masked out, "
                f"and the limit is {1 - LEAST_SEEN:.0%}; give the whole image, or change {option}"
            )
    if not (level := uptake.mean(reference)) > 0:
        raise FileError(
            f"{image}: its mean in the reference region is {level:.3g}; give an image of uptake, "
            "or change --pet-reference"
        )
    return {name: uptake.mean(labels) / level for name, labels in present.items()}
