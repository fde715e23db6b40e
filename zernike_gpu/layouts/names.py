"""What a file's name says of its subject, side and maker, and so which files belong together."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.regions import SIDE_WORDS
from zernike_gpu.core.scan import Part
from zernike_gpu.formats.files import stem_of

FIRST, ASHS, SYNTHSEG = "first", "ashs", "synthseg"

_MOST_SHOWN = 8
_SIDE = re.compile(rf"(?:^|[_. -])(?:hemi-)?({'|'.join(SIDE_WORDS)})(?=$|[_. -])", re.I)
_BY_A_TOOL = re.compile(r"_first|_corr|_lfseg_|Labels|synthseg")

_FIRST_STRUCTURES = {
    "L_Thal": 10,
    "L_Caud": 11,
    "L_Puta": 12,
    "L_Pall": 13,
    "BrStem": 16,
    "L_Hipp": 17,
    "L_Amyg": 18,
    "L_Accu": 26,
    "R_Thal": 49,
    "R_Caud": 50,
    "R_Puta": 51,
    "R_Pall": 52,
    "R_Hipp": 53,
    "R_Amyg": 54,
    "R_Accu": 58,
}
_FIRST_MAP = re.compile(r"(.*)_all_(fast|none|thresh)_firstseg")
_FIRST_STRUCTURE = re.compile(rf"(.*)-({'|'.join(_FIRST_STRUCTURES)})_(first|corr)")
_FIRST_BY_PRODUCT = re.compile(r".*_(all_[a-z]+_origsegs|to_std_sub)")

_ASHS_VARIANTS = ("corr_usegray", "corr_nogray", "heur")  # The best first.
_ASHS = re.compile(rf"(.*)_(left|right)_lfseg_({'|'.join(_ASHS_VARIANTS)})")

_SUBFIELDS = re.compile(r"(.*?)[_.-]?([lr]h)\.(hippo(?:Sf|Amyg)Labels.*)")
_HIERARCHIES = ("FS60", "CA", "HBT")  # Each merges more labels than the one before.


class Wanted(NamedTuple):
    """Which of a subject's segmentations to take."""

    pattern: str | None = None  # the user's choice, which goes before the others
    parcels: bool = False  # one with cortical parcels
    subfields: bool = False  # one with hippocampal subfields


class Name(NamedTuple):
    """What a file's name says."""

    subject: str  # without the side and the tool's ending; it may be empty
    side: str | None = None
    structure: int | None = None
    stream: str | None = None
    variant: str = ""  # shared by the files that make up one segmentation
    rank: tuple[int, ...] = ()  # among a subject's variants; the lowest is taken


NO_NAME = Name("")
"""Of a file that is missing."""


class FileSet(NamedTuple):
    """The files of one subject's segmentation."""

    name: Name  # of the first
    path: Path  # of the first
    parts: tuple[Part, ...] = ()  # none if the one file is of no side or structure
    problem: str | None = None


def read_name(name: str) -> Name:
    """What a file's `name` says.

    >>> read_name("s1_hippocampus_L.ply")[:2], read_name("s1_all_fast_firstseg.nii.gz")[:2]
    (('s1_hippocampus', 'left'), ('s1', None))
    """
    stem = stem_of(name)
    suffix = name[len(stem) :]
    if _BY_A_TOOL.search(stem) and (found := _by_a_tool(stem, suffix)):
        return found
    sides = list(_SIDE.finditer(stem))
    if len(sides) != 1:
        return Name(stem, variant=suffix)
    start, end = sides[0].span()
    subject = stem[:start] + stem[end:] if start else stem[end + 1 :]
    return Name(subject, SIDE_WORDS[sides[0][1].lower()], variant=suffix)


def _by_a_tool(stem: str, suffix: str) -> Name | None:
    if found := _FIRST_MAP.fullmatch(stem):
        return Name(found[1], stream=FIRST, variant=found[2] + suffix, rank=(0,))
    if found := _FIRST_STRUCTURE.fullmatch(stem):
        subject, structure = found[1], _FIRST_STRUCTURES[found[2]]
        if found[3] == "corr":
            return Name(subject, structure=structure, stream=FIRST, variant=suffix, rank=(1,))
        if suffix == ".vtk":
            return Name(subject, structure=structure, stream=f"{FIRST}-mesh", rank=(2,))
    if found := _ASHS.fullmatch(stem):
        subject, side, variant = found.groups()
        rank = _ASHS_VARIANTS.index(variant)
        stream = f"{ASHS}-{variant}" if rank else ASHS
        return Name(subject, side, stream=stream, variant=variant + suffix, rank=(rank,))
    if found := _SUBFIELDS.fullmatch(stem):
        subject, side, variant = found.groups()
        words = variant.split(".")
        merged = [hierarchy in words for hierarchy in reversed(_HIERARCHIES)]
        ranks = (*merged, "FSvoxelSpace" in words, "long" not in words, suffix != ".mgz")
        return Name(subject, SIDE_WORDS[side], stream=variant, variant=variant + suffix, rank=ranks)
    if SYNTHSEG in stem:
        return Name(stem, stream=SYNTHSEG, variant=suffix)
    return None


def is_subfields(name: str) -> bool:
    """Whether this is the `name` of one of FreeSurfer's maps of hippocampal subfields."""
    return name.endswith(".mgz") and _SUBFIELDS.fullmatch(name) is not None


def without_by_products(names: list[str]) -> list[str]:
    """If these `names` hold FIRST's results, leave out its input and its intermediate images.

    >>> without_by_products(["a.nii", "a_all_fast_firstseg.nii", "a_to_std_sub.nii", "b.nii"])
    ['a_all_fast_firstseg.nii', 'b.nii']
    """
    results = {name: read_name(name) for name in names if "_first" in name or "_corr" in name}
    results = {name: own for name, own in results.items() if (own.stream or "").startswith(FIRST)}
    if not results:
        return names
    inputs = {own.subject for own in results.values()}

    def is_by_product(stem: str) -> bool:
        patterns = (_FIRST_BY_PRODUCT, _FIRST_STRUCTURE)
        return stem in inputs or any(pattern.fullmatch(stem) for pattern in patterns)

    return [name for name in names if name in results or not is_by_product(stem_of(name))]


def file_sets(paths: Iterable[Path]) -> list[FileSet]:
    """Each subject's best segmentation among these `paths`, in the order of their first files.

    >>> sets = file_sets(map(Path, ["a_rh.ply", "b.ply", "a_lh.ply"]))
    >>> [(own.name.subject, [part.side for part in own.parts]) for own in sets]
    [('a', ['left', 'right']), ('b', [])]
    """
    groups: dict[object, list[tuple[Name, Path]]] = {}
    for place, path in enumerate(paths):
        name = read_name(path.name)
        is_alone = not (name.side or name.rank)
        key = place if is_alone else (os.path.dirname(path), name.subject)  # noqa: PTH120 (speed)
        groups.setdefault(key, []).append((name, path))
    return [_best_of(group) for group in groups.values()]


def _best_of(group: list[tuple[Name, Path]]) -> FileSet:
    if len(group) > 1:
        best = min(name.rank for name, _ in group)
        group = [(name, path) for name, path in group if name.rank == best]
        group.sort(key=lambda pair: (pair[0].structure or 0, pair[0].side or ""))
        variants = {name.variant for name, _ in group}
        places = {(name.side, name.structure) for name, _ in group}
        if len(variants) > 1 or len(places) < len(group):
            return FileSet(*group[0], problem=several([path for _, path in group]))
    name, path = group[0]
    if not (name.side or name.structure):
        return FileSet(name, path)
    return FileSet(name, path, tuple(Part(file, own.side, own.structure) for own, file in group))


def one_set(paths: list[Path]) -> FileSet:
    """The segmentation among one or more `paths` of a subject, with a problem if there are more."""
    first, *others = file_sets(paths)
    return FileSet(first.name, first.path, problem=several(paths)) if others else first


def several(paths: list[Path]) -> str:
    """The problem of a subject that has all these `paths`."""
    names = ", ".join(path.name for path in paths[:_MOST_SHOWN])
    if len(paths) > _MOST_SHOWN:
        names += ", ..."
    return (
        f"{paths[0].parent}: it has several segmentations ({names}); choose one with --segmentation"
    )


def missing(path: Path, cause: str) -> FileSet:
    """Stands for a segmentation that should be at `path`, and is not, for this `cause`."""
    return FileSet(NO_NAME, path, problem=f"{path}: {cause}")


def matching(folder: Path, pattern: str) -> FileSet:
    """The one segmentation in a subject's `folder` that matches `pattern`, or else a problem."""
    found = sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))
    return one_set(found) if found else missing(folder / pattern, "no file matches")


def names_in(folder: str | Path) -> list[str]:
    """What a `folder` holds that is not hidden, sorted; nothing if it is missing or locked."""
    try:
        return sorted(name for name in os.listdir(folder) if name[0] != ".")  # noqa: PTH208
    except OSError:
        return []
