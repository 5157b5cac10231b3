"""Spikes and stripes, and what the default's check for spikes costs."""

import numpy as np

import fastktd

from . import samples

_SIGMA = 0.03


def spiked(truth):
    """Noise; 2% of entries with any value; and a short, bright track for each 10,000."""
    rng, data = np.random.default_rng(0), samples.noisy(truth, _SIGMA)
    wrong = rng.random(data.shape) < 0.02
    data[wrong] = rng.random(np.count_nonzero(wrong))
    for _ in range(data.size // 10_000):
        row, column, *rest = (rng.integers(n) for n in data.shape)
        steps = np.outer(rng.uniform(-1, 1, 2), np.arange(12)).astype(int)
        data[(row + steps[0]) % len(data), (column + steps[1]) % data.shape[1], *rest] = 3
    return data


def striped(truth):
    """Noise, and an offset for each column of each band."""
    offsets = np.random.default_rng(0).normal(0, 0.05, truth.shape[1:])
    return samples.noisy(truth, _SIGMA) + offsets.astype(np.float32)


_TRUTHS = {
    "grey": lambda: samples.grey(512),
    "photo": lambda: samples.photo(512),
    "cube": lambda: samples.cube((128, 128, 32)),
}
_CASES = {
    "spikes": (spiked, {"despike": True}),
    "stripes": (striped, {"destripe": True}),
    "neither": (lambda truth: samples.noisy(truth, _SIGMA), {"despike": True, "destripe": True}),
}


class Repair:
    params = (list(_TRUTHS), list(_CASES))
    param_names = ("data", "damage")

    def setup(self, kind, case):
        damage, options = _CASES[case]
        self.truth = _TRUTHS[kind]()
        self.data = damage(self.truth)
        self.options = options | {"channel_axis": -1 if self.truth.ndim > 2 else None}
        fastktd.denoise(self.data[:48, :48], **self.options)

    def time_denoise(self, *case):
        fastktd.denoise(self.data, **self.options)

    def peakmem_denoise(self, *case):
        self.time_denoise()

    def track_rmse(self, *case):
        return samples.rmse(fastktd.denoise(self.data, **self.options), self.truth)


class FindSpikes:
    def setup(self):
        self.data = spiked(samples.grey(1024))
        fastktd.find_spikes(self.data[:48, :48])

    def time_find_spikes(self):
        fastktd.find_spikes(self.data)


class DefaultCheck:
    params = ("auto", False)
    param_names = ("despike",)

    def setup(self, despike):
        self.data = samples.noisy(samples.photo(512), _SIGMA)
        fastktd.denoise(self.data[:48, :48], _SIGMA, quality="fast")

    def time_denoise(self, despike):
        fastktd.denoise(self.data, _SIGMA, quality="fast", despike=despike)
