import os

import pytest

import zernike_gpu as zg

from ..support.studies import brain, extract, freesurfer_subject, save


def volume(seed, label=17, labels=(17, 53, 18, 54)):
    return (brain(seed, labels) == label).sum()


def failures_of(*args, **options):
    with pytest.warns(UserWarning, match="could not be measured"):
        table = extract(*args, **options)
    return table, {row["subject"]: row["cause"] for row in table.attrs["failures"]}


def test_inputs_keep_their_order_and_folders_are_sorted(tmp_path):
    for seed, name in enumerate(["f/b.v2.nii.gz", "f/a.mgz", "f/007.nii", "z.nii", "f/sub/c.nii"]):
        save(tmp_path / name, brain(seed, [5]))
    for junk in ("._a.nii.gz", "notes.txt", "old.csv"):
        (tmp_path / "f" / junk).write_text("junk")
    table = extract([tmp_path / "z.nii", tmp_path / "f"])
    assert table.subject.tolist() == ["z", "007", "a", "b.v2"]
    assert table.roi_volume_mm3.tolist() == [volume(seed, 5, [5]) for seed in (3, 2, 1, 0)]


def test_a_subjects_folder(tmp_path):
    names = ["solo", "fsaverage", "fsaverage5", "t1", "t2", "base", "t1.long.base", "other_base"]
    for seed, name in enumerate(names):
        freesurfer_subject(tmp_path / name, seed, icv=1e6 + seed)
    (tmp_path / "other_base/base-tps").write_text("t9\n")
    freesurfer_subject(tmp_path / "fast", 8, name="aparc.DKTatlas+aseg.deep.mgz")
    freesurfer_subject(tmp_path / "crashed", name="aseg.auto_noCCseg.mgz")
    (tmp_path / "logs").mkdir()
    table, failures = failures_of(tmp_path)
    assert table.subject.tolist() == ["fast", "solo", "t1", "t2"]
    assert table.left_hippocampus_volume_mm3.tolist() == [volume(seed) for seed in (8, 0, 6, 4)]
    assert table.icv_mm3.fillna(0).tolist() == [0, 1e6, 1e6 + 6, 1e6 + 4]
    assert list(failures) == ["crashed"]


def test_one_subject_by_folder_or_by_file(tmp_path, monkeypatch):
    folder = freesurfer_subject(tmp_path / "bert", icv=1.5e6)
    monkeypatch.chdir(folder / "mri")
    for path in (folder, folder / "mri/aseg.mgz", "aseg.mgz", "..", "../mri/aseg.mgz"):
        table = extract(path)
        assert (table.subject.tolist(), table.icv_mm3.tolist()) == (["bert"], [1.5e6])


def test_the_segmentation_follows_the_regions(tmp_path):
    freesurfer_subject(tmp_path / "a", 0)
    freesurfer_subject(tmp_path / "a", 1, name="aparc+aseg.mgz", labels=(17, 1006))
    freesurfer_subject(tmp_path / "a", 2, name="lh.hippoAmygLabels-T1.v22.mgz", labels=[226])
    assert extract(tmp_path).left_hippocampus_volume_mm3[0] == volume(0)
    assert "ctx_lh_entorhinal_volume_mm3" in extract(tmp_path, regions="all")
    table = extract(tmp_path, regions="left_entorhinal")
    assert table.left_entorhinal_volume_mm3[0] == volume(1, 1006, (17, 1006))
    table = extract(tmp_path, regions="hp_tail", segmentation="lh.hippoAmyg*")
    assert table.hp_tail_volume_mm3[0] == volume(2, 226, [226])


def test_a_folder_per_subject(tmp_path):
    for seed, subject in enumerate("ab"):
        save(tmp_path / subject / "seg.nii.gz", brain(seed, [1]))
    (tmp_path / "c").mkdir()
    with pytest.raises(zg.SettingsError, match="add --segmentation"):
        extract(tmp_path)
    table, failures = failures_of(tmp_path, segmentation="seg.nii*")
    assert (table.subject.tolist(), failures) == (["a", "b"], {"c": "no file matches"})


def test_bids_derivatives_with_inherited_names(tmp_path):
    def add(subject, session, seed, labels=(4, 9), entities="desc-manual"):
        name = f"sub-{subject}_ses-{session}_{entities}_dseg.nii.gz"
        return save(tmp_path / f"sub-{subject}/ses-{session}/anat" / name, brain(seed, labels))

    (tmp_path / "dseg.tsv").write_text("index\tname\n4\tGM\n9\tWM\n")
    (tmp_path / "desc-manual_dseg.tsv").write_text(
        "index\tname\n4\tHippocampus L\n9\tHippocampus R\n"
    )
    add("01", "a", 0), add("01", "b", 1), add("01", "b", 5, entities="space-MNI_desc-manual")
    own = add("02", "a", 2, (9, 4))
    own.with_name(own.name.replace("nii.gz", "tsv")).write_text(
        "index\tname\n9\tLeft-Hippocampus\n4\tRight-Hippocampus\n"
    )
    add("03", "a", 3, entities="run-1"), add("03", "a", 4, entities="run-2")
    (tmp_path / "sub-04/anat").mkdir(parents=True)
    table, failures = failures_of(tmp_path)
    assert table.subject.tolist() == ["sub-01", "sub-01", "sub-02"]
    assert table.session.tolist() == ["ses-a", "ses-b", "ses-a"]
    assert table.left_hippocampus_volume_mm3.tolist() == [volume(n, 4, (4, 9)) for n in range(3)]
    assert "choose one with --segmentation" in failures["sub-03"]
    assert "has no *_dseg" in failures["sub-04"]
    table, _ = failures_of(tmp_path, regions="gm", segmentation="*run-2*")
    assert table.gm_volume_mm3.tolist() == [volume(4, 4, (4, 9))]


def test_fmriprep_gives_its_aseg_and_not_its_tissue_classes(tmp_path):
    for seed, entities in enumerate(["desc-aseg_", "", "desc-aparcaseg_", "space-MNI_"]):
        save(tmp_path / f"sub-1/anat/sub-1_{entities}dseg.nii.gz", brain(seed))
    save(tmp_path / "sub-1/func/sub-1_task-a_space-T1w_desc-aseg_dseg.nii.gz", brain(9))
    (tmp_path / "dseg.tsv").write_text("index\tname\n1\tGM\n2\tWM\n")
    table = extract(tmp_path)
    assert "session" not in table
    assert table.left_hippocampus_volume_mm3.tolist() == [volume(0)]


def test_a_manifest(tmp_path, monkeypatch):
    save(tmp_path / "study/seg/x_aseg.nii", brain(0))
    freesurfer_subject(tmp_path / "study/fs/y", 1, icv=1.2e6)
    (tmp_path / "study/list.csv").write_text(
        "Our scans\n\nSubject;Session;Segmentation;ICV mm3;Group\n"
        "007;1;seg\\x_aseg.nii;1400000,5;AD\n007;2;fs/y;;=AD\n8;1;fs/y;1300000;\n"
        "9;1;gone.nii;;AD\n10;1;;;AD\n"
    )
    monkeypatch.chdir(tmp_path)
    table, failures = failures_of("study/list.csv")
    assert table.subject.tolist() == ["007", "007", "8"]
    assert table.session.tolist() == ["1", "2", "1"]
    assert table.icv_mm3.tolist() == [1400000.5, 1.2e6, 1.3e6]
    assert table.Group.fillna("").tolist() == ["AD", "=AD", ""]
    assert table.left_hippocampus_volume_mm3.tolist() == [volume(0), volume(1), volume(1)]
    assert "No such file" in failures["9"]
    assert "line 8" in failures["10"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,file\na,a.nii\n", "no column 'segmentation'"),
        ("subject,segmentation\n", "no rows"),
        ("subject,segmentation\n,a.nii\n", "line 2: subject '' is empty"),
        ("subject,segmentation\na,a.nii\na,b.nii\n", "two inputs have the id 'a'"),
        ("subject,segmentation,icv_mm3\na,a.nii,1500\n", "multiply cm³ by 1000"),
        ("subject,segmentation,roi_volume_mm3\na,a.nii,3\n", "also a column of the table"),
    ],
)
def test_a_wrong_manifest_is_a_wrong_call(tmp_path, text, message):
    save(tmp_path / "a.nii", brain(0, [1]))
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(zg.SettingsError, match=message):
        extract(tmp_path / "list.csv")


def test_two_inputs_with_one_id_are_refused(tmp_path):
    paths = [save(tmp_path / name, brain(0, [1])) for name in ("x/a.nii", "y/a.mgz")]
    with pytest.raises(zg.SettingsError, match=r"id 'a'.*x/a\.nii and .*y/a\.mgz"):
        extract(paths)


def test_missing_and_empty_inputs_are_wrong_calls(tmp_path):
    for inputs, message in (([], "no input"), (tmp_path / "x", "No such"), (tmp_path, "no label")):
        with pytest.raises(zg.SettingsError, match=message):
            extract(inputs)


def test_a_name_that_is_not_text_still_gets_its_row(tmp_path):
    save(tmp_path / "in/a.nii", brain(0, [1])).rename(tmp_path / os.fsdecode(b"in/\xe9.nii"))
    assert extract(tmp_path / "in", tmp_path / "t.csv").subject.tolist() == ["\\xe9"]
