"""Opening an image in any of the formats that are read."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import hypot
from pathlib import Path

import numpy as np

from zernike_gpu.errors import FileError
from zernike_gpu.shapes.mask import checked_affine

from .files import METAIMAGE_SUFFIXES, MGH_SUFFIXES, MINC_SUFFIXES, NRRD_SUFFIXES, naming, suffix_of
from .metaimage import METAIMAGE, files_of_metaimage, read_metaimage
from .minc import MINC, read_minc
from .nifti import MGH, NIFTI, files_of_pair, read_mgh, read_nifti
from .nrrd import NRRD, files_of_nrrd, read_nrrd
from .unread import refuse_by_name
from .voxels import Volume, check_shape

__all__ = ["Volume", "files_of", "open_volume"]

SMALLEST_VOXEL_MM = 1e-7
LARGEST_VOXEL_MM = 100.0
FARTHEST_ORIGIN_MM = 1e6


@contextmanager
def open_volume(path: Path) -> Iterator[Volume]:
    """Open the image at `path`. A fault in the file is a FileError, whenever it comes to light.

    A ShapeError in the caller's block gets the file's name. Other errors pass through as they are.

    >>> import nibabel, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "a.nii.gz")
    ...     nibabel.Nifti1Image(np.ones((4, 5, 6), np.uint8), np.eye(4)).to_filename(path)
    ...     with open_volume(path) as volume:
    ...         [frame.shape for frame in volume.frames()]
    [(4, 5, 6)]
    """
    read, kind = _reader_for(path)
    with naming(path, kind), ExitStack() as files:
        with np.errstate(all="ignore"):  # A header may hold any numbers.
            volume = read(path, files)
        check_shape(path, volume.shape, volume.layers)
        if volume.dtype.kind not in "uif" or volume.dtype.itemsize > 8:
            kind_of_voxel = "colours" if volume.dtype.names else volume.dtype
            raise FileError(f"{path}: its voxels are {kind_of_voxel}; save it with plain numbers")
        _check_lengths(volume)
        volume.affine = checked_affine(volume.affine)
        yield volume


def files_of(path: Path) -> list[Path]:
    """Every file that the image at `path` is read from: its header, its data, and SPM's .mat.

    >>> [file.name for file in files_of(Path("seg.img"))]
    ['seg.hdr', 'seg.img']
    """
    suffix = suffix_of(path.name)
    if suffix == ".nhdr":
        return files_of_nrrd(path)
    if suffix == ".mhd":
        return files_of_metaimage(path)
    if suffix.startswith((".hdr", ".img")):
        return files_of_pair(path)
    return [path]


def _reader_for(path: Path) -> tuple[Callable[[Path, ExitStack], Volume], str]:
    suffix = suffix_of(path.name)
    if suffix in MGH_SUFFIXES:
        return read_mgh, MGH
    if suffix in NRRD_SUFFIXES:
        return read_nrrd, NRRD
    if suffix in METAIMAGE_SUFFIXES:
        return read_metaimage, METAIMAGE
    if suffix in MINC_SUFFIXES:
        return read_minc, MINC
    if not suffix:
        refuse_by_name(path)
    return read_nifti, NIFTI


def _check_lengths(volume: Volume) -> None:
    """Refuse sizes that no scanner or microscope gives. `checked_affine` refuses NaN and 0."""
    *sizes, origin = (hypot(*column) for column in volume.affine[:3].T.tolist())
    if any(size > LARGEST_VOXEL_MM or 0 < size < SMALLEST_VOXEL_MM for size in sizes):
        raise FileError(
            f"{volume.path}: its header gives voxels of {' × '.join(f'{s:.3g}' for s in sizes)} "
            f"mm; the limits are {SMALLEST_VOXEL_MM:g} to {LARGEST_VOXEL_MM:g} mm a side. Correct "
            "its voxel sizes or its unit of length"
        )
    if origin > FARTHEST_ORIGIN_MM:
        raise FileError(
            f"{volume.path}: its header puts its first voxel {origin:.3g} mm from the origin; "
            f"the limit is {FARTHEST_ORIGIN_MM:,.0f} mm. Correct its origin"
        )
