"""Two layers of LeRobot's ResNets, giving the same bits on a CPU for a fraction of the time."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torchvision.ops import FrozenBatchNorm2d

from quickroll.core.patching import patched

RESNET_POOL = {"kernel_size": 3, "stride": 2, "padding": 1, "dilation": 1, "ceil_mode": False, "return_indices": False}


@contextlib.contextmanager
def faster_layers(network: torch.nn.Module) -> Iterator[None]:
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
