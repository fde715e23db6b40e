"""A reconstruction as the bytes of an image, a mesh or a picture."""

import nibabel as nib
import numpy as np
from zlib_ng import gzip_ng

from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.files import suffix_of
from zernike_gpu.formats.gifti import surface_bytes
from zernike_gpu.moments.reconstruction import LEVEL, Reconstruction
from zernike_gpu.shapes.grid import Grid

_IMAGES = (".nii.gz", ".nii")
_SIGNED_MESHES = (".ply", ".obj", ".gii")
_PLAIN_MESHES = (".stl", ".off")
_PICTURES = (".png", ".svg")
_RED, _BLUE = (178, 24, 43, 255), (33, 102, 172, 255)


def format_of(name: str, *, signed: bool) -> str:
    """The suffix of a file to write. Some meshes cannot tell a component's two signs apart."""
    meshes = _SIGNED_MESHES if signed else _SIGNED_MESHES + _PLAIN_MESHES
    known = _IMAGES + meshes + _PICTURES
    if suffix := suffix_of(name, known):
        return suffix
    what = "a component" if signed else "a rebuilt shape"
    raise SettingsError(
        f"{name}: {what} cannot be written in this format; end the name with one of "
        + " ".join(known)
    )


def encode(rebuilt: Reconstruction, suffix: str, grid: Grid) -> bytes:
    """The whole file. An image lies on `grid`."""
    if suffix in _IMAGES:
        data = _nifti(rebuilt, grid)
        return gzip_ng.compress(data, 2, mtime=0) if suffix.endswith(".gz") else data
    if suffix in _PICTURES:
        from .slices import draw_slices

        return draw_slices(rebuilt, suffix[1:])
    return _mesh(rebuilt, suffix)


def _nifti(rebuilt: Reconstruction, grid: Grid) -> bytes:
    field = rebuilt.field
    voxels = field.astype(np.float32) if rebuilt.component else (field > LEVEL).astype(np.uint8)
    image = nib.Nifti1Image(grid.take(voxels, rebuilt.affine), grid.affine)
    image.set_sform(grid.affine, "scanner")
    image.set_qform(grid.affine, "scanner")
    image.header.set_xyzt_units("mm")
    return image.to_bytes()


def _mesh(rebuilt: Reconstruction, suffix: str) -> bytes:
    mesh, signs = rebuilt.signed_mesh()
    if suffix == ".gii":
        return surface_bytes(mesh.vertices, mesh.faces, signs if rebuilt.component else None)
    import trimesh

    colours = np.where(signs[:, None] > 0, _RED, _BLUE) if rebuilt.component else None
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colours, process=False)
    data = surface.export(file_type=suffix[1:])
    assert isinstance(data, str | bytes)
    return data.encode() if isinstance(data, str) else data
