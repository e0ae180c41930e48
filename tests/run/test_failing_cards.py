"""Real replicas, workers and probes on cards that are stand-ins, and that are full, fail or hang."""

import json
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import pytest

import quickroll
from quickroll import QuickrollError
from quickroll.engine import renderers
from quickroll.interfaces.errors import GPU_FAULT
from quickroll.process import rendering
from quickroll.process.gpus import Gpu
from quickroll.process.portable.frame_guard import FRAME_LIMIT
from quickroll.run import local
from quickroll.run.session import Session
from quickroll.settings.flags import flatten
from quickroll.settings.options import Settings
from quickroll.tools.evaluation import evaluate
from tests.support import cards, lost_context
from tests.support.crowded import Batching
from tests.support.guests import guest_python
from tests.support.processes import cli, require
from tests.support.runs import Notes, contents, evaluate_noting

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's driver and EGL are stood in for on Linux.")

EPISODES = 8
TOY = {"type": "toy", "task": "a", "steps": 6}
WALKER = {"entry": "tests.support.walker:Walker"}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    return contents(evaluate_noting(WALKER, TOY, n_episodes=EPISODES, use_async_envs=False, output_dir=folder)[0])


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    require(shutil.which("cc"), "The stand-in for the driver needs a C compiler.")
    return cards.build_driver(tmp_path_factory.mktemp("driver")) | {"CUDA_VISIBLE_DEVICES": None, "COLUMNS": "999"}


@pytest.fixture
def on_cards(driver):
    def run(*flags, machine="24:0,24:0", env="type=toy", status=0):
        usual = [f"--env.{env}", "--env.task=a", "--env.steps=6", f"--eval.n_episodes={EPISODES}"]
        environment = driver | {"STANDIN_CARDS": machine}
        return cli("eval", *usual, "--eval.video=none", "--output_dir=out", *flags, env=environment, status=status)

    return run


def failing(fault, which, replicas=2):
    policy = ["--policy.entry=tests.support.cards:OnCards", f"--policy.fault={fault}", f"--policy.failing=[{which}]"]
    return [*policy, f"--eval.replicas={replicas}", "--eval.workers=2", "--env.step_seconds=0.03"]


def assert_no_error_is_stored():
    assert not Path("out").exists() or not quickroll.load("out").errors


@pytest.mark.parametrize(
    ("fault", "card", "words"),
    [
        ("sticky", 1, cards.ILLEGAL_ACCESS),
        ("crash", 0, "was ended by SIGKILL"),
        ("gone", 0, "It does not start again"),
        ("full", 0, "It does not start: "),
    ],
)
def test_a_card_that_fails_for_good_is_retired_and_the_other_plays_its_episodes(on_cards, expected, fault, card, words):
    output = on_cards(*failing(fault, card))
    assert words in output.partition(f"The replica on GPU {card} is retired")[2]
    assert contents("out") == expected


@pytest.mark.slow
def test_a_card_whose_calls_never_return_is_retired(on_cards, expected):
    assert "The replica on GPU 1 is retired" in on_cards(*failing("hang", 1), "--eval.timeout_s=8")
    assert contents("out") == expected


def test_a_card_that_fails_once_gets_a_new_process(on_cards, expected):
    output = on_cards(*failing("once", 1))
    assert "is replaced" in output and "retired" not in output
    assert contents("out") == expected


@pytest.mark.parametrize(("replicas", "words"), [(2, "No working GPU is left"), (1, "The policy's GPU has failed")])
def test_with_no_working_card_the_run_stops_and_stores_no_error(on_cards, replicas, words):
    assert words in on_cards(*failing("sticky", "0, 1", replicas), status=2)
    assert_no_error_is_stored()


def test_a_card_that_someone_else_has_filled_is_left_out(on_cards, expected):
    assert "2 replicas on GPUs 1, 2" in on_cards(*failing("", ""), machine="80:79,24:3,24:0")
    assert contents("out") == expected


@pytest.mark.parametrize(
    ("words", "is_fault"),
    [
        ("AcceleratorError: CUDA error: uncorrectable ECC error encountered", True),
        ("RuntimeError: Triton Error [CUDA]: device-side assert triggered", True),
        ("XlaRuntimeError: INTERNAL: failed to synchronize: CUDA_ERROR_ILLEGAL_ADDRESS", True),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", True),
        ("RuntimeError: Expected all tensors to be on the same device, but found cuda:0 and cpu", False),
        ("KeyError: 'CUDA_VISIBLE_DEVICES'", False),
    ],
)
def test_a_fault_of_the_card_is_told_from_a_mistake_of_the_policy(words, is_fault):
    assert bool(GPU_FAULT.search(words)) == is_fault


@pytest.mark.slow
def test_a_pytorch_that_cannot_use_the_cards_is_named_with_its_cause(on_cards, own_checkpoint):
    config = own_checkpoint / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"device": "cuda"}))
    output = on_cards(f"--policy.path={own_checkpoint}", "--eval.workers=2")
    assert output.count("Warning: PyTorch cannot use the GPU") == 1
    assert "the driver goes only up to CUDA 11.4" in output or "is built without CUDA" in output
    assert "It runs as 2 replicas on the CPU" in output


def test_a_driver_that_does_not_start_is_named_and_a_machine_without_cards_is_not(driver):
    code = (
        "import sys; from quickroll.process import gpus; sys.modules['torch'] = sys; print(gpus.unused_gpu_warnings())"
    )
    warnings = partial(cli, "-c", code, program=[sys.executable])
    assert "CUDA error 803" in warnings(env=driver | {"STANDIN_CARDS": "24:0", "STANDIN_INIT_ERROR": "803"})
    assert warnings(env=driver | {"STANDIN_CARDS": ""}).strip() == "[]"


def test_a_frame_that_an_environment_draws_for_itself_has_a_time_limit():
    code = "import mujoco, time; from quickroll.process.portable.frame_guard import guard_mujocos_frames; "
    code += "mujoco.mjr_render = time.sleep; guard_mujocos_frames(); mujoco.mjr_render(0); time.sleep(0.4); "
    code += "print('drawn', flush=True); mujoco.mjr_render(60)"
    environment = {FRAME_LIMIT: "0.2"}
    assert cli("-c", code, program=[sys.executable], env=environment, status=-signal.SIGALRM).strip() == "drawn"


def test_software_rendering_beside_a_card_is_named_unless_it_was_asked_for(on_cards):
    flags = ["--policy.type=random", "--eval.workers=1"]
    on_cards = partial(on_cards, env="entry=tests.support.cards:DrawnToy")
    assert "the simulators draw on the CPU" in on_cards(*flags)
    assert "draw on the CPU" not in on_cards(*flags, "--eval.render_device=cpu", "--overwrite=true")


@pytest.fixture
def egl(monkeypatch):
    """Gives the machine a card in each of these states."""

    def describe(*states):
        monkeypatch.setenv("STANDIN_EGL", json.dumps(states))
        monkeypatch.setattr(local, "visible_gpus", lambda: [Gpu("", "", 24)] * len(states))

    monkeypatch.setattr(rendering, "_draw_a_frame", cards.draw_a_frame)
    monkeypatch.delenv("MUJOCO_EGL_DEVICE_ID", raising=False)  # An earlier run in this process may have set it.
    monkeypatch.setattr(rendering, "CROWD", 2)
    monkeypatch.setattr(renderers, "FRAME_SECONDS", 0.5)
    return describe


def test_the_probe_passes_over_devices_that_do_not_start_or_draw(egl):
    egl("broken", "works", "black")
    renderer = rendering.choose_renderer()
    assert (renderer.name, renderer.card, renderer.environment["MUJOCO_EGL_DEVICE_ID"]) == ("egl (NVIDIA)", 1, "1")
    assert renderer.passed_over.splitlines() == [
        "  egl, device 2: RuntimeError: EGL_NOT_INITIALIZED",
        "  egl, device 0: its frame does not show the scene",
    ]


def test_a_card_that_hangs_for_several_processes_leaves_it_to_the_cpu(egl, monkeypatch):
    monkeypatch.setattr(rendering, "PROBE_FRAME_SECONDS", 1)
    egl("hangs in a crowd")
    renderer = rendering.choose_renderer()
    assert renderer.name == "egl (software)"
    assert "at its first frame" in renderer.passed_over


def drawn(**options):
    env = {"entry": "tests.support.cards:DrawnToy", "task": "a", "steps": 6}
    return evaluate_noting(WALKER, env, n_episodes=EPISODES, workers=1, output_dir="out", **options)


@pytest.mark.parametrize(("state", "moves"), [("breaks", True), ("hangs for workers", True), ("hangs once", False)])
def test_a_worker_whose_card_stops_drawing_moves_to_another(egl, expected, state, moves):
    egl(state, "works")
    run, notes = drawn(render_device="gpu")
    assert ("GPU 0 does not draw for a worker, which draws on GPU 1" in notes) == moves
    assert contents(run) == expected


def test_with_no_card_that_draws_the_run_stops_and_never_turns_to_software(egl):
    egl("breaks")
    with pytest.raises(QuickrollError, match="No GPU draws for the workers any more"):
        drawn(render_device="gpu")
    assert_no_error_is_stored()


def ball_rewards(egl, monkeypatch, python=None, **kwargs):
    """Its worker imports MuJoCo only at the first reset."""
    egl("works")
    monkeypatch.setattr(renderers, "FRAME_SECONDS", 60)
    env = {"entry": f"{lost_context.__file__}:Ball", "kwargs": kwargs, "episode_length": 24, "python": python}
    run, _ = evaluate_noting({"type": "random"}, env, n_episodes=2, workers=1, render_device="gpu", video="none")
    assert run.complete and not run.errors
    # A frame that is not read may hold an earlier one, so the rewards alone would not show a loss.
    assert any("start again" in text for text in run.conditions) == kwargs.get("loses_context", False)
    return {reward for episode in run.episodes for reward in episode.rewards}


@pytest.mark.parametrize(("guest", "depth"), [(None, False), (None, True), ("py311", False)])
def test_an_episode_whose_context_is_lost_in_silence_is_played_again(egl, monkeypatch, guest, depth):
    (brightness,) = ball_rewards(egl, monkeypatch, guest and guest_python(guest), loses_context=True, depth=depth)
    assert brightness > 0 and Path("was-lost").exists()


def test_the_guard_changes_nothing_that_is_read_from_a_sound_context():
    code = "from quickroll.process.portable.frame_guard import guard_mujocos_frames; guard_mujocos_frames(); "
    code += "from tests.support.lost_context import read_an_empty_view; print(read_an_empty_view())"
    read = partial(cli, "-c", code, program=[sys.executable])
    drawing = rendering.choose_renderer("cpu").environment
    assert read(env=drawing | {FRAME_LIMIT: "60"}) == read(env=drawing)


def test_a_scene_that_is_really_black_is_played_as_it_is(egl, monkeypatch):
    assert ball_rewards(egl, monkeypatch, red=0) == {0}


def test_a_simulators_own_error_on_a_sound_card_stays_its_episodes(egl):
    egl("works")
    env = {"entry": "tests.support.cards:DrawnToy", "task": "a", "fault": "raise"}
    run, _ = evaluate_noting(WALKER, env, n_episodes=3, workers=1, render_device="gpu")
    assert (list(run.errors), len(run.episodes)) == ([("a", 1)], 2)


def test_a_worker_that_an_earlier_run_added_stands_in_for_one_that_is_left_out(egl, monkeypatch):
    egl("works")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    env, notes = {"entry": "tests.support.crowded:Flickering", "task": "a"}, Notes()

    def run(name, episodes):
        options = {"n_episodes": episodes, "video": "none", "render_device": "gpu"}
        settings = Settings.from_flags(flatten({"env": env, "eval": options, "output_dir": name}))
        return evaluate(session, settings, Batching(call_seconds=0.05))

    with Session(notes) as session:
        run("first", 8)
        for number in range(renderers.FAULTS_IN_A_ROW):
            Path(f"fault{number}").touch()
        assert run("second", 2).complete
    assert "which is left out" in notes
