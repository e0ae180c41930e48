"""The path that suits any policy: `select_action` at every step, on the episode's own copy of its state."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from quickroll.core.policy import Policy, Turn
from quickroll.core.records import Array, Needs, Observation
from quickroll.core.timing import timed
from quickroll.policies.lerobot.model import Model, Staged
from quickroll.policies.lerobot.noise import Noise


class ModelPolicy(Policy):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.device = model.device.type

    def stage(self, observation: Observation) -> Staged:
        return self.model.stage(observation)

    def noise(self, turn: Turn) -> Noise:
        if "noise" not in turn.memory:
            turn.memory["noise"] = Noise(turn.job.seed, self.model.device)
        noise: Noise = turn.memory["noise"]
        return noise


class PlainPolicy(ModelPolicy):
    def __init__(self, model: Model, cameras: tuple[str, ...], reason: str) -> None:
        super().__init__(model)
        self.needs = Needs(cameras=cameras)
        self.path = f"step by step, because {reason}"
        # LingBot-VA loads its encoders at its first step, and each copy would load them again.
        getattr(model.policy, "_ensure_frozen_modules", lambda: None)()
        model.policy.reset()
        self._shared = {id(part): part for part in _stateless_parts(model, set())}

    def act(self, turns: Sequence[Turn]) -> list[Array]:
        (turn,) = turns
        with self.noise(turn).as_global(), self.model.running():
            if "model" not in turn.memory:
                turn.memory["model"] = copy.deepcopy(self.model, dict(self._shared))
                turn.memory["model"].policy.reset()
            model: Model = turn.memory["model"]
            with timed(self.seconds, "preprocessing"):
                batch = model.prepare(turn.observations, [turn.job.task.text])
            with torch.inference_mode():
                action = model.policy.select_action(batch)
            return [model.finish(action)]


def _stateless_parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """The weights and tokenizers under `value`, which every episode's copy shares."""
    if id(value) in seen or isinstance(value, type):
        return
    seen.add(id(value))
    is_transformers_tool = type(value).__module__.startswith("transformers.") and not isinstance(value, torch.nn.Module)
    if isinstance(value, torch.nn.Parameter) or (is_transformers_tool and hasattr(value, "save_pretrained")):
        yield value
        return
    if isinstance(value, dict):
        children = list(value.values())
    elif isinstance(value, list | tuple):
        children = list(value)
    else:
        children = [] if type(value).__name__ == "module" else list(getattr(value, "__dict__", {}).values())
    for child in children:
        yield from _stateless_parts(child, seen)
