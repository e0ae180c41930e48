"""Reads a policy's actions, in any of the forms in which people return them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def without_extras(answer: Any) -> Any:
    """Take the actions out of `(actions, info)` or `{"actions": actions}`."""
    if isinstance(answer, tuple) and len(answer) == 2 and (answer[1] is None or isinstance(answer[1], Mapping)):
        answer = answer[0]
    return answer.get("actions", answer.get("action", answer)) if isinstance(answer, Mapping) else answer
