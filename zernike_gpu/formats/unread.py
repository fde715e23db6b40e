"""Images and meshes that are valid, but are not read: what each is, and how to convert it."""

import re
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.errors import FileError

from .files import suffix_of


class Unread(NamedTuple):
    """A kind of file that is not read."""

    what: str
    remedy: str

    def cause(self) -> str:
        return f"it is {self.what}, which is not read; {self.remedy}"

    def error(self, path: Path) -> FileError:
        return FileError(f"{path}: {self.cause()}")


SIGNATURE_BYTES = 348
"""So many of a file's first bytes are enough for `refuse_by_content`."""

_BY_SLICER = "open it in 3D Slicer, and save it as NIfTI"
_BY_MESHLAB = "open it in MeshLab or Blender, and export it as PLY"
_BY_PARAVIEW = "open it in ParaView, apply Extract Surface, and save it as PLY"
_GIVE_SURFACE = "give the surface itself, or a label map"

CIFTI = Unread(
    "a CIFTI file",
    "save its subcortical labels with `wb_command -cifti-separate IN COLUMN -volume-all OUT.nii`",
)
GIFTI_VALUES = Unread("a GIfTI file of values or labels with no surface", "give the .surf.gii")
POINT_CLOUD = Unread(
    "a point cloud or a set of lines with no faces", "build a surface from it, as in MeshLab"
)
VTK_GRID = Unread("a VTK grid of solid cells", _BY_PARAVIEW)
VTK_IMAGE = Unread("a VTK image (structured points)", _BY_SLICER)
FREESURFER_VALUES = Unread("a FreeSurfer file of values on a surface", _GIVE_SURFACE)
_OBJECT_MAP = Unread("an Analyze object map", "save it from Analyze as an image of labels")
_OBJECT_MAP_VERSIONS = (880102, 880801, 890102, 900302, 910402, 910926, 20050829)
_LFS_POINTER = Unread("a Git LFS pointer to the real file", "fetch that with `git lfs pull`")
_ANNEX_POINTER = Unread("a git-annex pointer to the real file", "fetch that with `datalad get`")
_TEXT_SURFACE = Unread("a FreeSurfer surface as text", "convert it with `mris_convert IN OUT.gii`")
_DICOM = Unread(
    "a DICOM file",
    "convert a series with `dcm2niix FOLDER`, or a segmentation with dcmqi's `segimage2itkimage`",
)
_ECAT = Unread("an ECAT image", "convert it with `dcm2niix FILE`")
_INTERFILE = Unread("an Interfile image", "convert it with `medcon -c nifti -f FILE`")
_MRTRIX = Unread("an MRtrix image", "convert it with `mrconvert IN OUT.nii.gz`")
_TIFF = Unread("a TIFF image", "open it in 3D Slicer, set its voxel size, and save it as NIfTI")

_BY_SUFFIXES = {
    ".dcm .dicom .ima": _DICOM,
    ".head .brik .brik.gz .brik.bz2": Unread("an AFNI dataset", "convert it with `3dAFNItoNIFTI`"),
    ".mif .mif.gz .mih": _MRTRIX,
    ".par .rec": Unread("a Philips PAR/REC image", "convert it with `parrec2nii FILE.PAR`"),
    ".v .ecat": _ECAT,
    ".hv .h33": _INTERFILE,
    ".tif .tiff": _TIFF,
    ".gipl .gipl.gz": Unread("a GIPL image", _BY_SLICER),
    ".vmr .voi": Unread("a BrainVoyager volume", "export it from BrainVoyager as NIfTI"),
    ".vti": VTK_IMAGE,
    ".dscalar.nii .dlabel.nii .dtseries.nii .dconn.nii": CIFTI,
    ".pscalar.nii .plabel.nii .ptseries.nii .pconn.nii": CIFTI,
    ".shape.gii .func.gii .label.gii .time.gii": GIFTI_VALUES,
    ".label": Unread("a FreeSurfer label file", "make a label map of it with `mri_label2vol`"),
    ".annot": Unread("a FreeSurfer annotation", "make a label map of it with `mri_aparc2aseg`"),
    ".vtu .vts .vtr .vtm .pvtu .pvtp": Unread("a VTK XML grid or collection", _BY_PARAVIEW),
    ".byu": Unread("a BYU mesh", _BY_PARAVIEW),
    ".glb .gltf": Unread("a glTF scene", _BY_MESHLAB),
    ".3ds .3mf .dae .fbx .wrl .x3d": Unread("a 3-D graphics scene", _BY_MESHLAB),
    ".mz3": Unread("a Surfice mesh", "open it in Surfice, and save it as PLY"),
    ".dfs": Unread("a BrainSuite surface", "open it in Surfice, and save it as PLY"),
    ".nii.bz2 .nii.xz .nii.zst .nii.zip .nrrd.gz .mha.gz": Unread(
        "an image in an archive", "unpack it"
    ),
    ".vtk.gz .vtp.gz .ply.gz .stl.gz .obj.gz .off.gz": Unread("a mesh in an archive", "unpack it"),
}
_BY_SUFFIX = {
    suffix: unread for suffixes, unread in _BY_SUFFIXES.items() for suffix in suffixes.split()
}
_SUFFIXES = tuple(_BY_SUFFIX)

_BY_SIGNATURE = [  # The place of a format's first bytes, and what they are.
    (128, b"DICM", _DICOM),
    (0, b"MATRIX7", _ECAT),
    (0, b"!INTERFILE", _INTERFILE),
    (0, b"mrtrix image", _MRTRIX),
    (0, b"II*\0", _TIFF),
    (0, b"MM\0*", _TIFF),
    (0, b"#!ascii version", _TEXT_SURFACE),
    (0, b"version https://git-lfs", _LFS_POINTER),
    (0, b"/annex/objects/", _ANNEX_POINTER),
    *((0, version.to_bytes(4, "big"), _OBJECT_MAP) for version in _OBJECT_MAP_VERSIONS),
]
_SUFFIX_BY_SIGNATURE = [
    (344, b"n+1\0", ".nii"),
    (4, b"n+2\0", ".nii"),
    (0, b"NRRD000", ".nrrd"),
    (0, b"ObjectType = Image", ".mha"),
    (0, b"CDF\x01", ".mnc"),
    (0, b"# vtk DataFile", ".vtk"),
]
_VTK_XML = re.compile(rb'<VTKFile [^>]*?\btype="(\w+)"')


def unread_format(name: str) -> str | None:
    """Why a file of this `name` is not read, if it is a known kind of image or mesh; else None.

    >>> unread_format("seg.mif")
    'it is an MRtrix image, which is not read; convert it with `mrconvert IN OUT.nii.gz`'
    >>> unread_format("seg.nii.gz"), unread_format("notes.pdf")
    (None, None)
    """
    suffix = suffix_of(name, _SUFFIXES)
    return _BY_SUFFIX[suffix].cause() if suffix else None


def refuse_by_name(path: Path) -> None:
    """Raise FileError if `path` is named as a kind of file that is not read."""
    if cause := unread_format(path.name):
        raise FileError(f"{path}: {cause}")


def refuse_by_content(path: Path, start: bytes) -> None:
    """Raise FileError if the bytes at the `start` of `path` show another format than its name."""
    for place, signature, unread in _BY_SIGNATURE:
        if start.startswith(signature, place):
            raise unread.error(path)
    for place, signature, suffix in _SUFFIX_BY_SIGNATURE:
        if start.startswith(signature, place) and suffix != suffix_of(path.name):
            raise _misnamed(path, suffix)
    if found := _VTK_XML.search(start, 0, SIGNATURE_BYTES):
        if found[1] != b"PolyData":
            raise (VTK_IMAGE if found[1] == b"ImageData" else VTK_GRID).error(path)
        if suffix_of(path.name) != ".vtp":
            raise _misnamed(path, ".vtp")


def _misnamed(path: Path, suffix: str) -> FileError:
    return FileError(f"{path}: it holds a {suffix} file; end its name with {suffix}")


def refuse_several_files(path: Path, data_file: str) -> None:
    """Raise FileError if the `data_file` in the header at `path` is a list or a pattern."""
    if re.match(r"LIST(\s|$)|\S*%\d*d\S*\s+-?\d", data_file):
        raise Unread("an image with its slices in separate files", _BY_SLICER).error(path)
