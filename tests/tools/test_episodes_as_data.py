"""An episode's observations and frames, and the data sets that are recorded from them."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import quickroll
from bench.standins import ToySimulator
from quickroll import QuickrollError
from tests.support.runs import command, edit_store, toy_run

INLINE = {"video": "none", "use_async_envs": False}


def arrays(folder):
    return {path.stem: dict(np.load(path)) for path in Path(folder).glob("*.npz")}


def test_observations_are_what_the_policy_saw_and_frames_are_their_pictures():
    seen = []

    class Watcher(quickroll.Policy):
        def act(self, observations, memories):
            seen.extend(observations)
            return [np.array([1, -1], np.float32) - one["observation.state"] for one in observations]

    names = {"observation.images.view0": "observation.images.top"}
    quickroll.evaluate(Watcher(), "toy", task="a", n_episodes=1, rename_map=names, output_dir="out", **INLINE)
    (episode,) = quickroll.load("out").episodes
    assert len(seen) == len(episode.actions) > 1
    np.testing.assert_equal(episode.observations(), seen)
    np.testing.assert_array_equal(episode.frames(), [one["observation.images.top"] for one in seen])
    assert episode.observations([])[0].keys() == {"observation.state", "task"}
    with pytest.raises(QuickrollError, match=r"This task has: observation\.images\.top"):
        episode.observations("wrist")
    assert json.dumps(dataclasses.asdict(episode), default=np.ndarray.tolist)


def test_a_replay_that_differs_is_refused_even_if_its_rewards_do_not():
    toy_run("out", n_episodes=2, **INLINE)
    edit_store("out/episodes.sqlite", "UPDATE episodes SET seed = 1 WHERE task = 'a' AND episode = 0")
    with pytest.raises(QuickrollError, match=r"Episode 0 of a goes otherwise .* the reward at step 0"):
        quickroll.load("out").episodes[0].frames()

    def on_a_hill(gravity):
        def make():
            import gymnasium

            env = gymnasium.make("MountainCar-v0", max_episode_steps=5)  # Every step's reward is -1.
            env.unwrapped.gravity = gravity
            return env

        return make

    run = quickroll.evaluate("random", on_a_hill(0.0025), n_episodes=1, output_dir="hill", **INLINE)
    assert [one.shape for one in run.episodes[0].observations(raw=True)] == [(2,)] * 5
    with pytest.raises(QuickrollError, match=r"load\(folder, trust_remote_code=True\)"):
        quickroll.load("hill").episodes[0].observations()
    (changed,) = quickroll.load("hill", trust_remote_code=True, env={"entry": on_a_hill(0.003)}).episodes
    with pytest.raises(QuickrollError, match="its states differ"):
        changed.observations()


def test_an_environment_without_cameras_gives_the_frames_of_its_render():
    import gymnasium

    env = {"type": "gym", "task": "Pendulum-v1"}
    (episode,) = quickroll.evaluate("random", env, n_episodes=1, max_episode_steps=3, **INLINE).episodes
    own = gymnasium.make("Pendulum-v1", render_mode="rgb_array")
    own.reset(seed=episode.seed)
    for frame, action in zip(episode.frames(), episode.actions, strict=True):
        np.testing.assert_array_equal(frame, own.render())
        own.step(action)


def test_successes_and_failures_are_recorded_apart_and_a_resume_keeps_the_choice():
    options = {"recording": True, "recording_format": "arrays", "n_episodes": 4, **INLINE}
    toy_run("out", "expert", recording_keep="failures", **options)
    toy_run("out", "expert", recording_keep="successes", recording_per_task=False, **options)
    command("eval", "--output_dir=out", "--eval.n_episodes=8")
    episodes = {f"toy_{one.task_id}_episode_{one.index}": one for one in quickroll.load("out").episodes}
    successes = arrays("out/recordings/all_successes_arrays")
    assert successes.keys() == {name for name, one in episodes.items() if one.success}
    assert {name[:5] for name in successes} == {"toy_0", "toy_1"}
    failures = arrays("out/recordings/toy_0_failures_arrays") | arrays("out/recordings/toy_1_failures_arrays")
    assert failures.keys() == {name for name, one in episodes.items() if not one.success and one.index < 4} != set()
    for name, data in (successes | failures).items():
        episode = episodes[name]
        np.testing.assert_array_equal(data["action"], episode.actions)
        np.testing.assert_allclose(data["observation.state"][1:, 0], episode.rewards[:-1], rtol=1e-6)
        assert data["observation.images.view0"].shape == (len(episode.actions), 48, 48, 3)
        assert (data["next.success"][-1], data["next.done"].sum(), data["task"][0]) == (
            episode.success,
            1,
            "push the point",
        )
    assert command("eval", "--output_dir=out", "--eval.recording=false") == 0
    toy_run("out", overwrite=True, n_episodes=1, **INLINE)
    assert not Path("out/recordings").exists()


def test_a_recording_that_would_be_empty_or_is_not_asked_for_says_so(caplog):
    options = {"recording_keep": "successes", "recording_format": "arrays", "n_episodes": 1, **INLINE}
    with pytest.raises(QuickrollError, match=r"recording_keep needs --eval\.recording=true"):
        toy_run("out", **options)
    toy_run("out", env={"steps": 1}, recording=True, **options)
    assert "no successes to record" in caplog.text
    assert not Path("out/recordings").exists()


def test_a_new_prompt_does_not_send_a_recording_back_to_its_first_action():
    @dataclasses.dataclass(frozen=True)
    class Errands(quickroll.Benchmark):
        def tasks(self):
            return [quickroll.Task("errands", "errands", 0, "Do two things.", max_steps=4)]

        def simulator(self, task):
            return Counter()

    class Counter(quickroll.Simulator):
        cameras, fps, restarts_policy = {}, 10, True
        action_bounds = np.zeros(1), np.ones(1)

        def render(self, camera):
            raise AssertionError("It has no camera.")

        def reset(self, index, seed):
            self.steps = 0

        def step(self, action):
            self.steps += 1
            return quickroll.Step(float(action[0]), False, False)

        def state(self):
            return {"agent_pos": np.array([self.steps])}

        def prompt(self):
            return "first" if self.steps < 2 else "second"

    quickroll.evaluate(
        "random", Errands(), n_episodes=1, output_dir="out", recording=True, recording_format="arrays", **INLINE
    )
    (data,) = arrays("out/recordings/errands_0_arrays").values()
    assert data["task"].tolist() == ["first", "first", "second", "second"]


def test_one_lerobot_data_set_holds_the_successes_of_all_tasks():
    from lerobot.datasets import LeRobotDataset

    options = {"recording": True, "recording_keep": "successes", "recording_per_task": False, **INLINE}
    run = toy_run("out", "expert", {"cameras": 0, "text": "push TASK"}, n_episodes=4, **options)
    dataset = LeRobotDataset("eval_recording", root="out/recordings/all_successes", video_backend="pyav")
    kept = [episode for episode in run.episodes if episode.success]
    assert 0 < dataset.num_episodes == len(kept) < len(run.episodes)
    assert [row["task"] for row in dataset] == [f"push {one.task_name}" for one in kept for _ in one.actions]
    assert set(dataset.meta.tasks.index) == {"push a", "push b"}
    np.testing.assert_array_equal([row["action"] for row in dataset], np.concatenate([one.actions for one in kept]))


def test_unseeded_noise_in_the_middle_of_an_episode_is_refused(monkeypatch):
    usual, noise = ToySimulator.state, np.random.default_rng(0)
    monkeypatch.setattr(ToySimulator, "state", lambda toy: usual(toy) | {"x": noise.random(1) * (toy._steps < 6)})
    with pytest.raises(QuickrollError, match="its states differ"):
        toy_run("out", n_episodes=1, **INLINE).episodes[0].observations()
