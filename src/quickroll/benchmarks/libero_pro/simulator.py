"""One LIBERO-PRO task, which is LIBERO's simulator with more objects to choose from."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.libero.definitions import Definition
from quickroll.benchmarks.libero.packages import OBJECTS_DICT
from quickroll.benchmarks.libero.simulator import LiberoSimulator
from quickroll.benchmarks.libero_pro.objects import added_objects
from quickroll.process.portable.patching import patched


def pro_simulator(flags: Libero, root: Path, problem: Path, start_states: Path) -> LiberoSimulator:
    def build(plain: str, model: str, **options: Any) -> Any:
        with patched(sys.modules["libero.libero"], _assets_path_cache=str(root / "assets")):
            return OBJECTS_DICT[plain](obj_name=model, **options)

    added = added_objects(Definition(problem).object_types)
    with patched(OBJECTS_DICT, **{name: partial(build, plain, model) for name, (model, _, plain) in added.items()}):
        return LiberoSimulator(flags, problem, start_states)
