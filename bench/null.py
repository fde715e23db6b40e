"""Cohorts with no disease: `python -m bench.null`. At most 7% may be called better than chance."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from zernike_gpu.classify import run_stats, run_study
from zernike_gpu.classify.answers import ABOVE

from .populations import VOLUMES, Population, on_every_core

MOST_FALSE = 0.07
_HEALTHY = Population()


def _shifted(cohort: pd.DataFrame, by: np.ndarray) -> pd.DataFrame:
    """The first descriptors and both volumes move by so many SDs."""
    moved = cohort.copy()
    columns = [*cohort.columns[:10], *VOLUMES]
    moved[columns] += by[:, None] * cohort[columns].std().to_numpy()
    return moved


def _ages(rng: np.random.Generator, cohort: pd.DataFrame) -> np.ndarray:
    return rng.normal(np.where(cohort.group == "AD", 76, 68), 7)


def _mostly_patients(rng: np.random.Generator, cohort: pd.DataFrame) -> np.ndarray:
    """Who was scanned at the place that has 80% of the patients and 20% of the controls."""
    return rng.random(len(cohort)) < np.where(cohort.group == "AD", 0.8, 0.2)


def _linear_age(rng: np.random.Generator, cohort: pd.DataFrame) -> pd.DataFrame:
    age = _ages(rng, cohort)
    return _shifted(cohort, (age - 72) / 8).assign(age=age)


def _curved_age(rng: np.random.Generator, cohort: pd.DataFrame) -> pd.DataFrame:
    age = _ages(rng, cohort)
    return _shifted(cohort, (np.maximum(age - 68, 0) / 8) ** 2).assign(age=age)


def _site_mean(rng: np.random.Generator, cohort: pd.DataFrame) -> pd.DataFrame:
    second = _mostly_patients(rng, cohort)
    return _shifted(cohort, 2.0 * second).assign(site=np.where(second, "B", "A"))


def _site_spread(rng: np.random.Generator, cohort: pd.DataFrame) -> pd.DataFrame:
    second, wider = _mostly_patients(rng, cohort), cohort.copy()
    features = cohort.select_dtypes("number")
    wider[features.columns] += (features - features.mean()) * second[:, None]
    return wider.assign(site=np.where(second, "B", "A"))


def _voxel_size(rng: np.random.Generator, cohort: pd.DataFrame) -> pd.DataFrame:
    coarse = _mostly_patients(rng, cohort)
    return _shifted(cohort, 3.0 * coarse).assign(voxel_x_mm=np.where(coarse, 1.2, 1.0))


CONFOUNDS: dict[str, Callable[[np.random.Generator, pd.DataFrame], pd.DataFrame]] = {
    "none": lambda rng, cohort: cohort,
    "age, linear": _linear_age,
    "age, curved": _curved_age,
    "site mean": _site_mean,
    "site spread": _site_spread,
    "voxel size": _voxel_size,
}


def confounded(seed: int, confound: str, sizes: tuple[int, int] = (40, 40)) -> pd.DataFrame:
    rng = np.random.default_rng([seed, *sizes])
    return CONFOUNDS[confound](rng, _HEALTHY.cohort(rng, sizes))


def verdicts(
    seed: int, confound: str, model: str, permutations: int = 0, sizes: tuple[int, int] = (40, 40)
) -> dict[str, float]:
    """Of one study, with 1 for each false finding."""
    cohort = confounded(seed, confound, sizes)
    options = {"model": model, "permutations": permutations, "paper": False, "seed": seed}
    study = run_study(cohort, "group", device="cpu", **options)
    (answer,) = study.about["answers"]
    results = study.results.set_index(["feature_set", "metric"]).loc[answer["feature_set"]]
    found = {
        "plain AUC": results.estimate["auc"],
        "its interval is above chance": results.low["auc"] > 0.5,
        "deciding AUC": results.estimate[answer["metric"]],
        "better than chance": answer["verdict"] == ABOVE,
    }
    if permutations:
        p = study.tables["p_values"].set_index("feature_set").p[answer["feature_set"]]
        found["p <= 0.05"] = p <= 0.05
    return found


def discovers(seed: int, confound: str) -> dict[str, float]:
    """Whether `stats` finds any feature to differ, before and after adjusting."""
    study = run_stats(confounded(seed, confound), "group")
    deciding = study.about["answers"][0]["metric"]
    return {
        "any plain q < 0.05": study.results.q.min() < 0.05,
        "any deciding q < 0.05": study.results[deciding].min() < 0.05,
    }


def leave_one_out(seed: int, sizes: tuple[int, int], permutations: int = 199) -> dict[str, float]:
    """The radiomics paper's protocol, on random labels."""
    cohort = confounded(seed, "none", sizes).drop(columns=VOLUMES)
    study = run_study(cohort, "group", model="dqda", device="cpu", permutations=permutations)
    test = study.tables["p_values"].query("protocol == 'loocv' and test == 'permutation'").iloc[0]
    return {"AUC": test.observed, "p <= 0.05": test.p <= 0.05}


STUDIES = {
    "ridge": partial(verdicts, model="ridge", permutations=39),
    "svm": partial(verdicts, model="svm"),
    "dqda": partial(verdicts, model="dqda"),
    "stats": discovers,
}
_JUDGED = ["better than chance", "p <= 0.05", "any deciding q < 0.05"]


def main(
    studies: Annotated[
        list[str] | None, typer.Argument(help=", ".join([*STUDIES, "loocv"]))
    ] = None,
    draws: Annotated[int, typer.Option(help="For each row.")] = 200,
) -> None:
    """Each cohort has 40 controls and 40 patients, who differ in a confound alone."""
    sound = True
    for name in studies or [*STUDIES, "loocv"]:
        if name == "loocv":
            sizes = [(48, 19), (30, 22)]
            rows = {
                str(each): partial(leave_one_out, sizes=each, permutations=39) for each in sizes
            }
        else:
            rows = {each: partial(STUDIES[name], confound=each) for each in CONFOUNDS}
        means = {
            row: pd.DataFrame(on_every_core(draw, range(draws))).mean()
            for row, draw in rows.items()
        }
        table = pd.DataFrame(means).T
        meets = bool(table.filter(_JUDGED).max(axis=None) <= MOST_FALSE)
        print(f"{name}: {'meets' if meets else 'MISSES'} its target")
        print(table.round(3).to_string(), end="\n\n", flush=True)
        sound &= meets
    raise typer.Exit(0 if sound else 1)


if __name__ == "__main__":
    typer.run(main)
