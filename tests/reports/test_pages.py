"""The comparison's and the study's pages, and what all pages share, in a real browser."""

import io
import os
import re
import shlex
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import pypdfium2
import pytest
from PIL import Image
from playwright.sync_api import expect

import quickroll
from tests.support.coin import COIN
from tests.support.processes import cli
from tests.support.runs import contents, edit_store, toy_run

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
PHONE = {"width": 390, "height": 844, "has_touch": True, "is_mobile": True}
LONG = "pick_up_the_black_bowl_between_the_plate_and_the_ramekin"
# The words of these elements that are drawn across two lines.
BROKEN_WORDS = """selector => [...document.querySelectorAll(selector)].flatMap(element => {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[a-z]+/gi)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken; })"""


def toy(folder, policy="expert", env=None, **options):
    return toy_run(folder, policy, {"measured": True} | (env or {}), use_async_envs=False, **options)


def copied(page, button):
    button.click()
    expect(page.locator(".copy", has_text="Copied").first).to_be_visible()
    page.wait_for_function("navigator.clipboard.readText()")
    text = page.evaluate("navigator.clipboard.readText()")
    page.evaluate("navigator.clipboard.writeText('')")
    return text


def frame_times(path):
    with av.open(str(path)) as video:
        return [frame.time for frame in video.decode(video=0)]


def test_a_comparison_opens_with_the_scores_and_what_differs_even_on_a_phone(command, visit):
    for name, steps in (("short", 4), ("long", 12)):
        toy(name, env={"task": f"a,{LONG}"}, max_episode_steps=steps, n_episodes=8)
    command("compare", "short", "long", "--output=page.html")
    overall = quickroll.compare("short", "long")["overall"]
    page = visit("page.html", **PHONE)
    expect(page.locator("h1")).to_contain_text(re.compile("B is better.*but under other conditions"))
    expect(page.locator(".notice")).to_contain_text("step limits")
    low, high = overall["difference_ci95"]
    figures = [*(f"{score:.1f}%" for score in overall["scores"]), f"{overall['difference']:+.1f}"]
    figures += [f"{low:+.1f} to {high:+.1f}", f"{overall['p_value']:.2g}"]
    expect(page.locator("#scores strong")).to_have_text(figures)
    for part in page.locator(".notice, #scores strong, #changes h2").all():
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.locator("#figures tbody tr:first-child td:visible")).to_have_count(7)
    assert page.evaluate(BROKEN_WORDS, "h2, th") == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    filmed = len(list(Path("short/replays").glob("*/*.mp4")))
    expect(visit("short/report.html").locator("button.filmed")).to_have_count(filmed)
    assert filmed > 0


def test_back_returns_to_the_same_table_and_its_heading_names_its_order(visit):
    toy("out", env={"task": "a,b,other"})
    Path("elsewhere.html").write_text("<p>Elsewhere")
    page = visit("out/report.html")
    expect(page.locator("#tasks-title")).to_have_text("Tasks, the worst first")
    for heading, title in (
        ("Success", "the best first"),
        ("Progress", "the lowest progress first"),
        ("Task", "by name"),
    ):
        page.locator("[data-sort]", has_text=heading).click()
        expect(page.locator("#tasks-title")).to_have_text(f"Tasks, {title}")
    page.get_by_label("Filter tasks").fill("other")
    page.goto(Path("elsewhere.html").resolve().as_uri())
    page.go_back()
    expect(page.get_by_label("Filter tasks")).to_have_value("other")
    expect(page.locator("#tasks .task")).to_have_text(["other"])
    expect(page.locator("#tasks-title")).to_have_text("Tasks, by name")


def test_reproduce_is_a_few_tab_stops_away_however_many_tasks_there_are(visit):
    toy("out", env={"task": ",".join(f"t{number}" for number in range(30))}, n_episodes=1)
    page = visit("out/report.html")
    for _ in range(9):
        page.keyboard.press("Tab")
    expect(page.locator("#reproduce .copy")).to_be_focused()


def test_an_episode_shows_its_task_on_a_phone_and_steps_through_its_frames(visit):
    toy("out", "random", {"task": LONG, "steps": 30}, n_episodes=1, video="seen")
    times = frame_times(next(Path("out/videos").glob("*/*.mp4")))
    page = visit("out/report.html", **PHONE)
    page.locator("button.filmed").tap()
    expect(page.locator("#episode-title .task")).to_have_text(LONG)
    expect(page.locator("#episode-title .task")).to_be_in_viewport(ratio=1)
    expect(page.locator("#unfilmed")).to_contain_text(f"{len(times)} frames for 30 steps")
    page.wait_for_function("document.querySelector('video').currentTime > 0")
    for _ in times:
        page.get_by_label("Previous frame").tap()
    for frame, (start, end) in enumerate(zip(times, [*times[1:], np.inf], strict=True)):
        expect(page.locator(".frame")).to_contain_text(f"frame {frame + 1} of {len(times)}")
        assert start <= page.evaluate("document.querySelector('video').currentTime") < end
        page.get_by_label("Next frame").tap()
    expect(page.locator(".frame")).to_contain_text("step 30")
    page.get_by_label("Speed").select_option("0.25")
    assert page.evaluate("document.querySelector('video').playbackRate") == 0.25


@pytest.mark.parametrize("shared", [False, True])
def test_the_commands_that_a_report_offers_run_in_a_shell_and_do_what_it_says(command, visit, shared):
    run = toy(
        "Ada's run $1",
        "random",
        {"task": "it's a", "group": "my group", "steps": 30},
        n_episodes=2,
        video="seen",
        n_videos=1,
    )
    if shared:
        command("report", run.output_dir.resolve(), "--output=shared.html")
    page = visit("shared.html" if shared else run.output_dir / "report.html", **CLIPBOARD)
    offered = [copied(page, page.locator("#reproduce .copy"))]
    for cell in page.locator("button.cell").all():
        cell.click()
        offered.append(copied(page, page.locator("dialog .copy")))
        page.keyboard.press("Escape")
    in_a_shell(offered)
    (again,) = Path("outputs").glob("**/eval_info.json")
    assert contents(again.parent) == contents(run)
    films = sorted(run.output_dir.glob("replays/*/*.mp4"))
    assert [len(frame_times(film)) for film in films] == [len(episode.actions) + 1 for episode in run.episodes]


def in_a_shell(commands):
    search_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    cli("-ec", "\n".join(commands), program=["sh"], env={"PATH": search_path})


def test_the_commands_that_a_comparison_offers_film_what_it_lacks(command, visit):
    toy("run a", "random", n_episodes=12), toy("run b", n_episodes=12)
    command("compare", "run a", "run b", "--output=page.html")
    page = visit("page.html", **CLIPBOARD)
    first, last = page.locator(".flip").first, page.locator(".flip").last
    expect(last.locator("video")).to_have_count(0)
    first.locator("summary").first.click()
    in_a_shell([copied(page, flip.locator(".copy").first) for flip in (first, last)])
    command("compare", "run a", "run b", "--output=page.html")
    page.reload()
    expect(last.locator("video")).to_have_count(1)
    expect(first.locator("summary")).to_have_count(1)
    first.get_by_label("Next frame").first.click()
    expect(first.locator(".frame").first).to_contain_text(re.compile(r"frame 2 of \d+, step 1$"))


def test_a_page_for_sharing_holds_no_absolute_path(command, tmp_path, monkeypatch):
    Path("private").mkdir()
    Path("private/pol.py").write_text("def act(observation, gain=1):\n    return [1, 0]\n")
    policy = {"entry": f"{tmp_path}/private/pol.py:act"}
    first = toy(tmp_path / "private/a", policy, {"fault": "raise"}, n_episodes=2).output_dir
    second = toy(tmp_path / "private/b", "random", n_episodes=2).output_dir
    for place, shown in ((tmp_path, "private/pol.py:act"), (tmp_path / "private/b", "PATH/TO/pol.py:act")):
        monkeypatch.chdir(place)
        command("report", first, f"--output={tmp_path}/report.html", status=3)
        command("compare", first, second, f"--output={tmp_path}/compare.html", status=3)
        pages = [(tmp_path / name).read_text().replace("<wbr>", "") for name in ("report.html", "compare.html")]
        assert not any(tmp_path.name in page or str(Path(quickroll.__file__).parent) in page for page in pages)
        assert shown in pages[0]


@pytest.fixture
def study(command):
    flags = ["--env.task=libero_spatial/a,libero_object/b,libero_goal/c,libero_10/d", "--eval.n_episodes=5"]
    command("study", *COIN, *flags, "--vary=policy.skill=-0.3,0,0.3", "--output_dir=my study")
    return "my study"


def test_a_studys_page_copies_each_format_and_links_to_its_cells_and_back(study, command, visit):
    page = visit(f"{study}/study.html", **CLIPBOARD)
    flags = {
        "Markdown": "--format=markdown",
        "LaTeX": "--format=latex",
        "LaTeX with booktabs": "--booktabs",
        "CSV": "--format=csv",
    }
    for name, flag in flags.items():
        text = copied(page, page.get_by_role("button", name=f"Copy {name}", exact=True))
        assert text.splitlines() == command("table", study, flag).splitlines()
    page.locator(".reports a").last.click()
    expect(page.locator("h1")).to_have_text("skill=0.3")
    page.get_by_role("link", name="Its study").click()
    expect(page.locator("header")).to_contain_text(study)


def test_a_studys_page_is_legible_on_a_phone_in_the_dark(study, visit):
    page = visit(f"{study}/study.html", color_scheme="dark", **PHONE)
    assert page.evaluate(BROKEN_WORDS, "h1, h2, th, td") == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    plot = page.locator("svg.plot")
    expect(plot.locator("circle")).to_have_count(3)
    assert plot.bounding_box()["height"] > 200
    assert min(label.bounding_box()["height"] for label in plot.locator("text").all()) >= 12
    assert np.array(Image.open(io.BytesIO(plot.screenshot())).convert("L")).mean() < 60


@pytest.mark.parametrize(
    ("skills", "verdict"),
    [
        ("-0.5,0.5", r"skill=0\.5 is the best, with 100\.0% success\."),
        (
            "-0.5,0.4,0.5",
            r"skill=0\.5 scores highest, with 100\.0% success, but skill=0\.4 is not significantly worse\.",
        ),
        ("0.5,0.6", r"skill=0\.5 and skill=0\.6 score highest, with 100\.0% success, so no row is the best\."),
    ],
)
def test_a_studys_page_opens_with_its_verdict(command, visit, skills, verdict):
    command("study", *COIN, "--eval.n_episodes=20", f"--vary=policy.skill={skills}", "--output_dir=out")
    page = visit("out/study.html")
    expect(page.locator("h1")).to_have_text(re.compile(f"^{verdict}$"))
    expect(page.locator(".tied")).to_have_text([re.compile(r"^\d.*\)†$")] * ("worse" in verdict))
    assert "≈" not in page.content()


def test_an_incomplete_runs_report_links_to_the_episode_and_its_command_finishes_the_run(command, visit):
    toy("my run", env={"fault": "raise", "fault_marker": "once"}, n_episodes=3)
    edit_store("my run/episodes.sqlite", "DELETE FROM episodes WHERE task = 'b' AND episode > 0")
    command("report", "my run", status=3)
    page = visit("my run/report.html")
    links = page.locator("#incomplete a")
    expect(links).to_have_text(["a, episode 1", "b, episodes 1-2"])
    expect(page.locator("#incomplete .copy")).to_be_in_viewport()
    page.get_by_label("With errors").check()
    expect(page.locator("#tasks .task")).to_have_text(["a"])
    links.first.click()
    expect(page.locator("#episode-title")).to_have_text("a Episode 1: error")
    expect(page.locator("#facts")).to_contain_text("the toy broke")
    page.keyboard.press("Escape")

    before = contents("my run")
    command(*shlex.split(page.locator("#incomplete pre").inner_text())[1:])
    run = quickroll.load("my run")
    assert (run.complete, len(before), len(run.episodes)) == (True, 3, 6)
    page.reload()
    expect(page.locator("#tasks .task")).to_have_count(2)
    expect(page.locator("#incomplete")).to_have_count(0)
    expect(page.get_by_label("With errors")).to_be_hidden()


def test_back_closes_an_episode_whose_address_also_opens_it(visit):
    toy("out", n_episodes=2)
    Path("before.html").write_text("<p>Before")
    page = visit("before.html")
    page.goto(Path("out/report.html").resolve().as_uri())
    dialog = page.locator("dialog")
    page.get_by_label("Filter tasks").fill("b")
    page.locator("button.cell").last.click()
    expect(dialog).to_be_visible()
    address = page.url
    page.go_back()
    expect(dialog).to_be_hidden()
    expect(page.get_by_label("Filter tasks")).to_have_value("b")
    page.go_forward()
    expect(dialog).to_be_visible()
    page.get_by_role("button", name="Close").click()
    expect(page).not_to_have_url(address)
    page.go_back()  # A closed episode leaves no step in the history.
    expect(page.locator("p")).to_have_text("Before")

    page.goto(address)
    expect(page.locator("#episode-title")).to_contain_text("b Episode 1")
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"report\.html$"))


def test_frames_can_be_stepped_through_on_pythons_own_web_server(chromium):
    toy("out", "random", {"task": "a"}, n_episodes=1, video="full")
    times = frame_times(next(Path("out/videos").glob("*/*.mp4")))
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server, chromium.new_context() as context:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/out/report.html")
        page.locator("button.filmed").click()
        page.wait_for_function("document.querySelector('video').currentTime > 0")
        for label, clicks, frame in (("Previous frame", len(times), 0), ("Next frame", 3, 3)):
            page.get_by_label(label).evaluate("(button, n) => { while (n--) button.click(); }", clicks)
            page.wait_for_function("!document.querySelector('video').seeking")
            assert times[frame] <= page.evaluate("document.querySelector('video').currentTime") < times[frame + 1]
        server.shutdown()


def test_printing_gives_every_task_and_each_page_has_the_headings(visit):
    env = {"type": "many_toys", "count": 160, "steps": 1}
    run = quickroll.evaluate("expert", env, video="none", use_async_envs=False, output_dir="out")
    page = visit("out/report.html")
    page.get_by_role("combobox").select_option("camera")
    rows = page.locator("#tasks tbody tr").count()
    sheets = ["".join(sheet.get_textpage().get_text_range().split()) for sheet in pypdfium2.PdfDocument(page.pdf())]
    names = [episode.task_name.partition("/")[2] for episode in run.episodes]
    assert [name for name in names if not any(name in sheet for sheet in sheets)] == []
    with_tasks = [sheet for sheet in sheets if any(name in sheet for name in names)]
    assert len(with_tasks) > 2
    assert all("TaskSuccessProgressEpisodes" in sheet for sheet in with_tasks)
    expect(page.locator("#tasks tbody tr")).to_have_count(rows)


def test_a_comparisons_videos_share_their_speed_and_their_step_and_name_their_seed(command, visit):
    toy("a", "random", {"task": "a", "steps": 30}, n_episodes=2, video="seen", seed=7)
    toy("b", "expert", {"task": "a", "steps": 30}, n_episodes=2, video="full", seed=7)
    command("compare", "a", "b", "--output=page.html")
    flip = visit("page.html").locator(".flip").first
    expect(flip.locator(".sides > div")).to_contain_text(["seed 7", "seed 7"])
    flip.get_by_label("Speed").select_option("0.25")
    assert flip.locator("video").evaluate_all("videos => videos.map(one => one.playbackRate)") == [0.25, 0.25]
    for step in range(1, 7):  # A has a frame for every fifth step, and B for each.
        flip.get_by_label("Next frame").click()
        expect(flip.locator(".frame")).to_have_text([re.compile(f"step {one}$") for one in (step - step % 5, step)])


def test_returns_are_coloured_on_each_tasks_own_scale(visit):
    env = {"type": "gym", "task": "Pendulum-v1,MountainCarContinuous-v0"}
    options = {"n_episodes": 3, "max_episode_steps": 20, "video": "none", "use_async_envs": False}
    run = quickroll.evaluate("random", env, output_dir="out", **options)
    page = visit("out/report.html")
    for name in env["task"].split(","):
        returns = np.array([episode.sum_reward for episode in run.episodes if episode.task_name == name])
        row = page.locator("#tasks tbody tr", has_text=name)
        levels = row.locator(".cell").evaluate_all("all => all.map(one => one.style.getPropertyValue('--level'))")
        expected = 100 * (returns - returns.min()) / np.ptp(returns)
        assert [float(level[:-1]) for level in levels] == pytest.approx(expected, abs=0.1)
        expect(row).to_contain_text(f"from {returns.min():.2f} to {returns.max():.2f}")
