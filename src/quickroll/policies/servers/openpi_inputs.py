"""What an openpi server is sent: the inputs of openpi's LIBERO client, those of its ALOHA client, or LeRobot's."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.observations import feature_name, prompt_of
from quickroll.interfaces.records import Array, EnvSpec, Observation
from quickroll.interfaces.runner import LoadContext
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.mismatches import refuse_or_record, unused_renames
from quickroll.policies.plain_data import LIBERO_ROTATION, env_type, gives_raw_libero, is_libero, libero_cameras, named
from quickroll.policies.servers.clients import libero_state, resize_with_padding

STATE, PROMPT = "observation.state", "task"
ALOHA_CAMERA = "pixels/top"


class Input(NamedTuple):
    key: str
    lerobot_name: str  # `--rename_map` takes this name as well as the key.
    value: Any
    group: str = ""  # The map inside the request that holds it, if there is one.


type Reader = Callable[[Observation, str], list[Input]]  # From an observation and its task's text.


class Inputs:
    """`kind` is the value of `--policy.inputs`. Without one, LIBERO gets openpi's inputs and the rest LeRobot's."""

    def __init__(
        self,
        kind: str | None,
        rename_map: Mapping[str, str],
        benchmark: Benchmark,
        sample: EnvSpec,
        own_names: Mapping[str, str] | None = None,
    ) -> None:
        self._own_names = own_names or {}  # The server's, where they are not the kind's.
        self._rename_map, self._benchmark, self._is_chosen = rename_map, benchmark, kind is not None
        readers = {"libero": _libero, "aloha": _aloha, "lerobot": _lerobot}
        read = readers[kind](benchmark, sample) if kind else _libero(benchmark, sample) or _lerobot(benchmark, sample)
        if read is None:
            needed = "LIBERO's two cameras" if kind == "libero" else "ALOHA's camera"
            raise QuickrollError(
                f"--policy.inputs={kind} needs {needed} and its state, which this run does not have. "
                "Check --env.type, --env.camera_name and --env.obs_type, or drop --policy.inputs."
            )
        self._read = read
        blank = {key: np.zeros(shape, np.uint8) for key, shape in sample.cameras.items()}
        self._example = read(blank | sample.state, "")
        self._paths = [".".join(filter(None, (one.group, self._name(one)))) for one in self._example]
        groups = {one.group for one in self._example}
        if clash := next((path for path in self._paths if self._paths.count(path) > 1 or path in groups), None):
            raise QuickrollError(f"--rename_map gives two inputs the name {clash}. Give each a name of its own.")

    def request(self, observation: Observation, text: str) -> dict[str, Any]:
        request: dict[str, Any] = {}
        for one in self._read(observation, text):
            (request.setdefault(one.group, {}) if one.group else request)[self._name(one)] = one.value
        return request

    def _name(self, one: Input) -> str:
        return (
            self._rename_map.get(one.key)
            or self._rename_map.get(one.lerobot_name)
            or self._own_names.get(one.key, one.key)
        )

    def explain(self, context: LoadContext) -> None:
        known = dict.fromkeys(name for one in self._example for name in (one.key, one.lerobot_name))
        refuse_or_record(unused_renames(self._rename_map, known, self._benchmark), context)
        context.notify(Notice(f"The server gets {', '.join(self._paths)}."))
        if _is_aloha(self._benchmark) and not self._is_chosen:
            context.notify(
                Notice("openpi's own ALOHA models take other inputs. For those, pass --policy.inputs=aloha.")
            )


def _lerobot(benchmark: Benchmark, sample: EnvSpec) -> Reader:
    is_raw_libero = gives_raw_libero(benchmark, sample)

    def read(observation: Observation, text: str) -> list[Input]:
        values = named(observation, text, is_raw_libero, {})
        return [Input("prompt" if name == PROMPT else name, name, value) for name, value in values.items()]

    return read


def _libero(benchmark: Benchmark, sample: EnvSpec) -> Reader | None:
    is_raw = LIBERO_ROTATION in sample.state
    if not is_raw and not (is_libero(benchmark) and "agent_pos" in sample.state):
        return None
    scene, wrist = libero_cameras(benchmark, sample)
    if not scene or not wrist or len(sample.cameras) != 2:
        return None

    def read(observation: Observation, text: str) -> list[Input]:
        def image(camera: str) -> Array:
            """LeRobot's own environment has rotated the frames already, and has built the state."""
            return resize_with_padding(observation[camera][::-1, ::-1] if is_raw else observation[camera])

        return [
            Input("observation/image", feature_name(scene), image(scene)),
            Input("observation/wrist_image", feature_name(wrist), image(wrist)),
            Input("observation/state", STATE, libero_state(observation)),
            Input("prompt", PROMPT, prompt_of(observation, text)),
        ]

    return read


def _is_aloha(benchmark: Benchmark) -> bool:
    return env_type(benchmark) == "aloha"


def _aloha(benchmark: Benchmark, sample: EnvSpec) -> Reader | None:
    """openpi's client sends no prompt, so that the server takes the one that its model was trained with."""
    if not _is_aloha(benchmark) or ALOHA_CAMERA not in sample.cameras or "agent_pos" not in sample.state:
        return None
    has_instruction = bool((benchmark.lerobot_flags() or {}).get("instruction"))

    def read(observation: Observation, text: str) -> list[Input]:
        channels_first = resize_with_padding(observation[ALOHA_CAMERA]).transpose(2, 0, 1)
        inputs = [
            Input("cam_high", feature_name(ALOHA_CAMERA), channels_first, group="images"),
            Input("state", STATE, observation["agent_pos"]),
        ]
        if has_instruction:
            inputs.append(Input("prompt", PROMPT, prompt_of(observation, text)))
        return inputs

    return read
