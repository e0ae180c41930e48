import json
from pathlib import Path

import pytest
from scipy.stats import binomtest

from tests.support.processes import cli
from tests.support.runs import contents, toy_run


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
    toy_run("other", seed=5)
    Path("junk.json").write_text("[1]")
    assert "same --seed" in cli("compare", "one", "other", status=2)
    assert "not an eval_info.json" in cli("compare", "one", "junk.json", status=2)
    assert "Cannot read" in cli("compare", "one", "nothing", status=2)
