"""Episodes as a LeRobotDataset, under the feature names that a policy trains on."""

import os
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import av
import datasets
import numpy as np
import torch
from lerobot.datasets import LeRobotDataset

from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.observations import prompt_of
from quickroll.interfaces.records import Array, EnvSpec, Observation, Outcome
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.lerobot.env_processors import EnvProcessors

DECODER = "pyav"  # Nothing is decoded, but without FFmpeg's libraries LeRobot's default prints five tracebacks.


class DatasetWriter:
    def __init__(self, root: Path, benchmark: Benchmark, sample: EnvSpec) -> None:
        self._env_processors = EnvProcessors(benchmark)
        self._root, self._fps = root, round(sample.fps)
        self._dataset: Any = None
        # Each of these prints lines, or a page, for every episode.
        os.environ.setdefault("SVT_LOG", "1")
        av.logging.set_libav_level(av.logging.WARNING)
        self._had_bars = datasets.is_progress_bar_enabled()
        datasets.disable_progress_bars()

    def add(self, outcome: Outcome, observations: Iterable[Observation]) -> None:
        text = outcome.job.task.text
        for step, observation in enumerate(observations):
            last = step == len(outcome.actions) - 1
            frame = self._features(observation, text) | {
                "action": outcome.actions[step].astype(np.float32),
                "next.reward": np.array([outcome.rewards[step]], np.float32),
                "next.success": np.array([last and outcome.success]),
                "next.done": np.array([last]),
            }
            if not step:
                self._open_for(outcome.job.task.name, frame)
            self._dataset.add_frame(frame | {"task": prompt_of(observation, text)})
        self._dataset.save_episode(parallel_encoding=False)

    def close(self) -> None:
        if self._had_bars:
            datasets.enable_progress_bars()
        if self._dataset is not None:
            self._dataset.finalize()

    def _open_for(self, task: str, frame: dict[str, Array]) -> None:
        """The first episode sets the features, and all others must have the same."""
        features = {name: _describe_feature(value) for name, value in frame.items()}
        if self._dataset is None:
            self._first = task, features
            self._dataset = LeRobotDataset.create(
                "eval_recording", self._fps, deepcopy(features), root=self._root, video_backend=DECODER
            )
        first, known = self._first
        if unlike := sorted(name for name in features | known if features.get(name) != known.get(name)):
            raise QuickrollError(
                f"The scores are stored, but {first} and {task} differ in {unlike[0]}, so one LeRobot data set cannot "
                "hold both. Drop --eval.recording_per_task=false, or pass --eval.recording_format=arrays."
            )

    def _features(self, observation: Observation, text: str) -> dict[str, Array]:
        features = {}
        for name, value in self._env_processors.batch(observation, text).items():
            if name.startswith("observation.image"):
                features[name] = (value[0] * 255).round().byte().permute(1, 2, 0).contiguous().numpy()
            elif name.startswith("observation.") and isinstance(value, torch.Tensor):
                features[name] = value[0].float().numpy()
        return features


def _describe_feature(value: Array) -> dict[str, Any]:
    if value.dtype == np.uint8:
        return {"dtype": "video", "shape": value.shape, "names": ["height", "width", "channels"]}
    return {"dtype": value.dtype.name, "shape": value.shape, "names": None}


def push_dataset(root: Path, repository: str, private: bool) -> None:
    try:
        LeRobotDataset(repository, root=root, video_backend=DECODER).push_to_hub(private=private)
    except Exception as error:
        raise QuickrollError(
            f"{root} is recorded, but the Hub did not take it as {repository}: {describe(error).splitlines()[0]}\n"
            "Run `hf auth login`, then the same command again."
        ) from None
