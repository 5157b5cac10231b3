"""Undoing camera shake in a picture, and defocus in a volume of photon counts."""

import numpy as np
from scipy import ndimage

import fastktd
from fastktd.numerics.psf import gaussian

from . import samples


def _shake():
    """A curved streak 13 pixels long."""
    along = np.linspace(-1, 1, 200)
    path = np.histogram2d(6 * along, 7 * along**2 - 3 + 2 * along, 17, [(-8.5, 8.5)] * 2)[0]
    return ndimage.gaussian_filter(path, 0.5, mode="constant")


SHAKE, BEAD = (np.float32(psf / psf.sum()) for psf in (_shake(), gaussian((4.5, 3, 3))))


def shaken(truth):
    return samples.noisy(ndimage.convolve(truth, SHAKE[..., *[None] * (truth.ndim - 2)]), 0.01)


def defocused(truth):
    light = ndimage.convolve(truth, BEAD).clip(0)
    return np.float32(np.random.default_rng(0).poisson(300 * light) / 300)


_CASES = {
    "grey": (lambda: samples.grey(512), shaken, SHAKE),
    "photo": (lambda: samples.photo(512), shaken, SHAKE),
    "volume": (lambda: samples.volume((48, 96, 96)), defocused, BEAD),
}


class Deconvolve:
    params = (list(_CASES), ["grouped", "lrd"], ["fast", "balanced"])
    param_names = ("data", "method", "quality")

    def setup(self, kind, method, quality):
        make, damage, self.psf = _CASES[kind]
        self.truth = make()
        self.data = damage(self.truth)
        self.options = {"method": method, "quality": quality}
        fastktd.deconvolve(self.data[:32, :32], self.psf, **self.options)

    def time_deconvolve(self, *case):
        fastktd.deconvolve(self.data, self.psf, **self.options)

    def peakmem_deconvolve(self, *case):
        self.time_deconvolve()

    def track_rmse(self, *case):
        return samples.rmse(fastktd.deconvolve(self.data, self.psf, **self.options), self.truth)
