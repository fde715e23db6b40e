"""ITK's linear transforms, as ANTs, Slicer, ITK-SNAP and SimpleITK save them.

SimpleITK turns their parameters into a matrix. Its own reader is used only for HDF5: given text
with too few numbers, it makes up the rest, or crashes.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import from_matvec

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mask import checked_affine

from .files import MalformedError, TruncatedError, read_text, reading
from .parsing import numbers_in
from .unread import Unread

_ITK = "an ITK transform"
_KIND = re.compile(rb"(?<![A-Za-z0-9])([A-Za-z0-9]+)_(?:float|double)_(\d)_\d")
_COMPOSITE = "CompositeTransform"
_MATRICES = ("AffineTransform", "MatrixOffsetTransformBase", "Rigid3DTransform")
_OF_ANY_DIMENSION = ("TranslationTransform", "ScaleTransform")
_OF_THREE_DIMENSIONS = (
    "Euler3DTransform",
    "VersorTransform",
    "VersorRigid3DTransform",
    "Similarity3DTransform",
    "ScaleVersor3DTransform",
    "ScaleSkewVersor3DTransform",
    "ComposeScaleSkewVersor3DTransform",
)
_NOT_LINEAR = re.compile("Spline|Field")
_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


class _Stored(NamedTuple):
    name: str
    parameters: list[float]
    fixed: list[float]  # the centre of rotation


def is_itk_transform(content: bytes) -> bool:
    """Whether a file's `content` is ITK's, as text, in MATLAB's format or in HDF5.

    >>> is_itk_transform(b"Transform: Euler3DTransform_double_3_3")
    True
    """
    return bool(_KIND.search(content))


def parse_itk(path: Path, content: bytes) -> HostArray:
    """The 4×4 matrix from the moving image's RAS coordinates to the fixed one's.

    Args:
        path: A file with one linear transform, or a composite of several.
        content: Its bytes.

    >>> from tempfile import TemporaryDirectory
    >>> text = b"Transform: TranslationTransform_double_3_3\\nParameters: 5 0 0\\nFixedParameters:"
    >>> with TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "a.tfm")).write_bytes(text)
    ...     parse_itk(path, text)[0].tolist()
    [1.0, 0.0, 0.0, 5.0]
    """
    import SimpleITK

    kinds = _KIND.findall(content)
    names = [name.decode() for name, _ in kinds]
    if any(dimension != b"3" for _, dimension in kinds):
        raise FileError(f"{path}: its transform is not 3-D; give one between 3-D images")
    if any(map(_NOT_LINEAR.search, names)):
        raise FileError(f"{path}: its transform is not linear; give a rigid or affine one")
    if len(names) > 1 and _COMPOSITE not in names:
        raise FileError(f"{path}: it holds {len(names)} transforms; give a file with one")

    if content.startswith(b"\x89HDF"):
        try:
            transform = SimpleITK.ReadTransform(str(path))
        except RuntimeError:
            raise MalformedError("ITK cannot read it as an .h5 file") from None
    else:
        parts = _from_matlab(path) if b"\0" in content else _from_text(read_text(path))
        if not parts:
            raise TruncatedError("it holds no parameters")
        transform = SimpleITK.CompositeTransform([_built(path, part) for part in parts])
    return _moving_to_fixed(transform)


def parse_itk_list(path: Path, text: str) -> list[HostArray]:
    """As `parse_itk`, for each of the transforms in `text`, which are not composed."""
    return [_moving_to_fixed(_built(path, part)) for part in _from_text(text)]


def _moving_to_fixed(transform: Any) -> HostArray:
    """ITK's transforms take the fixed image's points to the moving one's, in LPS."""
    origin, *ends = (np.array(transform.TransformPoint(p)) for p in np.eye(4, 3, -1).tolist())
    fixed_to_moving = checked_affine(from_matvec((np.array(ends) - origin).T, origin))
    matrix: HostArray = _LPS @ np.linalg.inv(fixed_to_moving) @ _LPS
    return matrix


def _from_text(text: str) -> list[_Stored]:
    parts = []
    for section in re.split(r"^[ \t]*Transform[ \t]*:\s*", text, flags=re.MULTILINE)[1:]:
        name = section.partition("_")[0]
        if name == _COMPOSITE:
            continue
        fields = dict(re.findall(r"^[ \t]*(\w+)[ \t]*:(.*)", section, re.MULTILINE))
        if not {"Parameters", "FixedParameters"} <= fields.keys():
            raise TruncatedError("a transform in it lacks its parameters")
        parameters = numbers_in(fields["Parameters"].split(), float).tolist()
        fixed = numbers_in(fields["FixedParameters"].split(), float).tolist()
        parts.append(_Stored(name, parameters, fixed))
    return parts


def _from_matlab(path: Path) -> list[_Stored]:
    from scipy.io import loadmat

    with reading(path, _ITK):
        variables = loadmat(str(path), appendmat=False)
    arrays = {
        name: values.ravel().tolist()
        for name, values in variables.items()
        if isinstance(values, np.ndarray) and values.dtype.kind == "f"
    }
    fixed = arrays.pop("fixed", [])
    return [_Stored(name.partition("_")[0], values, fixed) for name, values in arrays.items()]


def _built(path: Path, stored: _Stored) -> Any:
    import SimpleITK

    name, parameters, fixed = stored
    transform: Any
    if name in _MATRICES:
        transform = SimpleITK.AffineTransform(3)
    elif name in _OF_ANY_DIMENSION:
        transform = getattr(SimpleITK, name)(3)
    elif name in _OF_THREE_DIMENSIONS:
        transform = getattr(SimpleITK, name)()
    elif name == "IdentityTransform":
        transform = SimpleITK.Transform()
    else:
        remedy = "convert it with `ConvertTransformFile 3 IN OUT.mat --convertToAffineType`"
        raise Unread(f"an ITK transform of the kind {name[:50]!r}", remedy).error(path)

    if name == "Euler3DTransform" and len(fixed) == 3:
        fixed = [*fixed, 0.0]  # Older files do not give the order of the rotations.
    counts = transform.GetNumberOfParameters(), transform.GetNumberOfFixedParameters()
    if (len(parameters), len(fixed)) != counts:
        raise MalformedError(f"its {name} needs {counts[0]} parameters and {counts[1]} fixed ones")
    try:
        transform.SetFixedParameters(fixed)
        transform.SetParameters(parameters)
    except RuntimeError:
        raise MalformedError(f"its parameters are not those of a {name}") from None
    return transform
