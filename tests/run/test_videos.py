import heapq

import av
import numpy as np
import pytest

import quickroll
from bench.standins import Toy, ToySimulator
from quickroll.engine.episode import play
from quickroll.interfaces.records import Job, Needs, Outcome, Task
from quickroll.run import kept_videos
from quickroll.run.kept_videos import LEFT_OUT, VideoBudget
from tests.support.runs import contents

TASK = Task("a", "a", 0, "", 100)
SET_UP = 0.5  # The seconds of a video that fewer frames do not save.


def simulated(seed, video_cost, success_rate, cores, episodes=300, videos=100):
    """The seconds of play and of filming, and the outcomes, of a run whose episodes take about a second."""
    random, budget = np.random.default_rng(seed), VideoBudget(episodes, videos, cores, lambda: now)
    now, under_way, outcomes = 0, [], []
    for index in range(episodes + cores):
        if index >= cores:
            now, _, outcome = heapq.heappop(under_way)
            budget.note(outcome)
            outcomes.append(outcome)
        if index < episodes:
            job = budget.grant(Job(TASK, index, index, "seen" if index < videos else "none"))
            success = random.random() < success_rate
            is_filmed = job.video != "none" and job.video_seconds and not (success and job.film_only_failure)
            filming = min(video_cost * random.uniform(0.5, 1.5), job.video_seconds + SET_UP) if is_filmed else 0
            seconds = {"episode": random.uniform(0.5, 1.5) + filming, "video": filming}
            outcome = Outcome(job, success, video=b"film" if is_filmed else None, seconds=seconds)
            heapq.heappush(under_way, (now + seconds["episode"], index, outcome))
    filming = sum(outcome.seconds["video"] for outcome in outcomes)
    return sum(outcome.seconds["episode"] for outcome in outcomes) - filming, filming, outcomes


@pytest.mark.parametrize("cores", [1, 2, 16])
@pytest.mark.parametrize("success_rate", [0, 0.5, 0.9, 1])
@pytest.mark.parametrize("video_cost", [0.3, 1, 2])
def test_videos_add_at_most_15_percent(video_cost, success_rate, cores):
    for seed in range(10):
        playing, filming, outcomes = simulated(seed, video_cost, success_rate, cores)
        assert 0 < filming <= 0.15 * playing
        failures = [one for one in outcomes if not one.success and cores <= one.job.index < 100]
        assert not failures or any(one.video for one in outcomes if not one.success)


def test_cheap_videos_are_all_made():
    assert sum(bool(outcome.video) for outcome in simulated(0, 0.1, 0.5, 2)[2]) == 100


def test_failures_are_filmed_before_successes():
    filmed = {False: [], True: []}
    for seed in range(10):
        for outcome in simulated(seed, 1, 0.9, 2)[2][:100]:
            filmed[outcome.success].append(bool(outcome.video))
    assert np.mean(filmed[False]) > 0.9 > 0.3 > np.mean(filmed[True]) > 0


def frames_within(video_seconds, monkeypatch, tmp_path):
    """On a clock that only sketches move, by a second each."""
    clock = [0.0]

    class Slow(ToySimulator):
        def sketch(self, camera, longest_side):
            clock[0] += 1
            return super().sketch(camera, longest_side)

    monkeypatch.setattr("quickroll.process.timing.time", type("Clock", (), {"perf_counter": lambda: clock[0]}))
    simulator = Slow(Toy(), TASK)
    simulator.reset(0, 0)
    job = Job(TASK, 0, 0, "full", np.zeros((100, 2), np.float32), video_seconds=video_seconds)
    with pytest.raises(StopIteration) as end:
        next(play(simulator, job, Needs(), {}, lambda steps: None))
    (tmp_path / "video.mp4").write_bytes(end.value.value.video)
    with av.open(tmp_path / "video.mp4") as container:
        return [round(frame.time * simulator.fps) for frame in container.decode()]


def test_a_video_spreads_the_frames_that_it_has_time_for(monkeypatch, tmp_path):
    assert frames_within(float("inf"), monkeypatch, tmp_path) == list(range(101))
    steps = frames_within(12, monkeypatch, tmp_path)
    assert len(steps) == 12
    assert steps[-1] == 100
    assert max(np.diff(steps)) <= 10


def test_a_run_says_that_it_left_videos_out_unless_a_flag_asks_for_them(monkeypatch):
    monkeypatch.setattr(kept_videos, "LEAST_SECONDS", 1e-9)
    monkeypatch.setattr(kept_videos, "SHARE", 0)
    options = {"policy": "random", "env": {"type": "toy"}, "n_episodes": 4, "workers": 1, "use_async_envs": False}
    default = quickroll.evaluate(**options, output_dir="default")
    asked = quickroll.evaluate(**options, output_dir="asked", n_videos=10)
    assert [len(run.info["overall"]["video_paths"]) for run in (default, asked)] == [1, 8]
    reports = [(run.output_dir / "report.html").read_text() for run in (default, asked)]
    assert [LEFT_OUT.text[:25] in report for report in reports] == [True, False]
    assert contents(default) == contents(asked)
