"""Stored models: on new people, against the truth, and when their files have been edited."""

import copy
import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import zernike_gpu as zg
from bench.populations import VOLUMES, Population
from zernike_gpu.classify import predict
from zernike_gpu.classify.answers import ABOVE
from zernike_gpu.classify.provenance import settings_of
from zernike_gpu.classify.roc import auc_test
from zernike_gpu.formats.feature_table import open_features
from zernike_gpu.pipeline.recipe import Recipe

from ..support.problems import cohort_table, stored, study
from ..support.studies import brain, extract, read, run, save

POPULATION = Population(volume=1.5, descriptors=6)


def others(rng, sizes):
    cohort = POPULATION.cohort(rng, sizes)
    return cohort.assign(subject="new" + cohort.subject.str[4:])


@pytest.mark.parametrize(
    "options", [{}, {"model": "svm"}, {"select": "pca"}, {"select": "none"}, {"model": "dqda"}]
)
def test_stored_models_classify_new_subjects(tmp_path, rng, options):
    frame = cohort_table(rng)
    frame["hippocampus_zernike_3_0"] += 0.5 * frame.age
    frame["hippocampus_zernike_2_0"] = frame["hippocampus_zernike_3_0"] + rng.normal(size=30)
    frame["hippocampus_zernike_1_0"] = 0
    model = study(frame, covariates="age,sex", **options).models[1]
    assert "hippocampus_zernike_1_0" not in model["features"]
    new = frame[frame.group != "MCI"].reset_index(drop=True)
    new.loc[0, "sex"] = "X"
    found = predict(model, stored(tmp_path, new.drop(columns="group")))
    assert (found.note[0], found.prediction.isna()[0]) == ("no known sex", True)
    assert (found.prediction == new.group)[1:].mean() > 0.85
    assert ("probability" in found) == (not options)


def test_probabilities_are_those_of_the_population(rng):
    model = study(POPULATION.cohort(rng, (450, 150))).models[0]
    new = others(rng, (1500, 500))
    # Two normal groups with one covariance have log odds that are linear in the features.
    variance = 400**2 + 150**2 / 2
    log_odds = np.log(1 / 3) + (3200 - new[VOLUMES].mean(axis=1)) * 600 / variance
    assert abs(predict(model, new).probability - expit(log_odds)).mean() < 0.03


def test_validation_on_another_cohort(tmp_path, rng):
    model = study(POPULATION.cohort(rng, (60, 60))).models[0]
    (tmp_path / "m.json").write_text(json.dumps(model))
    new = others(rng, (120, 80))
    labels = new[["subject"]].assign(DX=new.group.replace({"CTR": "CN", "AD": "Dementia"}))
    files = stored(tmp_path, new.drop(columns="group")), stored(tmp_path, labels, "l.csv")
    call = ["--labels", files[1], "--target", "DX", "--contrast", "CN:Dementia"]
    status, messages = run(
        "predict", tmp_path / "m.json", files[0], *call, "-o", tmp_path / "p.csv"
    )
    assert (status, "did better than chance in 200 people" in messages) == (0, True)

    scored, truth = read(tmp_path / "p.csv"), (new.group == "AD").to_numpy(float)
    results = read(tmp_path / "p_validation/results.csv").set_index("metric")
    assert results.estimate["auc"] == pytest.approx(roc_auc_score(truth, scored.score))
    assert results.estimate["brier"] == pytest.approx(brier_score_loss(truth, scored.probability))
    assert results.estimate["accuracy"] == pytest.approx((scored.prediction == new.group).mean())
    delong = auc_test(scored.score.to_numpy(), truth)
    width = results.high["auc"] - results.low["auc"]
    assert width == pytest.approx(delong.high - delong.low, rel=0.1)
    assert results.low["calibration_slope"] < 1 < results.high["calibration_slope"]
    assert read(tmp_path / "p_validation/calibration.csv").people.sum() == 200
    assert "better than chance" in (tmp_path / "p_validation/report.html").read_text()


def test_validation_knows_who_trained_the_model(rng):
    trained = POPULATION.cohort(rng, (20, 20))
    model = study(trained).models[2]
    assert "sub-" not in json.dumps(model)

    def validation(table, **options):
        return predict(model, table, target="group", **options).attrs["validation"]

    again = validation(trained)
    assert again["answers"][0]["verdict"] is None
    assert {row["interval_kind"] for row in again["results"]} == {"optimistic"}
    renamed = trained[:3].assign(subject=["a", "b", "c"])
    mixed = validation(pd.concat([others(rng, (40, 40)), renamed, trained[-2:]]))
    assert sorted(mixed["left_out"]["trained the model"]) == ["a", "b", "c", *trained.subject[-2:]]
    assert "in 80 people" in mixed["answers"][0]["sentence"]
    namesakes = POPULATION.cohort(rng, (20, 20))
    assert validation(namesakes, new_people=True)["answers"][0]["verdict"] == ABOVE


def test_a_model_of_a_number_is_validated(rng):
    def with_memory(table):
        return table.assign(memory=table[VOLUMES[0]] / 400 + rng.normal(size=len(table)))

    model = study(with_memory(POPULATION.cohort(rng, (30, 30))), target="memory").models[0]
    new = with_memory(others(rng, (30, 30)))
    found = predict(model, new, target="memory")
    r = found.attrs["validation"]["results"][0]
    assert (r["metric"], r["estimate"]) == ("r", pytest.approx(new.memory.corr(found.prediction)))


@pytest.mark.parametrize("option", ["covariates", "harmonise"])
def test_a_new_site_is_scored_as_an_average_one(rng, option):
    cohort = POPULATION.cohort(rng, (30, 30)).assign(site=np.tile(list("ABC"), 20))
    cohort[VOLUMES] += 500 * (cohort[["site"]].to_numpy() == "A")
    model = study(cohort, **{option: "site"}).models[0]
    person = pd.DataFrame({"subject": list("abcd"), "site": list("ABCD")})
    scores = predict(model, person.assign(**dict.fromkeys(VOLUMES, 3400))).score
    assert scores[3] == pytest.approx(scores[:3].mean(), abs=0.1)
    assert scores[0] > scores[3] + 0.3


def test_predict_refuses_other_settings_and_other_files(tmp_path):
    for seed in range(10):
        save(tmp_path / f"in/s{seed}.nii", brain(seed, [1, 2]))
    labels = pd.DataFrame({"subject": [f"s{n}" for n in range(10)], "group": list("ab" * 5)})
    extract(tmp_path / "in", table := tmp_path / "f.csv", regions="h=1")
    sound = study(table, labels=labels, contrasts="a:b").models[1]
    (model := tmp_path / "m.json").write_text(json.dumps(sound))
    assert set(predict(model, table).prediction) == {"a", "b"}
    for change in ({"scale": "farthest"}, {"regions": "h=1+2"}, {"mode": "voxel"}):
        in_memory = extract(tmp_path / "in", table, **{"regions": "h=1"} | change)
        for features in (table, in_memory):
            with pytest.raises(zg.SettingsError, match=f"other settings: {next(iter(change))}"):
                predict(model, features)
    (tmp_path / "f.csv.json").unlink()
    with pytest.raises(zg.SettingsError, match="--trust-settings"):
        predict(model, table)
    assert len(predict(model, table, trust_settings=True)) == 10
    with pytest.raises(zg.SettingsError, match="is an input"):
        predict(model, table, table, trust_settings=True)
    for broken, message in (
        ([], "not a model"),
        (sound | {"format_version": 3}, "newer"),
        (sound | {"factor": [1] * 19}, "corrupt"),
    ):
        model.write_text(json.dumps(broken))
        with pytest.raises(zg.SettingsError, match=message):
            predict(model, table)


def paths_in(value, path=()):
    """To every key of a JSON value, and to the first item of every list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value))[:1]:
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


def edits_of(sound):
    for *route, key in paths_in(sound):
        for value in ("deleted", None, "x", -1, 1e308, True, [], [[]], [None], {}, {"a": 1}):
            edited = holder = copy.deepcopy(sound)
            for step in route:
                holder = holder[step]
            holder[key] = value
            if value == "deleted":
                del holder[key]
            yield edited


@pytest.mark.parametrize("options", [{"harmonise": "site"}, {"select": "pca"}, {"model": "dqda"}])
def test_an_edited_model_is_used_or_refused_and_never_crashes(rng, options):
    table = cohort_table(rng).assign(site=np.tile(list("ABC"), 10), hand=np.tile(list("LR"), 15))
    call = {"covariates": "age,sex", "feature_sets": "own=shape,hand"}
    sound, refused, edits = study(table, **call, **options).models[-1], 0, 0
    for edits, edited in enumerate(edits_of(sound), 1):  # noqa: B007
        try:
            found = predict(edited, table[:3])
        except zg.SettingsError:
            refused += 1
        else:
            assert (np.isfinite(found.score) == (found.note == "")).all()
    assert edits > refused > edits / 2


@pytest.mark.parametrize(
    ("column", "change", "matters"),
    [
        ("fdg_h_suvr", {"pet_window": "fdg=30-60"}, True),
        ("av45_h_suvr", {"pet_window": "50-70"}, True),
        ("fdg_h_suvr", {"pet_window": "pib=50-70"}, False),
        ("fdg_h_suvr", {"pet_reference": "16"}, True),
        ("fdg_h_suvr", {"pet_region": ["h_L=17", "h_R=53"]}, True),
        ("fdg_h_suvr", {"pet_region": ["h", "other=1"]}, False),
        ("h_zernike_0_0", {"pet_reference": "16"}, False),
        ("h_zernike_0_0", {"order": 10}, True),
    ],
)
def test_the_settings_that_bear_on_a_column_in_format_1(tmp_path, column, change, matters):
    tables = []
    for name, options in (("a.csv", {}), ("b.csv", change)):
        settings = Recipe.of("shape,volume,pet", **options).settings()
        (tmp_path / f"{name}.json").write_text(
            json.dumps({"format_version": 1, "program": "zernike-gpu", "settings": settings})
        )
        tables.append(open_features(stored(tmp_path, pd.DataFrame({column: [1]}), name)))
    with pytest.raises(zg.SettingsError, match="extract them alike") if matters else nullcontext():
        assert column in settings_of(tables, [column])
