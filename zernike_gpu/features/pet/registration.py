"""Rigid registration with SimpleITK, by mutual information: of frames, and of a PET to the T1.

SimpleITK is given RAS coordinates throughout, so its transforms are in RAS too.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import SimpleITK
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage

from zernike_gpu.kernels.device import HostArray

from .anatomy import Anatomy
from .images import Image
from .moves import NEGLIGIBLE, distance, translation

sitk: Any = SimpleITK
_T1_VOXEL, _FRAME_VOXEL = 2.0, 4.0  # mm
_SIGMA = 0.75  # Voxels of those sizes.
_BINS = 32
_MOST_MISFIT = 0.9  # That a frame may keep after its move, as a share of what it had.


class _Level(NamedTuple):
    shrink: int
    sigma: float  # mm
    points: int  # which are sampled, in the mask or not


_COARSE = (_Level(shrink=4, sigma=4.0, points=20_000), _Level(shrink=2, sigma=2.0, points=30_000))
_FINE = (_Level(shrink=1, sigma=0.0, points=120_000),)
_FOR_FRAMES = (
    _Level(shrink=2, sigma=4.0, points=5_000),
    _Level(shrink=1, sigma=0.0, points=20_000),
)


class T1Target:
    """A T1 to which PET images are registered. A registration gives the move, or else None."""

    def __init__(self, t1: Image, anatomy: Anatomy) -> None:
        self._anatomy, self._mask = anatomy, None
        if anatomy.whole:  # The neck and the jaw do not move with the brain.
            t1 = _around(t1, anatomy.points, margin=12.0)
            near = ndimage.binary_dilation(ndimage.binary_closing(anatomy.brain > 0.5))
            self._mask = _as_itk(Image(near.astype(np.uint8), anatomy.affine))
        self._t1 = _coarse(t1, _T1_VOXEL)
        self.centre = anatomy.centre if anatomy.whole else head_points(t1).mean(0)

    def approach(self, pet: Image) -> HostArray | None:
        """For a `pet` that may be centimetres off. It ends within a few mm."""
        fixed, moving = self._t1, _coarse(pet, _FRAME_VOXEL)
        return _register(fixed, moving, _COARSE, centre=self.centre, mask=self._mask)

    def refine(self, pet: Image) -> HostArray | None:
        """For a `pet` that is within a few mm."""
        if self._anatomy.whole:
            pet = _around(pet, self._anatomy.points, margin=20.0)
        fixed, moving = self._t1, _coarse(pet, _T1_VOXEL)
        return _register(fixed, moving, _FINE, centre=self.centre, mask=self._mask)

    def similarity(self, pet: Image) -> float:
        """The mutual information of a `pet` and the T1."""
        with _one_thread():
            method = _method(self._mask)
            try:
                return -float(
                    method.MetricEvaluate(_as_itk(self._t1), _as_itk(_coarse(pet, _FRAME_VOXEL)))
                )
            except RuntimeError:  # The images do not overlap.
                return 0.0


def move_onto(frame: Image, earlier: Image) -> HostArray | None:
    """The move that puts a `frame` on an `earlier` one on its grid, if it has clearly moved."""
    head = head_points(earlier)
    fixed, moving = (
        _coarse(_around(image, head, margin=12.0), _FRAME_VOXEL) for image in (earlier, frame)
    )
    move = _register(fixed, moving, _FOR_FRAMES, centre=head.mean(0), mask=None)
    if move is None or distance(move, head) <= NEGLIGIBLE:
        return None
    # A frame with few counts, or another contrast, can send the search anywhere.
    moved = resampled(moving, move)
    known = np.isfinite(moved)
    with np.errstate(all="ignore"):
        rows = [values[known] for values in (fixed.values, moving.values, moved)]
        before, after = 1 - np.corrcoef(rows)[0, 1:] ** 2
    return move if after < _MOST_MISFIT * before else None


def resampled(image: Image, move: HostArray) -> HostArray:
    """An `image`'s values on its own grid after a `move`, and NaN where they are not known."""
    pull = np.linalg.inv(move)
    transform = sitk.AffineTransform(pull[:3, :3].ravel().tolist(), pull[:3, 3].tolist())
    with _one_thread():
        moved = sitk.Resample(_as_itk(image), transform, sitk.sitkLinear, np.nan)
    values: HostArray = sitk.GetArrayFromImage(moved).T
    return values


def head_points(image: Image) -> HostArray:
    """Some of an `image`'s brighter voxels, which are the head: (n, 3), in mm."""
    values = ndimage.uniform_filter(_finite(image.values[::2, ::2, ::2]), 3)
    bright = values >= min(np.quantile(values, 0.995) / 3, values.max())
    points: HostArray = apply_affine(image.affine, 2 * np.argwhere(bright))
    return points


def _register(
    fixed: Image, moving: Image, levels: Sequence[_Level], *, centre: HostArray, mask: Any
) -> HostArray | None:
    with _one_thread():
        method = _method(mask)
        method.SetShrinkFactorsPerLevel([level.shrink for level in levels])
        method.SetSmoothingSigmasPerLevel([level.sigma for level in levels])
        method.SetMetricSamplingStrategy(method.RANDOM)
        shares = [min(1.0, own.points * own.shrink**3 / fixed.values.size) for own in levels]
        method.SetMetricSamplingPercentagePerLevel(shares, seed=1)
        method.SetOptimizerAsRegularStepGradientDescent(
            learningRate=levels[0].shrink,  # The first step, in mm.
            minStep=0.04 * levels[-1].shrink,
            numberOfIterations=100,
            relaxationFactor=0.6,
            gradientMagnitudeTolerance=1e-12,
        )
        method.SetOptimizerScales([50.0**2] * 3 + [1.0] * 3)  # A radian moves the brain by 50 mm.
        pull = sitk.Euler3DTransform(centre.tolist())
        method.SetInitialTransform(pull)
        try:
            method.Execute(_as_itk(fixed), _as_itk(moving))
        except RuntimeError:  # The images do not overlap, or one is uniform or tiny.
            return None
    matrix = from_matvec(np.reshape(pull.GetMatrix(), (3, 3)), pull.TransformPoint([0.0] * 3))
    return np.linalg.inv(matrix)


def _method(mask: Any) -> Any:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(_BINS)
    if mask is not None:
        method.SetMetricFixedMask(mask)
    method.SetInterpolator(sitk.sitkLinear)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    return method


@contextmanager
def _one_thread() -> Iterator[None]:
    """Scans are shared among processes already, and threads would change the last digits."""
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    warns = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
        sitk.ProcessObject.SetGlobalWarningDisplay(warns)


def _around(image: Image, points: HostArray, margin: float) -> Image:
    """The part of an image within so many mm of the points' box. It has a voxel at least."""
    places = apply_affine(np.linalg.inv(image.affine), points)
    spare, last = margin / voxel_sizes(image.affine), np.subtract(image.values.shape, 1)
    low, high = np.clip([places.min(0) - spare, places.max(0) + spare], 0, last).astype(int)
    return Image(image.values[*map(slice, low, high + 1)], image.affine @ translation(low))


def _coarse(image: Image, size: float) -> Image:
    """With voxels of about this size, in mm, and smoothed."""
    sizes, shape = voxel_sizes(image.affine), np.array(image.values.shape)
    factors = np.rint(size / sizes).clip(1, shape).astype(int)
    values = _finite(image.values[*map(slice, shape // factors * factors)])
    for axis in (2, 1, 0):  # The last lies furthest apart in memory, so it is the quickest.
        parts, factor = np.moveaxis(values, axis, 0), int(factors[axis])
        total = reduce(np.add, (parts[start::factor] for start in range(factor)))
        values = np.moveaxis(total / factor, 0, axis)
    values = ndimage.gaussian_filter(values, _SIGMA * size / (sizes * factors), truncate=3)
    binning = from_matvec(np.diag(factors.astype(float)), (factors - 1) / 2)
    return Image(values, image.affine @ binning)


def _finite(values: HostArray) -> HostArray:
    return np.where(np.isfinite(values), values, 0).astype(np.float32, copy=False)


def _as_itk(image: Image) -> Any:
    converted, spacing = sitk.GetImageFromArray(image.values.T), voxel_sizes(image.affine)
    converted.SetSpacing(spacing.tolist())
    converted.SetDirection((image.affine[:3, :3] / spacing).ravel().tolist())
    converted.SetOrigin(image.affine[:3, 3].tolist())
    return converted
