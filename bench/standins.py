"""A simulator and a policy that cost what they are told to, for measuring the engine and for testing faults.

With `bench/site` on the path, `--env.type=toy` is the simulator. `python -m bench.standins FLAGS` evaluates
the policy on it.
"""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from quickroll import Benchmark, Simulator, Step, Task
from quickroll.benchmarks.metaworld.benchmark import MetaWorld
from quickroll.interfaces.records import Array, Needs, Observation, Variant
from quickroll.interfaces.runner import ActionRequest, LoadContext, PolicyRunner, PolicySource
from quickroll.interfaces.simulation import SIMULATOR_LOG

ROOT = Path(__file__).parent.parent
SEARCH_PATH = [str(ROOT), str(ROOT / "bench/site")]


@dataclass(frozen=True)
class Toy(Benchmark):
    """A point on a plane, which succeeds when it gets far enough to the right."""

    task: str = "a,b"
    group: str = "toy"
    text: str = "push the point"
    steps: int = 12
    cameras: int = 1
    size: int = 48
    axes: int = 2
    measured: bool = False
    step_seconds: float = 0
    fault: str = ""  # kill, segfault, hang, freeze, warn or raise: in the second step of episode 1 of task a; or reset.
    fault_marker: str = ""  # If set, the fault happens once, and leaves this file.

    packages = ("quickroll-standins",)
    not_in_experiment = ("task", "group", "axes", "measured", "step_seconds", "fault", "fault_marker")
    has_expert = True
    worker_gigabytes = 0.05
    shares_a_process = True

    def tasks(self) -> list[Task]:
        return [
            Task(name, self.group, ord(name[0]) - ord("a"), self.text.replace("TASK", name), self.steps)
            for name in self.task.split(",")
        ]

    def simulator(self, task: Task) -> Simulator:
        return ToySimulator(self, task)


class ToySimulator(Simulator):
    fps = 20

    def __init__(self, flags: Toy, task: Task) -> None:
        self._flags, self._task = flags, task
        self.action_bounds = np.full(flags.axes, -1.0), np.full(flags.axes, 1.0)
        self.cameras = {f"pixels/view{number}": (flags.size, flags.size, 3) for number in range(flags.cameras)}

    def reset(self, index: int, seed: int) -> None:
        if (self._flags.fault, self._task.name, index) == ("reset", "a", 0):
            self._break()
        self._position = np.random.default_rng([seed, *self._task.name.encode()]).uniform(-0.5, 0.5, self._flags.axes)
        self._index, self._steps = index, 0

    def step(self, action: Array) -> Step:
        if action.shape != self._position.shape:
            raise ValueError(f"an action of shape {action.shape}")
        self._steps += 1
        if self._flags.fault not in ("", "reset") and (self._task.name, self._index, self._steps) == ("a", 1, 2):
            self._break()
        if self._flags.step_seconds:
            time.sleep(self._flags.step_seconds)
        self._position = self._position + 0.1 * action
        success = bool(self._position[0] > 0.7)
        return Step(float(self._position[0]), success, success)

    def state(self) -> Observation:
        return {"agent_pos": self._position}

    def render(self, camera: str) -> Array:
        return np.full(self.cameras[camera], int(self._position.sum() * 100) % 256, np.uint8)

    def measures(self) -> dict[str, float]:
        right = self._position[0]
        measures = {"passed the middle": right > 0.2, "progress": np.clip((right + 0.5) / 1.2, 0, 1), "x": right}
        return measures if self._flags.measured else {}

    def vary(self, task: Task) -> None:
        self._task = task

    def hold_action(self) -> Array:
        return np.zeros(self._flags.axes, np.float32)

    def expert_action(self) -> Array:
        return np.array([0.6, -self._position[1]], np.float32)

    def _break(self) -> None:
        if marker := self._flags.fault_marker:
            if Path(marker).exists():
                return
            Path(marker).touch()
        match self._flags.fault:
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
            case "segfault":
                ctypes.string_at(0)
            case "hang":
                ctypes.PyDLL(None).sleep(10_000)  # It keeps the interpreter's lock, as a stuck driver may.
            case "warn":
                SIMULATOR_LOG.warning("The toy creaks.")
            case _:
                raise RuntimeError("the toy broke")


@dataclass(frozen=True)
class ManyToys(Toy):
    """As many variants as LIBERO-plus, with names as long."""

    count: int = 10_030
    measured: bool = True

    kinds = ("camera", "robot", "language", "light", "background", "noise", "layout")
    usual_episodes = 1

    def tasks(self) -> list[Task]:
        return list(map(self._variant, range(self.count)))

    def _variant(self, number: int) -> Variant:
        group, kind = f"suite_{number % 4}", self.kinds[number // 4 % 7]
        base = (
            f"{group}/pick_up_the_black_bowl_number_{number // 28 % 10}_next_to_the_ramekin_and_place_it_on_the_plate"
        )
        name = f"{base}_view_{number}_0_100_0_0_initstate_0"
        return Variant(name, group, number // 4, self.text, self.steps, base, kind, 1 + number % 5, base)


@dataclass(frozen=True)
class ShortMetaWorld(MetaWorld):
    """Meta-World cut short, since stock needs minutes for one whole episode on a CPU."""

    steps: int = 12

    def tasks(self) -> list[Task]:
        return [Task(task.name, task.group, task.id, task.text, self.steps) for task in super().tasks()]

    def lerobot_flags(self) -> dict[str, Any]:
        return {"type": "metaworld", "obs_type": self.obs_type}


@dataclass
class StandIn(PolicySource, PolicyRunner):
    """Its actions depend on every observation that it asks for, and on the episode's own noise."""

    actions_per_call: int = 3
    history: int = 2
    call_seconds: float = 0

    name = "standin"
    unverifiable = ""
    path = "as a stand-in"
    card = 0
    device = "none"  # It sleeps, as a thread that waits for an accelerator does.

    def experiment(self) -> dict[str, Any]:
        return {"type": self.name, "actions_per_call": self.actions_per_call, "history": self.history}

    def load(self, context: LoadContext) -> PolicyRunner:
        PolicyRunner.__init__(self)
        self.needs = Needs(cameras=tuple(context.sample().cameras), history=self.history)
        self.batch_size = context.batch_size or context.workers
        return self

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        if not 0 < len(turns) <= self.batch_size or any(len(turn.observations) != self.history for turn in turns):
            raise ValueError("a batch of the wrong shape")
        ready = time.monotonic() + self.call_seconds
        for camera in self.needs.cameras:  # Gathered as for a real model.
            np.stack([turn.observations[-1][camera] for turn in turns])
        chunks = [self.chunk(turn) for turn in turns]
        time.sleep(max(0, ready - time.monotonic()))
        return chunks

    def chunk(self, turn: ActionRequest) -> Array:
        if not turn.memory:
            turn.memory["noise"] = np.random.default_rng(turn.job.seed)
        seen = sum(age * float(part.flat[0]) for age, one in enumerate(turn.observations, 1) for part in one.values())
        return np.sin(seen + turn.memory["noise"].normal(size=(self.actions_per_call, 2))).astype(np.float32)


def main() -> None:
    from quickroll.cli.display import Display
    from quickroll.run.session import Session
    from quickroll.settings.decoding import decode
    from quickroll.settings.flags import parse_arguments
    from quickroll.settings.options import Settings
    from quickroll.tools.evaluation import evaluate

    sys.path += SEARCH_PATH
    settings = Settings.from_flags({"env.type": "toy"} | parse_arguments(sys.argv[1:])[0])
    with Session(Display()) as session:
        summary = evaluate(session, settings, decode(StandIn, settings.policy, "policy."))
    sys.exit(0 if summary and summary.complete else 3)


if __name__ == "__main__":
    main()
