"""CALVIN's chains: their subtasks, the sentence of each, and the scene that each starts from."""

from functools import cache
from math import pi
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quickroll.interfaces.records import Array

COLOURS = ("red", "blue", "pink")
SIDES = ("left", "right")
# The one validation sentence of each subtask, letter for letter, since it is what the policy is given.
SENTENCES = {
    **{f"rotate_{c}_block_{s}": f"take the {c} block and rotate it to the {s}" for c in COLOURS for s in SIDES},
    **{f"push_{c}_block_{s}": f"go push the {c} block {s}" for c in COLOURS for s in SIDES},
    **{f"move_slider_{side}": f"push the sliding door to the {side} side" for side in SIDES},
    **{f"lift_{c}_block_table": f"grasp and lift the {c} block" for c in COLOURS},
    **{f"lift_{c}_block_slider": f"lift the {c} block from the sliding cabinet" for c in COLOURS},
    **{f"lift_{c}_block_drawer": f"Take the {c} block from the drawer" for c in COLOURS},
    **{f"turn_{state}_lightbulb": f"use the switch to turn {state} the light bulb" for state in ("on", "off")},
    **{f"turn_{state}_led": f"press the button to turn {state} the led light" for state in ("on", "off")},
    "open_drawer": "pull the handle to open the drawer",
    "close_drawer": "push the handle to close the drawer",
    "place_in_slider": "store the grasped block in the sliding cabinet",
    "place_in_drawer": "store the grasped block in the drawer",
    "push_into_drawer": "slide the block that it falls into the drawer",
    "stack_block": "stack the grasped block",
    "unstack_block": "remove the stacked block",
}

HAND_POSE = (0.02586889, -0.2313129, 0.5712808, 3.09045411, -0.02908596, 1.50013585)
ARM_JOINTS = (-1.21779124, 1.03987629, 2.11978254, -2.34205014, -0.87015899, 1.64119093, 0.55344928)
ROBOT_START = (*HAND_POSE, 0.07999963, *ARM_JOINTS, 1.0)  # With the fingers' distance and the gripper's command.
ON_THE_SHELF = {
    "slider_left": (-0.240851662, 0.0924044687, 0.460990009),
    "slider_right": (0.070341633, 0.0924044687, 0.460990009),
}
ON_THE_TABLE = ((0.0500000896, -0.120000177, 0.459990009), (0.229995412, -0.11999514, 0.45999001))
YAWS = (pi / 2 - pi / 8, pi / 2 + pi / 8)
SLIDER_LEFT, DRAWER_OPEN, SWITCH_ON = 0.28, 0.22, 0.088
FNV_PRIME = 0x01000193


class Start(NamedTuple):
    led: int
    lightbulb: int
    slider: str
    drawer: str
    red_block: str
    blue_block: str
    pink_block: str
    grasped: int

    @property
    def seed(self) -> int:
        """pyhash's `fnv1_32` of the printed values. Unlike textbook FNV-1, it starts from 0 and reads UTF-16."""
        digest = 0
        for byte in f"dict_values({list(self)})".encode("utf-16-le"):
            digest = (digest * FNV_PRIME % 2**32) ^ byte
        return digest

    def scene(self) -> Array:
        """The 24 values of CALVIN's `scene_obs`. The run's seed has no part in them."""
        generator, spots = np.random.RandomState(self.seed), list(ON_THE_TABLE)
        generator.shuffle(spots)
        places = (
            ON_THE_SHELF.get(self.red_block, spots[0]),
            ON_THE_SHELF.get(self.blue_block, spots[self.red_block == "table"]),
            ON_THE_SHELF.get(self.pink_block, spots[1]),
        )
        joints = (
            SLIDER_LEFT if self.slider == "left" else 0.0,
            DRAWER_OPEN if self.drawer == "open" else 0.0,
            0,
            SWITCH_ON if self.lightbulb else 0.0,
        )
        blocks = [(*place, 0, 0, generator.uniform(*YAWS)) for place in places]
        return np.concatenate([joints, (self.lightbulb, self.led), *blocks])


class Chain(NamedTuple):
    start: Start
    subtasks: tuple[str, ...]


@cache
def chains() -> tuple[Chain, ...]:
    lines = Path(__file__).with_name("chains.txt").read_text("utf-8").splitlines()
    return tuple(_read(line) for line in lines if not line.startswith("#"))


def _read(line: str) -> Chain:
    start, subtasks = line.split(":")
    led, lightbulb, slider, drawer, red, blue, pink, grasped = start.split()
    return Chain(
        Start(int(led), int(lightbulb), slider, drawer, red, blue, pink, int(grasped)), tuple(subtasks.split())
    )
