"""The command that turns repeated scans into rates of change."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .classify import Id, Person, Time, TimeUnit, Within, say_notes
from .terminal import say


def change(
    features: Annotated[
        list[Path], Argument(metavar="TABLE...", help="Tables with a row for each scan.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="TABLE", help="For the rates.")],
    labels: Annotated[
        Path | None, Option(metavar="TABLE", help="Times and groups, if not with the features.")
    ] = None,
    id_column: Id = None,
    person: Person = None,
    time: Time = None,
    time_unit: TimeUnit = None,
    within: Within = 365,
    feature_sets: Annotated[
        list[str] | None,
        Option(
            "--feature-set",
            metavar="NAME=GLOB,GLOB",
            help="Further columns to take the rates of. Repeat for more.",
        ),
    ] = None,
) -> None:
    """Write each person's change per year in every feature, for classify and stats.

    \b
    Example:
      zernike-gpu change features.csv --labels visits.csv -o change.csv
    """
    from zernike_gpu.classify import rates_of_change

    frame = rates_of_change(
        features,
        output,
        labels=labels,
        id_column=id_column,
        person=person,
        time=time,
        time_unit=time_unit,
        within=within,
        feature_sets=feature_sets,
    )
    say_notes(frame.attrs["notes"], frame.attrs["left_out"])
    say(
        f"wrote the rates of {len(frame):,} people to {output}, from {frame.scans.sum():,} scans "
        f"over a median of {frame.span_years.median():.1f} years"
    )
