"""Each way in which a child process, or a user's code in one, can go wrong. The processes are real."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from bench.soak import survivors
from quickroll import QuickrollError
from quickroll.interfaces.errors import ProcessLostError
from quickroll.process.children import Child
from tests.support.processes import wait_for
from tests.support.runs import evaluate_noting

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="They use Linux's signals.")

TOY = {"type": "toy", "task": "a", "steps": 3}
RANDOM = {"type": "random"}

MINE = """
import asyncio, os, signal, threading, time
from pathlib import Path
from types import SimpleNamespace
import numpy as np

def still(observation):
    return [0, 0]

def leaves_an_orphan(observation):
    if not Path("orphan").exists():
        Path("orphan").touch()
        if not os.fork():
            os.setsid()  # Ending the replica's group does not reach it, and it holds the replica's socket.
            while Path("orphan").exists() and Path("orphan").stat().st_mtime > time.time() - 600:
                time.sleep(0.1)
            os._exit(0)
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)
    return [0, 0]

def is_cancelled(observation):
    raise asyncio.CancelledError

def leaves_a_thread(observation):
    threading.Thread(target=threading.Event().wait, daemon=False).start()
    return [0, 0]

class Env:
    action_space = SimpleNamespace(low=-np.ones(2), high=np.ones(2), shape=(2,))
    max_episode_steps = 2

    def reset(self, seed):
        self.seed = seed
        return np.zeros(1), {}

    def step(self, action):
        return np.zeros(1), 0.0, False, False, {}

class Leaks(Env):
    def step(self, action):
        if self.seed == 1001 or os.environ.get("LEAKED"):
            os.environ["LEAKED"] = "It lasts as long as the process."
            raise MemoryError
        return super().step(action)

class IsCancelled(Env):
    def step(self, action):
        if self.seed == 1001:
            raise asyncio.CancelledError
        return super().step(action)

class Hangs(Env):
    def __init__(self):
        time.sleep(9999)

class Slow(Env):
    max_episode_steps = 8

    def step(self, action):
        time.sleep(0.5)
        return super().step(action)

class StartsSlowly(Env):
    def reset(self, seed):
        if seed == 1000 and not Path("slept").exists():
            Path("slept").touch()
            time.sleep(9999)
        return super().reset(seed)
"""


@pytest.fixture(autouse=True)
def _with_the_users_code():
    Path("mine.py").write_text(MINE)


def gym(name):
    return {"type": "gym", "entry": f"mine.py:{name}"}


def test_a_replica_that_dies_while_its_own_child_lives_is_replaced():
    try:
        run, notes = evaluate_noting({"entry": "mine.py:leaves_an_orphan"}, TOY, n_episodes=2, replicas=2, workers=2)
    finally:
        Path("orphan").unlink()
    assert run.complete
    assert "A replica of the policy was ended by SIGKILL" in notes


def test_a_worker_that_ran_out_of_memory_fails_no_other_episode():
    run, _ = evaluate_noting(RANDOM, gym("Leaks"), n_episodes=4, workers=1)
    assert [(index, error.partition(":")[0]) for (_, index), error in run.errors.items()] == [(1, "MemoryError")]
    assert len(run.episodes) == 3


def test_an_environment_that_hangs_in_its_constructor_is_given_the_timeout():
    with pytest.raises(QuickrollError, match=r"does not start: it hung for 1.0 s.*--eval.timeout_s"):
        evaluate_noting(RANDOM, gym("Hangs"), timeout_s=1)


def test_a_trial_may_last_longer_than_the_timeout_if_no_step_does():
    options = {"n_episodes": 1, "max_episode_steps": 1, "use_async_envs": False, "timeout_s": 3}
    assert evaluate_noting(RANDOM, gym("Slow"), **options)[0].complete


def test_waiting_for_a_simulator_is_not_blamed_on_the_policy():
    options = {"n_episodes": 1, "workers": 1, "timeout_s": 6}
    run, notes = evaluate_noting({"entry": "mine.py:still"}, gym("StartsSlowly"), **options)
    assert run.complete
    assert "The worker hung" in notes
    assert "The policy has not answered" not in notes


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_child_that_nobody_refers_to_ends():
    child = Child.forked("It", lambda parent: parent.send("ready") or signal.pause(), [])
    assert child.receive() == "ready"
    process = psutil.Process(child.pid)
    del child
    assert not survivors([process])


def test_a_signal_that_has_no_name_is_given_its_number():
    number = signal.SIGRTMIN + 3
    child = Child.forked("It", lambda parent: os.kill(os.getpid(), number) or parent.recv(), [])
    with pytest.raises(ProcessLostError, match=f"It was ended by signal {number}"):
        child.receive()
    child.close()


@pytest.mark.parametrize(("policy", "env"), [({"entry": "mine.py:is_cancelled"}, TOY), (RANDOM, gym("IsCancelled"))])
def test_a_cancelled_call_is_its_episodes_error(policy, env):
    run, _ = evaluate_noting(policy, env, n_episodes=2, use_async_envs=False)
    assert "CancelledError" in list(run.errors.values())[-1]


def test_a_thread_that_a_policy_leaves_does_not_keep_the_command_from_exiting(launch):
    flags = ["--env.type=toy", "--eval.n_episodes=1", "--eval.use_async_envs=false", "--eval.video=none"]
    assert launch("eval", "--policy.entry=mine.py:leaves_a_thread", *flags).wait(240) == 0


@pytest.mark.parametrize("during", ["a trial", "the start of a guest"])
def test_a_kill_during_start_up_leaves_no_temporary_folder(during, launch, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")
    flags = ["--policy.type=random", "--env.type=gym", "--env.entry=mine.py:Waits"]
    Path("mine.py").write_text(MINE + "def Waits():\n    Path('started').touch()\n    time.sleep(9999)\n")
    if during == "the start of a guest":
        Path("python").write_text(f'touch started; until [ -e go ]; do sleep 0.1; done; exec {sys.executable} "$@"')
        flags = ["--env.type=toy", "--policy.entry=mine.py:still", "--policy.python=sh python"]
    command = launch("eval", *flags, env={"TMPDIR": str(temporary)})
    wait_for(lambda: Path("started").exists() or command.poll() is not None)
    assert command.poll() is None, command.output()
    family = psutil.Process(command.pid).children(recursive=True)
    command.kill()
    command.wait()
    Path("go").touch()
    assert not survivors(family)
    assert not list(temporary.iterdir())
