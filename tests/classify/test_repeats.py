"""One row for each person, however the repeats are named."""

import numpy as np
import pandas as pd
import pytest

import zernike_gpu as zg
from bench import published
from bench.populations import Population
from zernike_gpu.classify.answers import ABOVE
from zernike_gpu.classify.cohort import Cohort, CohortOptions
from zernike_gpu.classify.rescans import first_scans
from zernike_gpu.kernels.device import CPU

from ..support.problems import study

NUMBERS = [f"{n:03}" for n in range(24)]


def two_visits(ids):
    """The later visit's rows come first. `x` is 1 at the earlier visit and 2 at the later."""
    rows = [
        {"subject": ids(number, visit), "group": ["CTR", "AD"][int(number) % 2], "x": visit}
        for visit in (2, 1)
        for number in NUMBERS
    ]
    return pd.DataFrame(rows)


def cohort_of(*features, **options):
    return Cohort(CohortOptions(features=features, target="group", **options))


def taken(cohort):
    return cohort.people.numbers("x").tolist()


def reasons(cohort):
    return cohort.described()["left_out"]


@pytest.mark.parametrize(
    "ids",
    [
        lambda number, visit: f"sub-{number}_ses-{visit}",
        lambda number, visit: f"OAS2_0{number}_MR{visit}",
        lambda number, visit: f"002_S_0{number}_m{6 * visit:02}",
        lambda number, visit: f"P{number}_tp{visit}.long.P{number}",
    ],
)
def test_certain_repeats_need_a_visit(ids):
    with pytest.raises(zg.SettingsError, match=r"has 2 rows.*--visit"):
        cohort_of(two_visits(ids))
    for visit, x in {"first": 1, "last": 2}.items():
        cohort = cohort_of(two_visits(ids), visit=visit)
        assert (taken(cohort), reasons(cohort)) == ([x] * 24, {})


@pytest.mark.parametrize(
    "ids",
    [
        lambda number, visit: f"P{number}_tp{visit}",
        lambda number, visit: f"P{number}_tp1.long.P{number}" if visit == 1 else f"P{number}_tp2",
        lambda number, visit: f"NACC000{number}_201{visit}0304",
        lambda number, visit: f"1000{number}_20252_{visit + 1}_0",
        lambda number, visit: f"miriad_{number}_AD_M_0{visit}_MR_1",
    ],
)
def test_of_ids_that_differ_by_a_suffix_the_first_is_kept(ids):
    cohort = cohort_of(table := two_visits(ids))
    assert taken(cohort) == [1] * 24
    assert list(reasons(cohort).values()) == [table.subject[:24].tolist()]
    assert len(cohort_of(table.assign(who=range(48)), person="who").people) == 48


@pytest.mark.parametrize("column", ["person", "PTID", "Patient ID", "RID"])
@pytest.mark.parametrize("place", ["features", "labels"])
def test_a_repeating_person_column_in_any_table_is_used(column, place):
    table = two_visits(lambda number, visit: f"scan{visit}{number}")
    features, labels = table[["subject", "x"]].copy(), table[["subject", "group"]].copy()
    {"features": features, "labels": labels}[place][column] = NUMBERS * 2
    with pytest.raises(zg.SettingsError, match="has 2 rows"):
        cohort_of(features, labels=labels)
    assert taken(cohort_of(features, labels=labels, visit="first")) == [1] * 24


@pytest.mark.parametrize("lacking", ["the label", "the row"])
def test_the_first_visit_is_never_swapped_for_a_later_one(lacking):
    table = two_visits(lambda number, visit: f"sub-{number}_ses-{visit}")
    labels = table[["subject", "group"]].copy()
    labels.loc[24, "group"] = None
    if lacking == "the row":
        labels = labels.dropna()
    cohort = cohort_of(table[["subject", "x"]], labels=labels, visit="first")
    assert taken(cohort) == [1] * 23
    assert list(reasons(cohort).values()) == [["sub-000_ses-1"]]


def test_labels_by_visit_join_their_own_scans():
    table = two_visits(lambda number, visit: f"sub-{number}")
    table["session"] = "ses-0" + table.x.astype(str)
    labels = table[["subject", "group"]].assign(visit=table.x)[::-1]
    labels.loc[(labels.visit == 2) & (labels.subject == "sub-000"), "group"] = "AD"
    for visit, patients in {"first": 12, "ses-02": 13}.items():
        cohort = cohort_of(table.drop(columns="group"), labels=labels, visit=visit)
        assert cohort.people.categories("group").count("AD") == patients


def test_descriptors_show_repeats_under_unrelated_ids(rng):
    people = Population(descriptors=60).cohort(rng, (20, 20))
    again = people.sample(25, random_state=0).assign(subject=[f"x{n}" for n in range(25)])
    again.iloc[:, :60] += rng.normal(0, 0.2, (25, 60))
    cohort = cohort_of(both := pd.concat([people, again]))
    assert cohort.people.names == people.subject.tolist()
    for name, original in zip(again.subject, people.subject[again.index]):
        reason = f"the same person as {original}, by the descriptors; --person overrules"
        assert reasons(cohort)[reason] == [name]
    assert len(cohort_of(both, person="subject").people) == 65


@pytest.mark.parametrize("people", [12, 300, 3000])
@pytest.mark.parametrize("kind", ["plain", "outliers", "a tight site", "few factors"])
def test_strangers_are_not_taken_for_one_person(rng, people, kind):
    x = Population(descriptors=60).features(rng, np.zeros(people)).to_numpy()[:, :60].copy()
    if kind == "outliers":
        x[:2] *= 50
    elif kind == "a tight site" and people > 12:
        x[::3] = 0.1 * x[::3] + 3
    elif kind == "few factors":
        x = x[:, :8] @ rng.normal(size=(8, 60))
    assert (first_scans(x, CPU) != np.arange(people)).sum() == 0


def test_real_hippocampi_scanned_again_score_chance(real):
    """A quick version of `python -m bench.published`."""
    found = published.repeated(real / "data", draws=6, people=24, scans=2)
    assert (found["people found"] == 24).all()
    assert found["AUC"].mean() < 0.62 < 0.8 < found["AUC with every scan"].mean()


def test_the_case_of_repeats(real):
    found = study(real / "cases/repeats/t.csv")
    assert found.about["people"] == 40
    assert found.about["answers"][0]["verdict"] != ABOVE
