"""Readers and second writers do no harm, also where locks stay on one node, and damage is always named."""

import json
import random
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import quickroll
from quickroll import QuickrollError
from quickroll.results.store.folder import read_folders
from tests.support.processes import TOY, stored, wait_for
from tests.support.runs import contents, toy_run

QUICK = {"use_async_envs": False}
# Neither kind of lock is seen by anyone else, as on another node of such a cluster.
ON_ANOTHER_NODE = """
import fcntl, sqlite3, sys
connect = sqlite3.connect
sqlite3.connect = lambda path, **options: connect(f"{path}&vfs=unix-none" if options.get("uri") else path, **options)
fcntl.flock = lambda *_: None
from quickroll.cli.main import main
main(sys.argv[1:])
"""
IN_A_COMMIT = """
import sqlite3, sys
database = sqlite3.connect("file:out/episodes.sqlite?vfs=unix-none", uri=True)
database.execute("PRAGMA cache_size = 1")
database.execute("UPDATE episodes SET actions = zeroblob(50000)")
print(flush=True)
sys.stdin.read()
"""


def files():
    return {path.name: path.read_bytes() for path in Path("out").glob("*.sqlite*")}


def test_only_the_next_writer_rolls_a_journal_back():
    before = contents(toy_run("out", **QUICK))
    with subprocess.Popen([sys.executable, "-c", IN_A_COMMIT], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        half_written = files()
        assert "episodes.sqlite-journal" in half_written
        assert contents("out") == before
        assert files() == half_written
        writer.send_signal(signal.SIGKILL)
    assert before.items() < contents(toy_run("out", n_episodes=7, **QUICK)).items()
    assert list(files()) == ["episodes.sqlite"]


def test_a_shard_that_is_started_twice_and_read_meanwhile_loses_nothing(launch):
    shard = ["eval", *TOY, "--eval.use_async_envs=false", "--eval.n_episodes=150", "--env.step_seconds=0.001"]
    shard += ["--eval.shard_id=0", "--eval.num_shards=1", "--output_dir=out"]
    first = launch(*shard, program=[sys.executable, "-c", ON_ANOTHER_NODE])
    wait_for(lambda: stored("out"))
    first.suspend()
    second = launch(*shard, program=[sys.executable, "-c", ON_ANOTHER_NODE])
    wait_for(Path("out/shard_0_of_1.2.sqlite").exists)
    first.resume()
    counts = []
    while first.poll() is None or second.poll() is None:
        counts.append(len(stored("out")))
    assert (first.returncode, second.returncode) == (0, 0), first.output() + second.output()
    assert counts == sorted(counts)
    assert contents("out") == contents(toy_run("alone", n_episodes=150, **QUICK))


def test_a_store_whose_writer_may_live_on_another_machine_is_left_alone():
    before = contents(toy_run("out", **QUICK))
    Path("out/episodes.claim").write_text(json.dumps({"machine": "node7", "pid": 2**22 + 1}))
    theirs = files()
    assert before.items() < contents(toy_run("out", n_episodes=7, **QUICK)).items()
    assert theirs.items() < files().items()


def reading():
    run = read_folders([Path("out")])
    return repr((run, [[array.tolist() for array in arrays] for arrays in run.arrays(run.finished)]))


def test_a_changed_byte_is_named_as_damage_or_changes_nothing():
    toy_run("out", env={"measured": True}, **QUICK)
    store = Path("out/episodes.sqlite")
    whole, expected, draw = store.read_bytes(), reading(), random.Random(0)
    used = [place for place in range(len(whole)) if whole[place] or place % 4096 < 16]
    headers = [place for place in used if place % 4096 < 16 or place < 130]
    named = 0
    for place in headers + draw.sample(used, 600):
        store.write_bytes(whole[:place] + bytes([whole[place] ^ draw.randrange(1, 256)]) + whole[place + 1 :])
        try:
            assert reading() == expected, place
        except QuickrollError as error:
            assert "out/episodes.sqlite" in str(error)
            assert "damaged" in str(error), place
            named += 1
    assert named > 400


def test_a_reader_cannot_write(monkeypatch):
    toy_run("out", **QUICK)
    connect, addresses = sqlite3.connect, []
    monkeypatch.setattr(sqlite3, "connect", lambda path, **options: addresses.append(path) or connect(path, **options))
    assert quickroll.load("out").episodes
    assert {address.rpartition("?")[2] for address in addresses} == {"mode=ro"}
