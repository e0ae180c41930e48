"""LeRobot's own LIBERO and Meta-World under other names, so that they go through quickroll's general adapter."""

from dataclasses import dataclass

from lerobot.envs.configs import EnvConfig, LiberoEnvConfig, MetaworldEnvConfig


@EnvConfig.register_subclass("lerobot_libero")
@dataclass
class Libero(LiberoEnvConfig):
    pass


@EnvConfig.register_subclass("lerobot_metaworld")
@dataclass
class MetaWorld(MetaworldEnvConfig):
    pass
