"""`quickroll doctor --json`: each way of running a policy on this machine's devices, against the plain loop."""

import platform
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.benchmarks.registry import BUILT_IN
from quickroll.bridge.versions import installed_version
from quickroll.interfaces.errors import describe
from quickroll.interfaces.notices import Progress
from quickroll.interfaces.runner import PolicySource
from quickroll.interfaces.simulation import Benchmark, installed_versions
from quickroll.policies.registry import CheckpointSource
from quickroll.process.gpus import visible_gpus
from quickroll.process.hardware import free_gigabytes, usable_cores
from quickroll.run.session import Session
from quickroll.tools.doctor import Finding
from quickroll.tools.trial_run import TrialResult, TrialRun, disagreement

PACKAGES = ("quickroll", "lerobot", "torch", "gymnasium", "mujoco", "numpy")


class Setup(NamedTuple):
    name: str
    family: str
    batch_size: int = 1
    replicas: int = 1


def device_report(findings: Sequence[Finding]) -> dict[str, Any]:
    """The set-ups are tried on the first built-in simulator that the findings show to work."""
    working = next((one.subject for one in findings if one.verdict == "ok" and one.subject in BUILT_IN), None)
    return {
        "system": platform.platform(),
        "versions": installed_versions(PACKAGES) | {"python": platform.python_version()},
        "cores": usable_cores(),
        "free_gigabytes": round(free_gigabytes(), 1),
        "gpus": [{"name": gpu.name, "gigabytes": round(gpu.gigabytes, 1)} for gpu in visible_gpus()],
        "findings": list(map(asdict, findings)),
        "benchmark": working,
        "paths": list(try_each_way(BUILT_IN[working]())) if working and installed_version() else [],
    }


def try_each_way(benchmark: Benchmark) -> Iterator[dict[str, Any]]:
    """A set-up that fails is reported, and the others are still tried."""
    replicas = max(2, len(visible_gpus()))
    setups = [
        Setup("chunks", "act"),
        Setup("batches", "act", batch_size=replicas),
        Setup("batches with each episode's own noise", "diffusion", batch_size=replicas),
        Setup("replicas", "act", replicas=replicas),
    ]
    with tempfile.TemporaryDirectory() as folder, Session(Progress()) as session:
        trial = TrialRun(session, benchmark, session.local.renderer(benchmark), episodes=replicas)

        @cache
        def saved_and_plain(family: str) -> tuple[PolicySource, TrialResult]:
            fast, plain = trial.sources(family)
            fast.save(Path(folder, family))  # Only a checkpoint can be loaded in other processes.
            return CheckpointSource(Path(folder, family), {}, {}), trial.run(plain, batch_size=1)

        for setup in setups:
            try:
                saved, plain = saved_and_plain(setup.family)
                result = trial.run(saved, setup.batch_size, setup.replicas)
                figures, problem = _figures(result, plain), disagreement(result, plain) or _shortfall(result, setup)
            except Exception as error:
                figures, problem = {}, describe(error)
            yield {"name": setup.name, "policy": setup.family, "agrees": problem is None, "problem": problem} | figures


def _figures(result: TrialResult, plain: TrialResult) -> dict[str, Any]:
    return {
        "device": result.device,
        "path": result.path,
        "batch_size": result.batch_size,
        "replicas": result.replicas,
        "steps_a_second": round(result.steps_a_second, 1),
        "plain_steps_a_second": round(plain.steps_a_second, 1),
        "notices": list(result.notices),
    }


def _shortfall(result: TrialResult, setup: Setup) -> str | None:
    """A run falls back to a simpler way without failing, and that one would agree."""
    if result.batch_size < setup.batch_size:
        return f"it ran {result.path}"
    return f"only {result.replicas} of {setup.replicas} replicas ran" if result.replicas < setup.replicas else None
