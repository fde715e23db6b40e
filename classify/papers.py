"""The two papers' own protocols. They are for comparison with published figures, not results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from math import hypot

import numpy as np
from scipy.stats import binomtest

from zernike_gpu.core.study import LEVEL
from zernike_gpu.errors import ZernikeError
from zernike_gpu.kernels.device import CPU, HostArray
from zernike_gpu.kernels.threads import in_parallel

from . import metrics, roc, selection, solvers
from .comparison import Comparison
from .designs import Designs
from .evaluation import CPU_BYTES, Evaluation, p_value
from .intervals import Estimate
from .learners.base import Learner
from .learners.dqda import Dqda
from .learners.svm import Arrangement, Svm
from .modalities import FeatureSet
from .nested import report_people
from .problem import Draw, Method
from .splits import Splits
from .tables import Key, StudyTables

PAPER_CS = np.arange(1, 1001) / 10
_OPTIMISTIC = "optimistic_resample_spread"
LOOCV_PERMUTATIONS = 199
MOST_LEFT_OUT_IN_TURN = 5_000
"""People in one contrast. Leave-one-out takes time in the square of this."""
EXCEEDANCES = 20
"""After so many, more permutations would not matter (Besag and Clifford)."""


def multimodal(comparison: Comparison, tables: StudyTables) -> None:
    """Mikhno et al.: select once on everyone, fit each resample at every C, and score everyone."""
    problem, device = comparison.problem, comparison.device
    learner = Svm(comparison.learner.method)
    resamples = Splits.bootstrap(
        problem.rng(Draw.RESAMPLES), problem.target.strata, learner.method.resamples
    )
    everyone = Splits.everyone(problem.rng(Draw.FINAL_MODEL), len(problem))
    arrangement = Arrangement(Designs(problem, everyone, device), np.arange(len(problem))[None])
    chosen = learner.select(arrangement, balance=False)

    def picks_of(feature_set: FeatureSet) -> selection.Picks:
        parts = [chosen[modality] for modality in feature_set.modalities]
        return selection.combine(device.xp, parts, learner.most_features(feature_set))

    all_picks = [picks_of(feature_set) for feature_set in problem.sets]
    grids = in_parallel(device, partial(_grid, arrangement, learner, resamples.weights), all_picks)
    by_resample = {}
    for feature_set, picks, (curve, scores, failures) in zip(problem.sets, all_picks, grids):
        key = comparison.key(feature_set, "paper")
        sound = ~np.isnan(scores[:, 0])
        if sound.mean() < 0.5:
            raise ZernikeError(
                f"{key.feature_set}: most fits did not converge; use --solver batched"
            )
        if failures:
            tables.notes.append(
                f"{key.contrast}, {key.feature_set}: {failures:,} fits did not converge, and were "
                "not used"
            )
        truth = problem.target.values[None]
        scored = metrics.HeldOut(np.nan_to_num(scores), truth, np.ones(scores.shape), None)
        by_resample[feature_set] = {
            name: np.where(sound, metric.value + metric.deviations, np.nan)
            for name, metric in metrics.of_groups(np, scored, learner.threshold).items()
        }
        names = [picks.names[index] for index in device.get(picks.which)[0] if index >= 0]
        is_best = np.arange(len(curve)) == curve.argmax()
        tables.add_estimates(key, _spreads(by_resample[feature_set]), _OPTIMISTIC)
        tables.add("selected", key, {"feature": np.array(names, object), "frequency": 1.0})
        tables.add(
            "accuracy_by_c",
            key,
            {"C": PAPER_CS, "accuracy": curve, "chosen": is_best.astype(float)},
        )

    for (baseline, theirs), (feature_set, ours) in combinations(by_resample.items(), 2):
        differences = _spreads({name: ours[name] - theirs[name] for name in ours})
        key = comparison.key(feature_set, "paper")
        tables.add_estimates(key, differences, _OPTIMISTIC, baseline=baseline.name)


def _grid(
    arrangement: Arrangement, learner: Svm, weights: HostArray, picks: selection.Picks
) -> tuple[HostArray, HostArray, int]:
    """Mean accuracy at each C; (resamples, people) scores at the best; and how many fits failed."""
    device, xp = arrangement.device, arrangement.device.xp

    def fit(Cs: HostArray, rows: HostArray) -> solvers.Fits:
        grid, everyone = xp.tile(device.put(Cs), (len(rows), 1)), xp.ones(rows.shape, bool)
        samples = arrangement.samples(rows)
        return solvers.fit(device, learner.method.solver, picks.values, samples, grid, everyone)

    room = max(1, (device.batch_bytes() or CPU_BYTES) // (32 * len(PAPER_CS) * picks.which.size))
    right, sound = np.zeros((2, len(PAPER_CS)))
    for start in range(0, len(weights), room):
        fits = fit(PAPER_CS, weights[start : start + room])
        right += device.get(fits.hits.sum((0, 2)))
        sound += device.get((~xp.isnan(fits.b)).sum(0))
    curve = right / np.maximum(sound, 1) / weights.shape[1]
    best = fit(PAPER_CS[[curve.argmax()]], weights)
    scores = device.get(best.w[:, 0] @ picks.values[0].T + best.b)
    return curve, scores, int((len(weights) - sound).sum())


def _spreads(by_resample: dict[str, HostArray]) -> dict[str, Estimate]:
    return {
        name: Estimate(float(np.nanmean(values)), *np.nanpercentile(values, [2.5, 97.5]))
        for name, values in by_resample.items()
    }


def radiomics(comparison: Comparison, tables: StudyTables) -> None:
    """Ranjbar et al.: leave-one-out, with the held-out scores pooled."""
    problem, truth = comparison.problem, comparison.problem.target.values
    if len(problem) > MOST_LEFT_OUT_IN_TURN:
        tables.notes.append(
            f"{problem.target.name}: loocv was skipped, since it takes at most "
            f"{MOST_LEFT_OUT_IN_TURN:,} people"
        )
        return
    splits, scores = Splits.leave_one_out(len(problem)), {}
    for feature_set in problem.sets:
        key = comparison.key(feature_set, "loocv")
        evaluation = replace(comparison.only([feature_set]).evaluation(splits), expected=None)
        result = evaluation.results()[feature_set]
        scores[feature_set] = own = result.scores[:, 0]
        report_people(tables, key, comparison, splits, result)
        auc = roc.auc_test(own, truth)
        estimates = _wilson_estimates(own > comparison.learner.threshold, truth)
        kinds = ["wilson_too_narrow"] * len(estimates) + ["delong_too_narrow"]
        tables.add_estimates(
            key, estimates | {"auc": Estimate(auc.estimate, auc.low, auc.high)}, kinds
        )
        _permute(evaluation, comparison.strata, auc.estimate, key, tables)
        tables.add_test(key, "delong_too_small", "auc", auc.estimate, permutations=0, p=auc.p)

    for (baseline, theirs), (feature_set, ours) in combinations(scores.items(), 2):
        gain = roc.auc_difference(ours, theirs, truth)
        tables.add_estimates(
            comparison.key(feature_set, "loocv"),
            {"auc": Estimate(gain.estimate, gain.low, gain.high)},
            kind="delong_too_narrow",
            baseline=baseline.name,
        )


def _wilson_estimates(called: HostArray, truth: HostArray) -> dict[str, Estimate]:
    def share(right: HostArray) -> Estimate:
        test = binomtest(int(right.sum()), len(right))
        return Estimate(right.mean(), *test.proportion_ci(1 - LEVEL, method="wilson"))

    sensitivity, specificity = share(called[truth == 1]), share(~called[truth == 0])
    # The two groups' errors are independent, so their half-widths add in quadrature.
    middle = (sensitivity.estimate + specificity.estimate) / 2
    below = (
        hypot(sensitivity.estimate - sensitivity.low, specificity.estimate - specificity.low) / 2
    )
    above = (
        hypot(sensitivity.high - sensitivity.estimate, specificity.high - specificity.estimate) / 2
    )
    return {
        "accuracy": share(called == truth),
        "balanced_accuracy": Estimate(middle, middle - below, middle + above),
        "sensitivity": sensitivity,
        "specificity": specificity,
    }


def _permute(
    evaluation: Evaluation, strata: HostArray, observed: float, key: Key, tables: StudyTables
) -> None:
    """Of the pooled AUC, until enough permutations have reached it."""
    most = evaluation.learner.method.permutations
    if (most := LOOCV_PERMUTATIONS if most is None else most) == 0:
        return
    device, orders = evaluation.device, evaluation.shuffles(most, strata)
    step = 10 if device is CPU else 200
    if not evaluation.keeps_designs:  # Each step would prepare every fold again.
        step = most
    null: list[float] = []
    for start in range(0, most, step):
        for part in evaluation.permuted(orders[start : start + step]):
            (held_out,) = part.values()
            pooled = metrics.HeldOut(  # Each split has one person, so make them all one split.
                scores=held_out.scores.swapaxes(1, 2),
                truth=held_out.truth.swapaxes(1, 2),
                weights=held_out.weights.swapaxes(1, 2),
                expected=None,
            )
            null += device.get(metrics.auc(device.xp, pooled).value).tolist()
        if len(reached := np.flatnonzero(np.array(null) >= observed - 1e-12)) >= EXCEEDANCES:
            null = null[: reached[EXCEEDANCES - 1] + 1]
            p = EXCEEDANCES / len(null)
            break
    else:
        p = p_value(observed, np.array(null))
    tables.add_test(key, "permutation", "auc", observed, len(null), p)
    tables.add("permutations", key, {"metric": "auc", "value": null})


@dataclass(frozen=True)
class Paper:
    learner: Callable[[Method], Learner]
    run: Callable[[Comparison, StudyTables], None]
    method: Callable[[Method], str]  # a sentence for a report


def _describe_multimodal(method: Method) -> str:
    return (
        "For comparison only, the protocol of Mikhno et al. (2012) selected features once on "
        f"everyone, fitted linear SVMs to {method.resamples} bootstrap resamples, scored everyone, "
        f"and took the best of {len(PAPER_CS):,} values of C from {PAPER_CS[0]:g} to "
        f"{PAPER_CS[-1]:g}."
    )


def _describe_radiomics(method: Method) -> str:
    return (
        "For comparison only, the protocol of Ranjbar et al. (2019) pooled leave-one-out scores, "
        "with the intervals of DeLong et al. (1988) and Wilson. Its permutations, if any, stopped "
        f"after {EXCEEDANCES} had reached the observed AUC (Besag and Clifford, 1991)."
    )


PAPERS = {
    "paper": Paper(Svm, multimodal, _describe_multimodal),
    "loocv": Paper(partial(Dqda, fixed_parts=True), radiomics, _describe_radiomics),
}
"""By the name of their protocol."""
