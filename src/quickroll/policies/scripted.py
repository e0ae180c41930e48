"""Policies that the workers run themselves."""

from typing import Any, Literal

from quickroll.interfaces.records import Needs
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource


class InWorkerPolicy(PolicyRunner):
    def __init__(self, needs: Needs, path: str) -> None:
        super().__init__()
        self.needs, self.path = needs, path


class GivenSource(PolicySource):
    """A policy that one of quickroll's own tools has made, for episodes that are not stored."""

    name, batches = "The tool's policy", False

    def __init__(self, policy: PolicyRunner) -> None:
        self._policy = policy

    def experiment(self) -> dict[str, Any]:
        raise AssertionError("Its episodes are not stored.")

    def load(self, context: LoadContext) -> PolicyRunner:
        return self._policy


class ScriptedSource(PolicySource):
    batches = False
    unverifiable = ""

    def __init__(self, kind: Literal["expert", "random"]) -> None:
        self.name = kind
        self._needs = Needs(driver=kind)

    def experiment(self) -> dict[str, Any]:
        return {"type": self.name}

    def load(self, context: LoadContext) -> PolicyRunner:
        return InWorkerPolicy(self._needs, "inside the workers, since it reads no pixels")
