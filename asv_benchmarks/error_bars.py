"""complete(return_std=True): its cost, and how often its intervals hold the truth."""

import numpy as np

import fastktd

from . import samples

_CASES = {
    "photo": lambda: samples.photo((512, 768)),
    "video": lambda: samples.video((30, 144, 176)),
}


class ErrorBars:
    params, param_names = list(_CASES), ["data"]

    def setup(self, case):
        self.truth = _CASES[case]()
        self.gaps = np.random.default_rng(0).random(self.truth.shape) < 0.5
        fastktd.complete(samples.grey(48), missing=np.eye(48), return_std=True)  # load kernels

    def _run(self):
        return fastktd.complete(self.truth, missing=self.gaps, return_std=True)

    def time_run(self, _):
        self._run()

    def peakmem_run(self, _):
        self._run()

    def track_coverage(self, _):
        filled, std = self._run()
        return float(np.mean((np.abs(filled - self.truth) <= 1.96 * std)[self.gaps]))
