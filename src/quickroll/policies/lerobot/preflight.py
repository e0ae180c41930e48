"""Choosing how to run a policy, and checking the choice against plain `select_action`."""

import contextlib
from typing import Any

import numpy as np
import torch

from quickroll.core.errors import QuickrollError, describe
from quickroll.core.families import family_of
from quickroll.core.notices import warning
from quickroll.core.observations import PROMPT
from quickroll.core.patching import patched
from quickroll.core.policy import LoadContext, Policy
from quickroll.core.records import Array, Sample
from quickroll.policies.lerobot.batch_size import choose_batch_size
from quickroll.policies.lerobot.chunked import ChunkedPolicy, why_not_chunked
from quickroll.policies.lerobot.cpu_layers import faster_layers
from quickroll.policies.lerobot.kept import structure
from quickroll.policies.lerobot.memory import remembered
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.noise import Noise, UnbatchableError, same_state
from quickroll.policies.lerobot.plain import PlainPolicy
from quickroll.policies.lerobot.real_time import RealTimePolicy, runs_in_real_time
from quickroll.policies.made_up import MadeUpEpisode, first_turns

ROUNDING = 0.05  # Of the spread of the actions. Mixed-up rows or noise differ by about the whole of it.
LAST_PLACES = 4  # Of the coarsest number type that the network computes in.
FINEST = 1e-3  # Float32 leaves this much after a sampler's many steps.
TF32_EPSILON = 2**-10
FINDINGS = ("path", "batch_size", "padded_sizes", "draws_noise")
QUEUES = ("_queues", "_action_queue", "temporal_ensembler")  # What the chunked path itself keeps or fills.


def choose_path(model: Model, sample: Sample, declared_cameras: tuple[str, ...], context: LoadContext) -> Policy:
    """A session checks each kind of network once. Other weights, or fewer actions of a chunk, take the same path."""
    if runs_in_real_time(model.config, context.latency):
        real_time = RealTimePolicy(model, tuple(sample.cameras), context.latency)
        with _few_sampling_steps(model):
            _require_usable(MadeUpEpisode(sample, seed=0).play(real_time, calls=2), sample)
        return real_time
    horizon = hasattr(model.config, "horizon") and model.config.n_action_steps  # It may cut a chunk short.
    shapes = str(sample.cameras), str({key: value.shape for key, value in sample.state.items()})
    kind = type(model.policy), *map(type, model.steps), structure(model.config), model.config.use_amp, horizon
    key = kind, shapes, declared_cameras, context.workers, context.batch_size
    if key in context.memo and not why_not_chunked(model):
        known = _chunked(model, sample, declared_cameras, context)
        vars(known).update(context.memo[key])
        known.borrowed.enter_context(_shortcuts(model))
        return known
    with _few_sampling_steps(model):
        policy = _checked_path(model, sample, declared_cameras, context)
    if isinstance(policy, ChunkedPolicy):
        if policy.device != "cpu" and policy.batch_size > 1:
            choose_batch_size(policy, MadeUpEpisode(sample, seed=1), policy.batch_size, measure=not context.batch_size)
        batching = policy.path or f"in batches of up to {policy.batch_size}"
        policy.path = f"in chunks, {batching}; the start-up check matched plain select_action"
        context.memo[key] = {name: getattr(policy, name) for name in (*FINDINGS, *["actions_per_call"] * bool(horizon))}
    return policy


def _chunked(model: Model, sample: Sample, declared_cameras: tuple[str, ...], context: LoadContext) -> ChunkedPolicy:
    reads_all = family_of(model.config.type).reads_undeclared_cameras
    return ChunkedPolicy(model, tuple(sample.cameras) if reads_all else declared_cameras, context.notify)


def _shortcuts(model: Model) -> contextlib.AbstractContextManager[None]:
    return faster_layers(model.policy) if model.device.type == "cpu" else contextlib.nullcontext()


def _few_sampling_steps(model: Model) -> contextlib.AbstractContextManager[Any]:
    """The checks are of queues, history and noise, which two steps of a sampler try as well as a hundred."""
    owner, _, name = family_of(model.config.type).sampling_steps.partition(".")
    if not owner or getattr(model.config, "compile_model", False):  # It would be compiled again.
        return contextlib.nullcontext()
    return patched(getattr(model.policy, owner), **{name: 2})


def _checked_path(model: Model, sample: Sample, declared_cameras: tuple[str, ...], context: LoadContext) -> Policy:
    made_up = MadeUpEpisode(sample, seed=0)
    if reason := why_not_chunked(model):
        return _step_by_step(model, sample, reason)

    plain = PlainPolicy(model, tuple(sample.cameras), "")
    chunked = _chunked(model, sample, declared_cameras, context)
    calls = 2 if chunked.needs.history > 1 or chunked.ensembles else 1  # The first to read a real history or ensemble.
    try:
        with _shortcuts(model):
            actions = made_up.play(chunked, calls)
    except QuickrollError:
        raise
    except Exception as error:  # If the fault is not the fast path's, the plain one meets it too.
        slower = _step_by_step(model, sample, f"its chunks failed in the start-up check ({_first_line(error)})")
        context.notify(warning(f"this run is slower than it could be: it goes {slower.path}.", "speed"))
        return slower
    _require_usable(actions, sample)
    memory: dict[str, Any] = {}
    expected = made_up.play(plain, len(actions), memory)
    # One chunk cannot show what the next would read, however long ago it was seen.
    if kept := [name for name in remembered(memory["model"]) if name not in (*QUEUES, *chunked.family.harmless_state)]:
        return PlainPolicy(model, tuple(sample.cameras), f"it remembers across chunks (in {kept[0]})")
    exact = model.device.type == "cpu"
    if not (np.array_equal(actions, expected) if exact else _close(actions, expected, precision(model))):
        return PlainPolicy(model, tuple(sample.cameras), "its chunks differed from that in the start-up check")

    chunked.actions_per_call = len(actions) // calls
    chunked.path = _set_up_batching(chunked, sample, context)
    chunked.borrowed.enter_context(_shortcuts(model))
    return chunked


def _step_by_step(model: Model, sample: Sample, reason: str) -> Policy:
    plain = PlainPolicy(model, tuple(sample.cameras), reason)
    _require_usable(MadeUpEpisode(sample, seed=0).play(plain, calls=1), sample)
    return plain


def _first_line(error: Exception) -> str:
    return describe(error).partition("\n")[0][:200]


def _set_up_batching(policy: ChunkedPolicy, sample: Sample, context: LoadContext) -> str:
    """Says why, if it runs one row at a time."""
    batches = policy.family.batches
    if batches == "never" or (batches == "one prompt" and PROMPT in sample.state):
        return "at batch size 1, since its family does not batch soundly"
    limit = min(context.batch_size or (1 if policy.device == "cpu" else context.workers), context.workers)
    if limit == 1:
        return "at batch size 1"

    other_text = sample.task.text if batches == "one prompt" else f"{sample.task.text} and then wait"
    pair = [MadeUpEpisode(sample, seed=1), MadeUpEpisode(sample, seed=2, text=other_text)]
    turns = first_turns(policy, pair)
    alone = np.array(policy.act(turns))
    policy.draws_noise = not same_state(policy.noise(turns[0]).state, Noise(1, policy.model.device).state)
    policy.batch_size = limit
    if policy.compiled and policy.draws_noise:
        context.notify(
            warning(
                "a compiled policy draws one noise for a whole batch, so its episodes do not repeat exactly. "
                "--eval.batch_size=1 or --policy.compile_model=false makes them.",
                "repeatability",
            )
        )
    else:
        try:
            together = np.array(policy.act_at_once(first_turns(policy, pair)))
            problem = None if _close(together, alone, precision(policy.model)) else "it differed"
        except (UnbatchableError, torch.OutOfMemoryError, RuntimeError, ValueError) as error:
            problem = _first_line(error)
        if problem:
            policy.batch_size = 1
            return f"at batch size 1, since a batch failed the check ({problem})"
    return ""


def precision(model: Model) -> float:
    """The share of an action that rounding alone may change."""
    types = {weights.dtype for weights in model.policy.parameters() if weights.is_floating_point()}
    if model.config.use_amp:
        types.add(torch.get_autocast_dtype(model.device.type))
    epsilons = [torch.finfo(kind).eps for kind in types]
    if model.device.type != "cpu":  # Several families turn autocast on by themselves, and cuDNN has its own TF32.
        epsilons.append(torch.finfo(torch.bfloat16).eps if _may_autocast(model) else TF32_EPSILON)
    return max([FINEST, *(LAST_PLACES * epsilon for epsilon in epsilons)])


def _may_autocast(model: Model) -> bool:
    settings = vars(model.config).items()
    return any("bf16" in name if value is True else "bfloat16" in str(value) for name, value in settings)


def _close(actions: Array, expected: Array, precision: float) -> bool:
    if actions.shape != expected.shape:
        return False
    spread = np.ptp(expected.reshape(-1, expected.shape[-1]), axis=0).max()
    return bool(np.abs(actions - expected).max() <= ROUNDING * spread + precision * np.abs(expected).max())


def _require_usable(actions: Array, sample: Sample) -> None:
    if actions.shape[-1] != sample.action_size:
        raise QuickrollError(
            f"The policy's actions have size {actions.shape[-1]}, and the simulator takes {sample.action_size}. "
            "Check that the checkpoint was trained for this --env.type."
        )
    if not np.isfinite(actions).all():
        raise QuickrollError(
            "The policy gives NaN or infinite actions. "
            "Check its weights and normalisation statistics, and try --policy.use_amp=false."
        )
