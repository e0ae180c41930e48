"""`--env.type=gym`."""

import pickle
import re
import sys
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import util
from pathlib import Path
from typing import Any, Literal

from quickroll.benchmarks.gym.objects import InMemory, sendable
from quickroll.benchmarks.gym.portable.player import SUCCESS_KEYS
from quickroll.benchmarks.gym.simulator import GymSimulator
from quickroll.benchmarks.gym.survey import survey
from quickroll.benchmarks.held import PYTHON_FLAG, Held, versions_in
from quickroll.core.errors import QuickrollError, unknown
from quickroll.core.limits import MAX_STEPS, require_range
from quickroll.core.records import Task
from quickroll.core.scoring import MAX_REWARD, RETURN, SUCCESS, Scoring
from quickroll.core.simulation import Benchmark, Simulator
from quickroll.core.traits import Traits, WithTraits
from quickroll.process.entry import read_entry
from quickroll.process.guest import guest_command
from quickroll.settings.flags import comma_list

UNVERIFIABLE = "an environment that is in no installed package may have changed unseen"


@dataclass(frozen=True, eq=False)
class Gym(Benchmark, WithTraits):
    """Any Gymnasium environment.

    A flag that is not listed here is an argument of `gymnasium.make` or of the entry.

    Attributes:
        task: Gymnasium ids, such as `Pendulum-v1` or `panda_gym:PandaReach-v3`, separated by commas. With an entry,
            each name is passed to the function as `task`.
        entry: A function that makes an environment, or a `quickroll.Benchmark`, as `FILE.py:NAME` or `MODULE:NAME`.
        python: The Python to run the environment in, as a path or a command.
        kwargs: Arguments for the environment, for names that are also quickroll's, as in `--env.kwargs.task=lift`.
        render_camera: Give the policy the frame of `render()`, as `observation.images.render`.
        instruction: The text that the policy gets, in place of the environment's own.
        episode_length: The step limit, in place of the environment's own.
        headline: The score: `success`, `return`, `max reward` or a number in a step's info. By default it is success
            if the environment reports it, and otherwise the return.
        success_at: Whether success counts at `any step`, or only at the `last step`.
    """

    entry: str = ""
    python: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    render_camera: bool = False
    instruction: str | None = None
    episode_length: int | None = None
    headline: str = ""
    success_at: Literal["any step", "last step"] = "any step"

    worker_gigabytes = 1.0

    def __post_init__(self) -> None:
        require_range("--env.episode_length", 1 if self.episode_length is None else self.episode_length, 1, MAX_STEPS)

    def __eq__(self, other: object) -> bool:
        """A session keeps its simulators for an equal benchmark, so an entry's source counts too."""
        return isinstance(other, Gym) and (asdict(self), self._origin) == (asdict(other), other._origin)

    def names(self) -> list[str]:
        return comma_list(self.task) or [self.entry.rpartition(":")[2].strip()]

    @cached_property
    def _origin(self) -> dict[str, Any]:
        """What a worker needs to make the environments, on whichever machine it runs."""
        if isinstance(self.entry, InMemory) and self.python:
            raise QuickrollError(f"A function in memory cannot go to {PYTHON_FLAG}. Name it, as in 'FILE.py:NAME'.")
        if self.python:
            guest_command(self.python, PYTHON_FLAG)
        maker = (
            self.entry if isinstance(self.entry, InMemory) or not self.entry else read_entry(self.entry, "--env.entry")
        )
        registry = {} if self.python or self.entry else getattr(sys.modules.get("gymnasium"), "registry", {})
        specs = {name: registry[name] for name in self.names() if name in registry}
        return {"maker": maker or None, "folder": str(Path.cwd()), "specs": sendable(specs)}

    def held(self, name: str) -> Held:
        maker, arguments = self._origin["maker"], self.kwargs | ({"task": name} if self.entry and self.task else {})
        recipe = self._origin | {"name": name, "arguments": arguments, "specs": pickle.loads(self._origin["specs"])}
        recipe |= {"maker": maker.load()} if isinstance(maker, InMemory) else {}
        settings = {"episode_length": self.episode_length, "render_camera": self.render_camera}
        return Held(self.python, "quickroll.benchmarks.gym.portable.player:GymEnv", recipe=recipe, **settings)

    @cached_property
    def _found(self) -> dict[str, dict[str, Any]]:
        if not self.task and not self.entry:
            raise QuickrollError(
                "Name the environment, as in --env.task=Pendulum-v1, --env.task=PACKAGE:ID or --env.entry=FILE.py:NAME."
            )
        assert self._origin  # It travels with the benchmark.
        return survey(pickle.dumps(self), len(self.names()))

    def _all(self, part: str) -> list[str]:
        return sorted({name for found in self._found.values() for name in found[part]})

    def tasks(self) -> list[Task]:
        for name in (name for name, found in self._found.items() if not found["max_steps"]):
            raise QuickrollError(f"{name} has no step limit of its own. Give it one, as in --env.episode_length=500.")
        self.scoring()
        return [
            Task(
                name,
                re.sub(r"[^\w.-]+", "_", name).strip("._") or "task",
                0,
                self.instruction or found["prompt"] or "",
                found["max_steps"],
            )
            for name, found in self._found.items()
        ]

    def scoring(self) -> Scoring:
        silent = [name for name, found in self._found.items() if set(SUCCESS_KEYS).isdisjoint(found["reports"])]
        if not self.headline and 0 < len(silent) < len(self._found):
            raise QuickrollError(
                f"{silent[0]} reports no success, and other tasks do. Run them apart, or pass --env.headline=return."
            )
        choices = {name.lower().replace("_", " "): name for name in (*self._all("reports"), RETURN, MAX_REWARD)}
        choices |= {"is success": SUCCESS, "success": SUCCESS, "": RETURN if silent else SUCCESS}
        if not (headline := choices.get(self.headline.strip().lower().replace("_", " "))):
            raise unknown("--env.headline", self.headline, set(choices.values()))
        columns = [SUCCESS] * (not silent and headline != SUCCESS)
        return Scoring(headline, columns=columns, success_at=self.success_at)

    def experiment(self) -> dict[str, Any]:
        return {"entry": str(self.entry), "kwargs": self.kwargs, "render_camera": self.render_camera}

    def versions(self) -> dict[str, str]:
        return versions_in(self.python, self._all("packages")) if self.task or self.entry else {}

    @property
    def uses_opengl(self) -> bool:  # type: ignore[override]
        """The renderer is chosen with this Python's MuJoCo."""
        return "mujoco" in self._all("packages") and util.find_spec("mujoco") is not None

    def traits(self) -> Traits:
        if not self.task and not self.entry:
            return Traits(fetched_tasks="any Gymnasium id, or your own function")
        is_installed = all(found["is_installed"] for found in self._found.values())
        return Traits(unverifiable="" if is_installed else UNVERIFIABLE)

    def simulator(self, task: Task) -> Simulator:
        scoring = self.scoring()
        ignores_success = not self.headline and scoring.headline != SUCCESS
        return GymSimulator(self.held(task.name), ignores_success, self.instruction is not None)
