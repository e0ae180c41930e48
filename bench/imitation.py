"""An imitation GPU: python -m bench.imitation [ROW...], where a row is such as libero-medium-python.

The physics is real. A frame costs what a card's does, and the model only waits, by a curve of its latency. Each row
runs with default flags, and is held to its limit: the longer of the model's time at its best batch and the cores' time.
"""

import argparse
import contextlib
import itertools
import logging
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import psutil

import quickroll
from bench.checkpoints import save_checkpoint
from bench.standins import SEARCH_PATH
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.metaworld.benchmark import MetaWorld
from quickroll.process.hardware import usable_cores
from quickroll.process.rendering import choose_renderer
from quickroll.results.store.folder import open_run
from quickroll.results.usage import total_usage

FRAME_SECONDS = 0.001
FRAME = (32, 32, 3)  # Small, since a card would take the work of converting it off the cores.
CHUNK = 10
BEST_BATCH = 32
TARGET = 0.85


class Curve(NamedTuple):
    a_call: float
    a_row: float

    def seconds(self, rows: int) -> float:
        return self.a_call + rows * self.a_row


class Robot(NamedTuple):
    env: dict[str, Any]
    axes: int
    cameras: tuple[str, ...]


CURVES = {"small": Curve(0.008, 0.001), "medium": Curve(0.08, 0.008), "3b": Curve(0.12, 0.02)}
ROBOTS = {
    "libero": Robot(
        {"task": "libero_spatial", "task_ids": [0, 1]}, 7, ("observation.images.image", "observation.images.image2")
    ),
    "metaworld": Robot({"task": "assembly-v3,pick-place-v3"}, 4, ("observation.image",)),
}


def _with_cheap_frames(simulator: Any) -> Any:
    def draw(*_: Any) -> np.ndarray:
        until = time.thread_time() + FRAME_SECONDS
        while time.thread_time() < until:  # The driver spins while it waits for the pixels.
            pass
        return np.zeros(FRAME, np.uint8)

    simulator.render = simulator.sketch = draw
    simulator.cameras = dict.fromkeys(simulator.cameras, FRAME)
    return simulator


@dataclass(frozen=True)
class ImitationLibero(Libero):
    shares_a_process = True

    def simulator(self, task: quickroll.Task) -> quickroll.Simulator:
        return _with_cheap_frames(super().simulator(task))


@dataclass(frozen=True)
class ImitationMetaWorld(MetaWorld):
    shares_a_process = True

    def simulator(self, task: quickroll.Task) -> quickroll.Simulator:
        return _with_cheap_frames(super().simulator(task))


class Card:
    """It computes one batch at a time, and its actions depend on each row's state."""

    def __init__(self, curve: Curve, axes: int) -> None:
        self._curve, self._axes, self._busy = curve, axes, threading.Lock()

    def __call__(self, states: np.ndarray) -> np.ndarray:
        with self._busy:
            time.sleep(self._curve.seconds(len(states)))
        phases = 50 * np.asarray(states, np.float32)[:, :3].sum(1)[:, None, None] + np.arange(self._axes)
        return np.repeat(0.3 * np.sin(phases), CHUNK, axis=1).astype(np.float32)


@contextlib.contextmanager
def as_python(card: Card, robot: str, folder: Path) -> Iterator[Any]:
    class Waiting(quickroll.Policy):
        batch_size = BEST_BATCH

        def act(self, observations: Any, memories: Any) -> np.ndarray:
            return card(np.array([observation["observation.state"] for observation in observations]))

    yield Waiting()


@contextlib.contextmanager
def as_checkpoint(card: Card, robot: str, folder: Path) -> Iterator[Any]:
    """LeRobot's ACT with its real processors, whose network is the card, and whose device is no CPU to quickroll."""
    import torch
    from lerobot.policies.act.modeling_act import ACT

    from quickroll.policies.lerobot.plain import ModelPolicy

    def forward(network: Any, batch: Any) -> Any:
        return torch.from_numpy(card(batch["observation.state"].numpy())), (None, None)

    cameras = dict.fromkeys(ROBOTS[robot].cameras, (3, *FRAME[:2]))
    path = save_checkpoint(folder / robot, "act", robot, cameras=cameras, chunk_size=CHUNK, n_action_steps=CHUNK)
    on_a_card = property(lambda policy: "imitation", lambda policy, device: None)
    with patch.object(ACT, "forward", forward), patch.object(ModelPolicy, "device", on_a_card):
        yield path


@contextlib.contextmanager
def as_server(card: Card, robot: str, folder: Path) -> Iterator[Any]:
    """A stand-in for GR00T's server, which has a client for LIBERO and none for Meta-World."""
    from tests.support.policy_servers import AXES, Groot

    class Waiting(Groot):
        def answer(self, batch: Any) -> Any:
            plans = card(np.array([[row[f"state.{axis}"].item() for axis in "xyz"] for row in batch]))
            return [{f"action.{axis}": plans[..., [place]] for place, axis in enumerate(AXES)}, {}]

    with contextlib.closing(Waiting()) as server:
        yield {"type": "remote", "n_action_steps": CHUNK, **server.flags}


PATHS = {"python": as_python, "checkpoint": as_checkpoint, "server": as_server}


def one_more_episode() -> None:
    """What each further LIBERO simulator costs a worker, up to its first real frames."""
    os.environ.update(choose_renderer().environment)
    benchmark, simulators, costs = Libero(task="libero_spatial"), [], []
    for index in range(8):
        began, memory = time.monotonic(), psutil.Process().memory_info().rss
        simulators.append(simulator := benchmark.simulator(benchmark.tasks()[0]))
        simulator.reset(index, index)
        seconds = time.monotonic() - began
        simulator.render("pixels/image")
        costs.append((seconds, (psutil.Process().memory_info().rss - memory) / 1e9))
    for simulator in simulators:
        simulator.close()
    for name, (seconds, gigabytes) in {"second": costs[1], "later": np.mean(costs[2:], axis=0)}.items():
        print(f"A {name} LIBERO episode in a worker: {seconds:.2f} s and {gigabytes:.2f} GB (targets: 0.3 and 0.25)")


def run_row(robot: str, curve: str, path: str, episodes: int, folder: Path) -> bool:
    """The cores' time comes from a few episodes that are played alone, with a model that takes no time."""
    env, axes, _ = ROBOTS[robot]
    runs = []
    for speed, options in ((Curve(0, 0), {"n_episodes": 2, "workers": 1, "video": "none"}), (CURVES[curve], {})):
        with PATHS[path](Card(speed, axes), robot, folder) as policy:
            options = {"n_episodes": episodes, "output_dir": tempfile.mkdtemp(dir=folder)} | options
            runs.append(quickroll.evaluate(policy, {"type": f"imitation_{robot}", **env}, **options))
    alone, run = runs
    reference, usage = (total_usage(open_run(one.output_dir).commands) for one in runs)
    assert reference and usage
    steps = [sum(len(episode.actions) for episode in one.episodes) for one in runs]
    scenes = open_run(alone.output_dir).commands[-1].usage["totals"].get("scene", 0)
    work = sum(reference.seconds[phase] for phase in ("reset", "physics", "rendering")) - scenes
    cores = work * steps[1] / steps[0] / usable_cores()
    model = steps[1] / CHUNK * CURVES[curve].seconds(BEST_BATCH) / BEST_BATCH
    actions = {(episode.task_name, episode.index): episode.actions for episode in run.episodes}
    same = all(np.array_equal(one.actions, actions[one.task_name, one.index]) for one in alone.episodes)
    print(
        f"{robot}-{curve}-{path}: {max(cores, model) / usage.running:.0%} of the limit (target: {TARGET:.0%}). It ran "
        f"{usage.running:.1f} s, where the cores need {cores:.1f} s and the model {model:.1f} s, with up to "
        f"{usage.under_way} episodes under way, a mean batch of {usage.mean_batch_size:.1f} and "
        f"{usage.cpu_use:.0%} CPU use. "
        f"The episodes {'equal' if same else 'DIFFER from'} those played alone.",
        flush=True,
    )
    return same


def main() -> None:
    every = map("-".join, itertools.product(ROBOTS, CURVES, PATHS))
    rows = [row for row in every if row.startswith("libero") or not row.endswith("server")]
    parser = argparse.ArgumentParser(prog="python -m bench.imitation", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"from {', '.join(rows)}; all by default")
    parser.add_argument("--episodes", type=int, default=32, help="for each of two tasks")
    parser.add_argument("--one-more", action="store_true", help="measure only the cost of one more episode")
    options = parser.parse_args()
    if options.one_more:
        return one_more_episode()
    if unknown := set(options.rows) - set(rows):
        parser.error(f"no such row: {', '.join(unknown)}")
    sys.path += SEARCH_PATH
    logging.getLogger("quickroll").setLevel(logging.ERROR)  # It would warn that nothing succeeds.
    with tempfile.TemporaryDirectory() as folder:
        same = [run_row(*row.split("-"), options.episodes, Path(folder)) for row in options.rows or rows]
    sys.exit(0 if all(same) else "The episodes differ.")


if __name__ == "__main__":
    main()
