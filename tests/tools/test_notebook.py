"""quickroll in a real Jupyter kernel."""

import base64
import io
import re

import av
import pytest
from jupyter_client.manager import start_new_kernel

SET_UP = """
import numpy as np
import quickroll

def push(observation):
    return np.array([0.6, 0], np.float32)

options = {"n_episodes": 6, "video": "none", "workers": 1}
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code, and returns all that the kernel then displays, each as its content by MIME type."""
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        manager, client = start_new_kernel(startup_timeout=300, cwd=str(folder))

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return [one["content"]["data"] | {"kind": one["msg_type"]} for one in messages if "data" in one["content"]]

    try:
        run(SET_UP)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def evaluated(cell):
    return cell(
        "poor = quickroll.evaluate('random', {'type': 'toy', 'task': 'a,b <i>'}, output_dir='runs/poor', **options)\n"
        "run = quickroll.evaluate(push, {'type': 'toy', 'task': 'a,b <i>'}, output_dir='runs/good', **options)\n"
        "run"
    )


def test_evaluate_shows_a_bar_that_fills_and_then_the_table(cell, evaluated):
    first, *updates, result = evaluated
    assert (first["kind"], first["text/plain"]) == ("display_data", "Starting")
    assert {update["kind"] for update in updates} <= {"update_display_data", "display_data"}
    assert any(update["text/plain"].startswith("0/12 episodes") for update in updates)
    assert '<progress value="12" max="12">' in updates[-1]["text/html"]
    (successes,) = cell("run.info['overall']['n_success']")
    assert re.search(rf"<table>.*b &lt;i&gt;.*>overall<.*>{successes['text/plain']}/12<", result["text/html"])


def test_a_session_keeps_one_bar_in_a_cell_and_a_refusal_leaves_none(cell):
    shown = cell(
        "with quickroll.Session() as session:\n"
        "    for seed in (1, 2):\n"
        "        session.evaluate('random', 'toy', seed=seed, use_async_envs=False, **options)\n"
    )
    assert [one["kind"] for one in shown].count("display_data") == 1
    refused = cell("try: quickroll.evaluate('random', 'no such benchmark')\nexcept quickroll.QuickrollError: pass")
    assert "<progress" not in refused[-1]["text/html"]


def test_a_comparison_is_a_table_under_its_verdict(cell, evaluated):
    (shown,) = cell("result = quickroll.compare(poor, run); result")
    (verdict,) = cell("result['verdict']")
    assert re.search(rf"{re.escape(verdict['text/plain'][1:-1])}.*<table>.*B − A.*>overall<", shown["text/html"])


def test_an_episode_plays_although_the_run_kept_no_video(cell, evaluated):
    (shown,) = cell("poor.episodes[1]")
    assert "a, episode 1, seed 1001" in shown["text/html"]
    video = base64.b64decode(re.search(r'<video .*src="data:video/mp4;base64,(.*?)"', shown["text/html"])[1])
    with av.open(io.BytesIO(video)) as container:
        assert len(list(container.decode(video=0))) == 13


def test_a_papers_table_and_a_curve_are_shown(cell, evaluated):
    (table,) = cell("quickroll.table('runs')")
    assert re.search(r"<table>.*<b>\d+\.\d \(", table["text/html"])
    cell(
        "with quickroll.Session() as session:\n"
        "    for step in (1, 2):\n"
        "        session.evaluate(push, 'toy', step=step, output_dir='curve', use_async_envs=False, **options)\n"
    )
    (figure,) = cell("quickroll.plot('curve')")
    assert base64.b64decode(figure["image/png"]).startswith(b"\x89PNG")
