"""Synthetic hippocampi and heads, for the demo, the benchmark and the tests."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from zernike_gpu.kernels.device import HostArray
from zernike_gpu.shapes.mesh import Mesh

if TYPE_CHECKING:
    import pandas as pd

CROP = (36, 52, 36)
"""The size of a synthetic crop, in 1 mm voxels."""
HIPPOCAMPUS_CENTRE = (24, 2, -9)
"""Of a head's right hippocampus, in mm from the head's centre."""
SKULL = (56, 65, 52)
"""The half-axes of a head, in mm."""
SCALP = 9999
"""The one tissue of a head that is no FreeSurfer label."""

# From back to front: cuneus, precuneus, superior parietal, posterior cingulate, parahippocampal,
# superior frontal, medial orbitofrontal.
PARCELS = (5, 25, 29, 23, 16, 28, 14)
# Cortex, white matter, cerebellum, hippocampus, fluid, scalp.
FDG = (4.0, 1.0, 3.3, 2.6, 0.1, 0.3)
PIB_NEGATIVE = (1.1, 2.0, 1.0, 1.1, 0.1, 0.7)
PIB_POSITIVE = (2.6, 2.0, 1.0, 1.3, 0.1, 0.7)
TAU_POSITIVE = (1.4, 1.1, 1.0, 2.0, 0.1, 1.2)
T1 = (70, 110, 80, 65, 20, 90)


def hippocampus(rng: np.random.Generator, atrophy: float = 0.0) -> HostArray:
    """A curved, tapering solid of about 3,300 voxels, in a crop.

    Args:
        rng: Varies its size, bend and surface.
        atrophy: From 0 to 1, how much its head is thinned.

    >>> hippocampus(np.random.default_rng(0)).shape
    (36, 52, 36)
    """
    x, y, z = (np.arange(n) - (n - 1) / 2 + rng.uniform(-1, 1) for n in CROP)
    x, y = x[:, None, None], y[:, None]
    length, width, height, bend = np.array([21.0, 7.2, 5.2, 6.0]) * rng.normal(1, 0.05, 4)
    along = y / length
    girth = 1 + 0.3 * along - 0.25 * atrophy * np.exp(-4 * (along - 0.5) ** 2)
    across = (x - bend * (along**2 - 0.3)) / width
    up = (z + 6 * along - 2 * np.sin(3 * along + rng.normal(0, 0.2))) / height
    ripple = 0.08 * np.sin(9 * along + 3 * across + rng.uniform(0, 2 * np.pi))
    inside: HostArray = along**2 + (across**2 + up**2) / girth**2 < 1 + ripple
    return inside


def surface(inside: HostArray) -> Mesh:
    """scikit-image's surface, in voxels, of the mask `inside`.

    >>> surface(np.ones((1, 1, 1))).faces.shape
    (8, 3)
    """
    from skimage.measure import marching_cubes

    vertices, faces, *_ = marching_cubes(np.pad(inside, 1).astype(np.float32), 0.5)
    return Mesh(np.ascontiguousarray(vertices, float) - 1, np.ascontiguousarray(faces))


def head(
    x: HostArray, y: HostArray, z: HostArray, hippocampi: HostArray | None = None
) -> HostArray:
    """The tissues of a small head of ellipsoids, as an aparc+aseg numbers them, and SCALP.

    `x`, `y` and `z` are RAS, in mm from its centre, and broadcast. A mask of `hippocampi` takes the
    place of the head's own.

    >>> head(np.array([-24, 24]), np.array(2), np.array(-9)).tolist()
    [17, 53]
    """

    def radius(centre: Sequence[int], axes: Sequence[int]) -> HostArray:
        a, b, c = (((p - c) / a) ** 2 for p, c, a in zip((abs(x), y, z), centre, axes))
        return np.asarray(np.sqrt(a + b + c))

    if hippocampi is None:
        hippocampi = radius(HIPPOCAMPUS_CENTRE, (6, 14, 5)) < 1
    right, cerebrum = x > 0, radius((0, 0, 6), (45, 55, 36))
    folds = 0.1 * np.sin(x / 4) * np.sin(y / 5) * np.sin(z / 4)
    parcels = np.take(PARCELS, ((y + 56) // 16).astype(int), mode="clip")
    parcels = parcels + np.where(right, 2000, 1000)
    tissues = np.zeros_like(cerebrum, np.int16)
    for inside, label in [
        (abs(radius((0, 0, 0), SKULL) - 1) < 0.04, SCALP),
        (cerebrum < 1, parcels),
        (cerebrum < 0.8 + folds, np.where(right, 41, 2)),
        (radius((9, 4, 10), (5, 18, 6)) < 1, np.where(right, 43, 4)),
        (hippocampi, np.where(right, 53, 17)),
        (radius((0, -26, -27), (28, 18, 13)) < 1, np.where(right, 47, 8)),
    ]:
        np.copyto(tissues, np.asarray(label, np.int16), where=inside)
    return tissues


def segmentation(tissues: HostArray) -> HostArray:
    """The labels among a head's `tissues`.

    >>> segmentation(np.array([17, SCALP])).tolist()
    [17, 0]
    """
    return np.where(tissues == SCALP, 0, tissues)


def palette(levels: Sequence[float]) -> HostArray:
    """Each tissue's brightness, by its number, from `levels` such as FDG.

    >>> palette(T1)[[2, 17]].tolist()
    [110.0, 65.0]
    """
    cortex, white, cerebellum, hippocampus, fluid, scalp = levels
    table = np.zeros(SCALP + 1, np.float32)
    table[1000:], table[[2, 41]], table[[8, 47]] = cortex, white, cerebellum
    table[[17, 53]], table[[4, 43]], table[SCALP] = hippocampus, fluid, scalp
    return table


def scanned(
    activity: HostArray,
    affine: HostArray,
    onto: HostArray,
    fwhm: float,
    grain: HostArray,
) -> HostArray:
    """An image as a PET scanner sees it.

    Args:
        activity: The true image.
        affine: Its affine.
        onto: The affine of the scanner's grid.
        fwhm: The scanner's blur, in mm.
        grain: The noise at an activity of 1, on that grid. It grows with the activity's root.

    >>> scanned(np.ones((8, 8, 8)), np.eye(4), np.diag([2, 2, 2, 1]), 6, np.zeros((4, 4, 4))).shape
    (4, 4, 4)
    """
    from scipy import ndimage

    blurred = ndimage.gaussian_filter(
        activity, fwhm / 2.355 / np.linalg.norm(affine[:3, :3], axis=0)
    )
    pull = np.linalg.solve(affine, onto)
    values = ndimage.affine_transform(blurred, pull, output_shape=grain.shape, order=1) + 0.01
    return np.asarray(values + grain * np.sqrt(values), np.float32)


def volume_table(seed: int, first_id: int = 0) -> "pd.DataFrame":
    """30 controls, and then 30 patients whose hippocampi are a fifth smaller.

    Args:
        seed: Of the volumes.
        first_id: The first subject's number.

    >>> volume_table(seed=0, first_id=7).loc[0, ["subject", "group"]].tolist()
    ['sub-007', 'CTR']
    """
    import pandas as pd

    rng = np.random.default_rng(seed)
    is_patient = np.arange(60) >= 30
    volumes = rng.normal(np.where(is_patient, 3200, 4000), 300, (2, 60)).round()
    columns = {
        "subject": [f"sub-{first_id + number:03}" for number in range(60)],
        "group": np.where(is_patient, "AD", "CTR"),
        "left_hippocampus_volume_mm3": volumes[0],
        "right_hippocampus_volume_mm3": volumes[1],
        "synthetic": "yes",
    }
    return pd.DataFrame(columns)
