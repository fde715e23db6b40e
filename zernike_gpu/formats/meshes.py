"""Mesh files, as stored."""

import io
import logging
import re
from itertools import islice
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.freesurfer.io import read_geometry
from zlib_ng import gzip_ng

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mesh import Mesh

from .files import (
    GIFTI_SUFFIXES,
    MESH_SUFFIXES,
    SURFACE_SUFFIXES,
    VOLUME_SUFFIXES,
    MalformedError,
    TruncatedError,
    naming,
    reading,
    suffix_of,
)
from .mni import is_mni_object, parse_mni_object
from .unread import (
    FREESURFER_VALUES,
    GIFTI_VALUES,
    POINT_CLOUD,
    SIGNATURE_BYTES,
    Unread,
    refuse_by_content,
    refuse_by_name,
)
from .vtk import parse_vtk
from .vtp import read_vtp

LARGEST_FILE = 1 << 30
"""Bytes, once inflated: about 20 million triangles as text."""
LARGEST_COORDINATE_MM = 1e9
SMALLEST_MESH_MM = 1e-9

_PIECE_BYTES = 1 << 18
_FACE_COUNT = {
    ".ply": re.compile(rb"element face (\d{1,20})"),
    ".off": re.compile(rb"OFF(?:\s|#[^\n]*\n)*+\d+ +(\d{1,20})"),
}
_PLY_STRIPS = Unread("a PLY file of triangle strips", "open it in MeshLab, and export it again")
_FREESURFER_TRIANGLES, _FREESURFER_QUADS = b"\xff\xff\xfe", (b"\xff\xff\xff", b"\xff\xff\xfd")


def read_mesh(path: Path) -> Mesh:
    """The mesh at `path`, in the format of its suffix; under any other name, FreeSurfer's.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "a.off")
    ...     _ = path.write_text("OFF\\n3 1 0\\n0 0 0\\n1 0 0\\n0 1 0\\n3 0 1 2\\n")
    ...     read_mesh(path)
    Mesh(3 vertices, 1 faces)
    """
    suffix = suffix_of(path.name, MESH_SUFFIXES)
    if not suffix:
        refuse_by_name(path)
    name = "GIfTI" if suffix in GIFTI_SUFFIXES else suffix[1:].upper() or "FreeSurfer"
    kind = f"a mesh in {name} format"
    opener = gzip_ng.open if suffix.endswith(".gz") else open
    with reading(path, kind), opener(path, "rb") as file:
        size = path.stat().st_size
        if suffix and size <= LARGEST_FILE:
            pieces = iter(lambda: file.read(_PIECE_BYTES), b"")
            data = b"".join(islice(pieces, LARGEST_FILE // _PIECE_BYTES + 1))
        else:
            data = file.read(SIGNATURE_BYTES)
    if not data:
        raise FileError(f"{path}: the file is empty; copy or make it again")
    if max(len(data), size) > LARGEST_FILE:
        raise FileError(f"{path}: it is over {LARGEST_FILE >> 30} GiB; decimate the mesh")
    refuse_by_content(path, data)

    with naming(path, kind), np.errstate(all="ignore"):  # A file may hold any numbers.
        if suffix in GIFTI_SUFFIXES:
            vertices, faces = _gifti(path, data, kind)
        elif suffix == ".vtk":
            vertices, faces = parse_vtk(path, data)
        elif suffix == ".vtp":
            vertices, faces = read_vtp(path)
        elif suffix == ".obj" and is_mni_object(data):
            vertices, faces = parse_mni_object(path, data)
        elif suffix:
            vertices, faces = _through_trimesh(path, data, kind)
        else:
            vertices, faces = _freesurfer(path, data, size, kind)
        mesh = Mesh(vertices, faces)
        _check(path, mesh)
    return mesh


def _check(path: Path, mesh: Mesh) -> None:
    if not len(mesh.vertices):
        raise MalformedError("no vertices were found in it")
    if not len(mesh.faces):
        raise POINT_CLOUD.error(path)
    low, high = float(mesh.vertices.min()), float(mesh.vertices.max())
    if max(-low, high) > LARGEST_COORDINATE_MM or high - low < SMALLEST_MESH_MM:
        raise FileError(
            f"{path}: its coordinates run from {low:.3g} to {high:.3g}, which cannot be mm; "
            "export it again, in mm"
        )


def _freesurfer(path: Path, start: bytes, size: int, kind: str) -> tuple[HostArray, HostArray]:
    if not start.startswith((_FREESURFER_TRIANGLES, *_FREESURFER_QUADS)):
        known = " ".join(VOLUME_SUFFIXES + MESH_SUFFIXES + SURFACE_SUFFIXES)
        raise FileError(f"{path}: its format is unknown; convert it to one of {known}")
    # A file such as lh.thickness starts as a surface of quadrilaterals does. It has three counts,
    # of which the first is of vertices, and then a float for each.
    if start.startswith(_FREESURFER_QUADS) and size == 15 + 4 * int.from_bytes(start[3:7], "big"):
        raise FREESURFER_VALUES.error(path)
    with reading(path, kind):
        geometry = read_geometry(path)
    return geometry[0], geometry[1]


def _gifti(path: Path, data: bytes, kind: str) -> tuple[HostArray, HostArray]:
    with reading(path, kind):
        image = nib.GiftiImage.from_bytes(data)
        points = image.get_arrays_from_intent("pointset")
        triangles = image.get_arrays_from_intent("triangle")
    if not points and image.darrays:
        raise GIFTI_VALUES.error(path)
    if points and not triangles:
        raise POINT_CLOUD.error(path)
    if len(points) != 1 or len(triangles) != 1:
        raise FileError(f"{path}: it holds {len(points)} surfaces; save one in each file")
    return points[0].data, triangles[0].data


def _through_trimesh(path: Path, data: bytes, kind: str) -> tuple[HostArray, HostArray]:
    import trimesh

    logging.getLogger("trimesh").setLevel(logging.CRITICAL)
    suffix = suffix_of(path.name, MESH_SUFFIXES)
    file_type = suffix[1:]
    if suffix == ".ply" and data.find(b"\nelement tristrips", 0, 1 << 16) >= 0:
        raise _PLY_STRIPS.error(path)
    with reading(path, kind):
        try:
            scene = trimesh.load_scene(
                io.BytesIO(data), file_type, process=False, skip_materials=True
            )
        except ValueError as error:
            # trimesh takes every face of a binary PLY to have as many corners as the first.
            if "PLY is unexpected length" not in str(error):
                raise
            raise FileError(
                f"{path}: it is truncated, or mixes triangles with other polygons, which is not "
                "read in binary PLY; export it with triangles only, or as ASCII"
            ) from None
        mesh: Any = scene.to_mesh()
        vertices = np.asarray(mesh.vertices)
        faces = np.asarray(mesh.faces, np.int64).reshape(-1, 3)
    claim = _FACE_COUNT[suffix].search(data, 0, 1 << 16) if suffix in _FACE_COUNT else None
    if claim and len(faces) < int(claim[1]):  # trimesh takes what it finds in a text file.
        raise TruncatedError("it holds fewer faces than its header claims")
    if not len(faces) and any(isinstance(p, trimesh.PointCloud) for p in scene.geometry.values()):
        raise POINT_CLOUD.error(path)
    return vertices, faces
