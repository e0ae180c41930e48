"""quickroll against vla-eval's harness with its shards, on LIBERO with the same served model.

The model is behind vla-eval's own server, which keeps the action chunks and so must get a frame at every step.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench.process import Cost, childrens_cpu, measure
from bench.workloads import FOLDER
from quickroll.bridge.imports import package_folder
from quickroll.process.hardware import usable_cores

HERE = (FOLDER / "peer").absolute()
SUITE, CHUNK, CALL_SECONDS = "libero_spatial", 10, 0.08


def serve(port: int, steps: int) -> None:
    """A model that waits as one on a card would. It notes the task and the state of each call."""
    import anyio
    from vla_eval.model_servers.predict import PredictModelServer
    from vla_eval.model_servers.serve import serve_async

    class Model(PredictModelServer):  # type: ignore[misc]
        def get_observation_params(self) -> dict[str, Any]:
            return {"send_wrist_image": True, "send_state": True, "max_steps": steps}

        def predict(self, observation: Any, context: Any) -> dict[str, Any]:
            time.sleep(CALL_SECONDS)
            with (HERE / "calls.jsonl").open("a") as file:
                print(json.dumps([observation["task_description"], *observation["states"].tolist()]), file=file)
            return {"actions": np.random.default_rng(context.step).uniform(-0.5, 0.5, (CHUNK, 7)).astype(np.float32)}

    anyio.run(serve_async, Model(chunk_size=CHUNK), "127.0.0.1", port)


@contextlib.contextmanager
def served(steps: int) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    log = HERE / "server.log"
    with log.open("w") as output:
        program = f"from bench.peer import serve; serve({port}, {steps})"
        server = subprocess.Popen([sys.executable, "-c", program], stdout=output, stderr=output)
    try:
        while True:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            if server.poll() is not None:
                sys.exit(f"The server did not start. See {log}.")
            time.sleep(0.2)
        yield f"ws://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def run_ours(url: str, tasks: int, episodes: int) -> Cost:
    policy = ["--policy.type=remote", "--policy.protocol=vla-eval", f"--policy.url={url}"]
    env = ["--env.type=libero", f"--env.task={SUITE}", f"--env.task_ids={list(range(tasks))}"]
    rest = [f"--eval.n_episodes={episodes}", "--eval.video=none", f"--output_dir={HERE / 'quickroll'}"]
    return measure([sys.executable, "-m", "quickroll", "eval", *policy, *env, *rest], HERE / "quickroll.log")


def run_peer(url: str, tasks: int, episodes: int, shards: int) -> Cost:
    """Without Docker and without videos. Its shards take their episodes from one queue."""
    benchmark = {"benchmark": "vla_eval.benchmarks.libero.benchmark:LIBEROBenchmark", "params": {"suite": SUITE}}
    config = {"server": {"url": url, "timeout": 300}, "output_dir": str(HERE / "vla-eval")}
    config["benchmarks"] = [benchmark | {"max_tasks": tasks, "episodes_per_task": episodes}]
    (HERE / "vla-eval.yaml").write_text(json.dumps(config))
    files = package_folder("libero") / "libero"
    folders = {"benchmark_root": files, "bddl_files": files / "bddl_files", "init_states": files / "init_files"}
    (HERE / "config.yaml").write_text(json.dumps(folders | {"assets": files, "datasets": files}, default=str))
    environment = {"LIBERO_CONFIG_PATH": str(HERE), "MUJOCO_GL": os.environ.get("MUJOCO_GL", "egl")}
    environment |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")  # As quickroll's workers have.
    command = [str(Path(sys.executable).with_name("vla-eval")), "run", f"--config={HERE / 'vla-eval.yaml'}"]
    command += ["--no-docker", "--eval-id=bench", f"--num-shards={shards}"]

    def run_shard(shard: int) -> Cost:
        return measure([*command, f"--shard-id={shard}"], HERE / f"shard-{shard}.log", **environment)

    cpu = childrens_cpu()
    with ThreadPoolExecutor(shards) as pool:
        costs = list(pool.map(run_shard, range(shards)))
    return Cost(max(one.seconds for one in costs), sum(one.gigabytes for one in costs), childrens_cpu() - cpu)


def taken_calls() -> list[list[Any]]:
    calls = sorted(map(json.loads, (HERE / "calls.jsonl").read_text().splitlines()))
    (HERE / "calls.jsonl").unlink()
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peer", description=__doc__)
    parser.add_argument("--tasks", type=int, default=2)
    parser.add_argument("--episodes", type=int, default=2, help="for each task")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--shards", type=int, default=usable_cores())
    options = parser.parse_args()
    shutil.rmtree(HERE, ignore_errors=True)
    HERE.mkdir(parents=True)
    with served(options.steps) as url:
        ours, our_calls = run_ours(url, options.tasks, options.episodes), taken_calls()
        theirs, their_calls = run_peer(url, options.tasks, options.episodes, options.shards), taken_calls()
    if [call[0] for call in our_calls] != [call[0] for call in their_calls]:
        sys.exit(f"The two did not play the same episodes: {len(our_calls)} and {len(their_calls)} calls of the model.")
    states = [np.array([call[1:] for call in calls]) for calls in (our_calls, their_calls)]
    gap = np.abs(states[0][:, None] - states[1]).max(axis=2).min(axis=1).max()
    print(
        f"{options.tasks} × {options.episodes} episodes of {options.steps} steps, {len(our_calls)} calls of the model\n"
        f"  quickroll {ours}, {ours.gigabytes:.2f} GB\n"
        f"  vla-eval  {theirs}, {theirs.gigabytes:.2f} GB, in {options.shards} shards\n"
        f"  speed-up  {theirs.seconds / ours.seconds:.2f}×, {theirs.cpu_seconds / ours.cpu_seconds:.2f}× in CPU\n"
        f"  each state that the model got from quickroll is within {gap:.0e} of one from vla-eval"
    )


if __name__ == "__main__":
    main()
