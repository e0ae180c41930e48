"""A policy that the caller has already loaded, perhaps in the middle of training it."""

import contextlib
import copy
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from quickroll.bridge.configs import encode
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource
from quickroll.policies.checkpoint import experiment_settings
from quickroll.policies.lerobot.loading import make_ready, with_rename_map
from quickroll.policies.lerobot.model import is_lerobots
from quickroll.policies.lerobot.network_cache import Parts


class InMemorySource(PolicySource):
    unverifiable = ""

    def __init__(self, policy: Any, preprocessor: Any, postprocessor: Any, rename_map: dict[str, str]) -> None:
        self._policy = policy.get_base_model() if hasattr(policy, "get_base_model") else policy
        if isinstance(policy, type) or not all(hasattr(self._policy, name) for name in ("select_action", "config")):
            raise QuickrollError(f"{type(policy).__name__} is not a LeRobot policy. Unwrap it, or pass a checkpoint.")
        if preprocessor is None or postprocessor is None:
            raise QuickrollError("A policy in memory needs its processors: pass preprocessor= and postprocessor=.")
        self.name = self._policy.config.type
        self._preprocessor, self._postprocessor = copy.copy(preprocessor), postprocessor
        self._given_map = rename_map
        if rename_map:
            self._preprocessor.steps = with_rename_map(preprocessor.steps, rename_map)
        saved = (getattr(step, "rename_map", None) for step in self._preprocessor.steps)
        self._rename_map: dict[str, str] = next(filter(None, saved), {})
        self._steps = [*self._preprocessor.steps, *self._postprocessor.steps]
        self._own_steps = [step for step in self._steps if not is_lerobots(step)]
        if silent := [step for step in self._own_steps if not step.get_config() and not step.state_dict()]:
            self.unverifiable = f"its processor {type(silent[0]).__name__} has no get_config"

    def experiment(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        digest.update(json.dumps([step.get_config() for step in self._steps], sort_keys=True, default=str).encode())
        for part in (self._policy, *self._steps):
            for name, tensor in sorted(part.state_dict().items()):
                digest.update(name.encode())
                digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        settings = experiment_settings(encode(self._policy.config))
        return settings | {"type": self.name, "weights": digest.hexdigest()[:32], "rename_map": self._rename_map}

    def details(self) -> dict[str, Any]:
        """`get_config` may leave out what a step's attributes show."""
        own = {f"{place}:{type(step).__name__}": _plain_attributes(step) for place, step in enumerate(self._own_steps)}
        return {"processors": own}

    def save(self, folder: Path) -> None:
        for part in (self._policy, self._preprocessor, self._postprocessor):
            part.save_pretrained(folder)

    def load(self, context: LoadContext) -> PolicyRunner:
        return make_ready(self._policy.config, self._rename_map, self._given_map, self._borrow, context)

    def _borrow(self, env: Any, borrowed: contextlib.ExitStack) -> Parts:
        for module in self._policy.modules():
            borrowed.callback(setattr, module, "training", module.training)
        return self._policy, self._preprocessor, self._postprocessor


def _plain_attributes(step: Any) -> dict[str, Any]:
    """Without the transition that LeRobot's base classes leave on a step that has run."""
    plain = {name: _as_data(value) for name, value in vars(step).items() if name != "_current_transition"}
    return {name: value for name, value in plain.items() if value is not None}


def _as_data(value: Any) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray):
        return hashlib.sha256(json.dumps(value.tolist()).encode()).hexdigest()[:16]
    if isinstance(value, dict):
        return {str(key): _as_data(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_data, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int | float | str) else None
