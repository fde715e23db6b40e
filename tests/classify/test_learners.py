"""Each learner against a plain re-implementation, and all of them against leaks."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from zernike_gpu.classify import evaluation, learners, predict
from zernike_gpu.classify.designs import Designs
from zernike_gpu.classify.evaluation import Evaluation, final_models
from zernike_gpu.classify.learners import dqda, ridge, svm
from zernike_gpu.classify.learners.base import Fit, Learner
from zernike_gpu.classify.learners.parts import parts_of_each_split, parts_of_everyone
from zernike_gpu.classify.predictors import Linear
from zernike_gpu.classify.problem import Method
from zernike_gpu.classify.scaling import Regressors, Standardiser
from zernike_gpu.classify.splits import Splits
from zernike_gpu.classify.targets import Contrast, Measurement
from zernike_gpu.kernels.device import CPU

from ..support.problems import (
    GROUPS,
    SIGNS,
    cohort_table,
    estimates,
    fit_of,
    noise,
    problem_of,
    study,
)

PEOPLE = len(SIGNS)
EVERY_LEARNER = {
    "ridge": ridge.Ridge(Method()),
    "svm": svm.Svm(Method()),
    "svm by pca": svm.Svm(Method(select="pca")),
    "svm of all": svm.Svm(Method(select="none")),
    "dqda": dqda.Dqda(Method()),
}


def folds(rng, count=3):
    return Splits.folds(rng, GROUPS.strata, count, repeats=1)


def standardised(x, trains):
    return (x - x[trains].mean(0)) / x[trains].std(0)


@pytest.mark.parametrize("sizes", [(5, 5), (11, 40)])
def test_folds_are_stratified_and_hold_everyone_out_once_a_repeat(rng, sizes):
    groups, count = np.repeat([0, 1], sizes), min(10, *sizes)
    out = Splits.folds(rng, groups, count).weights.reshape(10, count, -1) == 0
    assert (out.sum(1) == 1).all()
    for group in (0, 1):
        assert np.ptp(out[..., groups == group].sum(2)) <= 1
    assert len({repeat.tobytes() for repeat in out}) == 10


@pytest.mark.parametrize("sizes", [(5, 5), (5, 40)])
def test_resamples_keep_the_groups(rng, sizes):
    groups = np.repeat([0, 1], sizes)
    counts = Splits.bootstrap(rng, groups, 500).weights
    for group, size in enumerate(sizes):
        own = counts[:, groups == group]
        assert (own.sum(1) == size).all()
        assert ((own == 0).any(1) & ((own > 0).sum(1) >= 2)).all()


@pytest.mark.parametrize("columns", [6, 60])
def test_ridge_equals_scikit_learns(device, rng, columns):
    shape, volume, splits = noise(rng, columns), noise(rng, 2), folds(rng)
    y = SIGNS + rng.normal(size=PEOPLE)
    problem = problem_of(target=Measurement("y", y), shape=shape, volume=volume)
    fit = fit_of(ridge.Ridge(Method()), problem, splits, device)
    ours = device.get(fit.scores(device.put(splits.held_out)))[0]
    for trains, own in zip(splits.weights, ours):
        x = np.hstack([standardised(m, trains) / np.sqrt(m.shape[1]) for m in (shape, volume)])
        theirs = RidgeCV(2 * ridge.PENALTIES).fit(x[trains], y[trains]).predict(x[~trains])
        assert own[: len(theirs)] == pytest.approx(theirs, abs=1e-8)


@pytest.mark.parametrize("columns", [6, 60])
def test_ridge_of_groups_equals_refitting_without_each_person(rng, columns):
    """The penalty and the threshold both come from leaving one out, covariates and all."""
    X, age, y = noise(rng, columns), rng.normal(SIGNS, 2)[:, None], GROUPS.values
    problem = problem_of([age], shape=X)
    inputs, model = final_models(problem, ridge.Ridge(Method()), CPU)[problem.sets[0]]

    def residuals(values, trains):
        return values - LinearRegression().fit(age[trains], values[trains]).predict(age)

    everyone = np.ones(PEOPLE, bool)
    x = standardised(residuals(X, everyone), everyone) / np.sqrt(columns)
    scores, errors = np.zeros((2, len(ridge.PENALTIES), PEOPLE))
    for person, trains in enumerate(~np.eye(PEOPLE, dtype=bool)):
        own_x, own_y = residuals(x, trains), residuals(y, trains)
        for index, penalty in enumerate(ridge.PENALTIES):
            fit = Ridge(penalty).fit(own_x[trains], own_y[trains])
            scores[index, person] = fit.predict(own_x[[person]])[0]
        errors[:, person] = own_y[person] - scores[:, person]
    best = (errors**2).sum(1).argmin()
    assert model.penalty == pytest.approx(ridge.PENALTIES[best])
    midpoint = (scores[best, y == 0].mean() + scores[best, y == 1].mean()) / 2
    expected = (x @ Ridge(model.penalty).fit(x, y).coef_ - midpoint) / scores[best].std()
    assert model.score(inputs.transform(X, age)) == pytest.approx(expected, abs=1e-5)


def test_the_svm_equals_a_plain_loop_over_scikit_learn(device, rng):
    X, splits = noise(rng, 2, 0.5), folds(rng)
    fit = fit_of(svm.Svm(Method()), problem_of(volume=X), splits, device)
    ours = device.get(fit.scores(device.put(splits.held_out)))[0]

    def predictions(x, trains, C):
        model = SVC(kernel="linear", C=C, class_weight="balanced", tol=1e-8)
        model.fit(x[trains], SIGNS[trains])
        # libsvm's intercept is optimal, but where many are, it need not be their midpoint.
        scores, cost = x @ model.coef_[0], trains * model.class_weight_[GROUPS.values.astype(int)]
        kinks = (SIGNS - scores)[trains]
        loss = np.maximum(0, 1 - SIGNS * (scores + kinks[:, None])) @ cost
        best = kinks[loss < loss.min() + 1e-9]
        return np.sign(scores + (best.min() + best.max()) / 2)

    for split, (trains, tested) in enumerate(zip(splits.weights, fit.arrangement.inner_folds())):
        assert (tested.sum(0) == trains).all()
        x, merit = standardised(X, trains), []
        for C in svm.CS:
            right = sum((predictions(x, trains & ~own, C) == SIGNS) * own for own in tested)
            merit.append(np.mean([right[trains & (side == SIGNS)].mean() for side in (-1, 1)]))
        assert device.get(fit.inner)[split] == pytest.approx(merit)
        expected = predictions(x, trains, svm.CS[np.argmax(np.round(merit, 12))])[~trains]
        assert (np.sign(ours[split, : len(expected)]) == expected).all()


def naive_bayes(x, signs):
    return GaussianNB(priors=[0.5, 0.5], var_smoothing=0).fit(x, signs)


def brute_force_selection(x, signs):
    def accuracy(columns):
        rest = [np.arange(len(x)) != i for i in range(len(x))]
        fits = (naive_bayes(x[r][:, columns], signs[r]).predict(x[~r][:, columns]) for r in rest)
        return np.mean(np.concatenate(list(fits)) == signs)

    chosen, last = [], -1
    while len(chosen) < x.shape[1]:
        scores = [-1 if f in chosen else accuracy([*chosen, f]) for f in range(x.shape[1])]
        if max(scores) < last + 0.05 - 1e-12:
            break
        chosen, last = [*chosen, int(np.argmax(scores))], max(scores)
    return chosen


def test_dqda_equals_brute_force_with_gaussian_naive_bayes(device, rng):
    X = noise(rng, 5, 0.5) * np.where(SIGNS > 0, 1.5, 1)[:, None]
    problem, splits, lengths = problem_of(volume=X), folds(rng), set()
    fit = fit_of(dqda.Dqda(Method()), problem, splits, device)
    ours = device.get(fit.scores(device.put(splits.held_out)))[0]
    parts = parts_of_each_split(problem, splits, np.arange(PEOPLE)[None])
    by_split = zip(splits.weights, ours, np.concatenate(parts.members, axis=3)[0], parts.shares[0])
    for trains, own, each_part, shares in by_split:
        chances = []
        for members in each_part[shares > 0]:
            members = members[members >= 0]
            chosen = brute_force_selection(X[members], SIGNS[members])
            model = naive_bayes(X[members][:, chosen], SIGNS[members])
            chances.append(model.predict_proba(X[~trains][:, chosen])[:, 1])
            lengths.add(len(chosen))
        assert own[: (~trains).sum()] == pytest.approx(np.mean(chances, axis=0), rel=1e-6)
    assert len(lengths) > 1


@pytest.mark.parametrize(
    ("sizes", "parts"), [((54, 18), 3), ((19, 74), 4), ((67, 48), 1), ((9, 9), 1)]
)
@pytest.mark.parametrize("divide", [parts_of_each_split, parts_of_everyone])
def test_the_larger_group_is_dealt_into_disjoint_parts(rng, sizes, parts, divide):
    groups = np.repeat([0.0, 1.0], sizes)
    problem = problem_of(target=Contrast("a:b", groups))
    split = Splits.folds(rng, groups, 9).part(slice(1))
    trains, dealt = split.weights, divide(problem, split, np.arange(len(groups))[None]).members
    for group, (size, places) in enumerate(zip(sizes, dealt)):
        assert places.shape[2] == parts
        counts = np.bincount(places[places >= 0], minlength=len(groups))
        assert (
            counts == (groups == group) * trains[0] * (parts if size == min(sizes) else 1)
        ).all()


def awkward_problem(rng):
    """With a number, a category and ComBat's sites."""
    covariates = [rng.normal(size=(PEOPLE, 1)), np.eye(3)[np.arange(PEOPLE) % 3]]
    features = {"shape": noise(rng, 12), "pet": noise(rng, 3), "volume": noise(rng, 2)}
    return problem_of(covariates, sites=np.eye(2)[np.arange(PEOPLE) % 2], **features)


@pytest.mark.parametrize("name", EVERY_LEARNER)
def test_a_held_out_person_shapes_nothing_in_the_model_that_scores_them(device, rng, name):
    problem, split = awkward_problem(rng), folds(rng).part(slice(1))
    out = ~split.weights[0][:, None]
    other = replace(
        problem,
        features={m: np.where(out, 1e3 * x, x) for m, x in problem.features.items()},
        covariates=replace(problem.covariates, values=np.where(out, 7, problem.covariates.values)),
        sites=np.where(out, 1 - problem.sites, problem.sites),
        target=replace(GROUPS, values=np.where(out[:, 0], 1 - GROUPS.values, GROUPS.values)),
    )
    before, after = (fit_of(EVERY_LEARNER[name], each, split, device) for each in (problem, other))
    assert before.stored() == after.stored()


@pytest.mark.parametrize("name", EVERY_LEARNER)
def test_a_stored_model_scores_as_its_fit_does(rng, name):
    problem, split = awkward_problem(rng), folds(rng).part(slice(1))
    fit, out = fit_of(EVERY_LEARNER[name], problem, split, CPU), split.held_out[0]
    inputs, classifier = fit.stored()
    columns = dict(zip(problem.sets[0].columns, np.hstack(list(problem.features.values())).T))
    features = np.column_stack([columns[column] for column in inputs.features])
    x = inputs.transform(features[out], problem.covariates.values[out], problem.sites[out])
    assert classifier.score(x) == pytest.approx(fit.scores(split.held_out)[0, 0], abs=1e-7)


@pytest.mark.parametrize("name", ["ridge", "svm", "dqda"])
def test_permutations_equal_fresh_runs_in_any_amount_of_memory(device, rng, monkeypatch, name):
    problem, splits, learner = awkward_problem(rng), folds(rng), EVERY_LEARNER[name]
    orders = Evaluation(problem, splits, learner, CPU).shuffles(2, np.zeros(PEOPLE))
    expected = []
    for order in orders:  # The target stays, and the people move with their folds.
        moved = replace(
            problem,
            features={modality: x[order] for modality, x in problem.features.items()},
            covariates=problem.covariates.take(order),
            sites=problem.sites[order],
        )
        own = Splits(splits.weights[:, order], splits.lots[:, order])
        (result,) = Evaluation(moved, own, learner, CPU).results().values()
        expected.append(result.metrics["auc"].value)
    for room in (1 << 28, 40_000):
        monkeypatch.setattr(device, "batch_bytes", lambda room=room: room)
        monkeypatch.setattr(evaluation, "CPU_BYTES", room)
        monkeypatch.setattr(evaluation, "_CORE_BYTES", room)
        null = Evaluation(problem, splits, learner, device).null_distribution(orders, print)
        assert null[problem.sets[0]] == pytest.approx(expected)


def test_covariates_are_regressed_out_by_the_training_people(rng):
    X, counts = noise(rng, 3), Splits.bootstrap(rng, GROUPS.strata, 1).weights
    blocks = [rng.normal(70, 9, (PEOPLE, 1)), np.eye(2)[np.arange(PEOPLE) % 2]]
    Z = np.hstack(blocks)
    X[:, 2] = 3 * Z[:, 0] + Z[:, 1]
    values, scaling = Standardiser(CPU, counts, Regressors.of(blocks, PEOPLE)).standardise(X)
    residuals = X - LinearRegression().fit(Z, X, counts[0]).predict(Z)
    expected = residuals[:, :2] / residuals[:, :2].repeat(counts[0], axis=0).std(0)
    assert values[0] == pytest.approx(np.c_[expected, 0 * X[:, 2]], abs=1e-6)
    assert (X - scaling.offset - Z @ scaling.slopes) * scaling.factor == pytest.approx(
        values, abs=1e-9
    )


def test_equal_sites_shrink_as_in_a_one_way_random_effects_model(rng):
    sites, size = 8, 5
    indicators = np.eye(sites).repeat(size, axis=0)
    X = rng.normal(size=(sites * size, 3)) + indicators @ rng.normal(0, [0, 1, 9], (sites, 3))
    regressors = Regressors.of([indicators], len(X))
    _, scaling = Standardiser(CPU, np.ones((1, len(X))), regressors).standardise(X)
    by_site = X.reshape(sites, size, 3)
    f_ratio = size * by_site.mean(1).var(0, ddof=1) / by_site.var(1, ddof=1).mean(0)
    expected = (by_site.mean(1) - X.mean(0)) * np.maximum(1 - 1 / f_ratio, 0)
    assert scaling.slopes[0] == pytest.approx(expected)


def selected(problem, device, **options):
    everyone = Splits.everyone(np.random.default_rng(0), PEOPLE)
    return fit_of(svm.Svm(Method(**options)), problem, everyone, device).stored()[0].inputs


def test_selection_finds_a_partner_and_skips_copies_and_constants(device, rng):
    nuisance, X = 2 * rng.normal(size=PEOPLE), noise(rng, 8, 0)
    X[:, 0], X[:, 2], X[:, 6] = 0.1, 2 * SIGNS + nuisance, nuisance
    X[:, 4] = -3 * X[:, 2] + 1
    assert selected(problem_of(shape=X), device) == ["shape2", "shape6"]
    assert selected(problem_of(shape=X[:, [0, 2, 4]]), device) == ["shape1"]
    many = selected(problem_of(shape=X), device, max_features=8)
    assert sorted(many) == [f"shape{n}" for n in (1, 2, 3, 5, 6, 7)]


def test_a_pet_partner_must_add_and_the_lesser_goes_first(device, rng):
    nuisance = rng.normal(size=PEOPLE)
    enough = np.c_[9 * SIGNS + nuisance, nuisance]
    assert selected(problem_of(pet=enough), device) == ["pet0"]
    weak, weaker = (np.c_[effect * SIGNS + nuisance, nuisance] for effect in (0.7, 0.4))
    chosen = selected(problem_of(shape=noise(rng, 9), pet=weak, pet2=weaker), device)
    assert sorted(chosen[2:]) == ["pet0", "pet20", "pet21"]


def test_components_keep_nine_tenths_of_the_variance(rng):
    X = noise(rng, 4) @ rng.normal(size=(4, 10)) + noise(rng, 10) / 2
    problem, split = problem_of(texture=X), folds(rng).part(slice(1))
    picks = Designs(problem, split, CPU).components(*problem.features)
    x = standardised(X, split.weights[0])
    assert abs(picks.values[0]) == pytest.approx(
        abs(PCA(0.9).fit(x[split.weights[0]]).transform(x))
    )


@dataclass
class CentroidFit(Fit):
    designs: Designs
    feature_set: object
    y: np.ndarray

    def __post_init__(self):
        self.x = np.concatenate([self.designs.values[m] for m in self.feature_set.modalities], 2)
        self.w = np.einsum("pn,sn,snf->psf", self.y, self.designs.share, self.x)

    def scores(self, people):
        return np.einsum("psf,skf->psk", self.w, self.x[np.arange(len(people))[:, None], people])

    def stored(self):
        parts = [self.designs.everything(each) for each in self.feature_set.modalities]
        inputs = self.designs.inputs(self.feature_set, parts, np.arange(self.x.shape[2]))
        return inputs, Linear(w=self.w[0, 0].tolist(), b=0.0)


class Centroid(Learner):
    name, title, classifier, threshold = "centroid", "the nearest centroid", Linear, 0.0

    def fit(self, designs, orders):
        y = designs.problem.target.values[np.argsort(orders, axis=1)]
        return {each: CentroidFit(designs, each, y) for each in designs.problem.sets}

    def working_bytes(self, problem):
        return 1, 1

    def describe(self):
        return "The nearest centroid won."


def test_a_new_learner_is_one_class_and_one_line(tmp_path, rng):
    table = cohort_table(rng)
    learners.LEARNERS.append(Centroid)
    try:
        found = study(table, output=tmp_path, model="centroid,ridge", permutations=19)
        called = predict(tmp_path / "models/CTR_vs_AD__shape.json", table).prediction
    finally:
        learners.LEARNERS.remove(Centroid)
    assert estimates(found, "shape").query("model == 'centroid'").estimate["auc"] > 0.9
    assert "centroid:shape" in set(found.tables["differences"].baseline)
    assert (called == table.group)[table.group != "MCI"].mean() > 0.9
    assert "The nearest centroid won." in " ".join(found.about["methods"])
