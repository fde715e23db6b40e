"""Whose scan an id names, and at which visit."""

import pytest

from zernike_gpu.core.ids import guess_identity, identify, in_time, person_key, visit_key


def keys(identity):
    return person_key(identity.person), identity.visit and visit_key(identity.visit)


@pytest.mark.parametrize(
    ("first", "second", "visits"),
    [
        ("sub-01", "01", (None, None)),
        ("sub-01_hippo", "sub-01_m06", (None, "m06")),
        ("01_ses-1", "sub-01_acq-x_ses-2.long.sub-01", ("1", "2")),
        ("sub-01_ses-02_run-1", "SUB-01_ses-bl", ("2", "bl")),
        ("002_S_0295_m06", "sub-ADNI002S0295_ses-M12", ("m06", "m12")),
        ("ADNI_002_S_0295_2006-04-18_I45108", "002_S_0295", ("2006-04-18", None)),
        ("OAS2_0001_MR1", "OAS2_0001_MR2_aseg", ("1", "2")),
        ("OAS30001_MR_d0129", "sub-OAS30001_ses-d0757", ("d0129", "d0757")),
        ("P001_tp1.long.P001", "P001_tp2.long.P001", ("1", "2")),
    ],
)
def test_ids_that_are_one_persons_for_certain(first, second, visits):
    (a, early), (b, late) = keys(identify(first)), keys(identify(second))
    assert (a, early, late) == (b, *visits)


@pytest.mark.parametrize(
    "names",
    [
        ["P001_tp1.long.P001", "P001_tp2", "P001", "P001_base"],
        ["NACC012345_1", "NACC012345_20190304", "NACC012345"],
        ["1234567_20252_2_0", "1234567_20252_3_0", "1234567_2", "1234567"],
        ["miriad_188_AD_M_01_MR_1", "miriad_188_2_MR_1", "miriad_188_AD_M"],
        ["anna_2019-03-04", "anna_2020-03-01", "anna_baseline", "anna_followup"],
        ["s12_v1", "s12_v2", "s12_20190304", "s12-m06", "s12_12mo"],
    ],
)
def test_ids_that_differ_by_a_visits_suffix(names):
    assert len({keys(guess_identity(name))[0] for name in names}) == 1


def test_visits_as_people_write_them():
    alike = [
        ["bl", "ses-M000", "M00", "Baseline", "ses-bl", "month 0", "bl.", "ｂｌ"],
        ["m06", "ses-M006", "M6", "6mo", "Month 6", "6 months"],
        ["6", "ses-06", "tp6", "Timepoint 6", "V06", "6.0"],
        ["d0006", "ses-d6", "Day 6"],
        ["m60"],
        ["-6"],
    ]
    keys = [{visit_key(visit) for visit in visits} for visits in alike]
    assert keys == [{visits[0]} for visits in alike]


def test_ids_of_different_people():
    names = "007 7 a_1 a_2 OAS1_0001 OAS2_0001 002_S_0295 002_S_10295 control_m01 control_m02 "
    names += "hippocampus_001 hippocampus_002 NACC012345 NACC012346 miriad_188 miriad_189"
    assert len({keys(guess_identity(name))[0] for name in names.split()}) == len(names.split())


@pytest.mark.parametrize(
    ("visits", "known"),
    [
        (["bl", "m6", "m12"], True),
        (["2", "10"], True),
        (["pre", "post"], True),
        (["2006-12-01", "2007-01-05"], True),
        (["m18", "y1"], False),
        (["a", "b"], False),
        (["01/12/2006", "05/01/2007"], False),
    ],
)
def test_the_order_of_visits(visits, known):
    assert in_time(visits[::-1]) == (visits if known else None)
