"""The `--policy.*` flags with which a user says how a Python policy is to be read."""

from collections.abc import Container, Mapping
from typing import Any, Literal

from quickroll.core.errors import QuickrollError
from quickroll.core.limits import MAX_STEPS, require_range
from quickroll.policies.python.portable.known import NONE
from quickroll.settings.decoding import decode_value

type Declared = dict[str, Any]  # Only what differs from the defaults, so that it can go into the experiment as it is.

FLAGS: dict[str, Any] = {
    "method": str,
    "output": str,
    "reset": str,
    "stateless": bool,
    "observations": Literal["lerobot", "raw"],
    "n_action_steps": int | None,
}
SHARED_NAMES = FLAGS.keys() - {"n_action_steps"}  # A class may have an argument of the same name.


def split_declared(flags: Mapping[str, Any], parameters: Container[str]) -> tuple[Declared, dict[str, Any]]:
    """Return what is declared, and the other flags. A flag that is one of a class's `parameters` stays the class's."""
    ours = [name for name in flags if name in FLAGS and not (name in SHARED_NAMES and name in parameters)]
    decoded = {name: _decoded(name, flags[name]) for name in ours if flags[name] is not None}
    declared = {name: value for name, value in decoded.items() if value is not None and value is not False}
    require_range("--policy.n_action_steps", declared.get("n_action_steps", 1), 1, MAX_STEPS)
    if declared.get("stateless") and declared.get("reset", NONE) != NONE:
        raise QuickrollError("A policy that needs a reset is not stateless. Drop --policy.stateless or --policy.reset.")
    return declared, {name: value for name, value in flags.items() if name not in ours}


def _decoded(name: str, value: Any) -> Any:
    if name == "reset" and callable(value):
        return value
    decoded = decode_value(FLAGS[name], value, f"--policy.{name}")
    if not isinstance(decoded, str):
        return decoded
    if not (text := decoded.strip().removesuffix("()")):
        raise QuickrollError(f"--policy.{name} is empty. Give it a value, or drop the flag.")
    return NONE if name == "reset" and text.lower() in (NONE, "null") else text
