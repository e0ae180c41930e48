"""Small environments that draw with MuJoCo inside `step`, each with a habit that a shortcut could upset."""

from dataclasses import dataclass

import gymnasium
import mujoco
import numpy as np

from bench.standins import Toy

SIZE = 16
SCENE = """
<mujoco><visual><global offwidth="16" offheight="16"/><quality offsamples="0" shadowsize="0"/></visual><worldbody>
<camera pos="0 0 3"/><body mocap="true"><geom type="box" size=".5 .5 .1" rgba="1 0 0 1"/></body>
</worldbody></mujoco>"""


class Puck(gymnasium.Env):
    """It succeeds to the right of 0.2."""

    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    observation_space = gymnasium.spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
    max_episode_steps = 30

    def __init__(self, habit=""):
        self.habit, self.steps = habit, 0
        self.model = mujoco.MjModel.from_xml_string(SCENE)
        self.data, self.renderer = mujoco.MjData(self.model), mujoco.Renderer(self.model, SIZE, SIZE)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-0.5, 0.5, 2) + 0.001 * self.steps * (self.habit == "remembers")
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.place, self.steps = self.place + 0.1 * action, self.steps + 1
        frame, reward = self.observe(), self.place[0]
        if self.habit == "rewards pixels":
            reward = (frame[..., 0] * np.arange(SIZE)).mean()
        if self.habit == "shares its generator":
            self.place = self.place + self.np_random.normal(0, 0.01, 2)
        is_solved = frame[:, -1].any() if self.habit == "succeeds by pixels" else self.place[0] > 0.2
        return frame, reward, False, self.steps == 30, {"is_success": is_solved}

    def observe(self):
        self.data.mocap_pos[0, :2] = self.place
        mujoco.mj_forward(self.model, self.data)
        self.renderer.update_scene(self.data, 0)
        frame = self.renderer.render()
        if self.habit == "shares its generator":  # As many numbers as the puck has pixels.
            lit = frame[..., 0] > 0
            frame[lit, 1] = self.np_random.integers(0, 9, lit.sum())
        return frame

    def close(self):
        self.renderer.close()


def puck(habit=""):
    if habit != "stacks frames":
        return Puck(habit)
    stacked = type("Stack", (gymnasium.wrappers.FrameStackObservation,), {})(Puck(), 3)  # A subclass is not known.
    return gymnasium.wrappers.TransformObservation(stacked, np.concatenate, None)


@dataclass(frozen=True)
class Own(Toy):
    """A benchmark that no package registers."""
