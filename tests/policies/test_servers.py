"""The protocols of GR00T, starVLA and vLLM-omni, against stand-ins. test_servers_real.py has their real code."""

import contextlib
import io
import itertools
import pickle
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest

import quickroll
from bench.groot_loop import plan_for
from quickroll import QuickrollError
from quickroll.benchmarks.libero_plus.benchmark import LiberoPlus
from quickroll.benchmarks.pusht import PushT
from quickroll.benchmarks.registry import open_benchmark
from quickroll.interfaces.errors import CallError, LostError
from quickroll.interfaces.runner import Abort
from quickroll.policies.servers import server as transport
from quickroll.policies.servers import vllm_omni
from quickroll.policies.servers.encoding import unpack_any
from quickroll.policies.servers.remote import RemoteSource
from quickroll.run.implied import with_implied_flags
from quickroll.settings.options import Settings
from tests.support.policy_servers import (
    AXES,
    BENCHMARKS,
    LANGUAGE,
    Asker,
    Groot,
    StarVla,
    VlaEval,
    VllmOmni,
    WebSocketServer,
    made_up,
)
from tests.support.processes import cli

SERVERS = {"groot": Groot, "starvla": StarVla, "vllm-omni": VllmOmni, "openpi": WebSocketServer, "vla-eval": VlaEval}
GOOGLE_KEYS = {"video": ["image"], "state": ["x", "y", "z", "rx", "ry", "rz", "rw", "gripper"]}
GROOT_ON_VLLM = {"embodiment_tag": "LIBERO_PANDA", "action_keys": AXES, "image_resolution": [256, 256]}


@pytest.fixture
def own():
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.mark.usefixtures("libero_assets")
def test_one_command_gives_a_libero_table_under_groots_protocol(own):
    server = own(Groot())
    flags = [
        "--policy.type=remote",
        "--policy.protocol=groot",
        f"--policy.url={server.flags['url']}",
        "--env.type=libero",
    ]
    short = ["--env.task=libero_goal", "--env.task_ids=7", "--eval.n_episodes=2", "--eval.max_episode_steps=12"]
    output = cli("eval", *flags, *short, "--eval.workers=1", "--eval.video=none", "--output_dir=out")
    run = quickroll.load("out")
    assert (run.settings["env.protocol"], run.settings["env.init_states"]) == ("groot", False)
    assert [len(episode.actions) for episode in run.episodes] == [12, 12]
    assert sum(map(len, server.batches)) == 4  # Only at steps 0 and 8.
    assert "0/2" in output
    assert "GR00T's protocol, which departs from LIBERO's own" in Path("out/eval_info.json").read_text()


@pytest.mark.parametrize("npy", [False, True])
def test_groot_gets_one_batch_in_its_own_encoding_and_its_gripper_is_turned_round(own, npy):
    server = own(Groot(npy))
    ask = own(Asker(server.flags))
    chunks = ask.policy.act([ask.turn(episode) for episode in range(3)])
    (batch,) = server.batches
    assert ask.policy.batch_size == 32
    for episode, (row, chunk) in enumerate(zip(batch, chunks, strict=True)):
        seen, plan = made_up("libero", episode), plan_for(row)[:8]
        np.testing.assert_array_equal(row["video.wrist_image"], [seen["pixels/image2"][::-1, ::-1]])
        np.testing.assert_array_equal(row["state.y"], np.float32([[seen["robot_state/eef/pos"][1]]]), strict=True)
        assert row[LANGUAGE] == ask.task.text
        np.testing.assert_array_equal(chunk, np.c_[plan[:, :6], np.where(plan[:, 6] > 0.5, -1, 1)])


def test_groots_keys_and_history_are_the_servers(own):
    server = own(Groot(video=["front"], state=["gripper"], language=["task"]))
    with pytest.raises(QuickrollError, match=r"video key 'front' is not among image, wrist_image.*--rename_map"):
        Asker(server.flags)
    server.steps["video"] = [-2, 0]
    ask = own(Asker(server.flags, rename_map={"video.image": "video.front"}))
    assert (ask.policy.needs.cameras, ask.policy.needs.history) == (("pixels/image",), 3)
    ask(0, *(seen := [made_up("libero", step) for step in range(3)]))
    ((row,),) = server.batches
    assert list(row) == ["video.front", "state.gripper", "task"]
    np.testing.assert_array_equal(row["video.front"], [seen[step]["pixels/image"][::-1, ::-1] for step in (0, 2)])


@pytest.mark.parametrize(("protocol", "held"), [("groot", 15), ("starvla", 10)])
def test_the_google_robots_gripper_sticks_for_each_episode_by_itself(own, protocol, held):
    """Episode 1 asks to close from its third step on, and episode 0 stays half open."""
    server = own(Groot(**GOOGLE_KEYS) if protocol == "groot" else StarVla(available_unnorm_keys=["oxe_rt1"]))
    plans = np.zeros((2, 8, 7), np.float32)
    server.answer = lambda _: (
        [{key: plans[..., [place]] for place, key in enumerate(AXES)}, {}]
        if protocol == "groot"
        else {"data": {"actions": plans}}
    )
    ask, seen, grippers = own(Asker(server.flags, "google")), made_up("google", 0), []
    for step in range(held + 4):
        plans[1, :, 6] = -1 if step == 2 else 0.5
        plans[0, :, 6] = 0.5
        grippers.append([chunk[0, 6] for chunk in ask.policy.act([ask.turn(0, seen), ask.turn(1, seen)])])
    still, closing = np.transpose(grippers)
    assert not still.any()
    assert list(closing > 0.5) == [False] * 2 + [True] * held + [False] * 2


def test_starvla_ensembles_what_its_last_seven_plans_have_for_each_step(own):
    server = own(StarVla(available_unnorm_keys=["oxe_bridge", "oxe_rt1"]))
    ask, seen = own(Asker(server.flags, "widowx")), made_up("widowx", 0)
    for call in range(9):
        plan = np.zeros((1, 8, 7), np.float32)
        plan[..., 0] = 100 * call + np.arange(8) + 1
        server.answer = lambda _, plan=plan: {"data": {"actions": plan}}
        (action,) = ask(0, seen)
        assert action[0] == pytest.approx(np.mean([100 * (call - age) + age + 1 for age in range(min(call + 1, 7))]))
    assert server.requests[0]["unnorm_key"] == "oxe_bridge"


@pytest.mark.parametrize(("kind", "threshold", "opened"), [("libero", 0.5, -1), ("calvin", 0, 1)])
def test_starvlas_sizes_and_statistics_are_the_servers(own, kind, threshold, opened):
    server = own(StarVla(action_chunk_size=5, training_obs_image_size=[96, 128], available_unnorm_keys=["a", "b"]))
    with pytest.raises(QuickrollError, match=r"statistics of a, b\. Choose with --policy.unnorm_key"):
        Asker(server.flags, kind)
    ask = own(Asker(server.flags | {"unnorm_key": "b"}, kind))
    chunk, _ = ask.policy.act([ask.turn(0), ask.turn(1)])
    example, key = server.requests[0]["examples"][0], server.requests[0]["unnorm_key"]
    plan = plan_for(example, 5)
    assert (key, np.shape(example["image"]), list(example)) == ("b", (2, 96, 128, 3), ["image", "lang"])
    np.testing.assert_array_equal(chunk[:, :6], plan[:, :6])
    np.testing.assert_array_equal(chunk[:, 6], np.where(plan[:, 6] > threshold, opened, -opened))


def test_vllm_omni_gets_a_session_for_each_episode_which_outlasts_its_idle_limit(own, monkeypatch):
    monkeypatch.setattr(vllm_omni, "KEEP_ALIVE_SECONDS", 0.02)
    server = own(VllmOmni())
    server.idle_seconds = 1
    ask = own(Asker(server.flags))
    chunk = ask(0)
    time.sleep(1.2)
    ask(1), ask(0)
    ask.policy.answers([ask.turn(0, restart=True)])
    first, other, again, restarted = (request.pop("session_id") for request in server.requests)
    assert len({first, other, restarted}) == 3
    assert first == again
    request = server.requests[0]
    assert list(request) == ["observation.images.image", "observation.images.image2", "state", "prompt"]
    assert request["observation.images.image"].shape == (224, 224, 3)
    np.testing.assert_array_equal(chunk, plan_for(request, size=32)[:5, :7])
    server.connection.close()
    with pytest.raises(LostError, match="lost in the middle of the episode"):
        ask(0)


def test_groot_behind_vllm_omni_gets_groots_inputs(own):
    server = own(VllmOmni(**GROOT_ON_VLLM))
    chunk = own(Asker(server.flags))()
    (request,) = server.requests
    assert (request["video"]["image"].shape, list(request["state"])) == ((1, 1, 256, 256, 3), AXES)
    assert (chunk.shape, set(np.abs(chunk[:, 6]))) == ((8, 7), {1})
    server.greeting |= {"image_resolution": [180, 320], "embodiment_tag": "SIMPLER_ENV_WIDOWX"}
    with pytest.raises(QuickrollError, match=r"(?s)Mend image_resolution.*Serve a model for LIBERO_PANDA"):
        Asker(server.flags)


@pytest.mark.parametrize(
    ("make", "env", "protocol"),
    [
        (Groot, {"type": "libero"}, "groot"),
        (Groot, {"type": "libero", "protocol": "openvla"}, "openvla"),
        (Groot, {"type": "simpler"}, "groot"),
        (StarVla, {"type": "libero"}, "starvla"),
        (StarVla, {"type": "simpler"}, "starvla"),
        (VllmOmni, {"type": "libero"}, None),
        (lambda: VllmOmni(**GROOT_ON_VLLM), {"type": "libero"}, "groot"),
    ],
)
def test_a_server_gets_its_own_clients_protocol_unless_another_is_named(own, make, env, protocol):
    flags = {f"policy.{name}": value for name, value in ({"type": "remote"} | own(make()).flags).items()}
    settings = Settings.from_flags(flags | {f"env.{name}": value for name, value in env.items()})
    assert with_implied_flags(settings, print).env.get("protocol") == protocol


@pytest.mark.parametrize(("spoken", "named"), list(itertools.permutations(SERVERS, 2)))
def test_a_wrong_protocol_is_named_without_a_wait(own, monkeypatch, spoken, named):
    monkeypatch.setattr(transport, "SILENT_SECONDS", 0.2)
    monkeypatch.setattr(transport, "PROBE_SECONDS", 0.5)
    address = own(SERVERS[spoken]()).flags["url"].partition(":")[2]
    with pytest.raises(QuickrollError, match=f"speaks {spoken}'s protocol.*Pass --policy.protocol={spoken}"):
        Asker({"protocol": named, "url": f"{'tcp' if named == 'groot' else 'ws'}:{address}"})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"url": "tcp://localhost:5555"}, "needs --policy.protocol=groot"),
        ({"url": "localhost:5555", "protocol": "groot"}, "tcp://HOST:5555"),
        ({"url": "tcp://localhost:port", "protocol": "groot"}, "tcp://HOST:5555"),
        ({"url": "ws://localhost:8000/v1/realtime/robot/openpi"}, "--policy.protocol=vllm-omni"),
        ({"url": "tcp://localhost", "protocol": "groot", "connections": 2}, "--eval.batch_size"),
        ({"url": "ws://localhost", "unnorm_key": "a"}, "Drop it"),
    ],
)
def test_flags_that_do_not_fit_the_protocol_are_refused(flags, message):
    with pytest.raises(QuickrollError, match=message):
        RemoteSource(flags, {})


@pytest.mark.parametrize("make", [Groot, StarVla])
def test_a_benchmark_for_which_the_project_has_no_client_is_refused(own, make):
    with pytest.raises(QuickrollError, match=r"only with --env\.type=libero"):
        Asker(own(make()).flags, benchmark=PushT())


def groots(**changed):
    return [{f"action.{key}": np.zeros((1, 16, 1), np.float32) for key in AXES} | changed, {}]


@pytest.mark.parametrize(
    ("make", "reply", "message"),
    [
        (Groot, b"ERROR", "cannot be read"),
        (Groot, {"error": "boom"}, "^boom$"),
        (Groot, [1], "not a pair"),
        (Groot, [[], {}], "not a map"),
        (Groot, [{}, {}], "no action 'x'"),
        (Groot, groots(y="left"), "'y' is not an array of numbers"),
        (Groot, groots(x=np.zeros((2, 16, 1))), r"shape \(2, 16, 1\), where \(1, any, 1\)"),
        (Groot, groots(z=np.zeros((1, 9, 1))), r"where \(1, 16, 1\)"),
        (Groot, "large", "larger than 64 MB"),
        (StarVla, {"ok": False, "error": {"message": "boom"}}, "^boom$"),
        (StarVla, {"data": {"normalized_actions": 1}}, "no 'data' with 'actions'"),
        (StarVla, {"data": {"actions": np.zeros((1, 8, 14))}}, r"where \(1, any, 7\)"),
        (StarVla, "large", "larger than 64 MB"),
        (VllmOmni, {"type": "error", "message": "Internal inference error"}, "server's own log"),
        (VllmOmni, {"actions": 1}, "not an array of numbers"),
        (VllmOmni, np.zeros((50, 8)), r"shape \(50, 8\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_reply_is_a_clear_error(own, make, reply, message):
    server = own(make())
    server.answer = lambda _: bytes(2**26 + 1) if isinstance(reply, str) else reply
    with pytest.raises(CallError, match=message):
        own(Asker(server.flags))()


def test_a_threshold_hides_no_nan_and_a_short_plan_is_refused(own):
    server = own(StarVla())
    server.answer = lambda _: {"data": {"actions": np.float32([[[0] * 6 + [np.nan]] * 8])}}
    assert np.isnan(own(Asker(server.flags))()[0, 6])
    with pytest.raises(QuickrollError, match=r"plans 8 steps\. Pass --policy\.n_action_steps=8"):
        own(Asker(server.flags | {"n_action_steps": 9}))()


class Marker:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_nothing_is_unpickled():
    np.save(file := io.BytesIO(), np.array([Marker()]))
    as_objects = {b"nd": True, b"type": [["", "|O"]], b"kind": b"O", b"shape": [1], b"data": pickle.dumps(Marker())}
    for message in (as_objects, {"__ndarray_class__": True, "as_npy": file.getvalue()}):
        with pytest.raises(CallError, match="cannot be read"):
            unpack_any(msgpack.packb(message))
    assert not Path("unpickled").exists()


def test_a_batch_that_is_too_large_for_the_server_is_halved_and_costs_no_episode(own):
    server = own(Groot())
    usual = server.answer
    server.answer = lambda batch: {"error": "CUDA out of memory."} if len(batch) > 2 else usual(batch)
    ask = own(Asker(server.flags))
    assert not any(isinstance(answer, Abort) for answer in ask.policy.answers(list(map(ask.turn, range(4)))))
    assert ask.policy.batch_size == 2


@pytest.mark.parametrize("resume", [False, True])
def test_a_restart_of_groots_server_stops_the_run_unless_the_user_vouches_for_it(own, resume):
    server = own(Groot())
    ask = own(Asker(server.flags, resume=resume))
    before = ask()
    server.close()
    server.start()
    with contextlib.nullcontext() if resume else pytest.raises(QuickrollError, match="may have come back with other"):
        np.testing.assert_array_equal(ask(), before)
    assert len(server.batches) == 1 + resume


def test_a_server_that_comes_back_as_another_model_stops_even_a_run_that_may_resume(own):
    groot = own(Groot())
    ask = own(Asker(groot.flags, resume=True))
    ask()
    groot.close()
    groot.steps = {"action": [0, 1]}
    groot.start()
    with pytest.raises(QuickrollError, match=r"now holds another model, since what it says of its action has changed"):
        ask()
    assert len(groot.batches) == 1

    starvla = own(StarVla(ckpt_path="steps_100.pt"))
    ask = own(Asker(starvla.flags, resume=True))
    ask()
    starvla.greeting = starvla.greeting | {"ckpt_path": "steps_200.pt"}
    starvla.connection.close()
    with pytest.raises(QuickrollError, match="what it says of its ckpt_path has changed"):
        ask()
    assert len(starvla.requests) == 1


class OwnLibero(quickroll.Benchmark):
    known_as = "libero"
    simulator = None

    def tasks(self):
        return BENCHMARKS["libero"].tasks()


def test_a_benchmark_that_is_known_as_libero_is_converted_as_libero_is(own):
    frames = {key: value for key, value in made_up("libero", 0).items() if key.startswith("pixels")}
    mine, built_in = (
        own(Asker(own(StarVla()).flags, benchmark=benchmark, example=frames))(0, frames)
        for benchmark in (OwnLibero(), BENCHMARKS["libero"])
    )
    np.testing.assert_array_equal(mine, built_in)
    assert "gets the images agentview at" in own(Asker(own(VlaEval()).flags, benchmark=OwnLibero())).notes


def test_a_benchmark_that_is_known_as_simpler_must_name_its_robot(own):
    task = quickroll.Task("carrot", "bridge", 0, "put the carrot on the plate", 60)
    benchmark = SimpleNamespace(known_as="simpler", lerobot_flags=dict, tasks=lambda: [task])
    with pytest.raises(QuickrollError, match="widowx or google_robot"):
        Asker(own(StarVla()).flags, "widowx", benchmark)


def test_starvlas_frames_on_libero_plus_are_resized_by_area(own):
    cv2, server = pytest.importorskip("cv2"), own(StarVla())
    benchmark = object.__new__(LiberoPlus)  # Its tasks need assets.
    vars(benchmark).update(vars(BENCHMARKS["libero"]), tasks=BENCHMARKS["libero"].tasks)
    own(Asker(server.flags, benchmark=benchmark))()
    frame = np.ascontiguousarray(made_up("libero", 0)["pixels/image"][::-1, ::-1])
    due = cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(server.requests[0]["examples"][0]["image"][0], due)


@pytest.mark.parametrize("mode", ["relative", "absolute"])
def test_actions_that_are_read_otherwise_than_by_the_servers_client_are_marked(own, mode):
    benchmark = open_benchmark({"type": "libero", "task_ids": [0], "protocol": "groot", "control_mode": mode})
    notes = own(Asker(own(Groot()).flags, benchmark=benchmark)).notes
    assert ("--env.control_mode=relative does, and this run does not" in notes) == (mode == "absolute")
    calvin = replace(BENCHMARKS["calvin"], control_mode=mode)
    assert ("this run does not" in own(Asker(own(StarVla()).flags, "calvin", calvin)).notes) == (mode == "absolute")


def test_starvla_cuts_no_long_task_of_robocasa365_short(own):
    server, task = own(StarVla()), SimpleNamespace(text="cook", name="composite")
    implied = RemoteSource(server.flags, {}).env_flags("robocasa", print)
    assert implied == {"split": "target"}
    example = {"pixels/robot0_agentview_left": np.zeros((8, 8, 3), np.uint8), "agent_pos": np.zeros(16)}
    for limit in (None, 500):
        flags = {"type": "robocasa", "episode_length": limit} | implied
        benchmark = SimpleNamespace(known_as="", lerobot_flags=flags.copy, tasks=lambda: [task])
        notes = own(Asker(server.flags, "", benchmark, example, 12)).notes
        assert ("RoboCasa's own step limit" in notes) == (limit is None)


def test_groots_silence_costs_one_attempt_and_its_absence_the_run(own):
    server = own(Groot())
    ask = own(Asker(server.flags | {"timeout_s": 1, "reconnect_s": 0}))
    server.answer = lambda batch: None
    with pytest.raises(LostError, match="did not answer within 1 s"):
        ask()
    del server.answer
    assert ask().shape == (8, 7)
    server.close()
    with pytest.raises(QuickrollError, match="does not answer as one of groot's"):
        ask()


def test_groots_server_is_waited_for_and_gets_its_token(own):
    server = own(Groot(token="t0ken"))
    with pytest.raises(QuickrollError, match="OPENPI_API_KEY"):
        Asker(server.flags | {"api_key": "wrong"})
    server.close()
    waits = []
    way = transport.Server(RemoteSource(server.flags, {})._settings, "", lambda notice: waits.append(server.start()))
    own(way.when_loaded(lambda: way.connect(lambda connection: None))[0])
    assert len(waits) == 1
    assert own(Asker(server.flags | {"api_key": "t0ken"}))().shape == (8, 7)
