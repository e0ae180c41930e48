"""The help on a run's flags. A dataclass gives each flag's type and default, and its docstring says what it does."""

import inspect
import re
import shlex
import typing
from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from quickroll.settings.flags import as_typed
from quickroll.settings.options import EvalSettings, JobSettings, RaySettings, WandbSettings

NO_EFFECT = "It is taken as LeRobot takes it, and has no effect."  # The flags that are described so share one line.
_ATTRIBUTES = re.compile(r"^Attributes:\n((?: .*\n?)*)", re.MULTILINE)
_ENTRY = re.compile(r"^    (\w+)(?: \(.*?\))?: (.*(?:\n {5,}.*)*)", re.MULTILINE)

# The flags of these sections depend on the policy or the benchmark, so no one dataclass holds them.
OPEN_SECTIONS = {
    "Policy": {
        "policy.path PATH": "A checkpoint's folder, a training run's folder, OWNER/NAME on the Hub, or a "
        "Stable-Baselines3 model.zip, with --policy.vec_normalize, --policy.frame_stack and --policy.deterministic.",
        "policy.NAME VALUE": "Override the checkpoint's config, such as device or n_action_steps. With "
        "--policy.entry it is an argument of the class.",
        "policy.type TYPE": "A policy with no checkpoint: expert, random, python or remote.",
        "policy.entry FILE.py:NAME": "Your own function, class or object. MODULE:NAME works too.",
        "policy.method NAME": "The entry's method that chooses the actions, if it has several.",
        "policy.output PART": "The place or key of the actions in its answer, if that has several parts.",
        "policy.reset NAME": "The method to call before each episode, or none. The default is its reset().",
        "policy.stateless true": "Declare that it remembers nothing, so that episodes may run side by side.",
        "policy.observations raw": "Give it the environment's own observation, and not LeRobot's names.",
        "policy.python PYTHON": "Run the entry in another Python, given as a path or a command.",
        "policy.url ws://HOST:PORT": "The server of --policy.type=remote. --policy.connections, --policy.timeout_s and "
        "--policy.reconnect_s set how it is called. An API key is safer in OPENPI_API_KEY than in --policy.api_key.",
        "policy.protocol NAME": "What the server speaks: openpi, groot, starvla, vllm-omni or vla-eval. GR00T's has "
        "a tcp:// address.",
        "policy.unnorm_key NAME": "Which action statistics a starVLA model uses, if it has several.",
        "policy.inputs {libero,aloha,lerobot}": "The keys that openpi or vLLM-omni is sent.",
    },
    "Benchmark (add --env.type=NAME to --help for its own flags)": {
        "env.type NAME": "A benchmark that `quickroll list` shows, or any other LeRobot environment type.",
        "env.task A,B": "Suites, groups or tasks. With --env.type=gym, Gymnasium ids.",
        "env.entry FILE.py:NAME": "Your own function that makes an environment, or your own Benchmark.",
        "env.python PYTHON": "Run the simulator in another Python, given as a path or a command.",
        "env.server.endpoint tcp/HOST:PORT": "Use the simulator of a lerobot-env-server.",
    },
    "SLURM": {
        "slurm.NAME VALUE": "Any option of sbatch, for the --eval.num_shards jobs of --backend=slurm.",
        "slurm.wait false": "Return once the jobs are submitted.",
    },
}
SECTIONS = {
    "Run": ("", JobSettings),
    "Episodes, execution and videos": ("eval.", EvalSettings),
    "Ray": ("ray.", RaySettings),
    "Weights & Biases, with LeRobot's flags": ("wandb.", WandbSettings),
}


def add_run_flags(parser: ArgumentParser) -> None:
    for title, flags in OPEN_SECTIONS.items():
        group = parser.add_argument_group(title)
        for usage, text in flags.items():
            name, value = usage.split()
            group.add_argument(f"--{name}", metavar=value, help=text)
    for title, (prefix, kind) in SECTIONS.items():
        _add_fields(parser.add_argument_group(title), prefix, kind, vars(kind()))


def add_benchmark_flags(parser: ArgumentParser, env: Mapping[str, Any]) -> None:
    """Describe the benchmark that these `--env.*` flags name."""
    from quickroll.benchmarks.registry import benchmark_class, benchmark_name, default_flags, fast_path_names

    name, defaults = benchmark_name(env), default_flags(env)
    kind = benchmark_class(name) if name in fast_path_names() else None  # LeRobot's other types show defaults only.
    paragraphs = introduction(kind) if kind else []
    idle = [field for field in defaults if kind and descriptions(kind).get(field) == NO_EFFECT]
    if idle:
        paragraphs.append(f"These flags of LeRobot's have no effect: --env.{', --env.'.join(idle)}.")
    group = parser.add_argument_group(f"Flags of --env.type={name}", " ".join(paragraphs))
    _add_fields(group, "env.", kind, {field: value for field, value in defaults.items() if field not in idle})


def _add_fields(group: Any, prefix: str, kind: type | None, defaults: Mapping[str, Any]) -> None:
    hints, described = (typing.get_type_hints(kind), descriptions(kind)) if kind else ({}, {})
    for name, default in defaults.items():
        text, choices = described.get(name, ""), _choices(hints.get(name))
        if default is not None:
            text += f" (default: {shlex.quote(as_typed(default))})"
        metavar = "{" + ",".join(choices) + "}" if choices else "VALUE"
        group.add_argument(f"--{prefix}{name}", metavar=metavar, help=text.replace("%", "%%"))


def introduction(kind: type) -> list[str]:
    """The paragraphs of the class's own docstring, without its `Attributes:` section."""
    paragraphs = _ATTRIBUTES.sub("", _own_docstring(kind)).split("\n\n")
    return [" ".join(paragraph.split()) for paragraph in paragraphs if paragraph.strip()]


def descriptions(kind: type) -> dict[str, str]:
    """The entries under `Attributes:` in the docstrings of the class and its bases. A subclass's entry wins."""
    sections = (section for base in reversed(kind.__mro__) for section in _ATTRIBUTES.findall(_own_docstring(base)))
    return {name: " ".join(text.split()) for section in sections for name, text in _ENTRY.findall(section)}


def _own_docstring(kind: type) -> str:
    """A dataclass without a docstring is given its signature as one."""
    text = inspect.cleandoc(vars(kind).get("__doc__") or "")
    return "" if text.startswith(f"{kind.__name__}(") else text


def _choices(hint: Any) -> list[str]:
    if hint is bool:
        return ["true", "false"]
    if typing.get_origin(hint) is typing.Literal:
        return list(map(str, typing.get_args(hint)))
    return [choice for part in typing.get_args(hint) for choice in _choices(part)]
