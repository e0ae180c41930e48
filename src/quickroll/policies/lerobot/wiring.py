"""Checks that a policy and a benchmark fit together."""

import json
import math
from collections.abc import Mapping
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.families import family_of
from quickroll.core.notices import Notice, Notify, warning
from quickroll.core.observations import feature_name
from quickroll.core.records import Sample
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.surroundings import Surroundings
from quickroll.policies.made_up import MadeUpEpisode

NEEDED_STATISTICS = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}
STATE = "observation.state"


class Wiring:
    """What the benchmark offers, under the names that the policy will see."""

    def __init__(self, config: Any, around: Surroundings, rename_map: Mapping[str, str], sample: Sample) -> None:
        self._config = config
        self._rename_map = rename_map
        self._sample = sample
        self._family = family_of(config.type)
        self._acts_in_poses = self._family.poses_on_libero and bool(around.postprocessor.steps)
        self._control_mode = getattr(around.config, "control_mode", None)
        batch = around.batch(MadeUpEpisode(sample, 0).observation(0), sample.task.text)
        shapes = {name: tuple(value.shape[1:]) for name, value in batch.items() if hasattr(value, "shape")}
        self._cameras = {name: rename_map.get(name, name) for name in shapes if name.startswith("observation.image")}
        self._shapes = {rename_map.get(name, name): shape for name, shape in shapes.items()}
        self._expected = [name for name in config.image_features if "empty_camera" not in name]

    @property
    def cameras_read(self) -> tuple[str, ...]:
        """The simulator's cameras that the policy declares."""
        names = {key: feature_name(key) for key in self._sample.cameras}
        return tuple(
            key for key, name in names.items() if self._rename_map.get(name, name) in self._config.image_features
        )

    def check_cameras(self, notify: Notify) -> None:
        missing = [name for name in self._expected if name not in self._shapes]
        spare = [name for name, seen_as in self._cameras.items() if seen_as not in self._expected]
        suggestion = {name: seen_as for name, seen_as in self._cameras.items() if name != seen_as and name not in spare}
        suggestion |= dict(zip(spare, missing, strict=False))
        fix = f" If they match in this order, pass --rename_map='{json.dumps(suggestion)}'." if spare else ""
        if missing and missing == self._expected:
            raise QuickrollError(
                f"No camera name matches. The policy expects {', '.join(missing)}, and the benchmark gives "
                f"{', '.join(self._cameras.values()) or 'none: check --env.obs_type'}.{fix}"
            )
        wires = [f"{name} → {'(unused)' if name in spare else seen_as}" for name, seen_as in self._cameras.items()]
        notify(Notice(f"Cameras: {', '.join(wires) or 'none'}"))
        if missing:
            notify(
                warning(f"the policy expects {', '.join(missing)} and does not get it, which can lower its score.{fix}")
            )

    def check_control_mode(self, notify: Notify) -> None:
        if self._acts_in_poses and self._control_mode == "relative":
            notify(
                warning(
                    "this policy's actions are absolute poses, but LIBERO is in relative control and takes them for "
                    "movements, so it will score about 0%. Pass --env.control_mode=absolute."
                )
            )

    def check_statistics(self, model: Model, notify: Notify) -> None:
        """LeRobot passes a feature with no statistics through as it is, without a word."""
        left_raw = []
        for pipeline, kind in ((model.preprocessor, "Normalizer"), (model.postprocessor, "Unnormalizer")):
            for step in pipeline.steps:
                if type(step).__name__ == f"{kind}ProcessorStep":
                    offered = self._shapes.keys() if kind == "Normalizer" else {"action"}
                    only = step.normalize_observation_keys or step.features
                    for name in step.features.keys() & offered & {*only, "action"}:
                        _require_statistics(step, name)
                    if not step.features:
                        left_raw += self._left_raw(step, STATE if kind == "Normalizer" else "action")
        if left_raw and not self._family.may_lack_statistics:
            notify(
                warning(
                    f"the checkpoint should normalise {' and '.join(left_raw)}, but its normaliser lists no features "
                    '("features": {}), so the values pass through as they are. Base models such as '
                    "lerobot/pi05_libero_base are saved so, and score about 0%. Use a fine-tuned checkpoint, or save "
                    "the processors again with the training data's statistics."
                )
            )

    def _left_raw(self, step: Any, name: str) -> list[str]:
        """LeRobot unnormalises an action that has statistics even if it is not among the step's features."""
        feature = (self._config.input_features | self._config.output_features).get(name)
        mode = _mode(step.norm_map or self._config.normalization_mapping, feature)
        is_handled = name == "action" and step.norm_map and name in step._tensor_stats
        return [f"{name} by {mode}"] if mode in NEEDED_STATISTICS and not is_handled else []

    def misfits(self) -> list[str]:
        """Declared sizes that differ from the benchmark's. Policies that pad may work all the same."""
        declared = {name: feature for name, feature in self._config.input_features.items() if len(feature.shape) == 1}
        if (
            self._acts_in_poses
            and _mode(self._config.normalization_mapping, declared.get(STATE)) not in NEEDED_STATISTICS
        ):
            declared.pop(STATE, None)  # Its size is the data set's, and the policy pads the one that LeRobot builds.
        problems = [f"it reads {name}, which the benchmark does not give" for name in declared.keys() - self._shapes]
        for name in declared.keys() & self._shapes:
            size, given = declared[name].shape[0], math.prod(self._shapes[name])
            if size != given:
                problems.append(f"its {name} has size {size}, and the benchmark's has {given}")
        return problems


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
