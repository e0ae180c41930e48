"""A policy that is a Python function, or a subclass of `quickroll.Policy`."""

import copy
import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from quickroll.core import user_policy
from quickroll.core.errors import CallError, QuickrollError, describe, unknown
from quickroll.core.limits import MAX_PARALLEL, require_range
from quickroll.core.notices import Notice
from quickroll.core.policy import LoadContext, Policy, PolicySource, Turn
from quickroll.core.records import Array, Needs
from quickroll.policies.plain_data import as_chunk, gives_raw_libero, lerobot_name, named

WHAT_IS_A_POLICY = (
    "Give a function from an observation to actions, a subclass of quickroll.Policy, "
    "or a LeRobot policy with its processors."
)


class PythonSource(PolicySource):
    name = "python"
    unverifiable = "a Python policy may have changed unseen"

    def __init__(self, thing: Any, rename_map: dict[str, str]) -> None:
        self._thing, self._rename_map = require_policy(thing), rename_map

    def experiment(self) -> dict[str, Any]:
        named_thing = getattr(self._thing, "func", self._thing)  # A partial's.
        named_thing = named_thing if hasattr(named_thing, "__qualname__") else type(named_thing)
        entry = f"{named_thing.__module__}:{named_thing.__qualname__}"
        return {"type": self.name, "entry": entry, "rename_map": self._rename_map}

    def load(self, context: LoadContext) -> Policy:
        return PythonPolicy(instance_of(self._thing, {}), self._rename_map, context)


def require_policy(thing: Any) -> Any:
    kind = thing if inspect.isclass(thing) else type(thing)
    if issubclass(kind, user_policy.Policy):
        return thing
    if inspect.isclass(thing) or not callable(thing):
        what = "The class" if inspect.isclass(thing) else "An object of type"
        raise QuickrollError(f"{what} {kind.__name__} is not a policy. {WHAT_IS_A_POLICY}")
    return thing


def instance_of(thing: Any, arguments: Mapping[str, Any]) -> user_policy.Policy:
    if not inspect.isclass(thing):
        return thing if isinstance(thing, user_policy.Policy) else _Function(thing)
    try:
        return cast("user_policy.Policy", thing(**arguments))
    except Exception as error:
        raise QuickrollError(f"Cannot make a {thing.__name__}: {described_with_place(error)}") from error


def described_with_place(error: Exception) -> str:
    """The user's code is at fault, and no traceback is shown."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent != Path(__file__).parent and "importlib" not in frame.filename
    ]
    return describe(error) + (f" ({frames[0].filename}, line {frames[0].lineno})" if frames else "")


class _Function(user_policy.Policy):
    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        self._function = function

    def act(self, observations: Sequence[dict[str, Any]], memories: Sequence[Any]) -> list[Any]:
        return [self._function(observation) for observation in observations]


class PythonPolicy(Policy):
    def __init__(
        self,
        own: user_policy.Policy,
        rename_map: Mapping[str, str],
        context: LoadContext,
        most_steps: int | None = None,
    ) -> None:
        super().__init__()
        sample = context.sample()
        self._own, self._rename_map, self._most_steps = own, rename_map, most_steps
        self._action_size, self._is_raw_libero = sample.action_size, gives_raw_libero(context.benchmark, sample)
        cameras = {lerobot_name(key, rename_map): key for key in sample.cameras}
        wanted = (
            list(cameras) if own.cameras is None else [own.cameras] if isinstance(own.cameras, str) else own.cameras
        )
        for name in wanted:
            if name not in cameras:
                raise unknown("camera", str(name), cameras, f"This benchmark has: {', '.join(cameras) or 'none'}.")
        require_range("A policy's batch_size", own.batch_size, 1, MAX_PARALLEL)
        self.needs = Needs(cameras=tuple(cameras[name] for name in wanted))
        self.batch_size = min(own.batch_size, context.batch_size or own.batch_size)
        self.path = (
            f"in this process, {f'in batches of up to {self.batch_size}' if self.batch_size > 1 else 'unbatched'}"
        )
        shapes = {name: sample.cameras[cameras[name]] for name in wanted}
        state = named(sample.state, "", self._is_raw_libero, rename_map)
        shapes |= {name: value.shape for name, value in state.items() if name != "task"}
        context.notify(Notice(f"It gets {', '.join(f'{name} {shape}' for name, shape in shapes.items())} and task."))

    def act(self, turns: Sequence[Turn]) -> list[Array]:
        observations = [
            named(turn.observations[-1], turn.job.task.text, self._is_raw_libero, self._rename_map) for turn in turns
        ]
        try:
            answers: Any = self._own.act(observations, [self._memory(turn) for turn in turns])
        except QuickrollError:
            raise
        except Exception as error:
            raise CallError(described_with_place(error)) from error
        if not hasattr(answers, "__len__") or len(answers) != len(turns):
            raise CallError(f"act must give one answer for each observation, and it had {len(turns)}")
        return [as_chunk(answer, self._action_size)[: self._most_steps] for answer in answers]

    def _memory(self, turn: Turn) -> Any:
        if not turn.memory:
            memory = turn.memory["own"] = self._own.start(turn.job.seed)
            try:
                copy.deepcopy(memory if self.batch_size > 1 else None)
            except Exception as error:
                raise QuickrollError(
                    f"An episode's memory cannot be copied ({describe(error)}), which a batch needs to try its rows "
                    "again. Keep that part elsewhere, or pass --eval.batch_size=1."
                ) from None
        return turn.memory["own"]
