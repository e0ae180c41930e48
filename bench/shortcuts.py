"""One call of pi0.5 with and without the shortcuts: python -m bench.shortcuts [--dtype=float32] [--layers=6].

The network has the sizes of the published checkpoint for LIBERO: two cameras and an empty one, 200 text tokens and
10 steps of the sampler. It is untrained and not compiled, and all matrices of one shape are the same tensor, so that
every layer fits in a few gigabytes. The figures are CPU time on one thread.
"""

import argparse
import contextlib
import copy
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import make_policy_config, make_pre_post_processors
from lerobot.policies.pi05 import modeling_pi05
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils.flop_counter import FlopCounterMode
from transformers import PreTrainedTokenizerFast

from bench.standins import Toy
from quickroll.engine.scene import Scene
from quickroll.interfaces.records import EnvSpec, Job
from quickroll.interfaces.runner import LoadContext
from quickroll.policies.lerobot import loading
from quickroll.policies.lerobot.chunked import ChunkedPolicy
from quickroll.policies.lerobot.equivalence import close, precision
from quickroll.policies.lerobot.in_memory import InMemorySource
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.shortcuts import SHORTCUTS, taking
from quickroll.policies.lerobot.weights import NoRandomStart
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.process.portable.patching import patched

PROMPT = "pick up the black bowl between the plate and the ramekin and place it on the plate"
TARGETS = {1: 1.1, 2: 1.5}  # Speed-ups, by batch size.
AXES = 8  # As many as LIBERO's state, which pi0.5 writes into its prompt.


def save_tokenizer(folder: str) -> str:
    """PaliGemma's needs a login. Like it, this one has a token for a word, for a digit and for a space before one."""
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["<pad>", *" 0123456789"])}, "<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r" ?[A-Za-z]+|."), "isolated")
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
    return folder


@contextlib.contextmanager
def sharing_matrices() -> Iterator[None]:
    shared: dict[torch.Size, torch.nn.Parameter] = {}

    def share(module: Any, name: str, weights: torch.nn.Parameter) -> torch.nn.Parameter:
        return shared.setdefault(weights.shape, weights) if weights.ndim > 1 else weights

    with register_module_parameter_registration_hook(share), NoRandomStart():
        yield


def build(dtype: str, layers: int, tokenizer: str) -> InMemorySource:
    cameras = {f"observation.images.view{n}": PolicyFeature(FeatureType.VISUAL, (3, 256, 256)) for n in range(2)}
    config = make_policy_config(
        "pi05",
        input_features=cameras | {"observation.state": PolicyFeature(FeatureType.STATE, (AXES,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (AXES,))},
        normalization_mapping={},
        empty_cameras=1,
        n_action_steps=10,
        dtype=getattr(torch, dtype),
        device="cpu",
        text_tokenizer_name=tokenizer,
    )
    sizes, paligemma = modeling_pi05.get_gemma_config, modeling_pi05.PaliGemmaForConditionalGenerationWithPiGemma

    def gemma(variant: str) -> Any:
        shallow = copy.copy(sizes(variant))
        shallow.depth = layers
        return shallow

    def with_vision_in_proportion(config: Any) -> Any:
        config.vision_config.num_hidden_layers = layers * 3 // 2
        return paligemma(config=config)

    smaller = {"get_gemma_config": gemma, "PaliGemmaForConditionalGenerationWithPiGemma": with_vision_in_proportion}
    with patched(modeling_pi05, **smaller), sharing_matrices():
        policy = modeling_pi05.PI05Policy(config)
    torch.manual_seed(0)
    for weights in policy.parameters():
        if weights.ndim > 1:
            torch.nn.init.normal_(weights, std=0.02)
    return InMemorySource(policy, *make_pre_post_processors(config), {})


def cpu_seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    actions = np.array(call())
    return time.process_time() - start, actions


def teraflops(call: Callable[[], Any]) -> float:
    with FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops() / 1e12


def unchecked(model: Model, sample: EnvSpec, cameras: tuple[str, ...], context: LoadContext) -> ChunkedPolicy:
    """The start-up check would take longer than the measurement, which compares the actions itself."""
    return ChunkedPolicy(model, cameras, context.notify)


def compare(source: InMemorySource, rows: int, repeats: int, count: bool) -> None:
    toy = Toy("a", text=PROMPT, axes=AXES, cameras=2, size=256)
    sample = Scene(toy).sample(Job(toy.tasks()[0], 0, 0))
    episodes = [SyntheticEpisode(sample, seed) for seed in range(rows)]
    with patched(loading, choose_path=unchecked):
        policy: Any = source.load(LoadContext(toy, lambda: sample, rows, lambda notice: None, batch_size=rows))
    shortcuts = [one for one in SHORTCUTS if one.suits(policy.model) and (rows > 1 or not one.changes_rounding)]
    print(f"\nBatch size {rows}, with: {', '.join(shortcut.name for shortcut in shortcuts)}", flush=True)

    def plain() -> Any:
        return policy.act_at_once(first_turns(policy, episodes))

    def shortened() -> Any:
        with taking(shortcuts, policy.model):
            return plain()

    gains = []
    for _ in range(repeats):  # The shortcuts go first, so that any warming up counts against them.
        (seconds, actions), (plain_seconds, expected) = cpu_seconds(shortened), cpu_seconds(plain)
        gains.append(plain_seconds / seconds)
        print(f"  plain {plain_seconds:.1f} s, with the shortcuts {seconds:.1f} s", flush=True)
    gap = np.abs(actions - expected).max()
    agreement = f"within {gap:.0e}, over a range of {np.ptp(expected):.1f}" if gap else "equal bit for bit"
    print(f"  {median(gains):.2f}× by time (target: {TARGETS[rows]}×); the actions are {agreement}", flush=True)
    if count:
        plain_work, work = teraflops(plain), teraflops(shortened)
        print(f"  {plain_work / work:.2f}× by count: plain {plain_work:.2f} TFLOP, with the shortcuts {work:.2f} TFLOP")
    if not (np.array_equal(actions, expected) if rows == 1 else close(actions, expected, precision(policy.model))):
        raise SystemExit("The shortcuts changed the actions by more than they may.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.shortcuts", description=__doc__)
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--layers", type=int, default=18, help="of the language model; fewer flatter the shortcuts")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--count", action="store_true", help="also count the operations, which doubles the time")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        source = build(options.dtype, options.layers, save_tokenizer(folder))
    for rows in TARGETS:
        compare(source, rows, options.repeats, options.count)


if __name__ == "__main__":
    main()
