"""The scikit-learn imputer: fitting a table, filling it, and serving one row."""

import fastktd

from . import samples


class Rows:
    params = ([2_000, 100_000], [False, True])
    param_names = ("rows", "time_ordered")

    def setup(self, rows, time_ordered):
        self.truth = samples.table((20, rows)).T.copy()
        self.data = samples.dropped(self.truth, 0.2)
        self.model = fastktd.Imputer(time_ordered=time_ordered).fit(self.data)
        self.model.transform(self.data[:1])

    def time_fit(self, *_):
        self.model.fit(self.data)

    def time_transform(self, *_):
        self.model.transform(self.data)

    def time_one_row(self, *_):
        self.model.transform(self.data[:1])

    def track_rmse(self, *_):
        return samples.rmse(self.model.transform(self.data), self.truth)
