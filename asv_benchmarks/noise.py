"""Measuring noise, whitening it, and what blind denoising then achieves."""

import numpy as np
from scipy.ndimage import gaussian_filter

import fastktd
from fastktd.noise import given, whiten
from fastktd.problem.problem import prepare

from . import samples

_SIGMA = 0.05


def _noisy(truth, kind):
    if kind == "white":
        return samples.noisy(truth, _SIGMA)
    if kind == "clipped":
        return np.clip(samples.noisy(truth, 3 * _SIGMA), 0, 1)
    if kind == "counts":
        return (np.random.default_rng(0).poisson(100 * truth) / 100).astype(np.float32)
    grain = gaussian_filter(samples.noisy(0 * truth, 1), 0.8, axes=(0, 1))
    return truth + _SIGMA * np.sqrt(2 * truth + 0.05) * grain / grain.std()


class Photo:
    params = ([512, 2048], ["white", "clipped", "counts", "camera"])
    param_names = ("size", "noise")

    def setup(self, size, kind):
        self.truth = samples.photo(size)
        self.data = _noisy(self.truth, kind)
        self.problem = prepare(self.data)
        self.noise = fastktd.estimate_noise(self.data)
        self.time_whiten_and_back(size, kind)

    def time_estimate(self, size, kind):
        fastktd.estimate_noise(self.data)

    def time_whiten_and_back(self, size, kind):
        white, restore = whiten(self.problem, self.noise)
        restore(white)

    def peakmem_whiten_and_back(self, size, kind):
        self.time_whiten_and_back(size, kind)

    def track_rmse(self, size, kind):
        return samples.rmse(fastktd.denoise(self.data, self.noise), self.truth)


class Given:
    def setup(self):
        self.problem = prepare(samples.noisy(samples.grey(512), _SIGMA))

    def time_whiten_and_back(self):
        white, restore = whiten(self.problem, given(_SIGMA, self.problem))
        restore(white)


class Bands:
    params = ([(64, 64, 31), (256, 256, 200)],)
    param_names = ("shape",)

    def setup(self, shape):
        self.sigma = np.linspace(0.2, 2, shape[-1], dtype=np.float32) * _SIGMA
        self.data = samples.noisy(samples.cube(shape), self.sigma)

    def time_estimate(self, shape):
        fastktd.estimate_noise(self.data, channel_axis=-1)

    def peakmem_estimate(self, shape):
        self.time_estimate(shape)

    def track_rmse_of_sigma(self, shape):
        return samples.rmse(fastktd.estimate_noise(self.data, channel_axis=-1).sigma, self.sigma)
