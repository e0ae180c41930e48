"""`quickroll.evaluate` and `quickroll.Session`."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from quickroll.api.notebook import progress_here
from quickroll.api.runs import Run
from quickroll.benchmarks.gym.objects import InMemory, with_objects_packed
from quickroll.benchmarks.registry import env_flags
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import QuickrollError, require_range, unknown
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.runner import PolicySource
from quickroll.policies.python.runner import PythonSource
from quickroll.process.portable.entries import forget_imports
from quickroll.process.portable.patching import patched
from quickroll.reports.table.curve import curve_in, write_curve
from quickroll.results.store.outputs import require_no_foreign_results
from quickroll.results.summary import Summary
from quickroll.run import session
from quickroll.run.folders import check_resumable, own_folder
from quickroll.run.plan import Plan
from quickroll.run.resuming import with_stored_flags
from quickroll.settings.decoding import decode_value
from quickroll.settings.flags import flatten
from quickroll.settings.options import EvalSettings, JobSettings, Settings
from quickroll.settings.secrets import scrubbed
from quickroll.tools import evaluation

POLICY_TYPES = ("expert", "random")
KEYWORDS = (*JobSettings.__dataclass_fields__, "config_path", "eval", "ray", "slurm", "wandb")


def evaluate(
    policy: Any = None,
    env: Any = None,
    *,
    task: str | None = None,
    preprocessor: Any = None,
    postprocessor: Any = None,
    **settings: Any,
) -> Run:
    """Score a policy on a benchmark, as `quickroll eval` does.

    ```python
    run = quickroll.evaluate("path/to/checkpoint", "metaworld", task="medium", n_episodes=10, output_dir="out")
    print(run.info["overall"]["pc_success"])
    ```

    Each episode is stored as it ends, and a second call with the same `output_dir` runs only the missing ones. For a
    policy that quickroll cannot verify, such as a function, that call needs `resume=True` to keep the stored episodes
    or `overwrite=True` to discard them. Notices and warnings go to the logger `quickroll`. A notebook shows a
    progress bar.

    Args:
        policy: A checkpoint's folder or Hub repository; "expert" or "random"; a mapping of `--policy.*`
            flags; a function from an observation to actions; a `Policy`; a Stable-Baselines3 model; or a LeRobot policy
            in memory, with its `preprocessor` and `postprocessor`. A function or an object can also be the mapping's
            "entry", as in `{"entry": agent, "reset": "start_episode"}`.
        env: A benchmark's name; a mapping of `--env.*` flags; a function that makes a Gymnasium environment; or a
            `Benchmark`. Such a function or `Benchmark` can also be the mapping's "entry".
        task: Short for `env={"task": ...}`.
        preprocessor: The pipeline that prepares observations for a LeRobot policy in memory.
        postprocessor: The pipeline that turns that policy's output into actions.
        **settings: Any `--eval.*` flag by its last name (`n_episodes=10`); `seed`, `output_dir`, `resume`,
            `overwrite`, `job_name`, `rename_map`, `config_path`, `tf32`, `trust_remote_code` and `backend`; and `eval`,
            `ray`, `slurm` and `wandb` as mappings.

    Returns:
        The run. If an episode kept ending in an error, its `complete` is false.

    Raises:
        QuickrollError: If a setting is wrong or the run cannot go on. The message names the cause and the way out.
    """
    with Session() as once:
        return once.evaluate(policy, env, task=task, preprocessor=preprocessor, postprocessor=postprocessor, **settings)


@contextlib.contextmanager
def _without_secrets() -> Iterator[None]:
    try:
        yield
    except QuickrollError as error:
        if (text := scrubbed(str(error))) == str(error):
            raise
        raise QuickrollError(text) from None


class Session:
    """Several evaluations that share their worker processes and loaded weights, so that only the first one starts up.

    ```python
    with quickroll.Session() as session:
        for step in (1000, 2000, 3000):
            ...  # Train.
            run = session.evaluate(policy, "pusht", step=step, output_dir="curve")
    ```

    Leaving the `with` statement ends the workers. Several threads may share a session, and their calls take turns.
    """

    def __init__(self) -> None:
        lerobot()  # It refuses one that is too old.
        self._session = session.Session(progress_here())
        self._curves: list[Path] = []
        self._lock, self._is_busy = threading.RLock(), False
        self._pid = os.getpid()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers. A later `evaluate` starts new ones."""
        with self._lock:
            self._session.close()

    @_without_secrets()
    def evaluate(
        self,
        policy: Any = None,
        env: Any = None,
        *,
        task: str | None = None,
        preprocessor: Any = None,
        postprocessor: Any = None,
        step: int | None = None,
        **settings: Any,
    ) -> Run:
        """Score a policy. The arguments and the result are those of `quickroll.evaluate`, with `step` in addition.

        With a training `step`, the run goes into a folder such as `output_dir/001000`, and `sweep.json` and `sweep.png`
        in `output_dir` show the score of every step so far. Without an `output_dir`, a second policy at the same step,
        such as an EMA copy, gets a curve of its own.
        """
        flags = {}
        if isinstance(policy, Mapping) and not isinstance(policy.get("entry", ""), str | None):
            policy, flags = policy["entry"], {name: policy[name] for name in policy.keys() - {"entry", "type"}}
        in_memory = not (policy is None or isinstance(policy, str | os.PathLike | Mapping))
        resolved = _read_settings(None if in_memory else policy, env, task, settings)
        source: PolicySource | None = None
        has_processors = preprocessor is not None or postprocessor is not None
        if in_memory and not has_processors and not _is_lerobots(policy):
            source = PythonSource(policy, resolved.job.rename_map, flags)
        elif flags:
            raise QuickrollError(f"A LeRobot policy in memory takes no '{min(flags)}'. Set it in the policy's config.")
        elif in_memory:
            from quickroll.policies.lerobot.in_memory import InMemorySource

            source = InMemorySource(policy, preprocessor, postprocessor, resolved.job.rename_map)
        elif has_processors:
            raise QuickrollError(
                "A checkpoint has its own processors. Pass preprocessor and postprocessor only with a policy in memory."
            )
        if os.getpid() != self._pid:  # In a forked replica, the lock would never be free.
            self._require_idle()
        with self._busy(), self._session.progress.shown():
            forget_imports()
            if step is None:
                plan = self._session.plan(resolved if in_memory else with_stored_flags(resolved), source)
                return Run(self._run(plan), plan.benchmark)
            step = int(decode_value(int, step, "step"))
            require_range("step", step, 0, 10**15)
            plan = self._plan_step(resolved, source, step)
            summary = self._run(plan)
            curve = curve_in(plan.folder.parent, {step: summary})
            write_curve(curve, plan.folder.parent)
        for note in curve.notes:
            self._session.progress.notice(Notice(note))
        return Run(summary, plan.benchmark)

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        with self._lock:
            self._require_idle()
            with patched(self, _is_busy=True):
                yield

    def _require_idle(self) -> None:
        """Another thread waits for its turn, so only a policy that calls its own session gets here while it is busy."""
        if self._is_busy:
            raise QuickrollError("A policy cannot call the session that is evaluating it. Give it another Session.")

    def _plan_step(self, settings: Settings, source: PolicySource | None, step: int) -> Plan:
        def plan_in(curve: Path) -> Plan:
            require_no_foreign_results(curve)
            return self._session.plan(settings.changed({"output_dir": curve / f"{step:06}"}), source)

        if settings.job.output_dir:
            return plan_in(settings.job.output_dir)
        for plan in map(plan_in, self._curves):
            with contextlib.suppress(QuickrollError):  # It holds another experiment, or one that may be.
                check_resumable(plan)
                return plan
        self._curves.append(own_folder(f"curve_{datetime.now():%Y%m%d_%H%M%S}", None, "it is this session's own"))
        return plan_in(self._curves[-1])

    def _run(self, plan: Plan) -> Summary:
        summary = evaluation.carry_out(self._session, plan)
        assert summary is not None
        return summary


def _is_lerobots(policy: Any) -> bool:
    """A wrapper, as that of PEFT or of `torch.compile`, passes on the attributes of the policy inside it."""
    kinds = type(getattr(policy, "config", None)).__mro__
    return (
        not isinstance(policy, type)
        and any(kind.__module__.startswith("lerobot.") for kind in kinds)
        and hasattr(policy, "select_action")
    )


def _read_settings(policy: Any, env: Any, task: str | None, settings: Mapping[str, Any]) -> Settings:
    if isinstance(policy, str | os.PathLike):
        policy = {"type" if policy in POLICY_TYPES else "path": os.fspath(policy)}
    if env is not None and not isinstance(env, Mapping):
        env = env_flags(env) if isinstance(env, str) else {"entry": env}
    env = env and with_objects_packed(env)
    if env and settings.get("backend") == "slurm" and any(isinstance(value, InMemory) for value in env.values()):
        raise QuickrollError("An environment in memory cannot go to SLURM. Name it, as in {'entry': 'FILE.py:NAME'}.")
    flags = flatten({"policy": policy, "env": env})
    flags |= flatten({"env.task": task})
    for name, value in settings.items():
        if name not in (*KEYWORDS, *EvalSettings.__dataclass_fields__):
            raise unknown("argument", name, (*KEYWORDS, *EvalSettings.__dataclass_fields__))
        flags |= flatten({name if name in KEYWORDS else f"eval.{name}": value})
    resolved = Settings.from_flags(flags)
    if not resolved.slurm.wait:
        raise QuickrollError("evaluate() returns a finished run, so it always waits for SLURM. Drop slurm.wait.")
    return resolved
