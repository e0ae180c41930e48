"""LeRobot's real-time chunking: each chunk is guided to go on from the actions that are already under way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quickroll.bridge.families import family_of
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Array, Needs
from quickroll.interfaces.runner import ActionRequest
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.plain import ModelPolicy, needing_room_for_one
from quickroll.process.timing import timed


def runs_in_real_time(config: Any, latency: int) -> bool:
    settings = getattr(config, "rtc_config", None)
    return bool(settings and settings.enabled and (latency or family_of(config.type).refuses_rtc_in_select_action))


class RealTimePolicy(ModelPolicy):
    """It leaves out a chunk's first `latency` actions, whose steps pass while it thinks, so the rest are on time."""

    def __init__(self, model: Model, cameras: tuple[str, ...], latency: int) -> None:
        super().__init__(model)
        self.needs = Needs(cameras=cameras)
        self.path = "with LeRobot's real-time chunking, at batch size 1"
        self._latency = latency
        self.actions_per_call = model.config.n_action_steps
        self._context, self._predict, planned = lerobot().real_time_chunking(
            model.policy, model.preprocessor, model.postprocessor
        )
        if not latency <= self.actions_per_call <= planned - latency:
            raise QuickrollError(
                f"With real-time chunking, a chunk of {planned} actions must hold the latency of {latency} steps and "
                f"then n_action_steps ({self.actions_per_call}), which must be no less than the latency. "
                f"Change --policy.n_action_steps or --eval.latency."
            )

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        (turn,) = turns
        left_over = turn.memory.get("left_over")
        late = self._latency if left_over else 0  # Until the first chunk comes, the robot holds still.
        self.model.start_episode()
        with needing_room_for_one(), self.noise(turn).as_global(), self.model.running(), self._context():
            with timed(self.seconds, "preprocessing"):
                self.await_frames(turns)
                batch = self.model.prepare(turn.observations, [turn.job.task.text])
            planned, finished = self._predict(batch, late, *(left_over or (None, None)))
            due = finished[late : late + self.actions_per_call]
            chunk = np.concatenate([self.model.to_simulator(action[None].clone()) for action in due])
        at_next_call = late + self.actions_per_call - self._latency
        turn.memory["left_over"] = planned[at_next_call:], finished[at_next_call:]
        return [chunk]
