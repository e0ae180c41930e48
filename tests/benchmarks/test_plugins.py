"""Each built-in benchmark could be moved out as a plugin, with no change but its package's name.

`gym` is not among them. It is how `--env.entry` and LeRobot's other types run, and so a part of quickroll itself.
"""

import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import quickroll
from bench import forks
from quickroll.benchmarks import registry
from quickroll.policies.plain_data import env_type
from quickroll.process.guest import ask_once
from quickroll.results.store.folder import open_run
from tests.support.guests import guest_python
from tests.support.runs import contents
from tests.support.stand_ins import STAND_INS

SOURCE = Path(quickroll.__file__).parent
MOVED = {name: kind for name, kind in registry.BUILT_IN.items() if name != "gym"}
HOMES = {kind.__module__.split(".")[2] for kind in MOVED.values()}  # Each is a folder or one file.
ANY_HOME = "|".join(sorted(HOMES))
SMALL = {"observation_height": 32, "observation_width": 32}
QUICK = {"calvin": {"task": "0", "renderer": "tiny"}, "simpler": {"task": "carrot"}, "pusht": {}}
SLOW = {
    "aloha": {},
    "metaworld": {"task": "push-v3"},
    "libero": {"task": "libero_goal", "task_ids": [7], **SMALL},
    "libero_plus": {"files": forks.PLUS, "task": "libero_goal", "task_ids": [1801], **SMALL},
    "libero_pro": {"files": forks.PRO, "task": "libero_goal_swap", "task_ids": [7], **SMALL},
    "maniskill": {"obs_mode": "state"},
    "robosuite": {"cameras": "none"},
    "robomimic": {"task": "lift", "cameras": "none"},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Holds the benchmarks in the package `moved_out`, with the entry points that an installer would write."""
    site = tmp_path_factory.mktemp("site")
    for home in HOMES:
        if (folder := SOURCE / "benchmarks" / home).is_dir():
            shutil.copytree(folder, site / "moved_out" / home, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (SOURCE / "benchmarks").glob("*.py"):
        if file.stem in (*HOMES, "__init__"):
            shutil.copy(file, site / "moved_out")
    for file in site.rglob("*.py"):
        file.write_text(re.sub(rf"quickroll\.benchmarks\.({ANY_HOME})\b", r"moved_out.\1", file.read_text()))
    points = [f"{name} = {kind.__module__}:{kind.__name__}" for name, kind in MOVED.items()]
    (record := site / "moved_out-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: moved_out\nVersion: 1\n")
    lines = "\n".join(points).replace("quickroll.benchmarks", "moved_out")
    (record / "entry_points.txt").write_text(f"[{registry.ENTRY_POINT_GROUP}]\n{lines}\n")
    return site


def move_out(patch, site):
    patch.syspath_prepend(site)
    for name in MOVED:
        patch.delitem(registry.BUILT_IN, name)


def test_only_the_registry_and_other_benchmarks_name_a_benchmarks_modules():
    naming = re.compile(rf"quickroll\.benchmarks(\.| import [^\n]*\b)({ANY_HOME})\b")
    files = (file.relative_to(SOURCE) for file in SOURCE.rglob("*.py") if naming.search(file.read_text()))
    outside = [file for file in files if file.parts[0] != "benchmarks" or Path(file.parts[1]).stem not in HOMES]
    assert outside == [Path("benchmarks/registry.py")]


@pytest.mark.parametrize("name", ["calvin", "simpler", "robocasa_v02", "libero", "libero_plus", "libero_pro"])
def test_the_clients_of_servers_know_a_benchmark_that_was_moved_out(name, site, monkeypatch):
    move_out(monkeypatch, site)
    assert env_type(registry.benchmark_class(name)()) == name


def test_each_loads_as_a_plugin_with_the_same_flags(site, monkeypatch):
    flags = {name: registry.default_flags({"type": name}) for name in MOVED}
    move_out(monkeypatch, site)
    assert {registry.benchmark_class(name).__module__.partition(".")[0] for name in MOVED} == {"moved_out"}
    assert {name: registry.default_flags({"type": name}) for name in MOVED} == flags


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_a_plugin_plays_the_same_episode_of_the_same_experiment(name, site, monkeypatch, request):
    env = {"type": name} | (QUICK | SLOW)[name]
    if name.startswith("libero"):
        request.getfixturevalue("libero_assets" if name == "libero" else "fork_files")
    if name == "maniskill":
        env["python"] = guest_python("py312")

    def run(package):
        if name in STAND_INS:
            STAND_INS[name](monkeypatch, package)
        options = {"n_episodes": 1, "sample": 1, "max_episode_steps": 3, "use_async_envs": name not in STAND_INS}
        episodes = contents(quickroll.evaluate("random", env, output_dir=package, video="none", **options))
        stored = open_run(Path(package))
        return episodes, stored.experiment, stored.request.scoring, stored.request.tasks

    built_in = run("quickroll.benchmarks")
    move_out(monkeypatch, site)
    assert len(built_in[0]) == 1
    assert run("moved_out") == built_in


def test_a_plugins_portable_code_runs_in_a_python_that_lacks_the_plugin(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    solved = import_module("moved_out.calvin.portable.player").solved
    assert ask_once([guest_python("py38")], solved, 3) == "solved 3"
