"""Segmentations in BIDS derivatives."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError
from zernike_gpu.formats import hippunfold
from zernike_gpu.formats.files import VOLUME_SUFFIXES, printable, suffix_of
from zernike_gpu.formats.segmented import SEGMENTER, is_segmented, read_segmented, sidecar_beside
from zernike_gpu.formats.unread import unread_format

from .names import FileSet, Wanted, names_in, one_set

_SEGMENTATION = re.compile(r"sub-[^_]+_(.*_)?dseg\.")
_WITHIN_A_DATA_SET = re.compile(r"anat|pet|(sub|ses)-.+")
OWN_SPACE = "T1w"
_SAME_SPACE = {
    **dict.fromkeys(["anat", "orig", "native", "individual", "fsnative", "cropT1w"], OWN_SPACE),
    "cropT2w": "T2w",
}
# These too show the head at its own size and shape, though not where its T1 has it.
_NO_TEMPLATE = {OWN_SPACE, "T2w", "FLAIR", "ACPC", "corobl", "scanner", "dwi", "pet", "boldref"}


def entities(path: Path) -> dict[str, str]:
    """{"sub": "01", "desc": "aseg"} for sub-01_desc-aseg_dseg.nii.gz."""
    return dict(part.split("-", 1) for part in path.name.split("_") if "-" in part)


def space_of(path: Path) -> str:
    """The space that an image is in; OWN_SPACE for any that lines up with the subject's T1."""
    named = entities(path).get("space", OWN_SPACE)
    return _SAME_SPACE.get(named, named)


def is_native(path: Path) -> bool:
    """Whether an image shows the head at its own size and shape, and not at a template's."""
    return space_of(path) in _NO_TEMPLATE


class Inheritance:
    """The metadata files of one kind that apply to an image. Each folder is listed only once."""

    def __init__(self, ending: str) -> None:
        """`ending` is the suffix and extension, such as dseg.tsv."""
        self._ending = ending
        self._listed: dict[str, list[Path]] = {}

    def of(self, image: Path) -> Iterator[Path]:
        """Those whose entities the image shares: the nearest and most specific first."""
        own = entities(image).items()
        folder = os.path.dirname(image.absolute())  # noqa: PTH120 (Text is several times quicker.)
        while True:
            yield from (path for path in self._in(folder) if entities(path).items() <= own)
            folder, name = os.path.split(folder)
            if not _WITHIN_A_DATA_SET.fullmatch(name):
                break

    def _in(self, folder: str) -> list[Path]:
        if folder not in self._listed:
            names = [name for name in names_in(folder) if f"_{name}".endswith(f"_{self._ending}")]
            paths = [Path(folder, name) for name in names]
            self._listed[folder] = sorted(paths, key=lambda path: -len(entities(path)))
        return self._listed[folder]


def is_segmentation(name: str) -> bool:
    """Whether a file's `name` is that of a BIDS segmentation, even in a format that is not read."""
    if not _SEGMENTATION.match(name):
        return False
    return bool(suffix_of(name, VOLUME_SUFFIXES) or unread_format(name))


def scan_of(files: FileSet, tables: Inheritance) -> Scan:
    """The scan in these `files`, which have BIDS names. `tables` finds their labels' names."""
    own = entities(files.path)
    stream = "hippunfold" if hippunfold.atlas_of(files.path) else "bids"
    if is_segmented(files.path):
        stream = SEGMENTER
    if not is_native(files.path):
        stream += f"-space-{printable(space_of(files.path))}"
    parts = [part._replace(label_table=next(tables.of(part.path), None)) for part in files.parts]
    scan = Scan(
        subject=printable(f"sub-{own['sub']}"),
        path=files.path,
        session=printable(f"ses-{own['ses']}") if "ses" in own else None,
        label_table=parts[0].label_table if parts else next(tables.of(files.path), None),
        parts=tuple(parts),
        stream=stream,
        problem=files.problem,
    )
    return _with_sidecar(scan) if is_segmented(scan.path) else scan


def _with_sidecar(scan: Scan) -> Scan:
    """With what `segment` recorded: the user's own ids, the T1 and its intracranial volume."""
    sidecar = sidecar_beside(scan.path)
    try:
        record = read_segmented(sidecar)
    except FileError as error:
        return replace(scan, problem=f"{error}, or run `zernike-gpu segment` again")
    return replace(
        scan,
        subject=record.subject,
        session=record.session,
        person=record.person,
        visit=record.visit,
        icv=record.measures.intracranial_volume,
        t1=record.t1_path(sidecar),
    )


def subjects_in(root: Path, folders: list[Path]) -> list[Path]:
    """The subjects' among the `folders` of `root`; or `root` itself, if it is one subject's."""
    subjects = [folder for folder in folders if folder.name.startswith("sub-")]
    return [root] if not subjects and root.absolute().name.startswith("sub-") else subjects


def find_scans(subjects: list[Path], wanted: Wanted, tables: Inheritance) -> list[Scan]:
    """A scan for each subject and session; none if no subject has a segmentation."""
    scans, any_found = [], False
    for subject in subjects:
        visits = list(_visits(subject, wanted.pattern))
        any_found = any_found or bool(visits)
        scans += [scan_of(one_set(_preferred(paths, wanted)), tables) for paths in visits]
        if not visits:
            lacking = wanted.pattern or "*_dseg.nii.gz"
            problem = f"{subject}: it has no {lacking}; has its run finished?"
            scans.append(Scan(printable(subject.absolute().name), subject, problem=problem))
    return scans if any_found else []


def _visits(subject: Path, pattern: str | None) -> Iterator[list[Path]]:
    listed = {str(subject): names_in(subject)}
    sessions = [f"{subject}/{name}" for name in listed[str(subject)] if name.startswith("ses-")]
    listed |= {session: names_in(session) for session in sessions}
    for visit, names in listed.items():
        paths = _segmentations(visit, names, pattern)
        if "anat" in names:
            paths = _segmentations(f"{visit}/anat", names_in(f"{visit}/anat"), pattern) + paths
        by_session: dict[str | None, list[Path]] = {}
        for path in paths:
            by_session.setdefault(entities(path).get("ses"), []).append(path)
        yield from by_session.values()


def _segmentations(folder: str, names: list[str], pattern: str | None) -> list[Path]:
    if not pattern:
        return [Path(folder, name) for name in names if is_segmentation(name)]
    paths = [Path(folder, name) for name in names if name.startswith("sub-") and "_" in name]
    return [path for path in paths if path.match(pattern) and path.suffix not in (".json", ".tsv")]


def _preferred(candidates: list[Path], wanted: Wanted) -> list[Path]:
    """The subject's own space before a template's, and then an aseg before tissue classes."""
    if len(candidates) == 1:
        return candidates
    kinds = ["aparcaseg", "aseg"] if wanted.parcels else ["aseg", "aparcaseg"]

    def rank(path: Path) -> tuple[int, ...]:
        own, space = entities(path), space_of(path)
        kind = min((kinds.index(value) for value in own.values() if value in kinds), default=2)
        return (
            unread_format(path.name) is not None,
            not is_native(path),
            0 if wanted.pattern else kind,
            space != OWN_SPACE,
            not own.get("space", "").startswith("crop"),  # HippUnfold's crops are finer.
            not path.name.endswith((".nii", ".nii.gz")),
        )

    ranks = [rank(path) for path in candidates]
    best = min(ranks)
    preferred = [path for path, own in zip(candidates, ranks) if own == best]
    if all(map(is_segmented, preferred)):  # Of several T1s of one visit, all of which passed.
        return [min(preferred, key=lambda path: (len(entities(path)), path.name))]
    return preferred
