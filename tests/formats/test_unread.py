"""A valid file that is not read is named for what it is, and never called corrupt."""

import nibabel as nib
import nrrd
import numpy as np
import pytest
import scipy.io

from zernike_gpu.errors import FileError

from .test_blame import read
from .test_label_maps import nifti, rewritten

POINTS = b"0 0 0\n1 0 0\n0 1 0\n1 1 0\n"
PLY = b"ply\nformat %b 1.0\nelement vertex 4\n" + b"".join(
    b"property float %c\n" % axis for axis in b"xyz"
)
FACES = b"element %b\nproperty list uchar uchar vertex_indices\nend_header\n"
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
VTK = b"# vtk DataFile Version 3.0\n\nASCII\nDATASET "


def minc(axes, spacing="regular__"):
    def write(path):
        with scipy.io.netcdf_file(path, "w") as file:
            for axis in axes:
                file.createDimension(axis, 3)
                file.createVariable(axis, "i", ()).spacing = spacing
            file.createVariable("image", "f", axes)[:] = 1
            for end in ("image-min", "image-max"):
                file.createVariable(end, "d", axes[:1])[:] = 1

    return write


def in_colour(path):
    fields = {"kinds": ["RGB-color", *["domain"] * 3], "space": "RAS"}
    fields["space directions"] = np.vstack([[np.nan] * 3, np.eye(3)])
    nrrd.write(str(path), np.ones((3, 4, 4, 4), "u1"), fields)


UNREAD = {
    "a.mif": (b"mrtrix image\n", "an MRtrix image.*mrconvert"),
    "IM0001": (bytes(128) + b"DICM" + bytes(999), "a DICOM file.*dcm2niix"),
    "dicom.nii": (bytes(128) + b"DICM" + bytes(999), "a DICOM file"),
    "cifti.nii": (nifti(kind=nib.Nifti2Image, intent_code=3007), "a CIFTI file.*wb_command"),
    "overlay.mgh": (nifti(np.ones((10242, 1, 1), "f4"), kind=nib.MGHImage), "values on a surface"),
    "lh.thickness": (lambda path: nib.freesurfer.write_morph_data(path, np.ones(9)), "values on"),
    "bits.nii": (rewritten(lambda data: data[:70] + b"\1\0\1\0" + data[74:]), "plain numbers"),
    "colours.nrrd": (in_colour, "its voxels are colours"),
    "nifti.nrrd": (rewritten(bytes), r"end its name with \.nii"),
    "uneven.mnc": (minc(("zspace", "yspace", "xspace"), "irregular"), "regular 3-D grid.*mnc2nii"),
    "slice.mnc": (minc(("yspace", "xspace")), "regular 3-D grid"),
    "vectors.mnc": (minc(("zspace", "yspace", "xspace", "vector_dimension")), "one value per"),
    "pointer.nii.gz": (LFS, "git lfs pull"),
    "pointer.mgz": (b"/annex/objects/MD5E-s9--0.mgz\n", "datalad get"),
    "pointer.ply": (LFS, "git lfs pull"),
    "analyze.obj": ((20050829).to_bytes(4, "big") + bytes(400), "an Analyze object map"),
    "text.srf": (b"#!ascii version of lh.white\n4 1\n" + POINTS, "mris_convert"),
    "cloud.ply": (PLY % b"ascii" + b"end_header\n" + POINTS, "a point cloud"),
    "strips.ply": (PLY % b"ascii" + FACES % b"tristrips 1" + POINTS + b"4 0 1 2 3\n", "strips"),
    "mixed.ply": (
        PLY % b"binary_little_endian" + FACES % b"face 2" + bytes(48) + b"\3\0\1\2\4\0\1\2\3",
        "mixes triangles with other polygons",
    ),
    "image.vtk": (VTK + b"STRUCTURED_POINTS\n", "a VTK image.*Slicer"),
    "xml.vtk": (b'<?xml version="1.0"?>\n<VTKFile type="PolyData">', r"end its name with \.vtp"),
    "legacy.vtp": (VTK + b"POLYDATA\n", r"end its name with \.vtk"),
    "grid.vtp": (b'<VTKFile type="UnstructuredGrid">', "a VTK grid.*ParaView"),
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_file_that_is_not_read_is_named(tmp_path, name):
    content, message = UNREAD[name]
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    else:
        content(tmp_path / name)
    with pytest.raises(FileError) as raised:
        read(tmp_path / name)
    raised.match(f"{name}: .*{message}")
    assert "corrupt" not in str(raised.value)
