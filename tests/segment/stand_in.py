"""Synthetic heads, and networks one channel wide that find their bright parts.

The heads fill the template's own field of view, so the right affine is the identity.
"""

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from zernike_gpu.segment.layers import LAYERS

from ..support.studies import save

SHAPE = (91, 109, 91)
LAS = from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72])
POINTS = apply_affine(LAS, np.moveaxis(np.indices(SHAPE), 0, -1))
BRAIN_RADII = (76, 95, 69)
INTRACRANIAL_MM3 = 4 / 3 * np.pi * np.prod(BRAIN_RADII)


def ellipsoid(centre, radii):
    return np.square((POINTS - centre) / radii).sum(-1) < 1


BRAIN = ellipsoid((0, -18, 0), BRAIN_RADII)
LEFT = ellipsoid((-27, -24, -13), (7.5, 17, 7.5))
RIGHT = ellipsoid((24, -19, -10), (6.5, 16, 6.5))


def head(seed=0, left=LEFT, right=RIGHT):
    noise = np.random.default_rng(seed).normal(0, 3, SHAPE)
    return np.rint((100 + noise) * BRAIN + 100 * (left | right)).astype(np.int16)


def save_head(path, seed=0):
    return save(path, head(seed), LAS)


def thresholding_weights():
    """The brain is whatever is brighter than the image's mean, and a hippocampus far brighter."""
    weights = {network: {} for network in LAYERS}

    def put(network, layer, weight, bias=0.0):
        weight = np.asarray(weight, np.float32)
        biases = np.full(weight.shape[0] if weight.ndim == 5 else weight.shape, bias, np.float32)
        weights[network] |= {f"{layer}.weight": weight, f"{layer}.bias": biases}
        if weight.ndim == 1:
            weights[network] |= {
                f"{layer}.running_mean": 0 * weight,
                f"{layer}.running_var": weight,
            }

    for network, layers in LAYERS.items():
        for layer, shape in layers.items():  # Each passes its input on.
            put(network, layer, np.ones(shape if len(shape) == 3 else [1] * len(shape)))
    second_channel = np.reshape([0, 1], (1, 2, 1, 1, 1))
    for level in range(3):
        put("head", f"conv{level}v", second_channel)
    put("head", "conv1x", np.full((4, 1, 1, 1, 1), 20), bias=-10)
    put("affine", "convaff1", second_channel)
    put("affine", "convaff6", np.zeros((12, 1, 4, 4, 4)))
    for layer in ("conv0a_0", "conv0a_1", "conv0a", "convf1"):
        margins = [(side // 2, side // 2) for side in LAYERS["hippocampus"][layer][2:]]
        put("hippocampus", layer, np.pad(np.ones((1, 1, 1)), margins)[None, None])
    put("hippocampus", "blur", np.zeros((1, 1, 1, 1, 1)), bias=20)
    put("hippocampus", "convmix", second_channel)
    put("hippocampus", "convout1x", np.full((1, 1, 1, 1, 1), 4), bias=-17.3)
    return weights
