"""Shapes' signed distances from a template, and whether each shape fits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from zernike_gpu.core.template import Template
from zernike_gpu.kernels.device import Device, HostArray
from zernike_gpu.kernels.nearest import signed_distances
from zernike_gpu.moments.cost import faces_of
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

from .posing import Planes, fit_poses
from .solids import solids_of

_MOST_RESIDUAL = 3.0  # Times the template's usual one.
_ALWAYS_FITS = 0.12  # Of the template's radius: for cohorts that are very alike.
_SECONDS_PER_SHAPE, _SECONDS_PER_FACE = 4e-3, 2e-6


@dataclass(frozen=True)
class Alignment:
    """Shapes measured from a template. Lengths are in the shapes' unit, which is usually mm."""

    template: Template
    distances: HostArray  # (shapes, vertices): positive where a shape reaches beyond the template
    residuals: HostArray  # (shapes,): how much a shape differs from it, apart from an even offset
    problems: dict[int, str]  # by position: why a shape's distances are NaN


@lru_cache(256)
def planes_of(template: Template, device: Device) -> Planes:
    return Planes.of(template.vertices, template.faces, device)


def most_residual(usual: float, planes: Planes) -> float:
    return max(_MOST_RESIDUAL * usual, _ALWAYS_FITS * planes.radius)


def cpu_seconds(shapes: Sequence[Mask | Mesh]) -> float:
    """About how long `measure_distances` takes on one CPU core."""
    return sum(_SECONDS_PER_SHAPE + _SECONDS_PER_FACE * faces_of(shape) for shape in shapes)


def measure_distances(
    template: Template, shapes: Sequence[Mask | Mesh], are_oriented: Sequence[bool], device: Device
) -> Alignment:
    """`are_oriented` says of each shape whether its coordinates point right, forward and up."""
    xp, planes = device.xp, planes_of(template, device)
    distances = np.full((len(shapes), len(template.vertices)), np.nan)
    residuals, mirror_shares = np.full((2, len(shapes)), np.nan)
    problems: dict[int, str] = {}
    upright = np.array(are_oriented, bool) & template.is_oriented
    for solids in solids_of(shapes, device, problems):
        rows = solids.positions
        poses, mirror_share = fit_poses(device, planes, solids.samples, device.put(upright[rows]))
        back = poses.rotation.swapaxes(1, 2)
        origins = device.put(solids.centres[:, None]) - (back @ poses.shift).swapaxes(1, 2)
        frames = xp.concatenate([back, origins], axis=1)
        found = signed_distances(device, solids.meshes, template.vertices, frames)
        distances[rows] = device.get(found)
        # A missing part shows only in the distances, and an extra part only in the fit.
        residuals[rows] = np.maximum(device.get(poses.residual), distances[rows].std(1))
        mirror_shares[rows] = device.get(mirror_share)

    most = most_residual(template.usual_residual, planes)
    for row in np.flatnonzero(residuals > most).tolist():
        problems[row] = (
            f"it does not fit the template: its residual is {residuals[row]:.3g}, where "
            f"{template.usual_residual:.3g} is usual; check its segmentation and its unit"
        )
    is_mirrored = (mirror_shares < template.mirror_limit) & (mirror_shares * residuals <= most)
    for row in np.flatnonzero(is_mirrored).tolist():
        problems[row] = (
            "it fits the template only when mirrored; check that it is of the same side as the "
            "others, and that its header does not swap left and right"
        )
    distances[list(problems)] = np.nan
    return Alignment(template, distances, residuals, dict(sorted(problems.items())))
