"""Programs and commands that were written for the last release keep working."""

import dataclasses
import inspect
import json
from pathlib import Path

import numpy as np
import pytest

import quickroll
from quickroll.benchmarks.registry import BUILT_IN
from quickroll.settings import options

# The parameters of each public name, and each flag, with their defaults.
RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())
SECTIONS = {"": options.JobSettings, "eval": options.EvalSettings, "ray": options.RaySettings}
SECTIONS |= {"wandb": options.WandbSettings} | BUILT_IN


def parameters(thing):
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    return [f"{one.kind.name[0]} {one.replace(annotation=one.empty)}" for one in found]


def defaults(section):
    return {
        one.name: repr(one.default) if one.default is not dataclasses.MISSING else None
        for one in dataclasses.fields(section)
    }


def test_every_public_name_takes_its_released_arguments():
    for name, released in RELEASED["names"].items():
        head, _, member = name.partition(".")
        thing = getattr(quickroll, head)
        now = parameters(getattr(thing, member) if member else thing)
        added = [one for one in now if one not in released]
        assert [one for one in now if one in released] == released, name
        assert all("=" in one and (one[0] == "K" or now.index(one) >= len(released)) for one in added), name


@pytest.mark.parametrize("section", RELEASED["flags"])
def test_every_flag_keeps_its_name_and_its_default(section):
    assert defaults(SECTIONS[section]).items() >= RELEASED["flags"][section].items()


@dataclasses.dataclass(frozen=True)
class Old(quickroll.Benchmark):
    scoring: str = "dense"

    def tasks(self):
        return [quickroll.Task("a", "old", 0, "go right", 3)]

    def simulator(self, task):
        return OldSimulator(task)


class OldSimulator(quickroll.Simulator):
    cameras, fps, action_bounds = {}, 1, (-np.ones(1), np.ones(1))
    render = None

    def __init__(self, task):
        self.prompt = task.text

    def reset(self, index, seed):
        self.position = 0.0

    def step(self, action):
        self.position += float(action[0])
        return quickroll.Step(self.position, self.position >= 3, False)

    def state(self):
        return {"agent_pos": np.array([self.position])}


class OldPolicy(quickroll.Policy):
    def __init__(self):
        self.history = []

    def act(self, observations, memories):
        self.history += [(one["task"], one["observation.state"].tolist()) for one in observations]
        return [[1]]


def test_a_subclass_keeps_its_own_attributes_under_names_that_the_base_class_has_taken_since():
    policy = OldPolicy()
    run = quickroll.evaluate(policy, Old(), n_episodes=1, video="none", use_async_envs=False)
    assert (run.info["overall"]["pc_success"], run.settings["env.scoring"]) == (100, "dense")
    assert policy.history[-3:] == [("go right", [0]), ("go right", [1]), ("go right", [2])]
