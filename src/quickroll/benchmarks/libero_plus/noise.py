"""Sensor noise: five corruptions of a frame, at ten levels each.

Given the same random numbers, each gives the fork's pixels. So sums keep its order, and results are cut, not rounded.
"""

import math

import numba
import numpy as np
from numpy.random import RandomState
from scipy import ndimage

from quickroll.benchmarks.libero.numba_cache import forgiving_cache
from quickroll.interfaces.records import Array

LEVELS = 10
MOTION_RADII = (5, 8, 10, 12, 15, 18, 20, 25, 30, 35)
MOTION_SIGMAS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20)
ZOOM_ENDS = (1.11, 1.16, 1.21, 1.26, 1.31, 1.36, 1.41, 1.46, 1.51, 1.56)
ZOOM_STEPS = (0.01, 0.01, 0.02, 0.02, 0.03, 0.01, 0.01, 0.02, 0.02, 0.03)
FOG_DECAYS = (3, 2.8, 2.5, 2.2, 2, 1.8, 1.6, 1.5, 1.4, 1.3)
FOG_SIZE = 256
GLASS_SIGMAS = (0.5, 0.7, 0.9, 1, 1.1, 1.3, 1.5, 1.8, 2.2, 2.5)
GLASS_REACHES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 5)
GLASS_PASSES = (3, 3, 3, 2, 2, 2, 2, 2, 1, 1)


def corrupt(frame: Array, noise: int, generator: RandomState) -> Array:
    kind, level = divmod(noise - 1, LEVELS)
    return (_motion_blur, _gaussian_blur, _zoom_blur, _fog, _glass_blur)[kind](frame, level, generator)


def _pixels(shares: Array) -> Array:
    return np.asarray(np.clip(shares, 0, 1) * 255).astype(np.uint8)


def _blurred(frame: Array, sigma: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(frame / 255, (sigma, sigma, 0), mode="nearest"))


def _gaussian_blur(frame: Array, level: int, generator: RandomState) -> Array:
    return _pixels(_blurred(frame, level + 1))


def _motion_blur(frame: Array, level: int, generator: RandomState) -> Array:
    """ImageMagick's: half a Gaussian along a line, in 16 bits."""
    angle, distances = math.radians(generator.uniform(-45, 45)), np.arange(2 * MOTION_RADII[level] + 1)
    weights = np.exp(-(distances**2) / (2 * MOTION_SIGMAS[level] ** 2))
    downs, rights = (np.ceil(distances * share - 0.5).astype(np.intp) for share in (math.sin(angle), math.cos(angle)))
    margin = len(distances)
    padded = np.pad(frame, ((margin, margin), (0, margin), (0, 0)), mode="edge")
    sums = np.zeros((len(frame), frame[0].size))
    _add_shifted(sums, padded.reshape(len(padded), -1), 257 * weights / weights.sum(), downs + margin, 3 * rights)
    return np.asarray(np.floor(sums + 0.5) / 257).astype(np.uint8).reshape(frame.shape)


def _zoom_blur(frame: Array, level: int, generator: RandomState) -> Array:
    shares = (frame / 255).astype(np.float32)
    factors, total = np.arange(1, ZOOM_ENDS[level], ZOOM_STEPS[level]), np.zeros_like(shares)
    for factor in factors:
        _add_resampled(total, shares, *_zoomed(frame.shape[0], factor), *_zoomed(frame.shape[1], factor))
    return _pixels((shares + total) / (len(factors) + 1))


def _zoomed(size: int, factor: float) -> tuple[Array, Array]:
    """For each pixel along an axis, the two that SciPy's linear zoom of the middle mixes, and their weights."""
    crop = math.ceil(size / factor)
    enlarged = round(crop * factor)
    places = (np.arange(size) + (enlarged - size) // 2) * ((crop - 1) / (enlarged - 1))
    before = np.floor(places)
    near = 1 - (places - before)
    weights = np.stack([near, 1 - near], axis=1) * (places <= crop - 1)[:, None]  # Past the edge it is black.
    sources = np.minimum(before[:, None] + (0, 1), crop - 1) + (size - crop) // 2
    return sources.astype(np.intp), weights


def _fog(frame: Array, level: int, generator: RandomState) -> Array:
    (height, width, _), density, shares = frame.shape, (level + 1) / 2, frame / 255
    cloud = _plasma(FOG_DECAYS[level], generator)
    if max(height, width) > FOG_SIZE:
        cloud = ndimage.zoom(cloud, max(height, width) / FOG_SIZE, order=1, mode="nearest")
    brightest = shares.max()
    return _pixels((shares + density * cloud[:height, :width, None]) * brightest / (brightest + density))


def _plasma(decay: float, generator: RandomState) -> Array:
    """A fractal between 0 and 1, by diamonds and squares on a torus. Each round doubles its size."""
    corners, roughness = np.zeros((1, 1)), 100.0

    def jittered(sum_of_four: Array) -> Array:
        return np.asarray(sum_of_four / 4 + roughness * generator.uniform(-roughness, roughness, corners.shape))

    while len(corners) < FOG_SIZE:
        down, across = (corners + np.roll(corners, -1, axis) for axis in (0, 1))
        finer = np.empty((2 * len(corners),) * 2)
        finer[::2, ::2] = corners
        finer[1::2, 1::2] = centres = jittered(down + np.roll(down, -1, 1))
        finer[::2, 1::2] = jittered(centres + np.roll(centres, 1, 0) + across)
        finer[1::2, ::2] = jittered(centres + np.roll(centres, 1, 1) + down)
        corners, roughness = finer, roughness / decay
    corners -= corners.min()
    return np.asarray(corners / corners.max())


def _glass_blur(frame: Array, level: int, generator: RandomState) -> Array:
    sigma, reach = GLASS_SIGMAS[level], GLASS_REACHES[level]
    frosted = (_blurred(frame, sigma) * 255).astype(np.uint8)
    inside = (max(0, size - 2 * reach) for size in frame.shape[:2])
    _take_from_neighbours(frosted, generator.randint(-reach, reach, (GLASS_PASSES[level], *inside, 2)), reach)
    return _pixels(_blurred(frosted, sigma))


with forgiving_cache():

    @numba.njit(cache=True)  # type: ignore[untyped-decorator]
    def _add_shifted(sums: Array, padded: Array, weights: Array, rows: Array, columns: Array) -> None:
        for row in range(len(sums)):
            line = sums[row]
            for tap in range(len(weights)):
                source, weight = padded[row + rows[tap], columns[tap] :], weights[tap]
                for place in range(len(line)):
                    line[place] += weight * source[place]

    @numba.njit(cache=True)  # type: ignore[untyped-decorator]
    def _add_resampled(total: Array, frame: Array, rows: Array, down: Array, columns: Array, across: Array) -> None:
        for row in range(len(rows)):
            upper, lower, high, low = frame[rows[row, 0]], frame[rows[row, 1]], down[row, 0], down[row, 1]
            for column in range(len(columns)):
                first, second = np.uintp(columns[column, 0]), np.uintp(columns[column, 1])
                left, right = across[column, 0], across[column, 1]
                for colour in range(3):
                    mixed = upper[first, colour] * high * left + upper[second, colour] * high * right
                    mixed = mixed + lower[first, colour] * low * left + lower[second, colour] * low * right
                    total[row, column, colour] += np.float32(mixed)

    @numba.njit(cache=True)  # type: ignore[untyped-decorator]
    def _take_from_neighbours(frame: Array, moves: Array, reach: int) -> None:
        """From the last pixel backwards. The fork means to swap, and through NumPy's views it copies."""
        for turn, up, back in np.ndindex(moves.shape[:3]):
            row, column = frame.shape[0] - reach - up, frame.shape[1] - reach - back
            right, down = moves[turn, up, back, 0], moves[turn, up, back, 1]
            for colour in range(3):
                frame[row, column, colour] = frame[row + down, column + right, colour]
