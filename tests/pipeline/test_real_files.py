"""Real files, as they are."""

import nibabel as nib
import nrrd
import numpy as np
import pandas as pd
import pytest

import zernike_gpu as zg

from ..support.solids import assert_close
from ..support.studies import extract, read, run, shape_of


def test_every_expected_row_through_its_file(real):
    table = pd.read_csv(real / "expected/descriptors.csv", dtype={"labels": str}).fillna("")
    groups = table.groupby(["file", "labels"])
    assert len(groups) == 8
    for (file, labels), rows in groups:
        regions = f"roi={labels}" if labels else None
        found = zg.extract(real / "data" / file, regions=regions, order=rows.n.max())
        assert_close(shape_of(found, "roi"), rows.descriptor)


def test_the_decathlon_through_the_command(real, tmp_path):
    folder = real / "data/msd/labels"
    assert run("extract", folder, "--region", "hippocampus=1+2", "-o", tmp_path / "f.csv")[0] == 0
    table = read(tmp_path / "f.csv").set_index("subject")
    assert table.filter(like="_zernike_").dropna().shape == (260, 121)
    counts = [np.count_nonzero(nib.load(path).dataobj) for path in sorted(folder.iterdir())]
    assert table.hippocampus_volume_mm3.tolist() == counts
    assert table.hippocampus_qc_speck_share["hippocampus_156"] > 0
    status, messages = run("extract", folder, "-o", tmp_path / "g.csv")
    assert (status, messages.count("no default among them: 1, 2.")) == (2, 1)


def test_bert(real):
    row = extract(real / "data/freesurfer").iloc[0]
    assert (row.subject, row.icv_mm3) == ("bert", 1520021.264474)
    assert (row.left_hippocampus_volume_mm3, row.right_hippocampus_volume_mm3) == (4508, 4634)


def test_label_maps_of_every_kind(real):
    folder = real / "data/labelmaps"
    row = extract(folder / "hncma-atlas.nrrd", atlas=folder / "hncma-atlas-lut.ctbl").iloc[0]
    assert (row.left_hippocampus_volume_mm3, row.right_hippocampus_volume_mm3) == (4641, 4378)

    voxels = nib.load(path := folder / "OAS1_0001_brain_aseg.nii.gz").get_fdata()
    assert extract(path).right_hippocampus_volume_mm3[0] == (voxels == 53).sum()

    image = nib.load(path := folder / "IXI027-Guys-0710-T1_pred_binary.nii.gz")
    x = nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata()))[:, 0]
    row = extract(path, split_sides=True).iloc[0]
    assert (row.left_roi_volume_mm3, row.right_roi_volume_mm3) == ((x < 0).sum(), (x > 0).sum())

    image = nib.load(path := folder / "lh.hippoSfLabels-T1.v10.mgz")
    volume = (image.get_fdata() == 206).sum() * np.prod(image.header.get_zooms())
    assert extract(path, regions="CA1").ca1_volume_mm3[0] == pytest.approx(volume, rel=1e-6)
    assert extract(path).hippocampus_volume_mm3[0] == pytest.approx(4243, abs=0.5)

    layers, header = nrrd.read(str(path := folder / "SegmentationOverlapping.seg.nrrd"))
    row = extract(path, regions="all").iloc[0]
    voxel = abs(np.linalg.det(header["space directions"][1:]))
    assert row.overlapping_sphere_volume_mm3 == pytest.approx((layers[1] == 1).sum() * voxel)
    assert row.left_lung_volume_mm3 == pytest.approx((layers[0] == 6).sum() * voxel)


def test_meshes_of_every_kind(real):
    with pytest.warns(UserWarning, match="parahippocampal.ply: the mesh is open"):
        table = extract(real / "data/meshes").set_index("subject")
    assert len(table) == 8
    # This one is the outline of whole 1 mm voxels.
    assert table.roi_volume_mm3["blender_Left-Hippocampus"] == pytest.approx(5165)
    assert len(extract(real / "data/meshes", close_holes=True)) == 9
