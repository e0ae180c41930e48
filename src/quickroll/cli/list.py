"""`quickroll list`."""

from collections import Counter

from quickroll.benchmarks.registry import benchmark_class, fast_path_names, open_benchmark
from quickroll.cli.arguments import pop_switch, read
from quickroll.cli.display import Table, say
from quickroll.core.errors import QuickrollError
from quickroll.core.flags import section

OTHERS = (
    "libero_plus, robocasa, robomme, robotwin, vlabench, isaaclab_arena, envhub, LeRobot's other types, and its plugins"
)


def run(arguments: list[str]) -> int:
    flags, names = read(arguments, most=1)
    trust_remote_code = pop_switch(flags, "trust_remote_code")
    env = section(flags, "env") | ({"type": str(names[0])} if names else {})
    if env:
        table = Table(["Group", "Id", "Task", "Text"], ["Steps"])
        for task in open_benchmark(env, trust_remote_code).catalog():
            table.add(
                task.group, str(task.id), task.name.removeprefix(f"{task.group}/"), task.text, str(task.max_steps)
            )
        table.show()
        return 0
    table = Table(["Benchmark", "Groups (tasks)"], [])
    for name in fast_path_names():
        table.add(name, _groups(name))
    table.show()
    say(f"Through the general adapter: {OTHERS}.\n`quickroll list BENCHMARK` shows the tasks.")
    return 0


def _groups(name: str) -> str:
    try:
        benchmark = benchmark_class(name)()
        if benchmark.versions().keys() < set(benchmark.packages):
            return "not installed"
        return ", ".join(f"{group} ({n})" for group, n in Counter(task.group for task in benchmark.catalog()).items())
    except QuickrollError as error:
        return str(error)
