import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest

import quickroll
from bench import gyms as real
from quickroll import QuickrollError
from quickroll.results.store.folder import open_run
from tests.support import fragile_gym, gyms
from tests.support.guests import guest_python
from tests.support.processes import cli
from tests.support.runs import contents, evaluate_noting

RANDOM = {"type": "random"}
PENDULUM = {"type": "gym", "task": "Pendulum-v1", "episode_length": 8}


def hasher(size, chunk=5):
    return {"entry": f"{real.__file__}:Hasher", "size": size, "chunk": chunk}


def puck(habit=""):
    return {"entry": "tests.support.gyms:puck", "habit": habit}


def fragile(**flags):
    return {"entry": f"{fragile_gym.__file__}:Fragile", "python": guest_python("py38")} | flags


def shortcuts(folder):
    return [score.extra("shortcuts") or [] for _, score in sorted(open_run(Path(folder)).finished.items())]


def plain_pucks(habit, episodes):
    played = []
    for seed in range(1000, 1000 + episodes):
        with gyms.puck(habit) as env:
            played.append(real.plain_episode(env, seed, 30, 5))
    return played


def as_plain(run):
    return [(episode.actions[:, 0].tolist(), episode.rewards.tolist()) for episode in run.episodes]


@pytest.mark.parametrize(
    ("entry", "guest", "size"),
    [
        ("hopper", None, 3),
        ("fetch", None, 4),
        ("panda", "py311", 3),
        ("kuka", "py38", 3),
        pytest.param("lift", "py311", 7, marks=pytest.mark.slow),
    ],
)
def test_a_real_package_skips_frames_and_equals_its_plain_loop(entry, guest, size):
    python = guest and guest_python(guest)
    printed = subprocess.run([python or sys.executable, real.__file__, entry, "2", "7", "5"], capture_output=True)
    assert printed.returncode == 0, printed.stderr.decode()
    plain = json.loads(printed.stdout.partition(b"EPISODES ")[2].splitlines()[0])

    env = {"entry": f"{real.__file__}:{entry}", "python": python, "episode_length": 7}
    env |= {"collects": True} if entry == "lift" else {}
    declared = True if guest else None  # Those entries have a class of their own.
    run, notes = evaluate_noting(hasher(size), env, output_dir="out", n_episodes=2, workers=1, env_shortcuts=declared)

    assert as_plain(run) == list(map(tuple, plain))
    assert all("frames" in taken for taken in shortcuts("out")), notes.notices


def test_a_declared_environment_is_kept_and_drawn_only_when_read(monkeypatch):
    plain, draws, draw = plain_pucks("", 12), [], gyms.mujoco._render.mjr_render
    monkeypatch.setattr(gyms.mujoco._render, "mjr_render", lambda *given: draws.append(draw(*given)))
    options = {"n_episodes": 12, "use_async_envs": False, "env_shortcuts": True}
    run, _ = evaluate_noting(hasher(2), puck(), output_dir="out", **options)
    assert as_plain(run) == plain
    assert shortcuts("out")[1:] == [["frames", "reuse"]] * 11
    assert 12 * 6 <= len(draws) < 12 * 12  # The plain loop draws 31 an episode.


HABITS = {
    "rewards pixels": "depends on frames",
    "stacks frames": "depends on frames",
    "shares its generator": "depends on frames",
    "remembers": "depends on an earlier episode",
}


@pytest.mark.parametrize("habit", HABITS)
def test_an_unknown_environment_is_played_plainly(habit):
    run, _ = evaluate_noting(hasher(2), puck(habit), output_dir="out", n_episodes=4, use_async_envs=False, video="seen")
    assert as_plain(run) == plain_pucks(habit, 4)
    assert shortcuts("out") == [[]] * 4


@pytest.mark.parametrize("habit", HABITS)
def test_a_declared_shortcut_that_fails_its_check_stops_the_run(habit):
    with pytest.raises(QuickrollError, match=HABITS[habit]):
        evaluate_noting(hasher(2), puck(habit), n_episodes=4, use_async_envs=False, env_shortcuts=True)


def test_success_that_is_read_from_pixels_is_seen_inside_a_long_chunk():
    def there_and_back(observation):
        return [[1, 0]] * 15 + [[-1, 0]] * 35

    run = quickroll.evaluate(there_and_back, puck("succeeds by pixels"), n_episodes=8, video="none", workers=1)
    assert [episode.success for episode in run.episodes] == [True] * 8


def test_the_shortcuts_can_be_turned_off_for_a_known_environment():
    options = {"n_episodes": 2, "use_async_envs": False}
    for folder, flag in (("on", None), ("off", False)):
        evaluate_noting(RANDOM, PENDULUM, output_dir=folder, env_shortcuts=flag, **options)
    assert (shortcuts("on")[1], shortcuts("off")) == (["reuse"], [[], []])
    assert contents("on") == contents("off")


def test_an_environment_without_success_is_scored_by_its_return_and_takes_arguments():
    run = quickroll.evaluate("random", PENDULUM | {"g": "3.5"}, n_episodes=3, video="none", use_async_envs=False)
    returns = []
    for episode in run.episodes:
        env = gymnasium.make("Pendulum-v1", g=3.5)
        env.reset(seed=episode.seed)
        returns.append(sum(env.step(action)[1] for action in episode.actions))
    assert f"{np.mean(returns):.2f}" in cli("table", run.output_dir)
    assert [episode.sum_reward for episode in run.episodes] == pytest.approx(returns)


def test_several_ids_and_discrete_actions_and_the_rendered_camera():
    def left(observation):
        assert observation["observation.images.render"].shape == (400, 600, 3)
        return [0]

    env = {"type": "gym", "task": " CartPole-v1, gymnasium.envs:MountainCar-v0 ", "render_camera": True}
    run = quickroll.evaluate(left, env | {"episode_length": 3}, n_episodes=1, video="none", use_async_envs=False)
    assert [episode.sum_reward for episode in run.episodes] == [3, -3]


def test_a_script_passes_its_own_function_id_and_benchmark():
    Path("script.py").write_text("""
import dataclasses, gymnasium, quickroll
from bench.standins import Toy

class Double(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2

@dataclasses.dataclass(frozen=True)
class Mine(Toy):
    pass

make = lambda: Double(gymnasium.make("Pendulum-v1"))
gymnasium.register("Mine-v0", make, max_episode_steps=7)
for env in (make, {"type": "gym", "task": "Mine-v0"}, Mine()):
    run = quickroll.evaluate("random", env, n_episodes=1, workers=1, video="none")
    print("got", run.episodes[0].sum_reward if env != Mine() else len(run.episodes))
""")
    printed = cli("script.py", program=[sys.executable])
    assert [line for line in printed.splitlines() if line.startswith("got")] == ["got 400.0", "got 14.0", "got 2"]


def test_an_entry_can_be_a_benchmark_with_flags():
    options = {"n_episodes": 2, "use_async_envs": False}
    own, _ = evaluate_noting(RANDOM, {"entry": "tests.support.gyms:Own", "steps": "3"}, **options)
    registered, _ = evaluate_noting(RANDOM, {"type": "toy", "steps": "3"}, **options)
    assert contents(own) == contents(registered)


def test_an_edited_function_is_not_scored_by_its_old_episodes():
    rewards = []
    for reward in (1, 22):
        Path("mine.py").write_text(
            "import gymnasium as g\n"
            f"def make(): return g.wrappers.TransformReward(g.make('Pendulum-v1'), lambda _: {reward})\n"
        )
        run, _ = evaluate_noting(RANDOM, {"entry": "mine.py:make", "episode_length": 1}, n_episodes=1, workers=1)
        rewards.append(run.episodes[0].sum_reward)
    assert rewards == [1, 22]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"type": "pendulum"}, "--env.type=gym --env.task=ID"),
        ({"type": "gym"}, "Name the environment"),
        ({"type": "gym", "task": "pendulum-v1"}, "Pendulum-v1"),
        (PENDULUM | {"gravity": 3}, "gravity"),
        (PENDULUM | {"headline": "height"}, "--env.headline"),
        (PENDULUM | {"python": "no-such-python"}, "--env.python"),
        ({"entry": "os:getcwd"}, "returned a str"),
        (gymnasium.make("Pendulum-v1"), "Pass a function"),
    ],
)
def test_a_mistake_is_named(env, words):
    with pytest.raises(QuickrollError, match=words):
        quickroll.evaluate("random", env, n_episodes=1)


def test_a_guest_is_filmed_sharded_and_replayed():
    env = ["--env.type=gym", "--env.task=pybullet_envs:ReacherBulletEnv-v0", f"--env.python={guest_python('py38')}"]
    flags = ["--policy.type=random", *env, "--env.episode_length=3", "--eval.n_episodes=2", "--output_dir=out"]
    cli("parallel", "--num-shards=2", *flags)
    assert len(list(Path("out/videos").rglob("*.mp4"))) == 2
    shutil.rmtree("out/videos")
    assert "--trust_remote_code" in cli("replay", "out", "--index=1", status=2)
    cli("replay", "out", "--index=1", "--trust_remote_code")
    assert len(list(Path("out").rglob("*.mp4"))) == 1


@pytest.mark.parametrize("fault", ["dies", "hangs"])
def test_a_guests_fault_costs_no_episode_and_leaves_no_process(fault):
    run, _ = evaluate_noting(RANDOM, fragile(fault=fault), n_episodes=3, workers=1, timeout_s=5)
    sound, _ = evaluate_noting(RANDOM, fragile(), n_episodes=3, workers=1)
    assert Path("happened").exists()
    assert contents(run) == contents(sound)
    guests = [int(path.stem) for path in Path().glob("*.pid")]
    alive = [process for process in psutil.process_iter(["status"]) if process.pid in guests]
    alive = [process for process in alive if process.info["status"] != psutil.STATUS_ZOMBIE]
    assert guests
    assert not psutil.wait_procs(alive, 20)[1]


@pytest.mark.parametrize("in_guest", [True, False])
def test_a_crash_at_the_first_reset_is_reported_after_one_try(in_guest):
    with pytest.raises(QuickrollError, match="SIGSEGV"):
        evaluate_noting(RANDOM, fragile(fault="at first") | ({} if in_guest else {"python": None}))
    assert len(list(Path().glob("*.pid"))) == 1


def test_success_can_count_at_the_last_step_only():
    def there_and_back(observation):
        return [[1], [0], [0], [-1]]

    rates = [
        quickroll.evaluate(there_and_back, fragile(success_at=when), n_episodes=1, video="none").episodes[0].success
        for when in ("any step", "last step")
    ]
    assert rates == [True, False]
