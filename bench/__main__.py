import platform
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import zernike_gpu as zg
from zernike_gpu.core.cores import usable_cores

from . import cohort, engine, families, large_tables, solvers, studies
from .inputs import Inputs
from .report import HEADER

SECTIONS = {
    "engine": engine.rows,
    "cohort": cohort.rows,
    "families": families.rows,
    "solvers": solvers.rows,
    "studies": studies.rows,
    "tables": large_tables.rows,
}


def main(
    sections: Annotated[list[str] | None, typer.Argument(help=", ".join(SECTIONS))] = None,
    data: Annotated[Path | None, typer.Option(help="Real data: see docs/development.md.")] = None,
) -> None:
    """Measure the project against its targets and peers. Wrong answers stop the run."""
    if unknown := set(sections or ()) - set(SECTIONS):
        raise typer.BadParameter(f"there is no section {unknown.pop()!r}")
    device, start = zg.select_device(), perf_counter()
    kind = "real" if data else "synthetic"
    print(f"{device}; {usable_cores()} cores, {platform.machine()}; {kind} images\n{HEADER}")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(data, Path(scratch))
        for section in sections or SECTIONS:
            for row in SECTIONS[section](inputs, device.kind == "cuda"):
                print(row, flush=True)
    print(f"{perf_counter() - start:.0f} s in all")


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app()
