"""Motion between a PET's frames: as PETPrep has recorded it, or as registration finds it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec

from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import MalformedError, naming, read_text
from zernike_gpu.formats.parsing import numbers_in
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import checked_affine

from .images import Image
from .registration import move_onto, resampled

_KIND = "a list of ITK affine transforms"
_PARAMETERS = re.compile(r"^Parameters:(.*)\s+FixedParameters:(.*)", re.MULTILINE)
_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def read_motion(path: Path, count: int) -> list[HostArray]:
    """The move that puts each of `count` frames on the reference, from PETPrep's file at `path`.

    The file has an affine transform for every frame. As is ITK's rule, each takes the reference's
    points to the frame's, in LPS, and turns about its fixed parameters.
    """
    moves = []
    with naming(path, _KIND), np.errstate(all="ignore"):  # A file may hold any numbers.
        for lines in _PARAMETERS.findall(read_text(path)):
            parameters, centre = (numbers_in(line.split(), float) for line in lines)
            if (len(parameters), len(centre)) != (12, 3):
                raise MalformedError("a transform in it does not have 12 parameters and a centre")
            linear, shift = parameters[:9].reshape(3, 3), parameters[9:]
            pull = checked_affine(from_matvec(linear, shift + centre - linear @ centre))
            moves.append(_LPS @ np.linalg.inv(pull) @ _LPS)
    if len(moves) != count:
        raise FileError(
            f"{path}: it has {len(moves)} motion transforms, and the image has {count} frames; "
            "give the image that it was made for"
        )
    return moves


def moved_frames(
    frames: Iterable[HostArray], affine: HostArray, moves: Iterable[HostArray]
) -> Iterator[HostArray]:
    """Each of the `frames` after its own of the `moves`, on their grid, which has this `affine`."""
    for frame, move in zip(frames, moves, strict=True):
        yield frame if np.allclose(move, np.eye(4)) else resampled(Image(frame, affine), move)


def aligned_total(frames: Iterator[HostArray], affine: HostArray) -> HostArray:
    """The sum of `frames` with this `affine`, each moved onto the sum of those before it."""
    total = next(frames)
    for values in frames:
        frame = Image(values, affine)
        move = move_onto(frame, Image(total, affine))
        with np.errstate(over="ignore", invalid="ignore"):
            total += values if move is None else resampled(frame, move)
    return total
