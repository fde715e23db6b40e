"""Synthetic studies, each run and written once."""

import numpy as np
import pandas as pd
import pytest

from zernike_gpu.classify import predict, run_stats, run_study

from .reading import DOLLARS, FORMULA, LONG, TAG, cohort


@pytest.fixture(scope="package")
def classified(tmp_path_factory):
    """Two models, with confounds, sites left out, permutations and both papers' protocols."""
    return run_study(
        cohort(),
        "group",
        tmp_path_factory.mktemp("classified"),
        contrasts="CTR:AD",
        model="ridge,dqda",
        holdout="site",
        permutations=2,
        resamples=3,
        device="cpu",
    )


@pytest.fixture(scope="package")
def tested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tested")
    logistic = "left_hippocampus_volume_mm3"
    return run_stats(cohort(), "group", folder, contrasts="CTR:AD", logistic=logistic)


@pytest.fixture(scope="package")
def validated(classified, tmp_path_factory):
    """The folder of a validation."""
    table = tmp_path_factory.mktemp("validated") / "new.csv"
    predict(classified.models[0], cohort(seed=1, first_id=100), table, target="group")
    return table.with_name("new_validation")


@pytest.fixture(scope="package")
def regressed(tmp_path_factory):
    frame = cohort().drop(columns=["group", "site"]).filter(regex="^(?!.*zernike)")
    frame["memory"] = frame.left_hippocampus_volume_mm3 / 100 + np.sin(np.arange(len(frame)))
    return run_study(frame, "memory", tmp_path_factory.mktemp("regressed"), device="cpu")


@pytest.fixture(scope="package")
def odd(tmp_path_factory):
    """Both commands in one folder, with names that a page, a figure or a spreadsheet might run."""
    folder = tmp_path_factory.mktemp("odd")
    frame = cohort(groups=(TAG, FORMULA + LONG)).filter(regex="^(?!.*zernike)")
    frame[DOLLARS + LONG] = frame.pop("left_hippocampus_volume_mm3")
    frame["site"] = frame.site + TAG
    frame = pd.concat([frame, pd.DataFrame({"subject": [f"{TAG}!", "=2+2"]})])
    frame = frame.assign(synthetic=1).rename(columns={"group": "<i>$group$"})
    options = {"target": "<i>$group$", "output": folder, "feature_sets": f"{DOLLARS}=*WWW"}
    study = run_study(frame, model="svm", holdout="site", paper=False, device="cpu", **options)
    return study, run_stats(frame, **options)
