"""`results.csv` itself, against the same protocols written out with scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from statsmodels.stats.proportion import proportion_confint

from bench import coverage
from zernike_gpu.classify import papers, roc
from zernike_gpu.classify.learners.ridge import PENALTIES
from zernike_gpu.classify.problem import Draw
from zernike_gpu.classify.splits import Splits
from zernike_gpu.classify.targets import Contrast, Measurement

from ..support.problems import estimates, problem_of, stored, study
from ..support.studies import read

Y = np.repeat([0.0, 1.0], [20, 20])


@pytest.fixture
def X(rng):
    return rng.normal(size=(40, 5)) + Y[:, None] * [0, 0.9, 0, 0.7, 0.2]


def table_of(X, target=Y, **columns):
    table = pd.DataFrame(X).add_prefix("h_zernike_").add_suffix("_0")
    return table.assign(subject=[f"s{n:02}" for n in range(len(X))], group=target, **columns)


def results_in(folder, protocol, feature_set="shape"):
    rows = read(folder / "results.csv")
    return rows[(rows.protocol == protocol) & (rows.feature_set == feature_set)].set_index("metric")


def rng_of(target, draw):
    return problem_of(target=target).rng(draw)


def test_the_papers_protocol(tmp_path, X, monkeypatch):
    monkeypatch.setattr(papers, "PAPER_CS", Cs := papers.PAPER_CS[[0, 2, 9, 99, 999]])
    study(stored(tmp_path, table_of(X)), output=tmp_path, paper=True, resamples=12)
    x, chosen = scale(X), []

    def auc_with(column):
        own = x[:, [*chosen, column]]
        return roc_auc_score(Y, LogisticRegression(C=100).fit(own, Y).decision_function(own))

    for _ in range(2):
        chosen.append(max((column for column in range(5) if column not in chosen), key=auc_with))
    assert read(tmp_path / "selected.csv").feature.tolist() == [f"h_zernike_{n}_0" for n in chosen]

    def scores(counts, C):
        rows = np.arange(40).repeat(counts)
        w = SVC(kernel="linear", C=C, tol=1e-9).fit(x[rows][:, chosen], Y[rows]).coef_[0]
        # Where many intercepts are best, ours is their midpoint.
        margins, signs = x[:, chosen] @ w, 2 * Y - 1
        kinks = (signs - margins)[rows]
        loss = np.maximum(0, 1 - signs * (margins + kinks[:, None])) @ counts
        return margins + np.mean(np.percentile(kinks[loss < loss.min() + 1e-6], [0, 100]))

    resamples = Splits.bootstrap(rng_of(Contrast("", Y), Draw.RESAMPLES), Y, 12).weights
    by_c = np.array([[scores(counts, C) for counts in resamples] for C in Cs])
    curve = ((by_c > 0) == Y).mean((1, 2))
    assert read(tmp_path / "accuracy_by_c.csv").accuracy.tolist() == pytest.approx(curve)
    best, found = by_c[curve.argmax()], results_in(tmp_path, "paper")
    for metric, values in {
        "accuracy": ((best > 0) == Y).mean(1),
        "sensitivity": (best[:, Y == 1] > 0).mean(1),
        "specificity": (best[:, Y == 0] <= 0).mean(1),
        "auc": [roc_auc_score(Y, own) for own in best],
    }.items():
        expected = [np.mean(values), *np.percentile(values, [2.5, 97.5])]
        assert found.loc[metric, ["estimate", "low", "high"]].tolist() == pytest.approx(expected)


def held_out_by_ridge(X, target, splits):
    """Each split's held-out people and their scores."""
    for trains in splits:
        model = make_pipeline(StandardScaler(), RidgeCV(X.shape[1] * PENALTIES))
        yield ~trains, model.fit(X[trains], target[trains]).predict(X[~trains])


def folds_of(target):
    return Splits.folds(rng_of(target, Draw.FOLDS), target.strata, 10).weights


def test_the_result_its_interval_and_the_gain(tmp_path, X, rng):
    volume = rng.normal(-Y, 1)
    table = table_of(X, h_volume_mm3=volume)
    study(stored(tmp_path, table), output=tmp_path)
    folds = folds_of(Contrast("", Y))
    shape, alone = (
        np.array([roc_auc_score(Y[out], own) for out, own in held_out_by_ridge(x, Y, folds)])
        for x in (X, volume[:, None])
    )

    def error(by_fold):
        return 1.15 * np.sqrt((1 / 100 + 1 / 9) * by_fold.var(ddof=1))

    auc, found = shape.mean(), results_in(tmp_path, "nested").loc["auc"]
    size = auc * (1 - auc) / error(shape) ** 2
    expected = [auc, *proportion_confint(auc * size, size, method="wilson")]
    assert [found.estimate, found.low, found.high] == pytest.approx(expected)
    assert (found.interval_kind, found.model, found.index[-1]) == ("confidence", "ridge", "model")

    gain = read(tmp_path / "differences.csv").query("feature_set == 'shape' and metric == 'auc'")
    expected = (shape - alone).mean() + np.array([0, -1.959964, 1.959964]) * error(shape - alone)
    assert gain[["estimate", "low", "high"]].to_numpy()[0] == pytest.approx(expected)
    curve = read(tmp_path / "roc.csv").query("feature_set == 'shape'")
    area = np.trapezoid(curve.true_positive_rate, curve.false_positive_rate)
    assert area == pytest.approx(auc, abs=1e-3)


def test_an_interval_of_noise_reaches_chance(rng):
    """With equal means in both groups, every fold's model points the wrong way."""
    volume = rng.normal(size=len(Y))
    volume -= np.where(Y, volume[Y == 1].mean(), volume[Y == 0].mean())
    results = study(table_of(rng.normal(size=(len(Y), 3)), h_volume_mm3=volume)).results
    auc = results.query("feature_set != 'shape' and metric == 'auc'").iloc[0]
    assert auc.estimate < 0.3
    assert auc.high == 0.5


def test_the_matched_auc(tmp_path, X):
    site = np.tile([0, 0, 0, 1], 10) ^ Y.astype(int)
    study(stored(tmp_path, table_of(X, site=site)), output=tmp_path)
    indicators = np.eye(2)[site]
    propensity = LogisticRegression(C=3, tol=1e-10).fit(indicators, Y).predict_proba(indicators)
    weights, aucs, pairs = abs(Y - propensity[:, 1]), [], []
    for out, scores in held_out_by_ridge(X, Y, folds_of(Contrast("", Y))):
        aucs.append(roc_auc_score(Y[out], scores, sample_weight=weights[out]))
        pairs.append((weights * Y)[out].sum() * (weights * (1 - Y))[out].sum())
    found = results_in(tmp_path, "nested").estimate["matched_auc"]
    assert found == pytest.approx(np.average(aucs, weights=pairs), abs=1e-6)


def test_each_site_is_left_out_in_turn(tmp_path, X):
    site = np.array(list("ABC"))[np.arange(40) % 3]
    table = table_of(X, site=site)
    study(stored(tmp_path, table), output=tmp_path, holdout="site", match="none")
    splits = [site != name for name in "ABC"]
    for name, (out, scores) in zip("ABC", held_out_by_ridge(X, Y, splits)):
        found = results_in(tmp_path, f"holdout:{name}").loc["auc"]
        assert found.low < found.estimate == pytest.approx(roc_auc_score(Y[out], scores))
    pooled = results_in(tmp_path, "holdout").estimate["accuracy"]
    own = [results_in(tmp_path, f"holdout:{name}").estimate["accuracy"] for name in "ABC"]
    assert pooled == pytest.approx(np.average(own, weights=[14, 13, 13]))


def test_a_number_is_regressed_on(tmp_path, X, rng):
    mmse = (25 + X[:, 1] + rng.normal(size=40)).round(1)
    found = study(stored(tmp_path, table_of(X, mmse)), output=tmp_path, paper=True)
    held_out = list(held_out_by_ridge(X, mmse, folds_of(Measurement("", mmse))))
    truth = np.array([mmse[out] for out, _ in held_out])
    scores = np.array([own for _, own in held_out])
    within = [(truth - truth.mean(1, keepdims=True)).ravel(), scale(scores, axis=1).ravel()]
    results = results_in(tmp_path, "nested")
    assert results.estimate.to_dict() == pytest.approx(
        {
            "r": np.corrcoef(within)[0, 1],
            "r2": r2_score(truth.ravel(), scores.ravel()),
            "mae": mean_absolute_error(truth.ravel(), scores.ravel()),
        }
    )
    assert ((results.low < results.estimate) & (results.estimate < results.high)).all()
    assert set(found.results.protocol) == {"nested"}


def test_models_are_compared_on_the_same_folds(X):
    both = study(table_of(X), model="ridge,svm")
    by_model = estimates(both, "shape").set_index("model", append=True).estimate
    alone = study(table_of(X), select="forward")
    assert set(alone.results.model) == {"svm"}
    assert by_model["auc", "svm"] == estimates(alone, "shape").estimate["auc"]
    gain = estimates(both, "shape", table="differences").loc["auc"]
    assert gain.baseline == "ridge:shape"
    assert gain.estimate == pytest.approx(by_model["auc", "svm"] - by_model["auc", "ridge"])


@pytest.mark.parametrize("sizes", [(2, 2), (3, 1), (250, 150)])
def test_the_mean_roc_curve_has_the_mean_area(rng, sizes):
    truth = np.tile(np.repeat([0, 1], sizes), (20, 1))
    scores = rng.normal(truth, 1).round(1) * rng.uniform(0.1, 10, (20, 1))
    false, true = roc.mean_roc(scores, truth).values()
    expected = np.mean([roc_auc_score(*split) for split in zip(truth, scores)])
    assert np.trapezoid(true, false) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("model", "draws"), [("ridge", 30), ("dqda", 30), ("svm", 8)])
def test_intervals_cover_the_truth(model, draws):
    """A quick version of `python -m bench.coverage`."""
    population = coverage.POPULATIONS["strong"]._replace(descriptors=8)
    held = [coverage.covered(seed, population, (20, 20), model) for seed in range(draws)]
    assert pd.DataFrame(held).mean(axis=None) >= 0.87
