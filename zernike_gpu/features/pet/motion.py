"""Motion between a PET's frames: as PETPrep has recorded it, or as registration finds it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import naming, read_text
from zernike_gpu.formats.itk import parse_itk_list
from zernike_gpu.kernels.device import HostArray

from .images import Image
from .registration import move_onto, resampled


def read_motion(path: Path, count: int) -> list[HostArray]:
    """The move that puts each of `count` frames on the reference, from PETPrep's file at `path`."""
    # A file may hold any numbers.
    with naming(path, "a list of ITK transforms"), np.errstate(all="ignore"):
        moves = parse_itk_list(path, read_text(path))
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
