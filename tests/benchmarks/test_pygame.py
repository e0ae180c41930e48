"""The experiment names the pygame that draws PushT, and a folder from before it did so still resumes."""

import base64
import hashlib
import sys
from pathlib import Path

import pytest

from quickroll import QuickrollError
from quickroll.benchmarks.pusht import PushT
from quickroll.benchmarks.pygame_version import DRAWING_MODULES, MIXED, pygame_version
from tests.support.processes import cli
from tests.support.runs import edit_store, evaluate_noting

PUSHT = {"type": "pusht", "episode_length": 3}
PYGAME, CE = ("pygame", "2.6.1"), ("pygame_ce", "2.5.9")


def run_pusht(n_episodes=1, **options):
    return evaluate_noting({"type": "random"}, PUSHT, n_episodes=n_episodes, use_async_envs=False, **options)


def set_stored_pygame(folder, version):
    change = "UPDATE facts SET json = json_set(json, '$.simulator.pygame', ?) WHERE name = 'experiment'"
    edit_store(Path(folder, "episodes.sqlite"), change, version)


def install(site, name, version, written=DRAWING_MODULES):
    """As an installer does, it records all of the package's files, and writes over what is there."""
    info, record = site / f"{name}-{version}.dist-info", ""
    for folder in (info, site / "pygame"):
        folder.mkdir(parents=True, exist_ok=True)
    (site / "pygame/__init__.py").touch()
    for module in DRAWING_MODULES:
        content = f"# {module} of {name} {version}".encode()
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f"pygame/{module}.py,sha256={digest},{len(content)}\n"
        if module in written:
            (site / f"pygame/{module}.py").write_bytes(content)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (info / "RECORD").write_text(record)


@pytest.mark.parametrize(
    ("installs", "expected"),
    [
        ([], None),
        ([PYGAME], "2.6.1"),
        ([CE], "2.5.9 (pygame-ce)"),
        ([PYGAME, CE], "2.5.9 (pygame-ce)"),
        ([CE, PYGAME], "2.6.1"),
        ([PYGAME, (*CE, ["draw"])], MIXED),
        ([(*PYGAME, [])], None),  # Uninstalling one of the two takes the other's files too.
    ],
)
def test_the_version_is_that_of_the_files_in_the_folder(installs, expected, tmp_path, monkeypatch):
    for package in installs:
        install(tmp_path / "site", *package)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path / "site")])
        patch.delitem(sys.modules, "pygame", raising=False)
        assert pygame_version() == PushT().versions().get("pygame") == expected
        if expected == MIXED:
            with pytest.raises(QuickrollError, match="pip uninstall"):
                PushT().tasks()


def test_a_run_names_the_pygame_that_drew_and_refuses_the_other():
    import pygame

    run, _ = run_pusht(output_dir="out")
    assert run.settings["simulator.pygame"] == pygame.version.ver + " (pygame-ce)" * hasattr(pygame, "IS_CE")
    set_stored_pygame("out", "2.5.0 (pygame-ce)")
    with pytest.raises(QuickrollError, match=r'simulator\.pygame: "2\.5\.0 \(pygame-ce\)" there'):
        run_pusht(2, output_dir="out")
    assert "simulator.pygame" in cli("replay", "out")
