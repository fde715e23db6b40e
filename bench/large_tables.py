"""Writing and reading tables of 50,000 rows, `predict` and `change`."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from zernike_gpu.classify import predict, rates_of_change, run_study
from zernike_gpu.formats.export import frame_columns, write_table
from zernike_gpu.formats.tables import read_table

from . import tables
from .change import write_scans
from .inputs import Inputs
from .report import Row
from .studies import Cohorts
from .timing import Job, command, measure


def rows(inputs: Inputs, gpu: bool) -> Iterator[Row]:
    cohort = Cohorts(inputs).multimodal
    out, copy = inputs.scratch / "models", inputs.scratch / "copy.csv"
    run_study(cohort(56), "group", out, contrasts="CTR:AD", paper=False)
    model, paths = (
        out / "models/CTR_vs_AD__shape+volume.json",
        {n: cohort(n)[0] for n in (5000, 50_000)},
    )
    frames = {n: pd.read_csv(path, engine="pyarrow") for n, path in paths.items()}
    names = tables.multimodal_names()

    def read(path: Path) -> np.ndarray:
        table = read_table(path, ["subject"])
        return np.column_stack([table.numbers(name) for name in names])

    def same(n: int) -> Callable:
        return lambda values: np.testing.assert_array_equal(
            read(copy) if values is None else values, frames[n][names]
        )

    def agrees(n: int) -> Callable:
        def check(_) -> None:
            if (pd.read_csv(copy).prediction == frames[n].group)[
                frames[n].group != "MCI"
            ].mean() < 0.55:
                raise RuntimeError("the predictions are no better than chance")

        return check

    for work, run, check in (
        (
            "write a table of {} × 135",
            lambda n: write_table(
                copy,
                ".csv",
                (frame_columns(frames[n][start : start + 2000]) for start in range(0, n + 1, 2000)),
            ),
            same,
        ),
        ("read it", lambda n: read(paths[n]), same),
        ("predict, {} subjects", lambda n: command("predict", model, paths[n], "-o", copy), agrees),
        ("  in Python", lambda n: predict(model, paths[n], copy), agrees),
    ):
        yield measure(
            work, "s", 50_000, lambda n, run=run, check=check: Job(partial(run, n), check(n))
        )
    yield from _change(inputs.scratch)


def _slopes_by_pandas(features: Path, labels: Path) -> pd.DataFrame:
    """A line for each person, as one would write it. The two tables' rows are in one order."""
    scans, visits = (
        pd.read_csv(features, index_col=0),
        pd.read_csv(labels, parse_dates=["EXAMDATE"]),
    )
    years = (visits.EXAMDATE - visits.EXAMDATE.min()).dt.days.to_numpy() / 365.25
    values, people = scans.to_numpy(), visits.groupby("PTID").indices
    slopes = {who: np.polyfit(years[own], values[own], 1)[0] for who, own in people.items()}
    return pd.DataFrame.from_dict(slopes, orient="index", columns=scans.columns)


def _change(scratch: Path) -> Iterator[Row]:
    out, files = scratch / "change.csv", cache(partial(write_scans, scratch, features=250))
    largest, start = files(50_000), perf_counter()
    _slopes_by_pandas(*largest).to_csv(scratch / "theirs.csv")
    seconds = perf_counter() - start

    def job(in_python: bool, scans: int) -> Job:
        features, labels = files(scans)

        def check(_) -> None:
            theirs = _slopes_by_pandas(features, labels)
            ours = pd.read_csv(out, index_col="subject").loc[theirs.index, theirs.columns]
            np.testing.assert_allclose(ours, theirs, atol=1e-9)

        if in_python:
            return Job(partial(rates_of_change, features, out, labels=labels), check)
        return Job(partial(command, "change", features, "--labels", labels, "-o", out), check)

    yield measure("change, {} scans × 250", "s", 50_000, partial(job, False), 10)
    yield measure("  in Python", "s", 50_000, partial(job, True)).against("pandas", seconds, 2)
