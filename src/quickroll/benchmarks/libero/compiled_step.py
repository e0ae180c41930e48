"""robosuite's step, with its substeps in one compiled loop."""

import ctypes
from functools import cache
from typing import Any

import mujoco
import numpy as np

from quickroll.benchmarks.libero.contacts import ContactCheck
from quickroll.benchmarks.libero.shutter import Shutter
from quickroll.benchmarks.libero.substeps import Arm, Engine, Gripper, Live, run_substeps
from quickroll.benchmarks.mujoco_model import FORWARD_IS_IDEMPOTENT, library_file
from quickroll.interfaces.records import Array


class CompiledStep:
    """It leaves out only what nothing reads: the robot's records of its recent motion, and repeated work."""

    def __init__(self, env: Any, shutter: Shutter) -> None:
        self._env, self._shutter, self._robot = env, shutter, env.robots[0]
        self._model, self._data = model, data = env.sim.model._model, env.sim.data._data
        self._substeps = int(env.control_timestep / env.model_timestep)
        self._site = model.site(self._robot.controller.eef_name).id
        self._engine = _engine(model, data)
        hand = data.site_xpos[self._site], data.site_xmat[self._site].reshape(3, 3)
        self._live = Live(data.qpos, data.qvel, data.qM, data.qfrc_bias, data.ctrl, *hand)
        self._control_ranges = model.actuator_ctrlrange
        self._check_contact = ContactCheck(model, data)

    def __call__(self, action: Array) -> tuple[float, bool]:
        env, controller = self._env, self._robot.controller
        if controller.new_update:
            self._set_goal(action)
            done = 0
        else:
            self._begin_episode(action)
            done = 1

        goal = np.array(controller.goal_pos, np.float64), np.array(controller.goal_ori, np.float64, order="C")
        job = self._engine, self._live, self._control_ranges, self._arm, *goal, self._gripper, float(np.sign(action[6]))
        if due := self._shutter.wind(self._substeps):
            run_substeps(due - done, *job)
            self._shutter.click()
            done = due
        run_substeps(self._substeps - done, *job)
        controller.ee_ori_mat = self._arm.seen_rotation.copy()

        env.check_contact = self._check_contact
        try:
            reward = env.reward(action)
        finally:
            del env.check_contact
        env._post_process()
        return reward, reward > 0  # The reward is the success, which robosuite's step works out a second time.

    def _set_goal(self, action: Array) -> None:
        controller = self._robot.controller
        mujoco.mj_kinematics(self._model, self._data)
        controller.ee_pos, controller.ee_ori_mat = self._live.hand_position.copy(), self._live.hand_rotation.copy()
        controller.new_update = False  # Or else it would work out the dynamics, of which it needs only that pose.
        controller.set_goal(action[:6])
        controller.new_update = True

    def _begin_episode(self, action: Array) -> None:
        """A new controller acts once on what it read before the start state was set. Leave that substep to it."""
        env, robot, controller = self._env, self._robot, self._robot.controller
        env.sim.forward()
        env._pre_action(action, policy_step=True)
        env.sim.step()
        self._arm = Arm(
            hand_site=self._site,
            qpos_indices=np.array(controller.qpos_index, np.intp),
            qvel_indices=np.array(controller.qvel_index, np.intp),
            actuators=np.array(robot._ref_joint_actuator_indexes, np.intp),
            stiffness=controller.kp,
            damping=controller.kd,
            rest_pose=controller.initial_joint,
            seen_rotation=controller.ee_ori_mat.copy(),
        )
        self._gripper = Gripper(
            actuators=np.array(robot._ref_joint_gripper_actuator_indexes, np.intp),
            closing_rates=np.array([-robot.gripper.speed, robot.gripper.speed]),
            commands=robot.gripper.current_action,
        )


def _engine(model: Any, data: Any) -> Engine:
    """robosuite works out the dynamics three times a substep: twice for its controller, then to integrate.

    The controller reads positions and velocities only, which is the case that MuJoCo's split step is for.
    """
    prepare, times, integrate = ("mj_step1", 1, "mj_step2") if FORWARD_IS_IDEMPOTENT else ("mj_forward", 2, "mj_step")
    return Engine(
        model=model._address,
        data=data._address,
        prepare=_address(prepare),
        preparations=times,
        integrate=_address(integrate),
        site_jacobian=_address("mj_jacSite"),
        dense_mass=_address("mj_fullM"),
    )


@cache
def _address(function: str) -> int:
    return ctypes.cast(ctypes.CDLL(library_file())[function], ctypes.c_void_p).value or 0
