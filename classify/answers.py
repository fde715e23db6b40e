"""What a study found, in sentences that claim no more than its numbers bear."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from zernike_gpu.core.rates import is_rate
from zernike_gpu.core.study import LEVEL
from zernike_gpu.reports.names import feature_name, group_names, set_name
from zernike_gpu.reports.words import counted, in_words, with_minus

from .cohort import Cohort
from .comparison import Comparison
from .feature_sets import CONFOUNDS
from .holdout import HOLDOUT
from .intervals import Estimate
from .maps import VOLUME_ADJUSTED, Maps
from .matching import Matching
from .modalities import FeatureSet
from .nested import NESTED
from .tables import Key
from .targets import Contrast, Target

ABOVE, NOT_SHOWN, AT_CHANCE = "better than chance", "not shown", "no better than chance"
INSEPARABLE = "cannot be told apart"
_DID = {
    ABOVE: "did better than chance",
    NOT_SHOWN: "was not shown to do better than chance",
    AT_CHANCE: "did no better than chance",
}
_METRICS = {"auc": "AUC", "matched_auc": "matched AUC", "r": "r", "adjusted_r": "adjusted r"}


@dataclass(kw_only=True)
class Answer:
    """For one contrast, or for a numeric target."""

    contrast: str
    sentence: str
    verdict: str | None = None
    feature_set: str | None = None
    model: str | None = None
    metric: str | None = None  # that decides the verdict
    matched: list[str] = field(default_factory=list)
    gain: str | None = None  # what shape adds to volume
    surface: str | None = None  # how much of it differs, and by how much
    details: list[str] = field(default_factory=list)

    def described(self) -> dict[str, Any]:
        return asdict(self)


def headline_set(sets: Sequence[FeatureSet]) -> FeatureSet:
    """Fixed before any result: the set with the most modalities, or else the user's first."""
    standard = [each for each in sets if not each.custom]
    return max(standard, key=lambda each: len(each.modalities)) if standard else sets[0]


def verdict_of(estimate: Estimate, chance: float) -> str:
    if estimate.low > chance:
        return ABOVE
    # A near miss is not evidence of no effect.
    return NOT_SHOWN if estimate.estimate > chance + 1e-9 else AT_CHANCE


def _groups(cohort: Cohort, contrast: Contrast) -> list[str]:
    return group_names([contrast.negative, contrast.positive], cohort.options.target)


def _opening(cohort: Cohort, target: Target) -> str:
    if isinstance(target, Contrast):
        return f"For {' v '.join(_groups(cohort, target))}"
    return f"For {target.name}"


def _figure(estimate: Estimate, sign: str = "") -> str:
    value, low, high = (with_minus(f"{each:{sign}.2f}") for each in estimate)
    return f"{value} (95% CI {low} to {high})"


def _inseparable(cohort: Cohort, target: Target, matching: Matching) -> str:
    if isinstance(target, Contrast):
        what, cause = "group", "the groups do not overlap"
    else:
        what, cause = target.name, "one determines the other"
    names = in_words([*matching.inseparable, what])
    return f"{_opening(cohort, target)}, {names} {INSEPARABLE}: {cause}, so there is no verdict."


def _allowances(target: Target, matching: Matching, cohort: Cohort) -> str:
    """What was matched or adjusted."""
    parts = []
    if matching.confounds:
        verb = "matched on" if isinstance(target, Contrast) else "after allowing for"
        parts.append(f"{verb} {in_words(matching.names)}")
    if cohort.options.covariates:
        parts.append(f"with features adjusted for {in_words(cohort.options.covariates)}")
    if cohort.options.harmonise:
        parts.append(f"harmonised across {cohort.options.harmonise}")
    return "; ".join(parts) or "with nothing matched or adjusted"


def _of_conversion(cohort: Cohort) -> list[str]:
    return [cohort.histories.summary(cohort.people)] if cohort.histories else []


def _judged(
    target: Target,
    matching: Matching,
    key: Key,
    estimates: Mapping[str, Estimate],
    what: str,
    cohort: Cohort,
) -> Answer:
    metric = target.confounded_metric if matching.is_possible else target.plain_metric
    answer = Answer(
        contrast=target.name,
        sentence="",
        feature_set=key.feature_set,
        model=key.model,
        metric=metric,
    )
    answer.details += _of_conversion(cohort)
    plain = f"{_METRICS[target.plain_metric]} was {_figure(estimates[target.plain_metric])}"
    if matching.inseparable:
        answer.verdict, answer.sentence = INSEPARABLE, _inseparable(cohort, target, matching)
        if not (cohort.options.covariates or cohort.options.harmonise):
            causes = in_words(matching.inseparable)
            answer.details.append(f"The {plain}, which may be all {causes}'s.")
        return answer
    answer.verdict, answer.matched = verdict_of(estimates[metric], target.chance), matching.names
    answer.sentence = (
        f"{_opening(cohort, target)}, {what} {_DID[answer.verdict]} in "
        f"{len(target.values):,} people: {_METRICS[metric]} {_figure(estimates[metric])}, "
        f"{_allowances(target, matching, cohort)}."
    )
    if matching.is_possible:
        answer.details.append(f"Without allowing for the confounds, the {plain}.")
    return answer


def _estimates(rows: pd.DataFrame, **where: str) -> dict[str, Estimate]:
    for column, value in where.items():
        rows = rows[rows[column] == value]
    return dict(zip(rows.metric, map(Estimate, rows.estimate, rows.low, rows.high)))


def answer_of_models(
    cohort: Cohort, comparisons: Sequence[Comparison], tables: Mapping[str, pd.DataFrame]
) -> Answer:
    """From one target's comparisons under the first learner."""
    owners = {each: comparison for comparison in comparisons for each in comparison.reported}
    headline = headline_set(list(owners))
    comparison = owners[headline]
    target, key = comparison.problem.target, comparison.key(headline, NESTED)
    results = tables["results"][tables["results"].contrast == target.name]
    estimates = _estimates(results, **key._asdict())
    features = set_name(headline.name, cohort.features.columns)
    known = cohort.features.columns
    if all(name in known and is_rate(known[name]) for name in headline.columns):
        features = f"the yearly change in {features}"
    what = f"{comparison.learner.title} on {features}, held out,"
    answer = _judged(target, comparison.matching, key, estimates, what, cohort)
    if answer.verdict == INSEPARABLE:
        return answer

    gains = [
        _gain(own, each, tables["differences"])
        for each, own in owners.items()
        if not each.custom and each.families in ({"shape", "volume"}, {"surface", "volume"})
    ]
    answer.gain = " ".join(filter(None, gains)) or None
    if baseline := _estimates(results, feature_set=CONFOUNDS, protocol=NESTED):
        plain = target.plain_metric
        answer.details.append(
            f"The confounds alone gave an {_METRICS[plain]} of {_figure(baseline[plain])}."
        )
    metric = comparison.deciding_metric
    if pooled := _estimates(results, **key._replace(protocol=HOLDOUT)._asdict()):
        answer.details.append(
            f"With each {cohort.options.holdout} left out in turn, the pooled {_METRICS[metric]} "
            f"was {_figure(pooled[metric])}."
        )
    if (tests := tables.get("p_values")) is not None:
        own_tests = tests[(tests[list(Key._fields)] == list(key)).all(axis=1)]
        for p, count in zip(own_tests.p, own_tests.permutations):
            answer.details.insert(0, f"In {count:,} permutations, p = {p:.2g}.")
    return answer


def _gain(comparison: Comparison, both: FeatureSet, differences: pd.DataFrame) -> str | None:
    volume = next(each for each in both.modalities if each.family == "volume")
    key, metric = comparison.key(both, NESTED), comparison.deciding_metric
    if not (estimates := _estimates(differences, baseline=volume.name, **key._asdict())):
        return None
    gain = estimates[metric]
    what = "Shape" if "shape" in both.families else "The surface"
    if gain.low > 0:
        finding = f"{what} added to volume"
    elif gain.high < 0:
        finding = f"{what} did worse with volume than volume alone"
    else:
        finding = f"{what} was not shown to add to volume"
    return (
        f"{finding}: the {_METRICS[metric]} changed by {_figure(gain, '+')}, in the same "
        f"{len(comparison.problem):,} people."
    )


def answer_of_validation(
    cohort: Cohort,
    target: Target,
    matching: Matching,
    key: Key,
    estimates: Mapping[str, Estimate],
    trained: int,
    is_external: bool,
) -> Answer:
    answer = _judged(target, matching, key, estimates, "the stored model", cohort)
    remedy = "If they are other people with the same ids, pass --new-people."
    if not is_external:
        answer.verdict, answer.details = None, [remedy]
        answer.sentence = (
            f"{_opening(cohort, target)}, {trained:,} of these {len(target.values):,} people "
            "trained the model, so this is no validation: its figures are optimistic, and there is "
            "no verdict."
        )
    elif trained:
        answer.details.insert(0, f"Left out were {trained:,} who trained the model. {remedy}")
    return answer


def answer_of_tests(
    cohort: Cohort, target: Target, matching: Matching, tests: pd.DataFrame
) -> Answer:
    """From one target's rows of `feature_tests`. The adjusted tests decide, if there are any."""
    if matching.inseparable:
        sentence = _inseparable(cohort, target, matching)
        return Answer(contrast=target.name, sentence=sentence, verdict=INSEPARABLE)
    prefix = "adjusted_" if matching.confounds else ""
    q, effects = tests[f"{prefix}q"], tests[f"{prefix}effect_size"]
    covariates = [each.name for each in cohort.adjusted]
    names = list(dict.fromkeys([*matching.names, *covariates]))
    allowed = f"adjusted for {in_words(names)}" if names else "with nothing adjusted for"
    answer = Answer(contrast=target.name, sentence="", metric=f"{prefix}q", matched=names)
    answer.details += _of_conversion(cohort)
    tested, found = counted(int(q.notna().sum()), "feature"), q < LEVEL
    if q.isna().all():
        finding = "no feature could be tested: each is constant or has too few values"
    elif not found.any():
        finding = f"{allowed}, nothing was found that chance could not explain: of {tested}, "
        finding += f"none had q < {LEVEL}"
    else:
        best = int(effects.abs().where(found).argmax())
        feature = feature_name(tests.feature.iloc[best], cohort.features.columns)
        effect = effects.iloc[best]
        if isinstance(target, Contrast):
            did, way = "differed", "higher" if effect > 0 else "lower"
            negative, positive = _groups(cohort, target)
            largest = f"was {way} in {positive} than in {negative}, with Hedges' g"
        else:
            did, way = f"changed with {target.name}", "rose" if effect > 0 else "fell"
            largest = f"{way} with it, with r"
        finding = f"{allowed}, {found.sum():,} of {tested} {did} (q < {LEVEL}). "
        finding += f"“{feature}” {largest} = {with_minus(f'{effect:.2f}')}"
        if len(tests) > 1:
            finding += ", which is optimistic as the largest of many"
    answer.sentence = f"{_opening(cohort, target)}, {finding}."
    return answer


def add_map(answer: Answer, maps: Maps, target: Target, tests: pd.DataFrame) -> None:
    """From one target's rows of `surface_tests`, to its answer of the other tests."""
    areas = np.concatenate([template.areas for template in maps.templates.values()])
    allowed = f", adjusted for {in_words(answer.matched)}" if answer.matched else ""

    def finding(prefix: str) -> str:
        found, difference = tests[f"{prefix}p_fwe"] < LEVEL, tests[f"{prefix}difference_mm"]
        parts = []
        for way, there in (("inward", difference < 0), ("outward", difference > 0)):
            if (own := (found & there).to_numpy()).any():
                share, mean = (
                    areas[own].sum() / areas.sum(),
                    np.average(difference[own], weights=areas[own]),
                )
                extent = f"{share:.0%}" if share >= 0.01 else "under 1%"
                did, unit = (
                    (f"moved further {way}", "mm a year")
                    if maps.are_rates
                    else (f"lay {way}", "mm")
                )
                parts.append(f"{extent} of the surface {did}, by {abs(mean):.2g} {unit} on average")
        return ", and ".join(parts)

    if isinstance(target, Contrast):
        negative, positive = _groups(maps.cohort, target)
        opening = f"In {positive} against {negative}"
    else:
        opening = f"For each unit more of {target.name}"
    nothing = "no part of the surface was shown to differ"
    if maps.are_rates:
        nothing += " in its rate of change"
    answer.surface = (
        f"{opening}, {finding('') or nothing} (family-wise p < {LEVEL} in "
        f"{len(target.rows):,} people{allowed}). "
        f"Allowing for volume too, {finding(VOLUME_ADJUSTED) or nothing}."
    )
