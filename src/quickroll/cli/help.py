"""The text of `--help`. The first line of each is its summary."""

COMMANDS = {
    "eval": """Score a policy. Takes lerobot-eval's flags; the same command resumes.

  quickroll eval --policy.path=CHECKPOINT --env.type=metaworld --env.task=medium --eval.n_episodes=10

`quickroll eval --output_dir=RUN` alone resumes that run.
Write a flag as --a=b, --a b or a=b.

Policy
  --policy.path=PATH        a checkpoint's folder, a training run's, or OWNER/NAME on the Hub
  --policy.NAME=VALUE       override its config: device, use_amp, n_action_steps, ...
  --policy.type=TYPE        no checkpoint: expert (Meta-World), random, python or remote
  --policy.entry=MODULE:NAME    of python: a function or a quickroll.Policy; also FILE.py:NAME
  --policy.url=ws://...     of remote, with --policy.protocol=openpi or vla-eval
  --rename_map=JSON         from the benchmark's camera names to the policy's

Benchmark
  --env.type=NAME           metaworld, libero, libero_plus, libero_pro, pusht, aloha, or any other of LeRobot's
  --env.task=A,B            groups or tasks
  --env.perturbation=A,B    kinds of change, on libero_plus and libero_pro
  --env.protocol=NAME       run LIBERO as openvla or openpi does; the default is lerobot
  --env.NAME=VALUE          LeRobot's other flags for that benchmark: task_ids, obs_type, episode_length, ...
  --env.server.endpoint=tcp/HOST:7448   use the simulator of a lerobot-env-server
  --env.trust_remote_code=true          allow an environment from the Hub

With --env.type, --help lists that benchmark's flags.

Run
  --eval.n_episodes=50      for each task
  --eval.sample=N           run N of those episodes in all, and estimate the full score
  --eval.latency=0          steps, or a time such as 80ms, from an observation until its actions take effect
  --eval.precision=P        stop once the overall score is known to ±P points; n_episodes is then the most
  --eval.max_episode_steps=N    cut every episode short, for a quick check
  --tf32=true               TF32 on a GPU
  --seed=1000               episode i uses seed + i
  --output_dir=DIR          default: outputs/eval/JOB_GROUPS_HASH
  --job_name=NAME
  --config_path=FILE        flags in YAML or JSON; those on the command line win

Execution (may change when a run is resumed)
  --eval.workers=0          simulators; 0 fits the cores and the memory
  --eval.batch_size=0       rows in a forward pass, with simulators to fill them; 0 is 1 on a CPU, measured on a GPU
  --eval.replicas=0         copies of the model; 0 is one on each GPU, or on each core where that is faster
  --eval.threads=0          PyTorch's, in each replica; 0 is the run's stored number, else OMP_NUM_THREADS, else
                            the replica's share of the cores
  --eval.use_async_envs=false   all in one process, for a debugger
  --eval.video=seen         seen (the frames that the policy saw), full, failures or none
  --eval.n_videos=10        for each task, failures first
  --eval.video_size=320     the longest side, in pixels
  --eval.video_fps=20       most frames for a simulated second
  --eval.timeout_s=300      silence after which a worker is replaced
  --eval.render_device=auto gpu or cpu; a run keeps its renderer
  --eval.shard_id=K --eval.num_shards=N     run one part; `quickroll merge` joins them
  --backend=ray             with --ray.address=HOST:PORT
  --backend=slurm           with --eval.num_shards=N and any sbatch option as --slurm.NAME=VALUE

Exports
  --eval.recording=true     LeRobot data sets; with --eval.recording_repo_id, --eval.recording_private
  --wandb.enable=true       with LeRobot's other --wandb.* flags

Exit status: 0 complete, 2 refused or stopped by an error, 3 some episodes missing.""",
    "parallel": """Score a policy as several shards on this machine. Also `lerobot-eval-parallel`.

  quickroll parallel --num-shards N|auto --render-device auto|gpu|cpu policy.path=CHECKPOINT env.type=libero

  --num-shards auto     the default asks autotune: one for each GPU, more where one cannot keep it busy
  --render-device auto  the GPU, unless its memory would not hold one renderer beside the model

Every other flag is one of `quickroll eval`; --eval.workers is for each shard.""",
    "autotune": """Measure this machine and a workload, and print the command to run. Also `lerobot-eval-autotune`.

  quickroll autotune policy.path=CHECKPOINT env.type=libero [--json]

Takes the flags of `quickroll eval`, and stores nothing.""",
    "status": """Show a live or stopped run's progress and estimated score, or list the runs in a folder.

  quickroll status DIR [--all]

  --all   every episode in the folder, and not only those of its latest command""",
    "merge": """Write eval_info.json from the episodes of shards, in one folder or several.

  quickroll merge DIR [DIR ...] [--output_dir=DIR]

The output folder, by default the first, receives the other folders' episodes and videos.""",
    "report": """Write a run's HTML report, or print its table.

  quickroll report DIR [--format=html|markdown|csv] [--output=FILE] [--embed_videos] [--all] [--baseline=DIR]

  --output         its ending (.html, .md, .csv) chooses the format
  --all            every episode in the folder, and not only those of its latest command
  --embed_videos   put the videos inside the page, so that it can be shared as one file; --output does too
  --baseline       a run on plain LIBERO, to put beside each change of LIBERO-plus or LIBERO-PRO""",
    "compare": """Compare runs with the first, on the episodes that they have in common.

  quickroll compare A B [C ...] [--json] [--fail-if-worse=POINTS] [--output=page.html]

  --output          a page that plays two runs side by side on the episodes that flipped
  --fail-if-worse   exit with status 1 if a run is shown to be worse than A by more than this

Each is a run's folder or an eval_info.json, also one that lerobot-eval wrote.
Exit status 3 says that a run lacks episodes.""",
    "replay": """Make videos of stored episodes, without the policy.

  quickroll replay DIR [--task=A,B] [--index=0-4,7] [--failures] [--workers=N] [--video_size=320] [--video_fps=20]

  --task   a task's name, a group, or GROUP_ID as in the videos folder""",
    "sweep": """Score every checkpoint of a lerobot-train run, and name the best.

  quickroll sweep TRAIN_DIR --env.type=metaworld --env.task=easy [--watch | --stop=decided [--margin=POINTS]]

  --watch          keep waiting for checkpoints until the last training step
  --stop=decided   drop a checkpoint once it is shown to be worse than another, and end when one is left
  --margin=POINTS  or when the rest are shown to be this close

Every other flag is one of `quickroll eval`.""",
    "study": """Score every combination of some settings, over several seeds, and print the table.

  quickroll study --policy.path=CHECKPOINT --env.type=libero --vary policy.n_action_steps=5,10,50 --seeds=3

  --vary FLAG=A,B  any policy or env flag, or eval.latency; repeat it for more. Put a list in brackets: [0,1],[2]
  --seeds=N        seeds that share no episode
  --stop=decided   drop a setting once it is shown to be worse than another, and end when one is left
  --margin=POINTS  or when the rest are shown to be this close

Every other flag is one of `quickroll eval`. Each cell is a run folder in --output_dir; the same command resumes.""",
    "table": """Print the table that papers do, from runs, studies or sweeps.

  quickroll table FOLDER [FOLDER ...] [--format=markdown|latex|csv] [--by=group|perturbation|difficulty]""",
    "list": """Show the benchmarks, or the groups and tasks of one.

  quickroll list [BENCHMARK]""",
    "doctor": """Check the install, the renderer, each simulator, and a small policy on the GPU if there is one.

  quickroll doctor [--json]

  --json   also try each way of running a policy on this machine's devices, and print a report to send back""",
}


def overview() -> str:
    lines = [f"  {name:9} {text.splitlines()[0]}" for name, text in COMMANDS.items()]
    return "\n".join(["Score robot policies in simulation.", "", *lines, "", "`quickroll COMMAND --help` tells more."])


def benchmark_flags(arguments: list[str]) -> str:
    """Those of the `--env.type` in `arguments`, with their defaults."""
    if not any("env.type" in word.lower() for word in arguments):
        return ""
    from quickroll.benchmarks.registry import default_flags
    from quickroll.settings.flags import parse_arguments, section, to_arguments

    env = section(parse_arguments(arguments, ["help"])[0], "env")
    lines = to_arguments({f"env.{name}": value for name, value in default_flags(env).items()})
    return "\n  ".join([f"\n\nFlags of --env.type={env.get('type')}, with their defaults", *lines])
