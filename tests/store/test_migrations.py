"""The folders of every release open whole, and go on. The dumps beside this file were written by those releases."""

import contextlib
import json
import random
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import quickroll
from quickroll import QuickrollError
from quickroll.results.store.folder import open_run
from quickroll.run.local import LocalBackend
from quickroll.run.planning import make_plan
from quickroll.settings.options import Settings
from tests.support.runs import command, contents

HERE = Path(__file__).parent
INLINE = "--eval.use_async_envs=false"
OLD_POLICY = """class P:
    def __init__(self, api_key: str = "", skill: float = 0.9): self.skill = skill
    def __call__(self, _): return [self.skill, 0]
"""


def restore(format):
    if format == 1:
        Path("old").mkdir()
        shutil.copy(HERE / "format_1.sql", "old/episodes.sql")
    else:
        shutil.copytree(HERE / f"format_{format}", ".", dirs_exist_ok=True)
    for dump in Path().rglob("episodes.sql"):
        with contextlib.closing(sqlite3.connect(dump.with_suffix(".sqlite"))) as database:
            database.executescript(dump.read_text())
    return sorted(store.parent for store in Path().rglob("episodes.sqlite"))


def change(folder, statement, *parameters):
    with contextlib.closing(sqlite3.connect(f"{folder}/episodes.sqlite")) as database, database:
        return database.execute(statement, parameters).fetchall()


@pytest.fixture
def said(capsys):
    def said(*arguments):
        capsys.readouterr()
        command(*arguments)
        return "".join(capsys.readouterr())

    return said


@pytest.mark.parametrize("format", [1, 2, 3])
def test_every_episode_opens_and_merges_and_no_store_changes(format):
    for number, folder in enumerate(restore(format)):
        before = (folder / "episodes.sqlite").read_bytes()
        rows = change(folder, "SELECT task, episode, seed, success, actions, rewards FROM episodes WHERE error IS NULL")
        assert rows
        assert contents(folder) == {row[:2]: row[2:] for row in rows}
        command("report", folder)
        command("merge", folder, f"--output_dir=merged/{number}")
        merged = quickroll.load(f"merged/{number}")
        assert (contents(merged), merged.settings) == (contents(folder), quickroll.load(folder).settings)
        assert (folder / "episodes.sqlite").read_bytes() == before


def test_a_folder_of_format_1_goes_on(said):
    restore(1)
    before = contents("old")
    assert quickroll.load("old").episodes[0].actions[0, 0] == np.float32(0.6)
    flags = ["--env.type=toy", "--env.task=a", "--env.steps=3", "--env.size=16", "--policy.type=expert", INLINE]
    assert "2 of them already stored" in said("eval", *flags, "--eval.n_episodes=3", "--output_dir=old")
    assert before.items() < contents("old").items()


def test_folders_of_format_2_go_on(said):
    restore(2)
    assert "over 2 evaluation seeds, from 6 episodes a row" in said("table", "study")
    shutil.copytree("study", "race")
    stop = json.dumps({"n_episodes": 3, "why": "it was stopped once its study was decided"})
    change("race/type-random_seed-1000", "UPDATE usage SET json = json_set(json, '$.stop', json(?))", stop)
    with pytest.raises(QuickrollError, match="ran with --stop=decided"):
        command("study", "--output_dir=race")
    assert said("study", "--output_dir=study", "--eval.n_episodes=4", INLINE).count("3 of them already stored") == 4
    assert "Max reward" in said("status", "pusht")
    assert quickroll.load("libero").info["per_task"][0]["init_states"] == 50

    with quickroll.Session() as session:
        env = {"type": "toy", "steps": 6, "size": 16, "task": "a"}
        session.evaluate("expert", env, n_episodes=3, video="none", step=3, output_dir="curve", use_async_envs=False)
    assert [point["step"] for point in json.loads(Path("curve/sweep.json").read_text())["checkpoints"]] == [1, 2, 3]

    Path("pol.py").write_text(
        "class P:\n    def __init__(self, version: str): ...\n    def __call__(self, _): return [0.9, 0]"
    )
    again = ["eval", "--output_dir=python", "--policy.entry=pol.py:P", "--eval.n_episodes=4", INLINE]
    with pytest.raises(QuickrollError, match="cannot be verified"):
        command(*again)
    assert "3 of them already stored" in said(*again, "--resume=true")
    assert "The toy creaks" in Path("python/report.html").read_text()


def test_the_study_and_the_sweep_of_format_3_go_on(said):
    restore(3)
    assert said("study", "--output_dir=study", "--eval.n_episodes=3").count("2 of them already stored") == 4
    assert "from 6 episodes a row" in said("table", "study")
    assert len(said("table", "sweep", "--format=csv").splitlines()) >= 3
    env = {"type": "toy", "task": "a", "steps": 3}
    with quickroll.Session() as session:
        session.evaluate("expert", env, n_episodes=2, video="none", step=3, output_dir="sweep", use_async_envs=False)
    assert [point["step"] for point in json.loads(Path("sweep/sweep.json").read_text())["checkpoints"]] == [1, 2, 3]


def test_an_old_folders_secret_is_not_shown_and_its_run_goes_on(said):
    restore(3)
    Path("pol.py").write_text(OLD_POLICY)
    change("python", "UPDATE episodes SET error = 'first-old-secret is wrong' WHERE error IS NOT NULL")
    shown = said("status", "python") + said("report", "python") + said("merge", "python", "--output_dir=merged")
    shown += str(quickroll.load("python").settings) + Path("python/report.html").read_text()
    again = ["eval", "--output_dir=python", "--policy.entry=pol.py:P", "--env.fault=", "--resume=true"]
    with pytest.raises(QuickrollError, match=r"policy\.api_key: \"secret-"):
        command(*again, "--policy.api_key=another")
    assert "1 of them already stored" in said(*again, "--policy.api_key=first-old-secret")
    assert open_run(Path("python")).finished["a", 1].extra("retries") == 1
    assert "first-old-secret" not in shown
    assert not [
        name for name in ("merged/merged", "python/episodes.2") if b"old-secret" in Path(f"{name}.sqlite").read_bytes()
    ]


def test_an_old_gym_folder_was_scored_under_guesses(said):
    restore(3)
    with pytest.raises(QuickrollError, match="guessed how to run"):
        command("eval", "--output_dir=gym", "--eval.n_episodes=3")
    assert "2 of them already stored" in said("eval", "--output_dir=gym", "--eval.n_episodes=3", "--resume=true")


def test_an_episode_that_took_a_refuted_shortcut_does_not_count():
    restore(3)
    change("gym", """REPLACE INTO extras VALUES ('CartPole-v1', 1, '{"shortcuts": ["frames"]}')""")
    change("gym", """UPDATE usage SET json = json_set(json, '$.refuted', json('["frames"]'))""")
    command("merge", "gym", "--output_dir=merged")
    assert list(contents("gym")) == list(contents("merged")) == [("CartPole-v1", 0)]


@pytest.mark.parametrize("policy", ["random", "remote"])
def test_an_old_libero_folder_resumes_under_the_values_that_it_had(policy):
    restore(3)
    change("libero", "UPDATE facts SET json = json_set(json, '$.policy.type', ?) WHERE name = 'experiment'", policy)
    assert open_run(Path("libero")).request.env_flags["texture_colors"] == "installed"
    flags = {"env.type": "libero", "env.task": "libero_object", "env.task_ids": "[0]", "policy.type": policy}
    flags |= {"policy.url": "ws://127.0.0.1:1"} if policy == "remote" else {}
    old, new = (
        make_plan(Settings.from_flags(flags | {"output_dir": "libero", "overwrite": overwrite}), None)
        for overwrite in (False, True)
    )
    assert old.experiment["env"] == open_run(Path("libero")).experiment["env"] != new.experiment["env"]


def test_a_version_that_an_old_folder_did_not_record_is_not_verified(said):
    restore(2)
    change("pusht", "UPDATE facts SET json = json_remove(json, '$.simulator.pygame') WHERE name = 'experiment'")
    stored = open_run(Path("pusht"))
    now = make_plan(Settings.from_flags({"env.type": "pusht", "policy.type": "random"}), LocalBackend()).identity
    assert "simulator.pygame" not in stored.identity.changes(now)
    assert "did not record its pygame" in stored.identity.doubt(now)


def test_a_changed_byte_in_an_old_store_gives_no_traceback():
    restore(3)
    store, draw = Path("python/episodes.sqlite"), random.Random(0)
    whole = store.read_bytes()
    for place in draw.sample([place for place in range(len(whole)) if whole[place]], 150):
        store.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << draw.randrange(8)]) + whole[place + 1 :])
        with contextlib.suppress(QuickrollError):
            assert command("status", "python") == 0
