"""Scans join their clinical rows by name or by time, and who converts."""

import numpy as np
import pandas as pd
import pytest

import zernike_gpu as zg
from zernike_gpu.classify import predict, rates_of_change, run_stats
from zernike_gpu.classify.cohort import Cohort, CohortOptions
from zernike_gpu.classify.conversion import Conversion
from zernike_gpu.classify.people import People

from ..support.problems import study

VOLUME = "left_hippocampus_volume_mm3"


def joined(scans, labels, **options):
    """Each scan's `dx`."""
    return People([pd.DataFrame(scans)], pd.DataFrame(labels), **options).categories("dx")


@pytest.mark.parametrize("column", ["VISCODE", "timepoint"])
def test_visits_join_however_they_are_written(column):
    scans = {"subject": "sub-ADNI002S0295", "session": ["ses-M000", "ses-M006", "ses-M012"]}
    labels = {"PTID": "002_S_0295", column: ["m06", "m24", "bl"], "dx": list("bca")}
    assert joined(scans, labels) == ["a", "b", None]


def test_a_screening_scan_takes_the_baseline_unless_it_has_its_own_row():
    labels = {"subject": list("aabb"), "visit": ["bl", "m06", "bl", "sc"], "dx": list("1234")}
    assert joined({"subject": list("ab"), "visit": "sc"}, labels) == ["1", "4"]


@pytest.mark.parametrize("clock", ["days", "dates", "dates in ids"])
def test_the_nearest_row_within_a_year_is_taken(clock):
    def dates(days, written="%Y-%m-%d"):
        return (pd.Timestamp("2010-01-13") + pd.to_timedelta(days, "D")).strftime(written)

    scanned, seen = [129, 500, 1265, 1266 + 365], [100, 900]
    labels = {"subject": "OAS30001", "dx": ["early", "late"]}
    if clock == "days":
        scans = {"subject": [f"OAS30001_MR_d{day:04}" for day in scanned]}
        labels["days_to_visit"] = seen
    else:
        scans = {"subject": "OAS30001", "scan_date": dates(scanned)}
        labels |= {"EXAMDATE": dates(seen, "%m/%d/%Y"), "visit": ["a", "b"]}
    if clock == "dates in ids":
        scans = {"subject": "sub-OAS30001_ses-" + dates(scanned, "%Y%m%d")}
    assert joined(scans, labels) == ["early", None, "late", None]
    assert joined(scans, labels, within=400) == ["early", "early", "late", None]
    people = People([pd.DataFrame(scans)], pd.DataFrame(labels))
    assert people.gaps_table().gap_days.tolist() == [-29, -365]
    assert people.why_unlabelled(people.rows[1]).endswith("within 365 days")


@pytest.mark.parametrize(
    ("visits", "scanned", "expected"),
    [(["bl", "m06"], 150, "a"), (["bl", "m06"], 400, "b"), (["1", "2"], 150, "b")],
)
def test_times_overrule_a_visits_number_or_a_name_out_of_reach(visits, scanned, expected):
    labels = {"subject": "x", "visit": visits, "days": [0, 180], "dx": ["a", "b"]}
    assert joined({"subject": ["x"], "visit": visits[0], "days": scanned}, labels) == [expected]


@pytest.mark.parametrize(
    ("scans", "labels", "message"),
    [
        ({"subject": ["a"]}, {"subject": ["b"]}, r"no subject is in both.*\['a', 'b'\]"),
        (
            {"subject": ["a"], "session": "ses-02"},
            {"subject": ["a"], "VISCODE": "m06"},
            "ids of .* match, but their visits do not: the first has 'ses-02', .* 'm06'",
        ),
        (
            {"subject": ["a"], "days": 0},
            {"subject": ["a"], "days": 500},
            "nearest is 500 days away. Raise --within",
        ),
    ],
)
def test_a_failed_join_says_which_part_failed(scans, labels, message):
    with pytest.raises(zg.SettingsError, match=message):
        joined(scans, labels | {"dx": "x"})


def test_unclear_dates_stop_only_a_join_that_needs_them():
    scans = {"subject": ["a"], "date": "01/02/2020"}
    assert joined(scans, scans | {"dx": "x"}) == ["x"]
    with pytest.raises(zg.FileError, match="day or its month first"):
        joined(scans, {"subject": "a", "date": ["2020-01-02", "2020-02-01"], "dx": list("xy")})


def test_dates_order_scans_whose_ids_do_not_and_the_first_is_never_swapped():
    """Each person's later scan has the lower id. The first one's first scan is far from a row."""
    scans = pd.DataFrame({"subject": [f"I{n}" for n in range(48)], "x": [2, 1] * 24})
    scans["person"] = [f"p{n // 2}" for n in range(48)]
    scans["date"] = np.where(scans.x == 1, "2010-01-01", "2013-01-01")
    labels = pd.DataFrame({"subject": scans.person, "date": scans.date, "dx": list("aabb") * 12})
    cohort = Cohort(
        CohortOptions(features=[scans], labels=labels.drop(1), target="dx", visit="first")
    )
    assert cohort.people.numbers("x").tolist() == [1] * 23
    assert list(cohort.described()["left_out"].values()) == [["I1"]]


@pytest.mark.parametrize(
    ("case", "labels", "options"),
    [
        ("visits", "viscode.csv", {"target": "DX"}),
        ("oasis3_days", "uds.csv", {"target": "dx", "visit": "first"}),
    ],
)
def test_the_cases(real, case, labels, options):
    folder = real / "cases" / case
    found = run_stats(folder / "f.csv", labels=folder / labels, **options)
    assert found.results.t[0] == pytest.approx(-2.479, abs=5e-4)


# A letter for each year from the first scan: Normal, MCI, Dementia, no visit, or no diagnosis.
HISTORIES = {
    "MMMM": "stable",
    "M__NM": "stable",
    "MMMMD": "stable",
    "MD": "converted",
    "M__D": "converted",
    "MDMM": "converted",
    "MMM": "followed for under 3 years without reaching Dementia",
    "MMM?": "followed for under 3 years without reaching Dementia",
    "M": "followed for under 3 years without reaching Dementia",
    "MMM_D": "reached Dementia between a visit before 3 years and one after",
    "NMD": "DX was not MCI at the first scan",
    "?MD": "no DX",
}
CONVERTS = {"target": "DX", "converts": "MCI:Dementia", "by": 3}


@pytest.fixture
def visits(rng):
    """Four people with each history. Only the first two visits have a scan."""
    names = {"N": "CN", "M": "MCI", "D": "Dementia", "?": None}
    rows = [
        {
            "subject": f"{history.replace('_', 'x').replace('?', 'q')}{copy}",
            "history": history,
            "visit": f"m{12 * year:02}",
            "date": f"{2009 + copy + year}-03-01",
            "DX": names[letter],
        }
        for history in HISTORIES
        for copy in range(4)
        for year, letter in enumerate(history)
        if letter != "_"
    ]
    labels = pd.DataFrame(rows).sample(frac=1, random_state=0)
    labels[["age", "MMSE"]] = rng.normal([70, 27], 2, (len(labels), 2))
    scans = labels.loc[labels.visit <= "m12", ["subject", "visit"]]
    return scans.assign(**{VOLUME: rng.normal(3000, 300, len(scans))}), labels


@pytest.mark.parametrize("layout", ["dates", "codes", "one table", "scans with no visit"])
def test_who_converts(visits, layout):
    scans, labels = visits
    tables = {"features": [scans], "labels": labels}
    if layout == "codes":
        tables["labels"] = labels.drop(columns=["date", "age"])
    elif layout == "one table":
        tables = {"features": [labels.merge(scans, how="left")]}
    elif layout == "scans with no visit":
        first = scans[scans.visit == "m00"].drop(columns="visit")
        tables = {"features": [first], "labels": labels.drop(columns="visit")}
    cohort = Cohort(
        CohortOptions(target="DX", conversion=Conversion("MCI", "Dementia", 3), **tables)
    )
    found = dict(zip(cohort.people.names, cohort.groups.keys))
    found |= {entry.subject: entry.reason for entry in cohort.people.left_out}
    assert found == dict(zip(labels.subject, labels.history.map(HISTORIES)))


def test_nothing_from_a_later_visit_reaches_a_model(visits, rng):
    scans, labels = visits
    call = CONVERTS | {"covariates": "MMSE", "feature_sets": "clinical=age"}
    before = study(scans, labels=labels, **call)
    assert before.about["answers"][0]["details"][0] == (
        "Of those with DX MCI at their first scan, 12 reached Dementia within 3 years and 12 did "
        "not. Left out were 16 whose follow-up does not tell."
    )
    scans.loc[scans.visit != "m00", VOLUME] = 1.0
    labels.loc[labels.visit != "m00", ["age", "MMSE"]] = np.nan
    after = study(scans, labels=labels, **call)
    assert before.models == after.models
    for name in set(before.tables) - {"trajectories"}:
        pd.testing.assert_frame_equal(before.tables[name], after.tables[name])
    checked = predict(before.models[0], scans, labels=labels, new_people=True, **CONVERTS)
    assert "12 reached Dementia" in checked.attrs["validation"]["answers"][0]["details"][0]


def test_a_first_scan_does_not_borrow_a_later_visits_row(visits):
    scans, labels = visits
    scans = scans.merge(labels[["subject", "visit", "date"]])
    labels = labels[(labels.subject != "MMMM0") | (labels.visit != "m00")]
    left_out = run_stats(scans, labels=labels, **CONVERTS).about["left_out"]
    assert left_out["its nearest row in the DataFrame of labels is from a later visit"] == ["MMMM0"]


def test_wrong_calls_about_conversion(visits):
    scans, labels = visits
    for options, message in [
        ({"by": None}, "go together"),
        ({"converts": "MCI"}, "not understood"),
        ({"converts": "MCI:AD"}, "nobody has DX 'AD'"),
        ({"by": 9}, "0 did not.*needs 5 of each"),
        ({"visit": "last"}, "leave out --contrast and --visit"),
        ({"features": rates_of_change(scans)}, "would give a conversion away"),
    ]:
        with pytest.raises(zg.SettingsError, match=message):
            run_stats(**{"features": scans, "labels": labels} | CONVERTS | options)
