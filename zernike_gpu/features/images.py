"""Whole 3-D images, such as a T1."""

from math import prod
from pathlib import Path

from zernike_gpu.errors import FileError
from zernike_gpu.formats.volumes import open_volume
from zernike_gpu.kernels.device import HostArray


def read_image(path: Path, *, oriented: bool) -> tuple[HostArray, HostArray]:
    """The values and affine of the image at `path`.

    With `oriented`, its header must say which way the head lies.

    >>> import nibabel, numpy, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "t1.nii")
    ...     nibabel.Nifti1Image(numpy.ones((4, 5, 6)), numpy.eye(4)).to_filename(path)
    ...     read_image(path, oriented=True)[0].shape
    (4, 5, 6)
    """
    with open_volume(path) as volume:
        if oriented and not volume.oriented:
            raise unoriented(path)
        if (count := prod(volume.shape[3:]) * volume.layers) > 1:
            raise FileError(f"{path}: it holds {count} volumes; save the one to use as a 3-D image")
        (voxels,) = volume.frames()
    return voxels, volume.affine


def unoriented(path: Path) -> FileError:
    """The error for the image at `path`, whose header gives no orientation."""
    return FileError(
        f"{path}: its header does not say which way the head lies; give it a qform or sform"
    )
