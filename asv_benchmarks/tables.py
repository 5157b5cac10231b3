"""What reading and writing add to restoring a CSV file."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from fastktd import running
from fastktd.io import formats, limits
from fastktd.io.content import Content

_ROWS, _COLUMNS = 1_000_000, 12  # about 100 MB


class LargeCsv:
    """Readings by the minute, with ISO times, a text column and a tenth of the cells lost."""

    params = ("complete", "denoise")
    param_names = ("verb",)
    number, timeout = 1, 600

    def setup_cache(self):
        rng = np.random.default_rng(0)
        causes = np.sin(np.arange(_ROWS)[:, None] / [229, 1604, 37])
        values = (
            100 + causes @ rng.normal(0, 10, (3, _COLUMNS)) + rng.normal(size=(_ROWS, _COLUMNS))
        )
        frame = pd.DataFrame(np.where(rng.random(values.shape) < 0.1, np.nan, values).round(2))
        frame.index = pd.date_range("2020-01-01", periods=_ROWS, freq="min", name="time")
        frame.add_prefix("sensor").assign(site="north").to_csv("large.csv")
        frame[:2000].to_csv("small.csv")
        return Path.cwd()

    def setup(self, folder, verb):
        self._seconds(folder / "small.csv", verb)  # loads the kernels

    @staticmethod
    def _seconds(path, verb, clock=time.perf_counter):
        """The time to read, to restore and to write."""
        kind, stamps = formats.format_of(path), [clock()]
        content = kind.read(path, None, limits.bytes_needed)
        stamps.append(clock())
        task, keywords = running.task_for(verb, {})
        data = content.run(task, content.data, keywords)
        stamps.append(clock())
        with tempfile.TemporaryDirectory() as scratch:
            kind.write(Path(scratch, path.name), Content(data, native=content.native), ".csv")
            stamps.append(clock())
        return np.diff(stamps)

    def time_read(self, folder, verb):
        formats.format_of(folder / "large.csv").read(
            folder / "large.csv", None, limits.bytes_needed
        )

    def track_share_of_reading_and_writing(self, folder, verb):
        reading, restoring, writing = self._seconds(folder / "large.csv", verb)
        return (reading + writing) / (reading + restoring + writing)

    track_share_of_reading_and_writing.unit = "share"
