"""What is known about each of LeRobot's policy families, in one table that needs no PyTorch.

For example, `family_of("vqbet").batches` is "never". To support a new family, add its row. What changed between two
versions of LeRobot is in the bridge's module for that version.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Family:
    """By default, `select_action` fills a queue of actions from the latest observation and remembers nothing else."""

    # Loading
    makers_flags: tuple[str, str] | None = None  # The flags of the path and the revision of its makers' own files.
    libraries: tuple[str, ...] | None = None  # Which of LeRobot's optional ones it needs at import, if that is known.
    saves_all_weights: bool = True  # It is known to keep none of its random initial weights.
    swallows_load_errors: bool = False
    finds_own_statistics: bool = False  # Without saved processors, it reads them from its makers' files.
    keeps_saved_processors: bool = False  # It is known to take nothing for them from its config.
    read_as_it_runs: tuple[str, ...] = ()  # Settings that it reads at each call or reset, and builds nothing from.

    # What it reads
    reads_history: bool = False  # Its last `n_obs_steps` observations.
    reads_undeclared_cameras: bool = False
    resize_and_crop: tuple[str, str] | None = None  # Its settings for these, if it otherwise takes a frame as it comes.
    may_lack_statistics: bool = False  # It is trained on raw values, whatever its config says of normalisation.
    poses_on_libero: bool = False  # There LeRobot gives it a state of its own, and its actions are absolute poses.

    # How it is run
    step_by_step: str = ""  # Why it cannot be asked for a whole chunk at once, if it cannot.
    step_by_step_if: Callable[[Any], Any] = lambda config: True  # The settings under which that reason holds.
    batches: Literal["any", "one prompt", "never"] = "any"
    hides_its_queue: bool = False  # The rest of a chunk is had by asking again, with the same observation.
    harmless_state: tuple[str, ...] = ()  # Attributes that outlast a chunk, and that no later action depends on.
    cuts_chunk_at_horizon: bool = False
    refuses_rtc_in_select_action: bool = False
    sampling_steps: str = ""  # Where the policy holds the number of its sampler's steps.

    # Work that can be left out
    # For a sampler that takes masked cameras and a padded prompt as pi0's does, the part that has its `embed_image`.
    masked_prefix: str = ""
    unread_layers: tuple[str, ...] = ()  # Patterns for the names of modules whose output no action depends on.
    context_layers: tuple[str, ...] = ()  # Likewise for those that get the same tensor at each step of the sampler.


def _stepwise(reason: str, **facts: Any) -> Family:
    return Family(step_by_step=reason, saves_all_weights=False, **facts)


def _after_last_keys(language_model: str) -> tuple[str, ...]:
    """An action expert reads only the keys and values of each layer, so the rest of the last layer is for nothing."""
    return tuple(f"{language_model}.layers.LAST.{part}" for part in ("self_attn.q_proj", "self_attn.o_proj", "mlp"))


_DIT_CONTEXT = ("*.transformer_blocks.*.attn1.to_[kv]",)
_PI = Family(
    libraries=("transformers",),
    keeps_saved_processors=True,
    swallows_load_errors=True,
    read_as_it_runs=("n_action_steps", "num_inference_steps"),
    refuses_rtc_in_select_action=True,
    sampling_steps="config.num_inference_steps",
    masked_prefix="paligemma_with_expert",
    unread_layers=_after_last_keys("*.paligemma.model.language_model"),
)

FAMILIES = {
    "act": Family(
        libraries=(), keeps_saved_processors=True, read_as_it_runs=("n_action_steps",), resize_and_crop=("", "")
    ),
    "diffusion": Family(
        libraries=(),
        keeps_saved_processors=True,
        read_as_it_runs=("n_action_steps",),
        reads_history=True,
        resize_and_crop=("resize_shape", "crop_shape"),
        cuts_chunk_at_horizon=True,
        sampling_steps="diffusion.num_inference_steps",
    ),
    "multi_task_dit": Family(
        reads_history=True, resize_and_crop=("image_resize_shape", "image_crop_shape"), cuts_chunk_at_horizon=True
    ),
    "vqbet": Family(libraries=(), reads_history=True, resize_and_crop=("", "crop_shape"), batches="never"),
    "tdmpc": _stepwise("it plans on from its last plan", libraries=(), resize_and_crop=("", "")),
    "gaussian_actor": _stepwise("it acts on every observation", resize_and_crop=("", "")),
    "smolvla": Family(
        libraries=("transformers",),
        keeps_saved_processors=True,
        read_as_it_runs=("n_action_steps", "num_steps"),
        refuses_rtc_in_select_action=True,
        sampling_steps="config.num_steps",
        masked_prefix="vlm_with_expert",
        unread_layers=_after_last_keys("*.vlm.model.text_model"),
    ),
    "pi0": _PI,
    "pi05": _PI,
    "pi0_fast": Family(swallows_load_errors=True, batches="never", refuses_rtc_in_select_action=True),
    "xvla": Family(reads_undeclared_cameras=True, may_lack_statistics=True, poses_on_libero=True),
    "groot": Family(
        makers_flags=("base_model_path", ""),
        finds_own_statistics=True,
        reads_undeclared_cameras=True,
        batches="one prompt",
        unread_layers=("*.backbone.model.lm_head",),
        context_layers=_DIT_CONTEXT,
    ),
    "molmoact2": Family(
        makers_flags=("checkpoint_path", "checkpoint_revision"),
        reads_undeclared_cameras=True,
        batches="one prompt",
        refuses_rtc_in_select_action=True,
    ),
    "evo1": Family(refuses_rtc_in_select_action=True),
    "fastwam": Family(
        reads_undeclared_cameras=True,
        batches="never",
        harmless_state=(
            *("_cached_prompt", "_cached_context", "_cached_context_mask"),
            *("_chunk_clip", "_served", "_shown_frame"),  # The video that it predicts, which nothing reads back.
        ),
    ),
    "flux3": Family(
        step_by_step="its processors remember earlier observations and commands",
        step_by_step_if=lambda config: config.conditioning == "history",
    ),
    "g05": Family(batches="never", hides_its_queue=True),
    # It reads the cameras that its processor was saved with, whatever its config says.
    "lingbot_vla_v2": Family(reads_undeclared_cameras=True),
    "lingbot_va": _stepwise("it remembers the whole episode"),
    "nat_vla": Family(
        step_by_step="it begins each chunk before the last one ends",
        step_by_step_if=lambda config: config.rtc_steps,
        batches="never",
        hides_its_queue=True,
        harmless_state=("_stream", "_chunk_step", "_chunk_end_step"),
    ),
    **dict.fromkeys(("cosmos3_edge", "cosmos3_nano"), Family(harmless_state=("last_predicted_latents",))),
    **dict.fromkeys(("longwam", "praxis"), _stepwise("it remembers the frames of earlier chunks")),
    **dict.fromkeys(("lawam", "vla_jepa"), Family(context_layers=_DIT_CONTEXT)),
    **dict.fromkeys(("dm05", "eo1", "fineart_vla", "wall_oss_05", "wall_x"), Family()),
}


def family_of(name: Any) -> Family:
    """Nothing is known of a family that is not in the table, such as a plugin's."""
    return FAMILIES.get(str(name)) or _stepwise("")
