"""Layers that take a fraction of PyTorch's time on a CPU: two of the ResNets', and Diffusion's widest."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torchvision.ops import FrozenBatchNorm2d

from quickroll.process.portable.patching import patched

RESNET_POOL = {"kernel_size": 3, "stride": 2, "padding": 1, "dilation": 1, "ceil_mode": False, "return_indices": False}
WIDE = 4_000_000  # Weights. Below this, a matrix product is no faster than the convolution.


@contextlib.contextmanager
def faster_layers(network: torch.nn.Module) -> Iterator[None]:
    """They give the same bits."""
    with contextlib.ExitStack() as patches:
        for layer in network.modules():
            if type(layer) is torch.nn.MaxPool2d and all(getattr(layer, n) == v for n, v in RESNET_POOL.items()):
                patches.enter_context(patched(layer, forward=partial(_pool, layer.forward)))
            elif type(layer) is FrozenBatchNorm2d:
                patches.enter_context(patched(layer, forward=_normalise_with_constants(layer)))
        yield


def _pool(usual: Any, images: torch.Tensor) -> Any:
    """Rows, then columns. PyTorch's own goes pixel by pixel, to note where each maximum was."""
    if images.ndim != 4 or not images.is_contiguous():
        return usual(images)
    rows = images[:, :, 0::2].clone()
    between = images[:, :, 1::2]
    rows[:, :, : between.shape[2]].clamp_(min=between)
    rows[:, :, 1:].clamp_(min=between[:, :, : rows.shape[2] - 1])
    return torch.max_pool1d(rows.flatten(0, 1), 3, 2, 1).view(*rows.shape[:3], -1)


def _normalise_with_constants(layer: Any) -> Callable[[torch.Tensor], Any]:
    scale = layer.weight * (layer.running_var + layer.eps).rsqrt()
    shift = layer.bias - layer.running_mean * scale
    return lambda images: (images * scale[:, None, None]).add_(shift[:, None, None])


def is_wide_convolution(layer: torch.nn.Module) -> bool:
    return (
        type(layer) is torch.nn.Conv1d
        and layer.weight.numel() >= WIDE
        and (layer.groups, layer.dilation, layer.padding_mode) == (1, (1,), "zeros")
        and not isinstance(layer.padding, str)
    )


def convolve_as_a_product(layer: Any, signals: torch.Tensor) -> torch.Tensor:
    """oneDNN copies the weights into its own layout at each call, which takes longer than a few short signals do.

    A matrix product reads them where they are. It rounds otherwise.
    """
    windows = torch.nn.functional.pad(signals, layer.padding * 2).unfold(-1, *layer.kernel_size, *layer.stride)
    products = torch.nn.functional.linear(windows.transpose(-2, -3).flatten(-2), layer.weight.flatten(1), layer.bias)
    return products.transpose(-1, -2).contiguous()
