"""Checks that a policy and a benchmark fit together."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from quickroll.bridge.families import family_of
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.observations import feature_name
from quickroll.interfaces.records import EnvSpec
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.lerobot.env_processors import EnvProcessors
from quickroll.policies.lerobot.model import Model
from quickroll.policies.mismatches import Mismatch
from quickroll.policies.synthetic import SyntheticEpisode

NEEDED_STATISTICS = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}
STATE = "observation.state"
CHECK_THE_DATA = "Check --env.type and --env.obs_type against the data that it was trained on."


class Compatibility:
    """What the benchmark offers, under the names that the policy will see."""

    def __init__(
        self,
        config: Any,
        env_processors: EnvProcessors,
        rename_map: Mapping[str, str],
        sample: EnvSpec,
        action_size: int = 0,
    ) -> None:
        """`action_size` is the one in the saved config, which loading overwrites with the benchmark's."""
        self._action_size, self._converts_actions = action_size, bool(env_processors.postprocessor.steps)
        self._config = config
        self._rename_map = rename_map
        self._sample = sample
        self._family = family_of(config.type)
        self._acts_in_poses = self._family.poses_on_libero and self._converts_actions
        self._control_mode = getattr(env_processors.config, "control_mode", None)
        batch = env_processors.batch(SyntheticEpisode(sample, 0).observation(0), sample.task.text)
        shapes = {name: tuple(value.shape[1:]) for name, value in batch.items() if hasattr(value, "shape")}
        self._cameras = {name: rename_map.get(name, name) for name in shapes if name.startswith("observation.image")}
        self._shapes = {rename_map.get(name, name): shape for name, shape in shapes.items()}
        self._expected = [name for name in config.image_features if "empty_camera" not in name]
        self._missing = [name for name in self._expected if name not in self._shapes]
        self._spare = [name for name, seen_as in self._cameras.items() if seen_as not in self._expected]
        self.offered = [name for name in batch if name.startswith("observation.")]

    @property
    def cameras_read(self) -> tuple[str, ...]:
        """The simulator's cameras that the policy declares."""
        names = {key: feature_name(key) for key in self._sample.cameras}
        return tuple(
            key for key, name in names.items() if self._rename_map.get(name, name) in self._config.image_features
        )

    def cameras_in_words(self) -> str:
        wires = [f"{name} → {'(unused)' if name in self._spare else seen}" for name, seen in self._cameras.items()]
        return f"Cameras: {', '.join([*wires, *(f'(none) → {name}' for name in self._missing)]) or 'none'}"

    def mismatches(self, model: Model | None = None) -> list[Mismatch]:
        """Without the model, only those that its config shows for certain."""
        found = [*self._camera_mismatches(model), *self._control_mismatches()]
        return found + ([*self._size_mismatches(model), *self._normaliser_mismatches(model)] if model else [])

    def _camera_mismatches(self, model: Model | None) -> list[Mismatch]:
        missing = self._missing
        if not self._spare and missing != self._expected:
            # A fine-tuned model declares its base's cameras. Its statistics and its map show which of them it has seen.
            seen = {*self._rename_map.values(), *_statistics(model)} & set(self._expected)
            missing = [name for name in missing if name in seen or not seen] if model else []
        if not missing:
            return []
        given = ", ".join(self._cameras.values()) or "no camera"
        names = {name: seen for name, seen in self._cameras.items() if name != seen and name not in self._spare}
        names |= dict(zip(self._spare, missing, strict=False))
        remedy = (
            f"If they match in this order, pass --rename_map='{json.dumps(names)}'."
            if self._spare
            else "Check --env.obs_type, and any flag that chooses the cameras, such as --env.camera_name."
        )
        fault = f"The policy expects {', '.join(missing)}, and the benchmark gives {given}."
        return [Mismatch(f"No camera name matches. {fault}" if self._missing == self._expected else fault, remedy)]

    def _control_mismatches(self) -> list[Mismatch]:
        fault = "The policy's actions are absolute poses, which LIBERO's relative control takes for movements."
        is_wrong = self._acts_in_poses and self._control_mode == "relative"
        return [Mismatch(fault, "Pass --env.control_mode=absolute.")] if is_wrong else []

    def _size_mismatches(self, model: Model) -> list[Mismatch]:
        """These may well run, since a size of 1 is broadcast and many policies pad what they get."""
        return [Mismatch(f"The policy does not fit: {text}.", CHECK_THE_DATA) for text in self.misfits(model)]

    def _normaliser_mismatches(self, model: Model) -> list[Mismatch]:
        """LeRobot passes a feature with no statistics through as it is, without a word."""
        left_raw = []
        for step, reads_actions in _normalisers(model):
            offered = {"action"} if reads_actions else self._shapes.keys()
            only = step.normalize_observation_keys or step.features
            for name in step.features.keys() & offered & {*only, "action"}:
                _require_statistics(step, name)
            if not step.features:
                left_raw += self._left_raw(step, "action" if reads_actions else STATE)
        if not left_raw or self._family.may_lack_statistics:
            return []
        fault = (
            f"The checkpoint should normalise {' and '.join(left_raw)}, but its normaliser lists no features, "
            "so the values pass through as they are."
        )
        remedy = (
            "Base models such as lerobot/pi05_libero_base are saved so, and score about 0%. Give --policy.path a "
            "fine-tuned checkpoint, or save the processors again with the training data's statistics."
        )
        return [Mismatch(fault, remedy)]

    def _left_raw(self, step: Any, name: str) -> list[str]:
        """LeRobot unnormalises an action that has statistics even if it is not among the step's features."""
        feature = (self._config.input_features | self._config.output_features).get(name)
        mode = _mode(step.norm_map or self._config.normalization_mapping, feature)
        is_handled = name == "action" and step.norm_map and name in step._tensor_stats
        return [f"{name} by {mode}"] if mode in NEEDED_STATISTICS and not is_handled else []

    def misfits(self, model: Model | None = None) -> list[str]:
        """The sizes that it was trained with, where they differ from the benchmark's.

        Its statistics come first, since a fine-tuned model's config may keep the sizes of its base.
        """
        declared = {name: one.shape[0] for name, one in self._config.input_features.items() if len(one.shape) == 1}
        state_mode = _mode(self._config.normalization_mapping, self._config.input_features.get(STATE))
        if self._acts_in_poses and state_mode not in NEEDED_STATISTICS:
            declared.pop(STATE, None)  # Its size is the data set's, and the policy pads the one that LeRobot builds.
        # A config lists every feature of its data set. A policy that reads any other than the state fails without it.
        absent = declared.keys() - self._shapes if not model else {STATE} & declared.keys() - self._shapes.keys()
        problems = [f"it reads {name}, which the benchmark does not give" for name in sorted(absent)]
        given = {name: math.prod(self._shapes[name]) for name in declared if name in self._shapes}
        if self._action_size and not self._converts_actions:
            declared["action"], given["action"] = self._action_size, self._sample.action_size
        statistics = _statistics(model)
        for name, size in given.items():
            padded = getattr(self._config, "max_action_dim" if name == "action" else "max_state_dim", None)
            trained = [one for one in (statistics.get(name), declared[name]) if one not in (None, padded)]
            # Statistics of yet another size belong to a step that converts the values, unless they are broadcast.
            if trained and trained[0] != size and (size not in trained or 1 in (size, trained[0])):
                problems.append(f"its {name} has size {trained[0]}, and the benchmark's has {size}")
        return problems


def _normalisers(model: Model) -> Iterator[tuple[Any, bool]]:
    """Each of LeRobot's plain ones, and whether it is that of the actions."""
    for pipeline, kind in ((model.preprocessor, "Normalizer"), (model.postprocessor, "Unnormalizer")):
        for step in pipeline.steps:
            if type(step).__name__ == f"{kind}ProcessorStep":
                yield step, kind == "Unnormalizer"


def _statistics(model: Model | None) -> dict[str, int]:
    """The size of each feature of the training data."""
    return {
        name: value.shape[-1]
        for step, reads_actions in (_normalisers(model) if model else ())
        for name, statistics in step._tensor_stats.items()
        for kind, value in statistics.items()
        if (name == "action") == reads_actions
        and value.ndim
        and any(kind in pair for pair in NEEDED_STATISTICS.values())
    }


def _mode(modes: Mapping[Any, Any], feature: Any) -> str:
    """The name of the way in which a feature is normalised, such as "MEAN_STD"."""
    return str(getattr(feature and modes.get(feature.type), "name", "IDENTITY"))


def _require_statistics(step: Any, name: str) -> None:
    mode = _mode(step.norm_map, step.features[name])
    for statistic in NEEDED_STATISTICS.get(mode, ()):
        value = step._tensor_stats.get(name, {}).get(statistic)
        if value is None or not value.isfinite().all():
            raise QuickrollError(
                f"The checkpoint normalises {name} by {mode}, but has no '{statistic}' statistics for it. "
                "Save its processors again with the training data's statistics (make_pre_post_processors(config, "
                "dataset_stats=…)). A base model has to be fine-tuned first."
            )


type Size = tuple[int, ...]


def frame_mismatches(model: Model, benchmark: Benchmark, sample: EnvSpec) -> list[Mismatch]:
    config = model.config
    resize, crop = family_of(config.type).resize_and_crop or (None, "")
    if resize is None or getattr(config, resize, None):
        return []
    batch = model.prepare([model.observe(SyntheticEpisode(sample, 0).observation(0))], [sample.task.text])
    sizes = {
        name: (tuple(config.input_features[name].shape[-2:]), tuple(batch[name].shape[-2:]))
        for name in config.image_features
        if name in batch
    }
    for name, (built_for, given) in sizes.items():
        if built_for != given:
            window = getattr(config, crop, None)
            shares = [f"{window[0] * window[1] / (size[0] * size[1]):.0%}" for size in (given, built_for) if window]
            effect = f"its {_written(window)} crop shows {shares[0]} of a frame and not {shares[1]}" if window else ""
            fault = (
                f"The policy was built for {name} at {_written(built_for)}, gets {_written(given)} and does not "
                f"resize, so {effect or 'it sees things at another scale than in training'}."
            )
            return [
                Mismatch(fault, _remedy(benchmark, built_for, resize, window if resize == "resize_shape" else None))
            ]
    return []


def _written(size: Size) -> str:
    return "×".join(map(str, size))


def _remedy(benchmark: Benchmark, size: Size, resize: str, crop_by_ratio: Any) -> str:
    settings = benchmark.experiment()
    if "observation_height" in settings and "observation_width" in settings:
        return f"Pass --env.observation_height={size[0]} --env.observation_width={size[1]}."
    if not resize:
        return "This benchmark has no flag for the size, so train on frames of its own."
    ratio = f" --policy.crop_ratio={(crop_by_ratio[0] + 0.5) / size[0]:.4f}" if crop_by_ratio else ""
    return f"Pass --policy.{resize}='[{size[0]},{size[1]}]'{ratio}."
