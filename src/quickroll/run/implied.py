"""The flags that a command implies without naming them, and those that it names to no effect."""

from quickroll.benchmarks.registry import benchmark_class, benchmark_name, open_benchmark
from quickroll.bridge.results import LIBEROS
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notify
from quickroll.policies.checkpoint import Checkpoint
from quickroll.policies.python.robomimic import robomimic_checkpoint
from quickroll.policies.scripted import ScriptedSource
from quickroll.results.store.folder import read_folders, store_paths
from quickroll.run.plan import Plan
from quickroll.settings.flags import naming_the_file
from quickroll.settings.options import Settings


def with_implied_flags(settings: Settings, notify: Notify) -> Settings:
    """Score a server as its own client would, unless the user names a protocol.

    The flags join the settings, so the stored command, each shard and a replay all have them.
    """
    if str(settings.policy.get("type")).strip().lower() != "remote" or settings.env.get("protocol") is not None:
        return settings
    from quickroll.policies.servers.remote import RemoteSource

    with naming_the_file(settings.origins):
        kind = benchmark_name(settings.env)
        libero = open_benchmark(settings.env) if kind in LIBEROS else None
        if libero and libero.is_lerobots_own:  # A served one is LeRobot's own, which has no protocols.
            return settings
        flags = {name: value for name, value in settings.policy.items() if name != "type"}
        implied = RemoteSource(flags, {}).env_flags(kind, notify)
    if implied and libero and not all(map(libero.experiment().get, ("init_states", "hard_reset"))):
        implied["fixture_seed"] = "null"  # These rule out the protocol's sequence of fixtures.
    return settings.changed({f"env.{name}": value for name, value in implied.items() if settings.env.get(name) is None})


def with_its_environment(settings: Settings) -> Settings:
    """A robomimic checkpoint names its benchmark, and the two share a Python unless the user names one for each."""
    path = str(settings.policy.get("path") or "").strip()
    if not path or not (file := robomimic_checkpoint(path)):
        return settings
    python = settings.policy.get("python") or settings.env.get("python")
    (task,) = open_benchmark({"type": "robomimic", "checkpoint": str(file)}, only_to_list=True).tasks()
    kind = "mimicgen" if task.name in (one.name for one in benchmark_class("mimicgen")().catalog()) else "robomimic"
    implied = {"env.type": kind, "env.checkpoint": str(file), "env.python": python, "policy.python": python}
    given = {name for name, value in settings.flags.items() if value is not None}
    settings = settings.changed({name: value for name, value in implied.items() if value and name not in given})
    if (name := benchmark_name(settings.env)) not in ("robomimic", "mimicgen"):
        raise QuickrollError(f"A robomimic checkpoint holds its own environment. Drop --env.type={name}.")
    return settings


def require_effect(plan: Plan) -> None:
    """Refuse a flag that would change nothing, since whoever passes it believes that the score was taken with it."""
    for name, advice in _idle_flags(plan).items():
        is_begun = store_paths(plan.folder) and not plan.settings.job.overwrite
        begun = read_folders([plan.folder], episodes=False).commands if is_begun else []
        if not any(f"--{name}=" in one.request.command for one in begun):  # Its own command must resume a run.
            raise QuickrollError(f"--{name} would have no effect on this run. {advice}")


def _idle_flags(plan: Plan) -> dict[str, str]:
    idle = {f"env.{name}": advice for name, advice in plan.benchmark.idle_flags().items()}
    if isinstance(plan.source, Checkpoint):
        idle |= {f"policy.{name}": advice for name, advice in plan.source.idle_flags().items()}
    if isinstance(plan.source, ScriptedSource) and plan.settings.job.rename_map:
        idle["rename_map"] = f"Drop it. --policy.type={plan.source.name} reads no observation."
    longest = max(task.max_steps for task in plan.request.tasks)
    if (plan.settings.eval.max_episode_steps or 0) > longest:
        idle["eval.max_episode_steps"] = (
            f"Drop it. It only cuts episodes short, and these last up to {longest} steps. "
            "Most benchmarks take another limit as --env.episode_length."
        )
    return idle
