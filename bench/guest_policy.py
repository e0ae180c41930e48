"""The policy of `bench.guest`, for any Python that has NumPy."""

import numpy as np


def act(observation):
    """Its chunk depends on the last pixels of both frames, so they must have arrived whole."""
    first, second = (observation[f"observation.images.view{number}"][-1, -10:, :1] for number in range(2))
    return np.tile(first / 255 - second / 255, (1, 7))
