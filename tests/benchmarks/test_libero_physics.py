"""LIBERO's compiled step, cheap reset and cached scenes, held to the unmodified LIBERO bit for bit."""

import copy
import functools
import gc
import importlib
import itertools
import logging
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
import pytest
from PIL import Image

from quickroll.benchmarks.libero import files, model_cache
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.libero.flags import CAMERAS
from quickroll.interfaces.simulation import SIMULATOR_LOG

SIZE = 64
SENSORS = {
    "robot_state/eef/pos": "robot0_eef_pos",
    "robot_state/eef/quat": "robot0_eef_quat",
    "robot_state/gripper/qpos": "robot0_gripper_qpos",
    "robot_state/gripper/qvel": "robot0_gripper_qvel",
    "robot_state/joints/pos": "robot0_joint_pos",
    "robot_state/joints/vel": "robot0_joint_vel",
}


def flags_of(suite, task_id, **flags):
    frames = {"observation_height": SIZE, "observation_width": SIZE, "texture_colors": "installed"}
    return Libero(task=suite, task_ids=[task_id], **frames, **flags)


class Stock:
    """LIBERO's own environment, driven as LeRobot drives it."""

    def __init__(self, flags, cameras=False):
        from quickroll.benchmarks.libero.packages import ControlEnv

        self.flags, self.task = flags, flags.tasks()[0].name
        self.wrapper = ControlEnv(
            str(files.problem_file(self.task)),
            control_freq=flags.fps,
            hard_reset=flags.hard_reset,
            use_camera_obs=cameras,
            has_offscreen_renderer=cameras,
            camera_heights=SIZE,
            camera_widths=SIZE,
            ignore_done=True,
        )
        self.env = self.wrapper.env
        self.wrapper.reset()

    def reset(self, index):
        self.wrapper.seed(1000 + index)
        self.wrapper.reset()
        if self.flags.init_states:
            self.wrapper.set_init_state(files.start_states(files.start_states_file(self.task))[index])
        for _ in range(10):
            self.observation, *_ = self.wrapper.step([0, 0, 0, 0, 0, 0, -1])
        self.env.robots[0].controller.use_delta = self.flags.control_mode == "relative"

    def step(self, action):
        self.observation, reward, done, _ = self.wrapper.step(action)
        return reward, bool(done or self.wrapper.check_success())

    def moment(self):
        seen = {key: self.observation[name] for key, name in SENSORS.items()}
        seen |= {f"pixels/{key}": self.observation[name] for name, key in CAMERAS.items() if name in self.observation}
        return seen | physics(self.env) | {"robot_state/eef/mat": self.env.robots[0].controller.ee_ori_mat}

    def close(self):
        self.wrapper.close()
        del self.env
        gc.collect()  # A renderer that is collected later would take the next one's context with it.


def physics(env):
    data, model = env.sim.data, env.sim.model
    arrays = {"qpos": data.qpos, "qvel": data.qvel, "ctrl": data.ctrl, "fixtures": model.body_pos}
    return {name: array.copy() for name, array in arrays.items()} | {"lit sites": model.site_rgba[:, 3] > 0}


def ramming(stock, generator):
    """An action that drives the hand into an object of the task, twisting and grabbing, and at times out of range."""
    env = stock.env
    things = [name for name in env.obj_of_interest if name in env.objects_dict] or list(env.objects_dict)
    target = env.sim.data.body_xpos[env.obj_body_id[things[0]]] - [0, 0, 0.05]
    noise = generator.uniform(-1, 1, 7)
    if stock.flags.control_mode == "absolute":
        return np.r_[target + 0.03 * noise[:3], [np.pi, 0, 0] + 0.3 * noise[3:6], noise[6]].astype(np.float32)
    heading = 15 * (target - stock.observation["robot0_eef_pos"]) + 0.3 * noise[:3]
    turning = generator.random() < 0.8  # Without a turn, the controller keeps its last goal for the rotation.
    return np.r_[heading, 0.4 * noise[3:6] * turning, np.round(noise[6] + 0.3)].astype(np.float32)


def robot_touches_something(env):
    names = [[env.sim.model.geom_id2name(geom) or "" for geom in pair] for pair in env.sim.data.contact.geom]
    return any(sum(name.startswith(("robot0", "gripper0")) for name in pair) == 1 for pair in names)


def record(stock, index, steps, arrange=None, enough_touching=None):
    """An episode of the reference: its actions, its moments, and the count of steps on which the robot touched."""
    stock.reset(index)
    if arrange:
        arrange(stock.env)
    generator = np.random.default_rng(index)
    actions, moments, touching = [], [stock.moment()], 0
    for _ in range(steps):
        actions.append(ramming(stock, generator))
        outcome = stock.step(actions[-1])
        moments.append(stock.moment() | {"outcome": np.array(outcome)})
        touching += robot_touches_something(stock.env)
        if touching == enough_touching:
            break
    return actions, moments, touching


def assert_replays(simulator, index, actions, moments, arrange=None):
    simulator.reset(index, 1000 + index)
    if arrange:
        arrange(simulator._env)
    for number, (action, expected) in enumerate(zip([None, *actions], moments, strict=True)):
        seen = {} if action is None else {"outcome": np.array([(step := simulator.step(action)).reward, step.success])}
        seen |= simulator.state() | physics(simulator._env)
        seen |= {camera: simulator.render(camera) for camera in simulator.cameras if camera in expected}
        assert seen.keys() == expected.keys()
        for key, value in expected.items():
            np.testing.assert_array_equal(seen[key], value, f"{key} after {number} steps", strict=True)


def assert_contacts_agree(env):
    from quickroll.benchmarks.libero.contacts import ContactCheck

    check = ContactCheck(env.sim.model._model, env.sim.data._data)
    things = [*env.objects, *env.fixtures, env.robots[0].gripper]
    pairs = list(itertools.permutations(things, 2))
    assert [check(*pair) for pair in pairs] == [env.check_contact(*pair) for pair in pairs]


@pytest.fixture(scope="module")
def quick_collections():
    """robosuite collects garbage at each reset, which is slow among all that has been imported."""
    importlib.import_module("quickroll.benchmarks.libero.simulator")
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def build(libero_assets, quick_collections, caplog):
    """Builds simulators, and makes sure of which step they take, since the fallback would pass any comparison."""
    from quickroll.benchmarks.libero.compiled_step import CompiledStep

    built = []

    def simulator(flags, compiled=True):
        built.append(flags.simulator(flags.tasks()[0]))
        assert isinstance(built[-1]._advance, CompiledStep) == compiled, caplog.text
        return built[-1]

    yield simulator
    for each in built:
        each.close()
    built.clear()
    gc.collect()


@pytest.fixture(scope="module")
def last_compiled():
    return {}


@pytest.fixture
def blind_stock(monkeypatch, last_compiled):
    """For a reference without cameras: MuJoCo compiles its XML once and not at each reset, and reads no textures."""
    from quickroll.benchmarks.libero.packages import MjSim

    def simulation(xml):
        if xml not in last_compiled:
            last_compiled.clear()
            last_compiled[xml] = mujoco.MjModel.from_xml_string(re.sub(r'<texture [^>]*>| texture="[^"]*"', "", xml))
        return MjSim(copy.copy(last_compiled[xml]))

    monkeypatch.setattr(MjSim, "from_xml_string", simulation)


def assert_equals_stock(build, stock, steps, enough_touching=None):
    actions, moments, touching = record(stock, 3, steps, enough_touching=enough_touching)
    stock.close()
    simulator = build(stock.flags)
    simulator.reset(0, 1000)
    simulator.step(actions[0])
    assert_replays(simulator, 3, actions, moments)
    assert_contacts_agree(simulator._env)
    assert touching > 0


@pytest.mark.slow
@pytest.mark.parametrize("task", Libero().catalog(), ids=lambda task: f"{task.group}-{task.id}")
def test_every_task_equals_stock(build, monkeypatch, task):
    """To save time, the reference too gets its model from the cache. The other tests compile their own."""
    from quickroll.benchmarks.libero.packages import MjSim
    from quickroll.benchmarks.libero.scene import load_scene

    @functools.cache
    def discarded(xml):
        """For the simulations that LeRobot makes and drops before an episode."""
        model, _ = load_scene(xml, False)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        return model

    monkeypatch.setattr(model_cache, "compile_model", mujoco.MjModel.from_xml_string)  # Keeps meshes between tasks.
    with monkeypatch.context() as patch:
        patch.setattr(MjSim, "from_xml_string", lambda xml: MjSim(discarded(xml)))
        stock = Stock(flags_of(task.group, task.id))
    monkeypatch.setattr(MjSim, "from_xml_string", lambda xml: MjSim(load_scene(xml, False)[0]))
    assert_equals_stock(build, stock, steps=80, enough_touching=12)


@pytest.mark.parametrize(
    ("suite", "task_id", "flags", "steps"),
    [
        ("libero_10", 3, {}, 60),  # Its fixtures depend on the count of resets.
        ("libero_spatial", 4, {"init_states": False}, 60),  # The bowl is placed in a drawer.
        ("libero_goal", 1, {"control_mode": "absolute"}, 30),
        ("libero_goal", 1, {"fps": 7}, 25),
        ("libero_goal", 1, {"fps": 30}, 80),
        ("libero_goal", 1, {"fps": 300, "control_mode": "absolute"}, 300),  # Some steps sample nothing.
        ("libero_goal", 1, {"fps": 500, "control_mode": "absolute"}, 300),
    ],
    ids=str,
)
def test_rough_episodes_equal_stock(build, blind_stock, suite, task_id, flags, steps):
    assert_equals_stock(build, Stock(flags_of(suite, task_id, **flags)), steps)


def test_soft_resets_equal_stock_with_an_open_gripper(build, blind_stock):
    flags = flags_of("libero_goal", 1, hard_reset=False)
    stock, simulator = Stock(flags), build(flags)
    for index in range(2):
        stock.env.robots[0].gripper.current_action = np.zeros(1)  # The one thing that quickroll does not carry over.
        actions, moments, _ = record(stock, index, 40)
        assert_replays(simulator, index, actions, moments)
    stock.close()


def test_frames_and_success_equal_stock_from_a_cold_and_a_warm_cache(build, cache, monkeypatch):
    def drop_bowl_on_plate_and_light_stove(env):
        above_plate = env.sim.data.get_joint_qpos("plate_1_joint0")[:3] + np.array([0, 0, 0.08])
        env.sim.data.set_joint_qpos("akita_black_bowl_1_joint0", [*above_plate, 1, 0, 0, 0])
        env.sim.data.set_joint_qpos("flat_stove_1_button", 1.0)

    flags = flags_of("libero_spatial", 0, fps=30, hard_reset=False)  # It has two bowls of one texture.
    stock = Stock(flags, cameras=True)
    actions, moments, _ = record(stock, 0, 5, drop_bowl_on_plate_and_light_stove)
    stock.close()
    assert {moment["outcome"][1] for moment in moments[1:]} == {0, 1}
    assert_replays(build(flags), 0, actions, moments, drop_bowl_on_plate_and_light_stove)
    monkeypatch.delattr(model_cache, "compile_model")
    assert_replays(build(flags), 0, actions, moments, drop_bowl_on_plate_and_light_stove)


@pytest.mark.parametrize("fault", ["differs", "cannot run"])
def test_a_faulty_compiled_step_gives_way_to_robosuites_with_one_notice(build, blind_stock, monkeypatch, caplog, fault):
    from quickroll.benchmarks.libero import compiled_step, simulator

    run_substeps = compiled_step.run_substeps

    def faulty(count, engine, live, *rest):
        if fault == "cannot run":
            raise RuntimeError("no compiler\nand more")
        run_substeps(count, engine, live, *rest)
        live.qvel[0] = np.nextafter(live.qvel[0], 1)

    monkeypatch.setattr(compiled_step, "run_substeps", faulty)
    monkeypatch.setattr(simulator, "_trusted", {})
    monkeypatch.setattr(SIMULATOR_LOG, "handlers", [caplog.handler])
    monkeypatch.setattr(SIMULATOR_LOG, "propagate", False)
    flags = flags_of("libero_goal", 1, fps=30)
    stock = Stock(flags)
    actions, moments, _ = record(stock, 0, 5)
    stock.close()
    for _ in range(2):
        assert_replays(build(flags, compiled=False), 0, actions, moments)
    [notice] = [entry for entry in caplog.records if entry.name == SIMULATOR_LOG.name]
    assert (notice.levelno, notice.kind) == (logging.INFO, "speed")
    assert fault in notice.message
    assert "\n" not in notice.message


def python(code):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False)


def test_a_second_worker_compiles_nothing_and_imports_no_pytorch(build):
    build(flags_of("libero_goal", 1))
    second = python("""
import sys
from numba.core import event
from quickroll.benchmarks.libero.benchmark import Libero

flags = Libero(task="libero_goal", task_ids=[1])
with event.install_recorder("numba:compile") as compilations:
    simulator = flags.simulator(flags.tasks()[0])
    simulator.reset(0, 0)
from quickroll.benchmarks.libero.packages import control_utils, transform_utils

members = [*vars(control_utils).values(), *vars(transform_utils).values()]
print(sorted(len(member.signatures) for member in members if hasattr(member, "py_func")))
print(type(simulator._advance).__name__, len(compilations.buffer), "torch" in sys.modules)
""")
    assert second.stdout.splitlines()[-1:] == ["CompiledStep 0 False"], second.stderr
    assert second.stdout.splitlines()[-2] == "[0, 1, 1, 1, 1, 1]"  # It compiles ahead only what a step calls.


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Defines one small cached function anew, as another worker would. Gives its result, and if it was loaded."""
    import numba

    from quickroll.benchmarks.libero.numba_cache import forgiving_cache

    source = tmp_path / "doubling.py"
    source.write_text("def double(number):\n    return 2 * number\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))

    def run(*inputs):
        from doubling import double

        with forgiving_cache(*inputs):
            compiled = numba.njit(cache=True)(double)
        return compiled(21), bool(compiled.stats.cache_hits)

    yield run
    del sys.modules["doubling"]


def test_of_processes_that_start_together_one_compiles_a_function_and_one_a_model(cache, tmp_path):
    (tmp_path / "doubling.py").write_text("def double(number):\n    return 2 * number\n")
    code = f"""
import os, sys, time, numba
from quickroll.benchmarks.libero import model_cache, numba_cache

sys.path.insert(0, {str(tmp_path)!r})
from doubling import double

def meet(name):
    os.mkdir(f"{{name}}-{{os.getpid()}}")
    while sum(entry.startswith(name) for entry in os.listdir()) < 2:
        time.sleep(0.001)

with numba_cache.forgiving_cache():
    compiled = numba.njit(cache=True)(double)
compile_model = model_cache.compile_model
model_cache.compile_model = lambda xml: print("model") or time.sleep(0.3) or compile_model(xml)
meet("function")
assert compiled(21) == 42
meet("model")
model_cache.load_model({ball(1)!r})
print("function" if compiled.stats.cache_misses else "")
"""
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(python, [code] * 2))
    assert sorted(word for one in both for word in one.stdout.split()) == ["function", "model"], both


def test_compiled_code_is_keyed_by_its_other_inputs(define):
    assert [define(version)[1] for version in ("old", "old", "new")] == [False, True, False]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_damaged_compiled_code_is_replaced(define, suffix):
    define()
    [path] = Path("__pycache__").glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert [define(), define()] == [(42, False), (42, True)]


def test_compiled_code_goes_to_the_users_folder_or_nowhere_if_the_install_is_read_only(define):
    Path("__pycache__").touch()  # A file in a folder's place stops root too.
    Path("user").touch()
    assert [define(), define()] == [(42, False), (42, False)]
    Path("user").unlink()
    assert [define(), define()] == [(42, False), (42, True)]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QUICKROLL_CACHE_DIR", str(tmp_path / "cache"))
    return model_cache.folder()


@pytest.fixture
def compilations(cache, monkeypatch):
    compiled, compile_model = [], model_cache.compile_model
    monkeypatch.setattr(model_cache, "compile_model", lambda xml: compiled.append(xml) or compile_model(xml))
    return compiled


def ball(radius):
    return f'<mujoco><worldbody><geom size="{radius}"/></worldbody></mujoco>'


def load_ball(radius):
    assert model_cache.load_model(ball(radius)).geom_size[0, 0] == radius


def test_a_model_is_keyed_by_its_text_and_mujocos_version(compilations, monkeypatch):
    for radius in (1, 2, 1, 2):
        load_ball(radius)
    monkeypatch.setattr(mujoco, "mj_version", lambda: 0)
    load_ball(1)
    assert compilations == [ball(1), ball(2), ball(1)]


def test_a_changed_asset_is_seen_even_with_its_old_size_and_date(compilations, tmp_path):
    image = tmp_path / "image.png"
    xml = f'<mujoco><asset><texture type="2d" file="{image}"/></asset></mujoco>'
    for shade in (10, 20):
        Image.new("RGB", (2, 2), (shade,) * 3).save(image, compress_level=0)
        os.utime(image, (0, 0))
        assert [model_cache.load_model(xml).tex_data[0] for _ in range(2)] == [shade, shade]
    assert len(compilations) == 2
    image.unlink()
    with pytest.raises(ValueError, match=r"image\.png"):
        model_cache.load_model(xml)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:-9], lambda whole: whole.replace(*(np.float64(x).tobytes() for x in (7, 6)))],
    ids=["empty", "cut short", "another valid model"],
)
def test_a_damaged_model_is_replaced(cache, compilations, damage):
    load_ball(7)
    [entry] = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    load_ball(7)
    load_ball(7)
    assert (len(compilations), len(list(cache.iterdir()))) == (2, 1)


def test_a_cache_that_cannot_be_written_costs_only_compilations(cache, compilations):
    cache.parent.touch()
    load_ball(1)
    load_ball(1)
    assert len(compilations) == 2


def test_the_cache_stays_within_its_bound_and_keeps_what_was_used_last(cache, compilations, monkeypatch):
    load_ball(1)
    [entry] = cache.iterdir()
    monkeypatch.setattr(model_cache, "MAX_BYTES", 2 * entry.stat().st_size)
    load_ball(2)
    for path in cache.iterdir():
        os.utime(path, (0, 0) if path == entry else (1, 1))
    for radius in (1, 3, 1, 3):
        load_ball(radius)
    assert compilations == [ball(1), ball(2), ball(3)]
    assert sum(path.stat().st_size for path in cache.iterdir()) <= model_cache.MAX_BYTES


def test_a_killed_writer_leaves_no_entry_and_its_remains_are_cleared(cache, compilations, monkeypatch):
    killed = python(f"""
import os, signal
from quickroll.benchmarks.libero import model_cache

os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)
model_cache.load_model({ball(1)!r})
""")
    assert killed.returncode == -signal.SIGKILL
    [remains] = cache.iterdir()
    monkeypatch.setattr(model_cache, "MAX_BYTES", remains.stat().st_size)
    load_ball(1)
    assert len(compilations) == 1
    assert not remains.exists()


def test_writers_that_evict_each_others_entries_all_get_their_models(cache):
    code = f"""
from quickroll.benchmarks.libero import model_cache

model_cache.MAX_BYTES = {3 * mujoco.mj_sizeModel(mujoco.MjModel.from_xml_string(ball(1)))}
for radius in [1, 2, 1, 3, 4] * 100:
    assert model_cache.load_model({ball("%d")!r} % radius).geom_size[0, 0] == radius
"""
    with ThreadPoolExecutor() as pool:
        writers = list(pool.map(python, [code] * 2))
    assert [writer.returncode for writer in writers] == [0, 0], writers
    assert {path.suffix for path in cache.iterdir()} == {".mjb"}
