"""From people's tables to contrasts and feature sets, and on to a study's tables."""

import numpy as np
import pandas as pd
import pytest

import zernike_gpu as zg
from bench import published
from zernike_gpu.classify import predict, run_stats
from zernike_gpu.classify.contrasts import Groups
from zernike_gpu.classify.feature_sets import Features
from zernike_gpu.classify.people import People

from ..support.problems import cohort_table, estimates, stored, study
from ..support.studies import brain, extract, read, run, save

COLUMNS = "contrast feature_set protocol metric estimate low high interval_kind model"


@pytest.fixture
def frame(rng):
    return cohort_table(rng)


@pytest.mark.parametrize(
    ("names", "specs", "expected"),
    [
        (["AD", "mci", "CN"], [], ["CN:mci", "CN:AD", "mci:AD"]),
        (["patient", "Control"], [], ["Control:patient"]),
        (["10", "0,5", "2.0"], [], ["0.5:2", "0.5:10", "2:10"]),
        (["FTD", "hc"], [], ["hc:FTD"]),
        (["+", "-"], [], ["-:+"]),
        (["0", ".5", "1"], ["0:0.5+1+2"], ["0:0.5+1"]),
        (["A+", "A-", "B"], ["a+:a-"], ["A+:A-"]),
    ],
)
def test_groups_order_themselves(names, specs, expected):
    groups = Groups("group", [*names * 10, names[0].upper(), None])
    contrasts = groups.named_contrasts(specs, []) if specs else groups.every_contrast([])
    assert [contrast.name for contrast in contrasts] == expected
    for contrast in contrasts:
        np.testing.assert_equal(contrast.values[-2:], [contrast.values[0], np.nan])


def sets_of(columns, specs=(), pools_volumes=False, empty=()):
    table = pd.DataFrame({name: np.nan if name in empty else 1.0 for name in columns}, range(9))
    features = Features(People([table.assign(subject=range(9))]), reserved=["group"])
    return {each.name: each.columns for each in features.sets(specs, pools_volumes, [])}


def test_the_studies_feature_sets():
    regions = ["left_h", "right_h", "h"]
    ends = ["zernike_0_0", "volume_mm3", "icv_share", "qc_pieces"]
    columns = [f"{region}_{end}" for region in regions for end in ends]
    columns += [f"{tracer}_{region}_suvr" for tracer in ("fdg", "pib") for region in regions]
    columns += ["h_relative_volume", "h_asymmetry_index", "fdg_qc_alignment", "MMSE", "group"]
    sets = sets_of(columns)
    assert " ".join(sets) == "volume shape shape+volume fdg pib shape+fdg+pib shape+volume+fdg+pib"
    assert sets["shape+volume"] == ["h_zernike_0_0", "left_h_icv_share", "right_h_icv_share"]
    assert sets["shape+fdg+pib"] == ["h_zernike_0_0", "fdg_h_suvr", "pib_h_suvr"]
    pooled = sets_of(columns, pools_volumes=True)["volume"]
    assert pooled == ["h_relative_volume", "h_asymmetry_index"]
    no_icv = [name for name in columns if "icv" in name or "relative" in name]
    raw = sets_of(columns, empty=no_icv)["raw_volume"]
    assert raw == ["left_h_volume_mm3", "right_h_volume_mm3"]
    assert sets_of(columns, ["x=pib, mmse,M*"])["x"] == ["pib_h_suvr", "MMSE"]


def test_columns_of_the_labels_make_a_clinical_baseline(frame, rng):
    labels = frame[["subject", "group"]].assign(MMSE=rng.normal(27, 2, 30))
    labels["apoe"] = np.where(frame.group == "AD", rng.choice(["e3/e4", "e4/e4"], 30), "e3/e3")
    features = frame.drop(columns="group")
    found = study(features, labels=labels, feature_sets="clinical=MMSE,APOE")
    model = next(each for each in found.models if each["feature_set"] == "clinical")
    assert model["features"] == ["MMSE", "apoe=e3/e3", "apoe=e3/e4", "apoe=e4/e4"]
    assert estimates(found, "clinical").estimate["auc"] == 1
    called = predict(model, features, labels=labels).prediction
    assert ((called == "AD") == (frame.group == "AD")).all()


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
    assert found.results.feature_set.unique().tolist() == ["shape", "confounds"]
    assert "skipped raw_volume in CTR:AD: only 9" in " ".join(found.about["notes"])
    assert "skipped group MCI: only 4" in found.about["notes"][0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f[["subject", "group", "age"]], {}, "--feature-set.*The columns are: age"),
        (lambda f: f.rename(columns={"subject": "who"}), {}, "--id"),
        (lambda f: pd.concat([f, f[:1]]), {"visit": "first"}, "sub-000 has 2 rows"),
        (lambda f: f.assign(hippocampus_zernike_1_0="big"), {}, "line 2: .*'big' is not a number"),
        (None, {"target": "dx"}, "no column 'dx'"),
        (None, {"target": "age", "model": "svm"}, "age is a number, which svm cannot predict"),
        (None, {"contrasts": "CTR:MCI"}, "a group of 4, and needs 5"),
        (None, {"contrasts": "CTR:FTD"}, "nobody has group 'FTD'"),
        (None, {"contrasts": "CTR:CTR+AD"}, "two different groups"),
        (None, {"feature_sets": "leak=gr*"}, "matches no feature"),
        (None, {"covariates": "age,group"}, "cannot be a covariate"),
        (None, {"covariates": "subject"}, "30 different values"),
        (None, {"match": "coil"}, "no column 'coil'"),
        (lambda f: f.assign(site="A"), {"holdout": "site"}, "everyone has the same site"),
        (None, {"visit": "m99"}, "nobody has a visit"),
        (None, {"model": "forest"}, "choose among ridge, svm, dqda"),
        (None, {"model": "ridge", "select": "pca"}, "--select is for the SVM"),
        (None, {"select": "none", "max_features": 3}, "keeps every feature"),
        (None, {"permutations": -1}, "whole number"),
    ],
)
def test_wrong_calls_are_explained(tmp_path, frame, change, options, message):
    with pytest.raises(zg.SettingsError, match=message):
        study(stored(tmp_path, change(frame) if change else frame), **options)


def test_the_same_study_from_excel_or_a_dataframe_and_on_either_device(tmp_path, frame, gpu):
    call = {"permutations": 3, "covariates": "age,sex"}
    clean = study(stored(tmp_path, frame), **call)
    text = frame[::-1].to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "excel.csv").write_text(f"Cohort 2;;\n\n{text}", encoding="utf-8-sig")
    for other in (study(tmp_path / "excel.csv", **call), study(frame, device=gpu, **call)):
        for name, table in clean.tables.items():
            pd.testing.assert_frame_equal(other.tables[name], table)
    assert not study(frame, seed=1).results.equals(study(frame).results)


def test_extracts_dataframe_goes_straight_in(tmp_path):
    for seed in range(12):
        save(tmp_path / f"in/s{seed}.nii", brain(seed, [1, 2]))
    labels = pd.DataFrame({"subject": [f"s{n}" for n in range(12)], "group": list("ab" * 6)})
    table = extract(tmp_path / "in", tmp_path / "f.csv", regions="h=1")
    call = {"target": "group", "labels": labels, "contrasts": "a:b"}
    in_memory, on_disk = (study(each, **call) for each in (table, tmp_path / "f.csv"))
    pd.testing.assert_frame_equal(in_memory.results, on_disk.results)
    assert in_memory.models == on_disk.models
    assert predict(on_disk.models[1], table).score.notna().all()
    assert len(run_stats(table, **call).results) == 9 + 1


def test_the_command_writes_every_table_and_finds_the_planted_feature(tmp_path, frame):
    frame["group"] = frame.group.replace({"AD": "=AD"})
    path, out = stored(tmp_path, frame.drop(columns=["age", "sex"])), tmp_path / "study"
    call = "classify", path, "--target", "group", "-o", out, "--resamples", "10", "--device", "cpu"
    status, messages = run(*call, "--permutations", "19")
    assert (status, "ridge regression on shape + volume" in messages) == (0, True)
    results = read(out / "results.csv")
    assert results.columns.tolist() == COLUMNS.split()
    assert results.groupby(["protocol", "model", "interval_kind"]).size().to_dict() == {
        ("nested", "ridge", "confidence"): 15,
        ("paper", "svm", "optimistic_resample_spread"): 15,
    }
    auc = results.query("protocol == 'nested' and metric == 'auc'").set_index("feature_set")
    assert auc.low["shape"] > 0.5 > auc.low["raw_volume"]
    assert read(out / "p_values.csv").set_index("feature_set").p["shape"] == 0.05
    selected = read(out / "selected.csv").query("feature_set == 'shape'").iloc[0]
    assert (selected.feature, selected.frequency) == ("hippocampus_zernike_3_0", 1)
    assert len(read(out / "scores.csv")) == 3 * 26
    assert ",=AD" not in (out / "table_1.csv").read_text()
    assert run("classify", out / "scores.csv", *call[2:])[0] == 2


@pytest.mark.parametrize("model", ["ridge", "svm", "dqda"])
def test_constant_features_score_chance(tmp_path, frame, model):
    flat = frame[["subject", "group"]].assign(a_zernike_0_0=1.1, a_zernike_1_1=0, a_zernike_2_0=3)
    found = study(flat, output=tmp_path, model=model, paper=True, permutations=0)
    assert (found.results.query("metric == 'auc'").estimate == 0.5).all()
    assert "every feature is constant" in found.about["notes"][-1]


def test_real_tables(real):
    oasis = real / "data/tables/OASIS-hippocampus.csv"
    options = {"target": "CDR", "feature_sets": "volume=*HippoVol", "contrasts": "0:0.5+1+2"}
    found = estimates(study(oasis, model="ridge,svm,dqda", **options), "volume")
    assert found.estimate["auc"].between(0.77, 0.82).all()
    assert found.estimate["matched_auc"].between(0.70, 0.77).all()
    assert published.lost_to_random_sites(real / "data", draws=3).max() < 0.02

    longitudinal = real / "data/tables/oasis_longitudinal.csv"
    with pytest.raises(zg.SettingsError, match="--visit"):
        study(longitudinal, feature_sets="brain=nWBV")
    assert study(longitudinal, feature_sets="brain=nWBV", visit="first").about["people"] == 150


def test_shape_adds_to_volume_in_epilepsy(real):
    auc, gain = published.epilepsy(real / "data")
    assert auc.estimate >= 0.93
    assert gain.low > 0
