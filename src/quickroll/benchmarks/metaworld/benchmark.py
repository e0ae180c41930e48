"""Meta-World's flags and tasks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from packaging.version import Version

from quickroll.benchmarks.lerobot_fields import NO_EFFECT, MirroredBenchmark, match_name
from quickroll.benchmarks.metaworld.tasks import GROUPS, PROMPTS
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import QuickrollError, install_command
from quickroll.interfaces.records import Task
from quickroll.interfaces.simulation import Simulator
from quickroll.settings.flags import comma_list

EPISODE_STEPS = 500
WITH_FULL_STATE = (
    "The policy is told where the objects and the goal are, so its score does not compare with one from frames."
)


@dataclass(frozen=True)
class MetaWorld(MirroredBenchmark):
    """Meta-World: a Sawyer arm in 50 tabletop tasks, each with a scripted expert.

    Attributes:
        task: A comma list of tasks, such as reach-v3, or of the groups easy, medium, hard and very_hard.
        obs_type: What the policy gets. `agent_pos` is the robot's 4 values, and `state` is Meta-World's own 39, which
            include the objects and the goal.
        episode_length: LeRobot ignores it, so another value is refused. Use --eval.max_episode_steps instead.
        multitask_eval: It is taken as LeRobot takes it, and has no effect.
    """

    task: str = "metaworld-push-v3"
    obs_type: Literal["pixels", "pixels_agent_pos", "state", "pixels_state"] = "pixels_agent_pos"
    fps: int = 80
    episode_length: int = 400
    multitask_eval: bool = True

    lerobot_type = "metaworld"
    shares_a_process = True
    packages = ("metaworld", "mujoco")
    not_in_experiment = (*NO_EFFECT, "fps", "episode_length", "multitask_eval")
    uses_opengl = True
    has_expert = True
    gripper_index = 3
    action_overshoot = 30  # Its experts do not clip their actions, so neither does a policy that has learnt from them.

    def tasks(self) -> list[Task]:
        self._require_working_mujoco()
        typed = comma_list(self.task)
        if not typed:
            raise QuickrollError(f"Choose with --env.task: a group ({', '.join(GROUPS)}) or a task, such as reach-v3.")
        names = [*GROUPS, *PROMPTS]
        tasks = []
        for word in typed:
            prefix = "metaworld-" if word.lower().startswith("metaworld-") else ""  # LeRobot keeps it in the group.
            name = match_name(word[len(prefix) :], names, "Meta-World task", "`quickroll list metaworld` shows them.")
            tasks += self._group(prefix + name, GROUPS.get(name, [name]))
        return list(dict.fromkeys(tasks))

    def _require_working_mujoco(self) -> None:
        versions = self.versions()
        if versions.get("metaworld") == "3.0.0" and Version(versions.get("mujoco", "0")) >= Version("3.17"):
            raise QuickrollError(
                f"Meta-World 3.0.0 crashes under MuJoCo {versions['mujoco']}. "
                f"Run `{install_command('quickroll[metaworld]')}` for an earlier one."
            )

    def catalog(self) -> list[Task]:
        return [task for group, names in GROUPS.items() for task in self._group(group, names)]

    def lerobot_flags(self) -> dict[str, Any]:
        """LeRobot's environment does not have the full state, so its config would declare the wrong features."""
        return {} if "state" in self.obs_type else super().lerobot_flags()

    def conditions(self) -> list[str]:
        return [WITH_FULL_STATE] if "state" in self.obs_type else []

    def idle_flags(self) -> dict[str, str]:
        advice = f"Drop it. An episode lasts up to {EPISODE_STEPS} steps, and --eval.max_episode_steps cuts it short."
        length = self._unless_default("episode_length", advice=advice, real=EPISODE_STEPS)
        return super().idle_flags() | length

    def simulator(self, task: Task) -> Simulator:
        from quickroll.benchmarks.metaworld.simulator import MetaWorldSimulator

        return MetaWorldSimulator(task.name, self.obs_type)

    def _group(self, group: str, names: Iterable[str]) -> list[Task]:
        texts = PROMPTS | lerobot().metaworld_prompts
        return [Task(name, group, task_id, texts[name], EPISODE_STEPS) for task_id, name in enumerate(names)]
