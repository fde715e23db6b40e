import pickle

import numpy as np
import pytest
from nibabel.affines import from_matvec

from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.pet.family import Pet
from zernike_gpu.features.pet.images import Image
from zernike_gpu.features.pet.options import PetOptions

from ..support import studies
from . import heads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_six_regions_match_a_resampling_by_nibabel(tmp_path):
    values = heads.pet(noise=0.1)
    row = heads.measured(tmp_path, {"pet_fdg": heads.save_pet(tmp_path / "a.nii.gz", values)})
    for name, labels in {
        "left_hippocampus": [17],
        "right_hippocampus": [53],
        "hippocampus": [17, 53],
        "prefrontal": [1028, 1014, 2028, 2014],
        "right_cingulate": [2023],
        "parietal": [1029, 2029],
        "left_parahippocampal": [1016],
        "precuneus": [1025, 2025],
    }.items():
        assert row[f"fdg_{name}_suvr"] == pytest.approx(heads.suvr(values, labels), rel=1e-6)
    assert row.filter(like="_suvr").notna().sum() == 18


def test_sampling_is_exact_for_a_ramp(rng):
    slope = rng.normal(size=3)
    image = Image(np.moveaxis(np.indices((9, 8, 7)), 0, -1) @ slope, np.eye(4))
    points = rng.uniform(0, 6, (50, 3))
    np.testing.assert_allclose(image.at(points.T), points @ slope, atol=1e-12)
    assert np.isnan(image.at(np.array([[-0.6, 8.6], [1, 1], [1, 1]]))).all()


def test_sides_are_pooled_by_volume(tmp_path):
    voxels = heads.labels()
    voxels[:, :, ::2][voxels[:, :, ::2] == 17] = 2
    values = heads.pet() * np.linspace(0.7, 1.3, heads.PET_SHAPE[0], dtype="f4")[:, None, None]
    cells = {
        "segmentation": heads.save_labels(tmp_path / "b_aseg.nii", voxels),
        "pet_fdg": heads.save_pet(tmp_path / "a.nii", values),
    }
    row = heads.measured(tmp_path, cells)
    sides = [row.fdg_left_hippocampus_suvr, row.fdg_right_hippocampus_suvr]
    pooled = np.average(sides, weights=[(voxels == 17).sum(), (voxels == 53).sum()])
    assert row.fdg_hippocampus_suvr == pytest.approx(pooled)
    assert abs(pooled - np.mean(sides)) > 0.01


def test_the_order_of_axes_and_the_units_make_no_difference(tmp_path):
    reorder = from_matvec(np.array([[0, 0, -1], [1, 0, 0], [0, 1, 0]]), (57, 0, 0))
    values = 1000 * heads.pet()[::-1].transpose(1, 2, 0)
    other = heads.save_pet(tmp_path / "b.mgz", values, heads.PET_AFFINE @ reorder)
    row = heads.measured(tmp_path, {"pet_a": heads.save_pet(tmp_path / "a.nii"), "pet_b": other})
    first, second = (row.filter(regex=f"^{name}_").to_numpy(float) for name in "ab")
    np.testing.assert_allclose(first, second, rtol=1e-5)


def test_own_regions_and_reference(tmp_path):
    regions = ["back=1005+2005", "cuneus", "left_prefrontal", "both=cingulate+17"]
    row = heads.measured(tmp_path, pet_region=regions, pet_reference="cerebral_white_matter")
    wanted = {
        "back": [1005, 2005],
        "left_cuneus": [1005],
        "right_cuneus": [2005],
        "cuneus": [1005, 2005],
        "left_prefrontal": [1028, 1014],
        "both": [1023, 2023, 17],
    }
    assert row.filter(like="_suvr").to_dict() == {
        f"fdg_{name}_suvr": pytest.approx(heads.suvr(heads.pet(), labels, (2, 41)), rel=1e-6)
        for name, labels in wanted.items()
    }


def test_a_plain_aseg_gives_the_hippocampus_alone(tmp_path):
    voxels = heads.labels()
    voxels = np.where(voxels > 2000, 42, np.where(voxels > 1000, 3, voxels))
    heads.save_labels(tmp_path / "bert/mri/aseg.mgz", voxels)
    cells = {"segmentation": "bert", "pet_fdg": heads.save_pet(tmp_path / "a.nii")}
    with pytest.warns(UserWarning, match="empty for want of labels: left_prefrontal"):
        row = heads.measured(tmp_path, cells)
    assert row.fdg_hippocampus_suvr == pytest.approx(heads.suvr(heads.pet(), [17, 53]), rel=1e-6)
    assert row.filter(like="_suvr").notna().sum() == 3


def test_voxels_without_a_value_are_passed_over(tmp_path, rng):
    values = heads.pet()
    clean = heads.suvr(values, [1025, 2025])
    values[(values < 0.5) | (rng.random(values.shape) < 0.01)] = np.nan
    values[30, 30, 20] = np.inf
    row = heads.measured(tmp_path, {"pet_fdg": heads.save_pet(tmp_path / "a.nii", values)})
    assert row.fdg_precuneus_suvr == pytest.approx(clean, rel=0.005)


@pytest.mark.parametrize("filling", [None, 0, np.nan])
def test_a_region_outside_the_field_of_view_fails(tmp_path, filling):
    values, affine = heads.pet(), heads.PET_AFFINE
    if filling is None:
        values, affine = values[..., 12:], affine @ from_matvec(np.eye(3), (0, 0, 12))
    else:
        values[..., :12] = filling
    cells = {"pet_fdg": heads.save_pet(tmp_path / "a.nii", values, affine)}
    with pytest.raises(FileError, match="reference region is outside its field of view"):
        heads.measured(tmp_path, cells)
    row = heads.measured(tmp_path, cells, pet_region="hippocampus", pet_reference="1028+2028")
    expected = heads.suvr(heads.pet(), [17, 53], [1028, 2028])
    assert row.fdg_hippocampus_suvr == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pet_reference": "pons"}, "lacks the PET reference region, pons"),
        ({"pet_reference": "cerebelum"}, "--pet-reference: no label is named"),
        ({"pet_reference": "8,47"}, "--pet-reference '8,47' is not understood"),
        ({"pet_region": "precunes"}, "nearest names are .*precuneus"),
        ({"pet_window": "60-40"}, "the earlier first"),
        ({"pet_window": ["FDG=1-2", "fdg=3-4"]}, "second for its tracer"),
        ({"pet_window": "fgd=40-60"}, "the tracers are fdg"),
    ],
)
def test_wrong_calls(tmp_path, options, message):
    with pytest.raises(SettingsError, match=message):
        heads.measured(tmp_path, **options)


def test_the_family_pickles_and_asks_for_parcels_only_when_it_needs_them():
    family = Pet(PetOptions(pet_window=["av45=50-70"]))
    assert pickle.loads(pickle.dumps(family)).window("av45") == (50, 70)
    assert family.needs_parcels
    assert not Pet(PetOptions(pet_region=["hippocampus"])).needs_parcels


def test_the_template_with_its_atlas_and_under_another_brain(real, tmp_path):
    folder = real / "data/pet"
    image = {"pet_fdg": folder / "TEMPLATE_FDGPET_100.nii"}
    own, other = folder / "atlas_desikan_killiany.nii.gz", real / "data/freesurfer/bert"
    listing = heads.manifest(tmp_path, *(image | {"segmentation": path} for path in (own, other)))
    options = ["--features", "shape,volume,pet", "--atlas", "freesurfer", "--order", "4"]
    status, said = studies.run("extract", listing, *options, "-o", tmp_path / "out.csv")
    assert status == 1
    assert "out of register" in said
    row, misplaced = studies.read(tmp_path / "out.csv").itertuples()
    assert np.isnan(misplaced.fdg_left_hippocampus_suvr)
    assert misplaced.left_hippocampus_volume_mm3 == pytest.approx(4508)
    assert row.fdg_left_hippocampus_suvr == pytest.approx(0.773, abs=0.001)
    assert row.fdg_right_hippocampus_suvr == pytest.approx(0.762, abs=0.001)
