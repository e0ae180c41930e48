import csv
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

import quickroll
from quickroll import QuickrollError
from quickroll.studies.design import read_variations
from tests.support.processes import TOY, cli, require, stored, wait_for
from tests.support.runs import contents, edit_store, toy_run


def table(*folders, status=0):
    output = cli("table", *folders, "--format=csv", status=status)
    return [row for row in csv.DictReader(io.StringIO(output)) if row["significant"] is not None]


def test_a_studys_cells_are_ordinary_runs_and_its_seeds_share_no_episode(checkpoint):
    paths = [shutil.copytree(checkpoint("act", "toy", n_action_steps=4, action_mean=[drift, 0]), f"ck/{name}/model")
             for name, drift in (("left", -1.0), ("right", 2.0))]  # fmt: skip
    command = [
        "study",
        "--env.type=toy",
        "--vary",
        f"policy.path={','.join(paths)}",
        "--vary=policy.n_action_steps=2, 4",
    ]
    output = cli(*command, "--seeds=2", "--eval.n_episodes=4", "--eval.video=none", "--output_dir=out")
    assert re.search(r"right +4 +(\* )?\d+\.\d ± ", output)
    cells = json.loads(Path("out/study.json").read_text())["cells"]
    assert [cell["seed"] for cell in cells] == [1000, 1_001_000] * 4
    for cell in cells[1::3]:
        policy = {"path": cell["flags"]["policy.path"], "n_action_steps": cell["flags"]["policy.n_action_steps"]}
        alone = toy_run(None, policy, seed=cell["seed"], n_episodes=4, use_async_envs=False)
        assert contents(f"out/{cell['folder']}") == contents(alone)

    rows = table("out")
    assert [(row["checkpoint"], row["n_action_steps"], bool(row["mark"])) for row in rows] == [
        (name, steps, name == "right") for name in ("left", "right") for steps in "24"
    ]
    rates = [quickroll.load(f"out/{cell['folder']}").info["overall"]["pc_success"] for cell in cells[-2:]]
    assert float(rows[-1]["pc_success"]) == pytest.approx(sum(rates) / 2)
    assert float(rows[-1]["sd_over_seeds"]) == pytest.approx(abs(rates[0] - rates[1]) / 2**0.5, abs=1e-3)
    assert f'href="{cells[0]["folder"]}/report.html"' in Path("out/study.html").read_text()
    assert len(re.findall(r"8/8", cli("status", "out"))) == 8


def test_a_study_keeps_its_workers_across_env_flags_and_resumes_after_a_kill(launch):
    command = ["study", *TOY, "--vary=env.steps=8,10,12", "--eval.n_episodes=6", "--eval.workers=2", "--output_dir=out"]
    study = launch(*command, "--env.step_seconds=0.02")
    wait_for(lambda: stored("out/steps-8_seed-1000"))
    workers = study.children()
    wait_for(lambda: stored("out/steps-10_seed-1000"))
    assert study.children() == workers
    study.kill()
    study.wait()
    assert "did not begin" in cli("table", "out", status=3)
    assert "12 of them already stored" in cli(*command)
    assert contents("out/steps-10_seed-1000") == contents(toy_run("clean", env={"steps": 10}))


@pytest.mark.parametrize(
    ("vary", "message"), [("policy.n_action_steps=2,99", "chunk size"), ("env.cameras=1,0", "No camera name matches")]
)
def test_every_cell_is_checked_before_any_runs(vary, message, own_checkpoint):
    flags = [f"--policy.path={own_checkpoint}", "--env.type=toy", "--vary", vary, "--output_dir=out"]
    assert message in cli("study", *flags, status=2)
    assert not Path("out").exists()


def test_variations_as_people_type_them():
    typed = [" Env.Task-Ids=[0, 1],[2] ,", 'rename_map={"a,": "b"},{}']
    assert read_variations(typed) == {"env.task_ids": ["[0, 1]", "[2]"], "rename_map": ['{"a,": "b"}', "{}"]}
    for text, message in (("seed=0,1", "--seeds"), ("eval.workers=1,2", "cannot change"), ("policy.x", "its values")):
        with pytest.raises(QuickrollError, match=message):
            read_variations([text])


def test_a_decision_is_the_same_after_a_kill(launch):
    flags = ["study", "--env.type=toy", "--vary=policy.type=expert,random", "--stop=decided", "--eval.n_episodes=500"]
    flags.append("--eval.video=none")
    study = launch(*flags, "--output_dir=killed", "--env.step_seconds=0.02")
    wait_for(lambda: stored("killed/type-random_seed-1000"))
    study.kill()
    study.wait()
    assert "Decided: expert is the best" in cli(*flags, "--output_dir=killed", "--eval.workers=3")
    cli(*flags, "--output_dir=clean")
    # The conditions also count the episodes that were under way at the decision.
    assert [row | {"conditions": ""} for row in table("killed")] == [row | {"conditions": ""} for row in table("clean")]
    assert [(row["sample"], row["mark"]) for row in table("clean")] == [("True", "best"), ("True", "")]
    assert "This is a sample" in cli("status", "clean/type-random_seed-1000")


def test_a_run_stops_at_a_precision_whatever_its_workers():
    output = cli("eval", *TOY, "--eval.precision=10", "--eval.workers=3", "--output_dir=out")
    assert "This is a sample: it stopped after" in output
    alone = quickroll.evaluate("random", "toy", precision=10, video="none", use_async_envs=False)
    assert contents("out") == contents(alone)
    assert (alone.complete, len(alone.episodes) < 100) == (True, True)
    # What runs past the stop is at most what waits for the disk, however slow that is.
    long = quickroll.evaluate("random", "toy", task="a", precision=10, n_episodes=5000, video="none", workers=1)
    assert len(long.stored_episodes) < 1000
    assert "This is a sample" in cli("eval", "--output_dir=out")
    assert "sees every episode" in cli("parallel", *TOY, "--num-shards=2", "--eval.precision=10", status=2)


def test_a_run_resumes_and_grows_from_its_folder_alone(own_checkpoint, monkeypatch):
    toy_run("out", {"path": own_checkpoint.name, "n_action_steps": 2}, {"task": "b"}, n_episodes=1)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    grown = quickroll.evaluate(output_dir="../out", n_episodes=3)
    assert (len(grown.rows), grown.settings["policy.n_action_steps"], grown.rows[2]["seed"]) == (3, 2, 1002)


def test_a_session_keeps_its_workers_and_its_weights_and_draws_a_curve(checkpoint, monkeypatch):
    from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy

    path, loads, load = checkpoint("diffusion", "toy"), [], DiffusionPolicy.from_pretrained
    expected = contents(toy_run("alone", {"path": path, "n_action_steps": 3}, n_episodes=2))
    monkeypatch.setattr(DiffusionPolicy, "from_pretrained", lambda **given: loads.append(1) or load(**given))
    options = {"n_episodes": 2, "workers": 2, "output_dir": "curve"}
    others = set(psutil.Process().children())
    with quickroll.Session() as session:
        session.evaluate(path, "toy", step=100, **options)
        workers = set(psutil.Process().children()) - others
        run = session.evaluate({"path": path, "n_action_steps": 3}, "toy", step=200, **options)
        assert set(psutil.Process().children()) - others == workers != set()
    assert not any(worker.is_running() for worker in workers)
    assert (contents(run), len(loads), run.output_dir) == (expected, 1, Path("curve/000200"))
    assert [point["step"] for point in json.loads(Path("curve/sweep.json").read_text())["checkpoints"]] == [100, 200]


def test_a_table_has_a_column_for_each_group_and_their_mean():
    for policy in ("expert", "random"):
        for group, task, episodes in (("near", "a", 30), ("far", "b,c", 20)):
            toy_run(f"{policy}-{group}", policy, {"group": group, "task": task}, n_episodes=episodes)
    rows = table(*sorted(Path().glob("*-*")))
    assert [(row["policy"], row["group"], row["mark"]) for row in rows[:4]] == [
        *(("expert", group, "best") for group in ("far", "near", "Mean")),
        ("random", "far", ""),
    ]
    assert float(rows[2]["pc_success"]) == pytest.approx(
        sum(float(row["pc_success"]) for row in rows[:2]) / 2, abs=1e-3
    )


def test_a_table_says_when_seeds_overlap_or_change_nothing():
    for seed in (0, 1):
        toy_run(f"near/{seed}", "expert", seed=seed, n_episodes=10)
    assert "Seeds 0 and 1 share 9 of each task's 10 episodes" in cli("table", "near")
    shutil.copytree("near/0", "same/0"), shutil.copytree("near/0", "same/1")
    edit_store("same/1/episodes.sqlite", """UPDATE facts SET json = replace(json, '"seed": 0', '"seed": 99')""")
    assert "Every seed gave the same episodes" in cli("table", "same")


def test_the_latex_compiles_whatever_the_names_hold():
    require(shutil.which("pdflatex"), "pdflatex is not on the PATH")
    for number, text in enumerate(["[a] & b_% #$^~{", "*\\input{x} é 日本 <|> \"'`--\x1b\n\nz"]):
        toy_run(f"runs/{number}", env={"text": text, "group": "}\\end{tabular}_"}, n_episodes=1)
    latex = cli("table", "runs", "--format=latex")
    Path("paper.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{latex}\\end{{document}}\n")
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 0, result.stdout.decode()
    assert r"\textbackslash{}input\{x\} e U+65E5" in latex
