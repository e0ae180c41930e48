"""Finds the usual mistakes in the actions of an episode that failed. `run/scoreboard.py` decides when to show them."""

import numpy as np

from quickroll.interfaces.records import Array, Outcome
from quickroll.interfaces.simulation import Benchmark

NORMALISED = 5  # Normalised values rarely get further from zero than this.
STEADY_STEPS = 5  # A gripper command that lasts this long is meant, and is not noise.
TOLERANCE = 0.2  # A regressed gripper value misses its target by up to this much.

# These hold no number from the episode, because the run counts how many episodes give the same text.
FAR_OUTSIDE = (
    "at most steps, the policy's actions lie outside the simulator's bounds of {bounds}. They may never have been "
    "unnormalised: check the statistics that turn the model's output into actions. They may also be in other units, "
    "or be absolute poses where the simulator takes movements (on LIBERO, pass --env.control_mode=absolute)."
)
NOT_UNNORMALISED = (
    "the policy's actions stay close to zero, but the simulator takes values from {bounds}. They look as if they were "
    "never unnormalised. Check the statistics that turn the model's output into actions."
)
GRIPPER = "The simulator's gripper, action[{index}], takes -1 to open and +1 to close."
ZERO_TO_ONE = (
    f"the policy's gripper values lie between 0 and 1, so the gripper never opens. {GRIPPER} Send 2 * value - 1."
)
ONE_TO_ZERO = f"the policy's gripper values seem to be 1 for open and 0 for closed. {GRIPPER} Send 1 - 2 * value."
REVERSED = (
    "the policy's gripper seems to be reversed: it starts closed, opens later, and never grasps the object. "
    f"{GRIPPER} If the model uses +1 for open, negate that value."
)


def symptoms(outcome: Outcome, bounds: tuple[Array, Array], benchmark: Benchmark) -> tuple[str, ...]:
    actions = outcome.actions[outcome.job.latency :]  # The first ones only hold the robot still.
    if outcome.success or not len(actions):
        return ()
    found = _scale(actions, np.asarray(bounds[0]), np.asarray(bounds[1]), benchmark.action_overshoot)
    if not found and (index := benchmark.gripper_index) is not None:
        grasps = [held for name, held in outcome.measures.items() if name.startswith("grasped")]
        found = _gripper(actions[:, index], bool(grasps) and not any(grasps), benchmark.gripper_holds_at_zero)
        found = found.format(index=index)
    return (found,) if found else ()


def _scale(actions: Array, low: Array, high: Array, overshoot: float) -> str:
    bounded = np.isfinite(low) & np.isfinite(high) & (low < high)
    if not bounded.any():
        return ""
    actions, low, high = actions[:, bounded], low[bounded].astype(float), high[bounded].astype(float)
    middle, reach, span = low / 2 + high / 2, high / 2 - low / 2, f"{low.min():g} to {high.max():g}"
    far_from_zero = np.abs(middle) > 4 * NORMALISED  # Such as PushT's positions, in pixels.
    if far_from_zero.any() and (np.abs(actions[:, far_from_zero]) < NORMALISED).mean() > 0.9:
        return NOT_UNNORMALISED.format(bounds=span)
    if (np.abs(actions - middle) / reach > overshoot).any(axis=1).mean() > 0.5:
        return FAR_OUTSIDE.format(bounds=span)
    return ""


def _gripper(values: Array, never_grasped: bool, holds_at_zero: bool) -> str:
    is_zero_to_one = abs(values.min()) < TOLERANCE and abs(values.max() - 1) < TOLERANCE
    if never_grasped and _opens_first(values):
        return ONE_TO_ZERO if is_zero_to_one else REVERSED
    if holds_at_zero and is_zero_to_one:
        return ONE_TO_ZERO if values[0] > 0.5 else ZERO_TO_ONE
    return ""


def _opens_first(values: Array) -> bool:
    """Whether the gripper's first change is to open. A hand that goes to pick something up closes first."""
    change = values - np.median(values[:STEADY_STEPS])
    first = int(np.argmax(np.abs(change) > 0.5))
    after = change[first : first + STEADY_STEPS]
    return first >= STEADY_STEPS and len(after) == STEADY_STEPS and bool((after < -0.5).all())
