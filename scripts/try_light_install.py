"""Use an install without extras as a user would. `scripts/try_extras` runs this with its Python, in an empty folder.

Usage: try_light_install.py GUEST_PYTHON
"""

import json
import re
import subprocess
import sys
import threading
from importlib import util
from pathlib import Path

import msgpack
import numpy as np
from websockets.sync.server import serve

import quickroll

MOST_BYTES = 500e6
PENDULUM = ["--env.type=gym", "--env.task=Pendulum-v1", "--eval.n_episodes=2", "--eval.max_episode_steps=5"]
PENDULUM += ["--eval.video=none"]  # Gymnasium draws it with pygame.
POLICY = "def push(observation):\n    return [[1.0]]\n"


def command(*arguments, status=0):
    done = subprocess.run([Path(sys.prefix, "bin/quickroll"), *arguments], capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == status and "Traceback" not in output, output
    return output


def rewards(folder):
    return [episode.rewards.tolist() for episode in quickroll.load(folder).episodes]


def answer_as_openpi(connection):
    actions = {b"__ndarray__": True, b"data": np.ones(5, "<f4").tobytes(), b"dtype": "<f4", b"shape": [5, 1]}
    connection.send(msgpack.packb({}))
    for _ in connection:
        connection.send(msgpack.packb({"actions": actions}))


def check_size():
    assert not util.find_spec("torch") and not util.find_spec("lerobot")
    files = [path.lstat() for path in Path(sys.prefix, "lib").rglob("*")]
    size, on_disk = sum(file.st_size for file in files), 512 * sum(file.st_blocks for file in files)
    print(
        f"Without extras, the install has {size / 1e6:.0f} MB with bytecode, and {on_disk / 1e6:.0f} MB on this disk."
    )
    assert size < MOST_BYTES


def check_policies(guest):
    """The same policy as a function, as an entry, in a guest and behind a server."""
    env = {"type": "gym", "task": "Pendulum-v1"}
    quickroll.evaluate(lambda _: [[1.0]], env, n_episodes=2, max_episode_steps=5, video="none", output_dir="function")
    Path("mine.py").write_text(POLICY)
    command("eval", *PENDULUM, "--policy.entry=mine.py:push", "--output_dir=entry")
    command("eval", *PENDULUM, "--policy.entry=mine.py:push", f"--policy.python={guest}", "--output_dir=guest")
    with serve(answer_as_openpi, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        command("eval", *PENDULUM, "--policy.type=remote", f"--policy.url={url}", "--output_dir=server")
    assert np.shape(rewards("function")) == (2, 5)
    assert rewards("function") == rewards("entry") == rewards("guest") == rewards("server")


def check_views():
    Path("entry/report.html").unlink()
    command("report", "entry")
    assert "Pendulum" in Path("entry/report.html").read_text()
    assert "Pendulum" in command("table", "entry", "server")
    command("compare", "entry", "server")
    assert "not installed" in command("list")
    assert re.search(r"absent +lerobot .*quickroll\[lerobot\]", command("doctor"))
    assert json.loads(command("doctor", "--json"))["paths"] == []


def check_recording():
    command("eval", *PENDULUM, "--policy.type=random", "--eval.recording=true", "--output_dir=recorded")
    assert [np.load(path)["action"].shape for path in Path("recorded/recordings").glob("*/*.npz")] == [(5, 1)] * 2


def check_refusals():
    Path("checkpoint").mkdir()
    Path("checkpoint/config.json").write_text('{"type": "act"}')
    for extra, flags in [
        ("lerobot", [*PENDULUM, "--policy.path=checkpoint"]),
        ("lerobot", [*PENDULUM, "--policy.type=random", "--eval.recording=true", "--eval.recording_format=lerobot"]),
        ("lerobot", ["--env.type=robocasa", "--policy.type=random"]),
        ("pusht", ["--env.type=pusht", "--policy.type=random"]),
    ]:
        assert f"'quickroll[{extra}]'" in (output := command("eval", *flags, status=2)), output


if __name__ == "__main__":
    check_size()
    check_policies(sys.argv[1])
    check_views()
    check_recording()
    check_refusals()
