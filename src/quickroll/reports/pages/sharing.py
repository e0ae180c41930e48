"""Keeping the sender's folders and free texts out of a page that is meant to be sent to others."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from quickroll.results.summary import Summary
from quickroll.settings import notation

type Masks = tuple[tuple[str, str], ...]  # Each text, and what is shown in its place.

LEFT_OUT = "VALUE"
SHORTEST_ANYWHERE = 8  # A shorter text may be an ordinary word, so it is left out only where it is a flag's value.
OWN_FLAGS = {
    "env": {"type", "task", "task_ids", "entry", "hub_path"},
    "policy": {
        *("type", "path", "pretrained_path", "pretrained_revision", "entry", "device", "url", "protocol", "inputs"),
        *("method", "output", "reset", "observations", "vec_normalize"),
    },
}
ELSEWHERE = "PATH/TO/"
_START = r"""(?<![^\s'"`=,(\[])"""


def free_texts(summaries: Iterable[Summary]) -> Masks:
    """The texts in flags that quickroll does not define. It cannot know that they hold no secret."""
    masks = {}
    for summary in summaries:
        flags, request = summary.flags(), summary.request
        foreign = {name: str(value) for name, value in flags.items() if _is_foreign(name, request.env_fields)}
        shown_anyway = " ".join(f"{task.group} {task.name}" for task in request.tasks)
        for name, value in foreign.items():
            if not (texts := list(_texts(value))):
                continue
            short = name.rpartition(".")[2]
            masks[shlex.quote(f"--{name}={value}")] = f"--{name}={LEFT_OUT}"
            masks[f"{short}={value}"] = f"{short}={LEFT_OUT}"
            for text in (value, *texts):
                masks |= {json.dumps(text): f'"{LEFT_OUT}"', repr(text): f"'{LEFT_OUT}'"}
                if len(text) >= SHORTEST_ANYWHERE and text not in shown_anyway:
                    masks[text] = LEFT_OUT
    return tuple(sorted(masks.items(), key=lambda mask: -len(mask[0])))


def _is_foreign(name: str, env_fields: list[str]) -> bool:
    section, _, field = name.partition(".")
    return section in OWN_FLAGS and field not in OWN_FLAGS[section] and not (section == "env" and field in env_fields)


def _texts(value: Any) -> Iterator[str]:
    """Numbers and truth values are no free text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            value = notation.read_yaml(value)
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif isinstance(value, str) and value and isinstance(notation.guess(value), str):
        yield str(value)


def for_others(data: Any, masks: Masks) -> Any:
    """A text, or the texts in JSON data, as a page for sharing shows them."""
    if type(data) is dict:
        return {name: for_others(value, masks) for name, value in data.items()}
    if type(data) is list:
        return [for_others(value, masks) for value in data]
    if type(data) is not str or data.startswith("data:"):
        return data
    for text, shown in masks:
        data = data.replace(text, shown)
    return without_absolute_paths(data)


def without_absolute_paths(text: str) -> str:
    """Write each path relative to the working folder or to `~`, or else keep only its last name.

    In the folder `/data/ada`, `/data/ada/runs/a` becomes `runs/a`, and `/scratch/ada/model` becomes `PATH/TO/model`.
    """
    if "/" not in text:
        return text
    text = re.sub(rf"{_START}{re.escape(str(Path.cwd()))}/(?=[^/])", "", text)
    text = re.sub(rf"{_START}{re.escape(str(Path.home()))}(?![\w.-])", "~", text) if Path.home().name else text
    return re.sub(rf"""{_START}/(?:[^\s/'",]+/)+(?=[^\s/'",])""", ELSEWHERE, text)
