"""Sending frames to a GPU as they arrive: as uint8, a quarter of their size as floats, and beside its other work."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

import torch

from quickroll.interfaces.errors import is_out_of_memory
from quickroll.interfaces.observations import is_camera
from quickroll.policies.lerobot.model import Model, Staged, frame_tensor

# They pass frames on, or only turn them. Any other step may need them on the CPU, or round otherwise on a GPU.
STEPS_THAT_LEAVE_FRAMES = {
    "lerobot.processor.rename_processor",
    "lerobot.processor.batch_processor",
    "lerobot.processor.newline_task_processor",
    "lerobot.processor.tokenizer_processor",
}
DEVICE_STEP = "lerobot.processor.device_processor"
LIBERO_TURN = "lerobot.processor.env_processor", "LiberoProcessorStep"


def frames_may_go_ahead(model: Model) -> bool:
    """Whether nothing reads them before the preprocessor would move them to the device itself."""
    kinds = [type(step) for step in (*model.env_preprocessor.steps, *model.preprocessor.steps)]
    before = list(itertools.takewhile(lambda kind: kind.__module__ != DEVICE_STEP, kinds))
    return len(before) < len(kinds) and all(
        kind.__module__ in STEPS_THAT_LEAVE_FRAMES or (kind.__module__, kind.__name__) == LIBERO_TURN for kind in before
    )


@contextlib.contextmanager
def until_out_of_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise


class Uploads:
    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self.device: torch.device = self._stream.device  # With its index: "cuda" means another card on another thread.

    def start(self, observation: Staged) -> Staged:
        """On any thread. A frame that finds no room waits on the CPU, for the call that can shrink its batch."""
        torch.cuda.set_device(self.device)  # A new thread is on card 0, where pinning would open a context.
        staged = dict(observation)
        with torch.cuda.stream(self._stream), until_out_of_memory():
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
