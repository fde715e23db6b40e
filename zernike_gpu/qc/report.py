"""`qc`: a table's subjects, the most unusual first, as a page and as a table."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from zernike_gpu.classify.provenance import sidecar
from zernike_gpu.core.regions import pairs_among
from zernike_gpu.errors import FileError, SettingsError, ZernikeError
from zernike_gpu.formats.export import frame_columns, write_table
from zernike_gpu.formats.files import (
    AnyPath,
    check_outputs,
    printable,
    reading,
    replacing,
    sidecar_of,
)
from zernike_gpu.formats.tables import Table, read_table
from zernike_gpu.kernels.device import HostArray, one_blas_thread
from zernike_gpu.pipeline.extraction import find_again
from zernike_gpu.pipeline.recipe import Recipe, Scan
from zernike_gpu.reports.page import render

from . import ranking as qc_ranking
from . import scans as qc_scans
from .cards import Comparison, Sitter, compare
from .ranking import NOTABLE, UNUSUAL, Check

MOST_SHOWN = 200
_LISTED = 100
_FEW = 20  # Subjects, under which a median and a spread are rough.
_SUBJECT = ("subject", "participant_id", "subject_id")
_ONE_PER_IMAGE = ("_qc_alignment", "_texture_lbp_0")
_HEADER = b"rank,subject,"


class Card(NamedTuple):
    rank: int
    name: str
    score: float
    reason: str
    file: str = ""
    comparisons: Sequence[Comparison] = ()
    absence: str = ""  # why there are no pictures


class _Files(NamedTuple):
    scans: list[Scan | None]  # by row; None where the file is lost
    recipe: Recipe


def quality_report(
    table: AnyPath,
    output: AnyPath | None = None,
    *,
    show: int = 10,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> pd.DataFrame:
    """What `zernike-gpu qc` does, with the same options.

    Args:
        table: One that `extract` wrote.
        output: The page, by default `features.qc.html` for `features.csv`. The ranking goes
            beside it, as `.csv`.
        show: How many subjects get pictures.

    Returns:
        The ranking, the most unusual first. `attrs` holds the paths of the `page` and the
        `ranking`, and the `notes` on what could not be checked or shown.
    """
    source = Path(table)
    if not 0 <= show <= MOST_SHOWN:
        raise SettingsError(f"show is {show}; use 0 to {MOST_SHOWN}")
    try:
        page, listing = _outputs(source, output)
        features = read_table(source, _SUBJECT)
        ids = _ids(features)
        regions = qc_ranking.features_in(features)
        with one_blas_thread():
            checks = list(qc_ranking.table_checks(features, regions))
    except FileError as error:
        raise SettingsError(str(error)) from None

    count = len(features)
    notes = [f"scores are rough with under {_FEW} subjects"] * (count < _FEW)
    if files := _find(source, ids, notes):
        checks += _file_checks(files, len(regions), notes, progress)
    ranking = qc_ranking.rank(checks)
    columns = {"score": ranking.scores, "region": ranking.regions, "reason": ranking.reasons}
    frame = pd.DataFrame({**ids, **columns, **ranking.by_kind})
    frame = frame.sort_values("score", ascending=False, kind="stable")
    frame.insert(0, "rank", np.arange(1, count + 1))

    typical, cards = _cards(frame, files, [*regions], _images_lacking(features), show)
    text = render(
        "qc.html",
        table=printable(source.name),
        listing=printable(listing.name),
        count=count,
        unusual=int((frame.score >= UNUSUAL).sum()),
        threshold=UNUSUAL,
        synthetic=features.find("synthetic") is not None,
        notes=[*map(printable, notes)],
        typical=typical,
        cards=cards,
        rows=[_card(frame, place) for place in range(min(count, max(show, _LISTED)))],
    )
    with replacing(page, listing) as drafts:
        drafts[0].write_text(text, encoding="utf-8", errors="backslashreplace")
        write_table(drafts[1], ".csv", [frame_columns(frame)])
    frame = frame.reset_index(drop=True)
    frame.attrs.update(page=page, ranking=listing, notes=notes)
    return frame


def _outputs(table: Path, output: AnyPath | None) -> tuple[Path, Path]:
    page = table.parent / f"{table.stem}.qc.html" if output is None else Path(output)
    if page.suffix.lower() not in (".html", ".htm"):
        raise SettingsError(f"{page}: the report's name must end in .html")
    listing = page.with_suffix(".csv")
    check_outputs([page, listing], [table])
    if listing.exists():  # The user did not name this file, and it may be a manifest.
        with reading(listing, "an earlier ranking"), listing.open("rb") as file:
            if file.read(len(_HEADER)) != _HEADER:
                raise SettingsError(
                    f"the ranking would replace {listing}, which is another table; choose another "
                    "name with -o"
                )
    return page, listing


def _ids(table: Table) -> dict[str, list[str]]:
    ids = {"subject": table.text(table.require(*_SUBJECT))}
    if not len(table):
        raise FileError(f"{table.path}: it has a header and no rows; extract some scans first")
    if session := table.find("session", "session_id"):
        ids["session"] = table.text(session)
    return ids


def _find(table: Path, ids: dict[str, list[str]], notes: list[str]) -> _Files | None:
    try:
        about = sidecar(table)
        if "source" not in about:
            raise FileError(f"{sidecar_of(table)}, which says where the scans are, is missing")
        with reading(sidecar_of(table), "a table's sidecar"):
            scans, recipe = find_again(about["source"])
    except ZernikeError as error:
        notes.append(
            f"there are no pictures, and slices and cavities were not checked: {error}. Extract "
            "the table again from where the scans are now"
        )
        return None
    if failures := about.get("failures"):
        notes.append(f"scans that failed have no row, and are not ranked ({failures})")
    known = {(scan.subject.strip(), scan.session or ""): scan for scan in scans}
    keys = zip(ids["subject"], ids.get("session", [""] * len(ids["subject"])))
    return _Files([known.get(key) for key in keys], recipe)


def _file_checks(
    files: _Files, regions: int, notes: list[str], progress: Callable[[int, int], None]
) -> Iterator[Check]:
    count = len(files.scans)
    masks = count * regions <= qc_scans.MOST_READ
    found: dict[str, Any] = {}
    lost = 0
    for row, inspections in enumerate(qc_scans.inspect_all(*files, masks, progress)):
        lost += inspections is None
        for region, inspection in (inspections or {}).items():
            if region not in found:
                found[region] = np.full((2, count), np.nan)
            found[region][:, row] = inspection
    if lost:
        notes.append(
            f"{lost:,} of {count:,} scans have moved or cannot be read, so they have no pictures, "
            "and their slices and cavities were not checked"
        )
    if found and not masks:
        notes.append(
            f"with over {qc_scans.MOST_READ:,} regions in all, only the files' headers are read: "
            "cavities and resampled slices count only as far as they change the shape"
        )
    for region, (spacings, cavities) in found.items():
        yield qc_ranking.slices_check(region, spacings)
        if masks:
            yield qc_ranking.cavity_check(region, cavities)


def _card(frame: pd.DataFrame, place: int) -> Card:
    row = frame.iloc[place]
    return Card(place + 1, f"{row.subject} {row.get('session', '')}".strip(), row.score, row.reason)


def _images_lacking(table: Table) -> HostArray:
    """How many of each row's tracers and textures are empty."""
    columns = (name for name in table.columns if name.endswith(_ONE_PER_IMAGE))
    empty = (np.array(table.text(name)) == "" for name in columns)
    return sum(empty, np.zeros(len(table)))


def _cards(
    frame: pd.DataFrame, files: _Files | None, regions: list[str], lacking: HostArray, show: int
) -> tuple[str, list[Card]]:
    """The typical subject's name, and the first subjects' cards."""
    if not files or not show:
        return "", []
    scans = [files.scans[row] for row in frame.index]
    typical = None
    keys = -np.arange(len(scans)), lacking[frame.index], ~(frame.score.to_numpy() < NOTABLE)
    for place in np.lexsort(keys)[:MOST_SHOWN].tolist():
        if isinstance(sitter := _sitter(scans[place], files.recipe), Sitter):
            typical, name = sitter, _card(frame, place).name
            break
    if typical is None:
        return "", []

    pairs, cards = pairs_among(regions), []
    for place, scan in enumerate(scans[:show]):
        card, worst = _card(frame, place), frame.region.iloc[place]
        if isinstance(own := _sitter(scan, files.recipe), str):
            cards.append(card._replace(absence=own))
            continue
        worst = worst if worst in regions or worst in pairs else regions[0]
        sides = (pair for both, pair in pairs.items() if worst in (both, *pair))
        shown = sorted(next(sides, [worst]), key=lambda region: region != worst)
        comparisons = list(compare(own, typical, shown))
        cards.append(card._replace(file=printable(own.scan.path), comparisons=comparisons))
    return name, cards


def _sitter(scan: Scan | None, recipe: Recipe) -> Sitter | str:
    """The subject, or why it has no pictures."""
    try:
        return Sitter.of(scan, recipe) if scan else "its file is no longer among the inputs"
    except FileError as error:
        return str(error)
