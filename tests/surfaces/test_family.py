"""From label maps to a table with distances, and on to maps, models and the quality report."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from nilearn.surface import load_surf_data, load_surf_mesh

import zernike_gpu as zg
from zernike_gpu import synthetic
from zernike_gpu.classify import predict, run_stats
from zernike_gpu.reports.rendering import View
from zernike_gpu.reports.surfaces import surface_figures
from zernike_gpu.reports.view import StudyView

from ..support.problems import estimates, study
from ..support.studies import extract, read, run, save

FEATURES = "volume,surface"
PEOPLE = 24
LEFT, RIGHT = "left_hippocampus", "right_hippocampus"


def write_scan(folder, number):
    """Odd numbers have a thin head on the left alone."""
    rng = np.random.default_rng(number)
    left, right = synthetic.hippocampus(rng, 1.3 * (number % 2))[::-1], synthetic.hippocampus(rng)
    labels = np.concatenate([17 * left, 53 * right]).astype(np.uint8)
    return save(folder / f"s{number:02}_aseg.nii.gz", labels, np.eye(4))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surfaces")
    for number in range(PEOPLE):
        write_scan(folder / "in", number)
    table = extract(folder / "in", folder / "f.csv", features=FEATURES)
    labels = table[["subject"]].assign(group=np.tile(["CTR", "AD"], PEOPLE // 2))
    return folder, table, labels


@pytest.fixture(scope="module")
def mapped(cohort):
    folder, _, labels = cohort
    return run_stats(folder / "f.csv", "group", folder / "stats", labels=labels, permutations=999)


@pytest.fixture
def copied(cohort, tmp_path):
    for file in cohort[0].glob("f.csv*"):
        shutil.copy(file, tmp_path)
    return tmp_path / "f.csv"


def test_the_table_has_what_align_gives(cohort):
    folder, table, _ = cohort
    surfaces = table.attrs["surfaces"]
    shapes = [zg.load(folder / "in" / source)[RIGHT] for source in table.source[:3]]
    found = zg.align(shapes, surfaces.templates[RIGHT])
    assert surfaces.distances[RIGHT][:3] == pytest.approx(found.distances, abs=1e-5)
    assert table[f"{RIGHT}_qc_surface_residual_mm"][:3].tolist() == pytest.approx(found.residuals)
    in_patch = found.template.patches == 7
    mean = np.average(found.distances[0, in_patch], weights=found.template.areas[in_patch])
    assert table[f"{RIGHT}_surface_7"][0] == pytest.approx(mean)
    assert (
        np.load(folder / "f.csv.surface.npy") == np.hstack([*surfaces.distances.values()])
    ).all()
    table.to_parquet(folder / "copy.parquet")


def test_the_template_is_kept_and_only_new_scans_are_measured(tmp_path):
    for number in range(3):
        write_scan(tmp_path / "in", number)
    first = extract(tmp_path / "in", out := tmp_path / "f.csv", features=FEATURES)
    write_scan(tmp_path / "in", 3)
    call = "extract", tmp_path / "in", "--features", FEATURES, "--order", "4", "-o", out
    status, messages = run(*call)
    assert (status, "4 rows (3 from an earlier run)" in messages) == (0, True)
    assert read(out)[f"{LEFT}_surface_0"][:3].tolist() == first[f"{LEFT}_surface_0"].tolist()

    (tmp_path / ".f.csv.cache").unlink()
    earlier, later = (
        extract(tmp_path / "in", out, features=FEATURES, regions=[LEFT, other]).attrs["surfaces"]
        for other in ("other=53", "other=17")
    )
    assert later[LEFT] == first.attrs["surfaces"][LEFT]
    assert later["other"] != earlier["other"]

    write_scan(tmp_path / "others", 9)
    assert (
        extract(tmp_path / "others", out, features=FEATURES).attrs["surfaces"][LEFT] != later[LEFT]
    )


def test_a_second_cohort_is_measured_against_the_first(cohort, tmp_path):
    folder, table, labels = cohort
    found = study(table, labels=labels)
    assert list(estimates(found, "surface").index[-1:]) == ["auc"]
    assert estimates(found, "surface+raw_volume").estimate["auc"] > 0.9
    model = next(each for each in found.models if each["feature_set"] == "surface")
    for number in range(50, 54):
        write_scan(tmp_path / "in", number)
    own = extract(tmp_path / "in", tmp_path / "own.csv", features=FEATURES)
    with pytest.raises(zg.SettingsError, match="other settings: template"):
        predict(model, own)
    with pytest.raises(zg.SettingsError, match=r"template.*extract them alike"):
        run_stats([table, own], "group", labels=labels)
    extract(tmp_path / "in", tmp_path / "own.csv", features=FEATURES, template=folder / "f.csv")
    assert predict(model, tmp_path / "own.csv").prediction.tolist() == ["CTR", "AD"] * 2
    with pytest.raises(zg.SettingsError, match="--template names a table"):
        extract(tmp_path / "in", features=FEATURES, template=tmp_path / "none.csv")


def test_a_shape_that_does_not_fit_is_listed_and_ranked_first(cohort, tmp_path):
    for number in range(6):
        write_scan(tmp_path / "in", number)
    labels = np.zeros((60, 20, 20), np.uint8)
    labels[2:17, 2:17, 2:17], labels[40:, 5:9, 5:9] = 17, 53
    save(tmp_path / "in/s06_aseg.nii.gz", labels, np.eye(4))
    with pytest.warns(UserWarning, match="does not fit the template"):
        table = extract(tmp_path / "in", tmp_path / "f.csv", features="surface")
    assert {(each["subject"], each["family"]) for each in table.attrs["failures"]} == {
        (table.subject[6], "surface")
    }
    assert table[f"{LEFT}_surface_0"].isna().tolist() == [False] * 6 + [True]
    worst = zg.quality_report(tmp_path / "f.csv", show=0).iloc[0]
    assert (worst.subject, worst.surface >= 5) == (table.subject[6], True)


def test_the_map_shows_the_effect_in_its_place(cohort, mapped):
    tests = read(cohort[0] / "stats/surface_tests.csv")
    assert " ".join(tests.columns[:9]) == "contrast region vertex x y z difference_mm t p_fwe"
    found = tests[tests.p_fwe < 0.05]
    assert set(found.region) == {LEFT}
    assert found.y[found.t.idxmin()] > 0 > found.difference_mm.median()

    left = tests[tests.region == LEFT]
    distances = cohort[1].attrs["surfaces"].distances[LEFT]
    expected = distances[1::2].mean(0) - distances[::2].mean(0)
    assert left.difference_mm.to_numpy() == pytest.approx(expected, abs=1e-5)
    design = np.c_[np.arange(PEOPLE) % 2, cohort[1][f"{LEFT}_volume_mm3"], np.ones(PEOPLE)]
    expected = np.linalg.lstsq(design, distances)[0][0]
    assert left.volume_adjusted_difference_mm.to_numpy() == pytest.approx(expected, abs=1e-5)

    areas = np.concatenate([each.areas for each in mapped.templates.values()])
    share = areas[(tests.p_fwe < 0.05) & (tests.t < 0)].sum() / areas.sum()
    sentence = f"In AD against CTR, {share:.0%} of the surface lay inward"
    page = mapped.report.read_text()
    assert (
        page.index(sentence) < page.index("figure-stats_surface") < page.index('id="table-table_1"')
    )


def test_nilearn_opens_the_surfaces_and_the_maps(cohort, mapped):
    folder, tests = cohort[0] / "stats/surfaces", mapped.tables["surface_tests"]
    right = tests[tests.region == RIGHT]
    mesh = load_surf_mesh(folder / f"{RIGHT}.surf.gii")
    assert mesh.coordinates == pytest.approx(right[["x", "y", "z"]].to_numpy(), abs=1e-5)
    assert (mesh.faces == mapped.templates[RIGHT].faces).all()
    for name in ("t", "volume_adjusted_p_fwe"):
        values = load_surf_data(folder / f"CTR_vs_AD__{RIGHT}__{name}.func.gii")
        assert values == pytest.approx(right[name].to_numpy(), abs=1e-5)


def test_the_figure_has_the_head_at_the_top_and_names_the_sides(mapped):
    figure = surface_figures(StudyView(mapped))["stats_surface"]
    pictures = [np.asarray(axes.images[0].get_array(), float) for axes in figure.axes[:4]]
    blueness = [np.array_split((own[..., 2] - own[..., 0]).clip(0), 2) for own in pictures]
    assert blueness[0][1].sum() > 2 * max(blueness[0][0].sum(), blueness[1][1].sum())
    assert [bool(axes.collections) for axes in figure.axes[:4]] == [True, False, True, False]
    across = [text for text in figure.texts if text.get_rotation()]
    words = [text.get_text()[0] for text in sorted(across, key=lambda text: text.get_position()[0])]
    assert "".join(words) == "lmmlmllm"


def test_a_view_shows_the_nearest_surface(mapped):
    template = mapped.templates[LEFT]
    for sign in (1, -1):
        view = View.of(template, np.diag([sign, 1, sign]), pitch=0.25, size=(240, 160))
        points = view.spread(template.vertices)
        assert (sign * np.corrcoef(view.pixels % 160, points[:, 0])[0, 1]) == pytest.approx(1)
        for x, y, z in points[::97]:
            column = np.hypot(*(template.vertices[:, :2] - (x, y)).T) < 0.3
            assert (sign * (template.vertices[column, 2] - z) < 3).all()


def test_a_table_that_the_user_has_sorted_and_rounded_gives_the_same_map(cohort, mapped, copied):
    read(copied)[::-1].round(2).to_csv(copied, index=False, sep=";", decimal=",")
    for features in (copied, cohort[1][::-1]):
        again = run_stats(features, "group", labels=cohort[2], permutations=999)
        for name in ("t", "p_fwe"):
            assert again.tables["surface_tests"][name].equals(mapped.tables["surface_tests"][name])


def test_distances_of_another_table_are_refused_and_missing_ones_are_noted(cohort, copied):
    array = copied.with_name("f.csv.surface.npy")
    sound = np.load(array)
    for other, message in ((sound[::-1], "not from the distances"), (sound[:, 1:], "another")):
        np.save(array, other)
        with pytest.raises(zg.SettingsError, match=message):
            run_stats(copied, "group", labels=cohort[2])
    array.unlink()
    found = run_stats(copied, "group", labels=cohort[2])
    assert "gives no map" in found.about["notes"][0]
    assert f"{LEFT}_surface_0" in set(found.results.feature)


@pytest.mark.parametrize("name", ["vertices", "faces", "patches", "usual_residual"])
def test_edited_templates_are_refused(cohort, copied, name):
    file = copied.with_name("f.csv.templates.json")
    plain = json.loads(file.read_text())
    for value in ([], None, [[0, 1, 10**30]], [-1]):
        plain["regions"][LEFT][name] = value
        file.write_text(json.dumps(plain))
        with pytest.raises(zg.SettingsError, match="corrupt"):
            run_stats(copied, "group", labels=cohort[2])


def test_a_numeric_target_and_a_confound(cohort):
    _, table, labels = cohort
    volumes = table[f"{LEFT}_volume_mm3"]
    labels = labels.assign(memory=volumes / 100, age=np.linspace(60, 80, PEOPLE))
    found = run_stats(table, "memory", labels=labels, permutations=199)
    assert "For each unit more of memory" in found.about["answers"][0]["surface"]
    assert "adjusted for age" in found.about["answers"][0]["surface"]
    left = found.tables["surface_tests"].query("region == @LEFT")
    # 100 mm³ more is spread over the whole surface.
    assert left.difference_mm @ found.templates[LEFT].areas == pytest.approx(100, rel=0.2)
    by_site = labels.assign(site=labels.group)
    assert "surface_tests" not in run_stats(table, "group", labels=by_site).tables


def test_the_pattern_is_each_vertexs_covariance_with_the_score(cohort, tmp_path):
    _, table, labels = cohort
    found = study(table, output=tmp_path, labels=labels)
    scores = predict(tmp_path / "models/CTR_vs_AD__surface.json", table).score
    distances = pd.DataFrame(table.attrs["surfaces"].distances[LEFT]).astype(float)
    expected = distances.corrwith(scores) * distances.std(ddof=0)
    stored = load_surf_data(tmp_path / f"patterns/CTR_vs_AD__{LEFT}__pattern_mm.func.gii")
    assert stored == pytest.approx(expected.to_numpy(), abs=1e-5)
    assert "Haufe" in found.report.read_text()
    assert (tmp_path / "figures/surface_pattern.pdf").exists()
