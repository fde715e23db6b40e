"""A PET that is off is put right or refused, and one that is not is left as it is."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from zernike_gpu import synthetic
from zernike_gpu.errors import FileError
from zernike_gpu.formats.sidecar import Sidecar, meanings

from ..support import studies
from . import heads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRACERS = {
    "fdg": heads.FDG,
    "pib": heads.PIB_NEGATIVE,
    "av45": heads.PIB_POSITIVE,
    "av1451": synthetic.TAU_POSITIVE,
}
MOVES = [
    heads.rigid((0, 0, 5)),
    heads.rigid((-1.7, 1.7, -1.8)),
    heads.rigid((3, -4, 0), (0, 2, 0)),
    heads.rigid(degrees=(4, 0, 3)),
]


@pytest.fixture
def t1(tmp_path):
    return studies.save(tmp_path / "t1.nii", heads.painted(heads.T1), heads.AFFINE)


def images(folder, name, moves):
    """Cells for each tracer, with headers that are off by these moves."""
    return {
        f"pet_{tracer}": heads.save_pet(
            folder / f"{name}_{tracer}.nii", heads.pet(levels, noise=0.05), move @ heads.PET_AFFINE
        )
        for (tracer, levels), move in zip(TRACERS.items(), moves)
    }


def ratios(table):
    return table.filter(like="_suvr").to_numpy(float)


@pytest.mark.parametrize("with_t1", [True, False])
def test_small_moves_are_undone_and_an_aligned_image_is_untouched(tmp_path, t1, with_t1):
    own = {"t1": t1} if with_t1 else {}
    moves = MOVES if with_t1 else MOVES[::-1]
    rows = [images(tmp_path, "still", [np.eye(4)] * 4), images(tmp_path, "moved", moves)]
    listing = heads.manifest(tmp_path, *(row | own for row in rows))
    table, trusting = heads.extract(listing), heads.extract(listing, register_pet=False)
    (still, mended), (aligned, off) = ratios(table), ratios(trusting)
    np.testing.assert_array_equal(still, aligned)
    np.testing.assert_allclose(mended, aligned, rtol=0.02, equal_nan=False)
    assert abs(off / aligned - 1).max() > 0.1

    brain = apply_affine(heads.AFFINE, np.argwhere(heads.labels())[::50])
    for tracer, move in zip(TRACERS, moves):
        planted = np.sqrt(((apply_affine(move, brain) - brain) ** 2).sum(1).mean())
        assert list(table[f"{tracer}_qc_moved_mm"]) == [0, pytest.approx(planted, abs=0.4)]
    assert trusting.fdg_qc_moved_mm.isna().all()


def test_a_far_origin_is_mended_by_the_t1_to_the_same_bits(tmp_path, t1):
    affine = heads.rigid((200, 0, -90), (12, -6, 8)) @ heads.PET_AFFINE
    cells = {"pet_fdg": heads.save_pet(tmp_path / "a.nii", affine=affine), "t1": t1}
    table = heads.extract(heads.manifest(tmp_path, cells, cells))
    expected = heads.suvr(heads.pet(), [1025, 2025])
    assert table.fdg_precuneus_suvr[0] == pytest.approx(expected, rel=0.01)
    np.testing.assert_array_equal(*ratios(table))


def test_a_few_lone_labels_are_registered_through_the_t1(tmp_path, t1):
    voxels = np.where(np.isin(heads.labels(), (17, 53, 8, 47)), heads.labels(), 0)
    cells = {
        "segmentation": heads.save_labels(tmp_path / "few_aseg.nii", voxels),
        "pet_fdg": heads.save_pet(tmp_path / "a.nii", affine=MOVES[0] @ heads.PET_AFFINE),
        "t1": t1,
    }
    row = heads.measured(tmp_path, cells, pet_region="hippocampus")
    assert row.fdg_hippocampus_suvr == pytest.approx(heads.suvr(heads.pet(), [17, 53]), rel=0.02)


@pytest.mark.parametrize("fault", ["truncated", 2.5, 15])
def test_a_bad_t1_does_not_mislead_or_fail_the_pet(tmp_path, t1, fault):
    if fault == "truncated":
        t1.write_bytes(t1.read_bytes()[:9000])
    else:
        studies.save(t1, heads.painted(heads.T1), heads.rigid((0, fault, 0)) @ heads.AFFINE)
    image = heads.save_pet(tmp_path / "a.nii", affine=MOVES[0] @ heads.PET_AFFINE)
    row = heads.measured(tmp_path, {"pet_fdg": image, "t1": t1})
    assert row.fdg_precuneus_suvr == pytest.approx(heads.suvr(heads.pet(), [1025, 2025]), rel=0.01)


def test_insisting_needs_a_sound_t1(tmp_path, t1):
    cells = {"pet_fdg": heads.save_pet(tmp_path / "a.nii", affine=MOVES[0] @ heads.PET_AFFINE)}
    with pytest.raises(FileError, match="needs one T1, and it has none"):
        heads.measured(tmp_path, cells, register_pet=True)
    row = heads.measured(tmp_path, cells | {"t1": t1}, register_pet=True)
    assert row.fdg_qc_moved_mm == pytest.approx(5, abs=0.3)
    t1.write_bytes(t1.read_bytes()[:9000])
    with pytest.raises(FileError, match=r"t1\.nii: it is truncated"):
        heads.measured(tmp_path, cells | {"t1": t1}, register_pet=True)


def test_labels_that_fit_loosely_refuse_what_they_cannot_correct(tmp_path):
    values = heads.pet(heads.PIB_NEGATIVE, fwhm=8, noise=0.9)
    cells = {"pet_pib": heads.save_pet(tmp_path / "a.nii", values)}
    assert heads.measured(tmp_path, cells).pib_qc_moved_mm == 0
    heads.save_pet(tmp_path / "a.nii", values, MOVES[0] @ heads.PET_AFFINE)
    with pytest.raises(FileError, match=r"about 5 mm off, but .* column t1"):
        heads.measured(tmp_path, cells)


def test_a_mirror_image_is_not_registered_into_place(tmp_path, t1):
    """The head's folds, unlike its outline, differ between its sides."""
    cells = {"pet_fdg": heads.save_pet(tmp_path / "a.nii", heads.pet()[::-1]), "t1": t1}
    with pytest.raises(FileError, match="left and right exchanged"):
        heads.measured(tmp_path, cells)


def test_a_tracer_fails_alone_and_leaves_other_families_their_cells(tmp_path, t1):
    cells = {
        "pet_fdg": heads.save_pet(tmp_path / "a.nii"),
        "pet_pib": heads.save_pet(tmp_path / "b.nii", 0 * heads.pet()),
        "pet_av45": heads.save_pet(tmp_path / "c.nii", np.ones((2, 2, 2), "f4")),
        "t1": t1,
    }
    table = heads.extract(heads.manifest(tmp_path, cells), features="volume,pet,texture")
    assert table.filter(regex="^(pib|av45)_").isna().all(axis=None)
    assert table.filter(regex="^fdg_|_volume_mm3|_texture_lbp").notna().all(axis=None)
    assert [failure["family"] for failure in table.attrs["failures"]] == ["pet", "pet"]


def test_the_flag_reaches_the_cache_and_old_models_still_fit(tmp_path):
    cells = {"pet_fdg": heads.save_pet(tmp_path / "a.nii", affine=MOVES[0] @ heads.PET_AFFINE)}
    listing, output = heads.manifest(tmp_path, cells), tmp_path / "out.csv"
    status, said = studies.run(
        "extract", listing, "--features", "pet", "--no-register-pet", "-o", output
    )
    assert status == 0, said
    assert np.isnan(studies.read(output).fdg_qc_moved_mm[0])
    table = heads.extract(listing, output)
    assert table.fdg_qc_moved_mm[0] > 4

    old = {"pet_reference": "cerebellum_cortex", "register_pet": False}
    old |= {"pet_window": {"fdg": [40, 60]}, "pet_region": ["precuneus"]}
    name = "fdg_precuneus_suvr"
    (group,) = (own for own in table.attrs["sidecar"]["columns"] if name in own["quantities"])
    assert group["settings"] == meanings([name], Sidecar(settings=old))[name].settings


def test_registration_to_a_real_t1(real, tmp_path):
    """The PET is synthetic: it is painted from the labels."""
    folder = real / "data/freesurfer/bert"
    labels = nib.load(folder / "mri/aparc+aseg.mgz")
    voxels = np.asarray(labels.dataobj)
    grey = (voxels >= 1000) | np.isin(voxels, [8, 47, 10, 49, 11, 50, 12, 51, 17, 53])
    values = ndimage.gaussian_filter(np.float32(3) * grey + (voxels > 0), 3)[::2, ::2, ::2]
    rows = [
        {
            "segmentation": folder,
            "pet_fdg": heads.save_pet(
                tmp_path / f"{number}.nii", values, move @ labels.affine * [2, 2, 2, 1]
            ),
        }
        for number, move in enumerate([np.eye(4), MOVES[1], heads.rigid((30, 9, 0), (9, 5, 0))])
    ]
    table = heads.extract(heads.manifest(tmp_path, *rows))
    assert list(table.fdg_qc_moved_mm > 0) == [False, True, True]
    np.testing.assert_allclose(ratios(table) / ratios(table)[0], 1, atol=0.02)
