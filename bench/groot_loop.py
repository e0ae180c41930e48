"""GR00T's own server and loop, from a clone on `PYTHONPATH`, around a model whose plan is a hash of its input."""

import argparse
import hashlib
import json
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from quickroll.interfaces.records import Array


def digest(value: Any) -> str:
    """Of every key, type, shape and byte."""
    if isinstance(value, Mapping):
        value = {key: digest(part) for key, part in sorted(value.items())}
    elif isinstance(value, list | tuple):
        value = list(map(digest, value))
    elif isinstance(value, np.ndarray):
        value = value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return hashlib.sha256(repr(value).encode()).hexdigest()


def plan_for(value: Any, steps: int = 16, size: int = 7) -> Array:
    """Movements from -0.5 to 0.5, and a gripper from 0 to 1."""
    plan = np.random.default_rng(int(digest(value), 16)).random((steps, size), np.float32)
    plan[:, :6] -= 0.5
    return plan


def rows(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]


def make_server(embodiment: str, seen: Any, is_wrapped: bool = True) -> Any:
    """All but the network is GR00T's, with its checks of observations and actions. `seen` is called with each row."""
    from gr00t.configs.data.embodiment_configs import MODALITY_CONFIGS
    from gr00t.policy.gr00t_policy import Gr00tPolicy, Gr00tSimPolicyWrapper
    from gr00t.policy.server_client import PolicyServer

    class Model(Gr00tPolicy):
        def __init__(self) -> None:
            self.strict, self.modality_configs = True, MODALITY_CONFIGS[embodiment]
            self.language_key = self.modality_configs["language"].modality_keys[0]

        def _get_action(self, observation: Any, options: Any = None) -> Any:
            action = self.modality_configs["action"]
            flat = {f"{kind}.{key}": part for kind in observation for key, part in observation[kind].items()}
            plans = np.stack([plan_for(row, len(action.delta_indices)) for row in rows(flat)])
            return dict(zip(action.modality_keys, np.split(plans, 7, axis=2), strict=True)), {}

    class Watched(Gr00tSimPolicyWrapper):
        def get_action(self, observation: Any, options: Any = None) -> Any:
            for row in rows(observation):
                seen(row | {"options": options})
            return super().get_action(observation, options)

    return PolicyServer(Watched(Model()) if is_wrapped else Model(), host="127.0.0.1", port="*")


def address_of(server: Any) -> str:
    return str(server.socket.last_endpoint.decode())


def seeded_env(task: str, seeds: list[list[int]], env_idx: int, **arguments: Any) -> Any:
    """GR00T seeds nothing. Here each reset is that of a second use of a new environment, with an episode's seed."""
    from gr00t.eval.rollout_policy import get_libero_env_fn
    from gr00t.eval.sim.wrapper.multistep_wrapper import MultiStepWrapper

    env, own = get_libero_env_fn(task)(), iter(seeds[env_idx])
    libero = env.unwrapped._env
    initializers, reset = list(libero.env.object_property_initializers), libero.reset

    def seeded_reset() -> Any:
        libero.env.object_property_initializers = initializers * 2
        libero.seed(next(own, 0))
        return reset()

    libero.reset = seeded_reset
    return MultiStepWrapper(env, **vars(arguments["wrapper_configs"].multistep))


def play(address: str, task: str, seeds: list[int], steps: int, n_envs: int) -> list[bool]:
    """As `rollout_policy.py` with its README's settings, but with no videos."""
    import gymnasium
    from gr00t.eval import rollout_policy
    from gr00t.policy.server_client import PolicyClient

    if hasattr(gymnasium.vector, "AutoresetMode"):  # GR00T pins 0.29, which resets in an episode's last step.
        for name, kind in (("SyncVectorEnv", gymnasium.vector), ("_RobustAsyncVectorEnv", rollout_policy)):
            setattr(kind, name, partial(_resetting_at_once, getattr(kind, name)))
    name = f"libero_sim/{task}"
    rollout_policy.create_eval_env = partial(seeded_env, name, [seeds[place::n_envs] for place in range(n_envs)])
    multistep = rollout_policy.MultiStepConfig(n_action_steps=8, max_episode_steps=steps, terminate_on_success=True)
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    client, wrappers = PolicyClient(host, int(port)), rollout_policy.WrapperConfigs(multistep=multistep)
    return list(rollout_policy.run_rollout_gymnasium_policy(name, client, wrappers, len(seeds), n_envs)[1])


def _resetting_at_once(kind: Any, *arguments: Any, **named: Any) -> Any:
    vector = kind(*arguments, **named, autoreset_mode="SameStep")
    step = vector.step

    def step_as_in_0_29(actions: Any) -> Any:
        *results, info = step(actions)
        if isinstance(final := info.get("final_info"), dict):
            info["final_info"] = [{"success": success} for success in final["success"]]
        return *results, info

    vector.step = step_as_in_0_29
    return vector


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", type=Path, help="serve LIBERO, and append the hash of each row to this file")
    parser.add_argument("--play", type=json.loads, help="the arguments of play(), as JSON")
    options = parser.parse_args()
    if options.play:
        play(**options.play)
        return
    with options.serve.open("a", buffering=1) as log:
        server = make_server("libero_sim", lambda row: print(digest(row), file=log))
        print(address_of(server), flush=True)
        sys.stdout = sys.stderr
        server.run()


if __name__ == "__main__":
    from bench.groot_loop import main  # Its workers then find `seeded_env` under this module's own name.

    main()
