"""On a real SLURM of one node, which the test starts on loopback."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from quickroll import QuickrollError
from tests.support.processes import TOY, cli, require, stored, wait_for
from tests.support.runs import command, contents, toy_run

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={home}/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes={host} Default=YES State=UP
"""


@pytest.fixture
def slurm(launch, monkeypatch):
    is_installed = all(map(shutil.which, ("munged", "slurmctld", "slurmd")))
    require(os.geteuid() == 0 and is_installed, "Starting SLURM needs root and Debian's slurm-wlm.")
    is_loopback = socket.gethostbyname(socket.gethostname()) == "127.0.0.1"
    require(is_loopback, "SLURM would listen on the host name's address, which is not loopback here.")
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = one.getsockname()[1], other.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "slurm.conf").write_text(
            CONFIG.format(host=socket.gethostname().split(".")[0], ports=ports, home=home)
        )
        Path(home, "key").write_bytes(os.urandom(128))
        monkeypatch.setenv("SLURM_CONF", f"{home}/slurm.conf")
        files = [f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed")]
        launch("--foreground", "--force", f"--socket={home}/munge.socket", *files, program=["munged"])
        wait_for(Path(home, "munge.socket").exists)
        launch("-D", program=["slurmctld"])
        launch("-D", program=["slurmd"])
        wait_for(lambda: "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout, 60)
        yield
        launch.end_all()


@pytest.mark.usefixtures("slurm")
def test_an_array_of_shards_resumes_after_pre_emption_and_merges(launch):
    flags = ["eval", *TOY, "--backend=slurm", "--eval.num_shards=2", "--eval.n_episodes=20", "--output_dir=my run"]
    assert "SLURM refuses the job" in cli(*flags, "--slurm.partition=none", status=2)
    submitter = launch(*flags, "--env.step_seconds=0.04", "--slurm.time=10", "--job_name=$(touch hacked); x")
    wait_for(lambda: len(stored("my run")) >= 3 or submitter.poll() is not None)
    job = cli("--noheader", "--states=RUNNING", "--format=%i", program=["squeue"]).split()[0]
    cli("requeue", job, program=["scontrol"])

    assert submitter.wait() == 0, submitter.output()
    assert "already stored" in Path(f"my run/slurm/shard_{job.split('_')[1]}.log").read_text()
    assert "eval_info.json" in Path("my run/slurm/merge.log").read_text()
    assert json.loads(Path("my run/eval_info.json").read_text())["overall"]["complete"]
    assert contents("my run") == contents(toy_run("clean", n_episodes=20))
    assert not Path("hacked").exists()


@pytest.mark.usefixtures("slurm")
def test_a_study_is_submitted_whole_and_its_merges_have_a_time_limit(launch):
    flags = ["study", *TOY, "--vary=env.steps=5,9", "--eval.n_episodes=3", "--output_dir=out"]
    submitter = launch(*flags, "--backend=slurm", "--eval.num_shards=1", "--slurm.time=7")
    wait_for(lambda: submitter.output().count("Submitted") == 2 or submitter.poll() is not None)
    assert (
        cli("--noheader", "--states=all", "--name=quickroll-merge", "--format=%l", program=["squeue"]).split()
        == ["7:00"] * 2
    )
    assert submitter.wait() == 0, submitter.output()
    assert contents("out/steps-9_seed-1000") == contents(toy_run("clean", env={"steps": 9}, n_episodes=3))
    assert Path("out/study.html").exists()


def test_what_a_checkpoint_names_on_the_hub_is_fetched_before_it_is_submitted(own_checkpoint, monkeypatch, capsys):
    fetched = {}

    def snapshot_download(repository, revision, allow_patterns):
        if repository == "gated/encoder":
            raise OSError("401")
        fetched.setdefault((repository, revision), []).extend(allow_patterns)
        return own_checkpoint / "nothing"

    def edit(name, change):
        change(saved := json.loads((own_checkpoint / name).read_text()))
        (own_checkpoint / name).write_text(json.dumps(saved))

    step = {"registry_name": "tokenizer_processor", "config": {"tokenizer_name": "some/tokenizer@abc"}}
    names = {"vlm_model_name": "some/vlm", "text_encoder_name": "gated/encoder", "pretrained_path": "its/base"}
    edit("policy_preprocessor.json", lambda saved: saved["steps"].append(step))
    edit("config.json", lambda saved: saved.update(names))
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(QuickrollError, match="needs `sbatch`"):
        command("eval", f"--policy.path={own_checkpoint}", "--env.type=toy", "--backend=slurm")
    weights = {part: {"*.safetensors", "*.bin"} & set(patterns) for part, patterns in fetched.items()}
    assert weights == {("some/tokenizer", "abc"): set(), ("some/vlm", None): {"*.safetensors", "*.bin"}}
    assert "gated/encoder cannot be fetched" in "".join(capsys.readouterr())
