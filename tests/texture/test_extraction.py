import warnings
from itertools import permutations

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

import zernike_gpu as zg
from zernike_gpu.core.scan import Scan
from zernike_gpu.features.texture.family import TextureFiles, patch_slices

from ..support import studies
from ..support.studies import save

RAS = from_matvec(np.eye(3), [-30.25, -7.5, -20.125])
LEFT, RIGHT = "left_hippocampus", "right_hippocampus"
# By coronal slice: the left and right squares' sides. Their areas together peak at 3, 6 and 8.
SIDES = {2: (8, 2), 3: (6, 6), 4: (2, 8), 5: (4, 4), 6: (6, 8), 7: (4, 6), 8: (8, 6), 9: (12, 0)}
SHARED = (3, 6, 8)


def middle(region, y):
    """The first voxel past the middle of a square, along x and z. It drifts from slice to slice."""
    return (12 + y, 18) if region == LEFT else (44, 12 + y)


def head(seed=0):
    """A synthetic T1 and its labels, stored in RAS order."""
    t1 = np.random.default_rng(seed).integers(20, 200, (60, 12, 42)).astype(np.float32)
    labels = np.zeros(t1.shape, np.int16)
    for y, sides in SIDES.items():
        for region, label, side in zip((LEFT, RIGHT), (17, 53), sides):
            (x, z), half = middle(region, y), side // 2
            labels[x - half : x + half, y, z - half : z + half] = label
    labels[24:28, 2:9, 32:37], labels[31:35, 2:9, 32:36], labels[29, 3:6, 28:31] = 4, 43, 14
    return t1, labels


def cut(t1, x, y, z):
    return t1[x - 8 : x + 8, y, z - 8 : z + 8].T[::-1]


def expected(t1, region, slices=SHARED, csf=None):
    patches = [cut(t1, middle(region, y)[0], y, middle(region, y)[1]) for y in slices]
    return features_of(patches, t1[np.isin(head()[1], (4, 43, 14))] if csf is None else csf)


def features_of(patches, csf):
    values = zg.texture_features(patches, "cpu").mean(0)
    scaled = (np.array(patches, float) - csf.mean(dtype=float)) / csf.std(dtype=float)
    values[:3] = [f(scaled, axis=(1, 2)).mean() for f in (np.mean, np.std, np.ptp)]
    return values


def manifest(folder, *scans):
    """Each scan is a dict of cells, in which an array or (array, affine) becomes a file."""
    rows = []
    for number, scan in enumerate(scans):
        row = {"subject": f"s{number}", "segmentation": head()[1], "t1": head()[0]} | scan
        for column, cell in row.items():
            if isinstance(cell, np.ndarray | tuple):
                image = cell if isinstance(cell, tuple) else (cell, RAS)
                row[column] = save(folder / f"{number}_{column}_aseg.nii", *image).name
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "scans.csv", index=False)
    return folder / "scans.csv"


def extract(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return studies.extract(*args, **{"features": "texture", "jobs": 1} | options)


def texture(table, region, row=0):
    names = [f"{region}_texture_{name}" for name in zg.TEXTURE_FEATURES]
    return table[names].iloc[row].to_numpy(float)


def notes(table):
    return "\n".join(table.attrs["sidecar"]["notes"])


def causes(table):
    return {failure["subject"]: failure["cause"] for failure in table.attrs["failures"]}


def assert_close(actual, desired):
    np.testing.assert_allclose(actual, desired, 0, 1e-9, False)


def test_a_pair_shares_its_three_largest_slices(tmp_path):
    table = extract(manifest(tmp_path, {}, {"t1": head(1)[0]}), device="auto")
    assert table.filter(like="_texture_").shape == (2, 2 * 119)
    assert not notes(table)
    assert table.attrs["sidecar"]["settings"]["texture"] == {"patches": "automatic"}
    for row in range(2):
        for region in (LEFT, RIGHT):
            assert_close(texture(table, region, row), expected(head(row)[0], region))


def test_a_lone_region_has_its_own_slices(tmp_path):
    t1, labels = head()
    table = extract(manifest(tmp_path, {}), regions=LEFT)
    assert_close(texture(table, LEFT), expected(t1, LEFT, (2, 8, 9)))
    table = extract(manifest(tmp_path, {"segmentation": labels * (labels != 53)}))
    assert_close(texture(table, LEFT), expected(t1, LEFT, (2, 8, 9)))
    assert np.isnan(texture(table, RIGHT)).all()


def restored(voxels, affine, rng, axes):
    image = nib.Nifti1Image(voxels, affine).as_reoriented(np.c_[axes, rng.choice([-1, 1], 3)])
    return np.asarray(image.dataobj), image.affine


@pytest.mark.parametrize("pixel", [1, 0.7])
def test_stored_order_changes_no_bit(tmp_path, rng, pixel):
    (t1, labels), orders = head(), list(permutations(range(3)))
    tilt = from_matvec(Rotation.from_rotvec([0.2, -0.1, 0.15]).as_matrix())
    affine = tilt @ RAS @ np.diag([pixel, 1, pixel, 1])
    scans = [
        {"t1": restored(t1, affine, rng, a), "segmentation": restored(labels, affine, rng, b)}
        for a, b in zip(orders, rng.permutation(orders))
    ]
    table = extract(manifest(tmp_path, *scans))
    for region in (LEFT, RIGHT):
        assert np.ptp([texture(table, region, row) for row in range(6)], axis=0).max() == 0
        if pixel == 1:
            assert_close(texture(table, region), expected(t1, region))


def finer(voxels, factors):
    for axis, factor in enumerate(factors):
        voxels = voxels.repeat(factor, axis)
    size = 1 / np.array(factors)
    return voxels, RAS @ from_matvec(np.diag(size), size / 2 - 0.5)


def test_grids_may_differ(tmp_path):
    t1, labels = head()
    scans = [
        {"segmentation": finer(labels, (2, 3, 2))},
        {"segmentation": (labels[5:, 1:, 3:], RAS @ from_matvec(np.eye(3), [5, 1, 3]))},
        {"segmentation": (labels, RAS @ from_matvec(np.eye(3), [0.1, 0, -0.1]))},
        {"t1": finer(t1, (2, 1, 3))},
        {"t1": finer(t1, (1, 1, 2))},
    ]
    table = extract(manifest(tmp_path, *scans))
    for row in range(len(scans)):
        for region in (LEFT, RIGHT):
            assert_close(texture(table, region, row), expected(t1, region))


def slices_of(tmp_path, t1, labels, affine):
    files = TextureFiles(save(tmp_path / "t1.nii", t1, affine))
    regions = {LEFT: zg.Mask(labels == 17, affine), RIGHT: zg.Mask(labels == 53, affine)}
    return patch_slices(Scan("s0", tmp_path / "aseg.nii"), files, regions)


@pytest.mark.parametrize("sizes", [(0.95, 3, 1.05), (1.02, 0.5, 1.02)])
def test_pixels_within_five_percent_are_left_alone(tmp_path, sizes):
    (t1, labels), affine = head(), RAS @ np.diag([*sizes, 1])
    slices = slices_of(tmp_path, t1, labels, affine)
    assert len(slices) == 3
    for y, (image, own_affine, corners) in zip(SHARED, slices):
        np.testing.assert_array_equal(image, t1[:, y, ::-1].T)
        for region in (LEFT, RIGHT):
            ((row, column),), (x, z) = corners[region], middle(region, y)
            centre = apply_affine(own_affine, [0, row + 7.5, column + 7.5])
            np.testing.assert_allclose(centre, apply_affine(affine, [x - 0.5, y, z - 0.5]), 0, 1e-4)


@pytest.mark.parametrize("sizes", [(1.06, 1, 1), (1.25, 1, 1.5), (1, 1, 0.94)])
def test_other_pixels_are_resampled(tmp_path, sizes):
    t1, labels = head()
    t1 = ndimage.gaussian_filter(t1, 2) if min(sizes) < 1 else t1
    affine = RAS @ np.diag([*sizes, 1])
    image, own_affine, _ = slices_of(tmp_path, t1, labels, affine)[0]
    np.testing.assert_allclose(nib.affines.voxel_sizes(own_affine), 1, 1e-6)
    onto = np.linalg.solve(affine, own_affine)
    linear = ndimage.affine_transform(t1, onto, 0, (1, *image.shape), order=1, mode="nearest")
    np.testing.assert_allclose(image, linear[0], 0, 0.1 if min(sizes) < 1 else 2e-3)


def test_csf(tmp_path):
    t1, labels = head()
    mask = np.zeros(t1.shape, np.uint8)
    mask[3:9, 2:7, 30:40] = 255
    plain = labels * np.isin(labels, (17, 53))
    scans = [
        {"csf": mask},
        {"csf": finer(np.where(mask, 0.9, 0.2), (2, 2, 2)), "segmentation": plain},
        {"t1": 4 * t1 + 100},
        {"segmentation": plain},
        {"csf": 0 * mask},
        {"t1": t1 * (mask == 0), "csf": mask},
        {"csf": (mask, RAS @ from_matvec(np.eye(3), [500, 0, 0]))},
        {"csf": labels},
    ]
    table = extract(manifest(tmp_path, *scans))
    for row, csf in enumerate([t1[mask > 0], t1[mask > 0], None]):
        assert_close(texture(table, LEFT, row), expected(t1, LEFT, csf=csf))
    for row, reason in enumerate(["no named ventricles", "is empty", "constant", "no values"], 3):
        assert np.isnan(texture(table, LEFT, row)[:3]).all()
        assert_close(texture(table, LEFT, row)[3:], expected(t1, LEFT)[3:])
        assert reason in notes(table)
    assert "not a mask of CSF alone" in causes(table)["s7"]


def test_what_cannot_be_measured_is_empty_with_a_note(tmp_path):
    t1, labels = head()
    holed, thin = t1.copy(), labels.copy()
    holed[15, 3, 18] = np.nan
    thin[:, 4:][thin[:, 4:] == 53] = 0
    scans = {
        "no T1 was found (1 of 5": {"t1": ""},
        "NaN or infinity": {"t1": holed},
        "fewer than 3 coronal slices": {"segmentation": thin},
        "cross the T1's edge": {"t1": (t1[9:], RAS @ from_matvec(np.eye(3), [9, 0, 0]))},
        "part of it lies outside": {"t1": t1[:, :9]},
    }
    table = extract(manifest(tmp_path, *scans.values()))
    for row, note in enumerate(scans):
        assert note in notes(table)
        assert np.isnan(texture(table, LEFT, row)).all()
    for row in (1, 3):
        assert_close(texture(table, RIGHT, row), expected(t1, RIGHT))


def test_a_bad_t1_empties_its_texture_alone(tmp_path):
    t1, labels = head()
    whole = save(tmp_path / "whole.nii.gz", t1, RAS).read_bytes()
    (tmp_path / "cut.nii.gz").write_bytes(whole[: len(whole) // 2])
    save(tmp_path / "bare.nii", labels, None)
    scans = {
        "truncated": {"t1": "cut.nii.gz"},
        "No such file": {"t1": "absent.nii"},
        "holds 2 volumes": {"t1": np.stack([t1, t1], -1)},
        "which way the head lies": {"t1": "bare.nii"},
        "give it a qform": {"segmentation": "bare.nii"},
        "no region of the label map": {"t1": (t1, RAS @ from_matvec(np.eye(3), [0, 90, 0]))},
        "correct the voxel size": {"t1": (t1, np.diag([50, 50, 50, 1]))},
    }
    table = extract(
        manifest(tmp_path, *scans.values(), {}), atlas="freesurfer", features="volume,texture"
    )
    assert table[f"{LEFT}_volume_mm3"].notna().all()
    assert list(table.filter(like="_texture_").notna().any(axis=1)) == len(scans) * [False] + [True]
    for row, cause in enumerate(scans):
        assert cause in causes(table)[f"s{row}"]


def test_no_t1_at_all_is_a_wrong_call(tmp_path):
    with pytest.raises(zg.SettingsError, match="texture needs a T1"):
        extract(save(tmp_path / "a_aseg.nii", head()[1]))


def test_freesurfer_and_bids_folders(tmp_path):
    t1, labels = head()
    save(tmp_path / "fs/a/mri/aseg.mgz", labels, RAS)
    save(tmp_path / "fs/a/mri/norm.mgz", t1, RAS)
    for subject, runs in (("sub-1", [""]), ("sub-2", ["_run-1", "_run-2"])):
        anat = f"{subject}/anat/{subject}"
        save(tmp_path / f"raw/derivatives/seg/{anat}_desc-aseg_dseg.nii.gz", labels, RAS)
        for run in runs:
            save(tmp_path / f"raw/{anat}{run}_T1w.nii.gz", t1, RAS)
    output = tmp_path / "table.csv"
    inputs = tmp_path / "fs", tmp_path / "raw/derivatives/seg"
    _, said = studies.run("extract", *inputs, "--features", "texture", "-o", output)
    table = studies.read(output)
    assert list(table["subject"]) == ["a", "sub-1", "sub-2"]
    for row in range(2):
        assert_close(texture(table, RIGHT, row), expected(t1, RIGHT))
    failures = next(tmp_path.glob("table*fail*")).read_text()
    assert "2 T1s (sub-2_run-1_T1w.nii.gz, sub-2_run-2_T1w.nii.gz)" in failures, said


def centres(folder, header, *rows):
    """Rows end in (x, y, z) as `cut` takes them."""
    lines = [
        ",".join(map(str, [*row[:-1], *apply_affine(RAS, np.subtract(row[-1], [0.5, 0, 0.5]))]))
        for row in rows
    ]
    (folder / "centres.csv").write_text("\n".join([header, *lines]))
    return folder / "centres.csv"


def test_centres_by_hand_override_and_reach_the_cache(tmp_path):
    t1, labels = head()
    csf, three = t1[np.isin(labels, (4, 43, 14))], [(41, 2, 15), (46, 7, 20), (43, 4, 14)]
    scans, output = manifest(tmp_path, {}, {"subject": "sub-07"}), tmp_path / "table.csv"
    for x in (14, 16):
        rows = [("07", "L", (x, 5, 20)), *(("sub-07", "Right", point) for point in three)]
        path = centres(tmp_path, "Subject,Side,X (mm),Y (mm),Z (mm)", *rows)
        table = extract(scans, output, patch_centres=path)
        left = [cut(t1, x, y, 20) for y in (4, 5, 6)]
        assert_close(texture(table, LEFT, 1), features_of(left, csf))
        assert_close(texture(table, RIGHT, 1), features_of([cut(t1, *p) for p in three], csf))
        assert_close(texture(table, LEFT, 0), expected(t1, LEFT))
        assert notes(table).endswith("placed automatically (1 of 2 scans)")
    assert table.attrs["sidecar"]["settings"]["texture"] == {"patches": "by hand"}
    assert "centres.csv" not in str(table.attrs["sidecar"]["settings"])


def test_centres_by_session_and_region(tmp_path):
    t1, labels = head()
    scans = manifest(tmp_path, *({"subject": "a", "session": f"ses-{n}"} for n in (1, 2, 3)))
    rows = [
        ("a", "1", "hippocampus", "left", (15, 5, 18)),
        ("a", "ses-2", "Left-Hippocampus", "left", (45, 5, 18)),
        ("a", "3", LEFT, "", (3, 5, 18)),
    ]
    path = centres(tmp_path, "subject,session,region,side,x,y,z", *rows)
    table = extract(scans, patch_centres=path)
    for row, x in enumerate((15, 45)):
        patches = [cut(t1, x, y, 18) for y in (4, 5, 6)]
        csf = t1[np.isin(labels, (4, 43, 14))]
        assert_close(texture(table, LEFT, row), features_of(patches, csf))
        assert_close(texture(table, RIGHT, row), expected(t1, RIGHT))
    assert "coordinates are RAS, in mm (1 of 3 scans)" in notes(table)
    assert "do not fit within it" in causes(table)["a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,side,x,y\na,left,1,2", "no column 'z_mm'"),
        ("subject,side,x,y,z\na,left,1,,3", "line 2: y '' is not a coordinate"),
        ("subject,side,x,y,z\n,left,1,2,3", "line 2: subject '' is empty"),
        ("subject,side,x,y,z\nb,left,1,2,3", "none of its rows"),
        ("subject,side,x,y,z", "none of its rows"),
        ("subject,side,x,y,z\nc,left,1,2,3", "line 2: it fits several scans"),
        ("subject,side,x,y,z\na,up,1,2,3", "'up' fits none"),
        ("subject,x,y,z\na,1,2,3", "'' fits 2"),
        ("subject,side,x,y,z\na,left,1,2,3\na,left,1,3,3", "line 3: a has 2 centres"),
        (None, "No such file"),
    ],
)
def test_a_bad_table_of_centres(tmp_path, text, cause):
    visits = [{"subject": "c", "session": n} for n in "12" if "several" in cause]
    scans = manifest(tmp_path, {"subject": "a"}, *visits)
    if text:
        (tmp_path / "centres.csv").write_text(text)
    with pytest.raises(zg.ZernikeError, match=cause):
        extract(scans, patch_centres=tmp_path / "centres.csv")


def test_bert(real):
    mri = real / "data/freesurfer/bert/mri"
    table = extract(mri.parent)
    t1, labels = (
        nib.as_closest_canonical(nib.load(mri / name)).get_fdata(dtype=np.float32)
        for name in ("norm.mgz", "aseg.mgz")
    )
    slices = np.argsort(-np.isin(labels, (17, 53)).sum((0, 2)), kind="stable")[:3]
    for region, label in ((LEFT, 17), (RIGHT, 53)):
        middles = [np.rint(np.argwhere(labels[:, y] == label).mean(0) + 0.5) for y in slices]
        patches = [cut(t1, int(x), y, int(z)) for y, (x, z) in zip(slices, middles)]
        csf = t1[np.isin(labels, (4, 5, 14, 15, 43, 44, 72))]
        assert_close(texture(table, region), features_of(patches, csf))


def test_the_decathlon(real, tmp_path):
    images = sorted(real.glob("data/msd/images/*"))
    rows = [(t1.name, t1.parents[1] / "labels" / t1.name, t1) for t1 in images]
    pd.DataFrame(rows, columns=["subject", "segmentation", "t1"]).to_csv(tmp_path / "scans.csv")
    table = extract(tmp_path / "scans.csv", regions="hippocampus=1+2")
    values = table.filter(like="_texture_").to_numpy()
    assert values.shape == (40, 119)
    assert np.isnan(values[:, :3]).all()
    assert np.isfinite(values[:, 3:]).all()
    assert "no named ventricles" in notes(table)
