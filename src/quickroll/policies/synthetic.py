"""Made-up episodes, shaped like the real ones, on which a policy is tried before the run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickroll.interfaces.observations import PROMPT, prompt_of
from quickroll.interfaces.records import Array, EnvSpec, Job, Observation
from quickroll.interfaces.runner import ActionRequest, PolicyRunner


class SyntheticEpisode:
    """An episode in which every step looks different, whatever the policy does."""

    def __init__(self, sample: EnvSpec, seed: int, text: str | None = None) -> None:
        self._state = {key: value for key, value in sample.state.items() if key != PROMPT}
        text = prompt_of(sample.state, sample.task.text) if text is None else text
        self._job = Job(replace(sample.task, text=text), 0, seed)
        self._action_space, self._raw = sample.action_space, sample.raw
        generator = np.random.default_rng(seed)
        self._frames = {key: generator.integers(0, 256, shape, np.uint8) for key, shape in sample.cameras.items()}

    def observation(self, step: int) -> Observation:
        shift = 1 + 0.01 * (step + self._job.seed)
        state = {key: value * shift if value.dtype.kind == "f" else value for key, value in self._state.items()}
        return state | {key: np.roll(frame, step, axis=0) // (1 + step % 3) for key, frame in self._frames.items()}

    def turn(self, policy: PolicyRunner, step: int, memory: dict[str, Any]) -> ActionRequest:
        unread = self._frames.keys() - set(policy.needs.cameras)
        history = [self.observation(max(0, step - age)) for age in reversed(range(policy.needs.history))]
        history = [self._raw] if self._raw and policy.needs.raw else history
        staged = [policy.stage({key: seen[key] for key in seen if key not in unread}) for seen in history]
        return ActionRequest(self._job, staged, memory, action_space=self._action_space)

    def play(self, policy: PolicyRunner, calls: int, memory: dict[str, Any] | None = None) -> Array:
        memory = {} if memory is None else memory
        chunks: list[Array] = []
        for _ in range(calls):
            chunks += policy.act([self.turn(policy, sum(map(len, chunks)), memory)])
        return np.concatenate(chunks)


def first_turns(policy: PolicyRunner, episodes: Sequence[SyntheticEpisode]) -> list[ActionRequest]:
    return [synthetic.turn(policy, 0, {}) for synthetic in episodes]
