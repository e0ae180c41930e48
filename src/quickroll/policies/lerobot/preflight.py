"""Choosing how to run a policy, and checking the choice against plain `select_action`."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from quickroll.bridge.families import family_of
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.notices import Notice, condition
from quickroll.interfaces.records import Array, EnvSpec
from quickroll.interfaces.runner import LoadContext, PolicyRunner
from quickroll.policies.lerobot.batch_size import one_shape, set_up_batching, wanted_rows
from quickroll.policies.lerobot.check_cache import checked_once
from quickroll.policies.lerobot.chunked import ChunkedPolicy, why_not_chunked
from quickroll.policies.lerobot.equivalence import EquivalenceCheck, close, precision
from quickroll.policies.lerobot.model import Model, remembered
from quickroll.policies.lerobot.network_cache import structure
from quickroll.policies.lerobot.plain import PlainPolicy
from quickroll.policies.lerobot.real_time import RealTimePolicy, runs_in_real_time
from quickroll.policies.lerobot.shortcuts import SHORTCUTS, encoding_equal_frames_once, taking
from quickroll.policies.synthetic import SyntheticEpisode
from quickroll.process.portable.patching import patched

FINDINGS = ("path", "batch_size", "unrepeatable", "draws_noise", "passed_noise", "compiled_for", "shortcuts")
COMPILING = (
    "compile_model is on, so PyTorch compiles the policy for each new shape of its input, which can take minutes. "
    "--policy.compile_model=false starts sooner."
)
QUEUES = ("_queues", "_action_queue", "temporal_ensembler")  # What the chunked path itself keeps or fills.


def choose_path(model: Model, sample: EnvSpec, declared_cameras: tuple[str, ...], context: LoadContext) -> PolicyRunner:
    """A session checks each kind of network once. Other weights, or fewer actions of a chunk, take the same path."""
    if model.compiled:
        context.notify(Notice(COMPILING, "speed"))
    if runs_in_real_time(model.config, context.latency):
        real_time = RealTimePolicy(model, tuple(sample.cameras), context.latency)
        with _few_sampling_steps(model):
            _require_usable(SyntheticEpisode(sample, seed=0).play(real_time, calls=2), sample)
        return real_time
    horizon = hasattr(model.config, "horizon") and model.config.n_action_steps  # It may cut a chunk short.
    shapes = str(sample.cameras), str({key: value.shape for key, value in sample.state.items()})
    kind = type(model.policy), *map(type, model.steps), structure(model.config), model.config.use_amp, horizon
    key = kind, shapes, declared_cameras, context.workers, context.batch_size, context.rows
    if key in context.memo and not why_not_chunked(model):
        known = _chunked(model, sample, declared_cameras, context)
        vars(known).update(context.memo[key])
        known.borrowed.enter_context(taking(known.shortcuts, model))
        return _ready(known, context)
    given = model, sample, declared_cameras
    inputs = kind, shapes, declared_cameras, sample.action_size
    with _quickly(model):
        policy = checked_once(
            model, inputs, context, partial(_checked_path, *given), partial(_chunked, *given, context)
        )
    if isinstance(policy, ChunkedPolicy):
        policy.compiled = model.compiled
        with contextlib.ExitStack() as shortcuts:
            shortcuts.enter_context(taking(policy.shortcuts, model))
            _finish_setting_up(policy, sample, context)
            policy.borrowed.push(shortcuts.pop_all())
        context.memo[key] = {name: getattr(policy, name) for name in FINDINGS}
        if horizon:
            context.memo[key]["actions_per_call"] = policy.actions_per_call
        return _ready(policy, context)
    return policy


def _ready(policy: ChunkedPolicy, context: LoadContext) -> ChunkedPolicy:
    policy.borrowed.enter_context(_in_its_shape(policy))
    if policy.unrepeatable:
        context.notify(condition(policy.unrepeatable, "repeatability"))
    return policy


def _in_its_shape(policy: ChunkedPolicy) -> contextlib.AbstractContextManager[None]:
    """At batch size 1 all is left as `lerobot-eval` has it."""
    return one_shape(policy.model) if policy.batch_size > 1 else contextlib.nullcontext()


def _finish_setting_up(policy: ChunkedPolicy, sample: EnvSpec, context: LoadContext) -> None:
    with _few_sampling_steps(policy.model):
        one_at_a_time = set_up_batching(policy, sample, context)
    if policy.compiled:  # So that no episode waits for the compiler.
        with _in_its_shape(policy):
            _require_usable(SyntheticEpisode(sample, seed=1).play(policy, calls=1), sample)
    batching = one_at_a_time or f"in batches of {policy.batch_size}"
    names = [shortcut.name for shortcut in policy.shortcuts]
    if policy.passed_noise:
        names.append("noise as an argument")
    shortcuts = f". Shortcuts in use: {', '.join(names)}" if names else ""
    policy.path = f"in chunks, {batching}; the start-up check matched plain select_action{shortcuts}"


def _chunked(model: Model, sample: EnvSpec, declared_cameras: tuple[str, ...], context: LoadContext) -> ChunkedPolicy:
    reads_all = family_of(model.config.type).reads_undeclared_cameras
    return ChunkedPolicy(model, tuple(sample.cameras) if reads_all else declared_cameras, context.notify)


@contextlib.contextmanager
def _quickly(model: Model) -> Iterator[None]:
    with model.uncompiled(), _few_sampling_steps(model, uncompiled=True), encoding_equal_frames_once(model):
        yield


def _few_sampling_steps(model: Model, uncompiled: bool = False) -> contextlib.AbstractContextManager[Any]:
    """The checks are of queues, history and noise, which two steps of a sampler try as well as a hundred."""
    owner, _, name = family_of(model.config.type).sampling_steps.partition(".")
    if not owner or (model.compiled and not uncompiled):  # It would be compiled again.
        return contextlib.nullcontext()
    return patched(getattr(model.policy, owner), **{name: 2})


def _checked_path(
    model: Model, sample: EnvSpec, declared_cameras: tuple[str, ...], context: LoadContext
) -> PolicyRunner:
    if reason := why_not_chunked(model):
        return _step_by_step(model, sample, reason)

    synthetic = SyntheticEpisode(sample, seed=0)
    plain = PlainPolicy(model, tuple(sample.cameras), "")
    chunked = _chunked(model, sample, declared_cameras, context)
    chunked.compiled = False  # For as long as this check lasts.
    check = EquivalenceCheck(chunked, synthetic, context.notify)
    suitable = [shortcut for shortcut in SHORTCUTS if shortcut.suits(model)]
    exact = tuple(shortcut for shortcut in suitable if not shortcut.changes_rounding)
    try:
        actions = check.play(exact if check.passes(exact, _is_finite) else ())
    except QuickrollError:
        raise
    except Exception as error:  # If the fault is not the fast path's, the plain one meets it too.
        slower = _step_by_step(model, sample, f"its chunks failed in the start-up check ({_first_line(error)})")
        context.notify(Notice(f"This run is slower than it could be: it goes {slower.path}.", "speed"))
        return slower
    _require_usable(actions, sample)
    memory: dict[str, Any] = {}
    expected = synthetic.play(plain, len(actions), memory)
    # One chunk cannot show what the next would read, however long ago it was seen.
    if kept := [name for name in remembered(memory["model"]) if name not in (*QUEUES, *chunked.family.harmless_state)]:
        return PlainPolicy(model, tuple(sample.cameras), f"it remembers across chunks (in {kept[0]})")

    def is_close(given: Array) -> bool:
        return close(given, expected, precision(model))

    def is_equal(given: Array) -> bool:
        return np.array_equal(given, expected)

    is_batched = wanted_rows(chunked, sample, context) > 1  # Batches change the rounding anyway.
    # Some of an accelerator's kernels do not even repeat themselves.
    is_same = is_equal if chunked.device == "cpu" or (not is_batched and check.passes((), is_equal)) else is_close
    if check.passes(exact, is_same):
        proven = exact
    elif check.passes((), is_same):
        proven = check.extend((), exact, is_same)
    else:
        return PlainPolicy(model, tuple(sample.cameras), "its chunks differed from that in the start-up check")
    if is_batched:
        check.pass_noise_if_equal(proven)
        proven = check.extend(proven, [one for one in suitable if one.changes_rounding], is_close)
    chunked.shortcuts = check.that_saved_work(proven)
    chunked.actions_per_call = len(actions) // check.calls
    return chunked


def _step_by_step(model: Model, sample: EnvSpec, reason: str) -> PolicyRunner:
    plain = PlainPolicy(model, tuple(sample.cameras), reason)
    _require_usable(SyntheticEpisode(sample, seed=0).play(plain, calls=1), sample)
    return plain


def _first_line(error: Exception) -> str:
    return describe(error).partition("\n")[0][:200]


def _is_finite(actions: Array) -> bool:
    return bool(np.isfinite(actions).all())


def _require_usable(actions: Array, sample: EnvSpec) -> None:
    if actions.shape[-1] != sample.action_size:
        raise QuickrollError(
            f"The policy's actions have size {actions.shape[-1]}, and the simulator takes {sample.action_size}. "
            "Check that the checkpoint was trained for this --env.type."
        )
    if not _is_finite(actions):
        raise QuickrollError(
            "The policy gives NaN or infinite actions. "
            "Check its weights and normalisation statistics, and try --policy.use_amp=false."
        )
