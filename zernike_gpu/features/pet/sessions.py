"""Which BIDS sessions' PET images each segmentation serves.

One without a session serves all its subject's. One with a session serves that, and if it is the
subject's only one, also the sessions that have a `pet/` and no `anat/`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.layouts.images import bids_folders

from .finding import Finder, Found


@dataclass
class Sessions:
    """One scan's. Each has its `pet/` folders, with a derivative's before the raw data set's."""

    folders: dict[str | None, list[Path]] = field(default_factory=dict)
    own: str | None = None  # the segmentation's session
    unclaimed: list[Path] = field(default_factory=list)  # folders that several could serve
    unsegmented: list[str] = field(default_factory=list)  # with an anat/ that is not an input


def sessions_of(scans: Sequence[Scan], raw: Path | None) -> list[Sessions]:
    """For each of the `scans`. `raw` is the raw data set, if the user named one."""
    visits = [list(bids_folders(scan, raw)) for scan in scans]
    subjects = [_subject_folder(own[0]).name if own else None for own in visits]
    counts = Counter(subjects)
    taken = {(subject, own[0].name) for subject, own in zip(subjects, visits) if own}
    told: set[str | None] = set()
    found = []
    for scan, subject, own_visits in zip(scans, subjects, visits):
        sessions = Sessions()
        found.append(sessions)
        if not own_visits:
            continue
        if own_visits[0].name.startswith("ses-"):
            sessions.own = own_visits[0].name
        roots = [_subject_folder(folder) for folder in own_visits]
        for session, folders in _pet_folders(roots).items():
            if session == sessions.own:
                sessions.folders[session] = folders
            elif scan.manifest and sessions.own:
                continue  # A manifest lists the sessions that are wanted.
            elif session and (subject, session) in taken:
                continue  # It has a segmentation of its own.
            elif not sessions.own:
                sessions.folders[session] = folders
            elif session and any((root / session / "anat").is_dir() for root in roots):
                if subject not in told:
                    sessions.unsegmented.append(session)
            elif session and counts[subject] == 1:
                sessions.folders[session] = folders
            elif subject not in told:
                sessions.unclaimed.append(folders[0])
        told.add(subject)
    return found


def rows_of(scans: Sequence[Scan], sessions: Sequence[Sessions]) -> list[dict[str | None, Found]]:
    """The rows of each of the `scans`, from its `sessions`. None is the row that it has anyway."""
    finder = Finder(scans)
    together = [
        finder.files_of(scan, [*own.folders.values()]) for scan, own in zip(scans, sessions)
    ]
    apart = [
        {name: finder.files_of(scan, [folders]) for name, folders in own.folders.items()}
        if not scan.manifest and own.folders.keys() - {own.own}
        else {}
        for scan, own in zip(scans, sessions)
    ]
    # Tracers that were scanned on different days share a row, unless anyone had one twice.
    repeated = any(
        sum(len(found.tracers) for found in own.values()) > len(whole.tracers)
        for own, whole in zip(apart, together)
    )
    rows: list[dict[str | None, Found]] = []
    for own, whole, by_session in zip(sessions, together, apart):
        by_session = {
            name: each for name, each in by_session.items() if each.tracers or each.faults
        }
        if own.own and by_session:
            first = by_session.pop(own.own, Found())
            rows.append({None: first, **by_session})
        else:
            rows.append(by_session if repeated and by_session else {None: whole})
        next(iter(rows[-1].values())).faults += map(_unclaimed, own.unclaimed)
    return rows


def _unclaimed(folder: Path) -> str:
    return (
        f"{folder}: it is not known which session's segmentation serves these images; give them a "
        "row of a manifest"
    )


def _subject_folder(visit: Path) -> Path:
    return visit.parent if visit.name.startswith("ses-") else visit


def _pet_folders(roots: list[Path]) -> dict[str | None, list[Path]]:
    """By session, in the order of their names."""
    folders: dict[str | None, list[Path]] = {}
    for root in roots:
        for folder in [*root.glob("pet"), *root.glob("ses-*/pet")]:
            session = None if folder.parent == root else folder.parent.name
            folders.setdefault(session, []).append(folder)
    return dict(sorted(folders.items(), key=lambda item: item[0] or ""))
