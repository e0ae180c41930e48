"""A small untrained ACT, for trying a machine."""

from typing import Any

import torch
from lerobot.policies import ACTConfig, make_pre_post_processors
from lerobot.policies.act.modeling_act import ACTPolicy

from quickroll.core.records import Sample
from quickroll.core.simulation import Benchmark
from quickroll.policies.checkpoint import best_device
from quickroll.policies.lerobot.in_memory import InMemorySource
from quickroll.policies.lerobot.runtime import quiet
from quickroll.policies.lerobot.surroundings import Surroundings

SMALL = {"dim_model": 128, "dim_feedforward": 256, "n_heads": 4, "n_encoder_layers": 1, "use_vae": False}


class StepByStepACTPolicy(ACTPolicy):  # type: ignore[misc]
    """Not LeRobot's own class, so it takes the plain path."""


def fast_and_plain(benchmark: Benchmark, sample: Sample, chunk: int) -> tuple[InMemorySource, InMemorySource]:
    """The same weights twice."""
    from lerobot.envs import env_to_policy_features

    around = Surroundings(benchmark)
    around.config.features = {}
    around.declare_features(sample)
    inputs = env_to_policy_features(around.config)
    features = {"output_features": {"action": inputs.pop("action")}, "input_features": inputs}
    sizes = SMALL | {"chunk_size": chunk, "n_action_steps": chunk, "pretrained_backbone_weights": None}
    config = ACTConfig(device=best_device(), normalization_mapping={}, **features, **sizes)

    def source(policy_class: Any) -> InMemorySource:
        torch.manual_seed(0)
        with quiet():
            return InMemorySource(policy_class(config).to(config.device), *make_pre_post_processors(config), {})

    return source(ACTPolicy), source(StepByStepACTPolicy)
