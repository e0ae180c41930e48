"""The tasks of robomimic and MimicGen, as their data sets have them or as a checkpoint does."""

import json
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from quickroll.benchmarks.robosuite.benchmark import APART, Robosuite, Spec, plain
from quickroll.benchmarks.robosuite.portable.player import Setup
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.settings.decoding import as_path


def _seen_by(*cameras: str, pixels: int = 84) -> dict[str, Any]:
    return {"camera_names": list(cameras), "camera_heights": pixels, "camera_widths": pixels}


USUAL = _seen_by("agentview", "robot0_eye_in_hand")
BOTH_ARMS = _seen_by("shouldercamera0", "shouldercamera1", "robot0_eye_in_hand", "robot1_eye_in_hand")
ROBOMIMIC = {  # The multi-human data sets have slower demonstrations, and so longer limits.
    "Lift": Spec("Lift", 400, USUAL),
    "Can": Spec("PickPlaceCan", 400, USUAL),
    "Square": Spec("NutAssemblySquare", 400, USUAL),
    "Transport": Spec("TwoArmTransport", 700, BOTH_ARMS),
    "ToolHang": Spec("ToolHang", 700, _seen_by("sideview", "robot0_eye_in_hand", pixels=240)),
    "Lift_MH": Spec("Lift", 500, USUAL),
    "Can_MH": Spec("PickPlaceCan", 500, USUAL),
    "Square_MH": Spec("NutAssemblySquare", 500, USUAL),
    "Transport_MH": Spec("TwoArmTransport", 1100, BOTH_ARMS),
}
MIMICGEN = {
    f"{name}_{variant}": Spec(f"{name}_{variant}", steps, USUAL | {"robots": [robot]})
    for name, variants, steps, robot in (
        ("Square", "D0 D1 D2", 400, "Panda"),
        ("Stack", "D0 D1", 400, "Panda"),
        ("StackThree", "D0 D1", 400, "Panda"),
        ("Threading", "D0 D1 D2", 400, "Panda"),
        ("Coffee", "D0 D1 D2", 400, "Panda"),
        ("ThreePieceAssembly", "D0 D1 D2", 500, "Panda"),
        ("HammerCleanup", "D0 D1", 500, "Panda"),
        ("MugCleanup", "D0 D1 O1 O2", 500, "Panda"),
        ("Kitchen", "D0 D1", 800, "Panda"),
        ("NutAssembly", "D0", 500, "Sawyer"),
        ("PickPlace", "D0", 1000, "Sawyer"),
        ("CoffeePreparation", "D0 D1", 800, "Panda"),
    )
    for variant in variants.split()
}
REGISTER_TASKS = ["mimicgen", "mimicgen_envs", "dexmimicgen", "robocasa"]
# robomimic replaces these arguments of a checkpoint's environment.
REPLACED = (
    "has_renderer",
    "has_offscreen_renderer",
    "ignore_done",
    "use_object_obs",
    "use_camera_obs",
    "camera_depths",
)
ROBOSUITE_TYPE = 1
ITS_OWN_PYTHON = "Name the Python in which the checkpoint was trained, as in --policy.python=PATH/TO/bin/python."


@dataclass(frozen=True, eq=False)
class Robomimic(Robosuite):
    """robomimic's tasks, with the robots, cameras and step limits of its paper.

    Attributes:
        task: The tasks' names, separated by commas. By default it is the checkpoint's, or else the first.
        checkpoint: A robomimic checkpoint, whose environment and horizon are taken. `--policy.path` implies it.
    """

    task: str = ""
    checkpoint: str = ""

    specs = ROBOMIMIC
    shared_setup = Setup(acts_as_1_4=True)
    protocol_of = "robomimic"
    installing = Robosuite.how_to_install

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.checkpoint and self.cameras:
            raise QuickrollError("A checkpoint names its own cameras. Drop --env.cameras.")

    def __eq__(self, other: object) -> bool:
        """A session keeps its simulators for an equal benchmark, and training may have saved over the checkpoint."""
        return isinstance(other, Robomimic) and self._identity() == other._identity()

    def _identity(self) -> tuple[Any, ...]:
        return type(self), asdict(self) | {"checkpoint": self._saved}

    @cached_property
    def _saved(self) -> dict[str, Any]:
        """It travels with the benchmark, so no worker opens the file."""
        return read_checkpoint(as_path(self.checkpoint, "--env.checkpoint")) if self.checkpoint else {}

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return (
            *Robosuite.packages,
            *self.shared_setup.get("packages", ()),
            *(["robomimic"] if self.checkpoint else ()),
        )

    @property
    def how_to_install(self) -> str:  # type: ignore[override]
        return ITS_OWN_PYTHON if self.checkpoint else self.installing

    def _horizon(self) -> int:
        return int(json.loads(self._saved["config"])["experiment"]["rollout"]["horizon"])

    def names(self) -> list[str]:
        if self.task.strip():
            return super().names()
        return self.matches(self._saved["env_metadata"]["env_name"] if self._saved else next(iter(self.specs)))

    def matches(self, typed: str) -> list[str]:
        """A task also goes by robosuite's name for it, and a checkpoint's need not be in the paper."""
        found = [name for name, spec in self.specs.items() if plain(typed) in (plain(name), plain(spec.env))]
        if not self._saved:
            return found[:1] or super().matches(typed)
        found.sort(key=lambda name: self.specs[name].steps != self._horizon())
        return found[:1] or ([typed] if typed == self._saved["env_metadata"]["env_name"] else super().matches(typed))

    def spec(self, name: str) -> Spec:
        if not self._saved:
            return self.specs[name]
        env = self.specs[name].env if name in self.specs else name
        return Spec(env, self._horizon(), self._saved["env_metadata"]["env_kwargs"])

    def setup(self, name: str) -> Setup:
        setup = super().setup(name)
        if not self._saved:
            return setup
        controller = setup["controller"] if self._names_a_controller() else ""
        is_given = bool(controller)
        return setup | Setup(
            checkpoint=self._saved, packages=REGISTER_TASKS, controller=controller, acts_as_1_4=is_given
        )

    def experiment(self) -> dict[str, Any]:
        """The checkpoints of one data set share a benchmark, so that they can be compared episode by episode."""
        if not self._saved:
            return super().experiment()
        meta = self._saved["env_metadata"]
        arguments = {name: value for name, value in meta["env_kwargs"].items() if name not in REPLACED}
        return super().experiment() | {"saved": arguments | {"lang": meta.get("lang"), "render_gpu_device_id": None}}

    def conditions(self) -> list[str]:
        found = super().conditions()
        if self._saved and (now := self.versions().get("robosuite")):
            then = self._saved["env_metadata"].get("env_version") or "1.3 or earlier"
            if then.split(".")[:2] != now.split(".")[:2]:
                found.append(f"The checkpoint's data set was made on robosuite {then}, and it is scored on {now}.")
        return found


@dataclass(frozen=True, eq=False)
class MimicGen(Robomimic):
    """MimicGen's tasks, with the robots, cameras and step limits of its paper."""

    specs = MIMICGEN
    shared_setup = Setup(packages=["mimicgen"])
    protocol_of = "MimicGen"
    installing = f"Install it by its authors' instructions (https://mimicgen.github.io), with robosuite 1.4, {APART}"


class _Inert:
    """Stands for every object of a pickle that is not plain data."""

    def __init__(self, *given: Any, **named: Any) -> None:
        pass

    __setstate__ = __setitem__ = __init__


class _PlainData(pickle.Unpickler):
    """Imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        return OrderedDict if name == "OrderedDict" else _Inert

    def persistent_load(self, tensor: Any) -> None:
        return None


def read_checkpoint(file: Path) -> dict[str, Any]:
    """Return what a checkpoint says of its environment. That needs neither PyTorch nor trust in the file."""

    def refuse(value: Any) -> None:
        raise TypeError("its environment's arguments are not plain data")

    try:
        with zipfile.ZipFile(file) as archive:
            member = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            whole = _PlainData(archive.open(member)).load()
        saved = {name: whole[name] for name in ("env_metadata", "config", "algo_name")}
        saved["shape_metadata"] = {name: use for name, use in whole["shape_metadata"].items() if name.startswith("use")}
        saved = json.loads(json.dumps(saved, default=refuse))
        name, kind = saved["env_metadata"]["env_name"], saved["env_metadata"]["type"]
    except OSError as error:
        raise QuickrollError(f"Cannot read {file}: {error.strerror}.") from None
    except Exception as error:
        raise QuickrollError(
            f"{file} is not a whole robomimic checkpoint ({describe(error)}). For a LeRobot checkpoint, name its "
            "folder. Load other weights in a Python file of your own, and name that with --policy.entry=FILE.py:NAME."
        ) from None
    if kind != ROBOSUITE_TYPE:
        raise QuickrollError(f"{file} was trained on {name}, which is not a robosuite task.")
    return dict(saved)
