import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from zernike_gpu.core.regions import Atlas
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.atlases import freesurfer_atlas
from zernike_gpu.features.pet.alignment import Anatomy
from zernike_gpu.features.pet.images import Image
from zernike_gpu.features.pet.registration import aligned_total, registered
from zernike_gpu.formats.labels import read_labels
from zernike_gpu.formats.volumes import open_volume

from ..support import studies
from . import heads

TRACERS = [heads.FDG, heads.PIB_NEGATIVE, heads.PIB_POSITIVE]
WAYS = np.vstack([np.eye(3), -np.eye(3)])


def anatomy_of(path, atlas=None):
    with open_volume(path) as volume:
        return Anatomy(read_labels(volume), atlas or freesurfer_atlas())


@pytest.fixture(scope="module")
def anatomy(tmp_path_factory):
    return anatomy_of(heads.save_labels(tmp_path_factory.mktemp("head") / "a.nii"))


def planted(rng):
    """10 mm and 10°, in random directions."""
    return heads.rigid(*(10 * way / np.linalg.norm(way) for way in rng.normal(size=(2, 3))))


def errors(anatomy, found, truth):
    points = apply_affine(anatomy.affine, np.argwhere(anatomy.brain > 0.5))
    return np.linalg.norm(apply_affine(found @ np.linalg.inv(truth), points) - points, axis=1)


@pytest.mark.parametrize("levels", TRACERS)
@pytest.mark.parametrize("view", ["whole", "stripped", "short"])
def test_scans_in_register_pass_and_shifted_ones_do_not(anatomy, levels, view):
    values = heads.pet(levels, fwhm=8, noise=0.3)
    if view == "stripped":
        values *= heads.pet((1, 1, 1, 1, 1, 0), fwhm=2) > 0.4
    elif view == "short":
        values[..., :14], values[..., 30:] = 0, np.nan
    image = Image(values, heads.PET_AFFINE)
    assert not anatomy.fit(image).fault
    assert not anatomy.fit(image.moved(heads.rigid((1, 2, 1), (2, 0, 1)))).fault
    for way in WAYS:
        assert anatomy.fit(image.moved(heads.rigid(20 * way))).fault


def test_a_turn_alone_is_noticed(anatomy):
    assert anatomy.fit(
        Image(heads.pet(move=heads.rigid(degrees=(15, 0, 0))), heads.PET_AFFINE)
    ).fault


def test_labels_need_no_names_to_be_scored(tmp_path):
    anatomy = anatomy_of(heads.save_labels(tmp_path / "a.nii"), Atlas({}))
    image = Image(heads.pet(), heads.PET_AFFINE)
    assert anatomy.fit(image).score > 0.9
    assert anatomy.fit(image.moved(heads.rigid((0, 20, 0)))).fault


@pytest.mark.parametrize(
    ("values", "shift", "message"),
    [
        (None, 20, "out of register .*--register-pet.*pet_fdg_transform"),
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


@pytest.mark.parametrize("levels", TRACERS)
def test_registration_recovers_a_planted_move(anatomy, rng, levels):
    t1, move = Image(heads.painted(heads.T1), heads.AFFINE), planted(rng)
    found = registered(Image(heads.pet(levels, move, noise=0.1), heads.PET_AFFINE), t1, anatomy)
    assert errors(anatomy, found.affine, np.linalg.solve(move, heads.PET_AFFINE)).max() < 1


def test_frames_are_moved_onto_the_first(rng):
    frames = [heads.pet(), heads.pet(move=planted(rng))]
    brain, still = frames[0] > 1, 2 * frames[0]
    before = abs(sum(frames) - still)[brain].mean()
    after = abs(aligned_total(iter(frames), heads.PET_AFFINE) - still)[brain].mean()
    assert after < before / 10


def test_register_pet_mends_motion_and_a_far_origin(tmp_path, rng):
    frames = np.stack([heads.pet(), heads.pet(move=heads.rigid((3, -4, 2), (4, 0, 2)))], -1)
    times = {"FrameTimesStart": [2400, 3000], "FrameDuration": [600, 600], "InjectionStart": 0}
    affine = heads.rigid((200, 0, -90)) @ planted(rng) @ heads.PET_AFFINE
    cells = {"pet_fdg": heads.save_pet(tmp_path / "a.nii", frames, affine, **times)}
    with pytest.raises(FileError, match="needs one T1, and it has none"):
        heads.measured(tmp_path, cells, register_pet=True)
    cells["t1"] = studies.save(tmp_path / "t1.nii", heads.painted(heads.T1), heads.AFFINE)
    row = heads.measured(tmp_path, cells, register_pet=True)
    assert row.fdg_precuneus_suvr == pytest.approx(heads.suvr(heads.pet(), [1025, 2025]), rel=0.01)

    heads.save_pet(tmp_path / "a.nii", 0 * frames)
    with pytest.raises(FileError, match=r"a\.nii"):
        heads.measured(tmp_path, cells, register_pet=True)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("zernike_gpu.features.pet.family.find_spec", lambda name: None)
    with pytest.raises(SettingsError, match=r"pip install .*\[register\]"):
        heads.measured(tmp_path, register_pet=True)


def test_registration_to_a_real_t1(real, rng):
    folder = real / "data/freesurfer/bert/mri"
    labels, t1 = nib.load(folder / "aparc+aseg.mgz"), nib.load(folder / "norm.mgz")
    voxels = np.asarray(labels.dataobj)[::2, ::2, ::2]
    grey = (voxels >= 1000) | np.isin(voxels, [8, 47, 10, 49, 11, 50, 12, 51, 17, 53])
    values = ndimage.gaussian_filter(3.0 * grey + (voxels > 0), 1.5)
    truth, anatomy = labels.affine * [2, 2, 2, 1], anatomy_of(folder / "aparc+aseg.mgz")
    moved = Image(values, planted(rng) @ truth)
    assert anatomy.fit(moved).fault
    found = registered(moved, Image(t1.get_fdata(dtype="f4"), t1.affine), anatomy)
    # On average, since this PET is painted from labels, which follow the T1 only to a voxel.
    assert errors(anatomy, found.affine, truth).mean() < 1
