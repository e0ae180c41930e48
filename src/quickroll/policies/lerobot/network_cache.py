"""Networks that a session has loaded, for plans that differ only in how the same weights are run."""

import json
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import torch

from quickroll.bridge.configs import encode
from quickroll.bridge.families import family_of
from quickroll.interfaces.runner import LoadContext
from quickroll.process.hardware import GIGABYTE, free_gigabytes
from quickroll.process.heap import give_back_freed_memory

type Parts = tuple[Any, Any, Any]  # A policy, its preprocessor and its postprocessor.

HEADROOM = 4  # Another network is loaded beside the kept ones if this many like it would fit.


def structure(config: Any) -> str:
    """The settings from which a network is built."""
    ignored = {*family_of(config.type).read_as_it_runs, "use_amp", "pretrained_path", "pretrained_backbone_weights"}
    return json.dumps([config.type, {k: v for k, v in encode(config).items() if k not in ignored}], default=str)


def cached_or_read(
    context: LoadContext, weights: str, key: Hashable, config: Any, gigabytes: float, read: Callable[[], Parts]
) -> Parts:
    """`weights` is their hash. Networks with other weights are let go, unless a plan that is to come wants them."""
    networks: OrderedDict[tuple[str, Hashable], Parts] = context.memo.setdefault("networks", OrderedDict())
    if superseded := [kept for kept in networks if kept[0] not in (weights, *context.wanted_later)]:
        for kept in superseded:
            del networks[kept]
        give_back_freed_memory()
    key = weights, (key, structure(config))
    if key in networks:
        for name in (*family_of(config.type).read_as_it_runs, "use_amp"):
            setattr(networks[key][0].config, name, getattr(config, name))
        return networks[key]
    while networks and _free_gigabytes(torch.device(config.device)) < HEADROOM * gigabytes:
        networks.popitem()  # The newest, since a study comes back to the oldest first.
        give_back_freed_memory()
    networks[key] = read()
    return networks[key]


def _free_gigabytes(device: torch.device) -> float:
    if device.type not in ("cuda", "xpu"):
        return free_gigabytes()
    module = torch.get_device_module(device)
    module.empty_cache()
    return float(module.mem_get_info(device)[0] / GIGABYTE)
