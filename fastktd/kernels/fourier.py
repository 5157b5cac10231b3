"""Real Fourier transforms of tiles, on pyFFTW plans that are made once and reused.

Each axis's DFT is kept in half-complex order, scaled to be orthonormal: entry f of T holds the
real part at frequency f, and entry T − f the imaginary part. Spectra are therefore real arrays,
a rank-one tile has a rank-one spectrum, and inner products are the same in both domains.

FFTW vectorises complex transforms far better than real ones, so each two lanes are taken as one
complex tile. They share their rounding errors, and should be of a like size.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fastktd.runtime.arrays import Doubles, Floats, Shape
from fastktd.runtime.compiling import compiled
from fastktd.runtime.forks import fork_safe

_MOST_IDLE_PLANS = 32
# A plan takes about this many entries at a time, which stay in the second-level cache.
_PLAN_ENTRIES = 1 << 16


def frequencies(size: int) -> Doubles:
    """The angular frequency, from 0 to π, of each entry of a half-complex spectrum."""
    return 2 * np.pi * np.abs(np.fft.fftfreq(size))


@compiled
def _fold(spectra: Floats, inverse: bool) -> None:
    """Z to H along the middle axis, in place, or back. Each two entries are a complex number.

    H[f] = (Z[f] + Z[−f]) / √(2T), and H[−f] = (Z[f] − Z[−f]) / i√(2T).
    """
    size = spectra.shape[1]
    alone, both = np.float32(size**-0.5), np.float32((2 * size) ** -0.5)
    for rows in spectra:
        for frequency in range(size // 2 + 1):
            one, other = rows[frequency], rows[-frequency]
            if 2 * frequency % size == 0:
                for i in range(one.size):
                    one[i] *= alone
                continue
            for i in range(0, one.size, 2):
                a, b, c, d = one[i], one[i + 1], other[i], other[i + 1]
                if inverse:
                    a, b, c, d = a - d, b + c, a + d, b - c
                else:
                    a, b, c, d = a + c, b + d, b - d, c - a
                one[i], one[i + 1], other[i], other[i + 1] = a * both, b * both, c * both, d * both


class _Plan:
    """A transform of a few arrays of `shape` (*tile, lanes), with the buffer that it owns."""

    def __init__(self, shape: Shape, inverse: bool) -> None:
        import pyfftw  # it bundles FFTW, which is GPL: only LRD's users load it

        self.key, count = (shape, inverse), max(_PLAN_ENTRIES // math.prod(shape), 1)
        self.buffer = pyfftw.empty_aligned((count, *shape), np.float32)
        pairs, axes = self.buffer.view(np.complex64), range(1, len(shape))
        direction = "FFTW_BACKWARD" if inverse else "FFTW_FORWARD"
        # Measured plans vary in the last bits, and threaded ones hang a forked child.
        self.fftw = pyfftw.FFTW(pairs, pairs, list(axes), direction, ["FFTW_ESTIMATE"], threads=1)

    def apply(self, arrays: Floats) -> None:
        (shape, inverse), used = self.key, self.buffer[: len(arrays)]
        used[...], self.buffer[len(arrays) :] = arrays, 0
        if not inverse:
            self.fftw.execute()
        for axis, size in enumerate(shape[:-1]):
            _fold(used.reshape(-1, size, math.prod(shape[axis + 1 :])), inverse)
        if inverse:
            self.fftw.execute()
        arrays[...] = used


_idle: list[_Plan] = []
# FFTW's planner is not thread-safe, and a fork must not catch it half-way.
_planning = fork_safe()


@contextmanager
def _borrowed(shape: Shape, inverse: bool) -> Iterator[_Plan]:
    """A plan that no other thread is using."""
    with _planning:
        plan = next((plan for plan in _idle if plan.key == (shape, inverse)), None)
        if plan:
            _idle.remove(plan)
        else:
            plan = _Plan(shape, inverse)
    try:
        yield plan
    finally:
        with _planning:
            _idle.append(plan)
            while len(_idle) > _MOST_IDLE_PLANS:
                del _idle.pop(0).fftw  # destroying a plan enters the planner too


def transform(arrays: Floats, inverse: bool = False) -> None:
    """Transform every axis of `arrays` but the first and the last, which is even, in place."""
    with _borrowed(arrays.shape[1:], inverse) as plan:
        for first in range(0, len(arrays), len(plan.buffer)):
            plan.apply(arrays[first : first + len(plan.buffer)])
