"""Making sure that a checkpoint's weights really arrive in the model."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors import safe_open
from torch.overrides import TorchFunctionMode

from quickroll.bridge.families import family_of
from quickroll.interfaces.errors import QuickrollError
from quickroll.process.heap import zero
from quickroll.process.portable.patching import patched

COMPILED = "_orig_mod."
OLD_STATISTICS_PREFIXES = ("normalize_inputs", "normalize_targets", "unnormalize_outputs")
RANDOM_STARTS = ("normal_", "uniform_", "kaiming_uniform_")  # By name, since transformers wraps `torch.nn.init`.


class NoRandomStart(TorchFunctionMode):
    """Drawing the weights that the checkpoint is about to overwrite is most of a large model's loading time."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(weights := kwargs.get("tensor"), torch.nn.Parameter) and func.__name__ in RANDOM_STARTS:
            return _zeroed(weights)
        return func(*args, **kwargs)


def _zeroed(weights: torch.Tensor) -> torch.Tensor:
    """Without touching most of its memory, so that layers which are built and then dropped cost nothing."""
    if not (weights.is_cpu and weights.is_contiguous() and weights.ndim):
        return torch.nn.init.zeros_(weights)
    zero(weights.detach().view(-1).view(torch.uint8).numpy())
    return weights


def without_backbone_weights(config: Any) -> contextlib.AbstractContextManager[None]:
    """A published SmolVLA would download and convert SmolVLM's weights, all of which its checkpoint then replaces."""
    if config.type != "smolvla" or not config.load_vlm_weights:
        return contextlib.nullcontext()
    from lerobot.policies.smolvla import smolvlm_with_expert
    from transformers import AutoConfig, AutoModelForImageTextToText

    def from_pretrained(name: str, torch_dtype: str, low_cpu_mem_usage: bool = True, **where: Any) -> Any:
        backbone = AutoConfig.from_pretrained(name, **where)
        maker: Any = AutoModelForImageTextToText
        return maker.from_config(backbone, dtype=getattr(torch, torch_dtype)).eval()

    return patched(smolvlm_with_expert, AutoModelForImageTextToText=SimpleNamespace(from_pretrained=from_pretrained))


@contextlib.contextmanager
def requiring_all_weights(folder: Path, family: str) -> Iterator[None]:
    """LeRobot reports a failed load with one printed line, and goes on with an untrained model."""
    from lerobot.policies import PreTrainedPolicy

    load = torch.nn.Module.load_state_dict
    problems: list[str] = []
    missing: dict[Any, set[str]] = {}  # After all shards, for each policy that was loaded into.

    def watched(module: Any, state_dict: Any, strict: bool = True, **options: Any) -> Any:
        try:
            result = load(module, _named_as_in(module, state_dict), strict=False, **options)
        except RuntimeError as error:
            problems.append(" ".join(str(error).split())[:400])
            raise
        missing[module] = missing.get(module, set(result.missing_keys)) & set(result.missing_keys)
        return result

    with patched(PreTrainedPolicy, load_state_dict=watched):
        try:
            yield
        except RuntimeError:
            if not problems:
                raise
    for module, names in missing.items():
        if untrained := _untrained(module, sorted(names)):
            problems.append(f"{len(untrained)} tensors are not in the file, such as {untrained[0]}.")
    if family_of(family).swallows_load_errors and not missing:
        problems.append("LeRobot could not read model.safetensors.")
    if problems:
        raise QuickrollError(
            f"The weights in {folder} did not load: {problems[0]}\n"
            "Check that config.json belongs to them, and that no --policy.* flag changes the network's shape."
        )


def _named_as_in(module: Any, state_dict: Any) -> Any:
    """`torch.compile` puts a word into the names of a module's tensors, whether in training or now."""
    own = module.state_dict().keys()
    if not any(COMPILED in name for name in (*own, *state_dict)):
        return state_dict
    names = {name.replace(COMPILED, ""): name for name in own}
    return {names.get(name.replace(COMPILED, ""), name): tensor for name, tensor in state_dict.items()}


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
