"""Start-up, the façade's own cost, and Dask."""

import dask.array as da
import numpy as np

import fastktd
from fastktd.problem.problem import prepare

from . import samples

_SMALL_CALL = """
import numpy as np, fastktd
data = np.random.default_rng(0).random((32, 32))
data[data < 0.3] = np.nan
fastktd.{}(data)
"""
_EMPTY_CACHE = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


def timeraw_import():
    return "import fastktd"


class FirstResult:
    """A small result in a new process."""

    params, param_names = ["complete", "denoise"], ["function"]
    timeout, number, repeat, warmup_time = 600, 1, (1, 5, 20.0), 0

    def setup(self, function):
        exec(_SMALL_CALL.format(function))

    def timeraw_warm_cache(self, function):
        return _SMALL_CALL.format(function)

    def timeraw_cold_cache(self, function):
        return _SMALL_CALL.format(function), _EMPTY_CACHE


class Facade:
    params, param_names = ["grey, 80% lost", "24 megapixels, one scratch"], ["data"]

    def setup(self, data):
        if data.startswith("grey"):
            self.data, self.gaps = samples.dropped(samples.grey(512), 0.8), None
        else:
            self.data = np.tile((255 * samples.photo(500)).astype(np.uint8), (8, 12, 1))
            self.gaps = np.eye(4000, 6000, dtype=bool)
        self.problem = prepare(self.data, missing=self.gaps)

    def time_prepare(self, data):
        prepare(self.data, missing=self.gaps)

    def time_filled(self, data):
        self.problem.filled(self.problem.values)


class Blocks:
    params = (["complete", "denoise"], ["in memory", "Dask"])
    param_names = ("function", "container")
    timeout = 300

    def setup(self, function, container):
        self.truth, self.function = samples.grey(2048), getattr(fastktd, function)
        damage, amount = (samples.noisy, 0.1) if function == "denoise" else (samples.dropped, 0.8)
        data = damage(self.truth, amount)
        self.function(data[:64, :64], quality="fast")
        self.data = da.from_array(data, 512) if container == "Dask" else data

    def _result(self):
        return np.asarray(self.function(self.data, quality="fast"))

    def time_large(self, function, container):
        self._result()

    def peakmem_large(self, function, container):
        self._result()

    def track_rmse(self, function, container):
        return samples.rmse(self._result(), self.truth)
