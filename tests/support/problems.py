"""Small synthetic problems and tables, for the studies."""

import numpy as np
import pandas as pd

from zernike_gpu.classify import run_study
from zernike_gpu.classify.designs import Designs
from zernike_gpu.classify.modalities import FeatureSet, Modality
from zernike_gpu.classify.problem import Problem
from zernike_gpu.classify.scaling import Regressors
from zernike_gpu.classify.targets import Contrast

SIGNS = np.repeat([-1, 1], [19, 12])
GROUPS = Contrast("a:b", (SIGNS > 0).astype(float))


def noise(rng, columns, effect=0.3):
    return rng.normal(size=(len(SIGNS), columns)) + effect * SIGNS[:, None]


def problem_of(covariates=(), target=GROUPS, sites=None, **features):
    """One set of these modalities. Each covariate is a block of columns."""
    modalities = {
        Modality(name, name.rstrip("2"), tuple(f"{name}{n}" for n in range(x.shape[1]))): x
        for name, x in features.items()
    }
    return Problem(
        target=target,
        sets=[FeatureSet("all", tuple(modalities))],
        features=modalities,
        covariates=Regressors.of(list(covariates), len(target.values)),
        sites=sites,
    )


def fit_of(learner, problem, splits, device):
    as_they_are = np.arange(len(problem))[None]
    return learner.fit(Designs(problem, splits, device), as_they_are)[problem.sets[0]]


def cohort_table(rng):
    """14 controls, 4 with MCI and 12 with AD. Only one descriptor differs between them."""
    level = np.repeat([0, 1, 2], [14, 4, 12])
    frame = pd.DataFrame({"subject": [f"sub-{n:03}" for n in range(30)]})
    frame["group"] = np.array(["CTR", "MCI", "AD"])[level]
    frame["age"], frame["sex"] = rng.normal(70, 5, 30), rng.choice(["F", "M"], 30)
    for n in range(5):
        frame[f"hippocampus_zernike_{n}_0"] = rng.normal(size=30) + 2 * level * (n == 3)
    for side in ("left", "right"):
        frame[f"{side}_hippocampus_volume_mm3"] = rng.normal(3000, 300, 30)
    return frame


def stored(folder, frame, name="t.csv", **options):
    frame.to_csv(folder / name, index=False, **options)
    return folder / name


def study(*args, **options):
    defaults = {"target": "group", "paper": False, "resamples": 8, "device": "cpu"}
    return run_study(*args, **defaults | options)


def estimates(found, feature_set, protocol="nested", table="results"):
    """One set's rows, by metric."""
    rows = found.tables[table]
    return rows[(rows.feature_set == feature_set) & (rows.protocol == protocol)].set_index("metric")
