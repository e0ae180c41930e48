"""What a study varies, from its command line, its config file, or the folder of an earlier start."""

import itertools
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import MAX_EPISODES, MAX_SEED, QuickrollError, require_range
from quickroll.interfaces.notices import count
from quickroll.reports.labels import PATH_FLAGS
from quickroll.reports.table.finding import matching_paths
from quickroll.results.store.folder import read_folders
from quickroll.results.store.study_file import StudyFile, read_study
from quickroll.run.resuming import consented, names_a_run, require_consent
from quickroll.settings import notation
from quickroll.settings.decoding import decode, decode_value
from quickroll.settings.flags import (
    Flags,
    flag_name,
    flatten,
    parse_arguments,
    split_values,
    to_arguments,
    with_config_file,
)
from quickroll.settings.options import SETTING_FLAG, Settings
from quickroll.settings.secrets import hidden
from quickroll.studies.race import StopRule

MAX_CELLS = 1000
SEED_STRIDE = MAX_EPISODES  # Episode i uses seed + i, and no run has more.
ROWS_EXAMPLE = "rows: {Ours: [{policy.path: ours_1}, {policy.path: ours_2}]}"


@dataclass(frozen=True)
class Design:
    settings: Settings  # What all cells share.
    varied: dict[str, list[str]]
    n_seeds: int = 1
    rule: StopRule = field(default_factory=StopRule)
    rows: dict[str, list[dict[str, str]]] = field(default_factory=dict)  # The flags of each run of each named row.

    def __post_init__(self) -> None:
        settings, own = self.settings, {name for runs in self.rows.values() for flags in runs for name in flags}
        if not (self.varied or self.rows) and self.n_seeds == 1:
            raise QuickrollError("Nothing is varied. Add --vary FLAG=A,B or --seeds=N, or use `quickroll eval`.")
        require_range("--seeds", self.n_seeds, 1, min(MAX_CELLS, (MAX_SEED - settings.job.seed) // SEED_STRIDE + 1))
        runs = sum(map(len, self.rows.values())) or 1
        if (cells := self.n_seeds * runs * math.prod(map(len, self.varied.values()))) > MAX_CELLS:
            raise QuickrollError(
                f"This study has {count(cells, 'cell')}, over the limit of {MAX_CELLS:,}. Give fewer values or seeds."
            )
        typed = settings.flags.keys() - settings.origins.keys()
        if both := sorted((self.varied.keys() | own) & typed | self.varied.keys() & own):
            raise QuickrollError(f"--{both[0]} is both given and varied. Drop one of the two.")
        if settings.eval.shard:
            raise QuickrollError(
                "A study cannot run as one shard. Drop --eval.shard_id. To divide it, use --backend=slurm."
            )
        if self.rule.stop == "decided" and runs > len(self.rows) > 0:
            raise QuickrollError(
                "--stop=decided compares single policies, and a row of this study has several runs. "
                "Drop --stop=decided, or give each row one run."
            )

    @property
    def seeds(self) -> list[int]:
        return [self.settings.job.seed + number * SEED_STRIDE for number in range(self.n_seeds)]

    def combinations(self) -> list[tuple[str, dict[str, str]]]:
        """The name of each cell's row, if it has one, and the cell's own flags."""
        runs = [(name, flags) for name, own in self.rows.items() for flags in own] or [("", {})]
        values = list(itertools.product(*self.varied.values()))
        return [(name, flags | dict(zip(self.varied, one, strict=True))) for name, flags in runs for one in values]

    def command(self) -> str:
        """With the flags that all cells share."""
        own = ("output_dir", *self.varied)
        shared = {name: value for name, value in self.settings.stored_flags().items() if name not in own}
        return shlex.join(["quickroll", "study", *to_arguments(shared | {"seeds": self.n_seeds} | vars(self.rule))])


def read_design(flags: Flags, typed_variations: Sequence[str]) -> Design:
    """The command line wins over the config file. If neither says what to run, the study in the folder goes on."""
    flags, origins = with_config_file(flags)
    varied = _saved_variations(flags.pop("vary", {})) | read_variations(typed_variations)
    rows = _read_rows(flags.pop("rows", {}))
    folder = decode_value(Path | None, flags.get("output_dir"), "--output_dir")
    earlier = read_study(folder) if folder and not (rows or names_a_run(flags)) else None
    if folder and earlier and (not names_a_run(varied) or varied.keys() <= earlier.varied.keys()):
        require_consent({name: ",".join(own) for name, own in earlier.varied.items()}, varied, folder, "--vary ")
        for own in itertools.chain(*earlier.rows.values()):
            require_consent(own, {}, folder, "the study's --config_path, which has ")
        varied, rows = earlier.varied | varied, earlier.rows
        stored = consented(_shared_flags(earlier, folder), flags, folder)
        replaced = {*varied, *(["margin"] if "stop" in flags else [])}  # A margin belongs to its stop rule.
        flags = {name: value for name, value in stored.items() if name not in replaced} | flags
    n_seeds = decode_value(int, flags.pop("seeds", 1), "--seeds")
    rule = decode(StopRule, {name: flags.pop(name) for name in ("stop", "margin") if name in flags})
    return Design(Settings.from_flags(flags, origins), varied, n_seeds, rule, rows)


def _shared_flags(study: StudyFile, folder: Path) -> Flags:
    if study.command:
        return parse_arguments(shlex.split(study.command))[0]
    # A study of format 2 has them only in its cells.
    cells = [run for cell in study.cells if (run := read_folders([folder / cell.folder], False)).commands]
    if not cells:
        raise QuickrollError(f"No cell of the study in {folder} has begun. Run its whole command again.")
    longest = parse_arguments(shlex.split(max(cells, key=lambda run: run.request.n_episodes).request.command))[0]
    if "eval.precision" not in longest and any(run.latest.usage.get("stop") for run in cells):
        raise QuickrollError(
            f"The study in {folder} ran with --stop=decided under an earlier version of quickroll, which did not "
            "record its rule or its number of episodes. Run its whole command again."
        )
    own = ("output_dir", "job_name", *study.varied)
    shared = {name: value for name, value in longest.items() if name not in own}
    return shared | {"seed": study.seeds[0], "seeds": len(study.seeds)}


def read_variations(typed: Sequence[str]) -> dict[str, list[str]]:
    """From each `FLAG=A,B`."""
    varied: dict[str, list[str]] = {}
    for text in typed:
        name, equals, values = text.strip().removeprefix("--").partition("=")
        if not equals or not (items := split_values(values)):
            raise QuickrollError(f"--vary takes a flag and its values, as in policy.n_action_steps=5,10, not '{text}'.")
        if (name := _varying_flag(name)) in varied:
            raise QuickrollError(f"--vary names {name} twice. Give all its values in one.")
        varied[name] = _expanded(name, items)
    return varied


def _expanded(flag: str, values: Sequence[str]) -> list[str]:
    """A path with wildcards stands for all that it matches. An `env.*` value without a slash is the benchmark's own."""
    expanded: list[str] = []
    for value in values:
        may_be_a_path = ("/" in value or flag.startswith("policy.")) and re.search(r"[*?]|/.*\[", value)
        matches = matching_paths(value) if may_be_a_path else []
        if may_be_a_path and not matches and "*" in value and flag in PATH_FLAGS:
            raise QuickrollError(f"No path matches '{value}' in --vary {flag}. Check it with `ls -d {value}`.")
        expanded += list(map(str, matches)) or [value]
    return list(dict.fromkeys(expanded))


def _saved_variations(saved: Any) -> dict[str, list[str]]:
    if not isinstance(saved, Mapping):
        return read_variations(list(map(str, saved if isinstance(saved, list) else [saved])))
    varied = {}
    for name, values in _flags_in(saved).items():
        if not (items := list(map(_as_typed, values)) if isinstance(values, list) else split_values(_as_typed(values))):
            raise QuickrollError(f"Under 'vary', {name} has no values. Give them as a list, such as [5, 10].")
        varied[name] = _expanded(name, items)
    return varied


def _read_rows(saved: Any) -> dict[str, list[dict[str, str]]]:
    rows = (
        {str(name).strip(): own if isinstance(own, list) else [own] for name, own in saved.items()}
        if isinstance(saved, Mapping)
        else {"": []}
    )
    if not all(name and runs and all(isinstance(run, Mapping) and run for run in runs) for name, runs in rows.items()):
        raise QuickrollError(
            f"'rows' in a config file gives each row's name and its runs' flags, as in {ROWS_EXAMPLE}."
        )
    rows = {
        name: [{flag: _as_typed(value) for flag, value in _flags_in(run).items()} for run in runs]
        for name, runs in rows.items()
    }
    runs = [sorted(run.items()) for own in rows.values() for run in own]
    if twice := next((run for place, run in enumerate(runs) if run in runs[:place]), None):
        raise QuickrollError(f"'rows' has the run {hidden(dict(twice))} twice. A run can count only once.")
    return rows


def _flags_in(saved: Mapping[Any, Any]) -> Flags:
    named = flatten({flag_name(str(name)): value for name, value in saved.items()})
    return {_varying_flag(name): value for name, value in named.items()}


def _as_typed(value: Any) -> str:
    return str(value).strip() if isinstance(value, str) else notation.write(value)


def _varying_flag(typed: str) -> str:
    if (name := flag_name(typed)) == "seed":
        raise QuickrollError(
            "The seed cannot be varied by value, because neighbouring seeds share nearly all their episodes. "
            "Use --seeds=N, which chooses seeds that share none."
        )
    if not SETTING_FLAG.fullmatch(name) or name == "policy.api_key":
        raise QuickrollError(
            f"A study cannot change '{name}'. It can vary policy.* and env.* flags other than policy.api_key, "
            "and eval.latency, eval.max_episode_steps, rename_map and tf32."
        )
    return name
