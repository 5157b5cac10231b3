"""The low-rank method: tables with scattered gaps, with long ones, and with noise."""

import fastktd

from . import samples

_SHAPES = {"small": (12, 7, 48), "traffic": (80, 25, 108), "long": (20, 100_000)}


class _Table:
    def time_restore(self, *_):
        self.restore(self.data)

    def peakmem_restore(self, *_):
        self.restore(self.data)

    def track_rmse(self, *_):
        return samples.rmse(self.restore(self.data), self.truth)


class Complete(_Table):
    params = (["small", "traffic"], ["scattered", "days"], ["balanced", "fast"])
    param_names = ("table", "gaps", "quality")

    def setup(self, table, gaps, quality):
        self.truth, self.quality = samples.table(_SHAPES[table]), quality
        self.data = samples.dropped(self.truth, 0.4, (0, 1) if gaps == "days" else None)
        self.restore(samples.dropped(samples.table((6, 40)), 0.2))

    def restore(self, data):
        return fastktd.complete(data, unordered_axes=0, quality=self.quality)


class Undescribed(_Table):
    """No axis is called unordered, so the default finds that out by a trial."""

    def setup(self):
        self.truth = samples.table(_SHAPES["traffic"])
        self.data = samples.dropped(self.truth, 0.4)
        self.restore(self.data[:20, :10])

    def restore(self, data):
        return fastktd.complete(data)


class Long(_Table):
    """Ten times the entries should take about ten times as long."""

    params = ([10_000, 100_000],)
    param_names = ("times",)
    number, repeat, warmup_time = 1, 2, 0

    def setup(self, times):
        self.truth = samples.table((20, times)).T.copy()
        self.data = samples.dropped(self.truth, 0.4)
        self.restore(self.data[:50])

    def restore(self, data):
        return fastktd.complete(data, unordered_axes=1)


class Wide(_Table):
    number, repeat, warmup_time, timeout = 1, 1, 0, 300

    def setup(self):
        self.truth = samples.table((50, 100_000)).T.copy()
        self.data = samples.dropped(self.truth, 0.4)
        self.restore(self.data[:50, :6])

    def restore(self, data):
        return fastktd.complete(data, unordered_axes=1)


class Clouds(_Table):
    """A satellite's dates, on which the default blends low rank with patches."""

    def setup(self):
        self.truth, self.data = samples.clouded((32, 80, 80), 0.4)
        self.restore(self.data[:8, :24, :24])

    def restore(self, data):
        return fastktd.complete(data)


class Denoise(_Table):
    params = (list(_SHAPES),)
    param_names = ("table",)

    def setup(self, table):
        self.truth = samples.table(_SHAPES[table])
        self.data = samples.noisy(self.truth, 0.05)
        self.restore(self.data[..., :8])

    def restore(self, data):
        return fastktd.denoise(data, 0.05, unordered_axes=0)
