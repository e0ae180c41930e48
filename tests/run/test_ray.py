import contextlib
import ipaddress
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import quickroll
from bench.soak import survivors
from tests.support.processes import TOY, cli, stored, wait_for
from tests.support.runs import contents, toy_run

ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Cluster:
    def __init__(self):
        command = [sys.executable, "-m", "tests.support.ray_cluster"]
        self.process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="/")
        self.flags = ["--backend=ray", f"--ray.address={self.process.stdout.readline().strip()}"]

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"

    def workers(self):
        family = self.process.children(recursive=True)
        return [one for one in family if one.status() != "zombie" and "quickroll.engine.worker" in one.cmdline()]


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    family = cluster.process.children(recursive=True)
    cluster.process.stdin.close()
    for process in survivors([cluster.process, *family], patience=20):
        process.kill()


def test_a_lost_nodes_episodes_run_elsewhere(cluster, launch, own_checkpoint):
    flags = [f"--policy.path={own_checkpoint}", "--env.type=toy", "--env.step_seconds=0.05", "--eval.n_episodes=20"]
    driver = launch("eval", *flags, *cluster.flags, "--eval.video=seen", "--output_dir=out", env=ON_LOOPBACK)
    wait_for(lambda: len(stored("out")) >= 4 or driver.poll() is not None)
    workers = cluster.workers()
    assert len(workers) == 2, driver.output()
    cluster.tell("kill")

    assert driver.wait() == 0, driver.output()
    assert "Its episodes run elsewhere" in driver.output()
    assert not survivors(workers)
    assert len(quickroll.load("out").info["overall"]["video_paths"]) == 20
    assert contents("out") == contents(toy_run("clean", own_checkpoint, n_episodes=20))


def test_a_node_with_another_simulator_version_is_refused(cluster, tmp_path):
    other = tmp_path / "other/quickroll_standins-9.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: quickroll-standins\nVersion: 9\n")
    cluster.tell(other.parent)
    output = cli("eval", *TOY, *cluster.flags, "--env.step_seconds=0.05", "--eval.n_episodes=15", env=ON_LOOPBACK)
    assert 'quickroll-standins: "9" there, "0" in this run' in output
    assert "30/30" in output


def test_our_own_ray_listens_on_loopback_only_and_ends_with_the_run(launch):
    driver = launch("eval", *TOY, "--backend=ray", "--env.fault=hang", "--output_dir=out")
    wait_for(lambda: stored("out") or driver.poll() is not None)
    family = [driver, *driver.children(recursive=True)]
    pids = {process.pid for process in family}  # Some may have ended since.
    sockets = [one for one in psutil.net_connections() if one.pid in pids]
    assert any(one.status == "LISTEN" for one in sockets), driver.output()
    for one in sockets:
        address = ipaddress.ip_address(one.laddr.ip)
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, one
    assert not any("dashboard.py" in " ".join(process.cmdline()) for process in survivors(family, 0))
    driver.terminate()
    assert driver.wait(60) == 143, driver.output()
    assert not survivors(family, patience=30)


@pytest.mark.slow
def test_a_study_keeps_its_nodes_workers(cluster, launch, own_checkpoint):
    flags = [f"--policy.path={own_checkpoint}", "--env.type=toy", "--env.step_seconds=0.02", "--eval.n_episodes=8"]
    flags += ["--vary", "policy.n_action_steps=2,4", "--output_dir=out"]
    driver = launch("study", *flags, *cluster.flags, env=ON_LOOPBACK)
    workers = set()
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error):
            workers |= {worker.pid for worker in cluster.workers()}
        time.sleep(0.2)
    assert (driver.returncode, len(workers)) == (0, 2), driver.output()
    alone = toy_run("alone", {"path": own_checkpoint, "n_action_steps": 4}, n_episodes=8)
    assert contents("out/n_action_steps-4_seed-1000") == contents(alone) != contents("out/n_action_steps-2_seed-1000")


def test_a_python_policy_in_one_file_is_sent_to_the_nodes(cluster):
    Path("mine.py").write_text("def act(observation):\n    return [[1, observation['observation.state'][1]]] * 2\n")
    flags = ["eval", "--policy.entry=mine:act", "--env.type=toy", "--eval.n_episodes=3", "--eval.video=none"]
    cli(*flags, *cluster.flags, "--output_dir=there", env=ON_LOOPBACK)
    cli(*flags, "--output_dir=here")
    assert contents("there") == contents("here")
