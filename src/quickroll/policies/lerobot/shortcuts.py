"""Work that a policy does at every call, and that its actions do not need.

For example, pi0.5 encodes a blank frame for each camera that it lacks, and then masks the result. Each shortcut patches
the loaded network for a limited time, and is used only after the start-up check has held it to the plain path.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

import torch
from torchvision.ops import FrozenBatchNorm2d

from quickroll.bridge.families import family_of
from quickroll.policies.lerobot.cpu_layers import convolve_as_a_product, faster_layers, is_wide_convolution
from quickroll.policies.lerobot.model import Model
from quickroll.process.portable.patching import patched

SHORT_PROMPT = 96  # Tokens. Nearly all of pi0.5's prompts fit, of the 200 that it pads them to.

type Patches = Iterator[contextlib.AbstractContextManager[Any]]
type Saved = Callable[[], None]  # A shortcut calls it whenever it saves work.


class Shortcut(NamedTuple):
    name: str
    patches: Callable[[Model, Saved], Patches]
    changes_rounding: bool = False
    suits_compiled: bool = True  # It patches nothing inside a compiled graph.

    def suits(self, model: Model) -> bool:
        """Whether it would patch anything, and may."""
        return (self.suits_compiled or not model.compiled) and any(self.patches(model, lambda: None))


@contextlib.contextmanager
def taking(shortcuts: Sequence[Shortcut], model: Model) -> Iterator[set[Shortcut]]:
    """Yields a set, which fills with the shortcuts that have saved any work."""
    used: set[Shortcut] = set()
    with contextlib.ExitStack() as undo:
        for shortcut in shortcuts:
            for patch in shortcut.patches(model, partial(used.add, shortcut)):
                undo.enter_context(patch)
        yield used


def _cpu_layers(model: Model, saved: Saved) -> Patches:
    kinds = set(map(type, model.policy.modules()))
    if model.device.type == "cpu" and kinds & {torch.nn.MaxPool2d, FrozenBatchNorm2d}:
        saved()
        yield faster_layers(model.policy)


def _convolve_as_products(model: Model, saved: Saved) -> Patches:
    def convolve(layer: torch.nn.Module, signals: torch.Tensor) -> torch.Tensor:
        saved()
        return convolve_as_a_product(layer, signals)

    if model.device.type == "cpu":
        for layer in filter(is_wide_convolution, model.policy.modules()):
            yield patched(layer, forward=partial(convolve, layer))


def _stay_in_eval_mode(model: Model, saved: Saved) -> Patches:
    """Most families call `eval` once or twice in each call, which walks through hundreds of modules."""

    def already_so() -> Any:
        saved()
        return model.policy

    yield patched(model.policy, eval=already_so)


def _skip_unread_layers(model: Model, saved: Saved) -> Patches:
    def zeros(layer: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
        saved()
        return inputs.new_zeros(*inputs.shape[:-1], getattr(layer, "out_features", inputs.shape[-1]))

    for layer in _layers(model, family_of(model.config.type).unread_layers):
        yield patched(layer, forward=partial(zeros, layer))


def _project_context_once(model: Model, saved: Saved) -> Patches:
    """Cross-attention projects the very same tensor at each step of the sampler."""

    def project(usual: Any, last: list[torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
        if last and last[0] is inputs:
            saved()
        else:
            last[:] = inputs, usual(inputs)
        return last[1]

    for layer in _layers(model, family_of(model.config.type).context_layers):
        yield patched(layer, forward=partial(project, layer.forward, []))


def _layers(model: Model, patterns: Sequence[str]) -> list[torch.nn.Module]:
    """In a pattern, "*" stands for any text and "LAST" for the last index of a list of layers."""
    modules = dict(model.policy.named_modules())
    names = []
    for pattern in patterns:
        stack, last, rest = pattern.partition(".LAST")
        lists = {name: len(modules[name]) for name in modules if last and fnmatchcase(name, stack)}
        names += [f"{name}.{length - 1}{rest}" for name, length in lists.items()] if last else [pattern]
    return [module for name, module in modules.items() if any(fnmatchcase(name, pattern) for pattern in names)]


def _skip_masked_frames(model: Model, saved: Saved) -> Patches:
    """Their tokens stay, as zeros, so every later product keeps its shape and its rounding."""
    if not (holder := _encoder_holder(model)):
        return
    usual_sample, usual_encode = model.policy.model.sample_actions, holder.embed_image
    frames_left = 0  # The cameras are encoded in order, together or one by one, and the masked ones come last.
    features = torch.empty(0)

    def sample(images: list[torch.Tensor], masks: list[torch.Tensor], *rest: Any, **options: Any) -> Any:
        nonlocal frames_left
        frames_left = _last_in_use([mask.any() for mask in masks]) * len(images[0])
        return usual_sample(images, masks, *rest, **options)

    def encode(frames: torch.Tensor, **options: Any) -> torch.Tensor:
        nonlocal frames_left, features
        seen = min(len(frames), frames_left)
        frames_left -= seen
        if seen:
            features = usual_encode(frames[:seen], **options)
        if seen == len(frames):
            return features
        saved()
        return torch.cat([features[:seen], features.new_zeros(len(frames) - seen, *features.shape[1:])])

    yield patched(model.policy.model, sample_actions=sample)
    yield patched(holder, embed_image=encode)


def _drop_masked_tokens(model: Model, saved: Saved) -> Patches:
    """Nothing attends to them, and a token's position counts only the unmasked ones before it."""
    if not _encoder_holder(model):
        return
    usual = model.policy.model.sample_actions
    # SmolVLA can put marks around each camera's tokens, and it does not mask the marks.
    keeps_cameras = getattr(model.config, "add_image_special_tokens", False)

    def sample(images: Any, masks: Any, tokens: torch.Tensor, is_word: torch.Tensor, *rest: Any, **options: Any) -> Any:
        cameras = len(images) if keeps_cameras else _last_in_use([mask.any() for mask in masks])

        def with_length(length: int) -> Any:
            if cameras < len(images) or length < tokens.shape[1]:
                saved()
            prompt = tokens[:, :length].contiguous(), is_word[:, :length].contiguous()
            return usual(images[:cameras], masks[:cameras], *prompt, *rest, **options)

        # A row's length may not depend on its neighbours, so a batch with both lengths is sampled twice from one noise.
        is_long = is_word[:, SHORT_PROMPT:].any(1)
        if options.get("noise") is None or is_long.all():
            return with_length(tokens.shape[1])
        if not is_long.any():
            return with_length(SHORT_PROMPT)
        long = with_length(tokens.shape[1]).clone()  # Under CUDA graphs the next call would overwrite it.
        return torch.where(is_long[:, None, None], long, with_length(SHORT_PROMPT))

    yield patched(model.policy.model, sample_actions=sample)


def _last_in_use(in_use: Sequence[Any]) -> int:
    """How many items there are up to the last true one, and at least one."""
    return max((count for count, used in enumerate(in_use, 1) if used), default=1)


def _encoder_holder(model: Model) -> Any:
    name = family_of(model.config.type).masked_prefix
    return getattr(model.policy.model, name) if name else None


@contextlib.contextmanager
def encoding_equal_frames_once(model: Model) -> Iterator[None]:
    """For the start-up check, which shows the same frames to each path. A frame that differs in one bit is encoded."""
    if not (holder := _encoder_holder(model)):
        yield
        return
    usual = holder.embed_image
    known: list[tuple[torch.Tensor, torch.Tensor]] = []

    def encode(frames: torch.Tensor, **options: Any) -> Any:
        if options:
            return usual(frames, **options)
        for seen, features in known:
            if (seen.dtype, seen.stride()) == (frames.dtype, frames.stride()) and torch.equal(seen, frames):
                return features.clone()
        known.append((frames.clone(), usual(frames)))
        return known[-1][1].clone()

    with patched(holder, embed_image=encode):
        yield


# A later shortcut wraps an earlier one.
SHORTCUTS = (
    Shortcut("faster ResNet layers", _cpu_layers),
    Shortcut("no repeated eval()", _stay_in_eval_mode),
    Shortcut("no unread layers", _skip_unread_layers, suits_compiled=False),
    Shortcut("one projection of the context", _project_context_once, suits_compiled=False),
    Shortcut("no encoding of masked cameras", _skip_masked_frames, suits_compiled=False),
    Shortcut("no masked tokens", _drop_masked_tokens, changes_rounding=True),
    Shortcut("wide convolutions as products", _convolve_as_products, changes_rounding=True, suits_compiled=False),
)
