"""From a PET file to one image in the segmentation's space, known to be in register."""

from math import prod
from pathlib import Path

import numpy as np

from zernike_gpu.errors import FileError
from zernike_gpu.features.images import read_image
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.formats.volumes import open_volume

from .alignment import Anatomy, Fit
from .finding import TracerFiles
from .images import Image, total_of, weighted_frames
from .timing import frame_weights
from .tracers import Window
from .transforms import read_transform

_CLEARLY_BETTER = 0.1  # In the score.


def average(
    files: TracerFiles, tracer: str, window: Window | None, *, align: bool, notes: list[str]
) -> Image:
    """The mean over the window."""
    with open_volume(files.image) as volume:
        if volume.layers > 1:
            raise FileError(f"{files.image}: its frames are interleaved; save it as NIfTI")
        if not volume.oriented:
            notes.append(f"a header of {tracer} does not say which side is left")
        count = prod(volume.shape[3:])
        weights = frame_weights(
            files.image, count, sidecars=files.sidecars, tracer=tracer, window=window, notes=notes
        )
        frames = weighted_frames(volume, weights)
        if not align:
            return Image(total_of(frames), volume.affine)

        from .registration import aligned_total

        return Image(aligned_total(frames, volume.affine), volume.affine)


def place(
    image: Image,
    files: TracerFiles,
    tracer: str,
    *,
    labels: LabelMap,
    anatomy: Anatomy,
    t1: Path | None,
) -> tuple[Image, Fit]:
    """The image after its transform and, with a T1, registration; and how well it fits."""
    placed, remedy = image, f"pass --register-pet, or give a transform in pet_{tracer}_transform"
    if files.transform:
        transform = read_transform(files.transform, image, labels)
        placed = image.moved(transform)
        remedy = f"check that {files.transform} leads from this PET to the T1"
    if t1:
        from .registration import registered

        values, affine = read_image(t1, oriented=False)
        placed = registered(placed, Image(values, affine), anatomy)
        remedy = (
            f"registration did not correct that, so check that it and {t1} are this subject's, or "
            f"give a starting point in pet_{tracer}_transform"
        )
    fit = anatomy.fit(placed)
    if files.transform and not t1 and anatomy.whole:
        for other, fault in [
            (image.moved(np.linalg.inv(transform)), "inverted; give the one from PET to T1"),
            (image, "left out; has it been applied already?"),
        ]:
            rival = anatomy.fit(other)
            if not rival.fault and rival.score > fit.score + _CLEARLY_BETTER:
                raise FileError(
                    f"{files.transform}: the alignment score is {fit.score:.2f} with "
                    f"this transform, and {rival.score:.2f} if it is {fault}"
                )
    if not fit.in_view:
        raise FileError(
            f"{files.image}: most of the brain is outside its field of view, or it is empty or "
            f"out of register; {remedy}"
        )
    if fit.fault and anatomy.whole:
        raise FileError(
            f"{files.image}: it is out of register with the segmentation ({fit.fault}); {remedy}"
        )
    return placed, fit
