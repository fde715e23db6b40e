"""`classify`, for Python."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from zernike_gpu.core.cores import cores_for
from zernike_gpu.core.study import Study
from zernike_gpu.core.times import TimeUnit
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.feature_table import TableSource
from zernike_gpu.formats.files import AnyPath
from zernike_gpu.kernels.device import Device
from zernike_gpu.kernels.selection import check_request
from zernike_gpu.kernels.threads import using_cores

from .analysis import Analysis
from .cohort import Cohort, CohortOptions, Names, Tables, as_wrong_call, listed, tables_of
from .conversion import Conversion
from .folder import StudyFolder
from .joining import WITHIN
from .learners import learner_named
from .learners.base import Learner
from .problem import Method, Select
from .solvers import Solver
from .timeline import TimeOptions

__all__ = ["Study", "run_study"]


def run_study(
    features: Tables,
    target: str,
    output: AnyPath | None = None,
    *,
    labels: TableSource | None = None,
    id_column: str | None = None,
    person: str | None = None,
    visit: str | None = None,
    within: float = WITHIN,
    converts: str | None = None,
    by: float | None = None,
    time: str | None = None,
    time_unit: TimeUnit | None = None,
    contrasts: Names = None,
    covariates: Names = None,
    match: Names = None,
    harmonise: str | None = None,
    holdout: str | None = None,
    feature_sets: Names = None,
    model: Names = None,
    select: Select | None = None,
    max_features: int | None = None,
    solver: Solver | None = None,
    permutations: int | None = None,
    paper: bool = True,
    resamples: int = 100,
    seed: int = 0,
    device: str | Device = "auto",
    jobs: int | None = None,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Study:
    """Predict a target from features, and score that on held-out people, as `classify` does.

    Args:
        features: One or more tables of features, as files or DataFrames.
        target: The column with the groups. Numbers with over six values are regressed on instead,
            unless there are `contrasts`.
        output: A folder for the tables, the models and the report.
        labels: A table with the target and covariates, if the features lack them.
        id_column: The column of ids, if it has no usual name.
        person: A column that says whose scan each row is. It overrules ids and descriptors.
        visit: Which of a person's scans to take: "first", "last" or a visit's name.
        within: How many days may lie between a scan and a row of labels that it joins by time.
        converts: Such as "MCI:Dementia". Of those in the first group at their first scan, the
            ones who reach the second are compared with the ones who do not.
        by: Within how many years they must reach it.
        time: The column that says when each visit was, for `converts`, if it has no usual name.
        time_unit: What that column's numbers count: "days", "weeks", "months" or "years".
        contrasts: Such as "CTR:AD" or "0:0.5+1+2", with the positive group second. By default,
            every pair of groups.
        covariates: Columns to regress out of the features.
        match: Confounds beyond those that are recognised. With "none", none is recognised.
        harmonise: A column of sites, whose differences ComBat removes.
        holdout: A column of sites, each of which is also left out in turn.
        feature_sets: Further sets, such as "volume=*HippoVol" or "clinical=age,sex,MMSE".
        model: "ridge", "svm" or "dqda"; or several, to compare them. The default is "ridge", or
            "svm" if any of the next three is given.
        select: How the SVM's features are chosen: "forward", "pca" or "none".
        max_features: The most in one SVM or discriminant.
        solver: Who fits the SVMs: "batched", "cuml" or "sklearn".
        permutations: How many, for a p value. By default there are none, but 199 for `loocv`.
        paper: Whether to run the published protocol too, for comparison.
        resamples: That protocol's bootstrap resamples.
        seed: Fixes every random draw, on every device.
        device: "auto", "cuda" or "cpu".
        jobs: How many cores to use. The default is all. Results do not depend on it.
        progress: Told how many feature sets are done, and of how many.

    Raises:
        SettingsError: The call is wrong, or a table cannot be used.

    >>> from zernike_gpu.synthetic import volume_table
    >>> study = run_study(volume_table(seed=0), target="group", paper=False, device="cpu")
    >>> study.about["answers"][0]["verdict"]
    'better than chance'
    >>> study.results.metric.tolist()
    ['accuracy', 'balanced_accuracy', 'sensitivity', 'specificity', 'auc']
    """
    given = {"select": select, "max_features": max_features, "solver": solver}
    tuning: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    method = Method(permutations=permutations, resamples=resamples, seed=seed, **tuning)
    learners = _learners(listed(model, ","), method, list(tuning))
    options = CohortOptions(
        features=tables_of(features),
        target=target,
        labels=labels,
        id_column=id_column,
        person=person,
        visit=visit,
        within=within,
        conversion=Conversion.of(converts, by),
        time=TimeOptions(time, time_unit),
        contrasts=listed(contrasts),
        covariates=listed(covariates, ","),
        match=listed(match, ","),
        holdout=holdout,
        harmonise=harmonise,
        matches_follow_up=any(learner.sees_variances for learner in learners),
    )
    folder = None if output is None else StudyFolder(Path(output), "classify", options.files)
    if folder:
        folder.check()
    check_request(device)
    cores = cores_for(jobs)
    with using_cores(cores):
        with as_wrong_call():
            cohort = Cohort(options, device)
            further = cohort.tables()
            analysis = Analysis(
                cohort,
                learners,
                specs=listed(feature_sets),
                with_papers=paper,
                request=device,
                cores=cores,
                progress=progress,
            )
        if folder:
            folder.check(analysis.file_names())
        study = analysis.run()
        study.tables |= further
    if folder:
        folder.write(study, analysis.files(study))
    return study


def _learners(names: list[str], method: Method, tuning: list[str]) -> list[Learner]:
    """`tuning` names the options that were given, each of which some learner must take."""
    names = list(dict.fromkeys(map(str.lower, names))) or ["svm" if tuning else "ridge"]
    learners = [learner_named(name)(method) for name in names]
    for option in tuning:
        is_default = getattr(method, option) == getattr(Method(), option)
        if not is_default and not any(option in learner.options for learner in learners):
            raise SettingsError(
                f"--{option.replace('_', '-')} is for the SVM, and has no effect on "
                f"{' or '.join(names)}; leave it out, or add svm to --model"
            )
    return learners
