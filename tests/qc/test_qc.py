import base64
import io
import json
import re
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import trimesh
from matplotlib.colors import to_rgb
from PIL import Image
from scipy import ndimage

import zernike_gpu as zg
from zernike_gpu import synthetic
from zernike_gpu.qc import pictures as qc_pictures
from zernike_gpu.qc import ranking as qc_ranking
from zernike_gpu.qc import scans as qc_scans
from zernike_gpu.qc.report import quality_report
from zernike_gpu.reports.page import COLOURS

from ..pet import heads
from ..support.studies import brain, cohort, extract, read, run, save


def faults(hosts, wrong, rng):
    """Five faulty masks with their voxel sizes, by name. The first four start from a host each."""
    half, leak, thick, hollow = (np.pad(host, 12) for host in hosts)
    behind = np.arange(half.shape[1])[:, None] < np.argwhere(half)[:, 1].mean()
    beside = np.argwhere(abs(ndimage.distance_transform_edt(~leak) - 4) < 0.5)
    away = np.moveaxis(np.indices(leak.shape), 0, -1) - rng.choice(beside)
    axis, spacing = rng.integers(3), np.ones(3)
    thick = thick.take(range(rng.integers(5), thick.shape[axis], 5), axis)
    if rng.integers(2):  # Resampled to 1 mm afterwards, so that the header does not tell.
        thick = thick.repeat(5, axis)
    else:
        spacing[axis] = 5
    return {
        "half": (half & (behind == rng.integers(2)), 1),
        "leak": (leak | (np.linalg.norm(away, axis=-1) < 7), 1),
        "wrong": (wrong, 1),
        "thick": (thick, spacing),
        "hollow": (hollow & ~ndimage.binary_erosion(hollow, iterations=rng.integers(2, 4)), 1),
    }


def save_masks(folder, masks):
    for name, (inside, spacing) in masks.items():
        save(folder / f"{name}.nii", inside.astype(np.uint8), np.diag([*np.ones(3) * spacing, 1]))
    return folder


def ranked(inputs, folder, show=0, **options):
    extract(inputs, folder / "f.csv", jobs=1, **options)
    return quality_report(folder / "f.csv", show=show).set_index("subject")


def decathlon_ranks(real, folder, seed):
    rng, labels = np.random.default_rng(seed), real / "data/msd/labels"
    aseg = np.asarray(nib.load(real / "data/freesurfer/bert/mri/aseg.mgz").dataobj)
    wrong = aseg == rng.choice([11, 12, 13, 18, 50, 51, 52, 54])
    hosts = rng.choice(sorted(labels.glob("*.nii*")), 4, replace=False)
    planted = faults([np.asarray(nib.load(path).dataobj) > 0 for path in hosts], wrong, rng)
    inputs = [labels, save_masks(folder / "planted", planted)]
    return ranked(inputs, folder, regions="hippocampus=1+2", order=20)["rank"][[*planted]]


def pictures_in(page):
    return re.findall(r'<img src="data:image/\w+;base64,([^"]+)" alt="([^"]+)"', page.read_text())


def pixels(encoded):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")) / 255


def test_five_faults_among_the_decathlon_shapes_rank_in_the_first_ten(real, tmp_path):
    for seed in range(2):
        assert decathlon_ranks(real, tmp_path, seed).max() <= 10


def test_planted_faults_rank_first_with_their_reasons(tmp_path, rng):
    sound = {f"s{n}": (synthetic.hippocampus(rng), 1) for n in range(44)}
    hosts = [sound.popitem()[1][0] for _ in range(4)]
    ball = np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0) < 9.3  # Of the usual volume.
    planted = faults(hosts, ball, rng)
    ranking = ranked(save_masks(tmp_path / "labels", sound | planted), tmp_path, order=12)
    assert set(ranking.index[:5]) == set(planted)
    assert ranking.score.iloc[4] > qc_ranking.UNUSUAL > ranking.score.iloc[5]
    for name, words in [
        ("half", "of the median volume"),
        ("wrong", "unusual shape"),
        ("thick", "mm apart"),
        ("hollow", "% hollow"),
    ]:
        assert words in ranking.reason[name]
    assert read(tmp_path / "f.qc.csv").subject.tolist() == ranking.index.tolist()


def test_shape_scores_survive_a_tenth_of_outliers_and_see_broken_correlations(rng):
    values = (10 + rng.normal(size=(400, 3)) @ rng.normal(size=(3, 40))).clip(1) ** 2
    values *= rng.normal(1, 0.01, values.shape)
    values[:40] = values[:40] * 0.01 + np.linspace(1, 400, 40)  # Alike, so they could hide.
    values[40] = [rng.choice(column) for column in values[41:].T]  # Each is ordinary alone.
    values[41] = np.nan
    scores = qc_ranking.shape_scores(np.c_[values, rng.random(400) * 1e-17])
    assert set(np.argsort(-scores)[:41]) == set(range(41))
    assert np.isnan(scores[41])


@pytest.mark.parametrize("count", [5, 12, 40])
def test_sound_shapes_seldom_stand_out_in_a_small_cohort(count, rng):
    cohorts = rng.normal(10, 1, (40, count, 121)) ** 2
    highest = [qc_ranking.shape_scores(each).max() for each in cohorts]
    assert np.quantile(highest, 0.8) < qc_ranking.UNUSUAL


def test_scores_of_volumes_follow_their_definition_without_any_file(tmp_path):
    left = np.array([3000, 3300, 2700, 3600, 2500, 1000, 3100.0])
    right = left * [1, 1.1, 0.9, 1.05, 0.95, 3, np.nan]
    table = {"subject": list("abcdefg"), "left_x_volume_mm3": left, "right_x_volume_mm3": right}
    pd.DataFrame(table).to_csv(tmp_path / "t.csv", index=False)
    ranking = quality_report(tmp_path / "t.csv").set_index("subject")
    assert set(ranking.index[:2]) == {"f", "g"}
    assert ranking.volume["f"] == pytest.approx(np.log(3) / (1.4826 * np.log(3000 / 2700)))
    assert "3.00 times as large on the right" in ranking.reason["f"]
    assert "right_x is missing" in ranking.reason["g"]
    assert "there are no pictures" in (tmp_path / "t.qc.html").read_text()


def test_a_large_cohort_has_only_its_headers_read(tmp_path, monkeypatch):
    monkeypatch.setattr(qc_scans, "MOST_READ", 5)
    save(cohort(tmp_path / "labels", 5) / "thick_aseg.nii", brain(), np.diag([1, 5, 1, 1]))
    ranking = ranked(tmp_path / "labels", tmp_path, features="volume")
    assert ranking.slices["thick_aseg"] == pytest.approx(np.log(5) / 0.15)
    assert "cavity" not in ranking
    assert "headers" in ranking.attrs["notes"][-1]


def test_pictures_are_found_from_anywhere_until_the_files_move(tmp_path, monkeypatch):
    cohort(tmp_path / "labels", 4)
    save(tmp_path / "labels/lame_aseg.nii", brain(0, (17, 0)))
    monkeypatch.chdir(tmp_path)
    extract("labels", "out/f.parquet", regions="all")
    monkeypatch.chdir(tmp_path / "out")
    assert "s0000" not in (tmp_path / "out/f.parquet.json").read_text()
    first = quality_report("f.parquet", show=1)
    page = first.attrs["page"]
    assert (first.subject[0], first.region[0]) == ("lame_aseg", "right_hippocampus")
    assert len(pictures_in(page)) == 3
    assert "This region is missing" in page.read_text()

    (tmp_path / "labels/lame_aseg.nii").unlink()
    assert "1 of 5 scans have moved" in quality_report("f.parquet", show=1).attrs["notes"][-1]
    assert "no longer among the inputs" in page.read_text()
    shutil.move(tmp_path / "labels", tmp_path / "elsewhere")
    moved = quality_report("f.parquet")
    assert "labels: No such file" in moved.attrs["notes"][-1]
    assert moved.subject[0] == "lame_aseg"
    assert not pictures_in(page)

    sidecar = tmp_path / "out/f.parquet.json"
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | {"source": 3}))
    assert "corrupt" in quality_report("f.parquet").attrs["notes"][-1]


@pytest.mark.parametrize("count", [1, 4])
def test_meshes_and_tiny_cohorts(tmp_path, count):
    (tmp_path / "meshes").mkdir()
    for n in range(count):
        trimesh.creation.box((10, 10, 10 + n + 50 * (n == 3))).export(tmp_path / f"meshes/{n}.ply")
    ranking = ranked(tmp_path / "meshes", tmp_path, show=1)
    assert ranking.index[0] == str(count - 1)
    assert (ranking.reason.iloc[0] == "too few to compare") == (count == 1)
    assert len(pictures_in(tmp_path / "f.qc.html")) == 2


@pytest.mark.parametrize("flip", [1, -1])
def test_the_views_are_to_scale_and_the_cut_shows_a_cavity(flip, monkeypatch):
    monkeypatch.setattr(qc_pictures, "_MOST_FACES", 20_000 if flip > 0 else 100)
    x, y, z = np.mgrid[-9:10, -21:22, -15:16]
    radius = np.sqrt((x / 8) ** 2 + (y / 20) ** 2 + (z / 14) ** 2)
    mask = zg.Mask((radius > 0.5) & (radius < 1), np.diag([flip, 1, 1, 1]))
    uri = qc_pictures.surface_picture(qc_pictures.surface_of(mask), 50)
    image = pixels(uri.partition(",")[2])[:-22]
    panels = np.split(image, 4, axis=1)
    mm2 = (50 / panels[0].shape[1]) ** 2
    areas = [(panel.min(2) < 1).sum() * mm2 for panel in panels[:3]]
    assert areas == pytest.approx(np.pi * np.array([20 * 14, 8 * 20, 8 * 14]), rel=0.08)
    cut = [(abs(panel - to_rgb(COLOURS[4])).max(2) < 0.01).sum() * mm2 for panel in panels]
    assert cut == pytest.approx([0, 0, 0, 0.75 * np.pi * 20 * 14], rel=0.15)


@pytest.fixture(scope="module")
def imaged(tmp_path_factory):
    """The first head has a small hippocampus and a moved PET, and the last no images."""
    folder = tmp_path_factory.mktemp("qc")
    move = heads.rigid((12, 0, 0))
    np.savetxt(folder / "back.txt", np.linalg.inv(move))
    t1 = heads.painted(heads.T1) + np.random.default_rng(0).normal(size=heads.labels().shape)
    usual = {"t1": save(folder / "t1.nii", t1, heads.AFFINE)}
    usual["pet_fdg"] = heads.save_pet(folder / "fdg.nii")
    small = heads.labels()
    small[(small == 17) & ~ndimage.binary_erosion(small == 17)] = 2
    odd = {"segmentation": heads.save_labels(folder / "small_aparc+aseg.nii", small)}
    odd["pet_fdg"] = heads.save_pet(folder / "moved.nii", heads.pet(move=move))
    odd |= {"subject": "<script>alert(1)</script>", "pet_fdg_transform": folder / "back.txt"}
    manifest = heads.manifest(folder, usual | odd, usual | {"subject": "=1+1"}, {})
    options = {"features": "volume,pet,texture", "pet_region": {"memory": [17, 53]}}
    with pytest.warns(UserWarning, match="empty"):
        heads.extract(manifest, folder / "f.csv", pet_reference="8+47", **options)
    assert run("qc", folder / "f.csv", "--show", "1")[0] == 0
    return folder


def test_pet_is_drawn_where_it_was_measured(imaged):
    pictures = pictures_in(imaged / "f.qc.html")
    assert sum("Texture patches" in title for _, title in pictures) == 2
    moved, usual = (pixels(data) for data, title in pictures if "PET, fdg" in title)
    assert usual.std() > 0.2
    assert np.corrcoef(moved.ravel(), usual.ravel())[0, 1] > 0.95


def test_names_stay_text_and_the_page_fits_any_screen(imaged, browser):
    assert "'=1+1," in (imaged / "f.qc.csv").read_text()
    for width in (360, 1280):
        browser.set_viewport_size({"width": width, "height": 800})
        browser.goto((imaged / "f.qc.html").as_uri())
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert browser.locator("script").count() == 0
    assert browser.locator("h2").inner_text() == "1. <script>alert(1)</script>"
    assert "Typical: =1+1" in browser.locator("figcaption").all_inner_texts()
    assert browser.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 8


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("f.csv", {"output": "f.html"}, "is an input"),
        ("f.csv", {"output": "manifest.html"}, "not as this program wrote it"),
        ("f.csv", {"output": "f.pdf"}, "must end in .html"),
        ("f.csv", {"output": "f.csv/a.html"}, "cannot be a file"),
        ("f.csv", {"show": -1}, "use 0 to"),
        ("manifest.csv", {}, "no column of shape or volume"),
        ("absent.csv", {}, "No such file"),
    ],
)
def test_wrong_calls_change_no_file(imaged, monkeypatch, table, options, message):
    monkeypatch.chdir(imaged)
    before = {path: path.stat().st_mtime_ns for path in imaged.iterdir()}
    with pytest.raises(zg.SettingsError, match=message):
        quality_report(table, **options)
    assert before == {path: path.stat().st_mtime_ns for path in imaged.iterdir()}
