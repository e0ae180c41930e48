"""The protocols under which papers evaluate on LIBERO. Each is a named set of `--env.*` flags, with step limits."""

from collections.abc import Mapping
from dataclasses import dataclass

SUITE_STEPS = {"libero_spatial": 280, "libero_object": 280, "libero_goal": 300, "libero_10": 520, "libero_90": 400}


@dataclass(frozen=True)
class Protocol:
    """How one group of authors runs LIBERO.

    Attributes:
        origin: Whose evaluation loop it follows.
        flags: The value of each of these flags, unless the user gives another.
        step_limits: The step limit of each suite, unless the user gives `--env.episode_length`.
        departure: How it departs from LIBERO's own evaluation, which is shown beside the score.
    """

    origin: str
    flags: Mapping[str, int]
    step_limits: Mapping[str, int]
    departure: str = ""


_OPENVLA_FLAGS = {"observation_height": 256, "observation_width": 256, "num_steps_wait": 10, "fixture_seed": 0}
_OPENVLA_STEPS = SUITE_STEPS | {"libero_spatial": 220}

PROTOCOLS: dict[str, Protocol] = {
    "lerobot": Protocol("LeRobot", {}, SUITE_STEPS),
    "openvla": Protocol("OpenVLA-OFT", _OPENVLA_FLAGS, _OPENVLA_STEPS),
    "openpi": Protocol("openpi", _OPENVLA_FLAGS | {"fixture_seed": 7}, _OPENVLA_STEPS),
    "starvla": Protocol("starVLA", _OPENVLA_FLAGS | {"fixture_seed": 7}, _OPENVLA_STEPS),
    "groot": Protocol(
        "GR00T",
        {"observation_height": 256, "observation_width": 256, "init_states": False, "num_steps_wait": 0},
        dict.fromkeys(SUITE_STEPS, 720),
        "This is GR00T's protocol, which departs from LIBERO's own: the seed places the objects in place of the "
        "official init states, they get no time to settle, and every suite has 720 steps. Every episode counts, where "
        "GR00T's loop counts the first to end, which favours successes. --env.protocol=openvla uses the init states.",
    ),
}
