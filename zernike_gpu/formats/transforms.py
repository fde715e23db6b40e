"""Linear transforms as FreeSurfer and FSL save them, as 4×4 matrices between RAS spaces."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec, voxel_sizes

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import checked_affine

from .files import MalformedError
from .parsing import numbers_in

_LTA_VOXELS, _LTA_RAS = "0", "1"
_LTA_FIELD = re.compile(r"^[ \t]*(\w+)[ \t]*=([^#\n]*)", re.MULTILINE)
_LTA_MATRIX = re.compile(r"^[ \t]*1[ \t]+4[ \t]+4\s((?:\s*\S+(?!\S)){16})", re.MULTILINE)


class Lta(NamedTuple):
    """A transform from a source image's RAS coordinates to a destination's."""

    matrix: HostArray
    source: HostArray | None  # the image's affine, if the file gives it
    destination: HostArray | None


def parse_lta(path: Path, text: str) -> Lta:
    """The one transform in `text`, the contents of FreeSurfer's file at `path`.

    >>> text = "type = 1\\nnxforms = 1\\n1 4 4\\n1 0 0 5\\n0 1 0 0\\n0 0 1 0\\n0 0 0 1\\n"
    >>> parse_lta(Path("a.lta"), text).matrix[0].tolist()
    [1.0, 0.0, 0.0, 5.0]
    """
    head, _, volumes = text.partition("src volume info")
    fields, found = _lta_fields(head), _LTA_MATRIX.search(head)
    if not found or not {"type", "nxforms"} <= fields.keys():
        raise MalformedError("it lacks a type, a count or a 4×4 matrix")
    if fields["nxforms"] != "1":
        raise FileError(f"{path}: it holds {fields['nxforms']} transforms; give a file with one")
    matrix = numbers_in(found[1].split(), float).reshape(4, 4)
    source_text, _, destination_text = volumes.partition("dst volume info")
    source, destination = _lta_affine(source_text), _lta_affine(destination_text)
    if fields["type"] == _LTA_VOXELS:
        if source is None or destination is None:
            raise FileError(
                f"{path}: it leads from voxels to voxels, without the geometry of both images; "
                "add that with `lta_convert --src PET --trg T1`"
            )
        matrix = destination @ matrix @ np.linalg.inv(checked_affine(source))
    elif fields["type"] != _LTA_RAS:
        raise FileError(
            f"{path}: its type, {fields['type']}, is not read; convert it with "
            "`lta_convert --inlta IN --outlta OUT`"
        )
    return Lta(checked_affine(matrix), source, destination)


def _lta_fields(text: str) -> dict[str, str]:
    return {key: value.strip() for key, value in _LTA_FIELD.findall(text)}


def _lta_affine(text: str) -> HostArray | None:
    fields = _lta_fields(text)
    if fields.get("valid", "0") == "0":
        return None
    keys = ("volume", "voxelsize", "xras", "yras", "zras", "cras")
    vectors = [numbers_in(fields.get(key, "").split(), float) for key in keys]
    if any(len(vector) != 3 for vector in vectors):
        raise MalformedError("an image's geometry in it is incomplete")
    shape, sizes, *directions, centre = vectors
    axes = np.column_stack(directions) * sizes
    affine: HostArray = from_matvec(axes, centre - axes @ shape / 2)
    return affine


def parse_matrix(text: str) -> HostArray:
    """The 4×4 matrix in `text`, as rows of numbers between spaces or commas.

    >>> parse_matrix("1 0 0 5\\n0 1 0 0\\n0 0 1 0\\n0 0 0 1")[0].tolist()
    [1.0, 0.0, 0.0, 5.0]
    """
    lines = [line.partition("#")[0].replace(",", " ").split() for line in text.splitlines()]
    rows = [numbers_in(words, float) for words in lines if words]
    if len({len(row) for row in rows}) > 1:
        raise MalformedError("its rows differ in length")
    return checked_affine(np.array(rows))


def to_fsl(shape: tuple[int, ...], affine: HostArray) -> HostArray:
    """The matrix from RAS to FLIRT's coordinates, in an image of this `shape` and `affine`.

    FLIRT's are voxels in mm, with the first axis reversed in an image that is stored as RAS is.

    >>> to_fsl((10, 10, 10), np.eye(4))[0].tolist()
    [-1.0, 0.0, 0.0, 9.0]
    """
    from_voxels = np.diag([*voxel_sizes(affine), 1.0])
    if np.linalg.det(affine) > 0:
        from_voxels[0] = from_voxels[0, 0] * np.array([-1, 0, 0, shape[0] - 1])
    matrix: HostArray = from_voxels @ np.linalg.inv(affine)
    return matrix
