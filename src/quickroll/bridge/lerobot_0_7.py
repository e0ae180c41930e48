"""How the newest supported LeRobot does things. The module of an older one overrides what it did otherwise."""

import builtins
import contextlib
from collections.abc import Callable, Mapping
from functools import cache
from importlib import util
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from packaging.version import Version

from quickroll.interfaces.observations import flatten, nest, own_key
from quickroll.interfaces.records import Array, Observation

# LeRobot's own are in a module that imports PyTorch.
GYM_PROMPTS = {
    "AlohaInsertion-v0": "Insert the peg into the socket.",
    "AlohaTransferCube-v0": "Pick up the cube with the right arm and transfer it to the left arm.",
    "PushT-v0": "Push the T-shaped block onto the T-shaped target.",
}
DROPPED_ENV_FIELDS = {"robotwin": ("obs_type", "render_mode")}  # They had no effect.
# Older names of `dtype`, which LeRobot accepts and ignores, with the value that it runs as.
IGNORED_PRECISIONS = {"torch_dtype": "bfloat16", "vlm_dtype": "bfloat16", "model_params_fp32": True}


class LeRobot:
    name, first, past_last = "0.7.x", Version("0.7"), Version("0.8")
    metaworld_prompts: ClassVar[dict[str, str]] = {}  # Those that differ from the benchmark's table.
    holds_chunk_anchor = True  # Relative actions count from the state at their chunk's start, and not each step's.
    upgrade_advice = "If a newer LeRobot saved it, upgrade LeRobot; otherwise mend its config.json."

    def gym_task(self, env_type: str, name: str) -> tuple[str, str]:
        """The group and the prompt of a PushT or ALOHA task."""
        return name, GYM_PROMPTS[name]

    def reward(self, reward: float) -> float:
        return float(np.float32(reward))

    def actions(self, actions: Array) -> Array:
        """As the simulator gets them."""
        return actions.astype(np.float32)

    def action_in(self, output: Any) -> Any:
        """In what `select_action` returns."""
        from lerobot.processor import policy_output_to_transition, transition_to_policy_action

        return transition_to_policy_action(policy_output_to_transition(output))

    def start_episode(self, policy: Any, preprocessor: Any, postprocessor: Any) -> None:
        from lerobot.processor import bind_relative_anchor

        for part in (policy, preprocessor, postprocessor):
            part.reset()
        bind_relative_anchor(policy, preprocessor)

    def real_time_chunking(self, policy: Any, preprocessor: Any, postprocessor: Any) -> tuple[Any, Any, int]:
        """A context for a call; the call, which gives a chunk before and after postprocessing; and its length."""
        from lerobot.inference import ExecutionMode, chunk_inference_context, predict_chunk
        from lerobot.processor import NormalizerProcessorStep, RelativeActionsProcessorStep

        settings, spec, steps = policy.config.rtc_config, policy.chunk_inference_spec(), preprocessor.steps
        mode = ExecutionMode.RTC_TRAINED if settings.mode == "trained" else ExecutionMode.RTC_GUIDED
        relative = (step for step in steps if isinstance(step, RelativeActionsProcessorStep) and step.enabled)
        fixed = {
            "relative_step": next(relative, None),
            "normalizer_step": next((step for step in steps if isinstance(step, NormalizerProcessorStep)), None),
            "canonical_action_dim": policy.config.action_feature.shape[0],
            "device": policy.config.device,
            "rtc_horizon": settings.execution_horizon,
        }

        def predict(batch: Any, delay: int, planned: Any, finished: Any) -> tuple[Any, Any]:
            left = {"model_continuation": planned, "canonical_continuation": finished, "inference_delay": delay}
            width = None if planned is None else planned.shape[1]
            chunk = predict_chunk(
                policy, postprocessor, batch, spec=spec, mode=mode, model_action_dim=width, **fixed, **left
            )
            return chunk.model_actions, chunk.canonical_actions

        return lambda: chunk_inference_context(mode), predict, spec.prediction_steps

    def conduct(self, policy: Mapping[str, Any]) -> dict[str, str]:
        """Where this version makes a policy with these settings see or do something else than the one before."""
        changes = {"relative_to": "the state at a chunk's start"} if policy.get("use_relative_actions") else {}
        if any(policy.get(name) not in (None, usual) for name, usual in IGNORED_PRECISIONS.items()):
            changes["precision_from"] = "dtype alone"
        return changes | ({"state_from": "LeRobot's 8 values"} if policy.get("type") == "xvla" else {})

    def policy_fields(self, kind: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """Saved settings or flags, with those of an older version under today's names."""
        values = dict(values)
        if kind == "molmoact2":
            if "model_dtype" in values:
                values["dtype"] = values.pop("model_dtype")
            modes = {"enable_lora_vlm": "lora", "train_action_expert_only": "freeze"}
            switches = {mode: str(values.pop(name)).lower() for name, mode in modes.items() if name in values}
            if switches:
                values["train_mode_vlm"] = next((mode for mode in switches if switches[mode] == "true"), "fft")
            if str(values.get("enable_lora_action_expert")).lower() == "false":
                del values["enable_lora_action_expert"]
        if kind == "vla_jepa" and "gripper_joint_names" not in values and isinstance(values.get("action_dim"), int):
            gripper = values.get("gripper_dim")
            if isinstance(gripper, int) and gripper >= values["action_dim"]:  # These did nothing, and are now refused.
                values |= dict.fromkeys(("pre_snap_gripper_action", "binarize_gripper_action"), False)
        return values

    def is_outdated(self, kind: str, preprocessor: Any) -> bool:
        """Whether a saved preprocessor lacks work that an older version did inside the policy."""
        return kind == "wall_x" and all(type(step).__name__ != "WallXTokenizerStep" for step in preprocessor.steps)

    def env_class(self, flags: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The config class for `--env.*` flags, and those that it takes."""
        from lerobot.envs import EnvConfig, HubEnvConfig

        kind = flags["type"]
        own = {name: flags[name] for name in flags if name not in ("type", *DROPPED_ENV_FIELDS.get(kind, ()))}
        if kind == "hub":  # It has always meant the repository's own vector environments.
            return HubEnvConfig, {"use_native_batch": True} | own
        config_class = EnvConfig.get_choice_class(kind)
        if not issubclass(config_class, HubEnvConfig):
            own.pop("trust_remote_code", None)
        return config_class, own

    def observer(self, config: Any) -> Callable[[Observation], Observation]:
        """From what the simulator of this env config gives to what LeRobot's environment hands to its processors."""
        from lerobot.envs.configs import LiberoEnvConfig

        if not isinstance(config, LiberoEnvConfig):
            return dict
        canonical = _without_its_simulator("lerobot.sim.integrations.libero", "libero").canonical_observation
        return lambda observation: {own_key(name): value for name, value in canonical(nest(observation)).items()}

    def all_envs(self, config: Any, trust_remote_code: bool) -> dict[str, dict[int, Any]]:
        from lerobot.envs import make_env

        return dict(make_env(config))

    def one_env(self, config: Any, group: str, task_id: int, trust_remote_code: bool) -> Any:
        from lerobot.envs import make_task_env

        if getattr(config, "use_native_batch", False):
            return self._picked(self.all_envs(config, trust_remote_code), group, task_id)
        return make_task_env(config, group, task_id)

    def _picked(self, envs: dict[str, dict[int, Any]], group: str, task_id: int) -> Any:
        from lerobot.envs import close_envs

        wanted = envs[group].pop(task_id)
        close_envs(envs)
        return wanted

    def inner_envs(self, env: Any) -> list[Any]:
        """The Gymnasium environments inside a vector one, if they are in this process."""
        if hasattr(env, "_envs"):
            env.call("_max_episode_steps")  # It builds them.
        return list(getattr(env, "_envs", None) or getattr(env, "envs", []))

    def reset(self, env: Any, seed: int) -> Any:
        return env.reset(seed=[seed])[0]

    def observation(self, env: Any, observation: Mapping[str, Any]) -> dict[str, Any]:
        """Flat, and under our keys."""
        if env.metadata.get("canonical_observations"):
            return {own_key(name): value for name, value in observation.items()}
        return flatten(observation)

    def prompt(self, env: Any) -> str:
        """What the policy is told at this moment."""
        for attribute in ("task_description", "task"):
            with contextlib.suppress(AttributeError, NotImplementedError):
                return str(env.call(attribute)[0])
        return ""

    def describe_task(self, env: Any) -> tuple[str, int]:
        """The prompt before any episode and the step limit, for as little as they can be had."""
        if hasattr(env, "client"):  # A server tells them only in a session.
            self.reset(env, 0)
        if hasattr(env, "_envs"):
            (inner,) = self.inner_envs(env)
            text = str(getattr(inner, "task_description", getattr(inner, "task", env.task_group)))
        else:
            text = self.prompt(env)
        return text, int(env.call("_max_episode_steps")[0])

    def counts_resets(self, config: Any) -> bool:
        """Whether an episode's start state follows the number of resets, and not the seed."""
        return bool(getattr(config, "init_states", False))


class _Anything(ModuleType):
    """Stands in for a module whose names are imported and never used."""

    def __getattr__(self, name: str) -> Any:
        return object


@cache
def _without_its_simulator(name: str, simulator: str) -> Any:
    """A private copy of an integration, for its functions of arrays. Its simulator takes seconds to import."""

    def import_but_the_simulator(module: str, *rest: Any) -> Any:
        return _Anything(module) if module.partition(".")[0] == simulator else __import__(module, *rest)

    spec = util.find_spec(name)
    assert spec and spec.loader
    integration = util.module_from_spec(spec)
    vars(integration)["__builtins__"] = vars(builtins) | {"__import__": import_but_the_simulator}
    spec.loader.exec_module(integration)
    return integration


VERSION = LeRobot()
