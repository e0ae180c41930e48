"""Random numbers that belong to an episode, although policies draw from the global generators."""

import contextlib
import copy
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")


class UnbatchableError(Exception):
    """The policy drew random numbers in a way that cannot be told apart by row."""


def global_state(device: torch.device) -> list[Any]:
    on_device = None if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
    return [torch.get_rng_state(), on_device, np.random.get_state(), random.getstate()]


def set_global_state(device: torch.device, state: list[Any]) -> None:
    torch.set_rng_state(state[0])
    if state[1] is not None:
        torch.get_device_module(device).set_rng_state(state[1], device)
    np.random.set_state(state[2])
    random.setstate(state[3])


def same_state(first: list[Any], second: list[Any]) -> bool:
    tensors = all(one is None or torch.equal(one, other) for one, other in zip(first[:2], second[:2], strict=True))
    return (
        tensors and np.array_equal(first[2][1], second[2][1]) and first[2][2:] + first[3] == second[2][2:] + second[3]
    )


class Noise:
    """The state that the global generators would have, had they been seeded for this episode alone."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._device = device
        self.state: list[Any] = [
            torch.Generator().manual_seed(seed).get_state(),
            None if device.type == "cpu" else torch.Generator(device).manual_seed(seed).get_state(),
            np.random.RandomState(seed).get_state(),
            random.Random(seed).getstate(),
        ]

    def __deepcopy__(self, memo: Any) -> "Noise":
        twin = copy.copy(self)
        twin.state = list(self.state)  # Its parts are replaced, and never changed.
        return twin

    @contextlib.contextmanager
    def as_global(self) -> Iterator[None]:
        """Exact for any random operation, but for one episode at a time."""
        borrowed = global_state(self._device)
        set_global_state(self._device, self.state)
        try:
            yield
            self.state = global_state(self._device)
        finally:
            set_global_state(self._device, borrowed)


class Draw(NamedTuple):
    """A call of a random function, with the shape of one row of its result."""

    function: Callable[..., torch.Tensor]
    row_shape: tuple[int, ...]
    options: dict[str, Any]


class RowNoise(TorchFunctionMode):
    """Draws each row of a batch's noise from that row's episode."""

    def __init__(self, noises: Sequence[Noise]) -> None:
        super().__init__()
        self.draws: list[Draw] = []
        self._noises = noises
        self._generators: dict[int, list[torch.Generator]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in _DRAWS or kwargs.get("generator") is not None:
            return func(*args, **kwargs)
        draw, shape, options = _DRAWS[func](args, {name: kwargs[name] for name in kwargs.keys() - {"generator"}})
        if not shape or shape[0] != len(self._noises):
            raise UnbatchableError(f"it draws noise of shape {tuple(shape)}")
        self.draws.append(Draw(draw, tuple(shape[1:]), options))
        return self.draw(self.draws[-1])

    def draw(self, draw: Draw) -> torch.Tensor:
        generators = self._generators_on(torch.device(draw.options.get("device") or CPU))
        return torch.cat(
            [draw.function(size=(1, *draw.row_shape), generator=own, **draw.options) for own in generators]
        )

    def commit(self) -> None:
        """Advance the episodes, once the whole call has worked."""
        for place, generators in self._generators.items():
            for noise, generator in zip(self._noises, generators, strict=True):
                noise.state[place] = generator.get_state()

    def _generators_on(self, device: torch.device) -> list[torch.Generator]:
        place = 0 if device.type == "cpu" else 1
        if place not in self._generators:
            self._generators[place] = [torch.Generator(device).set_state(noise.state[place]) for noise in self._noises]
        return self._generators[place]


type _Call = tuple[Callable[..., torch.Tensor], Sequence[int], dict[str, Any]]


def _sized(draw: Callable[..., torch.Tensor]) -> Callable[[Any, dict[str, Any]], _Call]:
    def read(args: Any, options: dict[str, Any]) -> _Call:
        shape = options.pop("size") if "size" in options else args if isinstance(args[0], int) else args[0]
        return draw, shape, options

    return read


def _like(draw: Callable[..., torch.Tensor]) -> Callable[[Any, dict[str, Any]], _Call]:
    return lambda args, options: (draw, args[0].shape, {"dtype": args[0].dtype, "device": args[0].device} | options)


def _normal(args: Any, options: dict[str, Any]) -> _Call:
    options = dict(zip(("mean", "std", "size"), args, strict=False)) | options
    if "size" not in options:
        raise UnbatchableError("it draws from a distribution of its own")
    return torch.normal, options.pop("size"), options


_DRAWS: dict[Any, Callable[[Any, dict[str, Any]], _Call]] = {
    torch.randn: _sized(torch.randn),
    torch.rand: _sized(torch.rand),
    torch.randn_like: _like(torch.randn),
    torch.rand_like: _like(torch.rand),
    torch.normal: _normal,
}
