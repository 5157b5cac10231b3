"""Scenes, and the damage that is done to them."""

import numpy as np
from scipy.ndimage import gaussian_filter


def scene(shape=(96, 96), seed=0):
    """Smooth shading with a few sharp borders, within 0.2 to 0.8."""
    first, second = gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, *shape)), (0, *[6] * len(shape))
    )
    shading = (first - first.min()) / np.ptp(first)
    return np.float32(0.2 + 0.45 * shading + 0.15 * (second > 0))


def cube(side=48, bands=20):
    spectra = 0.5 + 0.4 * np.sin(np.outer([1, 2, 3], np.linspace(0, 2, bands)))
    return np.float32(np.stack([scene((side, side), s) for s in range(3)], -1) @ spectra / 1.8)


def noisy(truth, sigma=0.02, seed=1):
    return np.float32(np.random.default_rng(seed).normal(truth, sigma))


def chosen(shape, share, seed=2):
    return np.random.default_rng(seed).random(shape) < share


def salted(data, share=0.05):
    return np.where(chosen(data.shape, share), chosen(data.shape, 0.5, 3), data)


def rmse(result, truth):
    return np.sqrt(np.mean(np.square(np.asarray(result, float) - truth)))


def decibels(result, other, truth):
    """How much nearer to the truth `result` is than `other`."""
    return 20 * np.log10(rmse(other, truth) / rmse(result, truth))
