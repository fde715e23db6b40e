"""`classify` and `stats` from small cohorts to large, through the command and in Python."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import zernike_gpu as zg
from zernike_gpu.classify import run_stats, run_study
from zernike_gpu.core.cores import usable_cores

from . import tables
from .inputs import Inputs
from .report import Row
from .timing import Job, command, measure

Cohort = Callable[[int], list[Path]]
"""Tables with so many people."""
SHAPE_AND_VOLUME = [name for name in tables.multimodal_names() if not name.endswith("_suvr")]


def finds_the_effect(out: Path, name: str) -> None:
    if name == "stats":
        found = pd.read_csv(out / "feature_tests.csv").q.min() < 0.05
        found &= len(pd.read_csv(out / "surface_tests.csv")) > 1000
    else:
        found = pd.read_csv(out / "results.csv").query("metric == 'auc'").estimate.max() > 0.65
    if not found:
        raise RuntimeError("the study missed its planted effect")


def _flags(options: dict) -> Iterator[object]:
    for name, value in options.items():
        yield from [f"--no-{name}"] if value is False else [f"--{name}", value]


def studying(out: Path, name: str, paths: list[Path], in_python: bool, options: dict) -> Job:
    def run() -> None:
        for path in paths:
            if in_python:
                {"classify": run_study, "stats": run_stats}[name](path, "group", out, **options)
            else:
                command(name, path, "--target", "group", "-o", out, *_flags(options))

    return Job(run, lambda _: finds_the_effect(out, name))


class Cohorts:
    """Synthetic tables, but for the epilepsy data where there are any."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs

    def _write(self, name: str, sizes: dict[str, int], columns: list[str], effect=0.5) -> Path:
        path = self._inputs.scratch / f"{name}{sum(sizes.values())}.csv"
        return tables.write(path, sizes, columns, self._inputs.rng, effect)

    def multimodal(self, size: int) -> list[Path]:
        sizes = {name: round(size * n / 56) for name, n in (("CTR", 17), ("MCI", 22), ("AD", 17))}
        return [self._write("multimodal", sizes, tables.multimodal_names())]

    def nine_contrasts(self, _: int) -> list[Path]:
        """Three diagnoses, and four levels of CDR."""
        groups = {"CTR": 58, "MCI": 67, "AD": 48}, {"0": 67, "0.5": 48, "1": 39, "2": 19}
        return [self._write(f"of{len(own)}_", own, tables.radiomics_names()) for own in groups]

    def two_groups(self, size: int, columns: list[str] = SHAPE_AND_VOLUME) -> list[Path]:
        sizes = {"CTR": size // 2, "AD": size - size // 2}
        return [self._write("two", sizes, columns, effect=1.2)]

    def radiomics(self, size: int) -> list[Path]:
        return self.two_groups(size, tables.radiomics_names())

    def epilepsy(self, _: int) -> list[Path]:
        if not (data := self._inputs.data):
            return self.two_groups(193)
        path = self._inputs.scratch / "epilepsy.csv"
        if not path.exists():
            labels = pd.read_csv(data / "epilepsy/participants.tsv", sep="\t", index_col=0)
            table = zg.extract(data / "epilepsy/meshes", path)
            table.join(labels.group, on="subject").to_csv(path, index=False)
        return [path]

    def with_surfaces(self, size: int) -> list[Path]:
        """The distances of 40 crops' two parts are dealt to the people, whatever their group."""
        (path,) = self.two_groups(size)
        people, path = pd.read_csv(path), path.with_stem(f"surfaces{size}")
        regions = ["left_hippocampus=1", "right_hippocampus=2"]
        crops = zg.extract(self._inputs.crop_files[:40], path, regions=regions, features="surface")
        surfaces = crops.filter(regex=r"surface_(\d|row)").dropna()
        repeated = surfaces.sample(size, replace=True, random_state=0, ignore_index=True)
        people.join(repeated).to_csv(path, index=False)
        return [path]


def _ridge_beside_scikit_learn(cohorts: Cohorts) -> Row:
    """The held-out result alone, with no files, on three feature sets."""
    table = cache(lambda size: pd.read_csv(cohorts.two_groups(size)[0]))
    sets = SHAPE_AND_VOLUME, SHAPE_AND_VOLUME[:-2], SHAPE_AND_VOLUME[-2:]
    model = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-0.5, 4.5, 11)))
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    score = partial(cross_val_score, model, cv=folds, scoring="roc_auc", n_jobs=usable_cores())
    score(table(2000)[sets[-1]], table(2000).group)  # This starts its processes.
    start = perf_counter()
    theirs = [score(table(2000)[columns], table(2000).group).mean() for columns in sets]
    seconds = perf_counter() - start

    def job(size: int) -> Job:
        def check(study) -> None:
            aucs = study.results.query("metric == 'auc'").set_index("feature_set").estimate
            if size == 2000 and not abs(aucs["shape"] - theirs[1]) < 0.01:
                raise RuntimeError("ridge's AUC is not scikit-learn's")

        return Job(partial(run_study, table(size), "group", paper=False), check)

    return measure("ridge alone, {} people, in Python", "s", 2000, job, None, 1).against(
        "scikit-learn", seconds, 2
    )


def rows(inputs: Inputs, gpu: bool) -> Iterator[Row]:
    out, cohorts = inputs.scratch / "study", Cohorts(inputs)

    def both(
        work: str, cohort: Cohort, size: int, target: float | None, name="classify", **options
    ) -> Iterator[Row]:
        """In Python first, so that the command finds its kernels in CuPy's cache."""
        paths = cache(cohort)

        def job(in_python: bool, count: int) -> Job:
            return studying(out, name, paths(count), in_python, options)

        in_python = measure("  in Python", "s", size, partial(job, True))
        yield measure(work, "s", size, partial(job, False), target)
        yield in_python

    yield from both("classify, the epilepsy table", cohorts.epilepsy, 1, 3)
    yield from both(
        "56 people, three contrasts", lambda _: cohorts.multimodal(56), 1, 3 if gpu else 60
    )
    yield from both("{} people", cohorts.two_groups, 2000, 20)
    yield from both("{} people, --no-paper", cohorts.two_groups, 20_000, 30, paper=False)
    yield from both(
        "{} people with surfaces, --no-paper", cohorts.with_surfaces, 2000, 60, paper=False
    )
    yield _ridge_beside_scikit_learn(cohorts)
    yield from both("stats, {} people with surfaces", cohorts.with_surfaces, 2000, None, "stats")
    yield from both("the SVM, 56 people", lambda _: cohorts.multimodal(56), 1, 60, model="svm")
    yield from both("the SVM, epilepsy, --select none", cohorts.epilepsy, 1, 15, select="none")
    dqda = partial(both, model="dqda")
    yield from dqda("DQDA, {} people, --no-paper", cohorts.radiomics, 2000, None, paper=False)
    yield from dqda("DQDA, 9 contrasts, 173 × 240", cohorts.nine_contrasts, 1, 15, permutations=0)
    yield measure(
        "  with 199 permutations of loocv",
        "s",
        1,
        lambda _: studying(out, "classify", cohorts.nine_contrasts(1), False, {"model": "dqda"}),
        60 if gpu else 120,
    )
    yield from both("epilepsy, 199 permutations", cohorts.epilepsy, 1, None, permutations=199)
