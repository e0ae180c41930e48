"""LeRobot's `env.*` and `policy.*` config classes, built without its parser, which reads `sys.argv`."""

import dataclasses
import typing
from collections.abc import Iterable, Mapping
from typing import Any

import draccus

from quickroll.bridge.imports import import_lerobot, load_plugin
from quickroll.core.errors import QuickrollError, unknown
from quickroll.core.flags import decode_value, with_overrides
from quickroll.core.observations import feature_name
from quickroll.core.records import Sample

PLUGIN_FLAG = "discover_packages_path"


def env_types() -> list[str]:
    import_lerobot()
    from lerobot.envs import EnvConfig

    return list(EnvConfig.get_known_choices())


def env_config(flags: Mapping[str, Any]) -> Any:
    import_lerobot()
    from lerobot.envs import EnvConfig, HubEnvConfig

    flags = dict(flags)
    load_plugin(flags.pop(PLUGIN_FLAG, None))
    kind = flags.pop("type")
    return _build(HubEnvConfig if kind == "hub" else EnvConfig.get_choice_class(kind), {}, flags, "env")


def policy_config(saved: Mapping[str, Any], overrides: Mapping[str, Any]) -> Any:
    from lerobot.configs import PreTrainedConfig

    saved = dict(saved)
    kind = saved.pop("type")
    if kind not in PreTrainedConfig.get_known_choices():
        raise QuickrollError(
            f"The checkpoint's policy type '{kind}' is not installed. Install the plugin that provides it "
            f"(a package named lerobot_policy_*), or pass --policy.{PLUGIN_FLAG}=PACKAGE."
        )
    return _build(PreTrainedConfig.get_choice_class(kind), saved, overrides, "policy")


def _build(config_class: Any, saved: Mapping[str, Any], overrides: Mapping[str, Any], section: str) -> Any:
    fields = {field.name for field in dataclasses.fields(config_class)}
    _require_known(overrides, fields, section)
    hints = typing.get_type_hints(config_class)
    values = with_overrides(saved, overrides)
    for name in overrides:
        if hints.get(name) in (int, float, bool, str, str | None, list[int] | None):
            values[name] = decode_value(hints[name], overrides[name], f"--{section}.{name}")
    try:
        return draccus.decode(config_class, values)
    except Exception as error:
        cause = error.__cause__ or error
        raise QuickrollError(f"LeRobot refuses the {section} settings: {cause}") from None


def _require_known(overrides: Iterable[str], fields: set[str], section: str) -> None:
    for name in overrides:
        if name.partition(".")[0] not in fields:
            raise unknown(
                "flag", f"--{section}.{name}", (f"--{section}.{field}" for field in fields), "Check its name."
            )


def encode(config: Any) -> dict[str, Any]:
    return dict(draccus.encode(config))


def env_config_like(sample: Sample) -> Any:
    """A stand-in for a benchmark that LeRobot does not know."""
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.envs import HubEnvConfig

    features = {feature_name(key): PolicyFeature(FeatureType.VISUAL, shape) for key, shape in sample.cameras.items()}
    features["action"] = PolicyFeature(FeatureType.ACTION, (sample.action_size,))
    if "agent_pos" in sample.state:
        features["observation.state"] = PolicyFeature(FeatureType.STATE, sample.state["agent_pos"].shape)
    return HubEnvConfig(features=features, features_map={name: name for name in features})
