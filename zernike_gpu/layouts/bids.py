"""Segmentations in BIDS derivatives."""

import re
from collections.abc import Iterator
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.formats.files import printable

_SEGMENTATION = re.compile(r"sub-[^_]+_(.*_)?dseg\.nii(\.gz)?")
_WITHIN_A_DATA_SET = re.compile(r"anat|pet|(sub|ses)-.+")
OWN_SPACE = "T1w"


def entities(path: Path) -> dict[str, str]:
    """{"sub": "01", "desc": "aseg"} for sub-01_desc-aseg_dseg.nii.gz."""
    return dict(part.split("-", 1) for part in path.name.split("_") if "-" in part)


def space_of(path: Path) -> str:
    """The template whose space an image is in, or OWN_SPACE."""
    named = entities(path).get("space", OWN_SPACE)
    return OWN_SPACE if named in ("orig", "individual", "fsnative") else named


class Inheritance:
    """The metadata files of one kind that apply to an image. Each folder is listed only once."""

    def __init__(self, ending: str) -> None:
        """`ending` is the suffix and extension, such as dseg.tsv."""
        self._ending = ending
        self._listed: dict[Path, list[Path]] = {}

    def of(self, image: Path) -> Iterator[Path]:
        """Those whose entities the image shares: the nearest and most specific first."""
        own = entities(image).items()
        for folder in image.absolute().parents:
            yield from (path for path in self._in(folder) if entities(path).items() <= own)
            if not _WITHIN_A_DATA_SET.fullmatch(folder.name):
                break

    def _in(self, folder: Path) -> list[Path]:
        if folder not in self._listed:
            paths = [*folder.glob(self._ending), *sorted(folder.glob(f"[!.]*_{self._ending}"))]
            self._listed[folder] = sorted(paths, key=lambda path: -len(entities(path)))
        return self._listed[folder]


def scan_of(path: Path, tables: Inheritance) -> Scan | None:
    """The scan in this file, if it is named as a BIDS segmentation."""
    return _scan(path, tables) if _SEGMENTATION.fullmatch(path.name) else None


def _scan(path: Path, tables: Inheritance) -> Scan:
    own = entities(path)
    return Scan(
        subject=printable(f"sub-{own['sub']}"),
        path=path,
        session=printable(f"ses-{own['ses']}") if "ses" in own else None,
        label_table=next(tables.of(path), None),
    )


def find_scans(
    root: Path, folders: list[Path], *, pattern: str | None, parcels: bool, tables: Inheritance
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
            best = candidates if pattern else _preferred(candidates, parcels)
            scans.append(_scan(best[0], tables))
            if len(best) > 1:
                scans[-1].problem = (
                    f"{best[0].parent}: it has several segmentations "
                    f"({', '.join(path.name for path in best)}); choose one with --segmentation"
                )
        if not visits:
            problem = f"{subject}: it has no {pattern or '*_dseg.nii.gz'}; has its run finished?"
            scans.append(Scan(printable(subject.absolute().name), subject, problem=problem))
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


def _preferred(candidates: list[Path], parcels: bool) -> list[Path]:
    """The subject's own space before a template's, and an aseg before tissue classes."""
    kinds = ["aparcaseg", "aseg"] if parcels else ["aseg", "aparcaseg"]

    def rank(path: Path) -> tuple[int, bool]:
        own = entities(path)
        kind = min((kinds.index(value) for value in own.values() if value in kinds), default=2)
        return kind, space_of(path) != OWN_SPACE

    best = min(map(rank, candidates))
    return [path for path in candidates if rank(path) == best]
