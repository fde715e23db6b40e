"""MINC 1 and MINC 2 images, which nibabel reads."""

import io
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np

from zernike_gpu.errors import FileError

from .files import MalformedError, missing_extra, reading
from .unread import Unread, refuse_by_content
from .voxels import Volume, check_shape, millimetres_in, open_inflated

MINC = "a MINC image"

_SLAB = 32  # Slices that are scaled at once, in float64.
_SPATIAL_AXES = {"xspace", "yspace", "zspace"}


def read_minc(path: Path, files: ExitStack) -> Volume:
    """Read the MINC image at `path` whole, since each slice may be scaled in its own way."""
    stream = open_inflated(path, files)
    with reading(path, MINC):
        start = stream.read(348)
        stream.seek(0)
    if start.startswith(b"CDF"):
        with reading(path, MINC):
            image = nib.Minc1Image.from_file_map({"image": nib.FileHolder(fileobj=stream)})
            stream.seek(0, io.SEEK_END)  # Only there does gzip verify its checksum.
    elif not start.startswith(b"\x89HDF"):
        refuse_by_content(path, start)
        raise MalformedError("it does not start with such a header")
    elif not isinstance(stream, io.BufferedReader):
        raise Unread("a MINC 2 image in an archive", "unpack it with gunzip").error(path)
    elif not find_spec("h5py"):
        raise missing_extra(path, "a MINC 2 image", "minc")
    else:
        with reading(path, MINC):
            image = nib.Minc2Image.from_file_map({"image": nib.FileHolder(str(path))})

    # nibabel has no public way to the axes' names and units, or to the range that is stored.
    with reading(path, MINC):
        minc = image.dataobj.minc_file
        axes = list(minc._dim_names)
        units = [bytes(getattr(axis, "units", b"mm")).decode() for axis in minc._dims[-3:]]
        stored = image.get_data_dtype()
        levels = 0 if stored.kind == "f" else float(np.ptp(minc._get_valid_range()))
    if set(axes[-3:]) != _SPATIAL_AXES:
        raise FileError(
            f"{path}: its axes are {', '.join(axes)}; put the three spatial ones last, with "
            "`mincreshape -dimorder`"
        )
    shape = image.shape[::-1]  # MINC lists the slowest axis first.
    check_shape(path, shape)

    dtype = np.result_type(stored, np.float32)
    voxels, step = io.BytesIO(), 0.0
    for first in range(0, shape[-1], _SLAB):
        with reading(path, MINC):
            slab = np.asarray(image.dataobj[first : first + _SLAB], dtype)
        voxels.write(slab.tobytes())
        if levels:
            step = max(step, float(np.ptp(slab)) / levels)
    voxels.seek(0)
    affine = image.affine[:, [2, 1, 0, 3]]
    affine[:3] *= millimetres_in(units[-1], path)
    return Volume(path, voxels, shape=shape, dtype=dtype, affine=affine, oriented=True, step=step)
