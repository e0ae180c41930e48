import csv
import io
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import cli, require
from tests.support.runs import toy_run

NAME = "=1+1 </title><script>document.body.remove()</script> | [b]"
TEXT = '@SUM(A1) <img src=x onerror="document.body.remove()">'


@pytest.fixture
def run():
    env = {"text": TEXT, "fault": "raise", "task": "a,b #?%"}
    return toy_run("my run", "expert", env, job_name=NAME, video="seen", n_videos=1)


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(chromium, "Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield browser.new_context(offline=True).new_page()
        browser.close()


@pytest.mark.parametrize("file", ["my run/report.html", "shared.html"])
def test_the_page_shows_the_run_and_plays_its_videos_offline(run, page, file):
    if file == "shared.html":
        cli("report", "my run", "--output=shared.html", status=3)
        shutil.rmtree("my run/videos")
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(Path(file).resolve().as_uri())

    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator("th small").first).to_have_text(TEXT)
    expect(page.locator(".headline strong")).to_have_text(f"{run.info['overall']['pc_success']:.1f}%")
    expect(page.locator(".grid .cell")).to_have_count(12)
    expect(page.locator(".grid .success")).to_have_count(run.info["overall"]["n_success"])
    for words in ("incomplete", "the toy broke", "Episode lengths", "physics", "quickroll eval", "lerobot 0."):
        expect(page.locator("main")).to_contain_text(words)
    page.locator("button.cell").last.click()
    page.wait_for_function("document.querySelector('video').currentTime > 0")
    assert not errors
    assert all(url.startswith(("file:", "data:")) for url in requests)

    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_tables_hold_the_scores_and_keep_text_as_text(run):
    assert "incomplete" in cli("report", "my run", "--output", "t.CSV", status=3)
    rows = list(csv.DictReader(io.StringIO(Path("t.CSV").read_text())))
    assert [row["level"] for row in rows] == ["task", "task", "group", "overall"]
    assert (rows[0]["job_name"], rows[0]["task_text"], rows[0]["n_missing"]) == (f"'{NAME}", f"'{TEXT}", "1")
    assert int(rows[-1]["n_success"]) == run.info["overall"]["n_success"]

    toy_run("piped", env={"task": "a|<b>"})
    assert "| toy | a\\|\\<b\\> | 6 |" in cli("report", "piped", "--format=markdown")
