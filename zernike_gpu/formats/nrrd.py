"""NRRD images and Slicer's segmentations, whose headers pynrrd parses."""

import bz2
import io
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from zlib_ng import gzip_ng

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray

from .files import MalformedError, as_utf8, reading
from .unread import SIGNATURE_BYTES, refuse_by_content, refuse_several_files
from .voxels import Volume, check_shape, millimetres_in, open_raw

NRRD = "an NRRD image"

_TO_RAS = {
    "right-anterior-superior": (1, 1, 1),
    "ras": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "las": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1),
    "lps": (-1, -1, 1),
}
_CODECS: dict[str, Any] = {"gzip": gzip_ng, "gz": gzip_ng, "bzip2": bz2, "bz2": bz2}
_SKIPS = ("line skip", "lineskip", "byte skip", "byteskip")


def files_of_nrrd(path: Path) -> list[Path]:
    """The detached header at `path`, and then the data file that it names."""
    with reading(path, NRRD), path.open(encoding="utf-8", errors="replace") as file:
        text = file.read(1 << 20)
    found = re.search(r"^data ?file: *([^\0\n]+?) *$", text, re.MULTILINE)
    return [path, path.parent / found[1]] if found else [path]


def read_nrrd(path: Path, files: ExitStack) -> Volume:
    """Open the NRRD image at `path`, until `files` is closed."""
    import nrrd

    stream = open_raw(path, files)
    if not (start := stream.peek(SIGNATURE_BYTES)).startswith(b"NRRD"):
        refuse_by_content(path, start)
        raise MalformedError("it does not start with such a header")
    # Given bytes, pynrrd drops all that is not ASCII, and reads µm as m.
    with reading(path, NRRD):
        lines = (line if line.isascii() else as_utf8(path, line) for line in stream)
        header = nrrd.read_header(map(bytes.decode, lines))
    for required in ("sizes", "type", "encoding"):
        if required not in header:
            raise MalformedError(f"its header gives no {required}")
    if header["type"] == "block" or any("color" in kind for kind in header.get("kinds", ())):
        raise FileError(f"{path}: its voxels are colours or records; save it with plain numbers")
    sizes = header["sizes"].tolist()
    affine, spatial = _affine(path, header)
    layers = 1
    if len(sizes) == 4 and not spatial[0]:
        layers = sizes.pop(0)
    check_shape(path, sizes, layers)
    stream, dtype = _voxels(path, header, stream, files)
    return Volume(
        path,
        stream,
        shape=tuple(sizes),
        dtype=dtype,
        affine=affine,
        oriented=header.get("space", "").lower() in _TO_RAS,
        layers=layers,
        fields=header,
    )


def _affine(path: Path, header: dict[str, Any]) -> tuple[HostArray, HostArray]:
    """The affine, and which of the file's axes lie in space."""
    rank = len(header["sizes"])
    if "space directions" in header:
        rows = [[np.nan] * 3 if row is None else row for row in header["space directions"]]
    elif "spacings" in header and rank == 3:
        rows = list(np.diag(header["spacings"]))
    else:
        raise FileError(f"{path}: its header gives no voxel size; set its space directions")
    spatial = np.array([not np.isnan(row).all() for row in rows], bool)
    axes = [row for row, in_space in zip(rows, spatial) if in_space][:3]
    if [len(axis) for axis in axes] != [3, 3, 3]:
        raise FileError(f"{path}: it does not have three spatial axes; give a 3-D image")

    origin = header.get("space origin", np.zeros(3))
    units_by_axis = header.get("units") or [""] * rank
    units = (
        header.get("space units")
        or [unit for unit, in_space in zip(units_by_axis, spatial) if in_space][:3]
    )
    if len(rows) != rank or len(origin) != 3 or len(units) not in (1, 3):
        raise MalformedError("its sizes, directions, origin and units do not match in number")
    affine: HostArray = from_matvec(np.array(axes, float).T, origin)
    to_ras = _TO_RAS.get(header.get("space", "").lower(), (1, 1, 1))
    affine[:3] *= np.multiply(to_ras, [millimetres_in(unit, path) for unit in units])[:, None]
    return affine, spatial


def _voxels(
    path: Path, header: dict[str, Any], stream: Any, files: ExitStack
) -> tuple[Any, np.dtype[Any]]:
    """A stream of the voxels, and their type."""
    import nrrd

    encoding = header["encoding"].lower()
    data_file = header.get("data file", header.get("datafile"))
    if data_file:
        refuse_several_files(path, data_file)
    if encoding in ("hex", "zrl", "zstd"):
        raise FileError(f"{path}: its encoding, {encoding}, is not read; save it as gzip or raw")
    if encoding not in ("raw", *_CODECS) or any(header.get(skip) for skip in _SKIPS):
        with reading(path, NRRD):
            data = nrrd.read_data(header, stream, str(path), index_order="C")
        return io.BytesIO(data.tobytes()), data.dtype

    # Only by reading some data does pynrrd tell its type. No voxel has over eight bytes.
    one_voxel: dict[str, Any] = {key: header[key] for key in ("type", "endian") if key in header}
    one_voxel |= {"dimension": 1, "sizes": np.array([1]), "encoding": "raw"}
    with reading(path, NRRD):
        dtype = nrrd.read_data(one_voxel, io.BytesIO(bytes(8))).dtype
    if data_file:
        stream = open_raw(path.parent / data_file, files)
    if encoding in _CODECS:
        stream = files.enter_context(_CODECS[encoding].open(stream))
    return stream, dtype
