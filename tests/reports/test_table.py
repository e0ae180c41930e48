"""The tables that papers print, made as a researcher would make them."""

import csv
import io
import json
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest
from scipy.stats import ttest_ind

import quickroll
from tests.support.coin import COIN, toss
from tests.support.processes import cli, require
from tests.support.runs import toy_run

SUITES = ["libero_spatial", "libero_object", "libero_goal", "libero_10"]
TASKS = ",".join(f"{suite}/{letter}" for suite in SUITES for letter in "abc")
SKILLS = {"Baseline": [-0.2, -0.15, -0.25], "Ours w/o history": [0.05, 0.2, 0.3], "Ours": [0.31, 0.28, 0.33]}


def lines(output, group=None):
    return [line for line in csv.DictReader(io.StringIO(output)) if group in (None, line["group"])]


def write_rows(rows):
    Path("rows.yaml").write_text(json.dumps({"rows": rows}))
    return "--config_path=rows.yaml"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three methods, each trained three times."""
    folder = tmp_path_factory.mktemp("paper")
    rows = {name: [{"policy.skill": skill} for skill in own] for name, own in SKILLS.items()}
    (folder / "rows.yaml").write_text(json.dumps({"rows": rows}))
    flags = [f"--env.task={TASKS}", "--eval.n_episodes=10", f"--config_path={folder}/rows.yaml"]
    cli("study", *COIN, *flags, f"--output_dir={folder}/study")
    return folder / "study"


def cell(study, skill):
    (folder,) = study.glob(f"*_skill-{skill}_seed-1000")
    return folder


def rates(study, method):
    runs = (quickroll.load(cell(study, skill)) for skill in SKILLS[method])
    return [run.info["overall"]["pc_success"] for run in runs]


def test_a_named_row_has_the_mean_and_the_spread_of_its_training_seeds(study, command):
    means = lines(command("table", study, "--format=csv"), "Mean")
    assert [(line["method"], line["n_seeds"], line["seed_kind"], line["mark"]) for line in means] == [
        (method, "3", "policy", mark) for method, mark in zip(SKILLS, ["", "tied", "best"], strict=True)
    ]
    for line in means:
        own = rates(study, line["method"])
        assert float(line["value"]) == pytest.approx(statistics.mean(own), abs=1e-3)
        assert float(line["sd_over_seeds"]) == pytest.approx(statistics.stdev(own), abs=1e-3)
    assert "over 3 policies" in command("table", study)
    markdown = command("table", study, "--format=Markdown", "--training_seeds")
    for words in ("over 3 training seeds", "360 episodes a row", "Welch's t-test", "5% level", "† |", "| **"):
        assert words in markdown


def test_evaluation_seeds_are_called_that(command):
    for seed in (0, 100):
        toy_run(f"runs/{seed}", seed=seed, use_async_envs=False)
    assert "over 2 evaluation seeds" in command("table", "--row", "Ours=runs/*")


def test_rows_are_named_on_the_command_line(study, command):
    weak, strong = f"{study}/Baseline_*", f"{study}/Ours_skill-0.31_seed-1000,{cell(study, 0.33)}"
    shutil.copytree(study / "Ours_w_o_history_skill-0.2_seed-1000", "other")
    output = command("table", "--row", f"k=1={weak}", f"--ROW=Ours, tuned={strong}", "other", "--format=csv")
    assert [(line["method"], line["n_seeds"]) for line in lines(output, "Mean")] == [
        ("k=1", "3"),
        ("Ours, tuned", "2"),
        ("other", "1"),
    ]
    assert "is in both 'A' and 'B'" in command("table", "--row=A=other", "--row=B=other", status=2)
    assert "--row takes a name and its runs" in command("table", "--row=other", status=2)


def test_a_checkpoint_for_each_suite_is_one_row_with_a_mean_for_each_varied_value(command):
    skills = {"OpenVLA": (0, 0.1), "Ours": (0.3, 0.4)}
    rows = {
        name: [{"policy.skill": skill, "env.task": task} for skill, task in zip(own, ("x/a", "y/b,y/c"), strict=True)]
        for name, own in skills.items()
    }
    command("study", *COIN, write_rows(rows), "--vary=env.ease=0.2,0.5", "--eval.n_episodes=10", "--output_dir=out")
    output = command("table", "out", "--format=csv")
    assert [(line["method"], line["ease"], line["n_seeds"]) for line in lines(output, "Mean")] == [
        (method, ease, "1") for method in skills for ease in ("0.2", "0.5")
    ]
    for first, second, mean in zip(*(lines(output, group) for group in ("x", "y", "Mean")), strict=True):
        assert float(mean["value"]) == pytest.approx((float(first["value"]) + float(second["value"])) / 2, abs=1e-3)

    toss("apart/x", 0, {"task": "x/a"}, n_episodes=2), toss("apart/y", 0.1, {"task": "y/b"}, n_episodes=2)
    assert "pass --row" in command("table", "apart")
    assert lines(command("table", "--row=OpenVLA=apart", "--format=csv"), "Mean")[0]["n_episodes"] == "4"


def test_a_rows_name_hides_no_difference_in_conditions(command):
    for name, policy, steps in (("short", "random", 3), ("long", "expert", 12)):
        toy_run(name, policy, max_episode_steps=steps, use_async_envs=False)
    unequal = "were not evaluated under the same conditions: they differ in step limits"
    assert f"A and B {unequal}" in command("table", "--row=A=short", "--row=B=long")
    assert f"The repeats of A {unequal}" in command("table", "--row=A=short,long")
    assert "differ in step limits, so they are not repeats" in command("compare", "short,long", "long", status=2)


def test_the_user_chooses_the_metric_the_columns_and_a_baseline(study, command):
    output = command("table", study, "--metric", "Margin", "--by=Task", "--baseline=baseline", "--format=csv")
    assert [line["group"] for line in lines(output)[:4]] == [
        *(f"libero_spatial {id}" for id in (97, 98, 99)),
        "libero_object 97",
    ]
    base, _, ours = lines(output, "Mean")
    gap = statistics.mean(SKILLS["Ours"]) - statistics.mean(SKILLS["Baseline"])
    assert (base["difference"], ours["metric"], ours["pc_success"], ours["significant"]) == ("", "margin", "", "True")
    assert float(ours["difference"]) == pytest.approx(gap, abs=1e-3)
    against_ours = lines(command("table", study, "--baseline=Ours", "--format=csv"), "Mean")
    assert [line["significant"] for line in against_ours] == ["True", "False", ""]
    assert "Ours w/o history" in command("table", study, "--baseline=theirs", status=2)
    assert "margin" in command("table", study, "--metric=height", status=2)
    assert "are for LaTeX" in command("table", study, "--booktabs", "--format=csv", status=2)
    assert "--label may hold" in command("table", study, "--label=a b}", status=2)


def test_compare_takes_a_rows_training_seeds(study, command):
    (result,) = json.loads(command("compare", study / "ours w/o history", study / "Ours", "--json"))
    weaker, ours = rates(study, "Ours w/o history"), rates(study, "Ours")
    assert result["overall"]["scores"] == pytest.approx([statistics.mean(weaker), statistics.mean(ours)])
    assert 0 < result["overall"]["p_value"] - ttest_ind(weaker, ours, equal_var=False).pvalue < 0.02
    assert result["verdict"] == "These policies cannot tell A and B apart."
    assert "B is better than A" in command("compare", f"{study}/Baseline_*", study / "Ours")
    assert "holds several rows" in command("compare", study, study / "Ours", status=2)
    assert "Unknown run or row" in command("compare", study / "Theirs", study / "Ours", status=2)


def test_every_kind_of_table_compiles_and_fits_the_page(study, command):
    require(shutil.which("pdflatex"), "pdflatex is not on the PATH")
    single = [f"--row={name}={cell(study, own[0])}" for name, own in SKILLS.items()]
    tables = [
        command("table", study, "--booktabs", "--label", "tab:libero"),
        command("table", study, "--format=latex", "--baseline=Baseline"),
        command("table", *single, "--format=latex"),
        command("table", *single, "--booktabs", "--by=task", "--metric=margin", "--baseline=Ours"),
    ]
    assert [table.count(r"\begin{tabular}") > 1 for table in tables] == [False, False, False, True]
    assert (r"\toprule" in tables[0], r"\toprule" in tables[1], r"\underline" in "".join(tables)) == (
        True,
        False,
        False,
    )
    assert not re.search(r"^[^%].*policy\.skill", tables[0], re.MULTILINE)  # That note is for the author.
    body = "\n".join(tables)
    Path("paper.tex").write_text(
        "\\documentclass{article}\\usepackage{booktabs}\\setlength{\\textwidth}{5.5in}\n"
        f"\\begin{{document}}\n{body}\\end{{document}}\n"
    )
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 0, result.stdout.decode()
    assert b"Overfull" not in result.stdout
    assert r"\newlabel{tab:libero}{{1}" in Path("paper.aux").read_text()
