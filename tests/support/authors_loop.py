"""The unmodified LIBERO, driven as the evaluation loops of OpenVLA-OFT and openpi drive it."""

import gc

import numpy as np

KEYS = {
    "pixels/image": "agentview_image",
    "pixels/image2": "robot0_eye_in_hand_image",
    "robot_state/eef/pos": "robot0_eef_pos",
    "robot_state/eef/quat": "robot0_eef_quat",
    "robot_state/gripper/qpos": "robot0_gripper_qpos",
}


def moment(observation, env):
    """What the policy can see, and where everything is."""
    seen = {key: observation[key] for key in KEYS if key in observation}
    return seen | {"qpos": env.sim.data.qpos.copy(), "fixtures": env.sim.model.body_pos.copy()}


def episodes(problem, init_states, seed, actions, size=256, settling=10):
    """The moments of one episode for each init state. The environment is built and seeded once for all of them."""
    from libero.libero.envs.env_wrapper import ControlEnv, OffScreenRenderEnv

    if size:
        env = OffScreenRenderEnv(bddl_file_name=str(problem), camera_heights=size, camera_widths=size)
    else:
        env = ControlEnv(str(problem), use_camera_obs=False, has_offscreen_renderer=False)
    env.seed(seed)
    played = []
    for init_state in init_states:
        env.reset()
        observation, moments = env.set_init_state(init_state), []
        for action in [[0, 0, 0, 0, 0, 0, -1]] * settling + [*np.asarray(actions).tolist(), None]:
            moments.append(moment({key: observation[name] for key, name in KEYS.items() if name in observation}, env))
            if action:
                observation, *_ = env.step(action)
        played.append(moments[settling:])
    env.close()
    gc.collect()  # A renderer that is collected later would take the next one's context with it.
    return played


def quickrolls_episode(simulator, index, actions, frames=True):
    simulator.reset(index, 1000 + index)
    moments = []
    for action in [None, *actions]:
        if action is not None:
            simulator.step(action)
        drawn = {camera: simulator.render(camera) for camera in simulator.cameras if frames}
        moments.append(moment(simulator.state() | drawn, simulator._env))
    return moments
