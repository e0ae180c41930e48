"""LeRobot's `env.*` and `policy.*` config classes, built without its parser, which reads `sys.argv`."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any

from quickroll.bridge.imports import import_environments, load_plugin
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import QuickrollError, unknown_flag
from quickroll.settings.decoding import decode_value, with_overrides

PLUGIN_FLAG = "discover_packages_path"
HUB_TYPES = ("hub", "envhub")
SCALARS = (int, float, bool, str, type(None), Ellipsis)


def env_types() -> list[str]:
    import_environments()
    from lerobot.envs import EnvConfig

    return list(EnvConfig.get_known_choices())


def is_served(flags: Mapping[str, Any]) -> bool:
    return any(name.partition(".")[0] == "server" for name in flags)


def env_config(flags: Mapping[str, Any], only_known: bool = False) -> Any:
    """`only_known` is for a benchmark of our own, which takes the flags of every supported LeRobot."""
    import_environments()
    flags = dict(flags)
    load_plugin(flags.pop(PLUGIN_FLAG, None))
    config_class, own = lerobot().env_class(flags)
    if only_known:
        own = {name: value for name, value in own.items() if name.partition(".")[0] in _fields(config_class)}
    return _build(config_class, {}, own, "env")


def policy_config(saved: Mapping[str, Any], overrides: Mapping[str, Any]) -> Any:
    from lerobot.configs import PreTrainedConfig

    kind = saved["type"]
    if kind not in PreTrainedConfig.get_known_choices():
        raise QuickrollError(
            f"The checkpoint's policy type '{kind}' is not installed. Install the plugin that provides it (a package "
            f"named lerobot_policy_*), pass --policy.{PLUGIN_FLAG}=PACKAGE, or upgrade LeRobot if it is a new family."
        )
    config_class = PreTrainedConfig.get_choice_class(kind)
    # A checkpoint cannot consent for its user.
    own = {name: value for name, value in saved.items() if name not in ("type", "trust_remote_code")}
    own = lerobot().policy_fields(kind, own)
    if foreign := sorted(own.keys() - _fields(config_class)):
        raise QuickrollError(
            f"The checkpoint has settings that this LeRobot does not know ({', '.join(foreign)}). "
            + lerobot().upgrade_advice
        )
    return _build(config_class, own, lerobot().policy_fields(kind, overrides), "policy")


def _fields(config_class: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(config_class)}


def _build(config_class: Any, saved: Mapping[str, Any], overrides: Mapping[str, Any], section: str) -> Any:
    import draccus

    for name in overrides:
        if name.partition(".")[0] not in _fields(config_class):
            raise unknown_flag(f"{section}.", name, _fields(config_class), "Check its name.")
    values = with_overrides(saved, overrides, f"{section}.")
    hints = typing.get_type_hints(config_class) if overrides else {}
    for name, value in overrides.items():
        if _is_plain(hint := hints.get(name)) and not isinstance(saved.get(name), dict):
            values[name] = decode_value(hint, value, f"--{section}.{name}")
    try:
        return draccus.decode(config_class, values)
    except Exception as error:
        cause = error.__cause__ or error
        raise QuickrollError(f"LeRobot refuses the {section} settings: {cause}") from None


def _is_plain(hint: Any) -> bool:
    parts = typing.get_args(hint)
    return all(map(_is_plain, parts)) if parts else any(hint is scalar for scalar in SCALARS)


def encode(config: Any) -> dict[str, Any]:
    import draccus

    return dict(draccus.encode(config))
