"""Runs a user's policy, and keeps the memory and the random number generators of each episode."""

from __future__ import annotations

import contextlib
import copy
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from quickroll.interfaces.errors import CallError, QuickrollError, describe, retry_by_rows, unknown_flag
from quickroll.interfaces.spaces import Space, unpack_observation
from quickroll.policies.python.portable.actions import chunks_of
from quickroll.policies.python.portable.adapters import OR_NO_RESET, PolicyAdapter, TaskInfo, require_policy
from quickroll.policies.python.portable.known import Known, wrapper_for
from quickroll.policies.python.portable.state import State
from quickroll.process.portable.entries import Entry, described, imported, keeping_the_folder, loading, parameters_of
from quickroll.process.portable.randomness import Randomness, generator_names

# An environment's generators get the episode's seed, and a policy that drew the same numbers would know its start.
APART = 2**31


class _Episode:
    task: TaskInfo
    action_space: Space

    def __init__(self, seed: int) -> None:
        self.seed, self.randomness = seed, Randomness(seed ^ APART)
        self.memory: Any = None
        self.has_started = False


class UserPolicyHost:
    """The policy that `entry` names, or else `thing`. Its methods take and return plain data, so it can be a guest."""

    def __init__(
        self,
        entry: list[Any] | None,
        arguments: dict[str, Any],
        declared: dict[str, Any],
        authors_method: str,
        thing: Any = None,
    ) -> None:
        self._episodes: dict[int, _Episode] = {}
        self._output = declared.get("output")
        self._earlier: list[State] = []
        self._has_answered = False
        with contextlib.ExitStack() as borrowed:
            borrowed.enter_context(keeping_the_folder())
            thing = require_policy(borrowed.enter_context(imported(Entry(*entry))) if entry else thing, declared)
            with contextlib.ExitStack() as making:
                stamps = making.enter_context(loading()) if entry else {}
                thing = _made(thing, arguments)
            self._form, self._stamps = PolicyAdapter(thing, declared, authors_method), dict(stamps)
            for network in self._form.networks():
                for module in network.modules():
                    borrowed.callback(setattr, module, "training", module.training)
                borrowed.callback(network.train, network.training)  # An override of `train` may do more than set flags.
                network.eval()
            self._borrowed = borrowed.pop_all()
        self._draws = not isinstance(self._form.owner, Known) or self._form.owner.draws
        self._is_network = any(network is self._form.owner for network in self._form.networks())

    def settings(self) -> dict[str, Any]:
        form = self._form
        return {
            "call": form.call,
            "stamps": self._stamps,
            "reset": form.reset_name,
            "is_raw": form.is_raw,
            "cameras": form.cameras,
            "batch_size": form.batch_size,
            "history": form.history,
            "one_at_a_time": form.one_at_a_time,
            "is_watched": form.is_watched,
            "notes": form.owner.notes if isinstance(form.owner, Known) else [],
        }

    def is_self_contained(self) -> bool:
        return self._state().is_self_contained

    def require_fit(self, raw: dict[str, Any], bounds: list[Any]) -> None:
        if isinstance(self._form.owner, Known):
            self._form.owner.require_fit(unpack_observation(raw), bounds)

    def answers(self, rows: list[dict[str, Any]], ended: list[int], batches: bool) -> list[Any]:
        """Return each row's chunk of actions, `{"error": reason}`, or `{"again": reason}` to restart its episode."""
        for number in ended:
            self._episodes.pop(number, None)
        episodes = [self._episodes.setdefault(row["number"], _Episode(row["seed"])) for row in rows]
        seeded, answers = generator_names(), {}
        if any(row["restart"] or not episode.has_started for row, episode in zip(rows, episodes)):
            self._require_no_memory()
        for place, (row, episode) in enumerate(zip(rows, episodes)):
            episode.task = TaskInfo(row["prompt"])
            vars(episode.task).update(row["task"])
            episode.action_space = row["action_space"]
            try:
                if row["restart"] or not episode.has_started:
                    self._start(episode)
                    if batches:
                        _copied([episode.memory])  # Refuse it now, and not at the first full batch.
            except CallError as error:
                answers[place] = {"error": str(error)}
        ready = [place for place in range(len(rows)) if place not in answers]
        if ready:
            observations = [rows[place]["observation"] for place in ready]
            observations = list(map(unpack_observation, observations)) if self._form.is_raw else observations
            answers.update(zip(ready, self._batch(observations, [episodes[place] for place in ready])))
        if not self._has_answered:
            self._has_answered = True
            self._require_no_memory()
        if generator_names() != seeded:  # It may have drawn from the new generator, which was not seeded.
            again = {"again": "started PyTorch or CUDA"}
            answers = {place: answer if _has_failed(answer) else again for place, answer in answers.items()}
        return [answers[place] for place in range(len(rows))]

    def close(self) -> None:
        self._borrowed.close()

    def _state(self) -> State:
        return State({"policy": self._form.owner, "call": self._form.function, "reset": self._form.reset})

    def _require_no_memory(self) -> None:
        """A policy that gets no reset must start every episode as it started the first."""
        if not self._form.is_watched:
            return
        for changed in filter(None, map(State.change, self._earlier)):
            raise QuickrollError(
                f"The policy remembers from one call to the next (`{changed[:200]}` has changed), and nothing resets "
                "it, so one episode would affect the next. Name the method or function that resets it with "
                f"--policy.reset=NAME. {OR_NO_RESET}"
            )
        now = self._state()
        self._earlier = [now, State({"kept": now.kept})]

    def _start(self, episode: _Episode) -> None:
        before = self._state() if self._form.shares_start and not self._has_answered else None
        with self._running(episode.randomness):
            episode.memory = self._form.start(episode.seed, episode.task)
        if before and episode.memory is None and (changed := before.change()):
            raise QuickrollError(
                f"The policy's start() returns no memory and changes `{changed[:200]}`, which episodes that run side "
                "by side would share. Return the episode's memory, or pass --policy.reset=start to play one episode "
                f"at a time. {OR_NO_RESET}"
            )
        episode.has_started = True

    def _batch(self, observations: list[Any], episodes: list[_Episode]) -> list[Any]:
        """If a batch fails, each row is tried alone to find the bad one, which then ends no other episode."""
        is_alone = len(episodes) == 1
        randomness = episodes[0].randomness if is_alone else Randomness(0)
        before = None if is_alone else _copied([episode.memory for episode in episodes])
        originals = None if is_alone else copy.deepcopy(observations)  # The policy may change them.
        try:
            with self._running(randomness):
                answer = self._form.act(observations, [one.memory for one in episodes], episodes[0].task)
                spaces = [one.action_space for one in episodes]
                chunks = chunks_of(answer, spaces, self._output, self._form.takes_batches)
        except CallError as error:
            failure = str(error)
        else:
            return [{"again": "drew in a batch"}] * len(chunks) if randomness.has_drawn and not is_alone else chunks
        if is_alone:
            return [{"error": failure}]
        for episode, memory in zip(episodes, before or []):
            episode.memory = memory
        return retry_by_rows(
            failure,
            zip(originals or [], episodes),
            alone=lambda row: self._batch([row[0]], [row[1]])[0],
            has_failed=lambda answer: isinstance(answer, dict),
            as_error=lambda reason: {"error": reason},
        )

    @contextlib.contextmanager
    def _running(self, randomness: Randomness) -> Iterator[None]:
        # Swapping the generators' states takes as long as a call of a small network.
        seeded = randomness.in_use() if self._draws else contextlib.nullcontext()
        try:
            with seeded, sys.modules["torch"].no_grad() if self._is_network else contextlib.nullcontext():
                yield
        except (QuickrollError, CallError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise CallError(described(error)) from error


def _has_failed(answer: Any) -> bool:
    return "error" in answer if isinstance(answer, dict) else not np.isfinite(answer).all()


def _made(thing: Any, arguments: dict[str, Any]) -> Any:
    """The arguments are those of a class, or of the wrapper of a known model."""
    if inspect.isclass(thing):
        return _instance(thing, arguments)
    wrapper = wrapper_for(thing)
    accepted = list(parameters_of(wrapper))[1:]
    for name in (name for name in arguments if name not in accepted):
        raise unknown_flag("policy.", name, accepted, "Only a class or a Stable-Baselines3 model takes arguments.")
    return wrapper(thing, **arguments) if wrapper else thing  # type: ignore[call-arg]


def _instance(kind: Any, arguments: dict[str, Any]) -> Any:
    hints = parameters_of(kind)
    paths = {
        name: Path(value)
        for name, value in arguments.items()
        if set(hints.get(name, [])) & {"Path", "str"} == {"Path"} and isinstance(value, str)
    }
    try:
        with Randomness(0).in_use():
            return kind(**{**arguments, **paths})
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise QuickrollError(f"Cannot make a {kind.__name__}: {described(error)}") from error


def _copied(memories: list[Any]) -> list[Any]:
    try:
        return copy.deepcopy(memories)
    except Exception as error:
        raise QuickrollError(
            f"An episode's memory cannot be copied ({describe(error)}). quickroll copies it before each batch, so that "
            "it can retry the episodes one by one. Keep that part out of the memory, or pass --eval.batch_size=1."
        ) from None
