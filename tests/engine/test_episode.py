import io

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.standins import StandIn, Toy
from quickroll import Simulator
from quickroll.engine.episode import play
from quickroll.engine.frames import Frames, new_memory
from quickroll.interfaces.records import Job, Needs, Step
from quickroll.results.store.folder import open_run
from quickroll.results.usage import total_usage
from tests.support.runs import contents, evaluate_noting


class Counting(Simulator):
    """A simulator whose frames show the step, and which notes the ones that were rendered."""

    cameras, fps, action_bounds = {"pixels": (16, 16, 3)}, 20, (np.zeros(2), np.ones(2))

    def __init__(self):
        self.now, self.rendered = 0, []

    def step(self, action):
        self.now += 1
        return Step(0.0, False, False)

    def state(self):
        return {"agent_pos": np.array([self.now])}

    def render(self, camera):
        self.rendered.append(self.now)
        return np.full((16, 16, 3), self.now, np.uint8)

    reset = None


def played(steps, chunk, history=1, video="none", driver="policy", **shape):
    simulator, asked = Counting(), []

    def ask(observations):
        asked.append([int(one["pixels"][0, 0, 0]) for one in observations])
        return np.zeros((chunk, 2))

    job = Job(Toy(steps=steps).tasks()[0], 0, 0, video, **shape)
    needs = Needs(driver, ("pixels",) if driver == "policy" else (), history)
    playing = play(simulator, job, needs, {}, lambda steps: None)
    with pytest.raises(StopIteration) as end:
        history, *_ = next(playing)
        while True:
            history, *_ = playing.send(ask(history))
    return end.value.value, simulator.rendered, asked


@given(st.integers(1, 40), st.integers(1, 8), st.integers(1, 8))
def test_exactly_the_frames_that_are_read_are_rendered(steps, chunk, history):
    outcome, rendered, asked = played(steps, chunk, history)
    assert asked == [[max(0, step - age) for age in reversed(range(history))] for step in range(0, steps, chunk)]
    assert rendered == sorted({step for call in asked for step in call})
    assert len(outcome.actions) == steps


@pytest.mark.parametrize(
    ("video", "driver", "steps"),
    [("seen", "policy", [0, 8, 16, 18]), ("full", "policy", range(19)), ("seen", "random", [0, 5, 10, 15, 18])],
)
def test_a_video_runs_in_real_time_and_renders_no_frame_twice(video, driver, steps):
    outcome, rendered, _ = played(18, 8, video=video, driver=driver)
    with av.open(io.BytesIO(outcome.video)) as container:
        assert [frame.time for frame in container.decode()] == pytest.approx([step / 20 for step in steps])
    assert rendered == list(steps)


@pytest.mark.parametrize(("video", "chunk"), [("full", 8), ("seen", 1)])
def test_a_video_has_the_size_and_the_rate_asked_for(video, chunk):
    outcome, _, _ = played(10, chunk, video=video, video_size=8, video_fps=5)
    with av.open(io.BytesIO(outcome.video)) as container:
        frames = [(round(frame.time * 20), frame.width, frame.height) for frame in container.decode()]
    assert frames == [(step, 8, 8) for step in (0, 4, 8, 10)]


@pytest.mark.parametrize("use_async_envs", [True, False])
def test_a_batch_size_gets_the_simulators_to_fill_it(use_async_envs, own_checkpoint):
    options = {"n_episodes": 2, "batch_size": 4, "use_async_envs": use_async_envs}
    run, notes = evaluate_noting(own_checkpoint, {"type": "toy"}, output_dir="out", **options)
    assert all(words in notes for words in ("Workers: ", "batches of 4"))
    assert total_usage(open_run(run.output_dir).commands).mean_batch_size > 2
    alone, _ = evaluate_noting(own_checkpoint, {"type": "toy"}, n_episodes=2, use_async_envs=False)
    for one, other in zip(run.episodes, alone.episodes, strict=True):
        np.testing.assert_allclose(one.actions, other.actions, atol=1e-4)


@given(
    st.lists(st.tuples(st.sampled_from(["u1", "f4", "f8", "?"]), st.lists(st.integers(0, 40), max_size=3)), max_size=4)
)
def test_observations_cross_shared_memory_whole(layouts):
    writer = Frames(new_memory())
    reader = Frames(writer.descriptor)
    for count in range(len(layouts) + 1):  # Each is larger than the last.
        sent = {
            str(n): np.random.default_rng(n).integers(0, 9, shape).astype(kind)
            for n, (kind, shape) in enumerate(layouts[:count])
        }
        np.testing.assert_equal(reader.read(writer.write([sent, sent])), [sent, sent])


def test_episodes_do_not_depend_on_how_they_are_run():
    ways = [{"workers": 1}, {"workers": 5}, {"workers": 4, "batch_size": 2, "video": "full"}, {"use_async_envs": False}]
    ways.append({"use_async_envs": False, "batch_size": 3})
    runs = [
        contents(evaluate_noting({}, {"type": "toy"}, StandIn(), f"run{number}", n_episodes=7, **way)[0])
        for number, way in enumerate(ways)
    ]
    assert len(set(runs[0].values())) == 14
    assert all(run == runs[0] for run in runs)
