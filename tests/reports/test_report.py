import csv
import io
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import quickroll
from tests.support.processes import cli
from tests.support.runs import toy_run

NAME = "=1+1 </title><script>document.body.remove()</script> | [b]"
TEXT = '@SUM(A1) <img src=x onerror="document.body.remove()">'


@pytest.fixture
def run():
    env = {"text": TEXT, "fault": "raise", "task": "a,b #?%"}
    return toy_run("my run", "expert", env, job_name=NAME, video="seen", n_videos=1)


@pytest.fixture
def measured():
    env = {"measured": True, "task": f"a,b,c_{'and_a_long_way_off_' * 5},d", "steps": 16}
    return toy_run("out", "expert", env, n_episodes=20, video="seen", n_videos=1)


def in_view(page, locator):
    box, size = locator.bounding_box(), page.viewport_size
    return box["x"] >= 0 and box["x"] + box["width"] <= size["width"] and box["y"] + box["height"] <= size["height"]


@pytest.mark.parametrize("file", ["my run/report.html", "shared.html", "my run/shared.html"])
def test_the_page_shows_the_run_and_plays_its_videos_offline(run, visit, file):
    if file.endswith("shared.html"):
        cli("report", "my run", f"--output={file}", status=3)
        shutil.rmtree("my run/videos")
    page = visit(file)

    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator("th small").first).to_have_text("VALUE" if file.endswith("shared.html") else TEXT)
    expect(page.locator(".headline strong")).to_have_text(f"{run.info['overall']['pc_success']:.1f}%")
    expect(page.locator(".grid .cell")).to_have_count(12)
    expect(page.locator(".grid .success")).to_have_count(run.info["overall"]["n_success"])
    for words in ("incomplete", "the toy broke", "Episode lengths", "physics", "quickroll eval", "lerobot 0."):
        expect(page.locator("main")).to_contain_text(words)
    page.locator("button.filmed").last.dblclick()
    page.wait_for_function("document.querySelector('video').currentTime > 0")
    expect(page.locator("dialog")).to_be_visible()
    page.mouse.click(2, 2)
    expect(page.locator("dialog")).to_be_hidden()


def test_the_worst_tasks_lead_and_the_table_sorts_and_filters(measured, visit):
    page = visit("out/report.html")
    names = page.locator("#tasks .task")
    ranked = sorted(measured.info["per_task"], key=lambda task: (task["pc_success"], task["avg_measures"]["progress"]))
    expect(names).to_have_text([task["task_name"] for task in ranked])
    failures = [one for one in measured.episodes if one.task_name == ranked[0]["task_name"] and not one.success]
    reached = np.mean([one.measures["progress"] for one in failures])
    expect(page.locator(".story").first).to_have_text(f"{len(failures)} got {reached:.0%} of the way on average")
    for order in (False, True):
        page.get_by_role("button", name="Task").click()
        expect(names).to_have_text(sorted((task["task_name"] for task in ranked), reverse=order))
    page.get_by_label("Filter tasks").fill(" LONG way")
    expect(names).to_have_count(1)


def test_an_episode_without_a_video_opens_by_keyboard_to_the_command_that_makes_one(measured, visit):
    page = visit("out/report.html", permissions=["clipboard-read", "clipboard-write"])
    page.locator(".grid .cell").first.focus()
    for key in ["ArrowRight"] * 19 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#episode-title")).to_contain_text("Episode 19")
    expect(page.locator("figcaption")).to_contain_text(["progress", "Reward", "Actions"])
    expect(page.locator("#milestones")).to_contain_text("passed the middle")
    page.locator("dialog .copy").click()
    expect(page.locator("dialog .copy")).to_have_text("Copied")
    cli(*shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:])
    page.reload()
    expect(page.locator(".grid").first.locator(".cell").last).to_contain_class("filmed")


def test_on_a_phone_a_tasks_name_rate_and_episodes_are_all_in_view(measured, visit):
    page = visit("out/report.html", 390, 844, has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for row in page.locator("#tasks tbody tr").all():
        row.scroll_into_view_if_needed()
        assert all(in_view(page, part) for part in row.locator(".task, .rate .strong, .cell").all())
    page.locator("button.cell:not(.filmed)").last.tap()
    assert in_view(page, page.locator("dialog .copy"))

    page = visit("out/report.html", 844, 390, has_touch=True, is_mobile=True)
    page.locator("button.filmed").first.tap()
    page.wait_for_function("document.querySelector('video').videoWidth > 0")
    assert all(in_view(page, page.locator(part)) for part in ("dialog video", "dialog form button"))


@pytest.mark.parametrize("media", [{"media": "print"}, {"forced_colors": "active"}])
def test_success_and_failure_differ_without_colour(measured, visit, media):
    page = visit("out/report.html")
    page.emulate_media(**media)
    inks = []
    for kind in ("success", "failure"):
        picture = Image.open(io.BytesIO(page.locator(f".grid .{kind}:not(.filmed)").first.screenshot())).convert("L")
        inks.append(np.mean(np.array(picture) < 200))
    assert inks[0] > 1.5 * inks[1] > 0


def test_a_page_copied_alone_offers_no_video_and_one_that_held_them_goes_on_doing_so(measured, visit):
    page = visit(shutil.copy("out/report.html", "alone.html"))
    expect(page.locator("#no-videos")).to_be_visible()
    expect(page.locator("button.filmed")).to_have_count(0)
    cli("report", "out", "--embed_videos")
    cli("eval", "--output_dir=out", "--eval.n_episodes=21")
    page = visit(shutil.copy("out/report.html", "alone.html"))
    page.locator("button.filmed").first.click()
    page.wait_for_function("document.querySelector('video').currentTime > 0")


@pytest.mark.parametrize("folder", ["out", None])
def test_the_command_to_reproduce_runs_every_episode_again(visit, folder):
    first = toy_run(folder)
    page = visit(first.output_dir / "report.html")
    assert "already stored" not in cli(*shlex.split(page.locator("#reproduce pre").inner_text())[1:])


@pytest.mark.slow
def test_a_page_of_10000_variants_draws_few_at_a_time_and_stands_beside_the_plain_score(visit):
    options = {"video": "none", "use_async_envs": False}
    quickroll.evaluate("expert", {"type": "many_toys", "count": 10_000, "steps": 9}, output_dir="many", **options)
    page = visit("many/report.html")
    expect(page.locator("#rest")).to_contain_text("150 of 10,000 tasks")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#tasks tbody tr")).to_have_count(300)
    page.get_by_role("combobox").select_option("camera")
    expect(page.locator("#rest")).to_contain_text("1,432 match")
    assert Path("many/report.html").stat().st_size < 10e6

    base = quickroll.load("many").episodes[0].task_name.partition("_view_")[0]
    plain = toy_run("plain", "expert", {"task": base})
    cli("report", "many", "--baseline=plain")
    page.reload()
    expect(page.locator("#drops tbody tr")).to_have_count(7)
    expect(page.locator("#drops td.number").first).to_have_text(f"{plain.info['overall']['pc_success']:.1f}%")
    assert "none of the tasks" in cli("report", "plain", "--baseline=many", status=2)


def test_compare_plays_both_policies_on_the_episodes_that_flipped(visit):
    toy_run("a", env={"measured": True})
    toy_run("b", "expert", {"measured": True}, seed=1001)
    cli("compare", "a", "b", "--output=page.html")
    gained = quickroll.compare("a", "b")["overall"]["gained"]
    page = visit(shutil.move("page.html", Path("a/moved.html")), 390, 844)
    expect(page.locator(".flip")).to_have_count(len(gained))
    expect(page.locator("video")).to_have_count(2 * len(gained))
    page.get_by_role("button", name="Play both").first.click()
    page.wait_for_function("[...document.querySelectorAll('video')].slice(0, 2).every(one => one.currentTime > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    task, index = gained[0]
    assert Path(f"b/replays/toy_{'ab'.index(task)}/eval_episode_{index - 1}.mp4").exists()


def test_tables_hold_the_scores_and_keep_text_as_text(run):
    assert "incomplete" in cli("report", "my run", "--output", "t.CSV", status=3)
    rows = list(csv.DictReader(io.StringIO(Path("t.CSV").read_text())))
    assert [row["level"] for row in rows] == ["task", "task", "group", "overall"]
    assert (rows[0]["job_name"], rows[0]["task_text"], rows[0]["n_missing"]) == (f"'{NAME}", f"'{TEXT}", "1")
    assert int(rows[-1]["n_success"]) == run.info["overall"]["n_success"]

    toy_run("piped", env={"task": "a|<b>"})
    assert "| toy | 0 | a\\|\\<b\\> | " in cli("report", "piped", "--format=markdown")
