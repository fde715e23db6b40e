"""`stats`: each feature on its own, the groups' demographics, and logistic models with age."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from zernike_gpu.core.cores import cores_for
from zernike_gpu.core.study import Study
from zernike_gpu.core.times import TimeUnit
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.feature_table import TableSource
from zernike_gpu.formats.files import AnyPath
from zernike_gpu.formats.surfaces import SURFACE
from zernike_gpu.kernels.device import CPU, Device, HostArray
from zernike_gpu.kernels.selection import check_request, select_device
from zernike_gpu.kernels.threads import using_cores

from . import methods
from .answers import add_map, answer_of_tests
from .cohort import Cohort, CohortOptions, Names, Tables, as_wrong_call, listed, tables_of
from .conversion import Conversion
from .demographics import contrast_tests, table_1, traits
from .effects import effects
from .folder import StudyFolder
from .joining import WITHIN
from .maps import TEST_MAPS, Maps
from .matching import Matching
from .problem import Method
from .targets import Contrast, Target
from .timeline import TimeOptions
from .vertices import PERMUTATIONS

_SURFACES = "surfaces"
_FEWEST_PERMUTATIONS = 20  # With fewer, no p is under 0.05.
_ADJUSTED = ("difference", "slope", "effect_size", "t", "df", "p", "q")


def run_stats(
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
    feature_sets: Names = None,
    logistic: Names = None,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
    device: str | Device = "auto",
    jobs: int | None = None,
) -> Study:
    """Test each feature against a target, as `zernike-gpu stats` does.

    Args:
        features: One or more tables of features, as files or DataFrames.
        target: The column with the groups, or with a number.
        output: A folder for the tables and the report.
        labels: A table with the target and covariates, if the features lack them.
        id_column: As for `run_study`, as are the next eleven.
        person: A column that says whose scan each row is.
        visit: "first", "last" or a visit's name.
        within: How many days may lie between a scan and a row of labels that it joins by time.
        converts: Such as "MCI:Dementia". Of those in the first group at their first scan, the
            ones who reach the second are compared with the ones who do not.
        by: Within how many years they must reach it.
        time: The column that says when each visit was, for `converts`, if it has no usual name.
        time_unit: What that column's numbers count: "days", "weeks", "months" or "years".
        contrasts: Such as "CTR:AD".
        covariates: Columns that every test is adjusted for.
        match: Further confounds, for the adjusted tests.
        feature_sets: Further columns to test, as in "volume=*HippoVol".
        logistic: Features to model with and without age.
        permutations: How many, to correct the tests at a surface's vertices.
        seed: Fixes those, on every device.
        device: Where they run: "auto", "cuda" or "cpu".
        jobs: How many cores to use. The default is all. Results do not depend on it.

    >>> from zernike_gpu.synthetic import volume_table
    >>> tests = run_stats(volume_table(seed=0), target="group").results
    >>> tests.feature[0], bool(tests.q[0] < 0.001)
    ('left_hippocampus_volume_mm3', True)
    """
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
    )
    Method(permutations=permutations, seed=seed)
    if permutations < _FEWEST_PERMUTATIONS:
        raise SettingsError(f"permutations is {permutations}; use {_FEWEST_PERMUTATIONS} or more")
    check_request(device)
    folder = None if output is None else StudyFolder(Path(output), "stats", options.files)
    if folder:
        folder.check()
    cores = cores_for(jobs)
    with as_wrong_call(), using_cores(cores):
        maps = Maps.of(Cohort(options))
        if folder:
            folder.check(maps.file_names(_SURFACES, TEST_MAPS))
        chosen = CPU  # Only the maps gain by a GPU.
        if maps.regions:
            chosen = select_device(device, maps.core_seconds(permutations) / cores)
        study = _run(maps, listed(feature_sets), listed(logistic), permutations, seed, chosen)
    if folder:
        tests = study.tables.get("surface_tests")
        folder.write(study, {} if tests is None else maps.files(_SURFACES, TEST_MAPS, tests))
    return study


def _run(
    maps: Maps, specs: list[str], modelled: list[str], permutations: int, seed: int, device: Device
) -> Study:
    cohort = maps.cohort
    modelled = [cohort.people.require(name) for name in modelled]
    if modelled and not isinstance(cohort.targets[0], Contrast):
        raise SettingsError("--feature fits logistic models, which need groups; name a --contrast")
    columns = _columns(cohort, specs, modelled, has_maps=bool(maps.regions))
    values = cohort.features.matrix(columns)
    if not traits(cohort):
        cohort.notes.append("there are no demographics: no column is named age or sex")

    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    answers = []
    for target in cohort.targets:
        matching = cohort.matching(target)
        found = {"feature_tests": _tests(cohort, target, matching, columns, values)}
        answers.append(answer_of_tests(cohort, target, matching, found["feature_tests"]))
        if maps.regions and (mapped := maps.with_every_region(target)):
            found["surface_tests"] = tests = maps.tests(mapped, permutations, seed, device)
            if len(tests):
                add_map(answers[-1], maps, mapped, tests)
        if isinstance(target, Contrast):
            found["demographics"] = contrast_tests(cohort, target)
            found["logistic"] = _logistic(cohort, target, modelled)
        for name, frame in found.items():
            if len(frame):
                frame.insert(0, "contrast", target.name)
                parts[name].append(frame)

    tables = {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    tables["stats_table_1"] = table_1(cohort, cohort.targets)
    tables["stats_left_out"] = cohort.people.left_out_table()
    tables |= cohort.tables("stats_")
    about = cohort.described()
    about["answers"] = [answer.described() for answer in answers]
    about |= methods.of_tests(cohort, answers, "logistic" in tables, permutations, seed)
    return Study("stats", about, tables, columns=cohort.features.columns, templates=maps.templates)


def _columns(cohort: Cohort, specs: list[str], modelled: list[str], has_maps: bool) -> list[str]:
    """Every known feature, those of the user's sets, and those that are modelled.

    A surface's patches are left to its maps, if there is anything else.
    """
    known = cohort.features.columns
    columns = [name for name, column in known.items() if column.role == "feature"]
    if specs or not (columns or modelled):
        for feature_set in cohort.features.sets(specs, pools_volumes=False, notes=[]):
            columns += feature_set.columns
    if has_maps:
        others = [name for name in columns if name not in known or known[name].family != SURFACE]
        columns = others or columns
    return list(dict.fromkeys(columns + modelled))


def _tests(
    cohort: Cohort, target: Target, matching: Matching, columns: list[str], values: HostArray
) -> pd.DataFrame:
    """With the covariates; and if there are confounds, with those too."""
    rows = target.rows
    own, x, covariates = target.take(rows), values[rows], cohort.regressors(rows).values
    tests = feature_tests(x, own, covariates)
    tests.insert(0, "feature", columns)
    if matching.is_possible:
        adjusted = feature_tests(x, own, np.hstack([covariates, matching.terms()]))
    elif cohort.confounds:  # Every contrast has the same columns.
        adjusted = tests
    else:
        return tests
    adjusted = adjusted.filter(_ADJUSTED).add_prefix("adjusted_")
    return tests.join(adjusted * np.nan if matching.inseparable else adjusted)


def feature_tests(values: HostArray, target: Target, covariates: HostArray) -> pd.DataFrame:
    """`effects`, with each t's two-sided p and its Benjamini-Hochberg q."""
    frame = effects(values, target, covariates)
    frame["p"], frame["q"] = 2 * stats.t.sf(abs(frame.t), frame.df), np.nan
    if (tested := frame.p.notna()).any():
        frame.loc[tested, "q"] = stats.false_discovery_control(frame.p[tested])
    return frame


def _logistic(cohort: Cohort, contrast: Contrast, features: list[str]) -> pd.DataFrame:
    if not features:
        return pd.DataFrame()
    from .logistic import logistic_models  # statsmodels takes a second to load.

    ages = [each.values for each in traits(cohort) if each.name == "age" and each.levels is None]
    if not ages:
        cohort.notes.append("the logistic models leave out age: no column of numbers is named so")
    return pd.DataFrame(
        {"feature": name, **row}
        for name in features
        for row in logistic_models(
            cohort.features.numbers(name), ages[0] if ages else None, contrast.values
        )
    )
