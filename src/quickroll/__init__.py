"""Score robot policies in simulation.

The names in `__all__` are the whole public API. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quickroll.api.evaluation import Session, evaluate
    from quickroll.api.figures import Table, plot, table
    from quickroll.api.runs import Episode, Run, compare, load
    from quickroll.interfaces.errors import QuickrollError
    from quickroll.interfaces.policy import Policy
    from quickroll.interfaces.records import Step, Task
    from quickroll.interfaces.scoring import Scoring
    from quickroll.interfaces.simulation import Benchmark, Simulator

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
    "Table",
    "Task",
    "compare",
    "evaluate",
    "load",
    "plot",
    "table",
]

_HOMES = {
    "Benchmark": "interfaces.simulation",
    "Episode": "api.runs",
    "Policy": "interfaces.policy",
    "QuickrollError": "interfaces.errors",
    "Run": "api.runs",
    "Scoring": "interfaces.scoring",
    "Session": "api.evaluation",
    "compare": "api.runs",
    "Simulator": "interfaces.simulation",
    "Step": "interfaces.records",
    "Task": "interfaces.records",
    "evaluate": "api.evaluation",
    "load": "api.runs",
    "plot": "api.figures",
    "table": "api.figures",
    "Table": "api.figures",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quickroll' has no attribute {name!r}")
    if _HOMES[name] == "api.evaluation":
        import_module("quickroll.interfaces.errors").require_supported_system()
    return getattr(import_module(f"quickroll.{_HOMES[name]}"), name)
