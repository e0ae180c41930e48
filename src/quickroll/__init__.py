"""Score robot policies in simulation.

The names in `__all__` are the whole public API. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quickroll.core.errors import QuickrollError
    from quickroll.core.records import Step, Task
    from quickroll.core.simulation import Benchmark, Simulator
    from quickroll.core.user_policy import Policy
    from quickroll.results.run import Episode, Run, compare, load
    from quickroll.workflows.api import Session, evaluate

__all__ = [
    "Benchmark",
    "Episode",
    "Policy",
    "QuickrollError",
    "Run",
    "Session",
    "Simulator",
    "Step",
    "Task",
    "compare",
    "evaluate",
    "load",
]

_HOMES = {
    "Benchmark": "core.simulation",
    "Episode": "results.run",
    "Policy": "core.user_policy",
    "QuickrollError": "core.errors",
    "Run": "results.run",
    "Session": "workflows.api",
    "compare": "results.run",
    "Simulator": "core.simulation",
    "Step": "core.records",
    "Task": "core.records",
    "evaluate": "workflows.api",
    "load": "results.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quickroll' has no attribute {name!r}")
    if _HOMES[name] == "workflows.api":
        import_module("quickroll.core.errors").require_supported_system()
    return getattr(import_module(f"quickroll.{_HOMES[name]}"), name)
