"""Which labels make up which region, and which regions are each other's left and right."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from zernike_gpu.errors import SettingsError

from .subfields import wholes_among

RegionSpecs: TypeAlias = str | Iterable[str] | Mapping[str, int | str | Iterable[int]] | None

ALL, ROI = "all", "roi"
LAYER = 1 << 32
"""Added to a label once per layer of a Slicer segmentation, whose layers reuse values."""
SIDES = ("left", "right")
SIDE_WORDS = {
    **dict.fromkeys(["left", "lh", "l"], "left"),
    **dict.fromkeys(["right", "rh", "r"], "right"),
}
_FILLER = {"ctx", "proper", "area"}  # Words by which tables differ for one structure.
_MOST_LABELS = 100_000
_MOST_DESCRIBED = 120
_GROUPS = {
    "prefrontal": (
        "superiorfrontal",
        "rostralmiddlefrontal",
        "caudalmiddlefrontal",
        "lateralorbitofrontal",
        "medialorbitofrontal",
        "parsopercularis",
        "parsorbitalis",
        "parstriangularis",
        "frontalpole",
    ),
    "cingulate": (
        "rostralanteriorcingulate",
        "caudalanteriorcingulate",
        "posteriorcingulate",
        "isthmuscingulate",
    ),
    "parietal": ("superiorparietal", "inferiorparietal", "supramarginal"),
    "whole_cerebellum": ("cerebellum_cortex", "cerebellum_white_matter"),
}
"""Regions that are made of several labels, on each side."""


class RegionError(SettingsError):
    """The regions that were asked for do not suit a file."""


@dataclass(frozen=True)
class Request:
    """One `--region`: a name to look up, or a new name for a sum of labels and names."""

    name: str
    terms: tuple[int | str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}={'+'.join(map(str, self.terms))}" if self.terms else self.name


class Region(NamedTuple):
    rank: tuple[int, ...]  # its place among the table's columns
    name: str
    labels: tuple[int, ...]


def normalise(name: str) -> str:
    """Left-Amygdala becomes left_amygdala."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def parse_regions(specs: RegionSpecs) -> tuple[Request, ...]:
    if isinstance(specs, Mapping):
        specs = [
            f"{name}={'+'.join(map(str, labels)) if _is_many(labels) else labels}"  # type: ignore[arg-type]
            for name, labels in specs.items()
        ]
    requests = tuple(map(_parse, [specs] if isinstance(specs, str) else specs or ()))
    names = Counter(request.name.casefold() for request in requests)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise SettingsError(
            f"region {repeated[0]!r} is given twice; to merge labels, write {repeated[0]}=1+2"
        )
    return requests


def _is_many(labels: object) -> bool:
    return isinstance(labels, Iterable) and not isinstance(labels, str)


def _parse(spec: str) -> Request:
    wrong = SettingsError(
        f"region {spec!r} is not understood; write a name such as left_amygdala, or a new name "
        "and its labels, such as hippocampus=1+2 or callosum=251..255. Label 0 is background"
    )
    if re.fullmatch(r"[\d+. ]+", spec := str(spec).strip()):
        spec = f"label_{normalise(spec)}={spec}"
    name, equals, sum_of = (part.strip() for part in spec.partition("="))
    if not equals and normalise(name) and not set(name) & set("+,"):
        return Request(normalise(name))
    if not re.fullmatch(r"\w[\w.-]*", name) or name.casefold() == ALL:
        raise wrong
    terms: list[int | str] = []
    for term in map(str.strip, sum_of.split("+")):
        if found := re.fullmatch(r"(-?\d{1,9})(?:\.\.(\d{1,9}))?", term):
            labels = range(int(found[1]), int(found[2] or found[1]) + 1)
            if not 0 < len(labels) <= _MOST_LABELS or 0 in labels:
                raise wrong
            terms += labels
        elif re.search(r"[^\W\d_]", term) and "," not in term:
            terms.append(normalise(term))
        else:
            raise wrong
    return Request(name, tuple(terms))


def split_side(name: str) -> tuple[str | None, str]:
    """("left", "amygdala") for left_amygdala, amygdala_L and the like."""
    words = re.split(r"[\W_]+", name)
    sided = [index for index, word in enumerate(words) if word.casefold() in SIDE_WORDS]
    if len(sided) != 1:
        return None, name
    side = SIDE_WORDS[words.pop(sided[0]).casefold()]
    return side, "_".join(words) or "both"


def with_side(name: str, side: str) -> str | None:
    """What a region is called in a file of one `side`; None if its `name` is of the other side.

    >>> with_side("ca1", "left"), with_side("ca1_L", "left"), with_side("ca1_R", "left")
    ('left_ca1', 'ca1_L', None)
    """
    own = split_side(name)[0]
    if own is None:
        return f"{side}_{name}"
    return name if own == side else None


def pairs_among(names: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Each pair's left and right region, by the name that they share."""
    sides = {split_side(name): name for name in names}
    return {
        base: (name, sides["right", base])
        for (side, base), name in sides.items()
        if side == "left" and ("right", base) in sides
    }


def pairs_by_last_side(names: Sequence[str]) -> dict[str, str]:
    """Each pair's name, by whichever of its sides comes later. A pair's columns follow that side's.

    >>> pairs_by_last_side(["right_amygdala", "pons", "left_amygdala"])
    {'left_amygdala': 'amygdala'}
    """
    return {max(sides, key=names.index): pair for pair, sides in pairs_among(names).items()}


def definitions_of(region: str, specs: Iterable[str]) -> list[str]:
    """Those `--region` options that define this region, or the sides whose mean it is.

    They are written one way, so that two tables' can be compared.

    >>> definitions_of("h", ["h_L=2+1", "h_R=3", "amygdala", "other=4"])
    ['h_l=1+2', 'h_r=3']

    One side's include the other's. Stored models hold them so, and `predict` compares with those.

    >>> definitions_of("h_L", ["h_L=2+1", "h_R=3"])
    ['h_l=1+2', 'h_r=3']
    """
    words = f"_{region.casefold()}_"
    definitions = []
    for spec in specs:
        name, _, terms = spec.casefold().partition("=")
        if terms and (f"_{name}_" in words or f"_{split_side(name)[1]}_" in words):
            definitions.append(f"{name}={'+'.join(sorted(terms.split('+')))}")
    return sorted(definitions)


class Atlas:
    """The names of a file's labels."""

    def __init__(self, names: Mapping[int, str]) -> None:
        plain = {label: normalise(name) for label, name in names.items()}
        uses = Counter(plain.values())
        self.names = {
            label: name if name and uses[name] == 1 else f"{name or 'label'}_{label}"
            for label, name in plain.items()
        }
        self._labels: dict[tuple[str | None, str], list[int]] = {}
        for label, name in plain.items():
            self._labels.setdefault(self._key(name), []).append(label)
        self._given = plain
        self.whole_names: list[str] = []  # of the structures that are labelled in parts
        self._wholes: dict[tuple[str | None, str], list[int]] = {}
        bases = {label: split_side(name)[1] for label, name in plain.items()}
        for whole, labels in wholes_among(bases).items():
            self.whole_names.append(whole)
            for label in labels:
                key = split_side(plain[label])[0], self._key(whole)[1]
                self._wholes.setdefault(key, []).append(label)

    def only(self, labels: Container[int]) -> "Atlas":
        """The names of these labels alone."""
        return Atlas({label: name for label, name in self._given.items() if label in labels})

    def on_side(self, side: str) -> "Atlas":
        """For a file of one hemisphere: names without a side get this one, and the other's go.

        >>> Atlas({1: "CA1", 17: "left_pons", 53: "right_pons"}).on_side("left").names
        {1: 'left_ca1', 17: 'left_pons'}
        """
        names = {label: with_side(name, side) for label, name in self._given.items()}
        return Atlas({label: name for label, name in names.items() if name})

    @staticmethod
    @lru_cache(1 << 12)
    def _key(name: str) -> tuple[str | None, str]:
        side, base = split_side(name)
        return side, "".join(word for word in base.split("_") if word not in _FILLER)

    def name(self, label: int) -> str:
        return self.names.get(label, f"label_{label}")

    def find(self, name: str) -> dict[str, tuple[int, ...]]:
        """The region of this name or, for a name without a side, its two sides."""
        return (
            self._find_in(self._wholes, name) or self._find_labels(name) or self._find_group(name)
        )

    def _find_group(self, name: str) -> dict[str, tuple[int, ...]]:
        side, base = split_side(name)
        found = {}
        for each in [side] if side else SIDES:
            parts = [self._find_labels(f"{each}_{part}") for part in _GROUPS.get(base, ())]
            if labels := tuple(label for part in parts for own in part.values() for label in own):
                found[name if side else f"{each}_{name}"] = labels
        return found

    def _find_labels(self, name: str) -> dict[str, tuple[int, ...]]:
        if exact := [label for label, own in self.names.items() if own == name]:
            return {name: tuple(exact)}
        return self._find_in(self._labels, name)

    def _find_in(
        self, labels: dict[tuple[str | None, str], list[int]], name: str
    ) -> dict[str, tuple[int, ...]]:
        side, base = self._key(name)
        if (side, base) in labels:
            return {name: tuple(labels[side, base])}
        sides = [] if side else SIDES
        return {f"{s}_{name}": tuple(labels[s, base]) for s in sides if (s, base) in labels}

    def in_layers(self, value: int) -> int:
        """The label that a stored value stands for, in a segmentation with layers."""
        alike = [label for label in self.names if label >= 0 and label % LAYER == value]
        if len(alike) > 1:
            raise RegionError(
                f"the value {value} stands for {' and '.join(map(self.name, alike))}, in different "
                "layers; ask for the region by name"
            )
        return alike[0] if alike else value

    def describe(self, labels: Sequence[int]) -> str:
        shown = [
            f"{label % LAYER} ({self.names[label]})" if label in self.names else str(label)
            for label in labels[:_MOST_DESCRIBED]
        ]
        if len(labels) > _MOST_DESCRIBED:
            return f"{', '.join(shown)} and {len(labels) - _MOST_DESCRIBED} more"
        return ", ".join(shown) or "none"


def resolve(
    requests: Sequence[Request], atlas: Atlas, present: Sequence[int], layered: bool = False
) -> list[Region]:
    """The regions asked for. `present`, the file's labels, matters only to "all" and "roi"."""
    regions: dict[str, Region] = {}
    for index, request in enumerate(requests):
        if request.terms:
            labels: list[int] = []
            for term in request.terms:
                if isinstance(term, int):
                    labels.append(atlas.in_layers(term) if layered else term)
                else:
                    labels += [label for side in _named(term, atlas).values() for label in side]
            found = {request.name: tuple(labels)}
        elif request.name == ALL:
            for label in present:
                name = atlas.name(label)
                regions.setdefault(name, Region((index, label), name, (label,)))
            continue
        elif request.name == ROI and not atlas.find(ROI):
            if len(present) > 1:
                raise RegionError(
                    f"it has {len(present)} labels, and no default among them: "
                    f"{atlas.describe(present)}. Choose some, as in --region hippocampus=1+2; or "
                    "pass --atlas freesurfer if they are FreeSurfer's, or --threshold for a "
                    "probability map"
                )
            found = {ROI: tuple(present)}
        else:  # A file's own table may lack a region that other subjects have.
            found = atlas.find(request.name) if atlas.names else _named(request.name, atlas)
        for place, (name, members) in enumerate(found.items()):
            regions[name] = Region((index, place), name, members)
    return list(regions.values())


def _named(name: str, atlas: Atlas) -> dict[str, tuple[int, ...]]:
    if found := atlas.find(name):
        return found
    if atlas.names:
        raise unknown_region(name, atlas)
    raise RegionError(
        f"its labels have no names, so {name!r} cannot be looked up; give numbers, as in "
        f"--region {name}=1+2, or pass --atlas freesurfer or --atlas with a table of names"
    )


def unknown_region(name: str, atlas: Atlas) -> RegionError:
    near = get_close_matches(
        name, sorted({*atlas.names.values(), *atlas.whole_names}), n=3, cutoff=0.3
    )
    hint = f"the nearest names are {', '.join(near)}" if near else "--region all shows every name"
    return RegionError(f"no label is named {name!r}; {hint}")
