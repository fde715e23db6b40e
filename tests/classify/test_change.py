"""Rates of change, and the studies that take them."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import zernike_gpu as zg
from bench import change as truths
from zernike_gpu.classify import predict, rates_of_change, run_stats
from zernike_gpu.classify.answers import ABOVE
from zernike_gpu.classify.cohort import Cohort, CohortOptions
from zernike_gpu.classify.flips import flip_tests, variances
from zernike_gpu.classify.vertices import Surface
from zernike_gpu.kernels.device import CPU

from ..support.problems import stored, study
from ..support.studies import read, run

VOLUME = "left_hippocampus_volume_mm3"
PERCENT = f"{VOLUME}_percent_per_year"
MANUAL = Path(__file__).parents[2] / "docs/longitudinal.md"


@pytest.fixture
def scans(rng):
    """24 people with three scans each, in no order."""
    table = pd.DataFrame({"subject": np.repeat([f"sub-{n:02}" for n in range(24)], 3)})
    table["visit"] = [1, 2, 3] * 24
    table["days"] = rng.integers(200, 700, (24, 3)).cumsum(1).ravel()
    table["group"] = np.repeat(["CTR", "AD"] * 12, 3)
    table[VOLUME] = rng.normal(4000, 50, 72) - 0.5 * table.days * (table.group == "AD")
    return table.sample(frac=1, random_state=0)


def test_rates_are_least_squares_lines(scans, rng):
    scans["h_zernike_2_0"], scans["h_zernike_0_0"] = rng.normal(size=72), 0.1
    scans.loc[[0, 4, 6, 7], "h_zernike_2_0"] = np.nan
    scans.loc[3, VOLUME] = np.nan
    rates = rates_of_change(scans).set_index("subject")
    for person, own in scans.sort_values("days").groupby("subject"):
        years, row = own.days / 365.25, rates.loc[person]
        assert (row.scans, row.span_years) == (3, pytest.approx(np.ptp(years)))
        assert row.time_spread_years == pytest.approx(np.sqrt(3 * years.var(ddof=0)))
        for name in ("h_zernike_2_0", VOLUME):
            has = own[name].notna()
            if has.sum() < 2:
                assert np.isnan(row[name])
                continue
            line = np.polyfit(years[has], own[name][has], 1)
            assert row[name] == pytest.approx(line[0])
        assert row[PERCENT] == pytest.approx(100 * line[0] / np.polyval(line, years[has].min()))
    assert (rates.h_zernike_0_0 == 0).all()
    assert (rates.visit == "1").all()


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ({"EXAMDATE": ["2000-01-01", "2004-01-01", "2008-01-01"], "age": [70, 71, 72]}, {}),
        ({"days_to_visit": [100, 1561, 3022]}, {}),
        ({"age": [70.5, 74.5, 78.5], "visit": ["bl", "m06", "m12"]}, {}),
        ({"age": [70, 74, 78]}, {}),
        ({"AGE": 70.5, "VISCODE": ["bl", "m48", "ses-M096"]}, {}),
        ({"age": [70, 75, 78], "timepoint": ["baseline", "y4", "y8"]}, {}),
        ({"subject": [f"OAS30001_MR_d{day:04}" for day in (0, 1461, 2922)]}, {}),
        ({"t": [0, 48, 96], "days": [0, 1, 2]}, {"time": "t", "time_unit": "months"}),
        ({"when": ["13/1/2000", "13/1/2004", "13/1/2008"]}, {"time": "when"}),
        ({"code": ["bl", "m48", "m96"], "days": [0, 1, 2]}, {"time": "code"}),
    ],
)
def test_where_time_comes_from(times, options):
    table = pd.DataFrame({"subject": "a", VOLUME: [4000, 3600, 3200]} | times)[::-1]
    rates = rates_of_change(table, **options)
    assert rates[[VOLUME, PERCENT, "span_years"]].iloc[0].tolist() == pytest.approx([-100, -2.5, 8])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="days"), {}, "order of visits does not say"),
        (lambda t: t[t.visit == 1], {}, "nobody has two scans"),
        (lambda t: t[:0], {}, "nobody has two scans"),
        (lambda t: t.assign(**{VOLUME: np.nan}), {}, "nobody has values at two scans"),
        (lambda t: t.assign(days=t.visit), {}, "nobody's scans span six months"),
        (lambda t: t, {"time": "visit"}, "--time-unit"),
        (lambda t: t, {"time_unit": "days"}, "name that column too"),
        (lambda t: t, {"time": "days", "time_unit": "years"}, r"span [\d,]+ years"),
        (lambda t: t.assign(date="01/02/2020"), {}, "row 1: date .* day or its month first"),
        (lambda t: t.rename(columns={VOLUME: "v"}), {}, "--feature-set"),
        (lambda t: t, {"feature_sets": "x=group"}, "holds no numbers"),
        (rates_of_change, {}, "already holds rates"),
    ],
)
def test_wrong_calls_are_explained(scans, change, options, message):
    with pytest.raises(zg.SettingsError, match=message):
        rates_of_change(change(scans), **options)


def test_who_is_left_out_and_what_the_others_keep(tmp_path):
    (tmp_path / "f.csv").write_text(
        f"subject;date;{VOLUME};scanner\n"
        "P1_tp2;2020-07-01;3950,5;B\nP1_tp1;2020-01-02;4000,5;A\nP1_tp3;;1;B\n"
        "P2_tp1;2020-01-01;4000;A\nP2_tp2;2020-06-15;3900;A\nP3_tp1;2020-01-01;4000;A\n"
    )
    (tmp_path / "l.csv").write_text(
        "subject;timepoint;dx;site;score;scans\nP1;2;AD;007;1,5;b\nP1;1;=MCI;007;2,5;a\n"
    )
    call = "change", tmp_path / "f.csv", "--labels", tmp_path / "l.csv", "-o"
    status, messages = run(*call, tmp_path / "change.csv")
    assert (status, "the scanner changed between the scans of 1 people" in messages) == (0, True)
    (row,) = pd.read_csv(tmp_path / "change.csv", dtype=str).to_dict("records")
    kept = {"subject": "P1", "dx": "'=MCI", "site": "007", "score": "2.5", "first_scans": "a"}
    assert row.items() >= (kept | {"first_scan": "P1_tp1", "scanner": "A", "scans": "2"}).items()
    assert float(row[VOLUME]) == pytest.approx(-50 * 365.25 / 181)
    left_out = read(tmp_path / "change.left_out.csv")
    assert dict(zip(left_out.subject, left_out.reason)) == {
        "P1_tp3": "this scan has no time",
        "P2_tp1": "scans span under six months",
        "P3_tp1": "only one scan",
    }
    assert run(*call, tmp_path / "change.csv")[0] == 0
    (tmp_path / "change.trajectories.csv").write_text("mine")
    assert run(*call, tmp_path / "change.csv")[0] == run(*call, tmp_path / "f.csv")[0] == 2


def test_a_value_that_was_measured_once_has_no_rate(scans):
    once = scans[scans.visit == 1][["subject"]].assign(fdg_h_suvr=1.2)
    assert rates_of_change([scans, once]).fdg_h_suvr.isna().all()
    with pytest.raises(zg.SettingsError, match="nobody has two scans"):
        rates_of_change(once, labels=scans)


def test_a_score_in_the_labels_gets_a_rate_but_is_no_feature(scans):
    labels = scans[["subject", "visit"]].assign(MMSE=30 - scans.days / 365.25)
    rates = rates_of_change(scans, labels=labels, feature_sets="clinical=MMSE")
    assert rates.MMSE.to_numpy() == pytest.approx(-1)
    assert run_stats(rates, "group").results.feature.tolist() == [VOLUME, PERCENT]


@pytest.mark.parametrize("name", [VOLUME, "HippoVol", "thickness"])
def test_rates_and_plain_values_are_never_mixed_up(tmp_path, scans, name):
    plain, spec = scans.rename(columns={VOLUME: name}), f"own={name}"
    rates = rates_of_change(plain, tmp_path / "change.csv", feature_sets=spec)
    of_rates = study(tmp_path / "change.csv", feature_sets=spec).models
    of_plain = study(plain, visit="first", feature_sets=spec).models[-1]
    assert [model["features"] for model in of_rates] == [
        [name if name == "thickness" else f"{name}_percent_per_year"]
    ] * (name != "thickness") + [[name]]
    renamed = stored(tmp_path, rates, "renamed.csv")
    for model in of_rates:
        assert predict(model, rates).score.tolist() == predict(model, renamed).score.tolist()
        with pytest.raises(zg.SettingsError, match="zernike-gpu change"):
            predict(model, plain, trust_settings=True)
    for table in (rates, tmp_path / "change.csv"):
        with pytest.raises(zg.SettingsError, match="the model takes plain values"):
            predict(of_plain, table, trust_settings=True)


def test_each_volume_counts_once_and_in_percent(scans):
    for region in ("left_hippocampus", "right_hippocampus", "hippocampus"):
        scans[f"{region}_volume_mm3"] = scans[f"{region}_icv_share"] = scans[VOLUME]
    scans["hippocampus_relative_volume"] = scans["hippocampus_asymmetry_index"] = scans[VOLUME]
    features = Cohort(CohortOptions(features=[rates_of_change(scans)], target="group")).features
    sets = features.sets(["own=left*volume*"], pools_volumes=False, notes=[])
    assert {each.name: each.columns for each in sets} == {
        "volume": [PERCENT, PERCENT.replace("left", "right")],
        "own": [PERCENT],
    }
    (pooled,) = features.sets([], pools_volumes=True, notes=[])
    assert pooled.columns == [PERCENT.removeprefix("left_"), "hippocampus_asymmetry_index"]


def test_people_who_hardly_change_are_not_taken_for_one_person():
    scans = truths.noisy_scans(truths.Design((5, 60), ((20, 30), (0.5, 0.6))), seed=0)
    options = {"target": "group", "contrasts": ["CTR:AD"]}
    rates = rates_of_change(scans)
    assert len(Cohort(CohortOptions(features=[rates], **options)).people) == 65
    as_if_plain = pd.DataFrame(rates).filter(regex="subject|group|zernike")
    with pytest.raises(zg.SettingsError, match="the same person as"):
        Cohort(CohortOptions(features=[as_if_plain], **options))


def test_follow_up_alone_is_not_called_better_than_chance(tmp_path):
    rates = rates_of_change(truths.noisy_scans(truths.Design((50, 50), ((1, 5), (0.5, 2))), 1))
    assert study(rates, model="dqda", match="none").about["answers"][0]["verdict"] == ABOVE
    (answer,) = study(stored(tmp_path, rates), model="dqda").about["answers"]
    assert (answer["verdict"] != ABOVE, "follow-up" in answer["sentence"]) == (True, True)


def test_ridge_needs_no_overlap_in_follow_up(scans):
    scans["days"] = scans.visit * np.where(scans.group == "AD", 300, 900) + scans.index
    assert study(rates_of_change(scans)).about["answers"][0]["verdict"] == ABOVE


def test_the_error_rate_holds_where_permutation_fails():
    """A quick version of `python -m bench.change`."""
    design = truths.DESIGNS["60 long + 12 short"]
    shares = pd.DataFrame(truths.findings(design, seed) for seed in range(250)).mean()
    assert (
        max(shares["any vertex"], shares["any q"]) <= 0.08 < 0.8 < shares["any vertex, if permuted"]
    )


def test_flips_estimate_by_weighted_least_squares_on_either_device(rng, gpu):
    group, spread, age = np.arange(60) % 2.0, rng.uniform(0.4, 3, 60), rng.normal(size=(60, 1))
    true_variances = 0.2 + spread**-2
    rates = rng.normal(size=(60, 400)) * true_variances[:, None] ** 0.5 + age
    rates[:, 0] += 3 * group
    rates[:, 1] = 0
    fitted = variances(rates, sm.add_constant(age), group, spread)
    assert fitted / fitted.mean() == pytest.approx(true_variances / true_variances.mean(), rel=0.3)
    on_cpu, on_gpu = (
        flip_tests([Surface(rates, age)], group, spread, 99, np.random.default_rng(0), device)[0]
        for device in (CPU, gpu)
    )
    expected = sm.WLS(rates[:, 0], np.column_stack([group, sm.add_constant(age)]), 1 / fitted).fit()
    assert on_cpu.difference[0] == pytest.approx(expected.params[0])
    np.testing.assert_equal(on_cpu.p_fwe[:2], [0.01, np.nan])
    np.testing.assert_equal(on_cpu.p_fwe, on_gpu.p_fwe)


def test_the_manuals_walk_through_finds_a_planted_loss(tmp_path, monkeypatch):
    truths.write_study(tmp_path, people=32, loss=truths.LOSS)
    monkeypatch.chdir(tmp_path)
    said = ""
    for command in re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)[0].splitlines():
        status, messages = run(*shlex.split(command.replace("$SUBJECTS_DIR", "subjects"))[1:])
        assert status == 0, messages
        said += messages
    assert re.search(r"moved further inward, by 0\.\d+ mm a year", said)
    assert "16 reached Dementia within 3 years and 16 did not" in said
    assert "mm a year" in Path("rates/figures/stats_surface.svg").read_text()
    assert "positive (n = 16)" in Path("rates/figures/stats_trajectories.svg").read_text()
    assert "converted (n = 16)" in Path("conversion/figures/trajectories.svg").read_text()

    found = read(Path("rates/surface_tests.csv")).query("p_fwe < 0.05 and difference_mm < 0")
    gaps = np.linalg.norm(found[["x", "y", "z"]] - truths.PLACE, axis=1)
    assert (set(found.region), np.median(gaps) < 6) == ({"left_hippocampus"}, True)
    assert gaps[found.difference_mm.argmin()] < 4
    assert found.difference_mm.min() == pytest.approx(-truths.LOSS, abs=0.06)

    # The same from DataFrames; and no difference between the sexes, where none was planted.
    table = zg.extract("subjects", "features.csv", features="volume,surface")
    rates = rates_of_change(table, labels=pd.read_csv("clinical.csv"))
    on_disk = read(Path("change.csv")).filter(like="hippocampus")
    pd.testing.assert_frame_equal(rates[on_disk.columns], on_disk, check_dtype=False)
    tables = run_stats(rates, "PTGENDER", permutations=999, device="cpu").tables
    assert tables["surface_tests"].p_fwe.min() > 0.05
    assert len(tables["stats_trajectories"]) == len(table)


def test_oasis_2(real):
    rates = rates_of_change(
        real / "data/tables/oasis2_longitudinal_hippocampus.csv",
        id_column="MRI ID",
        time="MR Delay",
        time_unit="days",
        feature_sets="volume=*HippoVol",
    )
    groups = rates.groupby("Group")
    assert groups.size().tolist() == [14, 64, 72]
    medians = groups[["LeftHippoVol", "LeftHippoVol_percent_per_year"]].median().round(2)
    assert medians.to_numpy().tolist() == [[-52.79, -1.62], [-57.71, -1.86], [-23.65, -0.69]]
