"""The episode loop: step through each chunk of actions, and render only what is read."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace

import numpy as np

from quickroll.engine.measures import Measures
from quickroll.engine.video_recorder import VideoRecorder
from quickroll.interfaces.observations import is_camera, with_prompt
from quickroll.interfaces.records import Array, Job, Needs, Observation, Outcome
from quickroll.interfaces.runner import Abort
from quickroll.interfaces.scoring import MAX_REWARD, RETURN, SUCCESS, SUCCESS_ONCE
from quickroll.interfaces.simulation import ShortcutSimulator, Simulator
from quickroll.interfaces.spaces import FRAMES, Space, random_action, whole_values
from quickroll.process.portable.frame_guard import drawing
from quickroll.process.timing import timed

type Question = tuple[Sequence[Observation], bool, Space]  # The latest observations, and whether the policy restarts.
type Playing = Generator[Question, Array | Abort, Outcome]
type Heartbeat = Callable[[int], None]  # With the steps taken.


class BadActionsError(Exception):
    def __init__(self, reason: str, lost: bool = False, blameless: bool = False) -> None:
        super().__init__(reason)
        self.lost, self.blameless = lost, blameless


def play(
    simulator: Simulator,
    job: Job,
    needs: Needs,
    seconds: dict[str, float],
    heartbeat: Heartbeat,
    record: Callable[[int, Observation], None] = lambda steps, observation: None,
) -> Playing:
    """Play the episode that `simulator` has just been reset to. `record` is shown what the policy reads."""
    choose = _in_worker_driver(simulator, job, needs)
    history: deque[Observation] = deque(maxlen=needs.history)
    video = VideoRecorder(
        simulator, job, policy_sees=not choose and any(map(is_camera, needs.cameras)), seconds=seconds
    )
    limit = job.task.max_steps if job.actions is None else len(job.actions)
    chunk: deque[Array] = deque()
    under_way = deque([simulator.hold_action()] * job.latency if job.latency else [])
    actions: list[Array] = []
    rewards: list[float] = []
    measures, prompt = Measures(), simulator.prompt()
    frames_read, state_checksum = 0, 0.0
    ever_succeeded = succeeds = done = restart = False
    # A new prompt can come at any step, and the policy then needs the steps before it.
    reads_every_step = needs.history > 1 and prompt is not None and not simulator.restarts_policy

    def is_read() -> bool:
        due = len(chunk) < needs.history and len(actions) + len(chunk) < limit
        return not choose and (due or reads_every_step)

    with closing(video):
        while not done and len(actions) < limit:
            frames: Observation = {}
            if is_read():
                with timed(seconds, "rendering"):
                    frames, observation = observe(simulator, needs)
                record(len(actions), observation)
                frames_read += bool(frames) or (needs.raw and bool(simulator.cameras))
                # The first observation stands in for the steps before the episode.
                history.extend([observation] * (1 if history else needs.history))
            video.offer(len(actions), {key: frame for key, frame in frames.items() if is_camera(key)})
            if not actions:
                seconds["first_frame"] = seconds.get("rendering", 0) + seconds.get("video", 0)

            if not chunk:
                with timed(seconds, "physics" if choose else "idle"):
                    answer = choose() if choose else (yield history, restart, simulator.action_form())
                    chunk.extend(answer if answer is job.actions else _checked(answer, simulator, len(actions)))
                restart = False
            under_way.append(chunk.popleft())
            actions.append(under_way.popleft())
            filming: AbstractContextManager[None] = nullcontext()
            if isinstance(simulator, ShortcutSimulator):
                simulator.frames = "drawn" if is_read() else "stale"
                if simulator.frames == "stale" and video.wants(len(actions), len(actions) == limit):
                    filming = _drawing_for_video(simulator, seconds)
            with filming, timed(seconds, "physics"):
                step = simulator.step(actions[-1].copy())
                measures.note(len(actions), simulator.measures())
            if not math.isfinite(step.reward):
                raise ValueError(f"the simulator gave a reward of {step.reward} at step {len(actions)}")
            rewards.append(step.reward)
            if len(actions).bit_count() == 1:  # Steps 1, 2, 4, 8 and so on, since each asks a guest for its state.
                state_checksum += _checksum(simulator.state())
            succeeds, done = bool(step.success), step.done
            ever_succeeded |= succeeds
            if not choose and not done and (said := simulator.prompt()) != prompt:
                prompt, restart = said, simulator.restarts_policy
                chunk.clear()
                history = deque(() if restart else history, maxlen=needs.history)
            heartbeat(len(actions))

        state_checksum += _checksum(simulator.state())
        success = succeeds if job.success_at_end else ever_succeeded
        encoded = None if success and job.film_only_failure else video.finish(len(actions))
    kept = measures.kept | ({SUCCESS_ONCE: ever_succeeded} if job.success_at_end else {})
    if job.headline not in (SUCCESS, RETURN, MAX_REWARD) and not math.isfinite(kept.get(job.headline, math.nan)):
        raise ValueError(f"the simulator gave no finite value for '{job.headline}', which is the score")
    if isinstance(simulator, ShortcutSimulator):
        _book_usage(simulator, job, frames_read, seconds)
    outcome = Outcome(
        job,
        success,
        np.array(rewards, np.float64),
        np.stack(actions),
        encoded,
        seconds,
        None,
        kept,
        tuple(measures.rises),
        shortcuts=simulator.taken() if isinstance(simulator, ShortcutSimulator) else frozenset(),
        state_checksum=state_checksum,
    )
    if video.put_off and not (success and job.film_only_failure):
        with timed(seconds, "video"):
            outcome = replace(outcome, video=(yield from _filmed_again(simulator, outcome, heartbeat)))
    return outcome


def observe(simulator: Simulator, needs: Needs) -> tuple[Observation, Observation]:
    """Return the frames that the policy reads at this moment, and its whole observation."""
    if needs.picture:
        picture = simulator.picture({})
        return {}, {} if picture is None else {"pixels": picture}
    with drawing():
        frames = {camera: simulator.render(camera) for camera in needs.cameras}
    raw = simulator.raw_observation() if needs.raw else None
    observation = frames | simulator.state() if raw is None else raw
    prompt = simulator.prompt()
    return frames, observation if prompt is None else with_prompt(observation, prompt)


def _checksum(state: Observation) -> float:
    """A weighted sum, so that rounding hardly moves it. It leaves out images, which may not have been drawn."""
    arrays = (np.asarray(state[key]) for key in sorted(state))
    vectors = [array.ravel() for array in arrays if array.ndim < 2 and array.dtype.kind in "biuf"]
    values = np.nan_to_num(np.concatenate([[1.0], *vectors]), posinf=0, neginf=0)
    return float(values @ np.cos(np.arange(len(values))))


@contextmanager
def _drawing_for_video(simulator: ShortcutSimulator, seconds: dict[str, float]) -> Iterator[None]:
    simulator.frames, before = "drawn", simulator.usage()["rendering"]
    yield
    if FRAMES in simulator.allowed:  # Otherwise it draws in every step anyway.
        spent = simulator.usage()["rendering"] - before
        seconds["video"] = seconds.get("video", 0) + spent
        seconds["rendering"] = seconds.get("rendering", 0) - spent


def _book_usage(simulator: ShortcutSimulator, job: Job, frames_read: int, seconds: dict[str, float]) -> None:
    """Such an environment draws inside its steps."""
    usage = simulator.usage() | {"frames_read": frames_read}
    usage["physics"] = -usage["rendering"]
    usage["plain_episodes"] = not simulator.is_known and job.env_shortcuts is None
    for name, amount in usage.items():
        seconds[name] = seconds.get(name, 0) + amount


def _filmed_again(
    simulator: Simulator, first: Outcome, heartbeat: Heartbeat
) -> Generator[Question, Array | Abort, bytes | None]:
    """Replay an episode to film it. Returns None if the replay differs, since no fault here may cost it."""
    job = replace(first.job, actions=first.actions, latency=0, film_only_failure=False)
    with suppress(Exception):
        if isinstance(simulator, ShortcutSimulator):
            simulator.is_filmed, simulator.frames = True, "stale"
        simulator.reset(job.index, job.seed)
        again = yield from play(simulator, job, Needs(), {}, heartbeat)
        if again.success == first.success and np.array_equal(again.rewards, first.rewards):
            return again.video
    return None


def _in_worker_driver(simulator: Simulator, job: Job, needs: Needs) -> Callable[[], Array] | None:
    if (stored := job.actions) is not None and not needs.picture:
        return lambda: stored
    if needs.driver == "expert":
        return lambda: simulator.expert_action()[None]
    if needs.driver == "random":
        # Gymnasium's own generator is default_rng(seed), and actions from that stream would know the start.
        seed = [job.seed, 1] if isinstance(simulator, ShortcutSimulator) else job.seed
        generator, space = np.random.default_rng(seed), simulator.action_form()
        return lambda: random_action(generator, *simulator.action_bounds, space)[None]
    return None


def _checked(chunk: Array | Abort, simulator: Simulator, step: int) -> Array:
    if isinstance(chunk, Abort):
        raise BadActionsError(*chunk)
    size = len(simulator.action_bounds[0])
    if chunk.ndim != 2 or not len(chunk) or chunk.shape[1] != size:
        raise BadActionsError(
            f"The policy gave actions of shape {chunk.shape}, and the simulator takes (steps, {size})."
        )
    if not np.isfinite(chunk).all():
        raise BadActionsError(
            f"The policy gave NaN or infinite actions at step {step}. "
            "Check its weights and normalisation statistics. For a LeRobot checkpoint, try --policy.use_amp=false."
        )
    low, high = simulator.action_bounds
    if any(is_whole := whole_values(simulator.action_form())):
        is_outside = ((chunk != np.rint(chunk)) | (chunk < low) | (chunk > high)) & is_whole
        for row, column in np.argwhere(is_outside)[:1]:
            raise BadActionsError(
                f"The policy gave {chunk[row, column]:g} at step {step + row}, where the environment takes an integer "
                f"from {low[column]:g} to {high[column]:g}. Return the number of a choice."
            )
    return chunk
