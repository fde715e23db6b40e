"""nibabel's images, and the shapes that `load` gives, are measured as `extract` measures files."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.gifti import GiftiDataArray

import zernike_gpu as zg

from ..support import solids
from ..support.studies import LIA, brain, expected, extract, save, shape_of

AFFINE = LIA @ np.diag([1, 2, 1.5, 1])


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image, nib.MGHImage])
def test_an_image_is_its_non_zero_voxels_under_its_affine(kind):
    inside = brain(0, [1]) == 1
    with_nan = np.where(inside, 1, np.nan).astype(np.float32)[..., None]
    images = [kind(brain(0, [7]), AFFINE), kind(with_nan, AFFINE)]
    assert (zg.descriptors(images, 4, "cpu") == expected(inside, AFFINE)).all()
    assert (zg.descriptors(images[0], 4, "cpu") == expected(inside, AFFINE)).all()


def test_an_images_lengths_are_taken_in_mm():
    image = nib.Nifti1Image(brain(0, [1]), np.diag([1000, 2000, 1000, 1]))
    image.header.set_xyzt_units("micron")
    in_mm = zg.Mask(brain(0, [1]), np.diag([1, 2, 1, 1]))
    solids.assert_close(*zg.descriptors([image, in_mm], 4, "cpu", scale=20))


def test_a_gifti_surface_is_a_mesh():
    box = solids.box((2, 4, 6))
    points = GiftiDataArray(np.float32(box.vertices), "pointset")
    triangles = GiftiDataArray(np.int32(box.faces), "triangle")
    image = nib.GiftiImage(darrays=[points, triangles])
    solids.assert_close(*zg.descriptors([image, box], 4, "cpu"))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (nib.Nifti1Image(np.full((3, 3, 3), 0.5), np.eye(4)), "threshold it"),
        (nib.Nifti1Image(np.ones((3, 3, 3, 2)), np.eye(4)), "must be 3-D"),
        (nib.GiftiImage(), "one set of points"),
        (
            nib.Cifti2Image(np.ones((1, 1)), [nib.cifti2.ScalarAxis(["a"])] * 2),
            "not a volume or a surface",
        ),
    ],
)
def test_an_image_that_is_no_solid_is_refused(image, message):
    with pytest.raises(zg.ShapeError, match=message):
        zg.descriptors(image, 4, "cpu")


def test_load_gives_the_shapes_that_extract_measures(tmp_path):
    path = save(tmp_path / "aseg.mgz", brain(), AFFINE)
    shapes, table = zg.load(path), extract(path)
    assert list(shapes) == ["left_hippocampus", "right_hippocampus"]
    for (name, shape), label in zip(shapes.items(), (17, 53)):
        assert (zg.descriptors(shape, 4, "cpu") == shape_of(table, name)).all()
        places = nib.affines.apply_affine(shape.affine, np.argwhere(shape.array))
        assert (places == nib.affines.apply_affine(AFFINE, np.argwhere(brain() == label))).all()
