"""One scan's uptake ratios."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.regions import RegionError, Request
from zernike_gpu.errors import FileError
from zernike_gpu.features.segmentation import Segmentation

from .anatomy import Anatomy
from .correction import Corrector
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
    score: float  # of its alignment
    moved: float  # mm, by registration; NaN if there was none
    notes: list[str]


class LabelledBrain:
    """What a scan's tracers share: its labels, and which of them make each region.

    Args:
        segmentation: The scan's.
        regions: Those to measure.
        reference: The region to divide by.
        t1: The image that was segmented, if it is known.
        register: As the option `register_pet`.
    """

    def __init__(
        self,
        segmentation: Segmentation,
        regions: Sequence[Request],
        reference: Request,
        *,
        t1: Path | None = None,
        register: bool | None = None,
    ) -> None:
        self._t1, self._register = t1, register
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

    @cached_property
    def _corrector(self) -> Corrector | None:
        if self._register is False:
            return None
        return Corrector(
            self.labels, self._atlas, self._anatomy, t1=self._t1, insisted=bool(self._register)
        )

    def view(self, tracer: str, files: TracerFiles, window: Window | None) -> View:
        """A `tracer`'s image, from its `files`, averaged over a `window` and put in register."""
        _ = self.reference  # If it is missing, that is the fault to report.
        notes: list[str] = []
        corrector = self._corrector
        image = average(files, tracer, window, align=corrector is not None, notes=notes)
        placed = place(
            image,
            files,
            tracer,
            labels=self.labels,
            anatomy=self._anatomy,
            corrector=corrector,
            notes=notes,
        )
        if corrector:
            notes += corrector.notes
        return View(files.image, placed.image, placed.fit.score, placed.moved, notes)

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
