"""The grids that the networks see, and the way from them back to the T1's own.

A matrix named `a_to_b` is 4 × 4, and takes points of `a` to `b`. `voxels` are the T1's indices, and
`mni` is the template's space in mm. The `cube` spans -1 to 1 over the whole image, whatever its
size, with its axes in the order and direction nearest to left, anterior and superior.
"""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import io_orientation
from scipy import ndimage

from zernike_gpu.kernels.device import HostArray

HEAD_SHAPE = (64, 64, 64)
BOX_SHAPE = (48, 72, 64)
_MARGIN = 2  # The voxels at each face of a box for which the network gives nothing.

_HEAD_TO_CUBE = from_matvec(np.eye(3) * 2 / 63, [-1, -1, -1])
_CUBE_TO_MNI = from_matvec(np.diag([-90, 108, 90]), [0, -18, 18])
# The slab of 1 mm voxels that holds both boxes. They are standardised over all of it.
_SLAB_SHAPE = (107, 72, 68)
_SLAB_TO_MNI = from_matvec(np.diag([-1, 1, 1]), [54, -59, -45])
# The network knows a right hippocampus, so the left box is mirrored: both run towards the midline.
_BOXES_IN_SLAB = (np.s_[100:52:-1, :, 2:66], np.s_[6:54:1, :, 2:66])

_Beyond = Literal["nearest", "grid-constant"]


@dataclass(frozen=True)
class T1:
    """An image, with the statistics by which it is standardised."""

    voxels: HostArray
    affine: HostArray
    mean: float
    spread: float

    def cube_to_voxels(self) -> HostArray:
        half = (np.array(self.voxels.shape) - 1) / 2
        matrix = np.zeros((3, 3))
        for axis, (world_axis, direction) in enumerate(io_orientation(self.affine).astype(int)):
            towards_las = -direction if world_axis == 0 else direction
            matrix[axis, world_axis] = towards_las * half[axis]
        cube_to_voxels: HostArray = from_matvec(matrix, half)
        return cube_to_voxels

    def head(self) -> HostArray:
        """The whole image, standardised, in HEAD_SHAPE."""
        values = self._sample(self.cube_to_voxels() @ _HEAD_TO_CUBE, HEAD_SHAPE, mode="nearest")
        return (values - self.mean) / self.spread

    def head_to_world(self) -> HostArray:
        head_to_world: HostArray = self.affine @ self.cube_to_voxels() @ _HEAD_TO_CUBE
        return head_to_world

    def mni_to_voxels(self, template_to_cube: HostArray) -> HostArray:
        """From what the affine network gives."""
        matrix: HostArray = self.cube_to_voxels() @ template_to_cube @ np.linalg.inv(_CUBE_TO_MNI)
        return matrix

    def boxes(self, mni_to_voxels: HostArray) -> HostArray:
        """The left and the right box, standardised: (2, *BOX_SHAPE)."""
        slab = self._sample(mni_to_voxels @ _SLAB_TO_MNI, _SLAB_SHAPE, mode="grid-constant")
        slab -= slab.mean()
        slab /= slab.std() or 1
        return np.stack([slab[box] for box in _BOXES_IN_SLAB])

    def _sample(
        self, grid_to_voxels: HostArray, shape: tuple[int, ...], mode: _Beyond
    ) -> HostArray:
        """Linearly and without smoothing, as in training. Beyond the image lies its mean."""
        values: HostArray = ndimage.affine_transform(
            self.voxels,
            grid_to_voxels,
            output_shape=shape,
            output=np.float64,
            order=1,
            mode=mode,
            cval=self.mean,
        )
        return values


def probabilities_to_mni(side: int) -> HostArray:
    """From the indices of the network's result for the left (0) or the right (1) box."""
    across, _, upwards = _BOXES_IN_SLAB[side]
    first = [across.start + _MARGIN * across.step, _MARGIN, upwards.start + _MARGIN]
    matrix: HostArray = _SLAB_TO_MNI @ from_matvec(np.diag([across.step, 1, 1]), first)
    return matrix


def voxels_inside(
    probabilities: HostArray, to_voxels: HostArray, shape: tuple[int, ...]
) -> HostArray:
    """The (N, 3) indices, in an image of this `shape`, where a probability is over a half.

    Only the voxels around the structure are resampled.

    >>> probabilities = np.pad(np.ones((1, 1, 2)), 1)
    >>> voxels_inside(probabilities, from_matvec(np.eye(3), [10, 20, 30]), (50, 50, 50)).tolist()
    [[11, 21, 31], [11, 21, 32]]
    """
    found = np.argwhere(probabilities > 0.5)
    corners = list(product(*zip(found.min(axis=0) - 1, found.max(axis=0) + 1)))
    reach = apply_affine(to_voxels, corners)
    start = np.clip(np.floor(reach.min(axis=0)), 0, shape).astype(int)
    stop = np.clip(np.ceil(reach.max(axis=0)) + 1, 0, shape).astype(int)
    resampled = ndimage.affine_transform(
        probabilities,
        np.linalg.inv(to_voxels) @ from_matvec(np.eye(3), start),
        output_shape=tuple(stop - start),
        order=1,
    )
    indices: HostArray = np.argwhere(resampled > 0.5) + start
    return indices
