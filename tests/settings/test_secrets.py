"""A secret reaches the policy and the environment, and nothing that is stored or shown."""

import contextlib
import json
import os
import threading
from pathlib import Path

import msgpack
import numpy as np
import pytest
from openpi_client import msgpack_numpy
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

import quickroll
from quickroll import QuickrollError
from quickroll.results.store.folder import open_run
from quickroll.settings.experiment import differences
from quickroll.settings.flags import parse_arguments, to_arguments
from quickroll.settings.options import Settings
from quickroll.settings.secrets import hidden
from tests.support.processes import cli
from tests.support.runs import command

SECRET = "hunter2-hush"
QUICK = ["--eval.video=none", "--eval.use_async_envs=false", "--eval.n_episodes=2"]
CODE = f"""
import dataclasses
from tests.support.coin import Coin

class Client:
    def __init__(self, api_key: str = "", url: str = "", note: str = "", options: dict = None):
        if "wrong" in api_key:
            raise PermissionError("the service refuses " + api_key)
        self.skill = 1 if {SECRET!r} in api_key + url else -1
    def __call__(self, observation):
        return [self.skill]

@dataclasses.dataclass(frozen=True)
class Gated(Coin):
    token: str = ""
    def simulator(self, task):
        if self.token != {SECRET!r} or task.name == "b":
            raise RuntimeError("no entry with " + self.token)
        return super().simulator(task)
"""
CLIENT = ["--env.type=coin", "--policy.entry=mine.py:Client", *QUICK]


@pytest.fixture(autouse=True)
def _code():
    Path("mine.py").write_text(CODE)


def leaks(*texts):
    """The names and the files under out that hold a piece of the secret, and such texts."""
    paths = list(Path("out").rglob("*"))
    found = [path for path in paths if "hush" in str(path) or (path.is_file() and b"hush" in path.read_bytes())]
    return found + [text for text in texts if "hush" in text]


def successes(folder="out"):
    return [episode.success for episode in quickroll.load(folder).episodes]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, SECRET) for name in ("hf_token", "client.apiKey", "auth.password", "openai_key", "aws.CLIENT_SECRET")),
        ("url", f"wss://ada:{SECRET}@host:8000/a?model=good"),
        ("url", f"https://ada:p@ss/{SECRET}@host"),
        ("url", f"ws://host?model=good&key={SECRET}"),
        ("url", f"ws://host?access-token={SECRET}#top"),
        ("headers", f'{{"X-Api-Key": "{SECRET}", "Accept": "*"}}'),
        ("headers", {"Authorization": f"Bearer {SECRET}"}),
        ("credentials", [{"user": "ada", "pin": SECRET}]),
        ("python", f"env HF_TOKEN={SECRET} python"),
        *((name, SECRET) for name in ("api_keys", "api_key_2", "auth_header", "token_value", "groq_key")),
        ("python", f"env HF_TOKEN='a {SECRET}' python"),
        ("args", f"--fast --api-key {SECRET}"),
        ("args", f'["--token", "{SECRET}"]'),
        ("header", f"Authorization: Basic {SECRET}"),
        ("options", f'client={{"token": "{SECRET}"}}'),
        ("database", f"Server=x;Password={SECRET}"),
        ("proxy", f"ada:{SECRET}@host:80"),
        ("anything", "hf_" + "hush" * 9),
    ],
)
def test_a_secret_is_told_by_its_name_or_its_form_and_reaches_a_child(name, value, monkeypatch):
    settings = Settings.from_flags({f"policy.{name}": value})
    assert "hush" not in settings.command()
    assert hidden(settings.public_flags) == settings.public_flags
    public = parse_arguments(to_arguments(settings.public_flags))[0]
    with pytest.raises(QuickrollError, match=f"only a hash of the secret in --policy.{name}"):
        Settings.from_flags(public)
    monkeypatch.setattr(os, "environ", settings.secrets)
    assert to_arguments(Settings.from_flags(public).flags) == to_arguments(settings.flags)


def test_settings_that_only_sound_like_secrets_stay():
    flags = {"unnorm_key": "libero", "image_key": "top", "max_tokens": "5", "eos_token": "</s>", "tokenizer": "a/b"}
    flags |= {"url": "ws://host:8000/a@b?model=good", "hub_path": "ada/env@abc123", "token": "null", "sizes": "[1,2]"}
    flags |= {"note": "pass the token to me", "args": "--no-auth --fast", "at": "ws://auth:8000", "eos_token_id": "2"}
    assert hidden(flags) == flags


def test_hashes_tell_secrets_apart_under_one_salt_and_never_link_two_folders():
    one, other, elsewhere = (hidden({"token": token}, salt * 8) for token, salt in ("a0", "b0", "a1"))
    assert one != elsewhere
    assert (list(differences(one, other)), differences(one, elsewhere)) == (["token"], {})


def test_shards_and_a_resume_get_the_secret_and_nothing_keeps_it():
    key = f"--policy.api_key={SECRET}"
    printed = cli("parallel", *CLIENT, key, "--num-shards=2", "--output_dir=out")
    again = ["eval", "--output_dir=out", "--policy.entry=mine.py:Client", "--resume=true", "--eval.n_episodes=3"]
    with pytest.raises(QuickrollError, match=r"secret in --policy\.api_key\. Give that flag again"):
        command(*again)
    with pytest.raises(QuickrollError, match="another experiment") as refusal:
        command(*again, f"{key}-2")
    command(*again, key)
    assert successes() == [True] * 3
    assert not leaks(printed, str(refusal.value), str(quickroll.load("out").settings))


def test_an_error_that_quotes_a_secret_is_shown_and_stored_without_it(capsys):
    with pytest.raises(QuickrollError, match=r"the service refuses \*\*\*") as refusal:
        quickroll.evaluate({"entry": "mine.py:Client", "api_key": f"wrong {SECRET}"}, "coin", use_async_envs=False)
    assert refusal.value.__suppress_context__
    flags = ["--env.entry=mine.py:Gated", "--env.task=a,b", f"--env.token={SECRET}", "--policy.type=random", *QUICK]
    assert command("eval", *flags, "--output_dir=out") == 3
    assert "no entry with ***" in quickroll.load("out").errors["b", 0]
    assert not leaks(*capsys.readouterr())

    with pytest.raises(QuickrollError, match=r"secret in --env\.token"):
        command("replay", "out", "--trust_remote_code")
    assert command("replay", "out", "--trust_remote_code", "--index=0", f"--env.token={SECRET}") == 0


def test_a_study_names_no_cell_after_a_secret_and_finds_its_cells_again(capsys):
    study = ["study", *CLIENT, f"--vary=policy.url=ws://ada:{SECRET}@host,ws://ada:hush@host", "--output_dir=out"]
    printed = cli(*study)  # Another process, with another salt.
    command(*study, "--resume=true", "--eval.n_episodes=3")
    assert sorted(map(successes, Path("out").glob("*/"))) == [[False] * 3, [True] * 3]
    command("table", "out")
    assert not leaks(printed, *capsys.readouterr())


def test_wandb_gets_no_secret():
    cli("eval", *CLIENT, "--policy.api_key", SECRET, "--wandb.enable=true", "--wandb.mode=offline", "--output_dir=out")
    (record,) = Path("out/wandb").glob("offline-*/*.wandb")
    assert b"secret-" in record.read_bytes()
    assert not leaks()


def test_a_page_for_sharing_shows_no_free_text_of_a_flag_that_is_not_quickrolls():
    for folder, note in (("a", "ada's lab"), ("b", "xq")):
        foreign = [f"--policy.note={note}", "--policy.options={db: internal.example, n: 5}", "--env.ease=0.25"]
        command("eval", *CLIENT, *foreign, f"--output_dir={folder}")
    assert "internal.example" in Path("a/report.html").read_text()
    command("report", "a", "--embed_videos")
    command("compare", "a", "b", "--output=both.html")
    report, both = Path("a/report.html").read_text(), Path("both.html").read_text()
    assert not [text for text in ("s lab", "internal.example", "xq&", "=xq") if text in report + both]
    assert all(text in report for text in ("--policy.note=VALUE", "--env.ease=0.25", "mine.py:Client"))
    assert "policy.note" in both


@pytest.fixture
def two_models():
    """An openpi server that chooses its model by the address's query, and asks for a key there."""

    def talk(connection):
        skill = float(connection.request.path == f"/?model=good&key={SECRET}") * 2 - 1
        with contextlib.suppress(ConnectionClosed):
            connection.send(msgpack.packb({}))
            for _ in connection:
                connection.send(msgpack_numpy.packb({"actions": np.full((5, 1), skill)}))

    with serve(talk, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"--policy.url=ws://127.0.0.1:{server.socket.getsockname()[1]}/"


def test_a_urls_query_reaches_shards_and_resumes_and_is_part_of_the_experiment(two_models):
    flags = ["--env.type=coin", "--policy.type=remote", *QUICK, "--output_dir=out"]
    printed = cli("parallel", *flags, f"{two_models}?model=good&key={SECRET}", "--num-shards=2")
    command("eval", "--output_dir=out", f"{two_models}?model=good&key={SECRET}", "--eval.n_episodes=3", "--resume")
    assert (successes(), leaks(printed)) == ([True] * 3, [])
    assert "/?model=good&key=secret-" in open_run(Path("out")).request.command
    with pytest.raises(QuickrollError, match=r"policy\.query: \"\?model=good.*model=bad"):
        command("eval", *flags, f"{two_models}?model=bad&key={SECRET}", "--resume")


def test_slurm_gets_the_secret_in_its_environment_and_leaves_none_in_its_scripts(monkeypatch, tmp_path):
    Path("sbatch").write_text('#!/bin/sh\nprintf %s "$QUICKROLL_SECRETS" >> handed_on\necho 1\n')
    Path("sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    url = f"ws://ada:{SECRET}@host/?model=good"
    command(
        "eval",
        *CLIENT,
        f"--policy.url={url}",
        "--backend=slurm",
        "--slurm.wait=false",
        "--overwrite",
        "--output_dir=out",
    )
    script = Path("out/slurm/shard.sh").read_text()
    assert json.loads(Path("handed_on").read_text()) == {"policy.url": url}
    assert ("@host/?model=good" in script, "--overwrite" in script) == (True, False)
    assert not leaks()
