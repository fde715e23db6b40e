"""The paper's grid of SVMs, beside scikit-learn and cuML."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from time import perf_counter

import numpy as np
from sklearn.svm import SVC

from zernike_gpu.classify import svm_grid

from .inputs import Inputs
from .report import Row
from .timing import Job, measure

CS = np.arange(1, 1001) / 10


def rows(inputs: Inputs, gpu: bool) -> Iterator[Row]:
    rng, y = inputs.rng, np.repeat([-1, 1], [17, 22])
    X = rng.normal(size=(39, 5)) + 0.4 * y[:, None]
    weights = rng.multinomial(39, np.full(39, 1 / 39), 100)
    start, theirs = perf_counter(), {}
    for r, c in zip(rng.integers(100, size=300), rng.integers(1000, size=300)):
        used = weights[r] > 0
        theirs[r, c] = SVC(kernel="linear", C=CS[c]).fit(X[used], y[used], weights[r, used])
        theirs[r, c].predict(X)
    peer = 1e3 * (perf_counter() - start) * 100_000 / 300

    def check(ours) -> None:
        for (r, c), fit in theirs.items():
            if r < len(ours.b):
                own, reference = (
                    w @ w / 2 + CS[c] * weights[r] @ np.maximum(0, 1 - y * (X @ w + b))
                    for w, b in ((ours.w[r, c], ours.b[r, c]), (fit.coef_[0], fit.intercept_[0]))
                )
                if not own <= reference * (1 + 1e-6):
                    raise RuntimeError("an SVM is worse than scikit-learn's")

    def fitting(device: str) -> Callable[[int], Job]:
        return lambda fits: Job(
            partial(svm_grid, X, y, CS, weights[: fits // 1000], device=device, jobs=1), check
        )

    row = measure("one core: {} SVMs, 39 × 5", "ms", 100_000, fitting("cpu"), None, 3)
    yield row.against("scikit-learn, from 300 fits,", peer, 300)
    if gpu:
        row = measure("{} SVMs, 39 × 5, scored", "ms", 100_000, fitting("cuda"), 5, 15)
        if find_spec("cuml"):
            start = perf_counter()
            svm_grid(X, y, CS[::10], weights[:2], "cuml")
            row = row.against("cuML, from 200 fits,", 1e3 * (perf_counter() - start) * 500)
        yield row.against("scikit-learn", peer)
