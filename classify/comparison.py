"""Feature sets that are compared on the same people."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zernike_gpu.kernels.device import Device, HostArray

from .cohort import Cohort
from .contrasts import FEWEST, FEWEST_UNASKED
from .evaluation import Evaluation
from .feature_sets import CONFOUNDS
from .learners.base import Learner
from .matching import Matching
from .modalities import FeatureSet, Modality
from .problem import Draw, Problem
from .scaling import Regressors
from .splits import Splits
from .tables import Key
from .targets import Target


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One learner's problem, with what is needed to score it and to name its rows."""

    problem: Problem
    learner: Learner
    device: Device
    rows: HostArray  # its people's, in the cohort
    subjects: list[str]
    matching: Matching
    expected: HostArray | None  # each person's target, as the confounds predict it
    # Of the problem's sets. Any other has results with more people, and is here to be compared.
    reported: list[FeatureSet]

    def key(self, feature_set: FeatureSet, protocol: str) -> Key:
        return Key(self.problem.target.name, feature_set.name, protocol, self.learner.name)

    def evaluation(self, splits: Splits) -> Evaluation:
        return Evaluation(self.problem, splits, self.learner, self.device, self.expected)

    @property
    def deciding_metric(self) -> str:
        target = self.problem.target
        return target.plain_metric if self.expected is None else target.confounded_metric

    @property
    def strata(self) -> HostArray:
        """Within which the target is permuted."""
        if self.expected is None:
            return np.zeros(len(self.problem))
        return self.matching.strata(self.expected, self.problem.rng(Draw.STRATA))

    def only(self, sets: list[FeatureSet]) -> "Comparison":
        features = {m: self.problem.features[m] for each in sets for m in each.modalities}
        problem = replace(self.problem, sets=sets, features=features)
        return replace(self, problem=problem, reported=[s for s in sets if s in self.reported])

    def unmatched(self) -> "Comparison":
        """For confounds that together give the target away."""
        matching = replace(self.matching, inseparable=self.matching.names)
        return replace(self, matching=matching, expected=None)

    def of_confounds(self, learner: Learner) -> "Comparison":
        """The same people, with the confounds as their only features."""
        features = {}
        for confound in self.matching.confounds:
            basis = confound.as_features()
            names = tuple(f"{confound.column} {term}" for term in range(basis.shape[1]))
            features[Modality(confound.column, "other", names)] = basis
        sets = [FeatureSet(CONFOUNDS, tuple(features))]
        no_covariates = Regressors.of([], len(self.problem))
        problem = replace(
            self.problem, sets=sets, features=features, covariates=no_covariates, sites=None
        )
        return replace(self, problem=problem, learner=learner, reported=sets)


def comparisons(
    cohort: Cohort, target: Target, sets: Sequence[FeatureSet], learner: Learner, device: Device
) -> Iterator[Comparison]:
    """Each set takes the people who have all its columns. Sets with the same people go together."""
    together: dict[bytes, list[FeatureSet]] = defaultdict(list)
    targets = {}
    for feature_set in sets:
        if own := _with_all_columns(cohort, target, feature_set):
            together[own.rows.tobytes()].append(feature_set)
            targets[own.rows.tobytes()] = own

    volume = next((each for each in sets if not each.custom and each.families == {"volume"}), None)
    for people, reported in together.items():
        own, compared = targets[people], list(reported)
        rows = own.rows
        adds_to_volume = any(volume and volume.modalities[0] in s.modalities for s in reported)
        if volume and adds_to_volume and volume not in reported:
            compared.insert(0, volume)
        modalities = dict.fromkeys(modality for each in compared for modality in each.modalities)
        problem = Problem(
            target=own.take(rows),
            sets=compared,
            features={each: cohort.features.matrix(each.columns, rows) for each in modalities},
            covariates=cohort.regressors(rows),
            sites=cohort.encoded(cohort.harmonise, rows) if cohort.harmonise else None,
            seed=learner.method.seed,
        )
        matching = cohort.matching(own)
        yield Comparison(
            problem=problem,
            learner=learner,
            device=device,
            rows=rows,
            subjects=[cohort.people.rows[row].name for row in rows],
            matching=matching,
            expected=matching.expected(problem.target, device),
            reported=reported,
        )


def _with_all_columns(cohort: Cohort, target: Target, feature_set: FeatureSet) -> Target | None:
    """The target without those who lack a column; or None if too few are left."""
    people, columns = cohort.people, feature_set.columns
    gaps = np.array([np.isnan(cohort.features.numbers(column)) for column in columns])
    lacking = np.asarray(gaps.any(0))
    for row in np.flatnonzero(lacking & ~np.isnan(target.values)):
        scope = f"{target.name} {feature_set.name}"
        people.note(people.rows[row], f"no {columns[gaps[:, row].argmax()]}", scope)
    own = target.without(lacking)
    fewest = FEWEST if cohort.options.contrasts or cohort.histories else FEWEST_UNASKED
    if own.smaller >= fewest:
        return own
    cohort.notes.append(
        f"skipped {feature_set.name} in {target.name}: only {own.smaller} of one group have all "
        f"its columns, under {fewest}"
    )
    return None
