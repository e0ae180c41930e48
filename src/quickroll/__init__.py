"""Score robot policies in simulation.

The names in `__all__` are the whole public API. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quickroll.api.evaluation import Session, evaluate
    from quickroll.api.runs import Episode, Run, compare, load
    from quickroll.core.errors import QuickrollError
    from quickroll.core.records import Step, Task
    from quickroll.core.scoring import Scoring
    from quickroll.core.simulation import Benchmark, Simulator
    from quickroll.core.traits import Traits
    from quickroll.core.user_policy import Policy

__all__ = [
    "Benchmark",
    "Episode",
    "Policy",
    "QuickrollError",
    "Run",
    "Scoring",
    "Session",
    "Simulator",
    "Step",
    "Task",
    "Traits",
    "compare",
    "evaluate",
    "load",
]

_HOMES = {
    "Benchmark": "core.simulation",
    "Episode": "api.runs",
    "Policy": "core.user_policy",
    "QuickrollError": "core.errors",
    "Run": "api.runs",
    "Scoring": "core.scoring",
    "Session": "api.evaluation",
    "compare": "api.runs",
    "Simulator": "core.simulation",
    "Step": "core.records",
    "Task": "core.records",
    "Traits": "core.traits",
    "evaluate": "api.evaluation",
    "load": "api.runs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quickroll' has no attribute {name!r}")
    if _HOMES[name] == "api.evaluation":
        import_module("quickroll.core.errors").require_supported_system()
    return getattr(import_module(f"quickroll.{_HOMES[name]}"), name)
