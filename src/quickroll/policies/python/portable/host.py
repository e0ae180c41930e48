"""Runs a user's policy, and keeps the memory and the random number generators of each episode."""

from __future__ import annotations

import contextlib
import copy
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from quickroll.core.errors import CallError, QuickrollError, describe
from quickroll.core.spaces import Space, as_chunk
from quickroll.policies.python.portable.actions import without_extras
from quickroll.policies.python.portable.adapters import Form, TaskInfo, require_policy
from quickroll.process.portable.blame import described
from quickroll.process.portable.entries import Entry, imported, keeping_the_folder, parameters_of
from quickroll.process.portable.randomness import Randomness, generator_names


class _Episode:
    task: TaskInfo
    action_space: Space

    def __init__(self, seed: int) -> None:
        self.seed, self.randomness = seed, Randomness(seed)
        self.memory: Any = None
        self.has_started = False


class HeldPolicy:
    """The policy that `entry` names, or else `thing`. Its methods take and return plain data, so it can be a guest."""

    def __init__(self, entry: list[Any] | None, arguments: dict[str, Any], thing: Any = None) -> None:
        self._episodes: dict[int, _Episode] = {}
        with contextlib.ExitStack() as borrowed:
            borrowed.enter_context(keeping_the_folder())
            thing = require_policy(borrowed.enter_context(imported(Entry(*entry))) if entry else thing)
            self._form = Form(_instance(thing, arguments) if inspect.isclass(thing) else thing)
            for network in self._form.networks():
                for module in network.modules():
                    borrowed.callback(setattr, module, "training", module.training)
                borrowed.callback(network.train, network.training)  # An override of `train` may do more than set flags.
                network.eval()
            self._borrowed = borrowed.pop_all()
        self._is_network = any(network is self._form.owner for network in self._form.networks())

    def settings(self) -> dict[str, Any]:
        form = self._form
        return {
            "method": form.method,
            "cameras": form.cameras,
            "batch_size": form.batch_size,
            "history": form.history,
            "remembers": form.remembers,
            "cannot_reset": form.cannot_reset,
        }

    def answers(self, rows: list[dict[str, Any]], ended: list[int], batches: bool) -> list[Any]:
        """Return each row's chunk of actions, `{"error": reason}`, or `{"again": reason}` to restart its episode."""
        for number in ended:
            self._episodes.pop(number, None)
        episodes = [self._episodes.setdefault(row["number"], _Episode(row["seed"])) for row in rows]
        seeded, answers = generator_names(), {}
        for place, (row, episode) in enumerate(zip(rows, episodes)):
            episode.task = TaskInfo(row["observation"]["task"])
            vars(episode.task).update(row["task"])
            episode.action_space = row["action_space"]
            try:
                if row["restart"] or not episode.has_started:
                    self._start(episode)
                    _copied([episode.memory] * batches)  # Refuse it now, and not at the first full batch.
            except CallError as error:
                answers[place] = {"error": str(error)}
        ready = [place for place in range(len(rows)) if place not in answers]
        if ready:
            observations = [rows[place]["observation"] for place in ready]
            answers.update(zip(ready, self._batch(observations, [episodes[place] for place in ready])))
        if generator_names() != seeded:  # It may have drawn from the new generator, which was not seeded.
            return [{"again": "started PyTorch or CUDA"}] * len(rows)
        return [answers[place] for place in range(len(rows))]

    def close(self) -> None:
        self._borrowed.close()

    def _start(self, episode: _Episode) -> None:
        with self._running(episode.randomness):
            episode.memory = self._form.start(episode.seed, episode.task)
        episode.has_started = True

    def _batch(self, observations: list[dict[str, Any]], episodes: list[_Episode]) -> list[Any]:
        """If a batch fails, each row is tried alone, so that one bad row ends no other episode."""
        is_alone = len(episodes) == 1
        randomness = episodes[0].randomness if is_alone else Randomness(0)
        before = None if is_alone else _copied([episode.memory for episode in episodes])
        originals = None if is_alone else copy.deepcopy(observations)  # The policy may change them.
        try:
            with self._running(randomness):
                answers = without_extras(
                    self._form.act(observations, [one.memory for one in episodes], episodes[0].task)
                )
                if not hasattr(answers, "__len__") or len(answers) != len(episodes):
                    raise CallError(
                        "act must return a list with one action or chunk for each observation, and this call had "
                        f"{len(episodes)}"
                    )
                chunks = [as_chunk(without_extras(answer), one.action_space) for answer, one in zip(answers, episodes)]
        except CallError as error:
            if is_alone:
                return [{"error": str(error)}]
        else:
            return [{"again": "drew in a batch"}] * len(chunks) if randomness.has_drawn and not is_alone else chunks
        for episode, memory in zip(episodes, before or []):
            episode.memory = memory
        return [self._batch([one], [episode])[0] for one, episode in zip(originals or [], episodes)]

    @contextlib.contextmanager
    def _running(self, randomness: Randomness) -> Iterator[None]:
        try:
            with randomness.in_use(), sys.modules["torch"].no_grad() if self._is_network else contextlib.nullcontext():
                yield
        except (QuickrollError, CallError):
            raise
        except (Exception, SystemExit) as error:
            raise CallError(described(error)) from error


def _instance(kind: Any, arguments: dict[str, Any]) -> Any:
    hints = parameters_of(kind)
    paths = {
        name: Path(value)
        for name, value in arguments.items()
        if set(re.findall(r"\w+", hints.get(name, ""))) & {"Path", "str"} == {"Path"} and isinstance(value, str)
    }
    try:
        with Randomness(0).in_use():
            return kind(**{**arguments, **paths})
    except (Exception, SystemExit) as error:
        raise QuickrollError(f"Cannot make a {kind.__name__}: {described(error)}") from error


def _copied(memories: list[Any]) -> list[Any]:
    try:
        return copy.deepcopy(memories)
    except Exception as error:
        raise QuickrollError(
            f"An episode's memory cannot be copied ({describe(error)}). quickroll copies it before each batch, so that "
            "it can retry the episodes one by one. Keep that part out of the memory, or pass --eval.batch_size=1."
        ) from None
