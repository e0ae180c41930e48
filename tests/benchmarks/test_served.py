"""A simulator behind a real `lerobot-env-server`, on loopback."""

import json
import socket
import sys
from pathlib import Path

import pytest

import quickroll
from tests.support.processes import cli, wait_for
from tests.support.reference import needs_0_7
from tests.support.runs import contents, evaluate_noting

pytestmark = needs_0_7


@pytest.fixture
def serve(launch):
    def start(flags):
        from lerobot.envs import make_env_config

        with socket.create_server(("127.0.0.1", 0)) as spare:
            endpoint = f"tcp/127.0.0.1:{spare.getsockname()[1]}"
        flags = dict(flags)
        kind = flags.pop("type")
        sim = make_env_config(kind, **flags).sim_settings()
        Path("server.json").write_text(
            json.dumps({"deployment": kind, "sim": sim, "zenoh": {"listen_endpoints": [endpoint]}})
        )
        server = launch(
            "--config_path=server.json", program=[sys.executable, "-m", "lerobot.scripts.lerobot_env_server"]
        )
        wait_for(lambda: "Serving" in server.output() or server.poll() is not None)
        assert server.poll() is None, server.output()
        return server, endpoint

    return start


def test_a_served_benchmark_gives_the_fast_paths_episodes_and_a_lost_server_is_named(serve, checkpoint):
    path, flags = checkpoint("diffusion", "pusht", n_action_steps=8), {"type": "pusht", "episode_length": 12}
    server, endpoint = serve(flags)
    served, notes = evaluate_noting(path, flags | {"server.endpoint": endpoint}, n_episodes=3)
    assert all(words in notes for words in ("on its server", "Workers: 1", "This is a new run"))
    assert list(contents(served).values()) == list(contents(quickroll.evaluate(path, flags, n_episodes=3)).values())

    server.kill()
    server.wait()
    command = ["eval", "--policy.type=random", "--env.type=pusht", f"--env.server.endpoint={endpoint}"]
    assert "lerobot-env-server runs" in cli(*command, "--env.server.handshake_timeout_s=1", status=2)


@pytest.mark.usefixtures("libero_assets")
@pytest.mark.slow
def test_a_served_libero_starts_episode_i_from_start_state_i(serve, checkpoint):
    flags = {"type": "libero", "task": "libero_spatial", "task_ids": [0], "episode_length": 3}
    flags |= {"observation_height": 64, "observation_width": 64}
    cameras = {f"observation.images.{name}": (3, 64, 64) for name in ("image", "image2")}
    path = checkpoint("act", "libero", cameras=cameras, n_action_steps=4)
    served = flags | {"server.endpoint": serve(flags)[1]}
    quickroll.evaluate(path, served, n_episodes=2, shard_id=1, num_shards=2, output_dir="out", video="none")
    run = quickroll.evaluate(path, served, n_episodes=2, output_dir="out", video="none", resume=True)
    local = quickroll.evaluate(path, flags | {"texture_colors": "installed"}, n_episodes=2, video="none")
    for one, other, stranger in zip(run.episodes, local.episodes, reversed(local.episodes), strict=True):
        assert abs(one.actions - other.actions).max() < abs(one.actions - stranger.actions).max() / 2
