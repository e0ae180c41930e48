"""The largest values that quickroll takes."""

from quickroll.core.errors import QuickrollError

MAX_EPISODES = 1_000_000
MAX_STEPS = 100_000
MAX_PARALLEL = 1024  # Workers, rows of a batch, shards, threads.
MAX_SEED = 2**32 - 1 - MAX_EPISODES  # NumPy takes 32 bits, and episode i adds i.
VIDEO_SIZE = 320  # The longest side of a video in pixels, unless a flag says otherwise.
VIDEO_FPS = 20


def require_range(flag: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise QuickrollError(f"{flag} must be between {low:,} and {high:,}, not {value}.")
