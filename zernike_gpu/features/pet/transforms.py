"""Transforms from a PET image to its T1, as registration programs save them."""

import re
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import read_text, reading
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import checked_affine

from .images import Image

_MOST_BYTES = 1 << 16
_MOST_STRETCH = 1.5
_ITK_MATRICES = rb"(Affine|MatrixOffset|Rigid3D)Transform(Base)?_(float|double)_3_3"


def read_transform(path: Path, pet: Image, labels: LabelMap) -> HostArray:
    """The 4×4 matrix that takes the PET's RAS coordinates to the segmentation's, in mm."""
    with reading(path, "an LTA, ITK or 4×4 transform"):
        if path.stat().st_size > _MOST_BYTES or path.suffix.lower() == ".h5":
            raise FileError(f"{path}: give one linear transform, as .lta, .txt, .tfm or .mat")
        content = path.read_bytes()
        if b"nxforms" in content:
            matrix = _lta(read_text(path), pet)
        elif kinds := re.findall(rb"\w+_(?:float|double)_\d_\d", content):
            matrix = _itk(path, kinds)
        elif path.suffix.lower() == ".mat":
            matrix = _flirt(read_text(path), pet, labels)
        else:
            matrix = np.loadtxt(read_text(path).replace(",", " ").splitlines() or ["0"])
        matrix = checked_affine(matrix)
    stretch = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    if max(stretch[0], 1 / stretch[-1]) > _MOST_STRETCH:
        raise FileError(
            f"{path}: it scales lengths by {stretch[-1]:.2g} to {stretch[0]:.2g}, as a matrix "
            "between voxels would; give the one between RAS coordinates, in mm"
        )
    return matrix


def _lta(text: str, pet: Image) -> HostArray:
    from nitransforms.io.lta import FSLinearTransformArray

    (lta,) = FSLinearTransformArray.from_string(text).xforms
    source, target = (
        np.allclose(lta[end].as_affine(), pet.affine, atol=0.01) for end in ("src", "dst")
    )
    # nitransforms writes the two geometries in each other's place.
    backwards = target and not source and "created by NiTransforms" not in text
    pull: HostArray = lta.to_ras()
    return pull if backwards else np.linalg.inv(pull)


def _itk(path: Path, kinds: list[bytes]) -> HostArray:
    from nitransforms.io.itk import ITKLinearTransform

    if len(kinds) > 1 or not re.fullmatch(_ITK_MATRICES, kinds[0]):
        raise FileError(
            f"{path}: it holds {b' and '.join(kinds[:3]).decode()}; save it as one AffineTransform"
        )
    return np.linalg.inv(ITKLinearTransform.from_filename(path).to_ras())


def _flirt(text: str, pet: Image, labels: LabelMap) -> HostArray:
    from nitransforms.io.fsl import FSLLinearTransform

    def grid(shape: tuple[int, ...], affine: HostArray) -> Any:
        return nib.Nifti1Image(np.broadcast_to(np.uint8(0), shape), affine)

    pull = FSLLinearTransform.from_string(text).to_ras(
        moving=grid(pet.values.shape, pet.affine), reference=grid(labels.shape, labels.affine)
    )
    return np.linalg.inv(pull)
