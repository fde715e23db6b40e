"""Whether a feature matters beyond age: logistic models with either, and with both."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import linprog
from statsmodels.discrete.discrete_model import Logit

from zernike_gpu.kernels.device import HostArray

from .effects import FEWEST
from .roc import delong


def logistic_models(
    feature: HostArray, age: HostArray | None, truth: HostArray
) -> Iterator[dict[str, Any]]:
    """A row for each term of each model, on the people who have both. Slopes are per SD."""
    terms = {"feature": feature} if age is None else {"feature": feature, "age": age}
    who = np.isfinite([truth, *terms.values()]).all(0)
    truth, count = truth[who], who.sum()
    if min(truth.sum(), count - truth.sum()) < FEWEST:
        return
    terms = {name: stats.zscore(x[who]) for name, x in terms.items() if np.ptp(x[who])}
    models = [[name] for name in terms]
    if len(terms) > 1:
        models.append(list(terms))

    likelihoods = {frozenset[str](): stats.bernoulli.logpmf(truth, truth.mean()).sum()}
    for names in models:
        design = np.column_stack([np.ones(count), *(terms[name] for name in names)])
        if np.linalg.matrix_rank(design) < design.shape[1]:
            continue
        separated = _separated(design, truth)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Separation is flagged in the table.
            method = "bfgs" if separated else "newton"
            fit = Logit(truth, design).fit(method=method, maxiter=200, disp=False)
            likelihoods[frozenset(names)] = 0 if np.isnan(fit.llf) else fit.llf
            auc = delong(design @ fit.params, truth)[0][0]
            wald = np.full((3, design.shape[1]), np.nan)
            if not separated:
                wald[:] = fit.params, fit.bse, fit.pvalues
        for place, name in enumerate(names, 1):
            gain = likelihoods[frozenset(names)] - likelihoods[frozenset(names) - {name}]
            coefficient, standard_error, p = wald[:, place]
            yield {
                "model": "+".join(names),
                "term": name,
                "subjects": count,
                "coefficient": coefficient,
                "standard_error": standard_error,
                "p": p,
                "likelihood_ratio_p": stats.chi2.sf(2 * gain, 1),
                "auc": auc,
                "separated": int(separated),
            }


def _separated(design: HostArray, truth: HostArray) -> bool:
    """Whether some line has nobody on its wrong side. The estimates are then infinite."""
    z = design * (2 * truth - 1)[:, None]
    found = linprog(-z.sum(0), A_ub=-z, b_ub=np.zeros(len(z)), bounds=(-1, 1))
    return bool(found.fun is not None and -found.fun > 1e-6)
