"""The tests at every vertex, against nilearn and on data with no effect."""

import numpy as np
import pytest
from scipy import ndimage

from bench import surfaces
from zernike_gpu.classify import vertices
from zernike_gpu.classify.vertices import Surface, vertex_tests
from zernike_gpu.kernels.device import CPU


def smooth_noise(rng, people, count):
    return 3 * ndimage.gaussian_filter1d(rng.normal(size=(people, count)), 3, axis=1)


def run(parts, target, count=999, strata=None, device=CPU):
    strata = np.zeros(len(target)) if strata is None else strata
    return vertex_tests(parts, target, strata, count, np.random.default_rng(0), device)


@pytest.mark.parametrize("is_number", [False, True])
def test_t_and_p_are_nilearns(device, rng, is_number):
    from nilearn.mass_univariate import permuted_ols

    target = rng.normal(size=60) if is_number else np.arange(60) % 2.0
    nuisance = rng.normal(size=(60, 2)) + target[:, None] / 2
    values = smooth_noise(rng, 60, 200) + nuisance[:, :1] + 5
    values += np.outer(target / target.std(), np.linspace(-0.7, 0.7, 200))
    halves = [Surface(part, nuisance) for part in np.split(values, [80], axis=1)]
    difference, t, p = map(np.concatenate, zip(*run(halves, target, 3999, device=device)))
    theirs = permuted_ols(target[:, None], values, nuisance, n_perm=3999, random_state=0, verbose=0)
    assert t == pytest.approx(theirs["t"][0], abs=1e-8)
    # Three standard errors of the difference between two such p, at their largest.
    assert p == pytest.approx(10 ** -theirs["logp_max_t"][0], abs=0.034)
    assert ((p > 0.01) & (p < 0.2)).sum() > 5
    design = np.column_stack([target, nuisance, np.ones(60)])
    assert difference == pytest.approx(np.linalg.lstsq(design, values)[0][0])


@pytest.mark.parametrize("confound", ["none", "age", "site"])
def test_the_family_wise_error_is_held(rng, confound):
    """A quick version of `python -m bench.surfaces`."""
    false = [surfaces.false_map(smooth_noise(rng, 60, 100), seed, confound) for seed in range(300)]
    assert 0.015 <= np.mean(false) <= 0.08


def test_results_do_not_depend_on_the_memory(rng, monkeypatch):
    parts, target = [Surface(smooth_noise(rng, 31, 50), np.empty((31, 0)))], np.arange(31) % 2.0
    strata = rng.integers(5, size=31)
    (whole,) = run(parts, target, 99, strata)
    monkeypatch.setattr(vertices, "CPU_BYTES", 100_000)
    assert (run(parts, target, 99, strata)[0].p_fwe == whole.p_fwe).all()


def test_what_does_not_vary_has_no_test(rng):
    target, values = np.arange(20) % 2.0, smooth_noise(rng, 20, 5)
    values[:, 2] = 0.3
    plain, given_away = run(
        [Surface(values, values[:, :0]), Surface(values, target[:, None])], target
    )
    assert np.isnan(plain.p_fwe).tolist() == [False, False, True, False, False]
    assert np.isnan(given_away).all()
