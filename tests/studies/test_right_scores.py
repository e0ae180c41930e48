"""No table, sweep or session prints a wrong figure, or another policy's."""

import csv
import io
import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quickroll
from quickroll import QuickrollError
from quickroll.reports.table.curve import curve_in
from quickroll.reports.table.figures import paper_table
from quickroll.reports.table.finding import Entry, find_runs
from quickroll.results.store.locks import holding, is_live
from quickroll.settings.flags import split_values
from tests.support.coin import COIN, Thrower
from tests.support.processes import TOY, cli
from tests.support.runs import toy_run

NINE_AND_ONE = ",".join([*(f"large/{letter}" for letter in "abcdefghi"), "small/z"])


def table(*arguments, status=0):
    lines = csv.DictReader(io.StringIO(cli("table", *arguments, "--format=csv", status=status)))
    return [line for line in lines if line["significant"] is not None]


def marks(lines, label, column=None):
    return {line[label]: line["mark"] for line in lines if column in (None, line["group"])}


def test_the_marks_and_the_race_are_about_the_mean_beside_them():
    flags = [f"--env.task={NINE_AND_ONE}", "--env.ease=0.5", "--eval.n_episodes=300"]
    Path("pol.py").write_text(
        "class P:\n    def __init__(self, a: float, b: float): self.gains = a, b\n"
        "    def __call__(self, o, task): return [self.gains[task.suite == 'small']]\n"
    )
    flags += ["--policy.entry=pol.py:P", "--stop=decided", "--config_path=study.yaml", "--output_dir=out"]
    Path("study.yaml").write_text("rows:\n  A: {policy: {a: 0.3, b: -0.5}}\n  B: {policy: {a: 0.05, b: 0.5}}\n")
    assert "Decided: B is the best" in cli("study", *COIN, *flags)
    lines = table("out")
    assert (marks(lines, "method", "Mean"), marks(lines, "method", "large")["A"]) == ({"A": "", "B": "best"}, "best")


@pytest.mark.parametrize("short", ["--eval.precision=10", "--eval.sample=30"])
def test_a_short_run_can_be_the_best(short):
    cli("eval", *COIN, "--env.ease=0.95", "--eval.n_episodes=300", short, "--output_dir=out/easy")
    cli("eval", *COIN, "--env.ease=0.5", "--eval.n_episodes=300", "--output_dir=out/hard")
    assert marks(table("out", "--vary=env.ease"), "ease") == {"0.95": "best", "0.5": ""}


def test_seeds_that_repeat_their_init_states_are_no_new_evidence():
    flags = [
        "study",
        *COIN,
        "--env.init_states=20",
        "--eval.n_episodes=20",
        "--vary=policy.skill=0,0.2",
        "--stop=decided",
    ]
    outputs = [cli(*flags, f"--seeds={seeds}", f"--output_dir=out{seeds}") for seeds in (1, 6)]
    once, often = ([(line["mark"], line["ci95_low"], line["ci95_high"]) for line in table(f"out{n}")] for n in (1, 6))
    assert (once == often, once[0][0], once[1][0]) == (True, "tied", "best")
    assert all("Not decided" in output and "only repeat the init states" in output for output in outputs)


@pytest.mark.parametrize(
    ("vary", "label"), [("env.task=a,b", "task"), ("eval.max_episode_steps=3,6,12", "max_episode_steps")]
)
def test_every_value_that_is_varied_has_its_row(vary, label):
    cli("study", *TOY, "--vary", vary, "--eval.n_episodes=2", "--output_dir=out")
    assert [line[label] for line in table("out")] == vary.partition("=")[2].split(",")


def test_runs_of_a_function_that_may_have_changed_stay_apart():
    for name, skill, seed in (("before", -1, 0), ("after", 1, 0), ("later", 1, 500)):
        quickroll.evaluate(lambda _, skill=skill: [skill], "coin", n_episodes=8, seed=seed, output_dir=f"runs/{name}")
    assert {line["run"]: line["value"] for line in table("runs")} == {
        "before": "0.0",
        "after": "100.0",
        "later": "100.0",
    }


def test_a_second_study_and_a_refused_one_hide_no_cell():
    flags = ["study", *COIN, "--eval.n_episodes=4", "--output_dir=out"]
    cli(*flags, "--vary=policy.skill=0,0.1")
    assert "also holds 2 cells" in cli(*flags, "--vary=policy.skill=0.2,0.3")
    cli(*flags, "--vary=policy.skill=many,more", status=2)
    for given_paths in (["out"], sorted(Path("out").glob("*"))):
        assert sorted(line["skill"] for line in table(*given_paths)) == ["0", "0.1", "0.2", "0.3"]


@pytest.fixture(scope="module")
def assorted(tmp_path_factory):
    root = tmp_path_factory.mktemp("assorted")
    ways = [
        {},
        {},
        {"seed": 5},
        {"n_episodes": 2},
        {"env": {"task": "c"}},
        {"env": {"group": "other"}},
        {"policy": "expert"},
    ]
    ways += [{"max_episode_steps": 3}, {"sample": 3}, {"policy": lambda _: [1, 0]}, {"policy": lambda _: [-1, 0]}]
    runs = [toy_run(root / f"run{place}", use_async_envs=False, **way).output_dir for place, way in enumerate(ways)]
    (root / "empty").mkdir()
    return [*runs, root / "empty"]


@settings(max_examples=100)
@given(places=st.lists(st.integers(0, 10), min_size=1, unique=True), with_junk=st.booleans())
def test_each_run_appears_in_the_table_or_its_notes(assorted, places, with_junk):
    paths = [assorted[place] for place in places] + assorted[-1:] * with_junk
    found = find_runs((path, "") for path in paths)
    result = paper_table(found.entries)
    notes = "\n".join(result.notes + result.author_notes + found.notes)
    assert len({tuple(line.values) for line in result.lines}) == len(result.lines)
    for path in paths:
        lines = [line for line in result.lines if path in (run.run.folder for run in line.row.runs)]
        same_seed = [
            run for line in lines for run in line.row.runs if run.seed == quickroll.load(path).settings["seed"]
        ]
        assert (len(same_seed) == 1 and lines[0].figures) or re.search(rf"{path}\b", notes)


@settings(max_examples=4)
@given(
    skills=st.lists(st.sampled_from([-0.4, -0.1, 0, 0.2, 0.45]), min_size=2, max_size=4, unique=True),
    seed=st.integers(0, 99),
)
def test_the_table_the_sweep_and_the_race_name_the_same_best(tmp_path_factory, skills, seed):
    from quickroll.interfaces.notices import Progress
    from quickroll.settings.flags import parse_arguments
    from quickroll.studies.design import read_design
    from quickroll.studies.study import study

    folder = tmp_path_factory.mktemp("race")
    flags = [*COIN, "--env.task=x/a,x/b,x/c,y/d", "--env.only_group=y", "--stop=decided", f"--seed={seed}"]
    design = read_design(
        parse_arguments([*flags, f"--output_dir={folder}"])[0], [f"policy.skill={','.join(map(str, skills))}"]
    )
    race = study(design, Progress()).race
    runs = [run for (run,) in race.summaries.values()]
    best = [
        place
        for place, line in enumerate(paper_table(list(map(Entry, runs))).lines)
        if line.figures["Mean"].mark == "best"
    ]
    assert curve_in(folder, dict(enumerate(runs))).best == max(best, default=None)
    if race.verdict.startswith("Decided"):
        assert [f"Decided: {list(race.summaries)[place]} is" for place in best] == [
            race.verdict.partition(" the best")[0]
        ]


def curve(folder="curve"):
    content = json.loads(Path(folder, "sweep.json").read_text())
    return [point["step"] for point in content["checkpoints"]], content["best"], " ".join(content["notes"])


def test_a_sessions_curve_joins_only_what_compares():
    options = {"use_async_envs": False, "video": "none"}
    with quickroll.Session() as session:
        session.evaluate(Thrower(0.43), "coin", n_episodes=100, step=1, output_dir="curve", **options)
        session.evaluate(
            Thrower(1), {"type": "coin", "ease": 0.9}, n_episodes=100, step=2, output_dir="curve", **options
        )
        session.evaluate(Thrower(1), "coin", n_episodes=1, step=3, output_dir="curve", **options)
        for step in (1, 2, 3):
            session.evaluate(
                Thrower(), "coin", n_episodes=30, seed=100 * step, step=step, output_dir="seeds", **options
            )
    steps, best, notes = curve()
    assert (steps, best, "Step 2 is left out, because it differs in env.ease" in notes) == ([1, 3], None, True)
    assert curve("seeds")[:2] == ([1, 2, 3], None)


def test_no_default_folder_gives_a_python_policy_anothers_episodes():
    with quickroll.Session() as session:
        runs = [
            session.evaluate(Thrower(skill), "coin", n_episodes=5, step=step) for step in (1, 2) for skill in (-1, 1)
        ]
    assert [run.info["overall"]["pc_success"] for run in runs] == [0, 100, 0, 100]
    assert [curve(run.output_dir.parent)[0] for run in runs[:2]] == [[1, 2], [1, 2]]
    for command in (["study", "--seeds=2"], ["eval", "--eval.num_shards=2", "--eval.shard_id=0"]):
        assert not any("already stored" in cli(*command, *COIN, "--eval.n_episodes=2") for _ in range(2))


def test_the_experiment_holds_the_value_that_the_policy_got():
    cli("study", *COIN, "--vary=policy.note=1.1,1.10,yes", "--eval.n_episodes=1", "--output_dir=out")
    assert [line["note"] for line in table("out")] == ["1.1", "1.10", "yes"]
    assert sorted(quickroll.load(cell).settings["policy.note"] for cell in Path("out").glob("note*")) == [
        "1.1",
        "1.10",
        "yes",
    ]


def test_each_entry_gets_the_modules_beside_it():
    for name, skill in (("a", -1), ("b", 1)):
        Path(name).mkdir()
        Path(name, "model.py").write_text(f"SKILL = {skill}")
        Path(name, "pol.py").write_text("def act(observation):\n    import model\n    return [model.SKILL]\n")
    flags = ["--env.type=coin", "--vary=policy.entry=a/pol.py:act,b/pol.py:act", "--stop=decided", "--output_dir=out"]
    cli("study", *flags)
    assert [line["value"] for line in table("out")] == ["0.0", "100.0"]


def test_an_episode_that_always_fails_stops_neither_a_resume_nor_a_race():
    flags = ["study", *COIN[:3], "--env.broken=0", "--vary=policy.skill=-0.3,0.3", "--output_dir=out", "--resume"]
    for episodes in (3, 3, 5):
        assert "does not start" not in cli(*flags, f"--eval.n_episodes={episodes}", status=3)
    assert [line["n_episodes"] for line in table("out", status=3)] == ["4", "4"]
    assert "Decided: skill=0.3 is the best" in cli(*flags, "--eval.n_episodes=200", "--stop=decided", status=3)


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("take the robot's cup,drop the robot's cup", ["take the robot's cup", "drop the robot's cup"]),
        ("'a, b', \"c, d's\" ,e", ["a, b", "c, d's", "e"]),
        ("'tis one,'twas two", ["'tis one", "'twas two"]),
        ('["a]", 1],{"b": "c,"}', ['["a]", 1]', '{"b": "c,"}']),
    ],
)
def test_values_are_split_as_people_mean_them(typed, values):
    assert split_values(typed) == values


def test_a_study_is_written_in_a_file_and_resumed_from_its_folder():
    Path("study.yaml").write_text(
        "env: {type: toy}\npolicy: {type: expert}\neval: {n_episodes: 1, video: none}\nseeds: 2\n"
        "vary:\n  env.text: ['left, then right', 1.10]\n"
    )
    cli("study", "--config_path=study.yaml", "--output_dir=out")
    assert cli("study", "--output_dir=out", "--eval.n_episodes=2").count("2 of them already stored") == 4
    assert [(line["text"], line["n_episodes"]) for line in table("out")] == [("left, then right", "8"), ("1.10", "8")]
    cli("study", *COIN, "--seeds=2", "--eval.n_episodes=1", "--output_dir=code")
    assert "If you trust it, add --policy.entry=" in cli("study", "--output_dir=code", status=2)


@pytest.mark.parametrize(
    "stored",
    [
        {"varied": {"policy.entry": ["a:act", "b:act"]}},
        {"varied": {"env.trust_remote_code": ["true", "false"]}},
        {"varied": {"config_path": ["more.yaml"]}},
        {"rows": {"Ours": [{"policy.trust_remote_code": "true"}]}},
        {"rows": {"Ours": [{"policy.discover_packages_path": "mine"}]}},
    ],
)
def test_a_studys_folder_gives_no_consent_to_run_code(stored):
    from quickroll.results.store.study_file import StudyFile
    from quickroll.studies.design import read_design

    Path("more.yaml").write_text("policy.entry: mine:act")
    command = "quickroll study --env.type=toy --seeds=2 --config_path=more.yaml --backend=slurm --trust_remote_code"
    study = StudyFile([], {}, [1000], command=command)
    study.write(Path("out"))
    assert read_design({"output_dir": "out"}, []).settings.flags == {"env.type": "toy", "output_dir": "out"}
    replace(study, **stored).write(Path("out"))
    with pytest.raises(QuickrollError, match="If you trust it, add"):
        read_design({"output_dir": "out"}, [])


def test_a_race_goes_on_from_its_folder_with_its_rule_or_without():
    from quickroll.results.store.study_file import StudyFile
    from quickroll.studies.design import read_design

    first = read_design({"env.type": "toy", "stop": "decided", "margin": "5"}, ["policy.type=expert,random"])
    StudyFile([], first.varied, first.seeds, command=first.command()).write(Path("out"))
    again, whole = (read_design({"output_dir": "out"} | rule, []) for rule in ({}, {"stop": "never"}))
    assert (again.rule, again.varied, whole.rule.stop) == (first.rule, first.varied, "never")


RUDE = """
import argparse, os, sys, time
argparse.ArgumentParser().parse_args()
os.chdir(os.path.dirname(__file__))
def fine(observation):
    return [float(open("skill.txt").read()), 0]
def leaves(observation):
    sys.exit(0)
def hangs(observation):
    time.sleep(0 if os.path.exists("slept") else open("slept", "w").close() or 2)
    return [1, 0]
"""


def test_a_policy_that_behaves_as_a_script_is_scored_or_reported():
    Path("repo").mkdir()
    Path("repo/rude.py").write_text(RUDE)
    Path("repo/skill.txt").write_text("1")
    flags = [
        "study",
        "--env.type=toy",
        "--eval.n_episodes=2",
        "--eval.timeout_s=1",
        "--eval.video=seen",
        "--eval.use_async_envs=false",
        "--output_dir=out",
    ]
    output = cli(
        *flags,
        "--vary=policy.entry=" + ",".join(f"repo/rude.py:{name}" for name in ("fine", "hangs", "leaves")),
        status=3,
    )
    assert re.search(r"has not answered for 1.0 s.* It is at .*rude.py, line 10", output)
    assert "it called sys.exit(0)" in output
    assert (len(list(Path("out").glob("*fine*/videos/*/*.mp4"))), Path("repo/out").exists()) == (4, False)


def test_two_threads_take_turns_in_one_session():
    with quickroll.Session() as session, ThreadPoolExecutor(2) as threads:
        runs = list(threads.map(lambda skill: session.evaluate(Thrower(skill), "coin", n_episodes=20), (-1, 1)))
        with pytest.raises(QuickrollError, match="another Session"):
            session.evaluate(lambda _: session.evaluate("random", "coin"), "coin")
    assert [run.info["overall"]["n_success"] for run in runs] == [0, 20]


def test_looking_at_a_lock_never_makes_a_run_seem_live():
    with holding(Path("episodes.sqlite")):
        assert is_live(Path("episodes.sqlite"))
    start = threading.Barrier(4)
    with ThreadPoolExecutor(4) as threads:
        polls = threads.map(
            lambda _: (start.wait(), [is_live(Path("episodes.sqlite")) for _ in range(2000)])[1], range(4)
        )
    assert not any(map(any, polls))


@pytest.mark.parametrize("kind", ["markdown", "csv"])
def test_no_escape_character_reaches_a_terminal_through_a_pipe(kind):
    toy_run("out", env={"group": "a\x1b[2Jb", "text": "\x1b]0;x\x07"}, job_name="\x1b[31m", n_episodes=1)
    assert not {"\x1b", "\x07"} & {*cli("report", "out", f"--format={kind}"), *cli("table", "out", f"--format={kind}")}


def test_a_checkpoint_that_is_overwritten_after_planning_is_refused(own_checkpoint, checkpoint):
    from quickroll.interfaces.notices import Progress
    from quickroll.run.session import Session
    from quickroll.settings.options import Settings

    with Session(Progress()) as session:
        plan = session.plan(
            Settings.from_flags({"env.type": "toy", "policy.path": own_checkpoint, "output_dir": "out"})
        )
        shutil.copy(checkpoint("act", "toy", n_action_steps=4, seed=1) / "model.safetensors", own_checkpoint)
        with pytest.raises(QuickrollError, match="was overwritten"):
            session.run([plan])
    assert not Path("out").exists()


def test_a_session_lets_go_of_superseded_networks(checkpoint):
    with quickroll.Session() as session:
        for seed in (0, 1):
            session.evaluate(
                checkpoint("act", "toy", n_action_steps=4, **({"seed": 1} if seed else {})), "toy", n_episodes=1
            )
        assert len(session._session.local._replicas._memo["networks"]) == 1
