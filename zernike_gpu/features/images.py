"""Whole 3-D images, such as a T1."""

from math import prod
from pathlib import Path

from zernike_gpu.errors import FileError
from zernike_gpu.formats.volumes import open_volume
from zernike_gpu.kernels.device import HostArray


def read_image(path: Path, *, oriented: bool) -> tuple[HostArray, HostArray]:
    """Its values and affine. With `oriented`, its header must say which way the head lies."""
    with open_volume(path) as volume:
        if oriented and not volume.oriented:
            raise unoriented(path)
        if (count := prod(volume.shape[3:]) * volume.layers) > 1:
            raise FileError(f"{path}: it holds {count} volumes; save the one to use as a 3-D image")
        (voxels,) = volume.frames()
    return voxels, volume.affine


def unoriented(path: Path) -> FileError:
    return FileError(
        f"{path}: its header does not say which way the head lies; give it a qform or sform"
    )
