"""Data and files for the command's tests."""

import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import imagecodecs
import numpy as np

ROOT = Path(__file__).parents[2]


def smooth(*shape, low=40, high=200):
    """A wave across every axis, as floats."""
    phase = sum(i / (7 + 2 * n) for n, i in enumerate(np.indices(shape, sparse=True)))
    return low + (high - low) * (1 + np.sin(phase)) / 2


def noisy(truth, sigma=10, dtype=np.uint8, seed=0):
    values = np.random.default_rng(seed).normal(truth, sigma)
    if np.issubdtype(dtype, np.integer):
        values = np.clip(values.round(), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def scattered(*shape, share=0.2):
    return np.random.default_rng(1).random(shape) < share


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a, float) - b) ** 2))


def save_png(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(imagecodecs.png_encode(np.ascontiguousarray(array)))


def load_png(path):
    return imagecodecs.png_decode(Path(path).read_bytes())


def png_by_hand(path, width, height, scanlines, interlaced=False):
    """An 8-bit grey PNG whose header need not be true."""
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(scanlines), b"IEND"]
    packed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))


def noisy_pictures(folder, count, side=24):
    for number in range(count):
        save_png(Path(folder, f"{number:03}.png"), noisy(smooth(side, side), seed=number))


def tree(folder):
    """The bytes of every file under `folder` but the ledger, whose order is the run's."""
    files = (p for p in Path(folder).rglob("*") if p.is_file() and p.name != ".fastktd-ledger")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def start(*arguments, **settings):
    """Python, in a process of its own that can import the package."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | settings
    return subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | {"PYTHONPATH": paths}, **pipes
    )
