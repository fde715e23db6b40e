"""An open image as a stream of voxels, whatever its format."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng import gzip_ng

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import MOST_VOXELS

from .files import MalformedError, TruncatedError, blamed, reading
from .unread import FREESURFER_VALUES

LONGEST_SIDE = 32_767
_MOST_PADDING = 1 << 28  # Bytes before or after the voxels.
_CHUNK = 1 << 18  # Bytes: this stays in a core's cache.
_FEWEST_VERTICES = 642  # In fsaverage3. FreeSurfer saves values on a surface as one row of voxels.
_IMAGE = "an image"
_UNIT_MM = {
    "m": 1e3,
    "cm": 10.0,
    "mm": 1.0,
    "": 1.0,
    "um": 1e-3,
    "\N{GREEK SMALL LETTER MU}m": 1e-3,
    "micron": 1e-3,
    "nm": 1e-6,
    "meter": 1e3,
    "centimeter": 10.0,
    "millimeter": 1.0,
    "micrometer": 1e-3,
    "nanometer": 1e-6,
}


@dataclass
class Volume:
    """An open image. Voxels are stored with x fastest, after any layers, and frames slowest."""

    path: Path
    stream: Any  # at the first voxel
    shape: tuple[int, ...]  # x, y, z and then any further axes
    dtype: np.dtype[Any]
    affine: HostArray  # to RAS, in mm
    oriented: bool  # whether the file says which side is left
    slope: float = 1.0
    intercept: float = 0.0
    layers: int = 1
    fields: dict[str, Any] = field(default_factory=dict)  # of an NRRD header
    step: float = 0.0  # between the values that the file can hold, if the stream is already scaled

    def frames(self) -> Iterator[HostArray]:
        """Each 3-D frame's scaled values, as float32 unless they are stored more precisely."""
        dtype = np.result_type(self.dtype, np.float32)
        for _, buffer in self.chunks(prod(self.shape[1:3])):
            stored = np.frombuffer(buffer, self.dtype).reshape(self.shape[:3], order="F")
            with np.errstate(over="ignore", invalid="ignore"):
                frame = stored.astype(dtype)
                if (self.slope, self.intercept) != (1, 0):
                    frame *= self.slope
                    frame += self.intercept
            yield frame

    def chunks(self, step: int = 0) -> Iterator[tuple[int, bytearray]]:
        """`step` whole rows at a time in a reused buffer, each with the number of its first row.

        By default, a chunk has as many rows as stay in a core's cache.
        """
        row = self.layers * self.shape[0] * self.dtype.itemsize
        rows, step = prod(self.shape[1:]), step or max(1, _CHUNK // row)
        buffer = bytearray()
        for first in range(0, rows, step):
            if len(buffer) != (size := min(step, rows - first) * row):
                buffer = bytearray(size)
            try:
                filled = self.stream.readinto(buffer)
            except Exception as error:
                raise blamed(self.path, _IMAGE, error) from None
            if filled != size:
                raise TruncatedError("it holds fewer voxels than its header claims")
            yield first, buffer
        # A checksum is verified only at the end of its stream.
        for _ in range(_MOST_PADDING // _CHUNK):
            with reading(self.path, _IMAGE):
                if not self.stream.read(_CHUNK):
                    return
        raise MalformedError("far more data follows than its header claims")


def check_shape(path: Path, shape: Sequence[int], layers: int = 1) -> None:
    """Refuse the image at `path` if its `shape`, with its `layers`, is not 3-D or is too large."""
    if tuple(shape[1:3]) == (1, 1) and shape[0] >= _FEWEST_VERTICES:
        raise FREESURFER_VALUES.error(path)
    sides = (*shape, layers)
    if min(sides) < 1 or max(sides) > LONGEST_SIDE or prod(sides) > MOST_VOXELS:
        raise FileError(
            f"{path}: its header claims {' × '.join(map(str, shape))} voxels; the limits are "
            f"{MOST_VOXELS:,} in all and 1 to {LONGEST_SIDE:,} a side. If the file is not "
            "corrupt, crop or resample it"
        )
    if len(shape) < 3:
        raise FileError(f"{path}: it is {len(shape)}-D; give a 3-D image")


def millimetres_in(unit: str, path: Path) -> float:
    """The length of a `unit` that the header at `path` names. No unit at all is a millimetre.

    >>> [millimetres_in(unit, Path("a.nrrd")) for unit in ("µm", "centimetres", "")]
    [0.001, 10.0, 1.0]
    """
    # Case folding also turns the micro sign into the Greek letter.
    spelling = unit.casefold().replace("metre", "meter")
    if len(spelling) > len("ms"):
        spelling = spelling.removesuffix("s")
    if spelling not in _UNIT_MM:
        raise FileError(f"{path}: its unit of length, {unit!r}, is unknown; save it in mm")
    return _UNIT_MM[spelling]


def open_raw(path: Path, files: ExitStack) -> Any:
    """The bytes of a file that is not empty. It stays open until `files` is closed."""
    with reading(path, _IMAGE):
        file = files.enter_context(path.open("rb"))
        start = file.peek(1)
    if not start:
        raise FileError(f"{path}: the file is empty; copy or make it again")
    return file


def open_inflated(path: Path, files: ExitStack) -> Any:
    """Like `open_raw`, through gzip if need be. Tools misname gzip, so the name is not trusted."""
    file = open_raw(path, files)
    if file.peek(2).startswith(b"\x1f\x8b"):
        return files.enter_context(gzip_ng.open(file))
    return file


def read_exactly(path: Path, stream: Any, size: int) -> bytes:
    """The next `size` bytes before the voxels, from the `stream` of the file at `path`."""
    if not 0 <= size <= _MOST_PADDING:
        raise MalformedError("its header puts the voxels at an impossible offset")
    with reading(path, _IMAGE):
        data: bytes = stream.read(size)
    if len(data) < size:
        raise TruncatedError("it ends before its first voxel")
    return data
