"""Real Fourier transforms of tiles, on pyFFTW plans that are made once and reused.

Each axis's DFT is kept in half-complex order, scaled to be orthonormal: entry f of T holds the
real part at frequency f, and entry T − f the imaginary part. Spectra are therefore real arrays,
a rank-one tile has a rank-one spectrum, and inner products are the same in both domains.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fastktd.runtime.arrays import Doubles, Floats, Shape
from fastktd.runtime.forks import fork_safe

_MOST_IDLE_PLANS = 32


def frequencies(size: int) -> Doubles:
    """The angular frequency, from 0 to π, of each entry of a half-complex spectrum."""
    return 2 * np.pi * np.abs(np.fft.fftfreq(size))


class _Plan:
    """A transform along the middle one of three axes, with the buffers that it owns."""

    def __init__(self, shape: Shape, inverse: bool) -> None:
        import pyfftw  # it bundles FFTW, which is GPL: only LRD's users load it

        before, size, after = shape
        self.key = shape, inverse
        self.signal = pyfftw.empty_aligned(shape, np.float32)
        self.spectrum = pyfftw.empty_aligned((before, size // 2 + 1, after), np.complex64)
        buffers = (self.spectrum, self.signal) if inverse else (self.signal, self.spectrum)
        direction = "FFTW_BACKWARD" if inverse else "FFTW_FORWARD"
        # Measured plans vary in the last bits, and threaded ones hang a forked child.
        self.fftw = pyfftw.FFTW(*buffers, [1], direction, ["FFTW_ESTIMATE"], threads=1)

    def apply(self, array: Floats) -> None:
        (_, size, _), inverse = self.key
        paired = (size + 1) // 2  # frequencies from 1 to below this stand for their negatives too
        alone, both = size**-0.5, size**-0.5 * 2 ** (-0.5 if inverse else 0.5)
        ends = slice(0, size // 2 + 1, size if size % 2 else size // 2)
        pieces = (
            (array[:, ends], self.spectrum[:, ends], alone),
            (array[:, 1:paired], self.spectrum.real[:, 1:paired], both),
            (array[:, : size // 2 : -1], self.spectrum.imag[:, 1:paired], both),
        )
        if inverse:
            for packed, unpacked, scale in pieces:
                np.multiply(packed, scale, out=unpacked)
            self.fftw.execute()
            array[...] = self.signal
        else:
            self.signal[...] = array
            self.fftw.execute()
            for packed, unpacked, scale in pieces:
                np.multiply(unpacked.real, scale, out=packed)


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
    """Transform every axis of contiguous `arrays` but the first and the last, in place."""
    for axis, size in enumerate(arrays.shape[1:-1], 1):
        shape = math.prod(arrays.shape[1:axis]), size, math.prod(arrays.shape[axis + 1 :])
        with _borrowed(shape, inverse) as plan:
            for array in arrays:
                plan.apply(array.reshape(shape))
