import io

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.standins import StandIn, Toy
from quickroll.core.records import Job, Needs, Step
from quickroll.engine.episode import play
from quickroll.engine.frames import Frames, new_memory
from tests.support.runs import contents, evaluate_noting


class Counting:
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

    measures = dict

    def picture(self, seen):
        return next(iter(seen.values())) if seen else self.render("pixels")


def played(steps, chunk, history=1, video="none", driver="policy"):
    simulator, asked = Counting(), []

    def ask(observations):
        asked.append([int(one["pixels"][0, 0, 0]) for one in observations])
        return np.zeros((chunk, 2))

    job = Job(Toy(steps=steps).tasks()[0], 0, 0, video)
    needs = Needs(driver, ("pixels",) if driver == "policy" else (), history)
    return play(simulator, job, needs, ask, {}, lambda: None), simulator.rendered, asked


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
    runs = [
        contents(evaluate_noting({}, {"type": "toy"}, StandIn(), f"run{number}", n_episodes=7, **way)[0])
        for number, way in enumerate(ways)
    ]
    assert len(set(runs[0].values())) == 14
    assert all(run == runs[0] for run in runs)
