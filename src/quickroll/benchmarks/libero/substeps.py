"""The loop that numba compiles: MuJoCo's substeps, with the arm's and the gripper's controllers between them.

Every sum and product keeps the order and the memory layout that it has in robosuite, since both decide the rounding.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from quickroll.benchmarks.libero.numba_cache import compile_unless_taken, forgiving_cache
from quickroll.benchmarks.libero.packages import control_utils, transform_utils
from quickroll.interfaces.records import Array


class Engine(NamedTuple):
    """Addresses of MuJoCo's structures and functions. As globals they would keep numba from caching the loop."""

    model: int
    data: int
    prepare: int
    preparations: int  # Calls of `prepare` before each `integrate`.
    integrate: int
    site_jacobian: int
    dense_mass: int


class Live(NamedTuple):
    """Views of MuJoCo's data."""

    qpos: Array
    qvel: Array
    sparse_mass: Array
    bias_forces: Array
    controls: Array
    hand_position: Array
    hand_rotation: Array


class Arm(NamedTuple):
    hand_site: int
    qpos_indices: Array
    qvel_indices: Array
    actuators: Array
    stiffness: Array
    damping: Array
    rest_pose: Array
    seen_rotation: Array  # Written: the hand's, as the controller last read it.


class Gripper(NamedTuple):
    actuators: Array
    closing_rates: Array  # Each finger's change of command in a substep.
    commands: Array  # Written: from -1 to 1.


def _call_address(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that returns nothing. A ctypes argument would be inspected anew at each step."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        values = cgutils.unpack_tuple(builder, operands[1])
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(operands[0], prototype.as_pointer()), values)
        return context.get_dummy_value()

    return numba.void(address, arguments), generate


_call = intrinsic(_call_address)


def _substeps(
    count: int,
    engine: Engine,
    live: Live,
    control_ranges: Array,
    arm: Arm,
    goal_position: Array,
    goal_rotation: Array,
    gripper: Gripper,
    closing: float,
) -> None:
    size, joints = len(live.qvel), len(arm.actuators)
    linear, angular, mass = np.empty((3, size)), np.empty((3, size)), np.empty((size, size))
    arm_linear, arm_angular = np.empty((joints, 3)).T, np.empty((joints, 3)).T  # Fortran order.
    arm_jacobian, arm_mass = np.empty((joints, 6)).T, np.empty((joints, joints)).T
    angles, speeds, force, torque = np.empty(joints), np.empty(joints), np.empty(3), np.empty(3)
    wrench = np.empty(6)

    for _ in range(count):
        for _ in range(engine.preparations):
            _call(engine.prepare, (engine.model, engine.data))
        site = np.int32(arm.hand_site)
        _call(engine.site_jacobian, (engine.model, engine.data, linear.ctypes.data, angular.ctypes.data, site))
        _call(engine.dense_mass, (engine.model, mass.ctypes.data, live.sparse_mass.ctypes.data))

        for joint in range(joints):
            column = arm.qvel_indices[joint]
            angles[joint], speeds[joint] = live.qpos[arm.qpos_indices[joint]], live.qvel[column]
            for axis in range(3):
                arm_linear[axis, joint] = arm_jacobian[axis, joint] = linear[axis, column]
                arm_angular[axis, joint] = arm_jacobian[3 + axis, joint] = angular[axis, column]
            for other in range(joints):
                arm_mass[other, joint] = mass[arm.qvel_indices[other], column]

        velocity, spin = np.dot(linear, live.qvel), np.dot(angular, live.qvel)
        twist = control_utils.orientation_error(goal_rotation, live.hand_rotation)
        for axis in range(3):
            offset = goal_position[axis] - live.hand_position[axis]
            force[axis] = offset * arm.stiffness[axis] - velocity[axis] * arm.damping[axis]
            torque[axis] = twist[axis] * arm.stiffness[3 + axis] - spin[axis] * arm.damping[3 + axis]
            for other in range(3):
                arm.seen_rotation[axis, other] = live.hand_rotation[axis, other]

        matrices = control_utils.opspace_matrices(arm_mass, arm_jacobian, arm_linear, arm_angular)
        _, linear_inertia, angular_inertia, nullspace = matrices
        np.dot(linear_inertia, force, wrench[:3])
        np.dot(angular_inertia, torque, wrench[3:])
        reaching = np.dot(arm_jacobian.T, wrench)
        resting = control_utils.nullspace_torques(arm_mass, nullspace, arm.rest_pose, angles, speeds)
        for joint, actuator in enumerate(arm.actuators):
            wanted = reaching[joint] + live.bias_forces[arm.qvel_indices[joint]] + resting[joint]
            low, high = control_ranges[actuator, 0], control_ranges[actuator, 1]
            live.controls[actuator] = np.minimum(np.maximum(wanted, low), high)

        for finger, actuator in enumerate(gripper.actuators):
            wanted = gripper.commands[finger] + gripper.closing_rates[finger] * closing
            gripper.commands[finger] = np.minimum(np.maximum(wanted, -1.0), 1.0)
            low, high = control_ranges[actuator, 0], control_ranges[actuator, 1]
            live.controls[actuator] = 0.5 * (high + low) + 0.5 * (high - low) * gripper.commands[finger]

        _call(engine.integrate, (engine.model, engine.data))


with forgiving_cache(np.__version__, hashlib.sha256(Path(control_utils.__file__).read_bytes()).hexdigest()):
    run_substeps = numba.njit(cache=True)(_substeps)


@cache
def share_compiling() -> None:
    """Every step needs robosuite's own compiled functions. On a machine's first run, each worker compiles some."""
    vector, rows, columns = numba.float64[::1], numba.float64[:, ::1], numba.float64[::1, :]
    compile_unless_taken(control_utils.opspace_matrices, (columns,) * 4)  # The slowest go first.
    compile_unless_taken(transform_utils.quat2mat, (vector,))
    compile_unless_taken(control_utils.orientation_error, (rows, rows))
    compile_unless_taken(transform_utils.mat2quat, (rows,))
    gain = numba.types.Omitted(10)
    compile_unless_taken(control_utils.nullspace_torques, (columns, rows, vector, vector, vector, gain))
