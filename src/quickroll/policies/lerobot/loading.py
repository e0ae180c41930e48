"""From a checkpoint, or a policy in memory, to one that is checked and ready to run."""

import contextlib
import json
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from lerobot.policies import make_policy, make_pre_post_processors
from lerobot.processor import NormalizerProcessorStep, RenameObservationsProcessorStep

from quickroll.bridge import imports
from quickroll.bridge.families import family_of
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import QuickrollError, describe, is_out_of_memory
from quickroll.interfaces.notices import Notice, Notify, condition
from quickroll.interfaces.records import EnvSpec
from quickroll.interfaces.runner import LoadContext, PolicyRunner
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.checkpoint import Checkpoint
from quickroll.policies.lerobot.compatibility import Compatibility, frame_mismatches
from quickroll.policies.lerobot.env_processors import EnvProcessors
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.network_cache import Parts, cached_or_read
from quickroll.policies.lerobot.plain import NO_ROOM_FOR_ONE
from quickroll.policies.lerobot.preflight import choose_path
from quickroll.policies.lerobot.runtime import evaluation_settings, quiet
from quickroll.policies.lerobot.weights import (
    NoRandomStart,
    require_adapter_weights,
    requiring_all_weights,
    statistics_in_weights,
    without_backbone_weights,
)
from quickroll.policies.mismatches import refuse_or_record, require_fit, unused_renames
from quickroll.process.heap import keep_freed_memory
from quickroll.process.portable.patching import patched
from quickroll.process.timing import start_up_phase

ANY_MAP = {"": ""}  # It turns off LeRobot's check of the cameras, which ours replaces.


def load_checkpoint(checkpoint: Checkpoint, config: Any, context: LoadContext) -> PolicyRunner:
    if _contradicts(checkpoint.given_rename_map, checkpoint.saved_rename_map):
        saved = json.dumps(checkpoint.saved_rename_map)
        context.notify(
            condition(f"--rename_map replaces the map that the policy was trained with, {saved}.", "override")
        )
    averaged = checkpoint.folder.with_name(f"{checkpoint.folder.name}_ema")
    if checkpoint.folder.name == "pretrained_model" and (averaged / "config.json").is_file():
        context.notify(
            Notice(
                "These are the raw weights of a training run that also saved their moving average (EMA), which often "
                f"scores higher. To score that, pass --policy.path={shlex.quote(str(averaged))}."
            )
        )

    def read(env: Any, _: contextlib.ExitStack) -> Parts:
        def read_as_planned() -> Parts:
            try:
                return _read(checkpoint, config, env)
            finally:
                checkpoint.require_unchanged()

        # A policy may take its features from the benchmark's.
        key = (
            checkpoint.hashed or checkpoint.content(),
            str(checkpoint.rename_map),
            type(env).__name__,
            str(env.features),
        )
        return cached_or_read(context, checkpoint.digest, key, config, checkpoint.gigabytes, read_as_planned)

    content = "" if checkpoint.plugin or not checkpoint.hashed else f"{checkpoint.hashed} {checkpoint.rename_map}"
    return make_ready(config, checkpoint.rename_map, checkpoint.given_rename_map, read, context, content)


def check_fit(config: Any, rename_map: Mapping[str, str], benchmark: Benchmark, sample: EnvSpec) -> None:
    if config.input_features:
        require_fit(Compatibility(config, EnvProcessors(benchmark, config), rename_map, sample).mismatches())


def _contradicts(given: Mapping[str, str], saved: Mapping[str, str]) -> bool:
    """Bringing a benchmark's other names to all the same targets does not."""
    redirected = any(saved.get(name, target) != target for name, target in given.items())
    return redirected or bool(given and set(saved.values()) - set(given.values()))


def make_ready(
    config: Any,
    rename_map: Mapping[str, str],
    given_map: Mapping[str, str],
    read: Callable[[Any, contextlib.ExitStack], Parts],
    context: LoadContext,
    content: str = "",
) -> PolicyRunner:
    """`rename_map` is the one in use, which is the saved one unless the user has given another."""
    env_processors = EnvProcessors(context.benchmark, config)
    if not (config.input_features and config.output_features and context.benchmark.lerobot_flags()):
        env_processors.declare_features(context.sample())
    action_size = config.action_feature.shape[0] if config.action_feature else 0

    with contextlib.ExitStack() as borrowed:
        borrowed.enter_context(evaluation_settings(torch.device(config.device), context.threads, context.tf32))
        try:
            with quiet(), start_up_phase("weights"):
                network, preprocessor, postprocessor = read(env_processors.config, borrowed)
            failure = None
        except Exception as error:
            failure = error
        config = config if failure else network.config
        sample = context.sample()
        compatibility = Compatibility(config, env_processors, rename_map, sample, action_size)
        if failure:
            raise _explained(failure, "load", compatibility.misfits()) from failure

        pipelines = env_processors.preprocessor, preprocessor, postprocessor, env_processors.postprocessor
        model = Model(network.eval(), env_processors.observe, *pipelines, content)
        refuse_or_record(
            compatibility.mismatches(model) + unused_renames(given_map, compatibility.offered, context.benchmark),
            context,
        )
        context.notify(Notice(compatibility.cameras_in_words()))
        with _explaining(compatibility):
            frames = frame_mismatches(model, context.benchmark, sample)
        refuse_or_record(frames, context)
        with _explaining(compatibility), start_up_phase("check"):
            policy = choose_path(model, sample, compatibility.cameras_read, context)
        _tell_action_steps(config, policy, context.notify)
        policy.seconds.clear()
        if imports.process_is_ours:  # Only now, so that what loading freed has gone back.
            keep_freed_memory()
        policy.borrowed.push(borrowed.pop_all())
        policy.borrowed.callback(network.reset)
        return policy


def _tell_action_steps(config: Any, policy: PolicyRunner, notify: Notify) -> None:
    asked = getattr(config, "action_chunk_size", None) or getattr(config, "n_action_steps", 1)
    taken = policy.actions_per_call or asked
    notify(Notice(f"n_action_steps: {taken}" + (f", since a call gives fewer than {asked}" if taken < asked else "")))


@contextlib.contextmanager
def _explaining(compatibility: Compatibility) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _explained(error, "run", compatibility.misfits()) from error


def _explained(error: Exception, verb: str, misfits: list[str]) -> QuickrollError:
    """The error itself comes first, since a policy that pads can do with sizes that differ."""
    if isinstance(error, QuickrollError):
        cause = str(error)
    elif is_out_of_memory(error):
        return QuickrollError(NO_ROOM_FOR_ONE)
    elif isinstance(error, KeyError) and "observation." in str(error):
        cause = f"The policy needs {error}, which it does not get. Supply it with --rename_map."
    else:
        cause = f"The policy does not {verb}: {describe(error)}"
    if misfits:
        cause += (
            f"\nBy its config, {'; '.join(misfits)}. If that is the cause, "
            "check --env.type and --env.obs_type against the data that it was trained on."
        )
    return QuickrollError(cause)


def _read(checkpoint: Checkpoint, config: Any, env: Any) -> Parts:
    if checkpoint.foreign_flag:
        policy = make_policy(cfg=config, env_cfg=env, rename_map=checkpoint.given_rename_map or ANY_MAP)
        preprocessor, postprocessor = make_pre_post_processors(config)
    else:
        policy, preprocessor, postprocessor = _read_lerobots(checkpoint, config, env)
    if checkpoint.given_rename_map:
        preprocessor.steps = with_rename_map(preprocessor.steps, checkpoint.given_rename_map)
    return policy, preprocessor, postprocessor


def _read_lerobots(checkpoint: Checkpoint, config: Any, env: Any) -> Parts:
    config.pretrained_path, config.pretrained_revision = checkpoint.folder, None
    if getattr(config, "pretrained_backbone_weights", None):
        config.pretrained_backbone_weights = None  # It would download weights only to overwrite them.
    family = family_of(config.type)
    with (
        requiring_all_weights(checkpoint.base or checkpoint.folder, config.type),
        NoRandomStart() if family.saves_all_weights else contextlib.nullcontext(),
        without_backbone_weights(config),
        _adapter_on_local_base(checkpoint),
    ):
        policy = make_policy(cfg=config, env_cfg=env, rename_map=ANY_MAP)
    if checkpoint.base:
        require_adapter_weights(policy, checkpoint.folder)
        policy = policy.get_base_model()  # The adapter's layers are inside it.

    if checkpoint.preprocessor_steps is None and not family.finds_own_statistics:
        features = [*config.input_features, *config.output_features]
        statistics = statistics_in_weights(checkpoint.base or checkpoint.folder, features)
        preprocessor, postprocessor = make_pre_post_processors(config, dataset_stats=statistics)
    else:
        overrides = {"device_processor": {"device": str(config.device)}}
        preprocessor, postprocessor = make_pre_post_processors(
            config, pretrained_path=str(checkpoint.folder), preprocessor_overrides=overrides
        )
        if lerobot().is_outdated(config.type, preprocessor):
            (saved,) = (step.stats for step in preprocessor.steps if isinstance(step, NormalizerProcessorStep))
            preprocessor, _ = make_pre_post_processors(config, dataset_stats=saved)
            preprocessor.steps = with_rename_map(preprocessor.steps, checkpoint.saved_rename_map)
    return policy, preprocessor, postprocessor


def with_rename_map(steps: list[Any], rename_map: dict[str, str]) -> list[Any]:
    others = [step for step in steps if not isinstance(step, RenameObservationsProcessorStep)]
    return [RenameObservationsProcessorStep(rename_map=rename_map), *others]


def _adapter_on_local_base(checkpoint: Checkpoint) -> contextlib.AbstractContextManager[Any]:
    """Load the very base that was hashed, wherever it lies on this machine."""
    if checkpoint.base is None:
        return contextlib.nullcontext()
    from lerobot.policies import factory
    from lerobot.utils.import_utils import require_package

    require_package("peft", extra="peft")
    adapter = factory.PeftConfig.from_pretrained(str(checkpoint.folder))
    adapter.base_model_name_or_path, adapter.revision = str(checkpoint.base), None
    return patched(factory.PeftConfig, from_pretrained=lambda *_, **__: adapter)
