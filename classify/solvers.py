"""One interface to three SVM solvers. Each supplies only w; one rule then sets the intercept."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from zernike_gpu.core.cores import cores_for
from zernike_gpu.errors import DeviceError, SettingsError
from zernike_gpu.kernels.device import CPU, Array, Device, HostArray
from zernike_gpu.kernels.intercept import TIE, settle
from zernike_gpu.kernels.samples import Samples
from zernike_gpu.kernels.selection import select_device, suitable_cuda
from zernike_gpu.kernels.svm import fit_svms
from zernike_gpu.kernels.threads import in_parallel, using_cores

Solver: TypeAlias = Literal["batched", "cuml", "sklearn"]

_MOST_ITERATIONS = 10_000_000
_TOLERANCE = 1e-6
_CUML_THREADS = 8


class Fits(NamedTuple):
    """On the device, by set and value of C. A fit that did not converge has NaN in w and b."""

    w: Array
    b: Array
    hits: Array  # correct negatives and positives


def check_solver(solver: str) -> None:
    if solver not in get_args(Solver):
        raise SettingsError(f"solver is {solver!r}; use {' or '.join(map(repr, get_args(Solver)))}")
    if solver == "cuml":
        _cuml_svc()


def fit(
    device: Device, solver: Solver, designs: Array, samples: Samples, Cs: Array, scored: Array
) -> Fits:
    """Fit every set at each of its values of C, and count hits among its `scored` subjects."""
    if solver == "batched":
        w = fit_svms(device, designs, samples, Cs)
    elif solver == "cuml":
        with using_cores(_CUML_THREADS):
            w = _each_in_threads(_fit_cuml, device, designs, samples, Cs)
    else:
        w = _each_in_threads(_fit_sklearn, device, designs, samples, Cs)
    return Fits(w, *settle(device, designs, samples, Cs, w, scored))


def _svc_options(C: float, subjects: int) -> dict[str, Any]:
    return {
        "kernel": "linear",
        "C": C,
        "tol": _TOLERANCE,
        "max_iter": _MOST_ITERATIONS,
        # In MiB, for the kernel matrix. cuML would otherwise take 1 GiB for every fit.
        "cache_size": float(min(1024, 1 + 8 * subjects**2 // 2**20)),
        # A linear kernel ignores it, yet cuML's default divides by a variance that may be 0.
        "gamma": 1.0,
    }


def _fit_sklearn(x: HostArray, signs: HostArray, weights: HostArray, C: float) -> HostArray:
    from sklearn.svm import SVC

    model = SVC(**_svc_options(C, len(x))).fit(x, signs, sample_weight=weights)
    if np.max(model.n_iter_) >= _MOST_ITERATIONS:
        return np.full(x.shape[1], np.nan)
    return np.ravel(model.coef_)


def _fit_cuml(x: HostArray, signs: HostArray, weights: HostArray, C: float) -> HostArray:
    """cuML also stops when it merely makes no progress, so the duality gap judges its fit."""
    model = _cuml_svc()(output_type="numpy", **_svc_options(C, len(x)))
    try:
        model.fit(x, signs, sample_weight=weights)
    except MemoryError:
        raise DeviceError(
            f"cuML ran out of GPU memory in a fit to {len(x):,} subjects; use solver 'batched'"
        ) from None
    w = np.ravel(model.coef_)
    shortfalls = np.maximum(1 - signs * (x @ w + np.ravel(model.intercept_)), 0)
    multipliers = 0.0 if model.dual_coef_ is None else abs(model.dual_coef_).sum()
    gap = w @ w + C * weights @ shortfalls - multipliers
    # Within the tolerance, each subject adds at most its bound times that tolerance to the gap.
    if not gap <= 10 * _TOLERANCE * C * weights.sum():
        return np.full(x.shape[1], np.nan)
    return w


def _cuml_svc() -> Any:
    try:
        from cuml.svm import SVC
    except ImportError:
        raise DeviceError(
            f"solver 'cuml' needs cuML; run pip install \".[cuml-cu{suitable_cuda()}]\" in the "
            "zernike-gpu folder, or use solver 'batched'"
        ) from None
    select_device("cuda")
    return SVC


def _each_in_threads(
    fit_one: Callable[[HostArray, HostArray, HostArray, float], HostArray],
    device: Device,
    designs: Array,
    samples: Samples,
    Cs: Array,
) -> Array:
    """w on the device, a fit at a time. Both libraries release the interpreter while they solve."""
    designs, Cs = device.get(designs), device.get(Cs)
    hosted = Samples(
        members=device.get(samples.members),
        weights=device.get(samples.weights),
        signs=device.get(samples.signs),
    )

    def fit_at(index: tuple[int, ...]) -> HostArray:
        (x,), (signs,), (weights,) = hosted.gather(designs, np.array([index[0]]), len(Cs))
        used = weights > 0
        return fit_one(x[used], signs[used], weights[used], float(Cs[index]))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solver terminated early")  # Reported as NaN.
        w = in_parallel(CPU, fit_at, np.ndindex(Cs.shape))
    return device.put(np.reshape(w, (*Cs.shape, -1)))


@dataclass(frozen=True)
class SvmGrid:
    """Linear SVMs, by resample and value of C."""

    w: HostArray  # (resamples, Cs, features); NaN where a fit did not converge
    b: HostArray  # (resamples, Cs)
    hits: HostArray  # (resamples, Cs, 2): all subjects' correct negatives and positives
    classes: HostArray  # the negative and the positive label
    subjects: int

    @property
    def converged(self) -> HostArray:
        converged: HostArray = ~np.isnan(self.b)
        return converged

    @property
    def accuracy(self) -> HostArray:
        """On all subjects, whether in the resample or not."""
        return np.where(self.converged, self.hits.sum(2) / self.subjects, np.nan)

    def decision_function(self, X: Any) -> HostArray:
        """(resamples, Cs, rows)"""
        scores: HostArray = self.w @ np.asarray(X, float).T + self.b[..., None]
        return scores

    def predict(self, X: Any) -> HostArray:
        if not self.converged.all():
            raise SettingsError("some fits did not converge; see `converged`")
        labels: HostArray = self.classes[(self.decision_function(X) > TIE).astype(int)]
        return labels


def svm_grid(
    X: Any,
    y: Any,
    Cs: Any,
    multiplicities: Any = None,
    solver: Solver = "batched",
    device: str | Device = "auto",
    jobs: int | None = None,
) -> SvmGrid:
    """Fit a linear SVM, with hinge loss and a free intercept, for every resample and value of C.

    Args:
        X: (subjects, features), of any size, from NumPy or CuPy. It is not standardised for you.
        y: Two distinct labels. The greater is the positive one.
        Cs: Positive values, in any order.
        multiplicities: (resamples, subjects): how often each subject is drawn, or any weights
            that are not negative. Without them, there is one resample of everyone.
        solver: "batched" solves all the fits at once. "sklearn" and "cuml" give them one at a time
            to that library's `SVC`, which is much slower. One rule sets every solver's intercept.
        device: "auto", "cuda" or "cpu".
        jobs: How many cores to use. The default is all.

    Returns:
        An `SvmGrid` of NumPy arrays: `w` is (resamples, Cs, features), and `b` and `accuracy` are
        (resamples, Cs), with the values of C in the order given. A fit that does not converge is
        NaN, and brings a warning.

    Raises:
        SettingsError: An argument is malformed, or a resample lacks one of the classes.
        DeviceError: "cuda" or "cuml" was asked for and cannot be used.

    >>> grid = svm_grid([[-2.0], [0.0], [2.0], [3.0]], [0, 0, 1, 1], Cs=[1, 10], device="cpu")
    >>> grid.w.round(6).tolist(), grid.b.round(6).tolist()
    ([[[1.0], [1.0]]], [[-1.0, -1.0]])
    >>> grid.predict([[0.5], [1.5]])[0, 0].tolist()
    [0, 1]
    """
    check_solver(solver)
    X, y, Cs, weights = _checked(X, y, Cs, multiplicities)
    classes, label = np.unique(y, return_inverse=True)
    if len(classes) != 2 or not all(weights[:, label == side].any(1).all() for side in (0, 1)):
        raise SettingsError("y must hold two classes, and every resample a member of each")
    chosen = select_device(device)
    xp = chosen.xp

    # An SVM is indifferent to shifts and rotations. These leave no direction without variance.
    centre = X.mean(0)
    _, spread, axes = np.linalg.svd(X - centre, full_matrices=False)
    axes = axes[: max(1, np.count_nonzero(spread > spread[0] * 1e-14))]
    design = chosen.put(((X - centre) @ axes.T)[None])
    order = np.argsort(Cs, kind="stable")
    rising = xp.tile(chosen.put(Cs[order]), (len(weights), 1))
    samples, everyone = Samples.of(chosen, weights, 2 * label - 1), xp.ones(weights.shape, bool)
    with using_cores(cores_for(jobs)):
        w, b, hits = fit(chosen, solver, design, samples, rising, everyone)

    w = (w.reshape(-1, len(axes)) @ chosen.put(axes)).reshape(*b.shape, -1)
    b, back = b - w @ chosen.put(centre), chosen.put(np.argsort(order))
    waiting = [chosen.get_later(array.take(back, axis=1)) for array in (w, b, hits)]
    grid = SvmGrid(waiting[0](), waiting[1](), waiting[2](), classes, len(X))
    if failed := np.count_nonzero(np.isnan(grid.b)):
        message = f"{failed:,} of {grid.b.size:,} SVM fits did not converge; standardise X"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return grid


def _checked(X: Any, y: Any, Cs: Any, multiplicities: Any) -> tuple[HostArray, ...]:
    X, y, Cs = map(_hosted, (X, y, Cs))
    X, Cs = X.astype(float), np.atleast_1d(Cs).astype(float)
    if X.ndim != 2 or not X.size or y.shape != (len(X),) or not np.isfinite(X).all():
        raise SettingsError("X must be (subjects, features) and finite, with one y per subject")
    if Cs.ndim != 1 or not len(Cs) or not ((Cs > 0) & np.isfinite(Cs)).all():
        raise SettingsError("Cs must be a list of positive numbers")
    given = np.ones(len(X)) if multiplicities is None else multiplicities
    weights = np.atleast_2d(_hosted(given)).astype(float)
    if weights.shape[1:] != (len(X),) or not ((weights >= 0) & np.isfinite(weights)).all():
        raise SettingsError("multiplicities must be (resamples, subjects), and not negative")
    return X, y, Cs, weights


def _hosted(array: Any) -> HostArray:
    return CPU.put(array) if hasattr(array, "__cuda_array_interface__") else np.asarray(array)
