"""The command that shows the others at work."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit

from . import options
from .terminal import say, show


def demo(
    context: Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    device: options.Device = "auto",
) -> None:
    """Make a synthetic cohort, and map and classify it with the ordinary commands.

    \b
    Example:
      zernike-gpu demo demo
    """
    from zernike_gpu.demo import commands, write_cohort

    write_cohort(folder)
    say(f"made a synthetic cohort in {folder}")
    for arguments in commands(folder, device):
        say(f"\n$ {shlex.join([*_program(), *arguments])}")
        if status := context.find_root().command.main(arguments, standalone_mode=False):
            raise Exit(status)
        sys.stdout.flush()
    show("\nThe data are synthetic. Open these in a browser:")
    for page in ("quality", "stats/report", "radiomics/report", "multimodal/report"):
        show(str(folder / f"{page}.html"))


def _program() -> list[str]:
    """How to start this program again, whether or not it is on the PATH."""
    script = sys.argv[0]
    if Path(script).name != "zernike-gpu":
        return [sys.executable, "-m", "zernike_gpu"]
    return ["zernike-gpu" if shutil.which("zernike-gpu") == script else script]
