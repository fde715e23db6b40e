"""Scoring people as if their groups were matched on the confounds. No model is changed by it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from zernike_gpu.kernels.device import Array, Device, HostArray

from .confounds import Confound
from .targets import Contrast, Target

_PENALTY = 1 / 3  # scikit-learn's C = 3. Many small sites need one, and a stronger one leaks.
_CLEARLY_ONE_GROUP = 5  # People at a level, none of whom is in the other group.
_RUN = 8  # People in a stratum, in order of propensity.
_MOST_STEPS, _LONGEST_STEP, _LAST_STEP = 100, 2.0, 1e-9


def expit(xp: Any, x: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(x / 2)


def fit_logistic(
    xp: Any, design: Array, y: Array, penalties: Array, weights: Array | float = 1.0
) -> tuple[Array, Array]:
    """The coefficients, by Newton's method, and the information matrix. `y` may hold fractions."""
    beta = xp.zeros(design.shape[1])
    for _ in range(_MOST_STEPS):
        p = expit(xp, design @ beta)
        information = design.T * (weights * p * (1 - p)) @ design + xp.diag(penalties)
        step = xp.linalg.solve(information, design.T @ (weights * (y - p)) - penalties * beta)
        longest = float(abs(step).max())
        beta = beta + step * (_LONGEST_STEP / max(longest, _LONGEST_STEP))
        if longest < _LAST_STEP:
            break
    return beta, information


@dataclass(frozen=True)
class Matching:
    """The confounds of one target's people."""

    confounds: list[Confound]  # those that vary among them
    unknown: list[str]  # the names of those that a whole group lacks
    inseparable: list[str]  # the names of those that cannot be told apart from the target

    @classmethod
    def of(
        cls,
        target: Target,
        rows: HostArray,
        confounds: Sequence[Confound],
        covariates: Sequence[Confound],
    ) -> Self:
        """`target` has only these `rows` of the cohort. Covariates are only checked."""
        varying = [own for each in confounds if (own := each.take(rows)).varies]
        known = [each for each in varying if each.is_known_in(target)]
        checked = known + [own for each in covariates if (own := each.take(rows)).varies]
        return cls(
            confounds=known,
            unknown=_names([each for each in varying if not each.is_known_in(target)]),
            inseparable=_names([each for each in checked if each.gives_away(target)]),
        )

    @property
    def names(self) -> list[str]:
        return _names(self.confounds)

    @property
    def is_possible(self) -> bool:
        return bool(self.confounds) and not self.inseparable

    def terms(self) -> HostArray:
        return np.hstack([confound.basis() for confound in self.confounds])

    def expected(self, target: Target, device: Device) -> HostArray | None:
        """Each person's target as the confounds predict it: for groups, the propensity."""
        if not self.is_possible:
            return None
        xp, y = device.xp, target.values
        design = np.column_stack([np.ones(len(y)), self.terms()])
        if not isinstance(target, Contrast):
            fitted: HostArray = design @ np.linalg.lstsq(design, y)[0]
            return fitted

        # The penalty would leave some weight with people who plainly have no counterparts.
        matchable = np.ones(len(y), bool)
        for confound in self.confounds:
            if confound.is_category:
                codes = confound.codes
                sizes, positives = np.bincount(codes), np.bincount(codes, y)
                one_group = (positives == 0) | (positives == sizes)
                matchable &= ~(one_group & (sizes >= _CLEARLY_ONE_GROUP))[codes]
        penalties = np.append(1e-9, np.full(design.shape[1] - 1, _PENALTY))
        terms, weights = device.put(design), device.put(matchable.astype(float))
        beta, _ = fit_logistic(xp, terms, device.put(y), device.put(penalties), weights)
        return np.where(matchable, device.get(expit(xp, terms @ beta)), y)

    def strata(self, expected: HostArray, rng: np.random.Generator) -> HostArray:
        """Within which labels are permuted: a lone category's levels, or runs of like people."""
        if len(self.confounds) == 1 and self.confounds[0].is_category:
            return self.confounds[0].codes
        # Rounded, so that people with the same confounds tie, and then fall in no group's order.
        order = np.lexsort((rng.random(len(expected)), expected.round(9)))
        runs = max(1, len(expected) // _RUN)
        return np.argsort(order) * runs // len(expected)


def _names(confounds: Sequence[Confound]) -> list[str]:
    return list(dict.fromkeys(confound.name for confound in confounds))
