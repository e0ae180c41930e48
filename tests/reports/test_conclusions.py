"""A figure carries its conditions, and a table states of its runs only what it knows."""

import contextlib
import csv
import html
import io
import json
import re
import shutil
import sqlite3
import statistics
from pathlib import Path
from unittest.mock import Mock

import pytest
from scipy.stats import ttest_ind

import quickroll
from bench.standins import StandIn, Toy
from quickroll.interfaces.errors import LostError
from quickroll.interfaces.notices import Notice, condition, warning
from quickroll.reports.table.curve import curve_in, write_curve
from quickroll.reports.wandb_log import log_summary
from quickroll.results.store.folder import open_run
from quickroll.results.summary import Summary
from quickroll.settings.options import WandbSettings
from tests.support.coin import COIN, Thrower, toss
from tests.support.runs import evaluate_noting, toy_run

INLINE = {"use_async_envs": False, "video": "none"}


def figures(output):
    return list(csv.DictReader(io.StringIO(output)))


def upgrade_the_simulator(monkeypatch):
    monkeypatch.setattr(Toy, "versions", lambda self: {"quickroll-standins": "9"})


def test_only_the_last_checkpoint_of_each_curve_is_in_a_row(command):
    with quickroll.Session() as session:
        for curve in ("ours_1", "ours_2"):
            for step, skill in ((100, -1), (200, 0.2), (300, 1)):
                session.evaluate(Thrower(skill), "coin", n_episodes=10, step=step, output_dir=f"c/{curve}", **INLINE)
    toss("base", -1, n_episodes=10)
    output = command("table", "--row=Ours=c/ours_*")
    assert ("100.0 ± 0.0" in output, "over 2 runs" in output, "seeds" in output) == (True, True, False)
    assert ("last checkpoint (step 300)" in output, "40 episodes of earlier checkpoints" in output) == (True, True)
    assert all(f"c/ours_{curve}/000{step}" in output for curve in (1, 2) for step in (100, 200))
    for side in ("c/ours_*", "c", "c/ours_1", list(Path("c").glob("*/0*"))):
        result = quickroll.compare("base", side)
        assert result["overall"]["scores"] == [0, pytest.approx(100)]
        assert any("last checkpoint" in note for note in result["notes"])
    assert len(figures(command("table", "c/ours_1", "--format=csv"))) == 3


def test_checkpoints_that_were_scored_one_by_one_are_no_repeats(command, checkpoint):
    for training, step, seed in (("a", 100, 0), ("a", 200, 1), ("b", 100, 0)):
        source = checkpoint("act", "toy", n_action_steps=4, **({"seed": 1} if seed else {}))
        shutil.copytree(source, f"{training}/checkpoints/{step:06}/pretrained_model")
    Path("a/checkpoints/last").symlink_to("000200")
    for name, path in (("x", "a/checkpoints/000100"), ("y", "a/checkpoints/last"), ("z", "b/checkpoints/000100")):
        toy_run(f"runs/{name}", path, n_episodes=1, use_async_envs=False)
    output = command("table", "--row=Ours=runs")
    assert ("over 2 policies" in output, "Left out of Ours: runs/x." in output) == (True, True)
    for name, step in (("x", 100), ("z", 150)):
        shutil.copytree(f"runs/{name}", f"curve/{step}")
    curve = curve_in(Path("curve"), {200: Summary(open_run(Path("runs/y")))})
    assert (list(curve.points), "another training run" in curve.notes[0]) == ([100, 200], True)


@pytest.mark.parametrize(
    ("path", "left_out"),
    [
        *((path, True) for path in ("checkpoint-N/model.bin", "rl_model_N_steps.pkl", "epoch=N-step=N0.ckpt")),
        *((path, False) for path in ("seed_N.pt", "checkpoints/N/model.pt", "n_steps=N/model.pt")),
    ],
)
def test_a_path_that_names_a_step_is_a_checkpoint_and_another_number_may_be_a_seed(command, path, left_out):
    for number in ("20", "100"):
        (weights := Path("train", path.replace("N", number))).parent.mkdir(parents=True, exist_ok=True)
        weights.write_text(number)
        policy = {"entry": "tests.support.coin:Thrower", "note": str(weights)}
        quickroll.evaluate(policy, "coin", n_episodes=1, output_dir=f"runs/at_{number}", **INLINE)
    assert ("Left out of Ours: runs/at_20." in command("table", "--row=Ours=runs")) == left_out


def test_a_curve_that_is_overwritten_leaves_out_the_later_steps_of_the_old_training(command):
    with quickroll.Session() as session:
        for step, skill in ((100, 1), (300, 1), (100, -1), (200, -1)):
            session.evaluate(Thrower(skill), "coin", n_episodes=2, step=step, output_dir="c", overwrite=True, **INLINE)
    curve = json.loads(Path("c/sweep.json").read_text())
    assert ([one["step"] for one in curve["checkpoints"]], curve["best"]) == ([100, 200], 200)
    assert "(step 200)" in command("table", "--row=Ours=c")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Three models a side, which nothing stored tells apart, each scored with a seed of its own."""
    root = tmp_path_factory.mktemp("models")
    for side, skills in (("a", (-0.4, 0, 0.1)), ("b", (0.45, 0.4, -0.2))):
        for place, skill in enumerate(skills):
            folder = root / f"{side}{place}"
            quickroll.evaluate(Thrower(skill), "coin", n_episodes=40, seed=100 * place, output_dir=folder, **INLINE)
    return root


def test_unverified_policies_with_their_own_seeds_are_not_one_policy(models, command):
    rates = [[quickroll.load(run).info["overall"]["pc_success"] for run in models.glob(f"{side}?")] for side in "ab"]
    result = quickroll.compare(f"{models}/a?", f"{models}/b?")
    assert 0 < result["overall"]["p_value"] - ttest_ind(*rates, equal_var=False).pvalue < 0.02
    assert (result["better"], result["overall"]["p_value"] > 0.2) == (None, True)
    rows = figures(command("table", f"--row=A={models}/a?", f"--row=B={models}/b?", "--format=csv"))
    assert [(row["mark"], row["seed_kind"]) for row in rows] == [("tied", "run"), ("best", "run")]
    assert float(rows[0]["sd_over_seeds"]) == pytest.approx(statistics.stdev(rates[0]), abs=1e-3)


def test_one_policy_never_stands_for_a_method_of_three(models, command):
    assert "share no episode with the other side" in command("compare", models / "a0", f"{models}/b?", status=2)
    rows = figures(command("table", f"--row=A={models}/a0", f"--row=B={models}/b?", "--format=csv"))
    assert [row["mark"] for row in rows] == ["", ""]


def test_a_cell_that_an_earlier_study_left_is_no_seed_of_todays_policy(command):
    for seed in (0, 500):
        command("study", *COIN, "--seeds=2", f"--seed={seed}", "--eval.n_episodes=2", "--output_dir=out")
    assert sorted(row["n_seeds"] for row in figures(command("table", "out", "--format=csv"))) == ["1", "1", "2"]


UNEQUAL = {
    "simulator.quickroll-standins": {},
    "max_steps": {"max_episode_steps": 11},
    "tf32": {"tf32": False},
    "env.size": {"env": {"size": 8}},
}


@pytest.mark.parametrize("name", UNEQUAL)
def test_two_policies_are_ranked_across_a_condition_only_if_the_user_names_it(command, monkeypatch, name):
    toy_run("a", "random", n_episodes=20, **INLINE)
    if name.startswith("simulator"):
        upgrade_the_simulator(monkeypatch)
    toy_run("b", "expert", n_episodes=20, **INLINE, **UNEQUAL[name])
    for rows in (["a", "b"], ["--row=A=a", "--row=B=b"]):
        lines = figures(command("table", *rows, "--baseline=a", "--format=csv"))
        assert [(line["mark"], line["difference"]) for line in lines] == [("", "")] * 2
    assert f"--vary={name} " in command("table", "a", "b")
    assert "No best is named, because the runs differ in" in command("table", "a", "b", "--format=latex")
    assert figures(command("table", "a", "b", "--vary", name, "--format=csv"))[1]["mark"] == "best"

    result = quickroll.compare("a", "b")
    assert (result["better"], result["verdict"].startswith("No verdict")) == (None, True)
    assert "no verdict" in command("compare", "a", "b", "a")
    assert "cannot judge" in command("compare", "b", "a", "--fail-if-worse=0", status=2)
    assert quickroll.compare("a", "b", vary=name)["better"] == "B"
    command("compare", "b", "a", "--fail-if-worse=0", f"--vary={name.upper()}", status=1)


def test_what_a_study_or_one_policys_flags_vary_is_ranked_and_a_simulators_version_never_is(command, monkeypatch):
    def run_with(steps):
        toy_run(f"one/{steps}", "expert", n_episodes=20, max_episode_steps=steps, **INLINE)
        varied = ["--vary=policy.type=random,expert", f"--vary=env.steps={steps}"]
        command("study", "--env.type=toy", *COIN[2:], *varied, "--eval.n_episodes=20", "--output_dir=study")

    def verdicts(steps):
        (cell,), (other,) = (Path("study").glob(f"steps-{cell}*") for cell in ("2_type-random", f"{steps}_type-expert"))
        better = [
            quickroll.compare(quickroll.load(a), b)["better"] for a, b in (("one/2", f"one/{steps}"), (cell, other))
        ]
        tables = [figures(command("table", folder, "--format=csv")) for folder in ("one", "study")]
        return better, [any(line["mark"] for line in table) for table in tables]

    run_with(2), run_with(12)
    assert verdicts(12) == (["B", "B"], [True, True])
    upgrade_the_simulator(monkeypatch)
    run_with(11)
    assert verdicts(11) == ([None, None], [False, False])


def test_a_race_across_a_condition_that_its_study_does_not_vary_is_refused(command, monkeypatch):
    def implied(settings, notify):  # As a server's protocol implies the benchmark's.
        return settings.changed({"env.steps": 2}) if settings.policy["type"] == "random" else settings

    monkeypatch.setattr("quickroll.run.planning.with_implied_flags", implied)
    flags = [
        "--env.type=toy",
        *COIN[2:],
        "--vary=policy.type=random,expert",
        "--eval.n_episodes=10",
        "--output_dir=out",
    ]
    assert "these differ in env.steps" in command("study", *flags, "--stop=decided", status=2)
    assert "No best is named, because the runs differ in env.steps" in command("study", *flags)


def test_a_curve_ranks_no_steps_across_a_condition():
    steps = {step: toy_run(f"s{step}", "expert", max_episode_steps=step, **INLINE)._summary for step in (2, 12)}
    curve = curve_in(Path(), steps)
    assert (list(curve.points), curve.notes) == ([12], ["Step 2 is left out, because it differs in step limits."])


def test_sides_that_hold_the_same_values_of_a_flag_do_not_differ_in_it():
    for side, skill, notes in (("a", 0, "xy"), ("b", 0.1, "yx"), ("c", 0, "xz")):
        for note, seed in zip(notes, (0, 100), strict=True):
            policy = {"entry": "tests.support.coin:Thrower", "skill": skill, "note": note}
            quickroll.evaluate(policy, "coin", n_episodes=2, seed=seed, output_dir=f"{side}/{note}", **INLINE)
    assert quickroll.compare("a", "b")["settings"] == {"policy.skill": (0, 0.1)}
    assert quickroll.compare("a", "a")["settings"] == {}
    assert quickroll.compare("a", "c")["settings"] == {"policy.note": (["x", "y"], ["x", "z"])}


@pytest.mark.parametrize(("look", "counted"), [({"n_episodes": 2}, 2), ({"n_episodes": 75, "precision": 40}, None)])
def test_no_stored_episode_goes_unmentioned(command, look, counted):
    whole = quickroll.evaluate("random", "coin", n_episodes=75, output_dir="out", **INLINE).info["overall"]
    shown = quickroll.evaluate("random", "coin", output_dir="out", **INLINE, **look).info["overall"]["n_episodes"]
    assert shown == (counted or shown) < 75
    for kind in ("text", "markdown", "latex", "csv"):
        output = command("table", "out", f"--format={kind}")
        assert f"holds {75 - shown} more episodes" in output
        assert f"Over all 75, the score is {whole['pc_success']:.1f}" in output
    (line,) = figures(command("table", "out", "--all", "--format=csv"))
    assert (line["n_episodes"], "more episodes" in line["conditions"]) == ("75", False)


class Eventful(StandIn):
    """It tells of all kinds of things, and loses its connection once."""

    def load(self, context):
        context.notify(condition("A check was switched off.", "override"))
        context.notify(condition("It departs from the protocol.", "protocol"))
        context.notify(condition("Success is read from the key won.", "success"))
        context.notify(warning("the server came back.", "fault"))
        context.notify(warning("it could be faster.", "speed"))
        context.notify(Notice("It is only information."))
        return super().load(context)

    def act(self, turns):
        if not vars(self).get("was_lost"):
            self.was_lost = True
            raise LostError("the line went dead")
        return super().act(turns)


QUALIFIERS = [
    "A check was switched off.",
    "It departs from the protocol.",
    "Success is read from the key won.",
    "The server came back.",
    "made 1 episode start again, 1 time in all",
    "lacks 1 of its 20 episodes (1 error)",
]


def test_whatever_qualifies_a_score_goes_wherever_the_score_does(command):
    toy_run("plain", env={"task": "a"}, n_episodes=20, **INLINE)
    env = {"type": "toy", "task": "a", "fault": "raise"}
    evaluate_noting({}, env, Eventful(), "out", n_episodes=20, batch_size=1, use_async_envs=False)
    command("compare", "plain", "out", "--output=page.html", status=3)
    shutil.copy("out/eval_info.json", "bare.json")
    summary, board = Summary(open_run(Path("out"))), Mock()
    log_summary(board, WandbSettings(), summary)
    write_curve(curve_in(Path(), {1: summary}), Path())
    views = {
        "terminal": command("status", "out"),
        "Run": " ".join(quickroll.load("out").conditions),
        "W&B": board.log.call_args.args[0]["eval/conditions"],
        "compare": command("compare", "plain", "out", status=3),
        "compare of three": command("compare", "plain", "plain", "out", status=3),
        "compare of a file": command("compare", "plain", "bare.json", status=3),
        "compare in Python": " ".join(quickroll.compare("out", "plain")["conditions"]),
    }
    for name in ("out/report.html", "out/eval_info.json", "page.html", "sweep.json"):
        views[name] = html.unescape(Path(name).read_text())
    for kind in ("markdown", "csv"):
        views[f"report as {kind}"] = command("report", "out", f"--format={kind}", status=3)
    for kind in ("text", "markdown", "latex", "csv"):
        output = command("table", "--row=P=plain", "--row=Q=out", f"--format={kind}", status=3)
        views[f"table as {kind}"] = re.sub("(?m)^%.*", "", output)
    for name, view in views.items():
        assert [text for text in QUALIFIERS if text not in view] == [], name
        assert not re.search("could be faster|only information", view), name
    assert "Q: A check was switched off." in views["table as text"]
    assert "P: An episode is a success if the task is solved at any step." in views["table as text"]
    assert re.search(r"out .* override, protocol, fault, retry, missing", command("status", "."))

    header, _, body = views["out/report.html"].partition("<body>")[2].partition("</header>")
    assert ("the key won" in header, "95%" in header) == (True, False)
    assert ("final score is estimated" in body, "95% interval" in body.partition("<script")[0]) == (True, False)


def test_an_older_folders_warning_is_a_condition(command):
    Path("old").mkdir()
    with contextlib.closing(sqlite3.connect("old/episodes.sqlite")) as database:
        database.executescript((Path(__file__).parents[1] / "store/format_2/python/episodes.sql").read_text())
    assert "The toy creaks." in quickroll.load("old").conditions
    assert "The toy creaks." in command("table", "old", "--format=markdown")
