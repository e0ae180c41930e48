"""A LeRobot policy with its processors, and the way from our observations to its actions."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lerobot.envs import preprocess_observation

from quickroll.bridge.versions import lerobot
from quickroll.interfaces.observations import PROMPT, feature_name, is_camera, nest, prompt_of
from quickroll.interfaces.records import Array, Observation

type Staged = dict[str, Any]  # An observation as LeRobot's environment gives it. Its frames may be uint8 tensors.
DEEPEST = 4


@dataclass
class Model:
    policy: Any
    observe: Callable[[Observation], Staged]
    env_preprocessor: Any
    preprocessor: Any
    postprocessor: Any
    env_postprocessor: Any
    content: str = ""  # The hashes of the files that it was loaded from, and its rename map.

    @property
    def config(self) -> Any:
        return self.policy.config

    @property
    def device(self) -> torch.device:
        return torch.device(self.config.device)

    @property
    def compiled(self) -> bool:
        return bool(getattr(self.config, "compile_model", False))

    def uncompiled(self) -> contextlib.AbstractContextManager[Any]:
        """For checks, since each new shape would be compiled for minutes."""
        return torch.compiler.set_stance("force_eager") if self.compiled else contextlib.nullcontext()

    @property
    def steps(self) -> list[Any]:
        pipelines = (self.env_preprocessor, self.preprocessor, self.postprocessor, self.env_postprocessor)
        return [step for pipeline in pipelines for step in pipeline.steps]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        # A new thread, such as a forked replica's, adopts `set_num_threads` only once something asks for the number.
        torch.get_num_threads()
        with torch.no_grad(), torch.autocast(self.device.type) if self.config.use_amp else contextlib.nullcontext():
            yield

    def start_episode(self) -> None:
        lerobot().start_episode(self.policy, self.preprocessor, self.postprocessor)

    def prepare(self, rows: Sequence[Staged], texts: Sequence[str]) -> Any:
        return self.preprocessor(self.env_preprocessor(to_batch(rows, texts)))

    def select_action(self, batch: Any, **options: Any) -> torch.Tensor:
        with torch.inference_mode():
            action: torch.Tensor = lerobot().action_in(self.policy.select_action(batch, **options))
        return action

    def finish(self, actions: torch.Tensor) -> Array:
        """From (rows, size) as the policy gives them to what the simulator gets."""
        return self.to_simulator(self.postprocessor(actions))

    def to_simulator(self, actions: torch.Tensor) -> Array:
        result = self.env_postprocessor({"action": actions})["action"].cpu()
        return lerobot().actions(np.array((result.float() if result.dtype == torch.bfloat16 else result).numpy()))


def is_lerobots(instance: object) -> bool:
    return type(instance).__module__.startswith("lerobot.")


def to_batch(rows: Sequence[Staged], texts: Sequence[str]) -> dict[str, Any]:
    batch: dict[str, Any] = {}
    for key in filter(is_camera, rows[0]):
        frames = torch.stack([frame_tensor(row[key]) for row in rows]).permute(0, 3, 1, 2).contiguous().float()
        # CUDA would multiply by the reciprocal of a plain number, which rounds otherwise than LeRobot's division.
        batch[feature_name(key)] = frames.div_(frames.new_full((), 255))
    state = nest({key: np.stack([row[key] for row in rows]) for key in rows[0] if not is_camera(key) and key != PROMPT})
    prompts = [prompt_of(row, text) for row, text in zip(rows, texts, strict=True)]
    return {**batch, **_as_tensors(preprocess_observation(state)), "task": prompts}


def frame_tensor(frame: Any) -> torch.Tensor:
    return frame if isinstance(frame, torch.Tensor) else torch.from_numpy(np.ascontiguousarray(frame))


def _as_tensors(value: Any) -> Any:
    """For the parts that LeRobot passes through, since their simulators give tensors."""
    if isinstance(value, dict):
        return {key: _as_tensors(inner) for key, inner in value.items()}
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def remembered(model: Model) -> list[str]:
    """The attributes that a reset changes now. It leaves the model reset."""
    before = _snapshot(model)
    model.start_episode()
    after = _snapshot(model)
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def _snapshot(model: Model) -> dict[str, Any]:
    return {
        f"{path}.{name}".lstrip("."): _summary(value, DEEPEST)
        for path, module in model.policy.named_modules()
        for name, value in (vars(module) | dict(module.named_buffers(recurse=False))).items()
        if name not in ("_parameters", "_buffers", "_modules")
    }


def _summary(value: Any, depth: int) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, None if value.is_meta else repr(value.sum().item())
    if value is None or isinstance(value, bool | int | float | str):
        return repr(value)
    if not depth or isinstance(value, torch.nn.Module | type):
        return None
    if isinstance(value, list | tuple | deque):
        return [_summary(item, depth - 1) for item in value]
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return {key: _summary(inner, depth - 1) for key, inner in fields.items()}
