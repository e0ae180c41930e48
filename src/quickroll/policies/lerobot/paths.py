"""Choosing how to run a policy, and checking the choice against plain `select_action`."""

import contextlib
from functools import partial

import numpy as np
import torch

from quickroll.core.errors import QuickrollError
from quickroll.core.policy import LoadContext, Policy
from quickroll.core.records import Array, Sample
from quickroll.policies.lerobot.batch_size import choose_batch_size
from quickroll.policies.lerobot.chunked import ChunkedPolicy
from quickroll.policies.lerobot.cpu_layers import faster_layers
from quickroll.policies.lerobot.families import CHUNKED, Family, why_not_chunked
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.noise import Noise, UnbatchableError, same_state
from quickroll.policies.lerobot.plain import PlainPolicy
from quickroll.policies.rehearsal import Rehearsal, first_turns

ROUNDING = 0.05  # Of the spread of the actions. Mixed-up rows or noise differ by about the whole of it.


def choose_path(model: Model, sample: Sample, declared_cameras: tuple[str, ...], context: LoadContext) -> Policy:
    rehearsal = Rehearsal(sample, seed=0)
    reason = why_not_chunked(model)
    plain = PlainPolicy(model, tuple(sample.cameras), reason or "its chunks differed from that in the start-up check")
    if reason:
        _require_usable(rehearsal.play(plain, calls=1), sample)
        return plain

    family = CHUNKED[model.config.type]
    cameras = tuple(sample.cameras) if family.reads_undeclared_cameras else declared_cameras
    chunked = ChunkedPolicy(model, family, cameras, context.notify)
    shortcuts = partial(faster_layers, model.policy) if chunked.device == "cpu" else contextlib.nullcontext
    try:
        # A second call is the first to read a real history or an ensemble.
        with shortcuts():
            actions = rehearsal.play(chunked, calls=2 if chunked.needs.history > 1 or chunked.ensembles else 1)
    except QuickrollError:
        raise
    except Exception:  # If the fault is not the fast path's, the plain one meets it too.
        _require_usable(rehearsal.play(plain, calls=1), sample)
        return plain
    _require_usable(actions, sample)
    expected = rehearsal.play(plain, calls=len(actions))
    if not (np.array_equal(actions, expected) if model.device.type == "cpu" else _close(actions, expected)):
        return plain

    batching = _set_up_batching(chunked, family, sample, context)
    chunked.path = f"in chunks, {batching}; the start-up check matched plain select_action"
    chunked.borrowed.enter_context(shortcuts())
    return chunked


def _set_up_batching(policy: ChunkedPolicy, family: Family, sample: Sample, context: LoadContext) -> str:
    if family.batches == "never":
        return "at batch size 1, since its family does not batch soundly"
    limit = min(context.batch_size or (1 if policy.device == "cpu" else context.workers), context.workers)
    if limit == 1:
        return "at batch size 1"

    other_text = sample.task.text if family.batches == "one prompt" else f"{sample.task.text} and then wait"
    pair = [Rehearsal(sample, seed=1), Rehearsal(sample, seed=2, text=other_text)]
    turns = first_turns(policy, pair)
    alone = np.array(policy.act(turns))
    policy.draws_noise = not same_state(policy.noise(turns[0]).state, Noise(1, policy.model.device).state)
    policy.batch_size = limit
    if policy.compiled and policy.draws_noise:
        context.notify(
            "Warning: a compiled policy draws one noise for a whole batch, so its episodes do not repeat exactly. "
            "--eval.batch_size=1 or --policy.compile_model=false makes them."
        )
    else:
        try:
            problem = None if _close(np.array(policy.act_at_once(first_turns(policy, pair))), alone) else "it differed"
        except (UnbatchableError, torch.OutOfMemoryError, RuntimeError, ValueError) as error:
            problem = str(error).partition("\n")[0]
        if problem:
            policy.batch_size = 1
            return f"at batch size 1, since a batch failed the check ({problem})"
    if policy.device != "cpu":
        choose_batch_size(policy, pair[0], limit, measure=not context.batch_size)
    return f"in batches of up to {policy.batch_size}"


def _close(actions: Array, expected: Array) -> bool:
    if actions.shape != expected.shape:
        return False
    spread = np.ptp(expected.reshape(-1, expected.shape[-1]), axis=0).max()
    return bool(np.abs(actions - expected).max() <= ROUNDING * spread + 1e-3 * np.abs(expected).max())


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
