"""A policy with a memory, in a buffer and in a list, that draws from all three global generators."""

import random
from dataclasses import dataclass

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies import ACTConfig, PreTrainedPolicy
from lerobot.policies.act.processor_act import make_act_pre_post_processors

make_drifter_pre_post_processors = make_act_pre_post_processors


@PreTrainedConfig.register_subclass("drifter")
@dataclass
class DrifterConfig(ACTConfig):
    nan_at_step: int = -1


class DrifterPolicy(PreTrainedPolicy):
    config_class = DrifterConfig
    name = "drifter"

    def __init__(self, config, **_):
        super().__init__(config)
        self.layer = torch.nn.Linear(2, 2)
        self.register_buffer("total", torch.zeros(1, 2), persistent=False)
        self.reset()

    def reset(self):
        self.total.zero_()
        self.texts = []

    def select_action(self, batch):
        if len(self.texts) == self.config.nan_at_step:
            return torch.full((1, 2), torch.nan)
        self.texts += batch["task"]
        self.total += self.layer(batch["observation.state"]) + batch["observation.images.view0"].mean()
        noise = torch.randn(1, 2) + np.random.rand() + random.random()
        return torch.sin(self.total + noise + len("".join(self.texts)))

    predict_action_chunk = forward = get_optim_params = None
