"""The rows of the benchmark."""

from dataclasses import dataclass, replace
from pathlib import Path

from bench.checkpoints import save_checkpoint

FOLDER = Path(".bench")
BATCHED = ("eval", "--eval.batch_size=10")  # As stock at its best.
PUBLISHED_SIZE = {"down_dims": (512, 1024, 2048)}
SHARDED = ("parallel", "--num-shards=2")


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

    def quick(self) -> "Workload":
        steps = self.steps if self.benchmark == "metaworld" else min(self.steps, 40)  # Stock's is fixed.
        return replace(self, name=f"{self.name}-quick", tasks=1, episodes=min(self.episodes, 2), steps=steps)

    def flags(self) -> list[str]:
        checkpoint = FOLDER / "checkpoints" / f"{self.benchmark}-{self.family}{'-large' * self.large}"
        save_checkpoint(checkpoint, self.family, self.benchmark, **(PUBLISHED_SIZE if self.large else {}))
        length = f"--env.episode_length={self.steps}"
        selection = {
            "metaworld": ["--env.task=" + ",".join(["assembly-v3", "pick-place-v3"][: self.tasks])],
            "libero": ["--env.task=libero_spatial", f"--env.task_ids={list(range(self.tasks))}", length],
            "pusht": [length],
        }
        return [
            f"--policy.path={checkpoint}",
            f"--policy.n_action_steps={self.actions_per_call}",
            f"--env.type={self.benchmark}",
            *selection[self.benchmark],
            f"--eval.n_episodes={self.episodes}",
        ]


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
        Workload("pusht", "pusht", "diffusion", 8, tasks=1, episodes=10, steps=300, target=1),
        Workload("pusht-batched", "pusht", "diffusion", 8, tasks=1, episodes=10, steps=300, target=1.3, ours=BATCHED),
        Workload("pusht-large", "pusht", "diffusion", 8, 1, episodes=10, steps=40, target=1, ours=BATCHED, large=True),
        Workload("pusht-sharded", "pusht", "diffusion", 8, tasks=1, episodes=10, steps=300, target=1, ours=SHARDED),
        Workload("smolvla", "metaworld", "smolvla", 50, tasks=1, episodes=2, steps=500, target=1.2),
    ]
}
