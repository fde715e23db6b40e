"""Who a scan is of, and at which visit. Ids are parsed here and nowhere else."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize

from .times import BASELINE, SCREENING

ID_COLUMNS = (
    "subject",
    "participant_id",
    "subject_id",
    "ptid",
    "id",
    "participant",
    "oasisid",
    "naccid",
    "eid",
)
"""The names of a column of ids, in any table. The first that a table has is taken."""
SESSION_COLUMNS = ("session", "session_id")
VISIT_COLUMNS = (*SESSION_COLUMNS, "visit", "viscode2", "viscode", "timepoint")
PERSON_COLUMNS = ("person", "person_id", "patient_id", "patient", "rid")
"""The names of a column that says whose scan a row is, where its id does not."""

_LONGITUDINAL = ".long."  # FreeSurfer's, between a time point's name and its base's.
_ADNI = re.compile(r"(?:.*\D)?(?P<site>\d{3})_?s_?(?P<number>\d{4,5})(?!\d)(?P<tail>.*)", re.I)
_OASIS = re.compile(r"oas(?:is)?(?P<study>[1-4])_?(?P<number>\d{4})(?!\d)(?P<tail>.*)", re.I)
_END_OF_LABEL, _SESSION_START = re.compile("_"), re.compile("_ses-", re.I)
_SESSION = re.compile(r"_(ses-[^_.]+)", re.I)
_VISIT = re.compile(
    r"(?:^|[_.-])(?:mr_(?=d))?(d\d+|mr\d+|bl|sc|[mvy]\d+|\d{4}-\d\d-\d\d)(?=$|[_.])", re.I
)

_COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])"
_PLAIN_VISITS = (
    r"(?:tp|timepoint|visit|ses|session|wave|fu|follow_?up)[_-]?\d+"
    r"|baseline|follow_?up|retest|rescan|\d{4}[_-]\d\d[_-]\d\d"
)
_SHORT_VISITS = (
    r"(?:mri?|scan|run|time|month|year|day)[_-]?\d+|[dmtvy]\d+|\d+(?:m|mo|y|yr)"
    rf"|bl|sc|base|template|fu|pre|post|test|{_COMPACT_DATE}"
)
_SUFFIXED = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<person>nacc\d{6})[_.-](?P<visit>.+)",
        r"(?P<person>miriad_\d{3})(?:_(?:ad|hc)_[mf])?_(?P<visit>\d.*)",
        r"(?P<person>miriad_\d{3})_(?:ad|hc)_[mf](?P<visit>)",
        # UK Biobank's: the eid, perhaps a field, the instance and perhaps an array index.
        r"(?P<person>[1-9]\d{6})(?:_\d{5})?_(?P<visit>[0-3])(?:_\d)?",
        rf"(?P<person>.+?)[_.-](?P<visit>{_PLAIN_VISITS})(?:[_.-].*)?",
        # Without a number before them, these may count people, as in control_m01 and control_m02.
        rf"(?P<person>.*?\d[a-z]*)[_.-](?P<visit>{_SHORT_VISITS})(?:[_.-]\D*)?",
    )
]
_NUMBERED = re.compile(r"(?:mr|tp|time[_ -]?point|visit|v|session|ses)?[_ -]?(\d{1,18})(?:\.0)?")
_MONTHS = re.compile(r"(?:m|mo|month)[_ -]?(\d{1,4})|(\d{1,4})[_ -]?(?:m|mo|months?)")
_DAYS = re.compile(r"(?:d|day[_ -]?)(\d{1,6})")
_RANK_IN_TIME = {
    **dict.fromkeys(SCREENING, -2),
    **dict.fromkeys(["bl", "base", "baseline", "init", "pre", "test"], -1),
    **dict.fromkeys(["post", "retest", "rescan", "fu", "followup", "follow_up"], 1),
}


class Identity(NamedTuple):
    """As a table should show them. Compare them by `person_key` and `visit_key`."""

    person: str
    visit: str | None = None


def person_key(person: str) -> str:
    """sub-01 and 01 are one person. 007 and 7 are two."""
    return person.strip().casefold().removeprefix("sub-")


@lru_cache(4096)
def visit_key(visit: str) -> str:
    """The same for every way to write one visit.

    >>> [visit_key(visit) for visit in ("ses-01", "MR1", "tp1", "ses-M000", "M00", "ses-M006")]
    ['1', '1', '1', 'bl', 'bl', 'm06']
    """
    name = normalize("NFKC", visit).strip().casefold().removeprefix("ses-").removesuffix(".")
    if name[:1].isalnum() and (found := _NUMBERED.fullmatch(name)):
        return str(int(found[1]))
    if found := _MONTHS.fullmatch(name):
        months = int(found[1] or found[2])
        return f"m{months:02}" if months else BASELINE
    if found := _DAYS.fullmatch(name):
        return f"d{int(found[1]):04}"
    return BASELINE if name == "baseline" else name


def identify(name: str) -> Identity:
    """What an id says for certain: a FreeSurfer longitudinal run's, ADNI's, OASIS's or BIDS's.

    Any other id is its own person.

    >>> identify("P001_tp2.long.P001")
    Identity(person='P001', visit='tp2')
    >>> identify("sub-ADNI002S0295_ses-M06")
    Identity(person='002_S_0295', visit='ses-M06')
    >>> identify("P001_tp2")
    Identity(person='P001_tp2', visit=None)
    """
    name = name.strip()
    if run := longitudinal_run(name):
        return time_point_identity(*run)

    is_bids = name.casefold().startswith("sub-")
    label = name[len("sub-") :] if is_bids else name
    if found := _ADNI.fullmatch(label):
        return Identity(f"{found['site']}_S_{found['number']}", _visit_in(found["tail"]))
    if found := _OASIS.fullmatch(label):
        separator = "_" if found["study"] in "12" else ""
        person = f"OAS{found['study']}{separator}{found['number']}"
        return Identity(person, _visit_in(found["tail"]))
    # A BIDS label holds no underscore. Elsewhere, only a session shows where the person's id ends.
    if end := (_END_OF_LABEL if is_bids else _SESSION_START).search(name):
        return Identity(name[: end.start()], _visit_in(name[end.start() :]))
    return Identity(name)


def longitudinal_run(name: str) -> tuple[str, str] | None:
    """The time point and the base, if this is the name of a FreeSurfer longitudinal run."""
    time_point, separator, base = name.partition(_LONGITUDINAL)
    return (time_point, base) if separator else None


def time_point_identity(time_point: str, base: str) -> Identity:
    """Of a FreeSurfer run that belongs to a longitudinal base."""
    return Identity(identify(base).person, guess_identity(time_point).visit or time_point)


def guess_identity(name: str) -> Identity:
    """As `identify`, and also taking a suffix that looks like a visit or a date for one.

    >>> guess_identity("P001_tp2")
    Identity(person='P001', visit='tp2')
    >>> guess_identity("1234567_20252_2_0")
    Identity(person='1234567', visit='2')
    """
    return with_guesses(identify(name))


def with_guesses(certain: Identity) -> Identity:
    """From what `identify` gave to what `guess_identity` gives."""
    for pattern in _SUFFIXED:
        if found := pattern.fullmatch(certain.person):
            return Identity(found["person"], certain.visit or found["visit"] or None)
    return certain


def _visit_in(tail: str) -> str | None:
    found = _SESSION.search(tail) or _VISIT.search(tail)
    return found[1] if found else None


def in_time(visits: Sequence[str]) -> list[str] | None:
    """One person's visits, as their keys, from first to last; or None if their names do not tell.

    >>> in_time(["m12", "bl", "m06"])
    ['bl', 'm06', 'm12']
    """
    numbers = {visit: re.findall(r"\d+(?:\.\d+)?", visit) for visit in visits}
    numbered = [visit for visit in visits if visit not in _RANK_IN_TIME]
    if len({re.sub(r"[\d.]+", "0", visit) for visit in numbered}) > 1:
        return None  # Months cannot be compared with years.
    for visit in numbered:
        is_date = re.fullmatch(r"\d\d?[/._-]\d\d?[/._-]\d+", visit)
        if is_date or not numbers[visit]:  # With the year last, the day may be first or second.
            return None

    def place(visit: str) -> tuple[int, list[float]]:
        return _RANK_IN_TIME.get(visit, 0), [float(number) for number in numbers[visit]]

    ordered = sorted(visits, key=place)
    if any(place(earlier) == place(later) for earlier, later in pairwise(ordered)):
        return None
    return ordered
