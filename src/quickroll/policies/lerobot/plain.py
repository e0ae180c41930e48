"""The path that suits any policy: `select_action` at every step, on the episode's own copy of its state."""

import contextlib
import copy
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from quickroll.interfaces.errors import DeviceError, is_out_of_memory
from quickroll.interfaces.records import Array, Needs, Observation
from quickroll.interfaces.runner import Abort, ActionRequest, PolicyRunner
from quickroll.interfaces.spaces import require_flat_order
from quickroll.policies.lerobot.model import Model, Staged
from quickroll.policies.lerobot.noise import Noise
from quickroll.policies.lerobot.uploads import Uploads, frames_may_go_ahead
from quickroll.process.timing import timed

NO_ROOM_FOR_ONE = (
    "The policy runs out of memory even for one episode at a time. Free some, then run the same command again. If the "
    "simulators render on its GPU, lower --eval.workers, or start a new run with --eval.render_device=cpu."
)


@contextlib.contextmanager
def until_out_of_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise


@contextlib.contextmanager
def needing_room_for_one() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise DeviceError(NO_ROOM_FOR_ONE) from None
        raise


class ModelPolicy(PolicyRunner):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.device = model.device.type
        if self.device == "cuda":  # `evaluation_settings` has made the model's card the current one.
            self.card = torch.cuda.current_device()
        self.compiled = model.compiled
        self._uploads = Uploads(model.device) if self.device == "cuda" and frames_may_go_ahead(model) else None

    def answers(self, turns: Sequence[ActionRequest]) -> list[Array | Abort]:
        """Its actions are flat, whatever form each task takes them in."""
        for space in filter(None, (turn.action_space for turn in turns)):
            require_flat_order(space)
        return super().answers(turns)

    def stage(self, observation: Observation) -> Staged:
        seen = self.model.observe(observation)
        return self._uploads.start(seen) if self._uploads else seen

    def await_frames(self, turns: Sequence[ActionRequest]) -> None:
        if self._uploads:
            self._uploads.finish(observation for turn in turns for observation in turn.observations)

    def noise(self, turn: ActionRequest) -> Noise:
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

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        (turn,) = turns
        with needing_room_for_one(), self.noise(turn).as_global(), self.model.running():
            return [self._step(turn)]

    def _step(self, turn: ActionRequest) -> Array:
        if "model" not in turn.memory:
            turn.memory["model"] = copy.deepcopy(self.model, dict(self._shared))
            turn.memory["model"].start_episode()
        model: Model = turn.memory["model"]
        with timed(self.seconds, "preprocessing"):
            self.await_frames([turn])
            batch = model.prepare(turn.observations, [turn.job.task.text])
        action = model.select_action(batch)
        if self.compiled:
            _copy_queued_actions(model.policy)
        return model.finish(action)


def _copy_queued_actions(policy: Any) -> None:
    """Under CUDA graphs they are views of an output, which another episode's call would overwrite."""
    for queue in (getattr(policy, "_action_queue", None), getattr(policy, "_queues", {}).get("action")):
        if isinstance(queue, deque):
            for place, action in enumerate(list(queue)):
                queue[place] = action.clone()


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
