"""Which card each worker draws on. A worker whose card fails moves to another that draws the same frames."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from quickroll.interfaces.errors import GPU_FAULT, DeviceError, QuickrollError
from quickroll.interfaces.notices import Notice, Notify
from quickroll.interfaces.records import NO_RENDERER, Outcome, Renderer
from quickroll.process.portable.frame_guard import FRAME_LIMIT
from quickroll.process.rendering import choose_renderer, why_it_cannot_draw

FRAME_SECONDS = 15  # For one frame, with its scene's upload. It is doubled after a hang.
FAULTS_IN_A_ROW = 2
HUNG_IN_A_FRAME = "was ended by SIGALRM"
RENDERER_FAULT = re.compile(
    r"\bEGL|GLError|gladLoadGL|framebuffer is not complete|OpenGL error|Error(DeviceLost|OutOfDeviceMemory)|DEVICE_LOST"
)


class Renderers:
    """The kind of renderer is part of the experiment, so a worker that no card can give it is left out of the run."""

    def __init__(
        self,
        usual: Renderer = NO_RENDERER,
        choose: Callable[[str, str | None, int], Renderer] = choose_renderer,
        cards: Sequence[int] = (),
        card_of: Callable[[int], int | None] = lambda slot: None,
    ) -> None:
        """`cards` are those that a worker may move to, and `card_of` gives the one that it starts on."""
        self._usual, self._choose, self._cards, self._card_of = usual, choose, cards, card_of
        self._of_slot: dict[int, Renderer | None] = {}
        self._faults: Counter[int] = Counter()  # Of each slot, since it last finished an episode.
        self._left: defaultdict[int, list[Renderer]] = defaultdict(list)
        self._broken: list[Renderer] = []  # They have failed to draw a trial frame.
        self._cleared: set[str] = set()  # Errors that were raised on a sound card, which need no second trial.
        self._last_fault = ""
        self.left_out: list[int] = []  # The slots that no card draws for.

    def of(self, slot: int) -> Renderer | None:
        """A worker starts on the usual card if its own cannot draw the same frames. None means that no card can."""
        if slot not in self._of_slot:
            card = self._card_of(slot)
            self._of_slot[slot] = (card is not None and self._on(card)) or self._usual
        return self._of_slot[slot]

    def environment(self, slot: int) -> dict[str, str]:
        """The variables for the slot's next process."""
        renderer = self.of(slot) or self._usual
        if renderer.on_gpu and "MUJOCO_GL" in renderer.environment:  # A ray tracer may compile for minutes.
            return renderer.environment | {FRAME_LIMIT: str(FRAME_SECONDS * 2 ** self._faults[slot])}
        return renderer.environment

    def reviewed(self, slot: int, outcome: Outcome, notify: Notify) -> Outcome:
        """Take the blame off an episode if its card is at fault. An error must be the simulator's or the worker's."""
        renderer, error = self.of(slot), outcome.error
        if error is None:
            self._faults[slot] = 0
        if error is None or not (renderer and renderer.on_gpu):
            return outcome
        if HUNG_IN_A_FRAME in error:
            error = "The worker hung as it drew a frame."
        if renderer not in self._broken and error not in self._cleared:
            if why_it_cannot_draw(renderer):
                self._broken.append(renderer)
            elif not outcome.lost:
                self._cleared.add(error)
        is_broken = renderer in self._broken
        if not (is_broken or error != outcome.error or RENDERER_FAULT.search(error) or GPU_FAULT.search(error)):
            return outcome
        self._faults[slot] += 1
        self._last_fault = error
        if is_broken or self._faults[slot] >= FAULTS_IN_A_ROW:
            there = self._move(slot, renderer)
            if not there:
                self.left_out.append(slot)
            then = f"draws on GPU {there.card} from now on" if there else "is left out"
            notify(Notice(f"GPU {renderer.card} does not draw for a worker, which {then}. {error}", "fault"))
        return replace(outcome, error=error, lost=True, blameless=True)

    def none_left(self) -> DeviceError:
        return DeviceError(
            f"No GPU draws for the workers any more. {self._last_fault}\nThe finished episodes are stored. Check the "
            "GPUs with `nvidia-smi`, then run the same command again, perhaps with fewer --eval.workers. To draw on "
            "the CPU, whose frames differ, start a new run with --eval.render_device=cpu."
        )

    def _move(self, slot: int, old: Renderer) -> Renderer | None:
        self._left[slot].append(old)
        self._faults[slot] = 0
        crowds = Counter(renderer.card for renderer in self._of_slot.values() if renderer)
        others = filter(None, map(self._on, sorted(self._cards, key=crowds.__getitem__)))
        self._of_slot[slot] = next((one for one in others if one not in (*self._left[slot], *self._broken)), None)
        return self._of_slot[slot]

    def _on(self, card: int) -> Renderer | None:
        if card == self._usual.card or not self._usual.on_gpu:
            return self._usual
        with contextlib.suppress(QuickrollError):
            if (there := self._choose("gpu", self._usual.name, card)).name == self._usual.name:
                return there
        return None
