"""The files of SimplerEnv's scenes. SAPIEN goes on without one that is missing, and the score would be wrong."""

from __future__ import annotations

import fcntl
import importlib
from pathlib import Path

from quickroll.interfaces.errors import QuickrollError


def data_folder() -> Path:
    return Path(importlib.import_module("mani_skill2_real2sim").ASSET_DIR)


def require(path: Path) -> Path:
    if not path.is_file():
        raise QuickrollError(
            f"This copy of SimplerEnv lacks {path}. Get the whole `data` folder of "
            "https://github.com/simpler-env/ManiSkill2_real2sim, and if it is elsewhere, set MS2_REAL2SIM_ASSET_DIR."
        )
    return path


def require_looks(model: str) -> None:
    files = [data_folder() / "custom/models" / model / f"textured.{kind}" for kind in ("dae", "obj", "glb")]
    require(next((path for path in files if path.is_file()), files[0]))


def ready(stages: list[str], solid: list[str]) -> None:
    """Have SAPIEN write the collision file of each `solid` stage, in a process that plays no episode.

    The process that writes one goes on with a slightly different mesh than those that read it.
    """
    for stage in (stage for stage in stages if not stage.startswith("dummy")):
        path = require(data_folder() / "hab2_bench_assets/stages" / f"{stage}.glb")
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH if stage not in solid else fcntl.LOCK_EX)
            if stage in solid and not Path(f"{path}.nonconvex.stl").exists():
                engine = importlib.import_module("sapien.core").Engine()
                scene = engine.create_scene()
                builder = scene.create_actor_builder()
                builder.add_nonconvex_collision_from_file(str(path))
                builder.build_static()
