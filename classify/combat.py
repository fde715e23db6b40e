"""ComBat (Johnson et al. 2007; Fortin et al. 2017), fitted on each split's training people.

Each site's mean and variance of each feature are estimated under priors that all the features
share, and removed. What the covariates explain is kept. The target plays no part.
"""

from typing import Any, NamedTuple

import numpy as np

from zernike_gpu.kernels.device import Array

_CONVERGED = 1e-4  # The authors' own rule, with which the results equal their program's.
_MOST_STEPS = 1000
_ENOUGH_FEATURES = 10
_FEWEST_PEOPLE, _FEWEST_WITHOUT_PRIORS = 2, 5


class Combat(NamedTuple):
    """With m = mean + covariates @ slopes, a feature x becomes m + (x - m - shift) * scale."""

    mean: Array  # (splits, 1, features)
    slopes: Array  # (splits, covariates, features)
    shift: Array  # (splits, sites, features)
    scale: Array

    def apply(self, features: Array, sites: Array, covariates: Array) -> Array:
        """`sites` is (people, sites), with a 1 for each person's. All 0 is an average site."""
        kept = self.mean + covariates @ self.slopes
        return kept + (features - kept - sites @ self.shift) * (1 + sites @ (self.scale - 1))


def fit_combat(xp: Any, features: Array, sites: Array, covariates: Array, trains: Array) -> Combat:
    """From (people, features), (splits, people, covariates) and (splits, people) of 1 or 0.

    A site with too few training people is left as it is, as one that was never seen is.
    """
    members = sites.T * trains[:, None]  # (splits, sites, people)
    sizes = members.sum(2, keepdims=True)
    people = sizes.sum(1, keepdims=True)
    site_means = members @ features / xp.maximum(sizes, 1)
    residuals = (features - sites @ site_means) * trains[..., None]
    slopes = xp.zeros((len(trains), covariates.shape[2], features.shape[1]))
    if covariates.shape[2]:
        site_covariates = members @ covariates / xp.maximum(sizes, 1)
        within = (covariates - sites @ site_covariates) * trains[..., None]
        normal = within.swapaxes(1, 2) @ within
        # A category's indicators are collinear, and a covariate may be constant within sites.
        spread = ((covariates * trains[..., None]) ** 2).sum(1)[:, None]
        ridge = xp.eye(covariates.shape[2]) * (1e-11 * spread + 1e-100)
        slopes = xp.linalg.solve(normal + ridge, within.swapaxes(1, 2) @ residuals)
        residuals = residuals - within @ slopes
        site_means = site_means - site_covariates @ slopes

    mean = (sizes * site_means).sum(1, keepdims=True) / people
    squares = members @ residuals**2
    variance = squares.sum(1, keepdims=True) / people
    varies = variance > (1e-11 * mean) ** 2
    variance = xp.where(varies, variance, 1)
    enough = varies.sum(2, keepdims=True) >= _ENOUGH_FEATURES
    fitted = varies & (sizes >= xp.where(enough, _FEWEST_PEOPLE, _FEWEST_WITHOUT_PRIORS))
    sizes = xp.maximum(sizes, 2)
    location, spread = _posteriors(
        xp,
        locations=(site_means - mean) / xp.sqrt(variance),
        spreads=squares / variance / (sizes - 1),
        sizes=sizes,
        fitted=fitted,
    )
    fitted = fitted & (spread > 1e-12)
    shift = xp.where(fitted, location * xp.sqrt(variance), 0)
    return Combat(mean, slopes, shift, scale=1 / xp.sqrt(xp.where(fitted, spread, 1)))


def _posteriors(
    xp: Any, locations: Array, spreads: Array, sizes: Array, fitted: Array
) -> tuple[Array, Array]:
    """Each site's mean and variance of each standardised feature: the papers' γ* and δ*²."""

    def across_features(values: Array) -> tuple[Array, Array]:
        count = fitted.sum(2, keepdims=True)
        mean = (values * fitted).sum(2, keepdims=True) / xp.maximum(count, 1)
        squares = ((values - mean) ** 2 * fitted).sum(2, keepdims=True)
        return mean, squares / xp.maximum(count - 1, 1)

    def relative(new: Array, old: Array) -> Array:
        return xp.where(fitted & (old != 0), abs(new - old) / xp.where(old != 0, old, 1), 0)

    prior_location, tau2 = across_features(locations)
    m, s2 = across_features(spreads)
    location, spread = locations, spreads
    going = fitted.any(2, keepdims=True)
    for _ in range(_MOST_STEPS):
        new_location = tau2 * sizes * locations + spread * prior_location
        new_location /= xp.maximum(tau2 * sizes + spread, np.finfo(float).tiny)
        squares = (sizes - 1) * spreads + sizes * (locations - new_location) ** 2
        # The inverse gamma prior's terms are times s2, so that a lone feature needs no other rule.
        new_spread = s2 * (squares / 2 + m) + m**3
        new_spread /= xp.maximum(s2 * (sizes / 2 + 1) + m**2, np.finfo(float).tiny)
        change = xp.maximum(relative(new_location, location), relative(new_spread, spread))
        location = xp.where(going, new_location, location)
        spread = xp.where(going, new_spread, spread)
        going = going & (change.max(2, keepdims=True) > _CONVERGED)
        if not going.any():
            break
    return location, spread
