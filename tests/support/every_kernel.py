"""Runs every kernel on awkward and faulty input, for compute-sanitizer to watch."""

import cupy
import numpy as np

import zernike_gpu as zg
from zernike_gpu import synthetic
from zernike_gpu.classify.solvers import fit
from zernike_gpu.kernels.logistic import candidate_aucs
from zernike_gpu.kernels.samples import Samples
from zernike_gpu.kernels.series import sum_series
from zernike_gpu.moments.engine import compute
from zernike_gpu.moments.projections import to_descriptors
from zernike_gpu.moments.settings import Settings

from . import solids

cupy.cuda.set_allocator(None)  # A pool would hide overruns inside its own blocks.
rng = np.random.default_rng(0)
masks = [zg.Mask(rng.random(size) < 0.3) for size in [(1, 1, 9), (17, 13, 11), (9, 1, 2)]]
masks.insert(1, zg.Mask(np.zeros((3, 3, 3))))
blob = synthetic.surface(solids.blob(rng))
meshes = [solids.box(), zg.Mesh(blob.vertices, blob.faces + 1), solids.spindle(257), blob]
for settings, shapes, faulty in (
    (Settings(), masks + meshes, [1, 5]),
    (Settings(order=7, precision="float32"), meshes, [1]),
    (Settings(order=22), meshes, [1]),
    (Settings(mode="voxel"), masks, [1]),
    (Settings(mode="voxel", order=3), [zg.Mask(m.array, weights=m.array) for m in masks], [1]),
):
    projection = to_descriptors(settings.order, settings.chebyshev)
    results = compute(shapes, settings, projection, zg.select_device("cuda"), keep_going=True)
    assert sorted(results.problems) == faulty, results.problems

signs = np.repeat([-1, 1], [7, 12])
gpu, designs = zg.select_device("cuda"), cupy.asarray(rng.normal(size=(3, 19, 5)))
samples = Samples.of(gpu, rng.integers(1, 3, (3, 19)) * (rng.random((3, 19)) < 0.8), signs)
Cs, scored = cupy.asarray(np.tile([0.1, 1, 10], (6, 1))), cupy.asarray(rng.random((3, 19)) < 0.5)
assert np.isfinite(gpu.get(fit(gpu, "batched", designs, samples, Cs, scored).b)).all()
assert gpu.get(candidate_aucs(gpu, designs, designs[..., :2].copy(), samples, True)).min() > 0

for order, count in ((0, 1), (7, 257), (60, 31)):
    coefficients = rng.normal(size=(order + 1, order + 1, order // 2 + 1, 2))
    points = rng.uniform(-0.5, 0.5, (count, 3))
    assert np.isfinite(gpu.get(sum_series(gpu, coefficients, points))).all()

assert np.isfinite(zg.align([blob, solids.spindle(257), blob], device=gpu).residuals).all()
