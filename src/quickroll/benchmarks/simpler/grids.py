"""The starts that SimplerEnv's paper evaluates. The figures come from the scripts in simpler-env/SimplerEnv (MIT)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import permutations, product
from typing import Any

import numpy as np

BRIDGE, MATCHING, AGGREGATION = "bridge", "visual_matching", "variant_aggregation"
GOOGLE_ROBOT = "google_robot_static"
KITCHEN, APARTMENT = "google_pick_coke_can_1_v4", "frl_apartment_stage_simple"
URDFS = {
    "plain": None,
    "tabletop_1": "recolor_tabletop_visual_matching_1",
    "tabletop_2": "recolor_tabletop_visual_matching_2",
    "cabinet_1": "recolor_cabinet_visual_matching_1",
}
CAN_POSES = {"horizontal": "lr_switch", "vertical": "laid_vertically", "standing": "upright"}
TRIPLETS = (
    ("blue plastic bottle", "pepsi can", "orange"),
    ("7up can", "apple", "sponge"),
    ("coke can", "redbull can", "apple"),
    ("sponge", "blue plastic bottle", "7up can"),
    ("orange", "pepsi can", "redbull can"),
)
# The robot's x, y and yaw in each photo of the real cabinet.
PHOTOS = {
    "a0": (0.644, -0.179, -0.03),
    "a1": (0.765, -0.182, -0.02),
    "a2": (0.889, -0.203, -0.06),
    "b0": (0.652, 0.009, 0.0),
    "b1": (0.752, 0.009, 0.0),
    "b2": (0.851, 0.035, 0.0),
    "c0": (0.665, 0.224, 0.0),
    "c1": (0.765, 0.222, -0.025),
    "c2": (0.865, 0.222, -0.025),
}
# Each variant's stage, and its arguments for the environment.
type Variants = dict[str, tuple[str, dict[str, Any]]]
TABLE_VARIANTS: Variants = {
    "base": (KITCHEN, {}),
    "background_1": (f"{KITCHEN}_alt_background", {}),
    "background_2": (f"{KITCHEN}_alt_background_2", {}),
    "brighter": (KITCHEN, {"slightly_brighter_lighting": True}),
    "darker": (KITCHEN, {"slightly_darker_lighting": True}),
    "table_1": ("Baked_sc1_staging_objaverse_cabinet1_h870", {}),
    "table_2": ("Baked_sc1_staging_objaverse_cabinet2_h870", {}),
}
CABINET_VARIANTS: Variants = {
    "base": (APARTMENT, {}),
    "background_1": ("modern_bedroom_no_roof", {}),
    "background_2": ("modern_office_no_roof", {}),
    "brighter": (APARTMENT, {"light_mode": "brighter"}),
    "darker": (APARTMENT, {"light_mode": "darker"}),
    "cabinet_1": (APARTMENT, {"station_name": "mk_station2"}),
    "cabinet_2": (APARTMENT, {"station_name": "mk_station3"}),
}
CAMERA_VARIANTS = {"camera_1": "AltGoogleCamera", "camera_2": "AltGoogleCamera2"}
MATCHED_CABINET = {"station_name": "mk_station_recolor", "light_mode": "simple", "disable_bad_material": True}
RAY_TRACED = {"shader_dir": "rt"}


@dataclass(frozen=True)
class Start:
    """All that fixes one episode."""

    env: str
    stage: str
    text: str
    max_steps: int
    robot_pose: tuple[float, float, float]  # Its x, y and yaw.
    objects: dict[str, Any]  # A position, or the number of one of the environment's own layouts.
    arguments: dict[str, Any] = field(default_factory=dict)
    photo: str | None = None
    robot: str = GOOGLE_ROBOT


@dataclass(frozen=True)
class Cell:
    name: str
    suite: str
    groups: tuple[str, ...]  # The paper's columns that it counts in. The last is its whole task's.
    start: Start


@cache
def cells() -> dict[str, Cell]:
    return {cell.name: cell for cell in (*_bridge(), *_visual_matching(), *_variant_aggregation())}


def _cells(suite: str, groups: Sequence[str], path: str, starts: Sequence[Start]) -> Iterator[Cell]:
    whole = f"{BRIDGE}/{groups[-1]}" if suite == BRIDGE else groups[-1].replace("_", "/", 1)
    for number, start in enumerate(starts):
        yield Cell("/".join(filter(None, [whole, path, str(number)])), suite, tuple(groups), start)


def _bridge() -> Iterator[Cell]:
    table = Start("", "bridge_table_1_v1", "", 60, (0.147, 0.028, 0.0), {}, {}, "bridge_real_eval_1", "widowx")
    sink = Start(
        "", "bridge_table_1_v2", "", 120, (0.127, 0.06, 0.0), {}, {}, "bridge_sink", "widowx_sink_camera_setup"
    )
    tasks = {
        "spoon": (table, "PutSpoonOnTableClothInScene-v0", "put the spoon on the towel"),
        "carrot": (table, "PutCarrotOnPlateInScene-v0", "put carrot on plate"),
        "stack": (table, "StackGreenCubeOnYellowCubeBakedTexInScene-v0", "stack the green block on the yellow block"),
        "eggplant": (sink, "PutEggplantInBasketScene-v0", "put eggplant into yellow basket"),
    }
    for name, (scene, env, text) in tasks.items():
        starts = [replace(scene, env=env, text=text, objects={"episode_id": layout}) for layout in range(24)]
        yield from _cells(BRIDGE, [name], "", starts)


def _visual_matching() -> Iterator[Cell]:
    urdfs = {name: {"urdf_version": version} for name, version in URDFS.items()}
    for pose, (name, urdf) in product(CAN_POSES, urdfs.items()):
        starts = _coke_can(pose, KITCHEN, urdf, photo="google_coke_can_real_eval_1")
        yield from _cells(MATCHING, [f"vm_coke_{pose}", "vm_coke_can"], f"{pose}/{name}", starts)
    for name, urdf in urdfs.items():
        starts = _move_near(KITCHEN, urdf, "GoogleBakedTex", "google_move_near_real_eval_1")
        yield from _cells(MATCHING, ["vm_move_near"], name, starts)
    places = [(pose, f"open_drawer_{photo}") for photo, pose in PHOTOS.items()]
    cabinets = {name: ("dummy_drawer", MATCHED_CABINET | urdf) for name, urdf in urdfs.items()}
    yield from _cabinet_cells(MATCHING, "vm", cabinets, places, places[::3], "baked_apple_v2")


def _variant_aggregation() -> Iterator[Cell]:
    for pose in CAN_POSES:
        variants = {name: _coke_can(pose, *variant) for name, variant in TABLE_VARIANTS.items()}
        variants["distractors"] = _coke_can(pose, KITCHEN, {}, "Distractor")
        variants["more_distractors"] = _coke_can(pose, KITCHEN, {"distractor_config": "more"}, "Distractor")
        for name, starts in variants.items():
            yield from _cells(AGGREGATION, [f"va_coke_{pose}", "va_coke_can"], f"{pose}/{name}", starts)
    for name, (stage, arguments) in (TABLE_VARIANTS | {"no_distractor": (KITCHEN, {"no_distractor": True})}).items():
        yield from _cells(AGGREGATION, ["va_move_near"], name, _move_near(stage, arguments, "Google"))
    places = [((x, y, 0.0), None) for x, y in _grid((0.65, 0.85, 3), (-0.2, 0.2, 3))]
    yield from _cabinet_cells(AGGREGATION, "va", CABINET_VARIANTS, places, places[:3], "apple")
    for pose, (name, kind) in product(CAN_POSES, CAMERA_VARIANTS.items()):
        yield from _cells(AGGREGATION, ["va_camera_coke_can"], f"{pose}/{name}", _coke_can(pose, KITCHEN, {}, kind))
    for name, kind in CAMERA_VARIANTS.items():
        yield from _cells(AGGREGATION, ["va_camera_move_near"], name, _move_near(KITCHEN, {}, kind))


def _grid(xs: tuple[float, float, int], ys: tuple[float, float, int]) -> list[tuple[float, float]]:
    return list(product(np.linspace(*xs).tolist(), np.linspace(*ys).tolist()))


def _coke_can(
    pose: str, stage: str, arguments: dict[str, Any], kind: str = "", photo: str | None = None
) -> list[Start]:
    env, arguments = f"GraspSingleOpenedCokeCan{kind}InScene-v0", {CAN_POSES[pose]: True} | arguments
    return [
        Start(env, stage, "pick coke can", 80, (0.35, 0.2, 0.0), {"init_xy": spot}, arguments, photo)
        for spot in _grid((-0.35, -0.12, 5), (-0.02, 0.42, 5))
    ]


def _move_near(stage: str, arguments: dict[str, Any], kind: str, photo: str | None = None) -> list[Start]:
    """Each triplet has two layouts, and in each any of its objects is moved near any other."""
    texts = [f"move {one} near {other}" for three in TRIPLETS for one, other in list(permutations(three, 2)) * 2]
    return [
        Start(f"MoveNear{kind}InScene-v0", stage, text, 80, (0.35, 0.21, -0.09), {"episode_id": n}, arguments, photo)
        for n, text in enumerate(texts)
    ]


type Places = Sequence[tuple[tuple[float, float, float], str | None]]  # The robot's poses, each with its photo.


def _cabinet_cells(
    suite: str, prefix: str, variants: Variants, places: Places, near_places: Places, apple: str
) -> Iterator[Cell]:
    for verb, level, name in product(("open", "close"), ("top", "middle", "bottom"), variants):
        env, (stage, arguments) = f"{verb.title()}{level.title()}DrawerCustomInScene-v0", variants[name]
        starts = [
            Start(
                env, stage, f"{verb} {level} drawer", 113, pose, {"init_xy": (0.0, 0.0)}, RAY_TRACED | arguments, photo
            )
            for pose, photo in places
        ]
        yield from _cells(suite, [f"{prefix}_drawer_{verb}", f"{prefix}_drawer"], f"{verb}_{level}/{name}", starts)
    env, text = "PlaceIntoClosedTopDrawerCustomInScene-v0", "open top drawer, then place apple into top drawer"
    for name, (stage, arguments) in variants.items():
        starts = [
            Start(env, stage, text, 200, pose, {"init_xy": spot}, RAY_TRACED | arguments | {"model_ids": apple}, photo)
            for (pose, photo), spot in product(near_places, _grid((-0.08, -0.02, 3), (-0.02, 0.08, 3)))
        ]
        yield from _cells(suite, [f"{prefix}_apple"], name, starts)
