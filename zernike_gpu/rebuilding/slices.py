"""A picture of a reconstruction: three slices, under the original's outline."""

import io

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from scipy.ndimage import map_coordinates

from zernike_gpu.kernels.device import HostArray
from zernike_gpu.moments.reconstruction import LEVEL, Reconstruction

_PIXELS = 160  # Across the ball.
_AXES = ("long", "middle", "short")
_PLANES = ((0, 1), (0, 2), (1, 2))
_ORIGINAL, _REBUILT = "black", "#d95f02"


def draw_slices(rebuilt: Reconstruction, kind: str) -> bytes:
    """The principal planes, through the centroid, as "png" or "svg"."""
    centre, radius, axes = rebuilt.series.centre, rebuilt.series.radius, _principal_axes(rebuilt)
    steps = np.linspace(-radius, radius, _PIXELS)
    across, up = (each[..., None] for each in np.meshgrid(steps, steps))
    points = centre + np.array([across * axes[a] + up * axes[b] for a, b in _PLANES])
    fields, inverse = rebuilt.at(points), np.linalg.inv(rebuilt.affine)[:3]
    indices = np.moveaxis(points @ inverse[:, :3].T + inverse[:, 3], -1, 0)
    originals = map_coordinates(rebuilt.original.astype(np.float32), indices, order=1)

    keys = [Line2D([], [], color=_ORIGINAL, label="original")]
    if rebuilt.component:
        top = 3 * rebuilt.series.norm
        colours, limits, label = "RdBu_r", (-top, top), "adds to (+) or takes from (−) the solid"
        title = f"What descriptor {rebuilt.component} contributes: Θ = {rebuilt.descriptor:.3g}"
    else:
        colours, limits, label = "Blues", (0, 1.25), "rebuilt field (the solid is 1)"
        title = f"Rebuilt up to order {rebuilt.order}: Dice {rebuilt.dice:.3f}"
        keys.append(Line2D([], [], color=_REBUILT, label="rebuilt"))

    figure = Figure(figsize=(12, 4.5), layout="constrained")
    panels = figure.subplots(1, 3)
    edge = radius + (steps[1] - steps[0]) / 2
    extent = (-edge, edge, -edge, edge)
    for panel, plane, field, original in zip(panels, _PLANES, fields, originals):
        image = panel.imshow(
            field, colours, origin="lower", extent=extent, interpolation="bilinear"
        )
        image.set_clim(*limits)
        ball = panel.add_patch(Circle((0, 0), radius, fill=False, color="0.6", linewidth=1.5))
        image.set_clip_path(ball)
        for values, key in zip((original, field), keys):
            if values.max() > LEVEL:
                panel.contour(steps, steps, values, [LEVEL], colors=[key.get_color()])
        x, y = (f"{_AXES[a]} axis, mm (toward +{'xyz'[axes[a].argmax()]})" for a in plane)
        panel.set(xlabel=x, ylabel=y)
        panel.spines[["top", "right"]].set_visible(False)
    figure.colorbar(image, ax=panels, label=label, extend="both", shrink=0.85)
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(title)
    with io.BytesIO() as file, rc_context({"svg.hashsalt": "zernike-gpu"}):
        figure.savefig(file, format=kind, dpi=120, metadata={"Date": None})
        return file.getvalue()


def _principal_axes(rebuilt: Reconstruction) -> HostArray:
    """Unit rows, longest first, each with its largest coordinate positive."""
    places = np.argwhere(rebuilt.original) @ rebuilt.affine[:3, :3].T
    places += rebuilt.affine[:3, 3] - rebuilt.series.centre
    axes = np.linalg.eigh(places.T @ places)[1].T[::-1]
    signed: HostArray = axes * np.sign(axes[range(3), abs(axes).argmax(1)])[:, None]
    return signed
