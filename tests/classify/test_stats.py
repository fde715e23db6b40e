import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.interpolate import CubicSpline
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from zernike_gpu.classify import roc, run_stats
from zernike_gpu.classify.logistic import logistic_models
from zernike_gpu.classify.stats import feature_tests
from zernike_gpu.classify.targets import Contrast, Measurement

from ..support.studies import read, run

SIGNS = np.repeat([-1, 1, 0], [25, 15, 5])
TRUTH = np.repeat([0, 1, np.nan], [25, 15, 5])
GROUPS = Contrast("a:b", TRUTH)


def p_of(fit, term):
    """Of a statsmodels fit's t, at Satterthwaite's degrees of freedom, from the whole matrices."""
    inverse = np.linalg.pinv(fit.model.exog)
    residual_maker = np.eye(inverse.shape[1]) - fit.model.exog @ inverse
    weights = np.diag((inverse[term] / residual_maker.diagonal()) ** 2)
    eigenvalues = np.linalg.eigvalsh(residual_maker @ weights @ residual_maker)
    return 2 * stats.t.sf(abs(fit.tvalues[term]), eigenvalues.sum() ** 2 / (eigenvalues**2).sum())


def test_delong_equals_proc(real):
    table = pd.read_csv(real / "data/tables/aSAH.csv")
    expected = json.loads((real / "expected/asah_delong.json").read_text())
    truth, names = (table.outcome == "Poor").to_numpy(float), list(expected["auc"])
    auc, covariance = roc.delong(table[names].to_numpy().T, truth)
    assert auc == pytest.approx(list(expected["auc"].values()), rel=1e-12)
    assert covariance.diagonal() == pytest.approx(
        list(expected["delong_variance"].values()), rel=1e-12
    )
    for pair, value in expected["delong_covariance"].items():
        assert covariance[tuple(map(names.index, pair.split(",")))] == pytest.approx(
            value, rel=1e-12
        )
    assert roc.auc_test(table.ndka, truth)[1:3] == pytest.approx(
        expected["ci95"]["ndka"], rel=1e-12
    )
    for pair, test in expected["paired_test"].items():
        found = roc.auc_difference(*(table[name] for name in pair.split("-")), truth)
        assert found[1:] == pytest.approx([*test["ci95"], test["p"]], rel=1e-10)


def test_the_auc_of_tied_scores_equals_scikit_learns(rng):
    truth, scores = TRUTH[:40], (rng.normal(size=40) + SIGNS[:40]).round()
    assert roc.auc_test(scores, truth).estimate == pytest.approx(roc_auc_score(truth, scores))


def test_feature_tests_equal_scipy_and_statsmodels(rng):
    X = rng.normal(size=(45, 6)) * (2 + SIGNS[:, None]) + SIGNS[:, None] * np.arange(6) / 3
    X[:4, 1], X[:, 5] = np.nan, 0.1
    plain = feature_tests(X, GROUPS, X[:, :0])
    welch = stats.ttest_ind(X[SIGNS > 0, :5], X[SIGNS < 0, :5], equal_var=False, nan_policy="omit")
    assert plain[["t", "p"]][:5].T.to_numpy() == pytest.approx(np.array(welch[:2]))
    assert plain.q[:5].to_numpy() == pytest.approx(multipletests(welch.pvalue, method="fdr_bh")[1])
    assert plain[["t", "p", "q"]].iloc[5].isna().all()
    student = stats.ttest_ind(X[SIGNS > 0, 3], X[SIGNS < 0, 3]).statistic
    assert plain.effect_size[3] == pytest.approx(student * (1 / 25 + 1 / 15) ** 0.5 * (1 - 3 / 151))

    Z = np.c_[rng.normal(70, 8, 45) + 3 * SIGNS, np.eye(2)[np.arange(45) % 2]]
    adjusted = feature_tests(X, GROUPS, Z).iloc[3]
    fit = sm.OLS(X[:40, 3], np.c_[SIGNS > 0, Z][:40]).fit(cov_type="HC3", use_t=True)
    assert [adjusted.difference, adjusted.t, adjusted.p] == pytest.approx(
        [fit.params[0], fit.tvalues[0], p_of(fit, 0)]
    )
    assert feature_tests(X, GROUPS, SIGNS[:, None] * 1.0).p.isna().all()


def test_small_p_are_as_rare_as_they_say_where_site_and_group_go_together(rng):
    truth, site = np.repeat([0.0, 1.0], 40), np.repeat([0.0, 1, 0, 1], [32, 8, 8, 32])
    found = feature_tests(rng.normal(size=(80, 50_000)), Contrast("a:b", truth), site[:, None])
    assert 0.0005 < (found.p < 0.002).mean() < 0.0024


def test_a_slope_equals_statsmodels(rng):
    mmse, age = rng.normal(26, 3, 45), rng.normal(70, 8, (45, 1))
    X = 40 * mmse[:, None] - 20 * age + rng.normal(0, 300, (45, 1))
    found = feature_tests(X, Measurement("mmse", mmse), age).iloc[0]
    fit = sm.OLS(X, sm.add_constant(np.c_[mmse, age])).fit(cov_type="HC3", use_t=True)
    assert [found.slope, found.t, found.p] == pytest.approx(
        [fit.params[1], fit.tvalues[1], p_of(fit, 1)]
    )
    residuals = [sm.OLS(each, sm.add_constant(age)).fit().resid for each in (X, mmse)]
    assert found.effect_size == pytest.approx(np.corrcoef(residuals)[0, 1])


def test_the_adjusted_tests_and_table_1(rng):
    frame = pd.DataFrame({"id": range(40), "dx": np.where(SIGNS[:40] > 0, "AD", "CTR")})
    frame["age"], frame["sex"] = rng.normal(70 + 4 * SIGNS[:40], 6), np.tile(list("FFMMM"), 8)
    frame["h_volume_mm3"] = rng.normal(6000 - 40 * frame.age, 100)
    found = run_stats(frame, "dx")
    knots = np.quantile(frame.age, [0.05, 0.35, 0.65, 0.95])
    spline = CubicSpline(knots, np.eye(4), bc_type="natural")
    inside = frame.age.clip(knots[0], knots[-1])  # Beyond its knots, the spline is straight.
    basis = spline(inside) + spline(inside, 1) * (frame.age - inside).to_numpy()[:, None]
    design = np.c_[TRUTH[:40], frame.sex == "F", basis]
    fit = sm.OLS(frame.h_volume_mm3.to_numpy(), design).fit(cov_type="HC3", use_t=True)
    row = found.results.iloc[0]
    assert [row.adjusted_t, row.adjusted_p] == pytest.approx([fit.tvalues[0], p_of(fit, 0)])
    assert row.p < 0.05 < row.adjusted_p
    assert "adjusted for age and sex, nothing was found" in found.about["answers"][0]["sentence"]

    table_1, ages = found.tables["stats_table_1"], frame.age[25:]
    assert table_1.AD.tolist() == [
        "15",
        f"{ages.mean():.1f} ({ages.std():.1f})",
        "",
        "6 (40)",
        "9 (60)",
    ]


def test_adnis_code_for_missing(real):
    found = run_stats(real / "cases/adni_minus4/t.csv", "DX", covariates="PTEDUCAT")
    assert found.results.t[0] == pytest.approx(-1.36, abs=0.005)


def test_logistic_models_with_and_without_age(rng):
    volume, age = rng.normal(3000, 300, 45) - 150 * SIGNS, rng.normal(70, 8, 45) + 3 * SIGNS
    rows = pd.DataFrame(logistic_models(volume, age, TRUTH)).set_index(["model", "term"])
    fits = [
        sm.GLM(SIGNS[:40] > 0, sm.add_constant(x[:40]), sm.families.Binomial()).fit()
        for x in (age, np.c_[age, volume])
    ]
    row = rows.loc["feature+age", "feature"]
    assert row.p == pytest.approx(fits[1].pvalues[2], rel=1e-4)
    assert row.likelihood_ratio_p == pytest.approx(
        stats.chi2.sf(fits[0].deviance - fits[1].deviance, 1)
    )
    assert row.auc == pytest.approx(roc_auc_score(SIGNS[:40], fits[1].fittedvalues))
    assert not rows.separated.any()
    for apart in (volume + 9000 * SIGNS, np.where(np.arange(45) % 3, SIGNS, 0.0)):  # wholly; partly
        rows = pd.DataFrame(logistic_models(apart, age, TRUTH))
        assert rows.separated.tolist() == [1, 0, 1, 1]
        assert rows.p.isna().tolist() == [True, False, True, True]


def test_the_command(tmp_path, rng):
    frame = pd.DataFrame({"id": range(40), "dx": SIGNS[:40], "Age": rng.normal(70, 5, 40)})
    frame["Gender"], frame["h_volume_mm3"] = (
        rng.choice(["F", "male", "M"], 40),
        rng.normal(size=40) + 2 * frame.dx,
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    call = (
        "stats",
        tmp_path / "t.csv",
        "--target",
        "dx",
        "--feature",
        "h_volume_mm3",
        "-o",
        tmp_path,
    )
    assert run(*call)[0] == 0
    assert read(tmp_path / "feature_tests.csv").feature.tolist() == ["h_volume_mm3"]
    assert len(read(tmp_path / "logistic.csv")) == 4
    expected = [
        stats.ttest_ind(frame.Age[25:], frame.Age[:25]).pvalue,
        stats.chi2_contingency(pd.crosstab(frame.dx, frame.Gender == "F"), correction=False).pvalue,
    ]
    assert read(tmp_path / "demographics.csv").p.tolist() == pytest.approx(expected)
