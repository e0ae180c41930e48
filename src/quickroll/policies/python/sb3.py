"""`--policy.path=model.zip`: a saved Stable-Baselines3 model, with its `VecNormalize` statistics."""

import base64
import hashlib
import io
import json
import pkgutil
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError, describe, not_installed, require_range
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource
from quickroll.interfaces.simulation import installed_versions
from quickroll.policies.python.portable.known import NONE
from quickroll.policies.python.portable.old_gym import unpickled
from quickroll.policies.python.runner import MAX_HISTORY, load_here
from quickroll.process.portable.randomness import Randomness
from quickroll.settings.decoding import as_path, decode

# A file does not name its algorithm. Any algorithm with the same class of policy chooses the same actions.
ALGORITHMS = {
    "stable_baselines3.common.policies": "stable_baselines3:PPO",
    "stable_baselines3.dqn.policies": "stable_baselines3:DQN",
    "stable_baselines3.sac.policies": "stable_baselines3:SAC",
    "stable_baselines3.td3.policies": "stable_baselines3:TD3",
    "sb3_contrib.ars.policies": "sb3_contrib:ARS",
    "sb3_contrib.common.maskable.policies": "sb3_contrib:MaskablePPO",
    "sb3_contrib.common.recurrent.policies": "sb3_contrib:RecurrentPPO",
    "sb3_contrib.crossq.policies": "sb3_contrib:CrossQ",
    "sb3_contrib.qrdqn.policies": "sb3_contrib:QRDQN",
    "sb3_contrib.tqc.policies": "sb3_contrib:TQC",
}
# The other pickles in a file are for training, and a schedule's holds the byte code of the Python that saved it.
TO_ACT = ("policy_class", "policy_kwargs", "observation_space", "action_space", "_last_original_obs")
NO_TRAINING: dict[str, Any] = {
    **dict.fromkeys(("learning_rate", "clip_range", "delta_std"), 0.0),
    "train_freq": 1,
    "buffer_size": 1,
    "optimize_memory_usage": False,
    "n_envs": 1,
    "replay_buffer_kwargs": {},
    "seed": None,
    "verbose": 0,
}
TO_PREDICT = ("deterministic", "frame_stack")
PINNED = {"stable_baselines3", "sb3_contrib", "torch"}
THE_WORD = re.compile(r"vec_?norm(ali[sz]e)?")


@dataclass(frozen=True)
class Flags:
    vec_normalize: str = ""
    deterministic: bool = True
    frame_stack: int = 1
    device: str = "cpu"


def saved_model(path: str) -> Path | None:
    """The file, if `path` names one as Stable-Baselines3 takes it: with or without its ".zip"."""
    file = as_path(path, "--policy.path")
    if file.suffix.lower() == ".zip" and not file.is_dir():
        return file
    whole = Path(f"{file}.zip")
    return whole if whole.is_file() and not (file / "config.json").exists() and _is_a_model(whole) else None


class StableBaselinesSource(PolicySource):
    """It holds the content of its files, so what is hashed is what is loaded, here or on another machine."""

    name, batches, unverifiable = "sb3", False, ""

    def __init__(self, file: Path, flags: Mapping[str, Any], rename_map: dict[str, str]) -> None:
        self._file, self._flags, self._rename_map = file.absolute(), decode(Flags, flags, "policy."), rename_map
        require_range("--policy.frame_stack", self._flags.frame_stack, 1, MAX_HISTORY)
        self._model, self.device = _read(file, "--policy.path"), self._flags.device
        try:
            self._data = json.loads(zipfile.ZipFile(io.BytesIO(self._model)).read("data"))
            described = str(self._data["policy_kwargs"]) + f"<class '{self._data['policy_class'].get('__module__')}"
        except Exception as error:
            raise QuickrollError(
                f"{file} is not a whole Stable-Baselines3 model ({describe(error)}). If it is an archive of a "
                "checkpoint, unpack it and name the folder."
            ) from None
        if not installed_versions(["stable-baselines3"]):
            raise not_installed("Stable-Baselines3", "sb3")
        if set(re.findall(r"<(?:class '(?!dict')|function )(\S\w*)", described)) - PINNED:
            self.unverifiable = "the model has classes of your own, which may have changed unseen"
        named = self._flags.vec_normalize.strip()
        self._wants_none = named.lower() == NONE
        # An on-policy model records that it was trained without statistics, so any beside it are another model's.
        is_on_policy = "gae_lambda" in self._data and self._data.get("num_timesteps")
        had_none = is_on_policy and self._data.get("_last_original_obs", "") is None
        self._statistics_file = None
        if not (self._wants_none if named else had_none):
            self._statistics_file = as_path(named, "--policy.vec_normalize") if named else _statistics_of(file)
        self._statistics = _read(self._statistics_file, "--policy.vec_normalize") if self._statistics_file else None

    def experiment(self) -> dict[str, Any]:
        return {
            "type": self.name,
            "weights": hashlib.sha256(self._model).hexdigest()[:16],
            "vec_normalize": hashlib.sha256(self._statistics).hexdigest()[:16] if self._statistics else None,
            "deterministic": self._flags.deterministic,
            "frame_stack": self._flags.frame_stack,
            "packages": installed_versions(["stable-baselines3"]),
        }

    def locating_flags(self) -> dict[str, str]:
        is_named = self._statistics_file and self._flags.vec_normalize
        statistics = {"vec_normalize": str(Path(str(self._statistics_file)).absolute())} if is_named else {}
        return {"path": str(self._file)} | statistics

    def load(self, context: LoadContext) -> PolicyRunner:
        try:
            with Randomness(0).in_use():
                model = self._loaded()
        except Exception as error:
            raise QuickrollError(
                f"Cannot load {self._file}: {describe(error)}\nInstall what it needs, or load it in a Python file of "
                "your own and name the model with --policy.entry=FILE.py:NAME."
            ) from error
        if self._statistics_file:
            context.notify(Notice(f"The VecNormalize statistics are those of {self._statistics_file}."))
        statistics = NONE if self._wants_none else self._statistics
        arguments = {"vec_normalize": statistics} | {name: getattr(self._flags, name) for name in TO_PREDICT}
        return load_here(model, arguments, {}, self._rename_map, context)

    def _loaded(self) -> Any:
        pickles = {name: one for name, one in self._data.items() if isinstance(one, dict) and ":serialized:" in one}
        given: dict[str, Any] = dict.fromkeys(pickles)
        for name, one in pickles.items():
            if name in TO_ACT or "numpy." in one[":type:"]:
                given[name] = unpickled(base64.b64decode(one[":serialized:"]))
        homes = [base.__module__ for base in given["policy_class"].__mro__]
        algorithm = pkgutil.resolve_name(next(ALGORITHMS[home] for home in homes if home in ALGORITHMS))
        return algorithm.load(io.BytesIO(self._model), device=self.device, custom_objects=given | NO_TRAINING)


def _statistics_of(model: Path) -> Path | None:
    """Look beside the model, and in the folders in which the RL Zoo saves them. A file counts by its content."""
    home = model.parent
    zoos = [home / model.stem] if (home / model.stem).is_dir() else [one.parent for one in home.glob("*/args.yml")]
    found = [file for folder in (home, *zoos) for file in sorted(folder.glob("*.pkl")) if _holds_statistics(file)]
    own = [file for file in found if _name_of(file) == _name_of(model) or file.parent == home / model.stem]
    is_only_model = not any(_is_a_model(other) for other in home.glob("*.zip") if other != model)
    shared = found if len(found) == 1 and (is_only_model or not _name_of(found[0])) else []
    if found and len(own or shared) != 1:
        raise QuickrollError(
            f"It is not clear which VecNormalize statistics belong to {model}. Pass --policy.vec_normalize with one of "
            f"{', '.join(map(str, found[:5]))}, or --policy.vec_normalize={NONE} if it was trained without."
        )
    return next(iter(own or shared), None)


def _name_of(file: Path) -> list[str]:
    """`CheckpointCallback` saves "rl_model_vecnormalize_100_steps.pkl" beside "rl_model_100_steps.zip"."""
    return re.findall(r"[a-z]+|\d+", THE_WORD.sub("", file.stem.lower()))


def _holds_statistics(file: Path) -> bool:
    with file.open("rb") as opened:
        return b"VecNormalize" in opened.read(200)


def _is_a_model(file: Path) -> bool:
    return zipfile.is_zipfile(file) and zipfile.Path(file, "policy.pth").exists()


def _read(file: Path, flag: str) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise QuickrollError(f"Cannot read {file}, which {flag} names: {error.strerror}.") from None
