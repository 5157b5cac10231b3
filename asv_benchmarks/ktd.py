"""KTD: whole fills, and one sweep of the kernels against the same updates in NumPy."""

import time

import numpy as np

import fastktd
from fastktd.methods.ktd.padding import Padding
from fastktd.methods.ktd.start import Basis, sample_tiles
from fastktd.methods.ktd.updates import Penalties, Updater, laplacian_bands, sweep

from . import samples

_DATA = {
    "small photo": lambda: (samples.photo(128), (0, 1)),
    "large photo": lambda: (samples.photo(1024), (0, 1)),
    "volume": lambda: (samples.volume((64, 64, 64)), None),
}


class Complete:
    params = (list(_DATA), [0.7, 0.95])
    param_names = ("data", "missing")
    timeout = 180

    def setup(self, data, missing):
        self.truth, axes = _DATA[data]()
        self.data = samples.dropped(self.truth, missing, axes)
        fastktd.complete(self.data[:24, :24], method="ktd")

    def time_complete(self, data, missing):
        fastktd.complete(self.data, method="ktd")

    def peakmem_complete(self, data, missing):
        fastktd.complete(self.data, method="ktd")

    def track_rmse(self, data, missing):
        return samples.rmse(fastktd.complete(self.data, method="ktd"), self.truth)


class Fit:
    def setup(self):
        self.data = samples.dropped(samples.photo(512), 0.7, (0, 1))
        self.model = fastktd.KTD().fit(self.data)

    def time_fit(self):
        fastktd.KTD().fit(self.data)

    def time_reconstruct(self):
        self.model.reconstruct()


class NumpyGroup:
    """A copy of a group on an unshifted tiling, updated by whole-array float32 operations."""

    def __init__(self, group, observed):
        self.size, self.grid = group.size, group.grid
        self.intensities = group.intensities[:, : group.count].copy()
        self.patterns = group.patterns[:, : group.count].copy()
        self.weights = self.unfold(observed).astype(np.float32)

    def unfold(self, array):
        blocks = array.reshape(np.ravel([self.grid, self.size], "F"))
        order = np.arange(blocks.ndim).reshape(-1, 2).ravel("F")
        return blocks.transpose(order).reshape(len(self.intensities), -1)

    def fold(self, matrix):
        blocks = matrix.reshape(*self.grid, *self.size)
        order = np.arange(blocks.ndim).reshape(2, -1).ravel("F")
        return blocks.transpose(order).reshape(np.multiply(self.grid, self.size))

    def smoothing(self, smoothness):
        if not smoothness:
            return 0, 0
        tensor = self.intensities.reshape(*self.grid, -1)
        parts = np.zeros((2, *tensor.shape), np.float32)
        for axis in np.flatnonzero(np.minimum(self.grid, self.size) > 1):
            length, lines = self.grid[axis], np.moveaxis(tensor, axis, -1)
            bands = np.abs(laplacian_bands(length)) * np.float32(smoothness)
            for d in range(-2, 3):
                here, there = (slice(max(s, 0), length + min(s, 0)) for s in (-d, d))
                part = np.moveaxis(parts[d % 2], axis, -1)
                part[..., here] += bands[here, d + 2] * lines[..., there]
        return parts.reshape(2, *self.intensities.shape)

    def update(self, residual, penalties):
        a, x, ridge = self.intensities, self.patterns, penalties.ridge
        own = self.weights * (a @ x.T)
        target = self.unfold(residual) + own
        positive, negative = self.smoothing(penalties.smoothness)
        a *= np.maximum((target @ x + negative) / (own @ x + ridge * a + positive + 1e-20), 1e-3)
        positive, negative = self.smoothing(penalties.smoothness)
        penalty = (a * (ridge * a + positive - negative)).sum(0)
        own = self.weights * (a @ x.T)
        x *= np.maximum((target.T @ a) / (own.T @ a + x * penalty), 1e-3)
        norms = np.linalg.norm(x, axis=0)
        x /= norms
        a *= norms
        target -= self.weights * (a @ x.T)
        return self.fold(target), np.vdot(target, target) / 2, penalty @ norms**2 / 2


class Sweep:
    """One undamped update of an 8×8 and a 4×4 group on a 512×512 colour picture."""

    params = ([0.7, 0.95], [0.0, 1e-3])
    param_names = ("missing", "smoothness")

    def setup(self, missing, smoothness, side=512):
        truth = samples.photo(side)
        observed = np.moveaxis(np.isfinite(samples.dropped(truth, missing, (0, 1))), -1, 0).copy()
        counts = {(1, 8, 8): 64, (1, 4, 4): 16}
        canvas = Padding.around(observed.shape, list(counts))
        self.residual = canvas.pad(np.moveaxis(truth, -1, 0).copy())
        bases = [Basis.of(sample_tiles(canvas, self.residual, s), s, n) for s, n in counts.items()]
        self.groups = [basis.start(canvas, self.residual, (0, 0, 0), 0.1, 1) for basis in bases]
        self.penalties = Penalties(ridge=smoothness, smoothness=smoothness)
        self.updaters = [Updater(g, canvas.pad(observed), self.penalties) for g in self.groups]
        self.numpy_groups = [NumpyGroup(group, observed) for group in self.groups]
        self.numpy_residual = self.residual[canvas.inside] * observed
        self.numpy()
        time.sleep(0.3)  # BLAS's threads spin for a while after a product, on the kernels' cores
        self.kernels()

    def kernels(self):
        return sweep(self.updaters, self.residual)

    def numpy(self):
        penalties = 0
        for group in self.numpy_groups:
            self.numpy_residual, misfit, penalty = group.update(self.numpy_residual, self.penalties)
            penalties += penalty
        return misfit + penalties

    def time_kernels(self, missing, smoothness):
        self.kernels()

    def time_numpy(self, missing, smoothness):
        self.numpy()
