"""From people's tables to contrasts and feature sets, and on to files and predictions."""

import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import zernike_gpu as zg
from zernike_gpu.classify import predict, run_study
from zernike_gpu.classify.cohort import Cohort, Question
from zernike_gpu.classify.contrasts import find_contrasts
from zernike_gpu.classify.modalities import find_sets
from zernike_gpu.classify.provenance import settings_of
from zernike_gpu.core.ids import identify, in_time
from zernike_gpu.formats.tables import read_table
from zernike_gpu.moments.settings import Settings
from zernike_gpu.pipeline.recipe import Recipe

from ..support.studies import brain, extract, read, run, save

COLUMNS = [
    "contrast",
    "feature_set",
    "protocol",
    "metric",
    "estimate",
    "low",
    "high",
    "interval_kind",
]


@pytest.fixture
def frame(rng):
    level = np.repeat([0, 1, 2], [14, 4, 12])
    frame = pd.DataFrame({"subject": [f"sub-{n:03}" for n in range(30)]})
    frame["group"] = np.array(["CTR", "MCI", "AD"])[level]
    frame["age"], frame["sex"] = rng.normal(70, 5, 30), rng.choice(["F", "M"], 30)
    for n in range(5):
        frame[f"hippocampus_zernike_{n}_0"] = rng.normal(size=30) + 2 * level * (n == 3)
    for side in ("left", "right"):
        frame[f"{side}_hippocampus_volume_mm3"] = rng.normal(3000, 300, 30)
    return frame


def stored(folder, frame, name="t.csv", **options):
    frame.to_csv(folder / name, index=False, **options)
    return folder / name


def study(*args, **options):
    return run_study(*args, **{"target": "group", "resamples": 8, "device": "cpu"} | options)


@pytest.mark.parametrize(
    ("first", "second", "visits"),
    [
        ("sub-01", "01", (None, None)),
        ("sub-01_hippo", "sub-01_m06", (None, "m06")),
        ("01_ses-1", "sub-01_acq-x_ses-2.long.sub-01", ("1", "2")),
        ("sub-01_ses-02_run-1", "SUB-01_ses-bl", ("2", "bl")),
        ("002_S_0295_m06", "sub-ADNI002S0295_ses-M12", ("m06", "m12")),
        ("ADNI_002_S_0295_2006-04-18_I45108", "002_S_0295", ("2006-04-18", None)),
        ("OAS2_0001_MR1", "OAS2_0001_MR2_aseg", ("1", "2")),
        ("OAS30001_MR_d0129", "sub-OAS30001_ses-d0757", ("d0129", "d0757")),
    ],
)
def test_ids_of_one_person(first, second, visits):
    (a, early), (b, late) = identify(first), identify(second)
    assert (a, early, late) == (b, *visits)


def test_ids_of_different_people():
    names = [
        "007",
        "7",
        "a_1",
        "a_2",
        "OAS1_0001",
        "OAS2_0001",
        "002_S_0295",
        "002_S_10295",
    ]
    assert len({identify(name)[0] for name in names}) == len(names)


@pytest.mark.parametrize(
    ("visits", "known"),
    [
        (["bl", "m6", "m12"], True),
        (["2", "10"], True),
        (["pre", "post"], True),
        (["2006-12-01", "2007-01-05"], True),
        (["m18", "y1"], False),
        (["a", "b"], False),
        (["01/12/2006", "05/01/2007"], False),
    ],
)
def test_the_order_of_visits(visits, known):
    assert in_time(visits[::-1]) == (visits if known else None)


@pytest.mark.parametrize(
    ("groups", "specs", "names"),
    [
        (["AD", "mci", "CN"], [], ["CN:mci", "CN:AD", "mci:AD"]),
        (["patient", "Control"], [], ["Control:patient"]),
        (["10", "0,5", "2.0"], [], ["0.5:2", "0.5:10", "2:10"]),
        (["FTD", "hc"], [], ["hc:FTD"]),
        (["0", ".5", "1"], ["0:0.5+1+2"], ["0:0.5+1"]),
        (["A+", "A-", "B"], ["a+:a-"], ["A+:A-"]),
    ],
)
def test_groups_order_themselves(groups, specs, names):
    cells = [*groups * 10, groups[0].upper(), "n/a"]
    contrasts = find_contrasts("group", cells, specs, [])
    assert [contrast.name for contrast in contrasts] == names
    assert all(
        contrast.signs[-1] == 0 and contrast.signs[-2] == contrast.signs[0]
        for contrast in contrasts
    )


def sets_of(columns, specs=(), model="svm", empty=()):
    def numbers(name):
        return np.full(9, np.nan if name in empty else 1.0)

    return {s.name: s.columns for s in find_sets(columns, numbers, specs, model, ["group"], [])}


def test_the_studies_feature_sets():
    regions = ["left_h", "right_h", "h"]
    ends = ["zernike_0_0", "volume_mm3", "icv_share", "qc_pieces"]
    columns = [f"{r}_{end}" for r in regions for end in ends] + [
        "h_relative_volume",
        "h_asymmetry_index",
    ]
    columns += [f"{t}_{r}_suvr" for t in ("fdg", "pib") for r in regions] + [
        "fdg_qc_alignment",
        "MMSE",
        "group",
    ]
    sets = sets_of(columns)
    assert list(sets) == ["volume", "shape", "shape+volume", "fdg", "pib", "shape+fdg+pib"]
    assert sets["shape+volume"] == ["h_zernike_0_0", "left_h_icv_share", "right_h_icv_share"]
    assert sets["shape+fdg+pib"] == ["h_zernike_0_0", "fdg_h_suvr", "pib_h_suvr"]
    assert sets_of(columns, model="dqda")["volume"] == ["h_relative_volume", "h_asymmetry_index"]
    no_icv = [c for c in columns if "icv" in c or "relative" in c]
    assert sets_of(columns, empty=no_icv)["raw_volume"] == [
        "left_h_volume_mm3",
        "right_h_volume_mm3",
    ]
    assert sets_of(columns, ["x=pib, mmse,M*"])["x"] == ["pib_h_suvr", "MMSE"]


def test_joining_says_who_was_left_out_and_why(tmp_path, frame):
    labels = frame[["subject", "group", "age"]].rename(columns={"subject": "participant_id"})
    labels["participant_id"] = labels.participant_id.str.removeprefix("sub-")
    labels.loc[1, "group"], labels.loc[2, "age"] = "N/A", np.nan
    frame.loc[4, "left_hippocampus_volume_mm3"] = np.nan
    tables = [
        stored(tmp_path, frame.filter(regex="subject|zernike").drop(index=3), "a.csv"),
        stored(tmp_path, frame.filter(regex="subject|volume").drop(index=3)[::-1], "b.csv"),
    ]
    found = study(tables, labels=stored(tmp_path, labels[1:], "l.tsv", sep="\t"), covariates="age")
    assert found.about["left_out"] == {
        "not in l.tsv": ["sub-000"],
        "in no table of features": ["003"],
        "no group": ["sub-001"],
        "no age": ["sub-002"],
        "group MCI is in no contrast": [f"sub-0{n}" for n in range(14, 18)],
        "no left_hippocampus_volume_mm3": ["sub-004"],
    }
    assert found.results.feature_set.unique().tolist() == ["shape"]
    assert "skipped raw_volume in CTR:AD: only 9" in " ".join(found.about["notes"])
    assert "skipped group MCI: only 4" in found.about["notes"][0]


@pytest.mark.parametrize("style", ["bids", "oasis", "column", "labels by visit"])
def test_one_row_per_person(tmp_path, frame, style):
    both = pd.concat([frame.assign(visit=10, x=10), frame.assign(visit=2, x=2)], ignore_index=True)
    number, options = both.subject.str[4:], {}
    if style == "oasis":
        both["subject"] = "OAS2_0" + number + "_MR" + both.pop("visit").astype(str)
    elif style == "column":
        both = both.assign(who=number).drop(columns="visit")
        both["subject"], options = (
            "scan" + (100 * both.x + number.astype(int)).astype(str),
            {"person": "who"},
        )
    elif style == "bids":
        both["subject"] += "_ses-" + both.pop("visit").astype(str)
    else:
        both.loc[both.visit == 10, "group"] = both.group.replace({"MCI": "AD"})
        options = {"labels": stored(tmp_path, both[["subject", "visit", "group"]][::-1], "l.csv")}
    path = stored(tmp_path, both)

    def cohort(visit):
        return Cohort(Question([path], "group", visit=visit, **options))

    with pytest.raises(zg.SettingsError, match=r"has 2 rows.*--visit"):
        cohort(None)
    for visit, x in {
        "first": 2,
        "last": 10,
        **({} if style == "column" else {"ses-02": 2}),
    }.items():
        assert cohort(visit).numbers("x").tolist() == [x] * 30
    assert ("MCI" in cohort("last").people.text("group")) == (style != "labels by visit")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f[["subject", "group", "age"]], {}, "--feature-set.*The columns are: age"),
        (lambda f: f.rename(columns={"subject": "who"}), {}, "--id"),
        (lambda f: pd.concat([f, f[:1]]), {"visit": "first"}, "sub-000 has 2 rows"),
        (lambda f: f.assign(hippocampus_zernike_1_0="big"), {}, "line 2: .*'big' is not a number"),
        (None, {"target": "dx"}, "no column 'dx'"),
        (None, {"target": "age"}, "0 groups of 10 or more"),
        (None, {"contrasts": "CTR:MCI"}, "a group of 4, and needs 5"),
        (None, {"contrasts": "CTR:FTD"}, "nobody has group 'FTD'"),
        (None, {"contrasts": "CTR:CTR+AD"}, "two different groups"),
        (None, {"feature_sets": "leak=gr*"}, "matches no feature"),
        (None, {"covariates": "age,group"}, "cannot be a covariate"),
        (None, {"covariates": "subject"}, "30 different values"),
        (None, {"visit": "m99"}, "nobody has a visit"),
        (None, {"select": "none", "max_features": 3}, "keeps every feature"),
        (None, {"permutations": -1}, "whole number"),
    ],
)
def test_wrong_calls_are_explained(tmp_path, frame, change, options, message):
    with pytest.raises(zg.SettingsError, match=message):
        study(stored(tmp_path, change(frame) if change else frame), **options)


def test_the_same_study_from_excel_in_any_order_and_on_either_device(tmp_path, frame, gpu):
    clean = study(stored(tmp_path, frame), permutations=3, covariates="age,sex")
    text = frame[::-1].to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "excel.csv").write_text(f"Cohort 2;;\n\n{text}", encoding="utf-8-sig")
    excel = study(tmp_path / "excel.csv", permutations=3, covariates=["Age", "SEX"])
    on_gpu = study(tmp_path / "t.csv", permutations=3, covariates="age,sex", device=gpu)
    for name, table in clean.tables.items():
        pd.testing.assert_frame_equal(excel.tables[name], table)
        pd.testing.assert_frame_equal(on_gpu.tables[name], table, atol=5e-3)
    assert not study(tmp_path / "t.csv", seed=1).results.equals(study(tmp_path / "t.csv").results)


def test_the_command_writes_every_table_and_finds_the_planted_feature(tmp_path, frame):
    frame["group"] = frame.group.replace({"AD": "=AD"})
    path, out = stored(tmp_path, frame), tmp_path / "study"
    call = "classify", path, "--target", "group", "-o", out, "--resamples", "10", "--device", "cpu"
    status, messages = run(*call, "--permutations", "19")
    assert (status, "optimistic" in messages) == (0, True)
    results = read(out / "results.csv")
    assert results.columns.tolist() == COLUMNS
    assert len(results) == 3 * 2 * 5
    score = results.set_index(["feature_set", "protocol", "metric"]).estimate
    assert (
        score["shape", "nested", "balanced_accuracy"] > 0.85 > score["raw_volume", "nested", "auc"]
    )
    assert read(out / "p_values.csv").set_index("feature_set").p["shape"] == 0.05
    selected = read(out / "selected.csv").query("feature_set == 'shape'").iloc[0]
    assert (selected.feature, selected.frequency) == ("hippocampus_zernike_3_0", 1)
    gain = read(out / "differences.csv").set_index(
        ["feature_set", "baseline", "protocol", "metric"]
    )
    expected = score["shape+raw_volume", "nested", "auc"] - score["raw_volume", "nested", "auc"]
    assert gain.estimate["shape+raw_volume", "raw_volume", "nested", "auc"] == pytest.approx(
        expected
    )
    assert (len(read(out / "accuracy_by_c.csv")), len(read(out / "scores.csv"))) == (
        3 * 1013,
        3 * 26,
    )

    (out / "mine.txt").write_text("kept")
    assert run(*call, "--contrast", "CTR+MCI:=AD")[0] == 0
    assert [p.name[:9] for p in (out / "models").iterdir()] == ["CTR+MCI_v"] * 3
    assert ((out / "p_values.csv").exists(), (out / "mine.txt").exists()) == (False, True)
    assert run("classify", out / "scores.csv", *call[2:])[0] == 2


@pytest.mark.parametrize(
    "options", [{}, {"select": "pca"}, {"select": "none"}, {"model": "dqda", "permutations": 0}]
)
def test_stored_models_classify_new_subjects(tmp_path, frame, rng, options):
    frame["hippocampus_zernike_3_0"] += 0.5 * frame.age
    frame["hippocampus_zernike_2_0"] = frame["hippocampus_zernike_3_0"] + rng.normal(size=30)
    frame["hippocampus_zernike_1_0"] = 0
    study(stored(tmp_path, frame), output=tmp_path, covariates="age,sex", **options)
    new = frame[frame.group != "MCI"].reset_index(drop=True)
    new.loc[0, "sex"], new.loc[1, "hippocampus_zernike_3_0"] = "?", np.nan
    model = tmp_path / "models/CTR_vs_AD__shape+raw_volume.json"
    assert "hippocampus_zernike_1_0" not in json.loads(model.read_text())["features"]
    found = predict(model, stored(tmp_path, new.drop(columns="group"), "new.csv"))
    assert found.note[0] == "no known sex"
    assert found.prediction.isna()[0]
    assert (found.prediction == new.group)[2:].mean() > 0.9


def test_predict_refuses_other_settings_and_other_files(tmp_path):
    for seed in range(10):
        save(tmp_path / f"in/s{seed}.nii", brain(seed, [1, 2]))
    labels = pd.DataFrame({"subject": [f"s{n}" for n in range(10)], "group": list("ab" * 5)})
    extract(tmp_path / "in", table := tmp_path / "f.csv", regions="h=1")
    study(table, output=tmp_path, labels=stored(tmp_path, labels), contrasts="a:b")
    model, out = tmp_path / "models/a_vs_b__shape.json", tmp_path / "p.csv"
    assert run("predict", model, table, "-o", out)[0] == 0
    assert set(read(out).prediction) == {"a", "b"}
    for change in ({"scale": "farthest"}, {"regions": "h=1+2"}, {"mode": "voxel"}):
        extract(tmp_path / "in", table, **{"regions": "h=1"} | change)
        with pytest.raises(zg.SettingsError, match=f"other settings: {next(iter(change))}"):
            predict(model, table)
    (tmp_path / "f.csv.json").unlink()
    with pytest.raises(zg.SettingsError, match="--trust-settings"):
        predict(model, table)
    assert len(predict(model, table, trust_settings=True)) == 10
    with pytest.raises(zg.SettingsError, match="is an input"):
        predict(model, table, table, trust_settings=True)
    sound = json.loads(model.read_text())
    for broken, message in (
        ([], "not a model"),
        (sound | {"format_version": 2}, "newer"),
        (sound | {"factor": [1] * 9}, "corrupt"),
    ):
        model.write_text(json.dumps(broken))
        with pytest.raises(zg.SettingsError, match=message):
            predict(model, table)


def test_constant_features_score_chance(tmp_path, frame):
    flat = frame[["subject", "group"]].assign(a_zernike_0_0=1.1, a_zernike_1_1=0, a_zernike_2_0=3)
    for model in ("svm", "dqda"):
        found = study(stored(tmp_path, flat), output=tmp_path / model, model=model, permutations=0)
        assert (found.results.query("metric == 'auc'").estimate == 0.5).all()
        assert "every feature is constant" in found.about["notes"][-1]


def test_real_tables(real, tmp_path):
    oasis = real / "data/tables/OASIS-hippocampus.csv"
    options = {"target": "CDR", "feature_sets": "volume=*HippoVol", "contrasts": "0:0.5+1+2"}
    for model in ("svm", "dqda"):
        results = study(oasis, id_column="ID", model=model, permutations=0, **options).results
        assert results.query("metric == 'auc'").estimate.between(0.75, 0.84).all()
    longitudinal = real / "data/tables/oasis_longitudinal.csv"
    with pytest.raises(zg.SettingsError, match="--visit"):
        study(longitudinal, feature_sets="brain=nWBV")
    assert study(longitudinal, feature_sets="brain=nWBV", visit="first").about["people"] == 150

    zg.extract(real / "data/epilepsy/meshes", table := tmp_path / "t.csv")
    found = study(table, labels=real / "data/epilepsy/participants.tsv")
    assert found.about["sizes"][0] | {"feature_set": ""} == {
        "contrast": "control:patient",
        "feature_set": "",
        "negatives": 91,
        "positives": 102,
    }
    assert found.results.query("metric == 'balanced_accuracy'").estimate.between(0.68, 0.86).all()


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
        ("h_volume_mm3", {"threshold": 0.5}, True),
    ],
)
def test_the_settings_that_bear_on_a_column(tmp_path, column, change, matters):
    tables = []
    for name, options in (("a.csv", {}), ("b.csv", change)):
        tables.append(read_table(stored(tmp_path, pd.DataFrame({column: [1]}), name)))
        settings = Recipe.of(Settings(), features="shape,volume,pet", **options).described()
        (tmp_path / f"{name}.json").write_text(json.dumps({"settings": settings}))
    first, second = (settings_of([table], [column]) for table in tables)
    assert (first != second) == matters
    with pytest.raises(zg.FileError, match="extract them alike") if matters else nullcontext():
        settings_of(tables, [column])
