"""Playing one made-up episode with different shortcuts, and telling whether the actions agree."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Notify
from quickroll.interfaces.records import Array
from quickroll.policies.lerobot.chunked import ChunkedPolicy
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.shortcuts import Shortcut, taking
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.process.portable.patching import patched

ROUNDING = 0.05  # Of the spread of the actions. Mixed-up rows or noise differ by about the whole of it.
LAST_PLACES = 4  # Of the coarsest number type that the network computes in.
FINEST = 1e-3  # Float32 leaves this much after a sampler's many steps.
TF32_EPSILON = 2**-10

type Shortcuts = tuple[Shortcut, ...]
type Agrees = Callable[[Array], bool]


class EquivalenceCheck:
    def __init__(self, policy: ChunkedPolicy, synthetic: SyntheticEpisode, notify: Notify) -> None:
        self.calls = 2 if policy.needs.history > 1 or policy.ensembles else 1  # The first to read a real history.
        self._policy, self._synthetic, self._notify = policy, synthetic, notify
        self._played: dict[Shortcuts, Array] = {}
        self._used: dict[Shortcuts, set[Shortcut]] = {}

    def play(self, shortcuts: Shortcuts) -> Array:
        if shortcuts not in self._played:
            with taking(shortcuts, self._policy.model) as used:
                self._played[shortcuts] = self._synthetic.play(self._policy, self.calls)
            self._used[shortcuts] = used
        return self._played[shortcuts]

    def passes(self, shortcuts: Shortcuts, agrees: Agrees) -> bool:
        try:
            return agrees(self.play(shortcuts))
        except QuickrollError:
            raise
        except Exception:
            return False

    def extend(self, proven: Shortcuts, candidates: Sequence[Shortcut], agrees: Agrees) -> Shortcuts:
        """Add each candidate with which the actions still agree, and tell the user of the others."""
        for shortcut in candidates:
            if self.passes((*proven, shortcut), agrees):
                proven = (*proven, shortcut)
            else:
                self._notify(
                    Notice(f'The shortcut "{shortcut.name}" failed the start-up check, so it is off.', "speed")
                )
        return proven

    def that_saved_work(self, shortcuts: Shortcuts) -> Shortcuts:
        """The check has shown nothing about the others."""
        return tuple(shortcut for shortcut in shortcuts if shortcut in self._used[shortcuts])

    def pass_noise_if_equal(self, shortcuts: Shortcuts) -> None:
        """From now on, hand the policy its noise as an argument, if that changes no bit of its actions."""
        policy, expected = self._policy, self.play(shortcuts)
        with taking(shortcuts, policy.model):
            if not (draw := policy.only_draw(*first_turns(policy, [self._synthetic]))):
                return
            with patched(policy, passed_noise=draw):
                try:
                    chunks = self._synthetic.play(policy, self.calls)
                except (RuntimeError, ValueError):
                    return
                if not (policy.passed_noise and np.array_equal(chunks, expected)):
                    return
        policy.passed_noise = draw


def precision(model: Model) -> float:
    """The share of an action that rounding alone may change."""
    types = {weights.dtype for weights in model.policy.parameters() if weights.is_floating_point()}
    if model.config.use_amp:
        types.add(torch.get_autocast_dtype(model.device.type))
    epsilons = [torch.finfo(kind).eps for kind in types]
    if model.device.type != "cpu":  # Several families turn autocast on by themselves, and cuDNN has its own TF32.
        epsilons.append(torch.finfo(torch.bfloat16).eps if _may_autocast(model) else TF32_EPSILON)
    return max([FINEST, *(LAST_PLACES * epsilon for epsilon in epsilons)])


def _may_autocast(model: Model) -> bool:
    settings = vars(model.config).items()
    return any("bf16" in name if value is True else "bfloat16" in str(value) for name, value in settings)


def close(actions: Array, expected: Array, precision: float) -> bool:
    if actions.shape != expected.shape:
        return False
    spread = np.ptp(expected.reshape(-1, expected.shape[-1]), axis=0).max()
    return bool(np.abs(actions - expected).max() <= ROUNDING * spread + precision * np.abs(expected).max())
