"""The experiment names the pygame that draws PushT, and a folder from before it did so still resumes."""

import sys
from pathlib import Path

import pytest

from quickroll import QuickrollError
from quickroll.benchmarks.pusht import PushT
from tests.support.processes import cli
from tests.support.runs import edit_store, evaluate_noting

PUSHT = {"type": "pusht", "episode_length": 3}


def run_pusht(n_episodes=1, **options):
    return evaluate_noting({"type": "random"}, PUSHT, n_episodes=n_episodes, use_async_envs=False, **options)


def set_stored_pygame(folder, version):
    change = "UPDATE facts SET json = json_set(json, '$.simulator.pygame', ?) WHERE name = 'experiment'"
    edit_store(Path(folder, "episodes.sqlite"), change, version)


def test_the_version_is_that_of_the_module_that_draws(monkeypatch):
    import pygame

    monkeypatch.setattr(pygame, "IS_CE", True, raising=False)
    monkeypatch.setattr(pygame.version, "ver", "2.5.9")
    assert PushT().versions()["pygame"] == "2.5.9 (pygame-ce)"
    monkeypatch.setitem(sys.modules, "pygame.version", None)  # Uninstalling one of the two takes the other's files too.
    assert "pygame" not in PushT().versions()


def test_a_run_names_the_pygame_that_drew_and_refuses_the_other():
    import pygame

    run, _ = run_pusht(output_dir="out")
    assert run.settings["simulator.pygame"] == pygame.version.ver + " (pygame-ce)" * hasattr(pygame, "IS_CE")
    set_stored_pygame("out", "2.5.0 (pygame-ce)")
    with pytest.raises(QuickrollError, match=r'simulator\.pygame: "2\.5\.0 \(pygame-ce\)" there'):
        run_pusht(2, output_dir="out")
    assert "simulator.pygame" in cli("replay", "out")
