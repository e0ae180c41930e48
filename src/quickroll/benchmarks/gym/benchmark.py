"""`--env.type=gym`."""

import pickle
import re
import sys
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import util
from pathlib import Path
from typing import Any

from quickroll.benchmarks.gym.objects import InMemory, sendable
from quickroll.benchmarks.gym.portable.making import Recipe
from quickroll.benchmarks.gym.portable.player import Player, Reading
from quickroll.benchmarks.gym.portable.success import NO_KEY
from quickroll.benchmarks.gym.portable.trial import Found
from quickroll.benchmarks.gym.reading import ReadingFlags, SuccessAt, other_success, success_rule
from quickroll.benchmarks.gym.simulator import GymSimulator, Rules
from quickroll.benchmarks.gym.survey import survey
from quickroll.benchmarks.proxy import PYTHON_FLAG, hold, versions_in
from quickroll.interfaces.errors import MAX_STEPS, QuickrollError, require_range, unknown
from quickroll.interfaces.records import Task
from quickroll.interfaces.scoring import MAX_REWARD, RETURN, SUCCESS, Scoring
from quickroll.interfaces.simulation import Benchmark, Simulator
from quickroll.interfaces.spaces import FRAMES, in_words
from quickroll.process.files import path_hashes
from quickroll.process.guest import guest_command
from quickroll.process.portable.entries import read_entry
from quickroll.settings.flags import comma_list

UNVERIFIABLE = "an environment that is in no installed package may have changed unseen"
NAMES_A_FILE = "a file that the environment's flags name may read others, which may have changed unseen"
MOST_DESCRIBED = 3  # Tasks.


@dataclass(frozen=True, eq=False)
class Gym(ReadingFlags, Benchmark):
    """Any Gymnasium environment.

    A flag that is not listed here is an argument of `gymnasium.make` or of the entry.

    Attributes:
        task: Gymnasium ids, such as `Pendulum-v1` or `panda_gym:PandaReach-v3`, separated by commas. With an entry,
            each name is passed to the function as `task`.
        entry: A function that makes an environment, or a `quickroll.Benchmark`, as `FILE.py:NAME` or `MODULE:NAME`.
        python: The Python to run the environment in, as a path or a command.
        kwargs: Arguments for the environment, for names that are also quickroll's, as in `--env.kwargs.task=lift`.
        reset_options: What each reset gets as `options`, as in `--env.reset_options.goal_cell=[1,1]`.
        render_camera: Give the policy the frame of `render()`, as `observation.images.render`.
        instruction: The text that the policy gets, in place of the environment's own.
        episode_length: The step limit, in place of the environment's own.
        headline: The score: `success`, `return`, `max reward` or a number in a step's info. By default it is success
            if the environment reports it, and otherwise the return.
        success_key: The key of the success flag in a step's info, such as `solved` or `is_success.task`, or `none`.
            By default it is `is_success` or `success`.
        success_function: A function of `(env, observation, info)` that says whether the task is solved, as
            `FILE.py:NAME`.
        success_at: Whether success counts at `any step`, or only at the `last step`. By default it counts at any
            step, but at the last on Fetch and the Shadow Hand.
        action_keys: The order of a Dict action's parts in a flat vector, separated by commas.
        hold_action: The action that holds the robot still, which `--eval.latency` needs.
    """

    entry: str = ""
    python: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    reset_options: dict[str, Any] = field(default_factory=dict)
    render_camera: bool = False
    instruction: str | None = None
    episode_length: int | None = None
    headline: str = ""

    worker_gigabytes = 1.0
    catalog_summary = "any Gymnasium id, or your own function"

    def __post_init__(self) -> None:
        require_range("--env.episode_length", self.episode_length, 1, MAX_STEPS)

    def __eq__(self, other: object) -> bool:
        """A session keeps its simulators for an equal benchmark, so the code and the files count too."""
        return isinstance(other, Gym) and self._identity() == other._identity()

    def _identity(self) -> tuple[Any, ...]:
        return asdict(self), self._origin, self.function, self._files

    def names(self) -> list[str]:
        return comma_list(self.task) or [self.entry.rpartition(":")[2].strip()]

    @cached_property
    def _origin(self) -> dict[str, Any]:
        """What a worker needs to make the environments, on whichever machine it runs."""
        if self.python and any(isinstance(code, InMemory) for code in (self.entry, self.success_function)):
            raise QuickrollError(f"A function in memory cannot go to {PYTHON_FLAG}. Name it, as in 'FILE.py:NAME'.")
        if self.python:
            guest_command(self.python, PYTHON_FLAG)
        maker = (
            self.entry if isinstance(self.entry, InMemory) or not self.entry else read_entry(self.entry, "--env.entry")
        )
        registry = {} if self.python or self.entry else getattr(sys.modules.get("gymnasium"), "registry", {})
        specs = {name: registry[name] for name in self.names() if name in registry}
        return {"maker": maker or None, "folder": str(Path.cwd()), "specs": sendable(specs)}

    @cached_property
    def _files(self) -> dict[str, str]:
        return path_hashes([self.kwargs, self.reset_options])

    def recipe(self, name: str) -> Recipe:
        maker = self._origin["maker"]
        return {
            "name": name,
            "maker": maker.load() if isinstance(maker, InMemory) else maker,
            "arguments": self.kwargs | ({"task": name} if self.entry and self.task else {}),
            "folder": self._origin["folder"],
            "specs": pickle.loads(self._origin["specs"]),
        }

    def reading(self) -> Reading:
        reading = super().reading()
        reading["episode_length"], reading["render_camera"] = self.episode_length, self.render_camera
        reading["reset_options"] = self.reset_options
        return reading

    @cached_property
    def _found(self) -> dict[str, Found]:
        if not self.task and not self.entry:
            raise QuickrollError(
                "Name the environment, as in --env.task=Pendulum-v1, --env.task=PACKAGE:ID or --env.entry=FILE.py:NAME."
            )
        self._identity()  # What it reads is cached, and travels with the benchmark.
        return survey(self)

    def tasks(self) -> list[Task]:
        self.scoring()
        return [self._task(name, found) for name, found in self._found.items()]

    def _task(self, name: str, found: Found) -> Task:
        if not found["limit"] and not found["ends_itself"]:
            raise QuickrollError(f"{name} has no step limit of its own. Give it one, as in --env.episode_length=500.")
        group = re.sub(r"[^\w.-]+", "_", name).strip("._") or "task"
        steps = found["limit"][0] if found["limit"] else MAX_STEPS
        return Task(name, group, 0, self.instruction or found["prompt"] or "", steps, init_states=found["init_states"])

    def _reports_success(self, found: Found) -> bool:
        """Whether it was seen to, or the user says that it does."""
        key = self.success_key.strip().lower()
        is_said = bool(key) or self.headline.strip().lower().replace("_", " ") in ("success", "is success")
        return key != NO_KEY and (is_said or bool(found["success_source"]))

    @cached_property
    def _success_at(self) -> SuccessAt:
        usual = {found["success_at"] for found in self._found.values() if self._reports_success(found)}
        if not self.success_at and len(usual) > 1:
            raise QuickrollError(
                "Some of these tasks count success at the last step, and others at any step. Run them apart, or pass "
                "--env.success_at='any step' or 'last step'."
            )
        return self.success_at or ("last step" if "last step" in usual else "any step")

    def scoring(self) -> Scoring:
        silent = [name for name, found in self._found.items() if not self._reports_success(found)]
        if not self.headline and 0 < len(silent) < len(self._found):
            raise QuickrollError(
                f"{silent[0]} reports no success, and other tasks do. Run them apart, or pass --env.headline=return."
            )
        reports = sorted({name for found in self._found.values() for name in found["reports"]})
        choices = {name.lower().replace("_", " "): name for name in (*reports, RETURN, MAX_REWARD)}
        choices |= {"": RETURN} if silent else {"": SUCCESS, "is success": SUCCESS, "success": SUCCESS}
        if not (headline := choices.get(self.headline.strip().lower().replace("_", " "))):
            raise unknown("--env.headline", self.headline, set(choices.values()))
        columns = [] if silent else [name for name in (SUCCESS, other_success(self._success_at)) if name != headline]
        return Scoring(headline, columns=columns, success_at=self._success_at)

    def experiment(self) -> dict[str, Any]:
        always = {"entry": str(self.entry), "kwargs": self.kwargs, "render_camera": self.render_camera}
        if_any = {"reset_options": self.reset_options, "files": self._files}
        return always | {name: value for name, value in if_any.items() if value} | dict(self.changes())

    def versions(self) -> dict[str, str]:
        if not self.task and not self.entry:
            return {}
        found = {name: version for one in self._found.values() for name, version in one["versions"].items()}
        return versions_in(self.python, []) | found

    @property
    def uses_opengl(self) -> bool:  # type: ignore[override]
        """The renderer is chosen with this Python's MuJoCo."""
        has_mujoco = any("mujoco" in found["versions"] for found in self._found.values())
        return has_mujoco and util.find_spec("mujoco") is not None

    def unverified_reason(self) -> str:
        if self.success_function or not all(found["is_installed"] for found in self._found.values()):
            return UNVERIFIABLE
        return NAMES_A_FILE if self._files else ""

    def how_it_runs(self) -> str:
        return "\n".join(self._in_words(name) for name in list(self._found)[:MOST_DESCRIBED])

    def how_success_is_read(self) -> str:
        if not all(map(self._reports_success, self._found.values())):
            return ""
        named = f"info['{self.success_key.strip()}']" if self.success_key else "info['is_success'] or info['success']"
        sources = sorted({found["success_source"] or named for found in self._found.values()})
        return success_rule(" or ".join(sources), self._success_at)

    def _in_words(self, name: str) -> str:
        """How the environment is read."""
        found = self._found[name]
        limit = "{} steps, from {}".format(*found["limit"]) if found["limit"] else "its own, since it ends its episodes"
        prompt = self.instruction or found["prompt"]
        how = "is known, so only the frames that are read are drawn" if FRAMES in found["shortcuts"] else "is known"
        if found["unknown_class"]:
            how = f"has the unknown class {found['unknown_class']}, so it takes shortcuts only if you declare them"
        sentences = [
            f"{name} {how}.",
            f"Its action is {in_words(found['space'])}, and its limit is {limit}.",
            f"Its prompt is {prompt!r}." if prompt else "It has no prompt.",
        ]
        if found["reward_source"]:
            sentences.append(f"Its rewards are those that {found['reward_source']} is given.")
        if found["init_states"]:
            sentences.append(f"Its episodes take its {found['init_states']} goals in turn.")
        reseeds, counts_resets, *_ = found["seeding"]
        if reseeds:
            sentences.append("Its reset leaves a generator unseeded, so each episode seeds it.")
        if counts_resets:
            sentences.append("Its start follows its count of resets, so episode i resets it i + 1 times.")
        return " ".join(sentences)

    def simulator(self, task: Task) -> Simulator:
        found = self._found[task.name]
        reading = self.reading() | {"seeding": found["seeding"], "has_engine": found["has_engine"]}
        if found["init_states"]:
            reading["build_seed"] = 0
        reports = self._reports_success(found)
        rules = Rules(
            reports_success=reports,
            must_report=reports and not found["success_source"],
            notes_late_success=not reports and not self.headline,
            has_fixed_prompt=self.instruction is not None,
            hold_action=self.hold_action,
        )
        return GymSimulator(hold(self.python, Player, self.recipe(task.name), reading), task, rules)
