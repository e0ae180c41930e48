"""From training runs to a paper's curve and table, beside other people's figures and result files."""

import contextlib
import csv
import io
import json
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest

import quickroll
from quickroll import QuickrollError
from quickroll.cli import sweep
from quickroll.reports.table.steps import named_step
from quickroll.results.request import Request
from quickroll.results.store.database import Command, Score
from quickroll.results.store.folder import StoredRun
from quickroll.results.summary import Summary
from quickroll.studies.design import read_variations
from quickroll.studies.training_runs import Source, find_training_runs
from tests.support.coin import COIN, toss
from tests.support.processes import require

POLICY = """
class Mine:
    def __init__(self, weights):
        self.skill = float(open(weights).read())

    def __call__(self, observation):
        return [self.skill]
"""
PUBLISHED = r"""
pi0-FAST:
  latex: $\pi_0$-FAST~\cite{fast}
  episodes: 500
  scores: {near: 96.4, far: 90, Average: 93.2}
  tasks: {near/a: 96.4, far: {b: 90}}
"""
STEPS = {500: -0.4, 1000: -0.2, 2000: 0.3, 4000: 0.1, 8000: 0}
METHODS = {"base": -0.2, "ours": 0.1}
FLAGS = ["--env.type=coin", "--env.task=near/a,far/b", "--eval.n_episodes=20", *COIN[2:]]


def save(path, text="0"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(str(text))
    return path


def figures(output, group="Mean"):
    return [line for line in csv.DictReader(io.StringIO(output)) if line["group"] == group]


def rates(out, method, step):
    return [quickroll.load(run).info["overall"]["pc_success"] for run in sorted(out.glob(f"{method}_*/{step:06}"))]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A sweep of 2 methods × 3 seeds × 5 checkpoints."""
    with contextlib.chdir(root := tmp_path_factory.mktemp("paper")):
        for method, skill in METHODS.items():
            for seed in range(3):
                for step, gain in STEPS.items():
                    save(f"runs/{method}/seed_{seed}/step_{step}.txt", skill + gain + 0.05 * seed)
        policy = [f"--policy.entry={save('swept_policy.py', POLICY)}:Mine", "--policy.weights={checkpoint}"]
        assert sweep.run(["runs/{method}/seed_{seed}/step_{step}.txt", *policy, *FLAGS, "--output_dir=out"]) == 0
    return root / "out"


def test_a_curve_and_a_table_with_a_cited_row_compile_into_two_columns(out, command):
    require(shutil.which("pdflatex"), "pdflatex is not on the PATH")
    assert "95% interval over 3 training seeds" in command("plot", out, "--output=curve.pdf")
    command("table", out, f"--published={save('published.yaml', PUBLISHED)}", "--output=wide.tex")
    narrow = [
        "--columns=Mean",
        r"--latex=ours=$k=2$",
        "--rename=base=50% & $less",
        "--caption=A_b π₀ 2×",
        "--marks=false",
    ]
    command("table", out, *narrow, "--output=narrow.tex")
    save(
        "paper.tex",
        r"\documentclass[twocolumn]{article}\usepackage{graphicx}\begin{document}\input{wide}\input{narrow}"
        r"\noindent\includegraphics[width=\linewidth]{curve}\end{document}",
    )
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert (result.returncode, b"Overfull" in result.stdout) == (0, False), result.stdout.decode()
    wide, narrow = (Path(name).read_text() for name in ("wide.tex", "narrow.tex"))
    assert r"{$\pi_0$-FAST~\cite{fast}} (cited) & 96.4 & 90 & 93.2 & 1,000" in wide
    assert re.search(r"\\caption\{[^.]*over 3 training seeds[^.]*\.\}\n", wide)
    for text in (
        r"\begin{table}",
        r"\caption{A\_b $\pi$$_0$ 2$\times$}",
        "{$k=2$} &",
        r"50\% \& \$less &",
        "Mean is over near and far",
    ):
        assert text in narrow
    assert (r"\textbf" in wide, r"\textbf" in narrow) == (True, False)
    assert b"/Type3" not in Path("curve.pdf").read_bytes()


def test_the_curves_are_the_means_over_seeds_and_differ_without_colour(out):
    picture = quickroll.plot(out, panels=True, band="sd", order="ours", rename={"near": "$5 or $6"}, output="a.SVG")
    assert [axes.get_title() for axes in picture.axes] == [r"\$5 or \$6", "far", "Mean"]
    curves = [line for line in picture.axes[-1].lines if line.get_marker() != "None"]
    assert len({line.get_marker() for line in curves}) == len({line.get_linestyle() for line in curves}) == 2
    for method, line, band in zip(("ours", "base"), curves, picture.axes[-1].collections, strict=True):
        own = [rates(out, method, step) for step in STEPS]
        assert list(line.get_xdata()) == list(STEPS)
        assert line.get_ydata() == pytest.approx(list(map(statistics.mean, own)))
        top = max(statistics.mean(one) + statistics.stdev(one) for one in own)
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(top)
    assert "solved at any step" in Path("a.SVG").read_text()
    assert picture._repr_png_().startswith(b"\x89PNG")


def test_a_step_that_one_seed_lacks_is_not_drawn_and_a_baseline_is_a_level(out, command):
    shutil.copytree(out, "copy")
    shutil.rmtree("copy/ours_seed-2/008000")
    toss("scripted", 0.2, {"task": "near/a,far/b"}, n_episodes=20)
    output = command("plot", "copy", "scripted", "--log", "--output=a.png", status=3)
    assert ("Left out: ours at step 8000" in output, "ours_seed-2/008000" in output) == (True, True)
    assert "ours: steps 4000 and 8000" in command("table", "copy", status=3)
    assert "was not scored at step 8000" in command("table", "copy", "--step=8000", status=2)
    toss("easier", 0.2, {"task": "near/a,far/b", "ease": 0.9}, n_episodes=1)
    assert "differ in env.ease" in command("plot", "copy", "easier", "--output=a.png", status=2)
    assert "no two values" in command("plot", "scripted", "--output=a.png", status=2)
    assert ".pdf, .svg or .png" in command("plot", "copy", "--output=a.jpg", status=2)


def test_a_table_takes_the_last_step_a_named_one_or_the_best_on_other_starts(out, command):
    for flags, step in (([], 8000), (["--step=1000"], 1000)):
        lines = figures(command("table", out, *flags, "--format=csv"))
        means = [statistics.mean(rates(out, method, step)) for method in METHODS]
        assert [float(line["value"]) for line in lines] == pytest.approx(means, abs=1e-3)
    base, _ = figures(quickroll.table(out, step="best").csv())
    odd = [row for run in out.glob("base_*/002000") for row in quickroll.load(run).rows if row["seed"] % 2]
    assert float(base["value"]) == pytest.approx(100 * statistics.mean(row["success"] for row in odd), abs=1e-3)
    assert (base["n_episodes"], "(step 2000) was chosen on half" in base["conditions"]) == ("60", True)
    assert quickroll.compare(out / "base", out / "OURS")["overall"]["difference"] > 0


def test_the_user_names_and_orders_rows_and_columns(out):
    options = {"rename": {"far": "Far away", "method": "Method"}, "columns": ["mean", "far"], "order": ["Ours"]}
    table = quickroll.table(out, decimals=0, baseline="base", **options)
    head, _, first, *_ = table.markdown().splitlines()
    assert head == "| Method | Mean | Far away |"
    assert re.match(r"\| ours \| \*\*\d+ ± \d+ \\\[\+\d+", first)
    assert "<b>" in table._repr_html_()
    for wrong, message in (
        ({"columns": "fra"}, "Unknown --columns"),
        ({"latex": {"ours": "50% {"}}, "a brace without"),
        ({"rename": {"ours": "base"}}, "would be called 'base'"),
        ({"decimal": 1}, "Did you mean 'decimals'"),
    ):
        with pytest.raises(QuickrollError, match=message):
            quickroll.table(out / "*_seed-0/000500", **wrong)


def test_a_plot_goes_against_a_varied_flag_whose_paths_have_wildcards(command):
    for name in ("w/step_10.pt", "w/step_9.pt"):
        save(name)
    Path("w/last.pt").symlink_to("step_10.pt")
    assert read_variations(["policy.path=w/*.pt,x", "env.task=*"]) == {
        "policy.path": ["w/step_9.pt", "w/step_10.pt", "x"],
        "env.task": ["*"],
    }
    with pytest.raises(QuickrollError, match="No path matches"):
        read_variations(["policy.path=nothing/*"])
    varied = ["--vary=policy.note=w/*.pt", "--vary=policy.skill=1,-1"]
    command("study", *COIN, *varied, "--eval.n_episodes=2", "--output_dir=out")
    for options, xs, ys, names in (
        ({}, [9, 10], [100, 100], ["skill=1", "skill=-1"]),
        ({"x": "skill"}, [-1, 1], [0, 100], []),
    ):
        picture = quickroll.plot("out", band="none", **options)
        line = next(line for line in picture.axes[0].lines if line.get_marker() != "None")
        assert (list(line.get_xdata()), list(line.get_ydata())) == (xs, ys)
        assert [text.get_text() for legend in picture.legends for text in legend.texts] == names
    toss("scripted", n_episodes=2)
    (legend,) = quickroll.plot("out", rows={"Expert": "scripted"}).legends
    assert [text.get_text() for text in legend.texts] == ["Expert", "skill=1", "skill=-1", "95% interval"]


@pytest.mark.parametrize(
    ("file", "sources", "expected"),
    [
        ("{m}_v2_{s}/ckpt{n}.pt", ["{method}_{seed}/ckpt{step}.pt"], ["a_v2 1", "a_v2 2", "b_v2 1", "b_v2 2"]),
        ("{m}/{s}/checkpoint-{n}/x.bin", ["*/{SEED}/checkpoint-*"], ["a 1", "a 2", "b 1", "b 2"]),
        ("{m}/{s}/model_{n}.pt", ["./*/*/*.pt"], ["a/1", "a/2", "b/1", "b/2"]),
        ("{m}/{s}/epoch=3-step={n}-loss=0.{n}.ckpt", ["{method}/*/*.ckpt"], ["a", "a", "b", "b"]),
        ("{m}{s}/checkpoints/{n:06}/x", ["a*=A", "b1=B"], ["A", "A", "B"]),
        ("{m}/{s}/version_{n}/step_{n}.pt", ["{method}/{seed}/*/step_{step}.pt"], ["a 1", "a 2", "b 1", "b 2"]),
        ("{m}/{s}/rl_{n}_steps.zip", ["a/1/rl_5_steps.zip", "a/1/rl_40_steps.zip"], ["a/1"]),
    ],
)
def test_patterns_say_which_paths_are_one_method_and_which_number_is_the_step(file, sources, expected):
    for method, seed, step in ((m, s, n) for m in "ab" for s in "12" for n in (5, 40)):
        save(file.format(m=method, s=seed, n=step))
    runs, _ = find_training_runs([Source(*one.rsplit("=", 1)) for one in sources], watch=False)
    assert [f"{run.method} {run.seed}".strip() for run in runs] == expected
    assert [list(run.checkpoints) for run in runs] == [[5, 40]] * len(runs)
    assert len({run.name for run in runs}) == len(runs)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("step_5e4.pt step_1e5.pt", [50_000, 100_000]),
        ("model_500k.pt model_1.5M.pt", [500_000, 1_500_000]),
        ("Step_900_000.pt Step_1_000_000.pt", [900_000, 1_000_000]),
        ("step=9000-epoch=3.ckpt step=10000-epoch=4.ckpt", [9000, 10_000]),
        ("model_100.h5 model_200.h5 best.h5", [100, 200]),
        ("epoch=3-step=500.ckpt last-v1.ckpt", "differ in more than a step"),
        ("seed1_step_4096.pt seed2_step_4100.pt", "differ in more than a step"),
        ("ddim_10_steps/model_100.pt", "may be 10 or 100"),
    ],
)
def test_a_step_is_read_as_people_write_it_or_refused(names, expected):
    for name in names.split():
        pattern = str(Path(save(f"w/{name}")).with_name("*"))
    if isinstance(expected, str):
        with pytest.raises(QuickrollError, match=expected):
            find_training_runs([Source(pattern)], watch=False)
    else:
        assert [list(run.checkpoints) for run in find_training_runs([Source(pattern)], watch=False)[0]] == [expected]


def test_checkpoints_with_a_score_in_their_names_are_no_repeats_and_epochs_are_called_so(command):
    for name, skill in (("epoch=9-val_loss=0.31", -1), ("epoch=10-val_loss=0.25", 1)):
        policy = [f"--policy.skill={skill}", f"--policy.note={save(f'w/{name}.ckpt')}"]
        command("eval", *COIN, *policy, "--eval.n_episodes=2", f"--output_dir=runs/{name}")
    (line,) = figures(command("table", "--row=Ours=runs/*", "--format=csv"), "coin")
    assert (line["value"], line["n_episodes"]) == ("100.0", "2")
    assert quickroll.plot(rows={"Ours": "runs/*"}).axes[0].get_xlabel() == "Epoch"
    assert named_step("n_step_3/step_500.pt").training != named_step("n_step_5/step_500.pt").training


def test_a_measure_has_no_best_until_the_user_says_which_way_is_better(out):
    def marks(**options):
        table = quickroll.table(out / "*_seed-0/000500", metric="margin", **options)
        return [line["mark"] for line in figures(table.csv())]

    assert (marks(), marks(better="higher"), marks(better="lower")) == (["", ""], ["", "best"], ["best", ""])
    assert (
        "(step 500) was chosen"
        in quickroll.table(out / "ours_seed-0", metric="margin", step="best", better="lower").csv()
    )
    with pytest.raises(QuickrollError, match="--better=lower"):
        quickroll.table(out / "ours_seed-0", metric="margin", step="best")


def test_runs_that_share_their_episodes_say_that_their_spread_is_too_small(command):
    for name, seed in (("a/0", 0), ("a/1", 1), ("b/0", 0), ("b/1", 0)):
        episodes = [{"episode_ix": i, "success": (seed + i) % 3 == 0, "seed": seed + i} for i in range(10)]
        save(f"{name}/eval_info.json", json.dumps({"per_episode": episodes, "aggregated": {}}))
    output = " ".join(command("table", "--row=A=a", "--row=B=b").split())
    assert ("Seeds 0 and 1 share 9 of" in output, "Every run gave the same episodes in B" in output) == (True, True)


def test_any_benchmarks_shortened_episodes_are_a_condition():
    def is_said(cap):
        options = {"n_episodes": 1, "video": "none", "use_async_envs": False, "max_episode_steps": cap}
        run = quickroll.evaluate("random", {"type": "gym", "task": "CartPole-v1"}, output_dir=str(cap), **options)
        return "cuts the episodes short" in str(run.conditions)

    assert (is_said(200), is_said(500)) == (True, False)


def test_a_sweep_guesses_neither_a_step_nor_the_flag_that_takes_the_checkpoint(command):
    for name in ("a/seed_1.pt", "a/seed_2.pt", "b/x_step_1.pt", "b/y_step_1.pt"):
        save(name)
    flags = [*COIN, "--policy.note={checkpoint}"]
    assert "no checkpoints with a step in their names" in command("sweep", "a/*.pt", *flags, status=2)
    assert "would both be step 1" in command("sweep", "b/*.pt", *flags, status=2)
    assert "--policy.weights={checkpoint}" in command("sweep", "b/x*.pt", *COIN, status=2)
    assert "when a checkpoint is whole" in command("sweep", "b/x*.pt", *flags, "--watch", status=2)


def test_compare_says_whether_a_gap_to_a_published_figure_is_sampling_error(command):
    run = toss("run", 0, {"task": "near/a,far/b", "only_group": "near"}, n_episodes=100)
    near, far = (run.info["per_group"][group]["pc_success"] for group in ("near", "far"))
    scores = f"scores: {{near: {near + 2}, far: {far + 40}}}, tasks: {{near: [], far/b: {far + 40}, a: {near + 2}}}"
    save(
        "p.yaml",
        f"Far off: {{{scores}, episodes: 100, flags: {{policy.skill: 1}}}}\nNear: {{scores: {{near: {near}}}}}",
    )
    result = quickroll.compare("p.yaml/far off", run)
    assert (result["within_sampling_error"], result["overall"]["difference"]) == (False, pytest.approx(-21))
    assert [(one["task"], one["share"]) for one in result["tasks"]] == [("far/b", pytest.approx(20 / 21))]
    assert result["departures"] == ["--policy.skill is 0, and not 1."]
    assert "is within sampling error" in command("compare", "run", "p.yaml/Near")
    assert "has several rows" in command("compare", "p.yaml", "run", status=2)
    command("compare", "p.yaml/Far off", "run", "--fail-if-worse=5", status=1)
    most = int(re.search(r"if the paper ran over (\d+) episodes", command("compare", "70%", "run"))[1])
    assert [quickroll.compare(f"70%/{n}", run)["within_sampling_error"] for n in (most, most + 1)] == [True, False]


def test_a_gap_comes_with_the_runs_departures_from_the_named_protocol():
    from quickroll.benchmarks.registry import open_benchmark
    from quickroll.reports.table.finding import Entry
    from quickroll.reports.table.rows import Row
    from quickroll.tools.published_gap import published_side, reproduction

    def departures(**flags):
        benchmark = open_benchmark({"type": "libero", "task": "libero_spatial", **flags})
        experiment = {"env": {"type": "libero"} | benchmark.experiment(), "policy": {}, "seed": 0}
        request = Request("", "--env.task=libero_spatial", {}, tasks := benchmark.tasks(), 1, {})
        failures = {(task.name, 0): Score(0, None, False, 1, 0, 0, None, Path()) for task in tasks}
        run = StoredRun(Path(), {"experiment": experiment}, [Command(0, request, {})], failures)
        return reproduction(paper, "run", Row(setups=[[Entry(Summary(run))]])).departures

    paper = published_side(save("p.yaml", "OFT: {protocol: openvla, scores: {libero_spatial: 97.6}}"))
    assert departures(protocol="openvla") == []
    assert departures(task_ids=[0, 1]) == [
        "--env.fixture_seed is not set, and not 0.",
        "--env.observation_height is 360, and not 256.",
        "--env.observation_width is 360, and not 256.",
        "The step limit on libero_spatial is 280, and not 220.",
        "It has 2 of the 10 tasks of libero_spatial.",
    ]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("{Scores: {NEAR: 80%, ' far': 60.0 +- 2}, Episodes: {near: 10, far: 30}}", "| 80 | 60.0 ± 2 | 70.0 | 40 |"),
        ("{scores: {near: 80, far: 60, other: 10, avg: 50}}", "| 80 | 60 | 70.0 |"),
        ("{scores: {near: 80, far: '-', mean: 80}}", "| 80 | – | – |"),
        ("{scores: 55.5, episodes: 70}", "| – | – | 55.5 | 70 |"),
        ("{scores: {near: 0.8, far: 0.6}}", "may be a fraction or a percentage"),
        ("{scores: {near: 80,5}}", "stray '5'"),
        ("{scores: {near: 80}, episodes: 1,500}", "Unknown key of A: '500'"),
        ("{scores: {near: 180}}", "which is no success, from 0 to 100"),
        ("{scores: {nearby: 80}}", "The columns are near, far and Mean"),
        ("{scores: {near: 80, Near: 70}}", "given twice"),
    ],
)
def test_published_figures_are_read_as_people_type_them_or_refused(out, row, expected):
    try:
        text = quickroll.table(out / "ours_seed-0/000500", published=save("p.yaml", f"\ufeffA: {row}\r\n")).markdown()
    except QuickrollError as error:
        text = str(error)
    assert expected in text


def test_table_and_compare_take_lerobot_evals_folders_of_both_formats(command):
    def newer(flags):
        return {"per_task": [{"task_group": "coin", "task_id": ord("a"), "metrics": {"successes": flags}}]}

    def older(flags, seed=1000):
        episodes = [{"episode_ix": i, "success": flag, "seed": seed + i} for i, flag in enumerate(flags)]
        return {"per_episode": episodes, "aggregated": {}}

    own = [row["success"] for row in toss("ours", n_episodes=20).rows]
    for kind in (newer, older):
        save(f"{kind.__name__}/eval_info.json", json.dumps(kind(own)))
        result = quickroll.compare(kind.__name__, "ours")["overall"]
        assert (result["n_episodes"], result["gained"], result["lost"]) == (20, [], [])
    lines = figures(command("table", "newer", "ours", "older/eval_info.json", "--format=csv"), "coin")
    assert [(line["run"], line["mark"]) for line in lines] == [(name, "best") for name in ("newer", "ours", "older")]
    assert quickroll.compare("older", "newer")["overall"]["n_episodes"] == 20

    for side, wins in (("a", (2, 3, 4)), ("b", (17, 18, 19))):
        for seed, n in enumerate(wins):
            save(f"{side}/{seed}/eval_info.json", json.dumps(older([i < n for i in range(20)], 100 * seed)))
    assert quickroll.compare("a/*", "b")["better"] == "B"
    output = command("table", "--row=A=a", "--row=B=b/*")
    assert ("15.0 ± 5.0" in output, "settings of A and B were not recorded" in output) == (True, True)


def test_a_training_config_is_named_for_what_it_is(command):
    config = {"dataset": {"repo_id": "x"}, "policy": {"type": "act"}, "env": {"type": "pusht"}, "steps": 9}
    save("ck/config.json"), save("ck/train_config.json", json.dumps(config))
    for name in ("eval", "study"):
        output = command(name, "--config_path=ck/train_config.json", status=2)
        assert ("lerobot-train's record" in output, "--policy.path=ck --env.type=pusht" in output) == (True, True)
