"""From `--policy.*` flags to a policy that is ready to load."""

from collections.abc import Callable, Mapping
from typing import Any

from quickroll.bridge.families import family_of
from quickroll.interfaces.errors import QuickrollError, unknown, unknown_flag
from quickroll.interfaces.notices import Notice, warning
from quickroll.interfaces.records import EnvSpec
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.checkpoint import Checkpoint
from quickroll.policies.python.entry import EntrySource
from quickroll.policies.python.robomimic import RobomimicSource, robomimic_checkpoint
from quickroll.policies.python.sb3 import StableBaselinesSource, saved_model
from quickroll.policies.scripted import ScriptedSource
from quickroll.process.gpus import unused_gpu_warnings, visible_gpus
from quickroll.settings.decoding import decode_value

NEED_NO_CHECKPOINT = ("expert", "random", "python", "remote")


class CheckpointSource(Checkpoint):
    """A checkpoint as a policy to run, which takes PyTorch."""

    def check(self, benchmark: Benchmark, sample: Callable[[], EnvSpec | None]) -> None:
        config = self.lerobot_config()
        from quickroll.policies.lerobot.loading import check_fit

        if shown := sample():
            check_fit(config, self.rename_map, benchmark, shown)

    def load(self, context: LoadContext) -> PolicyRunner:
        config = self.lerobot_config()
        for notice in self._on_an_idle_gpu() if str(config.device) == "cpu" else []:
            context.notify(notice)
        from quickroll.policies.lerobot.loading import load_checkpoint

        return load_checkpoint(self, config, context)

    def _on_an_idle_gpu(self) -> list[Notice]:
        if "device" in self.overrides:
            return []
        if self.device == "cpu" and visible_gpus():
            return [
                warning("the checkpoint's config names the CPU. Pass --policy.device=cuda to use the GPU.", "speed")
            ]
        return unused_gpu_warnings()


def open_policy(
    flags: Mapping[str, Any],
    rename_map: dict[str, str],
    benchmark: Benchmark,
    pinned_commit: Callable[[str, str], str | None] = lambda repository, revision: None,
) -> PolicySource:
    flags = dict(flags)
    kind, path, saved_path = (_pop_text(flags, name) for name in ("type", "path", "pretrained_path"))
    kind = (kind or ("python" if "entry" in flags and not path else "")).lower()
    if path is not None and kind in NEED_NO_CHECKPOINT:
        raise QuickrollError("Give --policy.path or --policy.type, not both. A checkpoint knows its own type.")
    if kind == "python":
        return EntrySource(flags, rename_map)
    if path and kind in ("", RobomimicSource.name) and (file := robomimic_checkpoint(path)):
        return RobomimicSource(file, flags, rename_map)
    if "python" in flags:
        raise QuickrollError(
            "--policy.python runs only a policy that --policy.entry=MODULE:NAME names, or a robomimic checkpoint. Add "
            "that flag in place of --policy.path and --policy.type, or drop --policy.python."
        )
    if path and kind in ("", StableBaselinesSource.name) and (file := saved_model(path)):
        return StableBaselinesSource(file, flags, rename_map)
    if path or saved_path:
        checkpoint = CheckpointSource.find(str(path or saved_path), flags, rename_map, pinned_commit, given_type=kind)
        if path and kind not in ("", checkpoint.name):
            raise QuickrollError(f"The checkpoint's type is '{checkpoint.name}'. Drop --policy.type={kind}.")
        return checkpoint
    if makers_flags := family_of(kind).makers_flags:
        if not (path := _pop_text(flags, makers_flags[0])):
            raise QuickrollError(f"--policy.type={kind} needs its weights: --policy.{makers_flags[0]}=PATH.")
        return CheckpointSource.find(path, flags, rename_map, pinned_commit, kind)
    if kind in ("expert", "random"):
        if extra := sorted(flags.keys() - {"device", "use_amp", "trust_remote_code"}):
            raise QuickrollError(f"--policy.type={kind} takes no --policy.{extra[0]}.")
        if kind == "expert" and not benchmark.has_expert:
            raise QuickrollError("This benchmark has no scripted expert. Use --policy.path or --policy.type=random.")
        return ScriptedSource("expert" if kind == "expert" else "random")
    if kind == "remote":
        from quickroll.policies.servers.remote import RemoteSource

        return RemoteSource(flags, rename_map)
    advice = "Pass --policy.path=CHECKPOINT, or --policy.type=expert, random, python or remote."
    if kind:
        raise unknown("policy type without a checkpoint", kind, NEED_NO_CHECKPOINT, advice)
    if flags:
        raise unknown_flag("policy.", next(iter(flags)), ["path", "type"], advice)
    raise QuickrollError(f"No policy is given. {advice}")


def _pop_text(flags: dict[str, Any], name: str) -> str | None:
    text = decode_value(str | None, flags.pop(name, None), f"--policy.{name}")
    return None if text is None else str(text).strip()
