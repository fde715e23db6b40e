"""Nothing but the disease may yield a finding: not age, sex, site or how a scan was made."""

import numpy as np
import pandas as pd
import pytest

from bench import null
from bench.populations import Population
from zernike_gpu.classify import run_stats
from zernike_gpu.classify.answers import ABOVE, INSEPARABLE
from zernike_gpu.classify.cohort import Cohort, CohortOptions
from zernike_gpu.classify.combat import fit_combat
from zernike_gpu.classify.comparison import comparisons
from zernike_gpu.classify.learners.ridge import Ridge
from zernike_gpu.classify.problem import Method
from zernike_gpu.classify.splits import Splits
from zernike_gpu.kernels.device import CPU

from ..support.problems import estimates, study

BOTH = "shape+raw_volume"


def answer(found):
    (only,) = found.about["answers"]
    return only


@pytest.mark.parametrize("confound", ["age, linear", "age, curved", "site mean", "voxel size"])
def test_a_confound_alone_is_not_called_a_disease(confound):
    """A quick version of `python -m bench.null`."""
    shares = pd.DataFrame(null.verdicts(seed, confound, "ridge") for seed in range(12)).mean()
    assert shares["plain AUC"] > 0.65
    assert shares["deciding AUC"] == pytest.approx(0.5, abs=0.07)
    assert shares["better than chance"] <= 1 / 12
    found = pd.DataFrame(null.discovers(seed, confound) for seed in range(12)).mean()
    assert found["any plain q < 0.05"] >= 0.75
    assert found["any deciding q < 0.05"] <= 2 / 12


def test_a_wider_site_does_not_fool_the_quadratic_model():
    shares = pd.DataFrame(null.verdicts(seed, "site spread", "dqda") for seed in range(12)).mean()
    assert shares["plain AUC"] > 0.6
    assert shares["better than chance"] <= 1 / 12


def test_a_disease_survives_the_matching(rng):
    cohort = Population(descriptor=3).cohort(rng, (60, 60))
    found = study(null.CONFOUNDS["site mean"](rng, cohort).assign(age=rng.normal(70, 8, 120)))
    assert (answer(found)["verdict"], answer(found)["metric"]) == (ABOVE, "matched_auc")
    assert answer(found)["sentence"].endswith("matched on site and age.")
    baseline = estimates(found, "confounds")
    assert baseline.low["auc"] > 0.5 > baseline.low["matched_auc"]


@pytest.mark.parametrize(
    ("column", "options", "name"),
    [
        ("SITE", {}, "site"),
        ("PTGENDER", {}, "sex"),
        ("Age at scan", {}, "age"),
        ("MagneticFieldStrength", {}, "scanner"),
        ("t1_voxel_z_mm", {}, "voxel size"),
        ("stream", {}, "processing stream"),
        ("coil", {"match": "coil"}, "coil"),
        ("coil", {}, None),
        ("site", {"match": "none"}, None),
    ],
)
def test_confounds_are_recognised_in_any_table(rng, column, options, name):
    cohort = Population().cohort(rng, (12, 12))
    other = cohort[["subject"]].assign(**{column: np.arange(24) % 2 + 1})
    found = study([cohort.drop(columns="group"), other], labels=cohort.iloc[:, -2:], **options)
    assert answer(found)["matched"] == ([name] if name else [])
    assert ("matched_auc" in set(found.results.metric)) == bool(name)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"site": np.repeat(list("ABCD"), 10)}, {}),
        ({"age": np.arange(40) + 45}, {}),
        ({"ward": np.repeat([1, 2], 20)}, {"covariates": "ward"}),
    ],
)
def test_groups_that_do_not_overlap_get_no_verdict(rng, columns, options):
    cohort = Population(volume=2).cohort(rng, (20, 20)).assign(**columns)
    for found in (study(cohort, **options), run_stats(cohort, "group", **options)):
        assert answer(found)["verdict"] == INSEPARABLE
        assert f"{next(iter(columns))} and group cannot be told apart" in answer(found)["sentence"]
        assert answer(found)["gain"] is None


def test_the_headline_is_fixed_in_advance(rng):
    cohort = Population(volume=1.5).cohort(rng, (20, 20))
    cohort["telling"] = cohort.group == "AD"
    found = study(cohort, feature_sets="best=telling")
    assert estimates(found, "best").estimate["auc"] == 1
    assert answer(found)["feature_set"] == BOTH
    assert answer(found)["sentence"].endswith("with nothing matched or adjusted.")
    gain = estimates(found, BOTH, table="differences").query("baseline == 'raw_volume'")
    assert f"{abs(gain.estimate['auc']):.2f}" in answer(found)["gain"]


def test_the_gain_is_over_volume_in_the_same_people(rng):
    cohort = Population(volume=1.5).cohort(rng, (20, 20))
    whole = study(cohort[3:])
    cohort.iloc[:3, 0] = np.nan
    gapped = study(cohort)
    assert answer(gapped)["gain"] == answer(whole)["gain"]
    assert not estimates(gapped, "raw_volume").equals(estimates(whole, "raw_volume"))


def test_permutations_stay_within_sites():
    table = null.confounded(0, "site mean")
    cohort = Cohort(CohortOptions(features=[table], target="group"))
    sets = cohort.features.sets([], pools_volumes=False, notes=[])
    (own,) = comparisons(cohort, cohort.targets[0], sets, Ridge(Method()), CPU)
    splits = Splits.folds(np.random.default_rng(0), own.problem.target.strata, 10)
    orders = own.evaluation(splits).shuffles(50, own.strata)
    sites = table.site.to_numpy()[own.rows]
    assert (sites[orders] == sites).all()
    assert (orders != np.arange(80)).mean() > 0.9


@pytest.mark.parametrize("keeps_covariate", [False, True])
def test_combat_equals_its_authors_program(real, device, keeps_covariate):
    folder, name = real / "expected/combat", "adjusted" if keeps_covariate else "unadjusted"
    features = pd.read_csv(folder / "testdata.csv").to_numpy().T
    covariates = (np.arange(1, 11) % 2.0)[None, :, None][..., : int(keeps_covariate)]
    arrays = [device.put(each) for each in (features, np.eye(2).repeat(5, axis=0), covariates)]
    combat = fit_combat(device.xp, *arrays, trains=device.xp.ones((1, 10)))
    expected = pd.read_csv(folder / f"parametric_{name}_r.csv").to_numpy().T
    assert device.get(combat.apply(*arrays))[0] == pytest.approx(expected, abs=1e-6)


def test_harmonising_removes_a_sites_mean_and_spread_and_keeps_the_disease(rng):
    cohort = Population(factor=1.5).cohort(rng, (60, 60))
    cohort["site"] = np.tile(list("ABC"), 40)
    clean = estimates(study(cohort), "shape").estimate["auc"]
    for site, factor in (("B", 6), ("C", 0.2)):
        own = cohort.loc[cohort.site == site].filter(like="zernike")
        cohort.loc[own.index, own.columns] = factor * own + rng.normal(0, 9, 30)
    assert estimates(study(cohort), "shape").estimate["auc"] < clean - 0.05
    found = study(cohort, harmonise="site")
    assert estimates(found, "shape").estimate["auc"] == pytest.approx(clean, abs=0.03)
    assert "harmonised across site" in answer(found)["sentence"]


def test_the_cases_of_sites(real):
    found = study(real / "cases/site_only/t.csv", target="DX")
    assert answer(found)["verdict"] != ABOVE
    found = run_stats(real / "cases/site_equals_group/t.csv", "group", covariates="site")
    assert answer(found)["verdict"] == INSEPARABLE
    assert found.results[["difference", "t"]].isna().all(axis=None)
