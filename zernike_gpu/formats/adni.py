"""ADNI writes -4 for a value that was not collected, and -1 for one that is known to be missing."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from zernike_gpu.core.ids import identify
from zernike_gpu.kernels.device import HostArray

from .export import NUMBER

_OWN_COLUMNS = {"colprot", "origprot", "ptgender", "pteducat", "ptdobyy", "ptraccat"}
_BESIDE_RID = {"viscode", "viscode2", "phase", "userdate", "examdate"}
_PERSON = re.compile(r"\d{3}_S_\d{4,5}")
_SIGNED = re.compile(
    r"asym|change|delta|diff(?!ic|us)|slope|resid|zscore|skew|kurt|forgetting|(?<![a-z])z(?![a-z])",
    re.IGNORECASE,
)


def is_adni(keys: Collection[str], ids: Sequence[str]) -> bool:
    """Whether a table is ADNI's, from its columns' keys and some of its ids."""
    if _OWN_COLUMNS.intersection(keys) or ("rid" in keys and _BESIDE_RID.intersection(keys)):
        return True
    return any(_PERSON.fullmatch(identify(name).person) for name in ids)


def as_number(cell: str | None) -> float:
    """A category, for `coded_missing`. Any word stands as 2: it is no code, sign or answer."""
    if cell is None:
        return np.nan
    number = cell.replace(",", ".")
    return float(number) if re.fullmatch(NUMBER, number) else 2.0


def coded_missing(name: str, values: HostArray) -> HostArray:
    """Which values in a column of ADNI's are codes: none, if the column can be negative.

    >>> coded_missing("PTEDUCAT", np.array([16, -4, 12, -1])).tolist()
    [False, True, False, True]
    >>> coded_missing("memory", np.array([0.3, -4, -0.2, -1])).tolist()
    [False, False, False, False]
    """
    coded: HostArray = (values == -4) | (values == -1)
    if not coded.any() or _SIGNED.search(name) or (values[~coded] < 0).any():
        return np.zeros_like(coded)
    filled = values[~np.isnan(values)]
    if np.isin(filled, (-1, 0, 1)).all():
        # ADNI's own questions are answered 0 or 1, are named in capitals and are seldom missing.
        is_question = name.isupper() and (filled == 0).any() and np.mean(filled == -1) < 0.2
        if not is_question:
            return np.zeros_like(coded)
    return coded
