"""A policy that is a Python function or object, in this process or in a guest."""

import contextlib
import inspect
import json
import os
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from quickroll.interfaces.errors import MAX_PARALLEL, MAX_STEPS, QuickrollError, require_range, unknown
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.observations import PROMPT, prompt_of
from quickroll.interfaces.records import Array, Needs
from quickroll.interfaces.runner import (
    Abort,
    ActionRequest,
    LoadContext,
    OutOfProcessRunner,
    PolicyRunner,
    PolicySource,
    reloaded,
)
from quickroll.interfaces.spaces import leaves, unpack_observation
from quickroll.policies.mismatches import refuse_or_record, unused_renames
from quickroll.policies.plain_data import as_lerobot_sees, gives_raw_libero, lerobot_name, named
from quickroll.policies.python.portable.adapters import require_policy
from quickroll.policies.python.portable.host import UserPolicyHost
from quickroll.policies.python.portable.known import NONE
from quickroll.process.files import joint_digest
from quickroll.process.gpus import unused_gpu_warnings, visible_gpus
from quickroll.process.portable.entries import parameters_of
from quickroll.process.portable.file_reads import stamp
from quickroll.settings.decoding import decode_value

MAX_HISTORY = 1000
HERE = "in this process"
BATCHES_VARY = (
    "The size of a batch depends on timing. On a GPU that changes the rounding, so single episodes may not repeat "
    "unless the policy pads its batches, or --eval.batch_size=1 is given."
)
DRAWS_IN_A_BATCH = (
    "Going on at batch size 1, because the policy draws from a global random number generator, which cannot give each "
    "row of a batch its own episode's numbers. Draw from a generator in each episode's memory to keep the batches."
)
type Declared = dict[str, Any]  # Only what differs from the defaults, so that it can go into the experiment as it is.

FLAGS: dict[str, Any] = {
    "method": str,
    "output": str,
    "reset": str,
    "stateless": bool,
    "observations": Literal["lerobot", "raw"],
    "n_action_steps": int | None,
}
SHARED_NAMES = FLAGS.keys() - {"n_action_steps"}  # A class may have an argument of the same name.


def split_declared(flags: Mapping[str, Any], parameters: Container[str]) -> tuple[Declared, dict[str, Any]]:
    """Return what is declared, and the other flags. A flag that is one of a class's `parameters` stays the class's."""
    ours = [name for name in flags if name in FLAGS and not (name in SHARED_NAMES and name in parameters)]
    decoded = {name: _decoded(name, flags[name]) for name in ours if flags[name] is not None}
    declared = {name: value for name, value in decoded.items() if value is not None and value is not False}
    require_range("--policy.n_action_steps", declared.get("n_action_steps"), 1, MAX_STEPS)
    if declared.get("stateless") and declared.get("reset", NONE) != NONE:
        raise QuickrollError("A policy that needs a reset is not stateless. Drop --policy.stateless or --policy.reset.")
    return declared, {name: value for name, value in flags.items() if name not in ours}


def _decoded(name: str, value: Any) -> Any:
    if name == "reset" and callable(value):
        return value
    decoded = decode_value(FLAGS[name], value, f"--policy.{name}")
    if not isinstance(decoded, str):
        return decoded
    if not (text := decoded.strip().removesuffix("()")):
        raise QuickrollError(f"--policy.{name} is empty. Give it a value, or drop the flag.")
    return NONE if name == "reset" and text.lower() in (NONE, "null") else text


class PythonSource(PolicySource):
    """A policy in memory. `flags` holds what the user declares of it, and the arguments of a class or a known model."""

    name = "python"
    unverifiable = "a Python policy may have changed unseen"

    def __init__(self, thing: Any, rename_map: dict[str, str], flags: Mapping[str, Any] = {}) -> None:
        self._declared, self._arguments = split_declared(flags, parameters_of(thing) if flags else ())
        self._thing, self._rename_map = require_policy(thing, self._declared), rename_map

    def experiment(self) -> dict[str, Any]:
        given = {name: _in_words(value) for name, value in (self._arguments | self._declared).items()}
        return given | {"type": self.name, "entry": _in_words(self._thing), "rename_map": self._rename_map}

    def load(self, context: LoadContext) -> PolicyRunner:
        return load_here(self._thing, self._arguments, self._declared, self._rename_map, context)


def _in_words(thing: Any) -> Any:
    """Plain data as it is, and the name of anything else."""
    if isinstance(thing, os.PathLike):
        return os.fspath(thing)
    with contextlib.suppress(TypeError, ValueError):
        return json.loads(json.dumps(thing))
    thing = thing.func if isinstance(thing, partial) else thing
    thing = thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing)
    return f"{thing.__module__}:{thing.__qualname__}"


def load_here(
    thing: Any, arguments: dict[str, Any], declared: Declared, rename_map: Mapping[str, str], context: LoadContext
) -> "PythonPolicy":
    held = UserPolicyHost(None, arguments, declared, context.benchmark.authors_method, thing)
    return PythonPolicy(lambda: held, HERE, rename_map, context, declared)


class PythonPolicy(OutOfProcessRunner):
    def __init__(
        self,
        start: Callable[[], UserPolicyHost],
        where: str,
        rename_map: Mapping[str, str],
        context: LoadContext,
        declared: Declared,
        is_entry: bool = False,
    ) -> None:
        super().__init__(context.notify)
        self._start, self._held, self._rename_map = start, start(), rename_map
        self._most_steps = declared.get("n_action_steps")
        self.borrowed.callback(lambda: self._held.close())
        try:
            settings = self._held.settings()
            self.files, self._resume = _files_read(settings), context.resume
            self._pace(settings, where, context)
            # The caller may look into an object in memory afterwards, so only one that keeps nothing is copied.
            may_copy = where == HERE and (settings["is_watched"] or (is_entry and bool(settings["reset"])))
            self.is_self_contained = self.one_at_a_time and may_copy and self._held.is_self_contained()
            context.notify(Notice(_reading(settings, declared)))
            (self._fit_raw if settings["is_raw"] else self._fit)(settings, context)
            for notice in (*map(Notice, settings["notes"]), *(unused_gpu_warnings() if where == HERE else ())):
                context.notify(notice)
        except BaseException:
            self.close()
            raise

    def _pace(self, settings: dict[str, Any], where: str, context: LoadContext) -> None:
        self._history = settings["history"]
        require_range("A policy's batch_size", settings["batch_size"], 1, MAX_PARALLEL)
        require_range("A policy's history", self._history, 1, MAX_HISTORY)
        self.one_at_a_time = settings["one_at_a_time"]
        self.batch_size = 1 if self.one_at_a_time else min(settings["batch_size"], context.batch_size or MAX_PARALLEL)
        batching = f"in batches of up to {self.batch_size}" if self.batch_size > 1 else "unbatched"
        self.path = f"{where}, {'one episode at a time' if self.one_at_a_time else batching}"
        if self.batch_size > 1 and visible_gpus():
            context.notify(Notice(BATCHES_VARY, "repeatability"))

    def _fit_raw(self, settings: dict[str, Any], context: LoadContext) -> None:
        sample = context.sample()
        if sample.raw is None:
            raise QuickrollError(
                "The policy takes the environment's own observation, and this benchmark gives only LeRobot's names. "
                "Run the environment with --env.type=gym, or have the policy read those names without "
                "--policy.observations=raw."
            )
        if self._rename_map or self._history or settings["cameras"] is not None:
            raise QuickrollError(
                "The policy gets the environment's own observation as it is, so --rename_map and a Policy's cameras "
                "and history would have no effect. Drop them."
            )
        self.needs = Needs(raw=True)
        self._held.require_fit(sample.raw, list(sample.action_bounds))
        parts = [
            f"{'.'.join(map(str, path))} {np.shape(leaf)}".strip()
            for path, leaf in leaves(unpack_observation(sample.raw))
        ]
        context.notify(Notice(f"It gets the environment's own observation: {', '.join(parts)}."))

    def _fit(self, settings: dict[str, Any], context: LoadContext) -> None:
        sample = context.sample()
        self._is_raw_libero = gives_raw_libero(context.benchmark, sample)
        shapes = sample.cameras | sample.sensors
        usual = [lerobot_name(key, {}) for key in (*shapes, *as_lerobot_sees(sample.state, self._is_raw_libero))]
        refuse_or_record(unused_renames(self._rename_map, usual, context.benchmark), context)
        keys = {lerobot_name(key, self._rename_map): key for key in shapes}
        wanted = list(keys)[: len(sample.cameras)] if settings["cameras"] is None else settings["cameras"]
        for name in (name for name in wanted if name not in keys):
            raise unknown("camera", name, keys, f"This benchmark has: {', '.join(keys) or 'none'}.")
        self.needs = Needs(
            cameras=tuple(keys[name] for name in wanted),
            history=self._history or 1,
            every_camera=settings["cameras"] is None,
        )
        state = named(sample.state, "", self._is_raw_libero, self._rename_map)
        given = {name: shapes[keys[name]] for name in wanted} | {
            name: state[name].shape for name in state if name != "task"
        }
        lead = (self._history,) if self._history else ()
        context.notify(
            Notice(f"It gets {', '.join(f'{name} {(*lead, *shape)}' for name, shape in given.items())} and task.")
        )

    def ask(self, turns: Sequence[ActionRequest], numbers: list[int], ended: list[int]) -> list[Array | Abort]:
        rows = [self._row(turn, number) for turn, number in zip(turns, numbers, strict=True)]
        return list(map(self._read, self._held.answers(rows, ended, batches=self.batch_size > 1)))

    def revive(self) -> None:
        self._held = self._start()
        reloaded(self.files, _files_read(self._held.settings()), self._resume, self._notify)

    def _row(self, turn: ActionRequest, number: int) -> dict[str, Any]:
        task = turn.job.task
        latest = turn.observations[-1]
        if self.needs.raw:
            seen = {key: value for key, value in latest.items() if key != PROMPT}
        else:
            *earlier, seen = (named(one, task.text, self._is_raw_libero, self._rename_map) for one in turn.observations)
        if self._history:
            seen |= {name: np.stack([one[name] for one in (*earlier, seen)]) for name in seen if name != "task"}
        about = {"suite": task.group, "name": task.name, "id": task.id, "max_steps": task.max_steps}
        return {
            "number": number,
            "seed": turn.job.seed,
            "task": about,
            "prompt": prompt_of(latest, task.text),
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


def _files_read(settings: Mapping[str, Any]) -> dict[str, str]:
    return {path: digest for path, then in settings["stamps"].items() if (digest := _digest_when_read(path, then))}


@cache
def _digest_when_read(path: str, stamp_then: str) -> str:
    """A file that has been replaced since goes by its stamp. Of one that only a guest can see, nothing is known."""
    if not (now := stamp(path)):
        return ""
    return joint_digest(path) if now == stamp_then else stamp_then


def _reading(settings: Mapping[str, Any], declared: Declared) -> str:
    """How the user's code was read, in a sentence or two."""
    output = f", and its actions are output {declared['output']}" if "output" in declared else ""
    if name := settings["reset"]:
        reset = f"{name}{'' if name.endswith(')') else '()'} is called before each episode"
    elif settings["is_watched"]:
        reset = "It gets no reset, so the run stops if it is seen to remember"
    else:
        reset = "It gets no reset" if "reset" in declared else "Each episode has its own memory"
    return f"The policy is called as {settings['call']}{output}. {reset}."
