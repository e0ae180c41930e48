"""The text of `--help`. The first line of each command's text is its summary."""

COMMANDS = {
    "eval": """Score a policy. It takes lerobot-eval's flags, and the same command resumes a run.

  quickroll eval --policy.type=expert --env.type=metaworld --env.task=reach-v3 --eval.n_episodes=5
  quickroll eval --policy.path=CHECKPOINT --env.type=libero --env.task=libero_10 --output_dir=out
  quickroll eval --output_dir=out           (resumes that run with its own flags)

Write a flag as --a=b, --a b or a=b. Add --env.type=NAME to --help to see that benchmark's flags.

Policy
  --policy.path=PATH          A checkpoint's folder, a training run's folder, or OWNER/NAME on the Hub.
                              Or a Stable-Baselines3 model.zip, with --policy.vec_normalize=FILE or none for its
                              statistics, and --policy.deterministic=true.
  --policy.NAME=VALUE         Override the checkpoint's config: device, use_amp, n_action_steps and so on.
  --policy.type=TYPE          A policy with no checkpoint: expert, random, python or remote.
  --policy.entry=FILE.py:NAME Your own function, class or object. MODULE:NAME works too.
                              Any other --policy.NAME flag is then an argument of the class.
  --policy.method=NAME        The method of --policy.entry that chooses the actions, if it has several.
  --policy.output=PART        The place or key of the actions in its answer, if that has several parts.
  --policy.reset=NAME         The method to call before each episode, or none. The default is its reset().
  --policy.stateless=false    Declare that it remembers nothing, so that episodes may run side by side.
  --policy.observations=raw   Give it the environment's own observation, and not LeRobot's names.
  --policy.python=PYTHON      Run --policy.entry in another Python, given as a path or a command.
  --policy.url=ws://HOST:PORT The server of --policy.type=remote, with --policy.protocol=openpi or vla-eval.
                              --policy.inputs=libero, aloha or lerobot chooses the keys that openpi is sent.
                              --policy.connections=4, --policy.timeout_s=120 and --policy.reconnect_s set how it
                              is called. Put an API key in OPENPI_API_KEY, which is safer than --policy.api_key.
  --rename_map=JSON           Map the benchmark's camera names to the policy's.

Benchmark
  --env.type=NAME             A benchmark that `quickroll list` shows, or any other LeRobot environment type.
  --env.task=A,B              Suites, groups or tasks. With --env.type=gym, Gymnasium ids.
  --env.entry=FILE.py:NAME    Your own function that makes an environment, or your own Benchmark.
  --env.python=PYTHON         Run the simulator in another Python, given as a path or a command.
  --env.protocol=NAME         Run LIBERO as openvla or openpi does. The default is lerobot, or a server's own.
  --env.texture_colors=installed   Draw LIBERO as lerobot-eval does, and not in its demonstrations' colours.
  --env.perturbation=A,B      The perturbations to run on libero_plus and libero_pro.
  --env.server.endpoint=tcp/HOST:7448   Use the simulator of a lerobot-env-server.
  --env.trust_remote_code=true          Allow an environment from the Hub to run its code. Also --trust_remote_code.

Run
  --eval.n_episodes=50        The number of episodes for each task.
  --eval.sample=N             Run a stratified sample of N episodes in all, and estimate the full score.
  --eval.precision=P          Stop once the score is known to ±P points. --eval.n_episodes is then the most.
  --eval.latency=0            The delay from an observation to its actions, in steps or as a time such as 80ms.
  --eval.max_episode_steps=N  Cut every episode short, for a quick check.
  --eval.allow_mismatch=true  Score a policy that does not fit the benchmark. The score is marked with each mismatch.
  --seed=1000                 Episode i uses seed + i.
  --tf32=true                 Allow TF32 on a GPU.
  --output_dir=DIR            The run's folder. The default is outputs/eval/JOB_GROUPS_HASH.
  --resume=true               Keep the folder's episodes, although a Python policy, a server or another part of the
                              experiment cannot be verified to be unchanged. A verified run needs no flag.
  --overwrite=true            Discard the folder's run and start again. Your other files there stay.
  --job_name=NAME             The run's name in reports and tables.
  --config_path=FILE          Read flags from a YAML or JSON file. Those on the command line win.

Execution (these may change when a run is resumed)
  --eval.workers=0            The number of simulators. 0 fits them to the cores and the memory.
  --eval.replicas=0           The number of copies of the model. 0 chooses: a checkpoint gets one on each GPU,
                              or on a CPU one on each core if it is slow. Most Python policies get one in all.
  --eval.batch_size=0         The most observations in a forward pass. 0 means 1 on a CPU, and is measured on a GPU.
  --eval.threads=0            PyTorch's threads in each replica. 0 keeps a run's stored number, or else chooses.
  --eval.env_shortcuts=true   Declare that your environment reads none of its own frames and remembers no episode, so
                              that unread frames are skipped and it is kept. A known environment needs no flag.
  --eval.use_async_envs=true  Set it to false to run everything in one process, for a debugger.
  --eval.render_device=auto   Render on the gpu or the cpu. A run keeps the renderer that it began with.
  --eval.timeout_s=300        Replace a worker or a guest that has been silent for this many seconds.
  --eval.shard_id=K --eval.num_shards=N   Run one shard of N. `quickroll merge` joins them.
  --backend=ray               Run on a Ray cluster, with --ray.address=HOST:PORT.
  --backend=slurm             Submit --eval.num_shards jobs. Give any sbatch option as --slurm.NAME=VALUE.
                              With --slurm.wait=false the command returns once the jobs are submitted.

Videos and exports
  --eval.video=seen           Film the frames that the policy saw (seen), all steps (full), failures or none.
  --eval.n_videos=10          The number of videos for each task, failures first.
  --eval.video_size=320       The longest side of a video, in pixels.
  --eval.video_fps=20         The most frames for a simulated second.
  --eval.recording=true       Write the episodes as LeRobot data sets. --eval.recording_repo_id pushes them to
                              the Hub, where they are private unless --eval.recording_private=false.
  --wandb.enable=true         Log to Weights & Biases. LeRobot's --wandb.project, --wandb.entity, --wandb.notes,
                              --wandb.run_id, --wandb.mode, --wandb.add_tags and --wandb.disable_artifact apply.

The exit status is 0 for a complete run, 2 for a refusal or an error, and 3 if episodes are missing.""",
    "study": """Score every combination of some settings, over several seeds, and print the table.

  quickroll study --policy.path=CHECKPOINT --env.type=libero --vary policy.n_action_steps=5,10,50 --seeds=3
  quickroll study --config_path=study.yaml --output_dir=out
  quickroll study --output_dir=out          (resumes that study)

  --vary FLAG=A,B     Vary a policy or env flag, rename_map, tf32, eval.latency or eval.max_episode_steps.
                      Repeat it for more flags. Put a list in brackets, and a text with commas in quotes.
  --seeds=N           Run each setting with N evaluation seeds that share no episode.
  --config_path=FILE  Read the study from a YAML or JSON file. Besides flags it may hold `vary`, and `rows`,
                      which names each method and lists its runs, such as its training seeds.
  --stop=decided      Drop a setting once it is shown to be worse than another, and end when one is left.
                      --stop=never, the default, runs every cell to its end.
  --margin=POINTS     Also end when the remaining settings are shown to be this close.

Every other flag is one of `quickroll eval`. Each cell is a run folder inside --output_dir.""",
    "sweep": """Score every checkpoint of a lerobot-train run, and name the best.

  quickroll sweep TRAIN_DIR --env.type=metaworld --env.task=easy

  --watch           Keep waiting for new checkpoints until the last training step.
  --stop=decided    Drop a checkpoint once it is shown to be worse than another, and end when one is left.
  --margin=POINTS   Also end when the remaining checkpoints are shown to be this close.

Every other flag is one of `quickroll eval`.""",
    "table": """Print a table for a paper, from runs, studies or sweeps.

  quickroll table FOLDER [FOLDER ...]
  quickroll table --row 'Baseline=runs/base_*' --row 'Ours=runs/ours_*' --baseline=Baseline --booktabs

  --row NAME=A,B    Make one named row of these runs. Policies that ran the same tasks are its repeats, and
                    those that ran other suites fill other columns. Of one training run's checkpoints, only
                    the last counts. Repeat it for more rows.
  --training_seeds  Say in the caption that the policies of each row are training seeds.
  --vary=NAME,NAME  Mark the best although the runs differ in these conditions, such as env.control_mode.
  --all             Count every stored episode, and not only those that a folder's latest command asked for.
  --format=text     Print text, markdown, latex or csv.
  --by=group        Have a column for each group, task, perturbation or difficulty.
  --metric=NAME     Show success, return, max reward, progress or another measure, in place of the headline.
  --baseline=ROW    Add each row's difference from this row, and mark it where it is significant.
  --booktabs        Use the rules of LaTeX's booktabs package.
  --label=LABEL     Give the LaTeX table this label.""",
    "compare": """Compare runs with the first one, on the episodes that they share.

  quickroll compare A B [C ...]

  --json                   Print the figures as JSON.
  --output=page.html       Write a page that plays two runs side by side on the episodes where they differ.
  --vary=NAME,NAME         Give a verdict although the runs differ in these conditions, such as max_steps.
  --fail-if-worse=POINTS   Exit with status 1 if a run is shown to be worse than A by more than this.

Each run is a folder or an eval_info.json, which lerobot-eval may have written. To compare methods with several
repeats, give each side as a,b or as 'runs/seed_*'. The exit status is 3 if a run lacks episodes.""",
    "status": """Show a run's progress and estimated score, or list the runs in a folder.

  quickroll status DIR

  --all   Count every episode in the folder, and not only those that its latest command asked for.""",
    "report": """Write a run's HTML report, or print its scores.

  quickroll report DIR

  --format=html    Write html, or print markdown or csv.
  --output=FILE    Write to this file. Its ending (.html, .md or .csv) chooses the format.
  --embed_videos   Put the videos inside the page, so that it can be shared as one file. --output does so too.
  --all            Count every episode in the folder, and not only those that its latest command asked for.
  --baseline=DIR   Show this run on plain LIBERO beside each perturbation of LIBERO-plus or LIBERO-PRO.""",
    "replay": """Make videos of stored episodes, without the policy.

  quickroll replay DIR --failures

  --task=A,B         Film only these tasks, given by name, by group, or as GROUP_ID like their video folders.
  --index=0-4,7      Film only these episodes of each task.
  --failures         Film only the episodes that failed.
  --env.NAME=VALUE   Give a flag again that held a secret, since the folder keeps only its hash.
  --workers=0        The number of simulators. 0 fits them to the machine.
  --video_size=320   The longest side of a video, in pixels.
  --video_fps=20     The most frames for a simulated second.
  --trust_remote_code   Allow the code that the run names: its --env.entry, its --env.python, or a Hub environment.""",
    "merge": """Write eval_info.json and the report from the episodes of shards, in one folder or several.

  quickroll merge DIR [DIR ...]

  --output_dir=DIR   The folder that receives the other folders' episodes and videos. The default is the first.
  --resume=true      Merge the runs of separate commands, although their experiment cannot be verified.""",
    "parallel": """Score a policy as several shards on this machine. It is also installed as `lerobot-eval-parallel`.

  quickroll parallel --num-shards 2 policy.path=CHECKPOINT env.type=libero

  --num-shards auto      The number of shards. By default, autotune chooses it.
  --render-device auto   Render on the gpu or the cpu. The default is the GPU, if a renderer fits beside the model.

Every other flag is one of `quickroll eval`, and --eval.workers is for each shard. You do not need this command to
use several GPUs, since `quickroll eval` puts a replica of a checkpoint on each.""",
    "autotune": """Measure this machine and a workload, and print the command to run. Also `lerobot-eval-autotune`.

  quickroll autotune policy.path=CHECKPOINT env.type=libero

  --json   Print the measurements and the choice as JSON.

It takes the flags of `quickroll eval`, and stores nothing.""",
    "list": """Show the benchmarks, or the groups and tasks of one.

  quickroll list
  quickroll list BENCHMARK""",
    "doctor": """Check the install, the renderer, each simulator, and a small policy on the GPU if there is one.

  quickroll doctor
  quickroll doctor --env.type=calvin --env.python=PYTHON

  --env.NAME=VALUE   Check only the benchmark that these flags name, with its versions and its renderer.
  --json             Also try each way of running a policy on this machine's devices, and print a report that you
                     can attach to a bug report.""",
}


def overview() -> str:
    lines = [f"  {name:9} {text.splitlines()[0]}" for name, text in COMMANDS.items()]
    return "\n".join(["Score robot policies in simulation.", "", *lines, "", "`quickroll COMMAND --help` tells more."])


def benchmark_flags(arguments: list[str]) -> str:
    """Describe the benchmark that `arguments` name, if they name one. Only then are the benchmarks imported."""
    if not any("env.type" in word.lower() for word in arguments):
        return ""
    from quickroll.cli.benchmark_help import benchmark_help
    from quickroll.settings.flags import parse_arguments, section

    return "\n\n" + benchmark_help(section(parse_arguments(arguments, ["help"])[0], "env"))
