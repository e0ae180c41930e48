"""A study: one evaluation for each combination of the varied flags and the seeds."""

import itertools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from quickroll.bridge import imports
from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import fingerprint
from quickroll.core.files import write_whole
from quickroll.core.limits import MAX_EPISODES, MAX_SEED, require_range
from quickroll.core.notices import Notice
from quickroll.core.progress import Progress
from quickroll.core.wording import count
from quickroll.run.folders import DEFAULT_ROOT, folder_name
from quickroll.run.session import Session
from quickroll.settings.flags import flag_name
from quickroll.settings.options import SETTING_FLAG, Settings
from quickroll.store.folder import store_paths
from quickroll.store.ownership import require_no_foreign_results
from quickroll.studies.race import Race, StopRule, run_candidates
from quickroll.tools.evaluation import export
from quickroll.views.labels import label_settings
from quickroll.views.pages.study import STUDY_PAGE, study_page
from quickroll.views.table.build import STUDY_FILE, PaperTable, paper_table

MAX_CELLS = 1000
SEED_STRIDE = MAX_EPISODES  # Episode i uses seed + i, and no run has more.
ITEM = re.compile(r"""[\[{(]|[\]})]|,|"(?:\\.|[^"\\])*"|'[^']*'""")


@dataclass(frozen=True)
class Study:
    folder: Path
    race: Race
    table: PaperTable


def read_variations(typed: Sequence[str]) -> dict[str, list[str]]:
    """From each `FLAG=A,B`."""
    varied = {}
    for text in typed:
        name, equals, values = text.strip().removeprefix("--").partition("=")
        name = flag_name(name)
        if not equals or not (items := _split(values)):
            raise QuickrollError(f"--vary takes a flag and its values, as in policy.n_action_steps=5,10, not '{text}'.")
        if name == "seed":
            raise QuickrollError("Neighbouring seeds share nearly all their episodes. Use --seeds=N, whose share none.")
        if not SETTING_FLAG.fullmatch(name) or name == "policy.api_key":
            raise QuickrollError(f"--vary cannot change '{name}'. Name a policy or env flag, as in policy.{name}.")
        if name in varied:
            raise QuickrollError(f"--vary names {name} twice. Give all its values in one.")
        varied[name] = items
    return varied


def _split(text: str) -> list[str]:
    """At the commas that are outside brackets and quotes."""
    cuts, depth = [-1], 0
    for match in ITEM.finditer(text):
        depth += (match[0] in "[{(") - (match[0] in "]})")
        if match[0] == "," and depth == 0:
            cuts.append(match.start())
    items = (text[start + 1 : end].strip() for start, end in itertools.pairwise([*cuts, len(text)]))
    return list(dict.fromkeys(filter(None, items)))


def study(
    settings: Settings, varied: dict[str, list[str]], seeds: int, rule: StopRule, progress: Progress
) -> Study | None:
    """None if it was left to SLURM."""
    require_range("--seeds", seeds, 1, min(MAX_CELLS, (MAX_SEED - settings.job.seed) // SEED_STRIDE + 1))
    if (cells := seeds * math.prod(map(len, varied.values()))) > MAX_CELLS:
        raise QuickrollError(f"This study has {cells:,} cells, over the limit of {MAX_CELLS:,}. Vary less.")
    if both := sorted(varied.keys() & settings.flags.keys() - settings.origins.keys()):
        raise QuickrollError(f"--{both[0]} is both given and varied. Drop one of the two.")
    if settings.eval.shard:
        raise QuickrollError("A study runs all of each cell. Drop --eval.shard_id, or use --backend=slurm.")
    folder = settings.job.output_dir or _default_folder(settings, varied)
    if store_paths(folder):
        raise QuickrollError(f"{folder} holds a run, and a study needs a folder of its own. Change --output_dir.")
    require_no_foreign_results(folder)
    imports.several_families = not varied.keys().isdisjoint(("policy.path", "policy.type"))

    combinations = [dict(zip(varied, values, strict=True)) for values in itertools.product(*varied.values())]
    labels = label_settings(combinations)
    all_seeds = [settings.job.seed + number * SEED_STRIDE for number in range(seeds)]
    with Session(progress) as session:
        candidates = {
            label: [
                session.plan(settings.changed(flags | _own_flags(folder, flags, label, seed, seeds)))
                for seed in all_seeds
            ]
            for label, flags in zip(labels, combinations, strict=True)
        }
        listed = [
            {"folder": plan.folder.name, "flags": flags, "seed": plan.settings.job.seed}
            for flags, plans in zip(combinations, candidates.values(), strict=True)
            for plan in plans
        ]

        def begin() -> None:
            progress.notice(Notice(f"A study of {count(cells, 'cell')} in {folder}"))
            write_whole(
                folder / STUDY_FILE, json.dumps({"cells": listed, "varied": varied, "seeds": all_seeds}, indent=2)
            )

        race = run_candidates(session, dict(candidates), rule, begin)
    if race is None:
        return None
    summaries = [summary for own in race.summaries.values() for summary in own]
    for plan, summary in zip(itertools.chain(*candidates.values()), summaries, strict=True):
        export(plan, summary, progress)
    table = paper_table(summaries)
    write_whole(folder / STUDY_PAGE, study_page(settings.job.job_name or folder.name, table, race.verdict))
    return Study(folder, race, table)


def _own_flags(folder: Path, flags: dict[str, str], label: str, seed: int, seeds: int) -> dict[str, object]:
    """A cell's folder depends on its own values alone, so that a study with more of them finds it again."""
    words = [f"{name.rpartition('.')[2]}-{_word(value)}" for name, value in sorted(flags.items())]
    name = "_".join([*words, f"seed-{seed}"])
    name = name if len(name.encode()) < 200 else f"{fingerprint(flags)}_seed-{seed}"
    return {"seed": seed, "output_dir": folder / name, "job_name": label + (f", seed {seed}" if seeds > 1 else "")}


def _word(value: str) -> str:
    tail = folder_name(value.removesuffix("/").removesuffix("/pretrained_model").rpartition("/")[2][-30:])
    return tail if tail == value else f"{tail}-{fingerprint({'value': value})[:6]}"


def _default_folder(settings: Settings, varied: dict[str, list[str]]) -> Path:
    fixed = {name: value for name, value in settings.public_flags.items() if SETTING_FLAG.fullmatch(name)}
    identity = {"fixed": {name: fixed[name] for name in fixed.keys() - {"policy.device"}}, "varied": sorted(varied)}
    name = settings.job.job_name or "_".join(name.rpartition(".")[2] for name in sorted(varied)) or "seeds"
    return DEFAULT_ROOT / f"study_{folder_name(name)}_{fingerprint(identity | {'seed': settings.job.seed})}"
