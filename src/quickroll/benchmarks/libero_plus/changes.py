"""What the name of a LIBERO-plus task says about it."""

import re
from dataclasses import dataclass

from quickroll.interfaces.errors import QuickrollError

NAME = re.compile(
    r"(?P<base>\w+?)"
    r"(?P<wording>_language_\d+)?"
    r"(?:_view_(?P<view>-?\d+(?:_-?\d+){4})_initstate_(?P<pose>\d+)(?:_noise_(?P<noise>\d+))?"
    r"|(?P<look>_(?:table|tb|light)_\d+)"
    r"|(?P<layout>_add_\d+|(?:_moved)?_level\d+_sample\d+))"
)
USUAL_VIEW = (0, 0, 100, 0, 0)


@dataclass(frozen=True)
class Changes:
    base: str  # The name of plain LIBERO's task.
    view: tuple[int, ...]  # Degrees around and above the table, percent of the distance, then degrees of pan and tilt.
    pose: int  # The number of the arm's first pose. 0 is the usual one.
    noise: int  # Ten levels each of five kinds. 0 is none.
    wording_file: str | None
    problem_file: str | None  # If it has a scene of its own.
    start_states_file: str | None

    @classmethod
    def of(cls, task_name: str) -> "Changes":
        suite, _, name = task_name.partition("/")
        if not (match := NAME.fullmatch(name)):
            raise QuickrollError(f"'{task_name}' is not the name of a LIBERO-plus task.")
        return cls(
            f"{suite}/{match['base']}",
            tuple(map(int, match["view"].split("_"))) if match["view"] else USUAL_VIEW,
            int(match["pose"] or 0),
            int(match["noise"] or 0),
            f"bddl_files/{suite}/{match['base']}{match['wording']}.bddl" if match["wording"] else None,
            f"bddl_files/{task_name}.bddl" if match["look"] or match["layout"] else None,
            f"init_files/libero_newobj/{task_name}.pruned_init" if match["layout"] else None,
        )
