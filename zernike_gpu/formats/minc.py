"""MINC 1 and MINC 2 images, which nibabel reads."""

import io
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.minc1 import Minc1File, MincError
from nibabel.minc2 import Minc2File

from .files import MalformedError, missing_extra, reading
from .unread import SIGNATURE_BYTES, Unread, refuse_by_content
from .voxels import Volume, check_shape, millimetres_in, open_inflated

MINC = "a MINC image"

_SLAB = 32  # Slices that are scaled at once, in float64.
_SPATIAL_AXES = {"xspace", "yspace", "zspace"}
_UNUSUAL = Unread(
    "a MINC file that is not one value per voxel of a regular 3-D grid, or that omits an attribute",
    "convert it with `mnc2nii IN.mnc OUT.nii`",
)


def read_minc(path: Path, files: ExitStack) -> Volume:
    """Read the MINC image at `path` whole, since each slice may be scaled in its own way."""
    minc = _open(path, files)
    # nibabel has no public way to the axes' names and units, or to the range that is stored.
    axes = list(minc._dim_names)
    if set(axes[-3:]) != _SPATIAL_AXES:
        raise _UNUSUAL.error(path)
    try:
        stored, affine = minc.get_data_dtype(), minc.get_affine()[:, [2, 1, 0, 3]]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise _UNUSUAL.error(path) from None
    with reading(path, MINC):
        unit = bytes(getattr(minc._dims[-1], "units", b"mm")).decode()
        levels = 0 if stored.kind == "f" else float(np.ptp(minc._get_valid_range()))
        shape = minc.get_data_shape()[::-1]  # MINC lists the slowest axis first.
    check_shape(path, shape)

    dtype = np.result_type(stored, np.float32)
    voxels, step = io.BytesIO(), 0.0
    for first in range(0, shape[-1], _SLAB):
        with reading(path, MINC):
            slab = np.asarray(minc.get_scaled_data((slice(first, first + _SLAB),)), dtype)
        voxels.write(slab.tobytes())
        if levels:
            step = max(step, float(np.ptp(slab)) / levels)
    voxels.seek(0)
    affine[:3] *= millimetres_in(unit, path)
    return Volume(path, voxels, shape=shape, dtype=dtype, affine=affine, oriented=True, step=step)


def _open(path: Path, files: ExitStack) -> Any:
    """MINC 1 is kept in a NetCDF file, and MINC 2 in HDF5."""
    stream = open_inflated(path, files)
    with reading(path, MINC):
        start = stream.read(SIGNATURE_BYTES)
        stream.seek(0)
    version: Any
    if start.startswith(b"CDF"):
        from scipy.io import netcdf_file

        with reading(path, MINC):
            version, container = Minc1File, netcdf_file(stream, mmap=False)
            stream.seek(0, io.SEEK_END)  # Only there does gzip verify its checksum.
    elif not start.startswith(b"\x89HDF"):
        refuse_by_content(path, start)
        raise MalformedError("it does not start with such a header")
    elif not isinstance(stream, io.BufferedReader):
        raise Unread("a MINC 2 image in an archive", "unpack it with gunzip").error(path)
    elif not find_spec("h5py"):
        raise missing_extra(path, "a MINC 2 image", "minc")
    else:
        import h5py

        with reading(path, MINC):
            version, container = Minc2File, files.enter_context(h5py.File(stream))
    with reading(path, MINC):
        try:
            return version(container)
        except (AttributeError, KeyError, MincError, ValueError):
            raise _UNUSUAL.error(path) from None
