"""A policy that is a Python function or object, in this process or in a guest."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from quickroll.core.elsewhere import PolicyElsewhere
from quickroll.core.errors import CallError, ProcessLostError, unknown
from quickroll.core.limits import MAX_PARALLEL, require_range
from quickroll.core.notices import Notice, warning
from quickroll.core.policy import Abort, LoadContext, Policy, PolicySource, Turn
from quickroll.core.records import Array, Needs
from quickroll.policies.plain_data import gives_raw_libero, lerobot_name, named
from quickroll.policies.python.portable.adapters import require_policy
from quickroll.policies.python.portable.host import HeldPolicy

MAX_HISTORY = 1000
CANNOT_RESET = (
    "the policy's reset() is never called, because it requires arguments that quickroll cannot supply. Whatever the "
    "policy remembers is therefore shared among episodes. Let reset() require nothing but seed, task or instruction."
)
DRAWS_IN_A_BATCH = (
    "Going on at batch size 1, because the policy draws from a global random number generator, which cannot give each "
    "row of a batch its own episode's numbers. Draw from a generator in each episode's memory to keep the batches."
)

type Caller = Callable[..., Any]  # Calls a method of a `HeldPolicy` by its name.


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
        return PythonPolicy(
            lambda: in_this_process(HeldPolicy(None, {}, self._thing)), "in this process", self._rename_map, context
        )


def in_this_process(held: HeldPolicy) -> Caller:
    return lambda method, **arguments: getattr(held, method)(**arguments)


class PythonPolicy(PolicyElsewhere):
    def __init__(
        self,
        start: Callable[[], Caller],
        where: str,
        rename_map: Mapping[str, str],
        context: LoadContext,
        most_steps: int | None = None,
    ) -> None:
        super().__init__(context.notify)
        self._start, self._call, self._rename_map, self._most_steps = start, start(), rename_map, most_steps
        self.borrowed.callback(self._release)
        try:
            self._fit(self._call("settings"), where, context)
        except BaseException:
            self.close()
            raise

    def _fit(self, settings: dict[str, Any], where: str, context: LoadContext) -> None:
        sample, self._history = context.sample(), settings["history"]
        self._is_raw_libero = gives_raw_libero(context.benchmark, sample)
        shapes = sample.cameras | sample.sensors
        keys = {lerobot_name(key, self._rename_map): key for key in shapes}
        wanted = list(keys)[: len(sample.cameras)] if settings["cameras"] is None else settings["cameras"]
        for name in (name for name in wanted if name not in keys):
            raise unknown("camera", name, keys, f"This benchmark has: {', '.join(keys) or 'none'}.")
        require_range("A policy's batch_size", settings["batch_size"], 1, MAX_PARALLEL)
        require_range("A policy's history", 1 if self._history is None else self._history, 1, MAX_HISTORY)
        self.needs = Needs(
            cameras=tuple(keys[name] for name in wanted),
            history=self._history or 1,
            every_camera=settings["cameras"] is None,
        )
        self.one_at_a_time = settings["remembers"]
        self.batch_size = 1 if self.one_at_a_time else min(settings["batch_size"], context.batch_size or MAX_PARALLEL)
        batching = f"in batches of up to {self.batch_size}" if self.batch_size > 1 else "unbatched"
        through = "" if settings["method"] in (None, "act") else f", through its {settings['method']}()"
        pace = "one episode at a time, since it has a reset()" if self.one_at_a_time else batching
        self.path = f"{where}{through}, {pace}"
        state = named(sample.state, "", self._is_raw_libero, self._rename_map)
        given = {name: shapes[keys[name]] for name in wanted} | {
            name: state[name].shape for name in state if name != "task"
        }
        lead = (self._history,) if self._history else ()
        context.notify(
            Notice(f"It gets {', '.join(f'{name} {(*lead, *shape)}' for name, shape in given.items())} and task.")
        )
        if settings["cannot_reset"]:
            context.notify(warning(CANNOT_RESET))

    def ask(self, turns: Sequence[Turn], numbers: list[int], ended: list[int]) -> list[Array | Abort]:
        rows = [self._row(turn, number) for turn, number in zip(turns, numbers, strict=True)]
        return list(map(self._read, self._call("answers", rows=rows, ended=ended, batches=self.batch_size > 1)))

    def revive(self) -> None:
        self._call = self._start()

    def _row(self, turn: Turn, number: int) -> dict[str, Any]:
        task = turn.job.task
        *earlier, seen = (named(one, task.text, self._is_raw_libero, self._rename_map) for one in turn.observations)
        if self._history:
            seen |= {name: np.stack([one[name] for one in (*earlier, seen)]) for name in seen if name != "task"}
        about = {"suite": task.group, "name": task.name, "id": task.id, "max_steps": task.max_steps}
        return {
            "number": number,
            "seed": turn.job.seed,
            "task": about,
            "restart": turn.restart,
            "observation": seen,
            "action_space": turn.action_space,
        }

    def _read(self, answer: Any) -> Array | Abort:
        if not isinstance(answer, dict):
            return np.asarray(answer[: self._most_steps])
        if answer.get("again") == "drew in a batch":
            self.batch_size = 1
            self._notify(Notice(DRAWS_IN_A_BATCH, "speed"))
        return Abort(f"The policy failed: {answer.get('error') or answer['again']}", blameless="again" in answer)

    def _release(self) -> None:
        with contextlib.suppress(ProcessLostError, CallError):
            self._call("close")
