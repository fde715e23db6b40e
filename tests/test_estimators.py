"""The scikit-learn estimators: its own checks, and agreement with the studies."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import zernike_gpu as zg
from zernike_gpu.classify import run_study

from .support import solids
from .support.studies import cohort, extract

CLASSIFIERS = {"ridge": zg.RidgeClassifier, "svm": zg.SvmClassifier, "dqda": zg.DqdaClassifier}


@parametrize_with_checks(
    [zg.RidgeClassifier(), zg.DqdaClassifier()]
    + [zg.SvmClassifier(select=way) for way in ("forward", "pca", "none")]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def shapes(rng):
    """Synthetic boxes, as masks and meshes, of which those in class 1 are longer."""
    y = np.arange(30) % 2
    sides = rng.integers(8, 10, (30, 3)) + np.outer(y, [8, 0, 0])
    boxes = [zg.Mask(np.ones(s, bool)) if i % 3 else solids.box(s) for i, s in enumerate(sides)]
    return boxes, y


@pytest.fixture
def table(rng):
    y = rng.permutation(np.arange(50) < 18)
    sides = ["left_hippocampus", "right_hippocampus", "hippocampus"]
    names = [f"{side}_zernike_{n}_0" for side in sides for n in range(0, 12, 2)]
    names += [f"{side}_volume_mm3" for side in sides] + ["hippocampus_qc_radius_mm", "icv_mm3"]
    values = rng.normal(size=(50, len(names))) + np.outer(y, rng.random(len(names)))
    return pd.DataFrame(values, columns=names), np.where(y, "b", "a")


def test_the_transformer_gives_named_descriptors(shapes):
    boxes = shapes[0][:4]
    transformer = clone(zg.ZernikeDescriptors(5, scale=20, region="box", device="cpu"))
    expected = zg.descriptors(boxes, 5, "cpu", scale=20)
    assert (transformer.fit_transform(iter(boxes)) == expected).all()
    transformer.set_output(transform="pandas")
    frame = transformer.transform(pd.Series(boxes, index=list("wxyz")))
    assert list(frame.index) == list("wxyz")
    assert list(frame)[2:5] == ["box_zernike_2_0", "box_zernike_2_2", "box_zernike_3_1"]
    assert (frame.to_numpy() == expected).all()


def test_the_transformer_takes_columns_of_shapes(shapes):
    frame = pd.DataFrame({"left": shapes[0][:3], "right": shapes[0][3:6]})
    both = make_column_transformer(
        (zg.ZernikeDescriptors(2, region="left"), "left"),
        (zg.ZernikeDescriptors(2, region="right"), ["right"]),
        verbose_feature_names_out=False,
    )
    result = both.set_output(transform="pandas").fit_transform(frame)
    assert (result["right_zernike_2_2"] == zg.descriptors(frame["right"], 2)[:, 3]).all()


def test_the_transformer_names_what_is_wrong():
    with pytest.raises(zg.SettingsError, match="order is 61"):
        zg.ZernikeDescriptors(61).fit([])
    with pytest.raises(zg.ShapeError, match="shape 0 is of type ndarray"):
        zg.ZernikeDescriptors().fit_transform(np.ones((2, 4, 4, 4)))
    with pytest.raises(zg.ShapeError, match="in a list"):
        zg.ZernikeDescriptors().transform(solids.box())


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("model", CLASSIFIERS)
def test_pipelines_cross_validate(shapes, model, output):
    pipeline = make_pipeline(zg.ZernikeDescriptors(4), CLASSIFIERS[model]())
    pipeline.set_output(transform=output)
    assert cross_val_score(pipeline, *shapes, cv=3, scoring="roc_auc").min() > 0.95


def test_a_grid_search_reaches_the_transformer(shapes):
    pipeline = make_pipeline(zg.ZernikeDescriptors(), zg.SvmClassifier())
    search = GridSearchCV(pipeline, {"zernikedescriptors__order": [1, 3]}, cv=3).fit(*shapes)
    assert search.best_score_ > 0.95
    assert search.best_estimator_[-1].n_features_in_ in (2, 6)


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_the_model_is_the_studys_own(table, model):
    X, y = table
    cohort = X.assign(subject=[f"s{i:02}" for i in range(50)], group=y)
    study = run_study(cohort, "group", model=model, seed=3, paper=False, device="cpu")
    theirs = next(each for each in study.models if each["feature_set"] == "shape+raw_volume")
    ours = CLASSIFIERS[model](random_state=3, device="cpu").fit(X, y)
    assert list(ours.modalities_) == ["shape", "raw_volume"]
    assert list(X.columns[ours.support_]) == theirs["features"]
    for name, value in theirs["classifier"].items():
        assert np.allclose(ours.model_["classifier"][name], value)


def test_extracts_table_goes_in_as_it_is(tmp_path):
    table, y = extract(cohort(tmp_path, 12)), np.arange(12) % 2
    fitted = zg.RidgeClassifier().fit(table, y)
    assert list(fitted.modalities_) == ["shape", "raw_volume"]
    by_name = table.filter(regex="zernike|volume")
    expected = zg.RidgeClassifier().fit(by_name, y).decision_function(by_name)
    assert fitted.decision_function(table) == pytest.approx(expected)
    assert len(cross_val_score(zg.RidgeClassifier(), table, y, cv=2, error_score="raise")) == 2


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_modalities_survive_one_against_one(table, model):
    X, y = table[0], np.arange(50) % 3
    pairs = OneVsOneClassifier(CLASSIFIERS[model](columns=X.columns)).fit(X, y)
    alone = CLASSIFIERS[model]().fit(X[y < 2], y[y < 2])
    assert list(pairs.estimators_[0].modalities_) == ["shape", "raw_volume"]
    assert pairs.estimators_[0].model_ == alone.model_
    assert set(pairs.predict(X)) == {0, 1, 2}


def test_unknown_columns_are_one_more_modality(table):
    X, y = table
    fitted = zg.SvmClassifier().fit(X.assign(age=np.arange(50.0)), y)
    assert fitted.modalities_["other"] == ["age"]
    assert "age" in fitted.model_["features"]
    assert list(zg.SvmClassifier().fit(X.to_numpy(), y).modalities_) == ["other"]


def test_the_svm_is_scikit_learns_at_the_chosen_c(table):
    X, y = table[0].to_numpy(), table[1]
    ours = zg.SvmClassifier(select="none").fit(X, y)
    svc = SVC(kernel="linear", C=ours.model_["classifier"]["C"], class_weight="balanced", tol=1e-8)
    theirs = make_pipeline(StandardScaler(), svc).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)


def test_dqda_on_one_feature_is_naive_bayes(rng):
    y = np.arange(40) % 2
    X = rng.normal(y, 1 + y)[:, None]
    expected = GaussianNB().fit(X, y).predict_proba(X)
    assert zg.DqdaClassifier().fit(X, y).predict_proba(X) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("model", "fewest"), [("ridge", 2), ("svm", 2), ("dqda", 3)])
def test_tiny_and_constant_inputs(rng, model, fewest):
    for others in range(fewest, 14):
        y = np.repeat([0, 1], [others, fewest])
        X = rng.normal(size=(len(y), 4)) + 30 * y[:, None]
        assert CLASSIFIERS[model]().fit(X, y).score(X, y) == 1
    assert len(set(CLASSIFIERS[model]().fit(0 * X, y).predict(X))) == 1
    with pytest.raises(ValueError, match=f"at least {fewest} of each"):
        CLASSIFIERS[model]().fit(X[:-1], y[:-1])
