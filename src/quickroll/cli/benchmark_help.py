"""What `--help` and `quickroll list` say about a benchmark. It all comes from its dataclass and its docstrings."""

import inspect
import re
import shlex
import textwrap
import typing
from collections.abc import Mapping
from typing import Any

from quickroll.benchmarks.registry import benchmark_class, benchmark_name, default_flags, fast_path_names
from quickroll.core.simulation import Benchmark
from quickroll.settings.flags import to_arguments

WIDTH = 100
NO_EFFECT = "It is taken as LeRobot takes it, and has no effect."  # The flags that are described so share one line.
_ATTRIBUTES = re.compile(r"^Attributes:\n((?: .*\n?)*)", re.MULTILINE)
_ENTRY = re.compile(r"^    (\w+)(?: \(.*?\))?: (.*(?:\n {5,}.*)*)", re.MULTILINE)


def benchmark_help(env: Mapping[str, Any]) -> str:
    """Describe the benchmark that these `--env.*` flags name, and each of its flags with its default and choices."""
    name, defaults = benchmark_name(env), default_flags(env)
    kind = benchmark_class(name) if name in fast_path_names() else None  # LeRobot's other types show defaults only.
    hints, described = (typing.get_type_hints(kind), descriptions(kind)) if kind else ({}, {})
    lines = [line for paragraph in (introduction(kind) if kind else []) for line in (*_wrapped(paragraph), "")]
    lines.append(f"Flags of --env.type={name}, with their defaults")
    idle = [field for field in defaults if described.get(field) == NO_EFFECT]
    for field, default in (item for item in defaults.items() if item[0] not in idle):
        flag, _, value = to_arguments({f"env.{field}": default})[0].partition("=")
        lines.append(f"  {flag}={shlex.quote(value)}")
        choices = _choices(hints.get(field))
        sentences = [described.get(field, ""), f"Choices: {', '.join(choices)}." if choices[1:] else ""]
        lines += _wrapped(" ".join(sentences), indent=6)
    if idle:
        lines += ["", *_wrapped(f"These flags of LeRobot's have no effect: --env.{', --env.'.join(idle)}.")]
    return "\n".join(lines)


def introduction(kind: type[Benchmark]) -> list[str]:
    """The paragraphs of the class's own docstring, without its `Attributes:` section."""
    paragraphs = _ATTRIBUTES.sub("", _own_docstring(kind)).split("\n\n")
    return [" ".join(paragraph.split()) for paragraph in paragraphs if paragraph.strip()]


def descriptions(kind: type[Benchmark]) -> dict[str, str]:
    """The entries under `Attributes:` in the docstrings of the class and its bases. A subclass's entry wins."""
    sections = (section for base in reversed(kind.__mro__) for section in _ATTRIBUTES.findall(_own_docstring(base)))
    return {name: " ".join(text.split()) for section in sections for name, text in _ENTRY.findall(section)}


def _own_docstring(kind: type) -> str:
    """A dataclass without a docstring is given its signature as one."""
    text = inspect.cleandoc(vars(kind).get("__doc__") or "")
    return "" if text.startswith(f"{kind.__name__}(") else text


def _choices(hint: Any) -> list[str]:
    if typing.get_origin(hint) is typing.Literal:
        return list(map(str, typing.get_args(hint)))
    return [choice for part in typing.get_args(hint) for choice in _choices(part)]


def _wrapped(text: str, indent: int = 0) -> list[str]:
    return [" " * indent + line for line in textwrap.wrap(text.strip(), WIDTH - indent, break_on_hyphens=False)]
