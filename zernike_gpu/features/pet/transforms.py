"""Transforms from a PET image to its T1, as registration programs save them."""

from pathlib import Path

import numpy as np

from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import naming, read_text, reading
from zernike_gpu.formats.itk import is_itk_transform, parse_itk
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.formats.transforms import parse_lta, parse_matrix, to_fsl
from zernike_gpu.formats.unread import Unread
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import checked_affine

from .images import Image

_KIND = "an LTA, ITK or 4×4 transform"
_MOST_BYTES = 1 << 16
_MOST_STRETCH = 1.5
_MNI = Unread("an MNI transform", "convert it with `lta_convert --inmni IN --outlta OUT`")
_SPM = Unread("a MATLAB file", "save the matrix between RAS coordinates as 4 lines of text")


def read_transform(path: Path, pet: Image, labels: LabelMap) -> HostArray:
    """The 4×4 matrix that takes the PET's RAS coordinates to the segmentation's, in mm.

    Args:
        path: An LTA file, an ITK transform, FLIRT's .mat, or a plain matrix.
        pet: The image that it moves.
        labels: The segmentation, on the grid that FLIRT was given as its reference.
    """
    with reading(path, _KIND), path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise FileError(f"{path}: give one linear transform, as .lta, .txt, .tfm, .mat or .h5")
    if content.startswith(b"MNI Transform File"):
        raise _MNI.error(path)
    if content.startswith(b"MATLAB"):
        raise _SPM.error(path)
    with naming(path, _KIND), np.errstate(all="ignore"):  # A file may hold any numbers.
        if b"nxforms" not in content and is_itk_transform(content):
            matrix = parse_itk(path, content)
        else:
            matrix = _from_text(path, pet, labels)
        matrix = checked_affine(matrix)
    stretch = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    if stretch[0] > _MOST_STRETCH or stretch[-1] < 1 / _MOST_STRETCH:
        raise FileError(
            f"{path}: it scales lengths by {stretch[-1]:.2g} to {stretch[0]:.2g}, as a matrix "
            "between voxels would; give the one between RAS coordinates, in mm"
        )
    return matrix


def _from_text(path: Path, pet: Image, labels: LabelMap) -> HostArray:
    text = read_text(path)
    if "nxforms" in text:
        return _from_lta(path, text, pet)
    matrix = parse_matrix(text)
    if path.suffix.lower() == ".mat":
        to_reference = matrix @ to_fsl(pet.values.shape, pet.affine)
        return np.linalg.solve(to_fsl(labels.shape, labels.affine), to_reference)
    return matrix


def _from_lta(path: Path, text: str, pet: Image) -> HostArray:
    """An LTA file describes its two images, so one that leads to the PET can be turned round."""
    lta = parse_lta(path, text)
    from_pet, to_pet = (
        affine is not None and np.allclose(affine, pet.affine, atol=0.01)
        for affine in (lta.source, lta.destination)
    )
    # nitransforms writes the two geometries in each other's place.
    if to_pet and not from_pet and "created by NiTransforms" not in text:
        return np.linalg.inv(lta.matrix)
    return lta.matrix
