"""What LeRobot puts between a benchmark and a policy."""

from typing import Any

from lerobot.configs import FeatureType, PolicyFeature
from lerobot.envs import HubEnvConfig, make_env_pre_post_processors

from quickroll.bridge.configs import env_config
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.observations import feature_name
from quickroll.interfaces.records import EnvSpec, Observation
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.lerobot.model import to_batch

STATE_FEATURES = {
    "agent_pos": ("observation.state", FeatureType.STATE),
    "environment_state": ("observation.environment_state", FeatureType.ENV),
}


class EnvProcessors:
    def __init__(self, benchmark: Benchmark, policy_config: Any = None) -> None:
        flags = benchmark.lerobot_flags()
        self.config = env_config(flags, only_known=True) if flags else HubEnvConfig()
        self.observe = dict if benchmark.is_lerobots_own else lerobot().observer(self.config)
        self.preprocessor, self.postprocessor = make_env_pre_post_processors(self.config, policy_config)

    def batch(self, observation: Observation, text: str) -> dict[str, Any]:
        """Of one row, as the policy's own preprocessor gets it."""
        return dict(self.preprocessor(to_batch([self.observe(observation)], [text])))

    def declare_features(self, sample: EnvSpec) -> None:
        """For a policy that takes its own from them. An env config that has some keeps them."""
        if self.config.features:
            return
        features = {feature_name(key): PolicyFeature(FeatureType.VISUAL, size) for key, size in sample.cameras.items()}
        state = self.observe(sample.state)
        for key, (name, kind) in STATE_FEATURES.items():
            if key in state:
                features[name] = PolicyFeature(kind, state[key].shape)
        features["action"] = PolicyFeature(FeatureType.ACTION, (sample.action_size,))
        self.config.features, self.config.features_map = features, {name: name for name in features}
