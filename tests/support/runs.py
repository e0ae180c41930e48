import contextlib
import importlib
import sqlite3

import quickroll
from quickroll.api.runs import Run
from quickroll.interfaces.notices import Progress
from quickroll.process.portable.entries import forget_imports
from quickroll.results.store.database import SCORE_COLUMNS, checksum
from quickroll.run.session import Session
from quickroll.settings.flags import flatten
from quickroll.settings.options import Settings
from quickroll.tools.evaluation import evaluate


class Notes(Progress):
    def __init__(self):
        self.notices = []

    def notice(self, notice):
        self.notices.append(str(notice))

    def __contains__(self, words):
        return any(words in notice for notice in self.notices)


def evaluate_noting(policy, env, source=None, output_dir=None, rename_map=None, seed=None, resume=None, **options):
    """The run, and what the user was told."""
    policy = policy if isinstance(policy, dict) else {"path": policy}
    nested = {"policy": policy, "env": env, "eval": {"video": "none"} | options}
    notes = Notes()
    forget_imports()
    flags = flatten(nested | {"output_dir": output_dir, "rename_map": rename_map, "seed": seed, "resume": resume})
    with Session(notes) as session:
        return Run(evaluate(session, Settings.from_flags(flags), source)), notes


def toy_run(output_dir, policy="random", env=None, **options):
    options = {"n_episodes": 6, "video": "none", "workers": 2} | options
    return quickroll.evaluate(policy, {"type": "toy"} | (env or {}), output_dir=output_dir, **options)


def contents(run):
    run = run if isinstance(run, Run) else quickroll.load(run)
    return {
        (episode.task_name, episode.index): (
            episode.seed,
            episode.success,
            episode.actions.tobytes(),
            episode.rewards.tobytes(),
        )
        for episode in run.episodes
    }


def command(name, *arguments):
    """Run a command in this process, as if it were a new one, and return its status. A refusal is raised."""
    forget_imports()
    return importlib.import_module(f"quickroll.cli.{name}").run(list(map(str, arguments)))


def edit_store(path, statement, *parameters):
    """Change a store by SQL, and bring its checksums up to date."""
    columns = {"facts": "name, json", "usage": "started, json", "episodes": SCORE_COLUMNS}
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.create_function("checksum", -1, checksum)
        database.execute(statement, parameters)
        for table, names in columns.items():
            database.execute(f"UPDATE {table} SET checksum = checksum({names})")
