"""The reference for an episode: stock `rollout` at batch size 1, in a new environment, seeded for that episode."""

import dataclasses
import functools
import gc
import json

import numpy as np
import pytest

from quickroll.bridge.versions import installed_version

ON_0_6 = installed_version().startswith("0.6")
STOCK_COLORS = {"texture_colors": "installed"}
needs_0_7 = pytest.mark.skipif(ON_0_6, reason="LeRobot 0.6 does not have it.")


def inner_env(env):
    if ON_0_6:
        return env.envs[0].unwrapped
    env.call("_max_episode_steps")
    return env._envs[0].unwrapped


def stock_env(flags, group, task_id, index, max_steps=None):
    from lerobot.envs import make_env, make_env_config

    flags = {name: value for name, value in flags.items() if name != "texture_colors"}
    config = make_env_config(flags.pop("type"), **flags)
    env = make_env(config, n_envs=1)[group][task_id]
    inner = inner_env(env)
    if hasattr(inner, "init_state_id"):
        inner.init_state_id = index
    if max_steps and ON_0_6:
        inner._max_episode_steps = max_steps
    if not ON_0_6:
        from lerobot.envs import descriptor_features

        config.features = descriptor_features(env.descriptor)
    return config, env


def close(env):
    env.close()
    del getattr(env, "envs", [])[:]
    gc.collect()  # A renderer that is collected later would take the next one's context with it.


@functools.cache
def _rollout(checkpoint, overrides, env_flags, group, task_id, index, max_steps):
    import draccus
    import torch
    from lerobot.configs import PreTrainedConfig
    from lerobot.envs import make_env_pre_post_processors
    from lerobot.policies import make_policy, make_pre_post_processors
    from lerobot.scripts.lerobot_eval import rollout
    from lerobot.utils.random_utils import set_seed

    env_config, env = stock_env(json.loads(env_flags), group, task_id, index, max_steps)
    if checkpoint:
        config = PreTrainedConfig.from_pretrained(checkpoint, cli_overrides=list(overrides))
        config.pretrained_path = checkpoint
    else:
        command = dataclasses.make_dataclass("Command", [("policy", PreTrainedConfig | None, None)])
        config = draccus.parse(command, args=[flag.replace("--", "--policy.", 1) for flag in overrides]).policy
    policy = make_policy(config, env_cfg=env_config).eval()
    processors = make_pre_post_processors(config, pretrained_path=checkpoint)
    env_processors = make_env_pre_post_processors(env_config, config)
    set_seed(1000 + index)
    with torch.no_grad(), torch.autocast("cpu", enabled=config.use_amp):
        cap = {} if ON_0_6 else {"max_episode_steps": max_steps}
        result = rollout(env, policy, *env_processors, *processors, seeds=[1000 + index], **cap)
    close(env)
    return result["action"][0].numpy(), result["reward"][0].numpy(), bool(result["success"].any())


def assert_equals_reference(episode, checkpoint, env_flags, overrides=None, max_steps=None):
    overrides = tuple(f"--{name}={value}" for name, value in (overrides or {}).items())
    place = episode.task_group, episode.task_id, episode.index
    actions, rewards, success = _rollout(checkpoint, overrides, json.dumps(env_flags), *place, max_steps)
    assert len(np.unique(actions, axis=0)) > 1
    np.testing.assert_array_equal(episode.actions, actions, strict=True)
    # A benchmark that LeRobot does not have keeps its own precision.
    precision = rewards.dtype if env_flags["type"] == "toy_in_lerobot" else np.float64
    np.testing.assert_array_equal(episode.rewards.astype(precision), rewards)
    assert episode.success == success
