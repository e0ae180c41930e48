"""A benchmark whose score is a number is never shown as a success rate."""

import csv
import io
import json
import re
import statistics
from pathlib import Path

import pytest
from playwright.sync_api import expect

import quickroll
from quickroll.reports.table.curve import curve_in, write_curve
from quickroll.results.store.folder import open_run
from quickroll.results.summary import Summary
from tests.support.chain import SUBTASKS
from tests.support.coin import COIN

CHAIN = ["eval", "--env.entry=tests.support.chain:Chain", *COIN[1:], "--eval.n_episodes=1"]
A_RATE = re.compile(r"succe|\d%|\bRate\b|interval", re.IGNORECASE)


@pytest.mark.parametrize(("headline", "field"), [("return", "sum_reward"), ("max reward", "max_reward")])
def test_an_environment_without_success_is_shown_by_its_reward_everywhere(command, visit, headline, field):
    flags = [
        "--env.type=gym",
        "--env.task=Pendulum-v1",
        f"--env.headline={headline}",
        "--policy.type=random",
        *COIN[2:],
    ]
    printed = [
        command("eval", *flags, "--eval.n_episodes=4", f"--env.episode_length={steps}", f"--output_dir={name}")
        for name, steps in (("a", 3), ("b", 9))
    ]
    mean = statistics.fmean(getattr(episode, field) for episode in quickroll.load("b").episodes)
    page = visit("b/report.html")
    expect(page.locator(".headline strong")).to_have_text(f"{mean:.2f}")
    outputs = [
        printed[1].partition("Time:")[0],
        command("report", "b", "--format=markdown"),
        command("table", "b"),
        command("compare", "a", "b", "--output=page.html"),
        page.locator("header").inner_text() + page.locator("section").first.inner_text(),
        visit("page.html").locator("main").inner_text(),
    ]
    for output in outputs:
        assert (f"{mean:.2f}" in output, headline in output.lower(), A_RATE.search(output)) == (True, True, None), (
            output
        )
    assert next(csv.DictReader(io.StringIO(command("report", "b", "--format=csv"))))["pc_success"] == ""
    assert "Unknown metric 'success'" in command("table", "b", "--metric=success", status=2)
    refusal = command("eval", *flags, "--eval.precision=1", "--output_dir=c", status=2)
    assert ("--eval.precision needs" in refusal, headline in refusal) == (True, True)

    write_curve(curve_in(Path(), {1: Summary(open_run(Path("b")))}), Path())
    (point,) = json.loads(Path("sweep.json").read_text())["checkpoints"]
    assert (point["score"], point["pc_success"], point["score_ci95"]) == (pytest.approx(mean), None, [None, None])
    deviation = statistics.stdev(getattr(episode, field) for episode in quickroll.load("b").episodes)
    figure = quickroll.load("b").info["overall"]["headline"]
    assert (figure["sd"], figure["se"], point["score_se"]) == pytest.approx((deviation, deviation / 2, deviation / 2))
    assert all(f"{deviation:.2f}" in outputs[place] for place in (0, 1, 2, 4))


def test_a_chain_has_its_papers_columns_and_a_breakdown_by_subtask(command, visit):
    printed = command(*CHAIN, "--output_dir=weak")
    command(*CHAIN, "--policy.skill=0.4", "--output_dir=strong")
    measures = [episode.measures for episode in quickroll.load("weak").episodes]
    length, first = (statistics.fmean(one[name] for one in measures) for name in ("average length", "solved 1"))
    assert re.search(rf"overall +30 +{length:.2f} +\S+ +{first:.1%}", printed)
    assert re.search(rf"0 +{length:.2f} \S+ +{first:.1%}", command("table", "--row=0=weak", "--row=1=strong"))
    assert re.search(r"B is better than A, by [\d.]+ in average length", command("compare", "weak", "strong"))

    page = visit("weak/report.html", 390, 844)
    tried = {name: [one[f"subtask/{name}"] for one in measures if f"subtask/{name}" in one] for name in SUBTASKS}
    expected = sorted((statistics.fmean(own), name, len(own)) for name, own in tried.items())
    rows = page.locator(".measured tbody tr").all_inner_texts()
    assert [row.split() for row in rows] == [[name, f"{mean:.1%}", str(n)] for mean, name, n in expected]
    expect(page.locator(".headline")).to_contain_text(f"solved 1 {first:.1%}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
