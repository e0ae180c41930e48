"""Reads a policy's actions, in any of the forms in which people return them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from quickroll.core.errors import CallError


def without_extras(answer: Any) -> Any:
    """Take the actions out of `(actions, info)` or `{"actions": actions}`."""
    if isinstance(answer, tuple) and len(answer) == 2 and (answer[1] is None or isinstance(answer[1], Mapping)):
        answer = answer[0]
    return answer.get("actions", answer.get("action", answer)) if isinstance(answer, Mapping) else answer


def as_chunk(actions: Any, action_size: int) -> Any:
    """Return an array of shape (steps, action size). Raises `CallError` unless they are one action or several."""
    if hasattr(actions, "detach"):  # A tensor, which may be on a GPU or in bfloat16.
        actions = actions.detach().float().cpu()
    if isinstance(actions, (tuple, list)) and len({np.shape(part) for part in actions}) > 1:
        raise CallError(f"it returned {len(actions)} things of different shapes. Return only the actions")
    chunk = np.asarray(actions)
    if chunk.dtype.kind not in "biuf":
        raise CallError(f"its actions are not numbers, but {str(actions)[:80]}")
    if chunk.ndim not in (1, 2) or not chunk.size or chunk.shape[-1] != action_size:
        raise CallError(
            f"its actions have shape {chunk.shape}, and the simulator takes ({action_size},) or (steps, {action_size})"
        )
    return np.array(chunk, chunk.dtype if chunk.dtype == np.float32 else np.float64, ndmin=2)
