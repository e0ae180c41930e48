"""Upgrades what formats 1 to 3 wrote, as it is opened. Their files are left as they are.

An older store is never written to: its run goes on in a new store beside it.
"""

import re
import shlex
import sqlite3
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from quickroll.bridge.results import LIBERO_INIT_STATES, LIBEROS
from quickroll.interfaces.notices import WARNING_PREFIX, Notice, warning
from quickroll.interfaces.records import Task
from quickroll.interfaces.scoring import MAX_REWARD, Scoring
from quickroll.results.identity import Launch, as_stored
from quickroll.results.request import pack_tasks, unpack_tasks
from quickroll.settings import notation
from quickroll.settings.experiment import DETAILS
from quickroll.settings.flags import Flags, parse_arguments, section, to_arguments
from quickroll.settings.secrets import hidden, scrubbed

type Json = dict[str, Any]
type CommandRow = tuple[float, Json, Json]  # When it started, its request and its usage.

OLDER_FORMATS = (1, 2, 3)
PERTURBATIONS = ["camera", "robot", "object", "position", "language", "goal", "light", "background", "noise", "layout"]
UNVERIFIED_POLICIES = {"python": "a Python policy may have changed", "remote": "its server may hold other weights"}
DECLARATIONS = ["method", "output", "reset", "stateless", "observations"]  # Of a Python policy. They were guessed.
SCORED_UNDER_GUESSES = "an earlier quickroll guessed how to run its environment"


def is_older(store: Path) -> bool:
    if not store.exists():
        return False
    with store.open("rb") as file:
        return int.from_bytes(file.read(64)[60:]) in OLDER_FORMATS  # SQLite's user_version.


def add_views(database: sqlite3.Connection) -> None:
    """Show an older store's tables with today's columns."""
    database.create_function("scrubbed", 1, lambda text: text and scrubbed(text))
    has_extras = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'extras'").fetchone()
    extras, join = ("json", "NATURAL LEFT JOIN main.extras") if has_extras else ("NULL", "")
    head, tail = "task, episode, seed", "success, steps, sum_reward, max_reward, video"
    database.execute("PRAGMA temp_store = MEMORY")
    for table, columns in {"facts": "name, json", "commands": "started, request", "usage": "started, json"}.items():
        database.execute(f"CREATE TEMP VIEW {table} AS SELECT *, checksum({columns}) AS checksum FROM main.{table}")
    database.execute(
        f"""CREATE TEMP VIEW episodes AS SELECT {head}, scrubbed(error) AS error, {tail}, {extras} AS extras,
        checksum({head}, scrubbed(error), {tail}, {extras}) AS checksum, action_type, actions, rewards,
        checksum(action_type, actions, rewards) AS array_checksum FROM main.episodes {join}"""
    )


def upgrade(store: Path, facts: Json, commands: list[CommandRow]) -> tuple[Json, list[CommandRow]]:
    if not commands:
        return {}, []
    stored = facts["experiment"]
    policy, env = stored["policy"], stored["env"]
    typed = _flags(commands[-1][1]["command"])
    is_served, is_gym = "server" in env, env["type"] == "gym"
    is_lerobots = "general adapter" in str([usage.get("notices") for _, _, usage in commands])

    experiment = {name: stored[name] for name in ("policy", "env", "seed", "simulator")} | {DETAILS: {}} | stored
    if source := facts.get("source"):
        experiment[DETAILS] = experiment[DETAILS] | {"source": source}
    if notation.TRUTHS.get(str(typed.get("eval.env_shortcuts")).lower(), typed.get("eval.env_shortcuts") == "1"):
        experiment["env_shortcuts"] = True
    partial: dict[str, list[str] | None] = {"simulator": None, DETAILS: None}
    if is_gym or is_lerobots or is_served:
        partial["env"] = None
    if policy["type"] == "remote":
        partial["policy"] = ["query"]
    if policy["type"] == "python":
        partial["policy"] = DECLARATIONS if "unverifiable" in facts else [*DECLARATIONS, "named_files"]

    former: Flags = {}
    if env["type"] in LIBEROS and not is_served:
        former["env.texture_colors"] = "installed"
        if policy["type"] == "remote":
            former["env.protocol"] = env.get("protocol", "lerobot")

    doubt = facts.get("unverifiable") or UNVERIFIED_POLICIES.get(policy["type"], "")
    if not doubt and "env" in partial:
        doubt = SCORED_UNDER_GUESSES
    if not doubt and "env.files" in typed and env["type"] in LIBEROS:
        doubt = "the folder that --env.files named may have changed"
    kept = {name: value for name, value in facts.items() if name != "source"}
    upgraded = kept | {
        "experiment": as_stored(experiment),
        "threads": facts["threads"],
        "partial": partial,
        "unverifiable": doubt,
        "former_flags": former,
        "refuted": [name for _, _, usage in commands for name in usage.get("refuted", ())],
    }
    shard = re.match(r"shard_(\d+)_of_(\d+)", store.name)
    launch = Launch((int(shard[1]), int(shard[2])) if shard else None, id="", slurm_job="", restarts=0)
    requests = [_request(request, env, former) for _, request, _ in commands]  # First, to learn of every secret.
    return upgraded, [
        (started, request, _usage(usage) | {"launch": vars(launch)})
        for (started, _, usage), request in zip(commands, requests, strict=True)
    ]


def _flags(command: str) -> Flags:
    return parse_arguments(shlex.split(command))[0]


def _command(command: str, former: Flags) -> str:
    flags = _flags(command)
    flags |= {name: value for name, value in former.items() if name not in flags}
    flags = hidden(flags)
    # A study's cell is named after its flags.
    flags |= {name: scrubbed(flags[name]) for name in ("job_name", "output_dir") if name in flags}
    return shlex.join([*shlex.split(command)[:2], *to_arguments(flags)])


def _request(fields: Json, env: Json, former: Flags) -> Json:
    if "scoring" not in fields:
        is_pusht = env["type"] == "pusht"
        scoring = Scoring(bounds={MAX_REWARD: (0, 1)}, columns=[MAX_REWARD]) if is_pusht else Scoring()
        stored, init_states = fields["tasks"], LIBERO_INIT_STATES if env.get("init_states") else None
        packed = stored if isinstance(stored, str) else pack_tasks([Task(**task) for task in stored])
        fields = fields | {"tasks": _with_init_states(packed, init_states), "scoring": vars(scoring)}
        fields["perturbations"] = PERTURBATIONS
    return fields | {
        "command": _command(fields["command"], former),
        "env_flags": hidden(section(former, "env") | fields["env_flags"]),
        "job_name": scrubbed(fields["job_name"]),
    }


@lru_cache(maxsize=8)
def _with_init_states(packed: str, init_states: int | None) -> str:
    return pack_tasks([replace(task, init_states=init_states) for task in unpack_tasks(packed)])


def _usage(usage: Json) -> Json:
    notices = [_notice(one) if isinstance(one, str) else Notice(**one) for one in usage.get("notices", [])]
    return usage | {"notices": [vars(replace(notice, text=scrubbed(notice.text))) for notice in notices]}


def _notice(text: str) -> Notice:
    return warning(text) if text.startswith(WARNING_PREFIX) else Notice(text)


def upgrade_study(content: Json) -> Json:
    """Formats 2 and 3 kept secrets in a study's file."""
    varied = {name: [hidden({name: value})[name] for value in values] for name, values in content["varied"].items()}
    return content | {
        "varied": varied,
        "cells": [cell | {"flags": hidden(cell["flags"])} for cell in content["cells"]],
        "rows": {name: hidden(runs) for name, runs in content.get("rows", {}).items()},
        "command": _command(content["command"], {}) if content.get("command") else "",
    }
