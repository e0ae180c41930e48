"""From a pattern of paths to training runs, each with its method, its seed and its checkpoints by step."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from quickroll.interfaces.errors import QuickrollError
from quickroll.reports.table.finding import matching_paths
from quickroll.reports.table.steps import NUMBER, named_step, step_number
from quickroll.run.folders import folder_name
from quickroll.settings.experiment import fingerprint

EXAMPLE = "'runs/{method}/seed_{seed}/step_{step}.pt'"
WILDCARD = re.compile(r"(\{\w*\}|\*\*/|\*|\?|\[[^/\]]+\])")
PLACEHOLDERS = {"{method}": "[^/]+", "{seed}": "[^/]+", "{step}": rf"(?<!\d){NUMBER}"}
MATCHES = {"**/": "(?:.*/)?", "*": "[^/]*"}
LONE_NUMBER = re.compile(rf"(?!.*(?:seed|run|trial|fold))\D*(?<![a-z]\.[a-z])({NUMBER})\D*(?:\.\w+)?", re.IGNORECASE)


class Source(NamedTuple):
    pattern: str
    row: str = ""  # The method's name, if the user gave it apart from the pattern.


@dataclass
class TrainingRun:
    method: str
    seed: str
    name: str  # Of its curve's folder. It is empty if the patterns can mean only one training run.
    checkpoints: dict[int, Path] = field(default_factory=dict)
    is_lerobots: bool = False

    def folder_of(self, step: int) -> str:
        return self.checkpoints[step].name if self.is_lerobots else f"{step:06}"

    @property
    def has_ended(self) -> bool:
        with contextlib.suppress(OSError, ValueError, KeyError):
            last = max(self.checkpoints)
            config = self.checkpoints[last] / "pretrained_model/train_config.json"
            return bool(last >= json.loads(config.read_bytes())["steps"])
        return False


class _Match(NamedTuple):
    path: Path
    given: dict[str, str]  # What each placeholder matched.
    others: list[str]  # What the other wildcards matched, apart from those beside the step.
    place: str  # The path without the name that holds the step.
    checkpoints: dict[int, Path]
    form: str = ""  # The name that holds the step, without it. It is empty if the user said where the step is.


def whole_checkpoints(folder: Path, training: bool) -> dict[int, Path]:
    """By step. `lerobot-train` writes the model, then its training state, and then moves the link `last`."""
    found = {int(path.name): path for path in folder.glob("[0-9]*") if path.name.isdigit() and path.is_dir()}
    if found:
        newest, last = found[max(found)], folder / "last"
        is_last = last.resolve() == newest.resolve() if last.is_symlink() else not training
        if not is_last and not (newest / "training_state").exists():
            del found[max(found)]
    return dict(sorted(found.items()))


def find_training_runs(sources: Sequence[Source], watch: bool) -> tuple[list[TrainingRun], list[Path]]:
    """Also returns the matches that are left out, because they name no step."""
    runs: dict[tuple[str, str, str], TrainingRun] = {}
    firsts: dict[tuple[str, str, str], _Match] = {}
    stepless, may_be_several = [], False
    for source in sources:
        matches = list(_matches(source.pattern, watch))
        stepless += [match.path for match in matches if not match.checkpoints]
        if not watch and not any(match.checkpoints for match in matches):
            raise QuickrollError(
                f"{source.pattern} has no checkpoints{' with a step in their names' if matches else ''}. Give "
                f"lerobot-train's --output_dir, with --watch to wait for some, or a quoted pattern such as {EXAMPLE}."
            )
        for match in (match for match in matches if match.checkpoints):
            method, seed, name = _names(source, match, is_alone=len(sources) == 1)
            may_be_several |= bool(source.row or match.others or match.given.keys() - {"step"})
            is_lerobots = match.path not in match.checkpoints.values()
            key = source.pattern if seed else match.place, method, seed  # A seed that was resumed has several folders.
            run = runs.setdefault(key, TrainingRun(method, seed, name, {}, is_lerobots))
            for step, path in match.checkpoints.items():
                if (other := run.checkpoints.setdefault(step, path)) != path:
                    raise QuickrollError(
                        f"{other} and {path} would both be step {step} of one training run. Narrow the pattern, or "
                        f"say what tells them apart, as in {EXAMPLE}."
                    )
            if (first := firsts.setdefault(key, match)).form != match.form:
                raise QuickrollError(
                    f"{first.path} and {match.path} differ in more than a step, so they may not be of one training "
                    f"run. Narrow the pattern, or say where the step is, as in {EXAMPLE}."
                )
    names = [run.name.casefold() for run in runs.values()]
    for key, run in runs.items():
        if len(runs) == 1 and not may_be_several:
            run.name = ""
        elif names.count(run.name.casefold()) > 1:
            run.name += f"_{fingerprint(key)[:6]}"
        run.checkpoints = dict(sorted(run.checkpoints.items()))
    return list(runs.values()), stepless


def _names(source: Source, match: _Match, is_alone: bool) -> tuple[str, str, str]:
    """Return the method, the seed and the folder. Training runs are one method only where the user says so."""
    seed, named = match.given.get("seed", ""), "/".join(filter(None, [source.row, match.given.get("method")]))
    start = WILDCARD.split(source.pattern)[0].rpartition("/")[0] if WILDCARD.search(source.pattern) else match.place
    stem = ([] if match.others else [Path(start).resolve().name]) if is_alone else [start]
    method = named or "/".join(filter(None, [*stem, *match.others]))
    apart = (match.others or ([] if match.given.keys() - {"step"} else [Path(match.place).name])) if named else []
    words = "_".join([method, *([f"seed-{seed}"] if seed else apart)])
    name = folder_name(words)
    return method, seed, name if len(words.encode()) <= 50 else f"{name}_{fingerprint(words)[:6]}"


def _matches(pattern: str, watch: bool) -> Iterator[_Match]:
    pattern = str(Path(os.path.expanduser(pattern)))  # noqa: PTH111
    parts = [pattern] if Path(pattern).exists() else WILDCARD.split(pattern)
    wildcards = parts[1::2] = [one.lower() if one.startswith("{") else one for one in parts[1::2]]
    if wrong := next((one for one in wildcards if one.startswith("{") and one not in PLACEHOLDERS), None):
        raise QuickrollError(f"A pattern may hold {', '.join(PLACEHOLDERS)} and *, as in {EXAMPLE}, but not {wrong}.")
    expression = ""
    for place, part in enumerate(parts):
        if place % 2 == 0:
            expression += re.escape(part)
        elif part in PLACEHOLDERS and part in parts[1:place:2]:
            expression += f"((?P={part[1:-1]}))"
        elif part in PLACEHOLDERS:
            expression += f"(?P<{part[1:-1]}>{PLACEHOLDERS[part]})"
        else:
            expression += f"({MATCHES.get(part, '[^/]')})"
    as_glob = re.sub(r"\*?(\{\w*\}\*?)+", "*", "".join(parts))
    for path in matching_paths(as_glob) if wildcards else filter(Path.exists, [Path(pattern)]):
        found = re.fullmatch(expression, str(path))
        yield _read(path, found, wildcards, watch) if found else _Match(path, {}, [], "", {})


def _read(path: Path, found: re.Match[str], wildcards: list[str], watch: bool) -> _Match:
    text, given = str(path), found.groupdict()
    plain = [group for group, wildcard in enumerate(wildcards, 1) if wildcard not in PLACEHOLDERS]
    folder = path / "checkpoints" if (path / "checkpoints").is_dir() or wildcards else path
    if "step" not in given and (saved := whole_checkpoints(folder, watch)):
        return _Match(path, given, [found[group].strip("/") for group in plain], text, saved)
    if watch or not (span := found.span("step") if "step" in given else _step_in(text, found, plain)):
        return _Match(path, given, [], "", {})
    start, end = text.rfind("/", 0, span[0]) + 1, (text + "/").index("/", span[1])
    others = [found[group].strip("/") for group in plain if not start <= found.start(group) <= end]
    rest = text[end:].removesuffix("/pretrained_model")
    named = named_step(text[start:end])
    form = "" if "step" in given else named.training if named else f"{text[start : span[0]]}*{text[span[1] : end]}"
    place = (text[:start].rstrip("/") or ".") + rest
    return _Match(path, given, others, place, {step_number(text[slice(*span)]): path}, form)


def _step_in(text: str, found: re.Match[str], plain: list[int]) -> tuple[int, int] | None:
    """Find a number that is called a step, or else the only number of the last name that has a wildcard."""
    start = text.rfind("/", 0, found.start(plain[-1]) if plain else len(text)) + 1
    lone = LONE_NUMBER.fullmatch(text, start, (text + "/").index("/", start)) if plain or not found.lastindex else None
    if not (called := named_step(f"/{text}")):
        return lone.span(1) if lone else None
    if lone and called.span[1] <= start and step_number(lone[1]) != called.step:
        raise QuickrollError(f"The step of {text} may be {called.step} or {lone[1]}. Say which, as in {EXAMPLE}.")
    return called.span[0] - 1, called.span[1] - 1
