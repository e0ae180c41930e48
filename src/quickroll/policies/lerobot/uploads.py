"""Sending frames to a GPU as they arrive: as uint8, a quarter of their size as floats, and beside its other work."""

import contextlib
import itertools
from collections.abc import Iterable
from typing import Any

import torch
from lerobot.configs import FeatureType, NormalizationMode
from lerobot.processor import NormalizerProcessorStep

from quickroll.interfaces.observations import is_camera
from quickroll.policies.lerobot.model import Model, Staged, frame_tensor, is_lerobots

# They pass frames on, or only turn them. Any other step may need them on the CPU, or round otherwise on a GPU.
STEPS_THAT_LEAVE_FRAMES = {
    "lerobot.processor.rename_processor",
    "lerobot.processor.batch_processor",
    "lerobot.processor.newline_task_processor",
    "lerobot.processor.tokenizer_processor",
}
DEVICE_STEP = "lerobot.processor.device_processor"
OTHERS_THAT_LEAVE_FRAMES = {  # By name, since their modules hold other steps too.
    *("LiberoProcessorStep", "RelativeActionsProcessorStep", "Pi0NewLineProcessor"),
    *("Pi05PrepareStateTokenizerProcessorStep", "Pi0FastPrepareStateAndLanguageTokenizerProcessorStep"),
}


def frames_may_go_ahead(model: Model) -> bool:
    """Whether nothing reads them before the preprocessor would move them to the device itself."""
    steps = [*model.env_preprocessor.steps, *model.preprocessor.steps]
    before = list(itertools.takewhile(lambda step: type(step).__module__ != DEVICE_STEP, steps))
    return len(before) < len(steps) and all(map(_leaves_frames, before))


def _leaves_frames(step: Any) -> bool:
    if type(step) is NormalizerProcessorStep:  # pi0.5's comes first, since its prompt holds the normalised state.
        return step.norm_map.get(FeatureType.VISUAL) in (None, NormalizationMode.IDENTITY)
    is_named = is_lerobots(step) and type(step).__name__ in OTHERS_THAT_LEAVE_FRAMES
    return is_named or type(step).__module__ in STEPS_THAT_LEAVE_FRAMES


class Uploads:
    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self.device: torch.device = self._stream.device  # With its index: "cuda" means another card on another thread.

    def start(self, observation: Staged) -> Staged:
        """On any thread. If the card is full or has failed, a frame waits on the CPU, and the call deals with that."""
        staged = dict(observation)
        with contextlib.suppress(RuntimeError):
            torch.cuda.set_device(self.device)  # A new thread is on card 0, where pinning would open a context.
            with torch.cuda.stream(self._stream):
                for key in filter(is_camera, observation):
                    staged[key] = frame_tensor(observation[key]).pin_memory().to(self.device, non_blocking=True)
        return staged

    def finish(self, observations: Iterable[Staged]) -> None:
        """On the thread that is about to read them."""
        reading = torch.cuda.current_stream(self.device)
        reading.wait_stream(self._stream)
        for observation in observations:
            for key in filter(is_camera, observation):
                if isinstance(observation[key], torch.Tensor):
                    observation[key].record_stream(reading)
                else:
                    observation[key] = frame_tensor(observation[key]).to(self.device)
