"""`--env.entry=tests.support.chain:Chain`: a benchmark that is scored as CALVIN is, with one step for each subtask."""

from dataclasses import dataclass

import numpy as np

import quickroll

SUBTASKS = ("open_drawer", "rotate_blue_block_right", "stack_block", "turn_on_led")
LENGTH = 3


@dataclass(frozen=True)
class Chain(quickroll.Benchmark):
    def tasks(self):
        return [quickroll.Task(f"chain_{number}", "chains", number, "do three things", LENGTH) for number in range(30)]

    def scoring(self):
        return quickroll.Scoring(
            "average length", {"average length": (0, LENGTH)}, ["solved 1", "solved 2", "solved 3"]
        )

    def simulator(self, task):
        return ChainSimulator(task)


class ChainSimulator(quickroll.Simulator):
    cameras, fps, action_bounds = {}, 1, (np.full(1, -1.0), np.full(1, 1.0))

    def __init__(self, task):
        self._task = task

    def reset(self, index, seed):
        self._luck = np.random.default_rng([self._task.id, seed])
        self._order, self._length, self._tried = self._luck.permutation(SUBTASKS), 0, {}

    def step(self, action):
        solved = self._tried[f"subtask/{self._order[self._length]}"] = bool(self._luck.random() < 0.5 + action[0])
        self._length += solved
        return quickroll.Step(float(solved), self._length == LENGTH, self._length == LENGTH or not solved)

    def measures(self):
        in_a_row = {f"solved {number}": self._length >= number for number in range(1, LENGTH + 1)}
        return {"average length": self._length, **in_a_row, **self._tried}

    def state(self):
        return {"agent_pos": np.zeros(1)}

    def render(self, camera):
        raise AssertionError
