"""One scan's pictures: a region's surface and texture patches, and regions on the T1 or PET."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from nibabel.affines import apply_affine
from scipy import ndimage

from zernike_gpu import synthetic
from zernike_gpu.features.pet.images import Image
from zernike_gpu.features.pet.ratios import LabelledBrain
from zernike_gpu.features.texture.family import PatchSlice
from zernike_gpu.features.texture.filters import SIDE
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.reports.page import COLOURS, data_uri, drawing
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

_WIDTH, _DPI = 4.8, 150
# Rows are the directions to the right, upwards and towards the viewer, in RAS.
_VIEWS = {
    "from the left": np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]]),
    "from above": np.eye(3),
    "from behind": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
}
_LIGHT = np.array([-0.35, 0.45, 0.82])
_MOST_FACES = 20_000
_CELLS = 60  # Across a surface that has more faces than that.
_CONTEXT = 20  # mm of the T1 around the patches.
_MOST_SLICES = 6
_SAMPLES = 160  # Across a slice of the PET.


def surface_of(solid: Mask | Mesh) -> HostArray:
    """Triangles (F, 3, 3) in mm, wound outwards, about the middle of their bounding box."""
    if isinstance(solid, Mask):
        mesh = synthetic.surface(solid.array)
        vertices, faces = apply_affine(solid.affine, mesh.vertices), mesh.faces
    else:
        vertices, faces = np.asarray(solid.vertices, float), solid.faces
    vertices = vertices - (vertices.min(0) + vertices.max(0)) / 2
    if np.linalg.det(vertices[faces]).sum() < 0:
        faces = faces[:, ::-1]
    if len(faces) > _MOST_FACES:  # Merge the vertices within each cell of a grid.
        places = np.floor(vertices * _CELLS / np.ptp(vertices))
        cells = places @ [1, _CELLS**2, _CELLS**4]  # One number for each place.
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        vertices = np.transpose([np.bincount(cell, along) / counts for along in vertices.T])
        faces = cell[faces]
        faces = faces[(faces != np.roll(faces, 1, 1)).all(1)]
    return np.asarray(vertices[faces])


def surface_picture(triangles: HostArray, span: float) -> str:
    """Three views, each `span` mm across, and the first again with its near half cut away."""
    views = [*_VIEWS.items(), ("cut open", _VIEWS["from the left"])]
    with drawing(_WIDTH, _WIDTH / 4 + 0.15) as figure:
        for index, (title, turn) in enumerate(views):
            turned = triangles @ turn.T
            normals = np.cross(turned[:, 1] - turned[:, 0], turned[:, 2] - turned[:, 0])
            normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
            depth, facing = turned[..., 2].mean(1), normals[:, 2] > 0
            colours = np.outer(0.45 + 0.55 * (normals @ _LIGHT).clip(0), to_rgb(COLOURS[5]))
            colours[~facing] = to_rgb(COLOURS[4])  # Seen from within, so it shows as the cut.
            if title == "cut open":
                shown = np.flatnonzero(depth < np.median(depth))
            else:
                shown = np.flatnonzero(facing)
            shown = shown[np.argsort(depth[shown], kind="stable")]
            axes = figure.add_axes((index / 4, 0.11, 0.25, 0.89))
            axes.add_collection(
                PolyCollection(
                    turned[shown, :, :2],
                    facecolors=colours[shown],
                    linewidths=0,
                    antialiaseds=False,
                ),
                autolim=False,
            )
            axes.set(xlim=(-span / 2, span / 2), ylim=(-span / 2, span / 2), aspect=1)
            axes.set_axis_off()
            figure.text((index + 0.5) / 4, 0.03, title, ha="center", size=9)
        return _embedded(figure, "png")


def patches_picture(slices: Sequence[PatchSlice]) -> str:
    slices = slices[:_MOST_SLICES]
    boxes = [np.concatenate([*each.corners.values()]) for each in slices]
    low = (np.concatenate(boxes).min(0) - _CONTEXT).clip(0)
    high = np.concatenate(boxes).max(0) + SIDE + _CONTEXT
    crops = [each.image[low[0] : high[0], low[1] : high[1]] for each in slices]
    darkest, brightest = np.percentile(np.nan_to_num(crops, posinf=0, neginf=0), [0.5, 99.5])
    rows = (len(slices) + 2) // 3
    with drawing(_WIDTH, _WIDTH / 3 * rows * len(crops[0]) / len(crops[0].T)) as figure:
        for axes, crop, corners in zip(_panels(figure, rows), crops, boxes):
            axes.imshow(crop, cmap="gray", vmin=darkest, vmax=brightest)
            for row, column in corners - low - 0.5:
                axes.add_patch(Rectangle((column, row), SIDE, SIDE, fill=False, color=COLOURS[4]))
        return _embedded(figure, "jpeg")


def pet_picture(image: Image, brain: LabelledBrain, through: Mask | None) -> str:
    """Sagittal, coronal and axial slices through a region, or through the reference."""
    labels = brain.labels
    everything = labels.crop(labels.seen)
    measured = labels.crop(label for own in brain.regions.values() for label in own)
    reference = labels.crop(brain.reference)
    assert everything is not None
    ends = apply_affine(everything.affine, [(0, 0, 0), everything.array.shape])
    steps = np.linspace(-0.55, 0.55, _SAMPLES) * np.ptp(ends, axis=0).max()
    target = through or reference or everything
    point = apply_affine(target.affine, np.argwhere(target.array).mean(0))
    planes = []
    for right, up, normal in _VIEWS.values():
        origin = ends.mean(0) + normal * ((point - ends.mean(0)) @ normal)
        planes.append(origin + steps[:, None, None] * up + steps[:, None] * right)

    uptake = np.nan_to_num([_sampled(image, plane) for plane in planes])
    with drawing(_WIDTH, _WIDTH / 3) as figure:
        for axes, plane, values in zip(_panels(figure, 1), planes, uptake):
            axes.imshow(
                values, cmap="gray", origin="lower", vmin=0, vmax=np.quantile(uptake, 0.998)
            )
            for mask, colour in ((reference, COLOURS[5]), (measured, COLOURS[4])):
                if mask and 0 < (inside := _covered(mask, plane)).sum() < inside.size:
                    axes.contour(inside, [0.5], colors=colour, linewidths=0.8)
        return _embedded(figure, "jpeg")


def outlines_picture(t1: Image, masks: Sequence[Mask]) -> str:
    """A row of sagittal, coronal and axial slices through each mask, with all outlined."""
    masks = masks[:_MOST_SLICES]
    with drawing(_WIDTH, _WIDTH / 3 * len(masks)) as figure:
        panels = iter(_panels(figure, len(masks)))
        for through in masks:
            points = apply_affine(through.affine, np.argwhere(through.array))
            steps = np.linspace(-0.5, 0.5, _SAMPLES) * (np.ptp(points, axis=0).max() + _CONTEXT)
            planes = [
                points.mean(0) + steps[:, None, None] * up + steps[:, None] * right
                for right, up, _ in _VIEWS.values()
            ]
            slices = np.nan_to_num([_sampled(t1, plane) for plane in planes])
            darkest, brightest = np.percentile(slices, [0.5, 99.5])
            for plane, values, axes in zip(planes, slices, panels):
                axes.imshow(values, cmap="gray", origin="lower", vmin=darkest, vmax=brightest)
                for mask in masks:
                    if (inside := _covered(mask, plane)).any():
                        axes.contour(inside, [0.5], colors=COLOURS[4], linewidths=0.8)
        return _embedded(figure, "jpeg")


def _sampled(image: Image, points: HostArray) -> HostArray:
    voxels = apply_affine(np.linalg.inv(image.affine), points)
    return image.at(voxels.reshape(-1, 3).T).reshape(points.shape[:-1])


def _covered(mask: Mask, points: HostArray) -> HostArray:
    voxels = np.moveaxis(apply_affine(np.linalg.inv(mask.affine), points), -1, 0)
    return np.asarray(ndimage.map_coordinates(mask.array, voxels, order=0, mode="grid-constant"))


def _panels(figure: Figure, rows: int) -> Iterable[Any]:
    figure.subplots_adjust(left=0, bottom=0, right=1, top=1, wspace=0.02, hspace=0.02)
    panels = figure.subplots(rows, 3, squeeze=False).ravel()
    for axes in panels:
        axes.set_axis_off()
    return list(panels)


def _embedded(figure: Figure, kind: str) -> str:
    file = io.BytesIO()
    options = {"quality": 90, "subsampling": 0} if kind == "jpeg" else {}
    figure.savefig(file, format=kind, dpi=_DPI, pil_kwargs=options)
    return data_uri(file.getvalue(), f"image/{kind}")
