"""A LeRobot checkpoint on disk: what it is, found out without PyTorch."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from quickroll.bridge.configs import PLUGIN_FLAG, policy_config
from quickroll.bridge.imports import import_lerobot, load_plugin
from quickroll.core.errors import QuickrollError
from quickroll.core.flags import with_overrides
from quickroll.core.policy import LoadContext, Policy, PolicySource
from quickroll.policies import hub

PREPROCESSOR = "policy_preprocessor.json"
POSTPROCESSOR = "policy_postprocessor.json"
ADAPTER = "adapter_config.json"
BASIC_STEPS = {"rename_observations_processor", "to_batch_processor", "device_processor", "normalizer_processor"}
NOT_IN_EXPERIMENT = {
    *("device", "push_to_hub", "repo_id", "private", "tags", "license", "pretrained_path", "pretrained_revision"),
}


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise QuickrollError(f"Cannot read {path}: {error}. Copy or download the checkpoint again.") from None
    if not isinstance(content, dict):
        raise QuickrollError(f"{path} is not a JSON object. Copy or download the checkpoint again.")
    return content


def experiment_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if name not in NOT_IN_EXPERIMENT}


@dataclass
class Checkpoint(PolicySource):
    folder: Path
    overrides: dict[str, Any]
    given_rename_map: dict[str, str]
    base: Path | None = None  # The checkpoint under a PEFT adapter.
    plugin: str | None = None
    hub_origin: dict[str, str] = field(default_factory=dict)

    @classmethod
    def find(
        cls,
        path: str,
        flags: Mapping[str, Any],
        rename_map: dict[str, str],
        pinned_commit: Callable[[str, str], str | None],
    ) -> "Checkpoint":
        overrides = dict(flags)
        revision = str(overrides.pop("pretrained_revision", None) or "main")
        plugin = overrides.pop(PLUGIN_FLAG, None)
        origin = {}
        if hub.is_repository(path):
            folder = hub.download(path, pinned_commit(path, revision) or revision)
            origin = {"repository": path, "revision": revision, "commit": folder.name}
        else:
            folder = hub.local_folder(path)
        return cls(folder, overrides, rename_map, _adapter_base(folder), plugin, origin)

    def __post_init__(self) -> None:
        self.saved = read_json(self.folder / "config.json")
        if "type" not in self.saved:
            raise QuickrollError(f"{self.folder / 'config.json'} names no policy 'type', so it is not LeRobot's.")
        self.name = str(self.saved["type"])
        if self.base:
            self.saved["use_peft"] = True
        weights = [path for path in self.files() if path.suffix == ".safetensors"]
        for folder in filter(None, (self.folder, self.base)):
            if not any("model" in path.name for path in weights if path.parent == folder):
                raise QuickrollError(f"{folder} has no weights (model.safetensors). Copy or download it again.")
        for path in weights:
            _require_whole(path)
        self.gigabytes = 1 + 2 * sum(path.stat().st_size for path in weights) / 1e9
        if any(name.partition(".")[0] not in self.saved for name in self.overrides):
            self.lerobot_config()  # Likely a misspelt flag, which only LeRobot can tell for sure.

    def files(self) -> list[Path]:
        """All that loading may read. Folders inside, such as runs saved there, count only if they hold a tokenizer."""
        return [
            path
            for folder in filter(None, (self.folder, self.base))
            for path in sorted([*folder.glob("*"), *folder.glob("*tokenizer*/*")])
            if path.is_file() and path.suffix in (".safetensors", ".json", ".model", ".txt", ".jinja")
        ]

    @cached_property
    def preprocessor_steps(self) -> list[dict[str, Any]] | None:
        """None for an older checkpoint, which has no processor files."""
        path = self.folder / PREPROCESSOR
        return list(read_json(path).get("steps", [])) if path.exists() else None

    @property
    def rename_map(self) -> dict[str, str]:
        saved = (step.get("config", {}).get("rename_map") for step in self.preprocessor_steps or [])
        return self.given_rename_map or next(filter(None, saved), {})

    def experiment(self) -> dict[str, Any]:
        settings = experiment_settings(with_overrides(self.saved, self.overrides))
        return settings | {"weights": self._digest, "rename_map": self.rename_map}

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for path in self.files():
            if path.name == ADAPTER:  # Where the base lies does not matter, since its content is in here too.
                digest.update(json.dumps(read_json(path) | {"base_model_name_or_path": ""}, sort_keys=True).encode())
            elif path.name in (PREPROCESSOR, POSTPROCESSOR):
                digest.update(json.dumps(read_json(path), sort_keys=True).encode())
            elif path.suffix == ".safetensors":
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]

    def origin(self) -> dict[str, str]:
        return self.hub_origin

    def lerobot_config(self) -> Any:
        steps = {step.get("registry_name") for step in self.preprocessor_steps or []}
        import_lerobot(only_family=self.name if steps <= BASIC_STEPS and not (self.base or self.plugin) else None)
        load_plugin(self.plugin)
        saved = self.saved if "device" in self.overrides else self.saved | {"device": _best_device(self.saved)}
        config = policy_config(saved, self.overrides)
        asked = str(self.overrides.get("device", config.device))
        if asked != config.device:
            raise QuickrollError(f"--policy.device={asked} is not available here. Use --policy.device={config.device}.")
        return config

    def load(self, context: LoadContext) -> Policy:
        config = self.lerobot_config()
        from quickroll.policies.lerobot.loading import load_checkpoint

        return load_checkpoint(self, config, context)


def _best_device(saved: Mapping[str, Any]) -> str:
    """The saved device if it is here, as in LeRobot, but without its warning otherwise."""
    import torch

    device = str(saved.get("device"))
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    return device if available.get(device.partition(":")[0]) else next(name for name in available if available[name])


def _adapter_base(folder: Path) -> Path | None:
    if not (folder / ADAPTER).exists():
        return None
    adapter = read_json(folder / ADAPTER)
    base = adapter.get("base_model_name_or_path")
    if not base:
        raise QuickrollError(f"{folder / ADAPTER} does not name its base. Set 'base_model_name_or_path' in it.")
    try:
        return (
            hub.download(base, adapter.get("revision") or "main") if hub.is_repository(base) else hub.local_folder(base)
        )
    except QuickrollError as error:
        raise QuickrollError(f"The base that {folder / ADAPTER} names is missing. {error}") from None


def _require_whole(path: Path) -> None:
    try:
        with safe_open(path, framework="numpy"):
            pass
    except (SafetensorError, OSError) as error:
        raise QuickrollError(
            f"{path} is truncated or damaged ({error}). Copy or download it again; in a git clone, run `git lfs pull`."
        ) from None
