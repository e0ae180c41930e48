"""Going on with a run from its folder alone."""

from quickroll.core.errors import QuickrollError
from quickroll.settings.options import Settings
from quickroll.store.folder import open_run, store_paths
from quickroll.views.summary import Summary

NAME_A_POLICY = ("path", "type", "pretrained_path")
NAME_A_BENCHMARK = ("type", "hub_path")


def with_stored_flags(settings: Settings) -> Settings:
    """If it names a run's folder and neither a policy nor a benchmark, the flags of that run under its own."""
    folder = settings.job.output_dir
    named = settings.policy.keys() & NAME_A_POLICY or settings.env.keys() & NAME_A_BENCHMARK
    if named or not folder or not store_paths(folder):
        return settings
    run = open_run(folder)
    summary = Summary(run)
    stored = summary.flags() | {f"policy.{name}": path for name, path in run.facts.get("policy_flags", {}).items()}
    if "policy.entry" in stored and "policy.entry" not in settings.flags:
        raise QuickrollError(
            f"The run in {folder} imports code. If you trust it, add --policy.entry={stored['policy.entry']}."
        )
    if not summary.names_its_policy:
        raise QuickrollError(f"The run in {folder} was of a policy in memory. Pass that to quickroll.evaluate again.")
    # A folder may come from anyone, so it gives no consent, and sends nothing anywhere.
    unasked = ("trust_remote_code", "wandb.", "eval.recording_", "discover_packages_path")
    kept = {name: value for name, value in stored.items() if not any(word in name for word in unasked)}
    if settings.flags.keys() & {"eval.n_episodes", "eval.sample"}:
        kept.pop("eval.precision", None)
    return Settings.from_flags(kept | settings.flags, settings.origins)
