"""`qc`: a table's subjects, the most unusual first, as a page and as a table."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from zernike_gpu.core.ids import ID_COLUMNS
from zernike_gpu.core.regions import pairs_among
from zernike_gpu.errors import FileError, SettingsError, ZernikeError
from zernike_gpu.features.family import SCAN_ERRORS
from zernike_gpu.formats.export import frame_columns, write_table
from zernike_gpu.formats.feature_table import FeatureTable, open_features, open_table
from zernike_gpu.formats.files import (
    AnyPath,
    check_outputs,
    check_replaceable,
    printable,
    replacing,
)
from zernike_gpu.formats.sidecar import meanings
from zernike_gpu.kernels.device import HostArray, one_blas_thread
from zernike_gpu.pipeline.outputs import make_writable_folder
from zernike_gpu.reports.page import render

from . import ranking as qc_ranking
from . import scans as qc_scans
from .cards import Comparison, ScanPictures, compare
from .ranking import NOTABLE, UNUSUAL, Check
from .rows import Origin, find_origin, ids_of, name_of

MOST_SHOWN = 200
_LISTED = 100
_FEW = 20  # Subjects, under which a median and a spread are rough.
_ONE_PER_IMAGE = ("qc_alignment", "texture_lbp_0")
_RANKING_START = rb"rank,subject,(session,|visit,)?score,region,reason"


class Card(NamedTuple):
    rank: int
    name: str
    score: float
    reason: str
    file: str = ""
    comparisons: Sequence[Comparison] = ()
    absence: str = ""  # why there are no pictures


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
        progress: Called with the number of scans that have been read, and their total.

    Returns:
        The ranking, the most unusual first. `attrs` holds the paths of the `page` and the
        `ranking`, and the `notes` on what could not be checked or shown.

    Raises:
        SettingsError: The call is wrong, or the table has no shape or volume.

    >>> import tempfile
    >>> volumes = {"subject": list("abcde"), "roi_volume_mm3": [3000, 3100, 900, 2950, 3200]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pd.DataFrame(volumes).to_csv(f"{folder}/features.csv", index=False)
    ...     ranking = quality_report(f"{folder}/features.csv")
    >>> ranking.subject[0], ranking.reason[0]
    ('c', 'roi has 30% of the median volume (24.8)')
    """
    source = Path(table)
    if not 0 <= show <= MOST_SHOWN:
        raise SettingsError(f"show is {show}; use 0 to {MOST_SHOWN}")
    try:
        page, listing = _outputs(source, output)
        features, sidecar_fault = _open(source)
        ids = ids_of(features.cells)
        regions = qc_ranking.regions_in(features)
        with one_blas_thread():
            checks = list(qc_ranking.table_checks(features.cells, regions))
    except FileError as error:
        raise SettingsError(str(error)) from None
    make_writable_folder(page.parent)

    count = len(features.cells)
    notes = [f"scores are rough with under {_FEW} subjects"] if count < _FEW else []
    if origin := _origin(source, features, sidecar_fault, notes):
        checks += _file_checks(origin, len(regions), notes, progress)
    ranking = qc_ranking.rank(checks)
    columns = {"score": ranking.scores, "region": ranking.regions, "reason": ranking.reasons}
    frame = pd.DataFrame({**ids, **columns, **ranking.by_kind})
    frame = frame.sort_values("score", ascending=False, kind="stable")
    frame.insert(0, "rank", np.arange(1, count + 1))

    typical, cards = _cards(
        frame, origin, regions=list(regions), lacking=_images_lacking(features), show=show
    )
    text = render(
        "qc.html",
        table=printable(source.name),
        listing=printable(listing.name),
        count=count,
        unusual=int((frame.score >= UNUSUAL).sum()),
        threshold=UNUSUAL,
        synthetic=features.cells.find("synthetic") is not None,
        notes=[printable(note) for note in notes],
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
    check_replaceable(listing, "the ranking", start=_RANKING_START)
    return page, listing


def _open(path: Path) -> tuple[FeatureTable, FileError | None]:
    """The table, and what is wrong with its sidecar. Ranking can do without one."""
    try:
        return open_features(path, ID_COLUMNS), None
    except FileError as error:
        cells = open_table(path, ID_COLUMNS, name=path.name)  # This raises if the fault is here.
        return FeatureTable(cells, None, meanings(cells.columns, None), path), error


def _origin(
    path: Path, features: FeatureTable, sidecar_fault: FileError | None, notes: list[str]
) -> Origin | None:
    try:
        if sidecar_fault:
            raise sidecar_fault
        origin = find_origin(path, features.cells, features.sidecar)
    except ZernikeError as error:
        notes.append(
            f"there are no pictures, and slices and cavities were not checked: {error}. Extract "
            "the table again from where the scans are now"
        )
        return None
    if features.sidecar and features.sidecar.failures:
        notes.append(
            f"the extraction listed failures ({features.sidecar.failures:,}), and a scan without "
            "a row is not ranked"
        )
    return origin


def _file_checks(
    origin: Origin, regions: int, notes: list[str], progress: Callable[[int, int], None]
) -> Iterator[Check]:
    count = len(origin.places)
    masks = count * regions <= qc_scans.MOST_READ
    found: dict[str, Any] = {}
    lost = 0
    inspected = qc_scans.inspect_all(
        origin.scans(), origin.recipe.region_options, masks=masks, progress=progress
    )
    for row, inspections in enumerate(inspected):
        if inspections is None:
            lost += 1
            continue
        for region, inspection in inspections.items():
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
    row: dict[Any, Any] = frame.iloc[place].to_dict()
    return Card(rank=place + 1, name=name_of(row), score=row["score"], reason=row["reason"])


def _images_lacking(features: FeatureTable) -> HostArray:
    """How many of each row's tracers and textures are empty."""
    lacking = np.zeros(len(features.cells))
    for name, column in features.columns.items():
        if column.quantity in _ONE_PER_IMAGE:
            lacking += [not cell for cell in features.cells.text(name)]
    return lacking


def _cards(
    frame: pd.DataFrame, origin: Origin | None, *, regions: list[str], lacking: HostArray, show: int
) -> tuple[str, list[Card]]:
    """The typical subject's name, and the first subjects' cards."""
    if not origin or not show:
        return "", []
    rows = frame.index.tolist()
    typical = None
    is_ordinary = frame.score.to_numpy() < NOTABLE
    # The ordinary first; among them, those with the most images; and then from the last rank up.
    candidates = np.lexsort((-np.arange(len(rows)), lacking[rows], ~is_ordinary))
    for place in candidates[:MOST_SHOWN].tolist():
        if isinstance(pictures := _pictures(origin, rows[place]), ScanPictures):
            typical, name = pictures, _card(frame, place).name
            break
    if typical is None:
        return "", []

    cards = []
    for place, row in enumerate(rows[:show]):
        card, worst = _card(frame, place), frame.region.iloc[place]
        if isinstance(own := _pictures(origin, row), str):
            cards.append(card._replace(absence=own))
            continue
        comparisons = list(compare(own, typical, _regions_shown(worst, regions)))
        cards.append(card._replace(file=printable(own.scan.path), comparisons=comparisons))
    return name, cards


def _regions_shown(worst: str, regions: list[str]) -> list[str]:
    """The worst region, and then its other side. `worst` may also be a pair, or no region."""
    pairs = pairs_among(regions)
    if worst not in regions and worst not in pairs:
        worst = regions[0]
    for pair, (left, right) in pairs.items():
        if worst == right:
            return [right, left]
        if worst in (pair, left):
            return [left, right]
    return [worst]


def _pictures(origin: Origin, row: int) -> ScanPictures | str:
    """A row's pictures, or why it has none."""
    place = origin.places[row]
    if place is None:
        return "its file is no longer among the inputs"
    try:
        return ScanPictures(
            origin.cohort.scans[place], origin.cohort.files_of(place), origin.recipe
        )
    except SCAN_ERRORS as error:
        return str(error)
