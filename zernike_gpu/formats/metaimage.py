"""MetaImage files, .mha and .mhd, as ITK and elastix write them.

SimpleITK's reader is not used: where compressed voxels are damaged, it returns wrong ones and
raises nothing.
"""

import io
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray

from .files import MalformedError, TruncatedError, reading
from .parsing import numbers_in
from .unread import Unread, refuse_by_content, refuse_several_files
from .voxels import Volume, check_shape, millimetres_in, open_raw, read_exactly

METAIMAGE = "a MetaImage"

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}
_MOST_HEADER_BYTES = 1 << 20
_ZLIB_OR_GZIP = 47  # As zlib's window bits.


def files_of_metaimage(path: Path) -> list[Path]:
    """The header at `path`, and then the data file that it names."""
    with reading(path, METAIMAGE), path.open("rb") as file:
        start = file.read(_MOST_HEADER_BYTES)
    name = _fields(start)[0].get("ElementDataFile", "LOCAL")
    return [path] if name.upper() == "LOCAL" or "\0" in name else [path, path.parent / name]


def read_metaimage(path: Path, files: ExitStack) -> Volume:
    """Open the MetaImage at `path`, until `files` is closed."""
    stream = open_raw(path, files)
    with reading(path, METAIMAGE):
        start = stream.read(_MOST_HEADER_BYTES)
    header, end = _fields(start)
    if not {"DimSize", "ElementDataFile"} <= header.keys():
        refuse_by_content(path, start)
        raise MalformedError("its header lacks DimSize or ElementDataFile")
    if header.get("ElementNumberOfChannels", "1") != "1":
        raise FileError(f"{path}: its voxels are colours or vectors; save it with plain numbers")
    if header.get("ElementType") not in _TYPES:
        raise MalformedError("its header gives no known ElementType")
    if not _is_true(header.get("BinaryData", "True")):
        raise Unread("a MetaImage with its voxels as text", "save it as binary").error(path)
    shape = tuple(numbers_in(header["DimSize"].split(), int).tolist())
    check_shape(path, shape)
    byte_order = ">" if _is_true(header.get("BinaryDataByteOrderMSB", "")) else "<"
    dtype = np.dtype(byte_order + _TYPES[header["ElementType"]])

    stream.seek(end)
    if (data_file := header["ElementDataFile"]).upper() != "LOCAL":
        refuse_several_files(path, data_file)
        stream = open_raw(path.parent / data_file, files)
    return Volume(
        path,
        _voxels(path, header, stream, size=prod(shape) * dtype.itemsize),
        shape=shape,
        dtype=dtype,
        affine=_affine(path, header, rank=len(shape)),
        oriented="TransformMatrix" in header,
    )


def _fields(start: bytes) -> tuple[dict[str, str], int]:
    """The header in the first bytes of a file, and where it ends."""
    header = {}
    lines = io.BytesIO(start)
    for line in lines:
        key, _, value = (part.strip() for part in line.decode("utf-8", "replace").partition("="))
        header[_SYNONYMS.get(key, key)] = value
        if key == "ElementDataFile":
            break
    return header, lines.tell()


def _is_true(value: str) -> bool:
    return value.startswith(("T", "t", "1"))


def _affine(path: Path, header: dict[str, str], rank: int) -> HostArray:
    def numbers(key: str, default: HostArray) -> HostArray:
        values = numbers_in(header[key].split(), float) if key in header else default
        if values.size != default.size:
            raise MalformedError(f"its {key} does not hold {default.size} numbers")
        return values.reshape(default.shape)

    if not {"ElementSpacing", "ElementSize"} & header.keys():
        raise FileError(f"{path}: its header gives no voxel size; set its ElementSpacing")
    spacing = numbers("ElementSpacing", default=numbers("ElementSize", np.ones(rank)))
    directions = numbers("TransformMatrix", np.eye(rank))  # A row for each axis, in LPS.
    affine = np.eye(4)
    affine[:3, :3] = directions[:3, :3].T * spacing[:3]
    affine[:3, 3] = numbers("Offset", np.zeros(rank))[:3]
    affine[:2] *= -1
    affine[:3] *= millimetres_in(header.get("DistanceUnits", "").strip("?"), path)
    return affine


def _voxels(path: Path, header: dict[str, str], stream: Any, size: int) -> Any:
    """A stream of the voxels, which take `size` bytes once they are inflated."""
    skip = header.get("HeaderSize", "0")
    if skip == "-1":  # The voxels end the file.
        here = stream.tell()
        stream.seek(max(stream.seek(0, io.SEEK_END) - size, here))
    else:
        place = int(numbers_in([skip], int)[0])  # From the start of the file that holds them.
        read_exactly(path, stream, place - stream.tell() if place else 0)
    if not _is_true(header.get("CompressedData", "")):
        return stream
    inflater = zlib_ng.decompressobj(_ZLIB_OR_GZIP)
    with reading(path, METAIMAGE):
        voxels = inflater.decompress(stream.read(), size + 1)
    if not inflater.eof:
        raise TruncatedError("its compressed voxels do not end where its header claims")
    return io.BytesIO(voxels)
