"""Where a PET belongs, by its T1 and its labels, and whether that is certain enough to move it."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zernike_gpu.core.regions import Atlas
from zernike_gpu.errors import FileError
from zernike_gpu.features.images import read_image
from zernike_gpu.features.outlines import misalignment, outlined
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.kernels.device import HostArray

from .alignment import fit_of
from .anatomy import Anatomy
from .images import Image
from .matching import Match, Matcher
from .moves import NEGLIGIBLE, distance, translation
from .registration import T1Target, head_points

# Distances, in mm.
_CONFIRMED = 0.5  # If the labels put a PET within this of where it is, its T1 is not consulted.
_DOUBTFUL = 2.0  # Beyond this, a PET that is left where it is gets a note.
_PLAINLY_OFF = 2.6  # Labels from another brain, such as an atlas, can err by nearly this much.
_FAR = 10.0  # A PET that is further off was never in register, and may be someone else's.
# Scores.
_LEAST_MATCH = 0.4
_FOUND = 0.75  # At this, no other start is tried.
_TO_MOVE_FAR = 0.7
_TO_MOVE_BY_LABELS = 0.85  # Under this, labels show that a PET is off, but not exactly where to.
# Shares of the variance that the tissues leave unexplained, which a better pose explains.
_CLEAR_GAIN, _LEAST_GAIN = 0.13, 0.02


class OutOfRegisterError(Exception):
    """The message says how a PET is out of register. The caller adds its name, and a remedy."""


class Correction(NamedTuple):
    move: HostArray
    distance: float = 0.0  # mm; 0 if the PET is left where it is
    matched: bool = False  # whether the labels, with the brain's rim, bear the result out
    doubtful: bool = False  # whether they would have moved it, were they more certain


class Corrector:
    """What one scan's tracers are registered to.

    Args:
        labels: The segmentation.
        atlas: Its labels' names.
        anatomy: Its tissues.
        t1: The image that was segmented, if it is known.
        insisted: Whether the user asked for registration. The T1 must then be sound, and a PET
            is moved any distance.
    """

    def __init__(
        self, labels: LabelMap, atlas: Atlas, anatomy: Anatomy, *, t1: Path | None, insisted: bool
    ) -> None:
        self._labels, self._atlas, self._anatomy = labels, atlas, anatomy
        self._t1, self.insisted = t1, insisted
        self.t1_in_use: Path | None = None  # once it has proved sound
        self.notes: list[str] = []

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self._anatomy)

    @cached_property
    def _target(self) -> T1Target | None:
        """A bad T1 is texture's failure. The PET does without it."""
        if not self._t1:
            return None
        try:
            voxels, affine = read_image(self._t1, oriented=False)
            if fault := misalignment(voxels, affine, outlined(self._labels, self._atlas)):
                raise FileError(
                    f"{self._t1}: it is out of register with the labels: {fault}; give the T1 "
                    "that was segmented"
                )
        except FileError:
            if self.insisted:
                raise
            self.notes.append("PET did without a T1 that is unreadable, or is not on its labels")
            return None
        self.t1_in_use = self._t1
        return T1Target(Image(voxels, affine), self._anatomy)

    def correction(self, image: Image) -> Correction | None:
        """For an `image`. None if there is nothing to register it to."""
        if not self._anatomy.whole:
            return self._by_t1_alone(image, self._target) if self._target else None
        match = self._matcher.match(image)
        if match.score >= _LEAST_MATCH and self._distance(match.move) < _CONFIRMED:
            return Correction(np.eye(4), matched=True)
        if self._target:
            correction = self._by_t1(image, match, self._target)
        else:
            correction = self._by_labels(image, match)
        if correction.distance:
            self._refuse_a_mirror_image(image.moved(correction.move))
        return correction

    def _by_labels(self, image: Image, match: Match) -> Correction:
        moved = self._distance(match.move)
        if not self._overrules(match, image, np.eye(4)):
            matched = match.score >= _LEAST_MATCH and moved < _PLAINLY_OFF
            return Correction(np.eye(4), matched=matched, doubtful=moved > _DOUBTFUL)
        if moved > _FAR:
            raise OutOfRegisterError(f"the labels show it to be over {_FAR:g} mm off")
        if fit_of(image.moved(match.move), self._anatomy).score < _TO_MOVE_BY_LABELS:
            raise OutOfRegisterError(
                f"the labels show it to be about {moved:.0f} mm off, but fit it too loosely to "
                "correct that"
            )
        return Correction(match.move, moved, matched=True)

    def _by_t1(self, image: Image, match: Match, target: T1Target) -> Correction:
        others = self._other_matches(image, target)
        while match.score < _FOUND and (other := next(others, None)):
            match = max(match, other, key=lambda own: own.score)
        move = match.move
        refinement = target.refine(image.moved(move))
        if refinement is not None and not self._overrules(match, image, refinement @ move):
            # Both estimates are noisy, so the pose midway between them is better than either.
            move = (move + refinement @ move) / 2
        if (moved := self._distance(move)) > _FAR and not self.insisted:
            score = fit_of(image.moved(move), self._anatomy).score
            if score < _TO_MOVE_FAR:
                raise OutOfRegisterError(
                    f"it is {moved:.0f} mm off, and scores only {score:.2f} once it is registered"
                )
        return self._unless_negligible(move, matched=match.score >= _LEAST_MATCH)

    def _other_matches(self, image: Image, target: T1Target) -> Iterator[Match]:
        for start in self._approaches(image, target):
            match = self._matcher.match(image.moved(start))
            yield Match(match.move @ start, match.score)

    def _approaches(self, image: Image, target: T1Target) -> Iterator[HostArray]:
        """From where the heads' centres coincide, and from where the headers put it."""
        for start in (translation(target.centre - head_points(image).mean(0)), np.eye(4)):
            if (move := target.approach(image.moved(start))) is not None:
                yield move @ start

    def _by_t1_alone(self, image: Image, target: T1Target) -> Correction:
        moves = [np.eye(4), *self._approaches(image, target)]
        move = max(moves, key=lambda own: target.similarity(image.moved(own)))
        if (refinement := target.refine(image.moved(move))) is None:
            raise OutOfRegisterError("it cannot be registered to the T1")
        return self._unless_negligible(refinement @ move, matched=False)

    def _unless_negligible(self, move: HostArray, *, matched: bool) -> Correction:
        if (moved := self._distance(move)) <= NEGLIGIBLE:
            return Correction(np.eye(4), matched=matched)
        return Correction(move, moved, matched=matched)

    def _overrules(self, match: Match, image: Image, rival: HostArray) -> bool:
        """Whether the labels' pose differs from a rival's by more than their own error."""
        apart = self._distance(rival @ np.linalg.inv(match.move))
        gain = _gain(self._matcher.score(image.moved(rival)), match.score)
        return apart > NEGLIGIBLE and gain > (_LEAST_GAIN if apart > _PLAINLY_OFF else _CLEAR_GAIN)

    def _refuse_a_mirror_image(self, image: Image) -> None:
        """Registration would otherwise make it look sound, with its sides exchanged."""
        centre = self._anatomy.centre
        mirror = translation(centre) @ np.diag([-1, 1, 1, 1]) @ translation(-centre)
        mirrored = self._matcher.match(image.moved(mirror), most_steps=3)
        if _gain(self._matcher.score(image), mirrored.score) > _CLEAR_GAIN:
            raise OutOfRegisterError("it fits better with left and right exchanged")

    def _distance(self, move: HostArray) -> float:
        return distance(move, self._anatomy.points)


def _gain(score: float, better: float) -> float:
    return (better**2 - score**2) / max(1 - score**2, 1e-9)
