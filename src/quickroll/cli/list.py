"""`quickroll list`."""

from collections import Counter

from quickroll.benchmarks.registry import benchmark_class, fast_path_names, open_benchmark
from quickroll.cli.display import say, show
from quickroll.cli.help import introduction
from quickroll.cli.parser import COMMANDS
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Task
from quickroll.interfaces.simulation import Benchmark
from quickroll.reports.layout import TextTable
from quickroll.results.summary import index_ranges, part_of
from quickroll.settings.flags import section

MOST_LISTED = 500
MOST_GROUPS = 5
OTHERS = "robocasa, robomme, robotwin, vlabench, isaaclab_arena, envhub, LeRobot's other types, and its plugins"


def run(arguments: list[str]) -> int:
    options, flags = COMMANDS["list"].parse(arguments)
    env = section(flags, "env")
    if options.benchmark:
        env["type"] = str(options.benchmark)
    if env:
        benchmark = open_benchmark(env, options.trust_remote_code, only_to_list=True)
        chosen = benchmark.catalog_summary and env.keys() & {"task", "task_ids", "perturbation"}
        _print_tasks(benchmark.tasks() if chosen else benchmark.catalog())
        return 0
    table = TextTable(["Benchmark", "What it is", "Groups (tasks)"], [])
    for name in fast_path_names():
        table.add(name, *_described(name))
    show(table)
    say(f"These run through the general adapter: {OTHERS}.")
    say("`quickroll list NAME` shows a benchmark's tasks, and `quickroll eval --env.type=NAME --help` its flags.")
    return 0


def _print_tasks(tasks: list[Task]) -> None:
    ids: dict[tuple[str, str], list[int]] = {}
    for task in tasks:
        if perturbation := part_of(task, "perturbation"):
            ids.setdefault((task.group, perturbation), []).append(task.id)
    if ids and len(tasks) > MOST_LISTED:
        table = TextTable(["Group", "Perturbation", "Ids"], ["Tasks"])
        for (group, perturbation), own in ids.items():
            table.add(group, perturbation, index_ranges(own), f"{len(own):,}")
        show(table)
        say("Add --env.task and --env.task_ids to see some of them.")
        return
    table = TextTable(["Group", "Id", "Task", "Instruction"], ["Steps"])
    for task in tasks:
        table.add(task.group, str(task.id), task.name.removeprefix(f"{task.group}/"), task.text, str(task.max_steps))
    show(table)


def _described(name: str) -> tuple[str, str]:
    try:
        kind = benchmark_class(name)
    except QuickrollError as error:
        return str(error), ""
    return "".join(introduction(kind)[:1]), _groups(kind)


def _groups(kind: type[Benchmark]) -> str:
    try:
        benchmark = kind()
        if set(benchmark.packages) - benchmark.versions().keys() and not benchmark.how_to_install:
            return "not installed"
        if benchmark.catalog_summary:
            return benchmark.catalog_summary
        groups = [f"{group} ({n})" for group, n in Counter(task.group for task in benchmark.catalog()).items()]
        more = len(groups) - MOST_GROUPS
        return ", ".join(groups[:MOST_GROUPS]) + (f" and {more} more" if more > 0 else "")
    except QuickrollError as error:
        return str(error)
