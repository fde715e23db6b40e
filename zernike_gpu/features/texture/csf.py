"""A T1's intensity in CSF, which gives the raw features their scale."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from zernike_gpu.errors import FileError
from zernike_gpu.features.images import read_image
from zernike_gpu.shapes.mask import Mask, bounding_box, cropped

from .coronal import Coronal, cover_of


class Csf(NamedTuple):
    mean: float
    sd: float


def measure_csf(t1: Coronal, ventricles: Mask | None, listed: Path | None) -> Csf | str:
    """From the T1's stored voxels in the listed mask or else the ventricles; or why it fails."""
    mask = _mask_in(listed) if listed else ventricles
    if mask is None and listed:
        return "the csf mask is empty"
    if mask is None:
        return "the label map has no named ventricles; give a mask in the manifest's csf column"
    cover = cover_of(t1.stored, mask)
    values = t1.voxels[tuple(cover.points[cover.shares >= 0.5].T)].astype(float)
    values = np.sort(values[np.isfinite(values)])  # So that the stored order changes no bit.
    if not len(values):
        return "the T1 has no values in the CSF"
    if values[0] == values[-1]:
        return "the T1 is constant in the CSF"
    return Csf(float(values.mean()), float(values.std()))


def _mask_in(path: Path) -> Mask | None:
    """One label, or a probability map's voxels above a half."""
    voxels, affine = read_image(path, oriented=True)
    inside = voxels.T > 0.5
    if (box := bounding_box(inside)) is None:
        return None
    values = voxels.T[box][inside[box]]
    if values.max() > 1.01 and values.min() < values.max():
        raise FileError(
            f"{path}: its values run to {values.max():.4g}, so it is not a mask of CSF alone; give "
            "one with a single label, or with probabilities from 0 to 1"
        )
    return Mask(inside[box].T, cropped(affine, [side.start for side in box[::-1]]))
