"""Denoise a Zarr volume far larger than the memory that it takes, and compare with an array.

    python -m asv_benchmarks.larger_than_memory

Linux only. It writes two volumes of 4·side³ bytes to a temporary folder, and deletes them.
"""

import argparse
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zarr

import fastktd

from . import samples

CHUNK, TILE, SIGMA = 64, 128, 0.1
IN_MEMORY_SIDE = 256
LEAST_SIZE_RATIO, LEAST_RATE_RATIO = 4, 0.7


def truth(tile, start, side):
    """A cube of the endless volume made by mirroring `tile`."""
    places = ((first + np.arange(side)) % (2 * TILE) for first in start)
    return tile[np.ix_(*(np.minimum(p, 2 * TILE - 1 - p) for p in places))]


def write_volume(path, tile, side):
    store = zarr.create_array(path, shape=(side,) * 3, chunks=(CHUNK,) * 3, dtype="f4")
    rng = np.random.default_rng(0)
    for start in product(range(0, side, TILE), repeat=3):
        noise = SIGMA * rng.standard_normal((TILE,) * 3, np.float32)
        store[tuple(slice(s, s + TILE) for s in start)] = truth(tile, start, TILE) + noise


def run_command(source, target, quality):
    """The seconds and the peak bytes of the whole command, start-up and files included."""
    command = [sys.executable, "-m", "fastktd", "denoise", source, "-o", target]
    started = time.perf_counter()
    process = subprocess.Popen([*command, "--quality", quality], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the command failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def run_in_memory(noisy, quality):
    """The result, and the seconds of the quicker of two calls."""
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        clean = fastktd.denoise(noisy, quality=quality)
        seconds.append(time.perf_counter() - started)
    return clean, min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=1024, help=f"a multiple of {TILE}")
    parser.add_argument("--quality", choices=["fast", "balanced", "best"], default="balanced")
    parser.add_argument("--folder", help="where the temporary folder goes")
    options = parser.parse_args()
    side, quality, tile = options.side, options.quality, samples.volume((TILE,) * 3)
    if side < IN_MEMORY_SIDE or side % TILE:
        parser.error(f"--side must be a multiple of {TILE}, from {IN_MEMORY_SIDE}")
    middle = (side - IN_MEMORY_SIDE) // 2  # where blocks meet
    region = (slice(middle, middle + IN_MEMORY_SIDE),) * 3

    with TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        zarr.create_array(folder / "small.zarr", data=samples.noisy(tile, SIGMA))
        run_command(folder / "small.zarr", folder / "compiled.zarr", quality)
        write_volume(folder / "noisy.zarr", tile, side)
        os.sync()  # or the command would wait for the disk to take its input, too
        seconds, peak = run_command(folder / "noisy.zarr", folder / "clean.zarr", quality)
        noisy, clean = (zarr.open(folder / f"{n}.zarr")[region] for n in ("noisy", "clean"))
    in_memory, in_memory_seconds = run_in_memory(noisy, quality)

    size_ratio, rate = 4 * side**3 / peak, side**3 / seconds
    rate_ratio = rate * in_memory_seconds / noisy.size
    expected = truth(tile, (middle,) * 3, IN_MEMORY_SIDE)
    psnr = [-20 * np.log10(samples.rmse(result, expected)) for result in (clean, in_memory)]
    print(f"volume   {side}³ float32, {4 * side**3 / 1e9:.2f} GB, quality {quality}")
    print(f"memory   {peak / 1e9:.2f} GB at its peak; the volume is {size_ratio:.1f}x that")
    print(f"time     {seconds:.0f} s, or {1e9 / rate:.0f} s a gigavoxel")
    print(f"rate     {rate / 1e6:.2f} Mvoxel/s, {rate_ratio:.0%} of the rate in memory")
    print(f"PSNR     {psnr[0]:.2f} dB in blocks, {psnr[1]:.2f} dB in memory (the middle cube)")
    return int(size_ratio < LEAST_SIZE_RATIO or rate_ratio < LEAST_RATE_RATIO)


if __name__ == "__main__":
    sys.exit(main())
