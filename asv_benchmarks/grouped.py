"""The grouped method: complete() and denoise() on each kind of data."""

import timeit
from functools import partial

import numpy as np

import fastktd

from . import samples

#: How to make each kind, its channel axis, and its small and large shapes.
_KINDS = {
    "grey": (samples.grey, None, (256, 256), (2048, 2048)),
    "photo": (samples.photo, -1, (256, 256), (1536, 2048)),
    "video": (samples.video, None, (12, 72, 88), (50, 288, 352)),
    "colour video": (samples.video, -1, (12, 72, 88, 3), (30, 288, 352, 3)),
    "cube": (samples.cube, -1, (64, 64, 31), (512, 512, 31)),
    "volume": (samples.volume, None, (40, 40, 40), (160, 160, 160)),
    "series": (samples.series, None, (8, 16, 24, 24), (20, 40, 64, 64)),
    "signal": (lambda shape: samples.signal(*shape), None, (50_000,), (4_000_000,)),
}
_SIZES = ["small", "large"]
_QUALITIES = ["fast", "balanced", "best"]
_LOST, _SIGMA = 0.8, 0.1


def _sample(kind, size):
    make, channel_axis, *shapes = _KINDS[kind]
    return make(shapes[_SIZES.index(size)]), channel_axis


def _without_pixels(truth, channel_axis):
    return samples.dropped(truth, _LOST, range(truth.ndim - (channel_axis is not None)))


def _scratched(truth, count, length):
    """`truth` with NaN along `count` slanting lines, three pixels thick."""
    data, rng, along = truth.copy(), np.random.default_rng(0), np.arange(length)
    for _ in range(count):
        row, column = rng.integers(0, np.subtract(truth.shape[:2], length + 3))
        rows = row + (along * rng.random()).astype(int)
        data[rows + np.arange(3)[:, None], column + along] = np.nan
    return data


class _Restoring:
    """Time, peak memory and error of the call that `prepare` describes."""

    timeout = 600

    def prepare(self, function, truth, data, **options):
        self.truth, self.run = truth, lambda: function(data, **options)
        # Load the kernels, so that no measurement includes compiling.
        corner = samples.dropped(truth[(slice(24),) * truth.ndim], 0.3)
        function(corner, **options)

    def time_run(self, *_):
        self.run()

    def peakmem_run(self, *_):
        self.run()

    def track_rmse(self, *_):
        return samples.rmse(self.run(), self.truth)


class Complete(_Restoring):
    """80% of the pixels are lost."""

    params = (list(_KINDS), _SIZES)
    param_names = ("kind", "size")

    def setup(self, kind, size):
        truth, axis = _sample(kind, size)
        self.prepare(fastktd.complete, truth, _without_pixels(truth, axis), channel_axis=axis)


class CompleteEntries(_Restoring):
    """80% of the entries are lost, at different places in each channel."""

    params = (["photo", "cube"], _SIZES)
    param_names = ("kind", "size")

    def setup(self, kind, size):
        truth, axis = _sample(kind, size)
        self.prepare(fastktd.complete, truth, samples.dropped(truth, _LOST), channel_axis=axis)


class Denoise(_Restoring):
    """White noise of 0.1, whose level must be estimated."""

    params = (list(_KINDS), _SIZES)
    param_names = ("kind", "size")

    def setup(self, kind, size):
        truth, axis = _sample(kind, size)
        self.prepare(fastktd.denoise, truth, samples.noisy(truth, _SIGMA), channel_axis=axis)


class DenoiseGivenSigma(_Restoring):
    """White noise of 0.1, whose level is given."""

    params = (["grey", "photo", "volume"], _SIZES)
    param_names = ("kind", "size")

    def setup(self, kind, size):
        truth, axis = _sample(kind, size)
        noisy = samples.noisy(truth, _SIGMA)
        self.prepare(fastktd.denoise, truth, noisy, sigma=_SIGMA, channel_axis=axis)


class Qualities(_Restoring):
    """Each quality on a 512×768 photo."""

    params = (["complete", "denoise", "both"], _QUALITIES)
    param_names = ("task", "quality")

    def setup(self, task, quality):
        truth = samples.photo((512, 768))
        sigma = None if task == "complete" else _SIGMA
        data = samples.noisy(truth, sigma or 0)
        if task == "denoise":
            self.prepare(fastktd.denoise, truth, data, sigma=sigma, quality=quality)
        else:
            data = _without_pixels(data, -1)
            self.prepare(fastktd.complete, truth, data, sigma=sigma, quality=quality)


class Scratches(_Restoring):
    params = ("40 in 0.4 megapixels", "1 in 24 megapixels")
    param_names = ("scratches",)

    def setup(self, scratches):
        if scratches == self.params[0]:
            truth, count, length = samples.photo((512, 768)), 40, 200
        else:
            truth, count, length = np.tile(samples.photo(1000), (4, 6, 1)), 1, 1500
        data = _scratched(truth, count, length)
        self.gaps = np.isnan(data)
        self.prepare(fastktd.complete, truth, data)

    def track_rmse(self, scratches):
        """Over the scratches alone."""
        return samples.rmse(self.run()[self.gaps], self.truth[self.gaps])


class Growth:
    """The time on ten times the data, over the time on the data."""

    params = (["complete", "denoise"], ["photo", "volume", "signal"])
    param_names = ("task", "kind")
    timeout = 600

    def track_time_ratio(self, task, kind):
        make, axis, *_ = _KINDS[kind]
        first, *rest = {"photo": (400, 800), "volume": (48, 80, 80), "signal": (300_000,)}[kind]
        seconds = []
        for length in (first, 10 * first):
            truth = make((length, *rest))
            data = (
                _without_pixels(truth, axis) if task == "complete" else samples.noisy(truth, _SIGMA)
            )
            call = partial(getattr(fastktd, task), data, channel_axis=axis)
            seconds.append(min(timeit.repeat(call, number=1, repeat=3)))
        return seconds[1] / seconds[0]

    track_time_ratio.unit = "ratio"
