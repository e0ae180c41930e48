"""Untrained LeRobot checkpoints for the benchmarks and the tests.

Their actions depend on every pixel, so one wrong frame shows.
"""

from pathlib import Path
from typing import Any

# Per benchmark: camera shapes, state size, then the mean and the deviation of the actions.
SHAPES: dict[str, tuple[dict[str, tuple[int, int, int]], int, list[float], float]] = {
    "metaworld": ({"observation.image": (3, 480, 480)}, 4, [0, 0, 0, 0], 0.08),
    "libero": (
        {"observation.images.image": (3, 360, 360), "observation.images.image2": (3, 360, 360)},
        8,
        [0] * 7,
        0.1,
    ),
    "calvin": ({"observation.images.static": (3, 200, 200)}, 15, [0] * 7, 0.3),
    "pusht": ({"observation.image": (3, 96, 96)}, 2, [256, 256], 100),
    "toy": ({"observation.images.view0": (3, 48, 48)}, 2, [0, 0], 0.3),
    "aloha": ({"observation.images.top": (3, 480, 640)}, 14, [0, -0.96, 1.16, 0, -0.3, 0, 0.5] * 2, 0.05),
}

SMALL: dict[str, dict[str, Any]] = {
    "act": {
        "dim_model": 128,
        "dim_feedforward": 256,
        "n_heads": 4,
        "n_encoder_layers": 1,
        "use_vae": False,
        "chunk_size": 50,
        "n_action_steps": 50,
        "pretrained_backbone_weights": None,
    },
    "diffusion": {
        "down_dims": (64, 128),
        "horizon": 16,
        "n_action_steps": 8,
        "n_obs_steps": 2,
        "num_inference_steps": 10,
        "pretrained_backbone_weights": None,
    },
}


def save_checkpoint(
    folder: Path,
    family: str,
    benchmark: str,
    *,
    cameras: dict[str, tuple[int, int, int]] | None = None,
    action_mean: list[float] | None = None,
    seed: int = 0,
    **config: Any,
) -> Path:
    """Save an untrained policy of `family` that fits `benchmark`, unless `folder` already holds one."""
    if (folder / "policy_postprocessor.json").exists():
        return folder

    import torch
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors

    def spread(mean: torch.Tensor, deviation: float) -> dict[str, torch.Tensor]:
        low, high = mean - 2 * deviation, mean + 2 * deviation
        std = torch.full_like(mean, deviation)
        return {"mean": mean, "std": std, "min": low, "max": high, "q01": low, "q99": high}

    usual_cameras, state_size, usual_mean, deviation = SHAPES[benchmark]
    cameras = usual_cameras if cameras is None else cameras
    mean = torch.tensor(action_mean or usual_mean, dtype=torch.float32)
    state_scale = 256.0 if benchmark == "pusht" else 0.5
    stats = {name: spread(torch.full((3, 1, 1), 0.5), 0.25) for name in cameras}
    stats["observation.state"] = spread(torch.full((state_size,), state_scale), state_scale)
    stats["action"] = spread(mean, deviation)

    inputs = {name: PolicyFeature(FeatureType.VISUAL, shape) for name, shape in cameras.items()}
    inputs["observation.state"] = PolicyFeature(FeatureType.STATE, (state_size,))
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (len(mean),))}
    settings = {"input_features": inputs, "output_features": outputs, **SMALL.get(family, {}), **config}
    policy_config = make_policy_config(family, device="cpu", **settings)
    torch.manual_seed(seed)
    get_policy_class(family)(policy_config).save_pretrained(folder)
    for pipeline in make_pre_post_processors(policy_config, dataset_stats=stats):
        pipeline.save_pretrained(folder)
    return folder
