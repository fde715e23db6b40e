"""How well a PET image lies on a segmentation.

The score is the multiple correlation between the PET's gradient and the gradients of the blurred
tissue maps. Each tissue's brightness is fitted, so no tracer's pattern is assumed, and gradients
care little for uptake that varies slowly from lobe to lobe.
"""

from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from zernike_gpu.kernels.device import HostArray

from .anatomy import PADDING, Anatomy
from .images import Image

LEAST_SCORE = 0.4
MOST_GAIN = 0.05
# In cells. The shifts are none, and then 11 to 14 mm in 26 directions.
_SHIFTS = np.array(
    [
        np.multiply(way, PADDING if np.count_nonzero(way) == 1 else 2)
        for way in product((0, -1, 1), repeat=3)
    ]
)
_TURN = np.radians(12)
_THINNING = 5  # One pair of cells in so many will do to compare moves.


class Fit(NamedTuple):
    score: float  # from 0 to 1
    gain: float  # in the score, from the best of the shifts and turns
    in_view: bool = True  # whether the image shows enough of the brain to be scored

    @property
    def fault(self) -> str | None:
        """Why the image is plainly out of register, if it is."""
        if self.score < LEAST_SCORE:
            return f"its alignment score is {self.score:.2f}, and {LEAST_SCORE} is needed"
        if self.gain > MOST_GAIN:
            better = f"{self.score + self.gain:.2f} if it is moved by 12 mm or 12°"
            return f"its alignment score is {self.score:.2f}, but about {better}"
        return None


def fit_of(image: Image, anatomy: Anatomy) -> Fit:
    """How well an `image` lies on the `anatomy`, where its affine puts it."""
    gradient = anatomy.gradient_of(image)
    if gradient is None:
        return Fit(0.0, 0.0, in_view=False)
    steps = anatomy.steps[::_THINNING].copy()
    moves = _moved(anatomy.pairs[::_THINNING], gradient.shape[1:])
    here, *others = (correlation(steps, gradient.take(pairs)) for pairs in moves)
    return Fit(correlation(anatomy.steps, gradient.take(anatomy.pairs)), max(others) - here)


def _moved(pairs: HostArray, shape: tuple[int, ...]) -> Iterator[HostArray]:
    """These places in a gradient after each shift, and after a turn either way about each axis."""
    axes, *along = np.unravel_index(pairs, (3, *shape))
    cells = np.array(along)
    for shift in _SHIFTS:
        yield pairs + shift @ (shape[1] * shape[2], shape[2], 1)
    arms = cells - cells.mean(1, keepdims=True)
    for one, other in permutations(range(3), 2):
        turned = cells.astype(float)
        turned[one] += arms[one] * (np.cos(_TURN) - 1) - arms[other] * np.sin(_TURN)
        turned[other] += arms[other] * (np.cos(_TURN) - 1) + arms[one] * np.sin(_TURN)
        yield np.ravel_multi_index((axes, *np.rint(turned).astype(int)), (3, *shape), mode="clip")


def correlation(tissues: HostArray, pet: HostArray) -> float:
    """Of the `pet`'s steps, where it has them, with the best mixture of the `tissues`' steps."""
    known = np.isfinite(pet)
    tissues, pet = tissues.compress(known, axis=0), pet[known]
    if (power := pet @ pet) < 1e-9:  # A uniform image.
        return 0.0
    products = pet @ tissues
    explained = np.linalg.lstsq(tissues.T @ tissues, products)[0] @ products
    return float(np.sqrt(np.clip(explained / power, 0, 1)))
