"""The shapes of the networks' layers, from which stand-in weights are made."""

from math import prod

import numpy as np

from zernike_gpu.kernels.device import HostArray


def _convolution(inputs: int, outputs: int, side: int = 3) -> tuple[int, ...]:
    return (outputs, inputs, side, side, side)


LAYERS: dict[str, dict[str, tuple[int, ...]]] = {
    "head": {
        "conv0a": _convolution(1, 8),
        "conv0b": _convolution(8, 8),
        "bn0a": (8,),
        "conv1a": _convolution(8, 16),
        "conv1b": _convolution(16, 24),
        "bn1a": (24,),
        "conv2a": _convolution(24, 24),
        "conv2b": _convolution(24, 32),
        "bn2a": (32,),
        "conv3a": _convolution(32, 48),
        "conv3b": _convolution(48, 48),
        "bn3a": (48,),
        "conv2u": _convolution(48, 24),
        "conv2v": _convolution(24 + 32, 24),
        "bn2u": (24,),
        "conv1u": _convolution(24, 24),
        "conv1v": _convolution(24 + 24, 24),
        "bn1u": (24,),
        "conv0u": _convolution(24, 16),
        "conv0v": _convolution(16 + 8, 8),
        "bn0u": (8,),
        "conv1x": _convolution(8, 4, side=1),
    },
    "affine": {
        "convaff1": _convolution(2, 16),
        "convaff2": _convolution(16, 16),
        "bnaff2": (32, 32, 32),
        "convaff3": _convolution(16, 32),
        "bnaff3": (16, 16, 16),
        "convaff4": _convolution(32, 64),
        "bnaff4": (8, 8, 8),
        "convaff5": _convolution(64, 128, side=1),
        "convaff6": _convolution(128, 12, side=4),
    },
    "hippocampus": {
        "conv0a_0": (16, 1, 1, 1, 3),
        "conv0a_1": (16, 16, 1, 3, 1),
        "conv0a": (16, 16, 3, 1, 1),
        "convf1": _convolution(16, 48),
        "bn1": (48,),
        "convout0": _convolution(48, 48),
        "convout1": _convolution(48, 48),
        "bn2": (48,),
        "convout2p": _convolution(48, 48),
        "convout2": _convolution(48, 48),
        "convlx3": _convolution(48, 48),
        "convlx5": _convolution(48, 48),
        "convlx7": _convolution(48, 16),
        "convlx8": _convolution(16, 1, side=1),
        "blur": _convolution(1, 1, side=7),
        "conv_extract": _convolution(48, 47),
        "convmix": _convolution(1 + 47, 16),
        "convout1x": _convolution(16, 1, side=1),
    },
}
"""By network, the shape of each layer's `weight`: five axes for a convolution, three for a layer
norm, and one for a batch norm."""


def stand_in_weights() -> dict[str, dict[str, HostArray]]:
    """Random arrays with the published ones' names and shapes, the same at every call.

    >>> stand_in_weights()["head"]["conv0a.weight"].shape
    (8, 1, 3, 3, 3)
    """
    rng = np.random.default_rng(0)
    weights: dict[str, dict[str, HostArray]] = {}
    for network, layers in LAYERS.items():
        weights[network] = {}
        for layer, shape in layers.items():
            if len(shape) == 5:  # This spread keeps the activations near 1.
                spread = prod(shape[1:]) ** -0.5
                parts = {"weight": rng.normal(0, spread, shape), "bias": np.zeros(shape[0])}
            else:
                parts = {"weight": rng.uniform(0.5, 2, shape), "bias": rng.normal(0, 0.1, shape)}
            if len(shape) == 1:
                parts |= {"running_mean": np.zeros(shape), "running_var": np.ones(shape)}
            for part, array in parts.items():
                weights[network][f"{layer}.{part}"] = array.astype(np.float32)
    return weights
