"""What a machine needs to know to run episodes."""

from collections.abc import Sequence
from typing import NamedTuple

from quickroll.core.policy import ModelOptions, PolicySource
from quickroll.core.records import Job, Task
from quickroll.core.renderer import Renderer
from quickroll.core.simulation import Benchmark
from quickroll.settings.options import EvalSettings


class Work(NamedTuple):
    benchmark: Benchmark
    renderer: Renderer
    source: PolicySource
    tasks: Sequence[Task]
    episodes: int
    options: EvalSettings = EvalSettings()
    model: ModelOptions = ModelOptions(batch_size=0, threads=1, tf32=True)
    spares: Sequence[Job] = ()  # Episodes to try if the first cannot be set up.
