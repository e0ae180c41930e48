"""GPU use with a real network and a stand-in simulator: python -m bench.gpu [DEVICE] [WORKERS].

It needs PyTorch, torchvision and quickroll's own dependencies, and no simulator.
"""

import sys
import tempfile
from pathlib import Path

import quickroll
from bench.checkpoints import save_checkpoint
from bench.standins import SEARCH_PATH
from quickroll.results.store.folder import open_run
from quickroll.results.usage import total_usage


def measure_use(folder: Path, device: str, workers: int, size: int = 360, steps: int = 200) -> str:
    """ACT at its default size, on two cameras, asked at every 20 ms step."""
    cameras = {f"observation.images.view{number}": (3, size, size) for number in range(2)}
    full_size = {"dim_model": 512, "dim_feedforward": 3200, "n_heads": 8, "n_encoder_layers": 4}
    checkpoint = save_checkpoint(folder / "act", "act", "toy", cameras=cameras, n_action_steps=1, **full_size)
    run = quickroll.evaluate(
        {"path": checkpoint, "device": device},
        {"type": "toy", "task": "a", "cameras": 2, "size": size, "steps": steps, "step_seconds": 0.02},
        n_episodes=2 * workers,
        workers=workers,
        video="none",
        output_dir=folder / "run",
    )
    usage = total_usage(open_run(run.output_dir).commands)
    assert usage is not None
    rate = sum(len(episode.actions) for episode in run.episodes) / usage.running
    gpu = "no GPU" if usage.gpu_use is None else f"GPU use {usage.gpu_use:.0%} (target: 90%)"
    return f"{workers} workers on {device}: {rate:.0f} rows a second, mean batch {usage.mean_batch_size:.1f}, {gpu}"


if __name__ == "__main__":
    sys.path += SEARCH_PATH
    device, workers = sys.argv[1:] + ["cuda", "96"][len(sys.argv) - 1 :]
    with tempfile.TemporaryDirectory() as scratch:
        print(measure_use(Path(scratch), device, int(workers)))
