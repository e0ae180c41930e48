"""RoboCasa v0.2, by its authors' protocol."""

from dataclasses import dataclass, replace
from typing import Literal

from quickroll.benchmarks.robosuite.benchmark import APART, Robosuite, Spec, plain
from quickroll.benchmarks.robosuite.portable.player import Setup
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Task
from quickroll.interfaces.scoring import Scoring

PLACES = ("Cab", "Sink", "Microwave", "Stove")
SKILLS = {
    "Pick and place": [name for place in PLACES for name in (f"PnPCounterTo{place}", f"PnP{place}ToCounter")],
    "Doors": ["OpenSingleDoor", "CloseSingleDoor", "OpenDoubleDoor", "CloseDoubleDoor"],
    "Drawers": ["OpenDrawer", "CloseDrawer"],
    "Levers": ["TurnOnSinkFaucet", "TurnOffSinkFaucet", "TurnSinkSpout"],
    "Knobs": ["TurnOnStove", "TurnOffStove"],
    "Insertion": ["CoffeeSetupMug", "CoffeeServeMug"],
    "Buttons": ["CoffeePressButton", "TurnOnMicrowave", "TurnOffMicrowave"],
}
MEANS = SKILLS | {
    "Open and close": SKILLS["Doors"] + SKILLS["Drawers"],
    "Others": SKILLS["Levers"] + SKILLS["Knobs"] + SKILLS["Insertion"] + SKILLS["Buttons"],
    "Average": [name for names in SKILLS.values() for name in names],
}
USUAL_STEPS = 500
OTHER_STEPS = {
    "PnPCounterToSink": 700,
    "PnPCounterToMicrowave": 600,
    "OpenDoubleDoor": 1000,
    "CloseDoubleDoor": 700,
    "CoffeeSetupMug": 600,
    "CoffeeServeMug": 600,
    "CoffeePressButton": 300,
}
KITCHEN = {
    "robots": ["PandaOmron"],
    "camera_names": ["robot0_agentview_left", "robot0_agentview_right", "robot0_eye_in_hand"],
    "camera_heights": 128,
    "camera_widths": 128,
    "obj_instance_split": "B",
    "layout_and_style_ids": [[1, 1], [2, 2], [4, 4], [6, 9], [7, 10]],
}
GROOT_STEPS, GROOT_PIXELS = 720, 512
AS_GROOT = "These episodes follow GR00T's loop, which has one step limit for all tasks, and not RoboCasa's own."


@dataclass(frozen=True)
class RoboCasa(Robosuite):
    """RoboCasa v0.2's 24 kitchen tasks, on the scenes and objects that its authors evaluate on.

    Attributes:
        task: `all`, skills such as `doors` or `pick_and_place`, or tasks' names, separated by commas.
        protocol: `authors`, or `groot` for the 720 steps and the frames of 512 pixels of GR00T's loop.
    """

    task: str = "all"
    protocol: Literal["authors", "groot"] = "authors"

    known_as = "robocasa_v02"
    packages = ("robocasa", "robosuite", "mujoco")
    worker_gigabytes = 2.5
    specs = {name: Spec(name, OTHER_STEPS.get(name, USUAL_STEPS), KITCHEN) for name in MEANS["Average"]}  # noqa: RUF012
    shared_setup = Setup(
        packages=["robocasa"],
        has_scenes=True,
        state=["base_to_eef_pos", "base_to_eef_quat", "base_pos", "base_quat", "gripper_qpos"],
    )
    protocol_of = "RoboCasa"
    how_to_install = f"Install the branch v0.2 of https://github.com/robocasa/robocasa, with its assets, {APART}"

    def matches(self, typed: str) -> list[str]:
        groups = {plain(name): names for name, names in (MEANS | {"all": MEANS["Average"]}).items()}
        return groups.get(plain(typed)) or super().matches(typed)

    def spec(self, name: str) -> Spec:
        if self.protocol == "groot":
            return Spec(name, GROOT_STEPS, KITCHEN | {"camera_heights": GROOT_PIXELS, "camera_widths": GROOT_PIXELS})
        return self.specs[name]

    def tasks(self) -> list[Task]:
        if not (version := self.versions().get("robocasa", "0.2")).startswith("0.2"):
            raise QuickrollError(
                f"--env.type=robocasa_v02 needs RoboCasa 0.2, and the simulator's Python has {version}, whose tasks "
                "and scenes differ. Install its branch v0.2, or score RoboCasa365 with --env.type=robocasa."
            )
        return super().tasks()

    def scoring(self) -> Scoring:
        """Every task counts the same. The last mean that a run has all tasks of must be over its whole."""
        names = self.names()
        covered = [set(members) for members in MEANS.values() if set(members) <= set(names)]
        whole = {f"Mean of {len(names)} tasks": names} if covered and covered[-1] != set(names) else {}
        return replace(super().scoring(), means=MEANS | whole)

    def conditions(self) -> list[str]:
        if self.protocol != "groot":
            return super().conditions()
        own = {"episode_length": GROOT_STEPS, "observation_height": GROOT_PIXELS, "observation_width": GROOT_PIXELS}
        flags = [f"--env.{name}" for name, value in own.items() if getattr(self, name) not in (None, value)]
        departure = [f"This run departs from --env.protocol=groot by {' and '.join(flags)}."] if flags else []
        return [AS_GROOT, *departure, *super().conditions()]
