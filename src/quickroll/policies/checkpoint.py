"""A LeRobot checkpoint on disk: what it is, found out without PyTorch."""

import contextlib
import hashlib
import importlib
import json
import os
import re
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open

from quickroll.bridge.configs import PLUGIN_FLAG, policy_config
from quickroll.bridge.families import family_of
from quickroll.bridge.imports import import_lerobot, importing, load_plugin
from quickroll.bridge.versions import require_lerobot
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.notices import Notice, Notify, warning
from quickroll.interfaces.runner import PolicySource
from quickroll.policies import hub
from quickroll.process.files import file_hash, read_at_most
from quickroll.process.gpus import why_pytorch_lacks_the_gpu
from quickroll.process.timing import start_up_phase
from quickroll.results.identity import as_run
from quickroll.settings import notation
from quickroll.settings.decoding import decode_value, with_overrides

PREPROCESSOR = "policy_preprocessor.json"
POSTPROCESSOR = "policy_postprocessor.json"
ADAPTER = "adapter_config.json"
BASIC_STEPS = {"rename_observations_processor", "to_batch_processor", "device_processor", "normalizer_processor"}
LANGUAGE_MODEL_STEPS = {"tokenizer_processor", "relative_actions_processor"}
NOT_IN_EXPERIMENT = {
    *("device", "push_to_hub", "repo_id", "private", "tags", "license", "pretrained_path", "pretrained_revision"),
    *("trust_remote_code", "checkpoint_force_download"),
}
SIDE_FILES = re.compile(r"token|vocab|merges|template|processor_config|stat(s|istics)|embodiment|recipe|\.model$")
NAMES_A_FOLDER = re.compile(r"tokenizer|(model|encoder|processor)_(name|id)|vlm_base")
ONLY_FOR_TRAINING = re.compile(r"optimizer_|scheduler_(warmup|decay|name)")
ACCELERATORS = ("cuda", "mps", "xpu")
SLOW_TO_HASH_BYTES = 500_000_000
MAX_JSON_BYTES = 20_000_000


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = notation.read_json(read_at_most(path, MAX_JSON_BYTES))
    except ValueError as error:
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
    foreign_family: str = ""  # If set, the folder is not LeRobot's, and the flags are the whole config.
    given_type: str = ""  # From --policy.type, for a config.json that names none.
    hashed: str = ""  # Its `content` when it was planned, which is what its episodes are stored under.

    replicas = "automatic"
    unverifiable = ""

    @classmethod
    def find(
        cls,
        path: str,
        flags: Mapping[str, Any],
        rename_map: dict[str, str],
        pinned_commit: Callable[[str, str], str | None],
        foreign_family: str = "",
        given_type: str = "",
    ) -> Self:
        overrides = dict(flags)
        _, revision_flag = family_of(foreign_family).makers_flags or ("", "pretrained_revision")
        revision = decode_value(str | None, overrides.pop(revision_flag, None), f"--policy.{revision_flag}") or "main"
        plugin = overrides.pop(PLUGIN_FLAG, None)
        origin = {}
        if hub.is_repository(path):
            require_lerobot()  # Before gigabytes are downloaded.
            folder = hub.download(path, pinned_commit(path, revision) or revision)
            origin = {"repository": path, "revision": revision, "commit": folder.name}
        else:
            folder = hub.local_folder(path)
        return cls(folder, overrides, rename_map, _adapter_base(folder), plugin, origin, foreign_family, given_type)

    def __post_init__(self) -> None:
        require_lerobot()
        self.saved: dict[str, Any] = (
            {"type": self.foreign_family} if self.foreign_family else read_json(self.folder / "config.json")
        )
        self._type_is_given = "type" not in self.saved
        if self._type_is_given:
            self._require_given_type()
            self.saved["type"] = self.given_type
        self.name = str(self.saved["type"])
        if self.base:
            self.saved["use_peft"] = True
        weights = [path for path in self.files() if path.suffix == ".safetensors"]
        for folder in filter(None, (self.folder, self.base)):
            if not any("model" in path.name for path in weights if path.parent == folder):
                raise _no_weights(folder)
        for path in weights:
            _require_whole(path)
        self._require_named_files()
        self.device = str(self.overrides.get("device", self.saved.get("device")))
        self.weights_gigabytes = sum(path.stat().st_size for path in weights) / 1e9
        self.gigabytes = 1 + 2 * self.weights_gigabytes
        if any(name.partition(".")[0] not in self.saved for name in self.overrides):
            self.lerobot_config()  # Likely a misspelt flag, which only LeRobot can tell for sure.

    @property
    def foreign_flag(self) -> str:
        return (family_of(self.foreign_family).makers_flags or ("",))[0]

    def _require_given_type(self) -> None:
        config = self.folder / "config.json"
        if "input_features" not in self.saved:
            makers_flags = family_of(self.given_type).makers_flags
            advice = (
                f"For its makers' own files, pass the folder as --policy.{makers_flags[0]} and not as --policy.path."
                if makers_flags
                else "Convert it to a LeRobot checkpoint, or run it with --policy.entry or on a policy server."
            )
            raise QuickrollError(
                f"{config} names no policy 'type' and no 'input_features', so it is not LeRobot's. {advice}"
            )
        if not self.given_type:
            raise QuickrollError(f"{config} names no policy 'type'. Say which it is, as in --policy.type=diffusion.")

    def _require_named_files(self) -> None:
        """A copy or a download that was cut short has some of its files, each of them whole."""
        names = [name for index in self.folder.glob("*.index.json") for name in _shards(read_json(index))]
        if any((self.folder / name).exists() for name in (PREPROCESSOR, POSTPROCESSOR)):
            names += [PREPROCESSOR, POSTPROCESSOR]
        for step in self._steps:
            names += filter(None, [step.get("state_file"), *step.get("artifacts", {}).values()])
        if absent := [name for name in names if not (self.folder / str(name)).exists()]:
            raise QuickrollError(f"{self.folder} lacks {absent[0]}. Copy or download the checkpoint again.")

    @cached_property
    def _steps(self) -> list[dict[str, Any]]:
        paths = (self.folder / name for name in (PREPROCESSOR, POSTPROCESSOR))
        return [step for path in paths if path.exists() for step in _steps_in(path)]

    def files(self) -> list[Path]:
        """All that loading may read."""
        declared = [self.folder / name for step in self._steps for name in step.get("artifacts", {}).values()]
        inside = (path for root in declared for path in sorted([root, *root.rglob("*")]) if path.is_file())
        return list(dict.fromkeys([*self._usual_files(), *inside]))

    def _usual_files(self) -> list[Path]:
        """Folders inside, such as runs saved there, count only if they hold a tokenizer."""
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
        return _steps_in(path) if path.exists() else None

    @property
    def saved_rename_map(self) -> dict[str, str]:
        saved = (step.get("config", {}).get("rename_map") for step in self.preprocessor_steps or [])
        return next(filter(None, saved), {})

    @property
    def rename_map(self) -> dict[str, str]:
        return self.given_rename_map or self.saved_rename_map

    @contextlib.contextmanager
    def hashing(self, loads_here: bool) -> Iterator[None]:
        """Hash its files on another thread meanwhile. While that still goes on, import what loading will need."""

        def hash_files() -> None:
            with contextlib.suppress(Exception):  # `experiment` meets it again, so that errors keep their order.
                self.hashed = self.hashed or self.content()

        is_slow = sum(path.stat().st_size for path in self.files()) > SLOW_TO_HASH_BYTES
        thread = threading.Thread(target=hash_files, daemon=True)
        thread.start()
        yield
        for library in ("torch", "torchvision") if loads_here and is_slow else ():
            if thread.is_alive():
                with contextlib.suppress(ImportError), importing():
                    importlib.import_module(library)
        with start_up_phase("hashes"):
            thread.join()

    def experiment(self) -> dict[str, Any]:
        settings = experiment_settings(with_overrides(self.saved, self.overrides, "policy."))
        self.hashed = self.hashed or self.content()
        return settings | {"weights": self.digest, "rename_map": self.rename_map}

    def idle_flags(self) -> dict[str, str]:
        """The flags that change its config and none of its actions, each with what to do instead."""
        config = with_overrides(self.saved, self.overrides, "policy.")
        changed = [name for name in self.overrides if config[head := name.partition(".")[0]] != self.saved.get(head)]
        idle = {name: "Drop it. Only training reads it." for name in changed if ONLY_FOR_TRAINING.match(name)}
        if self.preprocessor_steps is not None and family_of(self.name).keeps_saved_processors:
            advice = f"Drop it. The checkpoint's own {PREPROCESSOR} and {POSTPROCESSOR} decide that."
            idle |= {name: advice for name in changed if name.partition(".")[0] == "normalization_mapping"}
        most = as_run({"policy": config})["policy"].get("n_action_steps")
        if "n_action_steps" in changed and most != config["n_action_steps"]:
            idle["n_action_steps"] = f"A call of this policy gives {most} actions. Pass that number or a lower one."
        return idle

    def details(self) -> dict[str, Any]:
        """Tokenizers and the like: those in the checkpoint, and those in a folder of this machine that it names."""
        usual = self._usual_files()
        found = {
            str(path.relative_to(self.folder if path.is_relative_to(self.folder) else self.base or "")): path
            for path in self.files()
            if path not in usual or _is_side_file(path) or (self.foreign_family and path.name == "config.json")
        }
        for settings in (self.saved | self.overrides, *(step.get("config", {}) for step in self._steps)):
            for name, value in settings.items():
                if NAMES_A_FOLDER.search(name) and isinstance(value, str) and os.path.isdir(value):  # noqa: PTH112
                    found |= {f"{name}/{path.name}": path for path in Path(value).iterdir() if _is_side_file(path)}
        return {"files": {name: file_hash(path).hex()[:16] for name, path in found.items()}}

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in self._usual_files():
            if path.name == ADAPTER:  # Where the base lies does not matter, since its content is in here too.
                digest.update(json.dumps(read_json(path) | {"base_model_name_or_path": ""}, sort_keys=True).encode())
            elif path.name in (PREPROCESSOR, POSTPROCESSOR):
                digest.update(json.dumps(read_json(path), sort_keys=True).encode())
            elif path.suffix == ".safetensors":
                digest.update(file_hash(path))
        return digest.hexdigest()[:32]

    def content(self) -> str:
        return json.dumps([self.digest, self.details()], sort_keys=True)

    def require_unchanged(self) -> None:
        """Training may have saved over it since the run was planned."""
        if self.hashed and replace(self).content() != self.hashed:
            raise QuickrollError(
                f"The checkpoint in {self.folder} was overwritten after this command had started, so its episodes "
                "would be stored as those of the old weights. Run the command again, on a copy if training goes on."
            )

    @property
    def is_pinned_to_a_card(self) -> bool:
        return "device" in self.overrides and super().is_pinned_to_a_card  # A saved one is only where it was trained.

    def on_its_own_card(self) -> "Checkpoint":
        return replace(self, overrides=self.overrides | {"device": "cuda"}) if self.is_pinned_to_a_card else self

    def download(self, notify: Notify) -> None:
        config = experiment_settings(with_overrides(self.saved, self.overrides, "policy."))
        parts = hub.named_parts(config, reads_weights=config.get("load_vlm_weights") is not False)
        for step in self._steps:
            parts = hub.named_parts(step.get("config", {}), reads_weights=False) | parts
        for reference, with_weights in parts.items():
            notify(Notice(f"Fetching {reference}, which the checkpoint names, for nodes without a network."))
            try:
                hub.download_part(reference, with_weights)
            except Exception as error:  # The policy may never read it, or the nodes may have it.
                advice = "so a node without a network may not load the policy. Check `hf auth login`"
                notify(warning(f"{reference} cannot be fetched, {advice}. {describe(error).splitlines()[0]}", "advice"))

    def locating_flags(self) -> dict[str, str]:
        return {} if self.hub_origin else {self.foreign_flag or "path": str(self.folder)}

    def origin(self) -> dict[str, str]:
        return self.hub_origin

    def lerobot_config(self) -> Any:
        steps = {step.get("registry_name") for step in self.preprocessor_steps or []}
        steps = {step for step in steps - BASIC_STEPS if not str(step).startswith(f"{self.name}_")}
        if "transformers" in (family_of(self.name).libraries or ()):
            steps -= LANGUAGE_MODEL_STEPS
        import_lerobot(only_family=self.name if not steps and not (self.base or self.plugin) else None)
        load_plugin(self.plugin)
        saved = self.saved if "device" in self.overrides else self.saved | {"device": best_device(self.device)}
        if "device" in self.overrides and not _is_here(self.device):
            raise QuickrollError(
                f"--policy.device={self.device} is not available here. Use --policy.device={best_device()}. "
                f"{why_pytorch_lacks_the_gpu()}".strip()
            )
        overrides = self.overrides | ({self.foreign_flag: str(self.folder)} if self.foreign_flag else {})
        try:
            return policy_config(saved, overrides)
        except QuickrollError as error:
            if not self._type_is_given:
                raise
            raise QuickrollError(
                f"{self.folder / 'config.json'} names no policy 'type', and it does not load as --policy.type="
                f"{self.name}, so check that flag first. {error}"
            ) from None


def _no_weights(folder: Path) -> QuickrollError:
    """A distributed checkpoint's index is a pickle, so it is left to LeRobot's own command."""
    if any(folder.glob("*/*.distcp")):
        return QuickrollError(
            f"{folder} holds its weights only as a distributed (DCP) checkpoint. Convert it with LeRobot 0.7's "
            f"`lerobot-convert-dcp --checkpoint_dir={shlex.quote(str(folder))}`, then run the same command again."
        )
    return QuickrollError(f"{folder} has no weights (model.safetensors). Copy or download it again.")


def _steps_in(path: Path) -> list[dict[str, Any]]:
    steps = read_json(path).get("steps", [])
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise QuickrollError(f"{path} has no list of 'steps'. Copy or download the checkpoint again.")
    return steps


def _shards(index: Mapping[str, Any]) -> set[str]:
    return set(index.get("weight_map", {}).values())


def _is_side_file(path: Path) -> bool:
    named = SIDE_FILES.search(path.name) or "tokenizer" in path.parent.name
    return bool(named) and path.is_file() and path.suffix not in (".safetensors", ".bin", ".pt", ".pth")


def best_device(saved: str = "") -> str:
    """The saved device if it is here, as in LeRobot, but without its warning otherwise."""
    return next(filter(_is_here, [saved, *ACCELERATORS, "cpu"]))


def _is_here(device: str) -> bool:
    import torch

    kind, _, index = device.partition(":")
    if kind not in ACCELERATORS or not (index or "0").isdecimal():
        return device == "cpu"
    module = torch.get_device_module(kind)
    return bool(module.is_available() and int(index or 0) < module.device_count())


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
