"""The command that rebuilds a shape from its moments."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from . import options
from .terminal import say, show


def reconstruct(
    source: Annotated[
        Path,
        Argument(
            metavar="INPUT", help="A label map, a FreeSurfer scan folder or a mesh.", readable=False
        ),
    ],
    output: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="An image (.nii.gz, .nii), a mesh (.ply, .obj, .gii, .stl, .off) or a picture "
            "(.png, .svg). Repeat for more.",
            readable=False,
        ),
    ] = None,
    order: options.Order = 20,
    component: Annotated[
        str | None,
        Option(metavar="N,L", help="Only what this descriptor contributes, whatever the order."),
    ] = None,
    region: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[=1+2]",
            help="One region by name, or a new one made of labels. [default: a file's only label]",
        ),
    ] = None,
    atlas: options.Atlas = None,
    segmentation: options.Segmentation = None,
    threshold: options.Threshold = None,
    close_holes: options.CloseHoles = False,
    scale: options.Scale = "gyration",
    device: options.Device = "auto",
) -> None:
    """Rebuild a shape from its moments, or draw one descriptor.

    It prints the Dice overlap with the original. An image lies on the label map's own grid, so
    that a viewer overlays the two.

    \b
    Examples:
      zernike-gpu reconstruct $SUBJECTS_DIR/bert --region left_hippocampus -o rebuilt.nii.gz
      zernike-gpu reconstruct hippocampus.ply --component 19,9 -o lobes.ply -o lobes.png
    """
    from zernike_gpu.rebuilding import api as rebuilding

    pair: Any = component
    # Also as it is written in a column's name, such as hippocampus_zernike_19_9.
    if found := re.fullmatch(r"(?:.*zernike_|\()?(\d{1,9})[,_ ]+(\d{1,9})\)?", component or ""):
        pair = int(found[1]), int(found[2])
    rebuilt = rebuilding.reconstruct(
        source,
        output,
        order=order,
        component=pair,
        scale=options.scale_of(scale),
        region=region,
        atlas=atlas,
        segmentation=segmentation,
        threshold=threshold,
        close_holes=close_holes,
        device=device,
    )
    if rebuilt.component:
        show(
            f"descriptor {rebuilt.component} is {rebuilt.descriptor:.6g}, and holds "
            f"{100 * rebuilt.share:.3g}% of the shape's squared norm"
        )
    else:
        show(f"Dice {rebuilt.dice:.4f} at order {order}")
        if not rebuilt.dice:
            say("warning: nothing of the shape is rebuilt at this order; use a higher one")
    for path in output or ():
        say(f"wrote {path}")
