import json
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.standins import StandIn, Toy
from quickroll.interfaces.notices import Progress
from quickroll.interfaces.records import EnvSpec, Needs
from quickroll.process.hardware import usable_cores
from quickroll.run.batch_advice import BatchAdviser
from quickroll.run.session import Session
from quickroll.settings.options import Settings
from quickroll.tools import autotune
from tests.support.processes import cli


def test_a_4_core_container_ignores_its_hosts_192(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 192)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(192)))
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 4)
    assert usable_cores() == 4


@pytest.mark.parametrize(
    ("alone", "trial", "told"), [(0.1, 0.11, True), (0.1, 0.38, False), (None, None, False), (0.025, 0.1, False)]
)
def test_a_batch_that_would_be_twice_as_fast_is_named(alone, trial, told, monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr("quickroll.run.batch_advice.time", clock)
    policy, notices = StandIn(), []
    policy.needs, policy.time_a_batch = Needs(), lambda turns: trial if len(turns) > 1 else alone
    sample = EnvSpec(Toy(steps=300).tasks()[0], {}, {}, 2, 20, [])
    engine = SimpleNamespace(sample=lambda: sample, simulators_cpu=lambda: clock.now / 10)
    adviser = BatchAdviser(policy, engine, replicas=1, episodes=50, cores=2, notify=notices.append)
    for _ in range(20):
        clock.now += 0.1
        adviser(0.1)
    assert [notice.text[:45] for notice in notices] == ["--eval.batch_size=10 would run about 6 times "] * told


@pytest.mark.parametrize(
    ("given", "rates", "tried", "chosen"),
    [
        ({}, [100, 105, 108], [{}, {"eval.replicas": 2}, {"eval.workers": 4}], {}),
        (
            {},
            [100, 150, 155],
            [{}, {"eval.replicas": 2}, {"eval.replicas": 2, "eval.workers": 4}],
            {"eval.replicas": 2},
        ),
        ({"eval.replicas": 1}, [100, 200], [{}, {"eval.workers": 4}], {"eval.workers": 4}),
    ],
)
def test_autotune_keeps_a_change_that_pays_and_leaves_the_users_own_flags(given, rates, tried, chosen, monkeypatch):
    rates = iter(rates)
    monkeypatch.setattr("quickroll.run.local.usable_cores", lambda: 2)
    monkeypatch.setattr("quickroll.run.capacity.free_gigabytes", lambda: 64)
    monkeypatch.setattr(autotune, "_time", lambda session, plan, flags: autotune.Timing(flags, 2, 1, 1, next(rates)))
    flags = {"policy.entry": "tests.support.walker:Walker", "env.type": "toy"} | given
    with Session(Progress()) as session:
        timings, best = autotune.tune(session, session.plan(Settings.from_flags(flags)))
    assert ([timing.flags for timing in timings], best.flags) == (tried, chosen)


def test_autotune_times_real_set_ups_and_prints_a_command_that_runs(own_checkpoint):
    flags = [f"policy.path={own_checkpoint}", "env.type=toy", "env.step_seconds=0.01", "eval.n_episodes=2"]
    program = [Path(sys.executable).with_name("lerobot-eval-autotune")]
    printed = cli(*flags, "eval.workers=4", "--json", program=program)
    result = json.loads(printed.split("\n}")[0] + "}")
    assert [(timing["workers"], timing["batch_size"]) for timing in result["timings"]] == [(4, 1), (4, 4)]
    assert all(0 < timing["steps_a_second"] < 4 / 0.01 for timing in result["timings"])
    assert not Path("outputs").exists()
    assert "4/4" in cli(*shlex.split(result["command"])[1:])
