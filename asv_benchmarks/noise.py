"""Measuring noise, whitening it, and what blind denoising then achieves."""

import numpy as np
from scipy.ndimage import gaussian_filter

import fastktd
from fastktd.noise import given, whiten
from fastktd.noise.significance import put_back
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
    if kind == "coil":
        return truth + np.linspace(1, 3, len(truth), dtype=np.float32)[
            :, None, None
        ] * samples.noisy(0 * truth, _SIGMA)
    if kind == "speckle":
        return truth * np.random.default_rng(0).gamma(4, 1 / 4, truth.shape).astype(np.float32)
    grain = gaussian_filter(samples.noisy(0 * truth, 1), 0.8, axes=(0, 1))
    return truth + _SIGMA * np.sqrt(2 * truth + 0.05) * grain / grain.std()


class Photo:
    params = ([512, 2048], ["white", "clipped", "counts", "camera", "coil", "speckle"])
    param_names = ("size", "noise")

    def setup(self, size, kind):
        self.truth = samples.photo(size)
        self.data = _noisy(self.truth, kind)
        self.problem = prepare(self.data)
        self.noise = fastktd.estimate_noise(self.data)
        self.time_whiten_and_back(size, kind)
        fastktd.denoise(self.data[:64, :64])

    def time_estimate(self, size, kind):
        fastktd.estimate_noise(self.data)

    def time_whiten_and_back(self, size, kind):
        white, restore = whiten(self.problem, self.noise)
        restore(white)

    def peakmem_whiten_and_back(self, size, kind):
        self.time_whiten_and_back(size, kind)

    def time_denoise_blind(self, size, kind):
        fastktd.denoise(self.data)

    def peakmem_denoise_blind(self, size, kind):
        fastktd.denoise(self.data)

    def track_rmse(self, size, kind):
        return samples.rmse(fastktd.denoise(self.data, self.noise), self.truth)


class Given:
    def setup(self):
        self.data = samples.noisy(samples.grey(512), _SIGMA)
        self.problem = prepare(self.data)
        self.map = np.linspace(0.5, 1.5, 512) * _SIGMA
        self.white = self.problem.values / np.float32(_SIGMA / self.problem.scaling.scale)
        self.clean = fastktd.denoise(self.white, 1)
        self.time_denoise_with_a_map()

    def time_put_back(self):
        put_back(self.white, self.clean.copy(), self.problem, skewed=False)

    def time_denoise_with_a_map(self):
        fastktd.denoise(self.data, self.map, quality="fast")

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


class Series:
    """Volumes whose last axis must be found to be a series, as magnitudes."""

    def setup(self):
        spectra = samples.cube((48, 48 * 12, 31))
        self.truth = spectra.reshape(48, 12, 48, 31)
        self.data = np.hypot(
            samples.noisy(self.truth, _SIGMA / 2), samples.noisy(0 * self.truth, _SIGMA / 2)[::-1]
        )
        fastktd.denoise(self.data[:16, :, :16], rician=True)

    def time_estimate(self):
        fastktd.estimate_noise(self.data, rician=True)

    def time_denoise(self):
        fastktd.denoise(self.data, rician=True)

    def track_rmse(self):
        return samples.rmse(fastktd.denoise(self.data), self.truth)
