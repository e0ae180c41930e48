"""Whether a policy sees its frames at the size that it was built for."""

from typing import Any

from quickroll.core.families import family_of
from quickroll.core.records import Sample
from quickroll.core.simulation import Benchmark
from quickroll.policies.lerobot.model import Model
from quickroll.policies.made_up import MadeUpEpisode
from quickroll.policies.mismatches import Mismatch

type Size = tuple[int, ...]


def frame_mismatches(model: Model, benchmark: Benchmark, sample: Sample) -> list[Mismatch]:
    config = model.config
    resize, crop = family_of(config.type).resize_and_crop or (None, "")
    if resize is None or getattr(config, resize, None):
        return []
    batch = model.prepare([model.observe(MadeUpEpisode(sample, 0).observation(0))], [sample.task.text])
    sizes = {
        name: (tuple(config.input_features[name].shape[-2:]), tuple(batch[name].shape[-2:]))
        for name in config.image_features
        if name in batch
    }
    for name, (built_for, given) in sizes.items():
        if built_for != given:
            window = getattr(config, crop, None)
            shares = [f"{window[0] * window[1] / (size[0] * size[1]):.0%}" for size in (given, built_for) if window]
            effect = f"its {_written(window)} crop shows {shares[0]} of a frame and not {shares[1]}" if window else ""
            fault = (
                f"The policy was built for {name} at {_written(built_for)}, gets {_written(given)} and does not "
                f"resize, so {effect or 'it sees things at another scale than in training'}."
            )
            return [
                Mismatch(fault, _remedy(benchmark, built_for, resize, window if resize == "resize_shape" else None))
            ]
    return []


def _written(size: Size) -> str:
    return "×".join(map(str, size))


def _remedy(benchmark: Benchmark, size: Size, resize: str, crop_by_ratio: Any) -> str:
    settings = benchmark.experiment()
    if "observation_height" in settings and "observation_width" in settings:
        return f"Pass --env.observation_height={size[0]} --env.observation_width={size[1]}."
    if not resize:
        return "This benchmark has no flag for the size, so train on frames of its own."
    ratio = f" --policy.crop_ratio={(crop_by_ratio[0] + 0.5) / size[0]:.4f}" if crop_by_ratio else ""
    return f"Pass --policy.{resize}='[{size[0]},{size[1]}]'{ratio}."
