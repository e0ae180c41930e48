"""What LeRobot 0.6.1 does otherwise than 0.7."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from packaging.version import Version

from quickroll.bridge.configs import HUB_TYPES, is_served
from quickroll.bridge.lerobot_0_7 import LeRobot
from quickroll.interfaces.errors import QuickrollError, install_command
from quickroll.interfaces.records import Array, Observation

GYM_PROMPTS = {"AlohaInsertion-v0": "insertion", "AlohaTransferCube-v0": "transfer_cube", "PushT-v0": ""}
UPGRADE = f"Upgrade LeRobot with `{install_command('lerobot>=0.7')}`."


class LeRobot06(LeRobot):
    name, first, past_last = "0.6.1", Version("0.6.1"), Version("0.6.2")
    metaworld_prompts: ClassVar[dict[str, str]] = {"push-back-v3": "Push the puck to a goal"}
    holds_chunk_anchor = False
    upgrade_advice = f"LeRobot 0.6 cannot load what a newer one saved. {UPGRADE}"

    def gym_task(self, env_type: str, name: str) -> tuple[str, str]:
        return env_type, GYM_PROMPTS[name]

    def reward(self, reward: float) -> float:
        return float(reward)

    def actions(self, actions: Array) -> Array:
        return actions

    def action_in(self, output: Any) -> Any:
        return output

    def start_episode(self, policy: Any, preprocessor: Any, postprocessor: Any) -> None:
        policy.reset()

    def real_time_chunking(self, policy: Any, preprocessor: Any, postprocessor: Any) -> tuple[Any, Any, int]:
        raise QuickrollError(f"--policy.rtc_config.* needs LeRobot 0.7. {UPGRADE}")

    def conduct(self, policy: Mapping[str, Any]) -> dict[str, str]:
        return {}

    def policy_fields(self, kind: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """It asks for no consent to run a policy's code."""
        return {name: value for name, value in values.items() if name != "trust_remote_code"}

    def is_outdated(self, kind: str, preprocessor: Any) -> bool:
        return False

    def env_class(self, flags: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        from lerobot.envs import EnvConfig, HubEnvConfig

        if is_served(flags):
            raise QuickrollError(f"--env.server.* needs LeRobot 0.7. {UPGRADE}")
        own = {name: value for name, value in flags.items() if name not in ("type", "trust_remote_code")}
        return HubEnvConfig if flags["type"] in HUB_TYPES else EnvConfig.get_choice_class(flags["type"]), own

    def observer(self, config: Any) -> Callable[[Observation], Observation]:
        """LIBERO's env processor turns the frames and builds the state."""
        return dict

    def all_envs(self, config: Any, trust_remote_code: bool) -> dict[str, dict[int, Any]]:
        from lerobot.envs import HubEnvConfig, make_env

        source = config.hub_path if type(config) is HubEnvConfig else config
        return dict(make_env(source, trust_remote_code=trust_remote_code))

    def one_env(self, config: Any, group: str, task_id: int, trust_remote_code: bool) -> Any:
        return self._picked(self.all_envs(config, trust_remote_code), group, task_id)

    def reset(self, env: Any, seed: int) -> Any:
        from lerobot.envs.utils import NEW_ROLLOUT_OPTION

        return env.reset(seed=[seed], options={NEW_ROLLOUT_OPTION: True})[0]


VERSION = LeRobot06()
