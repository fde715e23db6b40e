"""Segmentations in BIDS derivatives."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from zernike_gpu.pipeline.recipe import Scan

_SEGMENTATION = re.compile(r"sub-[^_]+_(.*_)?dseg\.nii(\.gz)?")
OWN_SPACE = "T1w"
Listing = Callable[[Path], list[Path]]


def entities(path: Path) -> dict[str, str]:
    """{"sub": "01", "desc": "aseg"} for sub-01_desc-aseg_dseg.nii.gz."""
    return dict(part.split("-", 1) for part in path.name.split("_") if "-" in part)


def space_of(path: Path) -> str:
    """The template whose space an image is in, or OWN_SPACE."""
    named = entities(path).get("space", OWN_SPACE)
    return OWN_SPACE if named in ("orig", "individual", "fsnative") else named


def table_listing() -> Listing:
    """The dseg.tsv files in a folder. Each folder is listed once, however many scans it holds."""
    return cache(lambda folder: sorted(folder.glob("*dseg.tsv")))


def scan_of(path: Path, tables_in: Listing) -> Scan | None:
    """The scan in this file, if it is named as a BIDS segmentation."""
    return _scan(path, tables_in) if _SEGMENTATION.fullmatch(path.name) else None


def _scan(path: Path, tables_in: Listing) -> Scan:
    own = entities(path)
    session = f"ses-{own['ses']}" if "ses" in own else None
    return Scan(f"sub-{own['sub']}", path, session, _inherited_table(path, tables_in))


def _inherited_table(path: Path, tables_in: Listing) -> Path | None:
    """The nearest dseg.tsv whose entities the image shares, and of those the most specific."""
    own = entities(path).items()
    for folder in path.absolute().parents:
        if fitting := [table for table in tables_in(folder) if entities(table).items() <= own]:
            return max(fitting, key=lambda table: len(entities(table)))
        if not re.fullmatch(r"anat|(sub|ses)-.+", folder.name):
            break
    return None


def find_scans(
    root: Path, folders: list[Path], pattern: str | None, cortex: bool, tables_in: Listing
) -> list[Scan]:
    """A scan for each subject and session under `root`; none if it holds no segmentation."""
    subjects = [folder for folder in folders if folder.name.startswith("sub-")]
    if not subjects and root.absolute().name.startswith("sub-"):
        subjects = [root]
    scans, any_found = [], False
    for subject in subjects:
        visits = list(_visits(subject, pattern))
        any_found = any_found or bool(visits)
        for candidates in visits:
            best = candidates if pattern else _preferred(candidates, cortex)
            scans.append(_scan(best[0], tables_in))
            if len(best) > 1:
                scans[-1].problem = (
                    f"{best[0].parent}: it has several segmentations "
                    f"({', '.join(path.name for path in best)}); choose one with --segmentation"
                )
        if not visits:
            problem = f"{subject}: it has no {pattern or '*_dseg.nii.gz'}; has its run finished?"
            scans.append(Scan(subject.absolute().name, subject, problem=problem))
    return scans if any_found else []


def _visits(subject: Path, pattern: str | None) -> Iterator[list[Path]]:
    for visit in (subject, *sorted(subject.glob("ses-*"))):
        paths = sorted([*visit.glob("anat/sub-*"), *visit.glob("sub-*")])
        if pattern:
            paths = [path for path in paths if path.match(pattern) and not _is_sidecar(path)]
        else:
            paths = [path for path in paths if _SEGMENTATION.fullmatch(path.name)]
        by_session: dict[str | None, list[Path]] = {}
        for path in paths:
            if "sub" in entities(path) and "_" in path.name:
                by_session.setdefault(entities(path).get("ses"), []).append(path)
        yield from by_session.values()


def _is_sidecar(path: Path) -> bool:
    return path.suffix in (".json", ".tsv")


def _preferred(candidates: list[Path], cortex: bool) -> list[Path]:
    """The subject's own space before a template's, and an aseg before tissue classes."""
    kinds = ["aparcaseg", "aseg"] if cortex else ["aseg", "aparcaseg"]

    def rank(path: Path) -> tuple[int, bool]:
        own = entities(path)
        kind = min((kinds.index(value) for value in own.values() if value in kinds), default=2)
        return kind, space_of(path) != OWN_SPACE

    best = min(map(rank, candidates))
    return [path for path in candidates if rank(path) == best]
