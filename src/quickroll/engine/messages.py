"""What a worker and its parent say to each other.

The parent sends the `Benchmark`, then `SetUp`, `Play` or another `Benchmark`. During `Play` the worker sends
`Waiting`, which is answered by an array of actions or by `Abort`, and `Alive`; it ends with an `Outcome` or a `Fatal`.
"""

from typing import NamedTuple

from quickroll.core.records import Job, Needs
from quickroll.core.spaces import Space
from quickroll.engine.frames import Layout


class SetUp(NamedTuple):
    job: Job
    describe: bool  # If so, answered by a `Sample`, an `Outcome` with an error, or a `Fatal`.


class Play(NamedTuple):
    job: Job
    needs: Needs


class Waiting(NamedTuple):
    layout: Layout
    restart: bool
    action_space: Space


class Alive(NamedTuple):
    steps: int


class Fatal(NamedTuple):
    message: str
