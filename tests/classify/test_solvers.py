import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import zernike_gpu as zg
from zernike_gpu.classify import solvers, svm_grid
from zernike_gpu.kernels import interior_point
from zernike_gpu.kernels.device import CPU
from zernike_gpu.kernels.logistic import RIDGE, candidate_aucs
from zernike_gpu.kernels.samples import Samples
from zernike_gpu.kernels.svm import fit_svms

Y = np.repeat([-1, 1], [14, 19])
CS = np.array([3, 0.001, 0.1, 100])


def data(kind, rng):
    X = rng.normal(size=(len(Y), {"wide": 50, "tall": 12, "one": 1}.get(kind, 3)))
    X += {"separable": 4, "signal-free": 0}.get(kind, 0.4) * Y[:, None]
    if kind == "duplicated":  # the same points in both classes
        X = X[rng.integers(5, size=len(Y))]
    if kind == "collinear":
        X = np.c_[X, 2 * X[:, 0], X[:, 1] - X[:, 2], np.full(len(Y), 7.0)]
    return X + 5 * (kind == "overlapping")


def objective(X, weights, C, w, b):
    return w @ w / 2 + C * weights @ np.maximum(0, 1 - Y * (X @ w + b))


@pytest.fixture
def weights(rng):
    drawn = rng.multinomial(len(Y), np.full(len(Y), 1 / len(Y)), 3) * 1.0
    drawn[2] *= np.where(Y > 0, 1 / drawn[2, Y > 0].sum(), 1 / drawn[2, Y < 0].sum()) * 16
    return drawn


KINDS = [
    "separable",
    "overlapping",
    "duplicated",
    "collinear",
    "signal-free",
    "wide",
    "tall",
    "one",
]


@pytest.mark.parametrize("kind", KINDS)
def test_against_scikit_learn(device, rng, weights, kind):
    X = data(kind, rng)
    ours = svm_grid(X, Y, CS, weights, device=device)
    for r, c in np.ndindex(ours.b.shape):
        used = weights[r] > 0
        fit = SVC(kernel="linear", C=CS[c], tol=1e-7).fit(X[used], Y[used], weights[r, used])
        theirs = objective(X, weights[r], CS[c], fit.coef_[0], fit.intercept_[0])
        assert objective(X, weights[r], CS[c], ours.w[r, c], ours.b[r, c]) <= theirs * (1 + 1e-6)
    shared = svm_grid(X, Y, CS, weights, "sklearn", device)
    clear = abs(ours.decision_function(X)) > 0.01
    assert clear.mean() > 0.4
    assert (ours.predict(X) == shared.predict(X))[clear].all()
    assert (ours.accuracy == (ours.predict(X) == Y).mean(2)).all()


@pytest.mark.parametrize("kind", ["overlapping", "separable", "duplicated", "tall"])
def test_a_fine_grid_equals_its_fits_one_by_one(device, rng, weights, kind):
    X, Cs = data(kind, rng), np.arange(1, 301) / 10
    grid = svm_grid(X, Y, Cs, weights, device=device)
    for part in np.split(np.arange(300), 10):
        alone = svm_grid(X, Y, Cs[part], weights, device="cpu")
        for r, c in np.ndindex(alone.b.shape):
            best = objective(X, weights[r], Cs[part[c]], alone.w[r, c], alone.b[r, c])
            found = objective(X, weights[r], Cs[part[c]], grid.w[r, part[c]], grid.b[r, part[c]])
            assert found == pytest.approx(best, rel=2e-7)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_scaling_the_features_is_scaling_c(device, rng, weights, size):
    X = data("collinear", rng)
    plain = svm_grid(X, Y, CS, weights, device=device)
    scaled = svm_grid(X * size, Y, CS / size**2, weights, device=device)
    assert scaled.decision_function(X * size) == pytest.approx(plain.decision_function(X), abs=1e-2)
    assert svm_grid(X * size, Y, CS, weights, device=device).converged.all()


def test_the_intercept_is_the_midpoint_and_ties_are_negative(device):
    # At a small C every subject is bounded: w = C (1 + 3), and any b from w x - 1 to 1 - w x does.
    grid = svm_grid([[-1.0], [3.0]], ["a", "b"], 0.01, device=device)
    assert (grid.w[0, 0, 0], grid.b[0, 0]) == pytest.approx((0.04, -0.04), abs=1e-7)
    X, y = [[0.0], [1], [0], [1]], [0, 0, 1, 1]
    idle = svm_grid(X, y, 1, [[1, 1, 1, 1], [1, 1, 2, 2], [2, 2, 1, 1]], device=device)
    assert (idle.w == 0).all()
    assert idle.b.ravel().tolist() == [0, 1, -1]
    assert idle.predict(X)[:, 0, 0].tolist() == [0, 1, 0]


def test_thousands_of_subjects(device, rng):
    y = np.arange(1500) % 2
    X = rng.normal(size=(1500, 2)) + y[:, None]
    ours, fit = svm_grid(X, y, [0.01, 1], device=device), SVC(kernel="linear", tol=1e-6).fit(X, y)
    assert np.append(ours.w[0, 1], ours.b[0, 1]) == pytest.approx(
        [*fit.coef_[0], *fit.intercept_], abs=1e-3
    )


@pytest.mark.parametrize("solver", ["batched", "sklearn"])
def test_a_fit_that_does_not_converge_is_reported(rng, monkeypatch, solver):
    monkeypatch.setattr(interior_point, "_MOST_STEPS", 3)
    monkeypatch.setattr(solvers, "_MOST_ITERATIONS", 3)
    with pytest.warns(RuntimeWarning, match="1 of 1 SVM fits did not converge"):
        grid = svm_grid(X := data("overlapping", rng), Y, 10, solver=solver, device="cpu")
    assert np.isnan([grid.b[0, 0], grid.accuracy[0, 0], *grid.w[0, 0]]).all()
    with pytest.raises(zg.SettingsError, match="did not converge"):
        grid.predict(X)


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
def test_overflow_fails_on_either_device(device, rng):
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not svm_grid(data("one", rng) * 1e200, Y, 1e200, device=device).converged.any()


def test_cuml_agrees_with_the_batched_solver(real_cupy, rng, weights):
    pytest.importorskip("cuml")
    X = data("overlapping", rng)
    ours, theirs = (svm_grid(X, Y, CS, weights, solver) for solver in ("batched", "cuml"))
    assert theirs.decision_function(X) == pytest.approx(ours.decision_function(X), abs=0.01)


def test_cuml_is_asked_for_the_same_problem(cuml, rng, weights):
    X = data("overlapping", rng)
    ours, theirs = (svm_grid(X, Y, CS, weights, solver) for solver in ("batched", "cuml"))
    assert theirs.decision_function(X) == pytest.approx(ours.decision_function(X), abs=0.01)


def test_cuml_fits_features_without_variance(cuml):
    grid = svm_grid(np.ones((len(Y), 2)), Y, CS, solver="cuml")
    assert (grid.w == 0).all()
    assert (grid.b == 1).all()  # Everyone is given the larger class.


def test_a_cuml_fit_that_stalls_early_is_reported(cuml, rng):
    cuml.stalls_after = 5
    with pytest.warns(RuntimeWarning, match="1 of 1 SVM fits did not converge"):
        assert np.isnan(svm_grid(data("overlapping", rng), Y, 10, solver="cuml").w).all()


def test_cuml_running_out_of_memory_is_explained(cuml, rng):
    cuml.free_mib = 0
    with pytest.raises(zg.DeviceError, match=r"out of GPU memory.*solver 'batched'"):
        svm_grid(data("overlapping", rng), Y, 10, solver="cuml")


@pytest.mark.parametrize(
    "change",
    [
        {"X": [[np.nan], [1]]},
        {"y": [1, 1]},
        {"Cs": [0]},
        {"multiplicities": [[1, 0]]},
        {"solver": "x"},
    ],
)
def test_bad_arguments_are_refused(change):
    with pytest.raises(zg.SettingsError):
        svm_grid(**{"X": [[0], [1]], "y": [0, 1], "Cs": [1]} | change)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("chosen", [0, 1, 9])
def test_selection_scores_equal_scikit_learns(device, rng, weights, chosen, balanced):
    X = rng.normal(size=(2, len(Y), chosen + 5)) + 0.2 * Y[:, None]
    X[..., -1], X[..., -2] = X[..., -1].round(), X[..., -2] + 3 * Y  # ties, and separation
    samples = Samples.of(device, weights[:2], Y)
    candidates, fixed = device.put(X[..., chosen:]), device.put(X[..., :chosen])
    ours = device.get(candidate_aucs(device, candidates, fixed, samples, balanced))
    for r, f in np.ndindex(ours.shape):
        x, own = np.c_[X[r, :, :chosen], X[r, :, chosen + f]], weights[r]
        boost = np.where(Y > 0, 1 / own[Y > 0].sum(), 1 / own[Y < 0].sum()) * own.sum() / 2
        model = LogisticRegression(C=1 / RIDGE, solver="newton-cholesky", tol=1e-10, max_iter=999)
        model.fit(x, Y, own * boost**balanced)
        assert ours[r, f] == pytest.approx(
            roc_auc_score(Y, (x * model.coef_).sum(1), sample_weight=own)
        )


def test_all_descriptors_of_real_shapes_converge(real):
    """In this resample, rounding leaves the classes' multipliers slightly out of balance."""
    counts = (
        "13201001301211201000221202023002100111210310320120312011103021003"
        "11111202102122232102021111201212211011121013111011122001132120100"
        "121211020001100010000020003200111000212101110011000111010113011"
    )
    table = zg.extract(real / "data/epilepsy/meshes").set_index("subject")
    groups = pd.read_csv(real / "data/epilepsy/participants.tsv", sep="\t", index_col=0).group
    X = table.filter(like="zernike").to_numpy()
    X = (X - X.mean(0)) / np.maximum(X.std(0), 1e-300)
    signs = np.where(groups[table.index] == "patient", 1, -1)
    samples = Samples.of(CPU, np.array([[*map(int, counts)]]), signs)
    assert np.isfinite(fit_svms(CPU, X[None], samples, np.linspace(45, 75, 30)[None])).all()
