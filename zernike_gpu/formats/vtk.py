"""Legacy VTK surfaces: polydata and unstructured grids, ASCII or binary, versions 1 to 5.1."""

import re
from pathlib import Path

import numpy as np

from zernike_gpu.kernels.device import HostArray

from .files import MalformedError, TruncatedError
from .parsing import numbers_in, sizes_from, triangles_of
from .unread import VTK_GRID, VTK_IMAGE

_TYPES = {
    "char": "i1",
    "signed_char": "i1",
    "unsigned_char": "u1",
    "short": ">i2",
    "unsigned_short": ">u2",
    "int": ">i4",
    "unsigned_int": ">u4",
    "long": ">i8",
    "unsigned_long": ">u8",
    "vtkidtype": ">i4",
    "vtktypeint8": "i1",
    "vtktypeuint8": "u1",
    "vtktypeint16": ">i2",
    "vtktypeuint16": ">u2",
    "vtktypeint32": ">i4",
    "vtktypeuint32": ">u4",
    "vtktypeint64": ">i8",
    "vtktypeuint64": ">u8",
    "float": ">f4",
    "double": ">f8",
    "vtktypefloat32": ">f4",
    "vtktypefloat64": ">f8",
}
_FLAT_CELLS = range(10)  # From the empty cell to the quadrilateral.
_FIRST_FACE_CELL = 5  # The triangle.
_STRIP_CELLS = (6, 8)  # A pixel's corners are in the order of a strip's.

_PREAMBLE = re.compile(rb"# vtk datafile[^\n]*\n[^\n]*\n", re.IGNORECASE)  # The title may be empty.
_NEXT_LINE = re.compile(rb"\s*([^\n]*)\n?")
_METADATA = re.compile(rb"\s*metadata[ \t\r]*\n", re.IGNORECASE)
_OFFSETS = re.compile(rb"\s*offsets", re.IGNORECASE)


class _Reader:
    """A place in a file. It raises MalformedError or TruncatedError at whatever does not fit."""

    def __init__(self, data: bytes) -> None:
        preamble = _PREAMBLE.match(data)
        if not preamble:
            raise MalformedError("it does not start with '# vtk DataFile' and a title")
        self.data = data
        self.at = preamble.end()
        self.binary = self.words() == [b"binary"]

    def words(self, least: int = 0) -> list[bytes]:
        """The next line that is not blank, in lower case."""
        line = _NEXT_LINE.match(self.data, self.at)
        assert line
        self.at = line.end()
        words = line[1].lower().split()
        if len(words) < least:
            raise MalformedError("a section's heading is missing or incomplete")
        return words

    def count(self, word: bytes) -> int:
        if not word.isdigit() or len(word) > 20:
            raise MalformedError("a section's heading gives no count")
        return int(word)

    def take(self, size: int) -> bytes:
        if self.at + size > len(self.data):
            raise TruncatedError("a section is shorter than its heading claims")
        self.at += size
        return self.data[self.at - size : self.at]

    def line(self) -> bytes:
        """The next line, even if it is blank."""
        end = self.data.find(b"\n", self.at)
        return self.take((len(self.data) if end < 0 else end) + 1 - self.at).strip()

    def tokens(self, count: int) -> list[bytes]:
        """So many words, over any number of lines."""
        found = None
        if count <= len(self.data):
            found = re.compile(rb"(?:\s*+\S++){%d}+" % count).match(self.data, self.at)
        if not found:
            raise TruncatedError("a section is shorter than its heading claims")
        self.at = found.end()
        return found[0].split()

    def numbers(self, count: int, kind: bytes, wanted: type[float] | type[int]) -> HostArray:
        dtype = _dtype(kind)
        if not self.binary:
            return numbers_in(self.tokens(count), wanted)
        with np.errstate(invalid="ignore"):
            return np.frombuffer(self.take(count * dtype.itemsize), dtype).astype(wanted)

    def skip_metadata(self, components: int) -> None:
        """What may follow any array. It ends at a blank line, but a name in it may be blank too."""
        if found := _METADATA.match(self.data, self.at):
            self.at = found.end()
            while self.at < len(self.data) and (line := self.line()):
                if line.lower() == b"component_names":
                    for _ in range(components):
                        self.line()

    def skip_field(self, arrays: int) -> None:
        for _ in range(arrays):
            heading = self.words(least=1)
            if heading == [b"null_array"]:
                continue
            if len(heading) < 4:
                raise MalformedError("a field array's heading is incomplete")
            components, tuples, kind = self.count(heading[-3]), self.count(heading[-2]), heading[-1]
            self._skip_values(components * tuples, kind)
            self.skip_metadata(components)

    def _skip_values(self, count: int, kind: bytes) -> None:
        text = kind in (b"string", b"utf8_string")
        if kind == b"variant" or (text and not self.binary):
            for _ in range(count):
                self.line()
        elif text:
            for _ in range(count):
                # The top two bits say whether a string's length takes 8, 4, 2 or 1 bytes.
                (first,) = self.take(1)
                rest = self.take((8 >> (first >> 6)) - 1)
                self.take(int.from_bytes(bytes([first & 0b111111]) + rest, "big"))
        elif not self.binary:
            self.tokens(count)
        elif kind == b"bit":
            self.take((count + 7) // 8)
        else:
            self.take(count * _dtype(kind).itemsize)

    def cells(self, count: int, size: int) -> tuple[HostArray, HostArray]:
        """All cells' vertex numbers, end to end, and how many each has."""
        if _OFFSETS.match(self.data, self.at):
            offsets = self.numbers(count, self.words(least=2)[1], int)
            self.skip_metadata(components=1)
            numbers = self.numbers(size, self.words(least=2)[1], int)
            self.skip_metadata(components=1)
            return numbers, sizes_from(offsets, size)
        numbers = self.numbers(size, b"int", int)
        listed = numbers.tolist()
        heads, at = [], 0
        while at < size and listed[at] >= 0:
            heads.append(at)
            at += 1 + listed[at]
        if (at, len(heads)) != (size, count):
            raise MalformedError("its cells do not add up")
        return np.delete(numbers, heads), numbers[heads]


def _dtype(kind: bytes) -> np.dtype[np.generic]:
    name = kind.decode("latin-1")
    if name not in _TYPES:
        raise MalformedError(f"{name[:20]!r} is not a type of number")
    return np.dtype(_TYPES[name])


def parse_vtk(path: Path, data: bytes) -> tuple[HostArray, HostArray]:
    """The vertices and triangles in `data`, the bytes of the file at `path`.

    >>> text = "# vtk DataFile Version 3.0;;ASCII;DATASET POLYDATA;POINTS 3 int;0 0 0 1 0 0 0 1 0;"
    >>> text += "POLYGONS 1 4;3 0 1 2"
    >>> parse_vtk(Path("a.vtk"), text.replace(";", "\\n").encode())[1].tolist()
    [[0, 1, 2]]
    """
    reader = _Reader(data)
    dataset = reader.words(least=2)[1]
    if dataset == b"structured_points":
        raise VTK_IMAGE.error(path)
    if dataset in (b"structured_grid", b"rectilinear_grid"):
        raise VTK_GRID.error(path)
    if dataset not in (b"polydata", b"unstructured_grid"):
        raise MalformedError("it names no kind of dataset")

    vertices, faces = np.zeros((0, 3)), [np.zeros((0, 3), np.int64)]
    while (heading := reader.words()) and heading[0] not in (b"point_data", b"cell_data"):
        if len(heading) < 3:
            raise MalformedError("a section's heading is missing or incomplete")
        section = heading[0]
        if section == b"points":
            vertices = reader.numbers(3 * reader.count(heading[1]), heading[2], float)
            reader.skip_metadata(components=3)
        elif section == b"field":
            reader.skip_field(arrays=reader.count(heading[-1]))
        elif section in (b"vertices", b"lines", b"polygons", b"triangle_strips", b"cells"):
            numbers, sizes = reader.cells(reader.count(heading[1]), reader.count(heading[2]))
            if section == b"cells":
                faces.append(_grid_triangles(path, reader, numbers, sizes))
            elif section in (b"polygons", b"triangle_strips"):
                faces.append(triangles_of(numbers, sizes, strips=section == b"triangle_strips"))
        else:
            raise MalformedError(f"{section[:20].decode('latin-1')!r} is not a kind of section")
    return vertices.reshape(-1, 3), np.vstack(faces)


def _grid_triangles(path: Path, reader: _Reader, numbers: HostArray, sizes: HostArray) -> HostArray:
    """An unstructured grid gives its cells' types in the section after the cells."""
    heading = reader.words(least=2)
    if heading[0] != b"cell_types" or reader.count(heading[1]) != len(sizes):
        raise MalformedError("its cells are not followed by their types")
    types = reader.numbers(len(sizes), b"int", int)
    if not np.isin(types, _FLAT_CELLS).all():
        raise VTK_GRID.error(path)
    is_face = types >= _FIRST_FACE_CELL
    strips = np.isin(types[is_face], _STRIP_CELLS)
    return triangles_of(numbers[is_face.repeat(sizes)], sizes[is_face], strips)
