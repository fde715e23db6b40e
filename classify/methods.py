"""An analysis's methods, as paragraphs for a paper, and the works that they cite."""

import re
from collections.abc import Sequence
from statistics import median
from typing import Any

from zernike_gpu import __version__
from zernike_gpu.core.rates import has_surface_rates
from zernike_gpu.core.template import PATCHES
from zernike_gpu.formats.segmented import SEGMENTER
from zernike_gpu.formats.surfaces import SURFACE
from zernike_gpu.reports.words import in_words

from .answers import Answer
from .cohort import Cohort
from .learners.base import Learner
from .models import Model
from .papers import PAPERS
from .splits import FOLDS, REPEATS
from .targets import Contrast

_REFERENCES = {
    "Benjamini": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. Journal of the Royal Statistical Society "
    "B 57(1), 289–300.",
    "Besag": "Besag J, Clifford P (1991). Sequential Monte Carlo p-values. Biometrika 78(2), "
    "301–304.",
    "DeLong": "DeLong ER, DeLong DM, Clarke-Pearson DL (1988). Comparing the areas under two or "
    "more correlated receiver operating characteristic curves: a nonparametric approach. "
    "Biometrics 44(3), 837–845.",
    "Haufe": "Haufe S, Meinecke F, Görgen K, Dähne S, Haynes JD, Blankertz B, Bießmann F (2014). "
    "On the interpretation of weight vectors of linear models in multivariate neuroimaging. "
    "NeuroImage 87, 96–110.",
    "Johnson": "Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in microarray "
    "expression data using empirical Bayes methods. Biostatistics 8(1), 118–127.",
    "Li": "Li F, Morgan KL, Zaslavsky AM (2018). Balancing covariates via propensity score "
    "weighting. Journal of the American Statistical Association 113(521), 390–400.",
    "Mikhno": "Mikhno A, Nuevo PM, Devanand DP, Parsey RV, Laine AF (2012). Multimodal "
    "classification of dementia using functional data, anatomical features and 3D invariant shape "
    "descriptors. IEEE International Symposium on Biomedical Imaging, 606–609. "
    "doi:10.1109/ISBI.2012.6235621",
    "Nadeau": "Nadeau C, Bengio Y (2003). Inference for the generalization error. Machine "
    "Learning 52(3), 239–281.",
    "Novotni": "Novotni M, Klein R (2004). Shape retrieval using 3D Zernike descriptors. "
    "Computer-Aided Design 36(11), 1047–1062.",
    "Ranjbar": "Ranjbar S, Velgos SN, Dueck AC, Geda YE, Mitchell JR (2019). Brain MR radiomics to "
    "differentiate cognitive disorders. Journal of Neuropsychiatry and Clinical Neurosciences "
    "31(3), 210–219. doi:10.1176/appi.neuropsych.17120366",
    "Thyreau": "Thyreau B, Sato K, Fukuda H, Taki Y (2018). Segmentation of the hippocampus by "
    "transferring algorithmic knowledge for large cohort processing. Medical Image Analysis 43, "
    "214–228. doi:10.1016/j.media.2017.11.004",
    "Winkler": "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). Permutation "
    "inference for the general linear model. NeuroImage 92, 381–397.",
}
_CITATION = re.compile(r"(\w+)(?: et al\.| and \w+),? \(?\d{4}")


def of_models(
    cohort: Cohort,
    learners: Sequence[Learner],
    protocols: Sequence[str],
    answers: Sequence[Answer],
    device: str,
    has_pattern: bool,
) -> dict[str, Any]:
    """`protocols` are the papers' that ran."""
    options, method = cohort.options, learners[0].method
    steps = ["Every step of a model used only its training people."]
    if options.harmonise:
        steps.append(
            f"Features were harmonised across {options.harmonise} by ComBat (Johnson et al., "
            "2007), without the target."
        )
    if options.covariates:
        steps.append(
            f"They were adjusted for {in_words(options.covariates)} by linear regression, with "
            "categories of three levels or more as random effects, and standardised."
        )
    else:
        steps.append("Features were standardised.")
    steps += [learner.describe() for learner in learners]

    folds = sorted({target.folds for target in cohort.targets})
    stratified = "stratified " if _has_groups(cohort) else ""
    widenings = [f"{learner.widening:g} for {learner.title}" for learner in learners]
    scoring = [
        f"Models were scored in {REPEATS} repeats of {stratified}{FOLDS}-fold cross-validation"
        + ("." if folds == [FOLDS] else ", with fewer folds where there were too few people."),
        "The 95% confidence intervals use the standard error of Nadeau and Bengio (2003), times "
        f"{in_words(widenings)}. Any that lay wholly below chance was extended to reach it.",
        "The main result was fixed in advance as that of the feature set with every modality, or "
        "else the first that was defined. It counted as better than chance if its whole interval "
        "was, with no adjustment for several contrasts.",
        *_matching(cohort, answers),
    ]
    if options.holdout:
        scoring.append(
            f"Each {options.holdout} was also left out in turn, with bootstrap standard errors; "
            "that of the pooled result was multiplied by √2."
        )
    if method.permutations:
        scoring.append(
            f"The p values come from {method.permutations:,} permutations of the target through "
            "the whole procedure, within strata of the confounds where there were any."
        )
    if has_pattern:
        scoring.append(
            "What the ridge model of the surface responds to is shown as a pattern (Haufe et al., "
            "2014): each vertex's covariance with the final model's standardised score."
        )
    closing = [PAPERS[name].method(method) for name in protocols]
    closing.append(
        f"The analysis used zernike-gpu {__version__} on {device}, with seed {method.seed}."
    )
    return _cited([_people(cohort), steps, scoring, closing], always=["Mikhno", "Ranjbar"])


def of_validation(cohort: Cohort, model: Model, answer: Answer) -> dict[str, Any]:
    scoring = [
        f"A stored model, {model.learner.title} on {model.feature_set}, was applied unchanged.",
        "The 95% confidence intervals use bootstrap standard errors.",
        *_matching(cohort, [answer]),
    ]
    if model.calibration:
        scoring.append(
            "Its probabilities came from a logistic fit to held-out scores in the training cohort."
        )
    scoring.append(f"The analysis used zernike-gpu {__version__}.")
    return _cited([_people(cohort), scoring])


def of_tests(
    cohort: Cohort, answers: Sequence[Answer], has_logistic: bool, permutations: int, seed: int
) -> dict[str, Any]:
    covariates = in_words(cohort.options.covariates)
    if not _has_groups(cohort):
        beside = f", with {covariates}," if covariates else ""
        test = f"its slope on the target in a linear regression{beside} with HC3 standard errors"
    elif covariates:
        test = f"the group's t in a linear regression with {covariates}, with HC3 standard errors"
    else:
        test = "Welch's t"
    sentences = [f"Each feature was tested by {test}, at Satterthwaite's degrees of freedom."]
    if any(answer.metric == "adjusted_q" for answer in answers):
        sentences.append(
            f"The main result adds {_names(answers)} to that regression, each number as a natural "
            "cubic spline."
        )
    effect = "Hedges' g" if _has_groups(cohort) else "the partial correlation"
    sentences += [
        f"Each test took the people who had that feature, and its effect size is {effect}.",
        "Two-sided p values were adjusted to q values within each contrast (Benjamini and "
        "Hochberg, 1995).",
    ]
    if has_logistic:
        sentences.append(
            "The terms of logistic regressions on standardised values were assessed by Wald and "
            "likelihood-ratio tests."
        )
    has_map = any(answer.surface for answer in answers)
    if has_map and has_surface_rates(cohort.people.columns.values()):
        sentences.append(
            "At each vertex, the rate was regressed on the target with any covariates and "
            "confounds, and again with the rate of the region's volume too. Each person was "
            "weighted by the inverse of their variance, as modelled from their follow-up and the "
            "target. Two-sided p values were corrected over all vertices and regions by the "
            f"largest robust score statistic in each of {permutations:,} random flips of the "
            f"residuals' signs, with seed {seed}."
        )
    elif has_map:
        sentences.append(
            "At each vertex, the distance was regressed on the target with any covariates and "
            "confounds, and again with the region's volume too. Two-sided p values were corrected "
            f"over all vertices and regions by the largest |t| in each of {permutations:,} "
            "permutations of the target's residuals (Winkler et al., 2014), within strata of the "
            f"confounds where there were any, and with seed {seed}."
        )
    sentences.append(f"The analysis used zernike-gpu {__version__}.")
    return _cited([_people(cohort), sentences])


def _has_groups(cohort: Cohort) -> bool:
    return isinstance(cohort.targets[0], Contrast)


def _names(answers: Sequence[Answer]) -> str:
    return in_words(list(dict.fromkeys(name for answer in answers for name in answer.matched)))


def _people(cohort: Cohort) -> list[str]:
    options = cohort.options
    kind = "synthetic cohort" if cohort.people.find("synthetic") else "cohort"
    visit = f" (visit: {options.visit})" if options.visit else ""
    sentences = [f"The {kind} had {len(cohort.people):,} people, one row each{visit}."]
    if gaps := [abs(row.gap) for row in cohort.people.rows if abs(row.gap) > 0]:
        sentences.append(
            f"For {len(gaps):,} of them, the labels were from another day than the scan: a median "
            f"of {median(gaps):,.0f} days away, and at most {max(gaps):,.0f}."
        )
    if cohort.people.has_rates:
        sentences.append(
            "Features were each person's least-squares change per year, over scans that spanned "
            "six months or more. Percentages were of the fitted first value."
        )
    if cohort.histories:
        sentences.append(cohort.histories.method())
    elif _has_groups(cohort):
        sentences.append(
            f"Groups came from the column “{options.target}”, and were compared two at a time, "
            "with the second as the positive one."
        )
    else:
        sentences.append(f"The target was the number in the column “{options.target}”.")
    streams = cohort.people.categories("stream") if cohort.people.find("stream") else []
    if count := streams.count(SEGMENTER):
        whose = "" if count == len(streams) else f" of {count:,} people"
        sentences.append(
            f"Hippocampi and intracranial volumes{whose} came from T1 images, by the published "
            "networks of hippodeep (Thyreau et al., 2018)."
        )
    if descriptors := [column for column in cohort.features.columns.values() if column.degrees]:
        how = ""
        if "order" in (settings := descriptors[0].settings or {}):
            order, mode, scale = (settings.get(name) for name in ("order", "mode", "scale"))
            how = f" to order {order}, in {mode} mode with {scale} scaling"
        sentences.append(
            f"Shape was described by 3D Zernike descriptors (Novotni and Klein, 2004){how}."
        )
    if any(column.family == SURFACE for column in cohort.features.columns.values()):
        sentences.append(
            "Each region's template was the mean shape of up to 200 scans, drawn without regard to "
            "the target. Each shape was moved rigidly onto it, and its signed distance was taken "
            f"at every vertex. Models used the mean distances of {PATCHES} patches of each region."
        )
    return sentences


def _matching(cohort: Cohort, answers: Sequence[Answer]) -> list[str]:
    if not (names := _names(answers)):
        return []
    if not _has_groups(cohort):
        return [f"The adjusted r is with what a regression on {names} left of the target."]
    return [
        "The matched AUC weights each person by their probability of being in the other group (Li "
        f"et al., 2018), from a logistic regression on {names}, each number as a natural cubic "
        "spline."
    ]


def _cited(paragraphs: Sequence[Sequence[str]], always: Sequence[str] = ()) -> dict[str, Any]:
    texts = [" ".join(sentences) for sentences in paragraphs]
    cited = {*always, *_CITATION.findall(" ".join(texts))}
    references = [reference for author, reference in _REFERENCES.items() if author in cited]
    return {"methods": texts, "references": references}
