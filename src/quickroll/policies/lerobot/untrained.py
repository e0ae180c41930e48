"""A small untrained ACT or Diffusion, for trying a machine."""

from typing import Any

import torch
from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors

from quickroll.interfaces.records import EnvSpec
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.checkpoint import best_device
from quickroll.policies.lerobot.env_processors import EnvProcessors
from quickroll.policies.lerobot.in_memory import InMemorySource
from quickroll.policies.lerobot.runtime import quiet

SMALL: dict[str, dict[str, Any]] = {
    "act": {"dim_model": 128, "dim_feedforward": 256, "n_heads": 4, "n_encoder_layers": 1, "use_vae": False},
    "diffusion": {"down_dims": (32, 64), "horizon": 16, "n_obs_steps": 2, "num_inference_steps": 4},
}


def fast_and_plain(
    family: str, benchmark: Benchmark, sample: EnvSpec, chunk: int
) -> tuple[InMemorySource, InMemorySource]:
    """The same weights twice."""
    from lerobot.envs import env_to_policy_features

    env_processors = EnvProcessors(benchmark)
    env_processors.config.features = {}
    env_processors.declare_features(sample)
    inputs = env_to_policy_features(env_processors.config)
    features = {"output_features": {"action": inputs.pop("action")}, "input_features": inputs}
    sizes = SMALL[family] | {"n_action_steps": chunk, "pretrained_backbone_weights": None}
    sizes |= {"chunk_size": chunk} if family == "act" else {}
    config = make_policy_config(family, device=best_device(), normalization_mapping={}, **features, **sizes)

    def source(policy_class: Any) -> InMemorySource:
        torch.manual_seed(0)
        with quiet():
            preprocessor, postprocessor = make_pre_post_processors(config)
            return InMemorySource(policy_class(config).to(config.device), preprocessor, postprocessor, {})

    usual = get_policy_class(family)
    # A class that is not LeRobot's own takes the plain path.
    return source(usual), source(type(f"StepByStep{usual.__name__}", (usual,), {"__module__": __name__}))
