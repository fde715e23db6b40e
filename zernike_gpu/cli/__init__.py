"""The command line. Commands parse their options and call the library, which they import late."""

import sys
from typing import Annotated

import typer

from zernike_gpu import __version__
from zernike_gpu.errors import DeviceError, SettingsError, ZernikeError

from .change import change
from .classify import classify, predict, stats
from .demo import demo
from .extract import extract
from .machine import bench, info
from .qc import qc
from .reconstruct import reconstruct
from .segment import segment
from .terminal import say, show_messages

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    segment,
    extract,
    qc,
    change,
    classify,
    stats,
    predict,
    reconstruct,
    demo,
    info,
    bench,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"zernike-gpu {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """3D Zernike shape descriptors of brain segmentations, on an NVIDIA GPU or on the CPU.

    \b
    Example:
      zernike-gpu extract $SUBJECTS_DIR -o features.csv
    """
    show_messages()


def main() -> None:
    """Exit with 0; 1 if some work failed; 2 for a wrong call; or 130 if interrupted."""
    try:
        app(prog_name="zernike-gpu")
    except ZernikeError as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, SettingsError | DeviceError) else 1)
