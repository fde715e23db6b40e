"""The three networks of Thyreau et al. 2018, doi:10.1016/j.media.2017.11.004.

Only this module uses PyTorch. NumPy arrays go in and come out, with a batch along their first axis.
"""

from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch.nn import functional

from zernike_gpu.errors import DeviceError
from zernike_gpu.kernels.device import HostArray

from .layers import LAYERS, stand_in_weights

Tensor: TypeAlias = Any


class Networks:
    """The networks' weights, on one device."""

    def __init__(self, weights: Mapping[str, Mapping[str, Any]], device: str) -> None:
        """`weights` holds the arrays of each network in LAYERS. `device` is "cpu" or "cuda"."""
        self._device = device
        self._layers = {name: _Layers(weights[name], device) for name in LAYERS}

    @classmethod
    def load(cls, files: Mapping[str, bytes], device: str) -> Self:
        """From the contents of each network's file, of which only the tensors are unpickled."""
        weights = {
            name: torch.load(BytesIO(contents), map_location="cpu", weights_only=True)
            for name, contents in files.items()
        }
        return cls(weights, device)

    @classmethod
    def stand_in(cls, device: str) -> Self:
        """With random weights. They do the same arithmetic, and segment nothing."""
        return cls(stand_in_weights(), device)

    def masks(self, heads: HostArray) -> HostArray:
        """From (B, 64, 64, 64) images to (B, 4, 64, 64, 64) probabilities.

        They are of the inside of the skull, the cortex, the cerebrum and one hemisphere.
        """
        return self._run(_head, "head", heads[:, None])

    def affines(self, masks: HostArray) -> HostArray:
        """(B, 4, 4) matrices from the template's cube to each head's. Both span -1 to 1."""
        intracranial, cortex_and_hemisphere = masks[:, :1], masks[:, 1::2]
        changes = self._run(_affine, "affine", cortex_and_hemisphere * intracranial)
        affines = np.tile(np.eye(4), (len(masks), 1, 1))
        affines[:, :3] += changes.reshape(-1, 3, 4)
        return affines

    def hippocampi(self, boxes: HostArray) -> HostArray:
        """From (B, 48, 72, 64) images to probabilities, which lack two voxels at each face."""
        return self._run(_hippocampus, "hippocampus", boxes[:, None])[:, 0]

    def _run(
        self, network: Callable[["_Layers", Tensor], Tensor], name: str, batch: HostArray
    ) -> HostArray:
        """A batch that does not fit on the GPU is done in halves."""
        # TF32, which cuDNN takes by default, has ten bits: labels would then depend on the device.
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        try:
            with torch.inference_mode(), exact:
                x = torch.as_tensor(np.ascontiguousarray(batch, np.float32), device=self._device)
                result: HostArray = network(self._layers[name], _channels_last(x)).cpu().numpy()
                return result
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise DeviceError(
                    "the GPU has no room for one scan; free some of its memory, use fewer jobs, "
                    "or use device 'cpu'"
                ) from None
        return np.concatenate([self._run(network, name, half) for half in np.array_split(batch, 2)])


def gpu_memory() -> int | None:
    """The bytes that are free on PyTorch's current card, or None if it can use none."""
    return int(torch.cuda.mem_get_info()[0]) if torch.cuda.is_available() else None


def _channels_last(x: Tensor) -> Tensor:
    """In this layout, convolutions need not reorder their inputs and outputs."""
    return x.to(memory_format=torch.channels_last_3d) if x.ndim == 5 else x


class _Layers:
    """One network's layers, under the names that they have in its file."""

    def __init__(self, weights: Mapping[str, Any], device: str) -> None:
        self._weights = {
            name: _channels_last(torch.as_tensor(array, device=device))
            for name, array in weights.items()
        }

    def convolve(
        self, name: str, x: Tensor, *, padded: bool = True, spare_channels: int = 0
    ) -> Tensor:
        """Any `spare_channels` come first in the result, and hold zeros."""
        kernel, bias = self._of(name, "weight", "bias")
        if spare_channels:
            kernel = torch.cat([torch.zeros_like(kernel[:spare_channels]), kernel])
            bias = torch.cat([torch.zeros_like(bias[:spare_channels]), bias])
        padding = [side // 2 if padded else 0 for side in kernel.shape[2:]]
        return functional.conv3d(x, kernel, bias, padding=padding)

    def batch_norm(self, name: str, x: Tensor) -> Tensor:
        """By the training set's statistics, so that no scan depends on the others in its batch."""
        mean, variance, scale, shift = self._of(
            name, "running_mean", "running_var", "weight", "bias"
        )
        return functional.batch_norm(x, mean, variance, scale, shift, training=False)

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        scale, shift = self._of(name, "weight", "bias")
        return functional.layer_norm(x, scale.shape, scale, shift)

    def _of(self, layer: str, *parts: str) -> list[Tensor]:
        return [self._weights[f"{layer}.{part}"] for part in parts]


def _halved(x: Tensor) -> Tensor:
    return functional.max_pool3d(x, 2)


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode="nearest")


def _head(layers: _Layers, x: Tensor) -> Tensor:
    """A U-Net of four levels."""
    elu = functional.elu_
    levels: list[Tensor] = []
    for level in range(4):
        x = elu(layers.convolve(f"conv{level}a", _halved(x) if level else x))
        x = elu(layers.batch_norm(f"bn{level}a", layers.convolve(f"conv{level}b", x)))
        levels.append(x)
    for level in (2, 1, 0):
        x = elu(layers.convolve(f"conv{level}u", _doubled(x)))
        x = torch.cat([x, levels[level]], dim=1)
        x = elu(layers.batch_norm(f"bn{level}u", layers.convolve(f"conv{level}v", x)))
    return layers.convolve("conv1x", x).sigmoid_()


def _affine(layers: _Layers, x: Tensor) -> Tensor:
    """Four halvings, and then the twelve numbers by which the affine differs from the identity."""
    x = _halved(layers.convolve("convaff1", x).relu_())
    for level in (2, 3, 4):
        x = layers.layer_norm(f"bnaff{level}", layers.convolve(f"convaff{level}", x))
        x = _halved(x.relu_())
    return layers.convolve("convaff6", layers.convolve("convaff5", x).relu_(), padded=False)


def _hippocampus(layers: _Layers, x: Tensor) -> Tensor:
    """A draft from two residual blocks at lower resolutions, which the fine detail then refines."""
    for name in ("conv0a_0", "conv0a_1", "conv0a", "convf1"):
        x = layers.convolve(name, x, padded=False).relu_()
    detail = x

    for norm, first, second in (("bn1", "convout0", "convout1"), ("bn2", "convout2p", "convout2")):
        x = _halved(x)
        residual = layers.convolve(first, layers.batch_norm(norm, x)).relu_()
        x = layers.convolve(second, residual).add_(x).relu_()
    x = layers.convolve("convlx3", x).relu_()
    for name in ("convlx5", "convlx7"):
        x = layers.convolve(name, _doubled(x)).relu_()
    draft = layers.convolve("convlx8", x).sigmoid_()

    attention = layers.convolve("blur", draft).sigmoid_()
    # The draft joins these 47 channels as the first. Leaving room for it saves copying them.
    x = layers.convolve("conv_extract", detail.mul_(attention), spare_channels=1)
    functional.leaky_relu_(x)[:, :1] = draft
    x = layers.convolve("convmix", x).relu_()
    return layers.convolve("convout1x", x).sigmoid_()
