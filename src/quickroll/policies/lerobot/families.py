"""What is known about how each of LeRobot's policy families uses its observations."""

from dataclasses import dataclass
from typing import Literal

from quickroll.policies.lerobot.model import Model


@dataclass(frozen=True)
class Family:
    """A family whose `select_action` fills a queue from recent observations, and remembers nothing else."""

    batches: Literal["any", "one prompt", "never"] = "any"
    reads_history: bool = False  # Its last `n_obs_steps` observations.
    reads_undeclared_cameras: bool = False


CHUNKED = {
    "act": Family(),
    "diffusion": Family(reads_history=True),
    "multi_task_dit": Family(reads_history=True),
    "vqbet": Family(batches="never", reads_history=True),
    "smolvla": Family(),
    "pi0": Family(),
    "pi05": Family(),
    "pi0_fast": Family(batches="never"),
    "xvla": Family(reads_undeclared_cameras=True),
    "eo1": Family(),
    "evo1": Family(),
    "vla_jepa": Family(),
    "wall_x": Family(),
    "groot": Family(batches="one prompt", reads_undeclared_cameras=True),
    "molmoact2": Family(batches="one prompt", reads_undeclared_cameras=True),
    "fastwam": Family(batches="never", reads_undeclared_cameras=True),
}
STEP_BY_STEP = {
    "tdmpc": "it plans on from its last plan",
    "lingbot_va": "it remembers the whole episode",
    "gaussian_actor": "it acts on every observation",
}


def why_not_chunked(model: Model) -> str | None:
    name = model.config.type
    if name in STEP_BY_STEP:
        return STEP_BY_STEP[name]
    if name not in CHUNKED or not _is_lerobots(model.policy):
        return f"{type(model.policy).__name__} is not a family that quickroll knows"
    for step in model.steps:
        if not _is_lerobots(step):
            return f"its processor {type(step).__name__} may keep state"
    relative = any(type(step).__name__ == "RelativeActionsProcessorStep" and step.enabled for step in model.steps)
    if relative or getattr(model.config, "use_relative_actions", False):
        return "its actions are relative to each step's state"
    if getattr(model.config, "per_episode_seed", False):
        return "it keeps a generator of its own"
    return None


def _is_lerobots(instance: object) -> bool:
    return type(instance).__module__.startswith("lerobot.")
