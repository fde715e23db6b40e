"""NIfTI, Analyze and MGH images, whose headers nibabel parses."""

import logging
from contextlib import ExitStack
from math import isfinite
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from zlib_ng import gzip_ng

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray

from .files import MalformedError, TruncatedError, reading, suffix_of
from .unread import CIFTI, refuse_by_content
from .voxels import Volume, open_inflated, open_raw, read_exactly

NIFTI = "a NIfTI or Analyze image"
MGH = "an MGH image"

_NIFTI1_BYTES, _NIFTI2_BYTES = 348, 540
_CIFTI_INTENTS = range(3000, 3100)
_UNREAD_TYPES = (1, 1536, 2048)
_UNIT_MM = {1: 1000.0, 3: 0.001}  # By units code. Files that state no unit are in mm.
_SILENT = logging.Logger("nibabel's header fixes", logging.CRITICAL + 1)


def files_of_pair(path: Path) -> list[Path]:
    """The header and data of a .hdr or .img at `path`, and then SPM's .mat if there is one."""
    suffix = suffix_of(path.name)
    stem = path.name[: -len(suffix)]
    files = []
    for part in (".hdr", ".img", ".mat"):
        if suffix.startswith(part):
            files.append(path)
            continue
        spellings = [path.with_name(stem + ending) for ending in (part, f"{part}.gz", part.upper())]
        with reading(path, NIFTI):
            present = next(filter(Path.exists, spellings), None)
        if present or part != ".mat":
            files.append(present or spellings[0])
    return files


def read_nifti(path: Path, files: ExitStack) -> Volume:
    """Open the NIfTI or Analyze image at `path`, until `files` is closed."""
    paired = suffix_of(path.name).startswith((".hdr", ".img"))
    header_path, *others = files_of_pair(path) if paired else [path]
    stream = open_inflated(header_path, files)
    header = _header(header_path, stream, paired)
    nifti = isinstance(header, nib.Nifti1Header)
    if nifti and int(header["intent_code"]) in _CIFTI_INTENTS:
        raise CIFTI.error(path)

    if int(header["datatype"]) in _UNREAD_TYPES:
        raise FileError(
            f"{path}: its voxels are bits or 128-bit floats; save it with plain numbers"
        )

    offset, end = float(header["vox_offset"]), len(header.binaryblock)
    if not isfinite(offset):
        raise MalformedError("its header puts the voxels at an impossible offset")
    if paired:
        stream = open_raw(others[0], files)
        if others[0].suffix.lower() == ".gz":
            stream = files.enter_context(gzip_ng.open(stream))
        read_exactly(path, stream, int(offset))
    else:  # The standard reads an offset inside the header as the first place after it.
        first_voxel = max(int(offset), end + 4)
        read_exactly(path, stream, first_voxel - end)
        header["vox_offset"] = first_voxel

    # Beside a NIfTI image, a .mat is a registration's result or the motion of its frames.
    from_spm = _spm_affine(others[1]) if len(others) > 1 and not nifti else None
    has_matrix = from_spm is not None or (nifti and header["sform_code"])
    if not has_matrix and not header["pixdim"][1:4].all():
        raise FileError(f"{path}: its header gives no voxel size; set pixdim or an sform")
    with reading(path, NIFTI):
        header.check_fix(_SILENT)
        affine = header.get_best_affine()
        slope, intercept = header.get_slope_inter()
        shape, dtype = header.get_data_shape(), header.get_data_dtype()

    oriented = False
    if nifti:
        affine[:3] *= _UNIT_MM.get(int(header["xyzt_units"]) % 8, 1.0)
        oriented = bool(header["sform_code"] or header["qform_code"])
    elif from_spm is not None:
        affine, oriented = from_spm
    return Volume(
        path,
        stream,
        shape=shape,
        dtype=dtype,
        affine=affine,
        oriented=oriented,
        slope=slope or 1.0,
        intercept=intercept or 0.0,
    )


def _header(path: Path, stream: Any, paired: bool) -> Any:
    with reading(path, NIFTI):
        block = stream.read(_NIFTI1_BYTES)
    layout: Any
    if block[4:7] in (b"n+2", b"ni2"):
        layout = nib.Nifti2Header
        block += read_exactly(path, stream, _NIFTI2_BYTES - len(block))
    elif len(block) == _NIFTI1_BYTES and block[344:347] in (b"n+1", b"ni1"):
        layout = nib.Nifti1Header
    else:
        layout = nib.Spm2AnalyzeHeader
        with reading(path, NIFTI):
            analyze = paired and layout.may_contain_header(block)
        if not analyze:
            refuse_by_content(path, block)
            read_exactly(path, stream, _NIFTI1_BYTES - len(block))
            raise MalformedError("it does not start with such a header")
    with reading(path, NIFTI):
        return layout(block, check=False)


def _spm_affine(path: Path) -> tuple[HostArray, bool] | None:
    """The affine in SPM's .mat, and whether it says which side is left. None if it is empty."""
    from scipy.io import loadmat

    with reading(path, "SPM's matrix for the Analyze image of the same name"):
        if not path.stat().st_size:
            return None
        variables = loadmat(str(path), variable_names=["mat", "M"])
    # SPM99 wrote only M, which leaves the flip of left and right to a site's own setting.
    oriented = "mat" in variables
    matrix = np.asarray(variables.get("mat", variables.get("M")))
    if matrix.shape[:2] != (4, 4) or not matrix.size or matrix.dtype.kind not in "uif":
        raise FileError(
            f"{path}: it holds no 4×4 'mat' or 'M'; if it is not SPM's matrix for the Analyze "
            "image of the same name, rename it"
        )
    affine = matrix.reshape(4, 4, -1)[:, :, 0].astype(float)
    if not oriented:
        affine[0] *= -1
    affine[:, 3] = affine.sum(axis=1)  # MATLAB counts voxels from 1.
    return affine, oriented


def read_mgh(path: Path, files: ExitStack) -> Volume:
    """Open the MGH image at `path`, until `files` is closed."""
    from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, header_dtype

    stream = open_inflated(path, files)
    with reading(path, MGH):
        start = stream.read(DATA_OFFSET)
    if len(start) < DATA_OFFSET:
        refuse_by_content(path, start)
        raise TruncatedError("it ends before its first voxel")
    block = start[: header_dtype.itemsize]
    stated = np.frombuffer(block, header_dtype)[0]
    if stated["version"] % 256 != 1:  # Newer files keep an intent code in the other bytes.
        refuse_by_content(path, start)
        raise MalformedError("it does not start with such a header")
    with reading(path, MGH):
        header = MGHHeader(block, check=False)
        affine, dtype = header.get_affine(), header.get_data_dtype()
    return Volume(
        path,
        stream,
        shape=tuple(stated["dims"].tolist()),
        dtype=dtype,
        affine=affine,
        oriented=bool(stated["goodRASFlag"]),
    )
