"""What an image, and each network's result, must pass to count as two hippocampi.

Each function raises a ShapeError that says what is wrong. The remarks on real scans are of nine
adults' T1s, with and without the skull.
"""

import numpy as np
from nibabel.affines import voxel_sizes

from zernike_gpu.errors import ShapeError
from zernike_gpu.formats.intensities import is_continuous
from zernike_gpu.kernels.device import HostArray

THICKEST_VOXEL_MM = 3.0
NARROWEST_VIEW_MM = 80
WIDEST_VIEW_MM = 500
_ROWS = 48  # Along each of the other two axes: those that are searched for labels.

LARGEST_CUT_CM2 = 40  # Real scans have up to 17, and a view that loses 8% of the brain has 55.
INTRACRANIAL_CM3 = (700, 2500)  # Real scans have 1,180 to 1,610.
MOST_STRETCH = 1.45  # The affine's largest scale over its smallest. Real scans have up to 1.21.
INTRACRANIAL_IN_TEMPLATE_CM3 = (1750, 2450)  # Real scans have 2,010 to 2,120.

# These leave room for severe atrophy, since refusing it would bias a study.
HIPPOCAMPUS_MM3 = (800, 7500)  # Real scans have 2,500 to 4,300.
LEAST_CONFIDENCE = 0.65  # Real scans have 0.82 to 0.85.

_REMEDY = "check that it is a T1 of the whole brain, and that a viewer shows it the right way up"


def check_grid(shape: tuple[int, ...], affine: HostArray) -> None:
    sizes = voxel_sizes(affine)
    view = sizes * shape
    if view.min() < NARROWEST_VIEW_MM or view.max() > WIDEST_VIEW_MM:
        raise ShapeError(
            f"it spans {_by(view)} mm, and the limits for a head are {NARROWEST_VIEW_MM} to "
            f"{WIDEST_VIEW_MM} mm a side; give a T1 of the whole brain, or correct its voxel sizes"
        )
    if round(sizes.max(), 2) > THICKEST_VOXEL_MM:
        raise ShapeError(
            f"its voxels are {_by(sizes)} mm, and the limit is {THICKEST_VOXEL_MM:g} mm a side; "
            "give a 3-D T1 of about 1 mm"
        )


def check_values(voxels: HostArray) -> None:
    if voxels.min() == voxels.max():
        raise ShapeError("it is empty: all its voxels have one value; convert the scan again")
    _, across, upwards = (max(1, side // _ROWS) for side in voxels.shape)
    # Every other voxel, since resampling by nearest neighbours repeats them.
    sampled = voxels[::2, ::across, ::upwards]
    rows = sampled.reshape(len(sampled), -1).T.astype(float)
    if not is_continuous(rows - np.percentile(rows, 5)):
        raise ShapeError(
            "it is a label map or a mask, not a T1; give the T1, or pass the labels to "
            "`zernike-gpu extract`"
        )


def cut_area(head: HostArray, intracranial: HostArray, head_to_world: HostArray) -> float:
    """In cm², the most brain on one face of an image, once planes of padding are left out."""
    brain = (intracranial > 0.5) & (head > head.min())
    voxel_volume, areas = abs(np.linalg.det(head_to_world)), [0.0]
    for axis, size in enumerate(voxel_sizes(head_to_world)):
        others = tuple({0, 1, 2} - {axis})
        counts = brain.sum(others)[np.ptp(head, axis=others) > 0]
        areas += [count * voxel_volume / size / 100 for count in (*counts[:1], *counts[-1:])]
    return max(areas)


def check_whole(head: HostArray, intracranial: HostArray, head_to_world: HostArray) -> None:
    if (cut := cut_area(head, intracranial, head_to_world)) > LARGEST_CUT_CM2:
        raise ShapeError(
            f"the edge of the image cuts {cut:.0f} cm² of the brain, and the limit is "
            f"{LARGEST_CUT_CM2}; {_REMEDY}"
        )


def check_head(intracranial: HostArray, head_to_world: HostArray, mni_to_world: HostArray) -> float:
    """The intracranial volume in mm³, from its probabilities, if it and the affine are a head's."""
    volume = float(np.count_nonzero(intracranial > 0.5) * abs(np.linalg.det(head_to_world)))
    if not _within(volume / 1000, INTRACRANIAL_CM3):
        raise ShapeError(
            f"no head was found: the intracranial volume would be {volume / 1000:,.0f} cm³, "
            f"outside {_span(INTRACRANIAL_CM3)}; {_REMEDY}"
        )
    scales = np.linalg.svd(mni_to_world[:3, :3], compute_uv=False)
    growth = np.linalg.det(mni_to_world)  # Negative for a mirror image.
    if (
        growth <= 0
        or scales.max() > MOST_STRETCH * scales.min()
        or not _within(volume / growth / 1000, INTRACRANIAL_IN_TEMPLATE_CM3)
    ):
        raise ShapeError(
            f"the brain does not fit the template, as when a header's axes are swapped; {_REMEDY}"
        )
    return volume


def confidence_of(probabilities: HostArray) -> float:
    """The share of all the probability that lies in voxels of over a half.

    >>> confidence_of(np.array([1, 1, 0, 0])), confidence_of(np.array([0.75, 0.25, 0.25, 0.25]))
    (1.0, 0.5)
    """
    total = float(probabilities.sum())
    return float(probabilities[probabilities > 0.5].sum()) / total if total else 0.0


def check_hippocampus(side: str, volume: float, confidence: float) -> None:
    if not _within(volume, HIPPOCAMPUS_MM3):
        raise ShapeError(
            f"no {side} hippocampus was found: it would have {volume:,.0f} mm³, outside "
            f"{_span(HIPPOCAMPUS_MM3)}; {_REMEDY}"
        )
    if not confidence >= LEAST_CONFIDENCE:
        raise ShapeError(
            f"the network is unsure of the {side} hippocampus: its confidence is {confidence:.2f}, "
            f"under {LEAST_CONFIDENCE}; check the image for motion, and that it is a T1"
        )


def check_in_view(side: str, voxels: HostArray, shape: tuple[int, ...]) -> None:
    """`voxels` are the hippocampus's (N, 3) indices in an image of this `shape`."""
    if not len(voxels) or (voxels == 0).any() or (voxels == np.subtract(shape, 1)).any():
        raise ShapeError(f"the edge of the image cuts the {side} hippocampus; {_REMEDY}")


def _within(value: float, limits: tuple[float, float]) -> bool:
    """NaN is within no limits."""
    return limits[0] <= value <= limits[1]


def _span(limits: tuple[float, float]) -> str:
    return f"{limits[0]:,} to {limits[1]:,}"


def _by(lengths: HostArray) -> str:
    return " × ".join(f"{length:.4g}" for length in lengths)
