"""LRD: denoising, filling, enhancing, learning, and its kernels against the same NumPy updates."""

import numpy as np

import fastktd
from fastktd.methods.lrd.filters import dct_bank
from fastktd.methods.lrd.priors import Priors
from fastktd.methods.lrd.solver import Fit
from fastktd.methods.lrd.tiling import Tiling
from fastktd.runtime.threads import budget

from . import lrd_effects, lrd_numpy, samples

_SIGMA = 0.1
_DATA = {
    "small photo": lambda: samples.photo(128),
    "512 grey": lambda: samples.grey(512),
    "512 photo": lambda: samples.photo(512),
    "large photo": lambda: samples.photo(1536),
    "video": lambda: samples.video((32, 96, 96)),
}


class _OnData:
    params = (list(_DATA),)
    param_names = ("data",)
    timeout = 180

    def setup(self, data):
        self.truth = _DATA[data]()
        self.data = self.damaged(self.truth)
        self.run(self.data[:24, :24])

    def damaged(self, truth):
        return samples.noisy(truth, _SIGMA)

    def time_run(self, data):
        self.run(self.data)

    def peakmem_run(self, data):
        self.run(self.data)


class Denoise(_OnData):
    def run(self, data):
        return fastktd.denoise(data, _SIGMA, method="lrd")

    def track_rmse(self, data):
        return samples.rmse(self.run(self.data), self.truth)


class Complete(Denoise):
    def damaged(self, truth):
        return samples.dropped(truth, 0.7)

    def run(self, data):
        return fastktd.complete(data, method="lrd")


class Enhance(_OnData):
    def run(self, data):
        return fastktd.enhance(data)


class Integral(Denoise):
    params = (["512 grey"],)

    def run(self, data):
        return fastktd.denoise(data, _SIGMA, method=fastktd.LRD(zeta=1e-3))


class SideEffects:
    """At equal detail gain."""

    params = (["lrd", "unsharp mask"],)
    param_names = ("method",)

    def setup(self, method):
        detail = lrd_effects.lrd_detail if method == "lrd" else lrd_effects.unsharp_detail(2)
        self.noise, self.height, self.area = lrd_effects.side_effects(detail, samples.grey(256))

    def track_noise_gain(self, method):
        return self.noise

    def track_halo_height(self, method):
        return self.height

    def track_halo_area(self, method):
        return self.area


class Represent:
    """At an equal number of parameters."""

    params = ([0, 20],)
    param_names = ("learn",)

    def setup(self, learn):
        self.truth = samples.grey(512)
        self.model = lrd_effects.compact_model(self.truth, learn)

    def time_fit(self, learn):
        lrd_effects.compact_model(self.truth, learn)

    def track_rmse(self, learn):
        return samples.rmse(self.model.reconstruct(), self.truth)


class Sweeps:
    """Three sweeps over a 512 × 512 picture's tiles. Only the kernels' time includes the FFTs."""

    params = (["kernels", "numpy"], [1, None])
    param_names = ("updates", "threads")

    def setup(self, updates, threads):
        values = samples.noisy(samples.grey(512), _SIGMA)[None] / _SIGMA
        tiling = Tiling.of(values.shape, (24, 24), (8, 8))
        self.padded, filters = tiling.padded(values), dct_bank(tiling.tile)
        self.fit = Fit.start(tiling, filters, 2, Priors(1e-3, 1.0))
        tiles = np.ascontiguousarray(self.fit.by_tile(tiling.cut(self.padded, tiling.corners)))
        self.rival = lrd_numpy.Sweeper(tiles, filters, self.fit.spatial_factors(), 1e-3, 1.0)
        self.fit.sweep(self.padded, 1)

    def time_sweeps(self, updates, threads):
        with budget(threads):
            if updates == "kernels":
                self.fit.sweep(self.padded, 3)
            else:
                for _ in range(3):
                    self.rival.sweep()
