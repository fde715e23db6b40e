"""Options that several commands share."""

from typing import Annotated, Any, Literal

from typer import Option

from zernike_gpu.moments.settings import HIGHEST_ORDER

Device = Annotated[
    Literal["auto", "cuda", "cpu"], Option(help="auto takes the GPU if there is a usable one.")
]
Order = Annotated[int, Option(help=f"The highest order n, up to {HIGHEST_ORDER}.")]
Precision = Annotated[
    Literal["float64", "float32"], Option(help="float32 is for cards with slow float64.")
]
Atlas = Annotated[
    str | None,
    Option(metavar="freesurfer|FILE", help="What the labels mean, if the file does not say."),
]
Segmentation = Annotated[
    str | None, Option(metavar="NAME", help="Which file to take in a folder. Wildcards work.")
]
Threshold = Annotated[
    float | None, Option(help="For probability maps: voxels above this are inside.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
CloseHoles = Annotated[bool, Option("--close-holes", help="Cap the holes of open meshes.")]
Scale = Annotated[str, Option(metavar="gyration|farthest|MM", help="How the ball's radius is set.")]


def scale_of(text: str) -> Any:
    """A radius as a number, and anything else as it is, for the library to judge."""
    try:
        return float(text.removesuffix("mm"))
    except ValueError:
        return text


Jobs = Annotated[
    int | None, Option("--jobs", "-j", help="Cores. [default: every core that it may use]")
]
