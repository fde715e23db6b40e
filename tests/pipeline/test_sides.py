"""Hippocampal subfields, and scans that have a file for each side."""

import nibabel as nib
import numpy as np
import pytest
import trimesh

import zernike_gpu as zg

from ..support.solids import assert_close
from ..support.studies import LIA, brain, expected, extract, freesurfer_subject, run, save, shape_of
from .test_layouts import failures_of
from .test_tools import cells, write

FISSURE, NUCLEI = 215, [7001, 7003, 7005, 7006, 7007, 7008, 7009, 7010, 7015]
FS60 = [203, 204, 205, 206, 208, 209, 210, 211, 212, 214, 226]
FS7 = [203, 211, 212, 226, *range(233, 247)]


def count(voxels, labels):
    return np.isin(voxels, labels).sum()


def box(path, length):
    """A closed mesh that holds six times `length`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mesh = trimesh.creation.box([length, 2, 3])
    if path.suffix != ".vtk":
        return mesh.export(path)
    lines = ["# vtk DataFile Version 3.0", "box", "ASCII", "DATASET POLYDATA", "POINTS 8 float"]
    lines += [" ".join(map(str, point)) for point in mesh.vertices]
    lines += ["POLYGONS 12 48", *(f"3 {a} {b} {c}" for a, b, c in mesh.faces)]
    return path.write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("name", "whole", "ca1"),
    [
        ("lh.hippoSfLabels-T1.v10.mgz", FS60, [206]),
        ("lh.hippoAmygLabels-T1.v21.mgz", FS7, [237, 238]),
        ("rh.hippoAmygLabels-T1.long.v22.FSvoxelSpace.mgz", FS7, [237, 238]),
        ("lh.hippoAmygLabels-T1.v22.FS60.mgz", FS60, [206]),
        ("lh.hippoAmygLabels.CA.mgz", [203, 204, 205, 206, 208, 209, 211, 212, 226], [206]),
        ("lh.hippoAmygLabels-T1.v22.HBT.mgz", [226, 231, 232], []),
        ("renamed.nii.gz", FS7, [237, 238]),
    ],
)
def test_subfields_by_name_in_every_version(tmp_path, name, whole, ca1):
    voxels = brain(0, [*whole, FISSURE, *NUCLEI])
    path, atlas = save(tmp_path / name, voxels), "freesurfer" if "renamed" in name else None
    table = extract(path, atlas=atlas)
    assert table.hippocampus_volume_mm3[0] == count(voxels, whole)
    assert_close(shape_of(table, "hippocampus"), expected(np.isin(voxels, whole)))
    shapes = zg.load(path, ["hippocampus", "CA1", "amygdala"], atlas=atlas)
    sizes = {"hippocampus": whole, "ca1": ca1, "amygdala": NUCLEI}
    assert {name: mask.array.sum() for name, mask in shapes.items()} == {
        name: count(voxels, labels) for name, labels in sizes.items() if labels
    }


def test_freesurfers_own_table_of_names_serves_for_subfields(tmp_path):
    names = {17: "Left-Hippocampus", 53: "Right-Hippocampus", 201: "alveus", 206: "CA1"}
    names |= {215: "hippocampal_fissure", 226: "HP_tail", 237: "CA1-head", 238: "CA1-body"}
    write(lut := tmp_path / "LUT.txt", "".join(f"{n} {s} 1 2 3 0\n" for n, s in names.items()))
    voxels = brain(0, [215, 226, 237, 238])
    row = extract(save(tmp_path / "a.mgz", voxels), regions=["hippocampus", "CA1"], atlas=lut)
    assert row.hippocampus_volume_mm3[0] == count(voxels, [226, 237, 238])
    assert row.ca1_volume_mm3[0] == count(voxels, [237, 238])


def test_a_whole_is_not_made_of_names_that_are_in_doubt(tmp_path):
    write(names := tmp_path / "names.csv", "index,name\n1,CA1\n2,CA2\n3,Dentate nucleus\n")
    with pytest.raises(zg.SettingsError, match="no label is named 'hippocampus'"):
        extract(save(tmp_path / "a.nii", brain(0, [1, 2, 3])), regions="hippocampus", atlas=names)


def test_asking_for_a_subfield_takes_both_of_freesurfers_files(tmp_path):
    left, right = brain(1, FS7), brain(2, FS7)
    for subject, sides in {"a": {"lh": left, "rh": right}, "b": {"rh": right}, "c": {}}.items():
        mri = freesurfer_subject(tmp_path / subject, icv=1e6) / "mri"
        for side, voxels in sides.items():
            save(mri / f"{side}.hippoAmygLabels-T1.v22.mgz", voxels)
            for variant in ("CA", "FS60", "HBT", "FSvoxelSpace", "HBT.FSvoxelSpace"):
                save(mri / f"{side}.hippoAmygLabels-T1.v22.{variant}.mgz", brain(3, [226, 232]))
    table, failures = failures_of(tmp_path, regions=["subiculum", "hippocampus"])
    a, b = count(left, [235, 236]), count(right, [235, 236])
    columns = [f"{side}subiculum_volume_mm3" for side in ("left_", "right_", "")]
    assert cells(table, *columns) == [(a, b, (a + b) / 2), ("", b, "")]
    assert table.subiculum_relative_volume[0] == 100 * (a + b) / 1e6
    assert table.left_hippocampus_volume_mm3[0] == count(left, FS7)
    assert table.stream[0] == "freesurfer-cross-sectional+hippoAmygLabels-T1.v22"
    assert table.attrs["sidecar"]["notes"] == [
        "there is a file for the right side only (1 of 2 scans)"
    ]
    assert "no hippocampal subfields" in failures["c"]

    folder = tmp_path / "a"
    assert list(zg.load(folder, "right_CA1")) == ["right_ca1"]
    heads = zg.load(folder, "hp_head", segmentation="?h.*.HBT.mgz")
    assert list(heads) == ["left_hp_head", "right_hp_head"]
    by_file = extract(sorted(folder.glob("mri/?h.*v22.mgz")))
    assert cells(by_file, "subject", "right_hippocampus_volume_mm3") == [("a", count(right, FS7))]
    for side in ("lh", "rh"):
        save(folder / f"mri/{side}.hippoAmygLabels-T1-T2.v22.mgz", left)
    with pytest.raises(zg.FileError, match="several segmentations"):
        zg.load(folder, "CA1")


def test_a_side_that_arrives_later_renames_the_cached_regions(tmp_path):
    for name in ("a/seg_L.nii", "b/seg_L.nii"):
        save(tmp_path / "in" / name, brain(0, [1]))
    assert "roi_volume_mm3" in extract(tmp_path / "in", tmp_path / "t.csv", segmentation="seg*")
    save(tmp_path / "in/b/seg_R.nii", brain(1, [1]))
    with pytest.warns(UserWarning, match="left side only"):
        table = extract(tmp_path / "in", tmp_path / "t.csv", segmentation="seg*")
    assert table.left_roi_volume_mm3.notna().all()


def hippunfold(root, atlas="multihist7", labels=range(1, 9)):
    """The sides' crops lie on different grids, and the coarser maps must not be taken."""
    maps = {"L": brain(0, labels), "R": brain(1, labels)}
    for side, voxels in maps.items():
        name = f"sub-1/anat/sub-1_hemi-{side}_space-{{}}_desc-subfields_atlas-{atlas}_dseg.nii.gz"
        affine = LIA.copy()
        affine[0, 3] += 100 * (side == "R")
        save(root / name.format("cropT1w"), voxels, affine)
        save(root / name.format("T1w"), brain(2, labels))
    return maps


@pytest.mark.parametrize(
    ("atlas", "labels", "ca1"),
    [
        ("multihist7", [1, 2, 3, 4, 5, 6, 7, 8], 2),
        ("magdeburg", [1, 2, 3, 4, 5, 8, 9, 10], 1),
        ("freesurfer", [203, 204, 205, 206, 208, 209, 226, 227, 228], 206),
    ],
)
def test_hippunfold_gives_one_row_with_its_names_and_without_cysts(tmp_path, atlas, labels, ca1):
    maps = hippunfold(tmp_path / "hippunfold", atlas, labels)
    (tmp_path / "work/sub-1").mkdir(parents=True)
    table = extract(tmp_path, regions=["hippocampus", "CA1"])
    assert cells(table, "subject", "stream") == [("sub-1", "hippunfold")]
    left, right = (np.isin(maps[side], labels[:-1]) for side in "LR")
    assert_close(shape_of(table, "hippocampus"), (expected(left) + expected(right)) / 2)
    assert table.left_hippocampus_volume_mm3[0] == left.sum()
    assert table.right_ca1_volume_mm3[0] == count(maps["R"], ca1)


def test_hippunfolds_own_table_of_names(tmp_path):
    maps = hippunfold(tmp_path, "ours", [1, 2, 3, 4])
    names = "index\tname\n1\tCA1\n2\tdentate gyrus\n3\tSRLM or 'dark band'\n4\tcysts\n"
    write(tmp_path / "desc-subfields_dseg.tsv", names)
    assert extract(tmp_path).left_hippocampus_volume_mm3[0] == count(maps["L"], [1, 2, 3])


def test_reconstruct_and_qc_on_a_pair(tmp_path):
    hippunfold(study := tmp_path / "in")
    output = tmp_path / "r.nii.gz"
    with pytest.raises(zg.SettingsError, match="--region left_hippocampus"):
        zg.reconstruct(study, output, order=4, device="cpu")
    zg.reconstruct(study, output, region="right_hippocampus", order=4, device="cpu")
    (right,) = study.glob("sub-1/anat/*hemi-R_space-crop*")
    assert np.array_equal(nib.load(output).affine, nib.load(right).affine)

    extract(study, tmp_path / "t.csv")
    status, messages = run("qc", tmp_path / "t.csv", "-o", tmp_path / "qc.html")
    assert status == 0, messages
    assert "data:image" in (tmp_path / "qc.html").read_text()


def test_texture_of_a_pair_is_that_of_one_file_with_both_sides(tmp_path):
    x, y, z = np.indices((72, 40, 40))
    sides = {
        side: ((x - middle) / 9) ** 2 + ((y - 20) / 13) ** 2 + ((z - 20) / 9) ** 2 < 1
        for side, middle in {"L": 18, "R": 54}.items()
    }
    both = (sides["L"] + 2 * sides["R"]).astype(np.uint8)
    t1 = np.random.default_rng(0).normal(100 - 40 * (both > 0), 5).astype(np.float32)
    anat = tmp_path / "bids/sub-1/anat"
    path = save(anat / "sub-1_desc-preproc_T1w.nii", t1, np.eye(4))
    for side, inside in sides.items():
        name = f"sub-1_hemi-{side}_space-cropT1w_desc-"
        save(anat / f"{name}subfields_dseg.nii", inside.astype(np.uint8), np.eye(4))
        write(anat / f"{name}preproc_T1w.nii", "not read")
    save(tmp_path / "both.nii", both, np.eye(4))
    write(tmp_path / "m.csv", f"subject,segmentation,t1\ns,both.nii,{path}\n")
    with pytest.warns(UserWarning, match="raw texture features are empty"):
        pair = extract(tmp_path / "bids", features="texture")
    with pytest.warns(UserWarning, match="raw texture features are empty"):
        one = extract(
            tmp_path / "m.csv",
            features="texture",
            regions=["left_hippocampus=1", "right_hippocampus=2"],
        )
    pair, one = (table.filter(like="_texture_").dropna(axis=1) for table in (pair, one))
    assert pair.shape == (1, 2 * 116)
    assert pair.equals(one)


def test_a_fault_in_one_side_names_that_file(tmp_path):
    save(tmp_path / "a_L.nii", brain(0, [1]))
    save(tmp_path / "a_R.nii", brain(0, [1, 2]))
    with pytest.raises(zg.SettingsError, match=r"a_R\.nii: it has 2 labels"):
        extract(tmp_path)
    assert list(zg.load(tmp_path, "left_roi")) == ["left_roi"]
    with pytest.raises(zg.SettingsError, match="every mask is empty"):
        extract(tmp_path, regions="x=9")


def test_ashs(tmp_path):
    names = {1: "CA1", 3: "DG", 7: "misc", 8: "SUB", 10: "ERC", 11: "BA35", 14: "sulcus"}
    snap = "".join(f'{label} 1 2 3 1 1 1 "{name}"\n' for label, name in names.items())
    write(atlas := tmp_path / "snaplabels.txt", snap)
    maps = {"left": brain(0, names), "right": brain(1, names)}
    for side, voxels in maps.items():
        save(tmp_path / f"ashs/s1/final/s1_{side}_lfseg_corr_usegray.nii.gz", voxels)
        save(tmp_path / f"ashs/s1/final/s1_{side}_lfseg_heur.nii.gz", brain(2, names))
        write(tmp_path / f"ashs/s1/tse_native_chunk_{side}.nii.gz", "not read")
    write(tmp_path / "m.csv", "subject,segmentation\ns1,ashs/s1\n")
    for root in ("ashs", "ashs/s1", "ashs/s1/final", "m.csv"):
        table = extract(tmp_path / root, atlas=atlas)
        assert cells(table, "subject", "stream", "right_hippocampus_volume_mm3") == [
            ("s1", "ashs", count(maps["right"], [1, 3, 8]))
        ]
    table = extract(tmp_path / "ashs", regions="ca1=1", segmentation="*heur*")
    assert cells(table, "stream", "ca1_volume_mm3") == [("ashs-heur", count(brain(2, names), 1))]


@pytest.mark.parametrize(
    ("name", "sides", "subject"),
    [
        ("{}.s1.ply", ["lh", "rh"], "s1"),
        ("s1_{}_hipp.ply", ["Left", "Right"], "s1_hipp"),
        ("sub-1_hemi-{}_hipp.stl", "LR", "sub-1_hipp"),
        ("{}.ply", ["left", "right"], "meshes"),
    ],
)
def test_meshes_of_two_sides_are_one_row(tmp_path, name, sides, subject):
    paths = [tmp_path / "meshes" / name.format(side) for side in sides]
    box(paths[0], 4)
    box(paths[1], 6)
    columns = ("subject", "left_roi_volume_mm3", "right_roi_volume_mm3", "roi_asymmetry_index")
    for inputs in (tmp_path / "meshes", paths[::-1]):
        assert cells(extract(inputs), *columns) == [(subject, 24, 36, 40)]


def test_files_that_have_no_partners_stay_rows_of_their_own(tmp_path):
    box(tmp_path / "a_left.ply", 4)
    box(tmp_path / "b_right.ply", 6)
    assert cells(extract(tmp_path), "subject", "roi_volume_mm3") == [
        ("a_left", 24),
        ("b_right", 36),
    ]


def test_a_manifest_pairs_any_files_or_keeps_them_apart(tmp_path):
    box(tmp_path / "a_L.ply", 4)
    box(tmp_path / "a_R.ply", 6)
    write(path := tmp_path / "m.csv", "subject,segmentation\nx,a_L.ply\ny,a_R.ply\n")
    assert cells(extract(path), "subject", "roi_volume_mm3") == [("x", 24), ("y", 36)]
    write(path, "subject,segmentation_left,segmentation_right\nx,a_R.ply,a_L.ply\n")
    assert cells(extract(path), "left_roi_volume_mm3", "source") == [(36, "a_R.ply;a_L.ply")]


def test_firsts_meshes(tmp_path):
    for length, structure in enumerate(["L_Hipp", "R_Hipp", "L_Amyg", "BrStem"], 1):
        box(tmp_path / f"s1-{structure}_first.vtk", length)
    table = extract(tmp_path)
    assert cells(table, "subject", "stream", "hippocampus_volume_mm3") == [("s1", "first-mesh", 9)]
    assert "left_amygdala_volume_mm3" not in table
    table = extract(tmp_path, regions="all")
    assert cells(table, "left_amygdala_volume_mm3", "brain_stem_volume_mm3") == [(18, 24)]
    with pytest.raises(zg.SettingsError, match="cannot be made of several"):
        extract(tmp_path, regions="x=17+18")
    with pytest.raises(zg.SettingsError, match="no file for caudate"):
        extract(tmp_path, regions="caudate")
    with pytest.raises(zg.SettingsError, match="no label is named 'amigdala'"):
        extract(tmp_path, regions=["hippocampus", "amigdala"])


@pytest.mark.parametrize("turns", [0.01, 0.5, 1.5])
def test_a_sheet_is_not_advised_to_close_its_holes(turns):
    """A rectangle of 40 by 30 mm, flat or rolled up as the hippocampus is."""
    along, across = np.mgrid[0:40:21j, 0:1:31j].reshape(2, -1)
    angle, radius = 2 * np.pi * turns * across, (1.2 - 0.4 * across) * 30 / (2 * np.pi * turns)
    radius = radius if turns > 1 else radius.mean()
    points = np.column_stack([along, radius * np.cos(angle), radius * np.sin(angle)])
    corner = np.arange(21 * 31).reshape(21, 31)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([np.add(corner, [0, 1, 32]), np.add(corner, [0, 32, 31])])
    with pytest.raises(zg.ShapeError, match="it is a sheet") as caught:
        zg.repair(zg.Mesh(points, faces))
    assert "close-holes" not in str(caught.value)
