import numpy as np
import pytest

from zernike_gpu.core.regions import Atlas
from zernike_gpu.errors import FileError
from zernike_gpu.features.atlases import freesurfer_atlas
from zernike_gpu.features.pet.alignment import fit_of
from zernike_gpu.features.pet.anatomy import Anatomy
from zernike_gpu.features.pet.images import Image
from zernike_gpu.formats.labels import read_labels
from zernike_gpu.formats.volumes import open_volume

from . import heads

TRACERS = [heads.FDG, heads.PIB_NEGATIVE, heads.PIB_POSITIVE]
WAYS = np.vstack([np.eye(3), -np.eye(3)])


def anatomy_of(path, atlas=None):
    with open_volume(path) as volume:
        return Anatomy(read_labels(volume), atlas or freesurfer_atlas())


@pytest.fixture(scope="module")
def anatomy(tmp_path_factory):
    return anatomy_of(heads.save_labels(tmp_path_factory.mktemp("head") / "a.nii"))


@pytest.mark.parametrize("levels", TRACERS)
@pytest.mark.parametrize("view", ["whole", "stripped", "short"])
def test_scans_in_register_pass_and_shifted_ones_do_not(anatomy, levels, view):
    values = heads.pet(levels, fwhm=8, noise=0.3)
    if view == "stripped":
        values *= heads.pet((1, 1, 1, 1, 1, 0), fwhm=2) > 0.4
    elif view == "short":
        values[..., :14], values[..., 30:] = 0, np.nan
    image = Image(values, heads.PET_AFFINE)
    assert not fit_of(image, anatomy).fault
    assert not fit_of(image.moved(heads.rigid((1, 2, 1), (2, 0, 1))), anatomy).fault
    for way in WAYS:
        assert fit_of(image.moved(heads.rigid(20 * way)), anatomy).fault


def test_a_turn_alone_is_noticed(anatomy):
    assert fit_of(
        Image(heads.pet(move=heads.rigid(degrees=(15, 0, 0))), heads.PET_AFFINE), anatomy
    ).fault


def test_labels_need_no_names_to_be_scored(tmp_path):
    anatomy = anatomy_of(heads.save_labels(tmp_path / "a.nii"), Atlas({}))
    image = Image(heads.pet(), heads.PET_AFFINE)
    assert fit_of(image, anatomy).score > 0.9
    assert fit_of(image.moved(heads.rigid((0, 20, 0))), anatomy).fault


@pytest.mark.parametrize(
    ("values", "shift", "message"),
    [
        (None, 20, "out of register .*column t1.*pet_fdg_transform"),
        (None, 500, "most of the brain is outside its field of view"),
        (1, 0, "alignment score is 0.00"),
        (0, 0, "or it is empty"),
    ],
)
def test_refusals(tmp_path, values, shift, message):
    values = None if values is None else np.full(heads.PET_SHAPE, values, np.float32)
    image = heads.save_pet(tmp_path / "a.nii", values, heads.rigid(shift) @ heads.PET_AFFINE)
    with pytest.raises(FileError, match=message):
        heads.measured(tmp_path, {"pet_fdg": image})


def test_a_few_lone_labels_give_a_note_instead(tmp_path):
    voxels = np.zeros_like(heads.labels())
    voxels[30:33, 30:33, 60:63], voxels[52:55, 30:33, 30:33] = 17, 8
    cells = {
        "segmentation": heads.save_labels(tmp_path / "few_aseg.nii", voxels),
        "pet_fdg": heads.save_pet(tmp_path / "a.nii"),
    }
    with pytest.warns(UserWarning, match="too little of the brain|want of labels|no scan has"):
        table = heads.extract(heads.manifest(tmp_path, cells))
    assert any("too little of the brain" in note for note in table.attrs["sidecar"]["notes"])
