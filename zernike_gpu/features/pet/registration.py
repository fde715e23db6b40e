"""Rigid registration with SimpleITK: of frames to each other, and of their mean to the T1.

SimpleITK is given RAS coordinates throughout, so its transforms are in RAS too.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import SimpleITK
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage

from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray

from .alignment import Anatomy
from .images import Image

sitk: Any = SimpleITK
_GOOD_SCORE = 0.7  # Below this, a second start is tried.
_MARGIN = 2  # Cells of the anatomy, around the brain, in which the T1 counts.


def aligned_total(frames: Iterator[HostArray], affine: HostArray) -> HostArray:
    """The frames' sum, each having been moved onto the sum of those before it."""
    total = next(frames)
    with _one_thread():
        for frame in frames:
            before, this = Image(total, affine), Image(frame, affine)
            fixed, moving = (_coarse(image, 4.0, 3.0) for image in (before, this))
            method = _method(fixed, [(2, 4.0, 10_000), (1, 0.0, 20_000)])
            method.SetMetricAsCorrelation()
            move = _rigid(_centre(before), np.zeros(3))
            method.SetInitialTransform(move)
            method.Execute(fixed, moving)
            moved = sitk.Resample(_as_itk(frame, affine), move, sitk.sitkLinear, np.nan)
            total += sitk.GetArrayFromImage(moved).T
    return total


def registered(pet: Image, t1: Image, anatomy: Anatomy) -> Image:
    """The PET with the affine that puts it on the T1."""
    centre = apply_affine(anatomy.affine, ndimage.center_of_mass(anatomy.brain))
    near = ndimage.binary_dilation(anatomy.brain > 0.5, iterations=_MARGIN)
    best, best_score = pet, -1.0
    with _one_thread():
        mask = _as_itk(near.astype(np.uint8), anatomy.affine)
        fixed, moving = _coarse(_within(t1, anatomy), 2.0, 1.5), _coarse(pet, 2.0, 1.5)
        # From where the headers put it, and from where the centres of mass coincide.
        shifts = [np.zeros(3), _centre(pet) - centre]
        shifts.sort(key=lambda shift: -anatomy.fit(pet.moved(_translation(-shift))).score)
        for shift in shifts:
            method = _method(fixed, [(4, 4.0, 20_000), (2, 2.0, 30_000), (1, 0.0, 80_000)])
            method.SetMetricAsMattesMutualInformation(32)
            method.SetMetricFixedMask(mask)
            move = _rigid(centre, shift)
            method.SetInitialTransform(move)
            try:
                method.Execute(fixed, moving)
            except RuntimeError:  # From this start, the images do not overlap.
                continue
            pull = from_matvec(np.reshape(move.GetMatrix(), (3, 3)), move.TransformPoint([0.0] * 3))
            candidate = pet.moved(np.linalg.inv(pull))
            if (score := anatomy.fit(candidate).score) > best_score:
                best, best_score = candidate, score
            if best_score >= _GOOD_SCORE:
                break
    return best


@contextmanager
def _one_thread() -> Iterator[None]:
    """Scans are shared among processes already, and threads would change the last digits."""
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    warns = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    except RuntimeError as error:
        cause = " ".join(str(error).rpartition("): ")[2].split())[:200]
        raise FileError(
            f"it cannot be registered ({cause}); check the image, or leave out --register-pet"
        ) from None
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
        sitk.ProcessObject.SetGlobalWarningDisplay(warns)


def _method(fixed: Any, levels: Sequence[tuple[int, float, int]]) -> Any:
    """Each level has its shrink factor, its smoothing in mm, and how many points it samples."""
    method = sitk.ImageRegistrationMethod()
    method.SetShrinkFactorsPerLevel([shrink for shrink, _, _ in levels])
    method.SetSmoothingSigmasPerLevel([sigma for _, sigma, _ in levels])
    method.SetMetricSamplingStrategy(method.RANDOM)
    voxels = fixed.GetNumberOfPixels()
    shares = [min(1.0, points * shrink**3 / voxels) for shrink, _, points in levels]
    method.SetMetricSamplingPercentagePerLevel(shares, 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.01, 200, 0.8, 1e-12)
    method.SetOptimizerScales([50.0**2] * 3 + [1.0] * 3)  # A radian moves the brain by 50 mm.
    return method


def _rigid(centre: HostArray, shift: HostArray) -> Any:
    return sitk.Euler3DTransform(centre.tolist(), 0.0, 0.0, 0.0, shift.tolist())


def _translation(shift: HostArray) -> HostArray:
    matrix: HostArray = from_matvec(np.eye(3), shift)
    return matrix


def _centre(image: Image) -> HostArray:
    """Of the brighter voxels, which are the head."""
    values = _finite(image.values[::2, ::2, ::2])
    bright = values >= np.quantile(values, 0.995) / 3
    centre: HostArray = apply_affine(image.affine, 2 * np.argwhere(bright).mean(0))
    return centre


def _within(image: Image, anatomy: Anatomy) -> Image:
    """The part of an image that lies around the labels."""
    corners = np.argwhere(np.ones((2, 2, 2))) * (np.array(anatomy.brain.shape) - 1)
    corners = apply_affine(np.linalg.solve(image.affine, anatomy.affine), corners)
    low, high = np.clip([corners.min(0), corners.max(0) + 1], 0, image.values.shape).astype(int)
    return Image(image.values[tuple(map(slice, low, high))], image.affine @ _translation(low))


def _coarse(image: Image, size: float, sigma: float) -> Any:
    """With voxels of about this size, in mm, and smoothed."""
    factors = np.maximum(1, np.rint(size / voxel_sizes(image.affine))).astype(int)
    coarse = sitk.BinShrink(_as_itk(_finite(image.values), image.affine), factors.tolist())
    return sitk.SmoothingRecursiveGaussian(coarse, sigma)


def _finite(values: HostArray) -> HostArray:
    return np.where(np.isfinite(values), values, 0).astype(np.float32, copy=False)


def _as_itk(values: HostArray, affine: HostArray) -> Any:
    image, spacing = sitk.GetImageFromArray(values.T), voxel_sizes(affine)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image
