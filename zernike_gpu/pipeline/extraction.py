"""One extraction, from a study's files to its table."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zernike_gpu import __version__
from zernike_gpu.core.regions import ALL, RegionError, resolve, unknown_region
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.files import VOLUME_SUFFIXES, printable, suffix_of
from zernike_gpu.kernels.selection import check_request
from zernike_gpu.layouts.folders import Choice, find_scans
from zernike_gpu.moments.settings import Settings
from zernike_gpu.pipeline.workers import Workers

from .cache import Cache, open_cache
from .columns import Layout
from .outputs import TABLE_FORMAT, Outputs
from .reading import Failure, atlas_in, atlas_of, freesurfer_atlas, some_labels
from .recipe import Recipe, Scan
from .running import Finished, run_here, workers_needed

_PATIENCE = 50  # So many scans that the options do not suit, before any that they do, end a run.
_FIRST_PARCEL = 1000


@dataclass(frozen=True)
class Resources:
    """Where the work is done."""

    device: str = "auto"
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        check_request(self.device)
        if self.jobs is not None and self.jobs < 1:
            raise SettingsError(f"jobs is {self.jobs}; use 1 or more")


@dataclass(frozen=True)
class Extraction:
    """A finished run. Its rows can be read until the run is closed."""

    layout: Layout
    about: dict[str, Any]  # the sidecar
    failures: list[dict[str, str | None]]
    reused: int
    notes: list[str]


@contextmanager
def run_extraction(
    inputs: Sequence[Path],
    table: Path | None,
    recipe: Recipe,
    resources: Resources,
    segmentation: str | None = None,
    bids: Path | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Iterator[Extraction]:
    """Measure what is not in the cache, and write the table and its companions if one is named."""
    scans, tables = find_inputs(inputs, recipe, segmentation, bids)
    outputs = Outputs(table) if table else None
    if outputs:
        outputs.prepare(tables)
    with open_cache(outputs.cache if outputs else None, recipe, resources.device) as cache:
        todo = [scan for scan in scans if not cache.has(scan)]
        reused = len(scans) - len(todo)
        failed = _measure(todo, reused, recipe, resources, cache, progress)
        failures = [(scan, failed[id(scan)]) for scan in todo if id(scan) in failed]
        done = [scan for scan in scans if id(scan) not in failed]
        if not done and all(failure.wrong_call for _, failure in failures):
            raise RegionError(failures[0][1].cause)
        listed = [_listed(scan, failure) for scan, failure in failures]
        if outputs:
            outputs.write_failures(listed)
        if not done:
            others = f" No scan of the {len(scans):,} could be measured." * (len(scans) > 1)
            raise FileError(f"{failures[0][1].cause}.{others}")

        layout = Layout(done, cache, recipe)
        notes = _check_regions(layout, done[0], recipe)
        notes += [
            f"{note} ({count:,} of {len(done):,} scans)" for note, count in layout.notes.items()
        ]
        about = {
            "format_version": TABLE_FORMAT,
            "program": "zernike-gpu",
            "program_version": __version__,
            "device": "; ".join(layout.devices),
            "settings": recipe.described() | {"segmentation": segmentation},
            "source": {
                "inputs": [str(path.absolute()) for path in inputs],
                "bids": bids and str(bids.absolute()),
                "segmentation": segmentation,
                "options": recipe.options,
            },
            "rows": len(done),
            "failures": len(failures),
            "notes": notes,
            "regions": layout.regions,
            "pairs": {name: list(sides) for name, sides in layout.pairs.items()},
        }
        if outputs:
            outputs.write_table(layout.parts(), about)
        yield Extraction(layout, about, listed, reused, notes)


def find_again(source: dict[str, Any]) -> tuple[list[Scan], Recipe]:
    """The scans that a sidecar's `source` leads to today, and a recipe that reads them alike."""
    recipe = Recipe.of(Settings(), **source["options"])
    inputs, bids = [*map(Path, source["inputs"])], source["bids"] and Path(source["bids"])
    return find_inputs(inputs, recipe, source["segmentation"], bids)[0], recipe


def find_inputs(
    inputs: Sequence[Path], recipe: Recipe, segmentation: str | None, bids: Path | None
) -> tuple[list[Scan], set[Path]]:
    """The scans, and the tables that are read for them."""
    if segmentation is not None and (not segmentation or Path(segmentation).is_absolute()):
        raise SettingsError("segmentation must be a file's name within each subject's folder")
    if bids and not bids.is_dir():
        raise SettingsError(f"{bids} is not a folder; --bids names the raw BIDS data set")
    tables = {path for path in inputs if not suffix_of(path.name)}
    try:
        if recipe.atlas_file:
            tables.add(recipe.atlas_file)
            atlas_in(recipe.atlas_file)
        scans = find_scans(inputs, Choice(segmentation, _needs_parcels(recipe)))
        for feature in recipe.imaging:
            feature.locate(scans, bids)
    except FileError as error:  # Nothing has been done yet, and the call must change.
        raise SettingsError(str(error)) from None
    others = {
        path for scan in scans for path in (scan.names, *(scan.images or {}).values()) if path
    }
    return scans, tables | {path for path in others if not suffix_of(path.name)}


def _needs_parcels(recipe: Recipe) -> bool:
    """Whether the regions call for an aparc+aseg, where there is a choice."""
    for request in recipe.regions:
        with suppress(RegionError):
            regions = resolve(
                [request], freesurfer_atlas(), [_FIRST_PARCEL] * (str(request) == ALL)
            )
            if any(label >= _FIRST_PARCEL for region in regions for label in region.labels):
                return True
    return any(feature.needs_parcels for feature in recipe.imaging)


def _measure(
    scans: list[Scan],
    reused: int,
    recipe: Recipe,
    resources: Resources,
    cache: Cache,
    progress: Callable[[int, int], None],
) -> dict[int, Failure]:
    """Put each scan's record into the cache. Returns the failures, by the scan's identity."""
    failed: dict[int, Failure] = {}
    count, total = reused, reused + len(scans)
    with closing(_outcomes(scans, recipe, resources)) as stream:
        for finished in stream:
            for scan, outcome in zip(*finished):
                if isinstance(outcome, Failure):
                    failed[id(scan)] = outcome
                else:
                    cache.add(scan, outcome)
            count += len(finished[0])
            progress(count, total)
            if count == len(failed) >= _PATIENCE and all(f.wrong_call for f in failed.values()):
                raise RegionError(next(failed[id(s)].cause for s in scans if id(s) in failed))
    cache.commit()
    return failed


def _outcomes(
    scans: list[Scan], recipe: Recipe, resources: Resources
) -> Generator[Finished, None, None]:
    """Closing this ends its processes."""
    if resources.scheduler and scans:
        from .cluster import run_on_cluster

        yield from run_on_cluster(
            scans, recipe, resources.device, resources.jobs, resources.scheduler
        )
    elif scans:
        with ExitStack() as stack:
            count = workers_needed(scans, resources.jobs)
            workers = stack.enter_context(Workers(count)) if count else None
            yield from run_here(scans, recipe, resources.device, workers)


def _listed(scan: Scan, failure: Failure) -> dict[str, str | None]:
    file = printable(scan.path)
    cause = printable(failure.cause).removeprefix(f"{file}: ")
    return {"subject": scan.subject, "session": scan.session, "file": file, "cause": cause}


def _check_regions(layout: Layout, sample: Scan, recipe: Recipe) -> list[str]:
    """A region that no scan has is worth a note. If that is all of them, the call is wrong."""
    unknown = [
        request.name
        for index, request in enumerate(recipe.regions)
        if index not in layout.requests_met and request.name != ALL
    ]
    if layout.found and not unknown:
        return [f"no scan has region {name}" for name in layout.regions if name not in layout.found]
    if not suffix_of(sample.path.name, VOLUME_SUFFIXES):
        return []
    labels, atlas = some_labels(sample, recipe, None), atlas_of(sample, recipe)
    if unknown:
        raise RegionError(f"{sample.path}: {unknown_region(unknown[0], atlas)}")
    raise RegionError(
        f"every mask is empty: no scan has {' or '.join(layout.regions) or 'any label'}. "
        f"The labels in {sample.path} are: {atlas.describe(labels.seen)}. "
        "Check --region and --threshold"
    )
