"""The commands that a page offers: to run a run again, and to film one of its episodes."""

import shlex
from copy import copy
from dataclasses import replace

from quickroll.interfaces.records import Task
from quickroll.results.store.outputs import task_folder
from quickroll.results.summary import Summary
from quickroll.settings.flags import section


def reproduction(summary: Summary) -> str:
    """One that runs every episode anew, which it would not in the same folder."""
    if not summary.names_its_policy:
        return python_call(summary, False)
    command, folder = summary.command(in_its_folder=False), summary.run.folder
    would_find_it = folder.absolute().parts[-3:-1] == ("outputs", "eval")
    return f"{command} {shlex.quote(f'--output_dir=outputs/again/{folder.name}')}" if would_find_it else command


def completion(summary: Summary) -> str:
    """One that runs only the episodes that the folder lacks. A relative folder would start a new run from elsewhere."""
    summary = copy(summary)
    summary.run = replace(summary.run, folder=summary.run.folder.absolute())
    return summary.command() if summary.names_its_policy else python_call(summary, True)


def python_call(summary: Summary, in_its_folder: bool) -> str:
    flags, policy, folder = summary.flags(), summary.run.experiment["policy"], summary.run.folder
    arguments = [repr(section(flags, "env"))]
    if "entry" not in policy:
        arguments += ["preprocessor=preprocessor", "postprocessor=postprocessor"]
    for name, value in flags.items():
        if name.startswith("eval.") or ("." not in name and name != "output_dir"):
            arguments.append(f"{name.removeprefix('eval.')}={int(value) if str(value).isdecimal() else value!r}")
    arguments.append(f"output_dir={str(folder) if in_its_folder else f'{folder}_again'!r}")
    if in_its_folder and summary.run.unverifiable:
        arguments.append("resume=True")
    which = policy.get("entry") or f"the {policy['type']} that was in memory"
    return f"quickroll.evaluate(policy, {', '.join(arguments)})  # policy is {which}"


def replay_command(summary: Summary) -> str:
    """It works from any working folder. `task_flag` and `--index` follow."""
    return shlex.join(["quickroll", "replay", str(summary.run.folder.absolute())])


def task_flag(task: Task) -> str:
    return shlex.quote(f"--task={task_folder(task)}")
