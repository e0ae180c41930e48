"""Small environments as people write them, each with a habit that a guess would read wrongly."""

import itertools
import random
from types import MethodType
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

SHARED = np.random.default_rng(0)


class Walk(gymnasium.Env):
    """Its reward is its place, and it is solved to the right of 0.2."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Box(-np.inf, np.inf, (1,), float)

    def __init__(self, limit=4):
        if limit:
            self.max_episode_steps = limit

    def start(self):
        return self.np_random.uniform(-0.3, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = np.array([self.start()]), 0
        return self.observe(), {}

    def step(self, action):
        self.place, self.steps = self.place + 0.1 * self.move(action), self.steps + 1
        return self.observe(), self.reward(), False, self.is_cut_off(), self.info()

    def move(self, action):
        return action[0]

    def observe(self):
        return self.place

    def reward(self):
        return self.place[0]

    def is_cut_off(self):
        return False

    def info(self):
        return {"is_success": self.place[0] > 0.2}


class Latch(Walk):
    is_open = False

    def info(self):
        self.is_open |= self.place[0] > 0.2
        return {"is_success": self.is_open}


class NoisyRender(Walk):
    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    render_mode = "rgb_array"

    def move(self, action):
        return self.np_random.normal()

    def render(self):
        return self.np_random.integers(0, 255, (16, 16, 3), np.uint8)


class KeywordsOnly(Walk):
    def reset(self, **kwargs):
        return super().reset(seed=kwargs.get("seed"))


class OwnStarts(Walk):
    """Each reset takes the next start from something that the seed does not reach."""

    def __init__(self, source):
        super().__init__()
        generator, cycle = np.random.default_rng(42), itertools.count()
        self.start = {
            "numpy": lambda: generator.uniform(),
            "python": lambda rng=random.Random(42): rng.random(),  # noqa: B008
            "module": lambda: SHARED.uniform(),
            "counter": lambda: next(cycle) / 100,
            "added to the seed's": lambda: generator.uniform() + 1e-9 * self.np_random.uniform(),
            "counter and the seed's": lambda: next(cycle) % 50 / 100 + 1e-9 * self.np_random.uniform(),
        }[source]


class Rounds(Walk):
    """It moves on to the other side after every five resets."""

    resets = 0

    def start(self):
        self.resets += 1
        return (self.resets - 1) // 5 % 2 + self.np_random.uniform(-0.1, 0.1)


class Drifts(Walk):
    resets = 0

    def start(self):
        self.resets += 1
        return super().start() + 0.1 * (self.resets - 1)


class Terminates(Walk):
    """It counts its own steps, and `limit` may be one too few."""

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, self.steps >= 5, False, {}


class Stuck(Walk):
    """Only a move ends its episode."""

    def step(self, action):
        return self.place, 0, action[0] != 0, False, {}


class OwnNoise(Walk):
    def __init__(self):
        super().__init__()
        self.noise = np.random.RandomState(7)

    def reward(self):
        return self.noise.normal()


class LateNoise(OwnNoise):
    def reward(self):
        return self.noise.normal() if self.steps > 2 else 0


class Horizon(Walk):
    def __init__(self, horizon=8):
        super().__init__(limit=None)
        self.horizon = horizon

    def is_cut_off(self):
        return self.steps >= self.horizon


class History(gymnasium.Wrapper):
    horizon = 2


def history(inner):
    return History(
        {"own": Horizon, "endless": lambda: Walk(None), "wrapped": lambda: wrappers.TimeLimit(Walk(None), 6)}[inner]()
    )


class Flagged(Walk):
    def __init__(self, flag):
        super().__init__()
        self.flag = flag

    def info(self):
        solved = bool(self.place[0] > 0.2)
        return {
            "dictionary": {"is_success": {"task": solved}},
            "array": {"is_success": np.array([solved, False])},
            "one value": {"success": np.array([float(solved)])},
            "share": {"is_success": 0.25},
            "NaN": {"is_success": np.nan},
            "absent": {"solved": solved},
            "at the end": {"is_success": solved} if self.steps == 4 else {},
            "both": {"is_success": solved, "success": not solved},
        }[self.flag]


def is_solved(env, observation, info):
    return observation[0] > 0.2


def prompted(name, on_wrapper, is_method=False):
    env = gymnasium.Wrapper(Walk())
    setattr(
        env if on_wrapper else env.env, name, MethodType(lambda _: "walk right", env) if is_method else "walk right"
    )
    return env


def normalized():
    return wrappers.NormalizeReward(
        wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1", max_episode_steps=9))
    )


class Cameras(Walk):
    """Its tasks have one and two cameras, and as many values in an action."""

    def __init__(self, task):
        super().__init__()
        self.size = int(task)
        self.action_space = spaces.Box(-1, 1, (self.size,))

    def observe(self):
        return {f"view{number}": np.zeros((4, 4, 3), np.uint8) for number in range(self.size)}

    def move(self, action):
        return 20 * action.min()


class Spaces(Walk):
    """Its reward shows the action that it got, which must lie in its space."""

    SPACES: ClassVar = {
        "dict": spaces.Dict({"move": spaces.Box(-1, 1, (1,)), "grip": spaces.Discrete(3)}),
        "integer": spaces.Box(0, 5, (1,), np.int64),
        "discrete": spaces.Discrete(3),
        "open": spaces.Box(2, np.inf, (1,)),
    }

    def __init__(self, kind):
        super().__init__(limit=2)
        self.action_space = self.SPACES[kind]

    def move(self, action):
        assert self.action_space.contains(action) or isinstance(action, dict)
        self.got = 10 * action["grip"] + action["move"][0] if isinstance(action, dict) else np.sum(action)
        return 0

    def reward(self):
        return self.got


class TwoStates(Walk):
    def observe(self):
        return {"agent_pos": np.ones(1), "state": np.full(2, 2.0)}


class NotANumber(Walk):
    def reward(self):
        return np.nan if self.place[0] > 0 else 1

    def info(self):
        return {}
