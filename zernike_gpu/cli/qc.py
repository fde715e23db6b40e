"""The command that checks a table of features."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import terminal

_PRINTED = 5


def qc(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table that extract wrote.")],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="PAGE",
            help="An .html file. The ranking goes beside it, as .csv. [default: NAME.qc.html]",
        ),
    ] = None,
    show: Annotated[int, Option(metavar="N", help="How many subjects get pictures.")] = 10,
) -> None:
    """Rank subjects by how unusual their regions are, and show the worst beside a typical one.

    \b
    Example:
      zernike-gpu qc features.csv
    """
    from zernike_gpu.qc.report import quality_report
    from zernike_gpu.qc.rows import name_of

    with terminal.progress_bar("scans") as progress:
        ranking = quality_report(table, output, show=show, progress=progress)
    for note in ranking.attrs["notes"]:
        terminal.say(f"note: {note}")
    for row in ranking.head(_PRINTED).to_dict("records"):
        terminal.show(f"{row['rank']}. {name_of(row)}: {row['reason']}")
    terminal.say(f"wrote {ranking.attrs['page']} and {ranking.attrs['ranking']}")
