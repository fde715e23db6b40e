"""Rigid registration of a PET to the labels alone, by Gauss-Newton steps on the alignment score."""

from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from scipy import ndimage

from zernike_gpu.kernels.device import HostArray

from .alignment import correlation
from .anatomy import PADDING, Anatomy, pairs_in, steps_of
from .images import Image
from .moves import distance

_INNER = 0.35  # Of the blurred brain. Further out, a bright scalp would pull the PET its way.
_CONVERGED = 0.1  # mm
_RIM_SIGMAS = (4.0, 7.0)  # mm


class Match(NamedTuple):
    move: HostArray  # which puts the image on the labels
    score: float  # after that move


class Matcher:
    """Registration to one `Anatomy`.

    Beside the tissues, it fits the rim of the brain, since tau tracers bind in the meninges and
    the skull. Its scores therefore differ from the alignment score.
    """

    def __init__(self, anatomy: Anatomy) -> None:
        self._anatomy = anatomy
        # The brain with its sulci closed.
        filled = ndimage.binary_fill_holes(anatomy.blurred(anatomy.brain[None], 4.0)[0] > 0.4)
        solid = filled[None].astype(np.float32)
        edges = np.concatenate([anatomy.blurred(solid, sigma) for sigma in _RIM_SIGMAS])
        self._maps = np.concatenate([anatomy.maps, edges, edges * (1 - edges)])
        self._pairs = pairs_in(np.pad(edges[0] > _INNER, PADDING))
        self._steps = steps_of(self._maps, self._pairs)
        arms = apply_affine(anatomy.affine, anatomy.cells.T) - anatomy.centre
        self._arms = arms.reshape(*anatomy.brain.shape, 3)

    def score(self, image: Image) -> float:
        """Of an `image` where it lies."""
        pet = self._steps_in(image)
        return 0.0 if pet is None else correlation(self._steps, pet)

    def match(self, image: Image, most_steps: int = 20) -> Match:
        """The best pose of an `image` that `most_steps` lead to. They reach about 10 mm."""
        move = np.eye(4)
        for _ in range(most_steps):
            pet = self._steps_in(image.moved(move))
            if pet is None:
                return Match(np.eye(4), 0.0)
            known = np.isfinite(pet)
            slopes = self._slopes(_least_squares(self._steps[known], pet[known]))
            solution = _least_squares(np.hstack([slopes, self._steps])[known], pet[known])
            shift, (x, y, z), centre = solution[:3], solution[3:6], self._anatomy.centre
            turn = euler2mat(z=z, y=y, x=x)
            step = from_matvec(turn, centre + shift - turn @ centre)
            move = step @ move
            if distance(step, self._anatomy.points) < _CONVERGED:
                break
        return Match(move, self.score(image.moved(move)))

    def _steps_in(self, image: Image) -> HostArray | None:
        gradient = self._anatomy.gradient_of(image)
        return None if gradient is None else gradient.take(self._pairs)

    def _slopes(self, brightness: HostArray) -> HostArray:
        """(pairs, 6): how the tissues' steps change with each mm of shift and radian of turn."""
        model = np.tensordot(brightness, self._maps, 1)
        shifts = np.stack(np.gradient(model), -1) @ np.linalg.inv(self._anatomy.affine[:3, :3])
        changes = np.concatenate([shifts, np.cross(self._arms, shifts)], -1)
        return steps_of(np.moveaxis(changes, -1, 0), self._pairs)


def _least_squares(design: HostArray, values: HostArray) -> HostArray:
    """By the normal equations, which are several times quicker for so many rows."""
    solution: HostArray = np.linalg.lstsq(design.T @ design, values @ design)[0]
    return solution
