"""`lerobot-eval`, with four switches that it lacks.

BENCH_VIDEOS=0 turns its videos off. BENCH_TRIAL_STEPS=N prints its pace after N steps and stops.
BENCH_ACTIONS=FILE saves the actions of every episode, and BENCH_STEPS=N then cuts each short.
"""

import json
import os
import sys
import time
from importlib.util import find_spec
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np


def main() -> None:
    if not find_spec("datasets"):  # It imports them even when it records nothing.
        sys.modules["lerobot.datasets"] = MagicMock()
    from lerobot.scripts import lerobot_eval

    evaluate, preprocess = lerobot_eval.eval_policy_all, lerobot_eval.prepare_canonical_observation
    roll_out = lerobot_eval.rollout
    actions: list[Any] = []
    trial_steps = int(os.environ.get("BENCH_TRIAL_STEPS", "0"))
    clock: list[float] = []

    def evaluate_without_videos(**arguments: Any) -> Any:
        clock.append(time.monotonic())
        return evaluate(**{**arguments, "max_episodes_rendered": 0})

    def preprocess_until_trial_ends(observation: Any) -> Any:
        clock.append(time.monotonic())
        if len(clock) > trial_steps + 1:
            pace = {"task_start": clock[1] - clock[0], "step": (clock[-1] - clock[1]) / trial_steps}
            print("\nPACE " + json.dumps(pace), flush=True)
            sys.exit(0)
        return preprocess(observation)

    def roll_out_and_keep_actions(**arguments: Any) -> Any:
        batch = roll_out(**arguments | {"max_episode_steps": int(os.environ.get("BENCH_STEPS", 0)) or None})
        for taken, done in zip(batch["action"].numpy(), batch["done"].numpy(), strict=True):
            actions.append(taken[: done.argmax() + 1])
        np.savez(os.environ["BENCH_ACTIONS"], *actions)
        return batch

    if "BENCH_ACTIONS" in os.environ:
        patch.object(lerobot_eval, "rollout", roll_out_and_keep_actions).start()
    if os.environ.get("BENCH_VIDEOS") == "0":
        patch.object(lerobot_eval, "eval_policy_all", evaluate_without_videos).start()
    if trial_steps:
        patch.object(lerobot_eval, "prepare_canonical_observation", preprocess_until_trial_ends).start()
    lerobot_eval.main()


if __name__ == "__main__":
    main()
