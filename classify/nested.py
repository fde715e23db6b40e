"""The result: ten repeats of ten-fold cross-validation, with confidence intervals."""

from itertools import combinations

import numpy as np

from zernike_gpu.kernels.device import HostArray

from .comparison import Comparison
from .evaluation import Result, p_value
from .intervals import Estimate, around, cross_validated_error, interval
from .metrics import Metric
from .modalities import FeatureSet
from .problem import Draw, Progress
from .roc import mean_roc, roc
from .splits import Splits
from .tables import Key, StudyTables
from .targets import Contrast

NESTED = "nested"
_AT_CHANCE_WITHOUT_SIGNAL = ("auc", "matched_auc", "balanced_accuracy", "r", "adjusted_r")


class Nested:
    """One comparison, cross-validated. The folds depend only on its people and the seed."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        problem, self.target = comparison.problem, comparison.problem.target
        self.splits = Splits.folds(problem.rng(Draw.FOLDS), self.target.strata, self.target.folds)
        self.results = comparison.evaluation(self.splits).results()

    def estimates(self, feature_set: FeatureSet) -> dict[str, Estimate]:
        estimates = {}
        for name, own in self.results[feature_set].metrics.items():
            error, people = self._error(name, own), self.target.counted_in(name)
            estimate = interval(name, float(own.value), error, people)
            # With no signal, what a fold holds in excess is what its model lacked. Every fold then
            # scores below chance alike, and their spread does not show it.
            if name in _AT_CHANCE_WITHOUT_SIGNAL and estimate.high < self.target.chance:
                estimate = estimate._replace(high=self.target.chance)
            estimates[name] = estimate
        return estimates

    def differences(self, ours: Result, theirs: Result) -> dict[str, Estimate]:
        """Between two results on these folds."""
        differences = {name: own.less(theirs.metrics[name]) for name, own in ours.metrics.items()}
        return {
            name: around(float(own.value), self._error(name, own))
            for name, own in differences.items()
        }

    def _error(self, name: str, metric: Metric) -> float:
        error = cross_validated_error(name, metric, self.target.folds)
        return self.comparison.learner.widening * error

    def report(self, tables: StudyTables) -> None:
        comparison = self.comparison
        for feature_set in comparison.reported:
            key, result = comparison.key(feature_set, NESTED), self.results[feature_set]
            tables.add_estimates(key, self.estimates(feature_set))
            report_people(tables, key, comparison, self.splits, result)
        for (baseline, theirs), (feature_set, ours) in combinations(self.results.items(), 2):
            key = comparison.key(feature_set, NESTED)
            tables.add_estimates(key, self.differences(ours, theirs), baseline=baseline.name)

    def report_against(self, tables: StudyTables, other: "Nested") -> None:
        """Each set less the same set under another learner, if that had the same people."""
        if not np.array_equal(self.comparison.rows, other.comparison.rows):
            return
        theirs = {each.name: result for each, result in other.results.items()}
        for feature_set in self.comparison.reported:
            if feature_set.name in theirs:
                tables.add_estimates(
                    self.comparison.key(feature_set, NESTED),
                    self.differences(self.results[feature_set], theirs[feature_set.name]),
                    baseline=f"{other.comparison.learner.name}:{feature_set.name}",
                )

    def permute(self, tables: StudyTables, count: int, progress: Progress) -> None:
        """Everything again, on the same folds, with the target shuffled within strata."""
        comparison = self.comparison.only(self.comparison.reported)
        evaluation = comparison.evaluation(self.splits)
        orders, metric = evaluation.shuffles(count, comparison.strata), comparison.deciding_metric
        for feature_set, null in evaluation.null_distribution(orders, progress).items():
            key = comparison.key(feature_set, NESTED)
            observed = float(self.results[feature_set].metrics[metric].value)
            tables.add_test(key, "permutation", metric, observed, count, p_value(observed, null))
            tables.add("permutations", key, {"metric": metric, "value": null})


def report_people(
    tables: StudyTables, key: Key, comparison: Comparison, splits: Splits, result: Result
) -> None:
    """Each person's mean held-out score, the ROC curve, and the learner's own tables."""
    target = comparison.problem.target
    for table, frame in result.details.items():
        if table == "selected":
            frame = frame.sort_values("frequency", ascending=False, kind="stable")
        tables.add(table, key, {str(name): column.to_numpy() for name, column in frame.items()})
    if result.failures:
        tables.notes.append(
            f"{key.contrast}, {key.feature_set}: {result.failures:,} fits did not converge, and "
            "were not used"
        )

    scored = (splits.held_out >= 0) & ~np.isnan(result.scores)
    people, scores = splits.held_out[scored], result.scores[scored]
    times = np.bincount(people, minlength=len(target.values))

    def mean_by_person(values: HostArray) -> HostArray:
        return np.bincount(people, values, len(times)) / np.where(times > 0, times, np.nan)

    if isinstance(target, Contrast):
        columns = {
            "is_positive": target.values.astype(int),
            "score": mean_by_person(scores),
            "called_positive": mean_by_person(scores > comparison.learner.threshold),
        }
        if times.max() == 1:
            curve = roc(scores, target.values[people])
        else:
            by_split = np.where(scored, result.scores, np.nan)
            curve = mean_roc(by_split, target.values[splits.held_out])
        tables.add("roc", key, curve)
    else:
        columns = {"observed": target.values, "score": mean_by_person(scores)}
    tables.add("scores", key, {"subject": comparison.subjects, **columns, "times_held_out": times})
