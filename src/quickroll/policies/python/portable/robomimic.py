"""A robomimic checkpoint, which robomimic itself loads and runs."""

from __future__ import annotations

import copy
import importlib
from typing import Any

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.policies.python.portable.known import Known

# These keep an episode's memory in attributes that they replace, so shallow copies can play side by side.
SIDE_BY_SIDE = ("BC", "BC_Gaussian", "BC_GMM", "BC_VAE", "BC_RNN", "BC_RNN_GMM", "BC_Transformer", "BC_Transformer_GMM")


class RobomimicPolicy(Known):
    def __init__(self, checkpoint: str, device: str = "") -> None:
        files, torch = importlib.import_module("robomimic.utils.file_utils"), importlib.import_module("torch")
        self._model, saved = files.policy_from_checkpoint(torch.device(device) if device else None, checkpoint)
        self._shapes, algorithm = saved["shape_metadata"], type(self._model.policy)
        self.call, self.notes = f"robomimic's RolloutPolicy of {algorithm.__name__}", []
        self.is_exact = algorithm.__module__ == "robomimic.algo.bc" and algorithm.__name__ in SIDE_BY_SIDE
        if not self.is_exact:
            self.reset = self._model.start_episode

    def require_fit(self, observation: Any, bounds: list[Any]) -> None:
        for key in (key for key in self._shapes["all_shapes"] if key not in observation):
            raise QuickrollError(
                f"The checkpoint reads {key}, and its environment gives only {', '.join(observation)}. Drop the --env "
                "flags that change it, and use the version of robosuite that its data set was made on."
            )
        for key, shape in self._shapes["all_shapes"].items():  # A network may crop or pool a frame of any size.
            due, given = tuple(shape), np.shape(observation[key])
            given = given[max(0, len(given) - len(due)) :]  # Stacked frames come first.
            if given not in (due, due[1:] + due[:1]):  # Later versions move the channels in the policy.
                raise QuickrollError(
                    f"The checkpoint reads {key} of shape {due}, and its environment gives {given}. Drop the --env "
                    "flags that change it, and use the version of robosuite that its data set was made on."
                )

    def start(self, seed: int) -> Any:
        if not self.is_exact:
            return self._model
        own = copy.copy(self._model)
        own.policy = copy.copy(own.policy)
        own.start_episode()
        return own

    def act(self, observations: Any, memories: Any) -> list[Any]:
        return [memories[0](ob=observations[0])]
