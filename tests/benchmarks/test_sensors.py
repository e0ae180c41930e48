"""Depth, segmentation and camera matrices, held to objects whose place is known and to the frame that a policy sees."""

import contextlib
import gc

import mujoco
import numpy as np
import pytest
from scipy.ndimage import binary_dilation, binary_erosion

from bench import forks
from quickroll.benchmarks.libero import files
from quickroll.benchmarks.registry import open_benchmark
from quickroll.policies.plain_data import as_lerobot_sees
from tests.support.sensors import point_cloud, sensed

SOUP = {"type": "libero", "task": "libero_object", "task_ids": [0]}
OBLONG = {"observation_height": 120, "observation_width": 160}
SWING = np.array([0.3, -1, -0.3, 0.1, 0, 0.5, 1], np.float32)


@contextlib.contextmanager
def started(flags, task=None):
    benchmark = open_benchmark(flags)
    with contextlib.closing(benchmark.simulator(task or benchmark.tasks()[0])) as simulator:
        simulator.reset(0, 1000)
        yield simulator


def frame(simulator, camera):
    """As a Python policy gets it."""
    return as_lerobot_sees({camera: simulator.render(camera)}, is_raw_libero=camera != "pixels")[camera]


def project(point, intrinsics, extrinsics):
    u, v, z = intrinsics @ (np.linalg.inv(extrinsics) @ [*point, 1])[:3]
    return round(v / z), round(u / z), z


def assert_covers_the_same_pixels(mask, changed):
    """A frame's edges are smoothed, so it may differ by the one pixel along the outline."""
    inner, outer = binary_erosion(mask), binary_dilation(mask, np.ones((3, 3)))
    assert inner.sum() > 10
    assert changed[inner].mean() > 0.98
    assert not changed[~outer].any()


def assert_finds_the_object(simulator, camera, name):
    """The object's centre projects onto it, and it covers the pixels of the frame that change with its colour."""
    depth, segmentation, intrinsics, extrinsics = sensed(simulator, camera)
    mask = segmentation == simulator.segment_names().index(name)
    model, centre = simulator._compiled.model, simulator._env.sim.data.get_body_xpos(f"{name}_main")
    row, column, distance = project(centre, intrinsics, extrinsics)
    assert mask[row, column]
    assert 0.005 < distance - depth[row, column] < 0.06
    assert np.linalg.norm(point_cloud(depth, intrinsics, extrinsics)[mask] - centre, axis=1).max() < 0.08
    np.testing.assert_allclose(np.linalg.det(extrinsics), 1, atol=1e-5)

    before, scene = frame(simulator, camera), simulator._views[camera].scene
    for geom in scene.geoms[: scene.ngeom]:
        if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM and model.geom(geom.objid).name.startswith(name):
            geom.rgba[:3] = 0, 1, 0
    assert_covers_the_same_pixels(mask, (frame(simulator, camera) != before).any(axis=-1))


@pytest.mark.usefixtures("libero_assets")
def test_on_libero_a_can_is_found_by_both_cameras():
    with started(SOUP | OBLONG) as simulator:
        assert simulator.segment_names()[:3] == ["background", "alphabet_soup_1", "basket_1"]
        for _ in range(8):  # The wrist camera is on the move.
            simulator.step(SWING)
        for camera in simulator.cameras:
            depth, segmentation, *matrices = sensed(simulator, camera)
            floor = point_cloud(depth, *matrices)[(segmentation == 0) & (depth < 1.2)]
            assert np.abs(floor[:, 2] - np.median(floor[:, 2])).max() < 2e-4
            assert abs(np.median(floor[:, 2])) < 2e-4
            assert_finds_the_object(simulator, camera, "alphabet_soup_1")


@pytest.mark.usefixtures("fork_files")
def test_on_libero_plus_the_matrices_follow_the_moved_camera():
    flags = SOUP | OBLONG | {"type": "libero_plus", "files": forks.PLUS, "task_ids": None, "perturbation": "camera"}
    first, *_, last = [task for task in open_benchmark(flags).tasks() if "alphabet_soup" in task.name]
    with started(flags, first) as simulator:
        before = simulator.render("extrinsics/image")
        simulator.vary(last)
        simulator.reset(0, 1000)
        assert np.abs(simulator.render("extrinsics/image") - before).max() > 0.05
        assert_finds_the_object(simulator, "pixels/image", "alphabet_soup_1")


def test_on_metaworld_the_goal_is_a_sphere_of_its_size_in_its_place():
    with started({"type": "metaworld", "task": "pick-place-v3"}) as simulator:
        for _ in range(5):
            simulator.step(simulator.expert_action())
        assert simulator.segment_names() == ["background", "robot", "obj", "goal"]
        depth, segmentation, intrinsics, extrinsics = sensed(simulator, "pixels")
        seen, env = frame(simulator, "pixels").astype(int), simulator._env
    goal, radius = env.data.site("goal").xpos, env.model.site("goal").size[0]
    cloud = point_cloud(depth, intrinsics, extrinsics)
    distances = np.linalg.norm(cloud[segmentation == 3] - goal, axis=1)
    np.testing.assert_allclose(distances, radius, atol=5e-4)  # It is drawn as a polyhedron.
    assert segmentation[project(goal, intrinsics, extrinsics)[:2]] == 3
    assert segmentation[project(env.data.body("obj").xpos, intrinsics, extrinsics)[:2]] == 2
    assert_covers_the_same_pixels(segmentation == 3, seen[..., 2] > 2 * seen[..., :2].max(axis=-1) + 20)
    assert min(intrinsics[0, 0], np.linalg.det(extrinsics)) > 0.999


@pytest.mark.parametrize(
    "flags", [{"type": "metaworld", "task": "window-open-v3"}, SOUP | OBLONG], ids=["mw", "libero"]
)
def test_sensors_change_nothing_and_are_drawn_only_when_asked_for(request, monkeypatch, flags):
    if flags["type"] == "libero":
        request.getfixturevalue("libero_assets")
    draws, draw = [], mujoco.mjr_render
    monkeypatch.setattr(mujoco, "mjr_render", lambda *arguments: draws.append(draw(*arguments)))

    def play(simulator, keys):
        simulator.reset(0, 1000)
        draws.clear()
        moments = []
        for _ in range(2):
            simulator.step(SWING[: len(simulator.action_bounds[0])])
            moments.append({key: simulator.render(key) for key in keys} | simulator.state())
        return moments, len(draws) / 2 / len(simulator.cameras)

    with started(flags) as simulator:
        cameras, sensors = list(simulator.cameras), list(simulator.sensors)
        plain, plain_draws = play(simulator, cameras)
        after, all_draws = play(simulator, cameras + sensors)
        before, _ = play(simulator, sensors + cameras)
        _, matrix_draws = play(simulator, [key for key in sensors if "trinsics" in key])
    assert (plain_draws, all_draws, matrix_draws) == (1, 2, 0)
    np.testing.assert_equal(before, after)
    np.testing.assert_equal([{key: moment[key] for key in plain[0]} for moment in before], plain)
    assert not np.array_equal(after[0][sensors[0]], after[1][sensors[0]])
    assert len(sensors) == 4 * len(cameras)
    for key, shape in simulator.sensors.items():
        assert (after[0][key].shape, after[0][key].dtype) == (shape, "i4" if "segmentation" in key else "f4")


@pytest.mark.slow
@pytest.mark.usefixtures("libero_assets")
def test_on_libero_they_agree_with_robosuites_own():
    from libero.libero.envs.env_wrapper import OffScreenRenderEnv

    flags = {"type": "libero", "task": "libero_goal", "task_ids": [7], "protocol": "openvla", "num_steps_wait": 1}
    (task,) = open_benchmark(flags).tasks()
    with started(flags) as simulator:
        depth, segmentation, _, extrinsics = sensed(simulator, "pixels/image")
        names = simulator.segment_names()
    sizes = {"camera_heights": 256, "camera_widths": 256}
    env = OffScreenRenderEnv(bddl_file_name=str(files.problem_file(task.name)), camera_depths=True, **sizes)
    env.seed(0)
    env.reset()
    env.set_init_state(files.start_states(files.start_states_file(task.name))[0])
    observation, *_ = env.step([0, 0, 0, 0, 0, 0, -1])
    near, far = env.sim.model.stat.extent * np.array([env.sim.model.vis.map.znear, env.sim.model.vis.map.zfar])
    their_depth = near / (1 - observation["agentview_depth"][::-1, ::-1, 0] * (1 - near / far))
    axes, position = env.sim.data.get_camera_xmat("agentview"), env.sim.data.get_camera_xpos("agentview")
    their_pose = np.column_stack([axes * [1, -1, -1], position])
    their_names = list(env.env.model.instances_to_ids)
    env.close()
    gc.collect()
    np.testing.assert_allclose(extrinsics[:3], their_pose, atol=1e-6)
    assert (np.abs(depth - their_depth) < 0.01).mean() > 0.97  # Theirs is sampled off each pixel's centre.
    assert names[1:] == their_names
    assert set(np.unique(segmentation)) >= set(range(len(names) - 2))
