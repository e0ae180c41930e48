import itertools
import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import binomtest

import quickroll
from quickroll.reports.compare.comparison import compare
from quickroll.reports.compare.sides import Side, SideEpisode
from quickroll.reports.table.curve import curve_in
from quickroll.results.store.database import Score
from quickroll.results.store.folder import open_run
from quickroll.results.summary import Summary
from tests.support.processes import cli
from tests.support.runs import contents, edit_store, toy_run


def stock_file(name, *successes):
    tasks = [{"task_group": "toy", "task_id": i, "metrics": {"successes": flags}} for i, flags in enumerate(successes)]
    Path(name).write_text(json.dumps({"per_task": tasks}))
    return name


def test_runs_are_paired_on_the_episodes_that_they_share():
    random = contents(toy_run("random", n_episodes=30))
    expert = contents(toy_run("expert", "expert", n_episodes=40, env={"task": "b,a,c"}))
    gained = sorted(key for key in random if expert[key][1] > random[key][1])
    lost = [key for key in random if expert[key][1] < random[key][1]]

    (result,) = json.loads(cli("compare", "random", "expert/eval_info.json", "--json"))
    assert (result["overall"]["n_episodes"], list(map(tuple, result["overall"]["gained"]))) == (60, gained)
    assert result["overall"]["p_value"] == pytest.approx(binomtest(len(gained), len(gained) + len(lost)).pvalue)
    output = cli("compare", "random", "expert")
    assert "B is better than A" in output
    assert 'policy.type: "random" in A, "expert" in B' in output


def test_stock_files_are_read_and_a_small_difference_is_called_that():
    first = stock_file("a.json", [True, True, False, False], [False] * 4)
    second = stock_file("b.json", [False, True, True, True], [False] * 4)
    output = cli("compare", first, second)
    assert "These 8 episodes cannot tell A and B apart. To show a difference of 12.5 points would take about" in output
    assert "Only B succeeds in:\n  toy_0: 2-3" in output

    toy_run("ours")
    assert json.loads(cli("compare", first, "ours", "--json"))[0]["per_task"].keys() == {"a", "b"}


def test_each_tasks_test_is_corrected_for_the_number_of_tasks():
    first, second = stock_file("a.json", [False] * 6, [True], [True]), stock_file("b.json", [True] * 6, [True], [True])
    assert json.loads(cli("compare", first, second, "--json"))[0]["per_task"]["toy_0"]["p_value"] == pytest.approx(
        3 / 32
    )


def test_what_cannot_be_compared_is_refused():
    toy_run("one")
    toy_run("other", seed=50)
    Path("junk.json").write_text("[1]")
    assert "same --seed" in cli("compare", "one", "other", status=2)
    assert "not an eval_info.json" in cli("compare", "one", "junk.json", status=2)
    assert "Cannot read" in cli("compare", "one", "nothing", status=2)


def side(outcomes):
    """From a string with 1 for a success, 0 for a failure and ? for an episode that is missing."""
    scores = [None if mark == "?" else Score(0, None, mark == "1", 1, 0, 0, None, Path()) for mark in outcomes]
    return Side("", [SideEpisode("a", index, score) for index, score in enumerate(scores)])


@given(st.lists(st.sampled_from(["01"] * 6 + ["10", "11", "00", "0?", "?1", "??"]), min_size=1, max_size=30))
def test_no_way_of_finishing_the_runs_overturns_a_verdict(pairs):
    text = "".join(pairs)
    assume(text.count("?") <= 6)

    def verdict(text):
        return compare(side(text[::2]), [side(text[1::2])])[0].verdict

    fills = itertools.product("01", repeat=text.count("?"))
    endings = {verdict(text.replace("?", "{}").format(*fill)) for fill in fills}
    assert verdict(text) == (endings.pop() if len(endings) == 1 else "open")


def fail_episodes(folder, condition):
    edit_store(f"{folder}/episodes.sqlite", f"UPDATE episodes SET error = 'broke', success = 0 WHERE {condition}")


def test_errors_are_not_dropped_in_favour_of_a_run():
    toy_run("a", n_episodes=30)
    toy_run("b", "expert", n_episodes=30)
    fail_episodes("b", "NOT success OR episode > 25")
    output = cli("compare", "a", "b", status=3)
    assert re.search(r"B is better than A, by at least [\d.]+ points, however the \d+ missing", output)

    toy_run("c", "expert", n_episodes=30)
    assert "No verdict" in cli("compare", "c", "b", status=3)
    cli("merge", "b", status=3)
    shutil.copy("b/eval_info.json", "bare.json")
    (result,) = json.loads(cli("compare", "c", "bare.json", "--json", status=3))
    assert len(result["missing"][1]) == result["overall"]["n_missing"] == 60 - len(contents("b")) > 0
    assert result["verdict"].startswith("No verdict")


def test_a_sweep_names_no_best_that_missing_episodes_could_displace():
    toy_run("a", "expert"), toy_run("b")
    assert curve_in(Path(), {1: Summary(open_run(Path("a"))), 2: Summary(open_run(Path("b")))}).best == 1
    fail_episodes("b", "episode > 0")
    assert curve_in(Path(), {1: Summary(open_run(Path("a"))), 2: Summary(open_run(Path("b")))}).best is None


def test_neighbouring_seeds_are_paired_on_the_episodes_that_they_share():
    toy_run("zero", "expert", seed=0, n_episodes=20), toy_run("one", "expert", seed=1, n_episodes=20)
    (result,) = json.loads(cli("compare", "zero", "one", "--json"))
    assert (result["overall"]["n_episodes"], result["overall"]["gained"], result["overall"]["lost"]) == (38, [], [])
    assert "share 38 episodes" in result["notes"][0]


def test_a_file_nested_too_deep_is_refused():
    Path("deep.json").write_text("[" * 2000 + "]" * 2000)
    assert "nested more than" in cli("compare", "deep.json", "deep.json", status=2)


def test_a_gate_fails_only_when_a_run_is_shown_worse_by_more():
    toy_run("runs/good", "expert", n_episodes=40), toy_run("runs/bad", n_episodes=40)
    result = quickroll.compare(quickroll.load("runs/good"), "runs/bad")
    high = result["overall"]["difference_ci95"][1]
    assert (result["better"], result["overall"]["difference"] < high < -5) == ("A", True)
    assert "Failed" in cli("compare", "runs/good", "runs/bad", f"--fail-if-worse={-high - 1}", status=1)
    cli("compare", "runs/good", "runs/bad", f"--fail-if-worse={-high + 1}")
    output = cli("compare", "runs/bad", "runs/good", "runs/bad/eval_info.json", "--fail-if-worse=0")
    assert re.search(r"good +80 .* better\s", output)
    assert output.count("95% interval") == 1
