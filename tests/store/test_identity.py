"""Stored episodes count for a command only if every part is verified, or if the user says so."""

import contextlib
import importlib
import random
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

import quickroll
from quickroll import QuickrollError
from quickroll.benchmarks import registry
from quickroll.results.store.folder import open_run
from tests.support.processes import TOY, cli
from tests.support.runs import command, contents, toy_run

QUICK = {"video": "none", "use_async_envs": False}
LOADS_AT_IMPORT = "SKILL = float(open('weights.txt').read())\ndef act(observation):\n    return [SKILL]\n"
COIN = ["--env.type=coin", "--policy.entry=pol.py:act", "--eval.video=none", "--eval.use_async_envs=false"]


@pytest.fixture(autouse=True)
def _policy():
    Path("pol.py").write_text(LOADS_AT_IMPORT)
    train(-1)


def train(skill):
    Path("weights.txt").write_text(str(skill))


def score(folder="out", entry="pol.py:act", session=quickroll, **options):
    options = QUICK | {"n_episodes": 6} | options
    run = session.evaluate({"entry": entry}, "coin", output_dir=folder, **options)
    return run.info["overall"]["n_success"], run.info["overall"]["n_episodes"]


def conditions(folder):
    return " ".join(notice.text for notice in open_run(Path(folder)).notices() if notice.severity == "condition")


def test_mended_weights_never_show_the_old_score():
    assert score() == (0, 6)
    train(1)
    for episodes in (6, 12):
        with pytest.raises(QuickrollError, match=r"cannot be verified.*--resume=true.*--overwrite=true"):
            score(n_episodes=episodes)
    assert not conditions("out")
    assert score(overwrite=True) == (6, 6)
    assert not conditions("out")
    assert score(resume=True) == (6, 6)
    assert "--resume=true" in conditions("out")
    with pytest.raises(QuickrollError, match="Drop one"):
        score(resume=True, overwrite=True)


def test_a_part_that_is_known_to_have_changed_is_refused_even_under_resume():
    score()
    Path("pol.py").write_text(LOADS_AT_IMPORT + "SKILL = 1\n")
    with pytest.raises(QuickrollError, match=r"--policy\.entry names has changed.*--overwrite=true"):
        score(resume=True)


def test_a_default_folder_is_new_unless_it_is_resumed():
    first, second = (
        toy_run(None, {"entry": "tests.support.coin:Thrower"}, {"axes": 1}, n_episodes=1, **QUICK).output_dir
        for _ in range(2)
    )
    assert (
        first
        != second
        == toy_run(
            None, {"entry": "tests.support.coin:Thrower"}, {"axes": 1}, n_episodes=2, resume=True, **QUICK
        ).output_dir
    )


def test_neither_flag_is_taken_from_a_folder(capsys):
    command("eval", *COIN, "--eval.n_episodes=2", "--env.broken=1", "--output_dir=out", "--overwrite=true")
    with pytest.raises(QuickrollError, match="cannot be verified"):
        command("eval", "--output_dir=out", "--policy.entry=pol.py:act")
    command("status", "out")
    assert capsys.readouterr().out.strip().endswith("--output_dir=out --resume=true")


def test_overwriting_discards_the_run_and_no_other_file():
    toy_run("out", video="seen", use_async_envs=False)
    toy_run("out", n_episodes=8, shard_id=0, num_shards=2, **QUICK)
    own = ["notes.txt", "episodes_backup.sqlite", "videos/toy_0/best.mp4", "recordings/mine/data", "model/model.pt"]
    for name in own:
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_text("mine")
    with pytest.raises(QuickrollError, match="has no 'typo'"):
        toy_run("out", {"entry": "pol.py:typo"}, overwrite=True, **QUICK)
    assert len(quickroll.load("out").stored_episodes) == 14
    with pytest.raises(QuickrollError, match="other shards"):
        toy_run("out", shard_id=0, num_shards=2, overwrite=True)

    Path("out/shard_0_of_2.sqlite").write_text("damaged")
    assert len(toy_run("out", "expert", n_episodes=1, overwrite=True, **QUICK).stored_episodes) == 2
    left = {
        str(path.relative_to("out")) for path in Path("out").rglob("*") if path.is_file() and path.suffix != ".lock"
    }
    assert left == {*own, "episodes.sqlite", "eval_info.json", "report.html", "task_descriptions.json"}


def test_a_running_run_is_not_discarded():
    def overwrites(observation):
        with pytest.raises(QuickrollError, match=r"in use by|still running"):
            toy_run("out", overwrite=True, **QUICK)
        return [1, 0]

    assert toy_run("out", overwrites, n_episodes=1, shard_id=0, num_shards=1, max_episode_steps=1, **QUICK).complete


def test_a_study_takes_both_flags_and_a_races_rounds_need_neither():
    study = ["study", *COIN, "--vary=env.ease=0.1,0.5", "--eval.n_episodes=30", "--output_dir=out"]
    command(*study, "--stop=decided")
    assert len(open_run(cell := Path("out/ease-0.5_seed-1000")).commands) > 2
    train(1)
    with pytest.raises(QuickrollError, match="cannot be verified"):
        command(*study)
    command(*study, "--stop=decided", "--overwrite=true")
    assert {episode.success for episode in quickroll.load(cell).stored_episodes} == {True}
    assert not conditions(cell)
    command(*study, "--resume=true")
    assert "--resume=true" in conditions(cell)


def test_a_launchers_shards_need_no_flag_and_do_not_discard_each_other():
    score()
    train(1)
    cli("parallel", *COIN, "--num-shards=2", "--eval.n_episodes=8", "--output_dir=out", "--overwrite=true")
    assert [episode.success for episode in quickroll.load("out").episodes] == [True] * 8
    assert not conditions("out")


def test_shards_that_are_started_by_hand_need_no_flag_until_one_is_run_again():
    for shard in (0, 1):
        score(shard_id=shard, num_shards=2)
        score(f"node{shard}", shard_id=shard, num_shards=2)
    for again in ({"shard_id": 1, "num_shards": 2}, {"shard_id": 2, "num_shards": 3}, {}):
        with pytest.raises(QuickrollError, match="cannot be verified"):
            score(**again)
    assert command("merge", "node0", "node1") == command("merge", "node0", "node1") == 0
    assert "started by separate commands" in conditions("node0")


def test_a_shard_that_loads_other_weights_than_the_others_is_refused():
    for folder in ("out", "node0"):
        score(folder, shard_id=0, num_shards=2)
    train(1)
    with pytest.raises(QuickrollError, match=r"weights\.txt, which it reads, has changed"):
        score(shard_id=1, num_shards=2)
    score("node1", shard_id=1, num_shards=2)
    with pytest.raises(QuickrollError, match=r"weights\.txt, which differed"):
        command("merge", "node0", "node1")
    train(-1)  # The same bytes, written later.
    assert score(shard_id=1, num_shards=2) == (0, 3)


TRAINS_MEANWHILE = """
import os, pathlib
class Net:
    def __init__(self, dies: bool = False):
        self.skill, self.dies = float(pathlib.Path("weights.txt").read_text()), dies
    def reset(self):
        pass
    def __call__(self, observation):
        pathlib.Path("weights.txt").write_text("1")
        if self.dies and self.skill < 0:
            os._exit(1)
        return [self.skill]
"""


@pytest.mark.parametrize(("is_a_guest", "resume"), [(True, False), (True, True), (False, False)])
def test_a_guest_or_replica_that_comes_back_with_other_weights_stops_the_run(is_a_guest, resume):
    Path("net.py").write_text(TRAINS_MEANWHILE)
    policy = {"entry": "net.py:Net", "dies": True} | ({"python": sys.executable} if is_a_guest else {})
    options = QUICK if is_a_guest else {"video": "none", "workers": 2, "replicas": 2}
    with contextlib.nullcontext() if resume else pytest.raises(QuickrollError, match="was loaded again"):
        quickroll.evaluate(policy, "coin", n_episodes=2, output_dir="out", resume=resume, **options)
    assert ("weights.txt, which changed" in conditions("out")) == resume


def test_the_seeds_of_a_study_are_never_two_policies():
    Path("net.py").write_text(TRAINS_MEANWHILE)
    with pytest.raises(QuickrollError, match="was loaded again"):
        command("study", COIN[0], "--policy.entry=net.py:Net", *COIN[2:], "--seeds=2", "--eval.n_episodes=1")


def test_weights_that_finished_no_episode_may_be_mended():
    train("nan")
    assert score(shard_id=0, num_shards=2) == (0, 0)
    train(1)
    assert score() == (6, 6)


def test_a_policy_type_of_unknown_origin_is_not_verified(checkpoint):
    from quickroll.policies.registry import open_policy
    from quickroll.run.parts import policy_evidence
    from tests.support.coin import Coin

    source = open_policy({"path": checkpoint("act", "toy", n_action_steps=4)}, {}, Coin(), lambda *_: None)
    assert not policy_evidence(source).doubt
    source.name = "registered_by_a_script"
    assert "neither LeRobot nor" in policy_evidence(source).doubt


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_requeued_job_goes_on_by_itself(monkeypatch, overwrite):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    score(n_episodes=2, overwrite=overwrite)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    score(overwrite=overwrite)
    assert [one.usage["episodes"] for one in open_run(Path("out")).commands] == [2, 4]
    with pytest.raises(QuickrollError, match="cannot be verified"):  # A later command of the same job.
        score()


def test_merging_separate_runs_is_as_resuming():
    score("a", n_episodes=2)
    shutil.copytree("a", "copy")
    score("b")
    assert command("merge", "a", "copy") == 0
    with pytest.raises(QuickrollError, match="pass --resume=true to merge"):
        command("merge", "a", "b")
    command("merge", "a", "b", "--resume=true")
    assert (contents("a"), "--resume=true" in conditions("a")) == (contents("b"), True)


def test_an_episode_that_is_resumed_until_it_passes_keeps_the_count_of_its_tries():
    for fault in ("raise", "raise", ""):
        toy_run("out", env={"fault": fault}, n_episodes=2, **QUICK)
    retries = {key: score.extra("retries") for key, score in open_run(Path("out")).finished.items()}
    assert retries == {("a", 0): None, ("a", 1): 2, ("b", 0): None, ("b", 1): None}


def test_shortcuts_that_the_user_declares_are_part_of_the_experiment():
    toy_run("out", n_episodes=1, env_shortcuts=True, **QUICK)
    with pytest.raises(QuickrollError, match="env_shortcuts: true there"):
        toy_run("out", resume=True, **QUICK)


@pytest.mark.parametrize("where", ["file", "sibling", "package", "imported before", "shared with the script", "guest"])
def test_a_training_loop_scores_the_weights_of_each_step(where, monkeypatch, tmp_path):
    package, entry = f"trained_{where.split()[0]}", {"entry": "pol.py:act"}
    Path("lib", package).mkdir(parents=True)
    Path("lib", package, "__init__.py").write_text("from . import net\nact = net.act")
    Path("lib", package, "net.py").write_text(LOADS_AT_IMPORT)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    if where == "sibling":
        Path("front.py").write_text("from pol import act")
        entry = {"entry": "front.py:act"}
    elif where == "shared with the script":
        Path("trained_shared.py").write_text(LOADS_AT_IMPORT)
        Path("front.py").write_text("from trained_shared import act")
        monkeypatch.syspath_prepend(tmp_path)
        entry, scripts = {"entry": "front.py:act"}, importlib.import_module("trained_shared")
    elif where == "guest":
        entry["python"] = sys.executable
    elif where != "file":
        entry = {"entry": f"{package}:act" if where == "package" else f"{package}.net:act"}
    if where == "imported before":
        importlib.import_module(f"{package}.net")
    with quickroll.Session() as session:
        for step, skill in enumerate((-1, 1)):
            train(skill)
            run = session.evaluate(entry, "coin", n_episodes=2, output_dir="curve", step=step, **QUICK)
            assert run.info["overall"]["n_success"] == 2 * step
    assert where != "shared with the script" or (sys.modules.pop("trained_shared"), scripts.SKILL) == (scripts, -1)


def test_the_script_keeps_its_package_while_an_entry_has_a_copy(monkeypatch, tmp_path):
    Path("lab").mkdir()
    Path("lab/weights.py").write_text(LOADS_AT_IMPORT)
    Path("lab/front.py").write_text("from lab.weights import act")
    Path("lab/world.py").write_text("from tests.support.coin import Coin\nclass World(Coin): pass")
    monkeypatch.syspath_prepend(tmp_path)
    scripts, _ = (importlib.import_module(f"lab.{name}") for name in ("weights", "world"))
    for skill, successes in ((-1, 0), (1, 2)):
        train(skill)
        run = quickroll.evaluate({"entry": "lab.front:act"}, {"entry": "lab.world:World"}, n_episodes=2, **QUICK)
        assert run.info["overall"]["n_success"] == successes
    assert (sys.modules["lab"].weights, sys.modules["lab"].front) == (scripts, sys.modules["lab.front"])


def test_a_session_imports_an_environments_entry_anew_in_its_workers():
    Path("world.py").write_text("from tests.support.coin import Coin\nworld = Coin(ease=float(open('ease').read()))\n")
    with quickroll.Session() as session:
        for ease, successes in ((-2, 0), (2, 2)):
            Path("ease").write_text(str(ease))
            run = session.evaluate("random", {"entry": "world.py:world"}, n_episodes=2, video="none", workers=1)
            assert run.info["overall"]["n_success"] == successes


PLUGIN = """
import dataclasses, pathlib
from tests.support.coin import Coin, CoinSimulator

@dataclasses.dataclass(frozen=True)
class Mine(Coin):
    scene: str = ""
    packages = ("engine",)

    def simulator(self, task):
        ease = float(pathlib.Path(self.scene).read_text()) if self.scene.endswith(".txt") else self.ease
        return CoinSimulator(dataclasses.replace(self, ease=ease), task)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a plugin and its simulator's package, with the records that pip leaves."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)

    def install(editable="", digest="abc"):
        (site / "my_plugin.py").write_text(PLUGIN)
        for name in ("my-robots", "engine"):
            (info := site / f"{name.replace('-', '_')}-1.dist-info").mkdir(exist_ok=True)
            (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
            (info / "RECORD").write_text("" if name == editable else f"my_plugin.py,sha256={digest},1\n")
            (info / "direct_url.json").write_text(f'{{"dir_info": {{"editable": {int(name == editable)}}}}}')
        (site / "my_robots-1.dist-info/entry_points.txt").write_text("[quickroll.benchmarks]\nmine = my_plugin:Mine\n")
        registry.plugins.cache_clear()

    yield install
    sys.modules.pop("my_plugin", None)


def on_plugin(session=quickroll, folder="out", **flags):
    return session.evaluate("random", {"type": "mine"} | flags, n_episodes=2, output_dir=folder, **QUICK)


def test_a_plugin_is_verified_by_the_record_of_its_install(install):
    install()
    assert contents(on_plugin()) == contents(on_plugin())
    install(digest="other")
    with pytest.raises(QuickrollError, match="env_plugin"):
        on_plugin()


@pytest.mark.parametrize(("editable", "flags"), [("my-robots", {}), ("engine", {}), ("", {"scene": "site"})])
def test_an_editable_install_or_a_named_folder_is_not_verified(install, editable, flags):
    install(editable)
    on_plugin(**flags)
    with pytest.raises(QuickrollError, match="cannot be verified"):
        on_plugin(**flags)


def test_the_file_that_a_plugins_flag_names_is_part_of_the_experiment(install):
    install()
    with quickroll.Session() as session:
        for ease, successes in ((-2, 0), (2, 2)):
            Path("scene.txt").write_text(str(ease))
            assert on_plugin(session, None, scene="scene.txt").info["overall"]["n_success"] == successes


def test_a_clone_that_files_are_read_from_is_not_verified():
    from quickroll.benchmarks.libero_pro.benchmark import LiberoPro
    from quickroll.run.parts import benchmark_evidence

    assert not benchmark_evidence(LiberoPro(), "libero_pro").doubt
    assert "--env.files" in benchmark_evidence(LiberoPro(files=Path()), "libero_pro").doubt


def test_no_edits_and_commands_put_two_policies_into_one_score_unless_the_user_resumed():
    """Each version of the policy acts with a number of its own, so the stored actions show who played."""
    draw, seen = random.Random(0), Counter()
    for sequence in range(25):
        Path(str(sequence)).mkdir()
        with contextlib.chdir(str(sequence)), quickroll.Session() as session:
            weights, offset, vouched = 0.0, 0.0, set()
            for _ in range(8):
                weights += (draw.random() < 0.5) / 64
                offset += (draw.random() < 0.1) / 1024
                train(weights)
                Path("pol.py").write_text(f"{LOADS_AT_IMPORT}SKILL += {offset}\n")
                kind, flag = draw.choice(["eval"] * 3 + ["merge"]), draw.choice(["", "", "", "resume", "overwrite"])
                folder, other = map(Path, draw.sample("ab", 2))
                try:
                    if kind == "merge":
                        flag = flag.replace("overwrite", "")
                        command("merge", folder, other, f"--resume={bool(flag)}")
                    else:
                        options = {"task": draw.choice(["a", "b", "a,b"]), "n_episodes": draw.randint(1, 3)}
                        options |= {"output_dir": draw.choice([folder] * 4 + [None])} | ({flag: True} if flag else {})
                        folder = session.evaluate({"entry": "pol.py:act"}, "coin", **QUICK, **options).output_dir
                except QuickrollError:
                    assert flag != "overwrite"
                    seen["refused"] += 1
                    continue
                if flag == "resume" or (kind == "merge" and other in vouched):
                    vouched.add(folder)
                elif flag == "overwrite":
                    vouched.discard(folder)
                players = {float(episode.actions[0, 0]) for episode in quickroll.load(folder).stored_episodes}
                if folder not in vouched:
                    assert players == {weights + offset} if kind == "eval" else len(players) == 1
                assert len(players) == 1 or "--resume=true" in conditions(folder)
                seen["mixed" if len(players) > 1 else "pure"] += 1
    assert min(seen[name] for name in ("refused", "mixed", "pure")) >= 5


def test_a_verified_run_resumes_by_itself_and_carries_no_condition():
    for episodes in (1, 2):
        command("eval", *TOY, "--eval.use_async_envs=false", f"--eval.n_episodes={episodes}", "--output_dir=out")
    assert (len(quickroll.load("out").episodes), conditions("out")) == (4, "")


def test_slurms_shards_need_no_flag_also_when_one_is_run_twice(monkeypatch, tmp_path):
    """This sbatch plays the array at once, one shard after another, and the first one again as after a requeue."""
    sbatch = """case "$*" in *--array=*) for script; do :; done
    for id in 0 1 0; do SLURM_ARRAY_TASK_ID=$id sh "$script" >&2 || exit 1; done;; esac; echo 1"""
    for name, code in {"sbatch": sbatch, "squeue": ""}.items():
        Path(name).write_text(f"#!/bin/sh\n{code}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    score()
    train(1)
    with pytest.raises(QuickrollError, match="cannot be verified"):
        score(backend="slurm", num_shards=2)
    assert (score(backend="slurm", num_shards=2, overwrite=True), conditions("out")) == ((6, 6), "")
    assert score(backend="slurm", num_shards=2, resume=True) == (6, 6)
    assert "--resume=true" in conditions("out")
