"""The polygon objects of the Montreal Neurological Institute, as CIVET and MAGeT write them."""

import re
from pathlib import Path

import numpy as np

from zernike_gpu.kernels.device import HostArray

from .files import MalformedError, TruncatedError
from .parsing import numbers_in, sizes_from, triangles_of
from .unread import POINT_CLOUD, Unread

_SURFACE_PROPERTIES = 5  # Ambient, diffuse and specular light, shine and opacity.
_START = re.compile(rb"\s*[PL]\s+[\d.]|p[^\0]{0,23}\0")
_PACKED = Unread(
    "a binary or compressed MNI object", "convert it with `ascii_binary IN.obj OUT.obj ascii`"
)


def is_mni_object(data: bytes) -> bool:
    """Whether the `data` of an .obj file are in MNI's format, and not in Wavefront's.

    >>> is_mni_object(b"P 0.3 0.3 0.4 10 1 8"), is_mni_object(b"v 0 0 0")
    (True, False)
    """
    return bool(_START.match(data))


def parse_mni_object(path: Path, data: bytes) -> tuple[HostArray, HostArray]:
    """The vertices and triangles in `data`, the bytes of the file at `path`.

    >>> data = b"P 0 0 0 0 1 3  0 0 0 1 0 0 0 1 0  0 0 1 0 0 1 0 0 1  1  0 1 1 1 1  3  0 1 2"
    >>> parse_mni_object(Path("a.obj"), data)[1].tolist()
    [[0, 1, 2]]
    """
    if data.startswith(b"p"):
        raise _PACKED.error(path)
    words = data.split()
    if words[0] == b"L":
        raise POINT_CLOUD.error(path)
    at = 1 + _SURFACE_PROPERTIES

    def take(count: int) -> list[bytes]:
        nonlocal at
        if not 0 <= count <= len(words) - at:
            raise TruncatedError("it holds fewer numbers than it claims")
        at += count
        return words[at - count : at]

    (points,) = numbers_in(take(1), int).tolist()
    if points < 0:
        raise _PACKED.error(path)
    vertices = numbers_in(take(3 * points), float).reshape(-1, 3)
    take(3 * points)  # The normals.
    polygons, colouring = numbers_in(take(2), int).tolist()
    colours = {0: 1, 1: polygons, 2: points}.get(colouring)
    if colours is None:
        raise MalformedError("its colours are not for the whole, each polygon or each point")
    take(4 * colours)
    offsets = np.concatenate([[0], numbers_in(take(polygons), int)])
    numbers = numbers_in(take(int(offsets[-1])), int)
    if at < len(words):
        raise Unread("a file of several MNI objects", "save the one surface alone").error(path)
    return vertices, triangles_of(numbers, sizes_from(offsets, len(numbers)), strips=False)
