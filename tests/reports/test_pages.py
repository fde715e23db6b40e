import base64
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from zernike_gpu.classify import predict, run_stats, run_study
from zernike_gpu.core.columns import Column, parse_name
from zernike_gpu.reports.contents import page_of
from zernike_gpu.reports.names import feature_name, set_headings
from zernike_gpu.reports.study import build, figure_files
from zernike_gpu.reports.summary import summarise
from zernike_gpu.reports.view import StudyView
from zernike_gpu.reports.words import estimate_text

from .reading import FORMULA, TAG, cohort, csv, numbers, page_in, table_of, words

SETS = {
    "Volume": "raw_volume",
    "Shape": "shape",
    "Shape + volume": "shape+raw_volume",
    "Confounds alone": "confounds",
}
METRICS = {
    "Matched AUC": "matched_auc",
    "AUC": "auc",
    "Accuracy, %": "accuracy",
    "Balanced accuracy, %": "balanced_accuracy",
    "Sensitivity, %": "sensitivity",
    "Specificity, %": "specificity",
    "Adjusted r": "adjusted_r",
    "r": "r",
    "R²": "r2",
    "Mean absolute error": "mae",
    "Brier score": "brier",
    "Calibration slope": "calibration_slope",
    "Observed less expected": "observed_less_expected",
}


def series(cell, model="ridge"):
    name, _, own = cell.partition(", ")
    return SETS[name], own.lower() or model


def check_cells(row, stored):
    """Each estimate in a row of the page is the stored one, to its last digit. Gives how many."""
    stored = stored.set_index("metric")
    headings = row.keys() & METRICS.keys()
    for heading in headings:
        values = stored.loc[METRICS[heading], ["estimate", "low", "high"]].to_numpy(float)
        shown = np.array(numbers(row[heading])) / (100 if "%" in heading else 1)
        assert shown == pytest.approx(values, abs=0.00501), (row, heading)
    return len(headings)


@pytest.mark.parametrize(
    ("table", "protocol", "model", "cells"),
    [
        ("results", "nested", "ridge", 7 * 5),
        ("pooled", "holdout", "ridge", 6 * 5),
        ("paper", "paper", "svm", 3 * 4),
        ("loocv", "loocv", "dqda", 3 * 4),
    ],
)
def test_the_results_are_the_csvs(classified, table, protocol, model, cells):
    folder = classified.report.parent
    stored = csv(folder, "results").set_index(["protocol", "feature_set", "model"]).sort_index()
    rows = table_of(page_in(folder), table)
    keys = [(protocol, *series(row["Features"], model)) for row in rows]
    assert sum(check_cells(row, stored.loc[key]) for row, key in zip(rows, keys)) == cells


def test_the_differences_sites_and_p_values_are_the_csvs(classified):
    folder = classified.report.parent
    page, stored = page_in(folder), csv(folder, "differences").query("protocol == 'nested'")
    stored = stored.set_index(["feature_set", "model", "baseline"]).sort_index()
    between_sets, between_models = table_of(page, "between_sets"), table_of(page, "between_models")
    assert (len(between_sets), len(between_models)) == (6, 3)
    for row in between_sets + between_models:
        own, (baseline, model) = series(row["Features"]), series(row["Compared with"])
        assert (model == own[1]) == (row in between_sets)
        baseline = baseline if model == own[1] else f"{model}:{baseline}"
        assert check_cells(row, stored.loc[*own, baseline]) == 3

    stored = csv(folder, "results").query("feature_set == 'shape+raw_volume' and model == 'ridge'")
    sites = table_of(page, "sites")
    assert [row["Left out"] for row in sites] == ["clinic 0", "clinic 1", "clinic 2"]
    for row in sites:
        assert check_cells(row, stored[stored.protocol == f"holdout:{row['Left out']}"]) == 5

    tests = csv(folder, "p_values").query("protocol == 'nested'")
    shown = {series(row["Features"]): row["Permutation p"] for row in table_of(page, "results")}
    assert shown.pop(("confounds", "ridge")) == "–"
    assert {key: float(p) for key, p in shown.items()} == pytest.approx(
        tests.set_index(["feature_set", "model"]).p.to_dict(), abs=0.005
    )


def test_a_page_opens_with_the_answer_and_keeps_the_papers_for_its_appendix(classified):
    page, (answer,) = page_in(classified.report.parent), classified.about["answers"]
    main, appendix = map(words, page.split('id="appendix"'))
    opening = f"Classification by group {answer['sentence']} {answer['gain']}"
    assert opening in main.split("Table 1.")[0]
    assert re.findall('class="headline"><td>(.*?)<', page) == ["Shape + volume, ridge"] * 2
    assert not re.search("too narrow|too small|spread|[Oo]ptimistic|against C", main)
    assert "Optimistic" in appendix
    assert "too narrow" in appendix
    for text in (*classified.about["methods"], *classified.about["references"]):
        assert text in main
    assert not re.search(r"[a-z]\.[A-Z]", main + appendix)  # Sentences that run together.
    assert re.findall(r"Figure (\w+)\.", main + appendix) == [*"1234567", "A1", "A2"]


def test_table_1_describes_the_groups(tested):
    rows = {
        row["Characteristic"]: row for row in table_of(page_in(tested.report.parent), "table_1")
    }
    ages = cohort().query("group == 'AD'").age
    assert rows["People, n"]["AD"] == "18"
    assert rows["Age, mean (SD)"]["AD"] == f"{ages.mean():.1f} ({ages.std():.1f})"
    assert rows["clinic 1"]["CTR"] == "6 (33)"


def test_the_adjusted_tests_are_the_headline(tested):
    folder = tested.report.parent
    rows, stored = table_of(page_in(folder), "tests"), csv(folder, "feature_tests")
    stored = stored.sort_values("adjusted_p")
    assert rows[0]["Feature"] == "Left hippocampus, descriptor (3, 1)"
    for heading, column in [("Adjusted g", "adjusted_effect_size"), ("Plain g", "effect_size")]:
        shown = [numbers(row[heading])[0] for row in rows]
        assert shown == pytest.approx(stored[column].tolist(), abs=0.005)
    for heading, column in [("Adjusted q", "adjusted_q"), ("Plain q", "q")]:
        shown = [float(row[heading]) for row in rows]
        assert shown == pytest.approx(stored[column].tolist(), rel=0.05)

    shown = [numbers(row["Coefficient (SE)"]) for row in table_of(page_in(folder), "logistic")]
    stored = csv(folder, "logistic")[["coefficient", "standard_error"]]
    assert np.array(shown) == pytest.approx(stored.to_numpy(), abs=0.005)


def test_a_validations_and_a_regressions_numbers_are_the_csvs(validated, regressed):
    page, stored = page_in(validated), csv(validated, "results")
    assert check_cells(table_of(page, "results")[0], stored) == 5
    assert check_cells(table_of(page, "calibration")[0], stored) == 3
    assert "optimistic" not in page

    folder = regressed.report.parent
    stored = csv(folder, "results").query("feature_set == 'raw_volume'")
    assert check_cells(table_of(page_in(folder), "results")[0], stored) == 4


def test_a_validation_on_the_training_people_is_called_optimistic(classified, tmp_path):
    predict(classified.models[0], cohort(), tmp_path / "own.csv", target="group")
    results = words(page_in(tmp_path / "own_validation")).split("Who was left out")[0]
    assert "every figure here is optimistic" in results
    assert "confidence" not in results


@pytest.mark.parametrize("which", [0, 1])
def test_a_page_works_alone_in_a_browser_narrow_and_wide(odd, which, browser, tmp_path):
    alone, requests, problems = tmp_path / "alone.html", [], []
    alone.write_bytes(odd[which].report.read_bytes())
    browser.on("request", lambda request: requests.append(request.url))
    browser.on("console", lambda message: problems.append(message.text))
    browser.on("pageerror", problems.append)
    for width in (320, 1280):
        browser.set_viewport_size({"width": width, "height": 800})
        browser.goto(alone.as_uri())
        browser.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        drawn = browser.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert drawn == [True] * (6, 1)[which]
    assert {url for url in requests if not url.startswith("data:")} == {alone.as_uri()}
    assert not problems
    assert browser.locator("script, i").count() == 0
    assert browser.inner_text("h1").endswith("<i>$group$")
    assert browser.inner_text(".answer").startswith("Synthetic data.")
    for name in (TAG, FORMULA):
        assert name in browser.inner_text(".answer")
        assert name in browser.inner_text("#table-table_1")
    assert f"{TAG}!, =2+2" in browser.inner_text("main")
    for link in browser.locator("nav a").all():
        assert browser.locator(link.get_attribute("href")).count() == 1


def test_the_saved_figures_are_the_pages_and_were_announced(
    classified, tested, validated, regressed
):
    folders = [("classify", classified.report.parent), ("classify", regressed.report.parent)]
    for command, folder in [*folders, ("stats", tested.report.parent), ("validation", validated)]:
        inside = map(base64.b64decode, re.findall('base64,([^"]*)', page_in(folder)))
        saved = list(folder.glob("figures/*.svg"))
        assert sorted(inside) == sorted(path.read_bytes() for path in saved)
        names = {f"figures/{path.name}" for path in folder.glob("figures/*")}
        assert len(names) == 2 * len(saved) > 0
        assert names <= set(figure_files(command))


def test_groups_that_cannot_be_told_apart_get_no_effects():
    frame = cohort().assign(site=lambda own: own.group + " clinic")
    page, figures = build(run_stats(frame, "group"))
    assert "cannot be told apart" in words(page)
    assert "nothing here is evidence about group" in words(page)
    assert 'id="table-tests"' not in page
    assert not figures


@pytest.mark.parametrize("run", [run_study, run_stats])
def test_constant_features_still_get_a_report(run):
    frame = cohort()[["subject", "group"]].assign(roi_zernike_0_0=1.0)
    options = {"paper": False, "device": "cpu"} if run is run_study else {}
    said = "did no better than chance" if run is run_study else "no feature could be tested"
    assert said in words(build(run(frame, "group", **options)).page)


def test_a_page_stays_small_with_many_left_out_and_tables_every_contrast():
    unlabelled = pd.DataFrame({"subject": [f"x{i}" for i in range(5000)]})
    labelled = cohort(list("ABCDEF"), size=10).drop(columns="age")
    study = run_stats(pd.concat([labelled, unlabelled]), "group")
    page = words(page_of(StudyView(study), {}))
    assert "no group: 5,000" in page
    assert re.search(r"5,000 (x\d+, ){199}x\d+ and 4,800 more", page)
    assert "first 12 of 15 contrasts" in page
    assert all(answer["sentence"] in page for answer in study.about["answers"])
    assert summarise(study).endswith("The report has 5 more rows.")


def test_the_summary_is_the_answer_and_a_short_table(classified):
    (answer,), lines = classified.about["answers"], summarise(classified).splitlines()
    assert lines[:2] == [answer["sentence"], f"  {answer['gain']}"]
    headings, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines[-8:])
    stored = classified.results.query("protocol == 'nested'")
    for row in (dict(zip(headings, cells, strict=True)) for cells in rows):
        feature_set, model = series(row["Features"])
        own = stored[(stored.feature_set == feature_set) & (stored.model == model)]
        assert check_cells(row, own) == 3


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("left_hippocampus_zernike_19_9", "Left hippocampus, descriptor (19, 9)"),
        ("roi_zernike_4_2", "Descriptor (4, 2)"),
        ("right_CA1_volume_mm3", "Right CA1, volume"),
        ("hippocampus_asymmetry_index", "Hippocampus, asymmetry index"),
        ("pib_left_precuneus_suvr", "Left precuneus, PiB SUVR"),
        ("hippocampus_texture_lbp_3", "Hippocampus, texture LBP 3"),
        ("left_hippocampus PC2", "Left hippocampus, component 2"),
        ("nWBV_2", "nWBV_2"),
    ],
)
def test_features_have_readable_names(code, name):
    column = parse_name(code)
    assert feature_name(code, {code: column} if column else {}) == name


def test_sets_have_readable_names():
    shape = Column.named("shape", "roi", "zernike_2_0")
    columns = {name: replace(shape, modality=name) for name in ("shape", "volume", "texture")}
    columns["av45"] = Column.named("pet", "pons", "suvr", modality="av45")
    codes = ["shape+av45", "shape+raw_volume+av45+texture", "pTau_217"]
    names = ["Shape + AV45", "All modalities", "pTau_217"]
    assert set_headings(codes, columns) == dict(zip(codes, names))


def test_an_error_in_small_units_keeps_its_digits():
    assert estimate_text("mae", 0.00231, 0.0021, 0.00256) == "0.00231 (0.00210 to 0.00256)"
    assert estimate_text("auc", np.nan, np.nan, np.nan) == "–"
