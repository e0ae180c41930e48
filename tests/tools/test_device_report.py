"""`quickroll doctor --json`."""

import json
import subprocess

import pytest

from bench.standins import Toy
from quickroll.policies.lerobot import preflight
from quickroll.run.replicas.replica import Replica
from quickroll.tools.device_report import try_each_way
from tests.support.processes import QUICKROLL


def test_each_way_is_held_to_the_plain_loop_and_a_broken_one_hides_no_other(monkeypatch):
    """The replicas' answers are a little off, and ACT's batches fall back to one row at a time."""
    ask, set_up = Replica.ask, preflight.set_up_batching
    monkeypatch.setattr(Replica, "ask", lambda *arguments: [chunk + 1e-5 for chunk in ask(*arguments)])
    monkeypatch.setattr(
        preflight,
        "set_up_batching",
        lambda policy, *rest: "alone" if policy.model.config.type == "act" else set_up(policy, *rest),
    )
    chunks, batches, noise, replicas = try_each_way(Toy(text="go"))
    assert [way["agrees"] for way in (chunks, batches, noise, replicas)] == [True, False, True, False]
    assert batches["problem"].startswith("it ran in chunks, alone")
    assert replicas["problem"].startswith("its actions differ from the plain loop's")
    assert (noise["batch_size"], replicas["replicas"]) == (2, 2)
    assert min(chunks["steps_a_second"], chunks["plain_steps_a_second"]) > 0


@pytest.mark.slow
def test_the_command_prints_only_the_report():
    report = json.loads(subprocess.run([*QUICKROLL, "doctor", "--json"], capture_output=True, check=True).stdout)
    assert [way["agrees"] for way in report["paths"]] == [True] * 4
    assert {"lerobot", "torch", "python"} <= report["versions"].keys()
    assert report["benchmark"] in [finding["subject"] for finding in report["findings"]]
