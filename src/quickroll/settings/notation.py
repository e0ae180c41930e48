"""YAML and JSON, read so that a scalar stays the text that was typed until a field's type decides what it is."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

MAX_DEPTH = 32
MAX_VALUES = 100_000  # With every alias spelt out.
TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"


class Unquoted(str):
    """A scalar that reads as a number or a truth value, unless its field is text."""


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return Unquoted(node.value) if node.style is None and guess(node.value) != node.value else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)


def read_yaml(source: str | bytes) -> Any:
    """Raises `ValueError` with the cause."""
    try:
        loader = _Loader(source)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{line}{error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def _check(root: yaml.Node) -> None:
    pending, seen = [(root, 1)], 0
    while pending:
        node, depth = pending.pop()
        seen += 1
        if depth > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if seen > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            pairs = [(key, value) for key, value in node.value if isinstance(key, yaml.ScalarNode)]
            without_repeats((key.value, value) for key, value in pairs if key.value != "<<")
            for key, value in pairs:
                if ":" in key.value and key.style is None and value.value == "":
                    raise ValueError(f"'{key.value}' needs a space after its colon")
            pending += [(part, depth + 1) for pair in node.value for part in pair]


def read_json(source: bytes, as_typed: bool = False) -> Any:
    """Raises `ValueError` with the cause."""
    exact: dict[str, Any] = {"parse_float": Unquoted, "object_pairs_hook": without_repeats}
    try:
        content = json.loads(source, **(exact if as_typed else {}))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    level = [content]
    for _ in range(MAX_DEPTH):
        nests = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        level = [inner for nest in nests for inner in nest]
    if level:
        raise ValueError(TOO_DEEP)
    return content


def without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"'{key}' is given twice")
        mapping[key] = value
    return mapping


def guess(text: str) -> Any:
    """What a word means where no type says. Leading zeros, colons and underscores make it text."""
    if NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return {**TRUTHS, "none": None, "null": None}.get(text.lower(), text)


def guessed(value: Any) -> Any:
    """`value` with a guess for each unquoted scalar."""
    if isinstance(value, dict):
        return {str(key) if isinstance(key, str) else key: guessed(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(guessed, value))
    return guess(value) if isinstance(value, Unquoted) else value


def write(value: Any) -> str:
    """On one line, such that `read_yaml` gives it back."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{write(key)}: {write(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(write, value))}]"
    if isinstance(value, Unquoted):
        return str(value)
    # JSON would escape a character beyond 16 bits as two halves, which YAML does not join.
    return re.sub(r"[^ -~\U00010000-\U0010ffff]", _escaped, json.dumps(value, ensure_ascii=False, default=str))


def _escaped(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"
