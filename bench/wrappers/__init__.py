"""LeRobot's own LIBERO and Meta-World under other names, so that they go through quickroll's general adapter."""

from dataclasses import dataclass
from typing import Any

from lerobot.envs.configs import EnvConfig, LiberoEnvConfig, MetaworldEnvConfig


@EnvConfig.register_subclass("lerobot_libero")
@dataclass
class Libero(LiberoEnvConfig):
    def sim_settings(self) -> dict[str, Any]:
        return super().sim_settings() | {"type": "libero"}  # LeRobot finds the integration by this name.


@EnvConfig.register_subclass("lerobot_metaworld")
@dataclass
class MetaWorld(MetaworldEnvConfig):
    pass
