"""Clean data from 0 to 255, and the noise that sensors add to it."""

import numpy as np
from scipy.ndimage import gaussian_filter

from asv_benchmarks import samples


def scene(kind, size):
    return 255 * getattr(samples, kind)(size)


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def blurred(shape, width=0.8, axes=(0, 1)):
    """Noise of variance 1 that is correlated along `axes`."""
    noise = gaussian_filter(normal(shape), width, axes=axes, mode="wrap")
    return noise / noise.std()


def counts(mean):
    return np.random.default_rng(0).poisson(mean).astype(np.uint16)


def rmse(a, b):
    return float(np.sqrt(np.nanmean(np.abs(np.subtract(a, b, dtype=complex)) ** 2)))
