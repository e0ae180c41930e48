"""Trains small policies with robomimic on scripted Lift episodes. It runs in robomimic's Python."""

import importlib
import json
from pathlib import Path
from unittest.mock import patch

import numpy as np

from bench.robosuite_loops import old_imports, robomimic_rollouts, with_controller

LOW_DIM = ["robot0_eef_pos", "robot0_gripper_qpos", "object"]
CAMERA, PIXELS = "agentview_image", 32
GMM, RNN = {"algo.gmm.enabled": True}, {"algo.rnn.enabled": True, "algo.rnn.hidden_dim": 64, "train.seq_length": 10}
TRANSFORMER = {"algo.transformer.enabled": True, "algo.transformer.context_length": 3, "train.frame_stack": 3}
TRANSFORMER |= {"algo.transformer.embed_dim": 16, "algo.transformer.num_layers": 1, "train.seq_length": 1}
ALGORITHMS = {
    "BC": {},
    "BC_Gaussian": {"algo.gaussian.enabled": True},
    "BC_GMM": GMM,
    "BC_VAE": {"algo.vae.enabled": True},
    "BC_RNN": RNN,
    "BC_RNN_GMM": RNN | GMM,
    "BC_Transformer": TRANSFORMER,
    "BC_Transformer_GMM": TRANSFORMER | GMM,
    "HBC": {"train.seq_length": 10},
}


def module(name):
    old_imports()
    return importlib.import_module(f"robomimic.{name}")


def scripted(observation):
    to_cube = observation["object"][:3] - observation["robot0_eef_pos"]
    is_at_cube = np.linalg.norm(to_cube) < 0.015
    is_closed = np.linalg.norm(to_cube) < 0.03 and observation["robot0_gripper_qpos"][0] < 0.031
    move = [0, 0, 1] if is_closed else np.clip(to_cube * [20, 20, 10], -1, 1)
    return np.array([*move, 0, 0, 0, 1 if is_at_cube or is_closed else -1])


def demonstrate(folder, episodes):
    """Write a data set, whose frames are only noise, and return how many episodes succeeded."""
    import h5py
    import robosuite

    arguments = {"robots": ["Panda"], "camera_names": ["agentview"], "camera_heights": PIXELS, "camera_widths": PIXELS}
    module("utils.obs_utils").initialize_obs_utils_with_obs_specs({"obs": {"low_dim": LOW_DIM, "rgb": []}})
    env = module("envs.env_robosuite").EnvRobosuite("Lift", hard_reset=False, **with_controller(robosuite, arguments))
    meta, successes = env.serialize(), 0
    del meta["env_kwargs"]["hard_reset"]
    np.random.seed(0)
    with h5py.File(Path(folder) / "lift.hdf5", "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps(meta)
        for number in range(episodes):
            seen, actions = [env.reset()], []
            while len(actions) < 60 and not env.is_success()["task"]:
                actions.append(scripted(seen[-1]))
                seen.append(env.step(actions[-1] + np.random.normal(0, [0.15] * 3 + [0] * 4))[0])
            successes += bool(env.is_success()["task"])
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["num_samples"], demo["actions"] = len(actions), actions
            demo["rewards"] = demo["dones"] = np.zeros(len(actions))
            for group, some in (("obs", seen[:-1]), ("next_obs", seen[1:])):
                demo[f"{group}/{CAMERA}"] = np.random.randint(0, 255, (len(actions), PIXELS, PIXELS, 3), np.uint8)
                for key in LOW_DIM:
                    demo[f"{group}/{key}"] = [one[key] for one in some]
    return successes


def train(folder, algorithm, steps, horizon, more):
    """Return the checkpoint that robomimic's own script saves."""
    import torch

    config, data = module("config").config_factory("hbc" if algorithm == "HBC" else "bc"), f"{folder}/lift.hdf5"
    settings = {
        "experiment.name": f"{algorithm}-{steps}-{horizon}",
        "experiment.validate": False,
        "experiment.logging.log_tb": False,
        "experiment.logging.terminal_output_to_txt": False,
        "experiment.rollout.enabled": False,
        "experiment.rollout.horizon": horizon,
        "experiment.epoch_every_n_steps": steps,
        "experiment.save.every_n_epochs": 1,
        "train.data": data if module("__init__").__version__ < "0.5" else [{"path": data}],
        "train.output_dir": folder,
        "train.num_epochs": 1,
        "train.batch_size": 32 if steps > 1 else 2,
    }
    if algorithm == "HBC":
        parts = ("planner.modalities.obs", "planner.modalities.subgoal", "actor.modalities.obs")
        settings |= {f"observation.{part}.low_dim": LOW_DIM for part in parts}
    else:
        settings |= {"observation.modalities.obs.low_dim": LOW_DIM, "algo.actor_layer_dims": [64, 64]}
    with config.values_unlocked():
        for name, value in (settings | ALGORITHMS[algorithm] | more).items():
            *parents, last = name.split(".")
            level = config
            for parent in parents:
                level = level[parent]
            level[last] = value
    config.lock()
    with patch("torch.set_num_threads"):  # It asks for two, which is slower here.
        module("scripts.train").train(config, torch.device("cpu"))
    return str(next(Path(folder, config.experiment.name).rglob("model_epoch_1.pth")))


def rollouts(checkpoint, seeds):
    files = module("utils.file_utils")
    policy, saved = files.policy_from_checkpoint(ckpt_path=checkpoint)
    horizon = files.config_from_checkpoint(ckpt_dict=saved)[0].experiment.rollout.horizon
    return robomimic_rollouts(policy, files.env_from_checkpoint(ckpt_dict=saved)[0], seeds, horizon)


def taking_turns(checkpoint):
    """Return quickroll's wrapper's words, and two episodes' actions as it gives them in turns and as robomimic does."""
    import torch

    from quickroll.policies.python.portable.robomimic import RobomimicPolicy

    own, saved = module("utils.file_utils").policy_from_checkpoint(ckpt_path=checkpoint)
    lead = (3,) if "Transformer" in type(own.policy).__name__ else ()

    def answer(act, episode, step):
        torch.manual_seed(10 * episode + step)
        shapes, generator = saved["shape_metadata"]["all_shapes"], np.random.default_rng([episode, step])
        return act({key: generator.normal(size=(*lead, *shape)) for key, shape in shapes.items()})

    theirs = []
    for episode in (0, 1):
        own.start_episode()
        theirs.append([answer(own, episode, step) for step in range(3)])
    policy = RobomimicPolicy(checkpoint)
    acts = [lambda seen, memory=memory: policy.act([seen], [memory])[0] for memory in map(policy.start, (0, 1))]
    ours = [[answer(act, episode, step) for episode, act in enumerate(acts)] for step in range(3)]
    return policy.call, np.swapaxes(ours, 0, 1), np.array(theirs)
