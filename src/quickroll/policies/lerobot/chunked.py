"""The fast path: one `select_action` for many episodes, then the rest of the chunk out of the policy's queue."""

import contextlib
import copy
import inspect
import time
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from quickroll.bridge.families import FAMILIES, family_of
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import DeviceError, is_out_of_memory
from quickroll.interfaces.notices import Notice, Notify, condition
from quickroll.interfaces.records import Array, Job, Needs
from quickroll.interfaces.runner import ActionRequest
from quickroll.policies.lerobot.model import Model, is_lerobots
from quickroll.policies.lerobot.noise import (
    Draw,
    RowNoise,
    UnbatchableError,
    global_state,
    same_state,
    set_global_state,
)
from quickroll.policies.lerobot.plain import NO_ROOM_FOR_ONE, ModelPolicy
from quickroll.policies.lerobot.shortcuts import Shortcut
from quickroll.process.portable.patching import patched
from quickroll.process.timing import timed

ELEMENTWISE_STEPS = ("UnnormalizerProcessorStep", "DeviceProcessorStep")


def why_not_chunked(model: Model) -> str | None:
    family = family_of(model.config.type)
    if family.step_by_step and family.step_by_step_if(model.config):
        return family.step_by_step
    if model.config.type not in FAMILIES or not is_lerobots(model.policy):
        return f"{type(model.policy).__name__} is not a family that quickroll knows"
    for step in model.steps:
        if not is_lerobots(step):
            return f"its processor {type(step).__name__} may keep state"
    relative = any(type(step).__name__ == "RelativeActionsProcessorStep" and step.enabled for step in model.steps)
    if (relative or getattr(model.config, "use_relative_actions", False)) and not lerobot().holds_chunk_anchor:
        return "its actions are relative to each step's state"
    if getattr(model.config, "per_episode_seed", False):
        return "it keeps a generator of its own"
    return None


class ChunkedPolicy(ModelPolicy):
    pads_batches = True

    def __init__(self, model: Model, cameras: tuple[str, ...], notify: Notify) -> None:
        super().__init__(model)
        self.family = family_of(model.config.type)
        self.needs = Needs(cameras=cameras, history=model.config.n_obs_steps if self.family.reads_history else 1)
        self.ensembles = getattr(model.config, "temporal_ensemble_coeff", None) is not None
        self.unrepeatable = ""  # Why single episodes may not repeat, if they may not.
        self.draws_noise = True
        self.passed_noise: Draw | None = None  # If set, it is drawn here, and `select_action` gets it as `noise=`.
        self.compiled_for: set[int] = set()  # Batch sizes.
        self.shortcuts: tuple[Shortcut, ...] = ()
        self._finishes_at_once = all(map(_is_elementwise, (*model.postprocessor.steps, *model.env_postprocessor.steps)))
        self._notify = notify

    def batch_key(self, job: Job) -> Hashable:
        return job.task.text if self.family.batches == "one prompt" else None

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        chunks: list[Array] = []
        while len(chunks) < len(turns):
            batch = turns[len(chunks) : len(chunks) + self.batch_size]
            try:
                chunks += self.act_at_once(batch)
            except UnbatchableError as error:
                if self.batch_size > 1:
                    self._shrink_to(1, f"Each episode must keep its own noise, and {error}")
                self.passed_noise = None
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if self.batch_size == 1:
                    raise DeviceError(NO_ROOM_FOR_ONE) from None
                self._shrink_to(self.batch_size // 2, "The policy ran out of memory")
        return chunks

    def _shrink_to(self, rows: int, reason: str) -> None:
        self.batch_size = rows
        text = f"{reason}. It went on at batch size {rows}, which changes rounding, so single episodes may not repeat."
        self._notify(condition(text, "repeatability"))

    @contextlib.contextmanager
    def uncompiled(self) -> Iterator[None]:
        with self.model.uncompiled(), patched(self, compiled=False):
            yield

    def time_a_batch(self, turns: Sequence[ActionRequest]) -> float | None:
        if self.family.batches == "never" or self.compiled:
            return None
        start = time.perf_counter()
        try:
            self.act_at_once(turns)
        except (UnbatchableError, RuntimeError, ValueError):
            return None
        return time.perf_counter() - start

    def act_at_once(self, turns: Sequence[ActionRequest]) -> list[Array]:
        """Leaves the episodes as they were if it fails."""
        filler = [ActionRequest(turns[0].job, turns[0].observations) for _ in range(self.batch_size - len(turns))]
        rows = [*turns, *filler]
        if self.compiled and len(rows) not in self.compiled_for:
            self.compiled_for.add(len(rows))
            self._notify(Notice(f"Compiling the policy for batch size {len(rows)}.", "speed"))
        with self._own_noise(rows) as noise, self._own_ensemblers(rows), self.model.running():
            return list(self._finish(self._plan(rows, **noise))[: len(turns)])

    def only_draw(self, turn: ActionRequest) -> Draw | None:
        """How a call draws its noise, if it draws just once and `select_action` has an argument for the result."""
        if "noise" not in inspect.signature(self.model.policy.select_action).parameters:
            return None
        noise = self.noise(turn)
        try:
            with noise.as_global(), RowNoise([noise]) as by_row, self.model.running():
                self._plan([turn])
        except UnbatchableError:
            return None
        return by_row.draws[0] if len(by_row.draws) == 1 else None

    def _plan(self, rows: Sequence[ActionRequest], **noise: torch.Tensor) -> torch.Tensor:
        texts = [row.job.task.text for row in rows]
        self.model.start_episode()  # First, or relative actions would keep the last call's state as their anchor.
        with timed(self.seconds, "preprocessing"):
            self.await_frames(rows)
            *earlier, latest = (
                self.model.prepare([row.observations[step] for row in rows], texts)
                for step in range(self.needs.history)
            )
        with torch.inference_mode():
            for batch in earlier:
                self._queue().append(torch.empty(0))  # With an action in its queue, it only notes the observation.
                self.model.policy.select_action(batch)
            first = self.model.select_action(latest, **noise)
            if not self.family.hides_its_queue:
                return torch.stack([first, *self._queue()], dim=1)
            rest = [self.model.select_action(latest) for _ in range(self.model.config.n_action_steps - 1)]
            self.model.policy.reset()  # What it streamed from cannot be copied for an episode that goes step by step.
            return torch.stack([first, *rest], dim=1)

    def _finish(self, planned: torch.Tensor) -> Array:
        """Other processors get a step at a time, as in LeRobot: they may count steps, or hold a state for each row."""
        if self._finishes_at_once:
            return self.model.finish(planned.flatten(0, 1)).reshape(*planned.shape[:2], -1)
        return np.stack([self.model.finish(step) for step in planned.unbind(1)], axis=1)

    def _queue(self) -> deque[Any]:
        policy = self.model.policy
        if self.ensembles:
            return deque()
        queue: deque[Any] = policy._action_queue if hasattr(policy, "_action_queue") else policy._queues["action"]
        return queue

    @contextlib.contextmanager
    def _own_noise(self, rows: Sequence[ActionRequest]) -> Iterator[dict[str, torch.Tensor]]:
        """Yields further arguments for `select_action`."""
        noises = [self.noise(row) for row in rows]
        # Nothing can step into a compiled graph to draw by row.
        if not self.passed_noise and (len(rows) == 1 or self.compiled):
            with noises[0].as_global():
                yield {}
            return
        before = global_state(self.model.device)
        by_row = RowNoise(noises)
        if self.passed_noise:
            yield {"noise": by_row.draw(self.passed_noise)}
        else:
            with by_row if self.draws_noise else contextlib.nullcontext():
                yield {}
        # The compiler may draw as it tunes its kernels. The start-up check has seen that the policy itself does not.
        if not self.compiled and not same_state(before, global_state(self.model.device)):
            set_global_state(self.model.device, before)
            raise UnbatchableError("it uses a random operation that cannot be split by row")
        by_row.commit()

    @contextlib.contextmanager
    def _own_ensemblers(self, rows: Sequence[ActionRequest]) -> Iterator[None]:
        if not self.ensembles:
            yield
            return
        blank = self.model.policy.temporal_ensembler
        blank.reset()
        ensemblers = [copy.deepcopy(row.memory.get("ensembler", blank)) for row in rows]
        with patched(self.model.policy, temporal_ensembler=_EnsemblerByRow(ensemblers)):
            yield
        for row, ensembler in zip(rows, ensemblers, strict=True):
            row.memory["ensembler"] = ensembler


def _is_elementwise(step: Any) -> bool:
    name = type(step).__name__
    return not step.enabled if name == "AbsoluteActionsProcessorStep" else name in ELEMENTWISE_STEPS


class _EnsemblerByRow:
    """ACT's own ensembler takes all rows to be at the same step."""

    def __init__(self, ensemblers: Sequence[Any]) -> None:
        self._ensemblers = ensemblers

    def reset(self) -> None:
        pass

    def update(self, actions: torch.Tensor) -> torch.Tensor:
        return torch.cat([own.update(row[None]) for own, row in zip(self._ensemblers, actions, strict=True)])
