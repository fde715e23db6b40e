"""From a PET file to one image in the segmentation's space, known to be in register."""

from math import nan, prod
from typing import NamedTuple

import numpy as np

from zernike_gpu.errors import FileError
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.formats.volumes import open_volume
from zernike_gpu.kernels.device import HostArray

from .alignment import Fit, fit_of
from .anatomy import Anatomy
from .correction import Corrector, OutOfRegisterError
from .finding import TracerFiles
from .images import Image, total_of, weighted_frames
from .motion import aligned_total, moved_frames, read_motion
from .timing import frame_weights
from .tracers import Window
from .transforms import read_transform

_CLEARLY_BETTER = 0.1  # In the score.


class Placed(NamedTuple):
    image: Image
    fit: Fit
    moved: float  # mm, by registration; NaN if there was none


def average(
    files: TracerFiles, tracer: str, window: Window | None, *, align: bool, notes: list[str]
) -> Image:
    """A tracer's mean image over the window.

    Args:
        files: Its files. Frames are moved by any motion transforms among them.
        tracer: Its name, for messages.
        window: The minutes to average, which a 3-D image does without.
        align: Whether to register frames that have no motion transforms to each other.
        notes: Gains what the user should know.
    """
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
        if files.motion:
            moves = read_motion(files.motion, count)
            used = [move for move, weight in zip(moves, weights) if weight]
            total = total_of(moved_frames(frames, volume.affine, used))
        elif align:
            total = aligned_total(frames, volume.affine)
        else:
            total = total_of(frames)
    return Image(total, volume.affine)


def place(
    image: Image,
    files: TracerFiles,
    tracer: str,
    *,
    labels: LabelMap,
    anatomy: Anatomy,
    corrector: Corrector | None,
    notes: list[str],
) -> Placed:
    """An image after its transform and its registration. One that is still off is a FileError.

    Args:
        image: A tracer's mean image.
        files: Its files.
        tracer: Its name, for messages.
        labels: The segmentation.
        anatomy: Its tissues.
        corrector: None if the headers are to be trusted.
        notes: Gains what the user should know.
    """
    transform = read_transform(files.transform, image, labels) if files.transform else np.eye(4)
    placed, correction, fault = image.moved(transform), None, None
    try:
        correction = corrector.correction(placed) if corrector else None
    except OutOfRegisterError as error:
        fault = str(error)
    if correction and correction.distance:
        placed = placed.moved(correction.move)
    fit = fit_of(placed, anatomy)
    if files.transform and anatomy.whole:
        _check_direction(image, files, transform, anatomy=anatomy, score=fit.score)

    remedy = _remedy(files, tracer, corrector)
    if not fit.in_view:
        raise FileError(
            f"{files.image}: most of the brain is outside its field of view, or it is empty or "
            f"out of register; {remedy}"
        )
    if anatomy.whole and not (correction and correction.matched):
        fault = fault or fit.fault
    if fault:
        raise FileError(
            f"{files.image}: it is out of register with the segmentation ({fault}); {remedy}"
        )
    if fit.fault and not (correction and anatomy.whole):
        notes.append(
            f"{tracer} may be out of register: too little of the brain is labelled to tell"
        )
    if correction and correction.doubtful:
        notes.append(f"{tracer} may be 2 to 3 mm out of register: give its T1 to settle that")
    return Placed(placed, fit, correction.distance if correction else nan)


def _check_direction(
    image: Image, files: TracerFiles, transform: HostArray, *, anatomy: Anatomy, score: float
) -> None:
    rivals = {
        "inverted; give the one from PET to T1": image.moved(np.linalg.inv(transform)),
        "left out; has it been applied already?": image,
    }
    for mistake, other in rivals.items():
        rival = fit_of(other, anatomy)
        if not rival.fault and rival.score > score + _CLEARLY_BETTER:
            raise FileError(
                f"{files.transform}: the alignment score is {score:.2f} with this transform, and "
                f"{rival.score:.2f} if it is {mistake}"
            )


def _remedy(files: TracerFiles, tracer: str, corrector: Corrector | None) -> str:
    if corrector and corrector.t1_in_use:
        remedy = f"check its orientation, and that it and {corrector.t1_in_use} are this subject's"
        return remedy if corrector.insisted else f"{remedy}. If so, pass --register-pet"
    if files.transform:
        return f"check that {files.transform} leads from this PET to the T1"
    if corrector:
        return f"name its T1 in a manifest's column t1, or a transform in pet_{tracer}_transform"
    return f"leave out --no-register-pet, or give a transform in pet_{tracer}_transform"
