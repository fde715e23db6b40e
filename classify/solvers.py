"""One interface to three SVM solvers. Each supplies only w; one rule then sets the intercept."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from zernike_gpu.core.cores import usable_cores
from zernike_gpu.errors import DeviceError, SettingsError
from zernike_gpu.kernels.device import CPU, Array, Device, HostArray
from zernike_gpu.kernels.intercept import TIE, settle
from zernike_gpu.kernels.samples import Samples
from zernike_gpu.kernels.selection import select_device
from zernike_gpu.kernels.svm import fit_svms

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
    else:
        make, threads = (
            (_cuml_svc(), _CUML_THREADS) if solver == "cuml" else (_sklearn_svc(), usable_cores())
        )
        w = device.put(_by_estimator(make, threads, device, designs, samples, Cs))
    return Fits(w, *settle(device, designs, samples, Cs, w, scored))


def _sklearn_svc() -> Callable[..., Any]:
    from sklearn.svm import SVC

    return SVC  # type: ignore[no-any-return]


def _cuml_svc() -> Callable[..., Any]:
    try:
        from cuml.svm import SVC
    except ImportError:
        raise DeviceError(
            "solver 'cuml' needs cuML; run pip install \".[cuml-cu13]\" (or cuml-cu12) in the "
            "zernike-gpu folder, or use solver 'batched'"
        ) from None
    select_device("cuda")
    return partial(SVC, output_type="numpy")


def _by_estimator(
    make: Callable[..., Any],
    threads: int,
    device: Device,
    designs: Array,
    samples: Samples,
    Cs: Array,
) -> HostArray:
    """A fit at a time, in threads: both libraries release the interpreter while they solve."""
    designs, Cs = device.get(designs), device.get(Cs)
    hosted = Samples(*map(device.get, (samples.members, samples.weights, samples.signs)))
    # In MiB, for the kernel matrix. cuML would otherwise take 1 GiB for every fit.
    cache_size = float(min(1024, 1 + 8 * samples.slots**2 // 2**20))

    def one(job: tuple[int, ...]) -> HostArray:
        x, signs, weights = (a[0] for a in hosted.gather(designs, np.array(job[:1]), len(Cs)))
        used = weights > 0
        options = {"tol": _TOLERANCE, "max_iter": _MOST_ITERATIONS, "cache_size": cache_size}
        model = make(kernel="linear", C=float(Cs[job]), **options)
        model.fit(x[used], signs[used], sample_weight=weights[used])
        converged = np.max(model.n_iter_) < _MOST_ITERATIONS
        return np.ravel(model.coef_) * (1 if converged else np.nan)

    with warnings.catch_warnings(), ThreadPoolExecutor(threads) as pool:
        warnings.filterwarnings("ignore", "Solver terminated early")  # Reported as NaN.
        return np.reshape(list(pool.map(one, np.ndindex(Cs.shape))), (*Cs.shape, -1))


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
) -> SvmGrid:
    """Fit a linear SVM, with hinge loss and a free intercept, for every resample and value of C.

    Args:
        X: (subjects, features), of any size.
        y: Two distinct labels. The greater is the positive one.
        Cs: Positive values, in any order.
        multiplicities: (resamples, subjects): how often each subject is drawn, or any weights
            that are not negative. Without them, there is one resample of everyone.

    Fits that do not converge are NaN, and raise a warning.

    >>> grid = svm_grid([[-2.0], [0.0], [2.0], [3.0]], [0, 0, 1, 1], Cs=[1, 10], device="cpu")
    >>> grid.w.round(6).tolist(), grid.b.round(6).tolist()
    ([[[1.0], [1.0]]], [[-1.0, -1.0]])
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
