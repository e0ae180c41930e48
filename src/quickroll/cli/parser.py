"""The commands and their own arguments. A run's flags pass through to `Settings`, as those of a file or a call do."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn

from quickroll.cli.help import add_benchmark_flags, add_run_flags
from quickroll.interfaces.errors import VIDEO_FPS, VIDEO_SIZE, QuickrollError, unknown_flag
from quickroll.settings.decoding import as_path, decode_value
from quickroll.settings.flags import Flags, parse_arguments, section, split_arguments

RUN_FLAGS = ("",)  # Every name starts so.
SWITCHES = ("resume", "overwrite", "help")  # A folder may follow one of these.


class Command:
    def __init__(self, name: str, summary: str, example: str, notes: str = "", passes_on: tuple[str, ...] = ()) -> None:
        """`passes_on` are the prefixes of the flags that the command takes besides its own."""
        self.name, self.summary, self._passes_on = name, summary, passes_on
        self._description = f"{summary} {notes}"
        self._usage = f"quickroll {name} {example}"
        self._parser = _Parser(usage=self._usage, add_help=False)
        self._flags: dict[str, argparse.Action] = {}
        COMMANDS[name] = self

    def paths(self, name: str, nargs: str | None, text: str) -> None:
        self._parser.add_argument(name, nargs=nargs, type=partial(as_path, what=f"The {name}"), help=text)

    def flag(self, usage: str, hint: Any, text: str, **options: Any) -> None:
        flag, _, metavar = usage.partition("=")
        if hint is bool:
            options["action"] = "store_true"
        else:
            options |= {"type": partial(decode_value, hint, flag=flag), "metavar": metavar}
            if options.get("default") not in (None, [], ""):
                text += " (default: %(default)s)"
        action = self._parser.add_argument(flag, help=text, **options)
        self._flags[action.dest] = action

    def repeated(self, usage: str, text: str) -> None:
        self.flag(usage, str, text, action="append", default=[])

    def describe(self, usage: str, text: str) -> None:
        """Add help on a flag that passes on, since a config file may give it too."""
        flag, _, metavar = usage.partition("=")
        self._parser.add_argument(flag, metavar=metavar, help=text, default=argparse.SUPPRESS)

    def parse(self, arguments: Sequence[str]) -> tuple[argparse.Namespace, Flags]:
        """Return the command's own arguments, and the flags that it passes on."""
        switches = [name for name, action in self._flags.items() if action.nargs == 0]
        pairs, words = split_arguments(arguments, [*SWITCHES, *switches])
        options, passed_on = argparse.Namespace(), {}
        for name, value in pairs:
            if name in switches:  # It may be given a value, as in --json=false, which argparse does not allow.
                setattr(options, name, decode_value(bool, value, f"--{name}"))
            elif name in self._flags:
                flag = self._flags[name].option_strings[0]
                words.append(flag if value is True else f"{flag}={value}")
            elif name.startswith(self._passes_on):
                passed_on[name] = value
            else:
                raise unknown_flag("", name, self._flags, f"See `quickroll {self.name} --help`.")
        options, extra = self._parser.parse_known_args(words, options)
        if extra:
            raise QuickrollError(
                f"Unexpected '{extra[0][:80]}'. Write a flag as --name=value, and quote a value with spaces."
            )
        return options, passed_on

    def help(self, arguments: Sequence[str] = ()) -> str:
        """It also describes the benchmark that `arguments` name, whose flags replace the general ones."""
        parser = _Parser(
            usage=self._usage, description=self._description, parents=[self._parser], conflict_handler="resolve"
        )
        if self.name == "eval":
            add_run_flags(parser)
        env = section(parse_arguments(arguments, SWITCHES)[0], "env")
        if "type" in env:
            add_benchmark_flags(parser, env)
        return parser.format_help()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise QuickrollError(f"{message[0].upper()}{message[1:]}. Usage: {self.usage}")


def overview() -> str:
    parser = argparse.ArgumentParser(
        "quickroll", description="Score robot policies in simulation. `quickroll COMMAND --help` tells more."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        commands.add_parser(name, help=command.summary)
    return parser.format_help()


COMMANDS: dict[str, Command] = {}
OTHER_FLAGS = "Every other flag is one of `quickroll eval`."
ALL = "Count every stored episode, and not only those that the folder's latest command asked for."
CONFIG_PATH = "Read flags from a YAML or JSON file. Those on the command line win."


def _add_stop_rule(command: Command, candidate: str) -> None:
    text = f"With decided, drop a {candidate} once it is shown to be worse than another, and end when one is left."
    command.describe("--stop={never,decided}", text)
    text = f"Also end when the remaining {candidate}s are shown to be this close."
    command.describe("--margin=POINTS", text)


command = Command(
    "eval",
    "Score a policy. It takes lerobot-eval's flags, and the same command resumes a run.",
    "--policy.path=CHECKPOINT --env.type=libero --env.task=libero_10 --output_dir=out",
    "With --output_dir alone, it resumes that run with its own flags. Write a flag as --a=b, --a b or a=b. "
    "The exit status is 0 for a complete run, 2 for a refusal or an error, and 3 if episodes are missing.",
    RUN_FLAGS,
)
command.describe("--config_path=FILE", CONFIG_PATH)

command = Command(
    "study",
    "Score every combination of some settings, over several seeds, and print the table.",
    "--policy.path=CHECKPOINT --env.type=libero --vary policy.n_action_steps=5,10,50 --seeds=3",
    f"{OTHER_FLAGS} Each cell is a run folder inside --output_dir, and that flag alone resumes the study.",
    RUN_FLAGS,
)
command.repeated(
    "--vary=FLAG=A,B",
    "Vary a policy or env flag, rename_map, tf32, eval.latency or eval.max_episode_steps. Repeat it for more flags. "
    "A path may have wildcards. Put a list in brackets, and a text with commas in quotes.",
)
command.describe("--seeds=N", "Run each setting with N seeds that share no episode.")
command.describe(
    "--config_path=FILE",
    f"{CONFIG_PATH} It may also hold `vary`, and `rows`, which names each method and lists its runs.",
)
_add_stop_rule(command, "setting")

command = Command(
    "sweep",
    "Score every checkpoint of one or several training runs.",
    "'runs/{method}/seed_{seed}/step_{step}.pt' --policy.entry=my.py:Policy --policy.weights={checkpoint} "
    "--env.type=metaworld",
    f"{OTHER_FLAGS} A checkpoint is passed as --policy.path, or in the --policy.* flags that hold {{checkpoint}}.",
    RUN_FLAGS,
)
command.paths(
    "patterns",
    "*",
    "A lerobot-train folder, or a pattern for such folders or for any checkpoints, with * and with {method}, {seed} "
    "and {step}.",
)
command.repeated("--row=NAME=PATTERN", "Name a method whose repeats are the training runs that this pattern matches.")
command.flag("--watch", bool, "Keep waiting for lerobot-train's checkpoints until the last training step.")
_add_stop_rule(command, "checkpoint")


def _add_runs(command: Command, thing: str) -> None:
    """What `table` and `plot` share. A `thing` is a row or a curve."""
    command.paths("folders", "*", "Runs, studies, sweeps, or folders that lerobot-eval wrote.")
    command.repeated(
        "--row=NAME=A,B",
        f"Make one named {thing} of these runs, as in --row 'Ours=runs/ours_*'. Policies that ran the same tasks are "
        "its repeats, and those that ran other suites fill in those suites. Repeat it for more.",
    )
    command.flag("--training_seeds", bool, f"Say in the caption that the policies of each {thing} are training seeds.")
    command.repeated("--vary=NAME,NAME", "Compare the runs although they differ in these conditions.")
    command.flag("--all", bool, ALL)
    command.flag("--metric=NAME", str, "Show success, return, max reward, progress or another measure.")
    command.flag("--better=WHICH", str, "Say whether a higher or a lower value of the --metric is better.")
    command.flag("--step=STEP", str, "Take each training run's last checkpoint, that of this step, or the best.")
    command.repeated("--rename=NAME=TEXT", "Show any name as this text, as in --rename libero_10=Long.")
    command.repeated("--latex=NAME=LATEX", r"Write any name as this LaTeX, as in --latex 'pi0=$\pi_0$'.")
    command.repeated("--order=A,B", f"Put these {thing}s first.")


command = Command("table", "Print a table for a paper, from runs, studies or sweeps.", "FOLDER [FOLDER ...]")
_add_runs(command, "row")
command.flag("--format=FORMAT", Literal["text", "markdown", "latex", "csv"], "Print text, markdown, latex or csv.")
command.flag("--output=FILE", Path, "Write to this file. Its ending (.tex, .md or .csv) chooses the format.")
command.flag("--by=COLUMN", str, "Have a column for each group, task, perturbation or difficulty.")
command.repeated("--columns=A,B", "Show only these columns, in this order.")
command.flag("--baseline=ROW", str, "Add each row's difference from this row, and mark it where it is significant.")
command.flag("--published=FILE", Path, "Add the rows of published figures in this YAML file, marked as cited.")
command.flag("--decimals=N", int, "Print each figure with this many decimals.")
command.flag("--marks", bool, "Mark the best and those tied with it. --marks=false leaves that out.", default=True)
command.flag("--caption=TEXT", str, "Use this caption.")
command.flag("--latex_caption=LATEX", str, "Use this caption, which is LaTeX.")
command.flag("--booktabs", bool, "Use the rules of LaTeX's booktabs package.")
command.flag("--label=LABEL", str, "Give the LaTeX table this label.")

command = Command(
    "plot", "Draw each method's score against the training step or a varied flag.", "FOLDER --output=curve.pdf"
)
_add_runs(command, "curve")
command.flag("--output=FILE", Path, "Write to this file, which ends in .pdf, .svg or .png.")
command.flag("--x=NAME", str, "Draw against step, or against a flag such as policy.n_action_steps.")
command.flag("--panels", bool, "Draw a panel for each suite or other group, and one for their mean.")
command.flag("--by=COLUMN", str, "Draw a panel for each group, task, perturbation or difficulty.")
command.flag("--band=KIND", str, "Shade the 95%% interval (interval), the repeats' standard deviation (sd) or none.")
command.flag("--log", bool, "Give the horizontal axis a logarithmic scale.")
command.flag("--width=INCHES", float, "The figure's width. The default is a column's, or a page's for three panels.")

command = Command(
    "compare",
    "Compare runs with the first one on the episodes that they share, or a run with a published figure.",
    "A B [C ...]",
    "To compare methods with several repeats, give each side as a,b or as 'runs/seed_*'. "
    "The exit status is 3 if a run lacks episodes.",
)
command.paths(
    "first",
    None,
    "A folder or an eval_info.json, which lerobot-eval may have written. Or a published figure: FILE.yaml/ROW, "
    "76.5%%, or 76.5%%/500 with its number of episodes.",
)
command.paths("others", "+", "The runs to compare with it.")
command.flag("--json", bool, "Print the figures as JSON.")
command.flag("--output=PAGE.html", Path, "Write a page that plays two runs side by side where they differ.")
command.repeated("--vary=NAME,NAME", "Give a verdict although the runs differ in these conditions, such as max_steps.")
command.flag("--fail-if-worse=POINTS", float, "Exit with status 1 if a run is shown to be this much worse than A.")

command = Command("status", "Show a run's progress and estimated score, or list the runs in a folder.", "DIR")
command.paths("folder", None, "A run's folder, or a folder of runs.")
command.flag("--all", bool, ALL)

command = Command("report", "Write a run's HTML report, or print its scores.", "DIR")
command.paths("folder", None, "The run's folder.")
command.flag("--format=FORMAT", Literal["html", "markdown", "csv"], "Write html, or print markdown or csv.")
command.flag("--output=FILE", Path, "Write to this file. Its ending (.html, .md or .csv) chooses the format.")
command.flag("--embed_videos", bool, "Put the videos inside the page, to share it. --output does so too.", default=None)
command.flag("--all", bool, ALL)
command.flag("--baseline=DIR", Path, "Show this run on plain LIBERO beside each perturbation.")

command = Command(
    "replay",
    "Make videos of stored episodes, without the policy.",
    "DIR --failures",
    "Give an --env.NAME flag again if it held a secret, since the folder keeps only its hash.",
    ("env.",),
)
command.paths("folder", None, "The run's folder.")
command.flag("--task=A,B", str, "Film only these tasks, given by name, by group, or as GROUP_ID.", default="")
command.flag("--index=0-4,7", str, "Film only these episodes of each task.", default="")
command.flag("--failures", bool, "Film only the episodes that failed.")
command.flag("--workers=N", int, "The number of simulators. 0 fits them to the machine.", default=0)
command.flag("--video_size=PIXELS", int, "The longest side of a video.", default=VIDEO_SIZE)
command.flag("--video_fps=N", float, "The most frames for a simulated second.", default=VIDEO_FPS)
command.flag("--trust_remote_code", bool, "Allow the run's --env.entry, its --env.python, or its Hub environment.")

command = Command("merge", "Write eval_info.json and the report from the episodes of shards.", "DIR [DIR ...]")
command.paths("folders", "+", "The shards' folders.")
command.flag("--output_dir=DIR", Path, "The folder that receives the others' episodes. The default is the first.")
command.flag("--resume", bool, "Merge the runs of separate commands, although their experiment cannot be verified.")

command = Command(
    "parallel",
    "Score several copies of a policy on this machine. It is also installed as `lerobot-eval-parallel`.",
    "--num-shards 2 policy.path=CHECKPOINT env.type=libero",
    f"{OTHER_FLAGS} --eval.workers is for each copy. `quickroll eval` itself uses every GPU for a checkpoint.",
    RUN_FLAGS,
)
command.describe("--num-shards=N", "The number of replicas, or else of shards. With auto, `eval` chooses.")
command.describe("--render-device={auto,gpu,cpu}", "Where to render.")

command = Command(
    "autotune",
    "Time a few set-ups of a workload, and print the command to run. Also `lerobot-eval-autotune`.",
    "policy.path=CHECKPOINT env.type=libero",
    f"{OTHER_FLAGS} It stores nothing.",
    RUN_FLAGS,
)
command.flag("--json", bool, "Print the timings and the choice as JSON.")

command = Command("list", "Show the benchmarks, or the groups and tasks of one.", "[BENCHMARK]", passes_on=("env.",))
command.paths("benchmark", "?", "The benchmark whose tasks to show. --env.NAME flags narrow them.")
command.flag("--trust_remote_code", bool, "Allow an environment from the Hub to run its code.")

command = Command(
    "doctor",
    "Check the install, the renderer, each simulator, and a small policy on the GPU if there is one.",
    "[--env.type=calvin --env.python=PYTHON]",
    "With --env.NAME flags it checks only that benchmark, with its versions and its renderer.",
    ("env.",),
)
command.flag("--json", bool, "Also try each way of running a policy, and print a report to attach to a bug report.")
