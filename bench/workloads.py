"""The rows of the benchmark."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from bench import forks
from bench.checkpoints import save_checkpoint
from quickroll.benchmarks.libero_plus.changes import Changes

FOLDER = Path(".bench")
BATCHED = ("eval", "--eval.batch_size=10")  # As stock at its best.
PUBLISHED_SIZE = {"down_dims": (512, 1024, 2048)}
SHARDED = ("parallel", "--num-shards=2")
WRAPPERS = "--env.discover_packages_path=bench.wrappers"
TARGET_SHARE = 0.9  # Of the hardware's limit.
# The peak memory of each row on 2 cores with one model process. With replicas it may be 1.5 times as much.
ONE_MODEL_GIGABYTES = {
    "metaworld-50-long": 1.7,
    "metaworld-10": 1.8,
    "metaworld-1": 1.7,
    "smolvla": 3.7,
    "libero-50": 2.6,
    "libero-10": 2.5,
    "libero-1": 2.3,
    "libero-plus-10": 2.8,
    "libero-plus": 2.6,
    "pusht": 1.0,
    "pusht-batched": 1.3,
    "pusht-large": 2.4,
    "pusht-sharded": 1.6,
}


@dataclass(frozen=True)
class Workload:
    name: str
    benchmark: str
    family: str
    actions_per_call: int
    tasks: int
    episodes: int  # For each task.
    steps: int
    target: float  # Speed-up over stock's best.
    ours: tuple[str, ...] = ("eval",)  # With no flags, quickroll runs on its defaults, videos and all.
    large: bool = False
    general: bool = False  # quickroll runs LeRobot's own wrapper through its general adapter.

    @property
    def most_gigabytes(self) -> float | None:
        return 1.5 * ONE_MODEL_GIGABYTES[self.name] if self.name in ONE_MODEL_GIGABYTES else None

    def quick(self) -> "Workload":
        steps = self.steps if self.benchmark == "metaworld" else min(self.steps, 40)  # Stock's is fixed.
        return replace(
            self, name=f"{self.name}-quick", tasks=1 + (self.episodes == 1), episodes=min(self.episodes, 2), steps=steps
        )

    def flags(self, for_stock: bool = False) -> list[str]:
        robot = self.benchmark.partition("_")[0]
        checkpoint = FOLDER / "checkpoints" / f"{robot}-{self.family}{'-large' * self.large}"
        save_checkpoint(checkpoint, self.family, robot, **(PUBLISHED_SIZE if self.large else {}))
        length = f"--env.episode_length={self.steps}"
        selection = {
            "metaworld": ["--env.task=" + ",".join(["assembly-v3", "pick-place-v3"][: self.tasks])],
            "libero": ["--env.task=libero_spatial", f"--env.task_ids={list(range(self.tasks))}", length],
            "pusht": [length],
        }
        benchmark, is_general = self.benchmark, self.general and not for_stock
        if benchmark == "libero_plus":
            own = ["--env.task=libero_spatial", f"--env.task_ids={_plus_ids(self.tasks)}", length]
            selection[benchmark] = own + [f"--env.files={forks.PLUS}"] * (not for_stock)
        elif benchmark == "libero_pro":  # Stock has no such type, so it gets these files in place of LIBERO's.
            benchmark = "libero" if for_stock else benchmark
            own = [] if for_stock else [f"--env.files={forks.PRO}", "--env.perturbation=position"]
            selection[benchmark] = ["--env.task=libero_goal", f"--env.task_ids={list(range(self.tasks))}", length, *own]
        if robot == "libero" and not (for_stock or is_general):
            selection[benchmark].append("--env.texture_colors=installed")  # Episodes are compared with stock's.
        return [
            f"--policy.path={checkpoint}",
            f"--policy.n_action_steps={self.actions_per_call}",
            *([f"--env.type=lerobot_{benchmark}", WRAPPERS] if is_general else [f"--env.type={benchmark}"]),
            *selection[benchmark],
            f"--eval.n_episodes={self.episodes}",
        ]

    def stock_environment(self) -> dict[str, str]:
        if self.benchmark != "libero_pro":
            return forks.as_libero(forks.PLUS) if self.benchmark == "libero_plus" else {}
        config = (FOLDER / "swapped").absolute()
        folders = {"bddl_files": config / "bddl_files", "init_states": config / "init_files"}
        for folder in (folder for folder in folders.values() if not folder.exists()):
            folder.mkdir(parents=True)
            (folder / "libero_goal").symlink_to(forks.PRO / forks.PACKAGE / folder.name / "libero_goal_swap")
        (config / "config.yaml").write_text(json.dumps(folders, default=str))
        return {"LIBERO_CONFIG_PATH": str(config)}


def _plus_ids(count: int) -> list[int]:
    """Evenly spread over the tasks that need no asset archive, and whose noise has no random numbers."""
    names = [name for name in forks.plus_tasks() if name.startswith("libero_spatial/")]
    usable = [
        task_id
        for task_id, changes in enumerate(map(Changes.of, names))
        if (not changes.problem_file or "_level" in changes.problem_file) and changes.noise in (0, *range(11, 31))
    ]
    return [usable[(2 * place + 1) * len(usable) // (2 * count)] for place in range(count)]


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("metaworld-50", "metaworld", "act", 50, tasks=2, episodes=5, steps=500, target=14),
        Workload("metaworld-50-long", "metaworld", "act", 50, tasks=2, episodes=10, steps=500, target=28),
        Workload("metaworld-10", "metaworld", "act", 10, tasks=2, episodes=5, steps=500, target=5.5),
        Workload("metaworld-1", "metaworld", "act", 1, tasks=1, episodes=2, steps=500, target=1.1),
        Workload("libero-50", "libero", "act", 50, tasks=2, episodes=10, steps=280, target=20),
        Workload("libero-10", "libero", "act", 10, tasks=2, episodes=3, steps=280, target=7),
        Workload("libero-1", "libero", "act", 1, tasks=1, episodes=2, steps=140, target=1.1),
        Workload("libero-plus", "libero_plus", "act", 20, tasks=200, episodes=1, steps=20, target=10),
        Workload("libero-plus-10", "libero_plus", "act", 20, tasks=10, episodes=1, steps=20, target=1),
        Workload("libero-pro", "libero_pro", "act", 50, tasks=2, episodes=2, steps=150, target=1),
        Workload("general-metaworld", "metaworld", "act", 50, tasks=1, episodes=10, steps=500, target=15, general=True),
        Workload("general-libero", "libero", "act", 50, tasks=1, episodes=10, steps=280, target=6, general=True),
        Workload("pusht", "pusht", "diffusion", 8, tasks=1, episodes=10, steps=300, target=1.3),
        Workload("pusht-batched", "pusht", "diffusion", 8, tasks=1, episodes=10, steps=300, target=1.8, ours=BATCHED),
        Workload("pusht-large", "pusht", "diffusion", 8, 1, 10, steps=80, target=1.2, ours=BATCHED, large=True),
        Workload("pusht-sharded", "pusht", "diffusion", 8, tasks=1, episodes=10, steps=300, target=1, ours=SHARDED),
        Workload("smolvla", "metaworld", "smolvla", 50, tasks=1, episodes=2, steps=500, target=1.2),
    ]
}
