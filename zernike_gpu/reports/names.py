"""What a reader is shown in place of the codes in a study's tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from zernike_gpu.core.columns import Column
from zernike_gpu.core.rates import PERCENT, is_rate

_ACRONYMS = "auc cdr csf dost dqda fdg gfb glcm icv lbp mmse pet roi suvr svm"
_SPELLINGS = {word: word.upper() for word in _ACRONYMS.split()} | {"log": "LoG", "pib": "PiB"}
_QUANTITIES = {"volume_mm3": "volume", "icv_share": "share of ICV", "icv_mm3": "ICV"}
_METRICS = {
    "r": "r",
    "r2": "R²",
    "mae": "Mean absolute error",
    "brier": "Brier score",
}
_MOST_MODALITIES_NAMED = 3
_CODE = re.compile(r"[a-z][a-z0-9_]*")
_COMPONENT = re.compile(r"(.+) PC(\d+)")
_NUMBERS = re.compile(r"[\d.+-]+")


def _words(code: str) -> str:
    return " ".join(_SPELLINGS.get(word, word) for word in code.split("_"))


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def feature_name(name: str, columns: Mapping[str, Column]) -> str:
    """A column of unknown meaning keeps its name.

    >>> column = Column.named("shape", "left_hippocampus", "zernike_19_9")
    >>> feature_name(column.name, {column.name: column})
    'Left hippocampus, descriptor (19, 9)'
    """
    if component := _COMPONENT.fullmatch(name):
        return f"{_capitalised(_words(component[1]))}, component {component[2]}"
    if (column := columns.get(name)) is None:
        return name
    if column.family == "other":
        return f"{name}, change a year" if is_rate(column) else name
    if column.quantity == PERCENT:
        return f"{quantity_name(replace(column, quantity='volume_mm3'))}, % a year"
    return quantity_name(column) + (", change a year" if is_rate(column) else "")


def quantity_name(column: Column) -> str:
    """What a known column measures, whether or not it holds that quantity's rate."""
    if column.region and column.name in (column.region, f"{column.region}_{PERCENT}"):
        return column.region  # Another program's volume.
    if column.degrees:
        quantity = f"descriptor {column.degrees}"
    elif column.family == "surface":
        quantity = column.quantity.replace("_", " patch ")
    elif column.family == "pet":
        quantity = f"{_tracer(column.modality)} {_words(column.quantity)}"
    else:
        quantity = _QUANTITIES.get(column.quantity) or _words(column.quantity)
    region = region_name(column.region)
    return f"{region}, {quantity}" if region else _capitalised(quantity)


def region_name(region: str | None) -> str:
    """That of a lone mask or mesh, "roi", says nothing and is empty."""
    return _capitalised(_words(region)) if region and region != "roi" else ""


def _tracer(modality: str) -> str:
    return _SPELLINGS.get(modality, modality.upper())


def set_name(name: str, columns: Mapping[str, Column]) -> str:
    """As it stands within a sentence. A name with a user's own capitals or signs is kept.

    >>> set_name("shape+raw_volume", {})
    'shape + volume'
    """
    parts = name.split("+")
    if not all(map(_CODE.fullmatch, parts)):
        return name
    tracers = {column.modality for column in columns.values() if column.family == "pet"}
    known = {"raw_volume": "volume", "confounds": "confounds alone"}
    known |= {tracer: _tracer(tracer) for tracer in tracers}
    return " + ".join(known.get(part) or _words(part) for part in parts)


def set_headings(names: Iterable[str], columns: Mapping[str, Column]) -> dict[str, str]:
    """For tables and figures. Sets that would look alike keep their codes.

    >>> set_headings(["shape", "volume", "raw_volume"], {})
    {'shape': 'Shape', 'volume': 'volume', 'raw_volume': 'raw_volume'}
    """
    every = {column.modality for column in columns.values() if column.role == "feature"}
    headings = {}
    for name in names:
        parts = set(name.replace("raw_volume", "volume").split("+"))
        if parts == every and len(parts) > _MOST_MODALITIES_NAMED:
            headings[name] = "All modalities"
        elif all(map(_CODE.fullmatch, parts)):
            headings[name] = _capitalised(set_name(name, columns))
        else:
            headings[name] = name
    uses = Counter(headings.values())
    return {name: heading if uses[heading] == 1 else name for name, heading in headings.items()}


def model_name(name: str) -> str:
    return _words(name)


def metric_name(name: str) -> str:
    return _METRICS.get(name) or _capitalised(_words(name))


def group_names(groups: Collection[str], target: str) -> list[str]:
    """Groups that are only numbers say what they are numbers of.

    >>> group_names(["0", "0.5+1"], "CDR")
    ['CDR 0', 'CDR 0.5+1']
    """
    if all(map(_NUMBERS.fullmatch, groups)):
        return [f"{target} {group}" for group in groups]
    return list(groups)
