"""What the command adds to the library: reading, writing, bookkeeping and start-up."""

import io
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
from PIL import Image

import fastktd
from fastktd.cli import main

from . import samples

_COUNT = 200
_ROUNDS = 3


def _seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class SmallPictures:
    """200 noisy colour PNGs through `fastktd denoise`, and their arrays through `denoise()`."""

    params = (64, 128)
    param_names = ("side",)
    number = 1

    def setup(self, side):
        self.scratch = tempfile.TemporaryDirectory()
        self.inputs = Path(self.scratch.name, "in")
        self.inputs.mkdir()
        scene = samples.noisy(samples.photo((side, side + 4 * _COUNT)), 0.08)
        scene = np.clip(255 * scene, 0, 255).round().astype(np.uint8)
        self.arrays = [scene[:, 4 * n : 4 * n + side].copy() for n in range(_COUNT)]
        for number, array in enumerate(self.arrays):
            Image.fromarray(array).save(self.inputs / f"{number}.png")
        fastktd.denoise(self.arrays[0])

    def teardown(self, side):
        self.scratch.cleanup()

    def _command(self):
        output = tempfile.mkdtemp(dir=self.scratch.name) + "/"
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            failed = main(["denoise", str(self.inputs), "-o", output], standalone_mode=False)
        assert not failed, errors.getvalue()

    def _library(self):
        for array in self.arrays:
            fastktd.denoise(array)

    def time_command(self, side):
        self._command()

    def time_library(self, side):
        self._library()

    def peakmem_command(self, side):
        self._command()

    def track_command_time_over_library_time(self, side):
        """At 1.25 the command runs at 80% of the library's rate."""
        rounds = [(_seconds(self._command), _seconds(self._library)) for _ in range(_ROUNDS)]
        command, library = np.min(rounds, axis=0)
        return float(command / library)

    track_command_time_over_library_time.unit = "ratio"


def timeraw_help():
    return """
    import contextlib, io
    from fastktd.cli import main
    with contextlib.redirect_stdout(io.StringIO()):  # asv reads the time from stdout
        main(["denoise", "--help"], standalone_mode=False)
    """
