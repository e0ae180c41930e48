"""What a command asks for."""

import math
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, NamedTuple

from quickroll.interfaces.errors import (
    MAX_EPISODES,
    MAX_PARALLEL,
    MAX_SEED,
    MAX_STEPS,
    VIDEO_FPS,
    VIDEO_SIZE,
    QuickrollError,
    require_range,
    unknown_flag,
)
from quickroll.settings.decoding import decode, decode_value
from quickroll.settings.flags import SECTIONS, Flags, naming_the_file, section, to_arguments, with_config_file
from quickroll.settings.secrets import NEW_SALT, for_a_child, hidden, revealed

KEY_VARIABLE = "OPENPI_API_KEY"
# Those that a study varies and a table shows.
SETTING_FLAG = re.compile(r"(policy|env)\..+|rename_map|tf32|eval\.(max_episode_steps|latency)")
NO_PRECISION_IN_SHARDS = (
    "--eval.precision needs one process that sees every episode, so it cannot run in shards or on SLURM. "
    "Use `quickroll eval`, on one machine or with --backend=ray."
)
MAX_LATENCY = 1000  # Steps.
SECONDS = {"ms": Fraction(1, 1000), "s": Fraction(1)}


class Latency(NamedTuple):
    amount: Fraction
    unit: str  # One of `SECONDS`, or nothing for steps.

    @classmethod
    def read(cls, text: str) -> "Latency":
        match = re.fullmatch(r"(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})\s*(?:(ms|s)|steps?)?", text.strip().lower())
        if not match or not (match[2] or Fraction(match[1]).denominator == 1):
            raise QuickrollError(
                f"--eval.latency must be a whole number of steps, or a time such as 80ms, not '{text[:80]}'."
            )
        return cls(Fraction(match[1]), match[2] or "")

    def steps(self, rate: Callable[[], float]) -> int:
        """An action that is ready in the middle of a step waits for the next."""
        per_unit = SECONDS[self.unit] * Fraction(rate()).limit_denominator(1000) if self.unit and self.amount else 1
        if (steps := math.ceil(self.amount * per_unit)) > MAX_LATENCY:
            raise QuickrollError(f"--eval.latency is {steps:,} steps, over the limit of {MAX_LATENCY:,}.")
        return steps


def require_video_shape(prefix: str, size: int, fps: float) -> None:
    require_range(f"{prefix}video_size", size, 16, 4096)
    require_range(f"{prefix}video_fps", fps, 0.1, 1000)


@dataclass(frozen=True)
class EvalSettings:
    """The `--eval.*` flags. They may change when a run is resumed, but for those that are part of the experiment.

    Attributes:
        n_episodes: The number of episodes for each task.
        precision: Stop once the score is known to ± this many points. --eval.n_episodes is then the most.
        sample: Run a stratified sample of this many episodes in all, and estimate the full score.
        latency: The delay from an observation to its actions, in steps or as a time such as 80ms.
        max_episode_steps: Cut every episode short, for a quick check.
        allow_mismatch: Score a policy that does not fit the benchmark. The score is marked with each mismatch.
        workers: The number of simulators, each in its own process. 0 keeps as many under way as fill the policy and
            the cores.
        replicas: The number of copies of the model. 0 chooses: a checkpoint gets one on each GPU, or on a CPU one on
            each core if it is slow. Most Python policies get one in all.
        batch_size: The rows of a forward pass. For a checkpoint, 0 means 1 on a CPU, and 32 on a GPU.
        threads: PyTorch's threads in each replica. 0 keeps a run's stored number, or else chooses.
        use_async_envs: Set it to false to run everything in one process, for a debugger.
        env_shortcuts: Declare that your environment reads none of its own frames and remembers no episode, so that
            unread frames are skipped and it is kept. A known environment needs no flag.
        video: Film the frames that the policy saw, all steps, the failures, or nothing. Without any video flag,
            videos are left out where they would add more than 15% to the run.
        n_videos: The number of videos for each task, failures first.
        video_size: The longest side of a video, in pixels.
        video_fps: The most frames for a simulated second.
        shard_id: Run only this one of --eval.num_shards shards. `quickroll merge` joins them.
        num_shards: The number of shards, or of SLURM jobs.
        timeout_s: Replace a worker or a guest that has been silent for this many seconds.
        render_device: Where to render. A run keeps the renderer that it began with.
        recording: Write the episodes as data sets to train on.
        recording_keep: Record all episodes, or only the successes or the failures.
        recording_per_task: Write a data set for each task. Set it to false for one that holds all tasks.
        recording_format: LeRobot's format, or NumPy files. The default is LeRobot's where that is installed.
        recording_repo_id: Push those data sets to this repository on the Hub.
        recording_private: Keep them private there.
    """

    n_episodes: int = 50
    precision: float | None = None
    sample: int = 0
    latency: str = "0"  # Part of the experiment.
    max_episode_steps: int | None = None  # It lowers each task's limit, which is part of the experiment.
    allow_mismatch: bool = False
    workers: int = 0
    replicas: int = 0
    batch_size: int = 0
    threads: int = 0
    use_async_envs: bool = True
    env_shortcuts: bool | None = None  # None takes them on a known environment. True is part of the experiment.
    video: Literal["seen", "full", "failures", "none"] = "seen"
    n_videos: int = 10
    video_size: int = VIDEO_SIZE
    video_fps: float = VIDEO_FPS
    shard_id: int | None = None
    num_shards: int | None = None
    timeout_s: float = 300
    render_device: Literal["auto", "gpu", "cpu"] = "auto"  # What it resolves to is part of the experiment.
    recording: bool = False
    recording_keep: Literal["all", "successes", "failures"] = "all"
    recording_per_task: bool = True
    recording_format: Literal["auto", "lerobot", "arrays"] = "auto"
    recording_repo_id: str | None = None
    recording_private: bool = True

    def __post_init__(self) -> None:
        require_range("--eval.n_episodes", self.n_episodes, 1, MAX_EPISODES)
        require_range("--eval.sample", self.sample, 0, MAX_EPISODES)
        if self.sample and self.precision:
            raise QuickrollError("--eval.sample and --eval.precision both choose how many episodes run. Drop one.")
        Latency.read(self.latency)
        require_range("--eval.n_videos", self.n_videos, 0, MAX_EPISODES)
        require_video_shape("--eval.", self.video_size, self.video_fps)
        require_range("--eval.timeout_s", self.timeout_s, 1, 86_400)
        if self.precision is not None and not self.precision > 0:
            raise QuickrollError(f"--eval.precision must be above 0, as in 5 for ±5 points, not {self.precision}.")
        require_range("--eval.max_episode_steps", self.max_episode_steps, 1, MAX_STEPS)
        for name in ("workers", "replicas", "batch_size", "threads"):
            require_range(f"--eval.{name}", getattr(self, name), 0, MAX_PARALLEL)
        require_range("--eval.num_shards", self.num_shards, 1, MAX_PARALLEL)
        if self.num_shards is None and self.shard_id is not None:
            raise QuickrollError("--eval.shard_id needs --eval.num_shards.")
        if self.shard:
            require_range("--eval.shard_id", self.shard[0], 0, self.shard[1] - 1)
        for name in ("recording_keep", "recording_per_task", "recording_format", "recording_repo_id"):
            if getattr(self, name) not in (getattr(EvalSettings, name), "") and not self.recording:
                raise QuickrollError(f"--eval.{name} needs --eval.recording=true.")
        if self.recording_repo_id and self.recording_format == "arrays":
            raise QuickrollError("Only LeRobot's format is pushed to the Hub. Drop --eval.recording_format=arrays.")

    @property
    def shard(self) -> tuple[int, int] | None:
        return None if self.shard_id is None or self.num_shards is None else (self.shard_id, self.num_shards)


@dataclass(frozen=True)
class RaySettings:
    """The `--ray.*` flags.

    Attributes:
        address: The cluster of --backend=ray, as HOST:PORT.
    """

    address: str | None = None


@dataclass(frozen=True)
class SlurmSettings:
    wait: bool
    options: dict[str, Any]  # For sbatch.


@dataclass(frozen=True)
class WandbSettings:
    enable: bool = False
    disable_artifact: bool = False
    project: str = "lerobot"
    entity: str | None = None
    notes: str | None = None
    run_id: str | None = None
    mode: Literal["online", "offline", "disabled"] | None = None
    add_tags: bool = True


@dataclass(frozen=True)
class JobSettings:
    """The flags outside any section.

    Attributes:
        seed: Episode i uses seed + i.
        output_dir: The run's folder. The default is outputs/eval/JOB_GROUPS_HASH.
        resume: Keep the folder's episodes, although a Python policy, a server or another part of the experiment cannot
            be verified to be unchanged. A verified run needs no flag.
        overwrite: Discard the folder's run and start again. Your other files there stay.
        job_name: The run's name in reports and tables.
        rename_map: Map the benchmark's camera names to the policy's, in JSON.
        tf32: Allow TF32 on a GPU.
        trust_remote_code: Allow an environment from the Hub to run its code. Also --env.trust_remote_code.
        backend: Run on this machine, on a Ray cluster, or as SLURM jobs.
    """

    seed: int = 1000
    output_dir: Path | None = None
    resume: bool = False
    overwrite: bool = False
    job_name: str | None = None
    rename_map: dict[str, str] = field(default_factory=dict)
    tf32: bool | None = True  # None leaves PyTorch's defaults.
    trust_remote_code: bool = False
    backend: Literal["local", "ray", "slurm"] = "local"

    def __post_init__(self) -> None:
        require_range("--seed", self.seed, 0, MAX_SEED)
        if self.resume and self.overwrite:
            raise QuickrollError(
                "--resume=true keeps the stored episodes, and --overwrite=true discards them. Drop one."
            )


@dataclass(frozen=True)
class Settings:
    flags: Flags  # As given, so that a command can be built again.
    job: JobSettings
    eval: EvalSettings
    ray: RaySettings
    slurm: SlurmSettings
    wandb: WandbSettings
    origins: dict[str, Path]  # The config file of each flag that came from one.
    salt: str = NEW_SALT  # For the hashes of its secrets.

    @classmethod
    def from_flags(cls, flags: Flags, origins: dict[str, Path] | None = None) -> "Settings":
        flags, from_file = with_config_file(flags)
        flags, origins = revealed(flags), from_file | (origins or {})
        with naming_the_file(origins):
            return cls._decode(flags, origins)

    def changed(self, flags: Flags) -> "Settings":
        return replace(self.from_flags(self.flags | flags, self.origins), salt=self.salt)

    @classmethod
    def _decode(cls, flags: Flags, origins: dict[str, Path]) -> "Settings":
        for name in flags:
            head, dot, tail = name.partition(".")
            if dot and head not in SECTIONS:
                meant = (f"{known}.{tail}" for known in get_close_matches(head, SECTIONS, n=1))
                raise unknown_flag("", name, meant)
            if name in SECTIONS:
                raise QuickrollError(f"--{name} is a group of flags. Set one of them, as in --{name}.NAME=VALUE.")
            if name in EvalSettings.__dataclass_fields__:
                raise unknown_flag("", name, [], f"Did you mean '--eval.{name}'?")
        slurm = section(flags, "slurm")
        settings = cls(
            flags,
            decode(JobSettings, {name: value for name, value in flags.items() if "." not in name}),
            decode(EvalSettings, section(flags, "eval"), "eval."),
            decode(RaySettings, section(flags, "ray"), "ray."),
            SlurmSettings(decode_value(bool, slurm.pop("wait", True), "--slurm.wait"), slurm),
            decode(WandbSettings, section(flags, "wandb"), "wandb."),
            origins,
        )
        for backend in ("ray", "slurm"):
            if section(flags, backend) and settings.job.backend != backend:
                raise QuickrollError(f"--{backend}.* flags need --backend={backend}.")
        if settings.eval.shard and settings.job.backend != "local":
            raise QuickrollError(f"--backend={settings.job.backend} divides the run itself. Drop --eval.shard_id.")
        if settings.eval.shard and settings.job.overwrite:
            raise QuickrollError(
                "One shard cannot take --overwrite=true, since it would discard the other shards' episodes too. "
                "Choose another --output_dir, or start them all with `quickroll parallel` or --backend=slurm."
            )
        if (settings.eval.num_shards or 1) > 1 and not settings.eval.shard and settings.job.backend != "slurm":
            raise QuickrollError("--eval.num_shards needs --eval.shard_id. `quickroll parallel` starts every shard.")
        if settings.eval.precision and (settings.eval.num_shards or settings.job.backend == "slurm"):
            raise QuickrollError(NO_PRECISION_IN_SHARDS)
        return settings

    @property
    def policy(self) -> Flags:
        return section(self.flags, "policy")

    @property
    def env(self) -> Flags:
        return section(self.flags, "env")

    @property
    def public_flags(self) -> Flags:
        """The flags with a hash in place of each secret, fit to store and to print."""
        return dict(hidden(self.flags, self.salt))

    @property
    def secrets(self) -> dict[str, str]:
        """The environment of a child that is given the public flags."""
        return for_a_child(self.flags)

    def flags_without(self, *prefixes: str) -> Flags:
        return {name: value for name, value in self.public_flags.items() if not name.startswith(prefixes)}

    def stored_flags(self) -> Flags:
        """Those that run the whole of this evaluation on one machine. A server's key can come from the environment."""
        left_out = ["resume", "overwrite", "eval.shard_id", "eval.num_shards", "backend", "slurm.", "ray."]
        if str(self.flags.get("policy.type")).strip().lower() == "remote":
            left_out.append("policy.api_key")
        return self.flags_without(*left_out)

    def command(self) -> str:
        return shlex.join(["quickroll", "eval", *to_arguments(self.stored_flags())])


def without_credentials(url: str) -> str:
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)
