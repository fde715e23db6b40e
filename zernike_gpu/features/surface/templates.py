"""Which templates a run measures from: another table's, the ones that were kept, or new ones."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.scan import Scan
from zernike_gpu.core.template import Template
from zernike_gpu.errors import FileError, SettingsError, ShapeError
from zernike_gpu.features.family import SCAN_ERRORS, Survey
from zernike_gpu.features.segmentation import RegionOptions, RegionShape, read_segmentation
from zernike_gpu.features.shape import solids_in
from zernike_gpu.formats.files import check_replaceable
from zernike_gpu.formats.surfaces import (
    TEMPLATES_START,
    StoredTemplate,
    TemplatesFile,
    read_templates,
    templates_of,
    write_templates,
)
from zernike_gpu.surfaces.averaging import MOST_SHAPES, build_template

logger = logging.getLogger("zernike_gpu")


class Templates(NamedTuple):
    by_region: dict[str, Template]
    causes: dict[str, str]  # why some regions have none


class _Example(NamedTuple):
    region: RegionShape
    is_oriented: bool


def templates_for(survey: Survey, other_table: Path | None) -> Templates:
    """They are written beside the table at once, so that an interrupted run keeps them."""
    if survey.output:
        check_replaceable(templates_of(survey.output), "the templates", start=TEMPLATES_START)
    causes: dict[str, str] = {}
    kept = None if other_table else _kept(survey)
    if other_table:
        stored = _borrowed(other_table)
    elif kept and (kept.made_from is None or kept.complete_for == survey.region_options.plain()):
        stored = kept
    else:
        stored = _completed(kept, survey, causes)
    if survey.output and stored.regions and stored != kept:
        write_templates(survey.output, stored)
    return Templates({name: own.template() for name, own in stored.regions.items()}, causes)


def _borrowed(table: Path) -> TemplatesFile:
    if not templates_of(table).exists():
        raise SettingsError(
            f"{table} has no {templates_of(table).name} beside it; --template names a table that "
            "was extracted with surface among its --features"
        )
    return replace(_read(table), made_from=None)


def _read(table: Path) -> TemplatesFile:
    try:
        return read_templates(table)
    except FileError as error:  # Nothing has been done yet, and the call must change.
        raise SettingsError(str(error)) from None


def _kept(survey: Survey) -> TemplatesFile | None:
    """The table's own, unless it is now of wholly other scans."""
    if not (survey.output and templates_of(survey.output).exists()):
        return None
    kept = _read(survey.output)
    if kept.made_from is not None and set(kept.made_from).isdisjoint(map(_lot, survey.scans)):
        return None
    return kept


def _lot(scan: Scan) -> str:
    return blake2b(ascii(scan.key).encode(), digest_size=6).hexdigest()


def _drawn(scans: Sequence[Scan]) -> list[Scan]:
    """One scan of each person, by hashes of their ids: so neither by group nor by their order."""
    by_person: dict[str, Scan] = {}
    for scan in sorted(scans, key=_lot):
        if not scan.problem:
            by_person.setdefault(scan.person, scan)
    return list(by_person.values())[:MOST_SHAPES]


def _completed(kept: TemplatesFile | None, survey: Survey, causes: dict[str, str]) -> TemplatesFile:
    """With a new template for each region that has none, or that is now defined otherwise."""
    options, drawn = survey.region_options, _drawn(survey.scans)
    regions = {
        name: own
        for name, own in (kept.regions if kept else {}).items()
        if own.settings == options.settings_of(name)
    }
    examples: dict[str, list[_Example]] = defaultdict(list)
    for own in survey.map(partial(_examples, options=options), drawn):
        for example in own or ():
            if example.region.name not in regions:
                examples[example.region.name].append(example)
    if examples:
        logger.info("making templates from %d scan%s", len(drawn), "s" if len(drawn) > 1 else "")
    for name, built in zip(examples, survey.map(_built, list(examples.values()))):
        if isinstance(built, Template):
            regions[name] = StoredTemplate.of(built, options.settings_of(name))
        else:
            causes[name] = built or "the process that made it died"
    made_from = {*map(_lot, drawn), *(kept.made_from or () if kept else ())}
    return TemplatesFile(
        made_from=sorted(made_from),
        complete_for=None if causes else options.plain(),
        regions=regions,
    )


def _examples(scan: Scan, options: RegionOptions) -> list[_Example]:
    try:
        segmentation = read_segmentation(scan, options)
    except SCAN_ERRORS:  # It is listed when it is measured.
        return []
    absent = [region for region in segmentation.regions if region.solid is None]
    regions = solids_in(segmentation).regions + absent
    return [_Example(region, segmentation.oriented) for region in regions]


def _built(examples: list[_Example]) -> Template | str:
    """Or why there is none."""
    present = [each for each in examples if each.region.solid is not None]
    if not present:
        return "none of the scans that were drawn for it has that region"
    shapes = [shape for each in present if (shape := each.region.unpack())]
    try:
        return build_template(shapes, [each.is_oriented for each in present])
    except ShapeError as error:
        return str(error)
