"""Each format is written from its own definition, or by its own library."""

import os
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from nibabel.affines import from_matvec, voxel_sizes
from numpy.linalg import inv

from zernike_gpu.errors import FileError
from zernike_gpu.features.pet.images import Image
from zernike_gpu.features.pet.transforms import read_transform

from ..support.bugs import lines_that_hide_a_bug, mutations
from . import heads

TO_T1 = heads.rigid((12, -9, 15), (8, -14, 11))
AFFINE = inv(TO_T1) @ heads.PET_AFFINE
PET, T1 = (heads.PET_SHAPE, AFFINE), (heads.labels().shape, heads.AFFINE)
VOXELS = inv(heads.AFFINE) @ TO_T1 @ AFFINE
LPS = np.diag([-1, -1, 1, 1])
EULER = "Transform: Euler3DTransform_double_3_3\nParameters: {}\nFixedParameters: 0 0 0\n"


def lta(path, kind, matrix, source, target):
    def numbers(values):
        return " ".join(map(str, values))

    lines = [f"type      = {kind}", "nxforms   = 1", "mean      = 0 0 0", "sigma     = 1", "1 4 4"]
    lines += map(numbers, matrix)
    for name, (shape, affine) in {"src": source, "dst": target}.items():
        sizes = voxel_sizes(affine)
        lines += [
            f"{name} volume info",
            "valid = 1  # volume info valid",
            "filename = /My Study/type = 0 #2/a b.mgz",
        ]
        lines += [f"volume = {numbers(shape)}", f"voxelsize = {numbers(sizes)}"]
        lines += [f"{a}ras   = {numbers(v)}" for a, v in zip("xyz", (affine[:3, :3] / sizes).T)]
        lines += [f"cras   = {numbers(affine[:3] @ [*np.divide(shape, 2), 1])}"]
    path.write_text("\n".join([*lines, "subject bert", "fscale 0.15", ""]))


def itk(path):
    """ITK maps the fixed image's points to the moving one's, in LPS, about a centre."""
    pull, centre = LPS @ inv(TO_T1) @ LPS, np.array([5.0, -20, 7])
    shift = pull[:3] @ [*centre, 1] - centre
    transform = SimpleITK.AffineTransform(pull[:3, :3].ravel(), shift, centre)
    SimpleITK.WriteTransform(transform, path)


def itk_rigid(kind):
    def write(path):
        pull, centre = LPS @ inv(TO_T1) @ LPS, np.array([5.0, -20, 7])
        transform = getattr(SimpleITK, kind)()
        transform.SetCenter(centre)
        transform.SetMatrix(pull[:3, :3].ravel())
        transform.SetTranslation(pull[:3] @ [*centre, 1] - centre)
        SimpleITK.WriteTransform(transform, path)

    return write


def itk_composite(path):
    """The transform that is added last is applied first."""
    pull = LPS @ inv(TO_T1) @ LPS
    turn = SimpleITK.AffineTransform(pull[:3, :3].ravel(), (0, 0, 0))
    shift = SimpleITK.TranslationTransform(3, pull[:3, 3])
    SimpleITK.WriteTransform(SimpleITK.CompositeTransform([shift, turn]), path)


def itk_renamed(kind):
    def write(path):
        itk(plain := path.with_suffix(".tfm"))
        path.write_text(plain.read_text().replace("AffineTransform_double", kind))

    return write


def flirt(path):
    """FSL's coordinates are voxels in mm, with x reversed where the determinant is positive."""

    def scaled(shape, affine):
        flip = from_matvec(np.diag([-1, 1, 1]), (shape[0] - 1, 0, 0))
        sizes = np.diag([*voxel_sizes(affine), 1])
        return sizes @ flip if np.linalg.det(affine) > 0 else sizes

    np.savetxt(path, scaled(*T1) @ VOXELS @ inv(scaled(*PET)))


def by_nitransforms(kind):
    def write(path):
        nitransforms = pytest.importorskip("nitransforms")
        pet, t1 = (nib.Nifti1Image(np.zeros(shape, "u1"), affine) for shape, affine in (PET, T1))
        nitransforms.Affine(inv(TO_T1), t1).to_filename(path, kind, pet)

    return write


WRITERS = {
    "ras.lta": lambda path: lta(path, 1, TO_T1, PET, T1),
    "voxels.lta": lambda path: lta(path, 0, VOXELS, PET, T1),
    "backwards.lta": lambda path: lta(path, 1, inv(TO_T1), T1, PET),
    "nitransforms.lta": by_nitransforms("fs"),
    "nitransforms.txt": by_nitransforms("itk"),
    "nitransforms.mat": by_nitransforms("fsl"),
    "euler.tfm": itk_rigid("Euler3DTransform"),
    "euler.mat": itk_rigid("Euler3DTransform"),
    "versor.txt": itk_rigid("VersorRigid3DTransform"),
    "similarity.txt": itk_rigid("Similarity3DTransform"),
    "composite.tfm": itk_composite,
    "composite.h5": itk_composite,
    "snap.txt": itk_renamed("MatrixOffsetTransformBase_double"),
    "rigid.txt": itk_renamed("Rigid3DTransform_double"),
    "single.ITK": itk_renamed("AffineTransform_float"),
    "itk.tfm": itk,
    "itk.txt": itk,
    "0GenericAffine.mat": itk,
    "flirt.mat": flirt,
    "plain.txt": lambda path: np.savetxt(path, TO_T1),
    "plain.csv": lambda path: np.savetxt(path, TO_T1, delimiter=","),
}


def through(folder, name, write, affine=AFFINE):
    write(folder / name)
    image = heads.save_pet(folder / "a.nii", affine=affine)
    return heads.measured(folder, {"pet_fdg": image, "pet_fdg_transform": name})


def read(path):
    pet = Image(np.broadcast_to(0.0, heads.PET_SHAPE), AFFINE)
    return read_transform(path, pet, SimpleNamespace(shape=T1[0], affine=T1[1]))


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_matrix_and_hides_no_bug(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    np.testing.assert_allclose(read(path), TO_T1, atol=1e-4)  # Some writers round to float32.
    assert lines_that_hide_a_bug(lambda: read(path)) == []


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(".h5")])
def test_a_damaged_transform_is_read_or_refused(tmp_path, capfd, name):
    WRITERS[name](path := tmp_path / name)
    refusals = []
    for damaged in mutations(path.read_bytes(), int(os.environ.get("MUTATIONS", 40))):
        path.write_bytes(damaged)
        try:
            read(path)
        except FileError as error:
            refusals.append(str(error))
    assert refusals
    assert all(text.startswith(str(path)) for text in refusals)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", [".tfm", ".mat"])
@pytest.mark.parametrize(
    "kind",
    [
        "Translation",
        "Scale",
        "Euler3D",
        "Versor",
        "ScaleVersor3D",
        "ScaleSkewVersor3D",
        "ComposeScaleSkewVersor3D",
    ],
)
def test_each_kind_of_itk_transform_moves_points_as_itk_does(tmp_path, rng, kind, suffix):
    dimension = [3] if kind in ("Translation", "Scale") else []
    transform = getattr(SimpleITK, f"{kind}Transform")(*dimension)
    # An Euler transform's fourth fixed parameter chooses the other order of its rotations.
    transform.SetFixedParameters([5, -20, 7, 1][: transform.GetNumberOfFixedParameters()])
    start = np.array(transform.GetParameters())
    transform.SetParameters(start + rng.uniform(-0.1, 0.1, len(start)))
    SimpleITK.WriteTransform(transform, path := tmp_path / f"t{suffix}")
    in_t1 = [30.0, -12.0, 8.0]
    in_pet = transform.TransformPoint(in_t1)
    np.testing.assert_allclose(read(path) @ LPS @ [*in_pet, 1], LPS @ [*in_t1, 1], atol=1e-9)


def test_an_older_euler_transform_has_three_fixed_parameters(tmp_path):
    (path := tmp_path / "t.txt").write_text(EULER.format(f"0 0 {np.pi / 2} 0 0 4"))
    np.testing.assert_allclose(read(path) @ [1, 0, 0, 1], [0, -1, -4, 1], atol=1e-12)


@pytest.mark.parametrize("name", ["ras.lta", "euler.tfm", "flirt.mat", "plain.txt"])
def test_a_transform_leads_from_the_pet_to_the_t1(tmp_path, name):
    suvr = through(tmp_path, name, WRITERS[name]).fdg_left_hippocampus_suvr
    assert suvr == pytest.approx(heads.suvr(heads.pet(), [17]), rel=1e-5)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: np.savetxt(path, inv(TO_T1)), "if it is inverted"),
        (lambda path: np.savetxt(path, np.eye(4)), r"out of register .*check that .*t\.txt"),
        (lambda path: np.savetxt(path, VOXELS), "as a matrix between voxels"),
        (lambda path: np.savetxt(path, TO_T1.T), "transposed"),
        (lambda path: path.write_text(""), "must be 4×4"),
        (lambda path: path.write_text("no numbers"), "not an LTA, ITK or 4×4 transform"),
        (lambda path: None, "No such file"),
        (lambda path: SimpleITK.WriteTransform(SimpleITK.BSplineTransform(3), path), "not linear"),
        (lambda path: SimpleITK.WriteTransform(SimpleITK.Euler2DTransform(), path), "not 3-D"),
        (lambda path: path.write_text("Transform: Euler3DTransform_double_3_3\n"), "truncated"),
        (lambda path: path.write_text("Transform: AffineTransform_float_3_3\n" * 2), "holds 2"),
        (lambda path: path.write_text(EULER.format("0.1 0.2")), "needs 6 parameters"),
        (lambda path: path.write_text(EULER.format("0 0-1 0 1 2 3")), "where a number belongs"),
        (lambda path: path.write_text(EULER.replace("Eu", "CenteredEu").format(0)), "convert it"),
        (lambda path: path.write_text("MNI Transform File\n"), "an MNI transform.*lta_convert"),
    ],
)
def test_faulty_transforms(tmp_path, write, message):
    with pytest.raises(FileError, match=message):
        through(tmp_path, "t.txt", write)


def test_a_transform_that_was_applied_already(tmp_path):
    with pytest.raises(FileError, match="applied already"):
        through(tmp_path, "t.txt", WRITERS["plain.txt"], heads.PET_AFFINE)
