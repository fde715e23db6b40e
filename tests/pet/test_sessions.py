"""One anatomical scan may serve several PET sessions."""

import pytest

from ..support import studies
from . import heads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KINDS = {"a": heads.FDG, "b": heads.PIB_POSITIVE, "c": heads.PIB_NEGATIVE}


def anat(root, subject, session=None):
    parts = [f"sub-{subject}", *([f"ses-{session}"] if session else [])]
    stem = root.joinpath(*parts, "anat", "_".join(parts))
    studies.save(f"{stem}_T1w.nii", heads.painted(heads.T1), heads.AFFINE)
    return heads.save_labels(f"{stem}_desc-aparcaseg_dseg.nii")


def pet(root, subject, session, tracer="fdg", run=""):
    name = f"sub-{subject}/ses-{session}/pet/sub-{subject}_ses-{session}_trc-{tracer}{run}_pet.nii"
    heads.save_pet(root / name, heads.pet(KINDS[session]))


def expected(sessions):
    values = [heads.suvr(heads.pet(KINDS[session]), [17, 53]) for session in sessions]
    return pytest.approx(values, rel=1e-5)


def test_each_session_gets_a_row_and_its_own_cache_entry(tmp_path):
    root = tmp_path / "raw"
    for subject, sessions in {"1": "ab", "2": "c"}.items():
        anat(root, subject)
        for session in sessions:
            pet(root, subject, session)
    for _ in range(2):
        table = heads.extract(root, tmp_path / "out.csv", features="volume,pet,texture")
        assert list(table.subject) == ["sub-1", "sub-1", "sub-2"]
        assert list(table.session) == list(table.visit) == ["ses-a", "ses-b", "ses-c"]
        assert table.person.nunique() == 2
        assert list(table.fdg_hippocampus_suvr) == expected("abc")
        assert table.left_hippocampus_texture_lbp_0.notna().all()


def test_different_tracers_on_different_days_share_a_row(tmp_path):
    anat(tmp_path, "1")
    pet(tmp_path, "1", "a")
    pet(tmp_path, "1", "b", "pib")
    (row,) = heads.extract(tmp_path).itertuples()
    assert [row.fdg_hippocampus_suvr, row.pib_hippocampus_suvr] == expected("ab")


def test_the_only_anat_serves_sessions_that_have_none(tmp_path):
    segmentation = anat(tmp_path, "1", "a")
    for session in "abc":
        pet(tmp_path, "1", session)
    anat(tmp_path, "1", "c")
    table = heads.extract(segmentation)
    assert list(table.session) == ["ses-a", "ses-b"]
    assert list(table.fdg_hippocampus_suvr) == expected("ab")
    assert "the PET of ses-c is left out" in table.attrs["sidecar"]["notes"][0]

    # With two segmentations, neither is known to be the one for ses-b.
    table = heads.extract(tmp_path)
    assert list(table.fdg_hippocampus_suvr) == expected("ac")
    (failure,) = table.attrs["failures"]
    assert "ses-b/pet: it is not known which session's segmentation" in failure["cause"]


def test_a_doubt_about_one_tracer_leaves_the_others(tmp_path):
    anat(tmp_path, "1", "a")
    pet(tmp_path, "1", "a")
    for run in ("_run-1", "_run-2"):
        pet(tmp_path, "1", "a", "pib", run)
    heads.save_pet(tmp_path / "sub-1/ses-a/pet/sub-1_ses-a_pet.nii")
    table = heads.extract(tmp_path)
    assert list(table.fdg_hippocampus_suvr) == expected("a")
    assert table.pib_hippocampus_suvr.isna().all()
    unknown, several = (failure["cause"] for failure in table.attrs["failures"])
    assert "tracer is not known" in unknown
    assert "several pib images" in several
