"""Finding what a policy remembers of an episode: whatever its `reset` clears."""

from collections import deque
from typing import Any

import torch

from quickroll.policies.lerobot.model import Model

DEEPEST = 4


def remembered(model: Model) -> list[str]:
    """The attributes that a reset changes now. It leaves the model reset."""
    before = _snapshot(model)
    model.start_episode()
    after = _snapshot(model)
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def _snapshot(model: Model) -> dict[str, Any]:
    return {
        f"{path}.{name}".lstrip("."): _summary(value, DEEPEST)
        for path, module in model.policy.named_modules()
        for name, value in (vars(module) | dict(module.named_buffers(recurse=False))).items()
        if name not in ("_parameters", "_buffers", "_modules")
    }


def _summary(value: Any, depth: int) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, None if value.is_meta else repr(value.sum().item())
    if value is None or isinstance(value, bool | int | float | str):
        return repr(value)
    if not depth or isinstance(value, torch.nn.Module | type):
        return None
    if isinstance(value, list | tuple | deque):
        return [_summary(item, depth - 1) for item in value]
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return {key: _summary(inner, depth - 1) for key, inner in fields.items()}
