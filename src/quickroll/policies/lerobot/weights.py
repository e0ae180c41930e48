"""Making sure that a checkpoint's weights really arrive in the model."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from safetensors import safe_open
from torch.overrides import TorchFunctionMode

from quickroll.core.errors import QuickrollError

SILENT_FAMILIES = ("pi0", "pi05", "pi0_fast")  # Their loaders swallow every exception.
OLD_STATISTICS_PREFIXES = ("normalize_inputs", "normalize_targets", "unnormalize_outputs")
RANDOM_STARTS = ("normal_", "uniform_", "kaiming_uniform_")  # By name, since transformers wraps `torch.nn.init`.


class NoRandomStart(TorchFunctionMode):
    """Drawing the weights that the checkpoint is about to overwrite is most of a large model's loading time."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(weights := kwargs.get("tensor"), torch.nn.Parameter) and func.__name__ in RANDOM_STARTS:
            return torch.nn.init.zeros_(weights)
        return func(*args, **kwargs)


@contextlib.contextmanager
def requiring_all_weights(folder: Path, family: str) -> Iterator[None]:
    """LeRobot reports a failed load with one printed line, and goes on with an untrained model."""
    from lerobot.policies import PreTrainedPolicy

    load = torch.nn.Module.load_state_dict
    problems: list[str] = []
    attempted = False

    def watched(module: Any, state_dict: Any, strict: bool = True, **options: Any) -> Any:
        nonlocal attempted
        attempted = True
        try:
            result = load(module, state_dict, strict=False, **options)
        except RuntimeError as error:
            problems.append(" ".join(str(error).split())[:400])
            raise
        if missing := _untrained(module, result.missing_keys):
            problems.append(f"{len(missing)} tensors are not in the file, such as {missing[0]}.")
        return result

    with patch.object(PreTrainedPolicy, "load_state_dict", watched):
        try:
            yield
        except RuntimeError:
            if not problems:
                raise
    if family in SILENT_FAMILIES and not attempted:
        problems.append("LeRobot could not read model.safetensors.")
    if problems:
        raise QuickrollError(
            f"The weights in {folder} did not load: {problems[0]}\n"
            "Check that config.json belongs to them, and that no --policy.* flag changes the network's shape."
        )


def _untrained(module: Any, missing: list[str]) -> list[str]:
    """A tensor that is tied to a loaded one is saved once. A language head that is never used is left out too."""
    tensors = module.state_dict()
    loaded = {tensors[name].untyped_storage().data_ptr() for name in tensors.keys() - missing}
    return [
        name for name in missing if tensors[name].untyped_storage().data_ptr() not in loaded and "lm_head" not in name
    ]


def require_adapter_weights(policy: Any, folder: Path) -> None:
    from peft import get_peft_model_state_dict

    with safe_open(folder / "adapter_model.safetensors", framework="pt") as file:
        missing = sorted(get_peft_model_state_dict(policy, save_embedding_layers=False).keys() - file.keys())
    if missing:
        raise QuickrollError(
            f"The adapter in {folder} lacks {len(missing)} tensors, such as {missing[0]}. Save it again."
        )


def statistics_in_weights(folder: Path, features: list[str]) -> dict[str, dict[str, torch.Tensor]]:
    """An older checkpoint keeps them in buffers that are named after the features, with "_" for "."."""
    buffers = {f"buffer_{name.replace('.', '_')}": name for name in features}
    statistics: dict[str, dict[str, torch.Tensor]] = {}
    with safe_open(folder / "model.safetensors", framework="pt") as file:
        for key in file.keys():  # noqa: SIM118
            parts = key.split(".")
            if len(parts) == 3 and parts[0] in OLD_STATISTICS_PREFIXES and parts[1] in buffers:
                statistics.setdefault(buffers[parts[1]], {})[parts[2]] = file.get_tensor(key)
    return statistics
