"""One extraction, from a study's files to its table."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from zernike_gpu import __version__
from zernike_gpu.core.cores import cores_for
from zernike_gpu.core.regions import ALL, RegionError
from zernike_gpu.errors import FileError
from zernike_gpu.features.family import Survey
from zernike_gpu.features.segmentation import read_segmentation
from zernike_gpu.formats.sidecar import TABLE_FORMAT, Sidecar, Source, grouped
from zernike_gpu.kernels.selection import check_request

from .cache import Cache, CacheDamagedError
from .cluster import run_on_cluster
from .inputs import Cohort, Inputs, find_cohort
from .journal import open_journal
from .loading import absent_regions
from .outputs import Outputs, listed_failure, write_failures
from .recipe import Recipe
from .records import Failure, Task
from .running import Finished, run_here, workers_needed
from .table import Fault, Table
from .workers import Workers, WorkersOnDemand

WHOLE_SCAN = "all"
"""Stands for the family, in the failure of a scan that has no row."""
_PATIENCE = 50  # So many scans that the options do not suit, before any that they do, end a run.
_ATTEMPTS = 3  # If the cache is damaged during a run.

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Resources:
    """Where the work is done."""

    device: str = "auto"
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        check_request(self.device)
        if self.jobs is not None:
            cores_for(self.jobs)


@dataclass(frozen=True)
class Extraction:
    """A finished run."""

    sidecar: Sidecar
    failures: list[dict[str, str | None]]
    reused: int  # scans of which nothing had to be measured


def run_extraction(
    inputs: Inputs,
    recipe: Recipe,
    resources: Resources,
    *,
    output: Path | None,
    progress: Progress = lambda done, total: None,
    use_table: Callable[[Table], None] = lambda table: None,
) -> Extraction:
    """Measure what is not in the cache, and write the table and its other files if one is named.

    `use_table` is called while the table's rows can be read.
    """
    if resources.scheduler:  # Dask's workers have their own working folders.
        inputs = inputs.absolute()
    cohort = find_cohort(inputs, recipe)
    outputs = Outputs(output, recipe.with_arrays) if output else None
    if outputs:
        outputs.prepare(cohort.tables)

    def attempt(cache: Cache) -> Extraction:
        unread, reused = _measure(cohort, cache, recipe, resources, progress)
        scans = [scan for row, scan in enumerate(cohort.scans) if row not in unread]
        table = Table(scans, cache, recipe)
        faults = _all_faults(cohort, unread, table)
        failures = [_listed(fault) for fault in faults]
        if outputs:
            write_failures(outputs.failures, failures)
        if not table.has_values:
            count = len(cohort.scans)
            others = f" No scan of the {count:,} could be measured." if count > 1 else ""
            raise FileError(f"{_told(faults[0])}.{others}")
        sidecar = _sidecar(table, inputs.absolute(), recipe, failures=len(failures))
        use_table(table)
        if outputs:
            outputs.write_table(table, sidecar)
        return Extraction(sidecar, failures, reused)

    with open_journal(outputs.cache if outputs else None) as journal:
        with WorkersOnDemand(cores_for(resources.jobs)) as workers:
            survey = Survey(cohort.scans, recipe.region_options, output, workers.map)
            for family in recipe.families.values():
                family.prepare(survey)
        for _ in range(_ATTEMPTS - 1):
            try:
                return attempt(Cache(journal, recipe, resources.device))
            except CacheDamagedError:
                journal.reload()
        return attempt(Cache(journal, recipe, resources.device))


def _measure(
    cohort: Cohort, cache: Cache, recipe: Recipe, resources: Resources, progress: Progress
) -> tuple[dict[int, Failure], int]:
    """Fill the cache. Returns the failures of whole scans, by row, and how many were reused."""
    total = len(cohort.scans)
    tasks = [
        task
        for row, scan in enumerate(cohort.scans)
        if (task := cache.task_for(row, scan, cohort.files_of(row)))
    ]
    done = reused = total - len(tasks)
    misfits = _Misfits(tasks, total)
    unread: dict[int, Failure] = {}
    fatal: list[Task] = []  # with several families, of which some may be sound
    count = workers_needed(tasks, resources.jobs)
    with closing(_outcomes(tasks, recipe, resources, processes=count)) as stream:
        for finished in stream:
            unread |= cache.add(finished)
            fatal += [
                task
                for task, outcome in finished
                if isinstance(outcome, Failure) and outcome.killed_process and len(task.files) > 1
            ]
            done += len(finished)
            progress(done, total)
            misfits.check(finished)
    for row in _measure_apart(fatal, cache, recipe, resources):
        unread.pop(row, None)
    return unread, reused


def _measure_apart(
    fatal: list[Task], cache: Cache, recipe: Recipe, resources: Resources
) -> set[int]:
    """Try scans that killed their process a family at a time. Returns the rows that have entries.

    Shape goes first. It reads only the segmentation, so a scan that fails there has no row.
    """
    for name in recipe.families:
        tasks = [
            task
            for whole in fatal
            if name in whole.files
            and (task := cache.task_for(whole.row, whole.scan, {name: whole.files[name]}))
        ]
        with closing(_outcomes(tasks, recipe, resources, processes=1)) as stream:
            unread = {row for finished in stream for row in cache.add(finished)}
        fatal = [task for task in fatal if task.row not in unread]
    return {task.row for task in fatal}


class _Misfits:
    """It ends a run early if the regions, or a family's options, suit none of the first scans."""

    def __init__(self, tasks: list[Task], total: int) -> None:
        remaining = Counter(name for task in tasks for name in task.files)
        # A family that has anything in the cache has suited a scan already.
        self._seen: dict[str, dict[int, Fault]] = {
            name: {} for name, count in remaining.items() if count == total
        }
        if len(tasks) == total:
            self._seen[WHOLE_SCAN] = {}

    def check(self, finished: Finished) -> None:
        for name, faults in list(self._seen.items()):
            for task, outcome in finished:
                if isinstance(outcome, Failure):
                    if name != WHOLE_SCAN:
                        continue
                    cause = outcome.cause if outcome.wrong_call else None
                else:
                    record = outcome.records.get(name)
                    cause = record.faults[0] if record and record.wrong_call else None
                if cause is None:
                    del self._seen[name]
                    break
                faults[task.row] = Fault(task.scan, name, cause)
        for faults in self._seen.values():
            if len(faults) >= _PATIENCE:
                raise RegionError(_told(faults[min(faults)]))


def _outcomes(
    tasks: list[Task], recipe: Recipe, resources: Resources, *, processes: int
) -> Generator[Finished, None, None]:
    """With no `processes` and no cluster, this one does the work. Closing it ends the others."""
    if not tasks:
        return
    families = {name for task in tasks for name in task.files}
    needs_device = any(recipe.families[name].uses_device for name in families)
    device = resources.device if needs_device else "cpu"
    if resources.scheduler:
        yield from run_on_cluster(tasks, recipe, device, resources.jobs, resources.scheduler)
        return
    with ExitStack() as stack:
        workers = stack.enter_context(Workers(processes)) if processes else None
        yield from run_here(tasks, recipe, device, workers)


def _all_faults(cohort: Cohort, unread: dict[int, Failure], table: Table) -> list[Fault]:
    """In the order of their scans. Options that suit no scan at all are a wrong call."""
    faults = [Fault(cohort.scans[row], WHOLE_SCAN, unread[row].cause) for row in sorted(unread)]
    if not table.scans and all(failure.wrong_call for failure in unread.values()):
        raise RegionError(_told(faults[0]))
    for fault in table.faults:
        if table.misfits[fault.family] == len(table.scans):
            raise RegionError(_told(fault))
    if not table.faults:
        return faults
    rows = {scan.key: row for row, scan in enumerate(cohort.scans)}
    return sorted(faults + table.faults, key=lambda fault: rows[fault.scan.key])


def _listed(fault: Fault) -> dict[str, str | None]:
    return listed_failure(fault.scan, fault.cause) | {"family": fault.family}


def _told(fault: Fault) -> str:
    listed = _listed(fault)
    return f"{listed['file']}: {listed['cause']}"


def _sidecar(table: Table, inputs: Inputs, recipe: Recipe, failures: int) -> Sidecar:
    count = len(table.scans)
    notes = _check_regions(table, recipe)
    notes += [f"{note} ({times:,} of {count:,} scans)" for note, times in table.notes.items()]
    return Sidecar(
        format_version=TABLE_FORMAT,
        program_version=__version__,
        device="; ".join(table.devices),
        settings=recipe.settings() | {"segmentation": inputs.segmentation},
        source=Source(
            inputs=[str(path) for path in inputs.paths],
            bids=str(inputs.bids) if inputs.bids else None,
            segmentation=inputs.segmentation,
            options=recipe.plain(),
        ),
        rows=count,
        failures=failures,
        notes=notes,
        regions=table.regions,
        pairs={name: list(sides) for name, sides in table.pairs.items()},
        columns=grouped(table.columns()),
    )


def _check_regions(table: Table, recipe: Recipe) -> list[str]:
    """A region that no scan has is worth a note. If that is all of them, the call is wrong."""
    unknown = [
        request.name
        for index, request in enumerate(recipe.region_options.regions)
        if index not in table.requests_met and request.name != ALL
    ]
    if table.found and not unknown:
        return [f"no scan has region {name}" for name in table.regions if name not in table.found]
    sample = read_segmentation(table.scans[0], recipe.region_options)
    if sample.is_mesh:
        return []
    lacking = f"every mask is empty: no scan has {' or '.join(table.regions) or 'any label'}"
    raise absent_regions(sample, unknown, lacking)
