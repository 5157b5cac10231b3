"""complete(texture=True): its time should follow the hole, not the picture."""

import numpy as np

import fastktd

from . import samples

#: How to make each case, and its hole.
_CASES = {
    "60 in 0.4 MP": (lambda: samples.photo((512, 768)), np.s_[200:260, 300:360]),
    "400 in 4 MP": (lambda: samples.photo((2000, 2000)), np.s_[800:1200, 800:1200]),
    "400 in 24 MP": (
        lambda: np.tile(samples.photo((2000, 2000)), (2, 3, 1)),
        np.s_[800:1200, 800:1200],
    ),
    "40 in video": (lambda: samples.video((30, 288, 352)), np.s_[:, 120:160, 150:190]),
}


def sharpness(fill, truth, hole):
    """The mean change between neighbours in the hole, as a share of the truth's."""
    pairs = hole[:, 1:] & hole[:, :-1]
    fill, truth = (np.abs(np.diff(each, axis=1))[pairs].mean() for each in (fill, truth))
    return float(fill / truth)


class Texture:
    params, param_names, timeout = list(_CASES), ["hole"], 600

    def setup(self, case):
        make, self.hole = _CASES[case]
        self.truth = make()
        self.data = self.truth.copy()
        self.data[self.hole] = np.nan
        fastktd.complete(samples.grey(48), missing=np.tri(48, k=-12), texture=True)  # load kernels

    def time_run(self, _):
        fastktd.complete(self.data, texture=True)

    def peakmem_run(self, _):
        fastktd.complete(self.data, texture=True)

    def track_sharpness(self, _):
        fill = fastktd.complete(self.data, texture=True)
        return sharpness(fill, self.truth, np.isnan(self.data))
