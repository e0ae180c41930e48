"""The episode loop: step through each chunk of actions, and render only what is read."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from quickroll.core.records import Array, Job, Needs, Observation, Outcome
from quickroll.core.simulation import Simulator
from quickroll.core.timing import timed
from quickroll.engine.measures import Measures
from quickroll.engine.messages import Abort
from quickroll.engine.video_recorder import VideoRecorder

type Playing = Generator[Sequence[Observation], Array | Abort, Outcome]  # Observations out, chunks in.
type Heartbeat = Callable[[int], None]  # With the steps taken.


class BadActionsError(Exception):
    pass


def play(simulator: Simulator, job: Job, needs: Needs, seconds: dict[str, float], heartbeat: Heartbeat) -> Playing:
    """Play the episode that `simulator` has just been reset to."""
    choose = _in_worker_driver(simulator, job, needs)
    history: deque[Observation] = deque(maxlen=needs.history)
    video = VideoRecorder(simulator, job, policy_sees=not choose and bool(needs.cameras), seconds=seconds)
    limit = job.task.max_steps if job.actions is None else len(job.actions)
    chunk: deque[Array] = deque()
    under_way = deque([simulator.hold_action()] * job.latency if job.latency else [])
    actions: list[Array] = []
    rewards: list[float] = []
    measures = Measures()
    success = done = False

    with closing(video):
        while not done and len(actions) < limit:
            frames: Observation = {}
            if not choose and len(chunk) < needs.history and len(actions) + len(chunk) < limit:
                with timed(seconds, "rendering"):
                    frames = {camera: simulator.render(camera) for camera in needs.cameras}
                    observation = frames | simulator.state()
                # The first observation stands in for the steps before the episode.
                history.extend([observation] * (1 if history else needs.history))
            video.offer(len(actions), frames)
            if not actions:
                seconds["first_frame"] = seconds.get("rendering", 0) + seconds.get("video", 0)

            if not chunk:
                with timed(seconds, "physics" if choose else "idle"):
                    chunk.extend(_checked(choose() if choose else (yield history), simulator, len(actions)))
            under_way.append(chunk.popleft())
            actions.append(under_way.popleft())
            with timed(seconds, "physics"):
                step = simulator.step(actions[-1].copy())
                measures.note(len(actions), simulator.measures())
            rewards.append(step.reward)
            success, done = success or bool(step.success), step.done
            heartbeat(len(actions))

        encoded = None if success and job.film_only_failure else video.finish(len(actions))
    arrays = np.array(rewards, np.float64), np.stack(actions)
    outcome = Outcome(job, success, *arrays, encoded, seconds, None, measures.kept, tuple(measures.rises))
    if video.put_off and not success:
        with timed(seconds, "video"):
            outcome = replace(outcome, video=(yield from _filmed_again(simulator, outcome, heartbeat)))
    return outcome


def _filmed_again(
    simulator: Simulator, first: Outcome, heartbeat: Heartbeat
) -> Generator[Sequence[Observation], Array | Abort, bytes | None]:
    """Nothing, unless it goes as it did. The episode has finished, so no fault here may cost it."""
    job = replace(first.job, actions=first.actions, latency=0, film_only_failure=False)
    with suppress(Exception):
        simulator.reset(job.index, job.seed)
        again = yield from play(simulator, job, Needs(), {}, heartbeat)
        if not again.success and np.array_equal(again.rewards, first.rewards, equal_nan=True):
            return again.video
    return None


def _in_worker_driver(simulator: Simulator, job: Job, needs: Needs) -> Callable[[], Array] | None:
    if (stored := job.actions) is not None:
        return lambda: stored
    if needs.driver == "expert":
        return lambda: simulator.expert_action()[None]
    if needs.driver == "random":
        generator = np.random.default_rng(job.seed)
        low, high = (np.nan_to_num(bound, neginf=-1, posinf=1) for bound in simulator.action_bounds)
        return lambda: generator.uniform(low, high)[None].astype(np.float32)
    return None


def _checked(chunk: Array | Abort, simulator: Simulator, step: int) -> Array:
    if isinstance(chunk, Abort):
        raise BadActionsError(chunk.reason)
    size = len(simulator.action_bounds[0])
    if chunk.ndim != 2 or not len(chunk) or chunk.shape[1] != size:
        raise BadActionsError(
            f"The policy gave actions of shape {chunk.shape}, and the simulator takes (steps, {size})."
        )
    if not np.isfinite(chunk).all():
        raise BadActionsError(
            f"The policy gave NaN or infinite actions at step {step}. "
            "Check its weights and normalisation statistics, and try --policy.use_amp=false."
        )
    return chunk
