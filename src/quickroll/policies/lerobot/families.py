"""What is known about how each of LeRobot's policy families uses its observations."""

from dataclasses import dataclass
from typing import Literal

from quickroll.bridge.versions import lerobot
from quickroll.policies.lerobot.model import Model


@dataclass(frozen=True)
class Family:
    """A family whose `select_action` fills a queue from recent observations, and remembers nothing else."""

    batches: Literal["any", "one prompt", "never"] = "any"
    reads_history: bool = False  # Its last `n_obs_steps` observations.
    reads_undeclared_cameras: bool = False
    hides_its_queue: bool = False  # The rest of a chunk is had by asking again, with the same observation.
    harmless_state: tuple[str, ...] = ()  # Attributes that outlast a chunk, and that no later action depends on.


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
    "fastwam": Family(
        batches="never",
        reads_undeclared_cameras=True,
        harmless_state=(
            *("_cached_prompt", "_cached_context", "_cached_context_mask"),
            *("_chunk_clip", "_served", "_shown_frame"),  # The video that it predicts, which nothing reads back.
        ),
    ),
    "cosmos3_edge": Family(harmless_state=("last_predicted_latents",)),
    "cosmos3_nano": Family(harmless_state=("last_predicted_latents",)),
    "dm05": Family(),
    "fineart_vla": Family(),
    "flux3": Family(),
    "g05": Family(batches="never", hides_its_queue=True),
    "lawam": Family(),
    # It reads the cameras that its processor was saved with, whatever its config says.
    "lingbot_vla_v2": Family(reads_undeclared_cameras=True),
    "nat_vla": Family(
        batches="never", hides_its_queue=True, harmless_state=("_stream", "_chunk_step", "_chunk_end_step")
    ),
    "wall_oss_05": Family(),
}
STEP_BY_STEP = {
    "tdmpc": "it plans on from its last plan",
    "lingbot_va": "it remembers the whole episode",
    "gaussian_actor": "it acts on every observation",
    "longwam": "it remembers the frames of earlier chunks",
    "praxis": "it remembers the frames of earlier chunks",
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
    if (relative or getattr(model.config, "use_relative_actions", False)) and not lerobot().holds_chunk_anchor:
        return "its actions are relative to each step's state"
    if getattr(model.config, "per_episode_seed", False):
        return "it keeps a generator of its own"
    if name == "flux3" and model.config.conditioning == "history":
        return "its processors remember earlier observations and commands"
    if name == "nat_vla" and model.config.rtc_steps:
        return "it begins each chunk before the last one ends"
    return None


def _is_lerobots(instance: object) -> bool:
    return type(instance).__module__.startswith("lerobot.")
