"""A table's rows: their ids, and the scans that they came from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from zernike_gpu.core.ids import ID_COLUMNS, SESSION_COLUMNS, VISIT_COLUMNS, visit_key
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import sidecar_of
from zernike_gpu.formats.sidecar import Sidecar
from zernike_gpu.formats.tables import Table
from zernike_gpu.layouts.manifest import cells_of
from zernike_gpu.pipeline.inputs import Cohort, Inputs, find_cohort
from zernike_gpu.pipeline.recipe import Recipe


class Origin(NamedTuple):
    """The extraction that made a table, as its inputs are today."""

    recipe: Recipe
    cohort: Cohort
    places: list[int | None]  # of each row's scan in the cohort; None where it is lost

    def scans(self) -> list[Scan | None]:
        return [None if place is None else self.cohort.scans[place] for place in self.places]


def ids_of(table: Table) -> dict[str, list[str]]:
    """Each row's subject, and its session or visit where the table has or needs one."""
    subjects = table.text(table.require(*ID_COLUMNS))
    if not len(table):
        raise FileError(f"{table.path}: it has a header and no rows; extract some scans first")
    ids = {"subject": subjects}
    if session := table.find(*SESSION_COLUMNS):
        ids["session"] = table.text(session)
    elif len(set(subjects)) < len(subjects) and (visit := table.find(*VISIT_COLUMNS)):
        ids["visit"] = table.text(visit)
    return ids


def find_origin(path: Path, table: Table, sidecar: Sidecar | None) -> Origin:
    """Repeat the search for scans. A ZernikeError says why that cannot be done."""
    if sidecar is None or sidecar.source is None:
        raise FileError(f"{sidecar_of(path)}, which says where the scans are, is missing")
    source = sidecar.source
    recipe = Recipe.from_plain(source.options, sidecar_of(path))
    inputs = Inputs(
        paths=[Path(each) for each in source.inputs],
        segmentation=source.segmentation,
        bids=Path(source.bids) if source.bids else None,
    )
    cohort = find_cohort(inputs, recipe)

    known = {}
    for place, scan in enumerate(cohort.scans):
        subject = scan.subject.strip()
        known[subject, visit_key(scan.visit or "")] = place
        if not scan.session:  # A table of format 1 has no visits.
            known.setdefault((subject, ""), place)
    visits = [""] * len(table)
    for name in VISIT_COLUMNS:
        visits = [visit or cell for visit, cell in zip(visits, cells_of(table, table.find(name)))]
    subjects = table.text(table.require(*ID_COLUMNS))
    places = [known.get((subject, visit_key(visit))) for subject, visit in zip(subjects, visits)]
    return Origin(recipe, cohort, places)


def name_of(row: Mapping[Any, Any]) -> str:
    """Of a row of the ranking, for people to read."""
    return " ".join(row[name] for name in ("subject", "session", "visit") if row.get(name))
