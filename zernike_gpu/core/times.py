"""When a scan or a visit was. Dates and visits' codes are read here and nowhere else."""

import re
from collections.abc import Collection
from datetime import date, datetime
from typing import Literal, TypeAlias

TimeUnit: TypeAlias = Literal["days", "weeks", "months", "years"]
YEAR = 365.25
DAYS_IN: dict[str, float] = {"days": 1, "weeks": 7, "months": YEAR / 12, "years": YEAR}

DATES, AGES = "dates", "ages"
_OF_A_VISIT = "(exam|scan|mri?|pet|visit|acq|acquisition|study|session|image|imaging|assessment)"
_SINCE = "((from|since|after)?(bl|baseline|entry)|tovisit|toscan)"
# By the names' keys. A lone "day", "month" or "year" may be part of a date.
_COLUMNS = {
    DATES: rf"{_OF_A_VISIT}?date(time)?|date(of)?{_OF_A_VISIT}|acqtime",
    "days": rf"days|days?{_SINCE}|mrdelay",
    "weeks": rf"weeks|weeks?{_SINCE}",
    "months": rf"months|months?{_SINCE}",
    "years": rf"years|years?{_SINCE}",
    AGES: rf"(nacc)?age(in)?(years|yrs)?|age(at)?{_OF_A_VISIT}",
}
_CODES = {
    "days": r"d(\d{1,6})",
    "weeks": r"(?:wk|week)[_ -]?(\d{1,4})",
    "months": r"m(\d{1,4})",
    "years": r"(?:y|yr|year)[_ -]?(\d\d?)",
}
SCREENING = ("sc", "scmri", "screening")
BASELINE = "bl"

_TIME_OF_DAY = re.compile(r"[T ,:]+\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|[+-][\d:]+)?$", re.I)
_PLAIN_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
    *("%d %b %y", "%d%b%Y", "%d%b%y"),
)
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d\d|\d{4})")
_SERIAL = re.compile(r"[1-6]\d{4}([.,]\d+)?")  # A spreadsheet's, from 1927 to 2091.
_FIRST_SERIAL = date(1899, 12, 30).toordinal()
_YEARS = range(1800, 2200)


class DateError(ValueError):
    """The table adds the file and the line."""

    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(cell, problem)
        self.cell, self.problem = cell, problem


def time_kind(key: str) -> str | None:
    """What a column holds, by its name's key: dates, ages, or the time since some start in a unit.

    >>> time_kind("examdate"), time_kind("daystovisit"), time_kind("visit")
    ('dates', 'days', None)
    """
    return next((kind for kind, names in _COLUMNS.items() if re.fullmatch(names, key)), None)


def visit_times(key: str) -> dict[str, float]:
    """The days that a visit's key gives, by kind. A visit's mere number gives none.

    Kinds are kept apart, since ADNI counts `y1` from a later start than `m12`.

    >>> visit_times("m06"), visit_times("d0129"), visit_times("2")
    ({'months': 182.625}, {'days': 129}, {})
    """
    if key == BASELINE or key in SCREENING:
        return dict.fromkeys(_CODES, 0)
    for unit, code in _CODES.items():
        if found := re.fullmatch(code, key):
            return {unit: int(found[1]) * DAYS_IN[unit]}
    if re.fullmatch(r"\d{4}[_-]?\d\d[_-]?\d\d", key) and (day := _plain_date(key)):
        return {DATES: day}
    return {}


def read_dates(cells: Collection[str]) -> dict[str, float]:
    """Each of one column's cells as the number of a day.

    Where the year comes last, the column as a whole must show whether the day comes first.

    >>> days = read_dates(["13/01/2020", "01/02/2020", "2020-02-03T10:30"])
    >>> [day - days["13/01/2020"] for day in days.values()]
    [0, 19, 21]
    """
    texts = {cell: _TIME_OF_DAY.sub("", cell) for cell in cells}
    distinct = dict.fromkeys(texts.values())
    year_last = {text: found for text in distinct if (found := _YEAR_LAST.fullmatch(text))}
    day_is_first = _day_is_first(year_last.values())
    days: dict[str, float] = {}
    for cell, text in texts.items():
        if text in days:
            continue
        if found := year_last.get(text):
            order = "%d %m" if day_is_first else "%m %d"
            day = _parsed(text, f"{order} {'%Y' if len(found[4]) == 4 else '%y'}")
        elif _SERIAL.fullmatch(text):
            day = _FIRST_SERIAL + int(text[:5])
        else:
            day = _plain_date(text)
        if day is None:
            raise DateError(cell, "is not a date; write it as 2020-12-31, or leave it empty")
        days[text] = day
    return {cell: days[text] for cell, text in texts.items()}


def _day_is_first(dates: Collection[re.Match[str]]) -> bool:
    day_first = [each[0] for each in dates if int(each[1]) > 12 or each[2] == "."]
    month_first = [each[0] for each in dates if int(each[3]) > 12]
    if day_first and month_first:
        raise DateError(
            month_first[0],
            f"has its month first, unlike {day_first[0]}; write the dates as 2020-12-31",
        )
    unclear = [each[0] for each in dates if int(each[1]) != int(each[3])]
    if unclear and not (day_first or month_first):
        raise DateError(
            unclear[0], "may have its day or its month first; write the dates as 2020-12-31"
        )
    return bool(day_first)


def _plain_date(text: str) -> int | None:
    if text.isdigit() and len(text) != 8:
        return None
    return next(filter(None, (_parsed(text, each) for each in _PLAIN_FORMATS)), None)


def _parsed(text: str, date_format: str) -> int | None:
    try:
        found = datetime.strptime(re.sub(r"[\W_]+", " ", text), date_format)
    except ValueError:
        return None
    return found.toordinal() if found.year in _YEARS else None
