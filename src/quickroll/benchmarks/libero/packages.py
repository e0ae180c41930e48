"""Importing LIBERO and robosuite."""

from quickroll.benchmarks.libero.numba_cache import forgiving_cache

with forgiving_cache():
    from libero.libero.envs.arenas.style import STYLE_MAPPING
    from libero.libero.envs.base_object import OBJECTS_DICT
    from libero.libero.envs.env_wrapper import ControlEnv
    from robosuite.models.objects import MujocoXMLObject
    from robosuite.utils import control_utils, transform_utils
    from robosuite.utils.binding_utils import MjSim
    from robosuite.utils.errors import RandomizationError
    from robosuite.utils.observables import Observable, sensor

__all__ = [
    "OBJECTS_DICT",
    "STYLE_MAPPING",
    "ControlEnv",
    "MjSim",
    "MujocoXMLObject",
    "Observable",
    "RandomizationError",
    "control_utils",
    "sensor",
    "transform_utils",
]
