"""Dates as people write them."""

from datetime import date

import pytest

from zernike_gpu.core.times import DateError, read_dates, time_kind, visit_times

DAYS = [date(2006, 4, 18), date(2007, 5, 3)]


@pytest.mark.parametrize(
    "written",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT10:30:00.5Z", "%Y-%m-%d 00:00:00"),
        *("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y 3:05 PM", "%d.%m.%Y", "%d-%b-%y", "%d%b%Y"),
        *("%B %d, %Y", "%d %B %Y", "%d%b%Y:00:00:00"),
    ],
)
def test_dates(written):
    days = read_dates([day.strftime(written) for day in DAYS])
    assert list(days.values()) == [day.toordinal() for day in DAYS]


def test_a_spreadsheets_serial_numbers():
    assert read_dates(["43831"]) == {"43831": date(2020, 1, 1).toordinal()}


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["01/02/2020", "03/04/2021"], "may have its day or its month first"),
        (["13/02/2020", "02/13/2020"], "has its month first, unlike 13/02/2020"),
        (["2020-02-30"], "is not a date"),
        (["2020"], "is not a date"),
    ],
)
def test_unclear_dates_are_refused(cells, problem):
    with pytest.raises(DateError, match=problem):
        read_dates(cells)


def test_what_is_no_time():
    assert not any(map(visit_times, ["1", "2", "post", "20201399"]))
    assert not any(map(time_kind, ["birthdate", "examdatebl", "month", "agebl", "visit"]))
