import subprocess
import sys

from click.testing import CliRunner

from fastktd.cli import main

_WARM_UP_THEN_WORK = """
from fastktd.cli import main
from fastktd.runtime.cache import KernelCache

main(["warmup"], standalone_mode=False)

import importlib, pkgutil, fastktd.kernels
from fastktd.runtime.parallel import kernel

for found in pkgutil.iter_modules(fastktd.kernels.__path__, "fastktd.kernels."):
    for thing in vars(importlib.import_module(found.name)).values():
        assert not isinstance(thing, kernel) or thing.body.signatures, thing.__name__

def refuse(self, signature, context):
    raise AssertionError(f"warmup left out {self._name}{signature}")

KernelCache.load_overload = refuse  # every kernel that it used is in memory now

import numpy as np, fastktd
from asv_benchmarks import samples

for data in (samples.photo(70), samples.video((9, 30, 40, 3)), samples.signal(900)):
    noisy, holed = samples.noisy(data, 0.1), samples.dropped(data, 0.8)
    fastktd.denoise((255 * noisy).clip(0, 255).astype(np.uint8))
    fastktd.denoise(noisy, method="lrd")
    fastktd.denoise(np.where(holed > 0.6, 9, noisy), despike=True, destripe=True)
    fastktd.enhance(noisy)
    fastktd.holdout_error(holed)
    for method in ("auto", "ktd", "lrd", "lowrank"):
        fastktd.complete(holed, method=method)
fastktd.complete(samples.dropped(samples.table((12, 7, 30)), 0.4), unordered_axes=0)
"""


def test_after_warmup_no_call_needs_another_kernel():
    command = [sys.executable, "-W", "error::UserWarning", "-c", _WARM_UP_THEN_WORK]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "The kernels are ready" in done.stdout


def test_warmup_fails_where_it_can_keep_nothing(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "file"))
    result = CliRunner().invoke(main, ["warmup"])
    assert result.exit_code == 1
    assert "NUMBA_CACHE_DIR" in result.output
