"""What the built-in benchmarks share: they mirror one of LeRobot's env config classes.

A mirror starts the workers without waiting for PyTorch to import, and takes the flags of every supported LeRobot.
A test holds each to its original.
"""

import re
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import unknown
from quickroll.interfaces.records import Task
from quickroll.interfaces.simulation import Benchmark

NO_EFFECT = ("task", "render_mode", "disable_env_checker", "features", "features_map")
MAX_PIXELS = 4096


@dataclass(frozen=True)
class MirroredBenchmark(Benchmark):
    """A benchmark that takes the flags of one of LeRobot's environment types.

    Attributes:
        fps: LeRobot ignores it, so another value is refused.
        render_mode: It is taken as LeRobot takes it, and has no effect.
        disable_env_checker: It is taken as LeRobot takes it, and has no effect.
        features: It is taken as LeRobot takes it, and has no effect.
        features_map: It is taken as LeRobot takes it, and has no effect.
    """

    fps: int = 0
    render_mode: Literal["rgb_array"] = "rgb_array"
    disable_env_checker: bool = True
    features: dict[str, Any] | None = None
    features_map: dict[str, str] | None = None

    lerobot_type: ClassVar[str]

    def known_fps(self) -> float:
        """The `fps` flag has no effect, so the rate is the field's default."""
        return type(self).fps

    def idle_flags(self) -> dict[str, str]:
        """A value that is the default, or that says what happens anyway, is taken: a training config names them all."""
        return self._unless_default("fps")

    def _unless_default(self, *names: str, advice: str = "Drop it.", real: Any = None) -> dict[str, str]:
        return {name: advice for name in names if getattr(self, name) not in (getattr(type(self), name), real)}

    def _other_length(self, steps: int, usual: int) -> list[str]:
        return [] if steps == usual else [f"The step limit is {steps}, where the benchmark's own is {usual}."]

    def lerobot_flags(self) -> dict[str, Any]:
        return {"type": self.lerobot_type} | {name: value for name, value in asdict(self).items() if value is not None}


def gym_task(env_type: str, name: str, instruction: str | None, max_steps: int) -> Task:
    group, prompt = lerobot().gym_task(env_type, name)
    return Task(name, group, 0, instruction or prompt, max_steps)


def match_name(typed: str, names: list[str], kind: str, advice: str = "") -> str:
    """The name that was meant, whatever its letter case and whether it has hyphens, underscores or spaces."""
    try:
        return {_plain(name): name for name in names}[_plain(typed)]
    except KeyError:
        raise unknown(kind, typed, names, advice) from None


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", name.lower())
